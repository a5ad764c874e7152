//! Catches the rows of a window that commit after their time.
//!
//! A window's work waits for the transactions that were open at its end, and the window is counted again later.

mod mysql;
mod postgres;

use crate::Sources;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use stride_base::time::{Millis, Period};
use stride_base::{Engine, Kind, Result};
use stride_db::{Db, Row, Session, Tx, args, list};
use stride_model::job::Mode;
use stride_model::part::Part;
use stride_table::{Scope, Selection, Table};
use stride_template::{TableName, Template, Verb, parse_name, words};

/// Rows are compared in so many groups. On a busy table, each has a quiet moment though the whole never does.
const GROUPS: i64 = 4_096;
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A table that the window picks rows from.
struct Watched {
    table: Table,
    /// As a FROM clause has it.
    from: String,
    /// The condition and what it tests, where the job's SQL has them plainly.
    condition: Option<(String, String)>,
    /// The job's `where`, if this is its own table.
    filter: Option<String>,
}

pub struct Window {
    db: Db,
    part: Part,
    tables: Vec<Watched>,
    /// Whether the job takes rows out of a table.
    deletes: bool,
    /// Whether the job itself may add rows to its window.
    pub adds: bool,
    /// Whether the window may be of other tables, as when a procedure is given it.
    is_opaque: bool,
}

/// By a hash of the key, so that a row which has gone does not hide one that has come.
type Counts = BTreeMap<i64, i64>;

/// What shows whether rows have come into a window too late.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lingering {
    /// Those that were not waited for, as they had written nothing to the window's tables.
    transactions: Vec<String>,
    /// The rows that the window had when it was last counted, and those that the run had done by then.
    rows: Counts,
    done: i64,
}

impl Lingering {
    pub fn has_transactions(&self) -> bool {
        !self.transactions.is_empty()
    }

    /// How many rows the groups that have grown have gained.
    fn gained(&self, now: &Counts) -> i64 {
        now.iter().map(|(group, count)| (count - self.rows.get(group).unwrap_or(&0)).max(0)).sum()
    }
}

/// What a second look at a window has found.
pub struct Recount {
    pub late_rows: i64,
    pub lingering: Lingering,
}

/// Is told what the window waits for.
#[async_trait::async_trait]
pub trait Waiting: Sync {
    async fn waits_on(&self, what: String) -> Result<()>;
}

/// Runs a query that has the run's parameters.
async fn query(tx: &mut Tx, part: &Part, sql: &str) -> Result<Vec<Row>> {
    let scope = Scope::with_layout(tx, part, None).await?;
    let template = scope.template(tx, sql).await?;
    Ok(tx.fetch(scope.render(tx, &template, Selection::Nothing)?).await?.iter().map(Row::from).collect())
}

/// The table, if it is there and the condition means something in it.
async fn watch(db: &Db, part: &Part, name: &TableName, condition: Option<(String, String)>) -> Result<Option<Watched>> {
    let (mut tx, from) = (db.begin(part.reading()).await?, name.sql(db.engine()));
    let Some(table) = Table::find(&mut tx, &name.parts).await? else { return Ok(None) };
    let is_own = part
        .spec
        .rows
        .as_ref()
        .is_some_and(|own| own.alias == name.alias && parse_name(&own.table).is_ok_and(|own| own == name.parts));
    let filter = part.spec.filter().filter(|_| is_own && part.spec.shards.is_none()).cloned();
    let watched = Watched { table, from, condition, filter };
    let tried = query(&mut tx, part, &format!("SELECT 1 {} LIMIT 0", watched.rows())).await;
    tx.rollback().await;
    match tried {
        Err(error) if error.is_transient() => Err(error),
        tried => Ok(tried.is_ok().then_some(watched)),
    }
}

impl Watched {
    fn rows(&self) -> String {
        format!("FROM {} WHERE ({}\n)", self.from, self.condition.as_ref().map_or("1 = 1", |(sql, _)| sql))
    }
}

impl Window {
    pub async fn of(sources: &Sources, part: &Part) -> Result<Self> {
        let (db, mut tables) = (sources.of(&part.spec)?, Vec::new());
        let own = part.spec.rows.as_ref();
        let own = own.map(|own| parse_name(&own.table).map(|parts| TableName { parts, alias: own.alias.clone() }));
        let (own, conditions) = (own.transpose()?, part.spec.window_conditions(db.engine())?);
        let templates = part.spec.templates(db.engine())?;
        for condition in &conditions {
            for name in condition.tables.iter().chain(&own) {
                let tested = (condition.sql.clone(), condition.operand.clone());
                if let Some(watched) = watch(&db, part, name, Some(tested)).await? {
                    tables.push(watched);
                    break;
                }
            }
        }
        if tables.len() < conditions.len().max(1) {
            let naming = templates.iter().filter(|(_, sql)| sql.params().any(|name| name == "run.since"));
            for name in naming.flat_map(|(_, sql)| sql.tables()).chain(own).collect::<Vec<_>>() {
                tables.extend(watch(&db, part, &name, None).await?);
            }
        }
        let deletes = templates.iter().flat_map(|(_, sql)| sql.changes()).any(|change| change.verb == Verb::Delete);
        let is_call = |sql: &Template| {
            words(sql.text(), db.engine()).is_some_and(|words| words.first().is_some_and(|word| word == "call"))
        };
        let is_opaque = tables.is_empty()
            || templates.iter().any(|(_, sql)| is_call(sql) && sql.params().any(|name| name == "run.since"));
        let is_watched = |name: &[String]| {
            tables.iter().any(|watched| name.last().is_some_and(|name| name.eq_ignore_ascii_case(watched.table.name())))
        };
        let mut changes = templates.iter().flat_map(|(_, sql)| sql.changes());
        let written =
            part.spec.work.write().filter(|write| write.mode != Mode::Update).map(|write| parse_name(&write.table));
        let adds = part.spec.before.is_some()
            || changes.any(|change| change.inserts.is_some() && is_watched(&change.table.parts))
            || written.transpose()?.is_some_and(|name| is_watched(&name));
        Ok(Self { db, part: part.clone(), tables, deletes, adds, is_opaque })
    }

    async fn source_clock(&self) -> Result<Millis> {
        let mut tx = self.db.begin(Session::ONE_READ).await?;
        tx.number(&tx.syntax().spell("SELECT {now}"), args![]).await
    }

    fn start_of_work(&self) -> Millis {
        self.part.run.scheduled_at + self.part.spec.timing.lag
    }

    /// Returns once the window's work may start.
    pub async fn wait(&self, waiting: &dyn Waiting) -> Result<Option<Lingering>> {
        while let left @ 1.. = self.start_of_work() - self.source_clock().await? {
            let lag = Period::from_millis(self.part.spec.timing.lag.unsigned_abs());
            waiting.waits_on(format!("the source's clock, to pass the end of its window by `lag` = {lag}")).await?;
            tokio::time::sleep(Duration::from_millis(left.min(1_000).unsigned_abs())).await;
        }
        let transactions = match self.db.engine() {
            Engine::Postgres => self.wait_on_postgres(waiting).await?,
            Engine::MySql => self.wait_on_mysql(waiting).await.map(|()| Vec::new())?,
            // It has one writer at a time.
            Engine::Sqlite => self.db.begin(Session::OWN).await?.commit().await.map(|()| Vec::new())?,
        };
        if !self.can_be_counted() {
            return Ok(None);
        }
        match self.count().await {
            Err(error) if error.kind == Kind::Timeout && transactions.is_empty() => {
                tracing::warn!(
                    job = self.part.run.name,
                    "its window is too large to be watched for late rows: {error}"
                );
                Ok(None)
            }
            rows => Ok(Some(Lingering { transactions, rows: rows?, done: 0 })),
        }
    }

    fn can_be_counted(&self) -> bool {
        !self.tables.is_empty() && self.tables.iter().all(|watched| watched.condition.is_some())
    }

    /// The SQL for the number of a row's group.
    fn group(&self, table: &Table) -> String {
        let key = list(table.primary_key().iter().map(|column| self.db.engine().quote(column)));
        match (self.db.engine(), table.primary_key()) {
            (_, []) => "0 + 0".into(),
            (Engine::Postgres, _) => format!("hashtext(ROW({key})::text) & {}", GROUPS - 1),
            (Engine::MySql, _) => format!("CAST(CRC32(CONCAT_WS(',', {key})) % {GROUPS} AS SIGNED)"),
            // It has no hash, and takes text for the number that it begins with.
            (Engine::Sqlite, [first, ..]) => format!("COALESCE({} & {}, 0)", Engine::Sqlite.quote(first), GROUPS - 1),
        }
    }

    async fn count(&self) -> Result<Counts> {
        self.count_of(false).await
    }

    /// With `is_filtered`, only the rows that the job would do.
    async fn count_of(&self, is_filtered: bool) -> Result<Counts> {
        let (mut tx, mut counts) = (self.db.begin(self.part.reading()).await?, Counts::new());
        for watched in &self.tables {
            let filter = watched.filter.as_deref().filter(|_| is_filtered).unwrap_or("1 = 1");
            let sql = format!(
                "SELECT {}, COUNT(*) {} AND ({filter}\n) GROUP BY 1",
                self.group(&watched.table),
                watched.rows()
            );
            for mut row in query(&mut tx, &self.part, &sql).await? {
                let (group, rows) = (row.int()?, row.int()?);
                *counts.entry(group).or_default() += rows;
            }
        }
        tx.commit().await.map(|()| counts)
    }

    /// Counts the window again, if one of the transactions has ended or the run, which is not at work, has `done` more.
    pub async fn recount(&self, known: &Lingering, done: i64) -> Result<Recount> {
        let (open, mut transactions) = (self.open_transactions().await?, known.transactions.clone());
        transactions.retain(|id| open.iter().any(|transaction| transaction.id == *id));
        let has_one_ended = transactions.len() < known.transactions.len();
        if !has_one_ended && done == known.done {
            return Ok(Recount { late_rows: 0, lingering: known.clone() });
        }
        let rows = self.count().await?;
        let [now, before] = [&rows, &known.rows].map(|counts| counts.values().sum::<i64>());
        let expected = if self.deletes && now < before { before - (done - known.done) } else { before };
        Ok(Recount {
            late_rows: if has_one_ended { (now - expected.max(0)).max(known.gained(&rows)) } else { 0 },
            lingering: Lingering { transactions, rows, done },
        })
    }

    /// Looks for rows that no transaction warned of: one whose statement waited for a lock, or whose time is from another
    /// clock. A row that has left the window and come back, as by an undo, is none of those.
    pub async fn look_back(&self, known: &Lingering) -> Result<Recount> {
        let mut lingering = known.clone();
        if !self.can_be_counted() {
            return Ok(Recount { late_rows: 0, lingering });
        }
        let now = self.count().await?;
        for (group, count) in &now {
            lingering.rows.insert(*group, *count.max(known.rows.get(group).unwrap_or(&0)));
        }
        let wanted = if known.gained(&now) > 0 { self.count_of(true).await? } else { Counts::new() };
        let late = |(group, wanted): (&i64, &i64)| {
            let [now, before] = [&now, &known.rows].map(|counts| counts.get(group).copied().unwrap_or(0));
            (now - before).clamp(0, *wanted)
        };
        Ok(Recount { late_rows: wanted.iter().map(late).sum(), lingering })
    }
}
