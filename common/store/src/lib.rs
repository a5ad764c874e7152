//! Stride's own database: the only truth about jobs, runs and ranges.
//!
//! A change locks the rows that it reads, always in the order job, run, range, and checks the epoch or attempt
//! that its caller acts under. Times are the store's own.

mod admission;
mod alerts;
mod apply;
mod asking;
mod audit;
mod definitions;
mod deliveries;
mod dispatch;
mod events;
mod firing;
mod fleet;
mod flows;
mod history;
mod jobs;
mod keys;
mod leases;
mod logs;
mod members;
mod pace;
mod paging;
mod parts;
mod polls;
mod prune;
mod ranges;
mod runs;
mod schedule;
mod schema;
mod timers;
mod transitions;
mod tx;
mod under_way;
mod undo;
mod views;
mod wake;
mod windows;

pub use alerts::{Alert, Deadline, Queued};
pub use apply::{Applied, Applier, Change};
pub use asking::{Backfilled, Choice, Found, Situation};
pub use audit::{Actor, AuditLine, Deed, Particulars};
pub use definitions::{Defined, limit_fingerprint};
pub use dispatch::{Assignment, Board, Reaped};
pub use events::Event;
pub use fleet::{Backlog, Which};
pub use history::Precedent;
pub use jobs::StoredJob;
pub use keys::SkippedView;
pub use leases::{Ack, Claim, Granted, Headway, Renewal, Reply, Report};
pub use logs::{LogLine, MAX_LOG_LINES};
pub use members::Fence;
pub use paging::{Filter, MAX_LISTED, Page};
pub use parts::Cuts;
pub use polls::{Poll, PollState};
pub use prune::PruneCursor;
pub use under_way::Progress;
pub use views::{
    FlowJobView, FlowView, JobView, NodeView, PartCounts, PartState, PartView, RunView, SourceView, Viewed,
};
pub use wake::{Listener, POLL, Topic, Wake};

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::Db;
use stride_model::spec::Spec;
use tokio::sync::Semaphore;

/// How many of the connections may be busy with the steps of runs.
const STEP_CONNECTIONS: usize = 3;
/// How many compiled definitions are kept. Each run with parameters of its own has another.
const KEPT_SPECS: usize = 2_000;

#[derive(Clone)]
pub struct Store {
    db: Db,
    prefix: String,
    /// For how long an ended run is kept, as this process knows it.
    keep: Millis,
    pub wake: Wake,
    steps: Arc<Semaphore>,
    specs: Arc<Mutex<HashMap<String, Arc<Spec>>>>,
    seen: under_way::Seen,
}

impl Store {
    pub fn new(db: Db, namespace: &str, keep: Millis) -> Self {
        let prefix = if namespace == "stride" { "stride_".into() } else { format!("stride_{namespace}_") };
        Self {
            db,
            prefix,
            keep,
            wake: Wake::default(),
            steps: Semaphore::new(STEP_CONNECTIONS).into(),
            specs: Arc::default(),
            seen: under_way::Seen::default(),
        }
    }

    /// The same store through other connections.
    pub fn through(&self, db: Db) -> Self {
        Self { db, ..self.clone() }
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    /// Whether processes on other machines can reach it.
    pub fn is_shared(&self) -> bool {
        self.db.address().file().is_none()
    }

    pub async fn now(&self) -> Result<Millis> {
        self.read_one().await?.now().await
    }

    fn spec(&self, definition: String) -> Result<Arc<Spec>> {
        let mut specs = self.specs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(spec) = specs.get(&definition) {
            return Ok(spec.clone());
        }
        if specs.len() == KEPT_SPECS {
            specs.clear();
        }
        let spec = Arc::new(Spec::stored(&definition)?);
        specs.insert(definition, spec.clone());
        Ok(spec)
    }
}
