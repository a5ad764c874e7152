//! What a process tells the cluster about itself.

use crate::run::{Run, RunId};
use crate::spec::{Code, Spec};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use stride_base::time::Millis;

/// How long a member counts as alive after its last heartbeat.
pub const MEMBER_LEASE: Millis = 5_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Producer,
    #[default]
    Consumer,
}

/// What carries a range from the leader to a consumer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Carrier {
    #[default]
    Kafka,
    Store,
}

/// A job that a consumer has failed at, and has done nothing of since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    pub error: String,
    /// Whether it has rested long enough to be tried with one range.
    pub may_be_tried: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub node: String,
    pub role: Role,
    pub version: String,
    /// Where it serves its metrics.
    pub address: Option<String>,
    pub carrier: Carrier,
    pub pool: String,
    /// Whether it also does the jobs of pools that have no consumer.
    pub covers_other_pools: bool,
    /// Set for a `stride run`, which stands in for the services that this run lacks.
    pub stands_in_for: Option<RunId>,
    /// Whether it may be its own leader, so that its death says nothing of the ranges that it held.
    pub is_self_led: bool,
    pub threads: i64,
    /// Whether a range that is sent to it would arrive.
    pub is_listening: bool,
    pub partitions: Vec<i32>,
    /// What Kafka says of its having none.
    pub deafness: Option<String>,
    /// Whether all its threads have been taken for a while, by pieces that do not end.
    pub is_jammed: bool,
    /// How many more ranges than usual it may have in hand, as it has lately been finishing hundreds a second.
    pub appetite: i64,
    /// By job.
    pub failing: BTreeMap<String, Failing>,
    pub handlers: BTreeSet<String>,
    pub sources: BTreeSet<String>,
    pub allow_commands: bool,
    /// Runs that began in another database than this consumer's, each with what shows that.
    pub refused: BTreeMap<RunId, String>,
    /// Stored definitions that came from a producer's file, and that this producer's file has otherwise.
    pub disowned: BTreeMap<String, String>,
}

impl Member {
    fn lacks_handler<'a>(&self, spec: &'a Spec) -> Option<&'a String> {
        let mut names = spec.codes().filter_map(|code| if let Code::Handler(name) = code { Some(name) } else { None });
        names.find(|name| !self.handlers.contains(*name))
    }

    /// What it lacks to run the job, worded to follow "a consumer that".
    pub fn lacks(&self, spec: &Spec) -> Option<String> {
        if let Some(source) = spec.consumer_sources().into_iter().find(|source| !self.sources.contains(*source)) {
            return Some(format!("has [sources.{source}] in its file, with a URL that it can read"));
        }
        if let Some(name) = self.lacks_handler(spec) {
            return Some(format!("has the handler {name:?}"));
        }
        let runs_commands = spec.codes().any(|code| matches!(code, Code::Command(_)));
        (runs_commands && !self.allow_commands).then(|| "has `allow_commands = true`".into())
    }

    /// What keeps it from the run, worded to follow "a consumer that". `carrier` is the leader's.
    pub fn obstacle(&self, run: &Run, carrier: Carrier) -> Option<String> {
        if let Some(why) = self.refused.get(&run.id) {
            return Some(format!("has the run's database; on {}, {why}", self.node));
        }
        let crowded = "its group has more consumers than partitions, perhaps another cluster's with the same namespace";
        let deaf = || {
            format!("has a Kafka partition; {} has none: {}", self.node, self.deafness.as_deref().unwrap_or(crowded))
        };
        let unreached = match (carrier, self.carrier) {
            (Carrier::Kafka, Carrier::Store) => Some("has [kafka] in its file, as the leader has"),
            (Carrier::Store, Carrier::Kafka) => Some("has no [kafka] in its file, as the leader has none"),
            _ if self.is_listening => None,
            (Carrier::Kafka, _) => return self.lacks(&run.spec).or_else(|| Some(deaf())),
            (Carrier::Store, _) => Some("is not shutting down"),
        };
        self.lacks(&run.spec).or(unreached.map(Into::into))
    }

    /// Whether it may ever be given the run's ranges.
    pub fn may_serve(&self, run: &Run) -> bool {
        let is_its_pool = self.pool == run.spec.placement.pool || self.covers_other_pools;
        self.role == Role::Consumer && self.stands_in_for.map_or(is_its_pool, |only| run.belongs_to(only))
    }
}

/// The members whose task the run is: the services of its pool, or else those that cover other pools, or else a
/// stand-in. A handler may be built into the stand-in alone.
pub fn serving<'a>(members: &'a [Member], run: &Run) -> Vec<&'a Member> {
    let willing = members.iter().filter(|member| member.may_serve(run));
    let (stand_ins, mut services): (Vec<_>, Vec<_>) = willing.partition(|member| member.stands_in_for.is_some());
    let is_of_pool = |member: &&Member| member.pool == run.spec.placement.pool;
    if services.iter().any(is_of_pool) {
        services.retain(is_of_pool);
    }
    let is_served = services.iter().any(|service| service.lacks_handler(&run.spec).is_none());
    if is_served || stand_ins.is_empty() { services } else { stand_ins }
}

/// The consumers that could take the run's ranges now, and are not failing at its job.
pub fn sound<'a>(members: &'a [Member], run: &Run) -> impl Iterator<Item = &'a Member> {
    let is_sound =
        |member: &&Member| member.obstacle(run, member.carrier).is_none() && !member.failing.contains_key(&run.name);
    serving(members, run).into_iter().filter(is_sound).collect::<Vec<_>>().into_iter()
}
