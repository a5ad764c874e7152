//! Which of a flow's jobs start next, and how the flow stands. Pure functions of its runs' states.

use crate::run::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

/// Those of the flow's jobs that have a run.
pub type States = HashMap<String, State>;

/// What a person has asked of a whole flow. No job of it starts meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Halt {
    Pause,
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Waiting,
    /// It descends from a job that has ended, and has not succeeded; or the flow was cancelled.
    Blocked,
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    Has(State),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FlowNode")]
pub struct Node {
    pub job: String,
    pub needs: Vec<String>,
    /// The length of the longest path from the root.
    pub depth: usize,
}

/// Its jobs, each after all that it needs. The first is the root.
#[derive(Clone, Debug)]
pub struct Graph(pub Vec<Node>);

impl Graph {
    /// A job that does not descend from the root, or is in a cycle, is left out.
    pub fn of(root: &str, mut needs: BTreeMap<String, Vec<String>>) -> Self {
        let mut nodes = vec![Node { job: root.into(), needs: Vec::new(), depth: 0 }];
        let mut placed = std::collections::HashSet::from([root.to_owned()]);
        for depth in 1.. {
            let ready: Vec<_> =
                needs.extract_if(.., |_, needs| needs.iter().all(|need| placed.contains(need))).collect();
            if ready.is_empty() {
                break;
            }
            placed.extend(ready.iter().map(|(job, _)| job.clone()));
            nodes.extend(ready.into_iter().map(|(job, needs)| Node { job, needs, depth }));
        }
        Self(nodes)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|node| node.job.as_str())
    }

    /// The jobs that have no run, and whose needs have all succeeded.
    pub fn due<'a>(&'a self, states: &'a States) -> impl Iterator<Item = &'a str> {
        let is_met = |need: &String| states.get(need) == Some(&State::Succeeded);
        let due = self.0.iter().filter(move |node| !states.contains_key(&node.job) && node.needs.iter().all(is_met));
        due.map(|node| node.job.as_str())
    }

    /// In the order of its jobs.
    pub fn standings(&self, states: &States, halt: Option<Halt>) -> Vec<Standing> {
        let mut known = HashMap::<&str, Standing>::new();
        for Node { job, needs, .. } in &self.0 {
            let blocks = |need: &String| match known.get(need.as_str()) {
                Some(Standing::Has(state)) => !state.is_open() && *state != State::Succeeded,
                other => other == Some(&Standing::Blocked),
            };
            let unstarted = if halt == Some(Halt::Cancel) || needs.iter().any(blocks) {
                Standing::Blocked
            } else {
                Standing::Waiting
            };
            known.insert(job, states.get(job).map_or(unstarted, |state| Standing::Has(*state)));
        }
        self.jobs().map(|job| known[job]).collect()
    }

    /// The state of the whole.
    pub fn state(&self, states: &States, halt: Option<Halt>) -> State {
        let (has, has_due) = (|state| states.values().any(|own| *own == state), self.due(states).next().is_some());
        match halt {
            None if has_due || states.values().any(|state| !state.is_at_rest()) => State::Running,
            Some(_) if states.values().any(|state| !state.is_at_rest()) => State::Stopping,
            Some(Halt::Cancel) if has(State::Paused) => State::Stopping,
            Some(Halt::Pause) if has_due => State::Paused,
            _ if has(State::Paused) => State::Paused,
            _ if self.jobs().all(|job| states.get(job) == Some(&State::Succeeded)) => State::Succeeded,
            _ if self.jobs().next().and_then(|root| states.get(root)) == Some(&State::Skipped) => State::Skipped,
            Some(Halt::Cancel) => State::Cancelled,
            _ if has(State::Failed) || has(State::Skipped) => State::Failed,
            _ if has(State::Partial) => State::Partial,
            _ => State::Cancelled,
        }
    }

    /// The job, and all that descend from it.
    pub fn branch<'a>(&'a self, job: &'a str) -> Vec<&'a str> {
        let mut branch = vec![job];
        for node in &self.0 {
            if node.needs.iter().any(|need| branch.contains(&need.as_str())) {
                branch.push(&node.job);
            }
        }
        branch
    }
}
