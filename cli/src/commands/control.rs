//! `apply`, `pause`, `resume` and `cancel`.

use super::show;
use crate::arguments::{Consent, Format, Scope};
use crate::consent::control;
use crate::output::{self, line};
use stride_base::{Error, Result};
use stride_config::Config;
use stride_model::run::RunId;
use stride_process::Node;
use stride_producer::control::Verb;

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

async fn act(node: &Node, id: RunId, verb: Verb, scope: Scope, format: Format, consent: Consent) -> Result<()> {
    match consent.give(node, async |control| control.act(id, verb, scope.only).await).await? {
        true => output::flow(&node.store.flow_view(id).await?, format.json),
        false => show::status(node, id, format).await,
    }
}

/// Pauses a run or, given a name, a job's schedule.
pub async fn pause(node: &Node, target: &str, scope: Scope, format: Format) -> Result<()> {
    let Ok(id) = target.parse().map(RunId) else { return switch_job(node, target, true, format).await };
    act(node, id, Verb::Pause, scope, format, Consent { yes: false }).await
}

pub async fn resume(node: &Node, target: &str, scope: Scope, format: Format, consent: Consent) -> Result<()> {
    let Ok(id) = target.parse().map(RunId) else { return switch_job(node, target, false, format).await };
    act(node, id, Verb::Resume, scope, format, consent).await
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
pub async fn cancel(
    node: &Node,
    target: &str,
    timer: Option<String>,
    abandon: bool,
    scope: Scope,
    format: Format,
) -> Result<()> {
    match (timer, target.parse()) {
        (Some(name), _) => show::status(node, control(node).cancel_timer(target, &name).await?.id, format).await,
        (None, Ok(id)) => act(node, RunId(id), Verb::Cancel { abandon }, scope, format, Consent { yes: false }).await,
        (None, Err(_)) => {
            Err(Error::usage(format!("{target:?} is no run's number"), "give one, or name a timer with --name"))
        }
    }
}

pub async fn forget(node: &Node, id: RunId, format: Format) -> Result<()> {
    control(node).forget(id).await?;
    if format.json {
        return show::status(node, id, format).await;
    }
    line(format!("the undo record of run {id} is dropped"));
    Ok(())
}
