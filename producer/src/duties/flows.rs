//! Starts the jobs of flows whose needs have succeeded, and ends the flows that have nothing left to do.

use super::Lead;
use stride_process::FailureLog;
use stride_store::{POLL, Topic};

pub(super) async fn run(lead: Lead) {
    let (mut changed, mut log) = (lead.node.store.wake.listen(Topic::Flows), FailureLog::of("advancing flows"));
    loop {
        if log.note(lead.node.store.advance_flows(lead.only).await).unwrap_or(0) < stride_db::BATCH {
            changed.wait(2 * POLL).await;
        }
    }
}
