//! What the types that read themselves from text look like in a JSON Schema.

use crate::keys::Key;
use crate::time::{Period, SessionZone, Window, Zone};
use crate::{List, Setting};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use std::borrow::Cow;

macro_rules! written_as {
    ($($type:ty => $schema:tt)*) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

written_as! {
    Key => { "type": ["string", "array"], "items": { "type": "string" } }
    List => { "type": ["string", "array"], "items": { "type": "string" } }
    Period => { "type": "string", "examples": ["500ms", "10s", "5m", "2h", "30d"] }
    SessionZone => { "type": "string", "examples": ["Asia/Shanghai", "+08:00"] }
    Setting => { "type": ["string", "number", "boolean"] }
    Window => { "type": "string", "examples": ["22:00-06:00"] }
    Zone => { "type": "string", "examples": ["Europe/Berlin"] }
}
