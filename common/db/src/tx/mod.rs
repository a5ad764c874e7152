//! The transaction: the only way that a statement runs.
//!
//! A round trip costs more than most of Stride's own statements. So where the engine lets those be written out whole,
//! BEGIN and the changes whose answer can wait are held back, and travel with the next statement or with COMMIT.

mod ending;
mod exact;
mod own;

use crate::driver::{Connection, Description, Outcome};
use crate::pool::{CONNECT_TIMEOUT, Lent};
use crate::{Db, MAX_CHUNK_BYTES, Row, Rows, Session, Settings, Statement, Syntax, primary};
use stride_base::time::Period;
use stride_base::{Engine, Error, Kind, Result};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// The server knows nothing of the transaction yet.
    Unbegun,
    Sound,
    /// A statement failed. MariaDB may be back in autocommit, so only a rollback may follow.
    Failed,
    /// A statement was left running or unanswered, and the connection is of no more use.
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
    /// Whether the connection may serve another transaction.
    is_reusable: bool,
    deadline: Instant,
    health: Health,
}

impl Tx {
    pub(crate) async fn begin(db: &Db, session: Session) -> Result<Self> {
        let mut tx = Self {
            db: db.clone(),
            lent: Some(db.lend().await?),
            deferred: Vec::new(),
            session,
            id: Uuid::new_v4(),
            server_id: None,
            is_reusable: true,
            deadline: Instant::now() + session.timeout,
            health: Health::Unbegun,
        };
        if session.writes && session.settings != Settings::Own {
            tx.lent.iter_mut().for_each(Lent::shuts_others_out);
        }
        // A piece must know its session's id before anything can block there.
        if !tx.writes_out() || session.tag.is_some() {
            tx.flush().await?;
        }
        Ok(tx)
    }

    /// Sends BEGIN, with `statements` behind it. If the server had closed the connection, takes another.
    async fn open(&mut self, statements: &[&str]) -> Result<Outcome> {
        // A lease may hang on a writer's first statement. A reader's may be long.
        let patience =
            if statements.is_empty() || self.session.writes { CONNECT_TIMEOUT } else { self.session.timeout };
        loop {
            let reused = self.lent.as_ref().is_some_and(Lent::is_reused);
            let begin = self.connection()?.begin(&self.session, self.id);
            (self.health, self.deadline) = (Health::Sound, Instant::now() + patience);
            let answer = self.exchange([&[&*begin], statements].concat().join(";\n")).await;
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

    /// Tells whether the server has been demoted since this connection last heard from it.
    fn note_read_only(&mut self, is_read_only: bool) -> bool {
        let is_demoted = self.lent.as_mut().is_some_and(|lent| lent.connection().turns_read_only(is_read_only));
        if is_demoted {
            primary::note_demotion();
        }
        is_demoted
    }

    /// A former primary is not even read, since it has stopped changing.
    async fn open_alone(&mut self) -> Result<()> {
        while let Some(mut row) = self.open(&[]).await?.rows.first().map(Row::from) {
            let (id, is_read_only) = (row.maybe_int()?, row.flag()?);
            let commits = self.session.writes && (self.session.settings == Settings::Own || self.session.tag.is_some());
            if self.note_read_only(is_read_only) {
                self.lent.take().map(Lent::detach);
                self.lent = Some(self.db.lend().await?);
            } else if is_read_only && commits {
                self.lent.take().map(Lent::detach);
                return Err(primary::read_only(self.db.address()));
            } else {
                self.server_id = id;
                break;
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
        // The counts are matched from the end, since BEGIN's may come first.
        let mut counts = outcome.counts.iter().rev().skip(statements.len());
        let mut earliest_error = None;
        for change in deferred.into_iter().rev() {
            if counts.next() != Some(&1) {
                earliest_error = change.unless_one.or(earliest_error);
            }
        }
        if let Some(error) = earliest_error {
            self.health = Health::Failed;
            return Err(error);
        }
        Ok(outcome)
    }

    async fn flush(&mut self) -> Result<()> {
        self.send(&[]).await.map(drop)
    }

    pub(crate) fn db(&self) -> &Db {
        &self.db
    }

    pub fn engine(&self) -> Engine {
        self.db.engine()
    }

    /// What the server calls the session, once a transaction that writes has begun.
    pub fn server_id(&self) -> Option<i64> {
        self.server_id
    }

    pub fn syntax(&self) -> &'static Syntax {
        Syntax::of(self.engine())
    }

    /// Whether Stride's own statements are written out, several to a round trip. PgBouncer rules out keeping them
    /// prepared on PostgreSQL.
    fn writes_out(&self) -> bool {
        self.engine() == Engine::Postgres
    }

    /// Whether the server is a node of a Galera cluster, where locks do not reach the other nodes.
    pub fn is_galera(&self) -> bool {
        self.connection().is_ok_and(Connection::is_galera)
    }

    pub fn statement(&self, sql: impl AsRef<str>) -> Statement {
        let mut statement = Statement::new(self.engine());
        statement.push(sql);
        statement
    }

    fn connection(&self) -> Result<&Connection> {
        self.lent.as_ref().map(Lent::peek).ok_or_else(|| Kind::Failed.error("the transaction has failed"))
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
            Err(_) if self.connection().is_ok_and(Connection::is_out_of_step) => Health::Busy,
            Err(_) => Health::Failed,
        };
        if answer.as_ref().is_err_and(|error| error.has_code(primary::READ_ONLY)) {
            self.note_read_only(true);
            self.is_reusable = false;
            return Err(primary::read_only(self.db.address()));
        }
        answer.map_err(|error| match error.kind {
            Kind::Unreachable => error.context(format!("lost the connection to {}", self.db.address())),
            _ => error,
        })
    }

    async fn exchange(&mut self, script: String) -> Result<Outcome> {
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.script(script))).await;
        self.settle(answer)
    }

    /// Runs statements that bind nothing, and returns the rows of the last query among them.
    pub async fn script(&mut self, sql: &str) -> Result<Rows> {
        self.flush().await?;
        Ok(self.exchange(sql.into()).await?.rows)
    }

    async fn outcome(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        self.flush().await?;
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.run(statement, keep))).await;
        self.settle(answer)
    }

    /// Runs a statement, and counts the rows that it returned or else matched.
    pub async fn run(&mut self, statement: Statement) -> Result<u64> {
        Ok(self.outcome(statement, None).await?.counts.iter().sum())
    }

    /// Streams blocks of data into PostgreSQL's `COPY … FROM STDIN`. Tells how many rows were added.
    pub async fn copy_in(&mut self, sql: &str, blocks: impl Iterator<Item = Result<Vec<u8>>>) -> Result<u64> {
        self.flush().await?;
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.copy_in(sql, blocks))).await;
        self.settle(answer)
    }

    /// Has the connection closed after this transaction, since users' SQL may have changed its session.
    pub fn close_afterwards(&mut self) {
        self.is_reusable = false;
    }

    pub async fn fetch(&mut self, statement: Statement) -> Result<Rows> {
        self.fetch_within(statement, MAX_CHUNK_BYTES).await
    }

    pub async fn fetch_within(&mut self, statement: Statement, bytes: usize) -> Result<Rows> {
        Ok(self.outcome(statement, Some(bytes)).await?.rows)
    }

    pub async fn describe(&mut self, statement: &Statement) -> Result<Description> {
        self.flush().await?;
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.describe(statement))).await;
        self.settle(answer)
    }
}
