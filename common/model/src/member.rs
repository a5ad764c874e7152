//! What a process tells the cluster about itself.

use crate::job::Job;
use crate::run::{Run, RunId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use stride_base::time::Millis;

/// How long a member counts as alive after its last heartbeat.
pub const MEMBER_LEASE: Millis = 5_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Producer,
    #[default]
    Consumer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub node: String,
    pub role: Role,
    pub version: String,
    /// Where it serves its metrics.
    pub address: Option<String>,
    pub pool: String,
    pub threads: i64,
    pub partitions: Vec<i32>,
    pub handlers: BTreeSet<String>,
    pub sources: BTreeSet<String>,
    pub allow_commands: bool,
    /// Whether it gets its work from its own process, with no Kafka.
    pub embedded: bool,
    /// Runs whose gate is not in this consumer's source.
    pub refused: BTreeSet<RunId>,
}

impl Member {
    /// What a consumer of the job's pool lacks to run it.
    pub fn lacks(&self, job: &Job) -> Option<String> {
        if let Some(source) = job.consumer_sources().into_iter().find(|source| !self.sources.contains(*source)) {
            return Some(format!("has [sources.{source}] in its file, with a URL that it can read"));
        }
        job.actions().find_map(|action| match action.handler {
            Some(name) if !self.handlers.contains(&name) => Some(format!("has the handler {name:?}")),
            _ if !action.command.is_empty() && !self.allow_commands => Some("has `allow_commands = true`".into()),
            _ => None,
        })
    }

    pub fn serves(&self, job: &Job) -> bool {
        self.role == Role::Consumer && (self.embedded || self.pool == job.pool())
    }

    /// What keeps this consumer from the run, worded to follow "a consumer that".
    pub fn obstacle(&self, run: &Run) -> Option<String> {
        if self.refused.contains(&run.id) {
            let source = run.job.ledger_source().unwrap_or_default();
            return Some(format!(
                "finds the run's gate: the source {source:?} of {} is another database than the leader's",
                self.node
            ));
        }
        self.lacks(&run.job).or_else(|| self.partitions.is_empty().then(|| "has a Kafka partition".into()))
    }
}
