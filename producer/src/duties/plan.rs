//! Cuts a run's table into ranges, and stores them in batches, so that work begins early.

use super::outcome::{self, Outcome};
use crate::cut::Cutter;
use stride_base::Result;
use stride_effect::inspect;
use stride_model::part::Part;
use stride_model::range::{EarlierCall, Extent};
use stride_model::run::Run;
use stride_process::Node;
use stride_store::Cuts;

/// The calls that the job's ended runs made and never settled. New calls for their rows would repeat their effects.
async fn earlier_calls(node: &Node, part: &Part) -> Result<Vec<EarlierCall>> {
    let has_other_rows = part.run.listing.is_some() || (part.spec.timing.has_windows && !part.run.is_anew);
    if !part.spec.work.has_outside_effect() || has_other_rows {
        return Ok(Vec::new());
    }
    let ledger = node.ledger(part.gate().source.as_deref())?;
    let calls = ledger.unsettled_calls(part.lineage(&node.config.namespace)).await?;
    let open = if calls.is_empty() { Vec::new() } else { node.store.open_runs(&part.run.name).await? };
    Ok(calls.into_iter().filter(|(run, _)| open.iter().all(|open| open.uuid != *run)).map(|(_, call)| call).collect())
}

async fn plan(node: &Node, run: &Run) -> Result<Run> {
    let mut part = node.store.part(run.clone().into(), 0).await?;
    // Only now can what `before` has made be checked.
    if run.spec.before.is_some() && part.plan.is_none() {
        inspect::inspect(&node.sources, &part).await?;
    }
    let mut cutter = Cutter::new(&node.sources, &part, &node.store.listed_keys(run).await?).await?;
    if part.plan.is_none() {
        let plan = cutter.plan().clone();
        let calls = earlier_calls(node, &Part { plan: Some(plan.clone()), ..part.clone() }).await?;
        if !calls.is_empty() {
            let extents = vec![Extent { calls, ..Extent::default() }];
            return node.store.append(&part, &Cuts { plan, extents, is_last: false }).await;
        }
    }
    loop {
        let cuts = cutter.next_cuts().await?;
        let run = node.store.append(&part, &cuts).await?;
        if cuts.is_last {
            tracing::info!(job = run.name, run = run.id.0, ranges = run.ranges, "planned");
            return Ok(run);
        }
        part.plan = Some(cuts.plan);
    }
}

pub async fn pass(node: &Node, runs: &[Run]) -> Result<Outcome> {
    let (mut planned, mut failed) = (Vec::new(), Vec::new());
    for run in runs {
        match plan(node, run).await {
            Ok(run) => planned.push(run),
            Err(error) => failed.push((run, Err(error))),
        }
    }
    let mut outcome = outcome::record(node, failed).await?;
    outcome.moved.extend(planned);
    Ok(outcome)
}
