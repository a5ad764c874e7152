//! What a run has committed and what it has skipped, and whether that makes a success.

use super::Run;
use serde::{Deserialize, Serialize};
use stride_base::keys::{Bounds, Key};

/// Why a piece left a key undone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The database or the job's code refused it. It counts towards `max_skipped`.
    #[default]
    Poison,
    /// Its row changed while a call with an outside effect was made for it.
    Conflict,
    /// The application was using its row. Its chunk comes back to it, and is not done until then.
    Deferred,
}

/// A key that was stepped over, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub key: Key,
    /// All that was stepped over with it, where that is more than the key. Another table may have rows there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Bounds>,
    #[serde(default)]
    pub cause: Cause,
    pub error: String,
    pub range: i64,
    /// The run's round when the key was last tried.
    pub round: i64,
}

/// What a run has committed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub rows: i64,
    pub chunks_done: i64,
    pub skipped: i64,
    /// Those of the skipped keys that are conflicts.
    pub conflicts: i64,
    /// The rows that `write` met or inserted.
    pub written: i64,
    /// Rows that were committed into its window too late for it.
    pub late: i64,
    /// What is in the undo record that it keeps, or works from.
    pub record_rows: i64,
    pub record_bytes: i64,
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            rows: sum.rows + more.rows,
            chunks_done: sum.chunks_done + more.chunks_done,
            skipped: sum.skipped + more.skipped,
            conflicts: sum.conflicts + more.conflicts,
            written: sum.written + more.written,
            late: sum.late + more.late,
            record_rows: sum.record_rows + more.record_rows,
            record_bytes: sum.record_bytes + more.record_bytes,
        })
    }
}

impl Run {
    /// Whether its ledger counts the rows that `write` met. That of format 1 did not.
    pub fn counts_written(&self) -> bool {
        self.spec.work.write().is_some() && !self.gates.iter().any(|gate| gate.has_runs_id)
    }

    /// What keeps these sums from being a success, though every range is done.
    pub fn shortfall(&self, totals: &Totals) -> Option<String> {
        let (done, all, work) = (totals.chunks_done, self.chunks, &self.spec.work);
        if done != all {
            let held = format!("the ledger holds {done} of the {all} chunks that were reported done");
            return Some(format!("{held}; was its database restored?"));
        }
        let must_write = self.counts_written() && work.write().is_some_and(|write| !write.may_be_empty);
        (must_write && totals.rows > 0 && totals.written == 0 && totals.skipped == 0).then(|| {
            format!(
                "{} rows were read, and the job's code returned none to write; mend it and `stride run --new`, \
                 or if that is no fault, set `write.may_be_empty = true` and retry",
                totals.rows
            )
        })
    }
}
