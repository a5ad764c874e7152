//! `undo`: what a job changes, whether all of that can be taken back, and the life of its records.

use crate::target::Target;
use crate::{Sources, cutting, strays};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Db, Tx};
use stride_model::fleet::Site;
use stride_model::job::Mode;
use stride_model::layout::Column;
use stride_model::part::Part;
use stride_model::run::{Run, Totals};
use stride_model::spec::{Spec, Write};
use stride_table::{Columns, Kept, Keyed, Record, Scope, Table};
use stride_template::{Template, Verb};

/// What a part's work does to the one table that is recorded.
pub struct Reach {
    source: String,
    pub(crate) table: Table,
    pub(crate) columns: Columns,
    /// The columns that an update's triggers may set. They are recorded with those that it assigns.
    triggered: Vec<Column>,
    pub(crate) deletes: bool,
    /// What it does besides, which no undo takes back.
    pub gaps: Vec<String>,
}

/// The columns that hold a row's own values.
fn stored(table: &Table) -> Vec<Column> {
    let identity = table.identity();
    table.columns.iter().filter(|column| !column.is_generated() && !identity.contains(column)).cloned().collect()
}

impl Reach {
    async fn of_table(tx: &mut Tx, source: &str, table: Table) -> Result<Self> {
        let (triggers, mut triggered) = (table.relation.triggers(tx).await?, stored(&table));
        triggered.retain(|column| cutting::is_set_by_trigger(&table, &triggers, column));
        triggered.retain(|column| !cutting::counts_updates(&triggers, column));
        Ok(Self {
            source: source.into(),
            table,
            columns: Columns::default(),
            triggered,
            deletes: false,
            gaps: Vec::new(),
        })
    }

    async fn add_statement(&mut self, tx: &mut Tx, statement: &Template) -> Result<()> {
        let (changes, all) = (statement.changes(), stored(&self.table));
        if changes.is_empty() {
            self.gaps.push(format!("what its {} changes cannot be read from the SQL", statement.verb()));
            (self.deletes, self.columns.new) = (true, all.clone());
        }
        for change in changes {
            let (name, table) = (change.table.parts.join("."), Table::find(tx, &change.table.parts).await?);
            let assigned: Vec<_> = change.assigns.iter().map(|name| table.as_ref()?.find_column(name)).collect();
            // One of the other tables of MySQL's UPDATE.
            if tx.engine() == Engine::MySql && change.verb == Verb::Update && assigned.iter().all(Option::is_none) {
                continue;
            }
            if !table.as_ref().is_some_and(|table| table.relation.is(&self.table.relation)) {
                self.gaps.push(format!("its SQL writes to another table, {name:?}"));
                continue;
            }
            if change.inserts.is_some() {
                self.gaps.push(format!("its SQL inserts into {name:?}"));
            }
            if change.replaces || (change.updates() && self.table.relation.is_defined_with(&["conflict", "replace"])) {
                self.gaps.push("REPLACE deletes any row that is in the way of a new value".into());
            }
            self.deletes |= matches!(change.verb, Verb::Delete | Verb::Replace | Verb::Merge);
            let triggered = self.triggered.iter().filter(|_| change.updates());
            for column in assigned.into_iter().flatten().chain(triggered).filter(|column| !column.is_generated()) {
                if !all.contains(column) {
                    let message = format!("the SQL changes {:?}, by which `undo` finds a row again", column.name);
                    return Err(Error::usage(message, "do without `undo`"));
                }
                if !self.columns.new.contains(column) {
                    self.columns.new.push(column.clone());
                }
            }
        }
        Ok(())
    }

    async fn of_sql(db: &Db, part: &Part) -> Result<Self> {
        let (spec, mut tx) = (&part.spec, db.begin(part.reading()).await?);
        let table = Table::load(&mut tx, &spec.coverage()?.table).await?;
        let mut reach = Self::of_table(&mut tx, spec.source.as_deref().unwrap_or_default(), table).await?;
        for sql in spec.work.statements() {
            reach.add_statement(&mut tx, &Template::parse(sql, db.engine())?).await?;
        }
        reach.columns.old = if reach.deletes { stored(&reach.table) } else { reach.columns.new.clone() };
        tx.commit().await.map(|()| reach)
    }

    /// Which columns the rows will have is not known, so the record has room for all.
    async fn of_write(sources: &Sources, part: &Part, write: &Write) -> Result<Self> {
        let mut tx = sources.of(&part.spec)?.begin(part.reading()).await?;
        let layout = Keyed::of(&mut tx, &part.spec).await?.layout;
        tx.commit().await?;
        let target = Target::new(&sources.named(&write.source)?, part, Some(&layout), write).await?;
        let mut tx = sources.named(&write.source)?.begin(part.reading()).await?;
        let mut reach = Self::of_table(&mut tx, &write.source, target.table().clone()).await?;
        tx.commit().await?;
        reach.columns.new = stored(&reach.table);
        if write.mode != Mode::Insert {
            reach.columns.old = reach.columns.new.clone();
            if !target.meets_each_row_once() {
                reach.gaps.push(format!("several chunks may write to one row of {:?}", reach.table.name()));
            }
        }
        Ok(reach)
    }

    /// Refuses a table that no record can be kept of.
    pub async fn of(sources: &Sources, part: &Part) -> Result<Self> {
        let reach = match part.spec.work.write() {
            Some(write) => Self::of_write(sources, part, write).await?,
            None => Self::of_sql(&sources.of(&part.spec)?, part).await?,
        };
        if reach.table.identity().is_empty() {
            let message = format!(
                "no primary key tells the rows of {:?} apart, so `undo` could not find them again",
                reach.table.name()
            );
            return Err(Error::usage(
                message,
                "give the job a table that has one, and is no view or parent by inheritance; or do without `undo`",
            ));
        }
        Ok(reach)
    }

    /// The foreign keys by which the work changes other rows, and the triggers by which it deletes them.
    async fn cascades(&self, tx: &mut Tx) -> Result<Vec<String>> {
        let is_set =
            |name: &String| self.columns.old.iter().any(|old| old.is_named(name) && self.columns.new.contains(old));
        let mut acting = self.table.references(tx).await?;
        acting.retain(|key| {
            (self.deletes && key.acts_on_delete)
                || (key.acts_on_update && key.columns.iter().any(|(_, referred)| is_set(referred)))
        });
        let mut gaps: Vec<_> =
            acting.iter().map(|key| format!("a foreign key cascades its changes to {:?}", key.table)).collect();
        if self.deletes {
            let emptied = self.table.relation.emptied_by_triggers(tx).await?;
            gaps.extend(
                emptied
                    .iter()
                    .map(|(trigger, table)| format!("the trigger {trigger:?} deletes rows of {:?}", table.name)),
            );
        }
        Ok(gaps)
    }
}

/// Those of a job's gaps that need no database to be seen.
pub fn gaps_of_text(spec: &Spec) -> Vec<String> {
    let gaps = [
        (spec.work.has_outside_effect(), "its code is not `pure`, and may do anything outside the database"),
        (spec.before.is_some(), "its `before` is not recorded"),
        (spec.after.is_some(), "its `after` is not recorded"),
        (spec.rows.as_ref().is_some_and(|rows| rows.beyond_chunk), "it changes rows beyond its chunk"),
    ];
    gaps.into_iter().filter(|(is_so, _)| *is_so).map(|(_, gap)| gap.into()).collect()
}

/// What a part does that no undo takes back.
pub async fn gaps(sources: &Sources, part: &Part) -> Result<Vec<String>> {
    let reach = Reach::of(sources, part).await?;
    let mut tx = sources.named(&reach.source)?.begin(part.reading()).await?;
    let mut gaps = reach.cascades(&mut tx).await?;
    if part.spec.work.write().is_none() {
        let layout = Keyed::of(&mut tx, &part.spec).await?.layout;
        let scope = Scope::with_layout(&mut tx, part, Some(&layout)).await?;
        gaps.extend(strays::are_possible(&mut tx, part, &scope).await?.then(|| strays::CAUSE.into()));
    }
    tx.commit().await.map(|()| [gaps_of_text(&part.run.spec), reach.gaps, gaps].concat())
}

/// Makes the part's record, or adds the columns that its work now needs. Tells where it is.
pub async fn make_record(sources: &Sources, part: &Part) -> Result<Site> {
    let Reach { source, table, columns, .. } = Reach::of(sources, part).await?;
    let (db, name) = (sources.named(&source)?, Record::name_for(part.run.uuid, part.number));
    let (schema, recorded) = (table.relation.schema.clone(), Some(table.name().to_owned()));
    let is_qualified = part.site.as_ref().is_some_and(|site| site.is_qualified);
    let site = Site { source, engine: db.engine(), schema, table: name, is_qualified, entry: None, recorded };
    // One that is gone must not be made anew, as if nothing had been recorded.
    if let Some(known) = part.plan.as_ref().and_then(|plan| plan.record.as_ref()) {
        Record::load(&mut db.begin(part.reading()).await?, known).await?;
        if *known != site {
            return Err(Error::usage(
                "the job now writes to another table than its undo record is of",
                "put that back",
            ));
        }
    }
    // What was remembered of the catalogue does not have it.
    let db = db.with_memory(None);
    match Record::make(&db, &table, &site.table, &columns).await {
        Ok(()) => Ok(site),
        Err(error) if error.kind == Kind::Duplicate => Err(Kind::Contention.error(error.message)),
        Err(error) if error.kind == Kind::Denied => Err(error
            .context("cannot make the undo record")
            .help(format!("let the account create tables in {:?}", site.schema))),
        Err(error) => Err(error.context("cannot make the undo record")),
    }
}

/// The record that a part's pieces fill, if they keep one.
pub(crate) async fn open(sources: &Sources, part: &Part) -> Result<Option<(Record, Reach)>> {
    if !part.run.keeps_record() || part.is_step() || !part.spec.has_undo() {
        return Ok(None);
    }
    let site = part.plan.as_ref().and_then(|plan| plan.record.as_ref());
    let site = site.ok_or_else(|| Kind::Outdated.error("the part's undo record is not made yet"))?;
    let (reach, mut tx) = (Reach::of(sources, part).await?, sources.named(&site.source)?.begin(part.reading()).await?);
    let mut record = Record::load(&mut tx, site).await?;
    record.triggered = reach.triggered.clone();
    tx.commit().await?;
    let lacks = |needed: &[Column], kept: &[Column]| needed.iter().any(|column| !kept.contains(column));
    if lacks(&reach.columns.old, &record.columns.old) || lacks(&reach.columns.new, &record.columns.new) {
        let message = "the table has gained a column, which the undo record lacks";
        return Err(Kind::Permanent.error(message).help(format!("`stride retry {}` adds it", part.run.id)));
    }
    Ok(Some((record, reach)))
}

/// The size of the records that the run keeps, or works from, in one source.
pub async fn measure(db: &Db, run: &Run) -> Result<Totals> {
    let mut totals = Totals::default();
    for record in Kept::of(db, run.spec.work.undo().map_or(run.uuid, |undo| undo.of)).await? {
        let (rows, bytes) = record.size(db).await?;
        (totals.record_rows, totals.record_bytes) = (totals.record_rows + rows, totals.record_bytes + bytes);
    }
    Ok(totals)
}

/// Drops the records that the run has in one source.
pub async fn forget(db: &Db, run: &Run) -> Result<()> {
    let records = if run.spec.has_undo() { Kept::of(db, run.uuid).await? } else { Vec::new() };
    for record in records {
        record.erase(db).await?;
    }
    Ok(())
}
