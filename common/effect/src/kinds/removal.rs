//! A purge or an archive: rows leave their table with their children, once any archive has them safely.

use crate::facts::Lookout;
use crate::inspect::Inspection;
use crate::moving::staging::{self, Staged, StagedFiles, StagedRows, Staging};
use crate::moving::{Files, Live, Receiver, Sides, Tables, Taken, Taker, in_time, late};
use crate::{Applied, Effect, Manner, Pending, Piece, Sources, Task};
use async_trait::async_trait;
use std::sync::OnceLock;
use stride_base::{Error, Result};
use stride_db::{Session, Tx};
use stride_ledger::Ledger;
use stride_model::part::Part;
use stride_model::run::{Run, State};
use stride_model::spec::{Archive, ArchiveTables, AtKey, Mistake, Removal};
use stride_table::Relation;

enum Destination {
    Nowhere,
    /// Tables that the piece's own transaction reaches.
    Here(Receiver),
    Elsewhere {
        receiver: Receiver,
        staging: StagedRows,
        needs_flush: bool,
    },
    Files(StagedFiles),
}

struct RemovalTask {
    manner: Manner,
    sources: Sources,
    live: Live,
    taker: Taker,
    destination: Destination,
}

/// One try at a piece.
struct Try<'t> {
    task: &'t RemovalTask,
    draft: Staged,
    /// Set once the archive has it.
    staged: OnceLock<Staged>,
}

impl Destination {
    async fn of_tables(sources: &Sources, part: &Part, live: &Live, given: &ArchiveTables) -> Result<Self> {
        let tables = Tables::new(sources, live, given)?;
        let (staging, is_here) = (StagedRows(tables.db.clone()), tables.db.is(&live.db));
        if !is_here {
            staging::check_fence(&staging, &part.run).await?;
        }
        let archive = tables.make(true).await?;
        let mut tx = tables.db.begin(part.reading()).await?;
        let receiver = Receiver::of_archive(&mut tx, &live.family, &archive).await?;
        tx.commit().await?;
        Ok(if is_here {
            Self::Here(receiver)
        } else {
            Self::Elsewhere { receiver, needs_flush: staging.needs_flush().await?, staging }
        })
    }

    fn staging(&self) -> Option<&dyn Staging> {
        match self {
            Self::Nowhere | Self::Here(_) => None,
            Self::Elsewhere { staging, .. } => Some(staging),
            Self::Files(staging) => Some(staging),
        }
    }
}

/// Refuses an archive whose deletes would have a trigger delete rows that it does not keep.
async fn check_nothing_else_goes(live: &Live) -> Result<()> {
    let (mut tx, members) = (live.db.begin(Session::OWN_READ).await?, &live.family.members);
    for member in members {
        let mut emptied = member.table.relation.emptied_by_triggers(&mut tx).await?;
        emptied.retain(|(_, table)| !members.iter().any(|member| member.table.relation.is(table)));
        if let Some((trigger, Relation { name, .. })) = emptied.pop() {
            return Err(Error::usage(
                format!("the trigger {trigger:?} would delete rows of {name:?}, which the archive does not keep"),
                format!("list it in `children` with the column that refers to its parent: \"{name}.COLUMN\""),
            ));
        }
    }
    tx.commit().await
}

#[async_trait]
impl Effect for Removal {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        let (sources, live) =
            (inspection.sources, Live::find(inspection.sources, inspection.part).await.at("children")?);
        inspection.check_rows_are_told_apart().at("table")?;
        if self.archive.is_some() {
            check_nothing_else_goes(&live).await.at("children")?;
        }
        match &self.archive {
            None => Ok(()),
            Some(Archive::Files(place)) => sources.try_folder(place).await.at("archive"),
            Some(Archive::Tables(given)) => {
                let tables = Tables::new(sources, &live, given).at("archive")?;
                if !tables.db.is(&live.db) {
                    StagedRows(tables.db.clone()).needs_flush().await.at("archive")?;
                }
                tables.check().await.at("archive")
            }
        }
    }

    async fn open(&self, sources: &Sources, part: &Part) -> Result<()> {
        staging::open(sources, part).await?;
        if let Some(Archive::Tables(given)) = &self.archive {
            Tables::new(sources, &Live::find(sources, part).await?, given)?.make(part.plan.is_some()).await?;
        }
        Ok(())
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        let db = sources.of(&part.spec)?;
        let lookout = Lookout::post(&db, part, part.spec.table_source().unwrap_or_default()).await?;
        // A glance at each table must come before its columns are read.
        let live = Live::find(&sources.without_memory(), part).await?;
        let destination = match self.archive.as_ref().filter(|_| !part.spec.is_trial) {
            None => Destination::Nowhere,
            Some(Archive::Tables(given)) => Destination::of_tables(sources, part, &live, given).await?,
            Some(Archive::Files(place)) => {
                let staging = StagedFiles(sources.folder(place)?.ok_or_else(staging::no_fence)?);
                staging::check_fence(&staging, &part.run).await?;
                Destination::Files(staging)
            }
        };
        let taker = Taker::new(&db, part, lookout, live.family.clone(), &live.family).await?;
        let manner = live.manner(part, Some((db, taker.scope.clone())));
        Ok(Box::new(RemovalTask { manner, sources: sources.without_memory(), live, taker, destination }))
    }

    async fn leftovers(&self, sources: &Sources, run: &Run) -> Result<Option<String>> {
        late::find(sources, run).await
    }

    async fn settle(&self, sources: &Sources, run: &Run) -> Result<()> {
        staging::settle(sources, run).await?;
        for gate in run.made_gates().filter(|_| run.outcome == Some(State::Succeeded)) {
            Ledger { db: sources.named(&gate.source.unwrap_or_default())? }.drop_bereft(gate.id).await?;
        }
        Ok(())
    }

    async fn forget(&self, sources: &Sources, run: &Run) -> Result<()> {
        staging::forget(sources, run).await
    }
}

#[async_trait]
impl Task for RemovalTask {
    fn manner(&self) -> &Manner {
        &self.manner
    }

    async fn begin<'t>(&'t self, piece: &Piece<'_>) -> Result<Box<dyn Pending + 't>> {
        let draft = Staged::new(piece);
        if let Some(staging) = self.destination.staging() {
            staging::make_room(&self.sources, staging, &draft).await?;
        }
        Ok(Box::new(Try { task: self, draft, staged: OnceLock::new() }))
    }
}

impl Try<'_> {
    /// Gives the archive all the taken rows that it has room for. Returns what is staged, if anything is.
    async fn copy(&self, tx: &mut Tx, part: &Part, taken: &mut Taken<'_>) -> Result<Option<Staged>> {
        let live = &self.task.live;
        match &self.task.destination {
            Destination::Nowhere => Ok(None),
            Destination::Here(receiver) => receiver.carry(Sides::Both(tx), taken).await.map(|_| None),
            Destination::Elsewhere { receiver, staging, needs_flush } => {
                let staged = async {
                    let mut archive = staging.begin(part, &self.draft).await?;
                    let load = receiver.carry(Sides::Apart { taking: tx, receiving: &mut archive }, taken).await?;
                    staging.commit(archive, &self.draft, &load, &live.family, &receiver.family).await?;
                    if *needs_flush {
                        staging.flush().await?;
                    }
                    Ok(Some(self.draft.clone()))
                };
                in_time(staged).await
            }
            Destination::Files(StagedFiles(folder)) => {
                let load = taken.read(tx).await?;
                in_time(Files { live, folder }.stage(part, self.draft.clone(), load)).await.map(Some)
            }
        }
    }
}

#[async_trait]
impl Pending for Try<'_> {
    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        let RemovalTask { live, taker, .. } = self.task;
        let mut taken = taker.take(tx, piece).await?;
        if !taken.is_empty()
            && let Some(staged) = self.copy(tx, piece.part, &mut taken).await?
        {
            self.staged.get_or_init(|| staged);
        }
        let bereft = late::note(tx, live, &taken).await?;
        taken.delete(tx).await?;
        taker.check_unaltered(tx, piece.part).await?;
        let applied = live.record(tx, piece, self.draft.token, &taken.counts, bereft).await?;
        Ok(taken.report(applied))
    }

    async fn finish(&self) -> Result<()> {
        match self.task.destination.staging().zip(self.staged.get()) {
            Some((staging, staged)) => staging.conclude(staged, true).await,
            None => Ok(()),
        }
    }
}
