//! MySQL and MariaDB.

use super::dialect::{Words, within_one_statement};
use super::statement::SessionZone;
use super::{Bulk, Class, Column, Dialect, Session, Statement, Value};
use crate::job::{Mode, Param};
use crate::keys::Key;
use crate::rows::Rows;
use crate::{Error, Kind, Result, time};
use chrono::{DateTime, NaiveDateTime};
use sqlx::mysql::types::MySqlTime;
use sqlx::mysql::{MySqlDatabaseError, MySqlRow};
use sqlx::{Column as _, Row, Type, TypeInfo, ValueRef};
use std::time::Duration;
use uuid::Uuid;

pub(super) struct MySql;

static WORDS: Words = Words {
    quote: '`',
    joins: false,
    now: "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
    serial: "BIGINT AUTO_INCREMENT PRIMARY KEY",
    text: "LONGTEXT",
    bigint_cast: "SIGNED",
    table_options: " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin",
    for_share: " LOCK IN SHARE MODE",
    for_update: " FOR UPDATE",
    insert_new: ("INSERT IGNORE", ""),
    tables: "SELECT t.table_schema, t.table_name, COALESCE(e.transactions, 'YES') = 'YES', t.table_rows
        FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
        WHERE t.table_schema = COALESCE(?, DATABASE()) AND LOWER(t.table_name) = LOWER(?)",
    columns: "SELECT column_name, data_type, is_nullable = 'YES', collation_name FROM information_schema.columns
        WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position",
    indexes: "SELECT index_name, IF(sub_part IS NULL, column_name, NULL), non_unique = 0, index_name = 'PRIMARY'
        FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND index_type = 'BTREE'
        ORDER BY index_name, seq_in_index",
    // Other sessions' statements may hold any bytes, and MySQL's `information_schema.processlist` fails on those.
    sessions: "SET SESSION character_set_results = binary; SHOW PROCESSLIST",
    // A session's tags are named locks, which any session of the same account can see without a privilege.
    is_tagged: "IS_USED_LOCK(CONCAT(?, id)) IS NOT NULL AND IS_USED_LOCK(CONCAT(?, id)) IS NULL",
    end_session: "KILL CONNECTION ",
    explain: "EXPLAIN FORMAT=TRADITIONAL ",
    account: "SELECT CONCAT(QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', 1)), '@', \
        QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))",
};

/// A string would be compared with a DECIMAL, or multiplied, as a float.
fn bind_decimal(to: &mut Statement, digits: &str) {
    let scale = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(30));
    to.push("CAST(").bind(digits).push(format!(" AS DECIMAL(65, {scale}))"));
}

fn clock_text(clock: NaiveDateTime) -> Value {
    Value::Text(clock.format("%F %T%.6f").to_string())
}

/// A value in the form that its column takes without loss. Only an integer column gets an integer: a prepared
/// statement remembers that a parameter was one, and would make 7 of a later "007".
fn convert(to: &Statement, column: &Column, value: &Value) -> Value {
    let bits = |number: u64| Value::Bytes(number.to_be_bytes().into());
    match (column.class, &*column.type_name, value) {
        (_, "json", Value::Bool(flag)) => flag.to_string().into(),
        (_, _, Value::Bool(flag)) => convert(to, column, &Value::Int((*flag).into())),
        (Class::Integer, _, Value::Text(text)) => text.parse().map_or_else(|_| value.clone(), Value::Int),
        (Class::Integer, ..) => value.clone(),
        (_, "bit", Value::Int(number)) => bits(number.cast_unsigned()),
        (_, "bit", Value::Number(digits)) => digits.parse().map_or_else(|_| value.clone(), bits),
        (_, _, Value::Int(number)) => number.to_string().into(),
        (Class::Bytes, ..) => value.clone().into_bytes(),
        (Class::Time, _, Value::Text(text)) => match DateTime::parse_from_rfc3339(text) {
            Ok(moment) => clock_text(to.zone.clock(moment.to_utc())),
            Err(_) => Value::Text(text.replacen('T', " ", 1)),
        },
        // The shortest digits of the greatest FLOAT are out of its range.
        (_, "float", Value::Number(digits)) => match digits.parse::<f32>() {
            Ok(number) if number.is_finite() => Value::float(f64::from(number)),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

/// A column of the derived table, in the form in which the target's index can look it up.
fn lookup(at: usize, column: &Column, rows: &[Vec<Value>]) -> String {
    let integers = || rows.iter().all(|row| row[at].text().is_some_and(|text| text.parse::<i64>().is_ok()));
    match (column.class, &column.collation) {
        (Class::Integer, _) if !integers() => format!("CAST(v.c{at} AS DECIMAL(65, 0))"),
        (Class::Decimal, _) => {
            let scale = |digits: &str| match digits.contains(['e', 'E']) {
                true => 30,
                false => digits.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(30)),
            };
            let scale = rows.iter().filter_map(|row| Some(scale(&row[at].text()?))).max().unwrap_or(0);
            format!("CAST(v.c{at} AS DECIMAL(65, {scale}))")
        }
        (Class::Bytes, _) => format!("CAST(v.c{at} AS BINARY)"),
        (_, Some(collation)) => {
            let charset = collation.split('_').next().unwrap_or_default();
            format!("CONVERT(v.c{at} USING {charset}) COLLATE {collation}")
        }
        _ => format!("v.c{at}"),
    }
}

impl Dialect for MySql {
    fn words(&self) -> &'static Words {
        &WORDS
    }

    fn begin(&self, session: &Session, id: Uuid) -> String {
        let seconds = |length: Duration| length.as_millis().div_ceil(1_000).max(1);
        let (lock, idle) = (seconds(session.lock_timeout), seconds(session.idle_timeout));
        let (zone, offset) = (session.zone.name(), session.offset());
        let zone = match zone {
            "UTC" => "'+00:00'".into(),
            zone => format!("IF(CONVERT_TZ('2000-01-01', '+00:00', '{zone}') IS NULL, '{offset}', '{zone}')"),
        };
        // An XA transaction refuses COMMIT and DDL, even from inside a procedure.
        let start = session.tag.map_or("START TRANSACTION".into(), |tag| {
            let locks = tag.names().map(|name| format!("GET_LOCK(CONCAT('{name}', CONNECTION_ID()), 0)"));
            format!("DO {}; XA START '{id}'", locks.join(", "))
        });
        format!(
            "SET SESSION innodb_lock_wait_timeout = {lock}, lock_wait_timeout = {lock}, wait_timeout = {idle}, \
             time_zone = {zone}; {start}; SELECT CONNECTION_ID(), @@time_zone"
        )
    }

    fn end(&self, session: &Session, id: Uuid, commit: bool) -> String {
        let end = match (session.tag, commit) {
            (None, true) => "COMMIT".into(),
            (None, false) => "ROLLBACK".into(),
            (Some(_), true) => format!("XA END '{id}'; XA COMMIT '{id}' ONE PHASE; DO RELEASE_ALL_LOCKS()"),
            (Some(_), false) => format!("XA END '{id}'; XA ROLLBACK '{id}'; DO RELEASE_ALL_LOCKS()"),
        };
        format!("{end}; SET SESSION wait_timeout = DEFAULT")
    }

    fn class(&self, type_name: &str) -> Class {
        match type_name {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => Class::Integer,
            "decimal" => Class::Decimal,
            "date" | "datetime" | "timestamp" => Class::Time,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Class::Bytes,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Class::Other,
            "time" | "double" | "uuid" | "inet4" | "inet6" => Class::Other,
            // An ENUM sorts by its place but compares as text, and a FLOAT never equals its own digits.
            _ => Class::Unordered,
        }
    }

    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str) {
        match (column.class, convert(to, column, &text.into())) {
            (Class::Integer | Class::Decimal, Value::Text(digits)) => bind_decimal(to, &digits),
            (_, value) => _ = to.bind(value),
        }
    }

    fn bind_param(&self, to: &mut Statement, param: &Param, _: Option<&str>) {
        match param {
            // The space makes it another prepared statement than where the parameter is text; see `convert`.
            Param::Bool(flag) => to.bind(i64::from(*flag)).push(" "),
            Param::Integer(number) => to.bind(*number).push(" "),
            Param::Decimal { decimal } => {
                bind_decimal(to, decimal);
                to
            }
            Param::Moment(at) => {
                let clock = clock_text(to.zone.clock(time::utc(*at)));
                to.push("CAST(").bind(clock).push(if at % 1_000 == 0 { " AS DATETIME)" } else { " AS DATETIME(3))" })
            }
            Param::Date(date) => to.push("CAST(").bind(date.to_string()).push(" AS DATE)"),
            Param::Text(text) => to.bind(text),
            Param::Null => to.bind(Value::Null),
        };
    }

    /// Spelt out, since a row comparison does not use the index.
    fn compare(&self, to: &mut Statement, columns: &[(String, &Column)], operator: &str, key: &Key) {
        let mut parts = columns.iter().zip(&key.0).peekable();
        while let Some(((name, column), text)) = parts.next() {
            if parts.peek().is_none() {
                to.push(format!("({name} {operator} ")).bind_key(column, text);
            } else {
                to.push(format!("({name} {} ", operator.trim_end_matches('='))).bind_key(column, text);
                to.push(format!(" OR {name} = ")).bind_key(column, text).push(" AND ");
            }
        }
        to.push(")".repeat(columns.len().min(key.0.len())));
    }

    /// A derived table gives a parameter a short type, so a row with a long value goes alone, without one.
    fn batch(&self, rows: &[Vec<Value>]) -> usize {
        within_one_statement(rows.iter().take_while(|row| row.iter().all(|value| value.size() < 16_000)))
    }

    fn write(&self, to: &mut Statement, bulk: &Bulk<'_>) {
        to.recurs = bulk.rows.len().is_multiple_of(1_000);
        if bulk.mode != Mode::Update {
            bulk.values(to.push(bulk.insert_into(self)).push("VALUES "), convert);
            if bulk.mode == Mode::Upsert {
                let keys_only = bulk.on.len() == bulk.columns.len();
                let set = bulk.join(self, keys_only, |_, name| format!("{name} = VALUES({name})"));
                to.push(" ON DUPLICATE KEY UPDATE ").push(set.join(", "));
            }
            return;
        }
        if let [row] = bulk.rows {
            let (on, set): (Vec<_>, Vec<_>) = bulk.names(self).into_iter().partition(|(at, _)| bulk.on.contains(at));
            to.push(format!("UPDATE {} SET ", bulk.table.sql)).each(set, ", ", |to, (at, name)| {
                let value = convert(to, bulk.columns[at], &row[at]);
                to.push(name).push(" = ").bind(value);
            });
            to.push(" WHERE ").each(on, " AND ", |to, (at, name)| {
                let text = if let Value::Bool(flag) = row[at] { Value::Int(flag.into()) } else { row[at].clone() };
                to.push(name).push(" = ").bind_key(bulk.columns[at], &text.text().unwrap_or_default());
            });
            return;
        }
        to.push("UPDATE (").each(bulk.rows.iter().enumerate(), " UNION ALL ", |to, (number, row)| {
            to.push("SELECT ").each(bulk.columns.iter().zip(row).enumerate(), ", ", |to, (at, (column, value))| {
                match &*column.type_name {
                    // Beside a NULL, the derived table would hold digits, which these read in another way.
                    "bit" | "year" => to.push("CAST(").bind(value.clone()).push(" AS UNSIGNED)"),
                    _ => to.bind(convert(to, column, value)),
                };
                if number == 0 {
                    to.push(format!(" AS c{at}"));
                }
            });
        });
        let on = bulk.join(self, true, |at, name| format!("t.{name} = {}", lookup(at, bulk.columns[at], bulk.rows)));
        let set = bulk.join(self, false, |at, name| format!("t.{name} = v.c{at}"));
        to.push(format!(") AS v STRAIGHT_JOIN {} AS t ON {} SET {}", bulk.table.sql, on.join(" AND "), set.join(", ")));
    }

    fn scans(&self, plan: &Rows) -> Vec<String> {
        let names = ["select_type", "table", "type", "possible_keys"].map(String::from);
        let Some(at) = plan.positions(&names) else { return Vec::new() };
        let scanned = |row: &Vec<Value>| {
            let whole = matches!(&*row[at[2]].text()?, "ALL" | "index") && row[at[3]] == Value::Null;
            let table = row[at[1]].text()?;
            (whole && row[at[0]].text()? != "INSERT" && !table.starts_with('<')).then(|| table.into_owned())
        };
        plan.values.iter().filter_map(scanned).collect()
    }
}

/// Words a date or a time from the wire, where it is a length and up to eleven bytes. Zero dates are kept.
fn temporal(wire: &[u8], type_name: &str, zone: SessionZone) -> String {
    let byte = |at: usize| wire.get(at).copied().unwrap_or(0);
    let date = format!("{:04}-{:02}-{:02}", u16::from_le_bytes([byte(1), byte(2)]), byte(3), byte(4));
    if type_name == "DATE" {
        return date;
    }
    let micros = u32::from_le_bytes([8, 9, 10, 11].map(byte));
    let fraction = if micros == 0 { String::new() } else { format!(".{micros:06}") };
    let clock = format!("{date}T{:02}:{:02}:{:02}{fraction}", byte(5), byte(6), byte(7));
    let offset = clock.parse().ok().filter(|_| type_name == "TIMESTAMP").and_then(|clock| zone.offset(clock));
    offset.map_or(clock.clone(), |offset| format!("{clock}{offset}"))
}

pub(super) fn decode(row: &MySqlRow, at: usize, zone: SessionZone) -> Result<Value> {
    let raw = row.try_get_raw(at)?;
    let info = row.column(at).type_info();
    let name = info.name();
    // The driver calls a zero date NULL, though it has bytes.
    if matches!(name, "DATE" | "DATETIME" | "TIMESTAMP") {
        let wire = <&[u8] as sqlx::Decode<sqlx::MySql>>::decode(raw);
        return Ok(wire.map_or(Value::Null, |wire| Value::Text(temporal(wire, name, zone))));
    }
    if raw.is_null() {
        return Ok(Value::Null);
    }
    let unsigned = name.ends_with("UNSIGNED") || (name == "BOOLEAN" && <u8 as Type<sqlx::MySql>>::compatible(info));
    Ok(match name {
        _ if unsigned || matches!(name, "BIT" | "YEAR") => {
            let number: u64 = row.try_get_unchecked(at)?;
            i64::try_from(number).map_or_else(|_| Value::Number(number.to_string()), Value::Int)
        }
        _ if name.ends_with("INT") || name == "BOOLEAN" => Value::Int(row.try_get_unchecked(at)?),
        "FLOAT" => Value::float(row.try_get_unchecked::<f32, _>(at)?),
        "DOUBLE" => Value::float(row.try_get_unchecked::<f64, _>(at)?),
        "TIME" => {
            let time = row.try_get_unchecked::<MySqlTime, _>(at)?.to_string();
            let (hours, rest) = time.trim_start_matches('-').split_once(':').unwrap_or_default();
            Value::Text(format!("{}{hours:0>2}:{rest}", if time.starts_with('-') { "-" } else { "" }))
        }
        "DECIMAL" | "JSON" | "SET" | "ENUM" => Value::Text(row.try_get_unchecked(at)?),
        _ if <str as Type<sqlx::MySql>>::compatible(info) => Value::Text(row.try_get_unchecked(at)?),
        _ => Value::Bytes(row.try_get_unchecked(at)?),
    })
}

pub(super) fn classify(error: &MySqlDatabaseError) -> Error {
    let kind = match error.number() {
        1020 | 1040 | 1203 | 1205 | 1213 | 1226 | 1613 | 1614 => Kind::Contention,
        1053 | 1152 | 1158..=1161 | 1317 | 1927 | 4031 => Kind::Unreachable,
        1969 | 3024 => Kind::Timeout,
        1050 | 1060 | 1061 | 1062 => Kind::Duplicate,
        1054 | 1094 | 1146 => Kind::Missing,
        1044 | 1095 | 1142 | 1143 | 1227 => Kind::Denied,
        1153 | 1390 => Kind::TooLarge,
        1265 | 1364 | 1366 | 1644 | 3819 => Kind::Data,
        1399 => Kind::Permanent,
        _ if error.code().is_some_and(|state| matches!(state.get(..2), Some("21" | "22" | "23" | "45"))) => Kind::Data,
        _ => Kind::Failed,
    };
    let worded = kind.error(format!("{} (error {})", error.message(), error.number()));
    if kind == Kind::Permanent {
        worded.help("the SQL, or a procedure that it calls, commits or runs DDL")
    } else {
        worded
    }
}
