//! The table that `write` names, and how returned rows reach it.

mod check;

use crate::{cutting, privacy};
use std::collections::{HashMap, HashSet};
use stride_base::keys::{Key, Span};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Db, ResultColumn, RowRef, Rows, Tx};
use stride_model::job::Mode;
use stride_model::layout::{Column, Filling, Layout};
use stride_model::part::Part;
use stride_model::spec::{Spec, Write};
use stride_table::{Field, Limits, Record, Relation, Role, Scope, Table, Writer};
use stride_template::{Template, parse_name, words};

/// The code of an update that passed over a row which is too young.
pub(crate) const CHANGED: &str = "changed";

/// How the written table stands to the job's.
#[derive(Clone, Copy, PartialEq)]
enum Kinship {
    Same,
    /// It has the same name in another database.
    Namesake,
    Other,
}

pub struct Target {
    writer: Writer,
    pub record: Option<Record>,
    kinship: Kinship,
    has_triggers: bool,
    /// The columns that find a row.
    pub on: Vec<String>,
    /// `if_unchanged`.
    pub watched: Vec<String>,
    /// The job's key.
    key: Vec<String>,
    /// The columns that decide a row's chunk, if the job's own table is written.
    deciding: Vec<String>,
    /// Whether `read` plainly takes `on` from the chunk's rows.
    pub is_read_trusted: bool,
    /// Whether it is another table than the job's, whose rows `read` takes and the write changes.
    pub is_joined: bool,
    /// The columns of that `read` which say nothing of a change, as they have a clock in them. In lower case.
    pub moving: Vec<String>,
}

/// One piece's rows, on their way to the table.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub part: &'a Part,
    pub span: &'a Span,
    /// Given where the job's own source is written.
    pub scope: Option<&'a Scope>,
    pub read: Option<&'a Rows>,
    pub returned: &'a Rows,
    /// Fails with [`CHANGED`] if a row has been written since this horizon.
    pub older_than: Option<i64>,
    /// That of its chunk.
    pub ordinal: i64,
}

fn same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && includes(a, b)
}

fn includes(all: &[String], some: &[String]) -> bool {
    some.iter().all(|name| all.iter().any(|other| other.eq_ignore_ascii_case(name)))
}

async fn kinship(tx: &mut Tx, spec: &Spec, layout: Option<&Layout>, table: &Table) -> Result<Kinship> {
    let Some(layout) = layout else { return Ok(Kinship::Other) };
    if !spec.writes_to_its_source() {
        return Ok(if layout.name.eq_ignore_ascii_case(table.name()) { Kinship::Namesake } else { Kinship::Other });
    }
    let own = Relation::find(tx, &parse_name(&layout.table)?).await?;
    Ok(if own.is_some_and(|own| own.is(&table.relation)) { Kinship::Same } else { Kinship::Other })
}

/// The tables and views that the job's code is given rows of. With no `read`, it may use its own table.
pub(crate) async fn relations_read(tx: &mut Tx, spec: &Spec) -> Result<Vec<Relation>> {
    let names = match spec.work.read() {
        Some(read) => Template::parse(&read.sql, tx.engine())?.tables().into_iter().map(|table| table.parts).collect(),
        None => vec![parse_name(&spec.coverage()?.table)?],
    };
    let mut all = Vec::new();
    for name in names {
        all.extend(Relation::with_those_under(tx, &name).await?);
    }
    Ok(all)
}

/// If `read` takes rows of the table that is written, the columns of `read` that differ from one moment to the next.
async fn moving_if_joined(
    tx: &mut Tx,
    spec: &Spec,
    write: &Write,
    table: &Table,
    on: &[String],
) -> Result<Option<Vec<String>>> {
    let Some(read) = spec.work.read().filter(|_| spec.writes_to_its_source()) else { return Ok(None) };
    let (relations, written) =
        (relations_read(tx, spec).await?, Relation::with_those_under(tx, &parse_name(&write.table)?).await?);
    if !written.iter().any(|written| relations.iter().any(|read| read.is(written))) {
        return Ok(None);
    }
    let watched: Vec<_> =
        table.columns.iter().map(|column| column.name.clone()).filter(|name| !on.contains(name)).collect();
    let (views, mut moving) =
        (relations.iter().rev().filter_map(|relation| relation.view_query(tx.engine())), Vec::new());
    for query in views.chain([Template::parse(&read.sql, tx.engine())?]) {
        query.find_moving(&watched, &mut moving);
    }
    Ok(Some(moving))
}

/// A row that is not there yet cannot be locked, so two chunks that add to one group would overwrite each other.
fn check_no_rival_inserts(spec: &Spec, key: &[String], engine: Engine) -> Result<()> {
    let words = spec.work.read().and_then(|read| words(&read.sql, engine)).unwrap_or_default();
    let grouping = words.windows(2).rposition(|pair| pair == ["group", "by"]).map(|at| &words[at..]);
    let spans_chunks = grouping.is_some_and(|by| !key.iter().all(|column| by.contains(&column.to_lowercase())));
    if !spans_chunks || spec.limits.max_chunks == Some(1) {
        return Ok(());
    }
    let message =
        "`read` groups rows with the table that it upserts, so two chunks could overwrite each other's new row";
    Err(Error::usage(message, "set `max_chunks = 1`"))
}

impl Target {
    /// Refuses a `write` that cannot find its rows one by one, or that would move them.
    pub async fn new(db: &Db, part: &Part, layout: Option<&Layout>, write: &Write) -> Result<Self> {
        let (spec, mut tx) = (&*part.spec, db.begin(part.reading()).await?);
        let table = Table::load(&mut tx, &write.table).await?;
        let kinship = kinship(&mut tx, spec, layout, &table).await?;
        let key = layout.map(Layout::key_names).unwrap_or_default();
        let own_key =
            if kinship != Kinship::Other && layout.is_some_and(|layout| layout.unique) { &key[..] } else { &[] };
        let on =
            [&write.on[..], table.primary_key(), own_key].into_iter().find(|on| !on.is_empty()).unwrap_or_default();
        let on: Vec<_> = table.columns_named(on)?.into_iter().map(|column| column.name).collect();
        let (mut deciding, mut is_read_trusted) = (Vec::new(), false);
        if let (Kinship::Same, Some(layout)) = (kinship, layout) {
            let name = Scope::with_layout(&mut tx, part, Some(layout)).await?.name().to_owned();
            let read = spec.work.read().map(|read| Template::parse(&read.sql, db.engine())).transpose()?;
            is_read_trusted =
                read.is_some_and(|read| on.iter().chain(&key).all(|column| read.returns_chunks_own(&name, column)));
            if !spec.coverage()?.beyond_chunk {
                deciding = cutting::own_names(spec, layout, db.engine())?;
            }
        }
        if write.mode != Mode::Insert && !deciding.is_empty() {
            cutting::check_untouched_by_update(&mut tx, &table, &cutting::deciding(&table, &deciding), &[]).await?;
        }
        let may_overwrite = kinship == Kinship::Other && layout.is_some() && write.mode != Mode::Insert;
        let moving = if may_overwrite { moving_if_joined(&mut tx, spec, write, &table, &on).await? } else { None };
        let is_joined = moving.is_some();
        if is_joined && write.mode == Mode::Upsert {
            check_no_rival_inserts(spec, &key, db.engine())?;
        }
        let has_triggers = !table.relation.triggers(&mut tx).await?.is_empty();
        let writer = Writer::new(&mut tx, table, write.mode).await?;
        tx.commit().await?;
        let target = Self {
            writer,
            record: None,
            kinship,
            has_triggers,
            on,
            watched: write.if_unchanged.to_vec(),
            key,
            deciding,
            is_read_trusted,
            is_joined,
            moving: moving.unwrap_or_default(),
        };
        target.check_on().map(|()| target)
    }

    pub fn table(&self) -> &Table {
        &self.writer.table
    }

    /// For a plain copy: which columns of `read` need not be decoded on their way. A record, a row's key and a
    /// trigger's error all need their values.
    pub fn take_undecoded(&mut self, columns: &[ResultColumn]) -> Vec<usize> {
        if self.record.is_some() || self.has_triggers || self.is_own() {
            return Vec::new();
        }
        self.writer.take_undecoded(columns, &[&self.key[..], &self.on, &self.watched].concat())
    }

    pub fn mode(&self) -> Mode {
        self.writer.mode
    }

    pub fn updates_only(&self) -> bool {
        self.writer.mode == Mode::Update
    }

    pub fn is_own(&self) -> bool {
        self.kinship == Kinship::Same
    }

    /// Whether each of its rows belongs to one chunk: it is the job's own table, or is found by the job's key.
    pub fn meets_each_row_once(&self) -> bool {
        self.is_own() || includes(&self.on, &self.key)
    }

    /// Whether a write rests on rows of the job's table being as they were read.
    pub fn can_overwrite(&self) -> bool {
        (self.is_own() && self.writer.mode != Mode::Insert) || !self.watched.is_empty()
    }

    /// Locks the rows that these would change.
    pub async fn lock(&self, tx: &mut Tx, returned: &Rows) -> Result<()> {
        self.writer.first_unmet(tx, &self.fields(returned)?, &returned.to_list()).await.map(drop)
    }

    fn check_on(&self) -> Result<()> {
        let (name, on) = (self.table().name(), self.on.join(", "));
        let is_unique = self.table().is_unique(&self.on);
        let help = "give `write.on` columns that have a unique index, or make one";
        match self.writer.mode {
            Mode::Insert => Ok(()),
            _ if self.on.is_empty() => Err(Error::usage(
                format!("the table {name:?} has no primary key"),
                "name the columns that find a row in `write.on`",
            )),
            Mode::Upsert if !is_unique && !self.table().relation.is_view => Err(Error::usage(
                format!("no unique index of {name:?} has {on}, so an upsert could add a row twice"),
                help,
            )),
            Mode::Update if !is_unique && self.kinship == Kinship::Same && !includes(&self.on, &self.key) => {
                Err(Error::usage(
                    format!("{on} is not unique in {name:?}, so `write` would reach rows outside its chunk"),
                    help,
                ))
            }
            _ => Ok(()),
        }
    }

    /// The job's key that each returned row came from, if that can be told.
    fn owners(&self, Batch { read, returned: rows, .. }: Batch<'_>) -> Option<Vec<Key>> {
        let key = &self.key;
        let through = |link: &[String]| -> Option<Vec<Key>> {
            let read = read.filter(|_| !link.is_empty() && !key.is_empty())?;
            let known: HashMap<_, _> = read.keys(link)?.into_iter().zip(read.keys(key)?).collect();
            rows.keys(link)?.iter().map(|link| known.get(link)?.clone()).collect()
        };
        let direct = || -> Option<Vec<Key>> {
            rows.keys(key)
                .filter(|_| self.kinship != Kinship::Other && self.writer.mode == Mode::Update && read.is_none())?
                .into_iter()
                .collect()
        };
        through(key).or_else(|| through(&self.on)).or_else(direct)
    }

    fn role(&self, column: &Column) -> Role {
        let decides = cutting::deciding(self.table(), &self.deciding).iter().any(|deciding| deciding.column == column);
        match self.writer.mode {
            Mode::Insert => Role::Written,
            _ if self.on.contains(&column.name) => Role::Finds,
            _ if decides || column.filling == Some(Filling::Counter { is_fixed: true }) => Role::Pinned,
            _ => Role::Written,
        }
    }

    /// Matches fields with columns. The job's key may come along, to say which row is whose, and is then left out.
    /// So is a column that the table generates.
    fn fields(&self, rows: &Rows) -> Result<Vec<Field<'_>>> {
        let mut fields: Vec<Field<'_>> = Vec::new();
        for (at, name) in rows.columns.iter().enumerate() {
            match self.table().column(name) {
                Ok(column) if fields.iter().any(|field| field.column == column) => {
                    return Err(Kind::Failed.error(format!("the returned rows name {:?} twice", column.name)));
                }
                Ok(column)
                    if column.is_generated()
                        && (self.role(column), self.writer.mode) != (Role::Finds, Mode::Update) => {}
                Ok(column) => fields.push(Field { column, at, role: self.role(column) }),
                Err(_) if includes(&self.key, std::slice::from_ref(name)) => {}
                Err(error) => {
                    return Err(Error { kind: Kind::Failed, ..error.context("a returned row has an unknown field") });
                }
            }
        }
        if fields.is_empty() || (self.writer.mode == Mode::Update && !fields.iter().any(Field::is_assigned)) {
            return Err(Kind::Failed.error("the returned rows hold no column to write"));
        }
        if self.writer.mode != Mode::Insert
            && fields.iter().filter(|field| field.role == Role::Finds).count() < self.on.len()
        {
            let message = format!("the returned rows lack {}, by which `write` finds them", self.on.join(", "));
            return Err(Kind::Failed
                .error(message)
                .help("return it in every row; an upsert cannot match on a generated column"));
        }
        Ok(fields)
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
        put.await.map_err(|error| match error.blames_a_row() {
            true => Error {
                message: privacy::text_without(
                    &error.message,
                    &batch.returned.columns,
                    rows.iter().copied(),
                    &self.key,
                ),
                ..error
            },
            false => error,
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
