//! A connection to a SQLite file. Its work is done on a thread that may block.

mod math;

use super::message::without_values;
use super::{Description, Outcome, ResultColumn, not_text};
use crate::address::sqlite::Target;
use crate::{Argument, Statement, Value};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Batch, OpenFlags, ffi};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use stride_base::{Error, Kind, Result};

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Connection {
    connection: Arc<Mutex<rusqlite::Connection>>,
    /// Stops the statement under way.
    dropped: Arc<AtomicBool>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.dropped.store(true, Ordering::Relaxed);
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Unreachable.error(error))?
}

/// Makes Stride's own file, for its owner alone. SQLite gives its journals the same mode.
fn create(path: &std::path::Path) -> std::io::Result<()> {
    if let Some(directory) = path.parent() {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    }
    // Closing a file would drop the locks that this process's other connections hold on it, so none is open twice.
    static MAKING: Mutex<()> = Mutex::new(());
    let _making = MAKING.lock().unwrap_or_else(PoisonError::into_inner);
    match std::fs::File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn open(target: &Target, dropped: Arc<AtomicBool>) -> rusqlite::Result<rusqlite::Connection> {
    let access = if target.is_read_only { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
    let mut connection = rusqlite::Connection::open_with_flags(&target.path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(100);
    // Off unless asked for, as in the `sqlite3` shell.
    connection.pragma_update(None, "foreign_keys", target.foreign_keys.unwrap_or(false))?;
    if target.is_owned {
        connection.pragma_update(None, "journal_mode", "WAL")?;
    }
    connection.progress_handler(10_000, Some(move || dropped.load(Ordering::Relaxed)))?;
    math::add_functions(&connection)?;
    Ok(connection)
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self> {
        let (target, dropped) = (target.clone(), Arc::<AtomicBool>::default());
        blocking(move || {
            if target.is_owned {
                create(&target.path).map_err(|error| Kind::Unreachable.error(error))?;
            }
            Ok(Self { connection: Arc::new(open(&target, dropped.clone()).map_err(failure)?.into()), dropped })
        })
        .await
    }

    async fn with(
        &self,
        work: impl FnOnce(&rusqlite::Connection, &mut Outcome) -> Result<()> + Send + 'static,
    ) -> Result<Outcome> {
        let connection = self.connection.clone();
        blocking(move || {
            let mut outcome = Outcome::default();
            work(&connection.lock().unwrap_or_else(PoisonError::into_inner), &mut outcome).map(|()| outcome)
        })
        .await
    }

    pub async fn script(&mut self, sql: String) -> Result<Outcome> {
        self.with(move |connection, outcome| {
            let mut statements = Batch::new(connection, &sql);
            while let Some(mut statement) = statements.next().map_err(failure)? {
                step(connection, &mut statement, &[], Some(usize::MAX), outcome)?;
            }
            Ok(())
        })
        .await
    }

    /// Its values carry their own types, so it tells only the names.
    pub async fn describe(&mut self, statement: &Statement) -> Result<Description> {
        let sql = statement.sql.clone();
        let named = self.with(move |connection, outcome| {
            outcome.start_rows(connection.prepare(&sql).map_err(failure)?.column_names().map(String::from));
            Ok(())
        });
        let column =
            |name| ResultColumn { name, type_name: String::new(), declared: None, collation: None, origin: None };
        Ok(Description { parameters: Vec::new(), columns: named.await?.rows.columns.into_iter().map(column).collect() })
    }

    pub async fn run(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        let Statement { sql, arguments, recurs, .. } = statement;
        self.with(move |connection, outcome| match recurs {
            true => {
                step(connection, &mut *connection.prepare_cached(&sql).map_err(failure)?, &arguments, keep, outcome)
            }
            false => step(connection, &mut connection.prepare(&sql).map_err(failure)?, &arguments, keep, outcome),
        })
        .await
    }
}

/// Runs a statement to its end.
fn step(
    connection: &rusqlite::Connection,
    statement: &mut rusqlite::Statement<'_>,
    arguments: &[Argument],
    keep: Option<usize>,
    outcome: &mut Outcome,
) -> Result<()> {
    let changes_before = connection.total_changes();
    let mut rows = statement.query(rusqlite::params_from_iter(arguments.iter().map(encode))).map_err(failure)?;
    let mut returned = 0;
    while let Some(row) = rows.next().map_err(failure)? {
        returned += 1;
        let Some(limit) = keep else { continue };
        // Only now, since the first step may have prepared the statement anew.
        if returned == 1 {
            outcome.start_rows(row.as_ref().column_names().map(String::from));
        }
        for at in 0..outcome.rows.columns.len() {
            let value = decode(row.get_ref(at).map_err(failure)?, &outcome.rows.columns[at])?;
            outcome.rows.push_value(value.view());
        }
        outcome.keep_row(limit)?;
    }
    // `changes` still tells of an earlier statement after one that is no INSERT, UPDATE or DELETE.
    let has_changed = connection.total_changes() != changes_before;
    outcome.counts.push(if has_changed && returned == 0 { connection.changes() } else { returned });
    Ok(())
}

fn encode(argument: &Argument) -> ToSqlOutput<'_> {
    ToSqlOutput::Borrowed(match argument {
        Argument::One(Value::Bool(flag)) => ValueRef::Integer((*flag).into()),
        Argument::One(Value::Int(number)) => ValueRef::Integer(*number),
        Argument::One(Value::Number(digits)) => {
            digits.parse().map_or(ValueRef::Text(digits.as_bytes()), ValueRef::Real)
        }
        Argument::One(Value::Text(text)) => ValueRef::Text(text.as_bytes()),
        Argument::One(Value::Bytes(bytes)) => ValueRef::Blob(bytes),
        Argument::One(Value::Null) | Argument::Ints(_) | Argument::Texts(_) => ValueRef::Null,
    })
}

fn decode(value: ValueRef<'_>, column: &str) -> Result<Value> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::float(number),
        ValueRef::Text(text) => str::from_utf8(text).map_err(|_| not_text(column))?.into(),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
    })
}

/// SQLite has one code for most errors, so its words must tell them apart.
fn failure(error: rusqlite::Error) -> Error {
    let (code, message) = match error {
        rusqlite::Error::SqliteFailure(error, Some(message)) => (error.extended_code, message),
        // Its text would repeat the statement.
        rusqlite::Error::SqlInputError { error, msg, .. } => (error.extended_code, msg),
        other => (other.sqlite_error().map_or(0, |error| error.extended_code), other.to_string()),
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let is_duplicate = [ffi::SQLITE_CONSTRAINT_UNIQUE, ffi::SQLITE_CONSTRAINT_PRIMARYKEY].contains(&code);
    let kind = match code & 0xff {
        ffi::SQLITE_BUSY | ffi::SQLITE_LOCKED => Kind::Contention,
        ffi::SQLITE_READONLY => Kind::Denied,
        ffi::SQLITE_CANTOPEN => Kind::Unreachable,
        _ if is_duplicate || says(&["already exists", "duplicate column name"]) => Kind::Duplicate,
        ffi::SQLITE_TOOBIG | ffi::SQLITE_CONSTRAINT | ffi::SQLITE_MISMATCH => Kind::Data,
        _ if says(&["integer overflow", "malformed JSON", "JSON path"]) => Kind::Data,
        _ if says(&["no such table", "no such column", "has no column"]) => Kind::Missing,
        _ if says(&["too many SQL variables"]) => Kind::TooLarge,
        _ => Kind::Failed,
    };
    let message = if says(&["JSON path"]) { without_values(&message) } else { message };
    Error { code: Some(code.to_string().into()), ..kind.error(message) }
}
