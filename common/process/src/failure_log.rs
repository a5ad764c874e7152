//! The log of something that is tried again and again.

use std::time::{Duration, Instant};
use stride_base::{Kind, Result};

/// Contention that lasts longer than this is no mere lost race.
const PASSING: Duration = Duration::from_secs(2);

/// Logs a failure that repeats only when it changes, and says when it is over.
pub struct FailureLog {
    what: &'static str,
    last: Option<String>,
    failing_since: Option<Instant>,
}

impl FailureLog {
    pub fn of(what: &'static str) -> Self {
        Self { what, last: None, failing_since: None }
    }

    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        self.failing_since = result.is_err().then(|| self.failing_since.unwrap_or_else(Instant::now));
        let is_passing = self.failing_since.is_some_and(|since| since.elapsed() < PASSING);
        match &result {
            Ok(_) if self.last.take().is_some() => tracing::info!("{} works again", self.what),
            Err(error) if error.kind == Kind::Stopped || (error.kind.is_contention() && is_passing) => {
                tracing::debug!("{}: {error}", self.what)
            }
            Err(error) if self.last.as_ref() != Some(&error.message) => {
                tracing::warn!("{}: {error}", self.what);
                self.last = Some(error.message.clone());
            }
            _ => {}
        }
        result.ok()
    }
}
