//! A table's key and columns, as a run's plan stores them.

use serde::{Deserialize, Serialize};

/// How a column's values must be bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Integer,
    Decimal,
    Time,
    Bytes,
    #[default]
    Other,
    /// No key can be made of it.
    Unordered,
}

/// What a column holds without rounding or cutting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Capacity {
    DecimalPlaces(i32),
    /// A time, with so many decimal places in its seconds.
    SecondPlaces(i32),
    Days,
    Characters(i32),
    Bits(i32),
    /// A float's digits, in a column that is declared exact.
    FloatDigits,
}

/// What the database puts in a column by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filling {
    /// A rising number, unless one is given. No update can change one that is fixed.
    Counter {
        is_fixed: bool,
    },
    /// The time of the insert, unless one is given.
    TimeOfInsert,
    TimeOfUpdate,
    /// An expression over the columns that are among these words.
    Generated(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub class: Class,
    pub type_name: String,
    pub nullable: bool,
    pub collation: Option<String>,
    /// The schema of its type's operators, quoted, for a PostgreSQL extension that may be off the `search_path`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operators: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Capacity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filling: Option<Filling>,
}

impl Column {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.filling, Some(Filling::Generated(_)))
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.filling, Some(Filling::Counter { .. }))
    }

    /// Whether it holds a moment, which is the same in every zone, and not the reading of some clock.
    pub fn is_moment(&self) -> bool {
        matches!(&*self.type_name, "timestamp" | "timestamp with time zone")
    }
}

/// A job's table and key, as the leader found them. Consumers take it from the run's plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Quoted, with its schema.
    pub table: String,
    pub name: String,
    pub key: Vec<Column>,
    pub unique: bool,
    /// The columns that tell rows apart, if any do.
    pub identity: Vec<Column>,
    /// The other tables, quoted, and their columns that hold the same key.
    pub shared: Vec<(String, Column)>,
    /// Whether the job's own conditions give each shard its rows.
    #[serde(default)]
    pub is_divided_by_job: bool,
    /// Whether row-level security applies to the account.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_secured: bool,
}

impl Layout {
    pub fn has_ids(&self) -> bool {
        matches!(*self.key, [Column { class: Class::Integer, .. }])
    }

    /// The most rows that a span can hold, where its bounds tell.
    pub fn width(&self, span: &stride_base::keys::Span) -> Option<u64> {
        let (first, last) = span.bounds().filter(|_| self.unique && self.has_ids())?.ids()?;
        (last - first + 1).max(0).try_into().ok()
    }

    /// Whether rows of one key always spell it alike. Under a collation, `a` and `A` may be one.
    pub fn spells_keys_alike(&self) -> bool {
        self.unique || self.key.iter().all(|column| column.class == Class::Integer || column.type_name == "uuid")
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key.iter().map(|column| column.name.clone()).collect()
    }
}
