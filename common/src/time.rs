//! Times, durations, zones and daily windows as people write them.

use crate::error::suggest;
use crate::{Error, Result};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Milliseconds since 1970, as the store keeps time.
pub type Millis = i64;

const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

pub fn now() -> Millis {
    Utc::now().timestamp_millis()
}

pub fn utc(at: Millis) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(at).unwrap_or_default()
}

pub fn rfc3339(at: Millis) -> String {
    rfc3339_in(at, Tz::UTC)
}

pub fn rfc3339_in(at: Millis, zone: Tz) -> String {
    utc(at).with_timezone(&zone).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

pub fn local(at: Millis, zone: Tz) -> NaiveDateTime {
    utc(at).with_timezone(&zone).naive_local()
}

/// The first moment at which the clocks of `zone` show `time`, or have jumped past it.
pub fn first_moment(time: NaiveDateTime, zone: Tz) -> Option<Millis> {
    if let Some(moment) = zone.from_local_datetime(&time).earliest() {
        return Some(moment.timestamp_millis());
    }
    let minute = time - TimeDelta::milliseconds(time.and_utc().timestamp_millis().rem_euclid(60_000));
    (1..=2 * 24 * 60)
        .find_map(|n| zone.from_local_datetime(&(minute + TimeDelta::minutes(n))).earliest())
        .map(|moment| moment.timestamp_millis())
}

/// Reads a date with the year first, the only order that is not ambiguous.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    let year_first = text.trim().bytes().take_while(u8::is_ascii_digit).count() == 4;
    NaiveDate::parse_from_str(&text.trim().replace(['/', '.'], "-"), "%Y-%m-%d").ok().filter(|_| year_first)
}

/// Reads a time. One that names no offset is in `zone`; a date alone is its midnight.
pub fn parse_time(text: &str, zone: Tz) -> Result<Millis> {
    let read = || {
        let upper = text.trim().to_uppercase();
        let (date, clock) = upper.split_once(['T', ' ']).unwrap_or((&upper, "00:00"));
        let full = format!("{} {}", parse_date(date)?, clock.replace(' ', "").replace("UTC", "Z"));
        ["%F %H:%M:%S%.f", "%F %H:%M"].into_iter().find_map(|format| {
            match DateTime::parse_from_str(&full, &format!("{format}%#z")) {
                Ok(time) => Some(time.timestamp_millis()),
                Err(_) => first_moment(NaiveDateTime::parse_from_str(&full, format).ok()?, zone),
            }
        })
    };
    read().ok_or_else(|| {
        Error::usage(
            format!("cannot read the time {text:?}"),
            "write the year first, as in 2027-01-31T02:00:00Z, 2027-01-31 02:00 or 2027-01-31",
        )
    })
}

pub fn parse_zone(name: &str) -> Result<Tz> {
    let zones = &chrono_tz::TZ_VARIANTS;
    let in_any_case = || zones.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(name.trim()));
    name.parse().ok().or_else(in_any_case).ok_or_else(|| {
        Error::usage(format!("unknown time zone {name:?}"), suggest(name, zones.iter().map(|zone| zone.name())))
    })
}

/// An IANA zone, in any letter case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub Tz);

impl TryFrom<String> for Zone {
    type Error = Error;
    fn try_from(name: String) -> Result<Self> {
        parse_zone(&name).map(Self)
    }
}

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

/// Daily hours such as `22:00-06:00`. The start is inside and the end is not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Window {
    start: NaiveTime,
    end: NaiveTime,
}

impl Window {
    pub fn contains(self, time: NaiveTime) -> bool {
        if self.start < self.end {
            self.start <= time && time < self.end
        } else {
            self.start <= time || time < self.end
        }
    }

    /// How long after `time` the window next ends.
    pub fn left(self, time: NaiveTime) -> Millis {
        (self.end - time).num_milliseconds().rem_euclid(86_400_000)
    }
}

impl TryFrom<String> for Window {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        let clock = |part: &str| match part.trim() {
            "24:00" => Some(NaiveTime::MIN),
            part => ["%H:%M", "%H:%M:%S"].iter().find_map(|format| NaiveTime::parse_from_str(part, format).ok()),
        };
        text.split_once(['-', '–'])
            .filter(|(start, end)| start.trim() != end.trim())
            .and_then(|(start, end)| Some(Self { start: clock(start)?, end: clock(end)? }))
            .ok_or_else(|| Error::usage(format!("cannot read the hours {text:?}"), "write them as \"22:00-06:00\""))
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        let end = if window.end == NaiveTime::MIN { "24:00".into() } else { window.end.to_string() };
        format!("{}-{end}", window.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_of_a_time_is_the_same_moment() {
        for text in [
            "2027-01-31T02:00:00Z",
            "2027-01-31t02:00:00z",
            "2027-01-31 10:00",
            " 2027/1/31 10:00:00 ",
            "2027-01-31 03:00:00 +01:00",
            "2027-01-31 02:00:00.000+00",
            "2027-01-31 02:00 UTC",
        ] {
            assert_eq!(rfc3339(parse_time(text, Tz::Asia__Shanghai).unwrap()), "2027-01-31T02:00:00Z", "{text}");
        }
    }

    #[test]
    fn a_date_whose_order_is_ambiguous_is_refused() {
        for text in ["01/02/2027", "01-02-27", "tomorrow", ""] {
            assert!(parse_time(text, Tz::UTC).unwrap_err().to_string().contains("year first"), "{text}");
        }
    }

    #[test]
    fn a_mistyped_zone_suggests_the_nearest() {
        assert_eq!(parse_zone("asia/shanghai").unwrap(), Tz::Asia__Shanghai);
        assert!(parse_zone("Asia/Shangai").unwrap_err().to_string().contains("Asia/Shanghai"));
        assert!(parse_zone("Berlin").unwrap_err().to_string().contains("Europe/Berlin"));
    }

    #[test]
    fn capital_m_is_minutes() {
        assert_eq!(Period::try_from("5M".to_string()).unwrap().millis(), 300_000);
    }

    #[test]
    fn a_window_may_cross_midnight() {
        let window = Window::try_from("22:00-06:00".to_string()).unwrap();
        let inside = |hour| window.contains(NaiveTime::from_hms_opt(hour, 0, 0).unwrap());
        assert_eq!([21, 22, 0, 5, 6].map(inside), [false, true, true, true, false]);
    }
}
