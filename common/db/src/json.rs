//! Rows as JSON: the form in which they go to users' code, and come back.

use crate::{Rows, Value};
use serde::de::{DeserializeSeed, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use stride_base::{Kind, Result, secret};

/// The field by which a handler says that it could not do a row.
const ERROR_FIELD: &str = "_error";

/// Rows as a handler returned them.
#[derive(Debug, Default)]
pub struct Returned {
    pub rows: Rows,
    /// Each row that carried `_error`, with that error.
    pub refused: Vec<(Rows, String)>,
}

impl Rows {
    /// One JSON object for each row, with `separator` between them.
    fn write(&self, to: &mut Vec<u8>, separator: u8) -> Result<()> {
        if self.columns.iter().any(|column| column == ERROR_FIELD) {
            let message = format!("`read` returns a column named {ERROR_FIELD}, which marks a row that failed");
            return Err(Kind::Permanent.error(message).help("rename it with AS"));
        }
        let names: Vec<_> = self.columns.iter().map(serde_json::to_vec).collect::<Result<_, _>>()?;
        for (number, row) in self.values.iter().enumerate() {
            to.extend((number > 0).then_some(separator));
            to.push(b'{');
            for (position, (name, value)) in names.iter().zip(row).enumerate() {
                to.extend((position > 0).then_some(b','));
                to.extend_from_slice(name);
                to.push(b':');
                value.write_json(to)?;
            }
            to.push(b'}');
        }
        Ok(())
    }

    pub fn to_lines(&self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        self.write(&mut lines, b'\n')?;
        lines.extend((!lines.is_empty()).then_some(b'\n'));
        Ok(lines)
    }

    /// The rows for Stride's own use, as in a message. Bytes keep their type, as `{"bytes": "00ff"}`.
    pub fn to_typed_array(&self) -> Result<Box<RawValue>> {
        let typed = |value: &Value| match value {
            Value::Bytes(bytes) => Value::Number(format!(r#"{{"bytes":"{}"}}"#, hex::encode(bytes))),
            other => other.clone(),
        };
        let values = self.values.iter().map(|row| row.iter().map(typed).collect()).collect();
        Self { columns: self.columns.clone(), values }.to_array()
    }

    pub fn from_typed_array(array: &RawValue) -> Result<Self> {
        let typed: ReadValue = |raw| match raw.get().starts_with('{') {
            true => {
                let Bytes { bytes } = serde_json::from_str(raw.get())?;
                hex::decode(bytes).map(Value::Bytes).map_err(serde_json::Error::custom)
            }
            false => Value::from_json(raw),
        };
        Ok(Returned::read_array(array, typed)?.rows)
    }

    pub fn to_array(&self) -> Result<Box<RawValue>> {
        let mut array = vec![b'['];
        self.write(&mut array, b',')?;
        array.push(b']');
        Ok(serde_json::from_slice(&array)?)
    }
}

/// Reads one object into a row. Field names are matched in place, since nearly every row repeats the first one's.
struct Fields<'a>(&'a [String], ReadValue);

type ReadValue = fn(&RawValue) -> serde_json::Result<Value>;

#[derive(serde::Deserialize)]
struct Bytes<'a> {
    bytes: &'a str,
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct Object {
    known: Vec<Option<Value>>,
    other: Vec<(String, Value)>,
    error: Option<String>,
}

impl<'de> DeserializeSeed<'de> for Fields<'_> {
    type Value = Object;
    fn deserialize<D: serde::Deserializer<'de>>(self, from: D) -> Result<Object, D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Object;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Object, M::Error> {
        const MAX_COLUMNS: usize = 4_096;
        let mut object = Object { known: vec![None; self.0.len()], ..Object::default() };
        while let Some((Name(name), raw)) = map.next_entry::<Name<'de>, &RawValue>()? {
            let value = self.1(raw).map_err(M::Error::custom)?;
            let repeated = match self.0.iter().position(|column| *column == name) {
                Some(at) => object.known[at].replace(value).is_some(),
                None if name == ERROR_FIELD => {
                    object.error = value.text().map(Cow::into_owned);
                    false
                }
                None if object.other.len() == MAX_COLUMNS => return Err(M::Error::custom("it has too many fields")),
                None => {
                    let repeated = object.other.iter().any(|(other, _)| *other == name);
                    object.other.push((name.to_string(), value));
                    repeated
                }
            };
            if repeated {
                return Err(M::Error::custom(format!("the field {name:?} is repeated")));
            }
        }
        Ok(object)
    }
}

/// A line of a log is quoted, to show where it came from. One that may be a row is not, as it holds users' data.
fn why_not(line: &[u8], error: &serde_json::Error) -> String {
    match line.trim_ascii_start().first() {
        Some(b'{') => format!(" ({error})"),
        _ if serde_json::from_slice::<&RawValue>(line).is_ok() => String::new(),
        _ => format!(": {:.200}", secret::mask(String::from_utf8_lossy(line).trim())),
    }
}

impl Returned {
    /// Reads JSON Lines, with any line ending, blank lines and a byte order mark.
    pub fn from_lines(lines: &[u8]) -> Result<Self> {
        let lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines);
        Self::read(lines.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()), Value::from_json)
    }

    pub fn from_array(array: &RawValue) -> Result<Self> {
        Self::read_array(array, Value::from_json)
    }

    fn read_array(array: &RawValue, read_value: ReadValue) -> Result<Self> {
        let rows: Vec<&RawValue> = serde_json::from_str(array.get())?;
        Self::read(rows.iter().map(|row| row.get().as_bytes()), read_value)
    }

    fn read<'a>(objects: impl Iterator<Item = &'a [u8]>, read_value: ReadValue) -> Result<Self> {
        let mut returned = Self::default();
        for (number, text) in (1..).zip(objects) {
            let wrong = |why: &dyn std::fmt::Display| Kind::Failed.error(format!("returned row {number} {why}"));
            let mut json = serde_json::Deserializer::from_slice(text);
            let read = Fields(&returned.rows.columns, read_value)
                .deserialize(&mut json)
                .and_then(|row| json.end().map(|()| row));
            let Object { known, other, error } = read.map_err(|error| {
                wrong(&format!("is not a JSON object{}", why_not(text, &error)))
                    .help("print one object a line, and logs to stderr")
            })?;
            if let Some(error) = error {
                let known = returned.rows.columns.iter().cloned().zip(known).filter_map(|(name, v)| Some((name, v?)));
                let (columns, values) = known.chain(other).unzip();
                returned.refused.push((Rows { columns, values: vec![values] }, error));
            } else if returned.rows.values.is_empty() {
                let (columns, values) = other.into_iter().unzip();
                returned.rows = Rows { columns, values: vec![values] };
            } else {
                let values = known.into_iter().collect::<Option<_>>().filter(|_| other.is_empty());
                returned.rows.values.push(values.ok_or_else(|| {
                    wrong(&"has other fields than the first").help("give every row the same fields; null is NULL")
                })?);
            }
        }
        Ok(returned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_numbers_and_any_text_survive_the_round_trip() {
        let line =
            "{\"a\":18446744073709551615,\"b\":0.1234567890123456789012,\"c\":\"é\\n\\\"\",\"d\":null,\"e\":true}\n";
        assert_eq!(Returned::from_lines(line.as_bytes()).unwrap().rows.to_lines().unwrap(), line.as_bytes());
    }

    #[test]
    fn line_endings_blank_lines_a_bom_and_field_order_change_nothing() {
        let clean = Returned::from_lines(b"{\"a\":1,\"b\":2}\n{\"a\":3,\"b\":4}\n").unwrap();
        let saved = "\u{feff}{\"a\":1,\"b\":2}\r\n\r\n {\"b\":4,\"_error\":null,\"a\":3}";
        assert_eq!(Returned::from_lines(saved.as_bytes()).unwrap().rows, clean.rows);
    }

    #[test]
    fn what_is_not_a_row_is_named() {
        for (output, cause) in [
            ("hello", "row 1 is not a JSON object"),
            ("[1]", "row 1 is not a JSON object"),
            ("{\"a\":1} x", "row 1 is not a JSON object"),
            ("{\"a\":1,\"a\":2}", "repeated"),
            ("{\"a\":1}\n{\"b\":1}", "row 2 has other fields"),
        ] {
            assert!(Returned::from_lines(output.as_bytes()).unwrap_err().to_string().contains(cause), "{output}");
        }
    }
}
