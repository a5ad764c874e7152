//! A date or a time as it is spelt, read over the whole range of years that the databases have in common.

use crate::form::has_offset;
use jiff::SignedDuration;
use jiff::civil::DateTime;

fn offset_seconds(offset: &str) -> Option<i64> {
    let (sign, clock) = offset.split_at(1);
    let parts = clock.split(':').filter(|part| !part.is_empty()).zip([3_600, 60, 1]);
    let seconds = parts.map(|(part, unit)| Some(i64::from(part.parse::<u8>().ok()?) * unit)).sum::<Option<i64>>()?;
    Some(if sign == "-" { -seconds } else { seconds })
}

/// What a clock in UTC shows at a time that has an offset. Any other time is taken as it is.
pub fn utc_reading(text: &str) -> Option<DateTime> {
    if !has_offset(text) {
        return text.parse().ok();
    }
    let (reading, offset) = text.split_at(text.rfind(['+', '-', 'Z', 'z'])?);
    reading.parse::<DateTime>().ok()?.checked_sub(SignedDuration::from_secs(offset_seconds(offset)?)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_taken_off_and_what_is_no_date_is_not_read() {
        for (text, reading) in [
            ("2027-01-01T05:30:00.000001+05:30", Some("2027-01-01T00:00:00.000001")),
            ("9999-12-31T23:59:59+00:00", Some("9999-12-31T23:59:59")),
            ("0001-01-01T00:00:00-04:56:02", Some("0001-01-01T04:56:02")),
            ("2027-01-01", Some("2027-01-01T00:00:00")),
            ("0000-00-00T00:00:00", None),
            ("0044-03-15T00:00:00+00:00 BC", None),
            ("infinity", None),
        ] {
            assert_eq!(utc_reading(text).map(|reading| reading.to_string()).as_deref(), reading, "{text}");
        }
    }
}
