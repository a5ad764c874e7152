//! `stride-producer`.

use clap::Parser;
use stride_common::Error;
use stride_common::config::Config;
use stride_common::node::Node;
use stride_common::queue::{Kafka, Outbox};
use stride_common::service::{self, Flags, Listen};
use stride_producer::Producer;

/// Fires Stride's triggers, cuts tables into ranges and publishes them to Kafka. Run several: one leads.
#[derive(Parser)]
#[command(name = "stride-producer", version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    listen: Listen,
}

fn main() -> std::process::ExitCode {
    let Arguments { flags, listen } = Arguments::parse();
    service::main(&flags, "info", async {
        let (stop, config) = (service::stop_signal()?, Config::load(&flags.config)?);
        let kafka = Kafka::new(&config)?;
        let kafka = kafka.ok_or_else(|| Error::usage("the file has no [kafka]", "add it, or run `stride serve`"))?;
        Producer::start(Node::open(config).await?, &listen, &[]).await?.run(Outbox::Kafka(kafka), stop).await;
        Ok(0)
    })
}
