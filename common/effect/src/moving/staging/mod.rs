//! How rows move where one transaction cannot hold both places.
//!
//! A try stages its change to the archive, the live database commits, and then the change is finished or discarded.
//!
//! The live database's ledger alone says which, by the try's token, and its answer never changes. So any process may
//! conclude any staging at any time, and several may at once.

mod files;
mod rows;

pub(crate) use files::{RESTORED, StagedFiles};
pub(crate) use rows::StagedRows;

use crate::{Piece, Sources};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stride_base::{Error, Kind, Result};
use stride_ledger::Ledger;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_model::spec::Archive;
use uuid::Uuid;

/// One try at a piece, as the archive knows it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Staged {
    run: Uuid,
    epoch: i64,
    /// Its place among all the run's.
    pub chunk: i64,
    pub token: Uuid,
    job: String,
    /// Whose ledger decides, and behind which gate.
    source: String,
    gate: Uuid,
    is_restore: bool,
    /// What finishing it does to files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    renames: Vec<(String, String)>,
}

impl Staged {
    pub fn new(piece: &Piece<'_>) -> Self {
        let (Part { run, spec, .. }, gate) = (piece.part, piece.part.gate());
        Self {
            run: run.uuid,
            epoch: run.epoch,
            chunk: piece.ordinal,
            token: Uuid::new_v4(),
            job: run.name.clone(),
            source: gate.source.unwrap_or_default(),
            gate: gate.id,
            is_restore: spec.work.restore().is_some(),
            renames: Vec::new(),
        }
    }
}

/// An archive that is apart from the live database. Each run has a fence there: the least epoch that may still stage.
#[async_trait]
pub(crate) trait Staging: Send + Sync {
    async fn make_fence(&self, run: &Run) -> Result<()>;

    async fn has_fence(&self, run: &Run) -> Result<bool>;

    /// Once this returns, no earlier epoch than the run's leaves anything new.
    async fn raise_fence(&self, run: &Run) -> Result<()>;

    /// All that is staged, or only what is for the chunk of this try.
    async fn list(&self, beside: Option<&Staged>) -> Result<Vec<Staged>>;

    /// Does nothing if it has been concluded.
    async fn conclude(&self, staged: &Staged, has_committed: bool) -> Result<()>;

    /// Drops what a run's tries have left half written, once all that it staged is concluded.
    async fn tidy(&self, _: &Run) -> Result<()> {
        Ok(())
    }

    async fn drop_fence(&self, run: &Run) -> Result<()>;
}

pub(crate) fn no_fence() -> Error {
    let message = "the archive that this process finds is not the one that the run began with, or has been emptied";
    Kind::Elsewhere.error(message).help("give every process the same database, or one folder that they all share")
}

fn fenced_out() -> Error {
    Kind::Stopped.error("the run has been stopped")
}

/// None if each of the run's pieces is one transaction.
fn of(sources: &Sources, run: &Run) -> Result<Option<Box<dyn Staging>>> {
    Ok(match (run.spec.work.archive(), run.spec.archive_source()) {
        (Some(Archive::Files(place)), _) => Some(Box::new(StagedFiles(sources.folder(place)?.ok_or_else(no_fence)?))),
        (_, Some(source)) if run.spec.own_sources() != [source] => Some(Box::new(StagedRows(sources.named(source)?))),
        _ => None,
    })
}

pub(crate) async fn check_fence(staging: &dyn Staging, run: &Run) -> Result<()> {
    if staging.has_fence(run).await? { Ok(()) } else { Err(no_fence()) }
}

/// Concludes each of these. One whose ledger cannot tell is kept, and then it tells so by returning false.
async fn conclude_all(sources: &Sources, staging: &dyn Staging, all: Vec<Staged>) -> Result<bool> {
    let mut is_whole = true;
    for staged in all {
        match (Ledger { db: sources.named(&staged.source)? }).decide(staged.gate, staged.token).await? {
            Some(has_committed) => staging.conclude(&staged, has_committed).await?,
            None => {
                tracing::warn!(
                    job = staged.job,
                    "the ledger has no word of a piece that is staged in the archive, so that is kept"
                );
                is_whole = false;
            }
        }
    }
    Ok(is_whole)
}

/// Concludes what earlier tries have staged for the chunk of this one.
pub(crate) async fn make_room(sources: &Sources, staging: &dyn Staging, staged: &Staged) -> Result<()> {
    conclude_all(sources, staging, staging.list(Some(staged)).await?).await.map(drop)
}

/// Before a part begins or goes on. A run that was abandoned, or lost with its store, may have left stagings.
pub(crate) async fn open(sources: &Sources, part: &Part) -> Result<()> {
    let run = &part.run;
    if let (Some(Archive::Files(place)), 0, None) = (run.spec.work.archive(), run.ranges, run.spec.work.restore()) {
        sources.make_folder(place)?;
    }
    let Some(staging) = of(sources, run)? else { return Ok(()) };
    if run.ranges == 0 {
        staging.make_fence(run).await?;
    }
    check_fence(&*staging, run).await?;
    let mut left = staging.list(None).await?;
    left.retain(|staged| {
        Some(&staged.source) == part.spec.source.as_ref() && (staged.run, staged.epoch) != (run.uuid, run.epoch)
    });
    left.retain(|staged| staged.job == run.name || run.spec.work.restore().is_some());
    conclude_all(sources, &*staging, left).await.map(drop)
}

/// Once the run's gates are raised. When it returns, each of the run's rows is in one place.
pub(crate) async fn settle(sources: &Sources, run: &Run) -> Result<()> {
    // No piece has begun, and the archive may not be there yet.
    if run.ranges == 0 {
        return Ok(());
    }
    let Some(staging) = of(sources, run)? else { return Ok(()) };
    check_fence(&*staging, run).await?;
    staging.raise_fence(run).await?;
    let mut left = staging.list(None).await?;
    left.retain(|staged| staged.run == run.uuid && staged.epoch < run.epoch);
    if conclude_all(sources, &*staging, left).await? { staging.tidy(run).await } else { Ok(()) }
}

/// Before the run's ledger is pruned, as that alone can conclude what an abandoned run has staged.
pub(crate) async fn forget(sources: &Sources, run: &Run) -> Result<()> {
    let dropped = async {
        settle(sources, run).await?;
        match of(sources, run)? {
            Some(staging) => staging.drop_fence(run).await,
            None => Ok(()),
        }
    };
    // The archive is gone, or the file no longer names it.
    dropped.await.or_else(|error| {
        if matches!(error.kind, Kind::Elsewhere | Kind::Usage | Kind::Missing) { Ok(()) } else { Err(error) }
    })
}
