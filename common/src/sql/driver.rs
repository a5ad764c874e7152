//! One connection, through whichever of sqlx's three drivers it needs.

use super::address::Target;
use super::statement::{Argument, SessionZone};
use super::{Address, Statement, Value, mysql, postgres, sqlite};
use crate::rows::{MAX_ROW_BYTES, Rows};
use crate::{Error, Kind, Result};
use futures_util::TryStreamExt;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Either, Executor, Row};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(super) enum Connection {
    Postgres(sqlx::PgConnection),
    MySql(sqlx::MySqlConnection),
    Sqlite(sqlx::SqliteConnection, #[expect(dead_code, reason = "held for its drop")] Interrupt),
}

/// Stops SQLite's statement under way when its connection is dropped.
pub(super) struct Interrupt(Arc<AtomicBool>);

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// What one statement did, or several.
#[derive(Default)]
pub(super) struct Outcome {
    /// How many rows each statement met.
    pub changed: Vec<u64>,
    pub returned: u64,
    pub rows: Rows,
    bytes: usize,
}

impl Outcome {
    fn keep(&mut self, row: Vec<Value>, limit: usize) -> Result<()> {
        let size: usize = row.iter().map(Value::size).sum();
        self.bytes += size;
        if size > MAX_ROW_BYTES {
            return Err(Kind::TooLarge.error("a row is over the limit of 8 MiB").help("read fewer columns"));
        }
        if self.bytes > limit {
            let message = format!("the chunk's rows are over the limit of {} KiB", limit >> 10);
            return Err(Kind::TooLarge.error(message).help("lower `chunk_size`, or read fewer columns"));
        }
        self.rows.values.push(row);
        Ok(())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(refusal) => (refusal.try_downcast_ref().map(postgres::classify))
                .or_else(|| refusal.try_downcast_ref().map(mysql::classify))
                .unwrap_or_else(|| sqlite::classify(refusal.as_ref())),
            sqlx::Error::Io(cause) => Kind::Unreachable.error(cause),
            sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::WorkerCrashed => {
                Kind::Unreachable.error(error)
            }
            _ => Kind::Failed.error(error),
        }
    }
}

/// Drains a driver's stream. Rows are decoded only if there is a limit to keep them under.
macro_rules! drain {
    ($stream:expr, $keep:expr, $decode:expr) => {{
        let mut stream = $stream;
        let mut outcome = Outcome::default();
        while let Some(step) = stream.try_next().await? {
            match step {
                Either::Left(done) => outcome.changed.push(done.rows_affected()),
                Either::Right(row) => {
                    outcome.returned += 1;
                    let Some(limit) = $keep else { continue };
                    if outcome.returned == 1 {
                        outcome.rows.columns = row.columns().iter().map(|column| column.name().to_owned()).collect();
                    }
                    outcome.keep((0..row.len()).map(|at| $decode(&row, at)).collect::<Result<_>>()?, limit)?;
                }
            }
        }
        Ok(outcome)
    }};
}

/// Binds a statement's arguments. The arms that differ between drivers follow the query.
macro_rules! bound {
    ($statement:expr, $($pattern:pat => $value:expr),*) => {{
        let mut query = sqlx::query(AssertSqlSafe($statement.sql));
        for argument in $statement.arguments {
            query = match argument {
                $($pattern => query.bind($value),)*
                Argument::One(Value::Bool(flag)) => query.bind(flag),
                Argument::One(Value::Int(number)) => query.bind(number),
                #[allow(unreachable_patterns)]
                Argument::One(Value::Text(text) | Value::Number(text)) => query.bind(text),
                Argument::One(Value::Bytes(bytes)) => query.bind(bytes),
                #[allow(unreachable_patterns)]
                _ => query.bind(None::<String>),
            };
        }
        query
    }};
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self> {
        Ok(match &address.target {
            Target::Postgres(options) => Self::Postgres(options.connect().await?),
            Target::MySql(options) => {
                let mut connection = options.connect().await?;
                connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
                Self::MySql(connection)
            }
            Target::Sqlite { path, owned } => {
                let mut options = SqliteConnectOptions::new().filename(path).busy_timeout(Duration::from_secs(2));
                if *owned {
                    path.parent().map(std::fs::create_dir_all).transpose().map_err(sqlx::Error::Io)?;
                    options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
                }
                let mut connection = options.row_buffer_size(1_024).disable_statement_logging().connect().await?;
                let dropped = Arc::new(AtomicBool::new(false));
                let interrupt = Interrupt(dropped.clone());
                connection.lock_handle().await?.set_progress_handler(10_000, move || !dropped.load(Ordering::Relaxed));
                Self::Sqlite(connection, interrupt)
            }
        })
    }

    /// Runs statements of Stride's own that bind nothing, in one round trip.
    pub async fn script(&mut self, sql: String, zone: SessionZone) -> Result<Outcome> {
        let (script, keep) = (sqlx::raw_sql(AssertSqlSafe(sql)), Some(usize::MAX));
        match self {
            Self::Postgres(to) => drain!(to.fetch_many(script), keep, postgres::decode),
            Self::MySql(to) => drain!(to.fetch_many(script), keep, |row, at| mysql::decode(row, at, zone)),
            Self::Sqlite(to, _) => drain!(to.fetch_many(script), keep, sqlite::decode),
        }
    }

    pub async fn run(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        let (zone, recurs) = (statement.zone, statement.recurs);
        match self {
            Self::Postgres(to) => {
                let query = bound!(statement,
                    Argument::One(Value::Null) => postgres::UntypedNull,
                    Argument::Ints(numbers) => numbers,
                    Argument::Texts(texts) => texts);
                drain!(to.fetch_many(query.persistent(false)), keep, postgres::decode)
            }
            Self::MySql(to) => {
                let query = bound!(statement,).persistent(recurs);
                drain!(to.fetch_many(query), keep, |row, at| mysql::decode(row, at, zone))
            }
            Self::Sqlite(to, _) => {
                let query = bound!(statement, Argument::One(Value::Number(digits)) => digits.parse::<f64>().ok());
                drain!(to.fetch_many(query.persistent(recurs)), keep, sqlite::decode)
            }
        }
    }
}
