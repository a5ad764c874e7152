//! Takes back ranges whose lease has run out.

use super::Lead;
use std::collections::HashMap;
use std::sync::PoisonError;
use std::time::{Duration, Instant};
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_model::range::{LEASE, Range, RangeState, Ticket};
use stride_process::{FailureLog, has_exited};
use stride_store::Reaped;

const EVERY: Duration = Duration::from_millis(500);
/// The store may have been locked or away. A holder gets this long to renew, once the leader has seen it work.
const LAST_CHANCE: Duration = Duration::from_millis(1_800);
/// A pass that takes longer has waited for the store, as consumers have.
const SLOW: Duration = Duration::from_secs(1);

pub async fn pass(lead: &Lead, is_spared: impl Fn(&Range) -> bool + Sync) -> Result<Reaped> {
    // A `stride run` that is started again after a crash need not wait for its predecessor's leases.
    let reaped = lead.node.store.reap(|holder| holder.is_self_led && has_exited(&holder.node), is_spared).await?;
    for Range { ticket, state, node, .. } in &reaped.taken {
        tracing::info!(run = ticket.run.0, range = ticket.range, node, "took back a range that was {state}");
        if let (RangeState::Sent, Some(node)) = (state, node) {
            lead.unheard.lock().unwrap_or_else(PoisonError::into_inner).insert(node.clone(), Instant::now());
        }
    }
    Ok(reaped)
}

pub(super) async fn run(lead: Lead) {
    let mut log = FailureLog::of("reaping");
    // For each lease that has run out, when it may be taken back.
    let (mut due, mut from) = (HashMap::<(Ticket, Millis), Instant>::new(), Instant::now());
    loop {
        let started = Instant::now();
        let is_spared = |range: &Range| {
            started.elapsed() > SLOW || due.get(&(range.ticket, range.due)).is_none_or(|due| from.max(*due) > started)
        };
        let passed = pass(&lead, is_spared).await;
        // Consumers' connections may take as long as a lease to fail.
        if passed.as_ref().is_err_and(|error| matches!(error.kind, Kind::Unreachable | Kind::Timeout)) {
            from = Instant::now() + Duration::from_millis(LEASE.unsigned_abs());
        }
        let known = if started.elapsed() > SLOW { HashMap::new() } else { due };
        let spared = log.note(passed).unwrap_or_default().spared.into_iter().map(|range| (range.ticket, range.due));
        due = spared.map(|lease| (lease, known.get(&lease).copied().unwrap_or(Instant::now() + LAST_CHANCE))).collect();
        tokio::time::sleep(EVERY).await;
    }
}
