//! Storing the file's jobs.

use stride_common::Result;
use stride_common::config::Config;
use stride_common::job::Job;
use stride_common::node::Node;
use stride_common::store::Change;

/// Checks that the job's SQL is sound and has all its parameters, as far as this process knows its engine.
/// The process that stored the job may not have known it.
pub fn check_params(config: &Config, name: &str, job: &Job) -> Result<()> {
    config
        .engine_of(job)
        .map_or(Ok(()), |engine| job.check_sql(engine).and(job.check_params(engine)))
        .map_err(|mistake| config.blame(name, mistake))
}

/// A trigger passes no --param.
fn check_triggered(config: &Config, name: &str, job: &Job) -> Result<()> {
    if job.is_scheduled() { check_params(config, name, job) } else { Ok(()) }
}

async fn limit_sources(node: &Node) -> Result<()> {
    let limits: Vec<_> = node.config.sources.iter().map(|(name, source)| (name, source.max_chunks)).collect();
    node.store.limit_sources(&limits).await
}

pub async fn one(node: &Node, name: &String) -> Result<()> {
    let job = node.config.job(name)?;
    check_triggered(&node.config, name, job)?;
    node.store.apply(&[(name, job)], false).await?;
    limit_sources(node).await
}

/// Stores every job. With `prune`, jobs that are not in the file are retired.
pub async fn all(node: &Node, prune: bool, dry_run: bool) -> Result<Vec<(String, Change)>> {
    let (config, store) = (&node.config, &node.store);
    let jobs: Vec<_> = config.jobs.iter().collect();
    jobs.iter().try_for_each(|(name, job)| check_triggered(config, name, job))?;
    if dry_run && !store.exists().await? {
        return Ok(config.jobs.keys().map(|name| (name.clone(), Change::Added)).collect());
    }
    let mut changes: Vec<_> = config.jobs.keys().cloned().zip(store.apply(&jobs, dry_run).await?).collect();
    if prune {
        for stored in store.jobs().await?.into_iter().filter(|stored| !config.jobs.contains_key(&stored.name)) {
            if !dry_run {
                store.switch_job(&stored.name, |job| job.retired = true).await?;
            }
            changes.push((stored.name, Change::Retired));
        }
    }
    if !dry_run {
        limit_sources(node).await?;
        store.mark_applied(&config.hash()).await?;
    }
    Ok(changes)
}

/// A producer that restarts with an old file must not undo a later `stride apply`.
pub(crate) async fn at_start(node: &Node) -> Result<()> {
    if node.store.was_applied(&node.config.hash()).await? {
        tracing::info!("this file was applied before, so the stored jobs stay as they are");
        return Ok(());
    }
    let changes = all(node, false, false).await?;
    let changed = changes.iter().filter(|(_, change)| matches!(change, Change::Added | Change::Changed)).count();
    tracing::info!(jobs = changes.len(), changed, "applied the file");
    Ok(())
}
