//! A flow in words.

use super::{json, line, or_dash, plain, table};
use stride_base::{Result, count, counted, list_of};
use stride_model::flow::Node;
use stride_model::run::State;
use stride_store::{FlowJobView, FlowView};

pub fn flow(flow: &FlowView, as_json: bool) -> Result<()> {
    if as_json {
        return json(flow);
    }
    let FlowView { id, job, state, scheduled_at, .. } = flow;
    line(format!("flow {id} of {job}, for {scheduled_at}: {state}"));
    let row = |job: &FlowJobView| {
        let note = job.waiting_on.clone().or(job.error.clone()).unwrap_or_default();
        let rows = or_dash(job.run.map(|_| count(job.rows)));
        [job.job.clone(), or_dash(job.run), job.state.to_string(), rows, list_of(&job.needs), note]
    };
    table(["JOB", "RUN", "STATE", "ROWS", "NEEDS", "NOTE"], flow.jobs.iter().map(row));
    match state {
        State::Paused => line(format!("`stride run {job}` continues it")),
        State::Failed | State::Partial | State::Cancelled if flow.jobs.iter().any(|job| job.undone) => {
            line("`stride run JOB --only --new --scheduled-at TIME` does an undone job again, and nothing else")
        }
        State::Failed | State::Partial | State::Cancelled => line(format!("`stride retry {id}` does the rest")),
        _ => {}
    }
    Ok(())
}

/// The order of a flow's jobs, if there are any. Those on one line may run side by side.
pub fn order(jobs: &[Node]) -> Vec<String> {
    let named = |node: &Node| match node.needs.is_empty() {
        true => node.job.clone(),
        false => format!("{} (after {})", node.job, list_of(&node.needs)),
    };
    let steps = (1..).zip(jobs.chunk_by(|a, b| a.depth == b.depth));
    let steps = steps.map(|(step, jobs)| plain(&format!("  {step}. {}", list_of(jobs.iter().map(named)))));
    let title = (!jobs.is_empty()).then(|| format!("the flow has {}, in this order:", counted(jobs.len(), "job")));
    title.into_iter().chain(steps).collect()
}
