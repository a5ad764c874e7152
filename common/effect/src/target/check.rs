//! Refuses returned rows that are not the piece's own, and would be done again by another.

use super::{Batch, Kinship, Target, includes, same_names};
use crate::cutting;
use std::collections::HashSet;
use stride_base::keys::{Bounds, Key, Span};
use stride_base::{Error, Kind, Result};
use stride_db::{RowRef, Rows, Statement, Tx, ValueRef};
use stride_model::job::Mode;
use stride_table::{Field, Role, Selection};

/// Whether the rows have integer keys that rise, and that were read in that order. Most do, and need no other check.
fn follow(read: &Rows, rows: &Rows, on: &[String]) -> bool {
    let (Some(&[from]), Some(&[at])) = (read.positions(on).as_deref(), rows.positions(on).as_deref()) else {
        return false;
    };
    let (mut read, mut last) = (read.iter(), None);
    rows.iter().all(|row| match row.at(at) {
        ValueRef::Int(id) => last.replace(id) < Some(id) && read.any(|read| read.at(from) == row.at(at)),
        _ => false,
    })
}

fn outside(key: &Key) -> Error {
    Kind::Failed
        .error(format!("the returned key {key} is outside the chunk, or `where` excludes it"))
        .help("return only the chunk's rows, with their keys as they came")
}

impl Target {
    pub(super) async fn check(
        &self,
        tx: &mut Tx,
        batch: Batch<'_>,
        fields: &[Field<'_>],
        rows: &[RowRef<'_>],
    ) -> Result<()> {
        let adds_keys =
            self.writer.mode == Mode::Insert || (self.writer.mode == Mode::Upsert && !same_names(&self.on, &self.key));
        if adds_keys && !self.deciding.is_empty() {
            self.check_new_keys(batch)?;
        }
        if self.writer.mode == Mode::Insert {
            return Ok(());
        }
        let is_plain = batch.read.is_some_and(|read| follow(read, batch.returned, &self.on));
        let keys = if is_plain { Vec::new() } else { self.distinct_keys(batch.returned)? };
        if self.kinship != Kinship::Other && *batch.span != Span::Whole {
            let given = batch.read.filter(|read| read.positions(&self.on).is_some());
            if let Some(given) = given.filter(|_| !is_plain && !adds_keys) {
                let given: HashSet<_> = given.keys(&self.on).into_iter().flatten().flatten().collect();
                keys.iter().find(|key| !given.contains(key)).map_or(Ok(()), |key| Err(outside(key)))?;
            }
            if !self.is_read_trusted || adds_keys {
                self.check_in_table(tx, batch, (fields, rows), given.is_some() || adds_keys).await?;
            }
        }
        self.check_pinned(tx, fields, rows).await
    }

    /// Each row's values in `on`, provided that none is NULL or comes twice.
    fn distinct_keys(&self, rows: &Rows) -> Result<Vec<Key>> {
        let keys: Option<Vec<_>> = rows.keys(&self.on).into_iter().flatten().collect();
        let keys =
            keys.ok_or_else(|| Kind::Failed.error(format!("a returned row has a null in {}", self.on.join(", "))))?;
        let mut seen = HashSet::with_capacity(keys.len());
        match keys.iter().find(|key| !seen.insert(*key)) {
            Some(key) => {
                Err(Kind::Failed.error(format!("the key {key} is returned twice")).help("return each row once"))
            }
            None => Ok(keys),
        }
    }

    /// Asks the job's table whether the rows are the chunk's. With `may_be_absent`, one that is not there at all passes.
    async fn check_in_table(
        &self,
        tx: &mut Tx,
        batch: Batch<'_>,
        given: (&[Field<'_>], &[RowRef<'_>]),
        may_be_absent: bool,
    ) -> Result<()> {
        let Some(scope) = batch.scope.filter(|_| self.kinship == Kinship::Same) else { return Ok(()) };
        let test = |to: &mut Statement| {
            scope.write_chunk(to, Selection::Span(batch.span))?;
            to.push(if may_be_absent { " IS NOT TRUE" } else { "" });
            Ok(())
        };
        let found: HashSet<_> = self.writer.finding(tx, given, &scope.qualifier(), test).await?.into_iter().collect();
        let stray = (0..given.1.len()).find(|at| found.contains(at) == may_be_absent);
        let key = stray.and_then(|at| batch.returned.keys(&self.on)?.swap_remove(at));
        key.map_or(Ok(()), |key| Err(outside(&key)))
    }

    async fn check_pinned(&self, tx: &mut Tx, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<()> {
        let deciding = cutting::deciding(self.table(), &self.deciding);
        for pinned in fields.iter().filter(|field| field.role == Role::Pinned) {
            let tested: Vec<_> =
                fields.iter().filter(|field| field.role == Role::Finds).chain([pinned]).copied().collect();
            if self.writer.first_moved(tx, &tested, rows).await?.is_none() {
                continue;
            }
            let error = match deciding.iter().find(|deciding| deciding.column == pinned.column) {
                Some(deciding) => deciding.refusal("`write` changes"),
                None => Error::usage(
                    format!("`write` changes {:?}, which is GENERATED ALWAYS AS IDENTITY", pinned.column.name),
                    "leave it out of the returned rows",
                ),
            };
            return Err(Error { kind: Kind::Permanent, ..error });
        }
        Ok(())
    }

    /// Refuses a new row of the job's own table whose key could fall in another of the run's chunks.
    fn check_new_keys(&self, batch: Batch<'_>) -> Result<()> {
        let Some(plan) = &batch.part.plan else { return Ok(()) };
        let is_counted = matches!(&*plan.layout.key, [column] if column.is_counter());
        let inside = |bounds: Option<&Bounds>, key: &Key| {
            Some((bounds?.ids()?, key.integer()?)).map(|((first, last), id)| (first..=last).contains(&id))
        };
        let given = batch.read.filter(|read| self.is_read_trusted && includes(&read.columns, &self.key));
        let given: HashSet<_> = given.and_then(|read| read.keys(&self.key)).into_iter().flatten().flatten().collect();
        let is_safe = |key: &Option<Key>| match key {
            None => is_counted,
            Some(key) if given.contains(key) => true,
            Some(key) if plan.layout.has_ids() => {
                inside(plan.keys.as_ref(), key) == Some(false)
                    || (batch.part.spec.shards.is_none() && inside(batch.span.bounds(), key) == Some(true))
            }
            Some(_) => false,
        };
        if batch.returned.keys(&self.key).map_or(is_counted, |keys| keys.iter().all(is_safe)) {
            return Ok(());
        }
        Err(Error { kind: Kind::Permanent, ..cutting::inserts_inside("`write`", self.table()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_were_read_and_come_once_pass_unhashed() {
        let on = ["id".to_owned()];
        let rows = |ids: &[i64]| {
            let mut rows = Rows::new(on.to_vec());
            ids.iter().for_each(|id| rows.push([ValueRef::Int(*id)]));
            rows
        };
        for (ids, passes) in
            [(&[1, 2, 4][..], true), (&[4], true), (&[2, 2], false), (&[2, 3], false), (&[4, 1], false)]
        {
            assert_eq!(follow(&rows(&[1, 2, 2, 4]), &rows(ids), &on), passes, "{ids:?}");
        }
    }
}
