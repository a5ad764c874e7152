//! Tries what a run will need of Kafka, rights included.

use super::{Kafka, PROBE, TIMEOUT};
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::FutureRecord;
use rdkafka::{Offset, TopicPartitionList};
use std::time::Duration;
use stride_base::{Kind, Result};

impl Kafka {
    async fn check_creation(&self, topic: &str) -> Result<()> {
        let admin = self.admin()?;
        let new = NewTopic::new(topic, self.partitions as i32, TopicReplication::Fixed(-1));
        let options = AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).validate_only(true);
        match admin.create_topics([&new], &options).await.map_err(|error| self.unreachable(error))?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                Err(super::uncreatable(topic, code))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn check(&self, pool: &str) -> Result<()> {
        let (topic, exists, consumer) = (self.topic(pool), self.partitions(pool).await? > 0, self.client(pool)?);
        let (failure, mut place) = (|error| self.failure(&error, pool), TopicPartitionList::new());
        place.add_partition(&topic, 0);
        // Reading the group's offsets shows the right to it. Joining would disturb its consumers.
        let asked = place.clone();
        let offsets = tokio::task::spawn_blocking(move || (consumer.committed_offsets(asked, 2 * TIMEOUT), consumer));
        let (offsets, consumer) = offsets.await.map_err(|error| Kind::Failed.error(error))?;
        if let Some(denial) = offsets.err().and_then(|error| self.denial(error.rdkafka_error_code(), pool)) {
            return Err(denial);
        }
        if !exists {
            return self.check_creation(&topic).await;
        }
        let probe = FutureRecord::<_, str>::to(&topic).key(PROBE).partition(0);
        let written = self.producer()?.send(probe, Duration::ZERO).await.map_err(|(error, _)| failure(error))?;
        place.set_partition_offset(&topic, 0, Offset::Offset(written.offset.max(0))).map_err(failure)?;
        consumer.assign(&place).map_err(failure)?;
        let read = tokio::time::timeout(2 * TIMEOUT, async { consumer.recv().await.map(drop) }).await;
        read.map_err(|_| self.unreachable("a record that was written cannot be read"))?.map_err(failure)
    }
}
