//! What a job does to its databases. Each kind of job is one file in `kinds`, which gives it the hooks of [`Effect`].

mod commits;
mod cutting;
pub mod facts;
pub mod inspect;
mod kinds;
mod locking;
mod piece;
mod privacy;
mod returned;
mod sources;
mod target;
mod transfer;
pub mod window;

pub use locking::HELD;
pub use piece::{Answer, Applied, Called, Caller, Manner, Pending, Piece, Request, Seen, Setbacks, Task};
pub use sources::Sources;

use async_trait::async_trait;
use inspect::Inspection;
use stride_base::Result;
use stride_model::part::Part;
use stride_model::run::{Run, State};
use stride_model::spec::{Mistake, Work};

#[async_trait]
pub trait Effect: Sync {
    /// Refuses what would break the promise, beyond what every job is checked for. It commits nothing.
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake>;

    /// Makes a part ready on one consumer. The task then applies the effect to each piece.
    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>>;

    /// Called when a run stops, once its gates are raised. Its pieces can no longer commit, but they hold locks.
    async fn settle(&self, sources: &Sources, run: &Run) -> Result<()> {
        if run.outcome != Some(State::Succeeded) {
            // A source that this process does not know has sessions that end by their own timeout.
            for source in run.spec.consumer_sources().into_iter().filter_map(|name| sources.named(name).ok()) {
                source.end_sessions(run.uuid, None).await;
            }
        }
        Ok(())
    }

    /// Drops what the effect has kept for a run that is being pruned.
    async fn forget(&self, _: &Sources, _: &Run) -> Result<()> {
        Ok(())
    }
}

pub fn of(work: &Work) -> &dyn Effect {
    match work {
        Work::Sql(sql) => sql,
        Work::Copy(copy) => copy,
        Work::Call(call) => call,
        Work::Unusable(fault) => fault,
    }
}
