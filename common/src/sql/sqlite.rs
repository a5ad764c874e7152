//! SQLite. It has one writer at a time, so it needs no row locks, and no session can end another.

use super::dialect::Words;
use super::{Bulk, Class, Column, Dialect, Session, Statement, Value};
use crate::job::{Mode, Param};
use crate::rows::Rows;
use crate::{Error, Kind, Result, time};
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, TypeInfo, ValueRef};
use uuid::Uuid;

pub(super) struct Sqlite;

static WORDS: Words = Words {
    quote: '"',
    joins: false,
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    serial: "INTEGER PRIMARY KEY AUTOINCREMENT",
    text: "TEXT",
    bigint_cast: "INTEGER",
    table_options: "",
    for_share: "",
    for_update: "",
    insert_new: ("INSERT", " ON CONFLICT DO NOTHING"),
    tables: "SELECT schema, name, 1, NULL FROM pragma_table_list
        WHERE schema = lower(COALESCE(?, 'main')) AND name = ? COLLATE NOCASE",
    columns: "SELECT c.name, lower(c.type), NOT c.\"notnull\", NULL
        FROM (SELECT ? AS space, ? AS name) t, pragma_table_xinfo(t.name, t.space) c ORDER BY c.cid",
    // An INTEGER PRIMARY KEY is in no list of indexes.
    indexes: "WITH t AS (SELECT ? AS space, ? AS name)
        SELECT '', c.name, 1, 1, c.pk FROM t, pragma_table_xinfo(t.name, t.space) c WHERE c.pk > 0
        UNION ALL SELECT i.name, c.name, i.\"unique\", 0, c.seqno
        FROM t, pragma_index_list(t.name, t.space) i, pragma_index_info(i.name, t.space) c WHERE NOT i.partial
        ORDER BY 1, 5",
    sessions: "",
    is_tagged: "",
    end_session: "SELECT ",
    explain: "EXPLAIN QUERY PLAN ",
    account: "SELECT ''",
};

fn convert(_: &Statement, column: &Column, value: &Value) -> Value {
    match value {
        _ if column.class == Class::Bytes => value.clone().into_bytes(),
        Value::Text(text) if column.class == Class::Decimal && matches!(&**text, "Infinity" | "-Infinity") => {
            Value::Number(text.clone())
        }
        // As text, a column that keeps text keeps every digit, and a numeric one still makes a number of it.
        Value::Number(digits) if column.class != Class::Decimal && !column.type_name.is_empty() => {
            Value::Text(digits.clone())
        }
        _ => value.clone(),
    }
}

impl Dialect for Sqlite {
    fn words(&self) -> &'static Words {
        &WORDS
    }

    fn begin(&self, session: &Session, _: Uuid) -> String {
        if session.writes { "BEGIN IMMEDIATE" } else { "BEGIN" }.into()
    }

    fn class(&self, type_name: &str) -> Class {
        let mentions = |words: &[&str]| words.iter().any(|word| type_name.contains(word));
        match () {
            () if mentions(&["int"]) => Class::Integer,
            () if mentions(&["blob", "binary", "bytea"]) => Class::Bytes,
            () if mentions(&["real", "floa", "doub", "num", "dec"]) => Class::Decimal,
            () => Class::Other,
        }
    }

    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str) {
        to.bind(match (column.class, text.parse()) {
            (Class::Integer | Class::Decimal, Ok(id)) => Value::Int(id),
            (Class::Integer | Class::Decimal, _) if text.parse::<f64>().is_ok() => Value::Number(text.into()),
            (Class::Bytes, _) => Value::from(text).into_bytes(),
            _ => text.into(),
        });
    }

    fn bind_param(&self, to: &mut Statement, param: &Param, _: Option<&str>) {
        to.bind(match param {
            Param::Bool(flag) => Value::Bool(*flag),
            Param::Integer(number) => Value::Int(*number),
            Param::Decimal { decimal } => Value::Number(decimal.clone()),
            // UTC, as CURRENT_TIMESTAMP writes it.
            Param::Moment(at) => time::utc(*at).format("%F %T%.f").to_string().into(),
            Param::Date(date) => date.to_string().into(),
            Param::Text(text) => text.into(),
            Param::Null => Value::Null,
        });
    }

    fn write(&self, to: &mut Statement, bulk: &Bulk<'_>) {
        to.recurs = bulk.rows.len().is_multiple_of(1_000);
        if bulk.mode != Mode::Update {
            bulk.values(to.push(bulk.insert_into(self)).push("VALUES "), convert);
            to.push(bulk.on_conflict(self));
            return;
        }
        let set = bulk.join(self, false, |at, name| format!("{name} = v.column{}", at + 1)).join(", ");
        let on = bulk.join(self, true, |at, name| format!("t.{name} = v.column{}", at + 1)).join(" AND ");
        bulk.values(to.push(format!("UPDATE {} AS t SET {set} FROM (VALUES ", bulk.table.sql)), convert);
        to.push(format!(") AS v WHERE {on}"));
    }

    fn scans(&self, plan: &Rows) -> Vec<String> {
        let steps: Vec<_> = plan.values.iter().filter_map(|row| row.last()?.text()).collect();
        let stored = |name: &&str| {
            let computed = ["MATERIALIZE", "CO-ROUTINE"].map(|how| format!("{how} {name}"));
            let made_here = steps.iter().any(|step| computed.iter().any(|made| made == step));
            !(made_here || name.contains("CONSTANT ROW") || name.contains("VIRTUAL TABLE") || name.starts_with('('))
        };
        // An automatic index is built anew, from the whole table, for each statement.
        let scanned = steps.iter().filter_map(|step| {
            step.strip_prefix("SCAN ").or_else(|| Some(step.strip_prefix("SEARCH ")?.split_once(" USING AUTOMATIC")?.0))
        });
        scanned.filter(stored).map(String::from).collect()
    }
}

pub(super) fn decode(row: &SqliteRow, at: usize) -> Result<Value> {
    let raw = row.try_get_raw(at)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INTEGER" => Value::Int(row.try_get_unchecked(at)?),
        "REAL" => Value::float(row.try_get_unchecked::<f64, _>(at)?),
        "BLOB" => Value::Bytes(row.try_get_unchecked(at)?),
        _ => Value::Text(row.try_get_unchecked(at)?),
    })
}

pub(super) fn classify(error: &dyn sqlx::error::DatabaseError) -> Error {
    let message = error.message();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let kind = match error.code().and_then(|code| code.parse::<u32>().ok()).unwrap_or(0) & 0xff {
        5 | 6 => Kind::Contention,
        8 => Kind::Denied,
        14 => Kind::Unreachable,
        _ if error.is_unique_violation() || says(&["already exists"]) => Kind::Duplicate,
        18..=20 => Kind::Data,
        _ if says(&["integer overflow", "malformed JSON"]) => Kind::Data,
        _ if says(&["no such table", "no such column", "has no column"]) => Kind::Missing,
        _ if says(&["too many SQL variables"]) => Kind::TooLarge,
        _ => Kind::Failed,
    };
    kind.error(message)
}
