//! Takes runs that have no range left to do to their next stage, or to their end.

use super::outcome::{self, Outcome};
use super::step::has_too_many_failed;
use stride_base::Result;
use stride_model::lifecycle::Fact;
use stride_model::range::{AFTER, BEFORE};
use stride_model::run::{Run, Stage, State};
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
    let (mut skipped, mut done) = (0, 0);
    for gate in run.made_gates() {
        let totals = node.ledger(gate.source.as_deref())?.count(gate.id).await?.known()?;
        (skipped, done) = (skipped + totals.skipped, done + totals.chunks_done);
    }
    if skipped == 0 && done == run.chunks {
        return Ok(Fact::Entered(Stage::After));
    }
    Ok(Fact::Ended { outcome: State::Succeeded, error: Some("`after` waits until no key is skipped".into()) })
}

async fn next(node: &Node, progress: &Progress) -> Result<Fact> {
    let run = &progress.run;
    let is_pausing = run.stage == Stage::Rows && run.is_limited() && !has_too_many_failed(progress);
    match run.stage {
        _ if is_pausing => Ok(Fact::Ended { outcome: State::Paused, error: None }),
        _ if progress.failed > 0 => failure(node, progress).await,
        Stage::Before => Ok(Fact::Entered(Stage::Rows)),
        Stage::Rows if run.spec.after.is_some() => toward_after(node, run).await,
        Stage::Rows | Stage::After => Ok(Fact::Ended { outcome: State::Succeeded, error: None }),
    }
}

pub async fn pass(node: &Node, runs: &[Progress]) -> Result<Outcome> {
    let mut found = Vec::new();
    for progress in runs {
        found.push((&progress.run, next(node, progress).await));
    }
    outcome::record(node, found).await
}
