//! What a copy and a call share: a piece's rows are read, pass through a step, and are written.

use crate::target::{Batch, Target};
use crate::{Applied, Manner, Pending, Piece, Sources, Task};
use async_trait::async_trait;
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::{MAX_CHUNK_BYTES, MAX_ROW_BYTES, Rows, Tx, Value};
use stride_model::part::Part;
use stride_table::{Reader, Scope, Selection, Table};

/// What stands between `read` and `write`.
#[async_trait]
pub(crate) trait Step: Send + Sync {
    fn calls_out(&self) -> bool {
        false
    }

    /// `key` is the idempotency key, and `table` the one that is written.
    async fn process(
        &self,
        piece: &Piece<'_>,
        key: &str,
        rows: Option<Arc<Rows>>,
        table: Option<&Table>,
    ) -> Result<Processed>;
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
    reader: Option<Reader>,
    step: Box<dyn Step>,
    target: Option<Target>,
}

/// A piece's rows as they were read, and what the step made of them.
type Passed = (Option<Arc<Rows>>, Processed);

struct Begun<'t> {
    transfer: &'t Transfer,
    /// None where the rows are read under lock, in the piece's transaction.
    passed: Option<Passed>,
}

/// Takes out the rows that are over the limit, together with all others of their keys, which are skipped.
pub(crate) fn without_oversized(
    rows: Arc<Rows>,
    key: &[String],
    skipped: &mut Vec<(Key, String)>,
) -> Result<Arc<Rows>> {
    let too_large = || Kind::TooLarge.error("a row is over the limit of 8 MiB").help("read fewer columns");
    let oversized = rows.values.iter().filter(|row| row.iter().map(Value::size).sum::<usize>() > MAX_ROW_BYTES);
    let positions = rows.positions(key).filter(|_| !key.is_empty());
    let keys = oversized.map(|row| positions.as_ref().and_then(|at| Rows::key(row, at)).ok_or_else(too_large));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    if keys.is_empty() {
        return Ok(rows);
    }
    skipped.extend(keys.iter().map(|key| (key.clone(), too_large().to_string())));
    Ok(rows.filtered(key, |own| own.as_ref().is_none_or(|own| !keys.contains(own))).into())
}

impl Transfer {
    pub async fn new(sources: &Sources, part: &Part, step: Box<dyn Step>) -> Result<Self> {
        let (spec, work) = (&part.spec, &part.spec.work);
        let (mut source, mut reader, mut target) = (None, None, None);
        let read = work.read().filter(|_| !work.is_pushed());
        if read.is_some() || spec.writes_to_its_source() {
            let db = sources.of(spec)?;
            let mut tx = db.begin(part.reading()).await?;
            let scope = Scope::of(&mut tx, part).await?;
            if let Some(read) = read {
                reader = Some(scope.reader(&mut tx, &read.sql).await?);
            }
            tx.commit().await?;
            source = Some((db, scope));
        }
        if let Some(write) = work.write() {
            target = Some(Target::new(sources.named(&write.source)?, part, part.layout(), write).await?);
        }
        let locked = source.as_ref().filter(|_| work.locks_rows()).map(|(db, _)| db.clone());
        let compares = work.write().is_some_and(|write| !write.if_unchanged.is_empty());
        let manner = Manner {
            db: target.as_ref().map(|target| target.db.clone()).or(locked),
            source,
            session: part.writing(step.calls_out() && (work.locks_rows() || compares)),
            // An idempotency key must name the same rows every time.
            can_be_cut: !step.calls_out() && !work.is_pushed(),
            counts_rows: work.read().is_some(),
        };
        Ok(Self { manner, reader, step, target })
    }

    fn scope(&self, piece: &Piece<'_>) -> Option<Scope> {
        self.manner.source.as_ref().map(|(_, scope)| scope.for_shard(piece.part, piece.shard))
    }

    async fn read(&self, piece: &Piece<'_>) -> Result<Option<Arc<Rows>>> {
        let (Some((db, _)), Some(scope), Some(reader)) = (&self.manner.source, self.scope(piece), &self.reader) else {
            return Ok(piece.pushed.clone());
        };
        let mut tx = db.begin(piece.part.reading()).await?;
        let rows = scope.read(&mut tx, reader, Selection::Span(&piece.span), MAX_CHUNK_BYTES).await?;
        // A function that it called may have written, and no ledger entry would record that.
        tx.rollback().await;
        Ok(Some(rows.into()))
    }

    async fn read_locked(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Option<Arc<Rows>>> {
        let (Some(scope), Some(reader)) = (self.scope(piece), &self.reader) else { return Ok(None) };
        let (_, locked) = scope.lock(tx, &piece.span).await?;
        Ok(Some(scope.read(tx, reader, Selection::of(&piece.span, locked.as_deref()), MAX_CHUNK_BYTES).await?.into()))
    }

    async fn pass(&self, piece: &Piece<'_>, key: &str, read: Option<Arc<Rows>>) -> Result<Passed> {
        let mut oversized = Vec::new();
        let given =
            read.clone().map(|rows| without_oversized(rows, &piece.part.key_names(), &mut oversized)).transpose()?;
        // Without room to skip it, there is no use in a call.
        if let Some((key, error)) = oversized.get(piece.part.spec.tolerance.max_skipped as usize) {
            return Err(Kind::Permanent.error(format!("key {key}: {error}")));
        }
        let mut processed = self.step.process(piece, key, given, self.target.as_ref().map(Target::table)).await?;
        processed.skipped.extend(oversized);
        Ok((read, processed))
    }

    /// `if_unchanged`: locks the rows, and does again those that differ from what was read.
    async fn refresh(&self, piece: &Piece<'_>, tx: &mut Tx, target: &Target, first: Passed) -> Result<Passed> {
        let (on, watched) = (&target.on, &target.watched);
        let (Some(old), Some(now)) = (&first.0, self.read_locked(piece, tx).await?) else { return Ok(first) };
        let unread = || Error::usage("`if_unchanged` needs its columns, and those of `on`, in `read`", "select them");
        let state = |rows: &Rows| -> Result<HashMap<Option<Key>, Vec<Value>>> {
            let (Some(keys), Some(watched)) = (rows.keys(on), rows.positions(watched)) else {
                return if rows.values.is_empty() { Ok(HashMap::new()) } else { Err(unread()) };
            };
            let values = rows.values.iter().map(|row| watched.iter().map(|at| row[*at].clone()).collect());
            Ok(keys.into_iter().zip(values).collect())
        };
        let (before, after) = (state(old)?, state(&now)?);
        if before == after {
            return Ok(first);
        }
        let is_unchanged = |key: &Option<Key>| before.get(key).is_some_and(|values| after.get(key) == Some(values));
        let changed = now.filtered(on, |key| !is_unchanged(key));
        let key = format!("{}/{}", piece.idempotency_key, hex::encode(&Sha256::digest(changed.to_lines()?)[..8]));
        let ((_, mut processed), (_, second)) = (first, self.pass(piece, &key, Some(changed.into())).await?);
        let mut returned = processed.returned.filtered(on, is_unchanged);
        returned.append(&second.returned)?;
        let known: HashSet<_> = processed.skipped.iter().map(|(key, _)| key.clone()).collect();
        processed.skipped.extend(second.skipped.into_iter().filter(|(key, _)| !known.contains(key)));
        Ok((Some(now), Processed { returned: returned.into(), ..processed }))
    }
}

#[async_trait]
impl Task for Transfer {
    fn manner(&self) -> &Manner {
        &self.manner
    }

    async fn begin<'t>(&'t self, piece: &Piece<'_>) -> Result<Box<dyn Pending + 't>> {
        let passed = match piece.part.spec.work.locks_rows() {
            true => None,
            false => Some(self.pass(piece, &piece.idempotency_key, self.read(piece).await?).await?),
        };
        Ok(Box::new(Begun { transfer: self, passed }))
    }
}

#[async_trait]
impl Pending for Begun<'_> {
    fn has_called(&self) -> bool {
        self.passed.as_ref().is_some_and(|(_, processed)| processed.has_called)
    }

    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        let transfer = self.transfer;
        let (read, Processed { returned, mut skipped, again, .. }) = match (self.passed.clone(), &transfer.target) {
            (None, _) => transfer.pass(piece, &piece.idempotency_key, transfer.read_locked(piece, tx).await?).await?,
            (Some(passed), Some(target)) if !target.watched.is_empty() => {
                transfer.refresh(piece, tx, target, passed).await?
            }
            (Some(passed), _) => passed,
        };
        if let Some(target) = &transfer.target {
            let scope = transfer.scope(piece).filter(|_| piece.part.spec.writes_to_its_source());
            let batch = Batch {
                part: piece.part,
                span: &piece.span,
                scope: scope.as_ref(),
                read: read.as_deref(),
                returned: &returned,
            };
            target.write(tx, batch, &mut skipped).await?;
            if piece.caller.is_some() {
                target.advance_counters(tx, &returned).await?;
            }
        }
        let rows = count_done(&read.unwrap_or(returned), &skipped, &piece.part.key_names());
        Ok(Applied { rows, skipped, again })
    }
}

fn count_done(rows: &Rows, skipped: &[(Key, String)], names: &[String]) -> i64 {
    let left: HashSet<_> = skipped.iter().map(|(key, _)| key).collect();
    let keys = if left.is_empty() { Vec::new() } else { rows.keys(names).unwrap_or_default() };
    (rows.values.len() - keys.iter().flatten().filter(|key| left.contains(key)).count()) as i64
}
