//! Flows: jobs that are joined by `needs`, and descend from one root.
//!
//! The root's definition holds those of all the others. So a flow is stored and fired as one, and no edit reaches one
//! that is under way.

mod graph;
mod linking;
#[cfg(test)]
mod tests;

pub use graph::{Graph, Halt, Node, Standing, States};
pub use linking::link;

use crate::spec::Spec;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::Result;

/// What a job that has needs knows of its root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Under {
    pub root: String,
    /// The name of the root's zone, which is that of the flow's date.
    pub timezone: Option<String>,
    /// Whether the root fires at most daily.
    pub is_daily: bool,
}

/// A root's descendants, as its definition holds them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Descendants {
    pub root: String,
    pub jobs: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug)]
pub struct Flow {
    pub graph: Graph,
    /// All but the root.
    pub members: BTreeMap<String, Arc<Spec>>,
}

impl Flow {
    pub(crate) fn of(Descendants { root, jobs }: &Descendants) -> Result<Self> {
        let compile =
            |(name, job): (&String, &serde_json::Value)| Ok((name.clone(), Arc::new(Spec::stored(&job.to_string())?)));
        let members: BTreeMap<_, _> = jobs.iter().map(compile).collect::<Result<_>>()?;
        if let Some(fault) = members.values().find_map(|spec| spec.fault()) {
            return Err(fault.clone());
        }
        let needs = members.iter().map(|(name, spec)| (name.clone(), spec.needs().to_vec()));
        Ok(Self { graph: Graph::of(root, needs.collect()), members })
    }
}
