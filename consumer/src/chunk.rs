//! Takes a chunk from its ledger entry to its end, piece by piece.

use crate::commit::Commit;
use crate::metrics;
use crate::range::{HeldRange, handed_back};
use crate::workshop::ReadyPart;
use async_trait::async_trait;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use stride_base::keys::{Bounds, Key, Span};
use stride_base::{Error, Kind, Result, back_off};
use stride_db::{Session, Tx};
use stride_effect::{Applied, Pending, Piece, Task};
use stride_ledger::{Advance, Entry, Ledger, Place};
use stride_model::part::Part;
use stride_model::run::Skipped;

/// How long contention or a lost connection is waited out here, before the range goes back and says why.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same, once a call has been made whose result would be lost.
const PATIENCE_AFTER_CALL: Duration = Duration::from_secs(30);
const LONGEST_SKIPPED_ERROR: usize = 500;

/// How much of its chunk a piece takes.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    /// All that is left.
    Rest,
    /// So many rows from the cursor, the last of which has the piece's end for its key.
    Next(u64),
    /// The key of this number, which an earlier round skipped.
    Again(i64),
}

/// A piece that leaves its one key alone, and records why.
struct StepOver(Key, String);

#[async_trait]
impl Pending for StepOver {
    async fn apply(&self, _: &Piece<'_>, _: &mut Tx) -> Result<Applied> {
        Ok(Applied { skipped: vec![(self.0.clone(), self.1.clone())], ..Applied::default() })
    }
}

pub struct Chunk<'a> {
    held: &'a HeldRange,
    /// As it was made ready. The limits that hold now are those of the range's run.
    part: &'a Part,
    task: &'a dyn Task,
    ledger: &'a Ledger,
    place: Place,
    span: Span,
    entry: Entry,
    /// The piece that has begun and not yet committed.
    pending: Option<Box<dyn Pending + 'a>>,
    /// The most rows that a piece may have, while a failure is being narrowed down.
    width: Option<u64>,
    /// Whether that failure was to serialize, and so says nothing of the rows that follow.
    is_crowded: bool,
}

impl<'a> Chunk<'a> {
    pub fn new(
        held: &'a HeldRange,
        ready: &'a ReadyPart,
        ledger: &'a Ledger,
        place: Place,
        span: Span,
        entry: Entry,
    ) -> Self {
        let (part, task) = (&ready.part, &*ready.task);
        Self { held, part, task, ledger, place, span, entry, pending: None, width: None, is_crowded: false }
    }

    fn skipped_in_earlier_round(&self) -> Option<(&i64, &Skipped)> {
        self.entry.skipped.iter().find(|(_, skipped)| skipped.round < self.held.run.round)
    }

    pub fn is_done(&self) -> bool {
        self.entry.is_done && self.skipped_in_earlier_round().is_none()
    }

    /// The keys past the cursor.
    fn rest(&self) -> Span {
        match (&self.span, &self.entry.last_key) {
            (Span::Keys(bounds), Some(cursor)) => Span::Keys(bounds.after(cursor.clone())),
            (span, _) => span.clone(),
        }
    }

    fn can_be_cut(&self) -> bool {
        self.span.bounds().is_some() && self.task.manner().can_be_cut
    }

    /// The key of the row that stands `offset` rows past the cursor.
    async fn key_at(&self, offset: u64) -> Result<Option<Key>> {
        let (Some((db, scope)), Span::Keys(rest)) = (&self.task.manner().source, self.rest()) else { return Ok(None) };
        let (mut tx, scope) =
            (db.begin(self.part.reading()).await?, scope.for_shard(self.part, self.held.extent.shard));
        let key = scope.unfiltered().walk(&mut tx, Some(&rest), offset, false).await?;
        tx.commit().await.map(|()| key)
    }

    fn piece(&self, span: Span) -> Piece<'a> {
        let (held, Place { range, chunk, .. }) = (self.held, &self.place);
        let mut idempotency_key = format!("{}/{range}/{chunk}", held.run.uuid);
        // Each call that `call_again` asks for is another.
        if self.span == Span::Whole && self.entry.version > 0 {
            idempotency_key += &format!("/{}", self.entry.version);
        }
        Piece {
            part: self.part,
            span,
            shard: held.extent.shard,
            idempotency_key,
            pushed: held.pushed.clone(),
            caller: Some(held),
        }
    }

    fn piece_for(&self, Skipped { key, span, .. }: &Skipped) -> Piece<'a> {
        let mut piece = self.piece(Span::Keys(span.clone().unwrap_or_else(|| Bounds::only(key.clone()))));
        piece.idempotency_key += &format!("/{}-{}", self.held.run.round, hex::encode(key.to_string()));
        piece.pushed =
            piece.pushed.map(|rows| rows.filtered(&self.part.key_names(), |other| other.as_ref() == Some(key)).into());
        piece
    }

    async fn next_piece(&self) -> Result<(Piece<'a>, Share)> {
        if let Some((number, skipped)) = self.skipped_in_earlier_round() {
            return Ok((self.piece_for(skipped), Share::Again(*number)));
        }
        let width = self.width.into_iter().chain(self.held.work.pace.width(&self.held.run.spec)).min();
        if let (Some(width), Span::Keys(rest)) = (width.filter(|_| self.can_be_cut()), self.rest())
            && let Some(end) = self.key_at(width - 1).await?
        {
            return Ok((self.piece(Span::Keys(rest.up_to(end))), Share::Next(width)));
        }
        Ok((self.piece(self.rest()), Share::Rest))
    }

    /// `stepped_over` is the span of a piece that was not applied at all.
    fn advance(&self, piece: &Piece<'_>, share: Share, applied: Applied, stepped_over: Option<&Bounds>) -> Advance {
        let end = piece.span.bounds().map(|bounds| bounds.end.clone());
        let (is_done, last_key, redone) = match share {
            Share::Again(number) => (self.entry.is_done, self.entry.last_key.clone(), Some(number)),
            Share::Rest => (!applied.again, end, None),
            Share::Next(_) => (end.as_ref() == self.span.bounds().map(|bounds| &bounds.end), end, None),
        };
        let skip = |(key, error): (Key, String)| Skipped {
            key,
            span: stepped_over.cloned(),
            error: Kind::Data.error(error).message.chars().take(LONGEST_SKIPPED_ERROR).collect(),
            range: self.place.range,
            round: self.held.run.round,
        };
        Advance {
            is_done,
            last_key,
            redone,
            more_rows: applied.rows,
            skipped: applied.skipped.into_iter().map(skip).collect(),
        }
    }

    fn commit(&self) -> Commit<'_> {
        let manner = self.task.manner();
        let session = Session { tag: Some(self.held.tag()), ..manner.session };
        Commit { ledger: self.ledger, place: &self.place, entry: &self.entry, db: manner.db.as_ref(), session }
    }

    async fn try_piece(&mut self, piece: &Piece<'_>, share: Share) -> Result<Advance> {
        let pending = match self.pending.take() {
            Some(pending) => pending,
            None => self.task.begin(piece).await?,
        };
        let committed = self.commit().run(piece, &*pending, |applied| self.advance(piece, share, applied, None)).await;
        if pending.has_called() && committed.as_ref().is_err_and(Error::is_transient) {
            self.pending = Some(pending);
        }
        committed
    }

    async fn step_over(&mut self, piece: &Piece<'_>, share: Share, bounds: &Bounds, error: Error) -> Result<Advance> {
        self.width = None;
        let step = StepOver(bounds.end.clone(), self.task.conceal(piece, error).await.to_string());
        Commit { db: None, ..self.commit() }
            .run(piece, &step, |applied| self.advance(piece, share, applied, Some(bounds)))
            .await
    }

    /// Makes the next piece smaller than this one, and tells whether that could be done.
    async fn halve(&mut self, share: Share) -> Result<bool> {
        let mut width = match share {
            _ if !self.can_be_cut() => return Ok(false),
            Share::Next(width @ 2..) => width,
            Share::Rest if self.width != Some(1) => self.width.unwrap_or(self.part.spec.chunk_size),
            _ => return Ok(false),
        };
        loop {
            width = (width / 2).max(1);
            if width == 1 || self.key_at(width).await?.is_some() {
                self.width = Some(width);
                return Ok(true);
            }
        }
    }

    /// Answers a piece's failure with a smaller piece or, when one key is to blame, by stepping over it.
    async fn narrow(&mut self, piece: &Piece<'_>, share: Share, error: Error) -> Result<Option<Advance>> {
        if error.kind == Kind::Serialization {
            // A smaller piece stands a better chance. The failure still goes up, to be waited out at no cost.
            self.is_crowded = self.halve(share).await?;
        }
        if error.is_transient() {
            return Err(error);
        }
        let may_skip =
            (error.blames_a_row() || error.kind == Kind::TooLarge) && self.part.spec.tolerance.max_skipped > 0;
        if let (Share::Again(_) | Share::Next(1), Some(bounds), true) =
            (share, piece.span.bounds(), may_skip && self.can_be_cut())
        {
            return self.step_over(piece, share, bounds, error).await.map(Some);
        }
        if (may_skip || matches!(error.kind, Kind::Timeout | Kind::TooLarge)) && self.halve(share).await? {
            return Ok(None);
        }
        Err(self.task.conceal(piece, error).await)
    }

    fn learn_from_success(&mut self, share: Share, took: Duration) {
        if std::mem::take(&mut self.is_crowded) {
            self.width = None;
        }
        match share {
            Share::Next(width) => self.held.work.pace.time(&self.held.run.spec, Some(width), took),
            Share::Rest if self.can_be_cut() => self.held.work.pace.time(&self.held.run.spec, None, took),
            Share::Rest | Share::Again(_) => {}
        }
    }

    /// One piece, on a thread of the pool. Tells how long it held the thread.
    async fn do_piece(&mut self) -> Result<Duration> {
        let (held, part) = (self.held, self.part);
        let (is_paced, can_be_cut) = (!part.is_step() && self.pending.is_none(), self.can_be_cut());
        let admitted = async {
            let paid =
                if is_paced { held.work.pace.wait(&held.workshop.node.store, &held.run, can_be_cut).await? } else { 0 };
            Ok::<_, Error>((paid, held.workshop.threads.acquire().await))
        };
        let (paid, _thread) = held.drain.run_until_cancelled(admitted).await.ok_or_else(handed_back)??;
        let (_busy, started) = (metrics::Busy::start(), Instant::now());
        let (piece, share) = self.next_piece().await?;
        let advance = match self.try_piece(&piece, share).await {
            Ok(advance) => {
                self.learn_from_success(share, started.elapsed());
                Some(advance)
            }
            Err(error) => self.narrow(&piece, share, error).await?,
        };
        let rows = advance.as_ref().map_or(0, |advance| advance.more_rows);
        // Where no rows are counted, the chunk's size stands in for them.
        if is_paced && self.task.manner().counts_rows {
            held.work.pace.count(&held.run.spec, paid, rows);
        }
        if !part.is_step() {
            metrics::ROWS.with_label_values(&[&held.run.name]).inc_by(rows.unsigned_abs());
        }
        held.rows.fetch_add(rows, Relaxed);
        advance.into_iter().for_each(|advance| self.entry.advance(advance));
        Ok(started.elapsed())
    }

    /// What holds a lock may be a frozen consumer's attempt at this same range.
    async fn end_earlier_attempts(&self) {
        let apart = self.task.manner().db.as_ref().filter(|db| !db.is(&self.ledger.db));
        for db in [&self.ledger.db].into_iter().chain(apart) {
            db.end_sessions(self.held.run.uuid, Some(self.held.tag())).await;
        }
    }

    /// Learns where the chunk stands after a lost race, or a commit whose outcome is unknown.
    async fn recover(&mut self, error: &Error) -> Result<()> {
        if error.kind == Kind::Contention && self.held.range.ticket.attempt > 1 && self.held.is_surely_held() {
            self.end_earlier_attempts().await;
        }
        let entry = self
            .ledger
            .entries(&self.place.gate, self.place.range)
            .await?
            .remove(&self.place.chunk)
            .unwrap_or_default();
        if entry != self.entry {
            self.held.rows.fetch_add(entry.rows - self.entry.rows, Relaxed);
            (self.entry, self.pending) = (entry, None);
        }
        Ok(())
    }

    /// Tries a piece until it commits, for as long as its failures may pass.
    async fn do_piece_patiently(&mut self) -> Result<Duration> {
        let (mut pauses, mut stuck_since) =
            (back_off::jittered(Duration::from_millis(20), Duration::from_millis(500)), None);
        let mut result = self.do_piece().await;
        while let Some(error) = result.as_ref().err().filter(|error| error.is_transient()) {
            let patience = if self.pending.is_some() { PATIENCE_AFTER_CALL } else { PATIENCE };
            if stuck_since.get_or_insert_with(Instant::now).elapsed() > patience {
                break;
            }
            let pause = tokio::time::sleep(pauses.next().unwrap_or_default());
            self.held.drain.run_until_cancelled(pause).await.ok_or_else(handed_back)?;
            result = match self.recover(error).await {
                Ok(()) if self.is_done() => Ok(Duration::ZERO),
                Ok(()) => self.do_piece().await,
                Err(error) => Err(error),
            };
        }
        result
    }

    pub async fn run(mut self) -> Result<()> {
        let mut took = Duration::ZERO;
        while !self.is_done() {
            took += self.do_piece_patiently().await?;
        }
        metrics::DURATION.with_label_values(&[&self.held.run.name]).observe(took.as_secs_f64());
        Ok(())
    }
}
