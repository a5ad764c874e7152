//! Writes rows to a table in bulk, each value as it is or not at all.

use crate::dialect::mysql::time::{self, RepeatedHours};
use crate::dialect::postgres::copy;
use crate::dialect::{self, postgres};
use crate::{Table, fit};
use stride_base::keys::Bounds;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{ResultColumn, Row, RowRef, Rows, Statement, Tx, ValueRef};
use stride_model::job::Mode;
use stride_model::layout::{Column, Filling};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It finds the row.
    Finds,
    /// It must be what the row has already.
    Pinned,
    Written,
}

/// A column, and where its value stands in each row.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub column: &'a Column,
    pub at: usize,
    pub role: Role,
}

/// What is known or asked of the rows that an update meets. Only PostgreSQL uses it.
#[derive(Clone, Copy, Default)]
pub struct Limits<'a> {
    /// Bounds that all the rows lie in, on the column that finds them.
    pub within: Option<&'a Bounds>,
    /// It passes over the rows that have been written since this [`horizon`](crate::horizon).
    pub older_than: Option<i64>,
}

/// Rows for one statement.
#[derive(Clone, Copy)]
pub(crate) struct Bulk<'a> {
    pub(crate) engine: Engine,
    pub table: &'a Table,
    pub fields: &'a [Field<'a>],
    pub rows: &'a [RowRef<'a>],
    pub limits: Limits<'a>,
    /// The zone of users' SQL, while the session has another.
    pub users_zone: Option<&'a str>,
}

impl Field<'_> {
    /// Whether an update sets it.
    pub fn is_assigned(&self) -> bool {
        self.role != Role::Finds && self.column.filling != Some(Filling::Counter { is_fixed: true })
    }
}

impl<'a> Bulk<'a> {
    /// A field's column, quoted.
    pub fn name(&self, field: usize) -> String {
        self.engine.quote(&self.fields[field].column.name)
    }

    pub fn finding(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|field| self.fields[*field].role == Role::Finds)
    }

    pub fn assigned(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|field| self.fields[*field].is_assigned())
    }

    pub fn assignments(&self, assign: impl Fn(&str, usize) -> String) -> String {
        self.assigned().map(|field| assign(&self.name(field), field)).collect::<Vec<_>>().join(", ")
    }

    /// The condition that joins `v` to the table, which the statement calls `table`.
    pub(crate) fn matching(&self, table: &str) -> String {
        let equal = |field| dialect::of(self.engine).field_test(self, table, field, true);
        self.finding().map(equal).collect::<Vec<_>>().join(" AND ")
    }

    pub(crate) fn table_and_columns(&self) -> String {
        let names: Vec<_> = (0..self.fields.len()).map(|field| self.name(field)).collect();
        format!("{} ({})", self.table.sql(), names.join(", "))
    }

    /// PostgreSQL's and SQLite's ending for an upsert.
    pub fn on_conflict(&self) -> String {
        let on = self.finding().map(|field| self.name(field)).collect::<Vec<_>>().join(", ");
        match self.assignments(|name, _| format!("{name} = EXCLUDED.{name}")) {
            set if set.is_empty() => format!(" ON CONFLICT ({on}) DO NOTHING"),
            set => format!(" ON CONFLICT ({on}) DO UPDATE SET {set}"),
        }
    }

    /// The same rows, in as many parts as they need statements.
    pub(crate) fn batches(self) -> impl Iterator<Item = Self> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let count = dialect::of(rest.engine).batch(&rest).min(rest.rows.len());
            let (rows, later) = rest.rows.split_at(count);
            rest.rows = later;
            (count > 0).then_some(Self { rows, ..rest })
        })
    }
}

#[derive(Clone)]
pub struct Writer {
    pub table: Table,
    pub mode: Mode,
    engine: Engine,
    repeated_hours: RepeatedHours,
    /// Given where it inserts by COPY.
    copies: Option<copy::Format>,
}

/// A test of a row of the table, beside the given row that finds it.
type Test<'t> = &'t (dyn Fn(&mut Statement, &Bulk<'_>) -> Result<()> + Sync);

const ANY: Test<'static> = &|to, _| Ok(_ = to.push("1 = 1"));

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

    fn finds_several(&self, fields: &[Field<'_>]) -> Error {
        let on = fields.iter().filter(|field| field.role == Role::Finds).map(|field| field.column.name.as_str());
        let on = on.collect::<Vec<_>>().join(", ");
        let message = format!("a returned row finds several rows of {:?} by {on}", self.table.name());
        Kind::Permanent.error(message).help("give `write.on` columns that tell the rows apart")
    }

    async fn find(&self, tx: &mut Tx, bulk: Bulk<'_>, alias: &str, test: Test<'_>, ending: &str) -> Result<Vec<usize>> {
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
