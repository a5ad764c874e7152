//! Refuses tables whose rows do not commit and roll back with a transaction.

use stride_common::job::Job;
use stride_common::node::Node;
use stride_common::sql::{Change, Engine, Session, Table, parse_name};
use stride_common::{Error, Result};

fn without_transactions(table: &Table, engine: Engine, harm: &str) -> Error {
    let (what, mend) = match engine {
        Engine::MySql => ("has no transactions (is it MyISAM?)", "ENGINE = InnoDB"),
        _ => ("is unlogged or foreign", "SET LOGGED"),
    };
    Error::usage(format!("the table {:?} {what}, so {harm}", table.name), format!("ALTER TABLE {} {mend};", table.sql))
}

/// The first of the tables that the job changes whose rows could part from a transaction's.
async fn untransactional(node: &Node, job: &Job) -> Result<Option<(Table, Engine)>> {
    let mut changed = Vec::new();
    let all: Vec<_> = job.actions().flat_map(|action| action.sql.0).collect();
    if let Some(source) = job.source.as_deref().filter(|_| !all.is_empty()) {
        let engine = node.source(source)?.engine();
        changed.extend(all.iter().filter_map(|sql| Change::of(sql, engine)).map(|change| (source, change.table)));
        let is_alone = |sql: &String| Change::of(sql, engine).is_some_and(|change| change.is_alone);
        changed.extend(job.table.clone().filter(|_| !job.action().sql.iter().all(is_alone)).map(|name| (source, name)));
    }
    changed.extend(job.write_source().zip(job.write_table().cloned()));
    for (source, name) in changed {
        let Ok(parts) = parse_name(&name) else { continue };
        let mut tx = node.source(source)?.begin(Session::OWN_READ).await?;
        if let Some(table) = Table::find(&mut tx, &parts).await?.filter(|table| !table.transactional) {
            return Ok(Some((table, tx.engine())));
        }
    }
    Ok(None)
}

/// Refuses a dry run that would change rows for good.
pub async fn need_for_dry_run(node: &Node, job: &Job) -> Result<()> {
    match untransactional(node, job).await? {
        Some((table, Engine::MySql)) => Err(without_transactions(&table, Engine::MySql, "nothing can be rolled back")),
        _ => Ok(()),
    }
}

/// Refuses a job whose effect could part from its ledger.
pub async fn need_for_ledger(node: &Node, job: &Job) -> Result<()> {
    if job.ledger_source().is_some()
        && let Some((table, engine)) = untransactional(node, job).await?
    {
        return Err(without_transactions(&table, engine, "only `ledger = false` can run on it, at least once"));
    }
    Ok(())
}

/// The same for a run, which may have passed no `stride check`. Outside MySQL, where a whole engine lacks
/// transactions, a job with no table is spared the catalogue's queries.
pub(crate) async fn need_at_start(node: &Node, job: &Job) -> Result<()> {
    let is_spared = job.table.is_none() && node.ledger(job.ledger_source())?.db.engine() != Engine::MySql;
    if is_spared { Ok(()) } else { need_for_ledger(node, job).await }
}
