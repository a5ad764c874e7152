//! A job's `max_rows_per_second`, shared by all its consumers.

use crate::Store;
use stride_base::Result;
use stride_db::args;

/// How far a rate limit may catch up after a delay, in microseconds.
const PACE_SLACK: i64 = 200_000;

impl Store {
    /// Spends `micros` of the job's rate limit if it has none owing, or else tells how long to wait.
    /// `owed` corrects earlier guesses, and is booked either way.
    pub async fn pace(&self, job: &str, owed: i64, micros: i64) -> Result<Option<std::time::Duration>> {
        let mut tx = self.write().await?;
        let until =
            tx.number("SELECT paced_until FROM @jobs WHERE name = ?{for_update}", args![job]).await?.unwrap_or(0);
        let now = tx.now().await? * 1_000;
        let until = until.saturating_add(owed).max(now - PACE_SLACK);
        let next = if until > now { until } else { until.saturating_add(micros) };
        tx.defer("UPDATE @jobs SET paced_until = ? WHERE name = ?", args![next, job]).await?;
        tx.commit().await?;
        Ok((until > now).then(|| std::time::Duration::from_micros((until - now).unsigned_abs())))
    }
}
