//! How a range reaches a consumer: through Kafka, or through a channel inside one process.

mod client;
mod kafka;
mod subscription;

pub use kafka::Kafka;

use crate::keys::ShownBounds;
use crate::range::{Extent, Ticket};
use crate::run::{Run, RunId};
use crate::store::Claim;
use crate::{Kind, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const VERSION: u32 = 1;
/// Messages that wait to be claimed. More are dropped, and sent again.
const BACKLOG: usize = 4_096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    version: u32,
    pub job: String,
    run: RunId,
    run_uuid: Uuid,
    range: i64,
    attempt: i64,
    start: Option<crate::keys::Key>,
    #[serde(default)]
    start_inclusive: bool,
    end: Option<crate::keys::Key>,
    /// What `read` returned, where the leader pushes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Box<RawValue>>,
}

impl Message {
    pub fn new(run: &Run, ticket: Ticket, extent: &Extent) -> Self {
        let ShownBounds { start, start_inclusive, end } = extent.bounds.as_ref().into();
        let (job, run_uuid, Ticket { run, range, attempt }) = (run.name.clone(), run.uuid, ticket);
        Self { version: VERSION, job, run, run_uuid, range, attempt, start, start_inclusive, end, rows: None }
    }

    fn parse(payload: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(payload).ok().filter(|message| message.version == VERSION)
    }

    pub fn claim(&self) -> Claim {
        Claim {
            ticket: Ticket { run: self.run, range: self.range, attempt: self.attempt },
            run: self.run_uuid,
            digest: self.rows.as_ref().map(|rows| hex::encode(Sha256::digest(rows.get()))),
        }
    }
}

/// Stores a message's offset when it is dropped.
struct Receipt(mpsc::UnboundedSender<(i32, i64)>, i32, i64);

impl Drop for Receipt {
    fn drop(&mut self) {
        self.0.send((self.1, self.2)).ok();
    }
}

/// To be kept until its claim is settled.
pub struct Delivery {
    /// None if it was unreadable.
    pub message: Option<Message>,
    _receipt: Option<Receipt>,
}

#[derive(Clone)]
pub enum Outbox {
    Kafka(Arc<Kafka>),
    Channel(mpsc::Sender<Delivery>),
}

impl Outbox {
    pub async fn publish(&self, pool: &str, partition: Option<i32>, message: Message) -> Result<()> {
        match self {
            Self::Kafka(kafka) => kafka.publish(pool, partition, &message).await,
            Self::Channel(channel) => {
                let sent = channel.send(Delivery { message: Some(message), _receipt: None }).await;
                sent.map_err(|_| Kind::Unreachable.error("the consumer has stopped"))
            }
        }
    }
}

pub struct Inbox {
    pub deliveries: mpsc::Receiver<Delivery>,
    /// None until it has joined its group.
    pub partitions: watch::Receiver<Option<Vec<i32>>>,
    deaf: Arc<Notify>,
    subscription: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Inbox {
    pub fn is_embedded(&self) -> bool {
        self.subscription.is_none()
    }

    /// Says that messages for this consumer do not arrive. If the broker answers, the client is built anew.
    pub fn suspect(&self) {
        self.deaf.notify_waiters();
    }

    /// Leaves the group.
    pub async fn close(self) {
        if let Some((stop, task)) = self.subscription {
            stop.cancel();
            task.await.ok();
        }
    }
}

/// Both ends of a queue inside this process.
pub fn channel() -> (Outbox, Inbox) {
    let (sender, deliveries) = mpsc::channel(BACKLOG);
    let inbox =
        Inbox { deliveries, partitions: watch::channel(Some(vec![0])).1, deaf: Arc::default(), subscription: None };
    (Outbox::Channel(sender), inbox)
}
