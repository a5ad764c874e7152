//! Posts a run to its job's `notify` URL, at least once.

use super::Lead;
use futures_util::future::join_all;
use std::time::Duration;
use stride_base::time::DAY;
use stride_base::{Kind, Result, back_off};
use stride_model::job::Notify;
use stride_model::lifecycle::Fact;
use stride_model::run::{Run, RunId, State};
use stride_process::{FailureLog, Node, http};
use stride_store::Topic;

const TIMEOUT: Duration = Duration::from_secs(10);
/// With a wait that doubles from a second, about an hour.
const MAX_TRIES: i64 = 12;
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

pub(super) async fn send(
    node: &Node,
    notify: &Notify,
    key: String,
    body: &(impl serde::Serialize + Sync),
) -> Result<()> {
    let (own, body) = ([("Idempotency-Key", key)], serde_json::to_vec(body)?);
    let endpoint = http::Endpoint::new(&node.config, &notify.url, &notify.headers)?;
    let posted = tokio::time::timeout(TIMEOUT, endpoint.post(&own, body)).await;
    posted.map_err(|_| Kind::Timeout.error("the URL did not answer in 10 s"))??.body().map(drop)
}

/// Tells whether there was still anything to say. Another state and each day's reminder are other notices.
async fn post(node: &Node, run: &Run) -> Result<bool> {
    let Some(notify) = &run.spec.notify else { return Ok(false) };
    let days = run.notify_at.zip(run.finished_at).map_or(0, |(due, ended)| (due - ended) / DAY);
    if run.leads_flow() && !run.state.is_open() && run.state != State::Skipped && !run.owes_window() {
        let flow = node.store.flow_view(run.id).await?;
        let key = format!("{}/flow/{}", run.uuid, flow.finished_at.as_deref().unwrap_or_default());
        return if notify.on.contains(&flow.state) {
            send(node, notify, key, &flow).await.map(|()| true)
        } else {
            Ok(false)
        };
    }
    let key = format!("{}/{}/{}/{days}", run.uuid, run.epoch, run.state);
    if run.is_reported() {
        send(node, notify, key, &node.store.run_view(run.id).await?).await.map(|()| true)
    } else {
        Ok(false)
    }
}

async fn try_once(node: &Node, run: &Run) -> Fact {
    let error = match post(node, run).await {
        Ok(is_sent) => {
            return Fact::Notified { failure: (!is_sent).then(|| "the run has moved on".into()), again_in: None };
        }
        Err(error) => error,
    };
    tracing::warn!(job = run.name, run = run.id.0, "cannot notify: {error}");
    let wait = back_off::after(run.notify_tries, Duration::from_secs(1), LONGEST_WAIT);
    let wait = wait.max(error.retry_after.unwrap_or_default().min(LONGEST_WAIT));
    let is_tried_again = run.notify_tries < MAX_TRIES;
    Fact::Notified { failure: Some(error.to_string()), again_in: is_tried_again.then_some(wait.as_millis() as i64) }
}

/// Tells how many it tried.
pub async fn pass(node: &Node, only: Option<RunId>) -> Result<usize> {
    let due = node.store.due_notifications(only).await?;
    let facts = join_all(due.iter().map(|run| async move { (run, try_once(node, run).await) })).await;
    node.store.record(&facts).await.map(|_| facts.len())
}

pub(super) async fn run(lead: Lead) {
    let (mut rested, mut log) = (lead.node.store.wake.listen(Topic::Rest), FailureLog::of("notifying"));
    loop {
        log.note(pass(&lead.node, None).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
        rested.wait(Duration::from_secs(1)).await;
    }
}
