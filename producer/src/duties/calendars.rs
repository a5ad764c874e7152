//! Tells a job's `notify` URL, once, that its calendar's dates are running out.

use super::{Lead, notify};
use std::time::Duration;
use stride_base::Result;
use stride_model::spec::Spec;
use stride_process::{FailureLog, Node};
use stride_store::{StoredJob, Topic};

const LOOK_EVERY: Duration = Duration::from_secs(3_600);
/// The least, however often jobs are applied.
const REST: Duration = Duration::from_secs(5);

/// The last date of the job's calendar and a warning, if that is past or within a month.
pub fn running_out(spec: &Spec, now: i64) -> Option<(String, String)> {
    let last = spec.schedule(0).running_out(now)?;
    Some((last.to_string(), format!("its calendar's dates run out on {last}, after which it fires on holidays too")))
}

async fn tell(node: &Node, StoredJob { name, spec, .. }: &StoredJob, now: i64) -> Result<()> {
    let Some(((last, warning), to)) = running_out(spec, now).zip(spec.notify.as_ref()) else { return Ok(()) };
    let notice = format!("calendar/{last}/{name}");
    if !spec.is_scheduled() || node.store.has_noticed(&notice).await? {
        return Ok(());
    }
    let key = uuid::Uuid::new_v5(&uuid::Uuid::nil(), format!("{}/{notice}", node.config.namespace).as_bytes());
    let body = serde_json::json!({ "job": name, "state": "calendar", "error": warning });
    notify::send(node, to, key.to_string(), &body).await?;
    node.store.note_notice(&notice).await
}

pub async fn pass(node: &Node) -> Result<()> {
    let (now, mut result) = (node.store.now().await?, Ok(()));
    for job in node.store.jobs_with_dates_to_notify().await? {
        result = result.and(tell(node, &job, now).await);
    }
    result
}

pub(super) async fn run(lead: Lead) {
    let (mut changed, mut log) =
        (lead.node.store.wake.listen(Topic::Schedule), FailureLog::of("telling of a calendar"));
    loop {
        log.note(pass(&lead.node).await);
        tokio::time::sleep(REST).await;
        changed.wait(LOOK_EVERY).await;
    }
}
