//! Takes runs that have no range left to do to their next stage, or to their end.

use super::outcome::{self, Outcome};
use super::step::has_too_many_failed;
use std::sync::Arc;
use stride_base::{Engine, Result};
use stride_db::BATCH;
use stride_effect::{facts, inspect};
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::range::{AFTER, BEFORE};
use stride_model::run::{Run, Stage, State, Totals};
use stride_process::Node;
use stride_store::{PartState, Progress, Which};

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

/// What has failed among a fleet's parts and sources, if anything has.
async fn fleet_failure(node: &Node, run: &Run) -> Result<Option<String>> {
    if let Some((source, error)) = run.sources.iter().find_map(|(source, state)| Some((source, state.error.as_ref()?)))
    {
        return Ok(Some(format!("the source {source:?} failed: {error}")));
    }
    let Some(first) = node.store.part_views(run.id, 0, 1).await?.pop().filter(|part| part.state == PartState::Failed)
    else {
        return Ok(None);
    };
    let parts = node.store.run_view(run.id).await?.parts;
    let first_is = if parts.failed > 1 { "; the first was" } else { ":" };
    let (source, table, error) = (first.source, first.table, first.error.unwrap_or_default());
    Ok(Some(format!("{} of {} parts failed{first_is} {source}/{table}: {error}", parts.failed, parts.total)))
}

async fn check_parts_at_end(node: &Node, run: &Run) -> Result<()> {
    let run = Arc::new(run.clone());
    if run.spec.fleet.is_none() {
        return facts::check_at_end(&node.sources, &node.store.part(run, 0).await?).await;
    }
    let is_on_mysql = |source: &String| node.config.engine_of(Some(source)) == Some(Engine::MySql);
    let writes_to_mysql = run.spec.shared_write_source().is_some_and(|source| is_on_mysql(&source.into()));
    for (_, state) in run.sources.iter().filter(|(source, _)| writes_to_mysql || is_on_mysql(source)) {
        let mut numbers = state.parts.clone();
        while !numbers.is_empty() {
            let parts = node.store.parts(&run, Which::Planned, numbers.clone(), BATCH).await?;
            numbers.start = parts.last().map_or(numbers.end, |last| last.number + 1);
            for part in &parts {
                facts::check_at_end(&node.sources, part).await?;
            }
        }
    }
    Ok(())
}

async fn after_rows(node: &Node, run: &Run) -> Result<Fact> {
    if run.spec.fleet.is_some()
        && let error @ Some(_) = fleet_failure(node, run).await?
    {
        return Ok(Fact::Ended { outcome: State::Failed, error });
    }
    if run.spec.rows.is_some() {
        check_parts_at_end(node, run).await?;
    }
    if let error @ Some(_) = stride_effect::of(&run.spec.work).leftovers(&node.sources, run).await? {
        return Ok(Fact::Ended { outcome: State::Partial, error });
    }
    if run.spec.after.is_none() {
        return Ok(Fact::Ended { outcome: State::Succeeded, error: None });
    }
    if run.spec.fleet.is_some() {
        inspect::inspect(&node.sources, &Part::of(run.clone().into(), AFTER)).await?;
    }
    toward_after(node, run).await
}

async fn next(node: &Node, progress: &Progress) -> Result<Fact> {
    let run = &progress.run;
    let is_pausing =
        matches!(run.stage, Stage::Calls | Stage::Rows) && run.is_limited() && !has_too_many_failed(progress);
    match run.stage {
        _ if is_pausing => Ok(Fact::Ended { outcome: State::Paused, error: None }),
        Stage::Rows if run.spec.fleet.is_some() => after_rows(node, run).await,
        _ if progress.failed > 0 => failure(node, progress).await,
        Stage::Before | Stage::Calls => Ok(Fact::Entered(Stage::Rows)),
        Stage::Rows => after_rows(node, run).await,
        Stage::After => Ok(Fact::Ended { outcome: State::Succeeded, error: None }),
    }
}

pub async fn pass(node: &Node, runs: &[Progress]) -> Result<Outcome> {
    let mut found = Vec::new();
    for progress in runs {
        found.push((&*progress.run, next(node, progress).await));
    }
    outcome::record(node, found).await
}
