//! Tells which of the given rows find a row of the table, and locks what they find.

use super::{Bulk, Field, Role, Writer};
use crate::dialect;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Row, RowRef, Statement, Tx};

/// A test of a row of the table, beside the given row that finds it.
pub(super) type Test<'t> = &'t (dyn Fn(&mut Statement, &Bulk<'_>) -> Result<()> + Sync);

pub(super) const ANY: Test<'static> = &|to, _| {
    to.push("1 = 1");
    Ok(())
};

impl Writer {
    /// The position of a row that finds one whose pinned columns differ from its own.
    pub async fn first_moved(&self, tx: &mut Tx, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<Option<usize>> {
        let differs = |to: &mut Statement, bulk: &Bulk<'_>| {
            let pinned = (0..bulk.fields.len()).filter(|field| bulk.fields[*field].role == Role::Pinned);
            to.each(pinned, " OR ", |to, field| {
                _ = to.push(dialect::of(bulk.engine).field_test(bulk, "t", field, false))
            });
            Ok(())
        };
        Ok(self.find(tx, self.bulk(fields, rows), "t", &differs, "").await?.first().copied())
    }

    /// The positions of the rows that find one which passes `test`. That calls the table `alias`.
    pub async fn finding(
        &self,
        tx: &mut Tx,
        (fields, rows): (&[Field<'_>], &[RowRef<'_>]),
        alias: &str,
        test: impl Fn(&mut Statement) -> Result<()> + Sync,
    ) -> Result<Vec<usize>> {
        self.find(tx, self.bulk(fields, rows), alias, &|to, _| test(to), "").await
    }

    /// Locks the rows that these find, and tells the positions of those that find one, in order.
    pub async fn lock_found(&self, tx: &mut Tx, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<Vec<usize>> {
        let fields: Vec<_> = fields.iter().copied().filter(|field| field.role == Role::Finds).collect();
        let view = self.table.relation.view_query(self.engine);
        let can_lock = !self.table.relation.is_view || view.is_some_and(|view| view.is_plain_query());
        let lock = if can_lock { tx.syntax().for_change } else { "" };
        let mut found = self.find(tx, self.bulk(&fields, rows), "t", ANY, lock).await?;
        found.sort_unstable();
        if found.windows(2).any(|pair| pair[0] == pair[1]) { Err(self.finds_several(&fields)) } else { Ok(found) }
    }

    /// The position of a row that finds none that the account may change.
    pub async fn first_unmet(&self, tx: &mut Tx, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<Option<usize>> {
        let found = self.lock_found(tx, fields, rows).await?;
        Ok((0..rows.len()).find(|at| found.get(*at) != Some(at)))
    }

    pub(super) fn finds_several(&self, fields: &[Field<'_>]) -> Error {
        let on = fields.iter().filter(|field| field.role == Role::Finds).map(|field| field.column.name.as_str());
        let on = on.collect::<Vec<_>>().join(", ");
        let message = format!("a returned row finds several rows of {:?} by {on}", self.table.name());
        Kind::Permanent.error(message).help("give `write.on` columns that tell the rows apart")
    }

    pub(super) async fn find(
        &self,
        tx: &mut Tx,
        bulk: Bulk<'_>,
        alias: &str,
        test: Test<'_>,
        ending: &str,
    ) -> Result<Vec<usize>> {
        let fields: Vec<_> = bulk.fields.iter().copied().filter(|field| field.role != Role::Written).collect();
        let join = if self.engine == Engine::MySql { "STRAIGHT_JOIN" } else { "JOIN" };
        let (mut found, mut first) = (Vec::new(), 0);
        for batch in (Bulk { fields: &fields, ..bulk }).batches() {
            let mut to = tx.statement("SELECT v.n FROM ");
            dialect::of(self.engine).given(&mut to, &batch, true)?;
            to.push(format!(" {join} {} AS {alias} ON {} WHERE ", self.table.sql(), batch.matching(alias)));
            test(&mut to, &batch)?;
            to.push(ending);
            for row in tx.fetch(to).await?.iter() {
                found.push(first + Row::from(row).parse::<usize>()?);
            }
            first += batch.rows.len();
        }
        Ok(found)
    }
}
