//! Values on their way to and from MySQL.

use crate::driver::not_text;
use crate::{Argument, Value};
use mysql_async::Column;
use mysql_async::consts::ColumnType;
use stride_base::Result;

/// The character set of bytes.
const BINARY: u16 = 63;

pub(super) fn encode(argument: Argument) -> mysql_async::Value {
    match argument {
        Argument::One(Value::Bool(flag)) => i64::from(flag).into(),
        Argument::One(Value::Int(number)) => number.into(),
        Argument::One(Value::Number(text) | Value::Text(text)) => text.into(),
        Argument::One(Value::Bytes(bytes)) => bytes.into(),
        Argument::One(Value::Null) | Argument::Ints(_) | Argument::Texts(_) => mysql_async::Value::NULL,
    }
}

fn unsigned(number: u64) -> Value {
    i64::try_from(number).map_or_else(|_| Value::Number(number.to_string()), Value::Int)
}

/// Zero dates are kept.
pub(super) fn decode(value: mysql_async::Value, column: &Column) -> Result<Value> {
    use ColumnType::*;
    use mysql_async::Value::*;
    let fraction = |micros: u32| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    Ok(match (value, column.column_type()) {
        (NULL, _) => Value::Null,
        (Int(number), _) => Value::Int(number),
        (UInt(number), _) => unsigned(number),
        (Float(number), _) => Value::float(number),
        (Double(number), _) => Value::float(number),
        (Date(year, month, day, ..), MYSQL_TYPE_DATE) => format!("{year:04}-{month:02}-{day:02}").into(),
        (Date(year, month, day, hour, minute, second, micros), _) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Bytes(bits), MYSQL_TYPE_BIT) => unsigned(bits.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))),
        (Bytes(bytes), kind) => {
            let is_spelt = kind.is_numeric_type()
                || matches!(kind, MYSQL_TYPE_JSON | MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP);
            if column.character_set() == BINARY && !is_spelt {
                Value::Bytes(bytes)
            } else {
                Value::Text(String::from_utf8(bytes).map_err(|_| not_text(&column.name_str()))?)
            }
        }
    })
}
