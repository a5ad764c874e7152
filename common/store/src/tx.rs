//! A transaction on the store. In its SQL, `@runs` is this namespace's table of runs.

use crate::events::NewEvent;
use crate::{Store, Topic};
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{Row, Session, Syntax, Tx, Value, args};
use tokio::sync::SemaphorePermit;

pub(crate) struct StoreTx<'a> {
    pub store: &'a Store,
    pub tx: Tx,
    _turn: Option<SemaphorePermit<'a>>,
    /// The store's clock, read once.
    pub now: Option<Millis>,
    pub events: Vec<NewEvent>,
    topics: Vec<Topic>,
}

impl Store {
    pub(crate) fn spell(&self, sql: &str) -> String {
        let engine = self.db.engine();
        let mut parts = sql.split('@');
        let mut named = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(part.len());
            named += &engine.quote(&format!("{}{}", self.prefix, &part[..end]));
            named += &part[end..];
        }
        Syntax::of(engine).spell(&named)
    }

    pub(crate) async fn begin(&self, session: Session) -> Result<StoreTx<'_>> {
        let tx = self.db.begin(Session { indexed: true, ..session }).await?;
        Ok(StoreTx { store: self, tx, _turn: None, now: None, events: Vec::new(), topics: Vec::new() })
    }

    pub(crate) async fn write(&self) -> Result<StoreTx<'_>> {
        self.begin(Session::OWN).await
    }

    /// For the steps of runs. When thousands are due together, leases and dispatching do not queue behind them.
    pub(crate) async fn write_step(&self) -> Result<StoreTx<'_>> {
        let _turn = self.steps.acquire().await.ok();
        Ok(StoreTx { _turn, ..self.write().await? })
    }

    pub(crate) async fn read(&self) -> Result<StoreTx<'_>> {
        self.begin(Session::OWN_READ).await
    }

    /// For one query.
    pub(crate) async fn read_one(&self) -> Result<StoreTx<'_>> {
        self.begin(Session::ONE_READ).await
    }

    pub(crate) async fn query(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let mut tx = self.read_one().await?;
        let rows = tx.query(sql, args).await?;
        tx.commit().await.map(|()| rows)
    }

    /// One change, in a transaction of its own. Tells whether it met any row.
    pub(crate) async fn execute(&self, sql: &str, args: Vec<Value>) -> Result<bool> {
        let mut tx = self.write().await?;
        let met = tx.execute(sql, args).await?;
        tx.commit().await.map(|()| met > 0)
    }
}

impl StoreTx<'_> {
    pub async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<u64> {
        self.tx.execute(&self.store.spell(sql), args).await
    }

    /// A change whose count is not needed.
    pub async fn defer(&mut self, sql: &str, args: Vec<Value>) -> Result<()> {
        self.tx.defer(&self.store.spell(sql), args, None).await
    }

    pub async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.tx.query(&self.store.spell(sql), args).await
    }

    /// The first value of the first row, unless there is none or it is NULL.
    pub async fn number(&mut self, sql: &str, args: Vec<Value>) -> Result<Option<i64>> {
        self.query(sql, args).await?.first_mut().map_or(Ok(None), Row::maybe_int)
    }

    pub async fn insert(&mut self, into: &str, rows: &[Vec<Value>]) -> Result<()> {
        self.tx.insert(&self.store.spell(&format!("INSERT INTO {into}")), rows, "").await
    }

    /// Leaves out the rows whose key is taken.
    pub async fn insert_new(&mut self, into: &str, rows: &[Vec<Value>]) -> Result<()> {
        let head = self.store.spell(&format!("{{insert_new}} INTO {into}"));
        self.tx.insert(&head, rows, &self.store.spell("{if_new}")).await
    }

    pub async fn now(&mut self) -> Result<Millis> {
        if self.now.is_none() {
            self.now = self.number("SELECT {now}", args![]).await?;
        }
        Ok(self.now.unwrap_or_default())
    }

    /// Wakes the listeners once the transaction has committed.
    pub fn wake(&mut self, topics: &[Topic]) {
        let new: Vec<_> = topics.iter().filter(|topic| !self.topics.contains(topic)).collect();
        self.topics.extend(new);
    }

    pub async fn commit(mut self) -> Result<()> {
        self.write_events().await?;
        self.tx.commit().await?;
        self.store.wake.send(&self.topics);
        Ok(())
    }
}
