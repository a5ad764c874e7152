//! Storing the file's jobs: by a person, by a run, and by a producer.

use crate::control::{Control, doubts};
use std::collections::BTreeMap;
use stride_base::{Result, time};
use stride_config::Config;
use stride_model::member::{Member, Role};
use stride_model::spec::Spec;
use stride_process::{Node, has_exited};
use stride_store::{Actor, Applied, Applier, Change, Defined, StoredJob, limit_fingerprint};

/// A trigger passes no --param.
fn check_triggered(config: &Config, name: &str, spec: &Spec) -> Result<()> {
    if spec.is_scheduled() { config.check_complete(name, spec) } else { Ok(()) }
}

fn limits(config: &Config) -> Vec<(&String, Option<i64>)> {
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

async fn every_job(node: &Node, by: Applier<'_>) -> Result<Vec<Applied>> {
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

/// A producer's file beside the store. It reverts no edit, but what an earlier deployment stored gives way to it.
pub struct OwnFile {
    pub member: Member,
    /// The store's, when it was last compared.
    revision: Option<i64>,
}

impl OwnFile {
    pub async fn start(node: &Node, member: Member) -> Result<Self> {
        // Otherwise the others might find that no live producer has what is about to be stored.
        node.store.beat(&member).await?;
        let is_known = node.store.has_held_file(&node.config.hash()).await?;
        let changes = match every_job(node, Applier::Producer { is_known }).await {
            Err(error) => return node.store.leave(&node.id, Role::Producer).await.and(Err(error)),
            Ok(changes) => changes,
        };
        let count = |of: &[Change]| changes.iter().filter(|applied| of.contains(&applied.change)).count();
        let (changed, kept) = (count(&[Change::Added, Change::Changed]), count(&[Change::Kept]));
        tracing::info!(jobs = changes.len(), changed, kept, "applied the file");
        let mut file = Self { member, revision: None };
        file.take_back_disowned(node).await.map(|()| file)
    }

    async fn disowned(node: &Node) -> Result<BTreeMap<String, String>> {
        let jobs = node.config.jobs.iter().filter(|(_, spec)| spec.overwrites);
        let jobs = jobs.map(|(name, spec)| (Defined::Job(name).name(), spec.fingerprint()));
        let limit = |(source, limit): (&String, _)| (Defined::Limit(source).name(), limit_fingerprint(limit));
        let own: BTreeMap<_, _> = jobs.chain(limits(&node.config).into_iter().map(limit)).collect();
        let mut stored = node.store.from_producers().await?;
        stored.retain(|name, fingerprint| own.get(name).is_some_and(|own| own != fingerprint));
        Ok(stored)
    }

    /// Stores its own definition in place of each that came from a producer's file, once every live one has another.
    pub async fn take_back_disowned(&mut self, node: &Node) -> Result<()> {
        let revision = node.store.definitions_revision().await?;
        if revision != self.revision {
            (self.member.disowned, self.revision) = (Self::disowned(node).await?, revision);
        }
        let mut by_all = self.member.disowned.clone();
        let members = if by_all.is_empty() { Vec::new() } else { node.store.members().await? };
        for other in members.iter().filter(|other| other.role == Role::Producer && other.node != node.id) {
            if node.store.is_shared() || !has_exited(&other.node) {
                by_all.retain(|name, fingerprint| other.disowned.get(name) == Some(fingerprint));
            }
        }
        if by_all.is_empty() {
            return Ok(());
        }
        let jobs = node.config.jobs.iter().filter(|(name, _)| by_all.contains_key(&Defined::Job(name).name()));
        node.store.apply(&jobs.collect::<Vec<_>>(), Applier::Rollback(&by_all)).await?;
        node.store.limit_sources(&limits(&node.config), Applier::Rollback(&by_all)).await?;
        tracing::info!(names = ?by_all.keys(), "stored this file's definitions, as no live producer has those that were there");
        self.member.disowned.retain(|name, _| !by_all.contains_key(name));
        Ok(())
    }
}
