//! SQL may change other rows of the job's table than its chunk's, such as their children. `undo` and `verify` see only the chunk's.

use stride_base::Result;
use stride_db::Tx;
use stride_model::layout::Column;
use stride_model::part::Part;
use stride_table::{Keyed, Relation, Scope};
use stride_template::{Change, Template};

/// The names by which the engines themselves tell rows apart.
pub(crate) const ROW_IDS: [&str; 3] = ["ctid", "rowid", "_rowid_"];
pub(crate) const CAUSE: &str = "its SQL may change other rows of its table than those that {chunk} picks";

/// Whether the statement finds the rows that it changes by the key, or by another name for each row.
fn is_tied_by_key(change: &Change, statement: &Template, keyed: &Keyed, has_filter: bool) -> bool {
    let (key, paired, bounded) = (&keyed.layout.key, &change.paired, statement.bounded_columns());
    let is_paired = |column: &Column| paired.iter().any(|name| column.is_named(name));
    let bounds_key = change.is_held_directly
        && !bounded.is_empty()
        && bounded.iter().all(|bound| key.iter().any(|column| column.is_named(&bound.column)));
    keyed.table.is_unique(paired)
        || paired.iter().any(|name| ROW_IDS.contains(&&*name.to_lowercase()))
        || (!has_filter && (bounds_key || key.iter().all(is_paired)))
}

pub(crate) async fn are_possible(tx: &mut Tx, part: &Part, scope: &Scope) -> Result<bool> {
    for (_, sql) in part.spec.work.piece_sql() {
        let statement = Template::parse(sql, tx.engine())?;
        for change in statement.changes().iter().filter(|change| change.updates() || change.inserts.is_none()) {
            if change.is_held_directly && statement.has_chunk() && change.table.is_called(scope.name()) {
                continue;
            }
            let (keyed, table) = (Keyed::of(tx, &part.spec).await?, Relation::find(tx, &change.table.parts).await?);
            let is_own = table.is_some_and(|table| table.is(&keyed.table.relation));
            if is_own && !is_tied_by_key(change, &statement, &keyed, part.spec.filter().is_some()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
