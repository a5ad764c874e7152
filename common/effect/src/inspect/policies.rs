//! Refuses a job that row-level security would let change nothing, with no error to show for it.

use super::{Keyworded, per_piece};
use crate::Sources;
use stride_base::{Engine, Error, Result};
use stride_db::{Session, Tx, args};
use stride_model::job::Mode;
use stride_model::spec::{AtKey, Mistake, Spec};
use stride_table::Relation;
use stride_template::{Verb, parse_name};

/// A policy that goes by a setting, such as the application's tenant, hides every row from a session that lacks it.
async fn check_settings(tx: &mut Tx, table: &Relation) -> Result<()> {
    let sql = "SELECT found[1] FROM pg_policies, regexp_matches(qual, 'current_setting[(].([[:alnum:]_.]+)', 'g') found
        WHERE schemaname = ? AND tablename = ? AND COALESCE(current_setting(found[1], true), '') = '' LIMIT 1";
    let Some(mut unset) = tx.first(sql, args![&table.schema, &table.name]).await? else { return Ok(()) };
    if !tx.script(&format!("SELECT 1 FROM {} LIMIT 1", table.sql)).await?.is_empty() {
        return Ok(());
    }
    let (name, setting) = (&table.name, unset.text()?);
    Err(Error::usage(
        format!("row-level security on {name:?} goes by {setting}, which is not set, and shows the account no row"),
        format!("set it with ALTER ROLE … SET {setting}, or use an account with BYPASSRLS"),
    ))
}

async fn check_policy(tx: &mut Tx, name: &[String], command: &str) -> Result<()> {
    let Some(table) = Relation::find(tx, name).await?.filter(|table| table.is_secured) else { return Ok(()) };
    let sql = "SELECT COUNT(*) FROM pg_policies WHERE schemaname = ? AND tablename = ? AND permissive = 'PERMISSIVE'
        AND cmd IN ('ALL', ?) AND EXISTS (SELECT FROM unnest(roles) r
            WHERE CASE WHEN r = 'public' THEN true ELSE pg_has_role(r, 'USAGE') END)";
    if tx.number(sql, args![&table.schema, &table.name, command]).await? > 0 {
        return if command == "SELECT" { check_settings(tx, &table).await } else { Ok(()) };
    }
    Err(Error::usage(
        format!(
            "row-level security on {:?} has no {command} policy for the account, so the job would meet no row",
            table.name
        ),
        "add one, or use an account with BYPASSRLS",
    ))
}

pub(super) async fn check(sources: &Sources, spec: &Spec, sql: &[Keyworded]) -> Result<(), Mistake> {
    let (own, mut needs) = (spec.table_source().unwrap_or_default(), Vec::new());
    if let Some(rows) = &spec.rows {
        let commands = if spec.work.locks_rows() { &["SELECT", "UPDATE"][..] } else { &["SELECT"] };
        let name = parse_name(&rows.table).at("table")?;
        let deletes = spec.work.moves_rows().then_some(&"DELETE");
        needs.extend(commands.iter().chain(deletes).map(|command| ("table", own, name.clone(), *command)));
    }
    for change in per_piece(sql).flat_map(|(_, template)| template.changes()) {
        match change.verb {
            Verb::Update => needs.push(("sql", own, change.table.parts, "UPDATE")),
            Verb::Delete => needs.push(("sql", own, change.table.parts, "DELETE")),
            // These fail aloud.
            Verb::Insert | Verb::Replace | Verb::Merge => {}
        }
    }
    if let Some(write) = spec.work.write().filter(|write| write.mode == Mode::Update) {
        needs.push(("write", &write.source, parse_name(&write.table).at("write")?, "UPDATE"));
    }
    for (key, source, name, command) in needs {
        let db = sources.named(source).at(key)?;
        if db.engine() == Engine::Postgres {
            check_policy(&mut db.begin(Session::OWN_READ).await.at(key)?, &name, command).await.at(key)?;
        }
    }
    Ok(())
}
