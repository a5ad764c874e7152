//! The transaction: the only way that a statement runs.
//!
//! A round trip costs more than most of Stride's own statements. So where the engine lets those be written out whole,
//! BEGIN and the changes whose answer can wait are held back, and travel with the next statement or with COMMIT.

use super::db::{CONNECT_TIMEOUT, Lent};
use super::driver::{Connection, Outcome};
use super::statement::SessionZone;
use super::{Db, Dialect, Engine, Row, Session, Statement, Value, postgres};
use crate::rows::{MAX_CHUNK_BYTES, Rows};
use crate::time::Period;
use crate::{Error, Kind, Result};
use std::time::Duration;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// The server knows nothing of the transaction yet.
    Unbegun,
    Sound,
    /// A statement failed. MariaDB may be back in autocommit, so only a rollback may follow.
    Failed,
    /// A statement was left running, and the connection is of no more use.
    Busy,
}

/// A change that has not been sent yet.
struct Deferred {
    sql: String,
    /// What it means if the change does not meet exactly one row.
    unless_one: Option<Error>,
}

pub struct Tx {
    db: Db,
    lent: Option<Lent>,
    deferred: Vec<Deferred>,
    session: Session,
    id: Uuid,
    server_id: Option<i64>,
    zone: SessionZone,
    deadline: Instant,
    health: Health,
}

impl Tx {
    pub(super) async fn begin(db: &Db, session: Session) -> Result<Self> {
        let mut tx = Self {
            db: db.clone(),
            lent: Some(db.lend().await?),
            deferred: Vec::new(),
            session,
            id: Uuid::new_v4(),
            server_id: None,
            zone: SessionZone::Named(session.zone),
            deadline: Instant::now() + session.timeout,
            health: Health::Unbegun,
        };
        // A piece must know its session's id before anything can block there.
        if !tx.dialect().words().joins || session.tag.is_some() {
            tx.flush().await?;
        }
        Ok(tx)
    }

    /// Sends BEGIN, with `statements` behind it. If the server had closed the connection, takes another.
    async fn open(&mut self, statements: &[&str]) -> Result<Outcome> {
        let script = [&[&*self.dialect().begin(&self.session, self.id)], statements].concat().join(";\n");
        // A lease may hang on a writer's first statement. A reader's may be long.
        let patience =
            if statements.is_empty() || self.session.writes { CONNECT_TIMEOUT } else { self.session.timeout };
        loop {
            let reused = self.lent.as_ref().is_some_and(Lent::is_reused);
            (self.health, self.deadline) = (Health::Sound, Instant::now() + patience);
            let answer = self.exchange(script.clone()).await;
            self.deadline = Instant::now() + self.session.timeout;
            let Err(error) = answer else { return answer };
            if statements.is_empty() || matches!(error.kind, Kind::Unreachable | Kind::Timeout) {
                self.lent.take().map(Lent::detach);
            }
            match error.kind {
                Kind::Unreachable if reused => self.lent = Some(self.db.lend().await?),
                Kind::Timeout => {
                    self.db.close_idle();
                    return Err(Kind::Unreachable.error(format!("{} does not answer", self.db.address())));
                }
                _ => return Err(error),
            }
        }
    }

    async fn open_alone(&mut self) -> Result<()> {
        if let Some(mut row) = self.open(&[]).await?.rows.values.pop().map(Row::new) {
            self.server_id = row.maybe_int();
            if row.maybe_text().is_some_and(|zone| zone != self.session.zone.name()) {
                self.zone = SessionZone::Fixed(self.session.offset());
            }
        }
        Ok(())
    }

    /// Sends all that is held back and then `statements`, which are written out whole.
    async fn send(&mut self, statements: &[&str]) -> Result<Outcome> {
        let deferred = std::mem::take(&mut self.deferred);
        let all: Vec<_> = deferred.iter().map(|change| &*change.sql).chain(statements.iter().copied()).collect();
        if self.health == Health::Unbegun && (all.is_empty() || !self.session.brief) {
            self.open_alone().await?;
        }
        let outcome = match self.health {
            _ if all.is_empty() => Outcome::default(),
            Health::Unbegun => self.open(&all).await?,
            _ => self.exchange(all.join(";\n")).await?,
        };
        let mut met = outcome.changed.iter().rev().skip(statements.len());
        let judged = deferred.into_iter().rev().map(|change| (change.unless_one, met.next()));
        match judged.filter_map(|(error, met)| error.filter(|_| met != Some(&1))).last() {
            None => Ok(outcome),
            Some(error) => {
                self.health = Health::Failed;
                Err(error)
            }
        }
    }

    async fn flush(&mut self) -> Result<()> {
        self.send(&[]).await.map(drop)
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
        let lent = self.lent.as_mut().filter(|_| self.health == Health::Sound);
        let lent = lent.ok_or_else(|| Kind::Failed.error("the transaction has failed"))?;
        self.health = Health::Busy;
        Ok(lent.connection())
    }

    fn settle<T>(&mut self, answer: Result<Result<T>, Elapsed>) -> Result<T> {
        let late = || format!("{} did not finish within {}", self.db.address().role, Period(self.session.timeout));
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

    async fn exchange(&mut self, script: String) -> Result<Outcome> {
        let (deadline, zone) = (self.deadline, self.zone);
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.script(script, zone))).await;
        self.settle(answer)
    }

    pub async fn script(&mut self, sql: String) -> Result<Rows> {
        self.flush().await?;
        Ok(self.exchange(sql).await?.rows)
    }

    async fn outcome(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        self.flush().await?;
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.run(statement, keep))).await;
        self.settle(answer)
    }

    /// Runs a statement, and counts the rows that it returned or else matched.
    pub async fn run(&mut self, statement: Statement, is_query: bool) -> Result<u64> {
        let outcome = self.outcome(statement, None).await?;
        Ok(if is_query || outcome.returned > 0 { outcome.returned } else { outcome.changed.iter().sum() })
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
            match self.dialect().literal(&value) {
                Some(literal) => statement.push(literal).push(part),
                None => statement.bind(value).push(part),
            };
        }
        statement
    }

    /// Whether one of Stride's own statements can share a round trip.
    fn joins(&self, own: &Statement) -> bool {
        self.dialect().words().joins && own.arguments.is_empty()
    }

    /// Runs one of Stride's own changes, and tells how many rows it met.
    pub async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<u64> {
        let statement = self.own(sql, args);
        if !self.joins(&statement) {
            return self.run(statement, false).await;
        }
        Ok(self.send(&[&statement.sql]).await?.changed.pop().unwrap_or(0))
    }

    /// The same, but it may be sent only with a later statement, which then fails in its place.
    /// It fails with `unless_one`, if that is given, unless it meets exactly one row.
    pub async fn defer(&mut self, sql: &str, args: Vec<Value>, unless_one: Option<Error>) -> Result<()> {
        let statement = self.own(sql, args);
        if self.joins(&statement) {
            self.deferred.push(Deferred { sql: statement.sql, unless_one });
            return Ok(());
        }
        let met = self.run(statement, false).await?;
        unless_one.filter(|_| met != 1).map_or(Ok(()), Err)
    }

    pub async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let statement = self.own(sql, args);
        let outcome = if !self.joins(&statement) {
            self.outcome(statement, Some(usize::MAX)).await?
        } else if self.session.single && self.health == Health::Unbegun {
            let outcome = self.send(&[&statement.sql, &self.dialect().end(&self.session, self.id, true)]).await?;
            self.health = Health::Unbegun;
            outcome
        } else {
            self.send(&[&statement.sql]).await?
        };
        Ok(outcome.rows.values.into_iter().map(Row::new).collect())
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
        self.flush().await?;
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(postgres::describe(self.occupy()?, statement))).await;
        self.settle(answer)
    }

    /// Moves the connection to a transaction that has nothing more to send.
    fn abandon(&mut self) -> Self {
        Self { db: self.db.clone(), lent: self.lent.take(), deferred: Vec::new(), ..*self }
    }

    /// Rolls back, and begins anew.
    pub async fn restart(&mut self, session: Session) -> Result<()> {
        self.abandon().rollback().await;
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

    pub(super) async fn end_session(&mut self, id: i64) -> Result<()> {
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
        let mut ended = Ok(());
        if self.health != Health::Unbegun {
            self.deadline = Instant::now() + if commit { COMMIT_TIMEOUT } else { CONNECT_TIMEOUT };
            ended = self.send(&[&self.dialect().end(&self.session, self.id, commit)]).await.map(drop);
        }
        self.lent.take().filter(|_| ended.is_err()).map(Lent::detach);
        ended
    }

    /// After a transient error, the outcome is unknown.
    pub async fn commit(mut self) -> Result<()> {
        // COMMIT travels with no change that has yet to be judged, nor with a BEGIN, which may be sent twice.
        if self.deferred.iter().any(|change| change.unless_one.is_some() || self.health == Health::Unbegun) {
            self.flush().await?;
        }
        self.finish(true).await.map_err(|error| match error.kind {
            Kind::Timeout => Kind::Unreachable.error(format!("{} did not answer COMMIT", self.db.address())),
            _ => error,
        })
    }

    /// Never fails: a connection that cannot roll back is closed, which has the same effect.
    pub async fn rollback(mut self) {
        self.deferred.clear();
        if self.health == Health::Failed {
            self.health = Health::Sound;
        }
        if self.health != Health::Busy {
            self.finish(false).await.ok();
            return;
        }
        // Closing the connection would leave its statement running.
        let connection = self.lent.take().map(Lent::detach);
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
                self.0.as_mut().and_then(|tx| tx.lent.take()).map(Lent::detach);
            }
        }
        if self.lent.is_none() || self.health == Health::Unbegun {
            return;
        }
        let mut abandoned = Abandoned(Some(self.abandon()));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if let Some(tx) = abandoned.0.take() {
                    tx.rollback().await;
                }
            });
        }
    }
}
