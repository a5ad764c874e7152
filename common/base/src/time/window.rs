//! Hours of the day.

use super::{DAY, Millis};
use crate::{Error, Result};
use jiff::civil::Time;
use serde::{Deserialize, Serialize};

/// Daily hours such as `22:00-06:00`. The start is inside and the end is not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Window {
    start: Time,
    end: Time,
}

impl Window {
    pub fn contains(self, time: Time) -> bool {
        if self.start < self.end {
            self.start <= time && time < self.end
        } else {
            self.start <= time || time < self.end
        }
    }

    /// How long after `time` the window next ends.
    pub fn left(self, time: Time) -> Millis {
        (time.duration_until(self.end).as_millis() as Millis).rem_euclid(DAY)
    }
}

impl TryFrom<String> for Window {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        let clock = |part: &str| match part.trim() {
            "24:00" => Some(Time::midnight()),
            part => ["%H:%M", "%H:%M:%S"].iter().find_map(|format| Time::strptime(format, part).ok()),
        };
        text.split_once(['-', '–'])
            .filter(|(start, end)| clock(start) != clock(end) || (end.trim() == "24:00" && start.trim() != "24:00"))
            .and_then(|(start, end)| Some(Self { start: clock(start)?, end: clock(end)? }))
            .ok_or_else(|| Error::usage(format!("cannot read the hours {text:?}"), "write them as \"22:00-06:00\""))
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        let end = if window.end == Time::midnight() { "24:00".into() } else { window.end.to_string() };
        format!("{}-{end}", window.start)
    }
}
