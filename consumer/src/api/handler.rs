//! The trait for users' Rust code, and the set of handlers that a program has.

use crate::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Error, Kind};
use stride_db::{Returned, Rows};

/// Your code for one chunk of rows.
///
/// Each call has a thread to itself, so it may block. It may be called again for the same rows, after a crash for
/// instance; the rows that it returns are written exactly once.
#[allow(async_fn_in_trait)]
pub trait Handler: Send + Sync + 'static {
    /// A row of the job's `read`. Use `()` where the job has none.
    type Input: DeserializeOwned;
    /// A row for the job's `write`. Use `()` where the job has none.
    type Output: Serialize;

    /// Does one chunk.
    async fn handle(&self, context: &Context, rows: Vec<Self::Input>) -> Result<Vec<Self::Output>, Failure>;

    /// Called on each node before its first chunk of a run, and again after a pause or a retry.
    async fn before(&self, _context: &Context) -> Result<(), Failure> {
        Ok(())
    }

    /// Called on each node where `before` succeeded, once the run has stopped or the node shuts down.
    async fn after(&self, _context: &Context) {}
}

/// Why a chunk failed, and whether to try it again. Any error converts into one that is retried.
#[derive(Debug)]
pub struct Failure(pub(crate) Error);

impl Failure {
    /// Tries the range again, within the job's `retries`.
    pub fn retry(message: impl fmt::Display) -> Self {
        Self(Kind::Failed.error(message))
    }

    /// The same, no sooner than after `wait`.
    pub fn retry_after(message: impl fmt::Display, wait: Duration) -> Self {
        Self(Error { retry_after: Some(wait), ..Kind::Failed.error(message) })
    }

    /// Fails the range at once.
    pub fn give_up(message: impl fmt::Display) -> Self {
        Self(Kind::Permanent.error(message))
    }

    /// Whether the range would be tried again.
    pub fn is_retried(&self) -> bool {
        self.0.kind != Kind::Permanent
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        Self::retry(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

/// One of a handler's three methods.
pub(crate) enum Call {
    Before,
    Handle { rows: Option<Arc<Rows>>, writes: bool },
    After,
}

/// A handler with its row types out of sight.
pub(crate) trait Erased: Send + Sync {
    fn call<'a>(
        &'a self,
        context: &'a Context,
        call: Call,
    ) -> Pin<Box<dyn Future<Output = Result<Returned, Failure>> + 'a>>;
}

impl<H: Handler> Erased for H {
    fn call<'a>(
        &'a self,
        context: &'a Context,
        call: Call,
    ) -> Pin<Box<dyn Future<Output = Result<Returned, Failure>> + 'a>> {
        Box::pin(async move {
            match call {
                Call::Before => self.before(context).await?,
                Call::After => self.after(context).await,
                Call::Handle { rows, writes } => {
                    let unfit =
                        |error| Failure::give_up(format!("a row of `read` does not fit the handler's Input: {error}"));
                    let given = rows.unwrap_or_default().to_structs().map_err(unfit)?;
                    return Returned::from_structs(self.handle(context, given).await?, writes).map_err(Failure);
                }
            }
            Ok(Returned::default())
        })
    }
}

/// A program's handlers, by the names that jobs give in `handler`.
#[derive(Clone, Default)]
pub struct Handlers(pub(crate) BTreeMap<String, Arc<dyn Erased>>);

impl Handlers {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a handler, in place of any other of that name.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, handler: impl Handler) -> Self {
        self.0.insert(name.into(), Arc::new(handler));
        self
    }
}
