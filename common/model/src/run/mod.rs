//! A run: one firing of a job, with its own copy of the job's definition.

mod draft;
mod gate;
mod state;
mod totals;

pub use gate::{Gate, MadeGate};
pub use state::{Origin, Stage, State};
pub use totals::{Cause, Skipped, Totals};

use crate::fleet::{PartFilter, SourceState};
use crate::notify::Notify;
use crate::param::Params;
use crate::spec::Spec;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::time::Millis;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(inline)]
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

/// Only [`lifecycle`](crate::lifecycle) changes one that is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub uuid: Uuid,
    /// The job's.
    pub name: String,
    pub spec: Arc<Spec>,
    pub origin: Origin,
    /// Its name, if it is a timer that has one.
    pub timer: Option<String>,
    /// The run of its flow's root, which may be itself.
    pub flow: Option<RunId>,
    /// The `--param` values that differ from the job's own.
    pub given: Params,
    /// Tells those that it began with from any others, and is empty for none. Each variant has its own times and windows.
    pub variant: String,
    /// Whether it was started with `--new`, to do again what others have done.
    pub is_anew: bool,
    /// Set if it does listed keys or parts alone, or is a timer for less than a whole table: it then takes no time or
    /// date from other runs. It tells one list from another; the keys are rows of the store.
    pub listing: Option<String>,
    pub only_parts: PartFilter,
    /// How many keys are listed, if it does no others, and how many of those have been found to match no row.
    pub key_count: Option<i64>,
    pub missing: Option<i64>,
    /// The run that it takes back, and the last one that was started to take it back.
    pub undoes: Option<RunId>,
    pub undone_by: Option<RunId>,
    /// Whether its undo record is dropped, or about to be.
    pub is_forgotten: bool,
    pub state: State,
    /// The state that a stopping run is bound for.
    pub outcome: Option<State>,
    /// Whether it goes on as soon as it has paused, as someone asked while it was stopping.
    pub resumes: bool,
    pub stage: Stage,
    /// Whether it has paused for the doubt that its `error` words.
    pub is_doubted: bool,
    /// Whether the person who last set it going said `--yes`.
    pub has_consent: bool,
    /// Rises whenever the run stops or goes on; its gates follow.
    pub epoch: i64,
    /// The epoch at which its gates were last opened, or 0.
    pub opened: i64,
    pub gates: Vec<MadeGate>,
    /// Those of its fleet that the leader has come to.
    pub sources: BTreeMap<String, SourceState>,
    /// Where it has a shard for each consumer: those that were up when it was opened.
    pub consumers: Vec<String>,
    /// Rises with each `retry`: a key skipped in an earlier round is tried again.
    pub round: i64,
    /// Rises when the limits change, so that ranges are handed out anew.
    pub revision: i64,
    pub scheduled_at: Millis,
    /// Where its window begins, once it has started.
    pub since: Millis,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
    /// Whether all its parts are cut into ranges.
    pub is_planned: bool,
    pub ranges: i64,
    pub chunks: i64,
    /// How many more chunks it is to do before it pauses. Its next opening makes a `chunk_limit` of that.
    pub allowance: Option<i64>,
    /// The run pauses once this many chunks of its plan are done.
    pub chunk_limit: Option<i64>,
    /// The ledger's sums when the run last came to rest.
    pub totals: Totals,
    /// The rows that it had then moved, by their table.
    pub tables: BTreeMap<String, u64>,
    /// Why a limit holds the run.
    pub held: Option<String>,
    /// What keeps the leader from moving the run on.
    pub problem: Option<String>,
    pub error: Option<String>,
    /// When its alerts are next to be written.
    pub notify_at: Option<Millis>,
    /// The time that it had spent at work when it last came to rest, and when it last went on.
    pub worked: Millis,
    pub resumed_at: Option<Millis>,
    /// Set once it is abandoned or undone, or pruning has begun, after which it cannot be retried.
    pub is_sealed: bool,
}

impl Run {
    pub fn leads_flow(&self) -> bool {
        self.flow == Some(self.id)
    }

    /// Whether it is that run, or in that run's flow.
    pub fn belongs_to(&self, run: RunId) -> bool {
        self.id == run || self.flow == Some(run)
    }

    /// Its `:run.date`.
    pub fn date(&self) -> String {
        self.spec.zone().clock(self.scheduled_at).date().to_string()
    }

    /// The job's `current` spec, with the parameters that this run was given.
    pub fn spec_under(&self, current: &Spec) -> Result<Spec> {
        let mut params = self.spec.params.clone();
        params.retain(|name, _| !current.params.contains_key(name) && current.can_use(name));
        params.extend(self.given.clone());
        match current.in_flow_of(&self.spec)?.with_values(&params)? {
            _ if self.spec.work.is_reversal() => Ok(Spec::clone(&self.spec)),
            spec if self.spec.has_undo() => spec.with_undo(),
            spec => Ok(spec),
        }
    }

    /// Whether its pieces record what they change.
    pub fn keeps_record(&self) -> bool {
        self.spec.has_undo() && !self.is_forgotten
    }

    /// Whether it moves its job's mark. A run of listed keys only reads the next window.
    pub fn takes_window(&self) -> bool {
        self.spec.timing.has_windows && self.listing.is_none()
    }

    /// Whether it has ended with rows of its window undone, which no other run will do.
    pub fn owes_window(&self) -> bool {
        let has_left_rows = matches!(self.state, State::Partial | State::Failed | State::Cancelled);
        self.takes_window() && self.started_at.is_some() && has_left_rows && !self.is_sealed
    }

    /// Whether it waits for as long as its job is paused: a firing that no person has set going.
    pub fn is_waiting_firing(&self) -> bool {
        self.state == State::Queued && self.is_firing() && self.started_at.is_none() && self.epoch == 1
    }

    /// Whether it is for one of its triggers' times, or its root's.
    pub fn is_firing(&self) -> bool {
        !matches!(self.origin, Origin::Manual | Origin::Timer)
    }

    pub fn is_timer(&self) -> bool {
        self.origin == Origin::Timer
    }

    /// A timer that has not started is still to be moved or cancelled. One that is retried or resumed takes no turn.
    pub fn is_waiting_timer(&self) -> bool {
        self.is_timer() && self.state == State::Queued && self.started_at.is_none()
    }

    /// A timer for less than a whole table. A job may have millions, so they leave no record beyond their own.
    pub fn is_small_timer(&self) -> bool {
        self.is_timer() && self.listing.is_some()
    }

    /// Whether `stride run` goes on with it while it is open, in place of starting another.
    pub fn is_continued_by_command(&self) -> bool {
        !self.is_timer() || (!self.is_small_timer() && self.started_at.is_some())
    }

    /// Whether its job's history lists it. Most timers are listed only once they need a person.
    pub fn is_shown(&self) -> bool {
        let needs_person = matches!(self.state, State::Failed | State::Partial | State::Paused);
        needs_person || self.is_continued_by_command()
    }

    /// A timer starts as its job is by then, unless that has become another kind of job.
    pub fn spec_at_start(&self, current: &Spec) -> Result<Arc<Spec>> {
        let spec = self.spec_under(current)?;
        let is_same_kind = spec.check_takes_timers().is_ok() && self.spec.has_rows_of(current);
        Ok(if is_same_kind { spec.into() } else { self.spec.clone() })
    }

    pub fn shard_count(&self) -> Option<u32> {
        self.spec.shard_count().or(self.spec.is_on_each_consumer.then_some(self.consumers.len() as u32))
    }

    /// The only consumer that may do a range, if there is one.
    pub fn consumer_of(&self, range: i64) -> Option<&String> {
        self.consumers.get(usize::try_from(range).ok()?)
    }

    /// Whether consumers may be given its ranges.
    pub fn takes_work(&self) -> bool {
        self.state == State::Running && self.opened == self.epoch && self.held.is_none()
    }

    /// The same for the ranges of one source of its fleet, or for those of none.
    pub fn takes_work_on(&self, source: Option<&str>) -> bool {
        let is_free = |state: &SourceState| state.opened == self.epoch && state.held.is_none();
        self.takes_work() && source.is_none_or(|source| self.sources.get(source).is_some_and(is_free))
    }

    /// The sources of its fleet that it has to do with. `after` needs the first, whatever `--part` says.
    pub fn fleet_sources(&self) -> impl Iterator<Item = &String> {
        let is_for_after = |source| self.spec.after.is_some() && self.spec.source.as_ref() == Some(source);
        let all = self.spec.fleet.iter().flat_map(|fleet| &fleet.sources);
        all.filter(move |source| self.only_parts.picks_source(source) || is_for_after(*source))
    }

    /// Whether a source of its fleet has yet to be opened, or to fail at that.
    pub fn has_shut_source(&self) -> bool {
        let is_shut = |state: &SourceState| state.opened != self.epoch && state.error.is_none();
        self.fleet_sources().any(|source| self.sources.get(source).is_none_or(is_shut))
    }

    /// Whether it has rows of its own, which no edit of the job's table can change.
    pub fn has_own_rows(&self) -> bool {
        if self.spec.fleet.is_some() {
            self.sources.values().any(|state| state.place.is_some())
        } else {
            self.opened > 0
        }
    }

    /// Those that ask for its present state. A doubt, or a window that is left, needs a person as a failure does.
    pub fn listeners(&self) -> impl Iterator<Item = &Notify> {
        let is_as_failed = match self.state {
            State::Paused => self.is_doubted,
            State::Cancelled => self.owes_window(),
            _ => false,
        };
        let asks =
            move |notify: &&Notify| notify.asks_for(self.state) || (is_as_failed && notify.asks_for(State::Failed));
        self.spec.notify.iter().filter(asks)
    }

    pub fn is_reported(&self) -> bool {
        self.listeners().next().is_some()
    }

    /// Whether it is a firing that `misfire` or `overlap` has dropped. One whose time another run has had is no loss.
    pub fn was_dropped(&self) -> bool {
        let is_by_policy = |why: &String| why.starts_with("misfire") || why.starts_with("overlap");
        self.state == State::Skipped && self.error.as_ref().is_some_and(is_by_policy)
    }

    /// Whether it is to pause before all its chunks are done.
    pub fn is_limited(&self) -> bool {
        self.chunk_limit.is_some_and(|limit| limit < self.chunks)
    }
}
