//! The sections that say what a process connects to and how it works, with their defaults and their checks.

use crate::Config;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use stride_base::time::{Period, SessionZone};
use stride_base::{Error, List, Result, Setting};
use stride_model::spec::check_name;

const MAX_THREADS: usize = 1_000;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// By default a SQLite file beside this one.
    pub url: Option<Setting>,
    /// How long an ended run is kept. By default 30d.
    pub keep: Period,
    /// How long a line of the audit trail is kept. By default ten years.
    pub keep_audit: Period,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: None,
            keep: Period::from_millis(30 * 86_400_000),
            keep_audit: Period::from_millis(3_660 * 86_400_000),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedisConfig {
    /// With `sentinels`, the host in this URL is the master's name.
    pub url: Option<Setting>,
    /// The sentinels' addresses.
    pub sentinels: Vec<Setting>,
    /// The limit on each call.
    pub timeout: Period,
    /// The leader's lease.
    pub lock_ttl: Period,
}

impl Default for RedisConfig {
    fn default() -> Self {
        Self {
            url: None,
            sentinels: Vec::new(),
            timeout: Period::from_millis(500),
            lock_ttl: Period::from_millis(5_000),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    /// Their addresses.
    pub brokers: List,
    /// The default pool's topic.
    pub topic: Option<String>,
    /// The default pool's group.
    pub group: Option<String>,
    /// For each topic, and so the most consumers of a pool. By default 32.
    pub partitions: Option<u32>,
    /// Settings of librdkafka.
    #[serde(default)]
    pub properties: BTreeMap<String, Setting>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConsumerConfig {
    /// Chunks that it works on at once.
    pub threads: usize,
    /// Whose jobs it takes.
    pub pool: Option<String>,
    /// Whether it runs jobs that have a `command`.
    pub allow_commands: Option<bool>,
    /// Patterns of the variables that stored jobs may name, besides those that this file names.
    pub(crate) variables: List,
    /// How long the pieces under way may take after SIGTERM.
    pub grace: Period,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            threads: 10,
            pool: None,
            allow_commands: None,
            variables: List::default(),
            grace: Period::from_millis(25_000),
        }
    }
}

impl ConsumerConfig {
    pub fn pool(&self) -> &str {
        self.pool.as_deref().unwrap_or("default")
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    /// postgres://, mysql:// or sqlite://.
    pub(crate) url: Setting,
    /// Chunks at once on it, over all jobs and consumers.
    pub max_chunks: Option<u32>,
    /// The zone of its sessions. By default the server's.
    pub timezone: Option<SessionZone>,
    /// Where `max_replica_lag` asks, on MySQL and MariaDB.
    #[serde(default)]
    pub(crate) replicas: Vec<Setting>,
}

impl Config {
    pub(crate) fn check_sections(&self) -> Result<()> {
        let wrong = |path: &[&str], message: &str, help| Err(self.locate(Error::usage(message, help), path));
        check_name("namespace", &self.namespace).map_err(|error| self.locate(error, &["namespace"]))?;
        check_name("pool", self.consumer.pool()).map_err(|error| self.locate(error, &["consumer", "pool"]))?;
        if !(1..=MAX_THREADS).contains(&self.consumer.threads) {
            return wrong(&["consumer", "threads"], "`threads` must be from 1 to 1000", "add consumers to go faster");
        }
        if self.kafka.is_some() && self.store.url.is_none() {
            let help = "add [store] with a url that every process can reach";
            return wrong(&["kafka"], "a cluster cannot share the default store, a file on one machine", help);
        }
        if self.kafka.as_ref().and_then(|kafka| kafka.partitions).is_some_and(|n| !(1..=10_000).contains(&n)) {
            return wrong(
                &["kafka", "partitions"],
                "`partitions` must be from 1 to 10000",
                "give one for each consumer",
            );
        }
        if self.redis.as_ref().is_some_and(|redis| redis.url.is_none()) {
            return wrong(&["redis"], "[redis] has no `url`", "add url = \"redis://host:6379\"");
        }
        if self.lock_ttl().millis() < 1_000 {
            return wrong(&["redis", "lock_ttl"], "`lock_ttl` is too short to be renewed", "give at least \"1s\"");
        }
        self.check_api()?;
        match self.sources.iter().find(|(_, source)| source.max_chunks == Some(0)) {
            Some((name, _)) => wrong(&["sources", name, "max_chunks"], "`max_chunks` is 0", "give at least 1"),
            None => Ok(()),
        }
    }

    pub fn lock_ttl(&self) -> Period {
        self.redis.as_ref().map_or(RedisConfig::default().lock_ttl, |redis| redis.lock_ttl)
    }
}
