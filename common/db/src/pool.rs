//! A database, and its pool of connections.

use crate::driver::Connection;
use crate::turn::{Turn, Turns};
use crate::{Address, Budget, Memory, Session, Tx};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Engine, Error, Kind, Result};
use tokio::time::timeout;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Connector(Address);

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
    async fn recycle(&self, _: &mut Connection, metrics: &Metrics) -> RecycleResult<Error> {
        match crate::primary::has_been_demoted_since(metrics.created) {
            true => Err(RecycleError::message("it may lead to a former primary")),
            false => Ok(()),
        }
    }
}

/// A connection that is out of its pool, and goes back when this is dropped.
pub(crate) struct Lent {
    connection: Object<Connector>,
    turn: Option<Turn>,
}

impl Lent {
    pub fn peek(&self) -> &Connection {
        &self.connection
    }

    /// Says that the transaction keeps the application's writers out of a SQLite file.
    pub fn shuts_others_out(&mut self) {
        self.turn.iter_mut().for_each(Turn::shuts_others_out);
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
    turns: Option<Arc<Turns>>,
    budget: Option<Arc<Budget>>,
    pub(crate) memory: Option<Memory>,
}

impl Db {
    /// Connects only when first used.
    pub fn new(address: Address, connections: usize) -> Result<Self> {
        let turns = address.file().map(Turns::of_file);
        let size = if turns.is_some() { 1 } else { connections };
        let pool =
            Pool::builder(Connector(address)).max_size(size).build().map_err(|error| Kind::Failed.error(error))?;
        Ok(Self { pool, turns, budget: None, memory: None })
    }

    pub fn within(self, budget: Arc<Budget>) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// The same pool, whose transactions ask the catalogue nothing twice.
    pub fn with_memory(self, memory: Option<Memory>) -> Self {
        Self { memory, ..self }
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
        self.budget.iter().for_each(|budget| budget.make_room(&self.pool));
        let connection = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => Kind::Unreachable.error(other),
        })?;
        let turn = match &self.turns {
            Some(turns) => Some(turns.take().await),
            None => None,
        };
        Ok(Lent { connection, turn })
    }

    /// Has every connection that is open now replaced before it is used again.
    pub fn look_up_again(&self) {
        crate::primary::note_demotion();
    }

    pub(crate) fn close_idle(&self) {
        self.pool.retain(|_, _| false);
    }

    pub async fn begin(&self, session: Session) -> Result<Tx> {
        Tx::begin(self, session).await
    }

    /// Fails for a server that takes no writes.
    pub async fn check_writable(&self) -> Result<()> {
        self.begin(Session::OWN_BULK).await?.script("SELECT 1").await.map(drop)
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
}
