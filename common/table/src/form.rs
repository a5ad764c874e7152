//! The form in which a column is selected so that its value comes back whole, and the way back from it.

use jiff::Timestamp;
use stride_base::time::Zone;
use stride_base::{Error, Kind, Result};
use stride_db::{Rows, Value, ValueRef};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// It needs nothing more.
    Plain,
    /// A moment, with the offset of the session's zone.
    Moment,
    /// A moment, as seconds since 1970. MySQL's zero time is 0, and a moment that was lost is -1.
    Seconds,
    /// A date or a clock's reading, with as many decimal places as its column.
    Clock,
    /// Text as UTF-8 bytes, which are invalid if the text has no such form.
    Utf8,
}

pub(crate) const ZERO_TIME: &str = "0000-00-00T00:00:00";

/// A time with an offset, such as `2027-01-01T08:00:00.5+08:00`.
pub(crate) fn moment(text: &str) -> Option<Timestamp> {
    has_offset(text).then(|| text.parse().ok())?
}

pub(crate) fn has_offset(text: &str) -> bool {
    text.get(11..).is_some_and(|clock| clock.contains(['+', '-', 'Z', 'z']))
}

/// Six places, as MySQL's driver gives a time, or none if they are all 0.
fn micros(digits: &str) -> String {
    if digits.bytes().all(|digit| digit == b'0') { String::new() } else { format!(".{digits:0<6}") }
}

fn in_zone(moment: Timestamp, fraction: &str, zone: Zone) -> Value {
    let time = jiff::ZonedDateTime::new(moment, zone.rules().clone());
    format!("{}{fraction}{}", time.strftime("%FT%T"), time.strftime("%:z")).into()
}

impl Form {
    fn loss(self, column: &str) -> Error {
        let (what, help) = match self {
            Self::Seconds => (
                "a time from an hour that came twice, and the query loses which",
                "select it straight from its table, with no view, DISTINCT or GROUP BY; or give the source's `timezone` as an offset",
            ),
            _ => ("a character that Unicode lacks", "copy it by `sql`, or have `read` cast it to BINARY"),
        };
        Kind::Data.error(format!("the column {column:?} holds {what}")).help(help)
    }

    /// The value as users see it, if that is another. Moments are shown in `zone`.
    fn restore(self, value: ValueRef<'_>, zone: Zone) -> Option<Result<Value, ()>> {
        if let (Self::Utf8, ValueRef::Bytes(bytes)) = (self, value) {
            return Some(str::from_utf8(bytes).map(Value::from).map_err(drop));
        }
        let text = value.text()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        Some(Ok(match self {
            Self::Plain | Self::Utf8 => return None,
            Self::Clock => format!("{whole}{}", micros(fraction)).into(),
            Self::Seconds if whole == "-1" => return Some(Err(())),
            Self::Seconds if whole == "0" && micros(fraction).is_empty() => ZERO_TIME.into(),
            Self::Seconds => in_zone(Timestamp::from_second(whole.parse().ok()?).ok()?, &micros(fraction), zone),
            Self::Moment if text.ends_with("+00:00") && zone == Zone::utc() => return None,
            // Infinity, and years that have not four digits, stay as they are.
            Self::Moment => {
                let digits = fraction.split(['+', '-']).next().filter(|digits| !digits.is_empty());
                let moment = moment(&text).filter(|_| !text.starts_with("000"))?;
                in_zone(moment, &digits.map(|digits| format!(".{digits}")).unwrap_or_default(), zone)
            }
        }))
    }
}

/// Turns each column of `rows` back from its form.
pub(crate) fn restore(rows: &mut Rows, forms: &[Form], zone: Zone) -> Result<()> {
    for (at, form) in forms.iter().enumerate().filter(|(_, form)| **form != Form::Plain) {
        let name = rows.columns.get(at).cloned().unwrap_or_default();
        rows.change(at, |value| form.restore(value, zone).transpose().map_err(|()| form.loss(&name)))?;
    }
    Ok(())
}
