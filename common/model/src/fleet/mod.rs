//! A fleet: the many tables, in one source or in many, that one run covers. Each is a part.

mod pattern;
mod selection;

pub use pattern::{Name, Pattern};
pub use selection::PartFilter;

use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use stride_base::{Engine, Error, Result};
use stride_template::PartNames;

/// The most parts in a run.
pub const MAX_PARTS: u64 = 200_000;
const NAMES_SHOWN: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    /// The first is where `before` and `after` run.
    pub sources: Vec<String>,
    pub tables: Tables,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tables {
    Listed(Vec<Pattern>),
    /// What this returns on each source.
    Query(String),
}

/// Where a part's table is, as the catalogue spells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub source: String,
    pub engine: Engine,
    pub schema: String,
    pub table: String,
    /// Whether the job or its query gave the schema.
    pub is_qualified: bool,
    /// Its place among the job's names, and the digits of that name's last range.
    pub entry: Option<(usize, String)>,
    /// Given where the table is an undo record: the table beside it that it is the record of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded: Option<String>,
}

/// A table by its schema and its name.
pub type TableId = (String, String);

/// How a part stands to a table that is not its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tie {
    /// Its rows are that table's too, as a partition's or a view's are.
    Inside,
    Writes,
    /// The bounds of its keys pick rows there.
    Bounds,
    /// Its keys pick its children there, by no foreign key.
    Children,
}

/// The tables that one source has.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub source: String,
    /// The same for two sources that were found to be one server, and on PostgreSQL one database.
    pub place: String,
    pub sites: Vec<Site>,
    /// Each with the position of its site. They are not stored.
    pub ties: Vec<(usize, Tie, TableId)>,
}

/// How far a run has come with one of its fleet's sources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceState {
    /// That of its listing, once it has one.
    pub place: Option<String>,
    /// The numbers of its parts.
    pub parts: std::ops::Range<i64>,
    /// The epoch at which its parts were last checked, and its gate opened.
    pub opened: i64,
    /// Why a limit holds it, or that it does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
    /// What keeps the leader from moving it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// What has failed all its parts, until a retry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Site {
    /// As the job or its query gave it.
    pub fn name(&self) -> String {
        let table = self.recorded.as_ref().unwrap_or(&self.table);
        if self.is_qualified { format!("{}.{table}", self.schema) } else { table.clone() }
    }

    pub fn names(&self) -> PartNames<'_> {
        let digits = self.entry.as_ref().map_or("", |(_, digits)| digits);
        PartNames { schema: &self.schema, table: &self.table, digits }
    }
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.source, self.name())
    }
}

/// The first few, and how many more there are.
pub fn some_of<T: std::fmt::Display>(all: &[T]) -> String {
    let first = stride_base::list_of(all.iter().take(NAMES_SHOWN));
    if all.len() > NAMES_SHOWN { format!("{first}, and {} more", all.len() - NAMES_SHOWN) } else { first }
}

fn named_twice(one: &Site, other: &Site) -> Error {
    let help = "list each table once, and give each source a database of its own";
    let what = if one.to_string() == other.to_string() {
        format!("{one} is listed twice")
    } else {
        format!("{one} and {other} are one table")
    };
    Error::usage(format!("{what}, so its rows would be done twice"), help)
}

pub fn too_many_parts() -> Error {
    Error::usage(format!("a run has at most {MAX_PARTS} parts"), "divide the sources or the tables among several jobs")
}

/// Refuses a table that is there twice.
pub fn check_distinct<'a>(placed: impl IntoIterator<Item = (&'a str, &'a Site)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (place, site) in placed {
        if let Some(other) = seen.insert((place, &site.schema, &site.table), site) {
            return Err(named_twice(other, site));
        }
    }
    Ok(())
}

/// Refuses parts that reach each other's rows, on one source or on several that are one server.
fn check_apart(listings: &[Listing]) -> Result<()> {
    let placed = listings.iter().flat_map(|listing| listing.sites.iter().map(|site| (&listing.place, site)));
    let parts: HashMap<_, _> = placed.map(|(place, site)| ((place, &site.schema, &site.table), site)).collect();
    let mut bounded = HashMap::new();
    for Listing { place, sites, ties, .. } in listings {
        for (at, tie, (schema, table)) in ties {
            let (site, id) = (&sites[*at], (place, schema, table));
            let (message, help) = match (tie, parts.get(&id).filter(|other| **other != site)) {
                (Tie::Inside, Some(other)) => (
                    format!("the rows of {site} are those of {other} too, and would be done twice"),
                    "list only one of them",
                ),
                (Tie::Writes, Some(other)) => (
                    format!("{other} is one of the job's parts, and other parts write to it"),
                    "leave it out of the job; or write {table} for each part's own",
                ),
                // Two parts may have the same keys.
                (Tie::Bounds, _) if let Some(other) = bounded.insert(id, site).filter(|other| *other != site) => (
                    format!("{{bounds:…}} would do {table:?} once for each part, as for {other} and {site}"),
                    "name each part's own, with {schema} and {n}",
                ),
                (Tie::Children, _) if let Some(other) = bounded.insert(id, site).filter(|other| *other != site) => (
                    format!(
                        "{other} and {site} may have the same keys, so a row of {table:?} could be a child of either"
                    ),
                    "name each part's own, with {schema} and {n}",
                ),
                _ => continue,
            };
            return Err(Error::usage(message, help));
        }
    }
    Ok(())
}

impl Fleet {
    /// Empty for a query.
    pub fn names(&self) -> Vec<Name> {
        match &self.tables {
            Tables::Listed(patterns) => patterns.iter().flat_map(Pattern::names).collect(),
            Tables::Query(_) => Vec::new(),
        }
    }

    /// Whether a source may have several of its tables.
    pub fn has_many_tables(&self) -> bool {
        !matches!(&self.tables, Tables::Listed(patterns) if patterns.iter().map(Pattern::count).sum::<u64>() == 1)
    }

    /// Refuses what some sources were found to have. `is_whole` says that no other is still to be listed.
    pub fn judge(&self, listings: &[Listing], filter: &PartFilter, is_whole: bool) -> Result<()> {
        let sites = || listings.iter().flat_map(|listing| &listing.sites);
        if sites().count() as u64 > MAX_PARTS {
            return Err(too_many_parts());
        }
        check_distinct(listings.iter().flat_map(|listing| listing.sites.iter().map(|site| (&*listing.place, site))))?;
        check_apart(listings)?;
        if !is_whole {
            return Ok(());
        }
        if !filter.is_empty() {
            return filter.check_found(sites());
        }
        let found: HashSet<_> = sites().filter_map(|site| Some(site.entry.as_ref()?.0)).collect();
        let names = self.names().into_iter().enumerate();
        let missing: Vec<_> = names.filter(|(at, _)| !found.contains(at)).map(|(_, name)| name.text).collect();
        if !missing.is_empty() {
            let help = "check the name and its schema, the sources' URLs, and that the account may see it";
            return Err(stride_base::Kind::Missing.error(format!("no source has {}", some_of(&missing))).help(help));
        }
        match sites().next() {
            Some(_) => Ok(()),
            None => Err(Error::usage("the query in `tables` finds no table on any source", "try it in their client")),
        }
    }
}
