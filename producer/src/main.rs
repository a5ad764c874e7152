//! `stride-producer`.

use clap::Parser;
use stride_config::Config;
use stride_process::Node;
use stride_process::program::{self, Flags};
use stride_process::server::Listen;
use stride_producer::Producer;

/// Fires Stride's triggers, cuts tables into ranges and sends them to consumers. Run several: one leads.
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
    program::main(&flags, "info", async {
        let stop = program::stop_signal()?;
        let node = Node::join_cluster(Config::load(&flags.config)?).await?;
        Producer::start(node, &listen, &[], stride_consumer::Handlers::new()).await?.run(stop).await;
        Ok(0)
    })
}
