//! A consumer as a process of its own.

use crate::Handlers;
use crate::intake::Consumer;
use axum::routing::get;
use clap::Parser;
use stride_common::config::Config;
use stride_common::node::Node;
use stride_common::queue::Kafka;
use stride_common::service::{self, Flags, Listen, Readiness};
use stride_common::{Error, Result};

/// Claims Stride's ranges from Kafka, and runs them. Start more to go faster.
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
    let (stop, kafka) = (service::stop_signal()?, Kafka::new(&config)?);
    let kafka = kafka.ok_or_else(|| Error::usage("the file has no [kafka]", "add it, or run `stride serve`"))?;
    let node = Node::open(config).await?;
    node.check_clock().await?;
    let ((listener, address), ready) = (listen.bind().await?, Readiness::default());
    let routes = axum::Router::new().route("/metrics", get(|| async { service::metrics_page(Vec::new()) }));
    let _server = service::serve(listener, routes, vec![ready.clone()]);
    let inbox = kafka.subscribe(&node.config.consumer.pool)?;
    Consumer { node, handlers, address: Some(address.to_string()), ready }.run(inbox, stop).await
}

pub fn main(handlers: Handlers) -> std::process::ExitCode {
    let Arguments { flags, listen } = Arguments::parse();
    service::main(&flags, "info", async { serve(Config::load(&flags.config)?, &listen, handlers).await.map(|()| 0) })
}
