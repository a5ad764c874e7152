//! What duties report of a run.

use super::{Consequence, SourceFact, Transition};
use crate::job::OnFailure;
use crate::range::{AFTER, BEFORE};
use crate::run::{MadeGate, Stage, State, Totals};
use crate::spec::Spec;
use std::sync::Arc;
use stride_base::time::{DAY, Millis};
use stride_base::{Kind, Result};

#[derive(Clone, Debug)]
pub enum Fact {
    /// Its turn has come. `since` counts only at its first start.
    Admitted { since: Millis },
    /// It is a timer whose time has come, and starts with this spec.
    Due(Arc<Spec>),
    /// It has passed its checks, and its gates let its epoch through.
    Opened {
        gates: Vec<MadeGate>,
        since: Millis,
        chunk_limit: Option<i64>,
        held: Option<String>,
        consumers: Vec<String>,
    },
    /// Another store's run has had its time.
    Needless(String),
    /// What its conditions say, as they were at this revision.
    Held { revision: i64, reason: Option<String> },
    /// What keeps the leader from its next step, which is tried again.
    Blocked(String),
    /// News of one source of its fleet.
    OfSource(String, SourceFact),
    /// The stage before this one is done.
    Entered(Stage),
    /// More of its ranges are stored.
    Cut { ranges: i64, chunks: i64, is_last: bool },
    /// So many of its listed keys are in none of the parts that have been cut.
    Missing(i64),
    /// Something has changed under it that a person must judge.
    Doubted(String),
    /// It has nothing more to do, or can do no more.
    Ended { outcome: State, error: Option<String> },
    /// Its gates are raised, and it has moved so many rows of each table.
    Moved(std::collections::BTreeMap<String, u64>),
    /// Its gates are raised, and its ledgers summed.
    Settled(Totals),
    /// Its ledger is gone for good, and it ends in this state. `rows` is what consumers reported.
    Uncounted { state: State, rows: i64, error: String },
    /// So many more rows have been committed into its window, too late for it.
    Late(i64),
    /// Its alerts have been written, and are on their way.
    Reported,
    /// The flow that it leads has ended in this state.
    FlowEnded(State),
    /// It is about to be pruned.
    Sealed,
}

impl Fact {
    /// Whether it can be true of a run in this state.
    fn fits(&self, state: State) -> bool {
        match self {
            Self::Admitted { .. } | Self::Due(_) => state == State::Queued,
            Self::Blocked(_) => matches!(state, State::Running | State::Stopping),
            Self::Moved(_) | Self::Settled(_) | Self::Uncounted { .. } => state == State::Stopping,
            Self::Reported => true,
            Self::Late(_) => state == State::Stopping || !state.is_open(),
            Self::Sealed | Self::FlowEnded(_) => !state.is_open(),
            _ => state == State::Running,
        }
    }
}

impl Transition {
    pub(super) fn learn(&mut self, fact: &Fact, now: Millis) -> Result<()> {
        if !fact.fits(self.run.state) {
            return Err(Kind::Stopped.error("the run has moved on"));
        }
        match fact.clone() {
            Fact::Admitted { since } => {
                if self.run.started_at.is_none() {
                    (self.run.started_at, self.run.since) = (Some(now), since);
                }
                self.enter(State::Running, now);
            }
            Fact::Due(spec) => {
                (self.run.spec, self.run.started_at) = (spec, Some(now));
                self.enter(State::Running, now);
            }
            Fact::Opened { gates, since, chunk_limit, held, consumers } => {
                (self.run.since, self.run.consumers) = (since, consumers);
                self.open(gates, chunk_limit, held);
            }
            Fact::Needless(reason) => self.skip(&reason, now),
            Fact::Late(rows) => self.fall_short(rows, now),
            Fact::Held { revision, reason } if revision == self.run.revision => self.hold(reason),
            Fact::Held { .. } => {}
            Fact::Blocked(problem) => self.run.problem = Some(problem),
            Fact::OfSource(source, fact) => self.learn_of_source(source, fact),
            Fact::Entered(stage) => self.begin_stage(stage),
            Fact::Cut { ranges, chunks, is_last } => self.cut(ranges, chunks, is_last),
            Fact::Doubted(doubt) => {
                (self.run.error, self.run.is_doubted) = (Some(doubt), true);
                self.stop(State::Paused);
            }
            Fact::Ended { outcome, error } => {
                self.run.error = error;
                self.stop(outcome);
            }
            Fact::Moved(tables) => self.run.tables = tables,
            Fact::Settled(totals) => self.settle(totals, now),
            Fact::Uncounted { state, rows, error } => {
                (self.run.error, self.run.resumes) = (Some(error), false);
                self.rest(state, Totals { rows, ..self.run.totals }, now);
            }
            Fact::Reported => {
                self.run.notify_at = (self.run.owes_window() && self.run.is_reported()).then_some(now + DAY)
            }
            Fact::Sealed => (self.run.is_sealed, self.run.is_forgotten) = (true, true),
            Fact::FlowEnded(state) => {
                self.note("flow ended", Some(state.to_string()));
                let is_asked_for = self.run.spec.notify.iter().any(|notify| notify.asks_for(state));
                if is_asked_for || self.run.is_reported() && self.run.owes_window() {
                    self.run.notify_at = Some(now);
                }
            }
            Fact::Missing(keys) => self.run.missing = Some(keys),
        }
        Ok(())
    }

    fn open(&mut self, gates: Vec<MadeGate>, chunk_limit: Option<i64>, held: Option<String>) {
        gates.into_iter().for_each(|gate| self.add_gate(gate));
        let run = &mut self.run;
        (run.opened, run.chunk_limit, run.allowance) = (run.epoch, chunk_limit, None);
        run.problem = None;
        self.hold(held);
        match (self.run.stage, &self.run.spec.before) {
            (Stage::Before, Some(_)) => self.begin_stage(Stage::Before),
            (Stage::Before | Stage::Rows, _) => self.begin_stage(Stage::Rows),
            (Stage::Calls | Stage::After, _) => {}
        }
    }

    pub(super) fn add_gate(&mut self, gate: MadeGate) {
        if self.run.made_gate(gate.source.as_deref()).is_none() {
            self.run.gates.push(gate);
        }
    }

    pub(super) fn hold(&mut self, reason: Option<String>) {
        if reason.is_some() != self.run.held.is_some() && self.run.state == State::Running {
            self.note(if reason.is_some() { "held" } else { "released" }, reason.clone());
        }
        self.run.held = reason;
    }

    fn begin_stage(&mut self, stage: Stage) {
        (self.run.stage, self.run.problem) = (stage, None);
        match stage {
            Stage::Before => self.follow(Consequence::BeginStep(BEFORE)),
            Stage::After => self.follow(Consequence::BeginStep(AFTER)),
            Stage::Rows if self.run.spec.has_no_action() && !self.run.is_planned => self.cut(0, 0, true),
            // With no table, there is nothing to look at first.
            Stage::Rows if self.run.spec.rows.is_none() && !self.run.is_planned => {
                let shards = self.run.shard_count().unwrap_or(1).into();
                self.follow(Consequence::AddShards);
                self.cut(shards, shards, true);
            }
            Stage::Calls | Stage::Rows => {}
        }
    }

    fn cut(&mut self, ranges: i64, chunks: i64, is_last: bool) {
        self.run.ranges += ranges;
        self.run.chunks += chunks;
        (self.run.is_planned, self.run.problem) = (is_last, None);
        if is_last {
            self.note(
                "planned",
                Some(format!(
                    "{}, {}",
                    stride_base::counted(self.run.ranges, "range"),
                    stride_base::counted(self.run.chunks, "chunk")
                )),
            );
        }
    }

    /// Success is reported only if the ledger bears it out.
    fn settle(&mut self, totals: Totals, now: Millis) {
        let state = match self.run.outcome.unwrap_or(State::Failed) {
            State::Succeeded if let Some(shortfall) = self.run.shortfall(&totals) => {
                self.run.error = Some(shortfall);
                State::Failed
            }
            State::Succeeded if totals.late > 0 => {
                self.run.error = Some(self.lateness(totals.late));
                State::Partial
            }
            State::Succeeded if totals.skipped > 0 => State::Partial,
            outcome => outcome,
        };
        self.rest(state, totals, now);
    }

    fn lateness(&self, rows: i64) -> String {
        format!(
            "others have committed {rows} rows into its window since its work began, which may not be done; find and do \
             them by hand, and then `stride cancel {} --abandon`; a longer `lag` waits for such rows",
            self.run.id
        )
    }

    fn fall_short(&mut self, rows: i64, now: Millis) {
        self.run.totals.late += rows;
        if self.run.state == State::Succeeded {
            self.run.error = Some(self.lateness(self.run.totals.late));
            self.enter(State::Partial, now);
            self.report(now);
        }
    }

    fn rest(&mut self, state: State, totals: Totals, now: Millis) {
        if self.run.outcome != Some(State::Succeeded) {
            self.follow(Consequence::RecallAll);
        }
        (self.run.totals, self.run.held, self.run.problem) = (totals, None, None);
        self.run.sources.values_mut().for_each(|source| (source.held, source.problem) = (None, None));
        self.enter(state, now);
        if self.run.resumes {
            self.requeue(now);
            return self.follow(Consequence::Unpark);
        }
        // A root's `notify` speaks for its flow.
        if state.is_open() || !self.run.leads_flow() {
            self.report(now);
        }
        match state {
            State::Succeeded if self.run.listing.is_none() => self.follow(Consequence::NoteSuccess),
            _ if self.run.is_timer() || self.run.flow.is_some() => {}
            State::Failed | State::Partial if self.run.spec.firings.on_failure == OnFailure::Pause => {
                self.follow(Consequence::PauseSchedule)
            }
            _ => {}
        }
    }
}
