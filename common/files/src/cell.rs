//! One value as Parquet has it. None is rounded: a value either comes back the same, or has no cell.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, datetime};
use parquet::basic::{LogicalType, TimeUnit, Type};
use stride_db::{Value, ValueRef};
use stride_table::{ValueType, utc_reading, whole_number};
use uuid::Uuid;

/// Readers turn a decimal with more digits into a float, so that one is kept as text.
const MOST_DIGITS: i32 = 38;
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const DAY: i64 = 86_400_000_000;

pub(crate) enum Cell {
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
}

/// The type of a column's cells. All those of fixed length have 16 bytes.
pub(crate) fn parquet_type(kind: &ValueType) -> (Type, Option<LogicalType>) {
    match kind {
        ValueType::Bool => (Type::BOOLEAN, None),
        ValueType::Int32 => (Type::INT32, None),
        ValueType::Int64 => (Type::INT64, None),
        ValueType::Unsigned64 => (Type::INT64, Some(LogicalType::integer(64, false))),
        ValueType::Decimal { digits: digits @ ..=MOST_DIGITS, places } => {
            (Type::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(*places, *digits)))
        }
        ValueType::Float32 => (Type::FLOAT, None),
        ValueType::Float64 => (Type::DOUBLE, None),
        ValueType::Date => (Type::INT32, Some(LogicalType::Date)),
        ValueType::Clock => (Type::INT64, Some(LogicalType::timestamp(false, TimeUnit::MICROS))),
        ValueType::Moment => (Type::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        ValueType::TimeOfDay => (Type::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        ValueType::Uuid => (Type::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)),
        ValueType::Json => (Type::BYTE_ARRAY, Some(LogicalType::Json)),
        ValueType::Bytes => (Type::BYTE_ARRAY, None),
        ValueType::List(element) => parquet_type(element),
        _ => (Type::BYTE_ARRAY, Some(LogicalType::String)),
    }
}

/// PostgreSQL's infinity is the greatest number, as DuckDB has it.
fn since_epoch(text: &str, unit: i64, greatest: i64) -> Option<i64> {
    match text {
        "infinity" => Some(greatest),
        "-infinity" => Some(-greatest),
        _ => i64::try_from(utc_reading(text)?.duration_since(EPOCH).as_micros() / i128::from(unit)).ok(),
    }
}

fn time_text(count: i64, unit: i64, greatest: i64, spell: impl Fn(DateTime) -> String) -> Option<Value> {
    if count.unsigned_abs() == greatest.unsigned_abs() {
        return Some(if count > 0 { "infinity" } else { "-infinity" }.into());
    }
    Some(spell(EPOCH.checked_add(SignedDuration::from_micros(count.checked_mul(unit)?)).ok()?).into())
}

fn decimal_text(scaled: i128, places: usize) -> String {
    let digits = format!("{:01$}", scaled.unsigned_abs(), places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{}{whole}{}{fraction}", if scaled < 0 { "-" } else { "" }, if places > 0 { "." } else { "" })
}

impl Cell {
    /// The value is not NULL. An array's elements are text.
    pub fn of(kind: &ValueType, value: ValueRef<'_>) -> Option<Self> {
        match (kind, value) {
            (ValueType::Bytes, ValueRef::Bytes(bytes)) => return Some(Self::Bytes(bytes.into())),
            (ValueType::Int64, ValueRef::Int(number)) => return Some(Self::Int64(number)),
            _ => {}
        }
        let text = value.text()?;
        Some(match kind {
            ValueType::Bool => Self::Bool(["true", "t"].contains(&&*text)),
            ValueType::Int32 => Self::Int32(text.parse().ok()?),
            ValueType::Int64 => Self::Int64(text.parse().ok()?),
            ValueType::Unsigned64 => Self::Int64(text.parse::<u64>().ok()?.cast_signed()),
            ValueType::Decimal { digits: ..=MOST_DIGITS, places } => {
                Self::Bytes(whole_number(&format!("{text}e{places}"))?.to_be_bytes().into())
            }
            ValueType::Float32 => Self::Float(text.parse().ok()?),
            ValueType::Float64 => Self::Double(text.parse().ok()?),
            ValueType::Date => Self::Int32(since_epoch(&text, DAY, i32::MAX.into())?.try_into().ok()?),
            ValueType::Clock | ValueType::Moment => Self::Int64(since_epoch(&text, 1, i64::MAX)?),
            ValueType::TimeOfDay => {
                Self::Int64(text.parse::<Time>().ok()?.duration_since(Time::midnight()).as_micros().try_into().ok()?)
            }
            ValueType::Uuid => Self::Bytes(Uuid::parse_str(&text).ok()?.into_bytes().into()),
            _ => Self::Bytes(text.into_owned().into()),
        })
    }

    /// None if it is no cell of that type.
    pub fn into_value(self, kind: &ValueType) -> Option<Value> {
        Some(match (self, kind) {
            (Self::Bool(flag), _) => Value::Bool(flag),
            (Self::Int32(days), ValueType::Date) => {
                time_text(days.into(), DAY, i32::MAX.into(), |at| at.date().to_string())?
            }
            (Self::Int32(number), _) => Value::Int(number.into()),
            (Self::Int64(micros), ValueType::Clock) => time_text(micros, 1, i64::MAX, |at| at.to_string())?,
            (Self::Int64(micros), ValueType::Moment) => time_text(micros, 1, i64::MAX, |at| format!("{at}+00:00"))?,
            (Self::Int64(micros), ValueType::TimeOfDay) => time_text(micros, 1, i64::MAX, |at| at.time().to_string())?,
            (Self::Int64(bits @ ..0), ValueType::Unsigned64) => Value::Number(bits.cast_unsigned().to_string()),
            (Self::Int64(number), _) => Value::Int(number),
            (Self::Float(number), _) => Value::float(number),
            (Self::Double(number), _) => Value::float(number),
            (Self::Bytes(bytes), ValueType::Bytes) => Value::Bytes(bytes),
            (Self::Bytes(bytes), ValueType::Uuid) => Uuid::from_slice(&bytes).ok()?.into(),
            (Self::Bytes(bytes), ValueType::Decimal { digits: ..=MOST_DIGITS, places: places @ 0..=MOST_DIGITS }) => {
                decimal_text(i128::from_be_bytes(bytes.try_into().ok()?), places.unsigned_abs() as usize).into()
            }
            (Self::Bytes(bytes), _) => String::from_utf8(bytes).ok()?.into(),
        })
    }
}
