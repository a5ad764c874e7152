//! Finds the tables that a fleet has on one source.

use crate::Sources;
use std::collections::BTreeSet;
use std::sync::Arc;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Row, Tx};
use stride_model::fleet::{self, Fleet, Listing, MAX_PARTS, Site, TableId, Tables, Tie};
use stride_model::part::Part;
use stride_model::run::Run;
use stride_model::spec::{Archive, Spec};
use stride_table::{Inventory, Relation, Scope, Selection};
use stride_template::{Template, parse_name};

const MOST_QUERY_BYTES: usize = 64 << 20;

/// A table that the job or its query names.
struct Wanted {
    schema: Option<String>,
    table: String,
    /// None for one from a query, which is taken exactly, and must exist.
    entry: Option<(usize, String)>,
}

fn split(mut parts: Vec<String>) -> (Option<String>, String) {
    let table = parts.pop().unwrap_or_default();
    (parts.pop(), table)
}

async fn queried(tx: &mut Tx, part: &Part, sql: &str) -> Result<Vec<Wanted>> {
    let scope = Scope::with_layout(tx, part, None).await?;
    let template = scope.template(tx, sql).await?;
    let rows = tx.fetch_within(scope.render(tx, &template, Selection::Nothing)?, MOST_QUERY_BYTES).await?;
    if rows.len() as u64 > MAX_PARTS {
        return Err(fleet::too_many_parts());
    }
    let wrong = || {
        let help = "let each row be (table) or (schema, table), with no NULL or empty name";
        Error::usage("the query in `tables` returns a row that names no table", help)
    };
    let mut wanted = Vec::new();
    for row in rows.iter() {
        let (count, mut row) = (row.values().len(), Row::from(row));
        let names = (0..count).map(|_| Ok(row.maybe_text()?.filter(|name| !name.is_empty() && !name.contains('\0'))));
        let names = names.collect::<Result<Option<Vec<_>>>>()?.filter(|names| (1..=2).contains(&names.len()));
        let (schema, table) = split(names.ok_or_else(wrong)?);
        wanted.push(Wanted { schema, table, entry: None });
    }
    Ok(wanted)
}

async fn wanted(tx: &mut Tx, part: &Part, fleet: &Fleet) -> Result<Vec<Wanted>> {
    if let Tables::Query(sql) = &fleet.tables {
        return queried(tx, part, sql).await;
    }
    let read = |(at, name): (usize, fleet::Name)| {
        let (schema, table) = split(parse_name(&name.text)?);
        Ok(Wanted { schema, table, entry: Some((at, name.digits)) })
    };
    fleet.names().into_iter().enumerate().map(read).collect()
}

/// MySQL lists only the tables that the account has a right on. It says that one does not exist only to an account
/// that has a right on its whole schema.
async fn check_none_hidden(tx: &mut Tx, inventory: &Inventory, unfound: &[Wanted]) -> Result<()> {
    let mut unasked = inventory.schemas();
    unasked.insert(&inventory.own_schema);
    for Wanted { schema, table, .. } in unfound {
        let schema = schema.as_deref().unwrap_or(&inventory.own_schema);
        if !unasked.remove(schema) {
            continue;
        }
        let [schema, table] = [schema, table].map(|name| Engine::MySql.quote(name));
        tx.mark("hidden").await?;
        match tx.script(&format!("SELECT 1 FROM {schema}.{table} LIMIT 0")).await {
            Err(error) if error.kind == Kind::Denied => {
                let message = format!("the account may not see whether there is a table {schema}.{table}");
                return Err(Error::usage(
                    message,
                    format!("GRANT SELECT ON {schema}.*; or list the tables with a query"),
                ));
            }
            Err(error) if error.kind != Kind::Missing => return Err(error),
            _ => tx.undo("hidden").await?,
        }
    }
    Ok(())
}

/// The table that a statement finds under a name.
fn resolved(inventory: &Inventory, name: Vec<String>) -> TableId {
    let (schema, table) = split(name);
    match inventory.find(schema.as_deref(), &table) {
        Some(entry) => (entry.schema.clone(), entry.name.clone()),
        None => (schema.unwrap_or_else(|| inventory.own_schema.clone()), table),
    }
}

/// The tables that hold a table's rows too: those that it is a partition or a view of, and theirs in turn.
async fn holders(tx: &mut Tx, inventory: &Inventory, own: &TableId) -> Result<Vec<TableId>> {
    let (mut all, mut next) = (vec![own.clone()], 0);
    while let Some((schema, table)) = all.get(next).cloned() {
        let mut holders = inventory.parents(&all[next]).to_vec();
        if inventory.find(Some(&schema), &table).is_none_or(|entry| entry.is_view) {
            let view = Relation::find(tx, &[schema, table]).await?.filter(|found| found.is_view);
            // A definition that cannot be read shows no table.
            let read = view.and_then(|view| Template::parse(&view.definition?, tx.engine()).ok());
            holders.extend(read.iter().flat_map(Template::tables).map(|table| resolved(inventory, table.parts)));
        }
        holders.retain(|holder| !all.contains(holder));
        all.extend(holders);
        next += 1;
    }
    Ok(all.split_off(1))
}

/// The tables in its own source that a part's work changes.
fn written(spec: &Spec, site: &Site) -> Result<Vec<Vec<String>>> {
    let mut names = Vec::new();
    for sql in spec.work.statements() {
        names.extend(Template::parse(sql, site.engine)?.changes().into_iter().map(|change| change.table.parts));
    }
    names.extend(
        spec.work
            .write()
            .filter(|write| write.source == site.source)
            .map(|write| parse_name(&write.table))
            .transpose()?,
    );
    Ok(names)
}

/// The tables whose rows only the bounds of the part's keys pick.
async fn bounded(tx: &mut Tx, spec: &Spec) -> Result<Vec<Vec<String>>> {
    let mut names = Vec::new();
    for (_, sql) in spec.work.piece_sql() {
        let template = Template::parse(sql, tx.engine())?;
        // The part's name may tell its rows from the others'.
        if template.is_held_by_chunk() || template.params().any(|name| name == "part.table") {
            continue;
        }
        for column in template.bounded_columns() {
            names.extend(match &*column.tables {
                [only] => Some(only.parts.clone()),
                _ => crate::inspect::table_of(tx, &column)
                    .await?
                    .map(|table| vec![table.relation.schema, table.relation.name]),
            });
        }
    }
    Ok(names)
}

/// The tables that a part's listed children and its archive are, and how it stands to each.
fn moved_with(spec: &Spec, site: &Site, inventory: &Inventory) -> Result<Vec<(Tie, TableId)>> {
    let beside = |name: &[String]| {
        let (schema, table) = split(name.into());
        inventory
            .find(Some(schema.as_ref().unwrap_or(&site.schema)), &table)
            .map(|found| (found.schema.clone(), found.name.clone()))
    };
    let mut ties = Vec::new();
    for entry in spec.work.children().iter().flat_map(|children| &children.listed) {
        let name = entry.names()?.0;
        match (beside(&name), beside(&name[..name.len() - 1])) {
            (Some(child), _) => ties.push((Tie::Writes, child)),
            (None, Some(child)) => ties.extend([(Tie::Writes, child.clone()), (Tie::Children, child)]),
            (None, None) => {}
        }
    }
    if let Some(Archive::Tables(tables)) =
        spec.work.archive().filter(|archive| archive.source().is_none_or(|source| source == site.source))
    {
        ties.extend(
            beside(&tables.name_for(&site.source, Some(&site.schema), &site.table, true))
                .map(|archive| (Tie::Writes, archive)),
        );
    }
    Ok(ties)
}

async fn ties(tx: &mut Tx, run: &Run, inventory: &Inventory, sites: &[Site]) -> Result<Vec<(usize, Tie, TableId)>> {
    let (has_bounds, mut ties) =
        (run.spec.work.piece_sql().any(|(_, sql)| sql.to_lowercase().contains("bounds")), Vec::new());
    for (at, site) in sites.iter().enumerate() {
        let own = (site.schema.clone(), site.table.clone());
        let inside = holders(tx, inventory, &own).await?;
        // A table that is fixed is another's for one of any two parts.
        let written = if at < 2 { written(&run.spec.at(site)?, site)? } else { Vec::new() };
        for table in written.into_iter().map(|name| resolved(inventory, name)).filter(|table| *table != own) {
            ties.extend(
                holders(tx, inventory, &table).await?.into_iter().chain([table]).map(|table| (at, Tie::Writes, table)),
            );
        }
        let bounded = if has_bounds { bounded(tx, &run.spec.at(site)?).await? } else { Vec::new() };
        ties.extend(bounded.into_iter().map(|name| (at, Tie::Bounds, resolved(inventory, name))));
        if run.spec.work.moves_rows() {
            ties.extend(
                moved_with(&run.spec.at(site)?, site, inventory)?.into_iter().map(|(tie, table)| (at, tie, table)),
            );
        }
        ties.extend(inside.into_iter().map(|table| (at, Tie::Inside, table)));
    }
    Ok(ties)
}

/// Where the parts of several sources write to this one, the table that they write must be no part itself.
fn check_not_written_by_others(run: &Run, inventory: &Inventory, sites: &[Site]) -> Result<()> {
    let is_written =
        |site: &&Site| run.spec.shared_write_source() == Some(&site.source) && run.spec.own_sources().len() > 1;
    let Some(first) = sites.first().filter(is_written) else { return Ok(()) };
    let written: Vec<_> =
        written(&run.spec.at(first)?, first)?.into_iter().map(|name| resolved(inventory, name)).collect();
    match sites.iter().find(|site| written.contains(&(site.schema.clone(), site.table.clone()))) {
        Some(site) => Err(Error::usage(
            format!("{site} is one of the job's parts, and other parts write to it"),
            "leave it out of the job",
        )),
        None => Ok(()),
    }
}

/// The run's parts on one source of its fleet. A name from a query is there even if its table is not.
pub async fn list(sources: &Sources, run: &Arc<Run>, source: &str) -> Result<Listing> {
    let fleet = run.spec.fleet.as_ref().ok_or_else(|| Kind::Failed.error("the job has one table"))?;
    let part = Part::on_source(run.clone(), source);
    let mut tx = sources.named(source)?.begin(part.reading()).await?;
    let (wanted, engine) = (wanted(&mut tx, &part, fleet).await?, tx.engine());
    let schemas: BTreeSet<_> = wanted.iter().filter_map(|wanted| wanted.schema.clone()).collect();
    let (inventory, mut sites, mut unfound) = (Inventory::take(&mut tx, schemas).await?, Vec::new(), Vec::new());
    for wanted in wanted {
        let (schema, table) = match (inventory.find(wanted.schema.as_deref(), &wanted.table), &wanted.entry) {
            (Some(found), Some(_)) => (found.schema.clone(), found.name.clone()),
            (None, Some(_)) => {
                unfound.push(wanted);
                continue;
            }
            (found, None) => {
                let own = found.map_or(&inventory.own_schema, |found| &found.schema);
                (wanted.schema.clone().unwrap_or_else(|| own.clone()), wanted.table)
            }
        };
        let (is_qualified, entry) = (wanted.schema.is_some(), wanted.entry);
        sites.push(Site { source: source.into(), engine, schema, table, is_qualified, entry, recorded: None });
    }
    if engine == Engine::MySql {
        check_none_hidden(&mut tx, &inventory, &unfound).await?;
    }
    sites.retain(|site| run.only_parts.picks(site));
    check_not_written_by_others(run, &inventory, &sites)?;
    let ties = ties(&mut tx, run, &inventory, &sites).await?;
    tx.rollback().await;
    Ok(Listing { source: source.into(), place: inventory.place, sites, ties })
}
