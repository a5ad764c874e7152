//! `verify`: a condition that each of a piece's rows must meet once the work is done, and before it commits.

use crate::strays;
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::Tx;
use stride_model::part::Part;
use stride_table::Scope;
use stride_template::Template;

pub(crate) const FAILS: &str = "`verify` is not true of its row";

pub(crate) async fn condition(tx: &mut Tx, part: &Part, scope: &Scope) -> Result<Option<Template>> {
    let Some(sql) = part.spec.verify() else { return Ok(None) };
    if part.spec.filter().is_some() && scope.layout()?.identity.is_empty() {
        let message =
            "no key tells these rows apart, so the job could hide them from `verify` by changing what `where` tests";
        return Err(Error::usage(message, "add a primary key"));
    }
    if strays::are_possible(tx, part, scope).await? {
        let message = format!("{}, and `verify` would not test them", strays::CAUSE);
        return Err(Error::usage(message, "cut by the rows that change, with {chunk} in the statement's own WHERE"));
    }
    scope.condition(tx, sql).await.map(Some)
}

/// Fails if there are any such keys, and names the first.
pub(crate) fn judge(failing: &[Key]) -> Result<()> {
    let Some((first, others)) = failing.split_first() else { return Ok(()) };
    let others = if others.is_empty() { String::new() } else { format!(", nor of {} more in its piece", others.len()) };
    Err(Kind::Data.error(format!("`verify` is not true of the row of key {first}{others}")))
}
