//! Keys and their bounds. Keys travel as text, and only the database compares them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// One value for each key column: a string in JSON, or an array of them when the key is composite.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "crate::List")]
pub struct Key(pub Vec<String>);

impl Key {
    /// Stands for all the rows that have a NULL in their key.
    pub const NULL: Self = Self(Vec::new());

    pub fn integer(&self) -> Option<i128> {
        match self.0.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }
}

impl From<i128> for Key {
    fn from(id: i128) -> Self {
        Self(vec![id.to_string()])
    }
}

impl From<crate::List> for Key {
    fn from(list: crate::List) -> Self {
        Self(list.0)
    }
}

impl Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(serializer),
            parts => parts.serialize(serializer),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("NULL") } else { f.write_str(&self.0.join(",")) }
    }
}

/// The keys above `start` (or from it), up to and including `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub start: Key,
    pub start_inclusive: bool,
    pub end: Key,
}

impl Bounds {
    pub fn inclusive(start: Key, end: Key) -> Self {
        Self { start, start_inclusive: true, end }
    }

    pub fn only(key: Key) -> Self {
        Self::inclusive(key.clone(), key)
    }

    pub fn up_to(&self, end: Key) -> Self {
        Self { end, ..self.clone() }
    }

    pub fn after(&self, start: Key) -> Self {
        Self { start, start_inclusive: false, end: self.end.clone() }
    }

    pub fn start_operator(&self) -> &'static str {
        if self.start_inclusive { ">=" } else { ">" }
    }

    /// The first and the last id inside, for an integer key.
    pub fn ids(&self) -> Option<(i128, i128)> {
        Some((self.start.integer()? + i128::from(!self.start_inclusive), self.end.integer()?))
    }
}

/// The rows that a chunk or a piece covers.
#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    Keys(Bounds),
    /// The rows with a NULL in their key, which no bounds hold.
    Nulls,
    /// Work that has no table.
    Whole,
}

/// Bounds as JSON shows them, with nulls where there are none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShownBounds {
    pub start: Option<Key>,
    pub start_inclusive: bool,
    pub end: Option<Key>,
}

impl From<Option<&Bounds>> for ShownBounds {
    fn from(bounds: Option<&Bounds>) -> Self {
        Self {
            start: bounds.map(|bounds| bounds.start.clone()),
            start_inclusive: bounds.is_none_or(|bounds| bounds.start_inclusive),
            end: bounds.map(|bounds| bounds.end.clone()),
        }
    }
}

impl Span {
    pub fn bounds(&self) -> Option<&Bounds> {
        match self {
            Self::Keys(bounds) => Some(bounds),
            Self::Nulls | Self::Whole => None,
        }
    }
}
