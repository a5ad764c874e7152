//! Calls a handler in a plain test, with no database, no Kafka and no runtime of your own.
//!
//! ```
//! # use stride_consumer::{Context, Failure, Handler, testing::Call};
//! struct Double;
//! impl Handler for Double {
//!     type Input = i64;
//!     type Output = i64;
//!     async fn handle(&self, context: &Context, rows: Vec<i64>) -> Result<Vec<i64>, Failure> {
//!         let factor: i64 = context.param("factor")?;
//!         Ok(rows.iter().map(|row| row * factor).collect())
//!     }
//! }
//! assert_eq!(Call::new().param("factor", 2).run(&Double, vec![1, 2]).unwrap().rows, [2, 4]);
//! ```

use crate::{Context, Failure, Handler};

/// One call of a handler, under construction.
#[derive(Debug)]
pub struct Call(Context);

/// What a handler returned and asked for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// The rows that would be written.
    pub rows: Vec<T>,
    /// Each key that it skipped, its parts between commas, with the error.
    pub skipped: Vec<(String, String)>,
    /// Whether it asked to be called again.
    pub call_again: bool,
}

impl Default for Call {
    fn default() -> Self {
        Self::new()
    }
}

impl Call {
    /// The first attempt at a chunk of a job named `test`.
    pub fn new() -> Self {
        let mut context = Context::blank();
        (context.job, context.idempotency_key) = ("test".into(), "test/0/0".into());
        context.attempt = 1;
        Self(context)
    }

    /// Sets a parameter. Give a decimal as a string, as a run does.
    #[must_use]
    pub fn param(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.0.params.insert(name.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    /// Sets the business date, such as `2027-01-05`, and the zone that it is in.
    #[must_use]
    pub fn date(mut self, date: &str, timezone: &str) -> Self {
        (self.0.date, self.0.timezone) = (date.into(), timezone.into());
        self
    }

    /// Makes it a call for shard `item` of `count`.
    #[must_use]
    pub fn shard(mut self, item: u32, count: u32, parameter: Option<&str>) -> Self {
        (self.0.shard, self.0.shards, self.0.shard_parameter) = (item, count, parameter.map(Into::into));
        self
    }

    /// Calls `before`, `handle` and `after`.
    pub fn run<H: Handler>(self, handler: &H, rows: Vec<H::Input>) -> Result<Outcome<H::Output>, Failure> {
        let rows = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            handler.before(&self.0).await?;
            let rows = handler.handle(&self.0, rows).await;
            handler.after(&self.0).await;
            rows
        })?;
        let requests = self.0.take_requests();
        let skipped = requests.skipped.into_iter().map(|(key, error)| (key.to_string(), error)).collect();
        Ok(Outcome { rows, skipped, call_again: requests.again })
    }
}
