//! Brings stopping runs to rest: raises their gates, sums their ledgers, and only then reports.

use super::outcome::{self, Outcome};
use crate::listing::AT_ONCE;
use futures_util::StreamExt;
use std::collections::{BTreeMap, HashMap};
use stride_base::{Kind, Result};
use stride_ledger::{Count, Tally};
use stride_model::lifecycle::Fact;
use stride_model::run::{Cause, Run, RunId, State, Totals};
use stride_process::Node;
use stride_store::{POLL, Topic};

const KEYS_IN_A_PAGE: usize = 2_000;
/// A run's row is read for every listing.
const MOST_TABLES_NAMED: usize = 2_000;

/// What each of each run's gates has let through.
async fn raise_gates(node: &Node, runs: &[Run]) -> HashMap<RunId, Vec<Result<Count>>> {
    let (mut by_ledger, mut counts) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (run, gate) in runs.iter().flat_map(|run| run.made_gates().map(move |gate| (run, gate))) {
        by_ledger.entry(gate.source.clone()).or_default().push((run, gate));
    }
    let stop = |(source, gates): (Option<String>, Vec<_>)| async move {
        let stopped = async { node.ledger(source.as_deref())?.stop(&gates).await }.await;
        let ids: Vec<_> = gates.iter().map(|(run, _)| run.id).collect();
        ids.into_iter().zip(outcome::for_each(gates.len(), stopped)).collect::<Vec<_>>()
    };
    let stops: Vec<_> = by_ledger.into_iter().map(stop).collect();
    for (run, count) in futures_util::stream::iter(stops).buffer_unordered(AT_ONCE).concat().await {
        counts.entry(run).or_default().push(count);
    }
    counts
}

/// A call that is under way goes on, though its piece cannot commit.
async fn wait_for_calls(node: &Node, run: &Run) -> Result<()> {
    let mut changed = node.store.wake.listen(Topic::Ranges);
    let may_be_calling = run.outcome != Some(State::Succeeded) && run.spec.codes().next().is_some();
    while may_be_calling && !node.store.held_ranges(run.id).await?.is_empty() {
        changed.wait(POLL).await;
    }
    Ok(())
}

/// Copies the skipped keys to the store, where they can be listed without the source. Counts the conflicts.
async fn copy_skipped(node: &Node, run: &Run) -> Result<i64> {
    let (mut copied, mut conflicts) = (0, 0);
    for gate in run.made_gates() {
        let (ledger, mut after) = (node.ledger(gate.source.as_deref())?, None);
        loop {
            let mut keys = ledger.skipped(gate.id, &mut after, KEYS_IN_A_PAGE).await?;
            if keys.is_empty() {
                break;
            }
            keys.retain(|key| key.cause != Cause::Deferred);
            conflicts += keys.iter().filter(|key| key.cause == Cause::Conflict).count() as i64;
            node.store.copy_skipped(run, copied, &keys, false).await?;
            copied += keys.len() as i64;
        }
    }
    node.store.copy_skipped(run, copied, &[], true).await.map(|()| conflicts)
}

/// The rows that the run has moved, by their table.
async fn tally(node: &Node, run: &Run) -> Result<Tally> {
    let mut tally = Tally::new();
    for gate in run.made_gates() {
        node.ledger(gate.source.as_deref())?.add_tallies(gate.id, &mut tally).await?;
    }
    if let Some(first_other) = tally.keys().nth(MOST_TABLES_NAMED).cloned() {
        let others = tally.split_off(&first_other).into_values().sum();
        tally.insert("(others)".into(), others);
    }
    Ok(tally)
}

async fn conclude(node: &Node, run: &Run, counts: Vec<Result<Count>>) -> Result<Fact> {
    let counts = counts.into_iter().collect::<Result<Vec<_>>>()?;
    let mut lost = None;
    if !counts.is_empty() {
        if run.outcome != Some(State::Succeeded) {
            node.sources.end_sessions(run).await;
        }
        match stride_effect::of(&run.spec.work).settle(&node.sources, run).await {
            // No wait brings it back.
            Err(error) if matches!(error.kind, Kind::Elsewhere | Kind::Permanent) => lost = Some(error),
            settled => settled?,
        }
        wait_for_calls(node, run).await?;
        stride_process::polling::stop_calls(node, run, None).await?;
    }
    let mut totals = match (counts.into_iter().map(Count::known).sum::<Result<Totals>>(), lost) {
        (Ok(totals), None) => totals,
        (Err(loss), _) | (_, Some(loss)) => {
            let rows = node.store.run_view(run.id).await?.rows;
            return Ok(Fact::Uncounted { state: State::Failed, rows, error: loss.to_string() });
        }
    };
    if run.spec.work.moves_rows() {
        node.store.record(&[(run, Fact::Moved(tally(node, run).await?))]).await?;
    }
    if totals.skipped > 0 || run.totals.skipped > 0 || run.round > 0 {
        totals.conflicts = copy_skipped(node, run).await?;
    }
    if run.keeps_record() || run.undoes.is_some() {
        for source in run.gates.iter().filter_map(|gate| gate.source.as_deref()) {
            totals =
                [totals, stride_effect::recording::measure(&node.sources.named(source)?, run).await?].into_iter().sum();
        }
    }
    totals.late = super::window::late_rows(node, run, totals.rows).await?;
    Ok(Fact::Settled(totals))
}

/// Any process may do this, and several may at once.
pub async fn pass(node: &Node, runs: &[Run]) -> Result<Outcome> {
    let (mut counts, mut found) = (raise_gates(node, runs).await, Vec::new());
    for run in runs {
        found.push((run, conclude(node, run, counts.remove(&run.id).unwrap_or_default()).await));
    }
    outcome::record(node, found).await
}
