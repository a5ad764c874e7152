//! A job's triggers together, with their bounds and their calendar.

use proptest::prelude::*;
use proptest::sample::select;
use std::sync::Arc;
use stride_base::Result;
use stride_base::time::{Millis, parse_time, rfc3339_in};
use stride_model::schedule::Schedule;
use stride_model::spec::Spec;

/// When the schedules here are stored: a Friday.
const STORED: &str = "2027-01-01 00:00";
const DAY: Millis = 86_400_000;

fn job(keys: &str) -> Result<Arc<Spec>> {
    crate::parse(&format!("[jobs.tick]\ncommand = ['true']\n{keys}")).map(|config| config.jobs["tick"].clone())
}

fn with_calendar(keys: &str, calendar: &str) -> String {
    format!("{keys}\ncalendar = 'off'\n[calendars.off]\n{calendar}")
}

/// The job's schedule as a leader reads it from the store, and when it was stored.
fn stored(keys: &str) -> (Schedule, Millis) {
    let job = job(keys).unwrap();
    let kept = Spec::stored(job.definition()).unwrap();
    assert_eq!(kept, *job);
    let anchor = parse_time(STORED, job.zone()).unwrap();
    (kept.schedule(anchor), anchor)
}

/// Up to four firings, on the job's own clock.
fn firings(keys: &str) -> String {
    let ((schedule, anchor), zone) = (stored(keys), job(keys).unwrap().zone());
    let times = schedule.times(anchor - 1).take(4).map(|at| rfc3339_in(at, zone)[5..16].replace('T', " "));
    times.collect::<Vec<_>>().join(", ")
}

#[test]
fn several_triggers_merge_and_a_shared_time_fires_once() {
    let keys = "cron = ['0 0 6,9 * * ?', '0 9 * * *']\nat = '2027-01-01 07:30'";
    assert_eq!(firings(keys), "01-01 06:00, 01-01 07:30, 01-01 09:00, 01-02 06:00");
}

#[test]
fn every_starts_when_it_is_stored_or_keeps_to_start_at() {
    assert_eq!(firings("every = '90m'"), "01-01 00:00, 01-01 01:30, 01-01 03:00, 01-01 04:30");
    assert_eq!(
        firings("every = '1h'\nstart_at = '2026-06-01 00:20'"),
        "01-01 00:20, 01-01 01:20, 01-01 02:20, 01-01 03:20"
    );
}

#[test]
fn repeat_counts_the_firings_after_the_first() {
    assert_eq!(firings("every = '1h'\nrepeat = 2"), "01-01 00:00, 01-01 01:00, 01-01 02:00");
    assert_eq!(firings("every = '1h'\nrepeat = 0\nstart_at = 2027-02-03"), "02-03 00:00");
}

#[test]
fn start_at_and_end_at_are_inside_the_schedule() {
    for trigger in ["every = '1d'", "cron = '@daily'"] {
        let keys = format!("{trigger}\nstart_at = 2027-03-01\nend_at = 2027-03-03T00:00:00Z");
        assert_eq!(firings(&keys), "03-01 00:00, 03-02 00:00, 03-03 00:00");
    }
}

#[test]
fn every_follows_real_time_when_clocks_change_unless_it_is_whole_days() {
    let keys = "every = '24h'\nrepeat = 1\nstart_at = '2027-03-27 12:00'\ntimezone = 'Europe/Berlin'";
    assert_eq!(firings(keys), "03-27 12:00, 03-28 12:00");
    assert_eq!(firings(&keys.replace("24h", "20h")), "03-27 12:00, 03-28 09:00");
}

#[test]
fn at_fires_once_and_is_in_the_jobs_zone_unless_it_names_one() {
    for at in ["'2027-05-01 08:00'", "2027-05-01 08:00:00", "2027-05-01T00:00:00Z", "'2027-05-01T02:00+02:00'"] {
        assert_eq!(firings(&format!("timezone = 'Asia/Shanghai'\nat = {at}")), "05-01 08:00", "{at}");
    }
}

#[test]
fn a_calendar_excludes_days_in_the_jobs_zone() {
    for (calendar, days) in [
        ("dates = [2027-01-02, '2027/1/4']", [1, 3, 5, 6]),
        ("weekdays = ['sat', 'Sunday']", [1, 4, 5, 6]),
        ("annual = ['01-01', '1/3', '02-29']", [2, 4, 5, 6]),
        ("weekdays = ['SAT', 'SUN']\nannual = '01-01'\ninclude = ['2027-01-03']", [3, 4, 5, 6]),
    ] {
        let keys = with_calendar("cron = '0 1 * * *'\ntimezone = 'Asia/Shanghai'", calendar);
        assert_eq!(firings(&keys), days.map(|day| format!("01-0{day} 01:00")).join(", "), "{calendar}");
    }
}

#[test]
fn excluded_hours_hold_on_an_included_day_too() {
    let calendar = "hours = ['12:00-10:00']\nweekdays = ['sat', 'sun']\ninclude = [2027-01-03]";
    for trigger in ["cron = '@hourly'", "every = '1h'"] {
        assert_eq!(firings(&with_calendar(trigger, calendar)), "01-01 10:00, 01-01 11:00, 01-03 10:00, 01-03 11:00");
    }
}

#[test]
fn a_frequent_trigger_steps_over_a_long_exclusion() {
    let (schedule, anchor) = stored(&with_calendar("every = '10ms'", "weekdays = ['fri', 'sat', 'sun']"));
    assert_eq!(schedule.next(anchor), Some(anchor + 3 * DAY));
}

#[test]
fn a_wrong_schedule_is_refused_at_its_line() {
    let sundays_off = with_calendar("cron = '0 9 * * sun'", "weekdays = ['sun']");
    let no_day = with_calendar("every = '1h'", "weekdays = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun']");
    for (keys, line, said) in [
        ("cron = ['@daily', '0 25 * * *']", 3, "the hour field"),
        ("repeat = 3", 3, "add `every`"),
        ("every = 30", 3, "unit"),
        ("every = '30'", 3, "unit"),
        ("every = '0s'", 3, "duration"),
        ("every = '1ms'", 3, "10ms"),
        ("at = '01/02/2027'", 3, "year first"),
        ("every = '1h'\nstart_at = 2027-02-01\nend_at = 2027-01-01", 5, "before `start_at`"),
        ("cron = '0 0 1 1 *'\nstart_at = 2027-02-01\nend_at = 2027-03-01", 3, "never fire"),
        (&sundays_off, 3, "never fire"),
        (&no_day, 3, "never fire"),
        ("calendar = 'holidays'\n[calendars.holiday]", 3, "`holiday`"),
        (&with_calendar("", "dates = ['2027-02-30']"), 6, "2027-01-31"),
        (&with_calendar("", "weekdays = ['sunnday']"), 6, "sat"),
        (&with_calendar("", "annual = ['25-12']"), 6, "12-25"),
        (&with_calendar("", "hours = ['9-17']"), 6, "22:00-06:00"),
    ] {
        let report = job(keys).expect_err(keys).report();
        assert!(report.contains(said) && report.contains(&format!("stride.toml:{line}\n")), "{keys}\n{report}");
    }
}

fn schedules() -> impl Strategy<Value = (Schedule, Millis)> {
    let triggers = [
        "cron = '0 0/7 * * * ?'",
        "cron = ['30 2 * * *', '0 0 3 ? * SUN-TUE']",
        "every = '47m'",
        "every = '5h'\nrepeat = 900\ncron = '0 12 * * *'",
    ];
    let calendars = ["", "weekdays = ['sun']\ninclude = [2027-03-14]", "hours = ['22:10-02:20']\nannual = ['03-15']"];
    let keys = triggers.into_iter().flat_map(|trigger| {
        calendars.map(|calendar| with_calendar(&format!("{trigger}\ntimezone = 'America/New_York'"), calendar))
    });
    // The moments lie around the change of clocks on 14 March.
    (select(keys.map(|keys| stored(&keys)).collect::<Vec<_>>()), 70 * DAY..75 * DAY)
        .prop_map(|((schedule, anchor), later)| (schedule, anchor + later))
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_earlier_moment_gives_the_same_later_time((schedule, at) in schedules(), part in 0.0..1.0) {
        let next = schedule.next(at).unwrap();
        prop_assert!(next > at);
        prop_assert_eq!(schedule.next(at + ((next - at) as f64 * part) as Millis), Some(next));
        prop_assert_eq!(schedule.next(next - 1), Some(next));
    }

    #[test]
    fn bisection_finds_the_last_firing_of_a_stretch((schedule, at) in schedules(), length in 0..DAY) {
        let first = schedule.next(at).unwrap();
        let walked = schedule.times(at).take_while(|time| *time <= first + length).last();
        prop_assert_eq!(Some(schedule.last(first, first + length)), walked);
    }
}

#[test]
fn a_workday_counts_the_days_that_the_calendar_allows() {
    let calendar = "weekdays = ['sat', 'sun']\ndates = ['2027-01-01', '2027-02-01..2027-02-05', '2027-03-31']";
    let of = |workday| firings(&with_calendar(&format!("cron = '0 2 * * *'\nworkday = {workday}"), calendar));
    assert_eq!(of(3), "01-06 02:00, 02-10 02:00, 03-03 02:00, 04-05 02:00");
    assert_eq!(of(-1), "01-29 02:00, 02-26 02:00, 03-30 02:00, 04-30 02:00");
    assert!(
        job(&with_calendar("cron = '0 2 3 * *'\nworkday = 3", calendar)).unwrap_err().message.contains("would miss")
    );
}

#[test]
fn a_firing_rolls_off_a_day_that_any_of_its_calendars_excludes() {
    let calendars = "calendar = ['week', 'bank']\n[calendars.week]\nweekdays = ['sat', 'sun']\n[calendars.bank]\ndates = ['2027-02-15']";
    let of =
        |cron, roll| firings(&format!("cron = '{cron}'\nroll = '{roll}'\ntimezone = 'Asia/Shanghai'\n{calendars}"));
    assert_eq!(of("0 9 13 * *", "next"), "01-13 09:00, 02-16 09:00, 03-15 09:00, 04-13 09:00");
    assert_eq!(of("0 9 15 * *", "previous"), "01-15 09:00, 02-12 09:00, 03-15 09:00, 04-15 09:00");
    assert_eq!(of("0 9 * * *", "next"), "01-01 09:00, 01-04 09:00, 01-05 09:00, 01-06 09:00");
}
