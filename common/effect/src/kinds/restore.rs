//! A restore: rows come back from an archive, parents first, and leave it once the live database has them.

use crate::facts::Lookout;
use crate::inspect::Inspection;
use crate::moving::staging::{self, Staged, StagedFiles, StagedRows, Staging};
use crate::moving::{Files, Live, Receiver, Sides, Tables, Taker, in_time, outline};
use crate::{Applied, Effect, Manner, Pending, Piece, Sources, Task};
use async_trait::async_trait;
use std::sync::OnceLock;
use stride_base::keys::Key;
use stride_base::{Kind, Result};
use stride_db::Tx;
use stride_files::Folder;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_model::spec::{Archive, AtKey, Mistake, Restore};

enum Origin {
    /// Tables that the piece's own transaction reaches.
    Here(Taker),
    Elsewhere(Taker, StagedRows),
    Files(StagedFiles),
}

struct RestoreTask {
    manner: Manner,
    sources: Sources,
    live: Live,
    receiver: Receiver,
    origin: Origin,
}

/// One try at a piece.
struct Try<'t> {
    task: &'t RestoreTask,
    draft: Staged,
    /// Set once the archive has it.
    staged: OnceLock<Staged>,
}

impl Origin {
    fn staging(&self) -> Option<&dyn Staging> {
        match self {
            Self::Here(_) => None,
            Self::Elsewhere(_, staging) => Some(staging),
            Self::Files(staging) => Some(staging),
        }
    }
}

async fn folder(sources: &Sources, place: &str) -> Result<Folder> {
    match sources.folder(place)? {
        Some(folder) if !folder.folders("").await?.is_empty() => Ok(folder),
        _ => Err(Kind::Missing.error(format!("there is no archive at {place}")).help("check the job's `files`")),
    }
}

#[async_trait]
impl Effect for Restore {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        let Inspection { sources, part, .. } = inspection;
        outline::leaving(sources, part).await.at("children")?;
        if let (Archive::Files(place), None) = (&self.archive, &part.plan) {
            // A file that a lost run has staged may be the only one.
            if StagedFiles(folder(sources, place).await.at("archive")?).list(None).await.at("archive")?.is_empty() {
                self.whole_chunks(sources, part).await.at("archive")?;
            }
        }
        Ok(())
    }

    async fn open(&self, sources: &Sources, part: &Part) -> Result<()> {
        staging::open(sources, part).await
    }

    async fn whole_chunks(&self, sources: &Sources, part: &Part) -> Result<Option<Vec<Key>>> {
        let Archive::Files(place) = &self.archive else { return Ok(None) };
        let (live, folder) = (Live::find(sources, part).await?, folder(sources, place).await?);
        Files { live: &live, folder: &folder }.roots(part, &self.picking).await.map(Some)
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        let (db, sources) = (sources.of(&part.spec)?, sources.without_memory());
        let live = Live::find(&sources, part).await?;
        let (live, origin) = match &self.archive {
            Archive::Files(place) => {
                (live, Origin::Files(StagedFiles(sources.folder(place)?.ok_or_else(staging::no_fence)?)))
            }
            Archive::Tables(given) => {
                let lookout = Lookout::post(&db, part, part.spec.table_source().unwrap_or_default()).await?;
                let (live, archive) = Tables::new(&sources, &live, given)?.restorable().await?;
                let (taker, is_here) = (Taker::new(&db, part, lookout, archive, &live.family).await?, db.is(&live.db));
                (live, if is_here { Origin::Here(taker) } else { Origin::Elsewhere(taker, StagedRows(db.clone())) })
            }
        };
        if let Some(staging) = origin.staging().filter(|_| !part.spec.is_trial) {
            staging::check_fence(staging, &part.run).await?;
        }
        let mut tx = live.db.begin(part.reading()).await?;
        let receiver = Receiver::of_live(&mut tx, &live.family).await?;
        tx.commit().await?;
        let cut = if let Origin::Here(taker) | Origin::Elsewhere(taker, _) = &origin {
            Some((db, taker.scope.clone()))
        } else {
            None
        };
        Ok(Box::new(RestoreTask { manner: live.manner(part, cut), sources, live, receiver, origin }))
    }

    async fn settle(&self, sources: &Sources, run: &Run) -> Result<()> {
        staging::settle(sources, run).await
    }

    async fn forget(&self, sources: &Sources, run: &Run) -> Result<()> {
        staging::forget(sources, run).await
    }
}

#[async_trait]
impl Task for RestoreTask {
    fn manner(&self) -> &Manner {
        &self.manner
    }

    async fn begin<'t>(&'t self, piece: &Piece<'_>) -> Result<Box<dyn Pending + 't>> {
        let draft = Staged::new(piece);
        if let Some(staging) = self.origin.staging().filter(|_| !piece.is_trial) {
            staging::make_room(&self.sources, staging, &draft).await?;
        }
        Ok(Box::new(Try { task: self, draft, staged: OnceLock::new() }))
    }
}

impl Try<'_> {
    async fn record(&self, tx: &mut Tx, piece: &Piece<'_>, counts: &[u64]) -> Result<Applied> {
        self.task.live.record(tx, piece, self.draft.token, counts, None).await
    }

    async fn take_here(&self, tx: &mut Tx, piece: &Piece<'_>, taker: &Taker) -> Result<Applied> {
        let mut taken = taker.take(tx, piece).await?;
        self.task.receiver.carry(Sides::Both(tx), &mut taken).await?;
        taken.delete(tx).await?;
        taker.check_unaltered(tx, piece.part).await?;
        let applied = self.record(tx, piece, &taken.counts).await?;
        Ok(taken.report(applied))
    }

    async fn take_elsewhere(
        &self,
        tx: &mut Tx,
        piece: &Piece<'_>,
        taker: &Taker,
        staging: &StagedRows,
    ) -> Result<Applied> {
        let mut archive = staging.begin(piece.part, &self.draft).await?;
        let mut taken = taker.take(&mut archive, piece).await?;
        let load = self.task.receiver.carry(Sides::Apart { taking: &mut archive, receiving: tx }, &mut taken).await?;
        taker.check_unaltered(&mut archive, piece.part).await?;
        if piece.is_trial || load.is_empty() {
            archive.rollback().await;
        } else {
            staging.commit(archive, &self.draft, &load, &self.task.live.family, &taker.family).await?;
            self.staged.get_or_init(|| self.draft.clone());
        }
        let applied = self.record(tx, piece, &taken.counts).await?;
        Ok(taken.report(applied))
    }

    /// A file comes back whole with its children's, or else stays and is named.
    async fn take_file(&self, tx: &mut Tx, piece: &Piece<'_>, staging: &StagedFiles) -> Result<Applied> {
        let RestoreTask { live, receiver, .. } = self.task;
        let file = piece.span.bounds().map(|bounds| bounds.end.clone()).unwrap_or(Key::NULL);
        let (mut load, paths) = Files { live, folder: &staging.0 }.read(&file.to_string()).await?;
        live.family.keep_values_exact(tx).await?;
        if let Some((_, conflict)) = receiver.put(tx, &mut load).await?.into_iter().next() {
            return Ok(Applied { conflicts: vec![(file, conflict)], ..Applied::default() });
        }
        live.family.check_unaltered(tx).await?;
        if !piece.is_trial {
            let mut staged = self.draft.clone();
            staging.stage_restored(&mut staged, paths).await?;
            self.staged.get_or_init(|| staged);
        }
        self.record(tx, piece, &crate::moving::counts(&load, live.family.members.len())).await
    }
}

#[async_trait]
impl Pending for Try<'_> {
    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        match &self.task.origin {
            Origin::Here(taker) => self.take_here(tx, piece, taker).await,
            Origin::Elsewhere(taker, staging) => in_time(self.take_elsewhere(tx, piece, taker, staging)).await,
            Origin::Files(staging) => self.take_file(tx, piece, staging).await,
        }
    }

    async fn finish(&self) -> Result<()> {
        match self.task.origin.staging().zip(self.staged.get()) {
            Some((staging, staged)) => staging.conclude(staged, true).await,
            None => Ok(()),
        }
    }
}
