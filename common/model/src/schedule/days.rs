//! A job's working days and hours: its calendars together, and what `workday` and `roll` make of them.

use super::Calendar;
use crate::job::{Job, Roll};
use crate::spec::Mistake;
use jiff::Span;
use jiff::civil::{Date, Time};
use stride_base::Error;
use stride_base::time::{DAY, Millis, Zone};

/// The most days that a firing is moved by.
const LONGEST_ROLL: usize = 400;

#[derive(Clone, Debug, Default)]
pub(super) struct Days {
    calendars: Vec<Calendar>,
    pub workday: Option<i32>,
    pub roll: Option<Roll>,
}

fn onwards(from: Date, direction: Roll) -> impl Iterator<Item = Date> {
    from.series(Span::new().days(if direction == Roll::Next { 1 } else { -1 })).take(LONGEST_ROLL)
}

impl Days {
    pub fn of(job: &Job) -> Result<Self, Mistake> {
        let wrong = |key, message: &str, help| Err(Mistake(key, Error::usage(message, help)));
        let calendars = job.calendar.clone().map(|calendars| calendars.0).unwrap_or_default();
        let needs_calendar = "add a `calendar`, with weekdays = [\"sat\", \"sun\"] and the holidays";
        match (job.workday, job.roll) {
            (Some(_), Some(_)) => wrong("roll", "a `workday` is never a day off, so nothing rolls", "remove `roll`"),
            (Some(_), _) if calendars.is_empty() => wrong("workday", "no day is a day off", needs_calendar),
            (_, Some(_)) if calendars.is_empty() => wrong("roll", "no day is a day off", needs_calendar),
            (Some(nth), _) if !(1..=31).contains(&nth.unsigned_abs()) => {
                wrong("workday", "no month has such a day", "give 1 for the first working day, or -1 for the last")
            }
            (workday, roll) => Ok(Self { calendars, workday, roll }),
        }
    }

    pub fn has_calendar(&self) -> bool {
        !self.calendars.is_empty()
    }

    pub fn is_working(&self, date: Date) -> bool {
        self.calendars.iter().all(|calendar| !calendar.is_off(date))
    }

    /// The day that `workday` picks in a date's month.
    pub fn workday_of(&self, month: Date) -> Option<Date> {
        let nth = self.workday?;
        let days = match nth {
            1.. => onwards(month.first_of_month(), Roll::Next),
            _ => onwards(month.last_of_month(), Roll::Previous),
        };
        let days = days.take_while(|day| day.month() == month.month());
        days.filter(|day| self.is_working(*day)).nth(nth.unsigned_abs() as usize - 1)
    }

    pub fn allows(&self, date: Date) -> bool {
        self.is_working(date) && (self.workday.is_none() || self.workday_of(date) == Some(date))
    }

    /// The date itself, or the nearest working day in a direction.
    pub fn nearest(&self, date: Date, direction: Roll) -> Option<Date> {
        onwards(date, direction).find(|day| self.is_working(*day))
    }

    /// If `at` is in excluded hours, a later moment before which all is too.
    pub fn hours_end(&self, at: Millis, zone: Zone) -> Option<Millis> {
        self.calendars.iter().find_map(|calendar| calendar.hours_end(at, zone.clock(at).time()))
    }

    /// If `at` is excluded, a later moment before which all is excluded too.
    pub fn excluded_until(&self, at: Millis, zone: Zone) -> Option<Millis> {
        let date = zone.clock(at).date();
        if self.allows(date) {
            return self.hours_end(at, zone);
        }
        zone.first_moment(date.tomorrow().ok()?.to_datetime(Time::midnight())).map(|end| end.max(at + 1))
    }

    pub fn included(&self) -> impl Iterator<Item = Date> {
        self.calendars.iter().flat_map(Calendar::included).copied()
    }

    /// The last of a calendar's `dates`, if that is past or within a month.
    pub fn running_out(&self, now: Millis) -> Option<Date> {
        let soon = Zone::utc().clock(now + 31 * DAY).date();
        self.calendars.iter().filter_map(Calendar::last_date).filter(|last| *last <= soon).max()
    }
}
