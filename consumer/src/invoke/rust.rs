//! Runs a Rust handler on a thread of its own, where it can neither stall nor crash anything else.

use crate::api::context::Context;
use crate::api::handler::{Call, Handlers};
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_db::Returned;

/// How long a handler has, after its cancellation signal, before its future is dropped.
pub const WIND_DOWN: Duration = Duration::from_secs(1);

pub async fn call(handlers: &Handlers, name: &str, context: &Context, call: Call) -> Result<Returned> {
    let handler =
        handlers.0.get(name).cloned().ok_or_else(|| Kind::Failed.error(format!("there is no handler {name:?}")))?;
    let (context, runtime) = (context.clone(), tokio::runtime::Handle::current());
    // Signals the handler if this future is dropped.
    let signal = context.cancelled.clone().drop_guard();
    let thread = tokio::task::spawn_blocking(move || {
        let handled = async {
            let overdue = async {
                context.cancelled().await;
                tokio::time::sleep(WIND_DOWN).await;
            };
            let done =
                tokio::select! { biased; done = handler.call(&context, call) => Some(done), () = overdue => None };
            // A handler that was told to stop may have returned early, with only some of its rows done.
            done.filter(|_| !context.is_cancelled())
                .ok_or_else(|| Kind::Stopped.error("the handler was cancelled"))?
                .map_err(|failure| failure.0)
        };
        stride_process::capture::capturing(context.listener(), || runtime.block_on(handled))
    });
    let ended = thread.await;
    signal.disarm();
    ended.map_err(|error| {
        let panic = error.try_into_panic().ok();
        let said = panic.as_ref().and_then(|panic| {
            panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str))
        });
        Kind::Failed.error(format!("the handler {name:?} panicked: {}", said.unwrap_or("with no message")))
    })?
}
