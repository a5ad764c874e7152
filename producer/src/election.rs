//! Who leads. The store's leader row alone decides. The Redis lock only says who asks for it first.

use crate::duties::Lead;
use crate::metrics;
use crate::own_file::OwnFile;
use std::sync::Arc;
use std::time::Duration;
use stride_base::Result;
use stride_model::member::{Member, Role};
use stride_process::server::Readiness;
use stride_process::{FailureLog, Node};
use stride_store::{Fence, POLL};
use stride_transport::Transport;
use tokio::time::{Instant, sleep, timeout, timeout_at};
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
            Some(true) | None => 0,
            // The lock's holder comes first, but it may be dead or unable to reach the store.
            Some(false) => ttl / 5,
        };
        self.node.store.seize(&self.node.id, ttl, patience).await
    }

    /// A live producer that has every source that this one has, and one more that a run under way needs.
    async fn better_leader(&self) -> Result<Option<String>> {
        let (store, config) = (&self.node.store, &self.node.config);
        let members = store.members().await?;
        let has = |source: &str| config.source_address(source).is_ok();
        let has_more = |other: &&Member| {
            other.role == Role::Producer
                && other.sources.iter().any(|source| !has(source))
                && config.sources.keys().all(|source| !has(source) || other.sources.contains(source))
        };
        let Some(other) = members.iter().find(has_more) else { return Ok(None) };
        let runs = store.progress(None).await?;
        let mut needed = runs.iter().flat_map(|progress| progress.run.spec.leader_sources());
        Ok(needed.any(|source| !has(source) && other.sources.contains(source)).then(|| other.node.clone()))
    }

    /// Returns once the lead is lost, or should go to the producer that it names.
    async fn until_defeat(&mut self, fence: Fence) -> Option<String> {
        let (ttl, mut kept_at) = (self.node.config.lock_ttl(), Instant::now());
        loop {
            sleep(ttl.0 / 5).await;
            let asked = Instant::now();
            let kept = timeout_at(kept_at + 2 * ttl.0, self.node.store.keep_lead(fence, ttl.millis())).await.ok()?;
            match self.store.note(kept) {
                Some(false) => return None,
                Some(true) => kept_at = asked,
                // The lock is left to run out, in case another producer can reach the store.
                None if kept_at.elapsed() > ttl.0 => return None,
                None => continue,
            }
            self.hold_lock().await;
            let better = self.better_leader().await;
            if let Some(other) = self.store.note(better).flatten() {
                return Some(other);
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
                let successor = tokio::select! { () = lead.run() => None, other = self.until_defeat(fence) => other };
                metrics::LEADER.set(0);
                match successor {
                    None => tracing::warn!("another producer leads now, or the store cannot be reached"),
                    Some(other) => {
                        tracing::warn!("handing the lead over, as {other} has a source that a run needs");
                        self.step_down().await;
                        sleep(self.node.config.lock_ttl().0).await;
                    }
                }
            }
            sleep(POLL).await;
        }
    }

    /// What fails here runs out by itself.
    async fn step_down(&self) {
        if let Some(fence) = self.fence {
            self.node.store.keep_lead(fence, 0).await.ok();
        }
        if let Some(redis) = &self.node.redis {
            redis.release_lock(&self.node.id).await.ok();
        }
    }

    async fn resign(&self) {
        self.step_down().await;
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
        let (mut beats, mut log) =
            (FailureLog::of("writing to the store"), FailureLog::of("comparing the store with the file"));
        loop {
            let is_reached = beats.note(node.store.beat(&file.member).await).is_some();
            ready.set(is_reached);
            metrics::STORE_UP.set(is_reached.into());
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
