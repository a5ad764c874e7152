//! Calendars: the days and hours on which a job does not fire.

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeSet;
use stride_base::List;
use stride_base::time::{self, Millis, Window};
use stride_base::{Error, Result};

/// The most days in one range of dates.
const LONGEST_RANGE: usize = 3_660;

/// When not to fire.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Calendar {
    /// Days off, such as `2027-01-01`, or ranges such as `2027-02-06..2027-02-12`.
    #[serde(deserialize_with = "dates")]
    #[schemars(with = "List")]
    dates: BTreeSet<Date>,
    /// Days off in every week, such as `Sat`.
    #[serde(deserialize_with = "weekdays")]
    #[schemars(with = "List")]
    weekdays: Vec<String>,
    /// Days off in every year, as `MM-DD`.
    #[serde(deserialize_with = "annual")]
    #[schemars(with = "List")]
    annual: BTreeSet<String>,
    /// Hours off on every day, such as `09:00-17:00`.
    #[serde(deserialize_with = "hours")]
    #[schemars(with = "List")]
    hours: Vec<Window>,
    /// Working days, whatever the three lists of days say.
    #[serde(deserialize_with = "dates")]
    #[schemars(with = "List")]
    include: BTreeSet<Date>,
}

fn each<'de, D: Deserializer<'de>, T, C: FromIterator<T>>(
    from: D,
    read: impl Fn(&str) -> Option<T>,
    example: &str,
) -> Result<C, D::Error> {
    let wrong = |text| Error::usage(format!("cannot read {text:?}"), format!("write it as in {example}"));
    let list = List::deserialize(from)?;
    list.iter().map(|text| read(text.trim()).ok_or_else(|| serde::de::Error::custom(wrong(text)))).collect()
}

fn dates<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<Date>, D::Error> {
    let days = |text: &str| {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let (first, last) = (time::parse_date(first.trim())?, time::parse_date(last.trim())?);
        let days = first.series(jiff::Span::new().days(1)).take_while(|day| *day <= last);
        Some(Vec::from_iter(days.take(LONGEST_RANGE))).filter(|days| days.last() == Some(&last))
    };
    let ranges: Vec<_> = each(from, days, "\"2027-01-31\" or, for up to ten years, \"2027-02-08..2027-02-14\"")?;
    Ok(ranges.into_iter().flatten().collect())
}

fn weekdays<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
    let short = |given: &str| {
        let day = DAYS.iter().find(|day| day.eq_ignore_ascii_case(given) || day[..3].eq_ignore_ascii_case(given))?;
        Some(day[..3].to_owned())
    };
    each(from, short, "\"sat\"")
}

fn annual<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<String>, D::Error> {
    each(from, |day| time::parse_date(&format!("2000-{day}")).map(month_and_day), "\"12-25\"")
}

fn hours<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Window>, D::Error> {
    each(from, |hours| hours.to_owned().try_into().ok(), "\"22:00-06:00\"")
}

fn month_and_day(date: Date) -> String {
    date.strftime("%m-%d").to_string()
}

impl Calendar {
    pub(super) fn included(&self) -> &BTreeSet<Date> {
        &self.include
    }

    pub(super) fn last_date(&self) -> Option<Date> {
        self.dates.last().copied()
    }

    pub(super) fn is_off(&self, date: Date) -> bool {
        let is_listed = self.dates.contains(&date)
            || self.weekdays.contains(&date.strftime("%a").to_string())
            || self.annual.contains(&month_and_day(date));
        is_listed && !self.include.contains(&date)
    }

    /// If the clock shows one of its `hours` at a moment, a later moment before which it still does.
    pub(super) fn hours_end(&self, at: Millis, clock: jiff::civil::Time) -> Option<Millis> {
        let window = self.hours.iter().find(|window| window.contains(clock))?;
        // Clocks change on a quarter of an hour, so that a step to the next one never crosses a change.
        Some(at + window.left(clock).clamp(1, 900_000 - at.rem_euclid(900_000)))
    }
}
