//! Rows as JSON: the form in which they go to commands and URLs and come back, and in which Stride stores them.

use crate::returned::Draft;
use crate::{Returned, RowRef, Rows, ValueRef};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use stride_base::{Error, Kind, Result, secret};

/// JSON is made in blocks of about this size, so that a pipe can be fed without a second copy of all the rows.
const BLOCK_BYTES: usize = 64 << 10;

/// How bytes are spelt.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// As the text `\x00ff`.
    ForUsers,
    /// As `{"bytes": "00ff"}`, which keeps their type.
    Typed,
}

fn write_value(to: &mut Vec<u8>, value: ValueRef<'_>, spelling: Spelling) -> std::io::Result<()> {
    match value {
        ValueRef::Bool(flag) => Ok(serde_json::to_writer(to, &flag)?),
        ValueRef::Int(number) => Ok(serde_json::to_writer(to, &number)?),
        ValueRef::Number(digits) => to.write_all(digits.as_bytes()),
        ValueRef::Bytes(bytes) if spelling == Spelling::Typed => write!(to, r#"{{"bytes":"{}"}}"#, hex::encode(bytes)),
        other => Ok(serde_json::to_writer(to, &other.text())?),
    }
}

/// Spells the rows of one set.
pub(crate) struct Speller {
    /// Each column's name in quotes, with its colon.
    labels: Vec<String>,
    spelling: Spelling,
}

impl Speller {
    pub fn for_users(rows: &Rows) -> Self {
        let labels = rows.columns.iter().map(|name| format!("{}:", serde_json::Value::from(&**name)));
        Self { labels: labels.collect(), spelling: Spelling::ForUsers }
    }

    pub fn write(&self, to: &mut Vec<u8>, row: RowRef<'_>) {
        to.push(b'{');
        for (position, (label, value)) in self.labels.iter().zip(row.values()).enumerate() {
            to.extend((position > 0).then_some(b','));
            to.extend_from_slice(label.as_bytes());
            write_value(to, value, self.spelling).expect("a vector takes whatever is written to it");
        }
        to.push(b'}');
    }

    /// One object for each row, with `separator` between them.
    fn blocks(self, rows: &Rows, separator: u8) -> impl Iterator<Item = Vec<u8>> {
        let mut rows = rows.iter().enumerate();
        std::iter::from_fn(move || {
            let mut block = Vec::new();
            while block.len() < BLOCK_BYTES
                && let Some((number, row)) = rows.next()
            {
                block.extend((number > 0).then_some(separator));
                self.write(&mut block, row);
            }
            (!block.is_empty()).then_some(block)
        })
    }
}

impl Rows {
    /// JSON Lines, in blocks.
    pub fn json_lines(&self) -> impl Iterator<Item = Vec<u8>> {
        Speller::for_users(self).blocks(self, b'\n').chain((!self.is_empty()).then(|| vec![b'\n']))
    }

    /// What stands between an array's brackets, in blocks.
    pub fn json_items(&self) -> impl Iterator<Item = Vec<u8>> {
        Speller::for_users(self).blocks(self, b',')
    }

    /// The rows for Stride's own use, as in a message.
    pub fn to_typed_array(&self) -> Result<Box<RawValue>> {
        self.check_for_code()?;
        let mut array = vec![b'['];
        Speller { spelling: Spelling::Typed, ..Speller::for_users(self) }
            .blocks(self, b',')
            .for_each(|block| array.extend(block));
        array.push(b']');
        Ok(RawValue::from_string(String::from_utf8(array).map_err(|error| Kind::Failed.error(error))?)?)
    }

    pub fn from_typed_array(array: &RawValue) -> Result<Self> {
        Ok(Returned::read_array(array, Spelling::Typed)?.rows)
    }
}

#[derive(serde::Deserialize)]
struct TypedBytes<'a> {
    bytes: &'a str,
}

/// A string that is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads one JSON value for `take`. An object or an array is kept as its text, for a JSON column.
pub fn read_json<T>(json: &str, take: impl FnOnce(ValueRef<'_>) -> T) -> serde_json::Result<T> {
    Ok(match json.as_bytes().first() {
        Some(b'"') => take(ValueRef::Text(&serde_json::from_str::<Text<'_>>(json)?.0)),
        Some(b'{' | b'[') => take(ValueRef::Text(json)),
        Some(first @ (b't' | b'f')) => take(ValueRef::Bool(*first == b't')),
        Some(b'n') | None => take(ValueRef::Null),
        Some(_) => take(json.parse().map_or(ValueRef::Number(json), ValueRef::Int)),
    })
}

/// Reads one object into a row.
struct Fields<'d, 'r>(&'d mut Draft<'r>, Spelling);

impl<'de> DeserializeSeed<'de> for Fields<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let Self(draft, spelling) = self;
        while let Some((Text(name), raw)) = map.next_entry::<Text<'de>, &RawValue>()? {
            if spelling == Spelling::Typed && raw.get().starts_with('{') {
                let TypedBytes { bytes } = serde_json::from_str(raw.get()).map_err(M::Error::custom)?;
                draft.add(&name, ValueRef::Bytes(&hex::decode(bytes).map_err(M::Error::custom)?));
            } else {
                read_json(raw.get(), |value| draft.add(&name, value)).map_err(M::Error::custom)?;
            }
        }
        Ok(())
    }
}

/// Reads an array's objects, up to the first that is wrong.
struct Items<'r> {
    returned: &'r mut Returned,
    spelling: Spelling,
    wrong: &'r mut Option<Error>,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let Self { returned, spelling, wrong } = self;
        loop {
            let mut draft = returned.draft();
            if items.next_element_seed(Fields(&mut draft, spelling))?.is_none() {
                return Ok(());
            }
            if let Err(error) = draft.finish() {
                *wrong = Some(error);
                return Err(S::Error::custom("a row is wrong"));
            }
        }
    }
}

impl Returned {
    /// A line of a log is quoted, to show where it came from. One that may be a row is not, as it holds users' data.
    fn no_object(&self, line: &[u8], error: &serde_json::Error) -> Error {
        let why = match line.trim_ascii_start().first() {
            Some(b'{') => format!(" ({error})"),
            _ if serde_json::from_slice::<&RawValue>(line).is_ok() => String::new(),
            _ => format!(": {:.200}", secret::mask(String::from_utf8_lossy(line).trim())),
        };
        self.wrong(format!("is not a JSON object{why}")).help("print one object a line, and logs to stderr")
    }

    fn add_object(&mut self, object: &[u8]) -> Result<()> {
        let (mut json, mut draft) = (serde_json::Deserializer::from_slice(object), self.draft());
        match json.deserialize_map(Fields(&mut draft, Spelling::ForUsers)).and_then(|()| json.end()) {
            Ok(()) => draft.finish(),
            Err(error) => {
                draft.abandon();
                Err(self.no_object(object, &error))
            }
        }
    }

    /// Reads one of JSON Lines. It may be blank, have any line ending, and start with a byte order mark.
    pub fn add_line(&mut self, line: &[u8]) -> Result<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        if line.is_empty() { Ok(()) } else { self.add_object(line) }
    }

    /// Reads a line of output that is not written. It may be anything, and counts only if it is a row with `_error`.
    pub fn add_if_refused(&mut self, line: &[u8]) -> Result<()> {
        if line.trim_ascii_end().ends_with(b"}") && line.windows(8).any(|word| word == b"\"_error\"") {
            self.refused.extend(Self::from_lines(line)?.refused);
        }
        Ok(())
    }

    pub fn from_lines(lines: &[u8]) -> Result<Self> {
        let mut returned = Self::default();
        lines.split(|byte| *byte == b'\n').try_for_each(|line| returned.add_line(line)).map(|()| returned)
    }

    pub fn from_array(array: &RawValue) -> Result<Self> {
        Self::read_array(array, Spelling::ForUsers)
    }

    fn read_array(array: &RawValue, spelling: Spelling) -> Result<Self> {
        let (mut returned, mut wrong) = (Self::default(), None);
        let items = Items { returned: &mut returned, spelling, wrong: &mut wrong };
        match serde_json::Deserializer::from_str(array.get()).deserialize_seq(items) {
            Ok(()) => Ok(returned),
            // The parser's own words would quote it.
            Err(_) => Err(wrong.unwrap_or_else(|| returned.wrong("is not a JSON object"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_numbers_and_any_text_survive_the_round_trip() {
        let line =
            "{\"a\":18446744073709551615,\"b\":0.1234567890123456789012,\"c\":\"é\\n\\\"\",\"d\":null,\"e\":true}\n";
        assert_eq!(
            Vec::from_iter(Returned::from_lines(line.as_bytes()).unwrap().rows.json_lines().flatten()),
            line.as_bytes()
        );
    }

    #[test]
    fn line_endings_blank_lines_a_bom_and_field_order_change_nothing() {
        let clean = Returned::from_lines(b"{\"a\":1,\"b\":2}\n{\"a\":3,\"b\":4}\n").unwrap();
        let saved = "\u{feff}{\"a\":1,\"b\":2}\r\n\r\n {\"b\":4,\"_error\":null,\"a\":3}";
        assert_eq!(Returned::from_lines(saved.as_bytes()).unwrap().rows, clean.rows);
    }

    #[test]
    fn an_array_of_many_blocks_keeps_its_rows_and_the_type_of_bytes() {
        let mut rows = Rows::new(vec!["id".into(), "data".into(), "text".into()]);
        (0..5_000).for_each(|id| rows.push([ValueRef::Int(id), ValueRef::Bytes(b"\0"), ValueRef::Text("\\x00")]));
        assert!(rows.json_items().count() > 1);
        assert_eq!(Rows::from_typed_array(&rows.to_typed_array().unwrap()).unwrap(), rows);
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
