//! Which keys a chunk's next piece takes.

use super::Chunk;
use crate::calls::CallSite;
use std::sync::Arc;
use stride_base::Result;
use stride_base::keys::{Bounds, Key, Span};
use stride_ledger::REST;
use stride_model::run::{Cause, Skipped};
use tokio::sync::MutexGuard;

const MOST_DEFERRED_IN_PIECE: usize = 1_000;

#[derive(Clone, PartialEq)]
pub(super) enum Share {
    /// All that is past the cursor.
    Rest,
    /// So many rows from the cursor, the last of which has the piece's end for its key.
    Next(u64),
    /// Up to the first key that `where` picks. It shows whether the job's SQL stays in its piece.
    Proof,
    /// The key of this number, which an earlier piece left undone.
    Again(i64),
    /// The keys of these numbers, which the application was using.
    Deferred(Vec<i64>),
}

pub(super) struct Slice {
    pub share: Share,
    pub span: Span,
    pub only: Option<Arc<[Key]>>,
}

impl Slice {
    fn of(share: Share, span: Span) -> Self {
        Self { share, span, only: None }
    }

    fn again(number: i64, Skipped { key, span, .. }: &Skipped) -> Self {
        let bounds = (*key != Key::NULL).then(|| span.clone().unwrap_or_else(|| Bounds::only(key.clone())));
        Self::of(Share::Again(number), bounds.map_or(Span::Nulls, Span::Keys))
    }
}

impl<'a> Chunk<'a> {
    pub(super) fn skipped_in_earlier_round(&self) -> Option<(&i64, &Skipped)> {
        let is_due = |skipped: &Skipped| skipped.cause != Cause::Deferred && skipped.round < self.held.run.round;
        self.entry.skipped.iter().find(|(_, skipped)| is_due(skipped))
    }

    pub(super) fn deferred(&self) -> impl Iterator<Item = (&i64, &Skipped)> {
        self.entry.skipped.iter().filter(|(_, skipped)| skipped.cause == Cause::Deferred)
    }

    pub(super) fn redone(&self, share: &Share) -> Option<&Skipped> {
        if let Share::Again(number) = share { self.entry.skipped.get(number) } else { None }
    }

    pub(super) fn listed(&self) -> Option<Arc<[Key]>> {
        self.held.extent.listed(self.place.chunk)
    }

    pub(super) fn last_key(&self) -> Option<&Key> {
        self.span.bounds().map(|bounds| &bounds.end)
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.entry.is_done || (self.entry.last_key.is_some() && self.entry.last_key.as_ref() == self.last_key())
    }

    /// The keys past the cursor.
    fn rest(&self) -> Span {
        match (&self.span, &self.entry.last_key) {
            (Span::Keys(bounds), Some(cursor)) => Span::Keys(bounds.after(cursor.clone())),
            (span, _) => span.clone(),
        }
    }

    pub(super) fn can_be_cut(&self) -> bool {
        self.span.bounds().is_some() && self.ready.task.manner().can_be_cut
    }

    pub(super) fn needs_proof(&self) -> bool {
        self.ready.task.manner().needs_proof && !self.held.proof.is_given(&self.held.run)
    }

    /// The key of the row that stands `offset` rows past the cursor, among all rows or among those that `where` picks.
    pub(super) async fn key_at(&self, offset: u64, is_picked: bool) -> Result<Option<Key>> {
        let (part, source) = (&self.ready.part, &self.ready.task.manner().source);
        let (Some((db, scope)), Span::Keys(rest)) = (source, self.rest()) else { return Ok(None) };
        let (mut tx, scope) =
            (db.begin(part.reading()).await?, scope.for_shard(part, self.held.extent.shard).listed(self.listed()));
        let key = if is_picked { scope } else { scope.unfiltered() }.walk(&mut tx, Some(&rest), offset, false).await?;
        tx.commit().await.map(|()| key)
    }

    /// Deferred keys go together, unless that has failed or they stand for more than themselves.
    fn deferred_slice(&self) -> Option<Slice> {
        let together = self.deferred().filter(|(_, skipped)| skipped.span.is_none()).take(MOST_DEFERRED_IN_PIECE);
        let (numbers, keys): (Vec<_>, Vec<_>) =
            together.map(|(number, skipped)| (*number, skipped.key.clone())).unzip();
        if numbers.is_empty() || self.narrowing.goes_singly || !self.can_be_cut() {
            return self.deferred().next().map(|(number, skipped)| Slice::again(*number, skipped));
        }
        Some(Slice { share: Share::Deferred(numbers), span: self.span.clone(), only: Some(keys.into()) })
    }

    /// A proof comes with the turn that keeps this consumer's other pieces waiting for it.
    pub(super) async fn next_slice(&self) -> Result<(Slice, Option<MutexGuard<'a, ()>>)> {
        let redone = match self.entry.call_for {
            Some(number) => self.entry.skipped.get_key_value(&number),
            None => self.skipped_in_earlier_round(),
        };
        // Where a row that is done has gone, what is left is what was skipped, so one piece tries it all again.
        let work = &self.ready.part.spec.work;
        if redone.is_some()
            && (work.undo().is_some() || work.moves_rows())
            && !self.narrowing.goes_singly
            && let Some((bounds, cursor)) = self.span.bounds().zip(self.entry.last_key.clone())
        {
            let all = Share::Deferred(self.entry.skipped.keys().copied().collect());
            return Ok((Slice::of(all, Span::Keys(bounds.up_to(cursor))), None));
        }
        if let Some((number, skipped)) = redone {
            return Ok((Slice::again(*number, skipped), None));
        }
        let are_deferred_due = self.entry.call_for.is_none() && (self.is_at_end() || !self.can_be_cut());
        if let Some(slice) = self.deferred_slice().filter(|_| are_deferred_due) {
            return Ok((slice, None));
        }
        let (true, Span::Keys(rest)) = (self.can_be_cut(), self.rest()) else {
            // A call that is kept has its own rows.
            let width = self.piece_rows().filter(|_| self.entry.call_for.is_none() && self.earlier.is_none());
            return Ok((self.slice_of(width).await?, None));
        };
        if self.needs_proof()
            && let Some(first) = self.key_at(0, true).await?
        {
            let turn = self.held.proof.turn.lock().await;
            if self.needs_proof() {
                return Ok((Slice::of(Share::Proof, Span::Keys(rest.up_to(first))), Some(turn)));
            }
        }
        let widths = [self.narrowing.width, self.held.work.pace.width(&self.held.run.spec), self.piece_rows()];
        Ok((self.slice_of(widths.into_iter().flatten().min()).await?, None))
    }

    /// The most rows in a piece, if the run was amended to smaller chunks than were cut.
    pub(super) fn piece_rows(&self) -> Option<u64> {
        self.ready.part.plan.as_ref()?.amendment.piece_rows
    }

    async fn slice_of(&self, width: Option<u64>) -> Result<Slice> {
        if let (Some(width), Span::Keys(rest)) = (width, self.rest())
            && let Some(end) = self.key_at(width - 1, false).await?
        {
            return Ok(Slice::of(Share::Next(width), Span::Keys(rest.up_to(end))));
        }
        Ok(Slice::of(Share::Rest, self.rest()))
    }

    /// The slice of a call that is repeated, and that was for less than the rest.
    pub(super) fn slice_up_to(&self, end: &Key) -> Option<Slice> {
        let width = self.piece_rows()?;
        Some(Slice::of(Share::Next(width), Span::Keys(self.rest().bounds()?.up_to(end.clone()))))
    }

    pub(super) fn call_site(&self, slice: &Slice) -> CallSite<'a> {
        let end = slice.span.bounds().map(|bounds| &bounds.end);
        CallSite {
            held: self.held,
            ready: self.ready,
            ledger: self.ledger,
            place: self.place.clone(),
            version: self.entry.version,
            is_kept: self.entry.call_for.is_some(),
            call_for: if let Share::Again(number) = slice.share { number } else { REST },
            stops_at: end.filter(|end| matches!(slice.share, Share::Next(_)) && Some(*end) != self.last_key()).cloned(),
            redone: self.redone(&slice.share).map(|skipped| skipped.key.clone()),
            earlier: self.earlier.filter(|_| slice.share == Share::Rest),
        }
    }
}
