//! Refuses tables whose rows do not commit and roll back with a transaction.

use crate::Sources;
use stride_base::{Engine, Error, Result};
use stride_db::{Session, Tx, args};
use stride_model::spec::Spec;
use stride_table::Relation;
use stride_template::parse_name;

fn without_transactions(table: &Relation, engine: Engine, harm: &str) -> Error {
    let (what, mend) = match engine {
        Engine::MySql => ("has no transactions (is it MyISAM?)", "ENGINE = InnoDB"),
        _ => ("is unlogged or foreign", "SET LOGGED"),
    };
    Error::usage(format!("the table {:?} {what}, so {harm}", table.name), format!("ALTER TABLE {} {mend};", table.sql))
}

/// The tables that the job may change, each with its source.
fn changed<'a>(sources: &Sources, spec: &'a Spec) -> Result<Vec<(&'a str, Vec<String>)>> {
    let mut changed = Vec::new();
    if let Some(source) = spec.table_source().filter(|_| spec.has_sql()) {
        for (key, template) in spec.templates(sources.named(source)?.engine())? {
            let changes = template.changes();
            // What a procedure or a function changes is unknown, and most likely the job's table.
            if let ("sql", true, Some(rows)) = (key, changes.is_empty(), &spec.rows) {
                changed.push((source, parse_name(&rows.table)?));
            }
            changed.extend(changes.into_iter().map(|change| (source, change.table.parts)));
        }
    }
    if let Some(write) = spec.work.write() {
        changed.push((&write.source, parse_name(&write.table)?));
    }
    changed.dedup();
    Ok(changed)
}

/// The first that has no transactions of the table, its partitions and, for a view, the tables under it.
async fn first_without(tx: &mut Tx, name: &[String]) -> Result<Option<Relation>> {
    const UNLOGGED_HEIR: &str = "WITH RECURSIVE heirs AS (SELECT ?::text::regclass::oid AS oid
            UNION SELECT inhrelid FROM pg_inherits JOIN heirs ON inhparent = oid)
        SELECT n.nspname::text, c.relname::text FROM heirs JOIN pg_class c USING (oid)
        JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relpersistence = 'u' LIMIT 1";
    for table in Relation::with_those_under(tx, name).await? {
        if !table.is_transactional {
            return Ok(Some(table));
        }
        if tx.engine() == Engine::Postgres
            && let Some(mut heir) = tx.look_up(UNLOGGED_HEIR, args![&table.sql]).await?.pop()
        {
            return Relation::find(tx, &[heir.text()?, heir.text()?]).await;
        }
    }
    Ok(None)
}

/// The tables that the triggers of one change.
async fn changed_by_triggers(tx: &mut Tx, name: &[String]) -> Result<Vec<Vec<String>>> {
    let Some(table) = Relation::find(tx, name).await? else { return Ok(Vec::new()) };
    let changes = table.triggers(tx).await?.into_iter().flat_map(|trigger| trigger.changes());
    Ok(changes
        .map(|(_, name)| if name.len() == 1 { vec![table.schema.clone(), name.concat()] } else { name })
        .collect())
}

/// The first of the tables that the job changes whose rows could part from a transaction's.
async fn untransactional(sources: &Sources, spec: &Spec) -> Result<Option<(Relation, Engine)>> {
    for (source, name) in changed(sources, spec)? {
        let db = sources.named(source)?;
        if db.engine() == Engine::Sqlite {
            continue;
        }
        let mut tx = db.begin(Session::OWN_READ).await?;
        let found = first_without(&mut tx, &name).await?;
        tx.commit().await?;
        if let Some(table) = found {
            return Ok(Some((table, db.engine())));
        }
    }
    Ok(None)
}

/// Refuses a dry run that would change rows for good.
pub async fn check_rollback(sources: &Sources, spec: &Spec) -> Result<()> {
    for (source, name) in changed(sources, spec)? {
        let db = sources.named(source)?;
        if db.engine() != Engine::MySql {
            continue;
        }
        let mut tx = db.begin(Session::OWN_READ).await?;
        for name in [vec![name.clone()], changed_by_triggers(&mut tx, &name).await?].concat() {
            if let Some(table) = first_without(&mut tx, &name).await? {
                return Err(without_transactions(&table, Engine::MySql, "nothing can be rolled back"));
            }
        }
        tx.commit().await?;
    }
    Ok(())
}

/// Refuses a job whose effect could part from its ledger. Tells whether all its tables have transactions.
pub(super) async fn check_ledger(sources: &Sources, spec: &Spec) -> Result<bool> {
    match untransactional(sources, spec).await? {
        Some((table, engine)) if spec.ledger_source.is_some() => {
            Err(without_transactions(&table, engine, "only `ledger = false` can run on it, at least once"))
        }
        found => Ok(found.is_none()),
    }
}
