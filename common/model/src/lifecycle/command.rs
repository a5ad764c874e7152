//! What people and triggers ask of a run. A command that is accepted is whole in the run: it needs its caller no more.

use super::{Consequence, Transition};
use crate::param::Params;
use crate::run::{Run, RunId, Stage, State};
use crate::spec::Spec;
use std::sync::Arc;
use stride_base::time::Millis;
use stride_base::{Error, Kind, Result};

#[derive(Clone, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Command {
    Pause,
    /// With an `allowance`, the run pauses again after so many more chunks.
    Resume {
        allowance: Option<i64>,
        has_consent: bool,
    },
    Cancel {
        reason: Option<String>,
    },
    /// Does what the run did not commit, with the action of the job's `current` spec.
    Retry {
        current: Arc<Spec>,
        has_consent: bool,
    },
    /// Does what the run did not commit, wholly by the job's `current` spec, and with more `given` parameters.
    Amend {
        current: Arc<Spec>,
        given: Params,
        allowance: Option<i64>,
        has_consent: bool,
    },
    /// Gives a timer that has not started the time and the parameters of this draft.
    Move(Box<Run>),
    /// Gives up the rows that an ended run has left in its window.
    Abandon,
    /// Seals an ended run, as this one is to take it back.
    Undo {
        by: RunId,
    },
    /// Gives up its undo record.
    Forget,
    /// Drops a firing that has not started.
    Skip {
        reason: String,
    },
    /// Puts the run under the limits of the job's `current` spec.
    Limit {
        current: Arc<Spec>,
    },
    /// Has its ranges dealt anew, as a source's limit has changed.
    Redeal,
}

fn refused(message: impl std::fmt::Display, help: impl std::fmt::Display) -> Error {
    Kind::Refused.error(message).help(help)
}

impl Transition {
    pub(super) fn obey(&mut self, command: &Command, now: Millis) -> Result<()> {
        match command {
            Command::Pause => self.pause(now)?,
            Command::Resume { allowance, has_consent } => self.resume(*allowance, *has_consent, now)?,
            Command::Cancel { reason } => self.cancel(reason, now)?,
            Command::Retry { current, has_consent } => self.retry(current, *has_consent, now)?,
            Command::Skip { reason } if self.run.state == State::Queued && self.run.started_at.is_none() => {
                self.skip(reason, now);
            }
            Command::Amend { current, given, allowance, has_consent } => {
                self.amend(current, given, *has_consent, now)?;
                self.run.allowance = *allowance;
            }
            Command::Move(draft) if self.run.started_at.is_none() && self.run.state.is_open() => {
                let Run { id, uuid, state, epoch, .. } = self.run;
                self.run = Run { id, uuid, state, epoch, ..Run::clone(draft) };
            }
            Command::Abandon if self.run.owes_window() => (self.run.is_sealed, self.run.notify_at) = (true, None),
            Command::Undo { by } => {
                self.check_has_record()?;
                (self.run.is_sealed, self.run.undone_by, self.run.notify_at) = (true, Some(*by), None);
            }
            Command::Forget if self.run.is_forgotten => {}
            Command::Forget => self.check_has_record().map(|()| self.run.is_forgotten = true)?,
            Command::Limit { current } if self.run.state.is_open() => self.limit(current)?,
            Command::Redeal if self.run.state == State::Running => {
                self.run.revision += 1;
                self.follow(Consequence::RecallUnclaimed);
            }
            Command::Abandon | Command::Move(_) | Command::Skip { .. } | Command::Limit { .. } | Command::Redeal => {}
        }
        Ok(())
    }

    fn has_ended(&self) -> Error {
        let (id, state) = (self.run.id, self.run.outcome.unwrap_or(self.run.state));
        let help = match state {
            State::Succeeded => "`stride run` starts another".into(),
            _ => format!("`stride retry {id}` does what it left"),
        };
        refused(format!("run {id} has ended as {state}"), help)
    }

    fn check_has_record(&self) -> Result<()> {
        let (run, id) = (&self.run, self.run.id);
        let (message, help) = match run.undoes {
            Some(first) => {
                (format!("is itself the undo of run {first}"), format!("`stride undo {first}` goes on with that"))
            }
            None if !run.spec.has_undo() => {
                ("kept no record".into(), "a run keeps one with `undo = true`, or --undo".into())
            }
            None if run.is_forgotten => {
                ("has had its record dropped".into(), "only a backup can take it back now".into())
            }
            None if !run.state.is_at_rest() => (format!("is {}", run.state), format!("first `stride pause {id}`")),
            None => return Ok(()),
        };
        Err(refused(format!("run {id} {message}"), help))
    }

    fn pause(&mut self, now: Millis) -> Result<()> {
        match self.run.state {
            State::Queued => self.enter(State::Paused, now),
            State::Running => self.stop(State::Paused),
            State::Paused | State::Stopping => self.run.resumes = false,
            _ => return Err(self.has_ended()),
        }
        Ok(())
    }

    fn resume(&mut self, allowance: Option<i64>, has_consent: bool, now: Millis) -> Result<()> {
        let has_limit = self.run.chunk_limit.or(self.run.allowance).is_some();
        match (self.run.state, self.run.outcome) {
            (State::Paused, _) => {
                self.requeue(now);
                self.follow(Consequence::Unpark);
            }
            (State::Stopping, Some(State::Paused)) => self.run.resumes = true,
            // The same command, repeated while its run is at work, asks for nothing more.
            (State::Queued | State::Running, _) if has_limit || allowance.is_none() => return Ok(()),
            (State::Queued, _) => {}
            // Its chunks can be counted only while none commits.
            (State::Running, _) => {
                self.stop(State::Paused);
                self.run.resumes = true;
            }
            _ => return Err(self.has_ended()),
        }
        (self.run.allowance, self.run.has_consent) = (allowance, has_consent);
        Ok(())
    }

    fn cancel(&mut self, reason: &Option<String>, now: Millis) -> Result<()> {
        match (self.run.state, self.run.outcome) {
            (State::Cancelled, _) | (_, Some(State::Cancelled | State::Succeeded | State::Failed)) => {}
            (state, _) if !state.is_open() => return Err(self.has_ended()),
            _ => {
                self.run.error.clone_from(reason);
                match self.run.started_at {
                    Some(_) => self.stop(State::Cancelled),
                    // It has no gate to raise.
                    None => self.enter(State::Cancelled, now),
                }
            }
        }
        Ok(())
    }

    fn retry(&mut self, current: &Spec, has_consent: bool, now: Millis) -> Result<()> {
        let (id, name) = (self.run.id, &self.run.name);
        let (message, help) = match self.run.state {
            // A retry that was cut short is continued by the same command.
            State::Stopping if self.run.round > 0 && self.run.outcome != Some(State::Paused) => return Ok(()),
            state if state.is_open() && self.run.round > 0 => return self.resume(None, has_consent, now),
            state if state.is_open() => {
                (format!("has not ended: it is {state}"), format!("`stride run {name}` continues it"))
            }
            _ => {
                self.check_work_is_left()?;
                // Until it has been opened, a run has no rows of its own, and the mend may be the table's name.
                let spec = match self.run.has_own_rows() {
                    false => self.run.spec_under(current)?,
                    true => self.run.spec.with_action_of(current)?,
                };
                self.begin_round(spec, has_consent, now);
                return Ok(());
            }
        };
        Err(refused(format!("run {id} {message}"), help))
    }

    fn check_work_is_left(&self) -> Result<()> {
        let (message, help) = match self.run.state {
            _ if self.run.undone_by.is_some() => ("has been undone", "start again with `stride run --new`"),
            State::Succeeded => ("succeeded, so nothing is left to do", "`stride run` starts another"),
            State::Cancelled if self.run.is_timer() && self.run.started_at.is_none() => {
                ("is a timer that was cancelled before its time", "set it again")
            }
            State::Skipped => ("was skipped, and never began", "`stride backfill` runs its time"),
            state if !state.is_at_rest() => ("is at work", "pause it first"),
            _ if self.run.is_sealed => {
                ("was abandoned or replaced, or is being pruned", "start again with `stride run --new`")
            }
            _ => return Ok(()),
        };
        Err(refused(format!("run {} {message}", self.run.id), help))
    }

    fn amend(&mut self, current: &Spec, given: &Params, has_consent: bool, now: Millis) -> Result<()> {
        self.check_work_is_left()?;
        self.run.given.extend(given.clone());
        let (old, spec) = (self.run.spec.clone(), self.run.spec_under(current)?);
        if self.run.has_own_rows() {
            old.check_amendment(&spec)?;
        }
        if self.run.has_own_rows() && old.rows.is_some() {
            self.run.is_planned = false;
            self.follow(Consequence::Replan {
                piece_rows: Some(spec.chunk_size).filter(|size| *size < old.chunk_size),
            });
        }
        self.begin_round(spec, has_consent, now);
        Ok(())
    }

    fn begin_round(&mut self, spec: Spec, has_consent: bool, now: Millis) {
        (self.run.spec, self.run.allowance, self.run.has_consent) = (spec.into(), None, has_consent);
        self.run.round += 1;
        if self.run.spec.fleet.is_some() {
            self.run.is_planned = false;
        }
        self.run.sources.retain(|_, state| state.place.is_some());
        self.run.sources.values_mut().for_each(|state| state.error = None);
        if self.run.stage == Stage::After {
            self.run.stage = Stage::Rows;
        }
        self.requeue(now);
        self.follow(Consequence::Redo);
    }

    fn limit(&mut self, current: &Spec) -> Result<()> {
        if self.run.spec.limits == current.limits || self.run.spec.fault().is_some() {
            return Ok(());
        }
        if self.run.spec.limits.max_chunks != current.limits.max_chunks {
            self.follow(Consequence::RecallUnclaimed);
        }
        if !current.limits.has_conditions() {
            self.hold(None);
        }
        self.run.spec = self.run.spec.with_limits_of(current)?.into();
        self.run.revision += 1;
        Ok(())
    }
}
