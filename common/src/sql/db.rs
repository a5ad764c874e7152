//! A database, and its pool of connections.

use super::driver::Connection;
use super::{Address, Engine, Row, Session, Tag, Tx};
use crate::{Error, Kind, Result};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleResult};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;
use uuid::Uuid;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

struct Connector(Address);

impl Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection> {
        // Boxed, or every transaction's future would hold this one, and nest past the compiler's limit.
        let opened = timeout(CONNECT_TIMEOUT, Box::pin(Connection::open(&self.0))).await;
        opened.unwrap_or_else(|_| Err(Kind::Unreachable.error("no answer in 5 s"))).map_err(|error| {
            let kind = if error.kind == Kind::Contention { error.kind } else { Kind::Unreachable };
            let help = match self.0.file() {
                Some(_) => "check the path in its URL; one that is relative starts at the configuration file",
                None => "check its URL, and that it is up",
            };
            kind.error(format!("cannot reach {}: {}", self.0, error.message)).help(help)
        })
    }

    // BEGIN tests a connection, at no extra round trip.
    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<Error> {
        Ok(())
    }
}

/// A connection that is out of its pool, and goes back when this is dropped.
pub(super) struct Lent {
    connection: Object<Connector>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Lent {
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    pub fn is_reused(&self) -> bool {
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

    pub(super) async fn lend(&self) -> Result<Lent> {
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

    pub(super) fn close_idle(&self) {
        self.pool.retain(|_, _| false);
    }

    pub async fn begin(&self, session: Session) -> Result<Tx> {
        Tx::begin(self, session).await
    }

    /// Ends the sessions of a run, or with `but`, those of other attempts at one range. A failure is only logged,
    /// since the gate and the ledger keep those sessions from committing.
    pub async fn end_sessions(&self, run: Uuid, but: Option<Tag>) {
        if self.engine() == Engine::Sqlite {
            return;
        }
        let [_, whose, spared] = but.map_or_else(|| [String::new(), Tag::of_run(run), String::new()], Tag::names);
        let ended = async {
            // The pool may be full of sessions that wait for the one to be ended.
            let mut tx = Self::new(self.address().clone(), 1)?.begin(Session::OWN_READ).await?;
            let words = tx.dialect().words();
            let listed = tx.script(words.sessions.into()).await?.values;
            let ids: Vec<_> = listed.into_iter().map(|row| format!("SELECT {} AS id", Row::new(row).int())).collect();
            for ids in ids.chunks(200) {
                let sql = format!("SELECT id FROM ({}) AS listed WHERE {}", ids.join(" UNION ALL "), words.is_tagged);
                for mut row in tx.query(&sql, crate::args![&whose, &spared]).await? {
                    tx.end_session(row.int()).await?;
                }
            }
            tx.commit().await
        };
        if let Err(error) = ended.await {
            tracing::warn!("cannot end the sessions that hold a run's locks: {error}");
        }
    }
}
