//! Times, durations, zones and daily windows as people write them.

mod java;
mod period;
mod window;
mod zone;

pub use period::Period;
pub use window::Window;
pub use zone::{SessionZone, Zone};

use crate::{Error, Result};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;

/// Milliseconds since 1970, as the store keeps time.
pub type Millis = i64;

pub const DAY: Millis = 86_400_000;

pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

pub fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or_default()
}

pub fn rfc3339(at: Millis) -> String {
    rfc3339_in(at, Zone::utc())
}

pub fn rfc3339_in(at: Millis, zone: Zone) -> String {
    let time = jiff::ZonedDateTime::new(timestamp(at), zone.rules().clone());
    let clock = time.strftime(if at % 1_000 == 0 { "%FT%T" } else { "%FT%T%.3f" });
    if time.offset().is_zero() { format!("{clock}Z") } else { format!("{clock}{}", time.strftime("%:z")) }
}

/// Reads a date with the year first, the only order that is not ambiguous.
pub fn parse_date(text: &str) -> Option<Date> {
    let year_first = text.trim().bytes().take_while(u8::is_ascii_digit).count() == 4;
    Date::strptime("%Y-%m-%d", text.trim().replace(['/', '.'], "-")).ok().filter(|_| year_first)
}

/// Reads a time. One that names no offset is in `zone`; a date alone is its midnight.
pub fn parse_time(text: &str, zone: Zone) -> Result<Millis> {
    let read = || {
        let upper = text.trim().to_uppercase();
        let (date, clock) = upper.split_once(['T', ' ']).unwrap_or((&upper, "00:00"));
        let clock = clock.replace(' ', "").replace("UTC", "Z");
        let (hour, rest) = clock.split_once(':')?;
        let iso = format!("{}T{hour:0>2}:{rest}", parse_date(date)?);
        let pieces = Pieces::parse(&iso).ok().filter(|pieces| pieces.time_zone_annotation().is_none())?;
        let clock = DateTime::from_parts(pieces.date(), pieces.time()?);
        match pieces.to_numeric_offset() {
            Some(offset) => Some(offset.to_timestamp(clock).ok()?.as_millisecond()),
            None => zone.first_moment(clock),
        }
    };
    read().ok_or_else(|| {
        Error::usage(
            format!("cannot read the time {text:?}"),
            "write the year first, as in 2027-01-31T02:00:00Z, 2027-01-31 02:00 or 2027-01-31",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_of_a_time_is_the_same_moment() {
        for text in [
            "2027-01-31T02:00:00Z",
            "2027-01-31t02:00:00z",
            "2027-01-31 10:00",
            " 2027/1/31 10:00:00 ",
            "2027-01-31 03:00:00 +01:00",
            "2027-01-31 02:00:00.000+00",
            "2027-01-31 02:00 UTC",
        ] {
            assert_eq!(
                rfc3339(parse_time(text, Zone::parse("Asia/Shanghai").unwrap()).unwrap()),
                "2027-01-31T02:00:00Z",
                "{text}"
            );
        }
    }

    #[test]
    fn a_date_whose_order_is_ambiguous_is_refused() {
        for text in ["01/02/2027", "01-02-27", "tomorrow", ""] {
            assert!(parse_time(text, Zone::utc()).unwrap_err().to_string().contains("year first"), "{text}");
        }
    }

    #[test]
    fn a_mistyped_zone_suggests_the_nearest() {
        assert_eq!(Zone::parse("asia/shanghai").unwrap().name(), "Asia/Shanghai");
        assert!(Zone::parse("Asia/Shangai").unwrap_err().to_string().contains("Asia/Shanghai"));
        assert!(Zone::parse("Berlin").unwrap_err().to_string().contains("Europe/Berlin"));
    }

    #[test]
    fn capital_m_is_minutes() {
        assert_eq!(Period::try_from("5M".to_string()).unwrap().millis(), 300_000);
    }

    #[test]
    fn a_window_may_cross_midnight() {
        let window = Window::try_from("22:00-06:00".to_string()).unwrap();
        let inside = |hour| window.contains(jiff::civil::time(hour, 0, 0, 0));
        assert_eq!([21, 22, 0, 5, 6].map(inside), [false, true, true, true, false]);
    }
}
