//! Finds how the written table stands to the job's, and refuses a `write` that is not safe there.

use super::{Kinship, Target, includes};
use crate::cutting;
use stride_base::{Engine, Error, Result};
use stride_db::{Db, Tx};
use stride_model::job::Mode;
use stride_model::layout::Layout;
use stride_model::part::Part;
use stride_model::spec::{Spec, Write};
use stride_table::{Relation, Scope, Table, Writer};
use stride_template::{Moving, Template, Watched, parse_name, words};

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
    (part, layout): (&Part, &Layout),
    write: &Write,
    table: &Table,
    on: &[String],
) -> Result<Option<Moving>> {
    let spec = &*part.spec;
    let Some(read) = spec.work.read().filter(|_| spec.writes_to_its_source()) else { return Ok(None) };
    let relations = relations_read(tx, spec).await?;
    let written = Relation::with_those_under(tx, &parse_name(&write.table)?).await?;
    if !written.iter().any(|written| relations.iter().any(|read| read.is(written))) {
        return Ok(None);
    }
    let columns: Vec<_> =
        table.columns.iter().map(|column| column.name.clone()).filter(|name| !on.contains(name)).collect();
    let views = relations.iter().filter(|relation| relation.is_view);
    let tables: Vec<_> = written.iter().chain(views.clone()).map(|relation| relation.name.clone()).collect();
    let (watched, mut moving) = (Watched { tables: &tables, columns: &columns }, Moving::default());
    for view in views.rev().filter_map(|view| view.view_query(tx.engine())) {
        view.find_moving(&watched, false, &mut moving);
    }
    let (read, scope) = (Template::parse(&read.sql, tx.engine())?, Scope::with_layout(tx, part, Some(layout)).await?);
    let is_keyed = layout.key_names().iter().all(|column| read.returns_chunks_own(scope.name(), column));
    read.find_moving(&watched, is_keyed && read.also_selecting("1").is_some(), &mut moving);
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
        let moving = match layout.filter(|_| kinship == Kinship::Other && write.mode != Mode::Insert) {
            Some(layout) => moving_if_joined(&mut tx, (part, layout), write, &table, &on).await?,
            None => None,
        };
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
}
