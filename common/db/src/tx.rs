//! The transaction: the only way that a statement runs.
//!
//! A round trip costs more than most of Stride's own statements. So where the engine lets those be written out whole,
//! BEGIN and the changes whose answer can wait are held back, and travel with the next statement or with COMMIT.

use crate::driver::{self, Connection, Description, Outcome, STRICT_MODE, ZoneSamples};
use crate::pool::{CONNECT_TIMEOUT, Lent};
use crate::{BATCH, Db, MAX_CHUNK_BYTES, Row, Rows, Session, Settings, Statement, Syntax, Value, list, marks, primary};
use std::sync::Arc;
use std::time::Duration;
use stride_base::time::{Period, Zone};
use stride_base::{Engine, Error, Kind, Result};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Well inside MySQL's least `max_allowed_packet`.
const INSERT_BYTES: usize = 2 << 20;
/// MySQL's warnings that a value was cut, rounded or replaced.
const VALUE_CHANGED: [u16; 7] = [1264, 1265, 1292, 1299, 1300, 1366, 1977];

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
        let mut met = outcome.counts.iter().rev().skip(statements.len());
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

    /// A message or JSON, with what the database's encoding may lack written as JSON's escapes.
    pub fn storable(&self, value: impl Into<Value>) -> Value {
        match value.into() {
            Value::Text(text) if !text.is_ascii() && self.connection().is_ok_and(|to| !to.holds_any_text()) => {
                let escaped = |unit| {
                    u8::try_from(unit)
                        .ok()
                        .filter(u8::is_ascii)
                        .map_or(format!("\\u{unit:04x}"), |byte| char::from(byte).into())
                };
                Value::Text(text.encode_utf16().map(escaped).collect())
            }
            other => other,
        }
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

    /// From here on, MySQL refuses values that do not fit, whatever mode the user's SQL ran in.
    pub async fn become_strict(&mut self) -> Result<()> {
        if self.engine() == Engine::MySql {
            self.script(&format!("SET SESSION sql_mode = {STRICT_MODE}")).await?;
        }
        Ok(())
    }

    /// Sets MySQL's zone. That works after a failed statement too, since no rollback to a mark would restore it.
    pub async fn set_zone(&mut self, zone: &str) -> Result<()> {
        let health = self.health;
        if health == Health::Busy {
            return Ok(());
        }
        self.health = Health::Sound;
        self.script(&format!("SET SESSION time_zone = '{}'", zone.replace(['\'', '\\'], ""))).await?;
        self.health = health;
        Ok(())
    }

    /// Runs a write, and fails if the server only warns that it has changed a value.
    pub async fn run_exactly(&mut self, statement: Statement) -> Result<u64> {
        let outcome = self.outcome(statement, None).await?;
        if outcome.has_warnings {
            let warnings = self.script("SHOW WARNINGS").await?;
            if warnings.is_empty() {
                self.health = Health::Failed;
                let error = Kind::Permanent.error("the server warns of a write, and does not say why");
                return Err(error.help("raise its max_error_count above 0"));
            }
            for mut warning in warnings.iter().map(Row::from) {
                let (_level, number, message) = (warning.text()?, warning.parse()?, warning.text()?);
                if VALUE_CHANGED.contains(&number) {
                    self.health = Health::Failed;
                    return Err(driver::mysql_refusal(number, "22000", &message));
                }
            }
        }
        Ok(outcome.counts.iter().sum())
    }

    /// The name of the session's zone, unless it keeps the same time as `zone`. SQLite's sessions have none.
    pub async fn zone_other_than(&mut self, zone: Zone) -> Result<Option<String>> {
        if self.engine() == Engine::Sqlite {
            return Ok(None);
        }
        let samples = ZoneSamples::around_now();
        Ok(samples.other_zone(&self.script(&samples.query(self.engine())).await?.flat(), zone))
    }

    /// Checks deferred constraints now, while a row can still be blamed, rather than at COMMIT.
    pub async fn check_constraints(&mut self) -> Result<()> {
        if self.engine() == Engine::Postgres {
            self.script("SET CONSTRAINTS ALL IMMEDIATE").await?;
        }
        Ok(())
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

    /// One of Stride's own statements, in which every `?` is a placeholder.
    fn own(&self, sql: &str, args: Vec<Value>) -> Result<Statement> {
        let places = sql.matches('?').count();
        if places != args.len() {
            let message = format!("one of Stride's own statements takes {places} values, and has {}", args.len());
            return Err(Kind::Failed.error(message));
        }
        let mut parts = sql.split('?');
        let mut statement = self.statement(parts.next().unwrap_or_default());
        for (value, part) in args.into_iter().zip(parts) {
            match self.writes_out().then(|| driver::literal(&value)).flatten() {
                Some(literal) => statement.push(literal).push(part),
                None => statement.bind(value).push(part),
            };
        }
        Ok(statement)
    }

    /// Whether one of Stride's own statements can share a round trip.
    fn joins(&self, own: &Statement) -> bool {
        self.writes_out() && own.arguments.is_empty()
    }

    /// Runs one of Stride's own changes, and tells how many rows it met.
    pub async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<u64> {
        let statement = self.own(sql, args)?;
        if !self.joins(&statement) {
            return self.run(statement).await;
        }
        Ok(self.send(&[&statement.sql]).await?.counts.pop().unwrap_or(0))
    }

    /// The same, but it may be sent only with a later statement, which then fails in its place.
    /// It fails with `unless_one`, if that is given, unless it meets exactly one row.
    pub async fn defer(&mut self, sql: &str, args: Vec<Value>, unless_one: Option<Error>) -> Result<()> {
        let statement = self.own(sql, args)?;
        if self.joins(&statement) {
            self.deferred.push(Deferred { sql: statement.sql, unless_one });
            return Ok(());
        }
        let met = self.run(statement).await?;
        unless_one.filter(|_| met != 1).map_or(Ok(()), Err)
    }

    /// Inserts rows, some hundreds to a statement. `head` ends before VALUES, and `tail` follows the rows.
    pub async fn insert(&mut self, head: &str, rows: &[Vec<Value>], tail: &str) -> Result<()> {
        let largest =
            rows.iter().map(|row| row.iter().map(|value| value.view().size()).sum::<usize>()).max().unwrap_or(1);
        for rows in rows.chunks((INSERT_BYTES / largest.max(1)).clamp(1, BATCH)) {
            let tuples = list(rows.iter().map(|row| format!("({})", marks(row.len()))));
            self.defer(&format!("{head} VALUES {tuples}{tail}"), rows.concat(), None).await?;
        }
        Ok(())
    }

    pub async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let statement = self.own(sql, args)?;
        let mut outcome = if !self.joins(&statement) {
            self.outcome(statement, Some(usize::MAX)).await?
        } else if self.session.single && self.health == Health::Unbegun {
            let outcome = self.send(&[&statement.sql, "COMMIT"]).await?;
            self.health = Health::Unbegun;
            outcome
        } else {
            self.send(&[&statement.sql]).await?
        };
        let names: Arc<[String]> = std::mem::take(&mut outcome.rows.columns).into();
        Ok(outcome.rows.iter().map(|row| Row::named(names.clone(), row.to_vec())).collect())
    }

    pub async fn first(&mut self, sql: &str, args: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.query(sql, args).await?.into_iter().next())
    }

    /// The one value of a query that always has a row.
    pub async fn number(&mut self, sql: &str, args: Vec<Value>) -> Result<i64> {
        self.first(sql, args).await?.unwrap_or_else(|| Row::new(Vec::new())).int()
    }

    pub async fn describe(&mut self, statement: &Statement) -> Result<Description> {
        self.flush().await?;
        let deadline = self.deadline;
        let answer = timeout_at(deadline, Box::pin(self.occupy()?.describe(statement))).await;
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
    pub async fn mark(&mut self, name: &'static str) -> Result<()> {
        self.script(&format!("SAVEPOINT stride_{name}")).await.map(drop)
    }

    /// Drops a mark, so that thousands do not nest.
    pub async fn release(&mut self, name: &'static str) -> Result<()> {
        self.script(&format!("RELEASE SAVEPOINT stride_{name}")).await.map(drop)
    }

    /// Takes back all since the mark, a failed statement included. If the server has dropped the whole
    /// transaction, the mark is gone too, and this fails.
    pub async fn undo(&mut self, name: &'static str) -> Result<()> {
        if self.health == Health::Failed {
            self.health = Health::Sound;
        }
        self.script(&format!("ROLLBACK TO SAVEPOINT stride_{name}")).await.map(drop)
    }

    pub(crate) async fn end_session(&mut self, id: i64) -> Result<()> {
        let kill = if self.engine() == Engine::Postgres { "SELECT pg_terminate_backend" } else { "KILL CONNECTION " };
        let ended = self.script(&format!("{kill}({id})")).await;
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
            let end = self.connection()?.end(&self.session, self.id, if commit { "COMMIT" } else { "ROLLBACK" });
            ended = self.send(&[&end]).await.map(drop);
        }
        let is_reusable = ended.is_ok() && self.is_reusable && self.connection().is_ok_and(Connection::is_reusable);
        self.lent.take().filter(|_| !is_reusable).map(Lent::detach);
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
