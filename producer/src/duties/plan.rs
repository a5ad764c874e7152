//! Cuts a run's table into ranges, and stores them in batches, so that work begins early.

use super::outcome::{self, Outcome};
use crate::cut::Cutter;
use stride_base::Result;
use stride_effect::inspect;
use stride_model::run::Run;
use stride_process::Node;

async fn plan(node: &Node, run: &Run) -> Result<Run> {
    let mut part = node.store.part(run.clone().into(), 0).await?;
    // Only now can what `before` has made be checked.
    if run.spec.before.is_some() && part.plan.is_none() {
        inspect::inspect(&node.sources, &part).await?;
    }
    let mut cutter = Cutter::new(&node.sources, &part, &node.store.listed_keys(run).await?).await?;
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
