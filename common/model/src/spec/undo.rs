//! The spec of a run that takes another back.

use super::{Spec, Undo};
use crate::job::Job;
use stride_base::{List, Result};

impl Spec {
    /// For `stride run --undo`.
    pub fn with_undo(&self) -> Result<Self> {
        self.edited(|job| job.undo = true)
    }

    /// It has this job's limits and consumers, and the records in these `sources` for its parts.
    pub fn undoing(&self, undo: Undo, sources: Vec<String>) -> Result<Self> {
        let own = Job::clone(&self.job);
        let job = Job {
            undoing: Some(undo),
            sources: List(sources),
            timezone: own.timezone,
            params: own.params,
            range_size: own.range_size,
            chunk_size: own.chunk_size,
            pool: own.pool,
            priority: own.priority,
            notify: own.notify,
            retries: own.retries,
            timeout: own.timeout,
            lock_timeout: own.lock_timeout,
            max_chunks: own.max_chunks,
            max_rows_per_second: own.max_rows_per_second,
            target_duration: own.target_duration,
            window: own.window,
            max_replica_lag: own.max_replica_lag,
            pause_when: own.pause_when,
            ..Job::default()
        };
        Ok(Self::compile(job)?)
    }
}
