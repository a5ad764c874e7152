//! Looks at a job in its databases for what would hurt later. It changes nothing.

use crate::rights;
use stride_common::job::{Action, Job};
use stride_common::keys::{Bounds, Span};
use stride_common::node::Node;
use stride_common::run::Run;
use stride_common::sql::{Change, Column, Db, Engine, Layout, Scope, Session, Table, Template, Tx, parse_name};
use stride_common::{Error, Kind, Result};
use stride_producer::cut::Cutter;
use stride_producer::transactions;

/// What does not stop a run from starting.
pub type Hazards = Vec<Error>;

fn unindexed(table: &Table, key: &[Column], engine: Engine) -> Error {
    let (dialect, names) = (engine.dialect(), key.iter().map(|column| column.name.as_str()));
    let columns = names.clone().map(|name| dialect.quote(name)).collect::<Vec<_>>().join(", ");
    let index: String = format!("{}_by_{}", table.name, names.collect::<Vec<_>>().join("_")).chars().take(60).collect();
    let on = if engine == Engine::Sqlite { dialect.quote(&table.name) } else { table.sql.clone() };
    let message = format!("no index of {:?} starts with {columns}, so each chunk scans the table", table.name);
    Error::usage(message, format!("CREATE INDEX {} ON {on} ({columns});", dialect.quote(&index)))
}

/// The tables that the statement would read whole for each chunk. Explaining it also checks its names and rights.
async fn scans(tx: &mut Tx, scope: &Scope, template: &Template, span: &Span) -> Result<Vec<String>> {
    if !["SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE"].contains(&template.verb()) {
        return Ok(Vec::new());
    }
    let plan = scope.render(tx, template, span.into())?.prefixed(tx.dialect().words().explain);
    let plan = tx.fetch(plan).await?;
    Ok(tx.dialect().scans(&plan))
}

/// Whether the statement is known to leave the job's own table alone.
fn changes_another(sql: &str, job: &Job, layout: &Layout, engine: Engine) -> bool {
    let Some(name) = Change::of(sql, engine).and_then(|change| parse_name(&change.table).ok()?.pop()) else {
        return false;
    };
    // MySQL's UPDATE can change any table that it joins.
    let joins = engine == Engine::MySql && sql.to_lowercase().contains(&layout.name.to_lowercase());
    !joins && !job.alias.iter().chain([&layout.name]).any(|own| own.eq_ignore_ascii_case(&name))
}

/// Whether the server does not know the name that `{chunk}` gives the job's table.
fn is_misnamed(job: &Job, error: &Error) -> bool {
    let name = job.alias.as_ref().or(job.table.as_ref()).and_then(|name| parse_name(name).ok()?.pop());
    let ways =
        |name: String| [format!("entry for table {name:?}"), format!("column '{name}."), format!("column: {name}.")];
    let in_sql = |way: &String| job.action().sql.iter().chain(&job.read).any(|sql| sql.contains(way));
    name.filter(|name| !in_sql(&format!("{name}.")))
        .is_some_and(|name| ways(name).iter().any(|way| error.message.contains(way)))
}

struct Inspection<'a> {
    node: &'a Node,
    run: &'a Run,
    /// The job's key that is being looked at, whose line a finding points to.
    key: &'static str,
    hazards: Hazards,
}

impl Inspection<'_> {
    fn locate(&self, error: Error) -> Error {
        self.node.config.locate(error, &["jobs", &self.run.name, self.key])
    }

    fn warn(&mut self, hazard: Error) {
        self.hazards.push(self.locate(hazard));
    }

    async fn table(&mut self, db: &Db, name: &str) -> Result<()> {
        let (job, engine) = (&*self.run.job, db.engine());
        let mut tx = db.begin(Session::reading(self.run)).await?;
        Table::load(&mut tx, name).await?;
        self.key = if job.key.is_empty() { "table" } else { "key" };
        let (layout, tables) = Layout::of(&mut tx, job, name).await?;
        let shared = layout.shared.iter().map(|(_, column)| std::slice::from_ref(column));
        let keys = tables.iter().zip([layout.key.as_slice()].into_iter().chain(shared));
        keys.filter(|(table, key)| !table.is_indexed(key))
            .for_each(|(table, key)| self.warn(unindexed(table, key, engine)));

        self.key = if job.filter.is_some() { "where" } else { "table" };
        let scope = Scope::new(&mut tx, self.run, Some(&layout)).await?;
        let lock = if job.action().sql.len() > 1 || job.lock_rows { tx.dialect().words().for_update } else { "" };
        scope.select(&mut tx, &[], &Span::Whole, &format!(" LIMIT 0{lock}")).await?;
        let first =
            if self.hazards.is_empty() { scope.unfiltered().walk(&mut tx, None, 0, false).await? } else { None };
        let span = first.map_or(Span::Whole, |key| Span::Keys(Bounds::only(key)));
        if engine == Engine::Postgres {
            // A small table is scanned by choice. With this, only one that has no index to use is.
            tx.script("SET LOCAL enable_seqscan = off; SET LOCAL jit = off".into()).await?;
        }

        self.key = if job.read.is_some() { "read" } else { "sql" };
        for sql in job.action().sql.iter().chain(&job.read) {
            let template = scope.template(&mut tx, sql).await?;
            let moves = |column: &&String| template.assigns(column) && !changes_another(sql, job, &layout, engine);
            for column in layout.key_names().filter(moves) {
                let message = format!("the SQL changes the key {column:?}, so a row could move into another chunk");
                self.warn(Error::usage(message, "choose a `key` that the job leaves alone"));
            }
            for scanned in scans(&mut tx, &scope, &template, &span).await?.into_iter().filter(|_| span != Span::Whole) {
                let help = "index the column that it is joined on, or bound it with {bounds:…}";
                self.warn(Error::usage(format!("the SQL scans all of {scanned} for each chunk"), help));
            }
        }
        Ok(())
    }

    /// Explains SQL that runs once, up to a statement that may make what the next one needs.
    async fn once(&self, action: &Action) -> Result<()> {
        let db = self.node.source_of(&self.run.job)?;
        let mut tx = db.begin(Session::reading(self.run)).await?;
        let scope = Scope::new(&mut tx, self.run, None).await?;
        for sql in action.sql.iter().take_while(|sql| Change::of(sql, db.engine()).is_some()) {
            let template = scope.template(&mut tx, sql).await?;
            scans(&mut tx, &scope, &template, &Span::Whole).await?;
        }
        Ok(())
    }

    async fn with_mend(&self, error: Error) -> Error {
        let (job, Ok(db)) = (&self.run.job, self.node.source_of(&self.run.job)) else { return error };
        let error = match &job.table {
            Some(name) => rights::unless_hidden(&db, name, error).await,
            None => error,
        };
        if error.kind == Kind::Missing && self.key != "where" && is_misnamed(job, &error) {
            return error.help("if the SQL calls its table by another name, say so with `alias`");
        }
        if error.kind == Kind::Denied { rights::grants_for(&db, job, error).await } else { error }
    }

    async fn all(&mut self) -> Result<()> {
        let (node, job) = (self.node, &*self.run.job);
        if let Some(name) = &job.table
            && let Err(error) = self.table(&node.source_of(job)?, name).await
        {
            return Err(self.with_mend(error).await);
        }
        if let (Some(write), Some(source), Some(name)) = (&job.write, job.write_source(), job.write_table()) {
            self.key = "write";
            let table = rights::writable(&node.source(source)?, name, write.mode).await?;
            table.columns_named(&write.on)?;
            table.columns_named(&write.if_unchanged)?;
        }
        self.key = if job.write.is_some() { "write" } else { "sql" };
        transactions::need_for_ledger(node, job).await?;
        let whole = job.table.is_none().then(|| job.action());
        for (key, action) in [("before", &job.before), ("sql", &whole), ("after", &job.after)] {
            let Some(action) = action.as_ref().filter(|action| !action.sql.is_empty()) else { continue };
            self.key = key;
            match self.once(action).await {
                Err(error) if error.kind == Kind::Unreachable => return Err(error),
                Err(error) if error.kind == Kind::Missing && key != "before" && job.before.is_some() => {}
                Err(error) => self.warn(self.with_mend(error).await),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

/// Fails for what would fail every chunk, or break the promise.
pub async fn job(node: &Node, run: &Run) -> Result<Hazards> {
    let mut inspection = Inspection { node, run, key: "table", hazards: Vec::new() };
    match inspection.all().await {
        Err(error) if error.kind == Kind::Unreachable || error.location.is_some() => return Err(error),
        found => found.map_err(|error| inspection.locate(error))?,
    }
    if run.key.is_some() {
        // A key that the database cannot read is a mistake on the command line.
        let unread = |error: Error| Error::usage(format!("--key: {}", error.message), "give a value of the job's key");
        Cutter::new(node, run).await.map_err(|error| if error.kind == Kind::Data { unread(error) } else { error })?;
    }
    Ok(inspection.hazards)
}
