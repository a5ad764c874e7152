//! A job's definition, as the file gives it and the store keeps it.

mod param;
mod validate;

pub use param::{BUILT_IN, Param, Params};
pub use validate::{Mistake, check_name};

use crate::run::State;
use crate::schedule::Calendar;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use stride_base::time::{Period, Window, Zone};
use stride_base::{Error, Result};
use stride_base::{List, Setting};

/// Declares the words that a key accepts. The first is its default.
macro_rules! words {
    ($($name:ident: $first:ident $(| $other:ident)*;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { #[default] $first, $($other),* }
    )*};
}

words! {
    Split: Auto | Ids | Rows;
    Feed: Pull | Push;
    Strategy: LeastLoaded | Average | Odevity | Rotate;
    OnFailure: Continue | Pause;
    Overlap: Queue | Skip | Allow | Replace;
    Misfire: Once | Skip | All;
    Mode: Update | Insert | Upsert;
}

/// What a job, or one of its steps, does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    pub sql: List,
    pub command: Vec<String>,
    pub env: BTreeMap<String, Setting>,
    pub cwd: Option<String>,
    pub url: Option<Setting>,
    pub headers: BTreeMap<String, Setting>,
    pub handler: Option<String>,
}

impl Action {
    /// Whether it acts outside the database, where no transaction can undo it.
    pub fn calls_out(&self) -> bool {
        !self.command.is_empty() || self.url.is_some() || self.handler.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Write {
    pub table: Option<String>,
    pub mode: Mode,
    pub on: List,
    pub source: Option<String>,
    pub if_unchanged: List,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    pub url: Setting,
    #[serde(default)]
    pub headers: BTreeMap<String, Setting>,
    #[serde(default = "bad_ends")]
    pub on: Vec<State>,
}

fn bad_ends() -> Vec<State> {
    vec![State::Failed, State::Partial]
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PauseWhen {
    pub sql: String,
    pub source: Option<String>,
    #[serde(default)]
    pub above: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    pub cron: List,
    pub every: Option<Period>,
    pub repeat: Option<u32>,
    pub start_at: Option<String>,
    pub end_at: Option<String>,
    pub at: Option<String>,
    #[serde(with = "given_zone")]
    pub timezone: Option<Zone>,
    pub calendar: Option<Calendar>,
    pub overlap: Overlap,
    pub misfire: Misfire,
    misfire_after: Option<Period>,
    pub on_failure: OnFailure,
    pub priority: i32,
    enabled: Option<bool>,
    overwrite: Option<bool>,

    pub source: Option<String>,
    pub table: Option<String>,
    pub alias: Option<String>,
    pub key: List,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub params: Params,
    pub split: Split,
    range_size: Option<u64>,
    chunk_size: Option<u64>,
    pub shares_key_with: List,
    pub shards: Option<u32>,
    shard_parameters: Option<String>,
    pub strategy: Strategy,
    pool: Option<String>,
    pub feed: Feed,

    pub sql: List,
    command: Vec<String>,
    env: BTreeMap<String, Setting>,
    cwd: Option<String>,
    url: Option<Setting>,
    headers: BTreeMap<String, Setting>,
    handler: Option<String>,
    pub read: Option<String>,
    pub write: Option<Write>,
    pub lock_rows: bool,
    pub beyond_chunk: bool,
    pub before: Option<Action>,
    pub after: Option<Action>,
    pub notify: Option<Notify>,

    failover: Option<bool>,
    retries: Option<u32>,
    timeout: Option<Period>,
    lock_timeout: Option<Period>,
    pub max_skipped: u32,
    ledger: Option<bool>,

    pub max_chunks: Option<u32>,
    pub max_rows_per_second: Option<u64>,
    pub target_duration: Option<Period>,
    pub window: Option<Window>,
    pub max_replica_lag: Option<Period>,
    pub pause_when: Option<PauseWhen>,
}

/// Format 1 stored "UTC" for a job that set no zone. So that means none, and a UTC that was asked for is "utc".
mod given_zone {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use stride_base::time::Zone;

    pub fn serialize<S: Serializer>(zone: &Option<Zone>, to: S) -> Result<S::Ok, S::Error> {
        zone.map(|zone| if zone == Zone::utc() { "utc" } else { zone.name() }).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Zone>, D::Error> {
        let name = Option::<String>::deserialize(from)?.filter(|name| name != "UTC");
        name.map(|name| Zone::parse(&name).map_err(serde::de::Error::custom)).transpose()
    }
}

impl Job {
    /// The zone of its triggers, of `:run.date`, and of the times that its code is given.
    pub fn zone(&self) -> Zone {
        self.timezone.unwrap_or_else(Zone::utc)
    }

    /// All its settings that may name variables.
    pub fn settings(&self) -> Vec<Setting> {
        let own = self
            .actions()
            .flat_map(|action| action.env.into_values().chain(action.headers.into_values()).chain(action.url));
        let notifying = self.notify.iter().flat_map(|notify| notify.headers.values().chain([&notify.url]).cloned());
        own.chain(notifying).collect()
    }

    pub fn write_table(&self) -> Option<&String> {
        self.write.as_ref()?.table.as_ref().or(self.table.as_ref())
    }

    pub fn action(&self) -> Action {
        Action {
            sql: self.sql.clone(),
            command: self.command.clone(),
            env: self.env.clone(),
            cwd: self.cwd.clone(),
            url: self.url.clone(),
            headers: self.headers.clone(),
            handler: self.handler.clone(),
        }
    }

    /// The job's own action and those of its steps.
    pub fn actions(&self) -> impl Iterator<Item = Action> {
        [Some(self.action()), self.before.clone(), self.after.clone()].into_iter().flatten()
    }

    pub fn enabled(&self) -> bool {
        self.enabled.unwrap_or(true)
    }

    pub fn is_scheduled(&self) -> bool {
        self.enabled() && (!self.cron.is_empty() || self.every.is_some() || self.at.is_some())
    }

    pub fn overwrite(&self) -> bool {
        self.overwrite.unwrap_or(true)
    }

    pub fn failover(&self) -> bool {
        self.failover.unwrap_or(true)
    }

    pub fn pool(&self) -> &str {
        self.pool.as_deref().unwrap_or("default")
    }

    pub fn misfire_after(&self) -> Period {
        self.misfire_after.unwrap_or(Period::from_millis(60_000))
    }

    pub fn retries(&self) -> u32 {
        self.retries.unwrap_or(if self.table.is_some() { 3 } else { 0 })
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|period| period.0).or(self.table.as_ref().map(|_| Duration::from_secs(300)))
    }

    pub fn lock_timeout(&self) -> Duration {
        self.lock_timeout.map_or(Duration::from_millis(500), |period| period.0)
    }

    pub fn range_size(&self) -> u64 {
        self.range_size.unwrap_or(self.chunk_size.unwrap_or(0).max(100_000))
    }

    /// By default a chunk is at most a tenth of a second of the rate limit, so that the load is even.
    pub fn chunk_size(&self) -> u64 {
        let gentle = self.max_rows_per_second.map_or(u64::MAX, |rate| (rate / 10).max(1));
        self.chunk_size.unwrap_or(gentle.min(10_000).min(self.range_size()))
    }

    /// Whether the leader must see a condition met before any work is handed out.
    pub fn has_conditions(&self) -> bool {
        self.window.is_some() || self.max_replica_lag.is_some() || self.pause_when.is_some()
    }

    /// The source that `write` goes to.
    pub fn write_source(&self) -> Option<&str> {
        self.write.as_ref().and_then(|write| write.source.as_deref().or(self.source.as_deref()))
    }

    /// Whether it has a `write`, and that goes to its own source.
    pub fn writes_to_its_source(&self) -> bool {
        self.write.is_some() && self.write_source() == self.source.as_deref()
    }

    /// Whether the job's chunks count towards the source's `max_chunks`.
    pub fn uses(&self, source: &str) -> bool {
        [self.source.as_deref(), self.write_source()].contains(&Some(source))
    }

    /// The source that holds the ledger and the gate. Without one, the store does.
    pub fn ledger_source(&self) -> Option<&str> {
        let runs_sql = self.actions().any(|action| !action.sql.is_empty());
        let written = self.write_source().or(self.source.as_deref().filter(|_| runs_sql));
        written.filter(|_| self.ledger.unwrap_or(true))
    }

    /// The sources that a consumer must know to run the job.
    pub fn consumer_sources(&self) -> Vec<&str> {
        let reads = self.read.is_some() && self.feed == Feed::Pull;
        let needs_own = reads || self.actions().any(|action| !action.sql.is_empty());
        let mut sources: Vec<_> =
            self.source.as_deref().filter(|_| needs_own).into_iter().chain(self.write_source()).collect();
        sources.dedup();
        sources
    }

    pub fn shard_parameter(&self, item: u32) -> Option<String> {
        self.shard_parameters().ok()?.remove(&item)
    }

    fn shard_parameters(&self) -> Result<BTreeMap<u32, String>> {
        let shards = self.shards.unwrap_or(0);
        let mut parameters = BTreeMap::new();
        let entries = self.shard_parameters.iter().flat_map(|text| text.split(','));
        for entry in entries.map(str::trim).filter(|entry| !entry.is_empty()) {
            let read = entry.split_once('=').and_then(|(item, value)| Some((item.trim().parse().ok()?, value.trim())));
            let Some((item, value)) = read else {
                return Err(Error::usage(format!("cannot read {entry:?}"), "write \"0=north,1=south\""));
            };
            if item >= shards {
                let help = "items count from 0: remove it, or raise `shards`";
                return Err(Error::usage(format!("item {item} is out of range for {shards} shards"), help));
            }
            if parameters.insert(item, value.to_owned()).is_some() {
                return Err(Error::usage(format!("item {item} is repeated"), "give each item once"));
            }
        }
        Ok(parameters)
    }

    /// Reads `--param` flags over the file's parameters.
    pub fn with_params(mut self, given: &[(String, String)]) -> Result<Self> {
        for (name, text) in given {
            validate::check_param_name(name)?;
            let param = Param::parse(name, text, self.params.get(name))?;
            self.params.insert(name.clone(), param);
        }
        Ok(self)
    }

    pub fn with_params_of(mut self, other: &Self) -> Self {
        self.params.extend(other.params.clone());
        self
    }

    /// This run's definition under the limits of `current`. Its chunks keep their size.
    pub fn with_limits_of(&self, current: &Self) -> Self {
        let Self { max_chunks, max_rows_per_second, target_duration, window, max_replica_lag, .. } = *current;
        let mut job =
            Self { max_chunks, max_rows_per_second, target_duration, window, max_replica_lag, ..self.clone() };
        job.pause_when = current.pause_when.clone();
        if job.chunk_size() != self.chunk_size() {
            job.chunk_size = Some(self.chunk_size());
        }
        job
    }

    /// `current`, over this run's own rows and parameters: what `retry` runs.
    pub fn with_action_of(&self, current: &Self) -> Result<Self> {
        let own = self.clone();
        let job = Self {
            source: own.source,
            table: own.table,
            key: own.key,
            filter: own.filter,
            timezone: own.timezone,
            split: own.split,
            range_size: Some(self.range_size()),
            chunk_size: Some(self.chunk_size()),
            shares_key_with: own.shares_key_with,
            shards: own.shards,
            shard_parameters: own.shard_parameters,
            feed: own.feed,
            ..current.clone().with_params_of(self)
        };
        if job.ledger_source() != self.ledger_source() {
            return Err(Error::usage(
                "the job now keeps its ledger in another database, which does not know what the run committed",
                "restore the job's `write.source` and `ledger`, or start again with `stride run --new`",
            ));
        }
        Ok(job)
    }
}
