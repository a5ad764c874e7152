//! One connection, through whichever of the three drivers it needs.

mod message;
mod mysql;
mod postgres;
mod sqlite;
mod zone;

pub(crate) use zone::ZoneSamples;

use crate::address::{Address, Target};
use crate::{Rows, Session, Statement};
use stride_base::{Kind, Result};
use uuid::Uuid;

pub(crate) enum Connection {
    Postgres(postgres::Connection),
    MySql(mysql::Connection),
    Sqlite(sqlite::Connection),
}

/// What one statement did, or several.
#[derive(Default)]
pub(crate) struct Outcome {
    /// How many rows each statement returned or else met.
    pub counts: Vec<u64>,
    /// Those of the last statement that is a query, if they were asked for.
    pub rows: Rows,
    /// Whether MySQL has something to say of the last statement.
    pub has_warnings: bool,
}

impl Outcome {
    fn start_rows(&mut self, columns: impl Iterator<Item = String>) {
        self.rows = Rows::new(columns.collect());
    }

    /// Ends the row whose values have been pushed.
    fn keep_row(&mut self, limit: usize) -> Result<()> {
        self.rows.end_row();
        if self.rows.size() > limit {
            let message = format!("the chunk's rows are over the limit of {} KiB", limit >> 10);
            return Err(Kind::TooLarge
                .error(message)
                .help("lower `chunk_size` or read fewer columns, and go on with `stride run --amend`"));
        }
        Ok(())
    }
}

/// What a server makes of a statement that it has not run.
#[derive(Default)]
pub struct Description {
    /// The type of each parameter, on PostgreSQL.
    pub parameters: Vec<String>,
    pub columns: Vec<ResultColumn>,
}

pub struct ResultColumn {
    pub name: String,
    /// As the catalogue names it. MySQL tells only `timestamp` from the rest.
    pub type_name: String,
    /// On PostgreSQL, the number of its type, and its name with any sizes.
    pub declared: Option<(u32, String)>,
    /// On MySQL, that of text which is not in Unicode.
    pub collation: Option<String>,
    /// On MySQL, where it is a column of a table or a view as it is.
    pub origin: Option<Origin>,
}

pub struct Origin {
    pub schema: String,
    pub table: String,
    /// What the query calls the table.
    pub alias: String,
    pub column: String,
}

fn not_text(column: &str) -> stride_base::Error {
    let message = format!("the column {column:?} holds text that is not valid in its encoding");
    Kind::Data.error(message).help("mend the value, or have `read` cast it to bytes")
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self> {
        Ok(match &address.target {
            Target::Postgres(target) => Self::Postgres(postgres::Connection::open(target, address.zone).await?),
            Target::MySql(target) => Self::MySql(mysql::Connection::open(target, address.zone).await?),
            Target::Sqlite(target) => Self::Sqlite(sqlite::Connection::open(target).await?),
        })
    }

    /// The statements that begin a transaction. The last may return the session's id, and whether it is read-only.
    pub fn begin(&self, session: &Session, id: Uuid) -> String {
        match self {
            Self::Postgres(connection) => connection.begin(session),
            Self::MySql(connection) => connection.begin(session, id),
            Self::Sqlite(_) => if session.writes { "BEGIN IMMEDIATE" } else { "BEGIN" }.into(),
        }
    }

    /// The statements that end it, with `verb` being COMMIT or ROLLBACK.
    pub fn end(&self, session: &Session, id: Uuid, verb: &str) -> String {
        match self {
            Self::Postgres(connection) => connection.end(verb),
            Self::MySql(_) => mysql::end(session, id, verb),
            Self::Sqlite(_) => verb.into(),
        }
    }

    /// Whether it can serve another transaction.
    pub(crate) fn is_reusable(&self) -> bool {
        !matches!(self, Self::Postgres(connection) if connection.keeps_statements)
    }

    pub(crate) fn is_out_of_step(&self) -> bool {
        matches!(self, Self::Postgres(connection) if connection.is_out_of_step)
    }

    /// Notes whether the server is read-only now. Tells whether that is news.
    pub(crate) fn turns_read_only(&mut self, is_read_only: bool) -> bool {
        let known = match self {
            Self::Postgres(connection) => &mut connection.is_read_only,
            Self::MySql(connection) => &mut connection.is_read_only,
            Self::Sqlite(_) => return false,
        };
        !std::mem::replace(known, is_read_only) && is_read_only
    }

    /// Whether the database's encoding has every character.
    pub(crate) fn holds_any_text(&self) -> bool {
        !matches!(self, Self::Postgres(connection) if !connection.holds_any_text)
    }

    pub fn is_galera(&self) -> bool {
        matches!(self, Self::MySql(connection) if connection.is_galera)
    }

    /// Runs statements of Stride's own that bind nothing, in one round trip. The servers give every value as text.
    pub async fn script(&mut self, sql: String) -> Result<Outcome> {
        match self {
            Self::Postgres(connection) => connection.script(&sql).await,
            Self::MySql(connection) => connection.script(&sql).await,
            Self::Sqlite(connection) => connection.script(sql).await,
        }
    }

    /// Rows are decoded only if there is a limit in bytes to keep them under.
    pub async fn run(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        match self {
            Self::Postgres(connection) => connection.run(statement, keep).await,
            Self::MySql(connection) => connection.run(statement, keep).await,
            Self::Sqlite(connection) => connection.run(statement, keep).await,
        }
    }

    /// Runs PostgreSQL's `COPY … FROM STDIN`.
    pub async fn copy_in(&mut self, sql: &str, blocks: impl Iterator<Item = Result<Vec<u8>>>) -> Result<u64> {
        match self {
            Self::Postgres(connection) => connection.copy_in(sql, blocks).await,
            _ => Err(Kind::Failed.error("only PostgreSQL has COPY")),
        }
    }

    pub async fn describe(&mut self, statement: &Statement) -> Result<Description> {
        match self {
            Self::Postgres(connection) => connection.describe(statement).await,
            Self::MySql(connection) => connection.describe(statement).await,
            Self::Sqlite(connection) => connection.describe(statement).await,
        }
    }
}

pub(crate) use mysql::STRICT_MODE;
pub(crate) use mysql::refusal as mysql_refusal;
pub(crate) use postgres::literal;
