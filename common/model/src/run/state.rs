//! Where a run stands: its state, its stage, and what asked for it.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Stopping,
    Paused,
    Succeeded,
    Partial,
    Failed,
    Cancelled,
    Skipped,
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Stopping | Self::Paused)
    }

    /// Whether the run stays as it is until someone asks for more.
    pub fn is_at_rest(self) -> bool {
        !self.is_open() || self == Self::Paused
    }
}

/// What asked for a run.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    Manual,
    Trigger,
    /// A trigger that no leader saw on time.
    Late,
    Backfill,
    /// It waits for its time, and then goes beside its job's other runs.
    Timer,
    /// Its needs have succeeded.
    Flow,
}

impl Origin {
    pub fn word(self) -> &'static str {
        match self {
            Self::Manual => "person",
            Self::Trigger | Self::Late => "trigger",
            Self::Backfill => "backfill",
            Self::Timer => "timer",
            Self::Flow => "flow",
        }
    }
}

/// Where a run stands in its work.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Before,
    /// It repeats the calls that earlier runs left unsettled.
    Calls,
    Rows,
    After,
}
