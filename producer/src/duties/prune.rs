//! Drops history that is older than `[store] keep`, with its ledger rows.

use super::Lead;
use std::collections::BTreeMap;
use std::time::Duration;
use stride_common::node::Node;
use stride_common::run::{Run, RunId};
use stride_common::service::Trouble;
use stride_common::{Kind, Result};

/// Returns how many runs it dropped. A source out of reach keeps only its own runs.
pub async fn pass(node: &Node) -> Result<usize> {
    let (mut after, mut dropped, mut failures) = (RunId(0), 0, BTreeMap::new());
    loop {
        let runs = node.store.seal_old(node.config.store.keep.millis(), after).await?;
        let Some(last) = runs.last() else { return failures.into_values().next().map_or(Ok(dropped), Err) };
        after = last.id;
        let mut by_ledger: BTreeMap<_, Vec<&Run>> = BTreeMap::new();
        runs.iter().for_each(|run| by_ledger.entry(run.job.ledger_source().map(str::to_owned)).or_default().push(run));
        for (source, runs) in
            by_ledger.into_iter().filter(|(source, _)| !failures.contains_key(source)).collect::<Vec<_>>()
        {
            let started: Vec<_> = runs.iter().filter(|run| run.started_at.is_some()).map(|run| run.uuid).collect();
            let forgotten = match node.ledger(source.as_deref()) {
                Ok(ledger) if !started.is_empty() => ledger.forget(&started).await,
                // A source that the file no longer has keeps its ledger rows.
                _ => Ok(()),
            };
            match forgotten {
                Ok(()) => node.store.delete_sealed(&runs.iter().map(|run| run.id).collect::<Vec<_>>()).await?,
                Err(error) => {
                    failures.insert(
                        source,
                        if error.kind == Kind::Denied {
                            error.help("GRANT DELETE on the ledger's tables")
                        } else {
                            error
                        },
                    );
                    continue;
                }
            }
            dropped += runs.len();
        }
    }
}

pub(super) async fn run(lead: Lead) {
    let mut trouble = Trouble::of("pruning");
    loop {
        trouble.note(pass(&lead.node).await);
        tokio::time::sleep((lead.node.config.store.keep.0 / 2).clamp(Duration::from_secs(1), Duration::from_secs(60)))
            .await;
    }
}
