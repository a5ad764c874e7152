//! A statement under construction: SQL text, and the values bound to it.

use crate::Value;
use stride_base::Engine;

#[derive(Clone, Debug)]
pub enum Argument {
    One(Value),
    /// PostgreSQL's arrays.
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub engine: Engine,
    pub(crate) sql: String,
    pub(crate) arguments: Vec<Argument>,
    /// Whether the same text will come again, and so is worth keeping prepared.
    pub recurs: bool,
    /// The columns that are kept as the bytes which PostgreSQL sends, each with the number that its type must have.
    pub undecoded: Vec<(usize, u32)>,
}

impl Statement {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine, sql: String::new(), arguments: Vec::new(), recurs: true, undecoded: Vec::new() }
    }

    pub fn push(&mut self, sql: impl AsRef<str>) -> &mut Self {
        self.sql.push_str(sql.as_ref());
        self
    }

    pub fn argument(&mut self, argument: Argument) -> &mut Self {
        let is_bytes = matches!(argument, Argument::One(Value::Bytes(_)));
        self.arguments.push(argument);
        match self.engine {
            Engine::Postgres => self.push(format!("${}", self.arguments.len())),
            // The driver sends bytes as it sends text.
            Engine::MySql if is_bytes => self.push("CAST(? AS BINARY)"),
            Engine::MySql | Engine::Sqlite => self.push("?"),
        }
    }

    pub fn bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.argument(Argument::One(value.into()))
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

    /// The same, for a writer that can fail.
    pub fn try_each<T, E>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<&mut Self, E> {
        for (number, item) in items.into_iter().enumerate() {
            self.push(if number == 0 { "" } else { separator });
            write(self, item)?;
        }
        Ok(self)
    }

    pub fn prefixed(mut self, sql: &str) -> Self {
        self.sql.insert_str(0, sql);
        self
    }
}
