//! The spec of a job over many tables, and how it is narrowed to one source or one part.

use super::mistake::{Checked, require};
use super::{AtKey, Mistake, Spec, Work, Write};
use crate::fleet::{self, Fleet, MAX_PARTS, Pattern, Site, Tables};
use crate::job::{self, Job};
use stride_base::{Engine, Error, Result};
use stride_template::{Mark, PartNames, Template, parse_name};

impl Job {
    pub(super) fn tables_query(&self) -> Option<&String> {
        if let Some(job::Tables::Query { sql }) = &self.tables { Some(sql) } else { None }
    }

    fn marks(&self) -> Vec<Mark> {
        let written = self.write.as_ref().and_then(|write| write.table.as_ref());
        let texts = self
            .sql
            .iter()
            .chain(&self.read)
            .chain(&self.filter)
            .chain(&self.verify)
            .chain(&*self.shares_key_with)
            .chain(&*self.children)
            .chain(written);
        texts.filter(|text| text.contains('{')).flat_map(|text| Mark::all_in(text)).collect()
    }
}

fn patterns(names: &[String]) -> Result<Vec<Pattern>> {
    let patterns = names.iter().map(|name| Pattern::parse(name)).collect::<Result<Vec<_>>>()?;
    names.iter().try_for_each(|name| parse_name(&name.replace("..", "_")).map(drop))?;
    match patterns.iter().map(Pattern::count).fold(0, u64::saturating_add) {
        0 => Err(Error::usage("`tables` is empty", "list at least one")),
        count if count > MAX_PARTS => Err(fleet::too_many_parts()),
        _ => Ok(patterns),
    }
}

/// The job's fleet, if it has one. A job with one table has a fleet of one if its SQL says `{table}`.
pub(super) fn of(job: &Job) -> Checked<Option<Fleet>> {
    if job.undoing.is_some() {
        return Ok(Some(Fleet { sources: job.sources.to_vec(), tables: Tables::Listed(Vec::new()) }));
    }
    let marks = job.marks();
    if job.sources.is_empty() && job.tables.is_none() && (marks.is_empty() || job.table.is_none()) {
        return Ok(None);
    }
    let has_one_key = job.sources.is_empty() || job.source.is_none();
    require(has_one_key, "sources", "the job has both `source` and `sources`", "remove one")?;
    let tables = match (&job.table, &job.tables) {
        (Some(table), None) => parse_name(table).map(|_| Tables::Listed(vec![Pattern::plain(table)])).at("table")?,
        (None, Some(job::Tables::Listed(names))) => Tables::Listed(patterns(names).at("tables")?),
        (None, Some(job::Tables::Query { sql })) => Tables::Query(sql.clone()),
        (Some(_), _) => return Err(Mistake("tables", Error::usage("the job has `table` and `tables`", "remove one"))),
        (None, None) => {
            return Err(Mistake("sources", Error::usage("`sources` needs a table", "add `table` or `tables`")));
        }
    };
    let has_digits = matches!(&tables, Tables::Listed(patterns) if patterns.iter().all(Pattern::has_range));
    require(
        has_digits || !marks.contains(&Mark::Digits),
        "tables",
        "{n} stands for the digits of a range, and not every table's name has one",
        "write each name with a range, as in \"orders_{7..7}\"",
    )?;
    Ok(Some(Fleet { sources: job.sources.iter().chain(&job.source).cloned().collect(), tables }))
}

impl Work {
    fn write_mut(&mut self) -> Option<&mut Write> {
        match self {
            Self::Copy(copy) => Some(&mut copy.write),
            Self::Call(call) => call.write.as_mut(),
            _ => None,
        }
    }

    fn piece_sql_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Sql(sql) => sql.statements.iter_mut().collect(),
            Self::Copy(copy) => vec![&mut copy.read.sql],
            Self::Call(call) => call.read.iter_mut().map(|read| &mut read.sql).collect(),
            Self::Undo(_) | Self::Removal(_) | Self::Restore(_) | Self::Unusable(_) => Vec::new(),
        }
    }
}

/// Whether the statement names the same tables for every part.
fn is_fixed(sql: &str, engine: Engine) -> Result<bool> {
    let [one, other] = PartNames::SAMPLES.map(|names| Template::parse(&names.fill(sql, engine)?, engine));
    let one = one?;
    // The part's name may tell its rows from the others'.
    let is_told_apart = !one.has_chunk() && one.params().any(|name| name == "part.table");
    Ok(!is_told_apart && one.tables() == other?.tables())
}

impl Spec {
    /// Its table or tables, as the file has them.
    pub fn shown_tables(&self) -> Option<String> {
        match &self.job.tables {
            Some(job::Tables::Listed(names)) => Some(fleet::some_of(names)),
            Some(job::Tables::Query { .. }) => Some("(from a query)".into()),
            None => self.job.table.clone(),
        }
    }

    /// The source that all the parts write to, where the job names one.
    pub fn shared_write_source(&self) -> Option<&str> {
        self.job.write.as_ref()?.source.as_deref()
    }

    /// Whether the parts of each source have a ledger there.
    pub fn has_ledger_on_each_source(&self) -> bool {
        self.fleet.is_some() && self.ledger_source.is_some() && self.shared_write_source().is_none()
    }

    /// The source that holds the ledger for the parts of one, or else for the steps.
    pub fn ledger_source_of<'a>(&'a self, source: Option<&'a str>) -> Option<&'a str> {
        source.filter(|_| self.has_ledger_on_each_source()).or(self.ledger_source.as_deref())
    }

    /// Those of all its ledgers. None is the store.
    pub fn ledger_sources(&self) -> Vec<Option<&str>> {
        match self.has_ledger_on_each_source() {
            true => self.own_sources().iter().map(|source| Some(source.as_str())).collect(),
            false => vec![self.ledger_source.as_deref()],
        }
    }

    /// Whether the chunks of a source's parts count towards the `max_chunks` of the source that is `limited`.
    pub fn uses_from(&self, source: Option<&str>, limited: &str) -> bool {
        match source {
            Some(source) => source == limited || self.shared_write_source().or(self.archive_source()) == Some(limited),
            None => [self.source.as_deref(), self.second_source()].contains(&Some(limited)),
        }
    }

    /// A fleet's spec for one of its sources, and without the steps.
    pub fn on_source(&self, source: &str) -> Self {
        let mut spec = Self { source: Some(source.into()), before: None, after: None, ..self.clone() };
        spec.ledger_source = self.ledger_source_of(Some(source)).map(Into::into);
        if let Some(write) = spec.work.write_mut().filter(|_| self.shared_write_source().is_none()) {
            write.source = source.into();
        }
        spec
    }

    /// A fleet's spec for one part: that of a job with one table.
    pub fn at(&self, site: &Site) -> Result<Self> {
        let (mut spec, names) = (Self { fleet: None, ..self.on_source(&site.source) }, site.names());
        for sql in spec.work.piece_sql_mut() {
            *sql = names.fill(sql, site.engine)?;
        }
        if let Some(rows) = &mut spec.rows {
            rows.table = names.fill_name(&rows.table);
            for sql in rows.filter.iter_mut().chain(&mut rows.verify) {
                *sql = names.fill(sql, site.engine)?;
            }
            rows.shares_key_with.iter_mut().for_each(|name| *name = names.fill_name(name));
        }
        if let Some(write) = spec.work.write_mut() {
            // Another database has a namesake wherever its own URL leads.
            let is_bare = write.table == "{table}" && write.source != site.source && !site.is_qualified;
            write.table = if is_bare { Engine::Postgres.quote(&site.table) } else { names.fill_name(&write.table) };
        }
        spec.place_moves(Some(site)).map(|()| spec)
    }

    /// Refuses SQL that would do one table once for each part.
    pub(super) fn check_names_parts(&self, engine: Engine) -> Checked {
        if !self.fleet.as_ref().is_some_and(|fleet| fleet.has_many_tables()) {
            return Ok(());
        }
        for (key, sql) in self.work.piece_sql() {
            require(
                !is_fixed(sql, engine).at(key)?,
                key,
                "the SQL names one fixed table, and would do it once for each part",
                "write {table} for the part's table; {schema} and {n} name those beside it",
            )?;
        }
        Ok(())
    }
}
