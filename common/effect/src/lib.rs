//! What a job does to its databases. Each kind of job is one file in `kinds`, which gives it the hooks of [`Effect`].

pub mod cap;
mod commits;
mod cutting;
pub mod facts;
pub mod inspect;
mod kinds;
pub mod listing;
mod locking;
mod moving;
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
pub use moving::outline;
pub use piece::{Answer, Applied, Called, Caller, Manner, Pending, Piece, Request, Seen, Setbacks, Task};
pub use privacy::Private;
pub use sources::Sources;

use async_trait::async_trait;
use inspect::Inspection;
use stride_base::Result;
use stride_base::keys::Key;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_model::spec::{Mistake, Work};

#[async_trait]
pub trait Effect: Sync {
    /// Refuses what would break the promise, beyond what every job is checked for. It commits nothing.
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake>;

    /// Called by the leader before a part is cut, and again whenever its run goes on.
    async fn open(&self, _: &Sources, _: &Part) -> Result<()> {
        Ok(())
    }

    /// The names of the part's chunks, if those are not cut from a table.
    async fn whole_chunks(&self, _: &Sources, _: &Part) -> Result<Option<Vec<Key>>> {
        Ok(None)
    }

    /// Makes a part ready on one consumer. The task then applies the effect to each piece.
    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>>;

    /// What keeps a run whose chunks are all done from being a success, if anything does.
    async fn leftovers(&self, _: &Sources, _: &Run) -> Result<Option<String>> {
        Ok(None)
    }

    /// Called when a run stops, once its gates are raised.
    async fn settle(&self, _: &Sources, _: &Run) -> Result<()> {
        Ok(())
    }

    /// Called before a run's ledger is pruned.
    async fn forget(&self, _: &Sources, _: &Run) -> Result<()> {
        Ok(())
    }
}

pub fn of(work: &Work) -> &dyn Effect {
    match work {
        Work::Sql(sql) => sql,
        Work::Copy(copy) => copy,
        Work::Call(call) => call,
        Work::Undo(undo) => undo,
        Work::Removal(removal) => removal,
        Work::Restore(restore) => restore,
        Work::Unusable(fault) => fault,
    }
}
