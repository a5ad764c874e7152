//! Looks at a job in its databases, and refuses one that would break the promise. It commits nothing.
//!
//! `stride check`, `stride run` and the leader all ask here, so a run is checked alike however it began.

mod bounds;
mod changes;
mod foreign_keys;
mod probe;
mod shards;
mod times;
mod transactions;
mod zone;

pub use bounds::{BoundedTable, bounded_tables};
pub use transactions::check_rollback;

use crate::{Sources, Target};
use stride_base::{Error, Result};
use stride_db::{Db, Tx};
use stride_model::job::{Job, Mistake};
use stride_model::run::Run;
use stride_table::{Keyed, Scope};
use stride_template::Template;

/// A statement or a condition, with the key of the job that holds it.
type Keyworded = (&'static str, Template);

/// A job that has a table, in a transaction on its source.
struct Inspection<'a> {
    run: &'a Run,
    tx: Tx,
    keyed: Keyed,
    scope: Scope,
}

fn at<T>(key: &'static str, result: Result<T>) -> Result<T, Mistake> {
    result.map_err(|error| Mistake(key, error))
}

/// The SQL that runs for each piece.
fn per_piece(sql: &[Keyworded]) -> impl Iterator<Item = &Keyworded> {
    sql.iter().filter(|(key, _)| matches!(*key, "sql" | "read"))
}

async fn inspect_table(db: &Db, run: &Run, name: &str, sql: &[Keyworded]) -> Result<(Keyed, Scope), Mistake> {
    let job = &*run.job;
    let mut tx = at("source", db.begin(run.reading()).await)?;
    let keyed = at(if job.key.is_empty() { "table" } else { "key" }, Keyed::of(&mut tx, job, name).await)?;
    let scope = at("where", Scope::new(&mut tx, run, Some(&keyed.layout)).await)?;
    let mut inspection = Inspection { run, tx, keyed, scope };
    for (key, template) in per_piece(sql).filter(|_| !job.beyond_chunk) {
        at(key, inspection.check_bounds(template).await)?;
        at(key, inspection.check_changes(template, sql).await)?;
    }
    at("shards", inspection.check_shards().await)?;
    inspection.tx.rollback().await;
    Ok((inspection.keyed, inspection.scope))
}

/// Whether a failure only shows that `before` has not run yet.
pub fn is_left_to_before(job: &Job, error: &Error) -> bool {
    error.kind == stride_base::Kind::Missing && job.before.is_some()
}

pub async fn inspect(sources: &Sources, run: &Run) -> Result<(), Mistake> {
    let job = &*run.job;
    let has_sql = job.table.is_some() || job.actions().any(|action| !action.sql.is_empty());
    let source = at("source", has_sql.then(|| sources.of(job)).transpose())?;
    let sql = source.as_ref().map(|db| job.templates(db.engine())).transpose()?.unwrap_or_default();
    let can_roll_back =
        at(if job.write.is_some() { "write" } else { "sql" }, transactions::check_ledger(sources, job).await)?;
    let mut table = None;
    if let Some(db) = &source {
        job.check_sql(db.engine()).and(job.check_params(db.engine()))?;
        at("timezone", zone::check(db, run, &sql).await)?;
        foreign_keys::check(db, &sql).await?;
        times::check(db, run, &sql).await?;
        if let Some(name) = &job.table {
            table = Some(inspect_table(db, run, name, &sql).await?);
        }
    }
    if let (Some(write), Some(name)) = (&job.write, job.write_source()) {
        let layout = table.as_ref().map(|(keyed, _)| &keyed.layout);
        at("write", async { Target::new(sources.named(name)?, run, layout, write).await }.await)?;
    }
    if let (Some(db), Some((keyed, scope)), true) = (&source, &table, can_roll_back && !job.beyond_chunk) {
        for (key, template) in per_piece(&sql) {
            at(key, probe::check(db, run, keyed, scope, template).await)?;
        }
    }
    Ok(())
}
