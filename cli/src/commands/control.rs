//! `apply`, `pause`, `resume` and `cancel`.

use super::show;
use crate::arguments::{Consent, Format};
use crate::consent::control;
use crate::output::{self, line};
use stride_base::{Error, Result};
use stride_config::Config;
use stride_model::run::RunId;
use stride_process::Node;

pub async fn apply(config: Config, prune: bool, dry_run: bool, format: Format, consent: Consent) -> Result<()> {
    let node = if dry_run { Node::look(config).await? } else { Node::open(config).await? };
    let changes = consent.give(&node, async |control| control.apply(prune, dry_run).await).await?;
    if format.json {
        let changes = changes.iter().map(|(job, change)| serde_json::json!({ "job": job, "change": change }));
        return output::json(&changes.collect::<Vec<_>>());
    }
    output::table(["JOB", "CHANGE"], changes.into_iter().map(|(job, change)| [job, change.to_string()]));
    if dry_run {
        line("dry run: nothing was stored");
    }
    Ok(())
}

/// Pauses a run or, given a name, a job's schedule.
pub async fn pause(node: &Node, target: &str, format: Format) -> Result<()> {
    let Ok(id) = target.parse().map(RunId) else { return switch_job(node, target, true, format).await };
    control(node).pause(id).await?;
    show::status(node, id, format).await
}

pub async fn resume(node: &Node, target: &str, format: Format, consent: Consent) -> Result<()> {
    let Ok(id) = target.parse().map(RunId) else { return switch_job(node, target, false, format).await };
    consent.give(node, async |control| control.resume(id).await).await?;
    show::status(node, id, format).await
}

async fn switch_job(node: &Node, target: &str, paused: bool, format: Format) -> Result<()> {
    let job = control(node).switch_job(target, paused).await?;
    if format.json {
        return output::json(&job);
    }
    line(format!(
        "the schedule of {target} is {}",
        if paused { "paused, and its queue held; a run under way goes on" } else { "resumed" }
    ));
    Ok(())
}

/// Cancels a run or, given a `timer`'s name, that of a job.
pub async fn cancel(node: &Node, target: &str, timer: Option<String>, abandon: bool, format: Format) -> Result<()> {
    let run = match (timer, target.parse()) {
        (Some(name), _) => control(node).cancel_timer(target, &name).await?,
        (None, Ok(id)) => control(node).cancel(RunId(id), abandon).await?,
        (None, Err(_)) => {
            return Err(Error::usage(format!("{target:?} is no run's number"), "give one, or name a timer with --name"));
        }
    };
    show::status(node, run.id, format).await
}

pub async fn forget(node: &Node, id: RunId, format: Format) -> Result<()> {
    control(node).forget(id).await?;
    if format.json {
        return show::status(node, id, format).await;
    }
    line(format!("the undo record of run {id} is dropped"));
    Ok(())
}
