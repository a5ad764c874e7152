//! A consumer's end of a transport.

use crate::kafka::Receipt;
use serde_json::value::RawValue;
use std::sync::Arc;
use stride_store::Claim;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Deliveries that wait to be claimed. More are dropped, and sent again.
const BACKLOG: usize = 4_096;

/// To be kept until its claim is settled.
pub struct Delivery {
    /// None if it was unreadable.
    pub claim: Option<Claim>,
    pub rows: Option<Box<RawValue>>,
    pub(crate) _receipt: Option<Receipt>,
}

/// Whether ranges can reach a consumer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reception {
    /// It may have joined its group and still have no partition.
    pub has_joined: bool,
    pub is_listening: bool,
    pub partitions: Vec<i32>,
    /// What the transport says of its not listening.
    pub deafness: Option<String>,
}

/// What a consumer tells its transport.
#[derive(Default)]
pub(crate) struct Hints {
    pub is_deaf: Notify,
    pub has_room: Notify,
}

pub struct Inbox {
    pub deliveries: mpsc::Receiver<Delivery>,
    pub reception: watch::Receiver<Reception>,
    hints: Arc<Hints>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// The other end of an inbox.
pub(crate) struct Feed {
    pub deliveries: mpsc::Sender<Delivery>,
    pub reception: watch::Sender<Reception>,
    pub hints: Arc<Hints>,
    pub stop: CancellationToken,
}

impl Inbox {
    pub(crate) fn fed_by<F: Future<Output = ()> + Send + 'static>(feed: impl FnOnce(Feed) -> F) -> Self {
        let ((sender, deliveries), (receiving, reception)) =
            (mpsc::channel(BACKLOG), watch::channel(Reception::default()));
        let (hints, stop) = (Arc::<Hints>::default(), CancellationToken::new());
        let task = tokio::spawn(feed(Feed {
            deliveries: sender,
            reception: receiving,
            hints: hints.clone(),
            stop: stop.clone(),
        }));
        Self { deliveries, reception, hints, stop, task }
    }

    /// Says that ranges which were sent to this consumer do not arrive.
    pub fn suspect(&self) {
        self.hints.is_deaf.notify_waiters();
    }

    /// Says that the consumer has finished a range, so that another is likely to come.
    pub fn expect_more(&self) {
        self.hints.has_room.notify_one();
    }

    pub async fn close(self) {
        self.stop.cancel();
        self.task.await.ok();
    }
}
