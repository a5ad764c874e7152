//! How a range reaches a consumer: through Kafka, or through the store alone. Nothing else knows which.
//!
//! Either way only a pointer travels. The store decides who may claim the range, so a delivery may be lost or repeated.

mod inbox;
mod kafka;
mod polling;
mod redis;
mod relay;

pub use inbox::{Delivery, Inbox};
pub use redis::Redis;
pub use relay::Relay;

use kafka::Kafka;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_model::member::{Carrier, Member};
use stride_model::range::{Extent, Ticket};
use stride_model::run::Run;
use stride_store::{Store, Topic};

/// A range on its way.
pub struct Parcel<'a> {
    pub run: &'a Run,
    pub ticket: Ticket,
    pub extent: &'a Extent,
    /// None while the pool has no consumer.
    pub consumer: Option<&'a Member>,
    /// What `read` returned, where the leader pushes it.
    pub rows: Option<Box<RawValue>>,
}

#[derive(Clone)]
pub struct Transport {
    store: Store,
    kafka: Option<Arc<Kafka>>,
}

fn digest(rows: &RawValue) -> String {
    hex::encode(Sha256::digest(rows.get()))
}

impl Transport {
    /// Connects to nothing yet.
    pub fn new(config: &Config, store: &Store) -> Result<Self> {
        Ok(Self { store: store.clone(), kafka: Kafka::new(config)? })
    }

    pub fn carrier(&self) -> Carrier {
        if self.kafka.is_some() { Carrier::Kafka } else { Carrier::Store }
    }

    /// Checks that the pool's ranges could be sent and received. It leaves only a record that consumers ignore.
    pub async fn check(&self, pool: &str) -> Result<()> {
        let Some(kafka) = &self.kafka else { return Ok(()) };
        kafka.check(pool).await
    }

    /// Makes what the pool needs, and tells how many consumers it can keep busy.
    pub async fn prepare(&self, pool: &str) -> Result<usize> {
        let Some(kafka) = &self.kafka else { return Ok(usize::MAX) };
        kafka.ensure_topic(pool).await
    }

    pub async fn send(&self, parcel: Parcel<'_>) -> Result<()> {
        if let Some(rows) = &parcel.rows {
            let carried = self.kafka.is_none().then(|| rows.get());
            if !self.store.seal_rows(parcel.ticket, &digest(rows), carried).await? {
                return Err(Kind::Contention.error("reading the rows outlasted the message's lease"));
            }
        }
        match &self.kafka {
            Some(kafka) => kafka.publish(parcel).await?,
            None => self.store.wake.send(&[Topic::Sent]),
        }
        Ok(())
    }

    pub fn subscribe(&self, node: &str, pool: &str) -> Result<Inbox> {
        match &self.kafka {
            Some(kafka) => kafka.subscribe(pool),
            None => Ok(polling::subscribe(self.store.clone(), node.into())),
        }
    }
}
