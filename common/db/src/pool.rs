//! A database, and its pool of connections.

use crate::driver::Connection;
use crate::{Address, BATCH, Row, Session, Tag, Tx, args};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleResult};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Engine, Error, Kind, Result};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;
use uuid::Uuid;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

struct Connector(Address);

impl Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection> {
        // Boxed, or every transaction's future would hold this one, and nest past the compiler's limit.
        let opened = timeout(CONNECT_TIMEOUT, Box::pin(Connection::open(&self.0))).await;
        opened.unwrap_or_else(|_| Err(Kind::Unreachable.error("no answer in 5 s"))).map_err(|error| {
            let kind =
                if matches!(error.kind, Kind::Contention | Kind::Usage) { error.kind } else { Kind::Unreachable };
            let help = match self.0.file() {
                Some(_) => "check the path in its URL; one that is relative starts at the configuration file",
                None => "check its URL, and that it is up",
            };
            let help = error.help.as_deref().unwrap_or(help);
            kind.error(format!("cannot reach {}: {}", self.0, error.message)).help(help)
        })
    }

    // BEGIN tests a connection, at no extra round trip.
    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<Error> {
        Ok(())
    }
}

/// A connection that is out of its pool, and goes back when this is dropped.
pub(crate) struct Lent {
    connection: Object<Connector>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Lent {
    pub fn peek(&self) -> &Connection {
        &self.connection
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    pub(crate) fn is_reused(&self) -> bool {
        Object::metrics(&self.connection).recycle_count > 0
    }

    /// Frees its place in the pool. The connection closes when it is dropped.
    pub fn detach(self) -> Connection {
        Object::take(self.connection)
    }
}

#[derive(Clone)]
pub struct Db {
    pool: Pool<Connector>,
    /// SQLite's own waiting is not fair, so this process's transactions on one file queue here.
    turn: Option<Arc<Mutex<()>>>,
}

impl Db {
    /// Connects only when first used.
    pub fn new(address: Address, connections: usize) -> Result<Self> {
        static FILES: std::sync::Mutex<BTreeMap<PathBuf, Arc<Mutex<()>>>> = std::sync::Mutex::new(BTreeMap::new());
        let mut files = FILES.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let turn = address.file().map(|path| files.entry(path.into()).or_default().clone());
        let size = if turn.is_some() { 1 } else { connections };
        let pool =
            Pool::builder(Connector(address)).max_size(size).build().map_err(|error| Kind::Failed.error(error))?;
        Ok(Self { pool, turn })
    }

    pub fn address(&self) -> &Address {
        &self.pool.manager().0
    }

    pub fn engine(&self) -> Engine {
        self.address().engine()
    }

    /// Whether a transaction on this one is also a transaction on `other`.
    pub fn is(&self, other: &Self) -> bool {
        let (one, other) = (self.address(), other.address());
        one.role == other.role || one.file().is_some_and(|file| Some(file) == other.file())
    }

    pub(crate) async fn lend(&self) -> Result<Lent> {
        let connection = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => Kind::Unreachable.error(other),
        })?;
        let _turn = match &self.turn {
            Some(turn) => Some(turn.clone().lock_owned().await),
            None => None,
        };
        Ok(Lent { connection, _turn })
    }

    pub(crate) fn close_idle(&self) {
        self.pool.retain(|_, _| false);
    }

    pub async fn begin(&self, session: Session) -> Result<Tx> {
        Tx::begin(self, session).await
    }

    /// Runs one statement that makes or changes one of Stride's tables. Another process may have done so already.
    pub async fn define(&self, sql: &str, if_done: Kind) -> Result<()> {
        let mut tx = self.begin(Session::OWN_BULK).await?;
        match tx.script(sql).await {
            Ok(_) => tx.commit().await,
            Err(error) if error.kind == if_done => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Ends the sessions of a run, or with `but`, those of other attempts at one range. A failure is only logged,
    /// since the gate and the ledger keep those sessions from committing.
    pub async fn end_sessions(&self, run: Uuid, but: Option<Tag>) {
        let names = but.map_or_else(|| [String::new(), Tag::of_run(run), String::new()], Tag::names);
        let [_, whose, spared] = &names;
        let ended = async {
            // The pool may be full of sessions that wait for the one to be ended.
            let mut tx = Self::new(self.address().clone(), 1)?.begin(Session::OWN_READ).await?;
            for id in tagged_sessions(&mut tx, whose, spared).await? {
                tx.end_session(id).await?;
            }
            tx.commit().await
        };
        // No SQLite session can end another.
        if self.engine() != Engine::Sqlite
            && let Err(error) = ended.await
        {
            tracing::warn!("cannot end the sessions that hold a run's locks: {error}");
        }
    }
}

/// The sessions that have the tag `whose`, but not the tag `spared`.
async fn tagged_sessions(tx: &mut Tx, whose: &str, spared: &str) -> Result<Vec<i64>> {
    if tx.engine() == Engine::Postgres {
        let sql = "SELECT pid FROM pg_stat_activity WHERE starts_with(application_name, ?) AND application_name <> ?";
        return tx.query(sql, args![whose, spared]).await?.iter_mut().map(Row::int).collect();
    }
    // Other sessions' statements may hold any bytes, and MySQL's `information_schema.processlist` fails on those.
    let listed = tx.script("SET SESSION character_set_results = binary; SHOW PROCESSLIST").await?.values;
    let ids = listed.into_iter().map(|row| Ok(format!("SELECT {} AS id", Row::new(row).int()?)));
    let mut tagged = Vec::new();
    for ids in ids.collect::<Result<Vec<_>>>()?.chunks(BATCH) {
        let sql = format!(
            "SELECT id FROM ({}) AS listed
             WHERE IS_USED_LOCK(CONCAT(?, id)) IS NOT NULL AND IS_USED_LOCK(CONCAT(?, id)) IS NULL",
            ids.join(" UNION ALL ")
        );
        for mut row in tx.query(&sql, args![whose, spared]).await? {
            tagged.push(row.int()?);
        }
    }
    Ok(tagged)
}
