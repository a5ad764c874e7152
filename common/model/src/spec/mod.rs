//! A job, compiled: typed so that a wrong mix of keys cannot be held, and with every default filled in.

mod compile;
mod difference;
mod edit;
mod fleet;
mod mistake;
mod moving;
mod new;
mod sources;
mod sql;
mod timing;
mod undo;
mod work;

pub use compile::check_name;
pub use difference::{Difference, Keys};
pub use mistake::{AtKey, Mistake};
pub use moving::{Archive, ArchiveTables, Children, ListedChild, Removal, Restore, Restoring};
pub use timing::{Timing, WindowCondition};
pub use work::{Call, Code, Copy, Program, Read, Reading, Service, Sql, Undo, Work, Write};

use crate::fleet::Fleet;
use crate::flow::Flow;
use crate::job::{Job, Misfire, OnFailure, Overlap, PauseWhen, Split, Strategy};
use crate::notify::Notify;
use crate::param::Params;
use crate::schedule::Schedule;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use stride_base::time::{Millis, Period, Window, Zone};
use stride_base::{Error, Kind, Result, Setting};

/// Which rows a job covers, and how they are cut.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    pub table: String,
    pub alias: Option<String>,
    /// Empty for the primary key.
    pub key: Vec<String>,
    pub filter: Option<String>,
    pub split: Split,
    pub shares_key_with: Vec<String>,
    pub beyond_chunk: bool,
    /// What must be true of each row once it is done.
    pub verify: Option<String>,
    pub max_rows: Option<u64>,
    /// Whether what is changed is recorded.
    pub undo: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shards {
    pub count: u32,
    pub parameters: BTreeMap<u32, String>,
}

/// What becomes of a job's firings.
#[derive(Clone, Debug)]
pub struct Firings {
    pub are_enabled: bool,
    pub overlap: Overlap,
    /// Whether any number of firings may wait, as each is a date of its own.
    pub queues_all: bool,
    pub misfire: Misfire,
    pub misfire_after: Period,
    pub on_failure: OnFailure,
}

/// Who does a job's ranges.
#[derive(Clone, Debug)]
pub struct Placement {
    pub pool: String,
    pub priority: i32,
    pub strategy: Strategy,
}

/// What a run puts up with.
#[derive(Clone, Debug)]
pub struct Tolerance {
    pub retries: u32,
    pub retry_delay: Duration,
    pub timeout: Option<Duration>,
    pub lock_timeout: Duration,
    pub failover: bool,
    pub max_skipped: u32,
}

/// What an edit changes in a run under way.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub max_chunks: Option<u32>,
    pub max_rows_per_second: Option<u64>,
    pub target_duration: Option<Period>,
    pub window: Option<Window>,
    pub max_replica_lag: Option<Period>,
    pub pause_when: Option<PauseWhen>,
}

impl Limits {
    /// Whether the leader must see a condition met before any work is handed out.
    pub fn has_conditions(&self) -> bool {
        self.window.is_some() || self.max_replica_lag.is_some() || self.pause_when.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Spec {
    job: Arc<Job>,
    /// The job as JSON.
    definition: Arc<str>,
    schedule: Schedule,
    pub firings: Firings,
    pub timing: Timing,
    /// Whether this definition replaces a stored one.
    pub overwrites: bool,
    /// In a flow, that of its root.
    pub timezone: Option<Zone>,
    /// Given if other jobs descend from it, and it from none.
    pub flow: Option<Arc<Flow>>,
    /// Given where it has many parts. `source` is then the first of them, and the name in `rows` is of no use.
    pub fleet: Option<Arc<Fleet>>,
    pub source: Option<String>,
    pub rows: Option<Coverage>,
    pub range_size: u64,
    pub chunk_size: u64,
    pub shards: Option<Shards>,
    /// Whether it has a shard for each consumer of its pool, in place of a fixed number.
    pub is_on_each_consumer: bool,
    pub params: Params,
    pub before: Option<Work>,
    pub work: Work,
    pub after: Option<Work>,
    /// The source that holds the ledger and the gate. Without one, the store does.
    pub ledger_source: Option<String>,
    pub placement: Placement,
    pub tolerance: Tolerance,
    pub limits: Limits,
    pub notify: Vec<Notify>,
    pub deadline: Option<Period>,
    /// Whether all that it does is rolled back.
    pub is_trial: bool,
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        self.job == other.job && (self.fault().is_none() || self.definition == other.definition)
    }
}

impl Spec {
    /// Compiles a stored definition. One that this release cannot use has a [`fault`](Self::fault), and does nothing.
    pub fn stored(definition: &str) -> Result<Self> {
        let job = serde_json::from_str(definition).map_err(|error| Kind::Failed.error(error));
        job.and_then(|job| Ok(Self::compile(job)?)).or_else(|error| {
            let message = format!("this release cannot use the stored job: {}", error.message);
            let fault = Kind::Unreachable.error(message).help("upgrade this program, or apply the job again");
            let idle = Self::around(Job::default(), Work::Unusable(fault))?;
            Ok(Self { definition: definition.into(), ..idle })
        })
    }

    /// The job as the store keeps it.
    pub fn definition(&self) -> &str {
        &self.definition
    }

    pub fn description(&self) -> Option<String> {
        self.job.description.clone()
    }

    pub fn owner(&self) -> Option<String> {
        self.job.owner.clone()
    }

    pub fn needs(&self) -> &[String] {
        &self.job.needs
    }

    /// That of its flow, if it has needs.
    pub fn root(&self) -> Option<&str> {
        self.job.under.as_ref().map(|under| under.root.as_str())
    }

    /// The other jobs of the flow whose root it is.
    pub fn members(&self) -> impl Iterator<Item = (&String, &Arc<Spec>)> {
        self.flow.iter().flat_map(|flow| &flow.members)
    }

    /// Whether it only leads or joins other jobs.
    pub fn has_no_action(&self) -> bool {
        matches!(&self.work, Work::Sql(sql) if sql.statements.is_empty())
    }

    /// The zone of its `window`, which in a flow may be its own.
    pub fn window_zone(&self) -> Zone {
        self.job.timezone.unwrap_or(self.zone())
    }

    pub fn fault(&self) -> Option<&Error> {
        if let Work::Unusable(fault) = &self.work { Some(fault) } else { None }
    }

    /// `anchor` is when the schedule was stored.
    pub fn schedule(&self, anchor: Millis) -> Schedule {
        self.schedule.anchored(anchor)
    }

    pub fn is_scheduled(&self) -> bool {
        self.firings.are_enabled && self.has_triggers()
    }

    pub fn has_triggers(&self) -> bool {
        !self.schedule.triggers.is_empty()
    }

    /// The zone of its triggers, of `:run.date`, and of the times that its code is given.
    pub fn zone(&self) -> Zone {
        self.timezone.unwrap_or_else(Zone::utc)
    }

    pub fn coverage(&self) -> Result<&Coverage> {
        self.rows.as_ref().ok_or_else(|| Kind::Failed.error("the job has no table"))
    }

    pub fn filter(&self) -> Option<&String> {
        self.rows.as_ref()?.filter.as_ref()
    }

    pub fn verify(&self) -> Option<&String> {
        self.rows.as_ref()?.verify.as_ref()
    }

    pub fn max_rows(&self) -> Option<u64> {
        self.rows.as_ref()?.max_rows
    }

    pub fn has_undo(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.undo)
    }

    /// Its steps and its own work, each with the key that gives it.
    pub fn works(&self) -> impl Iterator<Item = (&'static str, &Work)> {
        let all = [("before", self.before.as_ref()), ("sql", Some(&self.work)), ("after", self.after.as_ref())];
        all.into_iter().filter_map(|(key, work)| Some((key, work?)))
    }

    /// All the code that it calls.
    pub fn codes(&self) -> impl Iterator<Item = &Code> {
        self.works().filter_map(|(_, work)| work.code())
    }

    pub fn has_sql(&self) -> bool {
        self.works().any(|(_, work)| !work.statements().is_empty() || work.undo().is_some() || work.moves_rows())
    }

    /// All its settings that may name variables.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        let notifying = self.notify.iter().flat_map(Notify::settings);
        self.codes().flat_map(Code::settings).chain(notifying)
    }

    pub fn shard_count(&self) -> Option<u32> {
        self.shards.as_ref().map(|shards| shards.count)
    }

    pub fn shard_parameter(&self, item: Option<u32>) -> Option<String> {
        self.shards.as_ref()?.parameters.get(&item?).cloned()
    }
}
