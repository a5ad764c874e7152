//! What duties report of one source of a run's fleet. Each source goes at its own pace.

use super::{Consequence, Transition};
use crate::fleet::SourceState;
use crate::run::MadeGate;

#[derive(Clone, Debug)]
pub enum SourceFact {
    /// Its tables are stored as the parts of these numbers.
    Listed {
        place: String,
        parts: std::ops::Range<i64>,
    },
    /// Its parts are dropped, before any was begun.
    Unlisted,
    /// The parts that have work left have passed their checks, and its gate lets the run's epoch through.
    Opened {
        gate: MadeGate,
        held: Option<String>,
    },
    /// What its conditions say, as they were at this revision.
    Held {
        revision: i64,
        reason: Option<String>,
    },
    /// What keeps the leader from its next step there, or that nothing does any more.
    Blocked(Option<String>),
    Failed(String),
}

impl Transition {
    pub(super) fn learn_of_source(&mut self, source: String, fact: SourceFact) {
        let mut state = self.run.sources.remove(&source).unwrap_or_default();
        let was_held = state.held.is_some();
        match fact {
            SourceFact::Listed { place, parts } => (state.place, state.parts) = (Some(place), parts),
            SourceFact::Unlisted => state = SourceState::default(),
            SourceFact::Opened { gate, held } => {
                self.add_gate(gate);
                (state.opened, state.held, state.problem) = (self.run.epoch, held, None);
            }
            SourceFact::Held { revision, reason } if revision == self.run.revision => state.held = reason,
            SourceFact::Held { .. } => {}
            SourceFact::Blocked(problem) => state.problem = problem,
            SourceFact::Failed(error) => {
                self.follow(Consequence::FailSource(source.clone(), error.clone()));
                (state.opened, state.problem, state.error) = (0, None, Some(error));
            }
        }
        match &state.held {
            Some(reason) if !was_held => self.note("held", Some(format!("{source}: {reason}"))),
            None if was_held => self.note("released", Some(source.clone())),
            _ => {}
        }
        self.run.sources.insert(source, state);
    }
}
