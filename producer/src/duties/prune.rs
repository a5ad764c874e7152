//! Drops history that is older than `[store] keep`, with its ledger rows.

use super::Lead;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use stride_common::node::Node;
use stride_common::run::{Run, RunId};
use stride_common::service::Trouble;
use stride_common::{Kind, Result};

const SWEEP_EVERY: Duration = Duration::from_secs(3_600);

/// When each ledger, by its source, last had its old gates swept.
type Swept = BTreeMap<Option<String>, Instant>;

async fn forget(node: &Node, source: &Option<String>, runs: &[&Run], swept: &mut Swept) -> Result<()> {
    let started: Vec<_> = runs.iter().filter(|run| run.started_at.is_some()).map(|run| run.uuid).collect();
    // A source that the file no longer has keeps its ledger rows.
    let Some(ledger) = node.ledger(source.as_deref()).ok().filter(|_| !started.is_empty()) else { return Ok(()) };
    ledger.forget(&started).await?;
    if swept.get(source).is_none_or(|last| last.elapsed() > SWEEP_EVERY) {
        ledger.sweep_gates().await?;
        swept.insert(source.clone(), Instant::now());
    }
    Ok(())
}

/// A source out of reach keeps only its own runs.
pub async fn pass(node: &Node, swept: &mut Swept) -> Result<()> {
    let (mut after, mut failures) = (RunId(0), BTreeMap::new());
    loop {
        let runs = node.store.seal_old(node.config.store.keep.millis(), after).await?;
        let Some(last) = runs.last() else { return failures.into_values().next().map_or(Ok(()), Err) };
        after = last.id;
        let mut by_ledger: BTreeMap<_, Vec<&Run>> = BTreeMap::new();
        runs.iter().for_each(|run| by_ledger.entry(run.job.ledger_source().map(str::to_owned)).or_default().push(run));
        by_ledger.retain(|source, _| !failures.contains_key(source));
        for (source, runs) in by_ledger {
            match forget(node, &source, &runs, swept).await {
                Ok(()) => node.store.delete_sealed(&runs.iter().map(|run| run.id).collect::<Vec<_>>()).await?,
                Err(error) if error.kind == Kind::Denied => {
                    failures.insert(source, error.help("GRANT DELETE on the ledger's tables"));
                }
                Err(error) => _ = failures.insert(source, error),
            }
        }
    }
}

pub(super) async fn run(lead: Lead) {
    let (mut trouble, mut swept) = (Trouble::of("pruning"), Swept::new());
    let every = (lead.node.config.store.keep.0 / 2).clamp(Duration::from_secs(1), Duration::from_secs(60));
    loop {
        trouble.note(pass(&lead.node, &mut swept).await);
        tokio::time::sleep(every).await;
    }
}
