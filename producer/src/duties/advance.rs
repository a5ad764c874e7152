//! Takes runs that have no range left to do to their next stage, or to their end.

use super::outcome::{self, Outcome};
use super::step::has_too_many_failed;
use stride_base::Result;
use stride_effect::facts;
use stride_model::lifecycle::Fact;
use stride_model::range::{AFTER, BEFORE};
use stride_model::run::{Run, Stage, State, Totals};
use stride_process::Node;
use stride_store::Progress;

async fn failure(node: &Node, Progress { run, failed, .. }: &Progress) -> Result<Fact> {
    let error = node.store.first_failure(run.id).await?.map(|range| {
        let which = match range.ticket.range {
            BEFORE => "`before` failed".into(),
            AFTER => "`after` failed".into(),
            number if *failed == 1 => format!("range {number} failed"),
            number => format!("{failed} ranges failed; the first was range {number}"),
        };
        format!("{which}: {}", range.error.unwrap_or_default())
    });
    Ok(Fact::Ended { outcome: State::Failed, error })
}

/// `after` must not work on a part of the result.
async fn toward_after(node: &Node, run: &Run) -> Result<Fact> {
    let mut counts = Vec::new();
    for gate in run.made_gates() {
        counts.push(node.ledger(gate.source.as_deref())?.count(gate.id).await?.known()?);
    }
    let totals: Totals = counts.into_iter().sum();
    if totals.skipped == 0 && run.shortfall(&totals).is_none() {
        return Ok(Fact::Entered(Stage::After));
    }
    Ok(Fact::Ended { outcome: State::Succeeded, error: Some("`after` waits until no key is skipped".into()) })
}

async fn after_rows(node: &Node, run: &Run) -> Result<Fact> {
    if run.spec.rows.is_some() {
        facts::check_at_end(&node.sources, &node.store.part(run.clone().into(), 0).await?).await?;
    }
    match run.spec.after {
        Some(_) => toward_after(node, run).await,
        None => Ok(Fact::Ended { outcome: State::Succeeded, error: None }),
    }
}

async fn next(node: &Node, progress: &Progress) -> Result<Fact> {
    let run = &progress.run;
    let is_pausing =
        matches!(run.stage, Stage::Calls | Stage::Rows) && run.is_limited() && !has_too_many_failed(progress);
    match run.stage {
        _ if is_pausing => Ok(Fact::Ended { outcome: State::Paused, error: None }),
        _ if progress.failed > 0 => failure(node, progress).await,
        Stage::Before | Stage::Calls => Ok(Fact::Entered(Stage::Rows)),
        Stage::Rows => after_rows(node, run).await,
        Stage::After => Ok(Fact::Ended { outcome: State::Succeeded, error: None }),
    }
}

pub async fn pass(node: &Node, runs: &[Progress]) -> Result<Outcome> {
    let mut found = Vec::new();
    for progress in runs {
        found.push((&progress.run, next(node, progress).await));
    }
    outcome::record(node, found).await
}
