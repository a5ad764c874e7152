//! `pause`, `resume`, `cancel` and `undo`.

use crate::arguments::{Consent, Format, Scope};
use crate::client::{Client, Received, encoded, timer_path};
use crate::output::{self, line};
use axum::http::Method;
use serde_json::json;
use stride_base::{Error, Result};
use stride_model::run::RunId;
use stride_store::{JobView, RunView};

const NO_CONSENT: Consent = Consent { yes: false };

/// Gives a run a command, and returns once that has taken effect.
pub async fn command(
    client: &Client,
    id: RunId,
    verb: &str,
    body: serde_json::Value,
    consent: Consent,
) -> Result<Received> {
    consent.post(client, &format!("/runs/{id}/{verb}"), body).await
}

async fn show(client: &Client, id: RunId, done: Received, format: Format) -> Result<()> {
    match done.outcome() {
        "flow" => output::flow(&client.flow(id).await?, format.json),
        _ => output::run(&done.read()?, format.json),
    }
}

/// Pauses a run or, given a name, a job's schedule.
pub async fn pause(client: &Client, target: &str, scope: Scope, format: Format) -> Result<()> {
    let Ok(id) = target.parse().map(RunId) else { return switch_job(client, target, true, format).await };
    show(client, id, command(client, id, "pause", json!({ "only": scope.only }), NO_CONSENT).await?, format).await
}

pub async fn resume(client: &Client, target: &str, scope: Scope, format: Format, consent: Consent) -> Result<()> {
    let Ok(id) = target.parse().map(RunId) else { return switch_job(client, target, false, format).await };
    show(client, id, command(client, id, "resume", json!({ "only": scope.only }), consent).await?, format).await
}

async fn switch_job(client: &Client, target: &str, paused: bool, format: Format) -> Result<()> {
    let path = format!("/jobs/{}/{}", encoded(target), if paused { "pause" } else { "resume" });
    let job: JobView = client.post(&path, json!({})).await?.read()?;
    if format.json {
        return output::json(&job);
    }
    let state = if paused { "paused, and its queue held; a run under way goes on" } else { "resumed" };
    line(format!("the schedule of {target} is {state}"));
    Ok(())
}

/// Cancels a run or, given a `timer`'s name, that of a job.
pub async fn cancel(
    client: &Client,
    target: &str,
    timer: Option<String>,
    abandon: bool,
    scope: Scope,
    format: Format,
) -> Result<()> {
    match (timer, target.parse().map(RunId)) {
        (Some(name), _) => {
            let path = timer_path(target, &name);
            output::run(&client.send(Method::DELETE, &path, json!({})).await?.read()?, format.json)
        }
        (None, Ok(id)) => {
            let body = json!({ "only": scope.only, "abandon": abandon });
            show(client, id, command(client, id, "cancel", body, NO_CONSENT).await?, format).await
        }
        (None, Err(_)) => {
            Err(Error::usage(format!("{target:?} is no run's number"), "give one, or name a timer with --name"))
        }
    }
}

/// Returns the run that takes it back.
pub async fn undo(client: &Client, id: RunId, force: bool, consent: Consent) -> Result<RunId> {
    Ok(command(client, id, "undo", json!({ "force": force }), consent).await?.read::<RunView>()?.id)
}

pub async fn forget(client: &Client, id: RunId, format: Format) -> Result<()> {
    let view: RunView = command(client, id, "undo", json!({ "forget": true }), NO_CONSENT).await?.read()?;
    if format.json {
        return output::json(&view);
    }
    line(format!("the undo record of run {id} is dropped"));
    Ok(())
}
