//! A consumer as a process of its own.

use crate::Handlers;
use crate::consumer::{Consumer, Topology};
use axum::routing::get;
use clap::Parser;
use stride_base::Result;
use stride_config::Config;
use stride_process::Node;
use stride_process::program::{self, Flags};
use stride_process::server::{self, Listen, Readiness};

/// Claims the ranges that Stride's leader sends, and runs them. Start more to go faster.
#[derive(Parser)]
#[command(name = "stride-consumer", version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    listen: Listen,
}

/// Consumes until SIGTERM.
pub async fn serve(config: Config, listen: &Listen, handlers: Handlers) -> Result<()> {
    let (stop, node) = (program::stop_signal()?, Node::join_cluster(config).await?);
    node.check_clock().await?;
    let ((listener, address), ready) = (listen.bind().await?, Readiness::default());
    let consumer = Consumer::new(node, handlers, Topology::Apart, Some(address.to_string()))?;
    let routes = axum::Router::new().route("/metrics", get(|| async { server::metrics_page(Vec::new()) }));
    let _server = server::serve(listener, routes, vec![ready.clone()])?;
    consumer.run(ready, stop).await
}

pub fn main(handlers: Handlers) -> std::process::ExitCode {
    let Arguments { flags, listen } = Arguments::parse();
    program::main(&flags, "info", async { serve(Config::load(&flags.config)?, &listen, handlers).await.map(|()| 0) })
}
