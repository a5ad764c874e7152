//! Turns due triggers into runs, and starts the timers that are due.

use super::Lead;
use crate::metrics;
use std::time::{Duration, Instant};
use stride_base::Result;
use stride_model::run::State;
use stride_process::FailureLog;
use stride_store::{POLL, Topic};

/// How long a job that this release cannot use is passed over, before its definition is read again.
const PASS_OVER: Duration = Duration::from_secs(5);

async fn rewind(lead: &Lead) -> Result<()> {
    let jobs = lead.node.store.rewind_schedules().await?;
    if !jobs.is_empty() {
        tracing::warn!(?jobs, "the store's clock has jumped back; these jobs go on from now, and repeat no firing");
    }
    Ok(())
}

/// Fails while the store's clock has jumped ahead.
async fn keep_to_clock(lead: &Lead) -> Result<()> {
    if lead.node.watch_clock().await? { rewind(lead).await } else { Ok(()) }
}

/// Fires some due jobs, and tells how long there is until the next.
pub async fn pass(lead: &Lead, unusable: &mut Vec<String>) -> Result<Duration> {
    let store = &lead.node.store;
    let [triggers, timers] = store.until_due(unusable).await?.map(|wait| wait.unwrap_or(i64::MAX));
    if triggers.min(timers) > 0 {
        return Ok(Duration::from_millis(triggers.min(timers).unsigned_abs()));
    }
    keep_to_clock(lead).await?;
    let mut runs = if triggers <= 0 { store.fire(lead.fence, unusable).await? } else { Vec::new() };
    if timers <= 0 {
        runs.extend(store.start_timers(lead.fence, unusable).await?);
    }
    for run in runs {
        metrics::count_firing(&run);
        if run.state == State::Skipped {
            tracing::info!(job = run.name, run = run.id.0, reason = run.error, "skipped a firing");
        } else {
            tracing::info!(job = run.name, run = run.id.0, "fired");
        }
    }
    Ok(Duration::ZERO)
}

pub(super) async fn run(lead: Lead) {
    let (mut changed, mut log) = (lead.node.store.wake.listen(Topic::Schedule), FailureLog::of("firing"));
    let (mut unusable, mut listed_at, mut reported) = (Vec::new(), Instant::now(), Vec::new());
    let mut timer_set = lead.node.store.wake.listen(Topic::Timers);
    let mut clock_log = FailureLog::of("watching the store's clock");
    clock_log.note(rewind(&lead).await);
    loop {
        if listed_at.elapsed() > PASS_OVER {
            clock_log.note(keep_to_clock(&lead).await);
            (unusable, listed_at) = (Vec::new(), Instant::now());
        }
        let wait = log.note(pass(&lead, &mut unusable).await).unwrap_or(POLL);
        if !unusable.is_empty() && unusable != reported {
            tracing::warn!(jobs = ?unusable, "these jobs are due, but this release cannot use them; `stride jobs` says why");
            reported.clone_from(&unusable);
        }
        if !wait.is_zero() {
            tokio::select! { () = changed.wait(wait.min(2 * POLL)) => {}, () = timer_set.wait(Duration::MAX) => {} }
        }
    }
}
