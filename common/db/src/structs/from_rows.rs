//! Deserializes a handler's `Input` from a row.

use super::PRIVATE_TO_JSON;
use crate::json::Speller;
use crate::{RowRef, Rows, Value, ValueRef};
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Result};

impl Rows {
    pub fn to_structs<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut all = Vec::with_capacity(self.len());
        for row in self.iter() {
            all.push(T::deserialize(Fields { rows: self, row, next: 0 })?);
        }
        Ok(all)
    }
}

/// Gives a newtype its inner value, or one of `serde_json`'s own types its `json`.
fn newtype<'de, V: Visitor<'de>>(
    inner: impl Deserializer<'de, Error = Error>,
    name: &'static str,
    visitor: V,
    json: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<V::Value> {
    match name.starts_with(PRIVATE_TO_JSON) {
        true => serde_json::Deserializer::from_reader(&*json()?).deserialize_newtype_struct(name, visitor),
        false => visitor.visit_newtype_struct(inner),
    }
}

#[derive(Clone, Copy)]
struct Fields<'de> {
    rows: &'de Rows,
    row: RowRef<'de>,
    next: usize,
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.rows.columns.get(self.next).map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let field = self.rows.columns.get(self.next).zip(self.row.get(self.next));
        let (name, value) = field.ok_or_else(|| Error::custom("the row has no more columns"))?;
        self.next += 1;
        seed.deserialize(Field(value)).map_err(|error| Error::custom(format!("the column {name:?}: {error}")))
    }
}

impl<'de> Deserializer<'de> for Fields<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        newtype(self, name, visitor, || {
            let mut json = Vec::new();
            Speller::for_users(self.rows).write(&mut json, self.row);
            Ok(json)
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(MapAccessDeserializer::new(self))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

#[derive(Clone, Copy)]
struct Field<'de>(ValueRef<'de>);

/// Digits are read straight into the type that is asked for, and never by way of a narrower one.
macro_rules! wide_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match self.0 {
                ValueRef::Number(digits) => serde_json::Deserializer::from_str(digits).$method(visitor),
                ValueRef::Text("NaN") => visitor.visit_f64(f64::NAN),
                ValueRef::Text("Infinity") => visitor.visit_f64(f64::INFINITY),
                ValueRef::Text("-Infinity") => visitor.visit_f64(f64::NEG_INFINITY),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Field<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            ValueRef::Null => visitor.visit_unit(),
            ValueRef::Bool(flag) => visitor.visit_bool(flag),
            ValueRef::Int(number @ 0..) => visitor.visit_u64(number.unsigned_abs()),
            ValueRef::Int(number) => visitor.visit_i64(number),
            ValueRef::Number(digits) => serde_json::Deserializer::from_str(digits).deserialize_any(visitor),
            ValueRef::Text(text) => visitor.visit_borrowed_str(text),
            bytes @ ValueRef::Bytes(_) => visitor.visit_string(bytes.text().unwrap_or_default().into_owned()),
        }
    }

    wide_numbers! { deserialize_f32 deserialize_f64 deserialize_i128 deserialize_u128 }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        newtype(self, name, visitor, || serde_json::to_vec(&Value::from(self.0)))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match self.0 {
            ValueRef::Text(variant) => visitor.visit_enum(variant.into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    /// A type that asks for bytes gets the bytes themselves, and not their spelling.
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            ValueRef::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            ValueRef::Text(text) => visitor.visit_borrowed_bytes(text.as_bytes()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str string unit unit_struct seq tuple tuple_struct map struct identifier
    }
}
