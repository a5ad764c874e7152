//! What a column's values are, whichever engine holds them. An archive goes by this to keep them, and to compare them.

mod array;
mod comparing;
mod reading;

pub use array::{array_elements, array_text};
pub use reading::utc_reading;

use crate::form::has_offset;
use serde::{Deserialize, Serialize};
use stride_base::Engine;
use stride_db::{Value, ValueRef};
use stride_model::layout::{Class, Column};

/// Archived files name these, so none may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueType {
    Bool,
    Int32,
    Int64,
    Unsigned64,
    Decimal {
        digits: i32,
        places: i32,
    },
    /// A decimal whose values each have their own number of places.
    AnyDecimal,
    Float32,
    Float64,
    Date,
    /// The reading of some clock.
    Clock,
    Moment,
    TimeOfDay,
    /// MySQL's TIME, which may be negative, or longer than a day.
    Duration,
    Uuid,
    Json,
    Bytes,
    /// Text, and any type that is kept as its text.
    Text,
    /// Text in a SQLite column that turns digits into a number.
    TextOrNumber,
    /// A PostgreSQL array.
    List(Box<ValueType>),
}

/// The numbers in a declared type's parentheses.
pub(crate) fn sizes(declared: &str) -> Vec<i32> {
    let sizes = declared.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(sizes, _)| sizes);
    sizes.split(',').map_while(|size| size.trim().parse().ok()).collect()
}

impl ValueType {
    pub(crate) fn of(engine: Engine, column: &Column, declared: &str) -> Self {
        match engine {
            Engine::Postgres => Self::of_postgres(&column.type_name, declared),
            Engine::MySql => Self::of_mysql(column, declared),
            Engine::Sqlite => Self::of_sqlite(&column.type_name),
        }
    }

    fn decimal(declared: &str) -> Self {
        match sizes(declared)[..] {
            [digits, places] if (0..=digits).contains(&places) => Self::Decimal { digits, places },
            _ => Self::AnyDecimal,
        }
    }

    fn of_postgres(type_name: &str, declared: &str) -> Self {
        match type_name {
            "boolean" => Self::Bool,
            "smallint" | "integer" => Self::Int32,
            "bigint" => Self::Int64,
            "numeric" => Self::decimal(declared),
            "real" => Self::Float32,
            "double precision" => Self::Float64,
            "date" => Self::Date,
            "timestamp without time zone" => Self::Clock,
            "timestamp with time zone" => Self::Moment,
            "time without time zone" => Self::TimeOfDay,
            "uuid" => Self::Uuid,
            "json" | "jsonb" => Self::Json,
            "bytea" => Self::Bytes,
            "boolean[]"
            | "smallint[]"
            | "integer[]"
            | "bigint[]"
            | "numeric[]"
            | "real[]"
            | "double precision[]"
            | "uuid[]"
            | "text[]"
            | "character varying[]" => Self::List(Self::of_postgres(type_name.trim_end_matches("[]"), declared).into()),
            _ => Self::Text,
        }
    }

    fn of_mysql(column: &Column, declared: &str) -> Self {
        match (&*column.type_name, declared.contains("unsigned")) {
            ("bigint", true) | ("bit", _) => Self::Unsigned64,
            ("bigint", false) | ("int", true) => Self::Int64,
            ("tinyint" | "smallint" | "mediumint" | "int" | "year", _) => Self::Int32,
            ("decimal", _) => Self::decimal(declared),
            ("float", _) => Self::Float32,
            ("double", _) => Self::Float64,
            ("date", _) => Self::Date,
            ("datetime", _) => Self::Clock,
            ("timestamp", _) => Self::Moment,
            ("time", _) => Self::Duration,
            ("uuid", _) => Self::Uuid,
            ("json", _) => Self::Json,
            _ if column.class == Class::Bytes => Self::Bytes,
            _ => Self::Text,
        }
    }

    /// By the rules of its affinity, in their order.
    fn of_sqlite(type_name: &str) -> Self {
        let mentions = |words: &[&str]| words.iter().any(|word| type_name.contains(word));
        match () {
            () if mentions(&["int", "bool"]) => Self::Int64,
            () if mentions(&["char", "clob", "text"]) || ["", "any"].contains(&type_name) => Self::Text,
            () if mentions(&["blob", "binary", "bytea"]) => Self::Bytes,
            () if mentions(&["real", "floa", "doub", "num", "dec", "money"]) => Self::Float64,
            () => Self::TextOrNumber,
        }
    }

    /// Whether a value that was read from such a column is of this type. In SQLite, any column may hold anything.
    pub fn has(&self, value: ValueRef<'_>) -> bool {
        match (self, value) {
            (_, ValueRef::Null) | (Self::Bytes, ValueRef::Bytes(_)) => true,
            (Self::Bytes, _) | (_, ValueRef::Bytes(_)) => false,
            (Self::Int64, value) => matches!(value, ValueRef::Int(_)),
            (Self::Text, value) => matches!(value, ValueRef::Text(_)),
            (Self::Float64, ValueRef::Int(number)) => number as f64 as i128 == i128::from(number),
            (Self::Float64, ValueRef::Text(text)) => ["Infinity", "-Infinity", "NaN"].contains(&text),
            _ => true,
        }
    }

    /// The form in which a value of this type goes into a column, if that is another. A column that has no zone holds
    /// a moment as its reading in UTC.
    pub fn adapted(&self, value: ValueRef<'_>, engine: Engine, to: &Column) -> Option<Value> {
        match value {
            ValueRef::Text(text) if to.class == Class::Time && to.is_moment() != has_offset(text) => {
                let offset = if to.is_moment() { "+00:00" } else { "" };
                utc_reading(text).map(|reading| format!("{reading}{offset}").into())
            }
            ValueRef::Bool(flag) if engine != Engine::Postgres => Some(Value::Int(flag.into())),
            // SQLite would make a float of it.
            ValueRef::Number(digits) if *self == Self::Unsigned64 && engine == Engine::Sqlite => Some(digits.into()),
            // As text, MySQL's BIT would take its digits for bits.
            ValueRef::Text(digits) if *self == Self::Unsigned64 && engine != Engine::Sqlite => {
                Some(digits.parse().map_or_else(|_| Value::Number(digits.into()), Value::Int))
            }
            _ => None,
        }
    }
}
