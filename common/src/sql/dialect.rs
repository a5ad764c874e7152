//! What differs between the engines.

use super::{Class, Column, Session, Statement, Table, Value};
use crate::job::{Mode, Param};
use crate::keys::{Bounds, Key};
use crate::rows::Rows;
use uuid::Uuid;

/// The fixed words and catalogue queries of an engine.
pub struct Words {
    pub quote: char,
    /// Whether Stride's own statements are written out, several to a round trip, rather than kept prepared.
    pub joins: bool,
    /// The server's clock, in milliseconds since 1970.
    pub now: &'static str,
    /// A primary key that numbers itself, and never uses a number twice.
    pub serial: &'static str,
    pub text: &'static str,
    pub bigint_cast: &'static str,
    pub table_options: &'static str,
    pub for_share: &'static str,
    pub for_update: &'static str,
    /// What stands before and after an INSERT that does nothing when its key exists.
    pub insert_new: (&'static str, &'static str),
    /// Given a schema or NULL, and a name in any case: schema, name, whether it has transactions, estimated rows.
    pub tables: &'static str,
    /// Given a schema and a table: name, type, whether it may be NULL, collation.
    pub columns: &'static str,
    /// Given a schema and a table, in order: index, column, whether unique, whether primary.
    pub indexes: &'static str,
    /// Lists the sessions, each with its id first. It may leave its own session unfit for other work.
    pub sessions: &'static str,
    /// Given a tag and one to spare: whether the session `id` has the first and not the second.
    pub is_tagged: &'static str,
    pub end_session: &'static str,
    pub explain: &'static str,
    /// The account, as GRANT names it.
    pub account: &'static str,
}

/// Rows for one bulk write. Each has a value for each of `columns`.
pub struct Bulk<'a> {
    pub table: &'a Table,
    pub mode: Mode,
    pub columns: &'a [&'a Column],
    /// The positions of the columns that find a row.
    pub on: &'a [usize],
    pub rows: &'a [Vec<Value>],
    /// Bounds on the first of `on` that all the rows lie in.
    pub within: Option<&'a Bounds>,
}

pub trait Dialect: Sync {
    fn words(&self) -> &'static Words;

    /// Begins a transaction. A last row, if any, holds the session's id and then its zone.
    fn begin(&self, session: &Session, id: Uuid) -> String;

    fn end(&self, _session: &Session, _id: Uuid, commit: bool) -> String {
        if commit { "COMMIT" } else { "ROLLBACK" }.into()
    }

    /// A value of one of Stride's own statements written out, unless it is to be bound.
    fn literal(&self, _value: &Value) -> Option<String> {
        None
    }

    fn class(&self, type_name: &str) -> Class;

    /// `expression` in a form that comes back exactly.
    fn readable(&self, expression: &str, _type_name: &str) -> String {
        expression.into()
    }

    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str);

    /// `cast` is the type that the server inferred, where it does.
    fn bind_param(&self, to: &mut Statement, param: &Param, cast: Option<&str>);

    /// Compares several columns with a key, in the order of their index.
    fn compare(&self, to: &mut Statement, columns: &[(String, &Column)], operator: &str, key: &Key) {
        to.push("(").each(columns, ", ", |to, (name, _)| _ = to.push(name)).push(format!(") {operator} ("));
        to.each(columns.iter().zip(&key.0), ", ", |to, ((_, column), text)| _ = to.bind_key(column, text)).push(")");
    }

    /// Holds the columns within bounds.
    fn between(&self, to: &mut Statement, columns: &[(String, &Column)], bounds: &Bounds) {
        self.compare(to, columns, bounds.start_operator(), &bounds.start);
        self.compare(to.push(" AND "), columns, "<=", &bounds.end);
    }

    /// The right side of `(columns) IN`.
    fn key_list(&self, to: &mut Statement, columns: &[Column], keys: &[Key]) {
        to.recurs = false;
        let (open, close) = if columns.len() > 1 { ("(", ")") } else { ("", "") };
        let values = if columns.len() > 1 && to.engine == super::Engine::Sqlite { "(VALUES " } else { "(" };
        to.push(values).each(keys, ", ", |to, key| {
            to.push(open).each(columns.iter().zip(&key.0), ", ", |to, (column, text)| {
                // Written out, since a statement takes only so many parameters.
                match text.parse::<i128>() {
                    Ok(id) if column.class == Class::Integer => to.push(id.to_string()),
                    _ => to.bind_key(column, text),
                };
            });
            to.push(close);
        });
        to.push(")");
    }

    /// How many of `rows` go into one statement.
    fn batch(&self, rows: &[Vec<Value>]) -> usize {
        within_one_statement(rows.iter())
    }

    fn write(&self, to: &mut Statement, bulk: &Bulk<'_>);

    /// The tables that a plan reads whole for want of an index.
    fn scans(&self, plan: &Rows) -> Vec<String>;

    fn quote(&self, name: &str) -> String {
        let quote = self.words().quote;
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    /// Fills in the `{words}` of one of Stride's own statements.
    fn spell(&self, sql: &str) -> String {
        let words = self.words();
        let mut parts = sql.split('{');
        let mut spelt = parts.next().unwrap_or_default().to_owned();
        for (word, rest) in parts.filter_map(|part| part.split_once('}')) {
            spelt += match word {
                "now" => words.now,
                "serial" => words.serial,
                "text" => words.text,
                "bigint" => words.bigint_cast,
                "options" => words.table_options,
                "for_share" => words.for_share,
                "for_update" => words.for_update,
                "insert_new" => words.insert_new.0,
                "if_new" => words.insert_new.1,
                other => other,
            };
            spelt += rest;
        }
        spelt
    }
}

/// How many rows fit where each value is a parameter. One always does.
pub(super) fn within_one_statement<'a>(rows: impl Iterator<Item = &'a Vec<Value>>) -> usize {
    let (mut cells, mut bytes) = (0, 0);
    let fits = |row: &&Vec<Value>| {
        cells += row.len();
        bytes += row.iter().map(Value::size).sum::<usize>();
        cells <= 30_000 && bytes <= 2 << 20
    };
    rows.take(1_000).take_while(fits).count().max(1)
}

impl Bulk<'_> {
    /// Every column's position and quoted name.
    pub(super) fn names(&self, dialect: &dyn Dialect) -> Vec<(usize, String)> {
        self.columns.iter().map(|column| dialect.quote(&column.name)).enumerate().collect()
    }

    /// Joins what `word` makes of each column that finds a row (`on`), or of each other one.
    pub(super) fn join(&self, dialect: &dyn Dialect, on: bool, word: impl Fn(usize, &str) -> String) -> Vec<String> {
        let names = self.names(dialect);
        names.iter().filter(|(at, _)| self.on.contains(at) == on).map(|(at, name)| word(*at, name)).collect()
    }

    pub(super) fn insert_into(&self, dialect: &dyn Dialect) -> String {
        let names: Vec<_> = self.names(dialect).into_iter().map(|(_, name)| name).collect();
        format!("INSERT INTO {} ({}) ", self.table.sql, names.join(", "))
    }

    /// PostgreSQL's and SQLite's ending for an upsert.
    pub(super) fn on_conflict(&self, dialect: &dyn Dialect) -> String {
        let on = self.join(dialect, true, |_, name| name.into()).join(", ");
        match self.join(dialect, false, |_, name| format!("{name} = EXCLUDED.{name}")).join(", ") {
            _ if self.mode != Mode::Upsert => String::new(),
            set if set.is_empty() => format!(" ON CONFLICT ({on}) DO NOTHING"),
            set => format!(" ON CONFLICT ({on}) DO UPDATE SET {set}"),
        }
    }

    /// `(?, ?), (?, ?)`.
    pub(super) fn values(&self, to: &mut Statement, convert: impl Fn(&Statement, &Column, &Value) -> Value) {
        to.each(self.rows, ", ", |to, row| {
            let cells = self.columns.iter().zip(row);
            to.push("(").each(cells, ", ", |to, (column, value)| _ = to.bind(convert(to, column, value))).push(")");
        });
    }
}
