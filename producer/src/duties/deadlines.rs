//! Queues an alert for each run that has not ended by its `deadline`, whether or not it has started.

use crate::alerts::{self, Console};
use serde_json::{Value, json};
use std::sync::Arc;
use stride_base::time::{Millis, Zone, parse_time, rfc3339};
use stride_base::{Kind, Result};
use stride_model::notify::Notify;
use stride_model::run::{Run, RunId, State};
use stride_model::spec::Spec;
use stride_process::Node;
use stride_store::{Alert, Deadline};

/// What is late, as an alert shows it, and why.
struct Lateness {
    listeners: Vec<Notify>,
    body: Value,
    why: String,
}

fn has_missed(deadline: &Deadline, finished_at: Option<Millis>) -> bool {
    finished_at.is_none_or(|ended| ended > deadline.due)
}

fn of_no_run(deadline: &Deadline, spec: &Spec, listeners: &[Notify], why: String) -> Lateness {
    let body = json!({ "job": deadline.job, "owner": spec.owner(), "scheduled_at": rfc3339(deadline.scheduled_at) });
    Lateness { listeners: listeners.into(), body, why }
}

async fn of_paused_job(node: &Node, deadline: &Deadline) -> Result<Option<Lateness>> {
    let job = node.store.job(&deadline.job).await?;
    let is_late = job.is_paused && !job.is_retired && job.missed_from == Some(deadline.scheduled_at);
    Ok(is_late
        .then(|| of_no_run(deadline, &job.spec, &job.spec.notify, "it has not started, as the job is paused".into())))
}

async fn of_run(node: &Node, deadline: &Deadline, run: &Run, listeners: &[Notify]) -> Result<Option<Lateness>> {
    let finished_at = if run.state.is_open() { None } else { run.finished_at };
    if !run.was_dropped() && !has_missed(deadline, finished_at) {
        return Ok(None);
    }
    let view = node.store.run_view(run.id).await?;
    let why = match view.waiting_on.as_ref().or(view.error.as_ref()) {
        Some(why) if run.was_dropped() => format!("it never started: {why}"),
        Some(why) => format!("it is {}: {why}", view.state),
        None => format!("it is {}", view.state),
    };
    Ok(Some(Lateness { listeners: listeners.into(), body: json!(view), why }))
}

/// A root's deadline is its whole flow's. A job with no `notify` of its own has the root's.
async fn in_flow(node: &Node, deadline: &Deadline, root: &Run) -> Result<Option<Lateness>> {
    let flow = node.store.flow_view(root.id).await?;
    let member: Option<&Arc<Spec>> = root.spec.members().find(|(name, _)| **name == deadline.job).map(|(_, spec)| spec);
    let Some((spec, job)) = member.zip(flow.jobs.iter().find(|job| job.job == deadline.job)) else {
        let finished_at = flow.finished_at.as_deref().map(|at| parse_time(at, Zone::utc())).transpose()?;
        if !has_missed(deadline, finished_at) {
            return Ok(None);
        }
        let why = format!("its flow is {}", flow.state);
        return Ok(Some(Lateness { listeners: root.spec.notify.clone(), body: json!(flow), why }));
    };
    let listeners = if spec.notify.is_empty() { &root.spec.notify } else { &spec.notify };
    match job.run {
        Some(id) => of_run(node, deadline, &node.store.run(id).await?, listeners).await,
        None if flow.state == State::Cancelled => Ok(None),
        None => Ok(Some(of_no_run(deadline, spec, listeners, format!("it has not started, and is {}", job.state)))),
    }
}

async fn judge(node: &Node, deadline: &Deadline) -> Result<Option<Lateness>> {
    let Some(id) = deadline.run else { return of_paused_job(node, deadline).await };
    match node.store.run(id).await? {
        // A timer that has been moved has another.
        run if run.scheduled_at != deadline.scheduled_at => Ok(None),
        run if run.leads_flow() && run.state != State::Skipped => in_flow(node, deadline, &run).await,
        run => of_run(node, deadline, &run, &run.spec.notify).await,
    }
}

async fn alerts_of(node: &Node, console: &Console, deadline: &Deadline) -> Result<Vec<Alert>> {
    let Lateness { listeners, mut body, why } = match judge(node, deadline).await {
        Ok(Some(lateness)) => lateness,
        Err(error) if error.kind != Kind::Missing => return Err(error),
        _ => return Ok(Vec::new()),
    };
    body["run_state"] = std::mem::replace(&mut body["state"], "late".into());
    body["error"] = format!("it was to end by {}; {why}", rfc3339(deadline.due)).into();
    let key =
        alerts::key_of(node, &format!("late/{}/{}/{:?}", deadline.job, deadline.due, deadline.run.map(|run| run.0)));
    let run = body["id"].as_i64().map(RunId).or(deadline.run);
    alerts::for_each(node, console, Notify::of_lateness(&listeners).cloned().collect(), key, run, body).await
}

pub async fn pass(node: &Node, only: Option<RunId>) -> Result<()> {
    let console = Console::default();
    let (mut settled, mut result) = (Vec::new(), Ok(()));
    for deadline in node.store.due_deadlines(only).await? {
        // One that cannot be judged must not hold up the others.
        match alerts_of(node, &console, &deadline).await {
            Ok(alerts) => settled.push((deadline, alerts)),
            Err(error) => result = Err(error),
        }
    }
    if !settled.is_empty() {
        node.store.settle_deadlines(&settled).await?;
    }
    result
}
