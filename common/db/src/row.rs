//! A row of one of Stride's own queries, read from left to right or by name. A value that is absent or unfit is an error.

use crate::Value;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::sync::Arc;
use stride_base::{Error, Kind, Result};

#[derive(Clone, Debug)]
pub struct Row {
    names: Arc<[String]>,
    values: Vec<Value>,
    /// That of the next value to be read.
    position: usize,
}

impl Row {
    pub fn new(values: Vec<Value>) -> Self {
        Self::named(Arc::default(), values)
    }

    pub(crate) fn named(names: Arc<[String]>, values: Vec<Value>) -> Self {
        Self { names, values, position: 0 }
    }

    /// Moves to the column of this name, which is then read once.
    pub fn column(&mut self, name: &str) -> Result<&mut Self> {
        let mut positions = (self.position..self.names.len()).chain(0..self.names.len());
        let missing = || Kind::Failed.error(format!("one of Stride's own queries has no column {name}"));
        self.position = positions.find(|at| self.names[*at] == name).ok_or_else(missing)?;
        Ok(self)
    }

    fn unfit(&self, why: &str) -> Error {
        Kind::Failed.error(format!("column {} of one of Stride's own queries {why}", self.position))
    }

    fn next(&mut self) -> Result<Value> {
        let value = self.values.get_mut(self.position).map(|value| std::mem::replace(value, Value::Null));
        self.position += 1;
        value.ok_or_else(|| self.unfit("is missing"))
    }

    pub fn maybe_text(&mut self) -> Result<Option<String>> {
        Ok(match self.next()? {
            Value::Text(text) => Some(text),
            // MySQL's catalogue calls some of its text binary.
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            other => other.text().map(Cow::into_owned),
        })
    }

    pub fn maybe_int(&mut self) -> Result<Option<i64>> {
        match self.next()? {
            Value::Null => Ok(None),
            Value::Int(number) => Ok(Some(number)),
            Value::Bool(flag) => Ok(Some(flag.into())),
            // PostgreSQL's booleans, where a statement was written out.
            Value::Text(text) if text == "t" || text == "f" => Ok(Some((text == "t").into())),
            other => {
                other.text().and_then(|text| text.parse().ok()).map(Some).ok_or_else(|| self.unfit("is no integer"))
            }
        }
    }

    pub fn text(&mut self) -> Result<String> {
        self.maybe_text()?.ok_or_else(|| self.unfit("is NULL"))
    }

    pub fn int(&mut self) -> Result<i64> {
        self.maybe_int()?.ok_or_else(|| self.unfit("is NULL"))
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.int()? != 0)
    }

    /// NULL reads as JSON's `null`.
    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(self.maybe_text()?.as_deref().unwrap_or("null"))?)
    }

    pub fn maybe_parse<T: std::str::FromStr>(&mut self) -> Result<Option<T>> {
        let unknown = |text: &str| Kind::Failed.error(format!("the database holds the unknown value {text:?}"));
        self.maybe_text()?.map(|text| text.parse().map_err(|_| unknown(&text))).transpose()
    }

    pub fn parse<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.maybe_parse()?.ok_or_else(|| self.unfit("is NULL"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_missing_null_or_no_number_is_not_read_as_zero() {
        let mut row = Row::new(vec![Value::Int(7), Value::Null, "x".into()]);
        assert_eq!(row.int().unwrap(), 7);
        for why in ["column 2 of one of Stride's own queries is NULL", "is no integer", "is missing"] {
            assert!(row.int().unwrap_err().message.contains(why), "{why}");
        }
    }
}
