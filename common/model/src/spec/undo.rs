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
        Ok(Self::compile(Job { undoing: Some(undo), sources: List(sources), ..self.job.limits_alone() })?)
    }
}
