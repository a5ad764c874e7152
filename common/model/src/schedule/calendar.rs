//! Calendars: the days and hours on which a job does not fire.

use jiff::civil::{Date, Time};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeSet;
use stride_base::List;
use stride_base::time::Zone;
use stride_base::time::{self, Millis, Window};
use stride_base::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calendar {
    #[serde(deserialize_with = "dates")]
    dates: BTreeSet<Date>,
    /// `Sat`.
    #[serde(deserialize_with = "weekdays")]
    weekdays: Vec<String>,
    /// `MM-DD`.
    #[serde(deserialize_with = "annual")]
    annual: BTreeSet<String>,
    #[serde(deserialize_with = "hours")]
    hours: Vec<Window>,
    /// Working days, whatever the three lists of days say.
    #[serde(deserialize_with = "dates")]
    include: BTreeSet<Date>,
}

fn each<'de, D: Deserializer<'de>, T, C: FromIterator<T>>(
    from: D,
    read: impl Fn(&str) -> Option<T>,
    example: &str,
) -> Result<C, D::Error> {
    let wrong = |text| Error::usage(format!("cannot read {text:?}"), format!("write it as in {example:?}"));
    let list = List::deserialize(from)?;
    list.iter().map(|text| read(text.trim()).ok_or_else(|| serde::de::Error::custom(wrong(text)))).collect()
}

fn dates<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<Date>, D::Error> {
    each(from, time::parse_date, "2027-01-31")
}

fn weekdays<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
    let short = |given: &str| {
        let day = DAYS.iter().find(|day| day.eq_ignore_ascii_case(given) || day[..3].eq_ignore_ascii_case(given))?;
        Some(day[..3].to_owned())
    };
    each(from, short, "sat")
}

fn annual<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<String>, D::Error> {
    each(from, |day| time::parse_date(&format!("2000-{day}")).map(month_and_day), "12-25")
}

fn hours<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Window>, D::Error> {
    each(from, |hours| hours.to_owned().try_into().ok(), "22:00-06:00")
}

fn month_and_day(date: Date) -> String {
    date.strftime("%m-%d").to_string()
}

impl Calendar {
    pub(super) fn included(&self) -> &BTreeSet<Date> {
        &self.include
    }

    /// The last of its `dates`, if that is past or within a month.
    pub fn running_out(&self, now: Millis) -> Option<Date> {
        self.dates.last().copied().filter(|last| *last <= Zone::utc().clock(now + 31 * time::DAY).date())
    }

    pub fn excludes(&self, at: Millis, zone: Zone) -> bool {
        self.excluded_until(at, zone).is_some()
    }

    /// If `at` is excluded, a later moment before which all is excluded too.
    pub(super) fn excluded_until(&self, at: Millis, zone: Zone) -> Option<Millis> {
        let clock = zone.clock(at);
        let date = clock.date();
        let day_off = self.dates.contains(&date)
            || self.weekdays.contains(&date.strftime("%a").to_string())
            || self.annual.contains(&month_and_day(date));
        if day_off && !self.include.contains(&date) {
            return zone.first_moment(date.tomorrow().ok()?.to_datetime(Time::midnight())).map(|end| end.max(at + 1));
        }
        let window = self.hours.iter().find(|window| window.contains(clock.time()))?;
        // Clocks change on a quarter of an hour, so that a step to the next one never crosses a change.
        Some(at + window.left(clock.time()).clamp(1, 900_000 - at.rem_euclid(900_000)))
    }
}
