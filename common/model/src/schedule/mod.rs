//! When a job fires: its triggers, less its calendar. Pure functions of the time passed in.

mod calendar;
mod cron;
mod days;
mod rolling;

pub use calendar::Calendar;
pub use cron::Cron;

use crate::job::Job;
use crate::spec::Mistake;
use days::Days;
use jiff::civil::Date;
use stride_base::Error;
use stride_base::time::Zone;
use stride_base::time::{self, DAY, Millis};

/// How many excluded stretches in a row are passed before a trigger counts as never firing.
const MAX_EXCLUDED: usize = 50_000;
/// How many firings show whether two can fall on one day.
const FIRINGS_LOOKED_AT: usize = 64;
const MONTHS_LOOKED_AT: usize = 24;
/// 2024-01-01, from which they are looked at, so that the answer does not depend on the day.
const LOOKED_AT_FROM: Millis = 1_704_067_200_000;

#[derive(Clone, Debug)]
enum Times {
    Cron(Box<Cron>),
    Every { first: Millis, period: Millis, repeat: Option<u32> },
}

#[derive(Clone, Debug)]
pub struct Trigger {
    /// The trigger as the file words it.
    pub label: String,
    key: &'static str,
    times: Times,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub triggers: Vec<Trigger>,
    zone: Zone,
    days: Days,
    start: Option<Millis>,
    end: Option<Millis>,
}

impl Schedule {
    pub(crate) fn of(job: &Job) -> Result<Self, Mistake> {
        let zone = job.timezone.unwrap_or_else(Zone::utc);
        let moment = |key, text: &Option<String>| {
            text.as_ref().map(|text| time::parse_time(text, zone)).transpose().map_err(|error| Mistake(key, error))
        };
        let (start, end) = (moment("start_at", &job.start_at)?, moment("end_at", &job.end_at)?);
        let mut triggers = Vec::new();
        for expression in job.cron.iter() {
            let cron = Cron::parse(expression).map_err(|error| Mistake("cron", error))?;
            triggers.push(Trigger { label: expression.trim().into(), key: "cron", times: Times::Cron(cron.into()) });
        }
        if let Some(period) = job.every {
            let times = Times::Every { first: start.unwrap_or(0), period: period.millis(), repeat: job.repeat };
            triggers.push(Trigger { label: format!("every {period}"), key: "every", times });
        }
        if let Some(first) = moment("at", &job.at)? {
            let times = Times::Every { first, period: 1, repeat: Some(0) };
            triggers.push(Trigger { label: format!("at {}", time::rfc3339_in(first, zone)), key: "at", times });
        }
        let wrong = |key, message, help| Err(Mistake(key, Error::usage(message, help)));
        if job.repeat.is_some() && job.every.is_none() {
            return wrong("repeat", "`repeat` counts the firings of `every`", "add `every`");
        }
        if job.every.is_some_and(|period| period.millis() < 10) {
            return wrong("every", "a job fires at most 100 times a second", "give at least \"10ms\"");
        }
        if start.zip(end).is_some_and(|(start, end)| end < start) {
            return wrong("end_at", "`end_at` is before `start_at`", "swap them");
        }
        Ok(Self { triggers, zone, days: Days::of(job)?, start, end })
    }

    /// `anchor` is the first firing of an `every` that has no `start_at`.
    pub(crate) fn anchored(&self, anchor: Millis) -> Self {
        let mut schedule = self.clone();
        for trigger in schedule.triggers.iter_mut().filter(|trigger| trigger.key == "every") {
            if let Times::Every { first, .. } = &mut trigger.times {
                *first = self.start.unwrap_or(anchor);
            }
        }
        schedule
    }

    pub(crate) fn check_that_it_fires(&self) -> Result<(), Mistake> {
        // An `every` with no start has no times until it is stored, so only a calendar with no free moment rules it out.
        let any_moment =
            Trigger { label: String::new(), key: "every", times: Times::Every { first: 0, period: 1, repeat: None } };
        let from = if self.end.is_some() || !self.days.has_calendar() { -1 } else { time::now() };
        let fires = |trigger: &Trigger| self.next_of(trigger, from).or_else(|| self.next_of(trigger, -1)).is_some();
        let placed = |trigger: &Trigger| trigger.key != "every" || self.start.is_some();
        match self.triggers.iter().find(|trigger| !fires(if placed(trigger) { trigger } else { &any_moment })) {
            None => self.check_workday(),
            Some(trigger) => Err(Mistake(
                trigger.key,
                Error::usage(
                    format!("{:?} can never fire", trigger.label),
                    "check `calendar`, `start_at` and `end_at`",
                ),
            )),
        }
    }

    /// The same with no calendar, no start and no end.
    fn triggers_alone(&self) -> Self {
        Self { days: Days::default(), start: None, end: None, ..self.clone() }
    }

    /// Refuses a `cron` that fires in some month, but not on the day that `workday` picks there.
    fn check_workday(&self) -> Result<(), Mistake> {
        let mut plain = self.triggers_alone();
        plain.triggers.retain(|trigger| trigger.key == "cron" && self.days.workday.is_some());
        let is_reached = |day: Date| plain.fires_between(day, day) || self.days.included().any(|other| other == day);
        let months = self.zone.clock(LOOKED_AT_FROM).date().series(jiff::Span::new().months(1)).take(MONTHS_LOOKED_AT);
        let mut picked = months.filter_map(|month| self.days.workday_of(month));
        if !picked.any(|day| !is_reached(day) && plain.fires_between(day.first_of_month(), day.last_of_month())) {
            return Ok(());
        }
        let message = "`workday` picks one of the days on which the job fires, and in some months it would miss that";
        Err(Mistake("workday", Error::usage(message, "let it fire every day, as in cron = \"0 2 * * *\"")))
    }

    fn fires_between(&self, first: Date, last: Date) -> bool {
        let start = self.zone.first_moment(first.to_datetime(jiff::civil::Time::midnight()));
        start.and_then(|start| self.next(start - 1)).is_some_and(|next| self.zone.clock(next).date() <= last)
    }

    /// The number and the time of the first period that begins later than `after`. Whole days keep the local time.
    fn period_after(&self, first: Millis, period: Millis, after: Millis) -> Option<(i64, Millis)> {
        if after < first {
            return Some((0, first));
        }
        let passed = (after - first) / period;
        if period % DAY != 0 {
            return Some((passed + 1, first + (passed + 1) * period));
        }
        let time_of = |index: i64| {
            let days = jiff::Span::new().try_days(index * (period / DAY)).ok()?;
            Some((index, self.zone.first_moment(self.zone.clock(first).checked_add(days).ok()?)?))
        };
        (passed.max(1)..).map_while(time_of).find(|(_, at)| *at > after)
    }

    /// Whether no two of its firings fall on one day, whatever its calendar leaves out.
    pub(crate) fn is_at_most_daily(&self) -> bool {
        let plain = self.triggers_alone();
        let times = plain.times(LOOKED_AT_FROM).take(FIRINGS_LOOKED_AT);
        let dates: Vec<_> = times.map(|at| self.zone.clock(at).date()).collect();
        let is_frequent =
            |trigger: &Trigger| trigger.key == "every" && matches!(trigger.times, Times::Every { period: ..DAY, .. });
        !self.triggers.is_empty() && !self.triggers.iter().any(is_frequent) && dates.is_sorted_by(|a, b| a < b)
    }

    /// Whether its calendars rule out a time.
    pub fn excludes(&self, at: Millis) -> bool {
        self.days.excluded_until(at, self.zone).is_some()
    }

    /// The last of a calendar's `dates`, if that is past or within a month.
    pub fn running_out(&self, now: Millis) -> Option<Date> {
        self.days.running_out(now).filter(|_| !self.triggers.is_empty())
    }

    /// Whether its times count from when it is stored.
    pub fn needs_anchor(&self) -> bool {
        self.start.is_none() && self.triggers.iter().any(|trigger| trigger.key == "every")
    }

    fn coming_included(&self, now: Millis) -> impl Iterator<Item = Date> {
        let today = self.zone.clock(now).date();
        self.days.included().filter(move |day| *day > today && !self.triggers.is_empty())
    }

    /// The coming days that a calendar includes, and that it does not reach though it fires on most others.
    pub fn unreached_days(&self, now: Millis) -> Vec<Date> {
        let plain = Self { days: Days::default(), ..self.clone() };
        let fires_on = |day: &Date| plain.fires_between(*day, *day);
        let week = |day: Date| (-3..=3).filter_map(move |days| day.checked_add(jiff::Span::new().days(days)).ok());
        self.coming_included(now).filter(|day| !fires_on(day) && week(*day).filter(fires_on).count() > 3).collect()
    }

    /// The coming days that one of its calendars includes, and another excludes.
    pub fn overruled_days(&self, now: Millis) -> Vec<Date> {
        self.coming_included(now).filter(|day| !self.days.is_working(*day)).collect()
    }

    /// The time of its `at`, if that is past.
    pub fn past_at(&self, now: Millis) -> Option<Millis> {
        self.next_of(self.triggers.iter().find(|trigger| trigger.key == "at")?, -1).filter(|at| *at < now)
    }

    /// One trigger's first firing later than `after`.
    pub fn next_of(&self, trigger: &Trigger, after: Millis) -> Option<Millis> {
        match self.days.roll {
            Some(roll) => self.next_rolled(trigger, self.start.map_or(after, |start| after.max(start - 1)), roll),
            None => self.next_unless(trigger, after, |at| self.days.excluded_until(at, self.zone)),
        }
    }

    /// The same, where `excluded_until` says of a time up to when firings are left out.
    fn next_unless(
        &self,
        trigger: &Trigger,
        after: Millis,
        excluded_until: impl Fn(Millis) -> Option<Millis>,
    ) -> Option<Millis> {
        let mut after = self.start.map_or(after, |start| after.max(start - 1));
        for _ in 0..MAX_EXCLUDED {
            let next = match &trigger.times {
                Times::Cron(cron) => cron.next(after, self.zone)?,
                Times::Every { first, period, repeat } => {
                    let (index, next) = self.period_after(*first, *period, after)?;
                    repeat.is_none_or(|repeat| index <= repeat.into()).then_some(next)?
                }
            };
            if self.end.is_some_and(|end| next > end) {
                return None;
            }
            match excluded_until(next) {
                Some(until) => after = until - 1,
                None => return Some(next),
            }
        }
        None
    }

    pub fn next(&self, after: Millis) -> Option<Millis> {
        self.triggers.iter().filter_map(|trigger| self.next_of(trigger, after)).min()
    }

    pub fn times(&self, after: Millis) -> impl Iterator<Item = Millis> {
        std::iter::successors(self.next(after), |last| self.next(*last))
    }

    /// The last firing up to `until`, given that `first` is one. It bisects, as millions may lie between.
    pub fn last(&self, first: Millis, until: Millis) -> Millis {
        let (mut last, mut high) = (first, until);
        while last < high {
            let middle = last + (high - last) / 2;
            match self.next(middle).filter(|next| *next <= until) {
                Some(next) => last = next,
                None => high = middle,
            }
        }
        last
    }
}
