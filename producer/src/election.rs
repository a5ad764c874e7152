//! Who leads. The Redis lock chooses; the store's leader row fences, and chooses too when Redis cannot.

use crate::duties::Lead;
use crate::metrics;
use std::sync::Arc;
use std::time::Duration;
use stride_common::Result;
use stride_common::member::{Member, Role};
use stride_common::node::Node;
use stride_common::queue::Outbox;
use stride_common::service::{Readiness, Trouble};
use stride_common::store::Fence;
use stride_common::wake::POLL;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

struct Candidate<'a> {
    node: &'a Arc<Node>,
    fence: Option<Fence>,
    redis: Trouble,
    store: Trouble,
}

impl Candidate<'_> {
    /// Whether this producer has the lock, if Redis answers.
    async fn hold_lock(&mut self) -> Option<bool> {
        let held = self.node.redis.as_ref()?.hold_lock(&self.node.id, self.node.config.lock_ttl()).await;
        self.redis.note(held)
    }

    async fn stand(&mut self) -> Result<Option<Fence>> {
        let ttl = self.node.config.lock_ttl().millis();
        let patience = match self.hold_lock().await {
            Some(true) => None,
            // The lock's holder comes first, but it may be dead or unable to reach the store.
            Some(false) => Some(ttl / 5),
            None => Some(0),
        };
        self.node.store.seize(&self.node.id, ttl, patience).await
    }

    async fn until_defeat(&mut self, fence: Fence) {
        let ttl = self.node.config.lock_ttl();
        loop {
            sleep(ttl.0 / 5).await;
            let kept = self.node.store.keep_lead(fence, ttl.millis()).await;
            match self.store.note(kept) {
                Some(false) => return,
                Some(true) => drop(self.hold_lock().await),
                // The lock is left to run out, in case another producer can reach the store.
                None => {}
            }
        }
    }

    async fn run(&mut self, outbox: Outbox) {
        loop {
            let stood = self.stand().await;
            self.fence = self.store.note(stood).flatten();
            if let Some(fence) = self.fence {
                tracing::info!(node = self.node.id, "elected leader");
                metrics::LEADER.set(1);
                let lead = Lead::new(self.node.clone(), outbox.clone(), Some(fence), None);
                tokio::select! { () = lead.run() => {}, () = self.until_defeat(fence) => {} }
                metrics::LEADER.set(0);
                tracing::warn!("another producer leads now");
            }
            sleep(POLL).await;
        }
    }

    async fn resign(&self) {
        if let Some(fence) = self.fence {
            self.node.store.keep_lead(fence, 0).await.ok();
        }
        if let Some(redis) = &self.node.redis {
            redis.release_lock(&self.node.id).await.ok();
        }
        self.node.store.leave(&self.node.id, Role::Producer).await.ok();
    }
}

pub async fn campaign(node: &Arc<Node>, member: Member, outbox: Outbox, ready: &Readiness, stop: CancellationToken) {
    metrics::init();
    let mut candidate =
        Candidate { node, fence: None, redis: Trouble::of("the leader's lock"), store: Trouble::of("the election") };
    let heartbeat = async {
        loop {
            ready.set(node.store.beat(&member).await.is_ok());
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! { () = stop.cancelled() => {}, () = candidate.run(outbox) => {}, () = heartbeat => {} }
    ready.set(false);
    timeout(Duration::from_secs(3), candidate.resign()).await.ok();
    tracing::info!("stopped");
}
