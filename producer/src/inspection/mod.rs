//! What the checks find in a job, tied to the lines of the file.

mod cuts;
mod groups;

pub(crate) use cuts::key_lists;
pub use cuts::{Cut, outline};
pub use groups::grouped;

use crate::control::Request;
use crate::cut::Cutter;
use crate::{listing, rivals};
use std::collections::BTreeSet;
use std::sync::Arc;
use stride_base::{Error, Kind, Result, time};
use stride_db::Memory;
use stride_effect::{Sources, inspect};
use stride_model::fleet::some_of;
use stride_model::part::Part;
use stride_model::range::{AFTER, BEFORE};
use stride_model::run::Run;
use stride_model::spec::{Mistake, Spec};
use stride_process::{Node, say};

/// A run that is in no store, and the keys that it is kept to.
pub struct Draft<'a> {
    pub node: &'a Node,
    pub run: &'a Run,
    pub listed: Option<&'a [String]>,
}

/// The run that a request would start, with the window that it would get.
pub async fn would_start(node: &Node, name: &str, spec: &Arc<Spec>, request: &Request) -> Result<Run> {
    // A run's window ends on the next whole second.
    let mut run = request.draft(name, spec, time::now() + if spec.timing.has_windows { 999 } else { 0 })?;
    node.config.check_complete(name, &run.spec)?;
    if run.spec.timing.has_windows {
        let mark = rivals::next_since(node, &run, node.store.exists().await?).await?;
        run.since = request.first_since(&run, Some(mark).filter(|mark| *mark > 0))?.unwrap_or(mark);
    }
    Ok(run)
}

impl Draft<'_> {
    /// Fails for a mistake or a service out of reach, and returns what is only worth a warning. An error in the SQL
    /// itself is left for the run to report.
    pub async fn preflight(&self) -> Result<Vec<Error>> {
        match self.hazards().await {
            Err(error) if inspect::is_left_to_before(self.run, &error) => Ok(Vec::new()),
            Err(error) if matches!(error.kind, Kind::Usage | Kind::Missing | Kind::Unreachable) => Err(error),
            found => Ok(found.unwrap_or_default()),
        }
    }

    fn locate(&self, Mistake(key, error): Mistake) -> Error {
        if error.kind == Kind::Unreachable || error.location.is_some() {
            error
        } else {
            self.node.config.locate(error, &["jobs", &self.run.name, key])
        }
    }

    fn sources(&self) -> Sources {
        self.node.sources.with_memory(&Memory::default())
    }

    /// Its parts, and what keeps any source from being listed.
    pub async fn parts(&self) -> Result<(Vec<Part>, Vec<Error>)> {
        let listed = listing::of_draft(self.node, self.run).await;
        let (parts, unreached) = listed.map_err(|error| self.locate(Mistake("tables", error)))?;
        let having: BTreeSet<_> = parts.iter().filter_map(|part| part.spec.source.as_ref()).collect();
        let bare: Vec<_> = self.run.fleet_sources().filter(|source| !having.contains(source)).collect();
        if !bare.is_empty() && unreached.is_empty() && self.run.only_parts.is_empty() {
            say!("note: job {}: none of its tables is on {}", self.run.name, some_of(&bare));
        }
        Ok((parts, unreached.into_iter().map(|(_, error)| error).collect()))
    }

    /// Surveys a part's table.
    pub async fn cutter(&self, part: &Part) -> Result<Cutter> {
        Cutter::new(&self.sources(), part, self.listed).await.map_err(|error| match error.kind {
            Kind::Data if self.listed.is_some() => {
                Error::usage(format!("a listed key: {}", error.message), "give values of the job's key")
            }
            _ => self.locate(Mistake("table", error)),
        })
    }

    /// Fails for what the leader would refuse, and returns what does not stop the part from starting.
    pub async fn hazards_of(&self, part: &Part) -> Result<Vec<Error>> {
        let sources = self.sources();
        let own_key = |key| match part.number {
            BEFORE => "before",
            AFTER => "after",
            _ => key,
        };
        let locate = |Mistake(key, error)| self.locate(Mistake(own_key(key), error));
        inspect::inspect(&sources, part).await.map_err(locate)?;
        // These two can be refused only once the table has been surveyed. A file of keys was tried when it was read.
        let has_bounds = part.spec.work.piece_sql().any(|(_, sql)| sql.to_lowercase().contains("bounds"));
        if part.spec.rows.is_some() && self.listed.map_or(has_bounds, |keys| keys.len() == 1) {
            self.cutter(part).await?;
        }
        Ok(inspect::hazards(&sources, part).await.into_iter().map(locate).collect())
    }

    /// Those of a fleet's steps, which no part of it has.
    pub async fn hazards_of_steps(&self) -> Result<Vec<Error>> {
        let (run, spec, mut hazards) = (Arc::new(self.run.clone()), &self.run.spec, Vec::new());
        if spec.fleet.is_some() && spec.before.is_some() {
            hazards.extend(self.hazards_of(&Part::of(run.clone(), BEFORE)).await?);
        }
        if spec.fleet.is_some() && spec.after.is_some() {
            let found = self.hazards_of(&Part::of(run, AFTER)).await?;
            hazards.extend(found.into_iter().filter(|hazard| !inspect::is_left_to_before(self.run, hazard)));
        }
        Ok(hazards)
    }

    /// Fails if no part could start, and returns what does not stop the run from starting. A fleet is looked at only
    /// up to its first sound part.
    pub async fn hazards(&self) -> Result<Vec<Error>> {
        let (parts, mut hazards) = self.parts().await?;
        let mut faults = Vec::new();
        for part in &parts {
            match self.hazards_of(part).await {
                Ok(own) => {
                    hazards.extend(grouped(faults, parts.len()).into_iter().chain(own));
                    return Ok([hazards, self.hazards_of_steps().await?].concat());
                }
                Err(fault) => faults.push((part, fault)),
            }
        }
        match grouped(faults, parts.len()).into_iter().next() {
            Some(fault) if hazards.is_empty() => Err(fault),
            _ if parts.is_empty() && !hazards.is_empty() => Err(hazards.swap_remove(0)),
            fault => Ok(hazards.into_iter().chain(fault).collect()),
        }
    }
}
