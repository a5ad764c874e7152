//! Refuses tables whose rows do not commit and roll back with a transaction.

use crate::Sources;
use stride_base::{Engine, Error, Result};
use stride_db::{Session, Tx};
use stride_model::spec::Spec;
use stride_table::Relation;
use stride_template::{Template, parse_name};

/// More views than this, one over another, are not followed.
const MOST_RELATIONS: usize = 200;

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

/// The table itself or, for a view, the first under it that has no transactions.
async fn first_without(tx: &mut Tx, name: Vec<String>) -> Result<Option<Relation>> {
    let (mut names, mut next) = (vec![name], 0);
    while let Some(name) = names.get(next).filter(|_| next < MOST_RELATIONS) {
        match Relation::find(tx, name).await? {
            Some(table) if !table.is_transactional => return Ok(Some(table)),
            Some(Relation { is_view: true, definition: Some(sql), .. }) => {
                // A definition that cannot be read shows no table.
                let tables = Template::parse(&sql, tx.engine()).map(|view| view.tables()).unwrap_or_default();
                names.extend(tables.into_iter().map(|table| table.parts));
            }
            _ => {}
        }
        next += 1;
    }
    Ok(None)
}

/// The first of the tables that the job changes whose rows could part from a transaction's.
async fn untransactional(sources: &Sources, spec: &Spec) -> Result<Option<(Relation, Engine)>> {
    for (source, name) in changed(sources, spec)? {
        let db = sources.named(source)?;
        if db.engine() == Engine::Sqlite {
            continue;
        }
        let mut tx = db.begin(Session::OWN_READ).await?;
        let found = first_without(&mut tx, name).await?;
        tx.commit().await?;
        if let Some(table) = found {
            return Ok(Some((table, db.engine())));
        }
    }
    Ok(None)
}

/// Refuses a dry run that would change rows for good.
pub async fn check_rollback(sources: &Sources, spec: &Spec) -> Result<()> {
    match untransactional(sources, spec).await? {
        Some((table, Engine::MySql)) => Err(without_transactions(&table, Engine::MySql, "nothing can be rolled back")),
        _ => Ok(()),
    }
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
