//! Takes back ranges whose lease has run out.

use super::Lead;
use std::sync::PoisonError;
use std::time::{Duration, Instant};
use stride_base::{Kind, Result};
use stride_model::range::{LEASE, Range, RangeState};
use stride_process::{FailureLog, has_exited};

const EVERY: Duration = Duration::from_millis(500);
/// A new leader cannot know whether a shared store was away just now, and gives consumers this long to renew.
const FIRST_WAIT: Duration = Duration::from_secs(2);

/// Returns the ranges as they were.
pub async fn pass(lead: &Lead) -> Result<Vec<Range>> {
    // A `stride run` that is started again after a crash need not wait for its predecessor's leases.
    let reaped = lead.node.store.reap(|holder| holder.is_self_led && has_exited(&holder.node)).await?;
    for Range { ticket, state, node, .. } in &reaped {
        tracing::info!(run = ticket.run.0, range = ticket.range, node, "took back a range that was {state}");
        if let (RangeState::Sent, Some(node)) = (state, node) {
            lead.unheard.lock().unwrap_or_else(PoisonError::into_inner).insert(node.clone(), Instant::now());
        }
    }
    Ok(reaped)
}

pub(super) async fn run(lead: Lead) {
    let (store, mut log) = (&lead.node.store, FailureLog::of("reaping"));
    let mut from = Instant::now() + if store.is_shared() { FIRST_WAIT } else { Duration::ZERO };
    loop {
        let passed = if Instant::now() >= from { pass(&lead).await.map(drop) } else { store.now().await.map(drop) };
        // Consumers could not renew either.
        if passed.as_ref().is_err_and(|error| matches!(error.kind, Kind::Unreachable | Kind::Timeout)) {
            from = Instant::now() + Duration::from_millis(LEASE.unsigned_abs());
        }
        log.note(passed);
        tokio::time::sleep(EVERY).await;
    }
}
