//! Writes a piece's returned rows, and steps around those that the database refuses.

use super::{Batch, CHANGED, Kinship, Target, same_names};
use crate::privacy;
use std::collections::{HashMap, HashSet};
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::{RowRef, Rows, Tx};
use stride_table::{Field, Limits};

impl Target {
    /// The job's key that each returned row came from, if that can be told.
    fn owners(&self, Batch { read, returned: rows, .. }: Batch<'_>) -> Option<Vec<Key>> {
        let key = &self.key;
        let through = |link: &[String]| -> Option<Vec<Key>> {
            let read = read.filter(|_| !link.is_empty() && !key.is_empty())?;
            let known: HashMap<_, _> = read.keys(link)?.into_iter().zip(read.keys(key)?).collect();
            rows.keys(link)?.iter().map(|link| known.get(link)?.clone()).collect()
        };
        let direct = || -> Option<Vec<Key>> {
            if self.kinship == Kinship::Other || !self.updates_only() || read.is_some() {
                return None;
            }
            rows.keys(key)?.into_iter().collect()
        };
        through(key).or_else(|| through(&self.on)).or_else(direct)
    }

    /// Fails unless each row of an update has met one. A trigger may have kept such a row from being counted.
    async fn check_met(
        &self,
        tx: &mut Tx,
        batch: Batch<'_>,
        fields: &[Field<'_>],
        rows: &[RowRef<'_>],
        met: u64,
    ) -> Result<()> {
        if !self.updates_only() || (met == rows.len() as u64 && self.table().is_unique(&self.on)) {
            return Ok(());
        }
        if batch.older_than.is_some() {
            return Err(Kind::Contention.error("a row has changed since it was read").with_code(CHANGED));
        }
        let Some(unmet) = self.writer.first_unmet(tx, fields, rows).await? else { return Ok(()) };
        let key = batch.returned.positions(&self.on).and_then(|at| rows[unmet].key(&at)).unwrap_or(Key::NULL);
        let message =
            format!("the returned row with {} = {key} meets no row of {:?}", self.on.join(","), self.table().name());
        Err(Kind::Data.error(message).help(match self.table().relation.is_secured {
            true => "does row-level security let the account update it?",
            false => "to add such rows, set `write.mode` to \"upsert\" or \"insert\"; or else do not return them",
        }))
    }

    /// Tells how many rows it wrote. An error loses their values.
    async fn put(&self, tx: &mut Tx, batch: Batch<'_>, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<u64> {
        let within = batch.span.bounds().filter(|_| self.kinship == Kinship::Same && same_names(&self.on, &self.key));
        let put = async {
            let limits = Limits { within, older_than: batch.older_than };
            let met = match &self.record {
                Some(record) => record.put(tx, batch.ordinal, &self.writer, (fields, rows), limits).await?,
                None => self.writer.put(tx, fields, rows, limits).await?,
            };
            self.check_met(tx, batch, fields, rows, met).await?;
            if batch.part.spec.tolerance.max_skipped > 0 {
                tx.check_constraints().await?;
            }
            Ok::<_, Error>(rows.len() as u64)
        };
        put.await.map_err(|error| {
            if !error.blames_a_row() {
                return error;
            }
            let message =
                privacy::text_without(&error.message, &batch.returned.columns, rows.iter().copied(), &self.key);
            Error { message, ..error }
        })
    }

    /// Writes all but the skipped keys' rows. Within `max_skipped`, keys that the database refuses join those.
    pub async fn write(&self, tx: &mut Tx, batch: Batch<'_>, skipped: &mut Vec<(Key, String)>) -> Result<u64> {
        if batch.returned.is_empty() {
            return Ok(0);
        }
        let (fields, rows) = (self.fields(batch.returned)?, batch.returned.to_list());
        self.check(tx, batch, &fields, &rows).await?;
        tx.become_strict().await?;
        if batch.part.spec.tolerance.max_skipped == 0 || batch.span.bounds().is_none() {
            return self.put(tx, batch, &fields, &rows).await;
        }
        if let Some(owners) = self.owners(batch) {
            return self.put_around_refused(tx, batch, &fields, owners, skipped).await;
        }
        let help = "to let `max_skipped` find the row, have `read` and the returned rows both hold the job's key";
        if let Some((key, _)) = skipped.iter().find(|(_, error)| error == crate::verify::FAILS) {
            let message =
                format!("`verify` is not true of the row of key {key}, and which returned rows are its is unknown");
            return Err(Kind::Failed.error(message).help(help));
        }
        // The key's other rows would be written now, and again by `retry`.
        let is_shared = batch.part.plan.as_ref().is_some_and(|plan| !plan.layout.unique);
        if let Some((key, error)) = skipped.first().filter(|_| is_shared) {
            let message = format!("cannot skip the key {key} ({error}): which returned rows are its is unknown");
            return Err(Kind::Failed.error(message).help(help));
        }
        self.put(tx, batch, &fields, &rows)
            .await
            .map_err(|error| if error.blames_a_row() { error.help(help) } else { error })
    }

    /// Finds the keys that the database refuses by bisection, and writes the rest.
    async fn put_around_refused(
        &self,
        tx: &mut Tx,
        batch: Batch<'_>,
        fields: &[Field<'_>],
        owners: Vec<Key>,
        skipped: &mut Vec<(Key, String)>,
    ) -> Result<u64> {
        let left: HashSet<_> = skipped.iter().map(|(key, _)| key.clone()).collect();
        let (mut groups, mut places) = (Vec::<(Key, Vec<RowRef<'_>>)>::new(), HashMap::new());
        for (owner, row) in owners.into_iter().zip(batch.returned.iter()).filter(|(owner, _)| !left.contains(owner)) {
            let place = *places.entry(owner.clone()).or_insert(groups.len());
            if place == groups.len() {
                groups.push((owner, Vec::new()));
            }
            groups[place].1.push(row);
        }
        let (mut untried, mut written) = (vec![groups.as_slice()], 0);
        // Past the budget, the ledger refuses the piece, so there is no use in going on.
        while let Some(part) = untried.pop().filter(|_| skipped.len() <= batch.part.spec.tolerance.max_skipped as usize)
        {
            tx.mark("write").await?;
            let rows: Vec<_> = part.iter().flat_map(|(_, rows)| rows.iter().copied()).collect();
            let error = match self.put(tx, batch, fields, &rows).await {
                Ok(count) => {
                    written += count;
                    continue;
                }
                Err(error) if error.blames_a_row() => error,
                Err(error) => return Err(error),
            };
            tx.undo("write").await.map_err(|_| error.clone())?;
            match part {
                [(key, _)] => skipped.push((key.clone(), error.to_string())),
                _ => untried.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
            }
        }
        Ok(written)
    }

    /// Moves the table's sequences past the numbers that `write` gave it. No rollback takes that back.
    pub async fn advance_counters(&self, tx: &mut Tx, returned: &Rows) -> Result<()> {
        if returned.is_empty() {
            return Ok(());
        }
        self.writer.advance_counters(tx, &self.fields(returned)?, &returned.to_list()).await
    }
}
