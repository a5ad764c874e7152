//! Writes what a piece's step returned, but over no row that the application has changed since it was read.

use super::watch::{Watch, are_alike};
use super::{Passed, Source, Transfer};
use crate::locking::{Locking, Way};
use crate::target::{Batch, CHANGED};
use crate::verify;
use crate::{Applied, Piece, Seen};
use std::collections::HashSet;
use stride_base::keys::Key;
use stride_base::{Kind, Result};
use stride_db::{Rows, Tx};
use stride_table::{Scope, Selection};

const CHANGED_IN_CALL: &str = "its row changed during the call, so what the call returned was not written; \
    if the job's code has no outside effect, set `pure = true`";
const LEFT_OUT: &str = "it was left out, as its row changed during an earlier run's call, which was never written";

/// Locks the rows that the application leaves to the piece, and reads them.
async fn see_locked(source: &Source, locking: &Locking, tx: &mut Tx, scope: &Scope, piece: &Piece<'_>) -> Result<Seen> {
    let locked = scope.lock(tx, &piece.span, locking.lock).await?;
    source.see(tx, scope, Selection::of(&piece.span, locked.tokens.as_deref())).await
}

impl Transfer {
    fn locking(&self, piece: &Piece<'_>) -> Option<(&Source, &Locking, Scope)> {
        let source = self.source.as_ref()?;
        Some((source, source.locking.as_ref()?, self.scope(piece)?))
    }

    /// Its keys are told apart here by their text, and later by the database.
    fn may_defer(&self, piece: &Piece<'_>) -> bool {
        piece.may_defer && piece.part.layout().is_some_and(|layout| layout.spells_keys_alike())
    }

    /// Writes all but the skipped keys' rows. The keys of those that then fail `verify` are returned.
    async fn write_and_verify(
        &self,
        piece: &Piece<'_>,
        tx: &mut Tx,
        batch: Batch<'_>,
        seen: &Seen,
        applied: &mut Applied,
    ) -> Result<Vec<Key>> {
        let Some(target) = &self.target else { return Ok(Vec::new()) };
        let verifying = self.source.as_ref().and_then(|source| source.verify.as_ref()).zip(batch.scope);
        let mut taken = None;
        if let Some((_, scope)) = verifying.filter(|_| piece.part.spec.filter().is_some()) {
            let unfound = || Kind::Contention.error("the piece's rows changed while they were listed for `verify`");
            taken = Some(scope.find(tx, &piece.span).await?.tokens.ok_or_else(unfound)?);
        }
        applied.written = target.write(tx, batch, &mut applied.skipped).await? as i64;
        let Some((condition, scope)) = verifying else { return Ok(Vec::new()) };
        let mut failing = scope.failing(tx, Selection::of(&piece.span, taken.as_deref()), condition).await?;
        let aside = applied.skipped.iter().chain(&applied.conflicts).map(|(key, _)| key).chain(&applied.deferred);
        let mut named: HashSet<_> = aside.chain(&seen.left_out).cloned().collect();
        // A row that came after the read is not the piece's.
        let read: Option<HashSet<_>> =
            seen.keyed().and_then(|rows| rows.keys(&piece.part.key_names())).map(HashSet::from_iter);
        let was_read = |key: &Key| {
            read.as_ref().is_none_or(|read| read.contains(&Some(key.clone()).filter(|key| *key != Key::NULL)))
        };
        failing.retain(|key| was_read(key) && named.insert(key.clone()));
        Ok(failing)
    }

    /// `applied` has the keys that are set aside already, and none of their rows is among the `returned`.
    async fn write(
        &self,
        piece: &Piece<'_>,
        tx: &mut Tx,
        passed: &Passed,
        returned: &Rows,
        mut applied: Applied,
    ) -> Result<Applied> {
        let (Passed { seen, horizon, processed }, spec) = (passed, &piece.part.spec);
        (applied.skipped, applied.again) = (processed.skipped.clone(), processed.again);
        let scope = self.scope(piece).filter(|_| spec.writes_to_its_source());
        let (part, span, read) = (piece.part, &piece.span, seen.given.as_deref());
        let batch =
            Batch { part, span, scope: scope.as_ref(), read, returned, older_than: *horizon, ordinal: piece.ordinal };
        let may_skip = spec.verify().is_some() && spec.tolerance.max_skipped > 0 && span.bounds().is_some();
        if may_skip {
            tx.mark("verify").await?;
        }
        let mut failing = self.write_and_verify(piece, tx, batch, seen, &mut applied).await?;
        if may_skip && !failing.is_empty() {
            tx.undo("verify").await?;
            applied.skipped.extend(failing.into_iter().map(|key| (key, verify::FAILS.into())));
            failing = self.write_and_verify(piece, tx, batch, seen, &mut applied).await?;
        }
        verify::judge(&failing)?;
        match &self.target {
            Some(_) if piece.is_trial => applied.returned = Some(returned.clone()),
            Some(target) => target.advance_counters(tx, returned).await?,
            None => {}
        }
        let aside = applied.skipped.iter().chain(&applied.conflicts).map(|(key, _)| key).chain(&applied.deferred);
        let (aside, rows): (HashSet<_>, _) = (aside.collect(), seen.given.as_deref().unwrap_or(returned));
        let owners = if aside.is_empty() { Vec::new() } else { seen.owners(rows, &piece.part.key_names(), self.on()) };
        applied.rows = (rows.len() - owners.iter().flatten().filter(|key| aside.contains(key)).count()) as i64;
        applied.conflicts.extend(seen.left_out.iter().map(|key| (key.clone(), LEFT_OUT.into())));
        Ok(applied)
    }

    pub(super) async fn pass_under_lock(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        let (source, locking, scope) = self.locking(piece).ok_or_else(|| Kind::Failed.error("the job has no table"))?;
        let Way { scope, held, .. } = locking.make_way(tx, scope, piece, self.may_defer(piece)).await?;
        let now = see_locked(source, locking, tx, &scope, piece).await?;
        if let Some(lookout) = source.lookout.as_ref().filter(|_| piece.part.spec.work.code().is_some()) {
            lookout.check(tx, piece.part).await?;
        }
        if let Some(kept) = self.kept(piece) {
            return self.write_unless_changed(piece, tx, &self.pass(piece, kept, None).await?).await;
        }
        let mut passed = self.pass(piece, self.leave_out(piece, now).await?, None).await?;
        // The job's own rows are locked, but not those that `read` joins.
        if let Some(joined) =
            self.target.as_ref().filter(|target| target.is_joined && !passed.processed.returned.is_empty())
        {
            joined.lock(tx, &passed.processed.returned).await?;
            let again = self.leave_out(piece, see_locked(source, locking, tx, &scope, piece).await?).await?;
            if let Err(changed) = self.check_all_unchanged(piece, &passed.seen, &again) {
                if self.manner.keeps_calls {
                    return Err(changed);
                }
                // Now they are locked too, and a second pass is sound if it writes no others.
                let locked: HashSet<_> = passed.processed.returned.keys(self.on()).into_iter().flatten().collect();
                passed = self.pass(piece, again, None).await?;
                if !passed.processed.returned.keys(self.on()).iter().flatten().all(|key| locked.contains(key)) {
                    return Err(changed);
                }
            }
        }
        self.write(piece, tx, &passed, &passed.processed.returned, Applied { deferred: held, ..Applied::default() })
            .await
    }

    pub(super) async fn write_unless_changed(
        &self,
        piece: &Piece<'_>,
        tx: &mut Tx,
        passed: &Passed,
    ) -> Result<Applied> {
        let returned = &*passed.processed.returned;
        let watching = self.source.as_ref().zip(self.scope(piece)).filter(|_| !returned.is_empty());
        let Some((source, scope)) = watching else {
            return self.write(piece, tx, passed, returned, Applied::default()).await;
        };
        if let Some(joined) = self.target.as_ref().filter(|target| target.is_joined) {
            joined.lock(tx, returned).await?;
            if source.watch.is_none() {
                self.check_all_unchanged(
                    piece,
                    &passed.seen,
                    &source.see(tx, &scope, Selection::Span(&piece.span)).await?,
                )?;
            }
        }
        let Some(watch) = &source.watch else {
            return self.write(piece, tx, passed, returned, Applied::default()).await;
        };
        let Some(locking) = &source.locking else {
            let now = source.see(tx, &scope, Selection::Span(&piece.span)).await?;
            let (unchanged, applied) = self.set_changed_aside(piece, watch, passed, &now)?;
            return self.write(piece, tx, passed, unchanged.as_ref().unwrap_or(returned), applied).await;
        };
        let Way { scope, held, .. } = locking.make_way(tx, scope, piece, self.may_defer(piece)).await?;
        if passed.horizon.is_some() && held.is_empty() {
            tx.mark("unchanged").await?;
            match self.write(piece, tx, passed, returned, Applied::default()).await {
                Err(error) if error.is_transient() && !error.has_code(CHANGED) => return Err(error),
                // Any other failure may be that of a row which has changed, and is not to be written.
                Err(error) => tx.undo("unchanged").await.map_err(|_| error)?,
                written => return written,
            }
        }
        // A row that is held is not among these, and so counts as changed.
        let now = see_locked(source, locking, tx, &scope, piece).await?;
        let passed = Passed { horizon: None, ..passed.clone() };
        let (unchanged, applied) = self.set_changed_aside(piece, watch, &passed, &now)?;
        self.write(piece, tx, &passed, unchanged.as_ref().unwrap_or(returned), applied).await
    }

    /// Where `read` does not return the job's key, as in a sum, no row can be set aside alone.
    fn check_all_unchanged(&self, piece: &Piece<'_>, before: &Seen, now: &Seen) -> Result<()> {
        let moving = self.target.as_ref().map_or(&[][..], |target| &target.moving.names);
        let (before, now) = (self.abridged(piece, before), self.abridged(piece, now));
        if are_alike(before.keyed(), now.keyed(), moving) {
            return Ok(());
        }
        if self.manner.keeps_calls {
            let message = "rows that `read` joins changed during the call, so what the call returned was not written";
            return Err(Kind::Permanent
                .error(message)
                .help("if the job's code has no outside effect, set `pure = true`"));
        }
        piece.setbacks().must_lock = true;
        Err(Kind::Contention.error("rows that `read` joins have changed, and are read again"))
    }

    /// The returned rows without those of keys that have changed, if any have, and what becomes of those keys.
    fn set_changed_aside(
        &self,
        piece: &Piece<'_>,
        watch: &Watch,
        passed: &Passed,
        now: &Seen,
    ) -> Result<(Option<Rows>, Applied)> {
        let (key, seen, returned) = (piece.part.key_names(), &passed.seen, &*passed.processed.returned);
        let changed = watch.changed(&key, &self.abridged(piece, seen), &self.abridged(piece, now), &returned.columns);
        let mut applied = Applied::default();
        if changed.is_empty() {
            return Ok((None, applied));
        }
        let known: HashSet<_> = seen.keys(&key).into_iter().chain(now.keys(&key)).chain([Key::NULL]).collect();
        let mut aside: HashSet<_> = passed.processed.skipped.iter().map(|(key, _)| key.clone()).collect();
        let owners = seen.owners(returned, &key, self.on()).into_iter().zip(now.owners(returned, &key, self.on()));
        let mut unchanged = Rows::new(returned.columns.clone());
        for (row, (owner, present_owner)) in returned.iter().zip(owners) {
            match owner.or(present_owner).filter(|owner| known.contains(owner)) {
                None if seen.given.is_none() && self.target.as_ref().is_some_and(|target| target.updates_only()) => {
                    let message = "a returned key is not among the chunk's, so whether its row has changed is unknown";
                    return Err(Kind::Failed.error(message).help("return keys as the database spells them"));
                }
                Some(owner) if changed.contains(&owner) => {
                    if aside.insert(owner.clone()) {
                        applied.conflicts.push((owner, CHANGED_IN_CALL.into()));
                    }
                }
                _ => unchanged.push(row.values()),
            }
        }
        if !self.manner.keeps_calls && !applied.conflicts.is_empty() {
            if !self.may_defer(piece) {
                piece.setbacks().must_lock = true;
                return Err(Kind::Contention.error("rows changed during the call, which is made again"));
            }
            applied.deferred = applied.conflicts.drain(..).map(|(key, _)| key).collect();
        }
        Ok((Some(unchanged), applied))
    }
}
