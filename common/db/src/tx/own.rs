//! Stride's own statements, in which `?` marks a value, and which may share a round trip.

use super::{Deferred, Health, Tx};
use crate::{BATCH, Row, Statement, Value, driver, list, marks};
use std::sync::Arc;
use stride_base::{Error, Kind, Result};

/// Well inside MySQL's least `max_allowed_packet`.
const INSERT_BYTES: usize = 2 << 20;

impl Tx {
    /// One of Stride's own statements, in which every `?` is a placeholder.
    fn own(&self, sql: &str, args: Vec<Value>) -> Result<Statement> {
        let places = sql.matches('?').count();
        if places != args.len() {
            let message = format!("one of Stride's own statements takes {places} values, and has {}", args.len());
            return Err(Kind::Failed.error(message));
        }
        let mut parts = sql.split('?');
        let mut statement = self.statement(parts.next().unwrap_or_default());
        for (value, part) in args.into_iter().zip(parts) {
            match self.writes_out().then(|| driver::literal(&value)).flatten() {
                Some(literal) => statement.push(literal).push(part),
                None => statement.bind(value).push(part),
            };
        }
        Ok(statement)
    }

    /// Whether one of Stride's own statements can share a round trip.
    fn joins(&self, own: &Statement) -> bool {
        self.writes_out() && own.arguments.is_empty()
    }

    /// Runs one of Stride's own changes, and tells how many rows it met.
    pub async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<u64> {
        let statement = self.own(sql, args)?;
        if !self.joins(&statement) {
            return self.run(statement).await;
        }
        Ok(self.send(&[&statement.sql]).await?.counts.pop().unwrap_or(0))
    }

    /// The same, but it may be sent only with a later statement, which then fails in its place.
    /// It fails with `unless_one`, if that is given, unless it meets exactly one row.
    pub async fn defer(&mut self, sql: &str, args: Vec<Value>, unless_one: Option<Error>) -> Result<()> {
        let statement = self.own(sql, args)?;
        if self.joins(&statement) {
            self.deferred.push(Deferred { sql: statement.sql, unless_one });
            return Ok(());
        }
        let met = self.run(statement).await?;
        unless_one.filter(|_| met != 1).map_or(Ok(()), Err)
    }

    /// Inserts rows, some hundreds to a statement. `head` ends before VALUES, and `tail` follows the rows.
    pub async fn insert(&mut self, head: &str, rows: &[Vec<Value>], tail: &str) -> Result<()> {
        let largest =
            rows.iter().map(|row| row.iter().map(|value| value.view().size()).sum::<usize>()).max().unwrap_or(1);
        for rows in rows.chunks((INSERT_BYTES / largest.max(1)).clamp(1, BATCH)) {
            let tuples = list(rows.iter().map(|row| format!("({})", marks(row.len()))));
            self.defer(&format!("{head} VALUES {tuples}{tail}"), rows.concat(), None).await?;
        }
        Ok(())
    }

    pub async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let statement = self.own(sql, args)?;
        let mut outcome = if !self.joins(&statement) {
            self.outcome(statement, Some(usize::MAX)).await?
        } else if self.session.single && self.health == Health::Unbegun {
            let outcome = self.send(&[&statement.sql, "COMMIT"]).await?;
            self.health = Health::Unbegun;
            outcome
        } else {
            self.send(&[&statement.sql]).await?
        };
        let names: Arc<[String]> = std::mem::take(&mut outcome.rows.columns).into();
        Ok(outcome.rows.iter().map(|row| Row::named(names.clone(), row.to_vec())).collect())
    }

    pub async fn first(&mut self, sql: &str, args: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.query(sql, args).await?.into_iter().next())
    }

    /// The one value of a query that always has a row.
    pub async fn number(&mut self, sql: &str, args: Vec<Value>) -> Result<i64> {
        self.first(sql, args).await?.unwrap_or_else(|| Row::new(Vec::new())).int()
    }

    /// A message or JSON, with what the database's encoding may lack written as JSON's escapes.
    pub fn storable(&self, value: impl Into<Value>) -> Value {
        match value.into() {
            Value::Text(text) if !text.is_ascii() && self.connection().is_ok_and(|to| !to.holds_any_text()) => {
                let escaped = |unit: u16| match u8::try_from(unit) {
                    Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
                    _ => format!("\\u{unit:04x}"),
                };
                Value::Text(text.encode_utf16().map(escaped).collect())
            }
            other => other,
        }
    }
}
