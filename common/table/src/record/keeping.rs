//! Fills a record in the piece's own transaction: the old values of locked rows before the work, and the new ones after.

use super::{CHANGE, NUMBER, Record, joined, run};
use crate::writer::Bulk;
use crate::{Field, Limits, Role, Scope, Selection, Writer, dialect};
use std::ops::Range;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Row, RowRef, Statement, Tx};
use stride_model::job::Mode;
use stride_model::layout::Column;

/// A chunk's rows are numbered from its ordinal times this.
const CHUNK_ROOM: i64 = 1 << 32;

/// No row is to blame for what goes wrong here, and so none may be skipped for it.
fn unrecorded(error: Error) -> Error {
    let kind = match error.kind {
        // A rival attempt has taken the numbers.
        Kind::Duplicate => Kind::Contention,
        Kind::Data => Kind::Failed,
        kind => kind,
    };
    Error { kind, ..error.context("cannot keep the undo record") }
}

impl Record {
    /// The first number that the chunk has not used.
    async fn next_number(&self, tx: &mut Tx, ordinal: i64) -> Result<i64> {
        let (first, sql) = (ordinal * CHUNK_ROOM, &self.sql);
        let last = format!(
            "SELECT {NUMBER} FROM {sql} WHERE {NUMBER} >= {first} AND {NUMBER} < {} ORDER BY {NUMBER} DESC LIMIT 1",
            first + CHUNK_ROOM
        );
        let last = tx.script(&last).await?.first().map(|row| Row::from(row).int()).transpose()?;
        Ok(last.map_or(first, |last| last + 1))
    }

    /// An INSERT of these columns of the table, up to the word FROM. The statement calls the table `alias`.
    fn insertion(
        &self,
        tx: &Tx,
        first: i64,
        change: char,
        (prefix, columns): (&str, &[Column]),
        alias: &str,
    ) -> Statement {
        let all =
            || self.identity.iter().map(|column| ("key", column)).chain(columns.iter().map(|column| (prefix, column)));
        let names = joined(all().map(|(prefix, column)| self.own(prefix, column)), ", ");
        let values = joined(all().map(|(_, column)| format!("{alias}.{}", self.engine.quote(&column.name))), ", ");
        let mut statement = tx.statement(format!(
            "INSERT INTO {} ({NUMBER}, {CHANGE}, {names}) SELECT {first} - 1 + ROW_NUMBER() OVER (), '{change}', {values} FROM ",
            self.sql
        ));
        statement.recurs = false;
        statement
    }

    /// Notes the `old` columns of rows that are locked, and returns their numbers. If that `is_whole`, a row that is
    /// then gone can be brought back.
    pub async fn note_old(
        &self,
        tx: &mut Tx,
        ordinal: i64,
        (scope, rows): (&Scope, Selection<'_>),
        (old, is_whole): (&[Column], bool),
    ) -> Result<Range<i64>> {
        let noted = async {
            let (zone, first) = (self.begin_exactness(tx).await?, self.next_number(tx, ordinal).await?);
            let mut insert =
                self.insertion(tx, first, if is_whole { 'd' } else { 'g' }, ("old", old), &scope.qualifier());
            scope.write_chunk(insert.push(format!("{} WHERE ", scope.table()?)), rows)?;
            let count = tx.run(insert).await? as i64;
            self.end_exactness(tx, zone).await.map(|()| first..first + count)
        };
        noted.await.map_err(unrecorded)
    }

    fn among(&self, numbers: &Range<i64>) -> String {
        format!("{0}.{NUMBER} >= {1} AND {0}.{NUMBER} < {2}", self.name, numbers.start, numbers.end)
    }

    /// Marks the rows in which an `assigned` column has changed as updated, and tells how many they are.
    async fn note_updates(
        &self,
        tx: &mut Tx,
        numbers: &Range<i64>,
        old: &[Column],
        assigned: &[Column],
    ) -> Result<u64> {
        let qualifier = if self.engine == Engine::MySql { format!("{}.", self.name) } else { String::new() };
        let new =
            assigned.iter().map(|column| format!("{qualifier}{} = {}", self.own("new", column), self.live(column)));
        let needless = old.iter().filter(|column| !assigned.contains(column));
        let needless = needless.map(|column| format!("{qualifier}{} = NULL", self.own("old", column)));
        let set = joined(new.chain(needless).chain([format!("{qualifier}{CHANGE} = 'u'")]), ", ");
        let changed = format!("{} AND NOT ({})", self.among(numbers), self.has_all("old", assigned));
        let (record, table) = (&self.sql, self.table.sql());
        let sql = match self.engine {
            Engine::MySql => format!("UPDATE {} SET {set} WHERE {changed}", self.with_table()),
            _ => format!("UPDATE {record} SET {set} FROM {table} AS t WHERE {} AND {changed}", self.matching()),
        };
        run(tx, sql).await
    }

    /// Notes what has become of the rows with these numbers, and drops those that are as they were.
    pub async fn note_new(&self, tx: &mut Tx, numbers: Range<i64>, old: &[Column], assigned: &[Column]) -> Result<()> {
        let noted = async {
            let zone = self.begin_exactness(tx).await?;
            let updated = if assigned.is_empty() { 0 } else { self.note_updates(tx, &numbers, old, assigned).await? };
            if (updated as i64) < numbers.end - numbers.start {
                let (record, among, table, matching) =
                    (&self.sql, self.among(&numbers), self.table.sql(), self.matching());
                let is_there = format!("(SELECT 1 FROM {table} AS t WHERE {matching}) = 1");
                run(tx, format!("DELETE FROM {record} WHERE {among} AND {CHANGE} <> 'u' AND {is_there}")).await?;
            }
            self.end_exactness(tx, zone).await
        };
        noted.await.map_err(unrecorded)
    }

    /// Notes the rows that `bulk` finds: the `old` columns of those that are to be updated, or else all of new ones.
    async fn note_found(
        &self,
        tx: &mut Tx,
        ordinal: i64,
        bulk: Bulk<'_>,
        old: Option<&[Column]>,
    ) -> Result<Range<i64>> {
        let (change, columns) = old.map_or(('i', ("new", &self.columns.new[..])), |old| ('g', ("old", old)));
        let join = if self.engine == Engine::MySql { "STRAIGHT_JOIN" } else { "JOIN" };
        let noted = async {
            let (zone, first) = (self.begin_exactness(tx).await?, self.next_number(tx, ordinal).await?);
            let mut end = first;
            for batch in (Bulk { users_zone: zone.as_deref(), ..bulk }).batches() {
                let mut insert = self.insertion(tx, end, change, columns, "t");
                dialect::of(self.engine).given(&mut insert, &batch, false)?;
                insert.push(format!(" {join} {} AS t ON {}", self.table.sql(), batch.matching("t")));
                insert.recurs = false;
                end += tx.run(insert).await? as i64;
            }
            if end - first != bulk.rows.len() as i64 {
                let message = "the rows that were written are not all found again by their keys";
                return Err(Kind::Permanent
                    .error(message)
                    .help("does a trigger change or drop them? Do without `undo`"));
            }
            self.end_exactness(tx, zone).await.map(|()| first..end)
        };
        noted.await.map_err(unrecorded)
    }

    async fn update(&self, tx: &mut Tx, ordinal: i64, writer: &Writer, bulk: Bulk<'_>) -> Result<u64> {
        let finding: Vec<_> = bulk.fields.iter().copied().filter(|field| field.role == Role::Finds).collect();
        let assigned: Vec<_> = bulk.assigned().map(|field| bulk.fields[field].column.clone()).collect();
        if assigned.is_empty() {
            return Ok(bulk.rows.len() as u64);
        }
        if let Some(column) = assigned.iter().find(|column| {
            self.identity.contains(column)
                && !bulk.fields.iter().any(|field| field.column == *column && field.role == Role::Pinned)
        }) {
            let message = format!("`write` sets {:?}, by which `undo` finds a row again", column.name);
            return Err(Kind::Permanent.error(message).help("leave it out of the rows, or name it in `write.on`"));
        }
        let is_recorded = |column: &&Column| assigned.contains(column) || self.triggered.contains(column);
        let assigned: Vec<_> = self
            .table
            .columns
            .iter()
            .filter(is_recorded)
            .filter(|column| !self.identity.contains(column))
            .cloned()
            .collect();
        let numbers = self.note_found(tx, ordinal, Bulk { fields: &finding, ..bulk }, Some(&assigned)).await?;
        let met = writer.in_mode(Mode::Update).put(tx, bulk.fields, bulk.rows, bulk.limits).await?;
        self.note_new(tx, numbers, &assigned, &assigned).await.map(|()| met)
    }

    async fn insert(&self, tx: &mut Tx, ordinal: i64, writer: &Writer, bulk: Bulk<'_>) -> Result<u64> {
        let is_given = |field: &&Field<'_>| bulk.rows.iter().all(|row| !row.at(field.at).is_null());
        let given = |column: &Column| bulk.fields.iter().filter(is_given).find(|field| field.column == column);
        let inserter = writer.in_mode(Mode::Insert);
        if let Some(identity) = self.identity.iter().map(given).collect::<Option<Vec<_>>>() {
            let finding: Vec<_> = identity.into_iter().map(|field| Field { role: Role::Finds, ..*field }).collect();
            let added = inserter.put(tx, bulk.fields, bulk.rows, Limits::default()).await?;
            return self.note_found(tx, ordinal, Bulk { fields: &finding, ..bulk }, None).await.map(|_| added);
        }
        let is_mixed = |field: &Field<'_>| {
            self.identity.contains(field.column) && bulk.rows.iter().any(|row| !row.at(field.at).is_null())
        };
        if self.engine == Engine::MySql && bulk.fields.iter().any(is_mixed) {
            let message =
                "some returned rows have the table's primary key, and MySQL does not tell which the others get";
            return Err(Kind::Permanent.error(message).help("return all of it in every row, or in none"));
        }
        let added = inserter.insert_returning(tx, bulk, &self.identity).await?;
        let finding: Vec<_> =
            (0..).zip(&self.identity).map(|(at, column)| Field { column, at, role: Role::Finds }).collect();
        let rows = added.to_list();
        self.note_found(tx, ordinal, writer.bulk(&finding, &rows), None).await.map(|_| rows.len() as u64)
    }

    /// As [`Writer::put`], and keeps what it does. An upsert is an update and an insert, so that which it was is known.
    pub async fn put(
        &self,
        tx: &mut Tx,
        ordinal: i64,
        writer: &Writer,
        (fields, rows): (&[Field<'_>], &[RowRef<'_>]),
        limits: Limits<'_>,
    ) -> Result<u64> {
        let found = if writer.mode == Mode::Insert { Vec::new() } else { writer.lock_found(tx, fields, rows).await? };
        let those = |are_found| {
            (0..rows.len()).filter(|at| found.binary_search(at).is_ok() == are_found).map(|at| rows[at]).collect()
        };
        let (present, absent, mut met): (Vec<_>, Vec<_>, _) = (those(true), those(false), 0);
        if !present.is_empty() {
            met += self.update(tx, ordinal, writer, Bulk { limits, ..writer.bulk(fields, &present) }).await?;
        }
        if !absent.is_empty() && writer.mode != Mode::Update {
            met += self.insert(tx, ordinal, writer, writer.bulk(fields, &absent)).await?;
        }
        Ok(met)
    }
}
