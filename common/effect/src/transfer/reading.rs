//! Reads a piece's rows, and leaves out those that must not go to the job's code.

use super::{Source, Transfer};
use crate::{Called, Piece, Seen};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::keys::Key;
use stride_db::{Isolation, MAX_CHUNK_BYTES, RowRef, Rows, Session, Tx, ValueRef};
use stride_table::{Scope, Selection, horizon};

/// A digest has half of this, and so is not abridged again.
const LONGEST_KEPT: usize = 64;

fn long_bytes(value: ValueRef<'_>) -> Option<&[u8]> {
    match value {
        ValueRef::Text(text) if text.len() > LONGEST_KEPT => Some(text.as_bytes()),
        ValueRef::Bytes(bytes) if bytes.len() > LONGEST_KEPT => Some(bytes),
        _ => None,
    }
}

/// None if they have no long value.
fn abridged(rows: &Rows, spared: &[String]) -> Option<Rows> {
    rows.iter().flat_map(RowRef::values).find_map(long_bytes)?;
    let is_spared: Vec<_> =
        rows.columns.iter().map(|column| spared.iter().any(|name| name.eq_ignore_ascii_case(column))).collect();
    let mut short = Rows::new(rows.columns.clone());
    for row in rows.iter() {
        let digest =
            |(value, is_spared): (ValueRef<'_>, &bool)| long_bytes(value).filter(|_| !is_spared).map(Sha256::digest);
        let digests: Vec<_> = row.values().zip(&is_spared).map(digest).collect();
        short.push(
            row.values()
                .zip(&digests)
                .map(|(value, digest)| digest.as_ref().map_or(value, |digest| ValueRef::Bytes(digest))),
        );
    }
    Some(short)
}

impl Seen {
    /// The rows that have the job's key, if any do.
    pub(super) fn keyed(&self) -> Option<&Rows> {
        self.witness.as_deref().or(self.given.as_deref())
    }

    /// The job's key of each of `rows`, found by the columns `on` where they lack it themselves.
    pub(super) fn owners(&self, rows: &Rows, key: &[String], on: &[String]) -> Vec<Option<Key>> {
        let own =
            |rows: &Rows| Some(rows.keys(key)?.into_iter().map(|key| key.or(Some(Key::NULL))).collect::<Vec<_>>());
        let linked = || {
            let keyed = self.keyed().filter(|_| !on.is_empty() && on != key)?;
            let known: HashMap<_, _> = keyed.keys(on)?.into_iter().zip(own(keyed)?).collect();
            Some(rows.keys(on)?.iter().map(|link| known.get(link)?.clone()).collect())
        };
        linked().or_else(|| own(rows)).unwrap_or_else(|| vec![None; rows.len()])
    }

    /// The keys that its rows have.
    pub fn keys(&self, key: &[String]) -> Vec<Key> {
        self.keyed().and_then(|rows| rows.keys(key)).into_iter().flatten().flatten().collect()
    }

    fn retain(&mut self, key: &[String], on: &[String], keep: impl Fn(&Key) -> bool) {
        let kept = |rows: &Rows| {
            let owned = rows.iter().zip(self.owners(rows, key, on));
            let kept = owned.filter(|(_, owner)| owner.as_ref().is_none_or(&keep)).map(|(row, _)| row);
            Rows::of(rows.columns.clone(), kept).into()
        };
        (self.given, self.witness) = (self.given.as_deref().map(kept), self.witness.as_deref().map(kept));
    }
}

impl Source {
    pub(super) async fn see(&self, tx: &mut Tx, scope: &Scope, rows: Selection<'_>) -> Result<Seen> {
        let mut seen = Seen::default();
        if let Some(reader) = &self.reader {
            seen.given = Some(scope.read(tx, reader, rows, MAX_CHUNK_BYTES).await?.into());
        }
        if let Some(reader) = self.watch.as_ref().and_then(|watch| watch.witness.as_ref()) {
            seen.witness = Some(scope.read(tx, reader, rows, MAX_CHUNK_BYTES).await?.into());
        }
        Ok(seen)
    }
}

impl Transfer {
    pub(super) fn on(&self) -> &[String] {
        self.target.as_ref().map_or(&[], |target| &target.on)
    }

    /// The rows with a digest in place of each long value, other than those that find a row.
    pub(super) fn abridged(&self, piece: &Piece<'_>, seen: &Seen) -> Seen {
        let finding = [&piece.part.key_names()[..], self.on()].concat();
        let abridge = |rows: &Arc<Rows>| abridged(rows, &finding).map_or_else(|| rows.clone(), Arc::new);
        Seen { given: seen.given.as_ref().map(abridge), witness: seen.witness.as_ref().map(abridge), ..seen.clone() }
    }

    pub(super) async fn leave_out(&self, piece: &Piece<'_>, mut seen: Seen) -> Result<Seen> {
        let key = piece.part.key_names();
        if let Some(spelt) = &piece.spelt {
            seen.retain(&key, self.on(), |own| own == spelt);
        }
        let Some(caller) = piece.caller.filter(|_| self.manner.keeps_calls && seen.given.is_some()) else {
            return Ok(seen);
        };
        let called = caller.called(&mut std::iter::once(&seen).flat_map(|seen| seen.keys(&key))).await?;
        if !called.is_empty() {
            let called: HashMap<_, _> = called.into_iter().collect();
            seen.retain(&key, self.on(), |own| !called.contains_key(own));
            seen.left_out =
                called.into_iter().filter(|(_, why)| *why == Called::InConflict).map(|(key, _)| key).collect();
        }
        Ok(seen)
    }

    /// Reads in a transaction of its own. Also tells the horizon, if the watch has a use for it.
    pub(super) async fn read(&self, piece: &Piece<'_>) -> Result<(Seen, Option<i64>)> {
        let reading = self.source.as_ref().filter(|source| source.reader.is_some() || source.watch.is_some());
        let (Some(source), Some((db, _)), Some(scope)) = (reading, &self.manner.source, self.scope(piece)) else {
            return Ok((self.leave_out(piece, Seen { given: piece.pushed.clone(), ..Seen::default() }).await?, None));
        };
        let has_witness = source.watch.as_ref().is_some_and(|watch| watch.witness.is_some());
        let isolation = if has_witness { Isolation::Still } else { Isolation::Own };
        let mut tx = db.begin(Session { isolation, ..piece.part.reading() }).await?;
        let by_age = source.watch.as_ref().is_some_and(|watch| watch.goes_by_age);
        let horizon = if by_age { Some(horizon(&mut tx).await?) } else { None };
        let seen = source.see(&mut tx, &scope, Selection::Span(&piece.span)).await?;
        if let Some(lookout) = &source.lookout {
            lookout.check(&mut tx, piece.part).await?;
        }
        // A function that it called may have written, and no ledger entry would record that.
        tx.rollback().await;
        Ok((self.leave_out(piece, seen).await?, horizon))
    }
}
