//! The settings under which a transaction runs.

use std::time::Duration;
use uuid::Uuid;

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
    pub(crate) fn names(self) -> [String; 3] {
        let run = Self::of_run(self.run);
        let range = format!("{run}{}:", self.range);
        let attempt = format!("{range}{}:", self.attempt);
        [run, range, attempt]
    }
}

/// Whose time zone, SQL mode and formats a transaction has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Settings {
    /// Stride's: UTC, and a mode that neither rounds nor cuts.
    Own,
    /// What the user's own client would get.
    Users,
    /// The user's, but values are spelt in forms that lose nothing on their way out and back.
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    /// READ COMMITTED, on any server.
    Own,
    /// READ COMMITTED, which spares the application gap locks; or SERIALIZABLE, on a server that is set to it.
    Rows,
    /// REPEATABLE READ, for statements that no locked keys hold together; or SERIALIZABLE likewise.
    Snapshot,
    /// REPEATABLE READ on any server, for reads that must agree and lock nothing.
    Still,
    /// READ UNCOMMITTED, in which MySQL shows what open transactions have written.
    Dirty,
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
    /// Set where users' SQL changes rows.
    pub tag: Option<Tag>,
    /// Whether users' SQL might commit, which MySQL refuses only inside an XA transaction.
    pub guards_commit: bool,
    pub settings: Settings,
    pub isolation: Isolation,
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
        guards_commit: false,
        settings: Settings::Own,
        isolation: Isolation::Own,
        timeout: Duration::from_secs(10),
        lock_timeout: Duration::from_secs(1),
        idle_timeout: Duration::from_secs(3),
    };
    pub const OWN_READ: Self = Self { writes: false, ..Self::OWN };
    pub const ONE_READ: Self = Self { single: true, ..Self::OWN_READ };
    /// For many rows of Stride's own tables.
    pub const OWN_BULK: Self = Self { brief: false, timeout: Duration::from_secs(120), ..Self::OWN };

    /// The isolation level's name, on a server that is or is not set to SERIALIZABLE.
    pub(crate) fn level(&self, is_serializable: bool) -> &'static str {
        match self.isolation {
            Isolation::Rows | Isolation::Snapshot if is_serializable => "SERIALIZABLE",
            Isolation::Snapshot | Isolation::Still => "REPEATABLE READ",
            Isolation::Own | Isolation::Rows => "READ COMMITTED",
            Isolation::Dirty => "READ UNCOMMITTED",
        }
    }
}
