//! Brings a stopping run to rest: raises its gate, sums its ledger, and only then reports.

use crate::metrics;
use stride_common::Result;
use stride_common::ledger::Totals;
use stride_common::node::Node;
use stride_common::run::{Run, State};
use stride_common::wake::{POLL, Topic};

/// Any process may do this, and several may at once.
pub async fn settle(node: &Node, run: &Run) -> Result<Run> {
    let (mut state, mut error) = (run.outcome.unwrap_or(State::Failed), run.error.clone());
    let mut totals = Totals::default();
    if run.opened > 0 {
        let ledger = node.ledger(run.job.ledger_source())?;
        ledger.raise_gate(run, state == State::Succeeded).await?;
        if state != State::Succeeded {
            interrupt(node, run).await?;
        }
        totals = ledger.totals(run.uuid).await?;
    }
    if state == State::Succeeded && totals.chunks_done != run.chunks {
        let (done, all) = (totals.chunks_done, run.chunks);
        state = State::Failed;
        error = Some(format!(
            "the ledger holds {done} of the {all} chunks that were reported done; was its database restored?"
        ));
    } else if state == State::Succeeded && !totals.skipped.is_empty() {
        state = State::Partial;
    }
    let run = node.store.settle(run, state, &totals, error).await?;
    metrics::count_end(&run);
    tracing::info!(job = run.name, run = run.id.0, rows = run.rows, error = run.error, "{}", run.state);
    Ok(run)
}

/// Ends the pieces under way. They can no longer commit, but they hold locks, and a call out goes on.
async fn interrupt(node: &Node, run: &Run) -> Result<()> {
    for source in run.job.consumer_sources().into_iter().filter_map(|name| node.sources.named(name).ok()) {
        source.end_sessions(run.uuid, None).await;
    }
    let mut changed = node.wake.listen(Topic::Ranges);
    while run.job.actions().any(|action| action.calls_out()) && !node.store.held_ranges(run.id).await?.is_empty() {
        changed.wait(POLL).await;
    }
    Ok(())
}
