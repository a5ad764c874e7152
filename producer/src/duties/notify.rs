//! Queues the alerts that a run's rest calls for, and sends all that are queued.

use super::{Lead, deadlines};
use crate::alerts::{self, Console, delivery};
use serde_json::json;
use std::time::Duration;
use stride_base::Result;
use stride_base::time::DAY;
use stride_model::run::{Run, RunId, State};
use stride_process::{FailureLog, Node};
use stride_store::{Alert, Topic};

/// Another state and each day's reminder have other keys.
async fn alerts_of(node: &Node, console: &Console, run: &Run) -> Result<Vec<Alert>> {
    let speaks_for_flow = run.leads_flow() && !run.state.is_open() && run.state != State::Skipped && !run.owes_window();
    if speaks_for_flow {
        let flow = node.store.flow_view(run.id).await?;
        let key = format!("{}/flow/{}", run.uuid, flow.finished_at.as_deref().unwrap_or_default());
        let listeners = run.spec.notify.iter().filter(|notify| notify.asks_for(flow.state)).cloned().collect();
        return alerts::for_each(node, console, listeners, key, Some(run.id), json!(flow)).await;
    }
    let days = run.notify_at.zip(run.finished_at).map_or(0, |(due, ended)| (due - ended) / DAY);
    let (key, view) = (format!("{}/{}/{}/{days}", run.uuid, run.epoch, run.state), node.store.run_view(run.id).await?);
    alerts::for_each(node, console, run.listeners().cloned().collect(), key, Some(run.id), json!(view)).await
}

async fn report(node: &Node, only: Option<RunId>) -> Result<()> {
    let console = Console::default();
    let mut result = Ok(());
    for run in node.store.due_notifications(only).await? {
        let reported = match alerts_of(node, &console, &run).await {
            Ok(alerts) => node.store.report_run(&run, &alerts).await,
            Err(error) => Err(error),
        };
        result = result.and(reported);
    }
    result
}

/// Tells how many alerts were due.
pub async fn pass(node: &Node, only: Option<RunId>) -> Result<usize> {
    let queued = report(node, only).await.and(deadlines::pass(node, only).await);
    queued.and(delivery::pass(node, only).await)
}

pub(super) async fn run(lead: Lead) {
    let (mut rested, mut log) = (lead.node.store.wake.listen(Topic::Rest), FailureLog::of("notifying"));
    loop {
        log.note(pass(&lead.node, None).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
        rested.wait(Duration::from_secs(1)).await;
    }
}

/// A stand-in is dropped when its run rests, and reports that afterwards. Until then it tells only of lateness.
pub(super) async fn stand_in(lead: Lead) {
    let mut log = FailureLog::of("notifying");
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        log.note(deadlines::pass(&lead.node, lead.only).await.and(delivery::pass(&lead.node, lead.only).await));
    }
}
