//! A run's next step: its gate, `before`, the plan, `after`, and its end.

use super::{Lead, hold, settle};
use crate::cut::Cutter;
use crate::metrics;
use std::time::Duration;
use stride_common::effect::inspect;
use stride_common::node::Node;
use stride_common::range::{AFTER, BEFORE, RangeState};
use stride_common::run::{Run, State};
use stride_common::store::Progress;
use stride_common::wake::POLL;
use stride_common::{Kind, Result};

/// With this many ranges failed, the job is at fault rather than some rows.
const MAX_FAILED: i64 = 100;

pub fn is_due(Progress { run, busy, failed }: &Progress) -> bool {
    let in_before = run.job.before.is_some() && run.plan.is_none() && *busy;
    run.state == State::Stopping
        || run.opened != run.epoch
        || !busy
        || *failed >= MAX_FAILED
        || !(run.planned || in_before)
}

async fn stop(node: &Node, run: &Run, outcome: State, error: Option<String>) -> Result<()> {
    let change = |run: &mut Run| {
        run.stop(outcome);
        run.error.clone_from(&error);
    };
    node.store.amend(run, change).await.map(drop)
}

async fn fail(node: &Node, run: &Run, failed: i64) -> Result<()> {
    let error = node.store.first_failure(run.id).await?.map(|range| {
        let which = match range.ticket.range {
            BEFORE => "`before` failed".into(),
            AFTER => "`after` failed".into(),
            number if failed == 1 => format!("range {number} failed"),
            number => format!("{failed} ranges failed; the first was range {number}"),
        };
        format!("{which}: {}", range.error.unwrap_or_default())
    });
    stop(node, run, State::Failed, error).await
}

async fn check(node: &Node, run: &Run) -> Result<()> {
    inspect::inspect(&node.sources, run).await.map_err(|mistake| mistake.1)
}

/// Whether `after` has to wait for a `retry`, since it would work on a part of the result.
async fn has_skipped_keys(node: &Node, run: &Run) -> Result<bool> {
    if run.job.after.is_none() {
        return Ok(false);
    }
    Ok(!node.ledger(run.job.ledger_source())?.totals(run.uuid).await?.skipped.is_empty())
}

async fn plan(node: &Node, mut run: Run) -> Result<()> {
    if run.job.before.is_some() && run.plan.is_none() {
        check(node, &run).await?;
    }
    let mut cutter = Cutter::new(node, &run).await?;
    while !run.planned {
        let batch = cutter.next_batch().await?;
        run = node.store.append(&run, cutter.plan(), &batch, cutter.is_finished()).await?;
    }
    tracing::info!(job = run.name, run = run.id.0, ranges = run.ranges, "planned");
    Ok(())
}

async fn step(node: &Node, Progress { mut run, busy, failed }: Progress) -> Result<()> {
    if run.state == State::Stopping {
        return settle::settle(node, &run).await.map(drop);
    }
    if run.opened != run.epoch {
        metrics::expect(&run);
        let ledger = node.ledger(run.job.ledger_source())?;
        match check(node, &run).await {
            Err(error) if !inspect::is_left_to_before(&run.job, &error) || run.plan.is_some() => return Err(error),
            _ => {}
        }
        ledger.open_gate(&node.config.namespace, &run).await?;
        let held = hold::reason(node, &run).await;
        run.opened = run.epoch;
        // Otherwise the first batch of ranges records the opening, in the same transaction.
        if run.ranges > 0 || run.planned || run.job.before.is_some() || held.is_some() {
            let open = |run: &mut Run| (run.opened, run.held, run.problem) = (run.epoch, held.clone(), None);
            return node.store.amend(&run, open).await.map(drop);
        }
    }
    if failed >= MAX_FAILED || (failed > 0 && !busy && (run.planned || run.ranges == 0) && !is_limited(&run)) {
        return fail(node, &run, failed).await;
    }
    let step_is_done = async |run: &Run, number| {
        Ok::<_, stride_common::Error>(node.store.step_range(run, number).await?.state == RangeState::Done)
    };
    if !run.planned {
        let ready = run.job.before.is_none() || step_is_done(&run, BEFORE).await?;
        return if ready { plan(node, run).await } else { Ok(()) };
    }
    if is_limited(&run) {
        stop(node, &run, State::Paused, None).await
    } else if has_skipped_keys(node, &run).await? {
        stop(node, &run, State::Succeeded, Some("`after` waits until no key is skipped".into())).await
    } else if run.job.after.is_none() || step_is_done(&run, AFTER).await? {
        stop(node, &run, State::Succeeded, None).await
    } else {
        Ok(())
    }
}

fn is_limited(run: &Run) -> bool {
    run.chunk_limit.is_some_and(|limit| limit < run.chunks)
}

pub async fn run(lead: Lead, progress: Progress) {
    let (node, run) = (&*lead.node, progress.run.clone());
    let Err(error) = step(node, progress).await else { return };
    if error.kind == Kind::Stopped {
        return tokio::time::sleep(POLL).await;
    }
    let text = Some(error.to_string());
    if text != run.problem {
        tracing::warn!(job = run.name, run = run.id.0, "{error}");
    }
    // A step is tried again while a service is out of reach, and a stop until it has been made sure of.
    if error.is_transient()
        || run.state == State::Stopping
        || stop(node, &run, State::Failed, text.clone()).await.is_err()
    {
        node.store.amend(&run, |run| run.problem.clone_from(&text)).await.ok();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
