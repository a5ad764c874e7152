//! Stride's worker, as a library. Implement [`Handler`] and pass it to [`main`], for a program that only consumes.
//! The `stride` crate has the same types, and all the commands.
#![warn(missing_docs)]

mod chunk;
mod context;
mod handler;
mod handlers;
mod intake;
mod metrics;
mod pace;
mod piece;
mod range;
mod service;
mod task;
pub mod testing;

pub use context::Context;
pub use handler::{Failure, Handler, Handlers};

/// For the `stride` program only.
#[doc(hidden)]
pub mod internal {
    pub use crate::intake::Consumer;
    pub use crate::service::serve;
    pub use crate::task::rehearse;

    pub fn has(handlers: &crate::Handlers, name: &str) -> bool {
        handlers.0.contains_key(name)
    }
}

/// The whole of `stride-consumer`, with your handlers built in. Call it from a plain `fn main`.
pub fn main(handlers: Handlers) -> std::process::ExitCode {
    service::main(handlers)
}
