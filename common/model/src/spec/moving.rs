//! The spec of a job that takes rows out of its table, and of a run that brings them back.

use super::mistake::{Checked, require};
use super::{AtKey, Spec, Work};
use crate::fleet::Site;
use crate::job::{self, Job};
use serde::{Deserialize, Serialize};
use stride_base::{Engine, Error, Result};
use stride_template::parse_name;

/// A restore steps over a row that the live table refuses, as when a unique value is in use again.
const SKIPPED_IN_RESTORE: u32 = 100;

/// Deletes rows with their children, which go to an archive if there is one.
#[derive(Clone, Debug)]
pub struct Removal {
    pub children: Children,
    pub archive: Option<Archive>,
}

/// Brings archived rows back. Unless the archive is of files, the job's rows are those of the archive's table.
#[derive(Clone, Debug)]
pub struct Restore {
    /// The live one.
    pub table: String,
    pub children: Children,
    pub archive: Archive,
    pub picking: Restoring,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restoring {
    /// The number of the only run whose files it takes, and that run's UUID if the store knows it.
    pub run: Option<(i64, Option<uuid::Uuid>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Children {
    pub follow_keys: bool,
    pub listed: Vec<ListedChild>,
}

/// `table`, `table.column`, or `table.column = parent.column`.
#[derive(Clone, Debug)]
pub struct ListedChild(pub String);

#[derive(Clone, Debug)]
pub enum Archive {
    Tables(ArchiveTables),
    /// A folder, or an S3 URL.
    Files(String),
}

#[derive(Clone, Debug)]
pub struct ArchiveTables {
    /// None for each part's own.
    pub source: Option<String>,
    suffix: String,
    /// Whether the job may have namesakes in other sources, and in other schemas.
    names_source: bool,
    names_schema: bool,
}

impl ListedChild {
    /// The parts of its name, and of its parent's column if it says which.
    pub fn names(&self) -> Result<(Vec<String>, Option<Vec<String>>)> {
        let Some((own, parent)) = self.0.split_once('=').filter(|(own, _)| parse_name(own).is_ok()) else {
            return Ok((parse_name(&self.0)?, None));
        };
        match (parse_name(own)?, parse_name(parent)?) {
            (own, parent) if own.len() > 1 && parent.len() > 1 => Ok((own, Some(parent))),
            _ => Err(Error::usage(format!("cannot read {:?}", self.0), "write \"table.column = parent.column\"")),
        }
    }
}

impl ArchiveTables {
    /// The name of a table's archive. `is_beside_root` says that the table is in the schema of the job's own.
    pub fn name_for(&self, source: &str, schema: Option<&str>, table: &str, is_beside_root: bool) -> Vec<String> {
        let name = format!("{table}{}", self.suffix);
        if self.source.as_deref().is_none_or(|own| own == source) {
            return schema.map(String::from).into_iter().chain([name]).collect();
        }
        let mut words: Vec<&str> = Vec::new();
        if self.names_source {
            words.push(source);
        }
        if self.names_schema || !is_beside_root {
            words.extend(schema);
        }
        words.push(&name);
        vec![words.join("_")]
    }
}

impl Archive {
    pub fn source(&self) -> Option<&str> {
        if let Self::Tables(tables) = self { tables.source.as_deref() } else { None }
    }

    fn of(job: &Job, given: &job::Archive) -> Checked<Self> {
        let job::Archive { source, suffix, files } = given.clone();
        if let Some(files) = files {
            let message = "`files` goes with neither `source` nor `suffix`";
            require(source.is_none() && suffix.is_none(), "archive", message, "archive to tables, or to files")?;
            let is_place = !files.trim().is_empty() && (!files.contains("://") || files.starts_with("s3://"));
            let help = "give a folder, or s3://bucket/prefix; the AWS_* variables say where and who";
            require(is_place && !files.contains("${"), "archive", "`files` names no place", help)?;
            return Ok(Self::Files(files));
        }
        let suffix = suffix.unwrap_or_default();
        let is_own = |source| job.source.as_ref() == Some(source) || job.sources.contains(source);
        let help = "give `archive` a `suffix`, another `source`, or `files`";
        require(
            !suffix.is_empty() || !source.as_ref().is_none_or(is_own),
            "archive",
            "the archive would be the table itself",
            help,
        )?;
        Ok(Self::Tables(ArchiveTables { source, suffix, names_source: !job.sources.is_empty(), names_schema: false }))
    }
}

fn children(job: &Job) -> Checked<Children> {
    let is_all = |entry: &&String| entry.eq_ignore_ascii_case("all");
    let listed: Vec<_> = job.children.iter().filter(|entry| !is_all(entry)).cloned().map(ListedChild).collect();
    listed.iter().try_for_each(|entry| entry.names().map(drop)).at("children")?;
    Ok(Children { follow_keys: job.children.iter().any(|entry| is_all(&entry)), listed })
}

/// The job's work, if it moves rows.
pub(super) fn work(job: &Job) -> Checked<Option<Work>> {
    let key = if job.purge { "purge" } else { "archive" };
    if !job.purge && job.archive.is_none() {
        let help = "add `purge` or `archive`, or remove it";
        return require(job.children.is_empty(), "children", "the job takes no rows for `children` to go with", help)
            .map(|()| None);
    }
    let has_other = job.action() != job::Action::default() || job.read.is_some() || job.write.is_some();
    let help = "give `purge` or `archive` alone; `where` picks the rows";
    require(!(has_other || (job.purge && job.archive.is_some())), key, "there is more than one action", help)?;
    require(job.table.is_some(), key, format!("`{key}` needs a table"), "add `table`")?;
    let help = if job.purge { "use `archive` in place of `purge`" } else { "remove it" };
    require(!job.undo, "undo", "rows that are to come back are archived, and `stride restore` brings them back", help)?;
    require(job.ledger != Some(false), "ledger", format!("`{key}` needs its ledger"), "remove `ledger = false`")?;
    require(job.shares_key_with.is_empty(), "shares_key_with", "other tables' rows go as children", "use `children`")?;
    let (children, archive) = (children(job)?, job.archive.as_ref().map(|given| Archive::of(job, given)).transpose()?);
    Ok(Some(match (job.restoring.clone(), archive) {
        (Some(picking), Some(archive)) => {
            Work::Restore(Restore { table: job.table.clone().unwrap_or_default(), children, archive, picking })
        }
        (_, archive) => Work::Removal(Removal { children, archive }),
    }))
}

impl Work {
    pub fn archive(&self) -> Option<&Archive> {
        match self {
            Self::Removal(removal) => removal.archive.as_ref(),
            Self::Restore(restore) => Some(&restore.archive),
            _ => None,
        }
    }

    pub fn restore(&self) -> Option<&Restore> {
        if let Self::Restore(restore) = self { Some(restore) } else { None }
    }

    pub fn children(&self) -> Option<&Children> {
        match self {
            Self::Removal(Removal { children, .. }) | Self::Restore(Restore { children, .. }) => Some(children),
            _ => None,
        }
    }

    /// Whether a row that it has done is gone from its table, so that no run can do it twice.
    pub fn moves_rows(&self) -> bool {
        self.children().is_some()
    }
}

impl Spec {
    /// The source that holds the table which is cut into chunks.
    pub fn table_source(&self) -> Option<&str> {
        self.work.restore().and_then(|restore| restore.archive.source()).or(self.source.as_deref())
    }

    pub fn archive_source(&self) -> Option<&str> {
        self.work.archive()?.source()
    }

    /// Gives the names their last form, once the spec is that of one table.
    pub(super) fn place_moves(&mut self, site: Option<&Site>) -> Result<()> {
        let (children, mut archive, live) = match &mut self.work {
            Work::Removal(Removal { children, archive }) => (children, archive.as_mut(), None),
            Work::Restore(Restore { children, archive, table, .. }) => (children, Some(archive), Some(table)),
            _ => return Ok(()),
        };
        if let Some(site) = site {
            children.listed.iter_mut().for_each(|entry| entry.0 = site.names().fill_name(&entry.0));
        }
        if let Some(Archive::Tables(tables)) = &mut archive {
            tables.names_schema = site.is_some_and(|site| site.is_qualified);
        }
        let (Some(live), Some(rows)) = (live, &mut self.rows) else { return Ok(()) };
        live.clone_from(&rows.table);
        if let Some(Archive::Tables(tables)) = archive {
            let mut parts = parse_name(live)?;
            let (table, source) = (parts.pop().unwrap_or_default(), self.source.as_deref().unwrap_or_default());
            let name = tables.name_for(source, parts.pop().as_deref(), &table, true);
            rows.table = name.iter().map(|part| Engine::Postgres.quote(part)).collect::<Vec<_>>().join(".");
            // `--where` is written as for the live table.
            let is_plain =
                site.is_none() && !live.contains('"') && table.chars().all(|c| c.is_alphanumeric() || c == '_');
            rows.alias.get_or_insert(if is_plain { table } else { Engine::Postgres.quote(&table) });
        }
        Ok(())
    }

    /// The spec of a run that brings back the rows that pass `filter`, under this job's limits.
    pub fn restoring(&self, filter: Option<String>, picking: Restoring) -> Result<Self> {
        let own = Job::clone(&self.job);
        match (self.work.archive(), &filter, picking.run) {
            (None, ..) => return Err(Error::usage("the job has no `archive`", "name a job that has one")),
            (Some(Archive::Files(_)), Some(_), _) => {
                return Err(Error::usage(
                    "files are restored whole, so --where cannot pick rows",
                    "--run takes one run's files",
                ));
            }
            (Some(Archive::Tables(_)), _, Some(_)) => {
                return Err(Error::usage(
                    "an archive's tables do not say which run moved a row",
                    "pick rows with --where",
                ));
            }
            _ => {}
        }
        let job = Job {
            key: if matches!(self.work.archive(), Some(Archive::Files(_))) { own.key } else { Default::default() },
            source: own.source,
            sources: own.sources,
            table: own.table,
            tables: own.tables,
            alias: own.alias,
            archive: own.archive,
            children: own.children,
            max_skipped: own.max_skipped.max(SKIPPED_IN_RESTORE),
            restoring: Some(picking),
            filter,
            ..self.job.limits_alone()
        };
        Ok(Self::compile(job)?)
    }
}
