//! What an account may do, and the SQL with which an administrator gives it the rest. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Db, Session, args};
use stride_ledger::{Ledger, TABLES};
use stride_model::job::Mode;
use stride_model::spec::{Spec, Write};
use stride_table::{Relation, Table};
use stride_template::{Template, parse_name};

/// Rights, by the table's name as a user wrote it.
type Needs = Vec<(String, &'static [&'static str])>;

/// The account as GRANT names it, and the schema in which it makes tables.
async fn account(db: &Db) -> Result<(String, Option<String>)> {
    let mut tx = db.begin(Session::OWN_READ).await?;
    let sql = match db.engine() {
        Engine::Postgres => "SELECT quote_ident(current_user), current_schema()",
        Engine::MySql => {
            "SELECT CONCAT(QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', 1)), '@', \
            QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1))), DATABASE()"
        }
        Engine::Sqlite => "SELECT '', NULL",
    };
    let mut row = tx.script(sql).await?.only();
    Ok((row.text()?, row.maybe_text()?))
}

/// The table with its schema, since an administrator's session may have another. It need not be visible.
async fn full_name(db: &Db, name: &str, schema: Option<&str>) -> Result<String> {
    let parts = parse_name(name)?;
    if db.engine() == Engine::Postgres
        && let Ok(Some(table)) = Relation::find(&mut db.begin(Session::OWN_READ).await?, &parts).await
    {
        return Ok(table.sql);
    }
    let parts = schema.filter(|_| parts.len() == 1).into_iter().chain(parts.iter().map(String::as_str));
    Ok(parts.map(|part| db.engine().quote(part)).collect::<Vec<_>>().join("."))
}

/// Gives the error the statements that mend it as its help.
async fn with_grants(db: &Db, error: Error, mut statements: Vec<String>, needs: Needs) -> Result<Error> {
    if db.engine() == Engine::Sqlite {
        return Ok(error.help("let this user write the file and its directory"));
    }
    let ((account, schema), mut tables) = (account(db).await?, BTreeMap::<_, BTreeSet<&str>>::new());
    for (name, rights) in needs {
        tables.entry(full_name(db, &name, schema.as_deref()).await?).or_default().extend(rights);
    }
    if let Some(schema) = refused("schema", &error) {
        statements.push(format!("GRANT USAGE ON SCHEMA {} TO {account};", db.engine().quote(schema)));
    }
    for (table, rights) in tables {
        statements.push(format!("GRANT {} ON {table} TO {account};", Vec::from_iter(rights).join(", ")));
    }
    Ok(error.help(format!("have an administrator run:\n{}", statements.join("\n"))))
}

/// The table or schema that a server's refusal names.
fn refused<'a>(what: &str, error: &'a Error) -> Option<&'a str> {
    let named = error.message.rsplit_once(&format!(" {what} "))?.1;
    Some(named.rsplit_once(" (")?.0.trim_matches('\''))
}

/// Answers a refusal of the job's SQL with the GRANTs that it needs.
pub(super) async fn grants_for(db: &Db, spec: &Spec, error: Error) -> Error {
    // Locking rows takes the right to update them.
    let own: &[&str] = if spec.work.locks_rows() { &["SELECT", "UPDATE"] } else { &["SELECT"] };
    let mut needs: Needs = spec.rows.iter().map(|rows| (rows.table.clone(), own)).collect();
    for (_, work) in spec.works() {
        let templates = work.statements().iter().filter_map(|sql| Template::parse(sql, db.engine()).ok());
        for change in templates.flat_map(|template| template.changes()) {
            let name = change.table.parts.iter().map(|part| db.engine().quote(part)).collect::<Vec<_>>();
            needs.push((name.join("."), change.rights()));
        }
    }
    let bare = |name: &str| parse_name(name).ok().and_then(|mut parts| parts.pop()).map(|name| name.to_lowercase());
    if let Some(table) = refused("table", &error).or(refused("view", &error))
        && !needs.iter().any(|(name, _)| bare(name) == bare(table))
    {
        needs.push((table.into(), &["SELECT"]));
    }
    with_grants(db, error.clone(), Vec::new(), needs).await.unwrap_or(error)
}

/// MySQL hides a table from an account with no right on it. Asking for the table tells that from its absence.
pub(super) async fn unless_hidden(db: &Db, name: &str, error: Error) -> Error {
    let ask = async {
        let table = full_name(db, name, None).await?;
        db.begin(Session::OWN_READ).await?.script(&format!("SELECT 1 FROM {table} LIMIT 0")).await
    };
    if error.kind != Kind::Missing || db.engine() != Engine::MySql {
        return error;
    }
    ask.await.err().filter(|answer| answer.kind == Kind::Denied).unwrap_or(error)
}

/// Checks that the account may write the table that `write` names, in its mode.
pub(super) async fn check_writable(db: &Db, write: &Write) -> Result<()> {
    let name = write.table.as_str();
    let rights: &[&str] = match write.mode {
        Mode::Insert => &["INSERT"],
        Mode::Update => &["SELECT", "UPDATE"],
        Mode::Upsert => &["SELECT", "INSERT", "UPDATE"],
    };
    let load = async {
        let mut tx = db.begin(Session::OWN_READ).await?;
        let table = Table::load(&mut tx, name).await?;
        // A right on some columns may be enough, and which are written is not known yet.
        for right in rights {
            let granted = match db.engine() {
                Engine::Postgres => {
                    let sql = "SELECT COUNT(*) WHERE has_any_column_privilege(?::text, ?::text)";
                    tx.number(sql, args![table.sql(), *right]).await?
                }
                Engine::MySql => {
                    let sql = "SELECT COUNT(*) FROM information_schema.columns WHERE table_name = ?
                        AND table_schema = COALESCE(?, DATABASE()) AND INSTR(LOWER(privileges), LOWER(?)) > 0";
                    let schema = parse_name(name)?.into_iter().rev().nth(1);
                    tx.number(sql, args![table.name(), schema, *right]).await?
                }
                Engine::Sqlite => 1,
            };
            if granted == 0 {
                return Err(Kind::Denied.error(format!("the account has no {right} right on {:?}", table.name())));
            }
        }
        Ok(())
    };
    let error = match load.await {
        Ok(()) => return Ok(()),
        Err(error) => unless_hidden(db, name, error).await,
    };
    if error.kind != Kind::Denied {
        return Err(error);
    }
    Err(with_grants(db, error, Vec::new(), vec![(name.into(), rights)]).await?)
}

/// Checks that the account may lock and delete the rows of these tables, which are quoted.
pub(super) async fn check_removable(db: &Db, tables: Vec<&str>) -> Result<()> {
    let mut tx = db.begin(Session::OWN_READ).await?;
    for table in tables.iter().filter(|_| db.engine() != Engine::Sqlite) {
        let explain = tx.syntax().explain;
        match tx.script(&format!("{explain}SELECT * FROM {table} FOR UPDATE; {explain}DELETE FROM {table}")).await {
            Err(error) if error.kind == Kind::Denied => {
                tx.rollback().await;
                let needs = tables.iter().map(|table| (table.to_string(), ["SELECT", "UPDATE", "DELETE"].as_slice()));
                return Err(with_grants(db, error, Vec::new(), needs.collect()).await?);
            }
            explained => explained?,
        };
    }
    Ok(())
}

pub async fn may_create(db: &Db) -> Result<bool> {
    let mut tx = db.begin(Session::OWN_READ).await?;
    let asked = match db.engine() {
        Engine::Postgres => {
            let sql = "SELECT COUNT(*) WHERE has_schema_privilege(current_schema(), 'CREATE')";
            tx.number(sql, args![]).await.map(|count| count == 1)
        }
        // Preparing it checks the right, and makes nothing.
        Engine::MySql => tx.script("PREPARE s FROM 'CREATE TABLE stride_ledger (n INT)'").await.map(|_| true),
        Engine::Sqlite => Ok(true),
    };
    asked.or_else(|error| if error.kind == Kind::Denied { Ok(false) } else { Err(error) })
}

/// Whether the account may write the ledger's tables, now or once it has made them.
async fn may_write(db: &Db) -> Result<bool> {
    for (table, _) in TABLES {
        let statements = [
            format!("INSERT INTO {table} SELECT * FROM {table}"),
            format!("UPDATE {table} SET run_uuid = run_uuid"),
            format!("DELETE FROM {table}"),
        ];
        for sql in statements {
            let mut tx = db.begin(Session::OWN_READ).await?;
            match tx.script(&format!("{}{sql}", tx.syntax().explain)).await {
                Err(error) if error.kind == Kind::Denied => return Ok(false),
                Err(error) if error.kind != Kind::Missing => return Err(error),
                _ => tx.rollback().await,
            }
        }
    }
    Ok(true)
}

/// Whether the account may alter the ledger's tables. On MySQL, only trying would tell.
async fn may_alter(db: &Db) -> Result<bool> {
    let sql =
        "SELECT COUNT(*) FROM pg_class WHERE oid = to_regclass('stride_gates') AND pg_has_role(relowner, 'USAGE')";
    Ok(db.engine() != Engine::Postgres || db.begin(Session::OWN_READ).await?.number(sql, args![]).await? == 1)
}

/// Says how a source's ledger stands, or which SQL an administrator must run for it.
pub async fn ledger(ledger: &Ledger) -> Result<&'static str> {
    if ledger.db.engine() != Engine::Sqlite {
        ledger.db.check_writable().await?;
    }
    let (db, missing) = (&ledger.db, ledger.missing_definitions().await?);
    let is_older = missing.iter().any(|definition| !definition.makes_table);
    let may_define = missing.is_empty() || (may_create(db).await? && (!is_older || may_alter(db).await?));
    if may_define && may_write(db).await? {
        return Ok(match (missing.is_empty(), is_older) {
            (true, _) => "ready",
            (false, true) => "the next run upgrades its tables",
            (false, false) => "the first run makes its tables",
        });
    }
    let (schema, mut statements) = (account(db).await?.1, Vec::new());
    for definition in missing {
        statements.push(definition.sql(&full_name(db, definition.table, schema.as_deref()).await?) + ";");
    }
    let needs = TABLES.map(|(table, _)| (table.into(), ["SELECT", "INSERT", "UPDATE", "DELETE"].as_slice()));
    let error =
        with_grants(db, Kind::Denied.error("the account may not make or write it"), statements, needs.into()).await?;
    let grants = error.help.clone().unwrap_or_default();
    Err(error.help(format!("set `ledger = false`, with which a crash may do rows twice; or {grants}")))
}
