//! The tables that a purge, an archive or a restore takes rows of, as `check`, `plan` and `--dry-run` show them.

use crate::output::{self, or_dash};
use std::fmt::Display;
use stride_base::count;
use stride_effect::outline::Outlined;

/// Nothing if there are none.
pub fn lines(part: Option<impl Display>, tables: &[Outlined]) -> Vec<String> {
    if tables.is_empty() {
        return Vec::new();
    }
    let title = part.map(|part| output::plain(&format!("the tables of its first part, {part}:")));
    let row = |Outlined { table, parents, rows, archive }: &Outlined| {
        let parents = or_dash((!parents.is_empty()).then(|| parents.join(", ")));
        [table.clone(), parents, or_dash(rows.map(count)), or_dash(archive.as_ref())]
    };
    title
        .into_iter()
        .chain([output::aligned(["TABLE", "CHILD OF", "ROWS", "ARCHIVE"], tables.iter().map(row))])
        .collect()
}
