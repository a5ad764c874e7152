//! The leader's duties. Each has a pass, which does a bounded amount of work on what it finds in the store and can be
//! called alone. A loop that a wake-up or a timer drives repeats it.

pub mod advance;
pub mod calendars;
mod deadlines;
pub mod dispatch;
pub mod fire;
pub mod fleet;
mod flows;
pub mod notify;
pub mod open;
mod outcome;
pub mod plan;
pub mod prune;
pub mod reap;
pub mod settle;
mod step;
mod supervise;
pub mod throttle;
mod topics;
pub mod window;

pub use outcome::Outcome;
pub use step::Step;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use stride_model::run::RunId;
use stride_process::Node;
use stride_store::{Fence, POLL};
use stride_transport::Transport;

/// How often a leader looks for itself while consumers that cannot wake it are at work.
const BRISK_POLL: Duration = Duration::from_millis(25);

/// What the duties share.
#[derive(Clone)]
pub struct Lead {
    node: Arc<Node>,
    transport: Transport,
    fence: Option<Fence>,
    /// The one run that a stand-in leads, with its flow.
    only: Option<RunId>,
    /// Consumers that left a range unclaimed, and when.
    unheard: Arc<Mutex<HashMap<String, Instant>>>,
    /// Consumers that are missed by a range of their own, and since when.
    absent: Arc<Mutex<HashMap<String, Instant>>>,
    /// Runs that were made to hand back their slots, and when.
    yielded: Arc<Mutex<HashMap<RunId, Instant>>>,
    /// Whether other processes have worked for the runs that are under way.
    has_others_at_work: Arc<AtomicBool>,
}

/// Waits for as long as a pass took, or for `least`. A pass reads every open run, so fewer and fuller passes do more.
async fn rest_after(started: Instant, least: Duration) {
    tokio::time::sleep(started.elapsed().clamp(least, POLL)).await;
}

impl Lead {
    /// With no fence, it counts on nothing that two leaders could spoil: it fires no trigger.
    pub fn standing_in(node: Arc<Node>, transport: Transport, only: Option<RunId>) -> Self {
        let (unheard, absent, yielded, has_others_at_work) = Default::default();
        Self { node, transport, fence: None, only, unheard, absent, yielded, has_others_at_work }
    }

    pub fn elected(node: Arc<Node>, transport: Transport, fence: Fence) -> Self {
        Self { fence: Some(fence), ..Self::standing_in(node, transport, None) }
    }

    /// The longest wait for a wake-up that an acknowledgement would bring.
    fn poll(&self) -> Duration {
        let is_deaf = self.node.redis.is_none() && self.has_others_at_work.load(Ordering::Relaxed);
        if is_deaf { BRISK_POLL } else { POLL }
    }

    /// Does the duties until it is dropped.
    pub async fn run(self) {
        let mut loops = tokio::task::JoinSet::new();
        loops.spawn(supervise::run(self.clone()));
        loops.spawn(dispatch::run(self.clone()));
        loops.spawn(reap::run(self.clone()));
        loops.spawn(flows::run(self.clone()));
        if self.fence.is_some() {
            loops.spawn(fire::run(self.clone()));
            loops.spawn(notify::run(self.clone()));
            loops.spawn(prune::run(self.clone()));
            loops.spawn(window::run(self.clone()));
            loops.spawn(calendars::run(self.clone()));
            loops.spawn(topics::run(self));
        } else {
            loops.spawn(notify::stand_in(self));
        }
        // A loop ends only by a panic. Giving up the lead starts them all afresh.
        loops.join_next().await;
    }
}
