//! MySQL's times.
//!
//! A TIMESTAMP is a moment, but is compared and written as the reading of the session's clock, and in many zones one
//! hour's readings come twice.

use crate::form::{self, ZERO_TIME};
use jiff::civil::Date;
use std::collections::HashSet;
use stride_base::Result;
use stride_base::time::SessionZone;
use stride_db::{Row, Statement, Tx, ValueRef};
use stride_model::layout::Column;

const MICROS: i64 = 1_000_000;
const HOUR: i64 = 3_600;
/// Clocks change at a multiple of this.
const QUARTER: i64 = HOUR / 4;
/// The seconds since 1970 that every server can turn into a reading.
const KNOWN: std::ops::RangeInclusive<i64> = 0..=i32::MAX as i64;
/// More than clocks have ever gone back at once.
const SLACK: i64 = 3 * HOUR;

fn bind_seconds(to: &mut Statement, micros: i64) -> &mut Statement {
    to.push("CAST(").bind(format!("{}.{:06}", micros / MICROS, micros % MICROS)).push(" AS DECIMAL(20, 6))")
}

/// What the session's clock shows at a moment.
pub(super) fn session_clock(to: &mut Statement, micros: i64) {
    let nearest = micros.clamp(KNOWN.start() * MICROS, KNOWN.end() * MICROS);
    bind_seconds(to.push("(FROM_UNIXTIME("), nearest).push(")");
    if nearest != micros {
        to.push(format!(" + INTERVAL {} MICROSECOND", micros - nearest));
    }
    to.push(")");
}

/// The same, but it stands still from the second before an hour that the clock shows twice. MySQL compares readings, so a
/// window that ended within that hour would share rows with another, and an index would find only one of its halves.
pub(super) fn rising_clock(to: &mut Statement, micros: i64) {
    let second = micros.div_euclid(MICROS);
    let quarter = second - second.rem_euclid(QUARTER);
    let changes = (quarter - 2 * HOUR..=quarter + 2 * HOUR + QUARTER).step_by(QUARTER as usize);
    to.push("COALESCE(");
    for change in changes.filter(|change| KNOWN.contains(change) && *change > 0) {
        // Going back by so many seconds at that change, the clock would repeat this second or the next.
        let back = if second < change { (change - second - 1).max(1) } else { second - change + 1 };
        let (before, after) = (format!("FROM_UNIXTIME({})", change - 1), format!("FROM_UNIXTIME({change})"));
        to.push(format!("IF({after} + INTERVAL {} SECOND <= {before}, {after} - INTERVAL 1 SECOND, NULL), ", back - 1));
    }
    session_clock(to, micros);
    to.push(")");
}

/// The seconds since 1970 of a derived table's TIMESTAMP, or -1 where they are unknown. MySQL keeps only its reading
/// there, which may have come twice. MariaDB keeps the moment, and alone reads the comment.
pub(crate) fn seconds_unless_repeated(name: &str) -> String {
    let seconds = format!("UNIX_TIMESTAMP({name})");
    let others = [-HOUR, -HOUR / 2, HOUR / 2, HOUR].map(|shift| format!("FROM_UNIXTIME({seconds} + {shift})"));
    format!("IF(FROM_UNIXTIME({seconds}) IN ({}) /*M! AND FALSE */, -1, {seconds})", others.join(", "))
}

/// Binds a moment or a reading. `users_zone` is given while the session has another.
pub(super) fn bind(to: &mut Statement, column: &Column, text: &str, users_zone: Option<&str>) {
    let moment = form::moment(text).filter(|_| column.type_name != "date");
    let reading = || -> String {
        if column.type_name == "date" {
            text.split(['T', ' ']).next().unwrap_or(text).into()
        } else {
            text.replacen('T', " ", 1)
        }
    };
    match (moment, users_zone) {
        (Some(moment), Some(zone)) if !column.is_moment() => {
            session_clock(to.push("CONVERT_TZ("), moment.as_microsecond());
            to.push(", @@time_zone, ").bind(zone).push(")");
        }
        (Some(moment), _) => session_clock(to, moment.as_microsecond()),
        (None, Some(zone)) if column.is_moment() && text != ZERO_TIME => {
            to.push("CONVERT_TZ(").bind(reading()).push(", ").bind(zone).push(", @@time_zone)");
        }
        (None, _) => _ = to.bind(reading()),
    }
}

/// Compares a column with a key that a plain comparison would get wrong. Tells whether the key is such a one.
pub(super) fn compare(to: &mut Statement, name: &str, column: &Column, operator: &str, text: &str) -> bool {
    let moment = if text == ZERO_TIME { Some(0) } else { form::moment(text).map(|moment| moment.as_microsecond()) };
    if let Some(micros) = moment.filter(|micros| column.is_moment() && *micros >= 0) {
        compare_moment(to, name, operator, micros);
        return true;
    }
    // A date with a zero in it is no date to most of the server's modes, but as a number it keeps its place.
    let (date, is_key) =
        (text.get(..10).unwrap_or_default(), text.bytes().all(|byte| byte.is_ascii_digit() || b"-T:.".contains(&byte)));
    let is_odd = is_key && date.len() == 10 && (date.parse::<Date>().is_err() || date.starts_with("0000"));
    if is_odd {
        let digits = text.replace(['-', 'T', ':'], "");
        to.push(format!("{name} + 0 {operator} CAST(")).bind(digits).push(" AS DECIMAL(20, 6))");
    }
    is_odd
}

/// The test of the seconds is exact. That of the readings lets the index be used, and is widened where clocks change.
fn compare_moment(to: &mut Statement, name: &str, operator: &str, micros: i64) {
    bind_seconds(to.push(format!("(UNIX_TIMESTAMP({name}) {operator} ")), micros);
    let second = micros / MICROS;
    let (earlier, later) = (second - SLACK, second + SLACK);
    if earlier > *KNOWN.start() && later < *KNOWN.end() {
        for (side, plain, widened) in [(">=", second, earlier), ("<=", second + 1, later)] {
            if operator == "=" || operator.starts_with(&side[..1]) {
                to.push(format!(" AND {name} {side} FROM_UNIXTIME(IF(TIMESTAMPDIFF(SECOND, FROM_UNIXTIME("))
                    .bind(earlier);
                to.push("), FROM_UNIXTIME(").bind(later).push(format!(")) = {}, ", 2 * SLACK));
                to.bind(plain).push(", ").bind(widened).push("))");
            }
        }
    }
    to.push(")");
}

/// The hours since 1970 near which the session's clocks go back.
#[derive(Clone, Default)]
pub(crate) struct RepeatedHours(HashSet<i64>);

impl RepeatedHours {
    /// Only the server knows its zone: it may be the system's, or have older rules.
    pub async fn of(tx: &mut Tx) -> Result<Self> {
        let digits = (0..16).map(|digit| format!("SELECT {digit} AS n")).collect::<Vec<_>>().join(" UNION ALL ");
        let goes_back = |from: &str, length: i64| {
            format!("TIMESTAMPDIFF(SECOND, FROM_UNIXTIME({from}), FROM_UNIXTIME({from} + {length})) < {length}")
        };
        let (week, hour) = ("(a.n * 256 + b.n * 16 + c.n) * 604800", "(w.start + (a.n * 16 + b.n) * 3600)");
        let sql = format!(
            "WITH digits AS ({digits}), weeks AS (SELECT DISTINCT {week} AS start FROM digits a, digits b, digits c WHERE {})
             SELECT {hour} DIV 3600 FROM weeks w, digits a, digits b WHERE {}",
            goes_back(week, 168 * HOUR),
            goes_back(hour, HOUR),
        );
        let answer = tx.script(&sql).await?;
        let changes = answer.iter().map(|row| Row::from(row).int());
        Ok(Self(changes.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|hour| hour - 2..=hour + 3).collect()))
    }

    pub fn has(&self, column: &Column, value: ValueRef<'_>) -> bool {
        let moment = || if let ValueRef::Text(text) = value { form::moment(text) } else { None };
        !self.0.is_empty() && column.is_moment() && moment().is_some_and(|at| self.0.contains(&(at.as_second() / HOUR)))
    }
}

/// Gives the session its present offset for a zone, in which NOW() is the same and no hour repeats. Returns its own.
pub(crate) async fn fix_offset(tx: &mut Tx) -> Result<String> {
    let asked = tx.script("SELECT @@time_zone, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())").await?;
    let mut row = asked.only();
    let (zone, offset) = (row.text()?, SessionZone::Offset(row.parse()?));
    tx.set_zone(&offset.to_string()).await.map(|()| zone)
}

/// Has the session keep a zero date and, if it `has_moments`, one in an hour that comes twice. Its own mode is then in
/// `@stride_mode`. Returns its own zone, if that was changed.
pub(crate) async fn keep_exact(tx: &mut Tx, has_moments: bool) -> Result<Option<String>> {
    let mode = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";
    tx.script(&format!("SET @stride_mode = @@sql_mode; SET SESSION sql_mode = {mode}")).await?;
    if has_moments { fix_offset(tx).await.map(Some) } else { Ok(None) }
}
