//! How a pass over some runs ends: with a fact about each.

use crate::metrics;
use stride_base::{Error, Kind, Result};
use stride_model::lifecycle::Fact;
use stride_model::run::{Run, RunId, State};
use stride_process::Node;

#[derive(Debug, Default)]
pub struct Outcome {
    /// The runs that took their step, or failed at it, as they now are.
    pub moved: Vec<Run>,
    /// Those whose step is to be tried again.
    pub blocked: Vec<(RunId, Error)>,
}

/// What this process lacks to lead the run. Another may have it.
pub(super) fn lack(node: &Node, run: &Run) -> Option<Error> {
    let (source, error) =
        run.spec.leader_sources().find_map(|source| Some((source, node.config.source_address(source).err()?)))?;
    Some(Kind::Unreachable.error(format!("a leader that has the source {source:?}; on {}, {}", node.id, error.message)))
}

/// A step is tried again while a service is out of reach, and a stop until it has been made sure of.
fn setback(run: &Run, error: &Error) -> Fact {
    let text = error.to_string();
    if run.problem.as_ref() != Some(&text) {
        tracing::warn!(job = run.name, run = run.id.0, "{error}");
    }
    if error.kind == Kind::Doubt {
        return Fact::Doubted(text);
    }
    match error.is_transient() || run.state == State::Stopping {
        true => Fact::Blocked(text),
        false => Fact::Ended { outcome: State::Failed, error: Some(text) },
    }
}

/// Records what was found of each run, in one transaction.
pub(super) async fn record(node: &Node, found: Vec<(&Run, Result<Fact>)>) -> Result<Outcome> {
    let (mut facts, mut outcome) = (Vec::new(), Outcome::default());
    for (run, result) in &found {
        match result {
            Ok(fact) => facts.push((*run, fact.clone())),
            Err(error) if error.kind == Kind::Stopped => {}
            Err(error) => facts.push((*run, setback(run, lack(node, run).as_ref().unwrap_or(error)))),
        }
    }
    for run in node.store.record(&facts).await? {
        match found.iter().find(|(read, _)| (read.id, read.epoch, read.state) == (run.id, run.epoch, run.state)) {
            Some((_, Err(error))) => outcome.blocked.push((run.id, error.clone())),
            _ => outcome.moved.push(run),
        }
    }
    for run in outcome.moved.iter().filter(|run| run.state.is_at_rest()) {
        metrics::count_end(run);
        tracing::info!(job = run.name, run = run.id.0, rows = run.totals.rows, error = run.error, "{}", run.state);
    }
    if let Err(error) = metrics::observe_delays(node, &outcome.moved).await {
        tracing::warn!("cannot measure how late runs began: {error}");
    }
    Ok(outcome)
}

/// One result for each of `count`, from a call that was made for them all.
pub(super) fn for_each<T>(count: usize, results: Result<Vec<Result<T>>>) -> Vec<Result<T>> {
    results.unwrap_or_else(|error| (0..count).map(|_| Err(error.clone())).collect())
}
