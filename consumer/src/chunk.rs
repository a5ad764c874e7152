//! Takes a chunk from its ledger entry to its end, piece by piece. Nothing else commits an effect.

use crate::context::Context;
use crate::metrics;
use crate::piece::{Effect, Piece, Prepared};
use crate::range::Held;
use crate::task::Task;
use std::time::{Duration, Instant};
use stride_common::db::{Session, Tag, Tx};
use stride_common::error::back_off;
use stride_common::job::Feed;
use stride_common::keys::{Bounds, Key, Span};
use stride_common::ledger::{self, Entry, Ledger, Place};
use stride_common::run::Skipped;
use stride_common::{Error, Kind, Result};

/// How long contention or a lost connection is waited out here, before the range goes back and says why.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same, once a call has been made whose result would be lost.
const PATIENCE_AFTER_CALL: Duration = Duration::from_secs(30);

/// The part of the chunk that a piece takes.
struct Part {
    span: Span,
    kind: PartKind,
}

enum PartKind {
    /// All that is left.
    Rest,
    /// So many rows from the cursor, the last of which has the span's end for its key.
    Next(u64),
    /// A key that an earlier round skipped.
    Again(Key),
}

pub struct Chunk<'a> {
    pub held: &'a Held,
    pub task: &'a Task,
    pub ledger: &'a Ledger,
    pub place: Place,
    pub span: Span,
    pub entry: Entry,
    /// The most rows that a piece may have, while a failure is being narrowed down.
    pub width: Option<u64>,
    /// Whether that failure was to serialize, and so says nothing of the rows that follow.
    pub is_crowded: bool,
}

impl Chunk<'_> {
    fn stale_key(&self) -> Option<&Key> {
        self.entry.skipped.iter().find(|skipped| skipped.round < self.held.run.round).map(|skipped| &skipped.key)
    }

    pub fn is_done(&self) -> bool {
        self.entry.done && self.stale_key().is_none()
    }

    /// The keys past the cursor.
    fn rest(&self) -> Span {
        match (&self.span, &self.entry.last_key) {
            (Span::Keys(bounds), Some(cursor)) => Span::Keys(bounds.after(cursor.clone())),
            (span, _) => span.clone(),
        }
    }

    /// An idempotency key must name the same rows every time, so a chunk that calls out is never cut.
    fn can_be_cut(&self) -> bool {
        self.span.bounds().is_some() && !self.task.action.calls_out() && self.held.run.job.feed == Feed::Pull
    }

    /// The key of the row that stands `offset` rows past the cursor.
    async fn key_at(&self, offset: u64) -> Result<Option<Key>> {
        let (Some((db, scope)), Span::Keys(rest)) = (&self.task.source, self.rest()) else { return Ok(None) };
        let mut tx = db.begin(self.held.run.reading()).await?;
        let key = scope
            .for_shard(&self.held.run, self.held.extent.shard)
            .unfiltered()
            .walk(&mut tx, Some(&rest), offset, false)
            .await?;
        tx.commit().await.map(|()| key)
    }

    async fn next_part(&self) -> Result<Part> {
        if let Some(key) = self.stale_key() {
            return Ok(Part { span: Span::Keys(Bounds::only(key.clone())), kind: PartKind::Again(key.clone()) });
        }
        let width =
            self.width.into_iter().chain(self.held.work.pace.width(&self.held.run)).min().filter(|_| self.can_be_cut());
        if let (Some(width), Span::Keys(rest)) = (width, self.rest())
            && let Some(end) = self.key_at(width - 1).await?
        {
            return Ok(Part { span: Span::Keys(rest.up_to(end)), kind: PartKind::Next(width) });
        }
        Ok(Part { span: self.rest(), kind: PartKind::Rest })
    }

    fn piece<'p>(&'p self, part: &'p Part) -> Piece<'p> {
        let (held, Place { run, range, chunk }) = (self.held, self.place);
        let mut context = Context::new(&held.run, &held.pool.node.id, held.extent.shard, &part.span);
        (context.attempt, context.cancelled) = (held.range.ticket.attempt, held.abort.clone());
        let mut pushed = held.pushed.clone();
        context.idempotency_key = match &part.kind {
            PartKind::Again(key) => {
                let names: Vec<_> = held.run.plan.iter().flat_map(|plan| plan.layout.key_names()).collect();
                pushed = pushed.map(|rows| rows.filtered(&names, |other| other.as_ref() == Some(key)).into());
                format!("{run}/{range}/{chunk}/{}-{}", held.run.round, hex::encode(key.to_string()))
            }
            // Each call that `call_again` asks for is another.
            _ if self.span == Span::Whole && self.entry.version > 0 => {
                format!("{run}/{range}/{chunk}/{}", self.entry.version)
            }
            _ => format!("{run}/{range}/{chunk}"),
        };
        Piece::new(&held.pool.node, &held.pool.handlers, &held.run, self.task, &part.span, context, pushed)
    }

    fn entry_after(&self, part: &Part, effect: Effect) -> Entry {
        let mut next =
            Entry { version: self.entry.version + 1, rows: self.entry.rows + effect.rows, ..self.entry.clone() };
        let end = part.span.bounds().map(|bounds| bounds.end.clone());
        match &part.kind {
            PartKind::Again(key) => next.skipped.retain(|skipped| skipped.key != *key),
            PartKind::Rest => (next.done, next.last_key) = (!effect.again, end),
            PartKind::Next(_) => {
                (next.done, next.last_key) = (end.as_ref() == self.span.bounds().map(|bounds| &bounds.end), end)
            }
        }
        let (range, round) = (self.place.range, self.held.run.round);
        let brief = |error: String| Kind::Data.error(error).message.chars().take(500).collect();
        next.skipped.extend(effect.skipped.into_iter().map(|(key, error)| Skipped {
            key,
            error: brief(error),
            range,
            round,
        }));
        next
    }

    /// Commits a piece's effect together with its ledger entry, behind the gate. With `instead`, the piece's
    /// rows are left alone and that is recorded.
    async fn commit(&self, part: &Part, prepared: Option<&Prepared>, instead: Option<Effect>) -> Result<Entry> {
        let (run, piece) = (&*self.held.run, self.piece(part));
        let session = Session { tag: Some(self.tag()), ..self.task.session };
        let effect_db = self.task.effect_db(run).filter(|_| instead.is_none());
        let (mut effect, mut apart) = (instead, None);
        // Where the ledger is in another database, the effect commits first, and so at least once.
        if let Some(db) = effect_db.filter(|db| !db.is(&self.ledger.db)) {
            effect = Some(self.apply(&piece, apart.insert(db.begin(session).await?), prepared).await?);
        }
        let mut tx = self.ledger.db.begin(session).await?;
        let recorded = async {
            ledger::take(&mut tx, self.place, &self.entry).await?;
            let effect = match effect {
                Some(effect) => effect,
                None => self.apply(&piece, &mut tx, prepared).await?,
            };
            let next = self.entry_after(part, effect);
            ledger::record(&mut tx, run, self.place, &self.entry, &next).await?;
            if let Some(apart) = apart {
                apart.commit().await?;
            }
            Ok(next)
        };
        match recorded.await {
            Ok(next) => tx.commit().await.map(|()| next),
            Err(error) => {
                tx.rollback().await;
                Err(error)
            }
        }
    }

    /// The piece's effect, and then what a trial leaves out since no rollback takes it back.
    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx, prepared: Option<&Prepared>) -> Result<Effect> {
        let effect = piece.apply(tx, prepared).await?;
        if let (Some(target), Some(rows)) = (&self.task.target, &effect.written) {
            target.advance_counters(tx, rows).await?;
        }
        Ok(effect)
    }

    fn tag(&self) -> Tag {
        Tag { run: self.place.run, range: self.place.range, attempt: self.held.range.ticket.attempt }
    }

    /// Answers a piece's failure with a smaller piece or, when one key is to blame, by stepping over it.
    async fn narrow(&mut self, part: &Part, error: Error) -> Result<Option<Entry>> {
        let skips = (error.blames_a_row() || error.kind == Kind::TooLarge) && self.held.run.job.max_skipped > 0;
        let shrinks = matches!(error.kind, Kind::Timeout | Kind::TooLarge | Kind::Serialization);
        if !(self.can_be_cut() && (skips || shrinks)) {
            return Err(self.piece(part).without_values(error).await);
        }
        let mut width = match (&part.kind, part.span.bounds()) {
            (PartKind::Again(_) | PartKind::Next(1), Some(bounds)) if skips => {
                self.width = None;
                let skipped = vec![(bounds.end.clone(), self.piece(part).without_values(error).await.to_string())];
                return self.commit(part, None, Some(Effect { skipped, ..Effect::default() })).await.map(Some);
            }
            (PartKind::Next(width @ 2..), _) => *width,
            (PartKind::Rest, _) if self.width != Some(1) => self.width.unwrap_or(self.held.run.job.chunk_size()),
            _ => return Err(self.piece(part).without_values(error).await),
        };
        loop {
            width = (width / 2).max(1);
            if width == 1 || self.key_at(width).await?.is_some() {
                self.width = Some(width);
                return Ok(None);
            }
        }
    }

    /// One piece, on a thread of the pool. Tells how long it held the thread.
    async fn step(&mut self, prepared: &mut Option<Prepared>) -> Result<Duration> {
        let (held, run) = (self.held, &*self.held.run);
        let paced = !self.task.is_step && prepared.is_none();
        let admitted = async {
            let paid =
                if paced { held.work.pace.wait(&held.pool.node.store, run, self.can_be_cut()).await? } else { 0 };
            Ok::<_, Error>((paid, held.pool.threads.acquire().await))
        };
        let (paid, _thread) = held.drain.run_until_cancelled(admitted).await.ok_or_else(Held::stopped)??;
        let (_busy, started) = (metrics::Busy::start(), Instant::now());
        let part = self.next_part().await?;
        let attempt = async {
            if prepared.is_none() {
                *prepared = self.piece(&part).prepare().await?;
            }
            self.commit(&part, prepared.as_ref(), None).await
        };
        let next = match attempt.await {
            // A smaller piece stands a better chance. The failure still goes up, to be waited out at no cost.
            Err(error) if error.kind == Kind::Serialization => {
                self.narrow(&part, error.clone()).await?;
                *prepared = prepared.take().filter(|_| !self.can_be_cut());
                self.is_crowded = true;
                return Err(error);
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => self.narrow(&part, error).await?,
            Ok(next) => {
                if std::mem::take(&mut self.is_crowded) {
                    self.width = None;
                }
                match part.kind {
                    PartKind::Next(width) => held.work.pace.time(run, Some(width), started.elapsed()),
                    PartKind::Rest if self.can_be_cut() => held.work.pace.time(run, None, started.elapsed()),
                    PartKind::Rest | PartKind::Again(_) => {}
                }
                Some(next)
            }
        };
        *prepared = None;
        let rows = next.as_ref().map_or(0, |next| next.rows - self.entry.rows);
        // Where no rows are counted, the chunk's size stands in for them.
        if paced && (run.job.read.is_some() || !self.task.action.calls_out()) {
            held.work.pace.count(run, paid, rows);
        }
        if !self.task.is_step {
            metrics::ROWS.with_label_values(&[&run.name]).inc_by(rows.unsigned_abs());
        }
        self.entry = next.unwrap_or_else(|| std::mem::take(&mut self.entry));
        Ok(started.elapsed())
    }

    /// Learns where the chunk stands after a lost race, or a commit whose outcome is unknown.
    async fn recover(&mut self, error: &Error) -> Result<bool> {
        // What holds the lock may be a frozen consumer's attempt at this same range.
        if error.kind == Kind::Contention && self.held.range.ticket.attempt > 1 && self.held.lease_is_fresh() {
            for db in [Some(&self.ledger.db), self.task.effect_db(&self.held.run).filter(|db| !db.is(&self.ledger.db))]
                .into_iter()
                .flatten()
            {
                db.end_sessions(self.place.run, Some(self.tag())).await;
            }
        }
        let entry =
            self.ledger.read(&self.held.run, self.place.range).await?.remove(&self.place.chunk).unwrap_or_default();
        Ok(std::mem::replace(&mut self.entry, entry) != self.entry)
    }

    pub async fn run(&mut self) -> Result<()> {
        let (mut prepared, mut took, mut stuck) = (None, Duration::ZERO, None);
        while !self.is_done() {
            let mut error = match self.step(&mut prepared).await {
                Ok(time) => {
                    (took, stuck) = (took + time, None);
                    continue;
                }
                Err(error) => error,
            };
            while error.is_transient() {
                let (since, tries) = stuck.get_or_insert((Instant::now(), 0));
                *tries += 1;
                let patience =
                    if prepared.is_some() && self.task.action.calls_out() { PATIENCE_AFTER_CALL } else { PATIENCE };
                if since.elapsed() > patience {
                    return Err(error);
                }
                let pause = tokio::time::sleep(back_off(Duration::from_millis(20), *tries, Duration::from_secs(1)));
                self.held.drain.run_until_cancelled(pause).await.ok_or_else(Held::stopped)?;
                match self.recover(&error).await {
                    Ok(moved) => {
                        prepared.take_if(|_| moved || !self.task.action.calls_out());
                        break;
                    }
                    Err(next) => error = next,
                }
            }
            if !error.is_transient() {
                return Err(error);
            }
        }
        metrics::DURATION.with_label_values(&[&self.held.run.name]).observe(took.as_secs_f64());
        Ok(())
    }
}
