//! Looks at a job in its databases for what would hurt later. It changes nothing.

use crate::rights;
use stride_common::base::Engine;
use stride_common::db::{Db, Tx};
use stride_common::effect::inspect;
use stride_common::job::{Action, Job, Mistake};
use stride_common::keys::{Bounds, Span};
use stride_common::layout::Column;
use stride_common::node::Node;
use stride_common::run::Run;
use stride_common::table::{Keyed, Scope, Selection, Table, scanned_tables};
use stride_common::template::{Template, parse_name};
use stride_common::{Error, Kind, Result};
use stride_producer::cut::Cutter;

/// What does not stop a run from starting.
pub type Hazards = Vec<Error>;

fn unindexed(table: &Table, key: &[Column], engine: Engine) -> Error {
    let names = key.iter().map(|column| column.name.as_str());
    let columns = names.clone().map(|name| engine.quote(name)).collect::<Vec<_>>().join(", ");
    let index: String =
        format!("{}_by_{}", table.name(), names.collect::<Vec<_>>().join("_")).chars().take(60).collect();
    let on = if engine == Engine::Sqlite { engine.quote(table.name()) } else { table.sql().into() };
    let message = format!("no index of {:?} starts with {columns}, so each chunk scans the table", table.name());
    Error::usage(message, format!("CREATE INDEX {} ON {on} ({columns});", engine.quote(&index)))
}

/// The tables that the statement would read whole for each chunk. Explaining it also checks its names and rights.
async fn scans(tx: &mut Tx, scope: &Scope, template: &Template, span: &Span) -> Result<Vec<String>> {
    if !template.is_about_rows() {
        return Ok(Vec::new());
    }
    let plan = scope.render(tx, template, Selection::Span(span))?.prefixed(tx.syntax().explain);
    let plan = tx.fetch(plan).await?;
    Ok(scanned_tables(tx.engine(), &plan))
}

/// Whether finding the least key means sorting all the rows. A view, or a table whose partitions have their own
/// indexes, has none in the catalogue, and only the plan tells.
async fn is_sorted_whole(tx: &mut Tx, table: &Table, key: &[Column]) -> Result<bool> {
    let order = key.iter().map(|column| tx.engine().quote(&column.name)).collect::<Vec<_>>().join(", ");
    let sql = format!("{}SELECT {order} FROM {} ORDER BY {order} LIMIT 1", tx.syntax().explain, table.sql());
    let plan = tx.fetch(tx.statement(sql)).await?.values.concat();
    let sorts = |step: &str| {
        ["Sort  (", "filesort", "TEMP B-TREE"].iter().any(|word| step.contains(word)) && !step.contains("Incremental")
    };
    Ok(plan.iter().filter_map(|step| step.text()).any(|step| sorts(&step)))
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
        let mut tx = db.begin(self.run.reading()).await?;
        Table::load(&mut tx, name).await?;
        self.key = if job.key.is_empty() { "table" } else { "key" };
        let Keyed { layout, table, shared } = Keyed::of(&mut tx, job, name).await?;
        let key_line = self.key;

        self.key = if job.filter.is_some() { "where" } else { "table" };
        let scope = Scope::new(&mut tx, self.run, Some(&layout)).await?;
        let lock = if job.sql.len() > 1 || job.lock_rows { tx.syntax().for_update } else { "" };
        let mut select = scope.select(&tx, "1", &Span::Whole)?;
        select.push(format!(" LIMIT 0{lock}"));
        tx.run(select).await?;
        if engine == Engine::Postgres {
            // A small table is scanned by choice. With this, only one that has no index to use is.
            tx.script("SET LOCAL enable_seqscan = off; SET LOCAL jit = off").await?;
        }

        self.key = key_line;
        let shared_keys = layout.shared.iter().map(|(_, column)| std::slice::from_ref(column));
        for (table, key) in [(&table, layout.key.as_slice())].into_iter().chain(shared.iter().zip(shared_keys)) {
            if !table.is_indexed(key) && is_sorted_whole(&mut tx, table, key).await? {
                self.warn(unindexed(table, key, engine));
            }
        }
        // The least key is often a stand-in, such as a zero date, which no index finds.
        let greatest =
            if self.hazards.is_empty() { scope.unfiltered().walk(&mut tx, None, 0, true).await? } else { None };
        let span = greatest.map_or(Span::Whole, |key| Span::Keys(Bounds::only(key)));

        self.key = if job.read.is_some() { "read" } else { "sql" };
        for sql in job.action().sql.iter().chain(&job.read) {
            let template = scope.template(&mut tx, sql).await?;
            for scanned in scans(&mut tx, &scope, &template, &span).await?.into_iter().filter(|_| span != Span::Whole) {
                let help = "index the column that it is joined on, or bound it with {bounds:…}";
                self.warn(Error::usage(format!("the SQL scans all of {scanned} for each chunk"), help));
            }
        }
        Ok(())
    }

    /// Explains SQL that runs once, up to a statement that may make what the next one needs.
    async fn once(&self, action: &Action) -> Result<()> {
        let db = self.node.sources.of(&self.run.job)?;
        let mut tx = db.begin(self.run.reading()).await?;
        let scope = Scope::new(&mut tx, self.run, None).await?;
        let changes_rows = |sql: &&String| Template::parse(sql, db.engine()).is_ok_and(|sql| !sql.changes().is_empty());
        for sql in action.sql.iter().take_while(changes_rows) {
            let template = scope.template(&mut tx, sql).await?;
            scans(&mut tx, &scope, &template, &Span::Whole).await?;
        }
        Ok(())
    }

    async fn with_mend(&self, error: Error) -> Error {
        let (job, Ok(db)) = (&self.run.job, self.node.sources.of(&self.run.job)) else { return error };
        let error = match &job.table {
            Some(name) => rights::unless_hidden(&db, name, error).await,
            None => error,
        };
        if error.kind == Kind::Missing && self.key != "where" && is_misnamed(job, &error) {
            return error.help("if the SQL calls its table by another name, say so with `alias`");
        }
        if error.kind == Kind::Denied { rights::grants_for(&db, job, error).await } else { error }
    }

    async fn promise(&mut self) -> Result<()> {
        inspect::inspect(&self.node.sources, self.run).await.map_err(|Mistake(key, error)| {
            self.key = key;
            error
        })
    }

    async fn all(&mut self) -> Result<()> {
        let (node, job) = (self.node, &*self.run.job);
        if let Some(name) = &job.table
            && let Err(error) = self.table(&node.sources.of(job)?, name).await
        {
            // Where the server cannot compare two values, Stride's own finding has the mend.
            if matches!(error.kind, Kind::Data | Kind::Failed) {
                self.promise().await?;
            }
            return Err(self.with_mend(error).await);
        }
        if let (Some(write), Some(source), Some(name)) = (&job.write, job.write_source(), job.write_table()) {
            self.key = "write";
            let table = rights::writable(&node.sources.named(source)?, name, write.mode).await?;
            table.columns_named(&write.on)?;
            table.columns_named(&write.if_unchanged)?;
        }
        self.promise().await?;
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
    // A key that the database cannot read is a mistake on the command line.
    let unread = |error: Error| Error::usage(format!("--key: {}", error.message), "give a value of the job's key");
    let has_bounds = |sql: &String| sql.to_lowercase().contains("bounds");
    if run.key.is_some() || run.job.sql.iter().chain(&run.job.read).any(has_bounds) {
        let surveyed = Cutter::new(node, run).await;
        surveyed.map_err(|error| {
            if error.kind == Kind::Data && run.key.is_some() { unread(error) } else { inspection.locate(error) }
        })?;
    }
    Ok(inspection.hazards)
}
