//! The leader's duties. Each is a bounded pass, and a loop that a wake-up or a timer drives.

mod advance;
mod dispatch;
mod fire;
pub mod hold;
pub mod notify;
pub mod prune;
mod reap;
pub mod settle;
mod supervise;
mod topics;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use stride_common::node::Node;
use stride_common::queue::Outbox;
use stride_common::run::RunId;
use stride_common::store::Fence;
use stride_common::wake::POLL;

/// What the duties share.
#[derive(Clone)]
pub struct Lead {
    node: Arc<Node>,
    outbox: Outbox,
    fence: Option<Fence>,
    /// The one run that an embedded `stride run` drives.
    only: Option<RunId>,
    /// Consumers that left a range unclaimed, and when.
    unheard: Arc<Mutex<HashMap<String, Instant>>>,
}

/// Waits for as long as a pass took, or for `least`. A pass reads every open run, so fewer and fuller passes do more.
async fn rest_after(started: Instant, least: Duration) {
    tokio::time::sleep(started.elapsed().clamp(least, POLL)).await;
}

impl Lead {
    pub fn new(node: Arc<Node>, outbox: Outbox, fence: Option<Fence>, only: Option<RunId>) -> Self {
        Self { node, outbox, fence, only, unheard: Arc::default() }
    }

    fn is_embedded(&self) -> bool {
        matches!(self.outbox, Outbox::Channel(_))
    }

    /// Does the duties until it is dropped.
    pub async fn run(self) {
        let mut loops = tokio::task::JoinSet::new();
        loops.spawn(supervise::run(self.clone()));
        loops.spawn(dispatch::run(self.clone()));
        loops.spawn(reap::run(self.clone()));
        if self.only.is_none() {
            loops.spawn(fire::run(self.clone()));
            loops.spawn(notify::run(self.clone()));
            loops.spawn(prune::run(self.clone()));
            loops.spawn(topics::run(self));
        }
        // A loop ends only by a panic. Giving up the lead starts them all afresh.
        while loops.join_next().await.is_some_and(|ended| ended.is_ok()) {}
    }
}
