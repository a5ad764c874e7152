//! The settings under which a transaction runs.

use crate::run::Run;
use crate::time::{self, Millis};
use chrono_tz::Tz;
use std::time::Duration;
use uuid::Uuid;

const NO_TIMEOUT: Duration = Duration::from_secs(20 * 86_400);

/// Marks a session with the work that it does, so that it can be found and ended when that work has moved.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub run: Uuid,
    pub range: i64,
    pub attempt: i64,
}

impl Tag {
    pub fn of_run(run: Uuid) -> String {
        format!("stride:{}:", run.simple())
    }

    /// The run's, the range's and the attempt's name. Each starts with the one before it.
    pub(super) fn names(self) -> [String; 3] {
        let run = Self::of_run(self.run);
        let range = format!("{run}{}:", self.range);
        let attempt = format!("{range}{}:", self.attempt);
        [run, range, attempt]
    }
}

/// The settings of one transaction.
#[derive(Clone, Copy, Debug)]
pub struct Session {
    pub writes: bool,
    /// Whether its statements are quick and know no time zone. The first may then share a round trip with BEGIN.
    pub brief: bool,
    /// Whether each query stands alone, so that COMMIT may go with it.
    pub single: bool,
    /// Whether every statement has an index to follow, whatever the planner's statistics say.
    pub indexed: bool,
    /// Set where users' SQL changes rows: such a transaction refuses their COMMIT.
    pub tag: Option<Tag>,
    pub zone: Tz,
    /// The moment whose offset stands in for a zone that the server does not know.
    pub zone_at: Millis,
    pub timeout: Duration,
    pub lock_timeout: Duration,
    /// How long the server waits for a frozen client before it frees that client's locks.
    pub idle_timeout: Duration,
}

impl Session {
    /// For Stride's own tables.
    pub const OWN: Self = Self {
        writes: true,
        brief: true,
        single: false,
        indexed: false,
        tag: None,
        zone: Tz::UTC,
        zone_at: 0,
        timeout: Duration::from_secs(10),
        lock_timeout: Duration::from_secs(1),
        idle_timeout: Duration::from_secs(3),
    };
    pub const OWN_READ: Self = Self { writes: false, ..Self::OWN };
    pub const ONE_READ: Self = Self { single: true, ..Self::OWN_READ };
    /// For many rows of Stride's own tables.
    pub const OWN_BULK: Self = Self { brief: false, timeout: Duration::from_secs(120), ..Self::OWN };

    /// For reading a run's table.
    pub fn reading(run: &Run) -> Self {
        Self {
            brief: false,
            zone: run.job.timezone.0,
            zone_at: run.scheduled_at,
            timeout: run.job.timeout().unwrap_or(NO_TIMEOUT).min(NO_TIMEOUT),
            lock_timeout: run.job.lock_timeout().min(NO_TIMEOUT),
            idle_timeout: Duration::from_secs(30),
            ..Self::OWN_READ
        }
    }

    /// For a piece's effect. `calls_out` says that a handler works while the transaction is open.
    pub fn writing(run: &Run, tag: Tag, calls_out: bool) -> Self {
        let reading = Self::reading(run);
        let idle_timeout = Duration::from_secs(10) + if calls_out { reading.timeout } else { Duration::ZERO };
        Self { writes: true, tag: Some(tag), idle_timeout: idle_timeout.min(NO_TIMEOUT), ..reading }
    }

    pub(super) fn offset(&self) -> chrono::FixedOffset {
        *time::utc(self.zone_at).with_timezone(&self.zone).fixed_offset().offset()
    }
}
