//! `serve`.

use stride_common::Result;
use stride_common::config::Config;
use stride_common::node::Node;
use stride_common::queue::{self, Kafka, Outbox};
use stride_common::service::{self, Listen, Readiness};
use stride_consumer::Handlers;
use stride_consumer::internal::Consumer;
use stride_producer::Producer;
use tokio_util::sync::CancellationToken;

pub async fn serve(config: Config, listen: &Listen, handlers: Handlers) -> Result<()> {
    let (stop, kafka, ready) = (service::stop_signal()?, Kafka::new(&config)?, Readiness::default());
    let node = Node::open(config).await?;
    let producer = Producer::start(node.clone(), listen, std::slice::from_ref(&ready)).await?;
    let (outbox, inbox) = match kafka {
        Some(kafka) => (Outbox::Kafka(kafka.clone()), kafka.subscribe(&node.config.consumer.pool)?),
        None => queue::channel(),
    };
    let consumer = Consumer { node, handlers, address: Some(producer.address.clone()), ready };
    let consumed = CancellationToken::new();
    let consume = async {
        let _consumed = consumed.clone().drop_guard();
        consumer.run(inbox, stop).await
    };
    tokio::join!(consume, producer.run(outbox, consumed.clone())).0
}
