//! Storing the file's jobs: by a person, by a run, and by a producer.

use crate::control::{Control, doubts};
use stride_base::{Result, time};
use stride_config::Config;
use stride_model::spec::Spec;
use stride_process::Node;
use stride_store::{Actor, Applied, Applier, Change, StoredJob, limit_fingerprint};

/// A trigger passes no --param.
fn check_triggered(config: &Config, name: &str, spec: &Spec) -> Result<()> {
    if spec.is_scheduled() { config.check_complete(name, spec) } else { Ok(()) }
}

pub(crate) fn limits(config: &Config) -> Vec<(&String, Option<i64>)> {
    config.sources.iter().map(|(name, source)| (name, source.max_chunks.map(Into::into))).collect()
}

/// Each source whose stored `max_chunks` is not the file's, with the stored one and the file's.
pub async fn differing_limits(node: &Node) -> Result<Vec<(&String, Option<i64>, Option<i64>)>> {
    let stored = node.store.source_limits().await?;
    let all = limits(&node.config).into_iter().map(|(source, limit)| (source, stored.get(source).copied(), limit));
    Ok(all.filter(|(_, stored, limit)| stored != limit).collect())
}

/// Stores the job that a command is about to run, unless the stored one has a trigger.
pub async fn for_run(node: &Node, name: &str, actor: &Actor) -> Result<()> {
    let job = node.config.job(name)?;
    check_triggered(&node.config, name, job)?;
    // A root comes last, so that it is never stored without the jobs that it starts.
    let name = name.to_owned();
    node.store.apply(&job.members().chain([(&name, job)]).collect::<Vec<_>>(), Applier::Run(actor)).await?;
    node.store.limit_sources(&limits(&node.config), Applier::Run(actor)).await?;
    for (source, stored, _) in differing_limits(node).await?.into_iter().filter(|(source, ..)| job.uses(source)) {
        let stored = limit_fingerprint(stored);
        tracing::warn!("the source {source:?} keeps its stored `max_chunks` = {stored}; `stride apply` lifts it");
    }
    Ok(())
}

async fn warn_of_past_times(node: &Node) -> Result<()> {
    for (name, spec) in &node.config.jobs {
        let Some(at) = spec.schedule(0).past_at(time::now()) else { continue };
        let stored = if node.store.exists().await? { node.store.find_job(name).await? } else { None };
        if stored.is_none_or(|stored| !stored.spec.has_at_of(spec)) {
            let at = time::rfc3339_in(at, spec.zone());
            tracing::warn!(
                "job {name:?}: its `at`, {at}, is in the past, and will never fire; `stride run` does it now"
            );
        }
    }
    Ok(())
}

pub(crate) async fn every_job(node: &Node, by: Applier<'_>) -> Result<Vec<Applied>> {
    let (config, store) = (&node.config, &node.store);
    let mut jobs: Vec<_> = config.jobs.iter().collect();
    jobs.sort_by_key(|(_, spec)| spec.flow.is_some());
    jobs.iter().try_for_each(|(name, job)| check_triggered(config, name, job))?;
    warn_of_past_times(node).await?;
    if by.is_dry() && !store.exists().await? {
        return Ok(config
            .jobs
            .iter()
            .map(|(name, spec)| Applied::of(name, Change::Added, None, spec, time::now()))
            .collect());
    }
    let mut changes = store.apply(&jobs, by).await?;
    if !by.is_dry() {
        store.limit_sources(&limits(config), by).await?;
    }
    changes.sort_by(|a, b| a.job.cmp(&b.job));
    Ok(changes)
}

impl Control<'_> {
    /// Stores every job. With `prune`, jobs that are not in the file are retired.
    pub async fn apply(&self, prune: bool, dry_run: bool) -> Result<Vec<Applied>> {
        let (config, store) = (&self.node.config, &self.node.store);
        let stored = if prune && store.exists().await? { store.jobs().await? } else { Vec::new() };
        let retired = stored.iter().filter(|job| !config.jobs.contains_key(&job.name));
        let held: Vec<_> = retired.filter_map(doubts::of_held_timers).collect();
        let (kept, lacking): (Vec<_>, Vec<_>) =
            stored.into_iter().map(|job| job.name).partition(|name| config.jobs.contains_key(name));
        doubts::raise(doubts::of_pruning(&lacking, &kept).into_iter().chain(held), self.has_consent || dry_run)?;
        if !dry_run {
            self.doubt_triggered_undos().await?;
        }
        let mut changes =
            every_job(self.node, if dry_run { Applier::DryRun } else { Applier::Person(&self.actor) }).await?;
        for name in lacking {
            if !dry_run {
                let retire = |job: &mut StoredJob| {
                    job.is_retired = true;
                    Ok(())
                };
                store.switch_job(&name, &self.actor, retire).await?;
            }
            changes.push(Applied { job: name, change: Change::Retired, differences: Vec::new(), fires: None });
        }
        Ok(changes)
    }
}
