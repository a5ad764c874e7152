//! Who leads. The Redis lock chooses; the store's leader row fences, and chooses too when Redis cannot.

use crate::apply::OwnFile;
use crate::duties::Lead;
use crate::metrics;
use std::sync::Arc;
use std::time::Duration;
use stride_base::Result;
use stride_model::member::Role;
use stride_process::FailureLog;
use stride_process::Node;
use stride_process::server::Readiness;
use stride_store::Fence;
use stride_store::POLL;
use stride_transport::Transport;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

struct Candidate<'a> {
    node: &'a Arc<Node>,
    fence: Option<Fence>,
    redis: FailureLog,
    store: FailureLog,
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

    async fn run(&mut self, transport: &Transport) {
        loop {
            let stood = self.stand().await;
            self.fence = self.store.note(stood).flatten();
            if let Some(fence) = self.fence {
                tracing::info!(node = self.node.id, "elected leader");
                metrics::LEADER.set(1);
                let lead = Lead::elected(self.node.clone(), transport.clone(), fence);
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

pub(crate) async fn campaign(
    node: &Arc<Node>,
    file: &mut OwnFile,
    transport: &Transport,
    ready: &Readiness,
    stop: CancellationToken,
) {
    metrics::init();
    let mut candidate = Candidate {
        node,
        fence: None,
        redis: FailureLog::of("the leader's lock"),
        store: FailureLog::of("the election"),
    };
    let heartbeat = async {
        let mut log = FailureLog::of("comparing the store with the file");
        loop {
            let is_reached = node.store.beat(&file.member).await.is_ok();
            ready.set(is_reached);
            if is_reached {
                log.note(file.take_back_disowned(node).await);
            }
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! { () = stop.cancelled() => {}, () = candidate.run(transport) => {}, () = heartbeat => {} }
    ready.set(false);
    timeout(Duration::from_secs(3), candidate.resign()).await.ok();
    tracing::info!("stopped");
}
