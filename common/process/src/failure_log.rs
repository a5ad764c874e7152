//! The log of something that is tried again and again.

use stride_base::{Kind, Result};

/// Logs a failure that repeats only when it changes, and says when it is over.
pub struct FailureLog {
    what: &'static str,
    last: Option<String>,
}

impl FailureLog {
    pub fn of(what: &'static str) -> Self {
        Self { what, last: None }
    }

    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        match &result {
            Ok(_) if self.last.take().is_some() => tracing::info!("{} works again", self.what),
            Err(error) if error.kind == Kind::Stopped || error.kind.is_contention() => {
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
