//! What a copy and a call share: a piece's rows are read, pass through a step, and are written.

mod reading;
mod watch;
mod writing;

use crate::facts::{Lookout, check_columns};
use crate::locking::Locking;
use crate::target::Target;
use crate::{Applied, Manner, Pending, Piece, Seen, Sources, Task};
use crate::{recording, verify};
use async_trait::async_trait;
use std::sync::Arc;
use stride_base::keys::Key;
use stride_base::{Engine, Kind, Result};
use stride_db::{MAX_ROW_BYTES, Rows, Tx};
use stride_model::part::Part;
use stride_table::{Lock, Reader, Scope, Table};
use stride_template::Template;
use watch::Watch;

/// What stands between `read` and `write`.
#[async_trait]
pub(crate) trait Step: Send + Sync {
    /// `table` is the one that is written.
    async fn process(&self, piece: &Piece<'_>, rows: Option<Arc<Rows>>, table: Option<&Table>) -> Result<Processed>;
}

#[derive(Clone, Default)]
pub(crate) struct Processed {
    pub returned: Arc<Rows>,
    pub skipped: Vec<(Key, String)>,
    pub again: bool,
    pub has_called: bool,
}

pub(crate) struct Transfer {
    manner: Manner,
    source: Option<Source>,
    step: Box<dyn Step>,
    target: Option<Target>,
    /// For the target's database.
    lookout: Option<Lookout>,
}

/// The job's own source, where this consumer reads or writes it.
struct Source {
    reader: Option<Reader>,
    lookout: Option<Lookout>,
    /// Given where a piece's transaction locks rows of the job's table.
    locking: Option<Locking>,
    /// Given where the write could overwrite the application's.
    watch: Option<Watch>,
    verify: Option<Template>,
    /// Whether every piece reads under lock.
    is_locked: bool,
}

/// A piece's rows as they were read, and what the step made of them.
#[derive(Clone)]
struct Passed {
    seen: Seen,
    /// PostgreSQL's horizon at the read, where that alone can show which rows have changed.
    horizon: Option<i64>,
    processed: Processed,
}

struct Begun<'t> {
    transfer: &'t Transfer,
    /// None where the rows pass in the piece's transaction, under lock.
    passed: Option<Passed>,
}

/// Takes out the rows that are over the limit, together with all others of their keys, which are skipped.
pub(crate) fn without_oversized(
    rows: Arc<Rows>,
    key: &[String],
    skipped: &mut Vec<(Key, String)>,
) -> Result<Arc<Rows>> {
    if rows.size() <= MAX_ROW_BYTES {
        return Ok(rows);
    }
    let too_large = || Kind::TooLarge.error("a row is over the limit of 8 MiB").help("read fewer columns");
    let oversized = rows.iter().filter(|row| row.size() > MAX_ROW_BYTES);
    let positions = rows.positions(key).filter(|_| !key.is_empty());
    let keys = oversized.map(|row| positions.as_ref().and_then(|at| row.key(at)).ok_or_else(too_large));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    if keys.is_empty() {
        return Ok(rows);
    }
    skipped.extend(keys.iter().map(|key| (key.clone(), too_large().to_string())));
    Ok(rows.filtered(key, |own| own.as_ref().is_none_or(|own| !keys.contains(own))).into())
}

/// A joined table's column may have the key's name.
fn returns_key(read: &Template, part: &Part, scope: &Scope) -> bool {
    part.key_names().iter().all(|column| read.returns_chunks_own(scope.name(), column))
}

impl Transfer {
    pub async fn new(sources: &Sources, part: &Part, step: Box<dyn Step>) -> Result<Self> {
        let work = &part.spec.work;
        let manner = Manner {
            source: None,
            db: None,
            session: part.writing(false),
            can_be_cut: false,
            counts_rows: work.read().is_some(),
            needs_proof: false,
            keeps_calls: work.has_outside_effect() && part.plan.is_some(),
        };
        let mut transfer = Self { manner, source: None, step, target: None, lookout: None };
        if let Some(write) = work.write() {
            let db = sources.named(&write.source)?;
            transfer.lookout = Lookout::post(&db, part, &write.source).await?;
            let target = transfer.target.insert(Target::new(&db, part, part.layout(), write).await?);
            target.record = recording::open(sources, part).await?.map(|(record, _)| record);
            transfer.manner.db = Some(db);
        }
        if (work.read().is_some() && !work.is_pushed()) || part.spec.writes_to_its_source() {
            transfer.open_source(sources, part).await?;
        }
        Ok(transfer)
    }

    async fn open_source(&mut self, sources: &Sources, part: &Part) -> Result<()> {
        let (db, work) = (sources.of(&part.spec)?, &part.spec.work);
        let is_watched = self.target.as_ref().is_some_and(Target::can_overwrite);
        let is_joined = self.target.as_ref().is_some_and(|target| target.is_joined);
        // Rows that were pushed may have waited for long, so those that are written back are read again.
        let read = work.read().filter(|_| !work.is_pushed() || is_watched || is_joined);
        let is_locked = work.locks_rows() || (is_watched && work.code().is_none());
        let lookout = Lookout::post(&db, part, part.spec.source.as_deref().unwrap_or_default()).await?;
        let mut source = Source { reader: None, lookout, locking: None, watch: None, verify: None, is_locked };

        let mut tx = db.begin(part.reading()).await?;
        let scope = Scope::of(&mut tx, part).await?;
        source.verify = verify::condition(&mut tx, part, &scope).await?;
        if let Some(read) = read {
            // A trial shows its values.
            let is_unseen = work.code().is_none() && !work.is_pushed() && !part.spec.is_trial && !is_watched;
            let target = self.target.as_mut().filter(|_| is_unseen);
            let undecoded = |columns: &[_]| target.map(|target| target.take_undecoded(columns)).unwrap_or_default();
            let reader = scope.reader_leaving(&mut tx, &read.sql, undecoded).await?;
            check_columns(part, &source.reader.insert(reader).columns)?;
        }
        let [watched, joined] = [is_watched, is_joined].map(|is_so| self.target.as_ref().filter(|_| is_so));
        if let Some(target) = watched.filter(|_| !is_locked || self.manner.keeps_calls) {
            source.watch = Some(Watch::new(&mut tx, part, &scope, target, source.reader.as_ref()).await?);
        }
        if let Some((target, read)) = joined.zip(read).filter(|_| source.watch.is_none())
            && returns_key(&Template::parse(&read.sql, db.engine())?, part, &scope)
        {
            source.watch = Some(Watch::new(&mut tx, part, &scope, target, source.reader.as_ref()).await?);
        }
        tx.commit().await?;
        if is_locked || watched.is_some() {
            source.locking = Some(Locking::new(&db, part, &scope, Lock::Change).await?);
            self.manner.db = Some(db.clone());
        }
        // An idempotency key must name the same rows every time.
        self.manner.can_be_cut = read.is_some() && !work.has_outside_effect();
        (self.manner.source, self.source) = (Some((db, scope)), Some(source));
        Ok(())
    }

    fn scope(&self, piece: &Piece<'_>) -> Option<Scope> {
        self.manner.source.as_ref().map(|(_, scope)| piece.narrowed(scope))
    }

    fn kept(&self, piece: &Piece<'_>) -> Option<Seen> {
        piece.caller.filter(|_| self.manner.keeps_calls)?.kept()
    }

    /// Deferred keys are those that the application is using. Where a piece can defer none, it locks from the start.
    fn reads_under_lock(&self, piece: &Piece<'_>) -> bool {
        let is_in_use = piece.only.is_some() || piece.setbacks().must_lock;
        self.source.as_ref().is_some_and(|source| {
            source.is_locked || (is_in_use && source.locking.is_some() && !self.manner.keeps_calls)
        })
    }

    /// The rows for the step, and the keys that are too large for it. A call for them is kept first.
    async fn hand_over(&self, piece: &Piece<'_>, seen: &Seen) -> Result<(Option<Arc<Rows>>, Vec<(Key, String)>)> {
        let (names, mut oversized) = (piece.part.key_names(), Vec::new());
        let given = seen.given.clone().map(|rows| without_oversized(rows, &names, &mut oversized)).transpose()?;
        // Without room to skip it, there is no use in a call.
        if let Some((key, error)) = oversized.get(piece.part.spec.tolerance.max_skipped as usize) {
            return Err(Kind::Permanent.error(format!("key {key}: {error}")));
        }
        let has_rows = given.as_ref().or(seen.witness.as_ref()).is_some_and(|rows| !rows.is_empty());
        if let Some(caller) =
            piece.caller.filter(|caller| self.manner.keeps_calls && has_rows && caller.kept().is_none())
        {
            caller.keep(piece, seen).await?;
        }
        Ok((given, oversized))
    }

    async fn pass(&self, piece: &Piece<'_>, seen: Seen, horizon: Option<i64>) -> Result<Passed> {
        let (given, oversized) = self.hand_over(piece, &seen).await?;
        let mut processed = self.step.process(piece, given, self.target.as_ref().map(Target::table)).await?;
        processed.skipped.extend(oversized);
        // From here on, the rows that were read serve only to tell which have changed.
        let is_held_anyway = self.manner.keeps_calls || piece.part.spec.work.code().is_none();
        Ok(Passed { seen: if is_held_anyway { seen } else { self.abridged(piece, &seen) }, horizon, processed })
    }
}

#[async_trait]
impl Task for Transfer {
    fn manner(&self) -> &Manner {
        &self.manner
    }

    async fn begin<'t>(&'t self, piece: &Piece<'_>) -> Result<Box<dyn Pending + 't>> {
        let is_on_sqlite = self.manner.db.as_ref().is_some_and(|db| db.engine() == Engine::Sqlite);
        let passed = match (self.reads_under_lock(piece), self.kept(piece)) {
            // No second transaction could keep the call while the first holds the file.
            (true, None) if self.manner.keeps_calls && is_on_sqlite => {
                self.hand_over(piece, &self.read(piece).await?.0).await.map(|_| None)?
            }
            (true, _) => None,
            (false, Some(kept)) => Some(self.pass(piece, kept, None).await?),
            (false, None) => {
                let (seen, horizon) = self.read(piece).await?;
                Some(self.pass(piece, seen, horizon).await?)
            }
        };
        Ok(Box::new(Begun { transfer: self, passed }))
    }

    async fn would_call_otherwise(&self, piece: &Piece<'_>) -> Result<bool> {
        let Some(kept) = self.kept(piece) else { return Ok(false) };
        let (now, _) = self.read(piece).await?;
        Ok(!watch::are_alike(kept.given.as_deref(), now.given.as_deref(), &[]))
    }
}

#[async_trait]
impl Pending for Begun<'_> {
    fn has_called(&self) -> bool {
        self.passed.as_ref().is_some_and(|passed| passed.processed.has_called)
    }

    fn calls_inside(&self) -> bool {
        self.passed.is_none()
    }

    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        let transfer = self.transfer;
        let applied = match &self.passed {
            Some(passed) => transfer.write_unless_changed(piece, tx, passed).await?,
            None => transfer.pass_under_lock(piece, tx).await?,
        };
        if let Some(lookout) = &transfer.lookout {
            lookout.check(tx, piece.part).await?;
        }
        Ok(applied)
    }
}
