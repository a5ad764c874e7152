//! The gates of a run, one in each database that holds a ledger of it.

use super::Run;
use crate::range::Range;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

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

impl Run {
    /// Its gate in a source or, with none, in the store.
    pub fn gate(&self, source: Option<&str>) -> Gate {
        let id = match self.made_gate(source) {
            Some(made) if made.has_runs_id => self.uuid,
            _ => Uuid::new_v5(&self.uuid, source.unwrap_or_default().as_bytes()),
        };
        Gate { id, source: source.map(Into::into), epoch: self.epoch }
    }

    pub fn gate_of(&self, range: &Range) -> Gate {
        self.gate(self.spec.ledger_source_of(range.source.as_deref()))
    }

    pub fn made_gate(&self, source: Option<&str>) -> Option<&MadeGate> {
        self.gates.iter().find(|made| made.source.as_deref() == source)
    }

    pub fn made_gates(&self) -> impl Iterator<Item = Gate> {
        self.gates.iter().map(|made| self.gate(made.source.as_deref()))
    }
}
