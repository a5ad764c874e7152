//! What a job does to its databases. Each kind of job is one file in `kinds`, which gives it the hooks of [`Effect`].

pub mod cap;
mod commits;
mod cutting;
pub mod facts;
pub mod inspect;
mod kinds;
pub mod listing;
mod locking;
mod piece;
pub mod preview;
mod privacy;
pub mod recording;
mod returned;
mod sources;
mod strays;
mod target;
mod transfer;
mod verify;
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
            let is_begun = |name: &&str| run.sources.get(*name).is_none_or(|state| state.opened > 0);
            let begun = run.spec.consumer_sources().into_iter().filter(is_begun);
            for source in begun.filter_map(|name| sources.named(name).ok()).collect::<Vec<_>>() {
                source.end_sessions(run.uuid, None).await;
            }
        }
        Ok(())
    }
}

pub fn of(work: &Work) -> &dyn Effect {
    match work {
        Work::Sql(sql) => sql,
        Work::Copy(copy) => copy,
        Work::Call(call) => call,
        Work::Undo(undo) => undo,
        Work::Unusable(fault) => fault,
    }
}
