//! Which duty a run needs next. A pure function of what the store says.

use stride_model::run::{Stage, State};
use stride_store::Progress;

/// With this many ranges failed, the job is at fault rather than some rows.
const MAX_FAILED: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Open,
    Plan,
    PlanFleet,
    /// To its next stage, or to its end.
    Advance,
    Settle,
}

impl Step {
    pub fn of(progress @ Progress { run, is_busy, .. }: &Progress) -> Option<Self> {
        let (has_fleet, is_at_rows) = (run.spec.fleet.is_some(), run.stage == Stage::Rows);
        if run.state == State::Stopping {
            Some(Self::Settle)
        } else if run.opened != run.epoch {
            Some(Self::Open)
        } else if has_too_many_failed(progress) {
            Some(Self::Advance)
        } else if is_at_rows && has_fleet && (run.has_shut_source() || !(run.is_planned || run.is_limited())) {
            Some(Self::PlanFleet)
        } else if is_at_rows && !has_fleet && !run.is_planned {
            Some(Self::Plan)
        } else {
            (!is_busy).then_some(Self::Advance)
        }
    }
}

/// In a fleet they may all be of a few parts, which must not end the others.
pub(super) fn has_too_many_failed(progress: &Progress) -> bool {
    progress.failed >= MAX_FAILED && progress.run.spec.fleet.is_none()
}
