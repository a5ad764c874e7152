//! Tells a job's listeners, once, that its calendar's dates are running out.

use super::Lead;
use crate::alerts::{self, Console};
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

async fn tell(node: &Node, console: &Console, StoredJob { name, spec, .. }: &StoredJob, now: i64) -> Result<()> {
    let Some((last, warning)) = running_out(spec, now).filter(|_| spec.is_scheduled()) else { return Ok(()) };
    let notice = format!("calendar/{last}/{name}");
    let body = serde_json::json!({ "job": name, "state": "calendar", "error": warning });
    let alerts =
        alerts::for_each(node, console, spec.notify.clone(), alerts::key_of(node, &notice), None, body).await?;
    if alerts.is_empty() { Ok(()) } else { node.store.alert_once(&notice, &alerts).await }
}

pub async fn pass(node: &Node) -> Result<()> {
    let (now, mut result) = (node.store.now().await?, Ok(()));
    let console = Console::default();
    for job in node.store.jobs_with_dates_to_notify().await? {
        result = result.and(tell(node, &console, &job, now).await);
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
