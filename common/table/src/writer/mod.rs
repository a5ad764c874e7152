//! Writes rows to a table in bulk, each value as it is or not at all.

mod bulk;
mod finding;

pub(crate) use bulk::Bulk;
pub use bulk::{Field, Limits, Role};

use self::finding::ANY;
use crate::dialect::mysql::time::{self, RepeatedHours};
use crate::dialect::postgres::copy;
use crate::dialect::{self, postgres};
use crate::{Table, fit};
use stride_base::{Engine, Kind, Result};
use stride_db::{ResultColumn, RowRef, Rows, Tx, ValueRef};
use stride_model::job::Mode;
use stride_model::layout::Column;

#[derive(Clone)]
pub struct Writer {
    pub table: Table,
    pub mode: Mode,
    engine: Engine,
    repeated_hours: RepeatedHours,
    /// Given where it inserts by COPY.
    copies: Option<copy::Format>,
}

impl Writer {
    pub async fn new(tx: &mut Tx, table: Table, mode: Mode) -> Result<Self> {
        let repeated_hours = match tx.engine() == Engine::MySql && table.columns.iter().any(Column::is_moment) {
            true => RepeatedHours::of(tx).await?,
            false => RepeatedHours::default(),
        };
        let is_copied =
            tx.engine() == Engine::Postgres && mode == Mode::Insert && copy::suits(tx, &table.relation).await?;
        Ok(Self { table, mode, engine: tx.engine(), repeated_hours, copies: is_copied.then_some(copy::Format::Text) })
    }

    /// Agrees to take some of a query's columns as PostgreSQL sends them, if it can, and tells which. It then takes no
    /// other rows than that query's.
    pub fn take_undecoded(&mut self, columns: &[ResultColumn], needed: &[String]) -> Vec<usize> {
        let undecoded = self.copies.and_then(|_| copy::undecoded(&self.table, columns, needed));
        if undecoded.is_some() {
            self.copies = Some(copy::Format::Binary);
        }
        undecoded.unwrap_or_default()
    }

    pub(crate) fn bulk<'a>(&'a self, fields: &'a [Field<'a>], rows: &'a [RowRef<'a>]) -> Bulk<'a> {
        Bulk { engine: self.engine, table: &self.table, fields, rows, limits: Limits::default(), users_zone: None }
    }

    /// The same table, written in another mode.
    pub(crate) fn in_mode(&self, mode: Mode) -> Self {
        Self { mode, ..self.clone() }
    }

    /// Inserts rows that lack the table's `identity`, and returns what each new row has there.
    pub(crate) async fn insert_returning(&self, tx: &mut Tx, bulk: Bulk<'_>, identity: &[Column]) -> Result<Rows> {
        let (dialect, mut added) = (dialect::of(self.engine), Rows::default());
        if self.engine != Engine::MySql {
            self.check_fit(bulk.fields, bulk.rows)?;
            let list = identity
                .iter()
                .map(|column| dialect.readable(&self.engine.quote(&column.name), &column.type_name, None).0);
            let returning = format!(" RETURNING {}", list.collect::<Vec<_>>().join(", "));
            for batch in bulk.batches() {
                let mut statement = tx.statement("");
                dialect.insert(&mut statement, &batch, false)?;
                statement.push(&returning);
                added.extend(tx.fetch(statement).await?.iter());
            }
            return Ok(added);
        }
        if !matches!(identity, [only] if only.is_counter()) {
            let message = format!("MySQL does not tell which keys it gives to new rows of {:?}", self.table.name());
            return Err(Kind::Permanent
                .error(message)
                .help("return the primary key in each row, or do without `undo`"));
        }
        // The numbers of one statement's rows follow each other.
        let go_together =
            |one: &RowRef<'_>, next: &RowRef<'_>| ![one, next].iter().any(|row| self.is_repeated(bulk.fields, **row));
        let statements: Vec<_> = bulk.batches().flat_map(|batch| batch.rows.chunk_by(go_together)).collect();
        for rows in statements {
            self.put(tx, bulk.fields, rows, Limits::default()).await?;
            let mut row = tx.script("SELECT LAST_INSERT_ID(), @@auto_increment_increment").await?.only();
            let (first, step) = (row.parse::<u64>()?, row.parse::<u64>()?);
            (0..rows.len() as u64).for_each(|at| added.push([ValueRef::Number(&(first + at * step).to_string())]));
        }
        Ok(added)
    }

    fn check_fit(&self, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<()> {
        let mut limited = fields.iter().filter(|field| field.column.capacity.is_some());
        limited.try_for_each(|field| rows.iter().try_for_each(|row| fit::check(field.column, row.at(field.at))))
    }

    /// Whether the row has a time from an hour that comes twice.
    fn is_repeated(&self, fields: &[Field<'_>], row: RowRef<'_>) -> bool {
        fields.iter().any(|field| self.repeated_hours.has(field.column, row.at(field.at)))
    }

    /// Writes the rows, and tells how many of the table's they met or added.
    pub async fn put(&self, tx: &mut Tx, fields: &[Field<'_>], rows: &[RowRef<'_>], limits: Limits<'_>) -> Result<u64> {
        self.check_fit(fields, rows)?;
        if self.engine != Engine::MySql || !rows.iter().any(|row| self.is_repeated(fields, *row)) {
            return self.put_all(tx, Bulk { limits, ..self.bulk(fields, rows) }).await;
        }
        let (repeated, plain): (Vec<_>, Vec<_>) = rows.iter().copied().partition(|row| self.is_repeated(fields, *row));
        let met = self.put_all(tx, Bulk { limits, ..self.bulk(fields, &plain) }).await?;
        let zone = time::fix_offset(tx).await?;
        let put = self.put_all(tx, Bulk { users_zone: Some(&zone), ..self.bulk(fields, &repeated) }).await;
        tx.set_zone(&zone).await?;
        Ok(met + put?)
    }

    async fn put_all(&self, tx: &mut Tx, bulk: Bulk<'_>) -> Result<u64> {
        match self.mode {
            Mode::Update => self.update(tx, bulk).await,
            Mode::Upsert if self.engine == Engine::MySql => self.update_or_insert(tx, bulk).await,
            Mode::Insert | Mode::Upsert => self.insert(tx, bulk, self.mode == Mode::Upsert).await,
        }
    }

    async fn insert(&self, tx: &mut Tx, bulk: Bulk<'_>, updates: bool) -> Result<u64> {
        if let Some(format) = self.copies.filter(|_| !updates)
            && let Some(added) = copy::insert(tx, bulk, format).await?
        {
            return Ok(added);
        }
        let mut met = 0;
        for batch in bulk.batches() {
            let mut statement = tx.statement("");
            dialect::of(self.engine).insert(&mut statement, &batch, updates)?;
            met += tx.run_exactly(statement).await?;
        }
        Ok(met)
    }

    async fn update(&self, tx: &mut Tx, bulk: Bulk<'_>) -> Result<u64> {
        let mut met = 0;
        for batch in bulk.batches() {
            let mut statement = tx.statement("");
            dialect::of(self.engine).update(&mut statement, &batch)?;
            met += tx.run_exactly(statement).await?;
        }
        if met > bulk.rows.len() as u64 { Err(self.finds_several(bulk.fields)) } else { Ok(met) }
    }

    /// MySQL's own upsert matches on any unique key, and would update a row that `on` does not name.
    async fn update_or_insert(&self, tx: &mut Tx, bulk: Bulk<'_>) -> Result<u64> {
        let (mut left, mut met, mut collision) = (bulk.rows.to_vec(), 0, None);
        loop {
            let found = self.find(tx, Bulk { rows: &left, ..bulk }, "t", ANY, tx.syntax().for_update).await?;
            let found: std::collections::HashSet<_> = found.into_iter().collect();
            // Unless another transaction has added one of these rows meanwhile, the collision is on another key.
            if let Some(error) = collision.take().filter(|_| found.is_empty()) {
                return Err(error);
            }
            let rows =
                |are_found| (0..left.len()).filter(|at| found.contains(at) == are_found).map(|at| left[at]).collect();
            let (present, absent): (Vec<_>, Vec<_>) = (rows(true), rows(false));
            met += match bulk.assigned().next() {
                Some(_) => self.update(tx, Bulk { rows: &present, ..bulk }).await?,
                None => present.len() as u64,
            };
            if absent.is_empty() {
                return Ok(met);
            }
            tx.mark("upsert").await?;
            match self.insert(tx, Bulk { rows: &absent, ..bulk }, false).await {
                Err(error) if error.kind == Kind::Duplicate => collision = Some(error),
                inserted => return Ok(met + inserted?),
            }
            tx.undo("upsert").await?;
            left = absent;
        }
    }

    /// Moves PostgreSQL's sequences past the numbers that were inserted. No rollback takes that back.
    pub async fn advance_counters(&self, tx: &mut Tx, fields: &[Field<'_>], rows: &[RowRef<'_>]) -> Result<()> {
        if self.engine != Engine::Postgres || self.mode == Mode::Update {
            return Ok(());
        }
        for field in fields.iter().filter(|field| field.column.is_counter()) {
            let number = |row: &RowRef<'_>| match row.at(field.at) {
                ValueRef::Int(number) => Some(number),
                other => other.text()?.parse().ok(),
            };
            if let Some(greatest) = rows.iter().filter_map(number).max() {
                postgres::advance_counter(tx, self.table.sql(), &field.column.name, greatest).await?;
            }
        }
        Ok(())
    }
}
