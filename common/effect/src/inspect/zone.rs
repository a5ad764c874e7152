//! Refuses a job whose `timezone` is not its server's, where it cannot be known which of the two its data is in.

use super::Keyworded;
use stride_base::{Engine, Error, Result};
use stride_db::{Db, Tx};
use stride_model::job::Mode;
use stride_model::layout::{Class, Column, Filling};
use stride_model::part::Part;
use stride_model::spec::Spec;
use stride_table::Table;
use stride_template::{Template, parse_name};

fn speaks_of_time(template: &Template) -> bool {
    template.params().any(|name| ["run.scheduled_at", "run.since", "run.date"].contains(&name))
        || !template.is_timeless()
}

/// Whether a change to the table can write the reading of the session's clock.
async fn is_stamped(tx: &mut Tx, name: &[String], inserts: bool) -> Result<bool> {
    let Some(table) = Table::find(tx, name).await? else { return Ok(true) };
    let is_filled = |column: &Column| match column.filling {
        _ if column.is_moment() => false,
        Some(Filling::TimeOfUpdate) => true,
        Some(Filling::TimeOfInsert) => inserts,
        _ => false,
    };
    Ok(table.relation.is_view || table.columns.iter().any(is_filled) || !table.relation.triggers(tx).await?.is_empty())
}

/// Whether the session's zone could change what the job does. In doubt, it could.
async fn depends_on_zone(tx: &mut Tx, spec: &Spec, sql: &[Keyworded]) -> Result<bool> {
    for (key, template) in sql {
        if speaks_of_time(template) || (!matches!(*key, "where" | "verify") && !template.is_about_rows()) {
            return Ok(true);
        }
        // An INSERT may turn a moment into a reading with no word of either.
        let (used, inserts) =
            (template.names_in_use(), template.changes().iter().any(|change| change.inserts.is_some()));
        let is_time_used =
            |column: &Column| column.class == Class::Time && (inserts || used.contains(&column.name.to_lowercase()));
        let own = spec.rows.iter().map(|rows| parse_name(&rows.table)).collect::<Result<Vec<_>>>()?;
        for name in template.tables().into_iter().map(|table| table.parts).chain(own) {
            if Table::find(tx, &name).await?.is_none_or(|table| table.columns.iter().any(is_time_used)) {
                return Ok(true);
            }
        }
        for change in template.changes() {
            if is_stamped(tx, &change.table.parts, change.inserts.is_some()).await? {
                return Ok(true);
            }
        }
    }
    match spec.work.write().filter(|_| spec.writes_to_its_source()) {
        Some(write) => is_stamped(tx, &parse_name(&write.table)?, write.mode != Mode::Update).await,
        _ => Ok(false),
    }
}

pub(super) async fn check(db: &Db, part: &Part, sql: &[Keyworded]) -> Result<()> {
    let is_open = db.address().zone.is_none() && db.engine() != Engine::Sqlite;
    let Some(zone) = part.spec.timezone.filter(|_| is_open) else { return Ok(()) };
    let mut tx = db.begin(part.reading()).await?;
    let Some(servers) = tx.zone_other_than(zone).await? else { return tx.commit().await };
    if !depends_on_zone(&mut tx, &part.spec, sql).await? {
        return tx.commit().await;
    }
    let source = part.spec.source.as_deref().unwrap_or_default();
    Err(Error::usage(
        format!(
            "the job's `timezone` is {zone} and its server's is {servers}, so Stride cannot know which its data is in"
        ),
        format!("under [sources.{source}], set `timezone` to the zone that the application's sessions have"),
    ))
}
