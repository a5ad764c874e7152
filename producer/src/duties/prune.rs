//! Drops history that is older than `[store] keep`, with its ledger rows.

use super::Lead;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_model::run::{Run, RunId};
use stride_process::{FailureLog, Node};
use stride_store::PruneCursor;

const SWEEP_EVERY: Duration = Duration::from_secs(3_600);

/// A ledger, by its source.
type LedgerName = Option<String>;

#[derive(Default)]
pub struct Pruner {
    /// When each ledger last had its old gates swept.
    swept: BTreeMap<LedgerName, Instant>,
    /// The ledgers that have failed in this pass. Each keeps only its own runs.
    failed: BTreeMap<LedgerName, Error>,
}

/// A gate may have been made just before its run stopped, with no record of that.
fn ledgers(run: &Run) -> Vec<LedgerName> {
    let mut ledgers: BTreeSet<_> = run.gates.iter().map(|gate| gate.source.clone()).collect();
    if run.started_at.is_some() && (ledgers.is_empty() || run.spec.fleet.is_some()) {
        ledgers.extend(run.spec.ledger_sources().into_iter().map(|source| source.map(String::from)));
    }
    ledgers.into_iter().collect()
}

impl Pruner {
    async fn forget(&mut self, node: &Node, name: &LedgerName, runs: &[&Run]) -> Result<()> {
        // A source that the file no longer has keeps its ledger rows.
        let Ok(ledger) = node.ledger(name.as_deref()) else { return Ok(()) };
        for run in runs {
            stride_effect::recording::forget(&ledger.db, run).await?;
        }
        ledger.forget(&runs.iter().map(|run| run.gate(name.as_deref()).id).collect::<Vec<_>>()).await?;
        if self.swept.get(name).is_none_or(|last| last.elapsed() > SWEEP_EVERY) {
            ledger.sweep_gates().await?;
            self.swept.insert(name.clone(), Instant::now());
        }
        Ok(())
    }

    /// Returns the runs that no ledger has anything of any more.
    async fn forget_all(&mut self, node: &Node, sealed: &[Run]) -> Vec<RunId> {
        let (mut by_ledger, mut runs) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for run in sealed {
            match stride_effect::of(&run.spec.work).forget(&node.sources, run).await {
                Ok(()) => runs.push(run),
                Err(error) => tracing::warn!(job = run.name, run = run.id.0, "it is not pruned yet: {error}"),
            }
        }
        for (name, run) in runs.iter().copied().flat_map(|run| ledgers(run).into_iter().map(move |name| (name, run))) {
            by_ledger.entry(name).or_default().push(run);
        }
        by_ledger.retain(|name, _| !self.failed.contains_key(name));
        for (name, runs) in by_ledger {
            if let Err(error) = self.forget(node, &name, &runs).await {
                let is_denied = error.kind == Kind::Denied;
                self.failed
                    .insert(name, if is_denied { error.help("GRANT DELETE on the ledger's tables") } else { error });
            }
        }
        runs.iter()
            .filter(|run| ledgers(run).iter().all(|name| !self.failed.contains_key(name)))
            .map(|run| run.id)
            .collect()
    }

    /// Tells how many runs it dropped.
    pub async fn pass(&mut self, node: &Node) -> Result<usize> {
        let (mut after, mut dropped) = (Some(PruneCursor::default()), 0);
        self.failed.clear();
        while after.is_some() {
            if node.watch_clock().await? {
                node.store.rewind_schedules().await?;
            }
            let runs = node.store.seal_old(node.config.store.keep.millis(), &mut after).await?;
            let forgotten = self.forget_all(node, &runs).await;
            if !forgotten.is_empty() {
                node.store.delete_sealed(&forgotten).await?;
            }
            dropped += forgotten.len();
        }
        while node.store.prune_audit(node.config.store.keep_audit.millis()).await? {}
        self.failed.pop_first().map_or(Ok(dropped), |(_, error)| Err(error))
    }
}

pub(super) async fn run(lead: Lead) {
    let (mut log, mut pruner) = (FailureLog::of("pruning"), Pruner::default());
    let every = (lead.node.config.store.keep.0 / 2).clamp(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        log.note(pruner.pass(&lead.node).await);
        tokio::time::sleep(every).await;
    }
}
