//! A run's life, as one pure function from a run and an input to the run and what follows.
//!
//! ```text
//! queued --> running --> stopping --> paused | succeeded | partial | failed | cancelled
//!    ^--------------- resume, retry -----'
//! ```

mod command;
mod fact;
mod source;
#[cfg(test)]
mod tests;

pub use command::Command;
pub use fact::Fact;
pub use source::SourceFact;

use crate::run::{Run, State};
use stride_base::Result;
use stride_base::time::Millis;

#[derive(Clone, Debug)]
pub enum Input {
    /// What someone asks. It may be refused.
    Command(Command),
    /// What a duty has found or done.
    Fact(Fact),
}

/// What the store must do beside saving the run, in the same transaction.
#[derive(Clone, Debug, PartialEq)]
pub enum Consequence {
    Event(String, Option<String>),
    /// Makes the range of a step, or lets it be tried again.
    BeginStep(i64),
    /// Makes a range for each shard of a job with no table.
    AddShards,
    /// Frees the ranges that a chunk limit had parked.
    Unpark,
    /// Frees all ranges that have work left.
    Redo,
    /// Takes back the ranges that consumers have not claimed, whose slots were dealt under other limits.
    RecallUnclaimed,
    /// Takes back all ranges that are out.
    RecallAll,
    /// Has the table's ends read again. Pieces may have to be smaller than the chunks that were cut.
    Replan {
        piece_rows: Option<u64>,
    },
    /// Fails the ranges of a source, with this error.
    FailSource(String, String),
    NoteSuccess,
    PauseSchedule,
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub run: Run,
    pub consequences: Vec<Consequence>,
}

impl Transition {
    fn follow(&mut self, consequence: Consequence) {
        self.consequences.push(consequence);
    }

    fn note(&mut self, event: impl ToString, detail: Option<String>) {
        self.follow(Consequence::Event(event.to_string(), detail));
    }

    fn enter(&mut self, state: State, now: Millis) {
        (self.run.state, self.run.outcome) = (state, None);
        self.run.worked += self.run.resumed_at.map_or(0, |since| (now - since).max(0));
        self.run.resumed_at = (state == State::Running).then_some(now);
        self.run.finished_at = (!state.is_open()).then_some(now);
        self.note(state, self.run.error.clone());
    }

    /// Ends a firing that has done nothing.
    fn skip(&mut self, reason: &str, now: Millis) {
        (self.run.error, self.run.problem) = (Some(reason.into()), None);
        self.enter(State::Skipped, now);
        self.report(now);
    }

    fn report(&mut self, now: Millis) {
        self.run.notify_at = self.run.is_reported().then_some(now);
    }

    /// Sets out for `outcome`, which is reported only once the gates have been raised.
    fn stop(&mut self, outcome: State) {
        (self.run.state, self.run.outcome, self.run.resumes) = (State::Stopping, Some(outcome), false);
        self.run.epoch += 1;
        self.note(State::Stopping, Some(format!("to be {outcome}")));
    }

    /// Sends a run that is at rest back to the queue. A timer that has begun needs no turn.
    fn requeue(&mut self, now: Millis) {
        (self.run.error, self.run.chunk_limit, self.run.resumes) = (None, None, false);
        self.run.is_doubted = false;
        self.run.epoch += 1;
        let is_begun_timer = self.run.is_timer() && self.run.started_at.is_some();
        self.enter(if is_begun_timer { State::Running } else { State::Queued }, now);
    }
}

pub fn apply(run: &Run, input: &Input, now: Millis) -> Result<Transition> {
    let mut transition = Transition { run: run.clone(), consequences: Vec::new() };
    match input {
        Input::Command(command) => transition.obey(command, now)?,
        Input::Fact(fact) => transition.learn(fact, now)?,
    }
    Ok(transition)
}
