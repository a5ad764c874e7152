//! Answers a piece's failure: with a smaller piece, by stepping over one key, or by giving up a call.

use super::share::{Share, Slice};
use super::{Chunk, Try};
use crate::commit::Intent;
use async_trait::async_trait;
use std::time::Duration;
use stride_base::keys::Key;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::Tx;
use stride_effect::{Applied, Caller, HELD, Pending, Piece};
use stride_ledger::{Advance, Entry};
use stride_model::spec::Code;

/// Each wait for a lock keeps the application from the piece's other rows, so there must be few.
const CUT_AT_LOCK: u64 = 8;
/// Where so many single keys in a chunk have met a lock, it is not on any one row.
const MOST_KEYS_NARROWED_TO: usize = 3;

#[derive(Default)]
pub(super) struct Narrowing {
    /// The most rows that a piece may have.
    pub width: Option<u64>,
    /// Whether it was narrowed for other transactions, which says nothing of the rows that follow.
    is_crowded: bool,
    /// Whether deferred keys are tried one at a time.
    pub goes_singly: bool,
}

/// A piece that changes nothing but the ledger.
pub(super) struct Nothing;

#[async_trait]
impl Pending for Nothing {
    async fn apply(&self, _: &Piece<'_>, _: &mut Tx) -> Result<Applied> {
        Ok(Applied::default())
    }
}

impl<'a> Chunk<'a> {
    /// In a deadlock InnoDB ends the lighter transaction, which is the application's, so there a piece never waits blindly.
    pub(super) fn is_careful(&self, share: &Share) -> bool {
        let is_on_mysql = self.ready.task.manner().db.as_ref().is_some_and(|db| db.engine() == Engine::MySql);
        is_on_mysql || self.held.work.pace.has_met_lock() || matches!(share, Share::Deferred(_) | Share::Again(_))
    }

    /// SQL that leaves its chunk meets the same locks in a smaller piece, and has its effect once more.
    pub(super) fn can_narrow(&self) -> bool {
        self.can_be_cut() && self.ready.part.spec.rows.as_ref().is_some_and(|rows| !rows.beyond_chunk)
    }

    /// Whether all that is left waits for the application, so that the thread is better spent elsewhere.
    pub(super) fn has_only_held_keys(&self, error: &Error) -> bool {
        error.has_code(HELD) && self.is_at_end() && self.unfinished.is_none() && !self.entry.is_done
    }

    pub(super) fn learn_from_success(&mut self, share: &Share, took: Duration) {
        let (pace, spec, narrowing) = (&self.held.work.pace, &self.held.run.spec, &mut self.narrowing);
        if narrowing.is_crowded {
            narrowing.width = narrowing.width.map(|width| width * 2).filter(|width| *width < spec.chunk_size);
        }
        match share {
            Share::Proof => self.held.proof.give(),
            Share::Next(width) => pace.time(spec, Some(*width), took),
            Share::Rest if self.can_be_cut() => pace.time(spec, None, took),
            Share::Rest | Share::Again(_) | Share::Deferred(_) => {}
        }
    }

    /// Makes the next piece smaller than this one, and tells whether that could be done.
    async fn cut(&mut self, share: &Share, divisor: u64) -> Result<bool> {
        let mut width = match share {
            _ if !self.can_be_cut() => return Ok(false),
            Share::Deferred(_) => return Ok(!std::mem::replace(&mut self.narrowing.goes_singly, true)),
            Share::Next(width @ 2..) => *width,
            Share::Rest if self.narrowing.width != Some(1) => {
                self.narrowing.width.unwrap_or(self.ready.part.spec.chunk_size)
            }
            _ => return Ok(false),
        };
        loop {
            width = (width / divisor).max(1);
            if width == 1 || self.key_at(width, false).await?.is_some() {
                self.narrowing.width = Some(width);
                return Ok(true);
            }
        }
    }

    /// Leaves the piece undone, with all that its span holds, and moves on.
    async fn step_over(&mut self, Try { slice, calls, .. }: &Try<'a>, applied: Applied) -> Result<Option<Entry>> {
        (self.narrowing.width, self.narrowing.is_crowded) = (None, false);
        let mut advance = self.advance(slice, applied);
        advance.skipped.iter_mut().for_each(|skipped| skipped.span = slice.span.bounds().cloned());
        self.commit(calls, Intent::Pass).run(&self.piece(slice, calls), &Nothing, |_| advance).await.map(Some)
    }

    /// The one key of a piece that has no more.
    fn only_key(&self, slice: &Slice) -> Option<Key> {
        let has_one = matches!(slice.share, Share::Again(_) | Share::Next(1) | Share::Proof) && self.can_be_cut();
        slice.span.bounds().filter(|_| has_one).map(|bounds| bounds.end.clone())
    }

    /// A lock that is on none of the piece's own rows is found by bisection. The failure still goes up, to be waited out.
    async fn answer_contention(&mut self, attempt: Try<'a>, error: Error) -> Result<Option<Entry>> {
        let share = &attempt.slice.share;
        let is_waited_for = error.kind == Kind::Locked && self.is_careful(share) && self.can_narrow();
        if error.kind == Kind::Locked {
            self.held.work.pace.note_lock();
        }
        let may_defer = !matches!(share, Share::Again(_)) && self.deferred().count() < MOST_KEYS_NARROWED_TO;
        if let Some(key) = self.only_key(&attempt.slice).filter(|_| may_defer && is_waited_for) {
            return self.step_over(&attempt, Applied { deferred: vec![key], ..Applied::default() }).await;
        }
        let is_cut = match error.kind {
            Kind::Serialization => self.cut(share, 2).await?,
            _ => is_waited_for && !error.has_code(HELD) && self.cut(share, CUT_AT_LOCK).await?,
        };
        self.narrowing.is_crowded |= is_cut;
        self.unfinished = Some(attempt).filter(|attempt| attempt.pending.is_some() && !is_cut);
        Err(error)
    }

    /// A call that is repeated with the rows that it first had may fail for ever. Only a person may give it up.
    async fn answer_failed_repeat(&self, Try { slice, calls, .. }: &Try<'a>, error: Error) -> Result<Option<Entry>> {
        let piece = self.piece(slice, calls);
        // A service that did not answer, or not for good, may yet do so.
        let is_open = match error.kind {
            Kind::Failed => matches!(piece.part.spec.work.code(), Some(Code::Url(_))),
            kind => !matches!(kind, Kind::Permanent | Kind::Data | Kind::Duplicate),
        };
        let most = if calls.repeats_earlier_run() { Some(piece.part.spec.chunk_size) } else { self.piece_rows() };
        let is_too_large = most.is_some_and(|most| calls.row_count() as u64 > most);
        let is_other_work = calls.earlier_occasion().is_some_and(|earlier| !piece.part.has_work_of(earlier));
        if is_open || !(is_too_large || is_other_work || self.ready.task.would_call_otherwise(&piece).await?) {
            return Err(error);
        }
        if !self.held.run.has_consent {
            return Err(Error {
                message: error.to_string(),
                ..error.help(format!(
                    "the call was repeated with the rows and parameters that it first had, which are not those that it would have now: \
                     `stride retry {} --yes` makes a new one under a new idempotency key; \
                     if the job's code has no outside effect, set `pure = true`",
                    self.held.run.id
                ))
            });
        }
        let is_at_end = self.is_at_end() || calls.repeats_earlier_run();
        let stay = Advance { is_at_end, last_key: self.entry.last_key.clone(), ..Advance::default() };
        self.commit(calls, Intent::GiveUpCall).run(&piece, &Nothing, |_| stay).await.map(Some)
    }

    /// Returns the entry if the chunk has moved on all the same, and nothing if a smaller piece is to follow.
    pub(super) async fn answer_failure(&mut self, attempt: Try<'a>, error: Error) -> Result<Option<Entry>> {
        if error.is_transient() {
            return self.answer_contention(attempt, error).await;
        }
        if attempt.calls.is_repeat() {
            return self.answer_failed_repeat(&attempt, error).await;
        }
        let (task, share) = (&self.ready.task, &attempt.slice.share);
        let is_a_rows_fault = error.blames_a_row() || error.kind == Kind::TooLarge;
        let may_skip = is_a_rows_fault && self.ready.part.spec.tolerance.max_skipped > 0;
        if let Some(key) = self.only_key(&attempt.slice).filter(|_| may_skip) {
            let error = task.conceal(&self.piece(&attempt.slice, &attempt.calls), error).await;
            return self
                .step_over(&attempt, Applied { skipped: vec![(key, error.to_string())], ..Applied::default() })
                .await;
        }
        if (may_skip || matches!(error.kind, Kind::Timeout | Kind::TooLarge)) && self.cut(share, 2).await? {
            self.narrowing.is_crowded = false;
            return Ok(None);
        }
        Err(task.conceal(&self.piece(&attempt.slice, &attempt.calls), error).await)
    }
}
