//! Takes back ranges whose lease has run out.

use super::Lead;
use std::sync::PoisonError;
use std::time::{Duration, Instant};
use stride_common::node::local_process;
use stride_common::range::{LEASE, RangeState};
use stride_common::service::Trouble;
use stride_common::{Kind, Result};

const EVERY: Duration = Duration::from_millis(500);
/// A new leader cannot know whether the store was away just now, and gives consumers this long to renew.
const FIRST_WAIT: Duration = Duration::from_secs(2);

/// Whether a node was a process of this machine that is gone.
fn has_exited(node: &str) -> bool {
    let process = local_process(node).and_then(rustix::process::Pid::from_raw);
    process.is_some_and(|process| rustix::process::test_kill_process(process) == Err(rustix::io::Errno::SRCH))
}

async fn pass(lead: &Lead) -> Result<()> {
    // Whoever kills an embedded run kills its leader too, so that is no sign of a range that kills consumers.
    let embedded = lead.is_embedded();
    for range in lead.node.store.reap(!embedded, |node| embedded && has_exited(node)).await? {
        let (run, number, node) = (range.ticket.run.0, range.ticket.range, range.node.unwrap_or_default());
        tracing::info!(run, range = number, node, "took back a range that was {}", range.state);
        if range.state == RangeState::Sent {
            lead.unheard.lock().unwrap_or_else(PoisonError::into_inner).insert(node, Instant::now());
        }
    }
    Ok(())
}

pub async fn run(lead: Lead) {
    let mut trouble = Trouble::of("reaping");
    let mut from = Instant::now() + if lead.is_embedded() { Duration::ZERO } else { FIRST_WAIT };
    loop {
        let passed = if Instant::now() >= from { pass(&lead).await } else { lead.node.store.now().await.map(drop) };
        // Consumers could not renew either.
        if passed.as_ref().is_err_and(|error| matches!(error.kind, Kind::Unreachable | Kind::Timeout)) {
            from = Instant::now() + Duration::from_millis(LEASE.unsigned_abs());
        }
        trouble.note(passed);
        tokio::time::sleep(EVERY).await;
    }
}
