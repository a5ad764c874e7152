//! A run's end, as a command prints it and exits.

use crate::arguments::Format;
use crate::client::Client;
use crate::{follow, output};
use stride_base::Result;
use stride_base::time::{self, Millis};
use stride_consumer::Handlers;
use stride_model::flow::{Graph, Node, Standing};
use stride_model::run::{RunId, State};
use stride_process::FailureLog;
use stride_store::{FlowJobView, FlowView, Precedent, RunView};

async fn note_seen(client: &Client, id: RunId) -> Result<()> {
    output::check()?;
    FailureLog::of("noting that the run is reported")
        .note(client.post(&format!("/runs/{id}/seen"), serde_json::json!({})).await);
    Ok(())
}

/// Prints a run that is at rest, and returns the exit status.
async fn of_run(client: &Client, view: &RunView, format: Format) -> Result<u8> {
    output::run(view, format.json)?;
    note_seen(client, view.id).await?;
    Ok(match view.state {
        _ if view.undone.is_some() => 1,
        State::Succeeded => 0,
        State::Paused if view.at_limit => 0,
        State::Paused if view.doubted && !view.opened => 2,
        _ => 1,
    })
}

/// Whether a job and all that descends from it have succeeded, as far as that could start.
fn has_branch_succeeded(flow: &FlowView, first: &str) -> bool {
    let node = |job: &FlowJobView| Node { job: job.job.clone(), needs: job.needs.clone(), depth: job.depth };
    let graph = Graph(flow.jobs.iter().map(node).collect());
    let branch = graph.branch(first);
    let mut jobs = flow.jobs.iter().filter(|job| branch.contains(&job.job.as_str()));
    jobs.all(|job| matches!(job.state, Standing::Has(State::Succeeded) | Standing::Blocked))
}

/// The same for a run that may be in a flow.
pub async fn of_either(client: &Client, id: RunId, format: Format) -> Result<u8> {
    let (flow, own) = (follow::flow_of(client, id).await?, client.run(id).await?);
    let Some(flow) = flow else { return of_run(client, &own, format).await };
    let status = if flow.id == id { 0 } else { of_run(client, &own, format).await? };
    if flow.id == id || !format.json {
        output::flow(&flow, format.json)?;
    }
    note_seen(client, id).await?;
    let has_done_well =
        if flow.id == id { flow.state == State::Succeeded } else { has_branch_succeeded(&flow, &own.job) };
    Ok(status.max(u8::from(!has_done_well && !own.at_limit)))
}

/// Prints what is known of a run that the store does not hold.
pub fn of_gone(job: &str, at: Millis, run: Option<&Precedent>, format: Format) -> Result<u8> {
    let (at, state) = (time::rfc3339(at), run.map_or(State::Succeeded, |run| run.state));
    if format.json {
        let (id, rows) = run.map(|run| (run.id, run.rows)).unzip();
        output::json(&serde_json::json!({ "id": id, "job": job, "state": state, "scheduled_at": at, "rows": rows }))?;
    } else {
        let which = run.map_or("a run in another store".into(), |run| format!("run {}, since pruned,", run.id));
        output::line(format!("{which} has had {job} for {at}: {state}"));
    }
    Ok(u8::from(state != State::Succeeded))
}

pub async fn follow_unless(detach: bool, client: &Client, id: RunId, format: Format, handlers: Handlers) -> Result<u8> {
    if !detach {
        return match follow::to_rest(client, id, handlers).await? {
            Some(view) => of_run(client, &view, format).await,
            None => of_either(client, id, format).await,
        };
    }
    let view = client.run(id).await?;
    let shows_flow = view.flow == Some(id) && !format.json;
    if shows_flow && let Some(flow) = follow::flow_of(client, id).await? {
        output::flow(&flow, false)?;
    } else {
        output::run(&view, format.json)?;
    }
    Ok(0)
}
