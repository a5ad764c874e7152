//! A pool of connections, and the transaction: the only way that a statement runs.

use super::driver::{Connection, Outcome};
use super::statement::SessionZone;
use super::{Address, Dialect, Engine, Row, Statement, Value, postgres};
use crate::rows::{MAX_CHUNK_BYTES, Rows};
use crate::run::Run;
use crate::time::{self, Millis};
use crate::{Error, Kind, Result};
use chrono_tz::Tz;
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleResult};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, timeout, timeout_at};
use uuid::Uuid;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);
const NO_TIMEOUT: Duration = Duration::from_secs(20 * 86_400);

/// Marks a session with the work that it does, so that it can be found and ended when that work has moved.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub run: Uuid,
    pub range: i64,
    pub attempt: i64,
}

impl Tag {
    pub fn of_run(run: Uuid) -> String {
        format!("stride:{}:", run.simple())
    }

    /// The run's, the range's and the attempt's name. Each starts with the one before it.
    pub(super) fn names(self) -> [String; 3] {
        let run = Self::of_run(self.run);
        let range = format!("{run}{}:", self.range);
        let attempt = format!("{range}{}:", self.attempt);
        [run, range, attempt]
    }
}

/// The settings of one transaction.
#[derive(Clone, Copy, Debug)]
pub struct Session {
    pub writes: bool,
    /// Whether every statement has an index to follow, whatever the planner's statistics say.
    pub indexed: bool,
    /// Set where users' SQL changes rows: such a transaction refuses their COMMIT.
    pub tag: Option<Tag>,
    pub zone: Tz,
    /// The moment whose offset stands in for a zone that the server does not know.
    pub zone_at: Millis,
    pub timeout: Duration,
    pub lock_timeout: Duration,
    /// How long the server waits for a frozen client before it frees that client's locks.
    pub idle_timeout: Duration,
}

impl Session {
    /// For Stride's own tables.
    pub const OWN: Self = Self {
        writes: true,
        indexed: false,
        tag: None,
        zone: Tz::UTC,
        zone_at: 0,
        timeout: Duration::from_secs(10),
        lock_timeout: Duration::from_secs(1),
        idle_timeout: Duration::from_secs(3),
    };
    pub const OWN_READ: Self = Self { writes: false, ..Self::OWN };

    /// For reading a run's table.
    pub fn reading(run: &Run) -> Self {
        Self {
            zone: run.job.timezone.0,
            zone_at: run.scheduled_at,
            timeout: run.job.timeout().unwrap_or(NO_TIMEOUT).min(NO_TIMEOUT),
            lock_timeout: run.job.lock_timeout().min(NO_TIMEOUT),
            idle_timeout: Duration::from_secs(30),
            ..Self::OWN_READ
        }
    }

    /// For a piece's effect. `calls_out` says that a handler works while the transaction is open.
    pub fn writing(run: &Run, tag: Tag, calls_out: bool) -> Self {
        let reading = Self::reading(run);
        let idle_timeout = Duration::from_secs(10) + if calls_out { reading.timeout } else { Duration::ZERO };
        Self { writes: true, tag: Some(tag), idle_timeout: idle_timeout.min(NO_TIMEOUT), ..reading }
    }

    pub(super) fn offset(&self) -> chrono::FixedOffset {
        *time::utc(self.zone_at).with_timezone(&self.zone).fixed_offset().offset()
    }
}

struct Connector(Address);

impl Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection> {
        let opened = timeout(CONNECT_TIMEOUT, Connection::open(&self.0)).await;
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

    pub async fn begin(&self, session: Session) -> Result<Tx> {
        loop {
            let connection = self.pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error,
                other => Kind::Unreachable.error(other),
            })?;
            let reused = Object::metrics(&connection).recycle_count > 0;
            let turn = match &self.turn {
                Some(turn) => Some(turn.clone().lock_owned().await),
                None => None,
            };
            let mut tx = Tx {
                db: self.clone(),
                connection: Some(connection),
                turn,
                session,
                id: Uuid::new_v4(),
                server_id: None,
                zone: SessionZone::Named(session.zone),
                deadline: Instant::now() + CONNECT_TIMEOUT,
                health: Health::Sound,
            };
            let error = match tx.script(tx.dialect().begin(&session, tx.id)).await {
                Ok(rows) => return Ok(tx.begun(rows)),
                Err(error) => error,
            };
            tx.connection.take().map(Object::take);
            match error.kind {
                // The server closed it while it was idle.
                Kind::Unreachable if reused => {}
                Kind::Timeout => {
                    self.pool.retain(|_, _| false);
                    return Err(Kind::Unreachable.error(format!("{} does not answer", self.address())));
                }
                _ => return Err(error),
            }
        }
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

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    /// A statement failed. MariaDB may be back in autocommit, so only a rollback may follow.
    Failed,
    /// A statement was left running, and the connection is of no more use.
    Busy,
}

pub struct Tx {
    db: Db,
    connection: Option<Object<Connector>>,
    turn: Option<OwnedMutexGuard<()>>,
    session: Session,
    id: Uuid,
    server_id: Option<i64>,
    zone: SessionZone,
    deadline: Instant,
    health: Health,
}

impl Tx {
    fn begun(mut self, rows: Rows) -> Self {
        if let Some(mut row) = rows.values.into_iter().next_back().map(Row::new) {
            self.server_id = row.maybe_int();
            if row.maybe_text().is_some_and(|zone| zone != self.session.zone.name()) {
                self.zone = SessionZone::Fixed(self.session.offset());
            }
        }
        self.deadline = Instant::now() + self.session.timeout;
        self
    }

    pub fn engine(&self) -> Engine {
        self.db.engine()
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        self.engine().dialect()
    }

    pub fn statement(&self, sql: impl AsRef<str>) -> Statement {
        let mut statement = Statement::new(self.engine(), self.zone);
        statement.push(sql);
        statement
    }

    /// The connection, marked busy until `settle` sees the answer.
    fn occupy(&mut self) -> Result<&mut Connection> {
        let sound = self.health == Health::Sound;
        let connection = self.connection.as_deref_mut().filter(|_| sound);
        let connection = connection.ok_or_else(|| Kind::Failed.error("the transaction has failed"))?;
        self.health = Health::Busy;
        Ok(connection)
    }

    fn settle<T>(&mut self, answer: Result<Result<T>, tokio::time::error::Elapsed>) -> Result<T> {
        let late =
            || format!("{} did not finish within {}", self.db.address().role, time::Period(self.session.timeout));
        let answer = answer.map_err(|_| Kind::Timeout.error(format!("timeout: {}", late())))?;
        self.health = match &answer {
            Ok(_) => Health::Sound,
            Err(error) if error.kind == Kind::TooLarge => Health::Busy,
            Err(_) => Health::Failed,
        };
        answer.map_err(|error| match error.kind {
            Kind::Unreachable => error.context(format!("lost the connection to {}", self.db.address())),
            _ => error,
        })
    }

    pub async fn script(&mut self, sql: String) -> Result<Rows> {
        let (deadline, zone) = (self.deadline, self.zone);
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.script(sql, zone))).await;
        Ok(self.settle(answer)?.rows)
    }

    async fn outcome(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.run(statement, keep))).await;
        self.settle(answer)
    }

    /// Runs a statement, and counts the rows that it returned or else matched.
    pub async fn run(&mut self, statement: Statement, is_query: bool) -> Result<u64> {
        let outcome = self.outcome(statement, None).await?;
        Ok(if is_query || outcome.returned > 0 { outcome.returned } else { outcome.changed })
    }

    pub async fn fetch(&mut self, statement: Statement) -> Result<Rows> {
        self.fetch_within(statement, MAX_CHUNK_BYTES).await
    }

    pub async fn fetch_within(&mut self, statement: Statement, bytes: usize) -> Result<Rows> {
        Ok(self.outcome(statement, Some(bytes)).await?.rows)
    }

    /// One of Stride's own statements, in which every `?` is a placeholder.
    pub fn own(&self, sql: &str, args: Vec<Value>) -> Statement {
        let mut parts = sql.split('?');
        let mut statement = self.statement(parts.next().unwrap_or_default());
        for (value, part) in args.into_iter().zip(parts) {
            match postgres::literal(&value).filter(|_| self.engine() == Engine::Postgres) {
                Some(literal) => statement.push(literal).push(part),
                None => statement.bind(value).push(part),
            };
        }
        statement.own = true;
        statement
    }

    pub async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<u64> {
        self.run(self.own(sql, args), false).await
    }

    pub async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        Ok(self.fetch_within(self.own(sql, args), usize::MAX).await?.values.into_iter().map(Row::new).collect())
    }

    pub async fn first(&mut self, sql: &str, args: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.query(sql, args).await?.into_iter().next())
    }

    /// The first value of the first row, or 0.
    pub async fn number(&mut self, sql: &str, args: Vec<Value>) -> Result<i64> {
        Ok(self.first(sql, args).await?.map_or(0, |mut row| row.int()))
    }

    /// PostgreSQL's types for a statement's parameters and columns. The other engines need none.
    pub(super) async fn describe(&mut self, statement: &Statement) -> Result<postgres::Description> {
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(postgres::describe(self.occupy()?, statement))).await;
        self.settle(answer)
    }

    /// Rolls back, and begins anew.
    pub async fn restart(&mut self, session: Session) -> Result<()> {
        let old = Self { db: self.db.clone(), connection: self.connection.take(), turn: self.turn.take(), ..*self };
        old.rollback().await;
        *self = self.db.begin(session).await?;
        Ok(())
    }

    /// Marks a point that `undo` returns to.
    pub async fn mark(&mut self) -> Result<()> {
        self.script("SAVEPOINT stride".into()).await.map(drop)
    }

    /// Takes back all since the mark, a failed statement included. If the server has dropped the whole
    /// transaction, the mark is gone too, and this fails.
    pub async fn undo(&mut self) -> Result<()> {
        if self.health == Health::Failed {
            self.health = Health::Sound;
        }
        self.script("ROLLBACK TO SAVEPOINT stride".into()).await.map(drop)
    }

    async fn end_session(&mut self, id: i64) -> Result<()> {
        let ended = self.script(format!("{}({id})", self.dialect().words().end_session)).await;
        match ended {
            // It has ended by itself.
            Err(error) if error.kind == Kind::Missing => {
                self.health = Health::Sound;
                Ok(())
            }
            ended => ended.map(drop),
        }
    }

    async fn finish(&mut self, commit: bool) -> Result<()> {
        self.deadline = Instant::now() + if commit { COMMIT_TIMEOUT } else { CONNECT_TIMEOUT };
        let ended = self.script(self.dialect().end(&self.session, self.id, commit)).await;
        let connection = self.connection.take();
        if ended.is_err() {
            connection.map(Object::take);
        }
        ended.map(drop)
    }

    /// After a transient error, the outcome is unknown.
    pub async fn commit(mut self) -> Result<()> {
        self.finish(true).await.map_err(|error| match error.kind {
            Kind::Timeout => Kind::Unreachable.error(format!("{} did not answer COMMIT", self.db.address())),
            _ => error,
        })
    }

    /// Never fails: a connection that cannot roll back is closed, which has the same effect.
    pub async fn rollback(mut self) {
        if self.health != Health::Busy {
            self.health = Health::Sound;
            self.finish(false).await.ok();
            return;
        }
        // Closing the connection would leave its statement running.
        let connection = self.connection.take().map(Object::take);
        if let Some(id) = self.server_id
            && let Ok(db) = Db::new(self.db.address().clone(), 1)
            && let Ok(mut other) = db.begin(Session::OWN_READ).await
        {
            other.end_session(id).await.ok();
            other.finish(false).await.ok();
        }
        drop(connection);
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        /// Closes the connection unless the rollback gets to run.
        struct Abandoned(Option<Tx>);
        impl Drop for Abandoned {
            fn drop(&mut self) {
                self.0.as_mut().and_then(|tx| tx.connection.take()).map(Object::take);
            }
        }
        let Some(connection) = self.connection.take() else { return };
        let tx = Self { db: self.db.clone(), connection: Some(connection), turn: self.turn.take(), ..*self };
        let mut abandoned = Abandoned(Some(tx));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if let Some(tx) = abandoned.0.take() {
                    tx.rollback().await;
                }
            });
        }
    }
}
