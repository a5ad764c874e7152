//! Stride's worker, as a library: the way to run your own Rust code over a table's rows.
//!
//! ```no_run
//! use stride_consumer::{Context, Failure, Handler, Handlers};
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
//!     stride_consumer::main(Handlers::new().with("settle", Settle))
//! }
//! ```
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
mod write;

pub use context::Context;
pub use handler::{Failure, Handler, Handlers};

/// For the `stride` program only.
#[doc(hidden)]
pub mod internal {
    pub use crate::intake::Consumer;
    pub use crate::service::serve;
    pub use crate::task::{Trial, rehearse};

    pub fn has(handlers: &crate::Handlers, name: &str) -> bool {
        handlers.0.contains_key(name)
    }
}

/// The whole of `stride-consumer`, with your handlers built in. Call it from a plain `fn main`.
pub fn main(handlers: Handlers) -> std::process::ExitCode {
    service::main(handlers)
}
