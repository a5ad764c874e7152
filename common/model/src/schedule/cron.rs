//! Quartz's and crontab's expressions. The `cron` crate reads plain values and ranges; this adds the rest.

use cron::TimeUnitSpec;
use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime, Weekday};
use std::collections::BTreeSet;
use stride_base::time::Millis;
use stride_base::time::Zone;
use stride_base::{Error, Result};

const MAX_LENGTH: usize = 1_000;
const SECOND: SignedDuration = SignedDuration::from_secs(1);
const LAST_YEAR: i16 = 2100;

type Set = BTreeSet<u32>;

fn unsigned(part_of_time: impl Into<i32>) -> u32 {
    part_of_time.into().unsigned_abs()
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
enum Field {
    Second,
    Minute,
    Hour,
    DayOfMonth,
    Month,
    DayOfWeek,
    Year,
}

impl Field {
    fn limits(self) -> (u32, u32) {
        [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (1, 7), (1970, LAST_YEAR as u32)][self as usize]
    }

    fn wrong(self, text: &str) -> Error {
        let (low, high) = self.limits();
        let names = match self {
            Self::Month => " or JAN to DEC",
            Self::DayOfWeek => " (crontab: 0 to 7) or SUN to SAT",
            _ => "",
        };
        let help = format!("it takes {low} to {high}{names}, as a value, a list, a range or a step");
        Error::usage(format!("the {self} field cannot be {text:?}"), help)
    }

    fn plain(self, item: &str) -> Option<Set> {
        let mut fields = ["*"; 7];
        fields[self as usize] = item;
        let parsed: cron::Schedule = fields.join(" ").parse().ok()?;
        Some(match self {
            Self::Second => parsed.seconds().iter().collect(),
            Self::Minute => parsed.minutes().iter().collect(),
            Self::Hour => parsed.hours().iter().collect(),
            Self::DayOfMonth => parsed.days_of_month().iter().collect(),
            Self::Month => parsed.months().iter().collect(),
            Self::DayOfWeek => parsed.days_of_week().iter().collect(),
            Self::Year => parsed.years().iter().collect(),
        })
    }

    /// One number or name. Weekdays come out as Quartz numbers them, Sunday being 1; crontab's last Sunday is 8.
    fn value(self, text: &str, crontab: bool) -> Option<u32> {
        match text.parse::<u32>() {
            Ok(day) if crontab && self == Self::DayOfWeek => (day <= 7).then(|| day + 1),
            _ if !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric()) => self.plain(text)?.pop_first(),
            _ => None,
        }
    }

    fn item(self, item: &str, crontab: bool) -> Option<Vec<u32>> {
        let (low, high) = self.limits();
        let count = high - low + 1;
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| (1..=count).contains(step))?)),
            None => (item, None),
        };
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => (self.value(first, crontab)?, self.value(last, crontab)?),
            None if range == "*" || (range.is_empty() && step.is_some()) => (low, high),
            None => {
                let first = self.value(range, crontab)?;
                (first, if step.is_some() { high.max(first) } else { first })
            }
        };
        if first > last && self == Self::Year {
            return None;
        }
        let last = if first > last { last + count } else { last };
        Some((first..=last).step_by(step.unwrap_or(1) as usize).map(|n| (n - low) % count + low).collect())
    }

    fn set(self, text: &str, crontab: bool) -> Result<Set> {
        let items: Option<Vec<_>> = text.split(',').map(|item| self.item(item, crontab)).collect();
        Ok(items.ok_or_else(|| self.wrong(text))?.into_iter().flatten().collect())
    }
}

#[derive(Clone, Debug)]
enum Days {
    OfMonth(Set),
    OfWeek(Set),
    /// `L`, `L-3`, and with `W` the weekday nearest to that.
    FromEnd {
        offset: u32,
        weekday: bool,
    },
    /// `15W`.
    NearestWeekday(u32),
    /// `6L`.
    LastInMonth(u32),
    /// `6#3`.
    Nth(u32, u32),
}

impl Days {
    fn of_month(text: &str) -> Result<Self> {
        let field = Field::DayOfMonth;
        let (day, weekday) = text.strip_suffix('W').map_or((text, false), |day| (day, true));
        let special = match day.strip_prefix('L') {
            Some("") => Some(Self::FromEnd { offset: 0, weekday }),
            Some(rest) => (rest.strip_prefix('-').and_then(|offset| offset.parse().ok()))
                .filter(|offset| *offset <= 30)
                .map(|offset| Self::FromEnd { offset, weekday }),
            None if weekday => field.value(day, false).map(Self::NearestWeekday),
            None => return field.set(text, false).map(Self::OfMonth),
        };
        special.ok_or_else(|| field.wrong(text).help("L, L-3, LW and 15W stand alone in the field"))
    }

    fn of_week(text: &str) -> Result<Self> {
        let field = Field::DayOfWeek;
        let special = match (text.split_once('#'), text.strip_suffix('L')) {
            (Some((day, nth)), _) => (field.value(day, false).zip(nth.parse().ok().filter(|n| (1..=5).contains(n))))
                .map(|(day, nth)| Self::Nth(day, nth)),
            (_, Some("")) => Some(Self::OfWeek([7].into())),
            (_, Some(day)) => field.value(day, false).map(Self::LastInMonth),
            _ => return field.set(text, false).map(Self::OfWeek),
        };
        special.ok_or_else(|| field.wrong(text).help("FRIL and FRI#1 to FRI#5 stand alone in the field"))
    }

    fn contains(&self, date: Date) -> bool {
        let (day, length) = (unsigned(date.day()), unsigned(date.days_in_month()));
        let weekday = unsigned(date.weekday().to_sunday_one_offset());
        // The nearest weekday never leaves the month.
        let nearest = |target: u32| {
            Date::new(date.year(), date.month(), target as i8).ok().map(|date| match date.weekday() {
                Weekday::Saturday if target == 1 => 3,
                Weekday::Saturday => target - 1,
                Weekday::Sunday if target == length => target - 2,
                Weekday::Sunday => target + 1,
                _ => target,
            })
        };
        match self {
            Self::OfMonth(days) => days.contains(&day),
            Self::OfWeek(days) => days.contains(&weekday),
            Self::FromEnd { offset, weekday: false } => day + offset == length,
            Self::FromEnd { offset, weekday: true } => nearest(length.saturating_sub(*offset)) == Some(day),
            Self::NearestWeekday(target) => nearest(*target) == Some(day),
            Self::LastInMonth(wanted) => weekday == *wanted && day + 7 > length,
            Self::Nth(wanted, nth) => weekday == *wanted && day.div_ceil(7) == *nth,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cron {
    seconds: Set,
    minutes: Set,
    hours: Set,
    months: Set,
    years: Option<Set>,
    days: Vec<Days>,
    /// Crontab fires on either of two restricted day fields.
    either_day: bool,
    /// Whether the hour and minute are fixed, so that a change of clocks neither drops nor repeats a firing.
    fixed: bool,
}

impl Cron {
    pub fn parse(expression: &str) -> Result<Self> {
        if expression.len() > MAX_LENGTH {
            return Err(Error::usage(format!("a cron expression is over {MAX_LENGTH} bytes"), "use ranges and steps"));
        }
        Self::read(&expression.trim().to_uppercase()).map_err(|error| error.context(format!("cron {expression:?}")))
    }

    fn read(text: &str) -> Result<Self> {
        let text = match text {
            "@YEARLY" | "@ANNUALLY" => "0 0 1 1 *",
            "@MONTHLY" => "0 0 1 * *",
            "@WEEKLY" => "0 0 * * 0",
            "@DAILY" | "@MIDNIGHT" => "0 0 * * *",
            "@HOURLY" => "0 * * * *",
            text if text.starts_with('@') => {
                let help = "use @hourly, @daily, @weekly, @monthly or @yearly; for a period, the job has `every`";
                return Err(Error::usage("there is no such shorthand", help));
            }
            text => text,
        };
        let mut fields: Vec<_> = text.split_whitespace().collect();
        let crontab = fields.len() == 5;
        if crontab {
            for (field, text) in [(Field::DayOfMonth, fields[2]), (Field::DayOfWeek, fields[4])] {
                if text.contains(['?', '#', 'L']) || text.ends_with('W') {
                    let help = "five fields are crontab's; for Quartz's ?, L, W and #, put the seconds first";
                    return Err(field.wrong(text).help(help));
                }
            }
            fields.insert(0, "0");
        }
        let (second, minute, hour, day, month, weekday, year) = match fields[..] {
            [second, minute, hour, day, month, weekday] => (second, minute, hour, day, month, weekday, "*"),
            [second, minute, hour, day, month, weekday, year] => (second, minute, hour, day, month, weekday, year),
            _ => {
                let help =
                    "give 5 fields (crontab), 6 or 7 (Quartz, seconds first), or @hourly, @daily, @weekly, @monthly";
                return Err(Error::usage(format!("it has {} fields", fields.len()), help));
            }
        };
        let cron = Self {
            seconds: Field::Second.set(second, crontab)?,
            minutes: Field::Minute.set(minute, crontab)?,
            hours: Field::Hour.set(hour, crontab)?,
            months: Field::Month.set(month, crontab)?,
            years: if year == "*" { None } else { Some(Field::Year.set(year, false)?) },
            days: match crontab {
                true => {
                    let in_month = Days::OfMonth(Field::DayOfMonth.set(day, true)?);
                    vec![in_month, Days::OfWeek(Field::DayOfWeek.set(weekday, true)?)]
                }
                false => vec![Self::quartz_days(day, weekday)?],
            },
            either_day: crontab && !day.starts_with('*') && !weekday.starts_with('*'),
            fixed: ![minute, hour].iter().any(|field| field.contains(['*', '/'])),
        };
        match cron.next_local(civil::date(1970, 1, 1).into()) {
            Some(_) => Ok(cron),
            None => Err(Error::usage(
                format!("it can never fire: the month field {month:?} has no such day-of-month or day-of-week"),
                "for a month's last day, Quartz's dialect has L",
            )),
        }
    }

    fn quartz_days(day: &str, weekday: &str) -> Result<Days> {
        let numbered = weekday
            .split(',')
            .any(|item| item.split(['/', '#']).next().is_some_and(|days| days.bytes().any(|b| b.is_ascii_digit())));
        match (day, weekday) {
            ("?", "?") => Err(Error::usage("day-of-month and day-of-week are both ?", "put * in one of them")),
            ("?", _) => Days::of_week(weekday),
            (_, "?" | "*") => Days::of_month(day),
            _ if numbered => Err(Error::usage(
                format!("the day-of-week field {weekday:?} is ambiguous: 1 is Sunday in Quartz, and Monday in crontab"),
                "use names such as MON-FRI, or put ? in day-of-month to mean Quartz's numbers",
            )),
            ("*", _) => Days::of_week(weekday),
            _ => Err(Error::usage(
                "both day-of-month and day-of-week are given",
                "put ? in one, or list two expressions",
            )),
        }
    }

    fn fires_on(&self, date: Date) -> bool {
        let contains = |days: &Days| days.contains(date);
        self.months.contains(&unsigned(date.month()))
            && self.years.as_ref().is_none_or(|years| years.contains(&unsigned(date.year())))
            && if self.either_day { self.days.iter().any(contains) } else { self.days.iter().all(contains) }
    }

    /// The first reading of a clock that matches, from `from` on.
    fn next_local(&self, from: DateTime) -> Option<DateTime> {
        let days = std::iter::successors(Some(from.date()), |date| date.tomorrow().ok())
            .take_while(|date| date.year() <= LAST_YEAR);
        days.filter(|date| self.fires_on(*date)).find_map(|date| {
            let [h, m, s] =
                if date == from.date() { [from.hour(), from.minute(), from.second()].map(unsigned) } else { [0; 3] };
            self.hours.range(h..).find_map(|&hour| {
                self.minutes.range(if hour == h { m } else { 0 }..).find_map(|&minute| {
                    let second = self.seconds.range(if (hour, minute) == (h, m) { s } else { 0 }..).next()?;
                    Some(date.at(hour as i8, minute as i8, *second as i8, 0))
                })
            })
        })
    }

    /// The readings of a clock that match, from `from` on.
    fn readings(&self, from: DateTime) -> impl Iterator<Item = DateTime> {
        std::iter::successors(self.next_local(from), |last| self.next_local(last.saturating_add(SECOND)))
    }

    /// The first firing later than `after`.
    pub fn next(&self, after: Millis, zone: Zone) -> Option<Millis> {
        let from = zone.clock(after).saturating_add(SECOND);
        let moments = |clock| if self.fixed { Vec::from_iter(zone.first_moment(clock)) } else { zone.moments(clock) };
        let ahead = self.readings(from).flat_map(moments).find(|moment| *moment > after);
        // When clocks are about to go back, readings that have passed come again.
        let back = zone.offset(after) - zone.offset(after + 3 * 3_600_000);
        let repeated = (back > 0 && !self.fixed).then(|| {
            let passed = self.readings(from.saturating_sub(SECOND * back)).take_while(|clock| *clock < from);
            passed.filter_map(|clock| zone.moments(clock).pop()).find(|moment| *moment > after)
        });
        ahead.into_iter().chain(repeated.flatten()).min()
    }
}
