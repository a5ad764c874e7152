//! The tables that a purge, an archive or a restore takes rows of, as `check`, `plan` and `--dry-run` show them.

use crate::output::{self, count, line, or_dash};
use stride_base::Result;
use stride_effect::outline::{self, Outlined};
use stride_model::part::Part;
use stride_model::range::Extent;
use stride_process::Node;

/// `extents` are the part's, if it has been cut.
pub async fn of(node: &Node, part: &Part, extents: &[Extent]) -> Result<Vec<Outlined>> {
    let first_shard = extents.iter().filter(|extent| extent.shard.unwrap_or(0) == 0);
    let lists: Vec<_> = first_shard.flat_map(|extent| extent.lists.iter().cloned()).collect();
    outline::of(&node.sources, part, part.run.key_count.map(|_| &lists[..])).await
}

pub fn show(part: &Part, tables: &[Outlined]) {
    if tables.is_empty() {
        return;
    }
    part.site.iter().for_each(|site| line(output::plain(&format!("the tables of its first part, {site}:"))));
    let row = |Outlined { table, parents, rows, archive }: &Outlined| {
        let parents = or_dash((!parents.is_empty()).then(|| parents.join(", ")));
        [table.clone(), parents, or_dash(rows.map(count)), or_dash(archive.as_ref())]
    };
    output::table(["TABLE", "CHILD OF", "ROWS", "ARCHIVE"], tables.iter().map(row));
}
