//! Whether the database, the table, its key and the columns read are still those that a part was planned on.

use crate::Sources;
use std::sync::{Mutex, PoisonError};
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Tx};
use stride_model::facts::{Difference, Facts, SourceFacts};
use stride_model::layout::{Class, Column};
use stride_model::part::Part;
use stride_table::{Glance, Relation, Scope, Table, key_column, source_facts, table_facts};
use stride_template::{Template, parse_name};

/// How many servers of one source are remembered as checked.
const MOST_PLACES: usize = 32;

/// A table that the job names in a source.
struct Named {
    name: String,
    relation: Relation,
    /// Whether it is the job's own, or that of `write`.
    is_followed: bool,
}

fn is_own(part: &Part, source: &str) -> bool {
    part.spec.table_source() == Some(source)
}

async fn named_tables(tx: &mut Tx, part: &Part, source: &str) -> Result<Vec<Named>> {
    let (spec, mut names) = (&part.spec, Vec::new());
    if let Some(write) = spec.work.write().filter(|write| write.source == source) {
        names.push((parse_name(&write.table)?, true));
    }
    if let Some(layout) = part.layout().filter(|_| is_own(part, source)) {
        names.push((parse_name(&layout.table)?, true));
        for sql in spec.work.piece_sql().map(|(_, sql)| sql).chain(spec.filter()) {
            names.extend(Template::parse(sql, tx.engine())?.tables().into_iter().map(|table| (table.parts, false)));
        }
    }
    let mut named: Vec<Named> = Vec::new();
    for (parts, is_followed) in names {
        let name = parts.join(".");
        if named.iter().all(|known| known.name != name)
            && let Some(relation) = Relation::find(tx, &parts).await?
        {
            named.push(Named { name, relation, is_followed });
        }
    }
    Ok(named)
}

/// A thorough look at a MySQL table reads the server's whole dictionary. A fleet's part of one chunk is not worth that.
fn is_looked_at_thoroughly(part: &Part) -> bool {
    let Some(plan) = part.plan.as_ref().filter(|_| part.site.is_some()) else { return true };
    let Some(keys) = &plan.keys else { return false };
    let ids = keys.ids().and_then(|(first, last)| u64::try_from(last - first + 1).ok()).filter(|_| plan.by_ids);
    ids.or(plan.estimated_rows).is_none_or(|rows| rows > part.spec.chunk_size)
}

async fn of_source(tx: &mut Tx, part: &Part, tables: &[Named]) -> Result<SourceFacts> {
    let mut facts = source_facts(tx).await?;
    for Named { name, relation, is_followed } in tables {
        facts
            .tables
            .insert(name.clone(), table_facts(tx, relation, *is_followed, is_looked_at_thoroughly(part)).await?);
    }
    Ok(facts)
}

async fn columns_read(tx: &mut Tx, part: &Part) -> Result<Vec<String>> {
    let Some(read) = part.spec.work.read() else { return Ok(Vec::new()) };
    Ok(Scope::of(tx, part).await?.reader(tx, &read.sql).await?.columns)
}

/// The facts as they are now, for a part that has a layout.
pub async fn take(sources: &Sources, part: &Part) -> Result<Facts> {
    let mut facts = Facts { round: part.run.round, ..Facts::default() };
    for source in part.spec.table_source().into_iter().chain(part.spec.write_source()) {
        if facts.sources.contains_key(source) {
            continue;
        }
        let mut tx = sources.named(source)?.begin(part.reading()).await?;
        let tables = named_tables(&mut tx, part, source).await?;
        facts.sources.insert(source.into(), of_source(&mut tx, part, &tables).await?);
        if is_own(part, source) {
            facts.columns = columns_read(&mut tx, part).await?;
        }
        tx.commit().await?;
    }
    Ok(facts)
}

fn has_gate(part: &Part, source: &str) -> bool {
    part.spec.ledger_source.as_deref() == Some(source)
}

fn difference(part: &Part, source: &str, now: &SourceFacts) -> Option<Difference> {
    part.facts()?.sources.get(source)?.difference(now, has_gate(part, source))
}

fn doubt(part: &Part, what: impl std::fmt::Display) -> Error {
    let id = part.run.id;
    Kind::Doubt.error(what).help(format!(
        "if it has all that the run has done, go on with `stride resume {id} --yes`; if not, `stride cancel {id}` and start anew"
    ))
}

/// As a consumer tells it. Another consumer's URL may lead to the right place.
fn refusal(part: &Part, source: &str, difference: &Difference) -> Error {
    let how = match difference {
        Difference::Swap(table) => {
            return doubt(part, format!("the table {table:?} was swapped for another, or rebuilt, during the run"));
        }
        Difference::Database => "is another database than the run began in".into(),
        Difference::Zone => "has another time zone than the run began with".into(),
        Difference::Name(name, found) => format!("takes {name:?} for {found}, another table than the run began with"),
    };
    Kind::Elsewhere.error(format!("the source {source:?} {how}"))
}

/// Whether bounds that were cut for one column still divide the other.
fn sorts_alike(planned: &Column, now: &Column) -> bool {
    let is_text = |column: &Column| ["text", "varchar", "character varying"].contains(&&*column.type_name);
    let is_alike = planned.type_name == now.type_name
        || (planned.class, now.class) == (Class::Integer, Class::Integer)
        || (is_text(planned) && is_text(now));
    is_alike && planned.collation == now.collation
}

async fn check_key(tx: &mut Tx, part: &Part) -> Result<()> {
    let Some(layout) = part.layout() else { return Ok(()) };
    let table = Table::load(tx, &layout.table).await?;
    for planned in &layout.key {
        let now = key_column(tx, &table, &planned.name).await?;
        if !sorts_alike(planned, &now) {
            let [was, is] = [planned, &now].map(|key| {
                key.collation
                    .iter()
                    .fold(key.type_name.clone(), |kind, collation| format!("{kind} with the collation {collation}"))
            });
            let message = format!("the key {:?} has changed from {was} to {is}, so its chunks no longer fit", now.name);
            return Err(Kind::Permanent.error(message).help("change it back and retry, or start a new run"));
        }
    }
    Ok(())
}

pub fn check_columns(part: &Part, now: &[String]) -> Result<()> {
    let Some(planned) = part.facts().map(|facts| &facts.columns).filter(|planned| *planned != now) else {
        return Ok(());
    };
    let only_in = |these: &[String], those: &[String]| {
        let names: Vec<_> = these.iter().filter(|name| !those.contains(name)).map(String::as_str).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    };
    let (gone, new) = (only_in(planned, now), only_in(now, planned));
    let message = format!("the columns that `read` returns have changed during the run (gone: {gone}; new: {new})");
    Err(Kind::Permanent.error(message).help(format!("`stride retry {}` does the rest with these", part.run.id)))
}

/// The leader's look, when a run goes on. Returns the facts for it to go on with.
pub async fn renew(sources: &Sources, part: &Part) -> Result<Facts> {
    let now = take(sources, part).await?;
    let mut tx = sources.of(&part.spec)?.begin(part.reading()).await?;
    check_key(&mut tx, part).await?;
    tx.commit().await?;
    for (source, facts) in now.sources.iter().filter(|_| !part.run.has_consent) {
        match difference(part, source, facts) {
            None => {}
            // It was moved or restored whole, and its ledger says truly what it has.
            Some(Difference::Database) if has_gate(part, source) => {}
            Some(difference) => return Err(doubt(part, refusal(part, source, &difference).message)),
        }
    }
    if part.facts().is_some_and(|planned| planned.round == now.round) {
        check_columns(part, &now.columns)?;
    }
    Ok(now)
}

/// A glance tells MySQL's tables apart only by the second in which they were made, so the last look is a whole one.
pub async fn check_at_end(sources: &Sources, part: &Part) -> Result<()> {
    let planned = part.facts().into_iter().filter(|_| is_looked_at_thoroughly(part)).flat_map(|facts| &facts.sources);
    for (source, _) in planned.filter(|(_, facts)| facts.tables.values().any(|table| table.made_at.is_some())) {
        let mut tx = sources.named(source)?.begin(part.reading()).await?;
        let tables = named_tables(&mut tx, part, source).await?;
        if let Some(swap @ Difference::Swap(_)) = difference(part, source, &of_source(&mut tx, part, &tables).await?) {
            return Err(refusal(part, source, &swap));
        }
    }
    Ok(())
}

/// Checks a source's facts for every piece, with one query as long as nothing changes.
pub struct Lookout {
    source: String,
    tables: Vec<Named>,
    glanced: Vec<Relation>,
    shape: String,
    checked_places: Mutex<Vec<String>>,
}

impl Lookout {
    /// To be called before anything else is read of the catalogue, so that any later change shows.
    pub async fn post(db: &Db, part: &Part, source: &str) -> Result<Option<Self>> {
        if part.plan.is_none() {
            return Ok(None);
        }
        let mut tx = db.begin(part.reading()).await?;
        let (tables, mut glanced) = (named_tables(&mut tx, part, source).await?, Vec::<Relation>::new());
        // SQL may remake its other tables in every piece, and Stride relies on none of their columns.
        for table in tables.iter().filter(|table| table.is_followed || part.spec.work.read().is_some()) {
            if !glanced.iter().any(|known| known.is(&table.relation)) {
                glanced.push(table.relation.clone());
            }
        }
        let Glance { place, shape } = Glance::at(&mut tx, &glanced).await?;
        let lookout = Self { source: source.into(), tables, glanced, shape, checked_places: vec![place].into() };
        lookout.look(&mut tx, part).await?;
        if is_own(part, source) {
            check_key(&mut tx, part).await?;
        }
        tx.commit().await.map(|()| Some(lookout))
    }

    async fn look(&self, tx: &mut Tx, part: &Part) -> Result<()> {
        let now = of_source(tx, part, &self.tables).await?;
        difference(part, &self.source, &now).map_or(Ok(()), |difference| Err(refusal(part, &self.source, &difference)))
    }

    /// To be called once the transaction has used the tables, as it then keeps them from changing.
    pub async fn check(&self, tx: &mut Tx, part: &Part) -> Result<()> {
        let Glance { place, shape } = Glance::at(tx, &self.glanced).await?;
        if shape != self.shape {
            return Err(Kind::Outdated.error("a table was altered during the run, and is looked at again"));
        }
        let checked = || self.checked_places.lock().unwrap_or_else(PoisonError::into_inner);
        if !checked().contains(&place) {
            self.look(tx, part).await?;
            let mut checked = checked();
            checked.truncate(MOST_PLACES);
            checked.insert(0, place);
        }
        Ok(())
    }
}
