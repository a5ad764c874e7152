//! Storing the file's jobs.

use stride_base::Result;
use stride_config::Config;
use stride_model::spec::Spec;
use stride_process::Node;
use stride_store::{Change, StoredJob};

/// A trigger passes no --param.
fn check_triggered(config: &Config, name: &str, spec: &Spec) -> Result<()> {
    if spec.is_scheduled() { config.check_complete(name, spec) } else { Ok(()) }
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
                let retire = |job: &mut StoredJob| {
                    job.is_retired = true;
                    Ok(())
                };
                store.switch_job(&stored.name, retire).await?;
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
