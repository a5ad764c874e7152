//! A run: one firing of a job, with its own copy of the job's definition.

use crate::job::{Job, Param, Params};
use crate::layout::Layout;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use stride_base::keys::{Bounds, Key};
use stride_base::time::Millis;
use stride_db::{Isolation, Session, Settings};
use uuid::Uuid;

/// Stands for none, within what the servers accept.
const NO_TIMEOUT: Duration = Duration::from_secs(20 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub i64);

impl From<RunId> for stride_db::Value {
    fn from(id: RunId) -> Self {
        Self::Int(id.0)
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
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
}

/// A key that was stepped over, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub key: Key,
    pub error: String,
    pub range: i64,
    /// The run's round when the key was last tried.
    pub round: i64,
}

/// How a table is being cut, and how far. A new leader continues from here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub layout: Layout,
    /// The least and the greatest key, read once.
    pub keys: Option<Bounds>,
    pub by_ids: bool,
    pub nulls: bool,
    /// The last key that is in a range.
    pub cursor: Option<Key>,
    /// Why this split was chosen.
    pub reason: String,
    pub estimated_rows: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub uuid: Uuid,
    pub name: String,
    pub job: Arc<Job>,
    pub origin: Origin,
    /// The one key to do, as it was typed.
    pub key: Option<String>,
    pub state: State,
    /// The state that a stopping run is bound for.
    pub outcome: Option<State>,
    /// Rises whenever the run stops or goes on; the gate follows it.
    pub epoch: i64,
    /// The epoch at which the gate was last opened, or 0.
    pub opened: i64,
    /// Rises with each `retry`: a key skipped in an earlier round is tried again.
    pub round: i64,
    /// Rises when the limits change, so that ranges are handed out anew.
    pub revision: i64,
    pub scheduled_at: Millis,
    /// The scheduled time of the last run that succeeded before this one started.
    pub since: Millis,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
    pub plan: Option<Plan>,
    pub planned: bool,
    pub ranges: i64,
    pub chunks: i64,
    /// The run pauses once this many chunks of its plan are done.
    pub chunk_limit: Option<i64>,
    /// The ledger's sum when the run last came to rest.
    pub rows: i64,
    pub chunks_done: i64,
    /// Why a limit holds the run.
    pub held: Option<String>,
    /// What keeps the leader from moving the run on.
    pub problem: Option<String>,
    pub error: Option<String>,
    /// Set once pruning has begun, after which the ledger cannot be trusted for a `retry`.
    pub sealed: bool,
}

impl Run {
    /// A run that is in no store yet.
    pub fn draft(name: &str, job: Job, origin: Origin, scheduled_at: Millis) -> Self {
        Self {
            id: RunId(0),
            uuid: Uuid::new_v4(),
            name: name.into(),
            job: Arc::new(job),
            origin,
            key: None,
            state: State::Queued,
            outcome: None,
            epoch: 1,
            opened: 0,
            round: 0,
            revision: 0,
            scheduled_at,
            since: 0,
            started_at: None,
            finished_at: None,
            plan: None,
            planned: false,
            ranges: 0,
            chunks: 0,
            chunk_limit: None,
            rows: 0,
            chunks_done: 0,
            held: None,
            problem: None,
            error: None,
            sealed: false,
        }
    }

    /// The settings for reading the run's table.
    pub fn reading(&self) -> Session {
        Session {
            brief: false,
            settings: Settings::Exact,
            timeout: self.job.timeout().unwrap_or(NO_TIMEOUT).min(NO_TIMEOUT),
            lock_timeout: self.job.lock_timeout().min(NO_TIMEOUT),
            idle_timeout: Duration::from_secs(30),
            ..Session::OWN_READ
        }
    }

    /// The settings for a piece's effect. `calls_out` says that a handler works while the transaction is open.
    pub fn writing(&self, calls_out: bool) -> Session {
        let reading = self.reading();
        let idle_timeout = Duration::from_secs(10) + if calls_out { reading.timeout } else { Duration::ZERO };
        Session { writes: true, isolation: Isolation::Rows, idle_timeout: idle_timeout.min(NO_TIMEOUT), ..reading }
    }

    /// Whether consumers may be given its ranges.
    pub fn takes_work(&self) -> bool {
        self.state == State::Running && self.opened == self.epoch && self.held.is_none()
    }

    /// Sets out for `outcome`, which is reported only once the gate has been raised.
    pub fn stop(&mut self, outcome: State) {
        (self.state, self.outcome, self.epoch) = (State::Stopping, Some(outcome), self.epoch + 1);
    }

    /// Cancels an open run. One that never started has no gate to raise.
    pub fn cancel(&mut self) {
        if self.started_at.is_some() { self.stop(State::Cancelled) } else { self.state = State::Cancelled }
    }

    /// The job's parameters together with the built-in ones.
    pub fn params(&self, shard: Option<u32>) -> Params {
        let mut params = self.job.params.clone();
        let date = self.job.zone().clock(self.scheduled_at).date();
        let parameter = shard.and_then(|item| self.job.shard_parameter(item));
        params.extend(
            [
                ("run.id", Param::Integer(self.id.0)),
                ("run.scheduled_at", Param::Moment(self.scheduled_at)),
                ("run.since", Param::Moment(self.since)),
                ("run.date", Param::Date(date)),
                ("shard.item", Param::Integer(shard.unwrap_or(0).into())),
                ("shard.parameter", parameter.map_or(Param::Null, Param::Text)),
            ]
            .map(|(name, param)| (name.to_owned(), param)),
        );
        params
    }
}
