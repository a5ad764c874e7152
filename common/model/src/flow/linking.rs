//! Finds the flows among a file's jobs, and refuses those that could not run.

use super::{Descendants, Under};
use crate::job::{Action, Job};
use crate::param::Params;
use crate::schedule::Schedule;
use crate::spec::{Mistake, Spec};
use std::collections::BTreeMap;
use stride_base::error::suggest;
use stride_base::{Error, List};

const MAX_JOBS: usize = 1_000;
const MAX_DEPTH: usize = 100;

type Jobs = BTreeMap<String, Job>;

/// A job's name, and what is wrong with it.
type Blamed = Box<(String, Mistake)>;

/// The longest path from a job to its root, which is last.
type Path = Vec<String>;

fn mistake(key: &'static str, message: impl std::fmt::Display, help: impl std::fmt::Display) -> Mistake {
    Mistake(key, Error::usage(message, help))
}

fn shown(path: &[String]) -> String {
    path.join(" needs ")
}

struct Search<'a> {
    jobs: &'a Jobs,
    paths: BTreeMap<&'a str, Path>,
    /// The jobs whose needs are being followed.
    trail: Path,
}

impl<'a> Search<'a> {
    fn fail<T>(&self, message: String, help: impl std::fmt::Display) -> Result<T, Blamed> {
        Err((self.trail.last().cloned().unwrap_or_default(), mistake("needs", message, help)).into())
    }

    fn too_deep<T>(&self) -> Result<T, Blamed> {
        self.fail(format!("its flow is over {MAX_DEPTH} jobs deep"), "join some steps, as a list of `sql` does")
    }

    fn path_of(&mut self, name: &'a str) -> Result<Path, Blamed> {
        if let Some(path) = self.paths.get(name) {
            return Ok(path.clone());
        }
        if let Some(first) = self.trail.iter().position(|job| job == name) {
            return self.fail(
                format!("there is a cycle: {} needs {name}", shown(&self.trail[first..])),
                "remove one of these",
            );
        }
        let Some(job) = self.jobs.get(name) else {
            let help = format!(
                "{}; to retire a job, take it out of each `needs` too",
                suggest(name, self.jobs.keys().map(String::as_str))
            );
            return self.fail(format!("the file has no job {name:?}: {} needs {name}", shown(&self.trail)), help);
        };
        self.trail.push(name.into());
        let mut longest = Path::new();
        for need in job.needs.iter() {
            let path = if self.trail.len() < MAX_DEPTH { self.path_of(need)? } else { self.too_deep()? };
            if longest.last().is_some_and(|root| Some(root) != path.last()) {
                let message = format!(
                    "its flow has two roots: {name} needs {}, and {name} needs {}",
                    shown(&longest),
                    shown(&path)
                );
                return self.fail(message, "let both need one root, which may have a trigger and no action");
            }
            longest = if path.len() > longest.len() { path } else { longest };
        }
        longest.insert(0, name.into());
        if longest.len() > MAX_DEPTH {
            return self.too_deep();
        }
        self.trail.pop();
        self.paths.insert(name, longest.clone());
        Ok(longest)
    }
}

impl Job {
    pub(crate) fn has_action(&self) -> bool {
        let Action { sql, command, url, handler, .. } = self.action();
        let has_code = !command.is_empty() || url.is_some() || handler.is_some();
        has_code
            || !sql.is_empty()
            || self.read.is_some()
            || self.write.is_some()
            || self.purge
            || self.archive.is_some()
    }

    /// What `[defaults]` may have given a job that only joins others.
    fn drop_table(&mut self) {
        (self.table, self.tables, self.alias, self.filter) = (None, None, None, None);
        (self.key, self.sources) = (List::default(), List::default());
        (self.undo, self.verify, self.max_rows, self.worker) = Default::default();
    }

    fn check_in_flow(&self, path: &[String], is_needed: bool) -> Result<(), Mistake> {
        let root = path.last().map_or("", String::as_str);
        for (key, is_given) in
            [("cron", !self.cron.is_empty()), ("every", self.every.is_some()), ("at", self.at.is_some())]
        {
            if is_given && path.len() > 1 {
                let message = format!("a job that has needs cannot have a trigger: {}", shown(path));
                return Err(mistake(key, message, format!("give it to the root, {root:?}")));
            }
        }
        if self.enabled == Some(false) && path.len() > 1 {
            let help = format!("put it on the root, {root:?}; or hold this job with `stride pause {}`", path[0]);
            return Err(mistake("enabled", "`enabled` switches triggers, and a job that has needs has none", help));
        }
        if self.overwrite == Some(false) {
            return Err(mistake("overwrite", "a flow's jobs are stored as one", "remove `overwrite = false`"));
        }
        if !self.has_action() && !is_needed {
            return Err(mistake("needs", "there is nothing to do, and no job needs this one", "give it an action"));
        }
        Ok(())
    }

    /// The root of a flow, with its compiled `members`.
    pub fn leading(self, root: &str, members: &[(&String, &Spec)]) -> stride_base::Result<Self> {
        let stored = |(name, spec): &(&String, &Spec)| Ok((name.to_string(), serde_json::from_str(spec.definition())?));
        let jobs = members.iter().map(stored).collect::<stride_base::Result<_>>()?;
        Ok(Self { flow: Some(Descendants { root: root.into(), jobs }), ..self })
    }
}

/// Gives each job that has needs its root's zone and parameters, and returns each root's descendants.
/// A parameter that the root only has from `defaults` does not override a job's own.
pub fn link(jobs: &mut Jobs, defaults: &Job) -> Result<BTreeMap<String, Vec<String>>, Blamed> {
    if let Some((name, job)) = jobs.iter().find(|(_, job)| job.flow.is_some() || job.under.is_some()) {
        let key = if job.flow.is_some() { "flow" } else { "under" };
        return Err((name.clone(), mistake(key, format!("a job has no key `{key}`"), "did you mean `needs`?")).into());
    }
    let mut search = Search { jobs, paths: BTreeMap::new(), trail: Path::new() };
    for name in jobs.iter().filter(|(_, job)| !job.needs.is_empty()).map(|(name, _)| name) {
        search.path_of(name)?;
    }
    let needed: std::collections::HashSet<_> = jobs.values().flat_map(|job| job.needs.iter()).collect();
    let mut flows = BTreeMap::<String, Vec<String>>::new();
    for path in search.paths.values() {
        let (name, root) = (&path[0], &path[path.len() - 1]);
        jobs[name].check_in_flow(path, needed.contains(name)).map_err(|mistake| (name.clone(), mistake))?;
        let members = flows.entry(root.clone()).or_default();
        members.extend((name != root).then(|| name.clone()));
        if members.len() >= MAX_JOBS {
            let message = format!("the flow of {root:?} has over {MAX_JOBS} jobs");
            return Err((name.clone(), mistake("needs", message, "let one job do many tables, with `tables`")).into());
        }
    }
    for (root, members) in &flows {
        let is_own = |(name, param): &(String, _)| defaults.params.get(name) != Some(param);
        let params: Params = jobs[root].params.clone().into_iter().filter(is_own).collect();
        // A mistake in the schedule is found when the root is compiled.
        let is_daily = Schedule::of(&jobs[root]).is_ok_and(|schedule| schedule.is_at_most_daily());
        let under =
            Under { root: root.clone(), timezone: jobs[root].timezone.map(|zone| zone.name().into()), is_daily };
        for name in members.iter().chain([root]) {
            let Some(job) = jobs.get_mut(name) else { continue };
            job.params.extend(params.clone());
            job.under = (name != root).then(|| under.clone());
            if !job.has_action() {
                job.drop_table();
            }
        }
    }
    Ok(flows)
}
