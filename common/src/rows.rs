//! A chunk's rows, and their form as JSON Lines.

use crate::keys::Key;
use crate::sql::Value;
use crate::{Kind, Result};
use serde::de::{DeserializeSeed, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;

pub const MAX_ROW_BYTES: usize = 8 << 20;
pub const MAX_CHUNK_BYTES: usize = 64 << 20;

/// The field by which a handler says that it could not do a row.
const ERROR_FIELD: &str = "_error";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub columns: Vec<String>,
    pub values: Vec<Vec<Value>>,
}

/// Rows as a handler returned them.
#[derive(Debug, Default)]
pub struct Returned {
    pub rows: Rows,
    /// Each row that carried `_error`, with that error.
    pub refused: Vec<(Rows, String)>,
}

impl Rows {
    /// Where each of `names` stands, if all of them are here.
    pub fn positions<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<Vec<usize>> {
        let position = |name: &String| {
            let exact = self.columns.iter().position(|column| column == name);
            exact.or_else(|| self.columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
        };
        names.into_iter().map(position).collect()
    }

    /// The key at `positions`, unless a part of it is NULL.
    pub fn key(row: &[Value], positions: &[usize]) -> Option<Key> {
        positions.iter().map(|at| row.get(*at)?.text().map(Cow::into_owned)).collect::<Option<_>>().map(Key)
    }

    /// Each row's values in the named columns, if there are such columns.
    pub fn keys(&self, names: &[String]) -> Option<Vec<Option<Key>>> {
        let positions = self.positions(names)?;
        Some(self.values.iter().map(|row| Self::key(row, &positions)).collect())
    }

    /// The rows whose values in the named columns pass `keep`. A column that is absent counts as NULL.
    pub fn filtered(&self, names: &[String], keep: impl Fn(&Option<Key>) -> bool) -> Self {
        let keys = self.keys(names).unwrap_or_else(|| vec![None; self.values.len()]);
        let values = self.values.iter().zip(keys).filter(|(_, key)| keep(key)).map(|(row, _)| row.clone()).collect();
        Self { columns: self.columns.clone(), values }
    }

    pub fn append(&mut self, other: &Self) -> Result<()> {
        match other.positions(&self.columns).filter(|positions| positions.len() == other.columns.len()) {
            _ if other.values.is_empty() => {}
            _ if self.values.is_empty() => self.clone_from(other),
            Some(at) => {
                self.values.extend(other.values.iter().map(|row| at.iter().map(|at| row[*at].clone()).collect()))
            }
            None => return Err(Kind::Failed.error("the returned rows do not all have the same fields")),
        }
        Ok(())
    }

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

    pub fn to_array(&self) -> Result<Box<RawValue>> {
        let mut array = vec![b'['];
        self.write(&mut array, b',')?;
        array.push(b']');
        Ok(serde_json::from_slice(&array)?)
    }
}

/// Reads one object into a row. Field names are matched in place, since nearly every row repeats the first one's.
struct Fields<'a>(&'a [String]);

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
            let value = Value::from_json(raw).map_err(M::Error::custom)?;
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

impl Returned {
    /// Reads JSON Lines, with any line ending, blank lines and a byte order mark.
    pub fn from_lines(lines: &[u8]) -> Result<Self> {
        let lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines);
        Self::read(lines.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()))
    }

    pub fn from_array(array: &RawValue) -> Result<Self> {
        let rows: Vec<&RawValue> = serde_json::from_str(array.get())?;
        Self::read(rows.iter().map(|row| row.get().as_bytes()))
    }

    fn read<'a>(objects: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut returned = Self::default();
        for (number, text) in (1..).zip(objects) {
            let wrong = |why: &dyn std::fmt::Display| {
                let start: String = String::from_utf8_lossy(&text[..text.len().min(200)]).trim().into();
                Kind::Failed.error(format!("returned row {number} {why}: {start}"))
            };
            if text.len() > MAX_ROW_BYTES {
                return Err(wrong(&"is over the limit of 8 MiB"));
            }
            let mut json = serde_json::Deserializer::from_slice(text);
            let read = Fields(&returned.rows.columns).deserialize(&mut json).and_then(|row| json.end().map(|()| row));
            let Object { known, other, error } = read.map_err(|error| {
                wrong(&format!("is not a JSON object ({error})")).help("print one object a line, and logs to stderr")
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
