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

    pub fn view(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Bool(flag) => ValueRef::Bool(*flag),
            Self::Int(number) => ValueRef::Int(*number),
            Self::Number(digits) => ValueRef::Number(digits),
            Self::Text(text) => ValueRef::Text(text),
            Self::Bytes(bytes) => ValueRef::Bytes(bytes),
        }
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.view().text()
    }

    /// Turns the text form of bytes back into bytes.
    pub fn into_bytes(self) -> Self {
        let decoded = if let Self::Text(text) = &self { text.strip_prefix("\\x").map(hex::decode) } else { None };
        decoded.and_then(Result::ok).map_or(self, Self::Bytes)
    }
}

/// A [`Value`] that stays where it is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueRef<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl<'a> ValueRef<'a> {
    /// The value as a key spells it. Bytes are `\x` and hexadecimal digits.
    pub fn text(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(flag) => flag.to_string().into(),
            Self::Int(number) => number.to_string().into(),
            Self::Number(text) | Self::Text(text) => text.into(),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
        })
    }

    pub fn is_null(self) -> bool {
        self == Self::Null
    }

    /// What it counts for towards a limit in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Number(text) | Self::Text(text) => text.len() + 8,
            Self::Bytes(bytes) => bytes.len() + 8,
            _ => 8,
        }
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Bool(flag) => Self::Bool(flag),
            ValueRef::Int(number) => Self::Int(number),
            ValueRef::Number(digits) => Self::Number(digits.into()),
            ValueRef::Text(text) => Self::Text(text.into()),
            ValueRef::Bytes(bytes) => Self::Bytes(bytes.into()),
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
