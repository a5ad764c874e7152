//! Pauses that grow with each try.

use crate::{Error, Result};
use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use std::time::{Duration, Instant};

fn doubling(first: Duration, longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times()
}

/// Pauses without end. Each is between one and two times a length that doubles up to `longest`.
pub fn jittered(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    doubling(first, longest).with_jitter().build()
}

/// The pause that follows so many earlier ones.
pub fn after(earlier: i64, first: Duration, longest: Duration) -> Duration {
    doubling(first, longest).build().nth(earlier.clamp(0, 64) as usize).unwrap_or(longest)
}

/// Repeats a transaction that lost to another, for up to half a minute.
pub async fn despite_contention<T, F: Future<Output = Result<T>>>(attempt: impl FnMut() -> F) -> Result<T> {
    let started = Instant::now();
    let pauses = doubling(Duration::from_millis(10), Duration::from_millis(250)).with_jitter();
    let may_repeat = |error: &Error| error.kind.is_contention() && started.elapsed() < Duration::from_secs(30);
    attempt.retry(pauses).when(may_repeat).await
}
