//! Stride runs a job over every row of a big table, exactly once. This crate is the `stride` program, to which
//! you can add your own Rust handlers.
//!
//! ```no_run
//! use stride::{Context, Failure, Handler, Handlers};
//!
//! #[derive(serde::Deserialize)]
//! struct Order { id: i64, cents: i64 }
//! #[derive(serde::Serialize)]
//! struct Settled { id: i64, fee_cents: i64 }
//!
//! struct Settle;
//!
//! impl Handler for Settle {
//!     type Input = Order;
//!     type Output = Settled;
//!
//!     async fn handle(&self, _: &Context, orders: Vec<Order>) -> Result<Vec<Settled>, Failure> {
//!         Ok(orders.iter().map(|order| Settled { id: order.id, fee_cents: order.cents / 50 }).collect())
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     stride::main(Handlers::new().with("settle", Settle))
//! }
//! ```
#![warn(missing_docs)]

mod arguments;
mod commands;
mod follow;
mod inspect;
mod output;
mod rights;

pub use stride_consumer::{Context, Failure, Handler, Handlers, testing};

/// The whole of `stride`, with your handlers built in. Call it from a plain `fn main`.
pub fn main(handlers: Handlers) -> std::process::ExitCode {
    let arguments::Arguments { flags, command } = clap::Parser::parse();
    let is_service = matches!(command, arguments::Command::Serve { .. } | arguments::Command::Consume { .. });
    let body = commands::dispatch(command, &flags.config, handlers);
    stride_common::service::main(&flags, if is_service { "info" } else { "warn" }, Box::pin(body))
}
