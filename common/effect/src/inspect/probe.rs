//! Runs a statement with a chunk that holds no row, and rolls it back.
//!
//! What it changes then, it would change for every chunk.

use std::time::Duration;
use stride_base::{Error, Result};
use stride_db::{Db, Session};
use stride_model::part::Part;
use stride_table::{Keyed, Relation, Scope, Selection};
use stride_template::{Template, Verb};

/// SQL that does leave its chunk may lock all of its table for this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// How many rows the statement changes or returns, and whether they are of the job's table.
async fn try_empty(
    db: &Db,
    session: Session,
    keyed: &Keyed,
    scope: &Scope,
    template: &Template,
) -> Result<(u64, bool)> {
    let mut tx = db.begin(session).await?;
    let tried = async {
        let mut is_own = false;
        for change in template.changes().into_iter().filter(|change| change.is_outermost) {
            let is_assigned = change.verb != Verb::Update
                || change.assigns.iter().any(|name| keyed.table.find_column(name).is_some());
            is_own |= is_assigned
                && Relation::find(&mut tx, &change.table.parts)
                    .await?
                    .is_some_and(|table| table.is(&keyed.table.relation));
        }
        let typed = scope.template(&mut tx, template.text()).await?;
        let statement = scope.render(&tx, &typed, Selection::Nothing)?;
        Ok((tx.run(statement).await?, is_own))
    };
    let tried = tried.await;
    tx.rollback().await;
    tried
}

pub(super) async fn check(db: &Db, part: &Part, keyed: &Keyed, scope: &Scope, template: &Template) -> Result<()> {
    let is_read = part.spec.work.read().is_some();
    // A query or a procedure that is run for its effects may have some that no rollback takes back.
    if !is_read && template.changes().is_empty() {
        return Ok(());
    }
    let session = Session { timeout: PATIENCE, ..if is_read { part.reading() } else { part.writing(false) } };
    // An error or a timeout proves nothing. One row elsewhere is an aggregate's.
    let Ok((rows, is_own)) = try_empty(db, session, keyed, scope, template).await else { return Ok(()) };
    if rows <= u64::from(!is_own) {
        return Ok(());
    }
    let what = if is_read { "`read` returns" } else { "the SQL changes" };
    Err(Error::usage(
        format!("{what} {rows} rows even for a chunk that holds none, and would do so for every chunk"),
        "let {chunk} pick its rows; if that is meant, set `beyond_chunk = true`",
    ))
}
