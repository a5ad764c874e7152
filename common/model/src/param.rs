//! A job's parameters. Numbers are kept as they were written, never as floats.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::time::{self, Millis};
use stride_base::{Error, Result};

pub type Params = BTreeMap<String, Param>;

pub(crate) const BUILT_IN: [&str; 8] = [
    "run.id",
    "run.scheduled_at",
    "run.date",
    "run.since",
    "shard.item",
    "shard.parameter",
    "part.source",
    "part.table",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a parameter must be a string, a number, a time, true or false")]
pub enum Param {
    Bool(bool),
    Integer(i64),
    Text(String),
    Decimal {
        decimal: String,
    },
    #[serde(skip)]
    Moment(Millis),
    /// A moment at which one window ends and the next begins.
    #[serde(skip)]
    Edge(Millis),
    #[serde(skip)]
    Date(Date),
    #[serde(skip)]
    Null,
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(Error::usage(format!("{name:?} cannot name a parameter"), "use letters, digits and `_`"))
}

impl Param {
    /// Reads `--param name=text` as the kind that the file gives it, or else by its spelling.
    pub fn parse(name: &str, text: &str, declared: Option<&Self>) -> Result<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        let numeric = [whole, fraction].iter().all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()));
        let number = || text.parse().map_or_else(|_| Self::Decimal { decimal: text.into() }, Self::Integer);
        let wrong =
            |kind| Error::usage(format!("the parameter {name} is {kind}, and {text:?} is not"), "check --param");
        match declared {
            Some(Self::Bool(_)) => text.to_lowercase().parse().map(Self::Bool).map_err(|_| wrong("true or false")),
            Some(Self::Integer(_) | Self::Decimal { .. }) if numeric => Ok(number()),
            Some(Self::Integer(_) | Self::Decimal { .. }) => Err(wrong("a number such as 12 or 0.5")),
            None if numeric && (whole == "0" || !whole.starts_with('0')) => Ok(number()),
            _ => Ok(Self::Text(text.into())),
        }
    }

    /// The parameter as a handler sees it.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Bool(flag) => (*flag).into(),
            Self::Integer(number) => (*number).into(),
            Self::Text(text) | Self::Decimal { decimal: text } => text.as_str().into(),
            Self::Moment(at) | Self::Edge(at) => time::rfc3339(*at).into(),
            Self::Date(date) => date.to_string().into(),
            Self::Null => serde_json::Value::Null,
        }
    }
}
