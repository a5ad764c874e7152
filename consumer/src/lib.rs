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
mod task;
pub mod testing;
mod write;

pub use context::Context;
pub use handler::{Failure, Handler, Handlers};

/// For the `stride` program only.
#[doc(hidden)]
pub mod internal {
    pub use crate::intake::Consumer;
    pub use crate::task::{Trial, rehearse};
}

use clap::Parser;
use stride_common::Error;
use stride_common::config::Config;
use stride_common::node::Node;
use stride_common::queue::Kafka;
use stride_common::service::{self, Flags, Listen, Readiness};

/// Claims Stride's ranges from Kafka, and runs them. Start more to go faster.
#[derive(Parser)]
#[command(name = "stride-consumer", version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    listen: Listen,
}

/// The whole of `stride-consumer`, with your handlers built in. Call it from a plain `fn main`.
pub fn main(handlers: Handlers) -> std::process::ExitCode {
    let Arguments { flags, listen } = Arguments::parse();
    service::main(&flags, "info", async {
        let (stop, config) = (service::stop_signal()?, Config::load(&flags.config)?);
        let kafka = Kafka::new(&config)?;
        let kafka = kafka.ok_or_else(|| Error::usage("the file has no [kafka]", "add it, or run `stride serve`"))?;
        let node = Node::open(config).await?;
        node.check_clock().await?;
        let ((listener, address), ready) = (listen.bind().await?, Readiness::default());
        let routes =
            axum::Router::new().route("/metrics", axum::routing::get(|| async { service::metrics_page(Vec::new()) }));
        let _server = service::serve(listener, routes, vec![ready.clone()]);
        let (inbox, allow_commands) =
            (kafka.subscribe(&node.config.consumer.pool)?, node.config.consumer.allow_commands);
        intake::Consumer { node, handlers, allow_commands, address: Some(address.to_string()), ready }
            .run(inbox, stop)
            .await?;
        Ok(0)
    })
}
