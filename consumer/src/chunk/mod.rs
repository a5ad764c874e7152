//! Takes a chunk from its ledger entry to its end, piece by piece.

mod failure;
mod share;

use crate::calls::Calls;
use crate::commit::{Commit, Intent};
use crate::metrics;
use crate::range::{HeldRange, handed_back};
use crate::workshop::ReadyPart;
use failure::Narrowing;
use share::{Share, Slice};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use stride_base::keys::{Key, Span};
use stride_base::{Error, Kind, Result, back_off};
use stride_effect::{Applied, Pending, Piece, Setbacks};
use stride_ledger::{Advance, Entry, Ledger, Place};
use stride_model::range::EarlierCall;
use stride_model::run::{Cause, Skipped};

/// How long contention or a lost connection is waited out here, before the range goes back and says why.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same, once a call has been made whose result would be lost.
const PATIENCE_AFTER_CALL: Duration = Duration::from_secs(30);
const LONGEST_SKIPPED_ERROR: usize = 500;

/// A piece on its way to its commit.
struct Try<'a> {
    slice: Slice,
    calls: Calls<'a>,
    /// Kept while the commit is tried again, if code has been called for it.
    pending: Option<Box<dyn Pending + 'a>>,
}

pub struct Chunk<'a> {
    held: &'a HeldRange,
    /// Its part is as it was made ready. The limits that hold now are those of the range's run.
    ready: &'a ReadyPart,
    ledger: &'a Ledger,
    place: Place,
    span: Span,
    /// Given if the chunk is only there to repeat this call.
    earlier: Option<EarlierCall>,
    entry: Entry,
    unfinished: Option<Try<'a>>,
    setbacks: Arc<Mutex<Setbacks>>,
    narrowing: Narrowing,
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
        let earlier = usize::try_from(place.chunk).ok().and_then(|chunk| held.extent.calls.get(chunk)).copied();
        let (unfinished, setbacks, narrowing) = Default::default();
        Self { held, ready, ledger, place, span, earlier, entry, unfinished, setbacks, narrowing }
    }

    pub fn is_done(&self) -> bool {
        self.entry.is_done && self.skipped_in_earlier_round().is_none()
    }

    fn piece<'p>(&'p self, slice: &Slice, calls: &'p Calls<'a>) -> Piece<'p> {
        let mut piece = Piece::new(&self.ready.part, slice.span.clone(), self.held.extent.shard);
        (piece.listed, piece.ordinal) = (self.listed(), self.held.range.first_chunk + self.place.chunk);
        calls.direct(&mut piece);
        (piece.only, piece.pushed, piece.setbacks) =
            (slice.only.clone(), self.held.pushed.clone(), self.setbacks.clone());
        if let Some(Skipped { key, span: None, .. }) =
            self.redone(&slice.share).filter(|skipped| skipped.key != Key::NULL)
        {
            let names = piece.part.key_names();
            piece.pushed = piece.pushed.map(|rows| rows.filtered(&names, |other| other.as_ref() == Some(key)).into());
            piece.spelt = piece.part.layout().filter(|layout| !layout.spells_keys_alike()).map(|_| key.clone());
        }
        piece.may_defer = self.can_narrow() && !matches!(slice.share, Share::Again(_));
        piece.is_careful = self.is_careful(&slice.share);
        piece.is_proof = self.needs_proof();
        Piece { caller: Some(calls), ..piece }
    }

    /// What a piece's result makes of the entry.
    fn advance(&self, slice: &Slice, applied: Applied) -> Advance {
        let end = slice.span.bounds().map(|bounds| bounds.end.clone());
        let (is_at_end, last_key, redone) = match &slice.share {
            Share::Again(number) => (self.is_at_end(), self.entry.last_key.clone(), vec![*number]),
            Share::Deferred(numbers) => (self.is_at_end(), self.entry.last_key.clone(), numbers.clone()),
            Share::Rest => (!applied.again, end, Vec::new()),
            Share::Next(_) | Share::Proof => (end.as_ref() == self.last_key(), end, Vec::new()),
        };
        let left = |cause| {
            move |(key, error): (Key, String)| Skipped {
                key,
                span: None,
                cause,
                error: Kind::Data.error(error).message.chars().take(LONGEST_SKIPPED_ERROR).collect(),
                range: self.place.range,
                round: self.held.run.round,
            }
        };
        let mut skipped: Vec<_> = applied.skipped.into_iter().map(left(Cause::Poison)).collect();
        skipped.extend(applied.conflicts.into_iter().map(left(Cause::Conflict)));
        skipped.extend(applied.deferred.into_iter().map(|key| (key, String::new())).map(left(Cause::Deferred)));
        Advance { is_at_end, last_key, redone, more_rows: applied.rows, more_written: applied.written, skipped }
    }

    fn commit<'c>(&'c self, calls: &'c Calls<'a>, intent: Intent) -> Commit<'c> {
        let (held, manner) = (self.held, self.ready.task.manner());
        Commit { held, manner, ledger: self.ledger, place: &self.place, entry: &self.entry, calls, intent }
    }

    async fn try_piece(&self, attempt: &mut Try<'a>) -> Result<Entry> {
        let Try { slice, calls, pending: kept } = attempt;
        let piece = self.piece(slice, calls);
        if calls.has_nothing_to_repeat() {
            let nothing = |applied| self.advance(slice, applied);
            return self.commit(calls, Intent::Pass).run(&piece, &failure::Nothing, nothing).await;
        }
        let pending = match kept.take() {
            Some(pending) => pending,
            None => self.ready.task.begin(&piece).await?,
        };
        let committed =
            self.commit(calls, Intent::Apply).run(&piece, &*pending, |applied| self.advance(slice, applied)).await;
        if pending.has_called() && committed.as_ref().is_err_and(Error::is_transient) && !piece.setbacks().must_lock {
            *kept = Some(pending);
        }
        committed
    }

    /// One piece, on a thread of the pool. Tells how long it held the thread.
    async fn do_piece(&mut self) -> Result<Duration> {
        let (held, part) = (self.held, &self.ready.part);
        let (is_paced, can_be_cut) = (!part.is_step() && self.unfinished.is_none(), self.can_be_cut());
        let admitted = async {
            let mut paid = 0;
            if is_paced {
                let _waiting = held.awaiting_rate.enter();
                paid = held.work.pace.wait(&held.workshop.node.store, &held.run, can_be_cut).await?;
            }
            let _waiting = held.awaiting_thread.enter();
            Ok::<_, Error>((paid, held.workshop.threads.take().await))
        };
        let (paid, _thread) = held.drain.run_until_cancelled(admitted).await.ok_or_else(handed_back)??;
        let _at_work = held.work.at_work.enter();
        held.begun_at.get_or_init(Instant::now);
        let (_busy, started, rows_before) = (metrics::Busy::start(), Instant::now(), self.entry.rows);
        let ended = self.take_next_share().await;
        let rows = self.entry.rows - rows_before;
        // Where no rows are counted, the chunk's size stands in for them.
        if is_paced && self.ready.task.manner().counts_rows && self.unfinished.is_none() {
            held.work.pace.count(&held.run.spec, paid, rows);
        }
        if !part.is_step() {
            metrics::ROWS.with_label_values(&[&held.run.name]).inc_by(rows.unsigned_abs());
        }
        held.rows.fetch_add(rows, Relaxed);
        ended.map(|()| started.elapsed())
    }

    async fn take_next_share(&mut self) -> Result<()> {
        let (mut attempt, proof) = match self.unfinished.take() {
            Some(attempt) => (attempt, None),
            None => {
                let (slice, proof) = self.next_slice().await?;
                let calls = Calls::recall(self.call_site(&slice)).await?;
                let slice = calls.stops_at().and_then(|end| self.slice_up_to(end)).unwrap_or(slice);
                (Try { slice, calls, pending: None }, proof)
            }
        };
        let started = Instant::now();
        let tried = self.try_piece(&mut attempt).await;
        self.entry.call_for = attempt.calls.call_for();
        let entry = match tried {
            Ok(entry) => {
                self.learn_from_success(&attempt.slice.share, started.elapsed());
                Some(entry)
            }
            Err(error) => self.answer_failure(attempt, error).await?,
        };
        drop(proof);
        if let Some(entry) = entry {
            self.held.note_commit(self.ready.part.spec.work.code().is_some());
            (self.entry, self.setbacks) = (entry, Arc::default());
        }
        Ok(())
    }

    /// What holds a lock may be a frozen consumer's attempt at this same range.
    async fn end_earlier_attempts(&self) {
        let apart = self.ready.task.manner().db.as_ref().filter(|db| !db.is(&self.ledger.db));
        for db in [&self.ledger.db].into_iter().chain(apart) {
            db.end_sessions(self.held.run.uuid, Some(self.held.tag())).await;
        }
    }

    /// Learns where the chunk stands after a lost race, or a commit whose outcome is unknown.
    async fn recover(&mut self, error: &Error) -> Result<()> {
        if error.kind == Kind::Locked && self.held.range.ticket.attempt > 1 && self.held.is_surely_held() {
            self.end_earlier_attempts().await;
        }
        let mut entries = self.ledger.entries(&self.place.gate, self.place.range).await?;
        let entry = entries.remove(&self.place.chunk).unwrap_or_default();
        // An earlier run's call may have been settled by that run.
        if entry != self.entry || (self.earlier.is_some() && error.kind == Kind::Contention) {
            self.held.rows.fetch_add(entry.rows - self.entry.rows, Relaxed);
            (self.entry, self.unfinished) = (entry, None);
        }
        Ok(())
    }

    /// Tries a piece until it commits, for as long as its failures may pass.
    async fn do_piece_patiently(&mut self) -> Result<Duration> {
        let mut pauses = back_off::jittered(Duration::from_millis(20), Duration::from_millis(500));
        let (mut result, mut stuck) = (self.do_piece().await, None);
        while let Some(error) = result.as_ref().err().filter(|error| error.is_transient()) {
            let width = self.narrowing.width;
            let (since, _) = *stuck.insert(stuck.filter(|(_, was)| *was == width).unwrap_or((Instant::now(), width)));
            let patience = if self.unfinished.is_some() { PATIENCE_AFTER_CALL } else { PATIENCE };
            if since.elapsed() > patience || self.has_only_held_keys(error) {
                break;
            }
            if since.elapsed() > Duration::from_millis(500) {
                self.held.note_wait(error);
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
            took += self.do_piece_patiently().await.map_err(|error| match self.earlier {
                Some(_) => error.context("repeating a call that an earlier run never wrote"),
                None => error,
            })?;
        }
        self.held.chunks_done.fetch_add(1, Relaxed);
        metrics::DURATION.with_label_values(&[&self.held.run.name]).observe(took.as_secs_f64());
        Ok(())
    }
}
