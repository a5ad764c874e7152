//! `serve`.

use stride_base::Result;
use stride_config::Config;
use stride_consumer::Handlers;
use stride_consumer::internal::{Consumer, Topology};
use stride_process::server::{Listen, Readiness};
use stride_process::{Node, program};
use stride_producer::Producer;
use tokio_util::sync::CancellationToken;

/// The producer stops only once the consumer has handed back its ranges.
pub async fn serve(config: Config, listen: &Listen, handlers: Handlers) -> Result<()> {
    let (stop, ready, node) = (program::stop_signal()?, Readiness::default(), Node::open(config).await?);
    let producer = Producer::start(node.clone(), listen, std::slice::from_ref(&ready), handlers.clone()).await?;
    let consumer = Consumer::new(node, handlers, Topology::WithProducer, Some(producer.address.clone()))?;
    let consumed = CancellationToken::new();
    let consume = async {
        let _consumed = consumed.clone().drop_guard();
        consumer.run(ready, stop).await
    };
    tokio::join!(consume, producer.run(consumed.clone())).0
}
