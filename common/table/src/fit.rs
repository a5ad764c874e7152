//! Whether a value fits its column. Databases round or cut some that do not, and say nothing.

use stride_base::{Kind, Result};
use stride_db::ValueRef;
use stride_model::layout::{Capacity, Column};

/// A number as its sign, its digits without the zeros at either end, and the power of ten that they are multiplied by.
#[derive(Debug, PartialEq)]
pub(crate) struct Decimal {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = format!("{whole}{fraction}");
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = all.trim_end_matches('0');
        let exponent =
            i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64 + (all.len() - digits.len()) as i64;
        let digits = digits.trim_start_matches('0').to_owned();
        let is_zero = digits.is_empty();
        Some(Self {
            is_negative: mantissa.starts_with('-') && !is_zero,
            digits,
            exponent: if is_zero { i32::MAX.into() } else { exponent },
        })
    }

    pub fn places(&self) -> i64 {
        -self.exponent
    }

    /// Whether it comes back from a float with the same digits.
    pub(crate) fn survives_float(text: &str) -> bool {
        text.parse().is_ok_and(|float: f64| Self::parse(&format!("{float:e}")) == Self::parse(text))
    }
}

/// The integer that a number such as `1.0` or `1e3` is, if it is one.
pub fn whole_number(text: &str) -> Option<i128> {
    let Decimal { is_negative, digits, exponent } = Decimal::parse(text)?;
    if digits.is_empty() {
        return Some(0);
    }
    let size = digits.parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(exponent.try_into().ok()?)?)?;
    Some(if is_negative { -size } else { size })
}

fn written_places(number: &str) -> usize {
    number.bytes().rev().position(|byte| byte == b'.').unwrap_or(0)
}

/// The decimal places of a time's seconds, without the zeros at their end.
fn second_places(text: &str) -> usize {
    let fraction = text.rsplit_once(':').and_then(|_| text.split_once('.')).map_or("", |(_, rest)| rest);
    fraction.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default().trim_end_matches('0').len()
}

fn has_time_of_day(text: &str) -> bool {
    let clock = text.split_once(['T', ' ']).map(|(_, clock)| clock).filter(|clock| clock.contains(':'));
    clock
        .and_then(|clock| clock.split(['+', '-', 'Z']).next())
        .is_some_and(|clock| clock.contains(|c| ('1'..='9').contains(&c)))
}

/// What the column would lose of the value, and the mend.
fn loss(capacity: Capacity, text: &str) -> Option<(String, &'static str)> {
    const ROUND: &str = "round it in `read` or in your code, or widen the column";
    match capacity {
        // Most numbers are seen to fit without being taken apart.
        Capacity::DecimalPlaces(places @ 0..)
            if !text.contains(['e', 'E']) && written_places(text) <= places as usize =>
        {
            None
        }
        Capacity::DecimalPlaces(places) => (Decimal::parse(text)?.places() > places.into())
            .then(|| (format!("has more than its {places} decimal places"), ROUND)),
        Capacity::SecondPlaces(places) => (second_places(text) as i32 > places)
            .then(|| (format!("has more than its {places} decimal places in the seconds"), ROUND)),
        Capacity::Days => has_time_of_day(text).then(|| ("has a time of day".into(), "return the date alone")),
        Capacity::Characters(most) => (text.len() > most as usize && text.chars().count() > most as usize)
            .then(|| (format!("is too long for its {most} characters"), "shorten it, or widen the column")),
        Capacity::FloatDigits => {
            let is_kept =
                Decimal::parse(text).is_none() || text.parse::<i64>().is_ok() || Decimal::survives_float(text);
            (!is_kept).then(|| {
                ("has more digits than the float that SQLite keeps".into(), "round it, or declare the column TEXT")
            })
        }
        Capacity::Bits(_) => None,
    }
}

/// The error does not repeat the value.
pub(crate) fn check(column: &Column, value: ValueRef<'_>) -> Result<()> {
    let lost = match (column.capacity, value) {
        (Some(capacity), ValueRef::Number(text) | ValueRef::Text(text)) => loss(capacity, text),
        (Some(capacity @ Capacity::DecimalPlaces(..0)), ValueRef::Int(number)) => loss(capacity, &number.to_string()),
        _ => None,
    };
    lost.map_or(Ok(()), |(what, mend)| {
        Err(Kind::Data.error(format!("a value for the column {:?} {what}", column.name)).help(mend))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_be_rounded_or_cut_is_refused() {
        use Capacity::*;
        for (capacity, fitting, unfit) in [
            (
                DecimalPlaces(2),
                &["1.50", "1.500", "-0.000", "12e-2", "1e30", "NaN"][..],
                &["1.505", "1e-3", "-.001"][..],
            ),
            (DecimalPlaces(0), &["1.0", "1.5e1"], &["1.5"]),
            (DecimalPlaces(-2), &["1200", "0"], &["1250"]),
            (
                SecondPlaces(0),
                &["2027-01-01T01:02:03.000+05:30", "2027.01.05"],
                &["2027-01-01 01:02:03.5", "01:02:03.01"],
            ),
            (Days, &["2027-01-01", "2027-01-01T00:00:00.000+08:00", "0044-03-15 BC"], &["2027-01-01 00:00:01"]),
            (Characters(2), &["订单"], &["ab "]),
            (FloatDigits, &["0.10", "9223372036854775807", "text"], &["1234567890123456789.1"]),
        ] {
            assert!(fitting.iter().all(|text| loss(capacity, text).is_none()), "{capacity:?}");
            assert!(unfit.iter().all(|text| loss(capacity, text).is_some()), "{capacity:?}");
        }
    }

    #[test]
    fn a_float_that_is_whole_is_its_integer() {
        assert_eq!(
            ["1.0", "-1.2e3", "-0.0", "1.5", "1e99"].map(whole_number),
            [Some(1), Some(-1_200), Some(0), None, None]
        );
    }
}
