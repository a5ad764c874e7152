//! Stride's worker, as a library. Implement [`Handler`] and pass it to [`main`], for a program that only consumes.
//! The `stride` crate has the same types, and all the commands.
#![warn(missing_docs)]

mod allocator;
mod api;
mod appetite;
mod calls;
mod chunk;
mod commit;
mod consumer;
mod health;
mod intake;
mod invoke;
mod journal;
mod metrics;
mod pace;
mod range;
mod service;
mod threads;
mod trial;
mod workshop;

pub use api::context::Context;
pub use api::handler::{Failure, Handler, Handlers};
pub use api::testing;

/// For the `stride` program only.
#[doc(hidden)]
pub mod internal {
    pub use crate::consumer::{Consumer, Topology};
    pub use crate::service::serve;
    pub use crate::trial::{Trial, try_chunk};
}

/// The whole of `stride-consumer`, with your handlers built in. Call it from a plain `fn main`.
pub fn main(handlers: Handlers) -> std::process::ExitCode {
    service::main(handlers)
}
