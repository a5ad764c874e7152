//! Cuts a run's table into ranges, and stores them in batches, so that work begins early.

use super::outcome::{self, Outcome};
use crate::cut::Cutter;
use stride_base::Result;
use stride_effect::{Sources, cap, inspect, recording};
use stride_model::part::Part;
use stride_model::range::Extent;
use stride_model::run::{Run, Stage};
use stride_process::Node;
use stride_store::Cuts;

/// The calls that the job's ended runs made and never settled. New calls for their rows would repeat their effects.
async fn earlier_calls(node: &Node, part: &Part, cutter: &Cutter) -> Result<Option<Cuts>> {
    let has_other_window = part.spec.timing.has_windows && !part.run.is_anew;
    let has_other_rows = part.run.key_count.is_some() || part.run.is_small_timer() || has_other_window;
    if part.plan.is_some() || !part.spec.work.has_outside_effect() || has_other_rows {
        return Ok(None);
    }
    let (ledger, plan) = (node.ledger(part.gate().source.as_deref())?, cutter.plan().clone());
    let lineage = Part { plan: Some(plan.clone()), ..part.clone() }.lineage(&node.config.namespace);
    let mut calls = ledger.unsettled_calls(lineage).await?;
    let open = if calls.is_empty() { Vec::new() } else { node.store.open_runs(&part.run.name).await? };
    calls.retain(|(run, _)| open.iter().all(|open| open.uuid != *run));
    let extent = Extent { calls: calls.into_iter().map(|(_, call)| call).collect(), ..Extent::default() };
    Ok((!extent.calls.is_empty()).then(|| Cuts { plan, extents: vec![extent], is_last: false, found: None }))
}

/// The part's next ranges: those of earlier runs' calls first. Its undo record is made ahead of them.
pub(super) async fn next_cuts(node: &Node, sources: &Sources, part: &Part, cutter: &mut Cutter) -> Result<Cuts> {
    let mut cuts = match earlier_calls(node, part, cutter).await? {
        Some(calls) => calls,
        None => cutter.next_cuts().await?,
    };
    cuts.plan.record = part.plan.as_ref().and_then(|plan| plan.record.clone());
    if part.run.keeps_record() && cuts.plan.record.is_none() && !cuts.extents.is_empty() {
        cuts.plan.record = Some(recording::make_record(sources, part).await?);
    }
    Ok(cuts)
}

async fn plan(node: &Node, run: &Run) -> Result<Run> {
    let mut part = node.store.part(run.clone().into(), 0).await?;
    if part.plan.is_none() {
        // Only now can what `before` has made be checked.
        if run.spec.before.is_some() {
            inspect::inspect(&node.sources, &part).await?;
        }
        stride_effect::of(&part.spec.work).open(&node.sources, &part).await?;
    }
    let listed = node.store.listed_keys(run).await?;
    let mut cutter = Cutter::new(&node.sources, &part, listed.as_deref()).await?;
    if let Some(most) = run.spec.max_rows().filter(|_| part.plan.as_ref().is_none_or(|plan| plan.amendment.is_due))
        && cutter.count(&node.sources, most + 1).await? > most
    {
        return Err(cap::refusal(most, None));
    }
    loop {
        let cuts = next_cuts(node, &node.sources, &part, &mut cutter).await?;
        let planned = Part { plan: Some(cuts.plan.clone()), ..part.clone() };
        let run = node.store.append(run, &[(part, cuts)]).await?;
        if run.stage == Stage::Calls {
            return Ok(run);
        }
        if run.is_planned {
            tracing::info!(job = run.name, run = run.id.0, ranges = run.ranges, "planned");
            return Ok(run);
        }
        part = planned;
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
