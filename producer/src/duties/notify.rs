//! Posts a run to its job's `notify` URL, at least once.

use super::Lead;
use futures_util::future::join_all;
use std::time::Duration;
use stride_common::node::Node;
use stride_common::run::{Run, RunId};
use stride_common::service::Trouble;
use stride_common::wake::Topic;
use stride_common::{Kind, Result, http};

const TIMEOUT: Duration = Duration::from_secs(10);
/// With a wait that doubles from a second, about an hour.
const MAX_TRIES: i64 = 12;

async fn send(node: &Node, run: Run, tries: i64) -> Result<()> {
    let Some(notify) = run.job.notify.as_ref().filter(|notify| notify.on.contains(&run.state)) else {
        return node.store.notified(&run, Some("the run has moved on".into()), None).await;
    };
    let body = serde_json::to_vec(&node.store.run_view(run.id).await?)?;
    let own = [("Idempotency-Key", format!("{}/{}", run.uuid, run.epoch))];
    let posted =
        tokio::time::timeout(TIMEOUT, http::post(&node.config, &notify.url, &notify.headers, &own, body)).await;
    let failure = posted.unwrap_or_else(|_| Err(Kind::Timeout.error("the URL did not answer in 10 s"))).err();
    failure.iter().for_each(|error| tracing::warn!(job = run.name, run = run.id.0, "cannot notify: {error}"));
    let again =
        failure.as_ref().filter(|error| error.kind != Kind::Permanent && tries < MAX_TRIES).map(|_| 1_000 << tries);
    node.store.notified(&run, failure.map(|error| error.to_string()), again).await
}

pub async fn pass(node: &Node, only: Option<RunId>) -> Result<()> {
    let due = node.store.due_notifications(only).await?;
    join_all(due.into_iter().map(|(run, tries)| send(node, run, tries))).await.into_iter().collect()
}

pub(super) async fn run(lead: Lead) {
    let (mut rested, mut trouble) = (lead.node.wake.listen(Topic::Rest), Trouble::of("notifying"));
    loop {
        trouble.note(pass(&lead.node, None).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
        rested.wait(Duration::from_secs(1)).await;
    }
}
