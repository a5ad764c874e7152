//! Quartz's and crontab's expressions, and what they do when clocks change.

use proptest::prelude::*;
use proptest::sample::select;
use stride_base::time::Zone;
use stride_base::time::{Millis, parse_time, rfc3339_in};
use stride_model::schedule::Cron;

const HOUR: Millis = 3_600_000;

fn named(zone: &str) -> Zone {
    Zone::parse(zone).unwrap()
}

fn times(expression: &str, zone: Zone, after: &str, count: usize) -> Vec<String> {
    let cron = Cron::parse(expression).unwrap();
    let first = cron.next(parse_time(after, zone).unwrap(), zone);
    std::iter::successors(first, |last| cron.next(*last, zone)).take(count).map(|at| rfc3339_in(at, zone)).collect()
}

/// Checks the first days of 2027 on which each expression fires. That year starts on a Friday.
#[track_caller]
fn check_days(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let times = times(expression, Zone::utc(), "2026-12-31 23:59:59", expected.split(' ').count());
        let days: Vec<_> = times.iter().map(|time| time[..10].trim_start_matches("2027-")).collect();
        assert_eq!(days.join(" "), *expected, "{expression}");
    }
}

/// Checks the first clock readings of a day at which each expression fires.
#[track_caller]
fn check_clocks(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let times = times(expression, Zone::utc(), "2026-12-31 23:59:59", expected.split(' ').count());
        let clocks: Vec<_> = times.iter().map(|time| &time[11..19]).collect();
        assert_eq!(clocks.join(" "), *expected, "{expression}");
    }
}

fn refusal(expression: &str) -> String {
    let error = Cron::parse(expression).expect_err(expression);
    assert_eq!(error.exit_status(), 2, "{expression}");
    error.to_string()
}

#[test]
fn quartz_takes_lists_ranges_and_steps() {
    check_clocks(&[
        ("10,50 * * * * ?", "00:00:10 00:00:50 00:01:10"),
        ("5/25 * * * * ?", "00:00:05 00:00:30 00:00:55 00:01:05"),
        ("0 /45 * * * ?", "00:00:00 00:45:00 01:00:00"),
        ("0 10-30/10 7 * * ?", "07:10:00 07:20:00 07:30:00 07:10:00"),
        ("0 0 1,5-6,20/3 * * ?", "01:00:00 05:00:00 06:00:00 20:00:00 23:00:00"),
        ("00 05 09 * * ?", "09:05:00"),
    ]);
}

#[test]
fn a_range_may_wrap() {
    check_clocks(&[
        ("0 0 22-1 * * ?", "00:00:00 01:00:00 22:00:00 23:00:00"),
        ("0 50-10/10 3 * * ?", "03:00:00 03:10:00 03:50:00"),
    ]);
    check_days(&[
        ("0 0 0 ? * SAT-MON", "01-02 01-03 01-04 01-09"),
        ("0 0 0 30-2 * ?", "01-01 01-02 01-30 01-31 02-01"),
        ("0 0 0 5 DEC-FEB ?", "01-05 02-05 12-05"),
    ]);
}

#[test]
fn l_counts_from_the_end_of_the_month() {
    check_days(&[
        ("0 0 0 L * ?", "01-31 02-28 03-31 04-30"),
        ("0 0 0 L 2 ?", "02-28 2028-02-29"),
        ("0 0 0 L-2 * ?", "01-29 02-26 03-29"),
        ("0 0 0 L-30 * ?", "01-01 03-01 05-01"),
        ("0 0 0 ? * 6L", "01-29 02-26 03-26 04-30"),
        ("0 0 0 ? * SUNL", "01-31 02-28 03-28"),
        ("0 0 0 ? * L", "01-02 01-09"),
    ]);
}

#[test]
fn w_is_the_nearest_weekday_within_the_month() {
    check_days(&[
        ("0 0 0 15W 4-8 ?", "04-15 05-14 06-15 07-15 08-16"),
        ("0 0 0 1W 5,8 ?", "05-03 08-02"),
        ("0 0 0 31W * ?", "01-29 03-31 05-31 07-30"),
        ("0 0 0 LW * ?", "01-29 02-26 03-31"),
        ("0 0 0 L-1W * ?", "01-29 02-26 03-30"),
    ]);
}

#[test]
fn a_hash_picks_one_weekday_of_the_month() {
    check_days(&[("0 0 0 ? * 6#3", "01-15 02-19 03-19"), ("0 0 0 ? * MON#5", "03-29 05-31 08-30")]);
}

#[test]
fn a_year_field_ends_the_schedule() {
    assert_eq!(
        times("0 0 0 1 6 ? 2028-2032/3", Zone::utc(), "2027-01-01", 5),
        ["2028-06-01T00:00:00Z", "2031-06-01T00:00:00Z"]
    );
}

#[test]
fn each_dialect_numbers_weekdays_in_its_own_way() {
    let (mondays, sundays) = ("01-04 01-11", "01-03 01-10");
    check_days(&[
        ("0 0 9 ? * 2", mondays),
        ("0 9 * * 1", mondays),
        ("0 0 9 * * MON", mondays),
        ("0 0 9 ? * 1", sundays),
        ("0 9 * * 0", sundays),
        ("0 9 * * 7", sundays),
        ("0 9 * * 6-7", "01-02 01-03 01-09"),
        ("0 9 * * */3", "01-02 01-03 01-06 01-09"),
    ]);
}

#[test]
fn crontab_fires_on_either_day_field_unless_one_starts_with_a_star() {
    check_days(&[("0 0 6 * mon", "01-04 01-06 01-11"), ("0 0 */2 * mon", "01-11 01-25 02-01")]);
}

#[test]
fn crontab_has_shorthands() {
    check_clocks(&[("@hourly", "00:00:00 01:00:00")]);
    check_days(&[
        ("@daily", "01-01 01-02"),
        ("@midnight", "01-01 01-02"),
        ("@weekly", "01-03 01-10"),
        ("@monthly", "01-01 02-01"),
        ("@yearly", "01-01 2028-01-01"),
        ("@annually", "01-01 2028-01-01"),
    ]);
}

#[test]
fn letter_case_spaces_and_tabs_do_not_matter() {
    check_days(&[("  0\t0   0 ?\tfeb  fril \n", "02-26"), ("0 0 0 lw jan ?", "01-29"), (" @Weekly ", "01-03")]);
}

#[test]
fn a_fixed_time_in_a_skipped_hour_fires_once_at_its_end() {
    for expression in ["0 30 2 * * ?", "30 2 * * *", "0 15,30 2 * * ?"] {
        let fired = times(expression, named("America/New_York"), "2027-03-14", 2);
        assert_eq!(fired[0], "2027-03-14T03:00:00-04:00", "{expression}");
        assert!(fired[1].starts_with("2027-03-15T02:"), "{expression}: {fired:?}");
    }
    assert_eq!(times("@daily", named("America/Havana"), "2025-03-08 12:00", 1), ["2025-03-09T01:00:00-04:00"]);
    assert_eq!(times("10 2 * * *", named("Australia/Lord_Howe"), "2027-10-03", 1), ["2027-10-03T02:30:00+11:00"]);
}

#[test]
fn a_fixed_time_in_a_repeated_hour_fires_only_the_first_time() {
    let next_day = "2027-11-08T01:30:00-05:00";
    assert_eq!(
        times("0 30 1 * * ?", named("America/New_York"), "2027-11-07", 2),
        ["2027-11-07T01:30:00-04:00", next_day]
    );
    assert_eq!(times("0 30 1 * * ?", named("America/New_York"), "2027-11-07T01:10:00-05:00", 1), [next_day]);
}

#[test]
fn any_other_job_follows_real_time_when_clocks_change() {
    for start in ["2027-03-14", "2027-11-07"] {
        let start = parse_time(start, named("America/New_York")).unwrap();
        for (expression, period) in [("0 0/20 * * * ?", HOUR / 3), ("0 * * * *", HOUR)] {
            let cron = Cron::parse(expression).unwrap();
            for at in (0..15).map(|n| start + n * period) {
                assert_eq!(cron.next(at, named("America/New_York")), Some(at + period), "{expression}");
            }
        }
    }
}

#[test]
fn a_wrong_expression_is_refused_naming_the_field() {
    for (field, expressions) in [
        ("second", &["60 0 0 * * ?", "*/0 * * * * ?", "? 0 0 * * ?"][..]),
        ("minute", &["0 60 0 * * ?", "*/90 * * * *", "1.5 * * * *", "-5 * * * *"]),
        ("hour", &["0 0 24 * * ?", "0 noon * * *", "0 1-2-3 * * *"]),
        ("day-of-month", &["0 0 0 0 * ?", "0 0 32 * *", "0 0 0 L,15 * ?", "0 0 0 L-31 * ?", "0 0 0 1-5W * ?"]),
        ("month", &["0 0 0 1 13 ?", "0 0 1 0 *", "0 0 0 1 MON ?"]),
        ("day-of-week", &["0 0 0 ? * 0", "0 0 * * 8", "0 0 0 ? * 2#6", "0 0 0 ? * 2#1,3#1", "0 0 0 ? * MOO"]),
        ("year", &["0 0 0 * * ? 27", "0 0 0 * * ? 2030-2028"]),
    ] {
        for expression in expressions {
            assert!(refusal(expression).contains(&format!("the {field} field")), "{}", refusal(expression));
        }
    }
}

#[test]
fn a_missing_value_is_not_taken_for_the_lowest() {
    for expression in ["0 0 5, * * ?", "0 0 5- * * ?", "0 1,,2 * * * ?", "0 0 0 W * ?", "0 0 0 ? * #2", "0 5, * * *"] {
        assert!(refusal(expression).contains("field cannot be"), "{expression}");
    }
}

#[test]
fn an_ambiguous_or_impossible_expression_is_refused_with_the_mend() {
    for (expression, mend) in [
        ("0 0 9 * * 1", "MON-FRI"),
        ("0 0 9 * * 1-5", "ambiguous"),
        ("0 0 9 1 * MON", "put ? in one"),
        ("0 0 9 ? * ?", "put * in one"),
        ("0 0 0 30 2 ?", "never fire"),
        ("0 0 31 4,6 *", "never fire"),
        ("0 0 0 29 2 ? 2027", "never fire"),
        ("0 0 L * *", "put the seconds first"),
        ("0 9 ? * MON", "put the seconds first"),
        ("@reboot", "@daily"),
        ("", "give 5 fields"),
        ("* * * *", "it has 4 fields"),
        ("0 0 0 * * ? 2027 x", "it has 8 fields"),
    ] {
        assert!(refusal(expression).contains(mend), "{}", refusal(expression));
    }
}

fn crons() -> impl Strategy<Value = String> {
    let days = select(&["* * ?", "? * SUN", "L * ?", "LW * ?", "? * 1#2", "2/3 * ?", "? OCT-APR SAT-MON"][..]);
    let hours = select(&["*", "0", "1", "2", "1-3", "23-2", "*/2"][..]);
    (select(&["0", "59", "*/20"][..]), select(&["0", "30", "15,45", "*/25", "*"][..]), hours, days)
        .prop_map(|(second, minute, hour, days)| format!("{second} {minute} {hour} {days}"))
}

/// A zone, and a moment within hours of a change of its clocks.
fn moments() -> impl Strategy<Value = (Zone, Millis)> {
    let changes = [
        (named("America/New_York"), "2027-03-14 02:00"),
        (named("America/New_York"), "2027-11-07 01:00"),
        (named("Europe/Berlin"), "2027-10-31 02:00"),
        (named("America/Havana"), "2025-03-09 00:00"),
        (named("America/Santiago"), "2027-04-03 23:00"),
        (named("Australia/Lord_Howe"), "2027-04-04 01:30"),
        (named("Antarctica/Troll"), "2027-10-31 01:00"),
        (named("Pacific/Apia"), "2011-12-30 00:00"),
    ];
    (select(changes.to_vec()), -3 * HOUR..4 * HOUR)
        .prop_map(|((zone, change), offset)| (zone, parse_time(change, zone).unwrap() + offset))
}

proptest! {
    #![proptest_config(crate::seeded(1_500))]

    #[test]
    fn times_strictly_rise(expression in crons(), (zone, mut at) in moments()) {
        let cron = Cron::parse(&expression).unwrap();
        for _ in 0..8 {
            let next = cron.next(at, zone).unwrap();
            prop_assert!(next > at && next % 1_000 == 0);
            at = next;
        }
    }

    #[test]
    fn any_earlier_moment_gives_the_same_next_time(expression in crons(), (zone, at) in moments(), part in 0.0..1.0) {
        let cron = Cron::parse(&expression).unwrap();
        let next = cron.next(at, zone).unwrap();
        for between in [at + ((next - at) as f64 * part) as Millis, (at + HOUR).min(next - 1), next - 1] {
            prop_assert_eq!(cron.next(between, zone), Some(next));
        }
    }

    #[test]
    fn any_text_is_refused_or_fires(fields in prop::collection::vec(r"\*|\*|\?|[1-7]|[0-9LW#*/,é-]{1,4}", 5..8)) {
        match Cron::parse(&fields.join(" ")) {
            Ok(cron) => prop_assert!(cron.next(-1, Zone::utc()).is_some()),
            Err(error) => prop_assert!(error.help.is_some()),
        }
    }
}
