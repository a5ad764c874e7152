//! Values on their way to and from a database. None passes through a float unless it is one.

use serde::Serialize;
use serde_json::value::RawValue;
use std::borrow::Cow;
use stride_base::Result;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// A JSON number that is no `i64`, digit for digit.
    Number(String),
    /// Text, and every type that travels as text: decimals, times, UUIDs, JSON, enums, arrays.
    Text(String),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::Text(serde_json::to_string(value)?))
    }

    pub fn float<F: std::fmt::Debug + Into<f64> + Copy>(number: F) -> Self {
        let text = format!("{number:?}");
        if number.into().is_finite() { Self::Number(text) } else { Self::Text(text.replace("inf", "Infinity")) }
    }

    /// The value as a key spells it. Bytes are `\x` and hexadecimal digits.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(flag) => flag.to_string().into(),
            Self::Int(number) => number.to_string().into(),
            Self::Number(text) | Self::Text(text) => text.into(),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
        })
    }

    /// Turns the text form of bytes back into bytes.
    pub fn into_bytes(self) -> Self {
        let decoded = if let Self::Text(text) = &self { text.strip_prefix("\\x").map(hex::decode) } else { None };
        decoded.and_then(Result::ok).map_or(self, Self::Bytes)
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Number(text) | Self::Text(text) => text.len() + 8,
            Self::Bytes(bytes) => bytes.len() + 8,
            _ => 8,
        }
    }

    /// Reads one JSON value. An object or an array is kept as its text, for a JSON column.
    pub fn from_json(raw: &RawValue) -> serde_json::Result<Self> {
        let text = raw.get();
        Ok(match text.as_bytes().first() {
            Some(b'"') => Self::Text(serde_json::from_str(text)?),
            Some(b'{' | b'[') => Self::Text(text.into()),
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'n') | None => Self::Null,
            Some(_) => text.parse().map_or_else(|_| Self::Number(text.into()), Self::Int),
        })
    }

    pub(crate) fn write_json(&self, to: &mut Vec<u8>) -> serde_json::Result<()> {
        match self {
            Self::Bool(flag) => serde_json::to_writer(to, flag),
            Self::Int(number) => serde_json::to_writer(to, number),
            Self::Number(digits) => {
                to.extend_from_slice(digits.as_bytes());
                Ok(())
            }
            other => serde_json::to_writer(to, &other.text()),
        }
    }
}

/// A number that is no integer keeps its digits.
impl Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(flag) => flag.serialize(to),
            Self::Int(number) => number.serialize(to),
            Self::Number(digits) => {
                RawValue::from_string(digits.clone()).map_err(serde::ser::Error::custom)?.serialize(to)
            }
            other => other.text().serialize(to),
        }
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<uuid::Uuid> for Value {
    fn from(uuid: uuid::Uuid) -> Self {
        Self::Text(uuid.to_string())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The arguments of one of Stride's own statements.
#[macro_export]
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::Value::from($value)),*] };
}
