//! What differs between the engines, in reading and writing users' tables.

pub(crate) mod mysql;
pub(crate) mod postgres;
pub(crate) mod sqlite;

use crate::form::Form;
use crate::writer::Bulk;
use stride_base::keys::{Bounds, Key};
use stride_base::{Engine, Result};
use stride_db::{RowRef, Rows, Statement};
use stride_model::layout::{Capacity, Class, Column};
use stride_model::param::Param;

/// An engine's queries of its catalogue. Unless they say otherwise, they are given a schema and a table.
pub(crate) struct Catalogue {
    /// The fields of `Relation`, in order. It ends where one of `named` follows.
    pub relations: &'static str,
    /// Given a schema or NULL, and a name: what finds it as it is spelt, by an index, and what finds it in any case.
    pub named: &'static [&'static str],
    /// Name, type, type with its sizes, whether it may be NULL, collation, operators, how it is filled, expression.
    pub columns: &'static str,
    /// In order: index, column, whether unique, whether primary.
    pub indexes: &'static str,
    /// Name, whether an update fires it, whether a delete does, body.
    pub triggers: &'static str,
    /// Two texts that are cheap to read: one changes if the server, the session or the table may be another, and one
    /// if its columns do. It may ask for the schema and the table several times.
    pub glance: &'static str,
}

/// A column of a key, with the name that a statement has for it.
pub(crate) type Named<'a> = (String, &'a Column);

pub(crate) trait Dialect: Sync {
    fn catalogue(&self) -> &'static Catalogue;

    fn class(&self, type_name: &str) -> Class;

    /// `sizes` are the numbers in the type's parentheses.
    fn capacity(&self, type_name: &str, sizes: &[i32]) -> Option<Capacity>;

    /// `expression` in a form that comes back exactly.
    fn readable(&self, expression: &str, _type_name: &str, _collation: Option<&str>) -> (String, Form) {
        (expression.into(), Form::Plain)
    }

    /// Whether the column is safer in a derived table in its readable form, which then sorts as it does.
    fn is_carried_readable(&self, _column: &Column) -> bool {
        false
    }

    /// Binds a part of a key with its column's own type, so that the index is used.
    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str);

    /// `cast` is the type that the server inferred, where it does.
    fn bind_param(&self, to: &mut Statement, param: &Param, cast: Option<&str>);

    /// The test of whether `name` itself is NULL, or is not.
    fn is_null(&self, name: &str, is: bool) -> String {
        format!("{name} IS {}NULL", if is { "" } else { "NOT " })
    }

    fn compare_column(&self, to: &mut Statement, (name, column): &Named<'_>, operator: &str, text: &str) {
        self.bind_key(to.push(format!("{name} {operator} ")), column, text);
    }

    /// Whether `(a, b) > (1, 2)` uses an index on these columns, and their own operators.
    fn compares_rows(&self, columns: &[Named<'_>]) -> bool;

    /// Compares several columns with a key, in the order of their index.
    fn compare(&self, to: &mut Statement, columns: &[Named<'_>], operator: &str, key: &Key) {
        let mut parts = columns.iter().zip(&key.0).peekable();
        if columns.len() > 1 && self.compares_rows(columns) {
            to.push("(").each(columns, ", ", |to, (name, _)| _ = to.push(name)).push(format!(") {operator} ("));
            to.each(parts, ", ", |to, ((_, column), text)| self.bind_key(to, column, text)).push(")");
            return;
        }
        while let Some((column, text)) = parts.next() {
            if parts.peek().is_none() {
                self.compare_column(to.push("("), column, operator, text);
            } else {
                self.compare_column(to.push("("), column, operator.trim_end_matches('='), text);
                self.compare_column(to.push(" OR "), column, "=", text);
                to.push(" AND ");
            }
        }
        to.push(")".repeat(columns.len().min(key.0.len())));
    }

    /// Holds the columns within bounds.
    fn between(&self, to: &mut Statement, columns: &[Named<'_>], bounds: &Bounds) {
        self.compare(to, columns, bounds.start_operator(), &bounds.start);
        self.compare(to.push(" AND "), columns, "<=", &bounds.end);
    }

    /// Whether `IN` compares the column as `compare_column` does.
    fn can_be_listed(&self, column: &Column) -> bool {
        column.operators.is_none() && column.class != Class::Time
    }

    /// The test of whether a row has one of these keys. There is at least one.
    fn one_of(&self, to: &mut Statement, columns: &[Named<'_>], keys: &[Key]) {
        to.recurs = false;
        to.push("(");
        match (columns, keys) {
            ([(name, column)], _) if self.can_be_listed(column) => {
                to.push(format!("{name} IN (")).each(keys, ", ", |to, key| match key.integer() {
                    Some(id) if column.class == Class::Integer => _ = to.push(id.to_string()),
                    _ => self.bind_key(to, column, &key.0[0]),
                });
                to.push(")");
            }
            (_, [key]) => {
                to.each(columns.iter().zip(&key.0), " AND ", |to, (column, text)| {
                    self.compare_column(to, column, "=", text)
                });
            }
            // In halves, as the engines limit how deep an expression may be.
            _ => _ = to.each(keys.chunks(keys.len().div_ceil(2)), " OR ", |to, half| self.one_of(to, columns, half)),
        }
        to.push(")");
    }

    /// What is selected of a row's identity, for `among` to find the row by.
    fn token(&self, column: &Named<'_>) -> String;

    /// The test of whether a row is among those with these tokens. There is at least one.
    fn among(&self, to: &mut Statement, columns: &[Named<'_>], tokens: &[Key]) {
        to.recurs = false;
        let is_row = columns.len() > 1;
        let (open, close) = if is_row { ("(", ")") } else { ("", "") };
        to.push("(").each(columns, ", ", |to, column| _ = to.push(self.token(column))).push(") IN (");
        to.push(if is_row && to.engine == Engine::Sqlite { "VALUES " } else { "" });
        // Written out, since a statement takes only so many parameters. They are integers, or `x` and hexadecimal digits.
        let literal = |token: &String| if token.starts_with('x') { format!("'{token}'") } else { token.clone() };
        let tuple = |key: &Key| format!("{open}{}{close}", key.0.iter().map(literal).collect::<Vec<_>>().join(", "));
        to.each(tokens, ", ", |to, key| _ = to.push(tuple(key))).push(")");
    }

    /// How many of the rows go into one statement. One always does.
    fn batch(&self, bulk: &Bulk<'_>) -> usize {
        within_one_statement(bulk.rows.iter().copied())
    }

    /// The rows as a table `v`, with their fields as c0, c1, … and, if asked for, their positions as `n`.
    fn given(&self, to: &mut Statement, bulk: &Bulk<'_>, is_numbered: bool) -> Result<()>;

    /// Compares a field of `v` with its column in `table`, by `=` or else by whether they differ, NULL included.
    fn field_test(&self, bulk: &Bulk<'_>, table: &str, field: usize, is_equality: bool) -> String;

    /// With `updates`, a row that is there already is updated. MySQL is never asked for that.
    fn insert(&self, to: &mut Statement, bulk: &Bulk<'_>, updates: bool) -> Result<()>;

    fn update(&self, to: &mut Statement, bulk: &Bulk<'_>) -> Result<()>;

    /// The tables that a plan reads whole for want of an index.
    fn scans(&self, plan: &Rows) -> Vec<String>;
}

pub(crate) fn of(engine: Engine) -> &'static dyn Dialect {
    match engine {
        Engine::Postgres => &postgres::Postgres,
        Engine::MySql => &mysql::MySql,
        Engine::Sqlite => &sqlite::Sqlite,
    }
}

/// The tables that the plan from an EXPLAIN reads whole for want of an index.
pub fn scanned_tables(engine: Engine, plan: &Rows) -> Vec<String> {
    of(engine).scans(plan)
}

/// How many rows fit where each value is a parameter. One always does.
fn within_one_statement<'a>(rows: impl Iterator<Item = RowRef<'a>>) -> usize {
    let (mut cells, mut bytes) = (0, 0);
    let fits = |row: &RowRef<'_>| {
        cells += row.values().len();
        bytes += row.size();
        cells <= 30_000 && bytes <= 2 << 20
    };
    rows.take(1_000).take_while(fits).count().max(1)
}
