//! The processes that are alive.

use crate::Store;
use crate::members::Known;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_base::time::rfc3339;
use stride_db::args;
use stride_model::member::Role;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeView {
    pub node: String,
    pub role: Role,
    pub leader: bool,
    pub version: String,
    pub address: Option<String>,
    pub started_at: String,
    pub pool: Option<String>,
    pub threads: i64,
    /// How many ranges it holds.
    pub ranges: i64,
    pub partitions: Vec<i32>,
    pub handlers: Vec<String>,
    pub sources: Vec<String>,
    /// The jobs that it is failing at, each with its error.
    pub failing: BTreeMap<String, String>,
}

impl Store {
    /// Producers, and then consumers in the order that strategies use.
    pub async fn node_views(&self) -> Result<Vec<NodeView>> {
        let mut tx = self.read().await?;
        let (mut members, leader) = (tx.known_members().await?, tx.leader().await?);
        let held = tx.ranges("state = 'running'", args![]).await?;
        members.retain(|known| known.is_alive);
        members.sort_by_key(|known| known.member.role == Role::Consumer);
        let view = |Known { member, started_at, .. }| {
            let consumes = member.role == Role::Consumer;
            NodeView {
                leader: !consumes && leader.as_ref() == Some(&member.node),
                ranges: held.iter().filter(|range| consumes && range.node.as_ref() == Some(&member.node)).count()
                    as i64,
                node: member.node,
                role: member.role,
                version: member.version,
                address: member.address,
                started_at: rfc3339(started_at),
                pool: consumes.then_some(member.pool),
                threads: member.threads,
                partitions: member.partitions,
                handlers: member.handlers.into_iter().collect(),
                sources: member.sources.into_iter().collect(),
                failing: member.failing.into_iter().map(|(job, failing)| (job, failing.error)).collect(),
            }
        };
        Ok(members.into_iter().map(view).collect())
    }
}
