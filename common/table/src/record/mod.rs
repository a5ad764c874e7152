//! An undo record: a table beside a user's, with a row for each of its rows that a run has changed.
//!
//! It has the row's identity as `key_…`, and columns as `old_…` and `new_…`, in their own types. Values never leave the
//! database. A column whose old and new value are the same was not changed.

mod keeping;
mod making;
mod restoring;

pub use making::Kept;
pub(crate) use making::{has_row_security, keep_private};
pub use restoring::{Recorded, Restore, Standing};

use crate::dialect::mysql::time;
use crate::{Table, dialect};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::Tx;
use stride_model::fleet::Site;
use stride_model::layout::{Class, Column};

/// The record's primary key.
const NUMBER: &str = "stride_no";
/// `u` for a row that was updated, `d` deleted, `i` inserted, and `g` gone in a way that was not recorded.
const CHANGE: &str = "stride_change";
/// Longer names end in a hash, to stay within every engine's limit.
const LONGEST_NAME: usize = 48;

/// The columns of a table whose old values are kept, and those whose new ones are.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub old: Vec<Column>,
    pub new: Vec<Column>,
}

pub struct Record {
    /// The table that it is the record of.
    pub table: Table,
    engine: Engine,
    /// Quoted: with its schema, and as statements call it.
    sql: String,
    name: String,
    identity: Vec<Column>,
    pub columns: Columns,
    /// The columns that a `write` changes without assigning them.
    pub triggered: Vec<Column>,
}

/// The record's name for a column of the table.
fn column_name(prefix: &str, column: &Column) -> String {
    let name = &column.name;
    if name.len() <= LONGEST_NAME {
        return format!("{prefix}_{name}");
    }
    let hash = uuid::Uuid::new_v5(&uuid::Uuid::nil(), name.as_bytes()).as_fields().0;
    format!("{prefix}_{}_{hash:08x}", &name[..name.floor_char_boundary(LONGEST_NAME)])
}

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

impl Record {
    /// `table` is as it is now. It must still have every column that was recorded.
    pub async fn load(tx: &mut Tx, site: &Site) -> Result<Self> {
        let (engine, name) = (tx.engine(), site.recorded.clone().unwrap_or_default());
        let table = Table::load_parts(tx, &[site.schema.clone(), name]).await?;
        let Some(own) = Table::find(tx, &[site.schema.clone(), site.table.clone()]).await? else {
            let message = format!("the undo record {:?} has been dropped", site.table);
            return Err(Kind::Permanent.error(message).help("restore it; or `stride undo RUN --forget` gives it up"));
        };
        let mut unmatched: Vec<_> = own.columns.iter().map(|column| &column.name).skip(2).collect();
        let [identity, old, new] = ["key", "old", "new"].map(|prefix| {
            let is_kept = |column: &&Column| {
                let at = unmatched.iter().position(|name| **name == column_name(prefix, column));
                at.map(|at| unmatched.swap_remove(at)).is_some()
            };
            table.columns.iter().filter(is_kept).cloned().collect()
        });
        if let Some((_, name)) = unmatched.first().and_then(|name| name.split_once('_')) {
            let message = format!("{:?} no longer has the column {name:?}, which the undo record holds", table.name());
            return Err(Error {
                kind: Kind::Permanent,
                ..Error::usage(message, "add it again, or give it back its name")
            });
        }
        let (sql, name) = (own.sql().into(), engine.quote(own.name()));
        Ok(Self { table, engine, sql, name, identity, columns: Columns { old, new }, triggered: Vec::new() })
    }

    /// One of its columns, quoted.
    fn own(&self, prefix: &str, column: &Column) -> String {
        self.engine.quote(&column_name(prefix, column))
    }

    /// The same, qualified.
    fn kept(&self, prefix: &str, column: &Column) -> String {
        format!("{}.{}", self.name, self.own(prefix, column))
    }

    /// A column of the table, which statements call `t`.
    fn live(&self, column: &Column) -> String {
        format!("t.{}", self.engine.quote(&column.name))
    }

    /// The condition that joins it to the table.
    fn matching(&self) -> String {
        let equal = |column: &Column| {
            format!("{} {} {}", self.live(column), dialect::postgres::operator(column, "="), self.kept("key", column))
        };
        joined(self.identity.iter().map(equal), " AND ")
    }

    /// The record and the table, as a FROM clause has them. The record is read first.
    fn with_table(&self) -> String {
        let join = match self.engine {
            Engine::Postgres => "JOIN",
            Engine::MySql => "STRAIGHT_JOIN",
            Engine::Sqlite => "CROSS JOIN",
        };
        format!("{} {join} {} AS t ON {}", self.sql, self.table.sql(), self.matching())
    }

    /// Whether two values of a column are the same, bit for bit. `=` follows a collation, and some types have none.
    fn same(&self, column: &Column, one: &str, other: &str) -> String {
        let type_name = &*column.type_name;
        let both = |form: &dyn Fn(&str) -> String, test| format!("({} {test} {})", form(one), form(other));
        match self.engine {
            Engine::Postgres if column.class == Class::Integer => both(&str::to_owned, "IS NOT DISTINCT FROM"),
            Engine::Postgres => both(&|value| format!("ROW(CAST({value} AS {type_name}))::record"), "*="),
            Engine::Sqlite => format!("({one} IS {other} COLLATE BINARY AND typeof({one}) = typeof({other}))"),
            Engine::MySql if matches!(column.class, Class::Integer | Class::Decimal) => both(&str::to_owned, "<=>"),
            Engine::MySql if type_name == "timestamp" => both(&|value| format!("UNIX_TIMESTAMP({value})"), "<=>"),
            Engine::MySql if type_name == "float" => both(&|value| format!("CAST({value} + 0e0 AS BINARY)"), "<=>"),
            Engine::MySql => both(&|value| format!("CAST({value} AS BINARY)"), "<=>"),
        }
    }

    /// Whether the table's row has, in all these columns, the record's values of this prefix.
    fn has_all(&self, prefix: &str, columns: &[Column]) -> String {
        let same = |column: &Column| self.same(column, &self.live(column), &self.kept(prefix, column));
        joined(columns.iter().map(same).chain(["1 = 1".into()]), " AND ")
    }

    /// Sets the session up for the record's statements, and returns what `end_exactness` needs.
    ///
    /// MySQL must copy a zero date, and a moment in an hour that comes twice. PostgreSQL has no statistics of the record,
    /// and must not scan the table for it.
    pub async fn begin_exactness(&self, tx: &mut Tx) -> Result<Option<String>> {
        match self.engine {
            Engine::Postgres => {
                let sql = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_seqscan = off; \
                    SET LOCAL jit = off";
                tx.script(sql).await.map(|_| None)
            }
            Engine::MySql => time::keep_exact(tx, self.table.columns.iter().any(Column::is_moment)).await,
            Engine::Sqlite => Ok(None),
        }
    }

    async fn end_exactness(&self, tx: &mut Tx, zone: Option<String>) -> Result<()> {
        if let Some(zone) = zone {
            tx.set_zone(&zone).await?;
        }
        let sql = match self.engine {
            Engine::Postgres => {
                "SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT; \
                 SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL jit TO DEFAULT"
            }
            Engine::MySql => "SET SESSION sql_mode = @stride_mode",
            Engine::Sqlite => return Ok(()),
        };
        tx.script(sql).await.map(drop)
    }
}

/// Runs a statement that has users' names in it, and no values.
async fn run(tx: &mut Tx, sql: String) -> Result<u64> {
    let mut statement = tx.statement(sql);
    statement.recurs = false;
    tx.run(statement).await
}
