//! Stride's own database: the only truth about jobs, runs and ranges.
//!
//! A change locks the rows that it reads, always in the order job, run, range, and checks the epoch or attempt
//! that its caller acts under. Times are the store's own.

mod dispatch;
mod events;
mod jobs;
mod leases;
mod members;
mod prune;
mod ranges;
mod runs;
mod schema;
mod views;

pub use dispatch::{Assignment, Board};
pub use events::Event;
pub use jobs::{Change, Firing, OpenRuns, StoredJob};
pub use leases::{Ack, Claim, Granted, Report, Standing};
pub use members::Fence;
pub use runs::Progress;
pub use views::{JobView, MAX_RUNS_LISTED, NodeView, RangeCounts, RunView};

use crate::db::{Db, Row, Session, Tx, Value};
use crate::time::Millis;
use crate::wake::{Topic, Wake};
use crate::{Result, args};
use std::sync::Arc;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The most rows that one statement names, well inside every engine's limits on parameters and nesting.
const BATCH: usize = 200;
/// How many of the connections may be busy with the steps of single runs.
const STEP_CONNECTIONS: usize = 3;

#[derive(Clone)]
pub struct Store {
    db: Db,
    prefix: String,
    wake: Wake,
    steps: Arc<Semaphore>,
}

/// A transaction on the store. In its SQL, `@runs` is this namespace's table of runs.
struct StoreTx<'a> {
    store: &'a Store,
    tx: Tx,
    _turn: Option<SemaphorePermit<'a>>,
    now: Option<Millis>,
    events: Vec<Event>,
    topics: Vec<Topic>,
}

fn list<T: std::fmt::Display>(numbers: impl IntoIterator<Item = T>) -> String {
    let list = numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(", ");
    if list.is_empty() { "NULL".into() } else { list }
}

impl Store {
    pub fn new(db: Db, namespace: &str, wake: Wake) -> Self {
        let prefix = if namespace == "stride" { "stride_".into() } else { format!("stride_{namespace}_") };
        Self { db, prefix, wake, steps: Semaphore::new(STEP_CONNECTIONS).into() }
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    async fn begin(&self, session: Session) -> Result<StoreTx<'_>> {
        Ok(StoreTx {
            store: self,
            tx: self.db.begin(Session { indexed: true, ..session }).await?,
            _turn: None,
            now: None,
            events: Vec::new(),
            topics: Vec::new(),
        })
    }

    async fn write(&self) -> Result<StoreTx<'_>> {
        self.begin(Session::OWN).await
    }

    /// For one run's step. When thousands of runs are due together, leases and dispatching do not queue behind them.
    async fn write_step(&self) -> Result<StoreTx<'_>> {
        let _turn = self.steps.acquire().await.ok();
        Ok(StoreTx { _turn, ..self.write().await? })
    }

    async fn read(&self) -> Result<StoreTx<'_>> {
        self.begin(Session::OWN_READ).await
    }

    /// For one query.
    async fn read_one(&self) -> Result<StoreTx<'_>> {
        self.begin(Session::ONE_READ).await
    }

    async fn query(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let mut tx = self.read_one().await?;
        let rows = tx.query(sql, args).await?;
        tx.commit().await.map(|()| rows)
    }

    /// One change, in a transaction of its own. Tells whether it met any row.
    async fn execute(&self, sql: &str, args: Vec<Value>) -> Result<bool> {
        let mut tx = self.write().await?;
        let met = tx.execute(sql, args).await?;
        tx.commit().await.map(|()| met > 0)
    }

    pub async fn now(&self) -> Result<Millis> {
        self.read_one().await?.now().await
    }
}

impl StoreTx<'_> {
    fn spell(&self, sql: &str) -> String {
        let engine = self.tx.engine();
        let mut parts = sql.split('@');
        let mut named = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) =
                part.split_at(part.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(part.len()));
            named += &engine.quote(&format!("{}{name}", self.store.prefix));
            named += rest;
        }
        self.tx.syntax().spell(&named)
    }

    async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<u64> {
        self.tx.execute(&self.spell(sql), args).await
    }

    /// A change whose count is not needed.
    async fn defer(&mut self, sql: &str, args: Vec<Value>) -> Result<()> {
        self.tx.defer(&self.spell(sql), args, None).await
    }

    async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.tx.query(&self.spell(sql), args).await
    }

    /// The first value of the first row, unless there is none or it is NULL.
    async fn number(&mut self, sql: &str, args: Vec<Value>) -> Result<Option<i64>> {
        self.query(sql, args).await?.first_mut().map_or(Ok(None), Row::maybe_int)
    }

    async fn insert(&mut self, into: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        for rows in rows.chunks(BATCH) {
            let tuples = list(rows.iter().map(|row| format!("({})", list(row.iter().map(|_| '?')))));
            self.defer(&format!("INSERT INTO {into} VALUES {tuples}"), rows.concat()).await?;
        }
        Ok(())
    }

    async fn now(&mut self) -> Result<Millis> {
        if self.now.is_none() {
            self.now = self.number("SELECT {now}", args![]).await?;
        }
        Ok(self.now.unwrap_or_default())
    }

    /// Wakes the listeners once the transaction has committed.
    fn wake(&mut self, topics: &[Topic]) {
        self.topics.extend(topics);
    }

    async fn commit(mut self) -> Result<()> {
        self.write_events().await?;
        self.tx.commit().await?;
        self.store.wake.send(&self.topics);
        Ok(())
    }
}
