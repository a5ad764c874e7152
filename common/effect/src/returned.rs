//! What users' code returned, set beside what it was given.
//!
//! JSON has fewer types than a database, and some of its readers have fewer digits.

use std::collections::HashSet;
use stride_base::{Kind, Result};
use stride_db::{Rows, Value, ValueRef};
use stride_model::layout::Class;
use stride_table::{Table, whole_number};

/// From here on a float does not hold every integer.
const EXACT_IN_FLOAT: u128 = 1 << 53;

fn long_integers(rows: &Rows) -> impl Iterator<Item = (&String, i128)> {
    let cells = rows.iter().flat_map(|row| rows.columns.iter().zip(row.values()));
    let integers = cells.filter_map(|(name, value)| match value {
        ValueRef::Int(number) => Some((name, i128::from(number))),
        ValueRef::Number(digits) if digits.len() > 15 || digits.contains(['e', 'E']) => {
            Some((name, whole_number(digits)?))
        }
        _ => None,
    });
    integers.filter(|(_, number)| number.unsigned_abs() >= EXACT_IN_FLOAT)
}

/// Whether a float could have given this integer, as its value or as its shortest digits.
fn is_from_float(number: i128) -> bool {
    let float = number as f64;
    float as i128 == number || float.to_string() == number.to_string()
}

/// Refuses the output of code that read long integers as floats, as JavaScript does. One long integer that no float
/// gives shows that the code did not.
pub(crate) fn check_integers(read: &Rows, returned: &Rows) -> Result<()> {
    let Some((column, _)) = long_integers(read).find(|(_, number)| !is_from_float(*number)) else { return Ok(()) };
    let given: HashSet<_> = long_integers(read).map(|(_, number)| number).collect();
    let rounded: HashSet<_> =
        given.iter().filter(|number| !is_from_float(**number)).map(|number| (*number as f64).to_bits()).collect();
    let is_suspect = |number: i128| !given.contains(&number) || rounded.contains(&(number as f64).to_bits());
    let are_floats = long_integers(returned).all(|(_, number)| is_from_float(number));
    match long_integers(returned).find(|(_, number)| is_suspect(*number)).filter(|_| are_floats) {
        None => Ok(()),
        Some((field, _)) => Err(Kind::Permanent
            .error(format!("{field:?} came back rounded: the code reads integers above 2^53 as floats"))
            .help(format!("have `read` give it as text: CAST({column} AS TEXT), or AS CHAR on MySQL"))),
    }
}

/// Gives back the types that JSON lost: bytes, which travel as `\x00ff`, and integers that came back as `1.0`.
pub(crate) fn restore_types(
    returned: &mut Rows,
    read: Option<&Rows>,
    target: Option<&Table>,
    key: &[String],
) -> Result<()> {
    for (at, name) in returned.columns.clone().iter().enumerate() {
        let class = target.and_then(|table| table.find_column(name)).map(|column| column.class);
        let place = read.and_then(|read| read.positions([name])?.pop());
        let given = || read.into_iter().zip(place).flat_map(|(read, place)| read.iter().map(move |row| row.at(place)));
        let is_key = key.iter().any(|key| key.eq_ignore_ascii_case(name));
        let is_integer = class == Some(Class::Integer)
            || (is_key && place.is_some() && given().all(|value| matches!(value, ValueRef::Int(_))));
        // A value that comes back as it went is what it was.
        let (mut texts, mut bytes) = (HashSet::new(), HashSet::new());
        for value in given() {
            match value {
                ValueRef::Text(text) if text.starts_with("\\x") => _ = texts.insert(text),
                ValueRef::Bytes(given) => _ = bytes.insert(given),
                _ => {}
            }
        }
        returned.change(at, |value| {
            Ok(match value {
                ValueRef::Number(digits) if is_integer => whole_number(digits)
                    .map(|number| i64::try_from(number).map_or_else(|_| Value::Number(number.to_string()), Value::Int)),
                ValueRef::Text(text) if text.starts_with("\\x") && !texts.contains(text) => {
                    match Value::from(text).into_bytes() {
                        Value::Bytes(decoded) if class == Some(Class::Bytes) || bytes.contains(&*decoded) => {
                            Some(Value::Bytes(decoded))
                        }
                        _ => None,
                    }
                }
                _ => None,
            })
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(numbers: &str) -> Rows {
        let lines: String = numbers.split(' ').map(|number| format!("{{\"n\": {number}}}\n")).collect();
        stride_db::Returned::from_lines(lines.as_bytes()).unwrap().rows
    }

    #[test]
    fn only_code_that_rounds_long_integers_is_refused() {
        for (read, returned, is_sound) in [
            ("1234567890123456789", "1234567890123456789", true),
            ("1234567890123456789", "1234567890123456800", false),
            ("1234567890123456789", "1.2345678901234568e+18", false),
            ("1234567890123456789", "2469135780246913500", false),
            ("9007199254740992 9007199254740993", "9007199254740992 9007199254740992", false),
            ("9007199254740993 9007199254740994", "9007199254740994 9007199254740995", true),
            ("1234567890123456789 5", "7", true),
            ("1000000000000000000", "2000000000000000000", true),
        ] {
            assert_eq!(check_integers(&rows(read), &rows(returned)).is_ok(), is_sound, "{read} to {returned}");
        }
    }
}
