//! A statement under construction: SQL text, and the values bound to it.

use super::{Column, Dialect, Engine, Value};
use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeZone, Utc};
use chrono_tz::Tz;

#[derive(Clone, Debug)]
pub(super) enum Argument {
    One(Value),
    /// PostgreSQL's arrays.
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

/// The zone that a session really has: MySQL without its zone tables knows only offsets.
#[derive(Clone, Copy, Debug)]
pub(super) enum SessionZone {
    Named(Tz),
    Fixed(FixedOffset),
}

impl SessionZone {
    pub fn clock(self, moment: DateTime<Utc>) -> NaiveDateTime {
        match self {
            Self::Named(zone) => moment.with_timezone(&zone).naive_local(),
            Self::Fixed(offset) => moment.with_timezone(&offset).naive_local(),
        }
    }

    pub fn offset(self, clock: NaiveDateTime) -> Option<FixedOffset> {
        match self {
            Self::Named(zone) => zone.offset_from_local_datetime(&clock).earliest().map(|offset| offset.fix()),
            Self::Fixed(offset) => Some(offset),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) engine: Engine,
    pub(super) zone: SessionZone,
    pub(super) sql: String,
    pub(super) arguments: Vec<Argument>,
    /// Whether the same text will come again, and so is worth keeping prepared.
    pub(super) recurs: bool,
}

impl Statement {
    pub(super) fn new(engine: Engine, zone: SessionZone) -> Self {
        Self { engine, zone, sql: String::new(), arguments: Vec::new(), recurs: true }
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        self.engine.dialect()
    }

    pub fn push(&mut self, sql: impl AsRef<str>) -> &mut Self {
        self.sql.push_str(sql.as_ref());
        self
    }

    pub(super) fn argument(&mut self, argument: Argument) -> &mut Self {
        self.arguments.push(argument);
        match self.engine {
            Engine::Postgres => self.push(format!("${}", self.arguments.len())),
            Engine::MySql | Engine::Sqlite => self.push("?"),
        }
    }

    pub fn bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.argument(Argument::One(value.into()))
    }

    /// Binds a part of a key with its column's own type, so that the index is used.
    pub fn bind_key(&mut self, column: &Column, text: &str) -> &mut Self {
        self.dialect().bind_key(self, column, text);
        self
    }

    /// Writes each of `items` with `separator` between them.
    pub fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        for (number, item) in items.into_iter().enumerate() {
            self.push(if number == 0 { "" } else { separator });
            write(self, item);
        }
        self
    }

    pub fn prefixed(mut self, sql: &str) -> Self {
        self.sql.insert_str(0, sql);
        self
    }
}
