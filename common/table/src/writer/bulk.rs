//! The rows of one statement that writes, and the role of each of their fields.

use crate::{Table, dialect};
use stride_base::Engine;
use stride_base::keys::Bounds;
use stride_db::RowRef;
use stride_model::layout::{Column, Filling};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It finds the row.
    Finds,
    /// It must be what the row has already.
    Pinned,
    Written,
}

/// A column, and where its value stands in each row.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub column: &'a Column,
    pub at: usize,
    pub role: Role,
}

/// What is known or asked of the rows that an update meets. Only PostgreSQL uses it.
#[derive(Clone, Copy, Default)]
pub struct Limits<'a> {
    /// Bounds that all the rows lie in, on the column that finds them.
    pub within: Option<&'a Bounds>,
    /// It passes over the rows that have been written since this [`horizon`](crate::horizon).
    pub older_than: Option<i64>,
}

/// Rows for one statement.
#[derive(Clone, Copy)]
pub(crate) struct Bulk<'a> {
    pub(crate) engine: Engine,
    pub table: &'a Table,
    pub fields: &'a [Field<'a>],
    pub rows: &'a [RowRef<'a>],
    pub limits: Limits<'a>,
    /// The zone of users' SQL, while the session has another.
    pub users_zone: Option<&'a str>,
}

impl Field<'_> {
    /// Whether an update sets it.
    pub fn is_assigned(&self) -> bool {
        self.role != Role::Finds && self.column.filling != Some(Filling::Counter { is_fixed: true })
    }
}

impl<'a> Bulk<'a> {
    /// A field's column, quoted.
    pub fn name(&self, field: usize) -> String {
        self.engine.quote(&self.fields[field].column.name)
    }

    pub fn finding(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|field| self.fields[*field].role == Role::Finds)
    }

    pub fn assigned(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|field| self.fields[*field].is_assigned())
    }

    pub fn assignments(&self, assign: impl Fn(&str, usize) -> String) -> String {
        self.assigned().map(|field| assign(&self.name(field), field)).collect::<Vec<_>>().join(", ")
    }

    /// The condition that joins `v` to the table, which the statement calls `table`.
    pub(crate) fn matching(&self, table: &str) -> String {
        let equal = |field| dialect::of(self.engine).field_test(self, table, field, true);
        self.finding().map(equal).collect::<Vec<_>>().join(" AND ")
    }

    pub(crate) fn table_and_columns(&self) -> String {
        let names: Vec<_> = (0..self.fields.len()).map(|field| self.name(field)).collect();
        format!("{} ({})", self.table.sql(), names.join(", "))
    }

    /// PostgreSQL's and SQLite's ending for an upsert.
    pub fn on_conflict(&self) -> String {
        let on = self.finding().map(|field| self.name(field)).collect::<Vec<_>>().join(", ");
        match self.assignments(|name, _| format!("{name} = EXCLUDED.{name}")) {
            set if set.is_empty() => format!(" ON CONFLICT ({on}) DO NOTHING"),
            set => format!(" ON CONFLICT ({on}) DO UPDATE SET {set}"),
        }
    }

    /// The same rows, in as many parts as they need statements.
    pub(crate) fn batches(self) -> impl Iterator<Item = Self> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let count = dialect::of(rest.engine).batch(&rest).min(rest.rows.len());
            let (rows, later) = rest.rows.split_at(count);
            rest.rows = later;
            (count > 0).then_some(Self { rows, ..rest })
        })
    }
}
