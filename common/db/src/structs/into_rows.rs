//! Serializes a handler's `Output` into a row. Whatever is not plain, such as a list for a JSON column, goes through JSON.

use super::PRIVATE_TO_JSON;
use crate::returned::Draft;
use crate::{Returned, Value, ValueRef, read_json};
use serde::ser::{Impossible, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};
use std::fmt;
use stride_base::Kind;

impl Returned {
    /// Where nothing `is_written`, only the rows with `_error` are kept.
    pub fn from_structs<T: Serialize>(rows: Vec<T>, is_written: bool) -> stride_base::Result<Self> {
        let mut returned = Self::default();
        for row in rows {
            let mut draft = returned.draft();
            if is_written && row.serialize(Fields { draft: &mut draft, name: String::new() }).is_ok() {
                draft.finish()?;
                continue;
            }
            draft.abandon();
            let json = serde_json::to_vec(&row).map_err(|error| Kind::Failed.error(error))?;
            if is_written { returned.add_line(&json)? } else { returned.add_if_refused(&json)? }
        }
        Ok(returned)
    }
}

/// Says that it takes JSON to go on. If the type itself has failed, it does so again there, with its reason.
#[derive(Debug)]
struct NotPlain;

type Plain<T = ()> = Result<T, NotPlain>;

impl fmt::Display for NotPlain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it is no plain value")
    }
}

impl std::error::Error for NotPlain {}

impl serde::ser::Error for NotPlain {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

macro_rules! not_plain {
    ($($method:ident($($argument:ty),*) -> $made:ty;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Plain<$made> {
            Err(NotPlain)
        }
    )*};
}

/// What a row and a field have in common: a wrapper is looked through, and a list or a variant with contents is not plain.
macro_rules! wrappers_and_lists {
    () => {
        type Ok = ();
        type Error = NotPlain;
        type SerializeSeq = Impossible<(), NotPlain>;
        type SerializeTuple = Impossible<(), NotPlain>;
        type SerializeTupleStruct = Impossible<(), NotPlain>;
        type SerializeTupleVariant = Impossible<(), NotPlain>;
        type SerializeStructVariant = Impossible<(), NotPlain>;

        fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Plain {
            value.serialize(self)
        }

        fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Plain {
            value.serialize(self)
        }

        fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Plain {
            Err(NotPlain)
        }

        not_plain! {
            serialize_unit_struct(&str) -> ();
            serialize_seq(Option<usize>) -> Self::SerializeSeq;
            serialize_tuple(usize) -> Self::SerializeTuple;
            serialize_tuple_struct(&str, usize) -> Self::SerializeTupleStruct;
            serialize_tuple_variant(&str, u32, &str, usize) -> Self::SerializeTupleVariant;
            serialize_struct_variant(&str, u32, &str, usize) -> Self::SerializeStructVariant;
        }
    };
}

/// Takes a struct or a map for a row.
struct Fields<'d, 'r> {
    draft: &'d mut Draft<'r>,
    /// A map's key, until its value comes.
    name: String,
}

fn add(draft: &mut Draft<'_>, name: &str, value: &(impl Serialize + ?Sized)) -> Plain {
    if value.serialize(Field(|plain: ValueRef<'_>| draft.add(name, plain))).is_ok() {
        return Ok(());
    }
    serde_json::to_string(value).and_then(|json| read_json(&json, |value| draft.add(name, value))).map_err(|_| NotPlain)
}

impl Serializer for Fields<'_, '_> {
    type SerializeMap = Self;
    type SerializeStruct = Self;
    wrappers_and_lists!();

    fn serialize_map(self, _: Option<usize>) -> Plain<Self> {
        Ok(self)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Plain<Self> {
        if name.starts_with(PRIVATE_TO_JSON) { Err(NotPlain) } else { Ok(self) }
    }

    not_plain! {
        serialize_bool(bool) -> (); serialize_char(char) -> (); serialize_str(&str) -> (); serialize_bytes(&[u8]) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> (); serialize_i64(i64) -> ();
        serialize_u8(u8) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> (); serialize_u64(u64) -> ();
        serialize_f32(f32) -> (); serialize_f64(f64) -> ();
        serialize_none() -> (); serialize_unit() -> (); serialize_unit_variant(&str, u32, &str) -> ();
    }
}

impl SerializeStruct for Fields<'_, '_> {
    type Ok = ();
    type Error = NotPlain;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Plain {
        add(self.draft, name, value)
    }

    fn end(self) -> Plain {
        Ok(())
    }
}

impl SerializeMap for Fields<'_, '_> {
    type Ok = ();
    type Error = NotPlain;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Plain {
        self.name.clear();
        key.serialize(Field(|key: ValueRef<'_>| self.name.push_str(&key.text().unwrap_or_default())))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Plain {
        add(self.draft, &self.name, value)
    }

    fn end(self) -> Plain {
        Ok(())
    }
}

/// Hands a plain value to its function.
struct Field<F>(F);

impl<F: FnOnce(ValueRef<'_>)> Field<F> {
    fn give(self, value: ValueRef<'_>) -> Plain {
        self.0(value);
        Ok(())
    }
}

macro_rules! integers {
    ($($method:ident($kind:ty))*) => {$(
        fn $method(self, number: $kind) -> Plain {
            self.give(ValueRef::Int(i128::from(number).try_into().map_err(|_| NotPlain)?))
        }
    )*};
}

impl<F: FnOnce(ValueRef<'_>)> Serializer for Field<F> {
    type SerializeMap = Impossible<(), NotPlain>;
    type SerializeStruct = Impossible<(), NotPlain>;
    wrappers_and_lists!();

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    fn serialize_bool(self, flag: bool) -> Plain {
        self.give(ValueRef::Bool(flag))
    }

    fn serialize_f32(self, number: f32) -> Plain {
        self.give(Value::float(number).view())
    }

    fn serialize_f64(self, number: f64) -> Plain {
        self.give(Value::float(number).view())
    }

    fn serialize_str(self, text: &str) -> Plain {
        self.give(ValueRef::Text(text))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Plain {
        self.give(ValueRef::Bytes(bytes))
    }

    fn serialize_none(self) -> Plain {
        self.give(ValueRef::Null)
    }

    fn serialize_unit(self) -> Plain {
        self.give(ValueRef::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Plain {
        self.give(ValueRef::Text(variant))
    }

    not_plain! {
        serialize_char(char) -> ();
        serialize_map(Option<usize>) -> Self::SerializeMap;
        serialize_struct(&str, usize) -> Self::SerializeStruct;
    }
}
