//! Values on their way to and from PostgreSQL.

use crate::{Argument, Rows, Value, ValueRef};
use stride_base::{Kind, Result};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Column, Row};

/// A value of one of Stride's own statements written out: only numbers and plain words. All else is bound.
pub(crate) fn literal(value: &Value) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" -_:.,\"{}[]".contains(&byte);
    match value {
        Value::Null => Some("NULL".into()),
        Value::Int(number @ 0..) => Some(number.to_string()),
        Value::Text(text) if text.bytes().all(is_plain) => Some(format!("'{text}'")),
        _ => None,
    }
}

pub(super) fn type_of(argument: &Argument) -> Type {
    match argument {
        // The server works it out.
        Argument::One(Value::Null) => Type::UNKNOWN,
        Argument::One(Value::Bool(_)) => Type::BOOL,
        Argument::One(Value::Int(_)) => Type::INT8,
        Argument::One(Value::Number(_) | Value::Text(_)) => Type::TEXT,
        Argument::One(Value::Bytes(_)) => Type::BYTEA,
        Argument::Ints(_) => Type::INT8_ARRAY,
        Argument::Texts(_) => Type::TEXT_ARRAY,
    }
}

impl ToSql for Argument {
    fn to_sql(
        &self,
        kind: &Type,
        to: &mut bytes::BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::One(Value::Null) => Ok(IsNull::Yes),
            Self::One(Value::Bool(flag)) => flag.to_sql(kind, to),
            Self::One(Value::Int(number)) => number.to_sql(kind, to),
            Self::One(Value::Number(text) | Value::Text(text)) => text.to_sql(kind, to),
            Self::One(Value::Bytes(bytes)) => bytes.to_sql(kind, to),
            Self::Ints(numbers) => numbers.to_sql(kind, to),
            Self::Texts(texts) => texts.to_sql(kind, to),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// For each column, whether it is one of the `wanted`.
pub(super) fn undecoded_among(columns: &[Column], wanted: &[(usize, u32)]) -> Result<Vec<bool>> {
    if wanted.iter().any(|(at, kind)| columns.get(*at).is_none_or(|column| column.type_().oid() != *kind)) {
        return Err(Kind::Failed.error("`read` returns other columns than when the run began"));
    }
    Ok((0..columns.len()).map(|column| wanted.iter().any(|(at, _)| *at == column)).collect())
}

struct Undecoded<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Undecoded<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A query casts every other type to text.
pub(super) fn decode(row: &Row, at: usize, is_undecoded: bool, to: &mut Rows) -> Result<(), tokio_postgres::Error> {
    let float;
    let value = match *row.columns()[at].type_() {
        _ if is_undecoded => row.try_get::<_, Option<_>>(at)?.map(|Undecoded(bytes)| ValueRef::Bytes(bytes)),
        Type::BOOL => row.try_get::<_, Option<_>>(at)?.map(ValueRef::Bool),
        Type::INT2 => row.try_get::<_, Option<i16>>(at)?.map(|number| ValueRef::Int(number.into())),
        Type::INT4 => row.try_get::<_, Option<i32>>(at)?.map(|number| ValueRef::Int(number.into())),
        Type::INT8 => row.try_get::<_, Option<_>>(at)?.map(ValueRef::Int),
        Type::FLOAT4 => {
            float = row.try_get::<_, Option<f32>>(at)?.map(Value::float);
            float.as_ref().map(Value::view)
        }
        Type::FLOAT8 => {
            float = row.try_get::<_, Option<f64>>(at)?.map(Value::float);
            float.as_ref().map(Value::view)
        }
        Type::BYTEA => row.try_get::<_, Option<_>>(at)?.map(ValueRef::Bytes),
        _ => row.try_get::<_, Option<_>>(at)?.map(ValueRef::Text),
    };
    to.push_value(value.unwrap_or(ValueRef::Null));
    Ok(())
}
