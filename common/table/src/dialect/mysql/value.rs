//! Values in the forms that MySQL's columns take without loss.

use super::{character_set, time};
use crate::fit::Decimal;
use crate::writer::Bulk;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use stride_db::{Statement, Value, ValueRef};
use stride_model::layout::{Class, Column};

/// A derived table gives a parameter a short type.
const LONGEST_IN_DERIVED: usize = 16_000;
const MOST_PLACES: i64 = 30;
/// MySQL's own limit on a document's nesting.
const DEEPEST_JSON: usize = 100;

fn places(digits: &str) -> i64 {
    let written = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
    let places =
        if digits.contains(['e', 'E']) { Decimal::parse(digits).map_or(0, |number| number.places()) } else { written };
    places.clamp(0, MOST_PLACES)
}

/// A string would be compared with a DECIMAL, or multiplied, as a float.
pub(super) fn bind_decimal(to: &mut Statement, digits: &str) {
    to.push("CAST(").bind(digits).push(format!(" AS DECIMAL(65, {}))", places(digits)));
}

/// The numbers in a JSON document that MySQL's parser would round to a float, each with its path.
fn long_numbers(json: &RawValue, path: String, depth: usize, found: &mut Vec<(String, String)>) {
    let text = json.get();
    match text.as_bytes()[0] {
        _ if depth > DEEPEST_JSON => {}
        b'{' => {
            for (name, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).unwrap_or_default() {
                long_numbers(value, format!("{path}.{}", serde_json::Value::from(name)), depth + 1, found);
            }
        }
        b'[' => {
            for (at, value) in serde_json::from_str::<Vec<&RawValue>>(text).unwrap_or_default().into_iter().enumerate()
            {
                long_numbers(value, format!("{path}[{at}]"), depth + 1, found);
            }
        }
        b'-' | b'0'..=b'9'
            if text.parse::<i64>().is_err() && text.parse::<u64>().is_err() && !Decimal::survives_float(text) =>
        {
            found.push((path, text.into()));
        }
        _ => {}
    }
}

fn long_numbers_in(column: &Column, value: ValueRef<'_>) -> Vec<(String, String)> {
    let mut found = Vec::new();
    if let ("json", ValueRef::Text(text) | ValueRef::Number(text)) = (&*column.type_name, value)
        && text.split(|c: char| !c.is_ascii_digit() && c != '.').any(|digits| digits.len() > 15)
        && let Ok(json) = serde_json::from_str(text)
    {
        long_numbers(json, "$".into(), 0, &mut found);
    }
    found
}

/// Whether the value would not survive a derived table, so that its row needs a statement of its own.
pub(super) fn goes_alone(column: &Column, value: ValueRef<'_>) -> bool {
    value.size() >= LONGEST_IN_DERIVED || !long_numbers_in(column, value).is_empty()
}

/// The number for a BIT or a YEAR column. Text of ones and zeros is PostgreSQL's bit string.
pub(super) fn number(column: &Column, value: ValueRef<'_>) -> Value {
    let bits = match value {
        _ if column.type_name != "bit" => None,
        ValueRef::Text(text) => u64::from_str_radix(text, 2).ok(),
        ValueRef::Bytes(bytes) if bytes.len() <= 8 => {
            Some(bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
        }
        _ => None,
    };
    bits.map_or_else(|| value.into(), |bits| Value::Number(bits.to_string()))
}

/// Only an integer column gets an integer: a prepared statement remembers that a parameter was one, and would make
/// 7 of a later "007".
fn convert(column: &Column, value: ValueRef<'_>) -> Value {
    match (column.class, &*column.type_name, value) {
        (_, "json", ValueRef::Bool(flag)) => flag.to_string().into(),
        (_, _, ValueRef::Bool(flag)) => convert(column, ValueRef::Int(flag.into())),
        (Class::Integer, _, ValueRef::Text(text)) => text.parse().map_or_else(|_| value.into(), Value::Int),
        (Class::Integer, ..) | (_, "year", ValueRef::Int(_)) => value.into(),
        (_, "bit", _) => {
            let bits = number(column, value).text().and_then(|digits| digits.parse::<u64>().ok());
            bits.map_or_else(|| value.into(), |bits| Value::Bytes(bits.to_be_bytes().into()))
        }
        (Class::Bytes, _, ValueRef::Text(text)) => Value::Bytes(text.into()),
        (_, _, ValueRef::Int(number)) => number.to_string().into(),
        // The shortest digits of the greatest FLOAT are out of its range.
        (_, "float", ValueRef::Number(digits)) if column.capacity.is_none() => match digits.parse::<f32>() {
            Ok(number) if number.is_finite() => Value::float(f64::from(number)),
            _ => value.into(),
        },
        _ => value.into(),
    }
}

/// `users_zone` is given while the session has another.
pub(super) fn bind_value(to: &mut Statement, column: &Column, value: ValueRef<'_>, users_zone: Option<&str>) {
    if let (Class::Time, ValueRef::Text(text)) = (column.class, value) {
        return time::bind(to, column, text, users_zone);
    }
    let numbers = long_numbers_in(column, value);
    if numbers.is_empty() {
        to.bind(convert(column, value));
        return;
    }
    to.push("JSON_REPLACE(").bind(value);
    for (path, digits) in numbers {
        bind_decimal(to.push(", ").bind(path).push(", "), &digits);
    }
    to.push(")");
}

/// A field of the derived table, in the form in which the target's index can look it up.
pub(super) fn lookup(bulk: &Bulk<'_>, field: usize) -> String {
    let (column, at) = (bulk.fields[field].column, bulk.fields[field].at);
    let texts = || bulk.rows.iter().filter_map(|row| row.at(at).text());
    match (column.class, &column.collation) {
        (Class::Integer, _) if texts().any(|text| text.parse::<i64>().is_err()) => {
            format!("CAST(v.c{field} AS DECIMAL(65, 0))")
        }
        (Class::Decimal, _) => {
            format!("CAST(v.c{field} AS DECIMAL(65, {}))", texts().map(|digits| places(&digits)).max().unwrap_or(0))
        }
        (Class::Bytes, _) => format!("CAST(v.c{field} AS BINARY)"),
        (_, Some(collation)) => format!("CONVERT(v.c{field} USING {}) COLLATE {collation}", character_set(collation)),
        _ => format!("v.c{field}"),
    }
}
