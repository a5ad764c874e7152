//! Lengths of time.

use super::Millis;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A length of time above zero, such as `500ms` or `30d`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub Duration);

impl Period {
    pub const fn from_millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub fn millis(self) -> Millis {
        self.0.as_millis() as Millis
    }
}

impl TryFrom<String> for Period {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        // Lower case first: `5M` means minutes to people, and months to the parser.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(length) if (Duration::from_millis(1)..=LONGEST).contains(&length) => Ok(Self(length)),
            _ => Err(Error::usage(
                format!("{text:?} is not a duration between 1ms and 100 years"),
                "write a number and a unit, as in \"500ms\", \"10s\", \"5m\", \"2h\" or \"30d\"",
            )),
        }
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}
