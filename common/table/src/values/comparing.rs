//! One spelling for each value, however an engine or a column's type has spelt it.

use super::{ValueType, array_elements, utc_reading};
use crate::fit::Decimal;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use stride_db::{Value, ValueRef};

/// Deeper documents are compared as they are spelt.
const DEEPEST_JSON: usize = 100;

fn number(text: &str) -> Option<String> {
    Decimal::parse(text).map(|number| format!("{number:?}"))
}

fn json(text: &str, depth: usize) -> Option<String> {
    let inner = |raw: &RawValue| json(raw.get(), depth + 1);
    match text.trim_start().as_bytes().first().filter(|_| depth < DEEPEST_JSON)? {
        b'{' => {
            let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()?;
            let members = members.into_iter().map(|(name, raw)| Some(format!("{name:?}:{}", inner(raw)?)));
            Some(format!("{{{}}}", members.collect::<Option<Vec<_>>>()?.join(",")))
        }
        b'[' => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text).ok()?;
            Some(format!("[{}]", items.into_iter().map(inner).collect::<Option<Vec<_>>>()?.join(",")))
        }
        b'"' => Some(format!("{:?}", serde_json::from_str::<String>(text).ok()?)),
        _ => number(text).or(Some(text.trim().into())),
    }
}

impl ValueType {
    /// Two values of this type are the same if this is. NULL has none.
    pub fn comparable(&self, value: ValueRef<'_>) -> Option<String> {
        let text = value.text()?;
        let own = match self {
            Self::Bool => Some(["true", "t", "1"].contains(&&*text).to_string()),
            Self::Int32 | Self::Int64 | Self::Unsigned64 | Self::Decimal { .. } | Self::AnyDecimal => number(&text),
            Self::Float32 => text.parse::<f32>().ok().map(|float| format!("{float:?}")),
            Self::Float64 => text.parse::<f64>().ok().map(|float| format!("{float:?}")),
            Self::Date | Self::Clock | Self::Moment => utc_reading(&text).map(|reading| reading.to_string()),
            Self::TimeOfDay | Self::Duration => {
                text.contains('.').then(|| text.trim_end_matches('0').trim_end_matches('.').into())
            }
            Self::Json => json(&text, 0),
            Self::List(element) => array_elements(&text).map(|elements| {
                format!(
                    "{:?}",
                    Vec::from_iter(elements.into_iter().map(|text| element.comparable(Value::from(text).view())))
                )
            }),
            Self::Uuid | Self::Bytes | Self::Text | Self::TextOrNumber => None,
        };
        Some(own.unwrap_or_else(|| text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_alike_and_roundings_are_not() {
        for (kind, [one, same, other]) in [
            (ValueType::AnyDecimal, ["1.50", "1.5000", "1.51"]),
            (ValueType::Moment, ["2027-01-01T08:00:00.5+08:00", "2027-01-01T00:00:00.500000", "2027-01-01T00:00:01"]),
            (ValueType::Json, [r#"{"b": [1.10], "a": "\u00e9"}"#, r#"{"a":"é","b":[1.1]}"#, r#"{"a":"é","b":[1.11]}"#]),
            (ValueType::Json, ["12345678901234567890.1", "12345678901234567890.10", "1.2345678901234567e19"]),
            (ValueType::Duration, ["-838:00:10.500000", "-838:00:10.5", "-838:00:10"]),
            (ValueType::List(ValueType::Float64.into()), ["{1,NULL}", r#"{"1.0",NULL}"#, "{1}"]),
        ] {
            let [one, same, other] = [one, same, other].map(|text| kind.comparable(ValueRef::Text(text)));
            assert!(one == same && one != other, "{kind:?}");
        }
    }
}
