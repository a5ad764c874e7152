//! Which duty a run needs next. A pure function of what the store says.

use stride_model::run::{Stage, State};
use stride_store::Progress;

/// With this many ranges failed, the job is at fault rather than some rows.
const MAX_FAILED: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Open,
    Plan,
    /// To its next stage, or to its end.
    Advance,
    Settle,
}

impl Step {
    pub fn of(Progress { run, is_busy, failed }: &Progress) -> Option<Self> {
        if run.state == State::Stopping {
            Some(Self::Settle)
        } else if run.opened != run.epoch {
            Some(Self::Open)
        } else if *failed >= MAX_FAILED {
            Some(Self::Advance)
        } else if run.stage == Stage::Rows && !run.is_planned {
            Some(Self::Plan)
        } else {
            (!is_busy).then_some(Self::Advance)
        }
    }
}

pub(super) fn has_too_many_failed(progress: &Progress) -> bool {
    progress.failed >= MAX_FAILED
}
