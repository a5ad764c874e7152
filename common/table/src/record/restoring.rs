//! The statements that take recorded changes back. Each is for a set of the record's rows.

use super::{CHANGE, NUMBER, Record, joined, run};
use crate::{Lock, Reference, Scope, dialect};
use std::collections::HashMap;
use stride_base::keys::{Key, Span};
use stride_base::{Engine, Result};
use stride_db::{Row, RowRef, Tx, list};
use stride_model::layout::Column;

/// What a run did to a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recorded {
    Updated,
    Deleted,
    Inserted,
    /// It went in a way that was not recorded.
    Gone,
}

/// How one of the record's `new` columns stands in a row.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// Whether the run changed it.
    pub was_changed: bool,
    /// Whether the table has another value than the run left.
    pub is_overwritten: bool,
}

/// What takes a change back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restore {
    Delete,
    /// Of the record's `old` columns, those at these places.
    Update(Vec<usize>),
    Insert,
}

async fn numbers(tx: &mut Tx, sql: String) -> Result<Vec<i64>> {
    tx.script(&sql).await?.iter().map(|row| Row::from(row).int()).collect()
}

impl Record {
    /// `numbers` are in order, and there is at least one.
    fn picking(&self, numbers: &[i64]) -> String {
        let (number, first, last) = (format!("{}.{NUMBER}", self.name), numbers[0], numbers[numbers.len() - 1]);
        let between = format!("{number} BETWEEN {first} AND {last}");
        if last - first + 1 == numbers.len() as i64 {
            between
        } else {
            format!("{between} AND {number} IN ({})", list(numbers))
        }
    }

    /// The record's rows in a span of its own key, in order.
    pub async fn rows(&self, tx: &mut Tx, scope: &Scope, span: &Span) -> Result<Vec<(i64, Recorded)>> {
        let mut select = scope.select(tx, &format!("{NUMBER}, {CHANGE}"), span)?;
        select.push(format!(" ORDER BY {NUMBER}"));
        let read = |mut row: Row| {
            let (number, change) = (row.int()?, row.text()?);
            let known = [("u", Recorded::Updated), ("d", Recorded::Deleted), ("i", Recorded::Inserted)];
            Ok((
                number,
                known.into_iter().find(|(letter, _)| *letter == change).map_or(Recorded::Gone, |(_, change)| change),
            ))
        };
        tx.fetch(select).await?.iter().map(Row::from).map(read).collect()
    }

    /// Locks the table's rows that these stand for, and tells how each one's columns stand.
    pub async fn lock(
        &self,
        tx: &mut Tx,
        numbers: &[i64],
        lock: Lock,
        skips_held: bool,
    ) -> Result<HashMap<i64, Vec<Standing>>> {
        let standing = |column: &Column| {
            let new = self.kept("new", column);
            let is_kept = self.columns.old.contains(column).then(|| self.same(column, &self.kept("old", column), &new));
            let is_intact = self.same(column, &self.live(column), &new);
            format!(
                "CASE WHEN {} THEN 0 ELSE 1 END + CASE WHEN {is_intact} THEN 0 ELSE 2 END",
                is_kept.as_deref().unwrap_or("1 = 1")
            )
        };
        let select =
            joined([format!("{}.{NUMBER}", self.name)].into_iter().chain(self.columns.new.iter().map(standing)), ", ");
        let (of, skipping) =
            (if self.engine == Engine::Postgres { " OF t" } else { "" }, if skips_held { " SKIP LOCKED" } else { "" });
        let sql = format!(
            "SELECT {select} FROM {} WHERE {}{}{of}{skipping}",
            self.with_table(),
            self.picking(numbers),
            lock.clause(tx)
        );
        let read = |mut row: Row| {
            let number = row.int()?;
            let read = |_| row.int().map(|code| Standing { was_changed: code & 1 != 0, is_overwritten: code & 2 != 0 });
            Ok((number, self.columns.new.iter().map(read).collect::<Result<_>>()?))
        };
        tx.script(&sql).await?.iter().map(Row::from).map(read).collect()
    }

    /// Those for which the table has a row that passes the test.
    async fn present_if(&self, tx: &mut Tx, among: &[i64], test: &str) -> Result<Vec<i64>> {
        let (name, from, picking) = (&self.name, self.with_table(), self.picking(among));
        numbers(tx, format!("SELECT {name}.{NUMBER} FROM {from} WHERE {picking} AND ({test}) ORDER BY 1")).await
    }

    pub async fn present(&self, tx: &mut Tx, among: &[i64]) -> Result<Vec<i64>> {
        self.present_if(tx, among, "1 = 1").await
    }

    /// Those whose row another refers to.
    pub async fn referred_to(&self, tx: &mut Tx, among: &[i64], by: &Reference) -> Result<Vec<i64>> {
        let equal = |(own, referred): &(String, String)| {
            format!("t.{} = child.{}", self.engine.quote(referred), self.engine.quote(own))
        };
        let (child, matching) = (by.sql(self.engine), joined(by.columns.iter().map(equal), " AND "));
        self.present_if(tx, among, &format!("EXISTS (SELECT 1 FROM {child} AS child WHERE {matching})")).await
    }

    /// Those that have no row with the old values in these columns.
    pub async fn unrestored(&self, tx: &mut Tx, among: &[i64], columns: &[Column]) -> Result<Vec<i64>> {
        let restored = self.present_if(tx, among, &self.has_all("old", columns)).await?;
        Ok(among.iter().copied().filter(|number| restored.binary_search(number).is_err()).collect())
    }

    pub async fn restore(&self, tx: &mut Tx, numbers: &[i64], how: &Restore) -> Result<()> {
        let (record, table, picking, matching) = (&self.sql, self.table.sql(), self.picking(numbers), self.matching());
        let or_abort = if self.engine == Engine::Sqlite { dialect::sqlite::or_abort(&self.table) } else { "" };
        let sql = match (how, self.engine) {
            (Restore::Delete, Engine::MySql) => format!("DELETE t FROM {} WHERE {picking}", self.with_table()),
            (Restore::Delete, Engine::Postgres) => {
                format!("DELETE FROM {table} AS t USING {record} WHERE {matching} AND {picking}")
            }
            (Restore::Delete, Engine::Sqlite) => {
                let identity = joined(self.identity.iter().map(|column| self.engine.quote(&column.name)), ", ");
                let kept = joined(self.identity.iter().map(|column| self.kept("key", column)), ", ");
                format!("DELETE FROM {table} WHERE ({identity}) IN (SELECT {kept} FROM {record} WHERE {picking})")
            }
            (Restore::Update(places), engine) => {
                let assign = |column: &Column| {
                    let name = if engine == Engine::MySql { self.live(column) } else { engine.quote(&column.name) };
                    format!("{name} = {}", self.kept("old", column))
                };
                let set = joined(places.iter().map(|at| assign(&self.columns.old[*at])), ", ");
                match engine {
                    Engine::MySql => format!("UPDATE {} SET {set} WHERE {picking}", self.with_table()),
                    _ => {
                        format!("UPDATE{or_abort} {table} AS t SET {set} FROM {record} WHERE {matching} AND {picking}")
                    }
                }
            }
            (Restore::Insert, engine) => {
                let all = self
                    .identity
                    .iter()
                    .map(|column| ("key", column))
                    .chain(self.columns.old.iter().map(|column| ("old", column)));
                let stored = all.filter(|(_, column)| !column.is_generated());
                let (names, values): (Vec<_>, Vec<_>) =
                    stored.map(|(prefix, column)| (engine.quote(&column.name), self.kept(prefix, column))).unzip();
                let overriding = if engine == Engine::Postgres { " OVERRIDING SYSTEM VALUE" } else { "" };
                let (names, values) = (names.join(", "), values.join(", "));
                format!(
                    "INSERT{or_abort} INTO {table} ({names}){overriding} SELECT {values} FROM {record} WHERE {picking} ORDER BY {NUMBER}"
                )
            }
        };
        run(tx, sql).await.map(drop)
    }

    /// Drops rows of the record.
    pub async fn strike(&self, tx: &mut Tx, numbers: &[i64]) -> Result<()> {
        run(tx, format!("DELETE FROM {} WHERE {}", self.sql, self.picking(numbers))).await.map(drop)
    }

    /// The table's keys for these rows of the record. `scope` is the record's own.
    pub async fn keys(&self, tx: &mut Tx, scope: &Scope, numbers: &[i64]) -> Result<HashMap<i64, Key>> {
        let readable = |column: &Column| scope.readable(&self.kept("key", column), column);
        let (list, mut forms): (Vec<_>, Vec<_>) = self.identity.iter().map(readable).unzip();
        let mut select = tx.statement(format!(
            "SELECT {}, {NUMBER} FROM {} WHERE {}",
            list.join(", "),
            self.sql,
            self.picking(numbers)
        ));
        select.recurs = false;
        let (mut rows, positions) = (tx.fetch(select).await?, Vec::from_iter(0..list.len()));
        forms.push(crate::form::Form::Plain);
        crate::form::restore(&mut rows, &forms, scope.zone)?;
        let read = |row: RowRef<'_>| {
            Ok((Row::new(vec![row.at(list.len()).into()]).int()?, row.key(&positions).unwrap_or(Key::NULL)))
        };
        rows.iter().map(read).collect()
    }
}
