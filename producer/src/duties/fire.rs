//! Turns due triggers into runs.

use super::Lead;
use crate::{firing, metrics};
use std::time::Duration;
use stride_common::Result;
use stride_common::run::State;
use stride_common::service::Trouble;
use stride_common::wake::{POLL, Topic};

/// Fires some due jobs, and tells how long there is until the next.
async fn pass(lead: &Lead) -> Result<Duration> {
    let store = &lead.node.store;
    let wait = store.until_due().await?.unwrap_or(i64::MAX);
    if wait > 0 {
        return Ok(Duration::from_millis(wait.unsigned_abs()));
    }
    let (runs, now) = store.fire(lead.fence, firing::decide).await?;
    for run in runs {
        metrics::count_end(&run);
        if run.state == State::Skipped {
            tracing::info!(job = run.name, run = run.id.0, reason = run.error, "skipped a firing");
        } else {
            metrics::TRIGGER_DELAY.observe((now - run.scheduled_at) as f64 / 1_000.0);
            tracing::info!(job = run.name, run = run.id.0, "fired");
        }
    }
    Ok(Duration::ZERO)
}

pub async fn run(lead: Lead) {
    let (mut changed, mut trouble) = (lead.node.wake.listen(Topic::Schedule), Trouble::of("firing"));
    loop {
        let wait = trouble.note(pass(&lead).await).unwrap_or(POLL);
        if !wait.is_zero() {
            changed.wait(wait.min(2 * POLL)).await;
        }
    }
}
