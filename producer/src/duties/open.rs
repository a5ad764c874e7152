//! Checks runs that have started or resumed, and opens their gates.

use super::outcome::{self, Outcome};
use super::{throttle, window};
use crate::metrics;
use crate::rivals::{self, Verdict};
use futures_util::future::join_all;
use std::collections::{BTreeMap, HashMap};
use stride_base::Result;
use stride_base::time::Millis;
use stride_effect::{facts, inspect};
use stride_ledger::Ledger;
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::run::{MadeGate, Run};
use stride_process::Node;

async fn check(node: &Node, run: &Run) -> Result<Part> {
    outcome::lack(node, run).map_or(Ok(()), Err)?;
    let part = if run.opened > 0 { node.store.part(run.clone().into(), 0).await? } else { Part::first(run) };
    match inspect::inspect(&node.sources, &part).await {
        Err(mistake) if !inspect::is_left_to_before(run, &mistake.1) => Err(mistake.into()),
        _ => Ok(part),
    }
}

/// The position, among all of a run's chunks, just past the next `count` that are not done.
async fn position_after(node: &Node, part: &Part, mut count: i64) -> Result<i64> {
    let (gate, run) = (part.gate(), &part.run);
    for range in node.store.unfinished_ranges(run.id).await? {
        let entries = match range.ticket.attempt {
            0 => HashMap::new(),
            _ => node.ledger(gate.source.as_deref())?.entries(&gate, range.ticket.range).await?,
        };
        for chunk in (0..range.chunks).filter(|chunk| entries.get(chunk).is_none_or(|entry| !entry.is_done)) {
            count -= 1;
            if count == 0 {
                return Ok(range.first_chunk + chunk + 1);
            }
        }
    }
    Ok(run.chunks + count)
}

async fn opening(node: &Node, part: &Part, since: Millis) -> Result<Fact> {
    let (run, source) = (&part.run, part.gate().source);
    if run.spec.timing.has_windows && run.opened == 0 {
        window::wait(node, &Run { since, ..Run::clone(run) }).await?;
    }
    if part.plan.is_some() {
        let facts = facts::renew(&node.sources, part).await?;
        if part.facts() != Some(&facts) {
            node.store.renew_facts(part, facts).await?;
        }
    }
    let chunk_limit = match run.allowance {
        Some(count) => Some(position_after(node, part, count).await?),
        None => run.chunk_limit,
    };
    let mut gates = run.gates.clone();
    if run.made_gate(source.as_deref()).is_none() {
        gates.push(MadeGate { source, has_runs_id: false });
    }
    Ok(Fact::Opened { gates, since, chunk_limit, held: throttle::reason(node, part).await })
}

/// Opens those of some runs that no other store stands in the way of, in one ledger.
async fn open_together(node: &Node, source: Option<&str>, parts: &[Part]) -> Result<Vec<Result<Fact>>> {
    let (ledger, runs) = (node.ledger(source)?, parts.iter().map(|part| &*part.run).collect::<Vec<_>>());
    let mut verdicts = rivals::verdicts(node, source.map(|_| &ledger), &runs).await.map_err(Ledger::with_mend)?;
    let (mut gates, mut claims) = (Vec::new(), Vec::new());
    for (part, verdict) in parts.iter().zip(&mut verdicts) {
        if let Ok(Verdict::Open { claim, .. }) = verdict {
            gates.push((&*part.run, part.gate()));
            claims.extend(claim.take());
        }
    }
    let opened =
        if gates.is_empty() { Vec::new() } else { ledger.open(&node.config.namespace, &gates, &claims).await? };
    let (mut opened, mut facts) = (opened.into_iter(), Vec::new());
    for (part, verdict) in parts.iter().zip(verdicts) {
        let fact = async {
            match verdict? {
                Verdict::Needless(reason) => Ok(Fact::Needless(reason)),
                Verdict::Open { since, .. } => {
                    opened.next().transpose()?;
                    opening(node, part, since).await
                }
            }
        };
        facts.push(fact.await);
    }
    Ok(facts)
}

pub async fn pass(node: &Node, runs: &[Run]) -> Result<Outcome> {
    let (mut found, mut by_ledger) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (run, checked) in runs.iter().zip(join_all(runs.iter().map(|run| check(node, run))).await) {
        metrics::expect(run);
        match checked {
            Ok(part) => by_ledger.entry(part.gate().source).or_default().push((run, part)),
            Err(error) => found.push((run, Err(error))),
        }
    }
    for (source, parts) in by_ledger {
        let (runs, parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let facts = outcome::for_each(runs.len(), open_together(node, source.as_deref(), &parts).await);
        found.extend(runs.into_iter().zip(facts));
    }
    outcome::record(node, found).await
}
