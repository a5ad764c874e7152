//! A run: one firing of a job, with its own copy of the job's definition.

use crate::fleet::{PartFilter, SourceState};
use crate::notify::Notify;
use crate::param::Params;
use crate::spec::Spec;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::keys::{Bounds, Key};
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

/// A gate that a run has made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MadeGate {
    /// None for the store's ledger.
    pub source: Option<String>,
    /// Whether its id is the run's own, as in format 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_runs_id: bool,
}

/// What a piece must pass to commit: a row in the database that holds the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// It comes from the run and the source's name, so a URL that leads to another source's database finds no gate.
    pub id: Uuid,
    pub source: Option<String>,
    /// The only one that may commit.
    pub epoch: i64,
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

fn variant_of(params: &Params) -> String {
    let values: serde_json::Value =
        params.iter().map(|(name, param)| serde_json::json!([name, param.to_json()])).collect();
    if params.is_empty() {
        String::new()
    } else {
        Uuid::new_v5(&Uuid::nil(), values.to_string().as_bytes()).to_string()
    }
}

impl Run {
    /// A run that is in no store yet.
    pub fn draft(name: &str, spec: Arc<Spec>, origin: Origin, at: Millis) -> Self {
        let scheduled_at = if spec.timing.is_in_seconds { at - at.rem_euclid(1_000) } else { at };
        Self {
            id: RunId(0),
            uuid: Uuid::new_v4(),
            name: name.into(),
            spec,
            origin,
            timer: None,
            flow: None,
            given: Params::new(),
            variant: String::new(),
            is_anew: false,
            listing: None,
            only_parts: PartFilter::default(),
            key_count: None,
            missing: None,
            undoes: None,
            undone_by: None,
            is_forgotten: false,
            state: State::Queued,
            outcome: None,
            resumes: false,
            stage: Stage::Before,
            is_doubted: false,
            has_consent: false,
            epoch: 1,
            opened: 0,
            gates: Vec::new(),
            sources: BTreeMap::new(),
            consumers: Vec::new(),
            round: 0,
            revision: 0,
            scheduled_at,
            since: 0,
            started_at: None,
            finished_at: None,
            is_planned: false,
            ranges: 0,
            chunks: 0,
            allowance: None,
            chunk_limit: None,
            totals: Totals::default(),
            tables: BTreeMap::new(),
            held: None,
            problem: None,
            error: None,
            notify_at: None,
            worked: 0,
            resumed_at: None,
            is_sealed: false,
        }
    }

    /// The same draft, with `--param` values.
    pub fn with_given(self, given: Params) -> Result<Self> {
        let variant = variant_of(&given);
        Ok(Self { spec: self.spec.with_values(&given)?.into(), given, variant, ..self })
    }

    /// The run that a job of its flow is to have: for its time, and with its parameters.
    pub fn draft_of_member(&self, name: &str, spec: &Spec) -> Result<Self> {
        let mut differing = self.given.clone();
        differing.retain(|name, param| spec.can_use(name) && spec.params.get(name) != Some(param));
        let spec = if self.given.is_empty() { spec.clone() } else { spec.with_values(&self.given)? };
        // They are to hold through a retry after an edit.
        let mut given = self.spec.params.clone();
        given.retain(|name, param| spec.params.get(name) == Some(param));
        let draft = Self::draft(name, spec.into(), Origin::Flow, self.scheduled_at);
        let (flow, variant) = (Some(self.id), variant_of(&differing));
        Ok(Self { flow, given, variant, is_anew: self.is_anew, has_consent: self.has_consent, ..draft })
    }

    pub fn leads_flow(&self) -> bool {
        self.flow == Some(self.id)
    }

    /// Whether it is that run, or in that run's flow.
    pub fn belongs_to(&self, run: RunId) -> bool {
        self.id == run || self.flow == Some(run)
    }

    /// The variant of all its parameters. An edit of the file can give two variants the same values.
    pub fn full_variant(&self) -> String {
        variant_of(&self.spec.params)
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
        Ok(if spec.check_takes_timers().is_ok() && self.spec.has_rows_of(current) {
            spec.into()
        } else {
            self.spec.clone()
        })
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

    /// How many have been listed.
    pub fn fleet_parts(&self) -> i64 {
        self.sources.values().map(|state| state.parts.end - state.parts.start).sum()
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

    /// Its gate in a source or, with none, in the store.
    pub fn gate(&self, source: Option<&str>) -> Gate {
        let id = match self.made_gate(source) {
            Some(made) if made.has_runs_id => self.uuid,
            _ => Uuid::new_v5(&self.uuid, source.unwrap_or_default().as_bytes()),
        };
        Gate { id, source: source.map(Into::into), epoch: self.epoch }
    }

    pub fn gate_of(&self, range: &crate::range::Range) -> Gate {
        self.gate(self.spec.ledger_source_of(range.source.as_deref()))
    }

    pub fn made_gate(&self, source: Option<&str>) -> Option<&MadeGate> {
        self.gates.iter().find(|made| made.source.as_deref() == source)
    }

    pub fn made_gates(&self) -> impl Iterator<Item = Gate> {
        self.gates.iter().map(|made| self.gate(made.source.as_deref()))
    }
}
