//! Looks at a job in its databases for what would hurt later. It changes nothing.

use stride_common::job::Job;
use stride_common::keys::{Bounds, Span};
use stride_common::node::Node;
use stride_common::run::Run;
use stride_common::sql::{Db, Engine, Layout, Scope, Session, Table, Template, Tx};
use stride_common::{Error, Kind, Result, args, ledger};

/// What does not stop a run from starting.
pub type Hazards = Vec<Error>;

async fn account(db: &Db) -> Result<String> {
    let mut tx = db.begin(Session::OWN_READ).await?;
    Ok(tx.first(tx.dialect().words().account, args![]).await?.map(|mut row| row.text()).unwrap_or_default())
}

async fn grant(db: &Db, rights: &str, table: &str) -> String {
    format!("GRANT {rights} ON {table} TO {};", account(db).await.unwrap_or("the account".into()))
}

fn check_transactions(job: &Job, table: &Table) -> Result<()> {
    if table.transactional || job.ledger_source().is_none() {
        return Ok(());
    }
    let message = format!("{:?} has no transactions (is it MyISAM?), so a row could be done twice", table.name);
    Err(Error::usage(message, format!("ALTER TABLE {} ENGINE = InnoDB; or set `ledger = false`", table.sql)))
}

/// The tables that the statement would read whole for each chunk. Explaining it also checks its names and rights.
async fn scans(tx: &mut Tx, scope: &Scope, template: &Template, span: &Span) -> Result<Vec<String>> {
    if !matches!(&*template.verb().to_lowercase(), "select" | "with" | "insert" | "update" | "delete" | "merge") {
        return Ok(Vec::new());
    }
    let plan = scope.render(tx, template, span.into())?.prefixed(tx.dialect().words().explain);
    let plan = tx.fetch(plan).await?;
    Ok(tx.dialect().scans(&plan))
}

async fn table(db: &Db, run: &Run, name: &str, hazards: &mut Hazards) -> Result<()> {
    let job = &run.job;
    let mut tx = db.begin(Session { writes: db.engine() != Engine::Sqlite, ..Session::reading(run) }).await?;
    let (layout, tables) = Layout::of(&mut tx, job, name).await?;
    let sql = job.action().sql;
    if !sql.is_empty() {
        tables.iter().try_for_each(|table| check_transactions(job, table))?;
    }
    let shared = layout.shared.iter().map(|(_, column)| std::slice::from_ref(column));
    let keys = tables.iter().zip([layout.key.as_slice()].into_iter().chain(shared));
    let unindexed: Vec<_> = keys.filter(|(table, key)| !table.is_indexed(key)).collect();
    for (table, key) in &unindexed {
        let names = key.iter().map(|column| tx.dialect().quote(&column.name)).collect::<Vec<_>>().join(", ");
        let message = format!("no index of {:?} starts with {names}, so each chunk scans the table", table.name);
        hazards.push(Error::usage(message, format!("CREATE INDEX stride_key ON {} ({names});", table.sql)));
    }
    let scope = Scope::new(&mut tx, run, Some(&layout)).await?;
    let first = if unindexed.is_empty() { scope.unfiltered().walk(&mut tx, None, 0, false).await? } else { None };
    let span = first.map_or(Span::Whole, |key| Span::Keys(Bounds::only(key)));
    if tx.engine() == Engine::Postgres {
        // A small table is scanned by choice. With this, only one that has no index to use is.
        tx.script("SET LOCAL enable_seqscan = off".into()).await?;
    }
    for sql in sql.iter().chain(&job.read) {
        let template = scope.template(&mut tx, sql).await?;
        for column in layout.key_names().filter(|column| template.assigns(column)) {
            let message = format!("the SQL changes the key {column:?}, so a row could move into another chunk");
            hazards.push(Error::usage(message, "choose a `key` that the job leaves alone"));
        }
        for scanned in scans(&mut tx, &scope, &template, &span).await?.into_iter().filter(|_| span != Span::Whole) {
            let help = "index the column that it is joined on, or bound it with {bounds:…}";
            hazards.push(Error::usage(format!("the SQL scans all of {scanned} for each chunk"), help));
        }
    }
    Ok(())
}

/// Fails for what would fail every chunk, or break the promise.
pub async fn job(node: &Node, run: &Run) -> Result<Hazards> {
    let (job, mut hazards) = (&run.job, Vec::new());
    let at = |error, key| node.config.locate(error, &["jobs", &run.name, key]);
    if let Some(name) = &job.table {
        let db = node.source_of(job)?;
        match table(&db, run, name, &mut hazards).await {
            Err(error) if error.kind == Kind::Denied => {
                let grant = grant(&db, "SELECT, INSERT, UPDATE, DELETE", name).await;
                return Err(at(error.help(format!("grant what the SQL needs, such as: {grant}")), "table"));
            }
            Err(error) if error.kind == Kind::Unreachable => return Err(error),
            found => found.map_err(|error| at(error, "table"))?,
        }
    }
    if let (Some(write), Some(source)) = (&job.write, job.write_source())
        && let Some(name) = write.table.as_ref().or(job.table.as_ref())
    {
        let found = Table::load(&mut node.source(source)?.begin(Session::OWN_READ).await?, name).await;
        let checked = found.and_then(|table| {
            table.columns_named(&write.on)?;
            table.columns_named(&write.if_unchanged)?;
            check_transactions(job, &table)
        });
        checked.map_err(|error| at(error, "write"))?;
    }
    Ok(hazards.into_iter().map(|hazard| at(hazard, "table")).collect())
}

async fn may_create(db: &Db) -> Result<bool> {
    let mut tx = db.begin(Session::OWN).await?;
    let asked = match db.engine() {
        Engine::Postgres => {
            let sql = "SELECT COUNT(*) WHERE has_schema_privilege(current_schema(), 'CREATE')";
            tx.number(sql, args![]).await.map(|count| count == 1)
        }
        // Preparing it checks the right, and makes nothing.
        Engine::MySql => tx.script("PREPARE s FROM 'CREATE TABLE stride_ledger (n INT)'".into()).await.map(|_| true),
        Engine::Sqlite => Ok(true),
    };
    asked.or_else(|error| if error.kind == Kind::Denied { Ok(false) } else { Err(error) })
}

async fn may_write(db: &Db) -> Result<bool> {
    let mut tx = db.begin(Session::OWN).await?;
    for table in ledger::TABLES {
        let statements = [
            format!("INSERT INTO {table} SELECT * FROM {table}"),
            format!("UPDATE {table} SET skipped = skipped"),
            format!("DELETE FROM {table}"),
        ];
        for sql in statements {
            match tx.script(format!("{}{sql}", tx.dialect().words().explain)).await {
                Err(error) if error.kind == Kind::Denied => return Ok(false),
                explained => explained?,
            };
        }
    }
    Ok(true)
}

/// Says how the source's ledger stands, or which SQL an administrator must run for it.
pub async fn ledger(node: &Node, source: &str) -> Result<&'static str> {
    let ledger = node.ledger(Some(source))?;
    let (db, found) = (&ledger.db, ledger.exists().await?);
    match found {
        [true, true] if may_write(db).await? => return Ok("ready"),
        [false, _] | [_, false] if may_create(db).await? => return Ok("the first run makes its two tables"),
        _ => {}
    }
    let absent = ledger::ddl(db.engine()).into_iter().zip(found).filter(|(_, found)| !found);
    let mut mend: Vec<_> = absent.map(|(sql, _)| sql + ";").collect();
    for table in ledger::TABLES {
        mend.push(grant(db, "SELECT, INSERT, UPDATE, DELETE", table).await);
    }
    let help = format!("set `ledger = false`, or have an administrator run:\n{}", mend.join("\n"));
    Err(Error::usage(format!("the account may not make or write the ledger in the source {source:?}"), help))
}
