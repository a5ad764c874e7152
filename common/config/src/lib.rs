//! `stride.toml`: its sections, and the checks that need no connection.

mod access;
mod document;
mod files;
mod merging;
mod mistakes;
mod showing;
mod variables;

pub use access::{ApiConfig, Role, TokenConfig};
pub use showing::{schema, to_toml};

use document::Document;
use files::Files;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use stride_base::error::suggest;
use stride_base::time::{Period, SessionZone};
use stride_base::{Engine, List, Setting};
use stride_base::{Error, Kind, Result};
use stride_db::Address;
use stride_model::flow;
use stride_model::job::Job;
use stride_model::schedule::Calendar;
use stride_model::spec::{AtKey, Mistake, Spec, check_name};

const MAX_THREADS: usize = 1_000;
const MAX_NAME_CHARS: usize = 128;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Further files of jobs and calendars, as in `jobs/*.toml`.
    #[serde(rename = "include")]
    _include: List,
    /// Goes into the names of store tables, Redis keys and topics.
    pub namespace: String,
    /// How far a service's clock may be from the store's, or `off`.
    #[serde(deserialize_with = "period_or_off")]
    #[schemars(with = "Option<String>")]
    pub max_clock_skew: Option<Period>,
    /// Stride's own database.
    pub store: StoreConfig,
    /// Makes elections and wake-ups prompter.
    pub redis: Option<RedisConfig>,
    /// Carries ranges to consumers.
    pub kafka: Option<KafkaConfig>,
    /// What this process does as a consumer.
    pub consumer: ConsumerConfig,
    /// Who may use the API and the console.
    pub api: ApiConfig,
    /// Your databases, by name.
    pub sources: BTreeMap<String, SourceConfig>,
    /// The jobs, by name.
    #[serde(rename = "jobs")]
    given_jobs: BTreeMap<String, Job>,
    #[serde(skip)]
    pub jobs: BTreeMap<String, Arc<Spec>>,
    /// Fills in the keys that a job leaves out.
    defaults: Job,
    /// Days and hours off, by name.
    #[serde(rename = "calendars")]
    _calendars: BTreeMap<String, Calendar>,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    files: Files,
    /// Of all that was read.
    #[serde(skip)]
    hash: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            _include: List::default(),
            namespace: "stride".into(),
            max_clock_skew: Some(Period::from_millis(5_000)),
            store: StoreConfig::default(),
            redis: None,
            kafka: None,
            consumer: ConsumerConfig::default(),
            api: ApiConfig::default(),
            sources: BTreeMap::new(),
            given_jobs: BTreeMap::new(),
            jobs: BTreeMap::new(),
            defaults: Job::default(),
            _calendars: BTreeMap::new(),
            path: PathBuf::new(),
            files: Files::default(),
            hash: String::new(),
        }
    }
}

fn period_or_off<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Period>, D::Error> {
    let text = Some(String::deserialize(from)?).filter(|text| !text.trim().eq_ignore_ascii_case("off"));
    text.map(Period::try_from).transpose().map_err(serde::de::Error::custom)
}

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
    variables: List,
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
    url: Setting,
    /// Chunks at once on it, over all jobs and consumers.
    pub max_chunks: Option<u32>,
    /// The zone of its sessions. By default the server's.
    pub timezone: Option<SessionZone>,
    /// Where `max_replica_lag` asks, on MySQL and MariaDB.
    #[serde(default)]
    replicas: Vec<Setting>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::of_files(&Files::load(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::of_files(&Files::of(path, text)?)
    }

    fn of_files(files: &Files) -> Result<Self> {
        let mut config = Self::of(&Document::parse(files)?, files)?;
        if let Some((name, mistake)) = config.compile_jobs().into_iter().next() {
            return Err(config.blame(&name, mistake));
        }
        Ok(config)
    }

    /// All but its jobs.
    fn of(document: &Document<'_>, files: &Files) -> Result<Self> {
        let texts = files.0.iter().map(|file| &file.text).chain(document.sql_files.iter().map(|file| &file.text));
        let hash = hex::encode(texts.fold(Sha256::new(), Sha256::chain_update).finalize());
        let config = Self { path: files.at(0).path.clone(), files: files.clone(), hash, ..document.read()? };
        config.check_sections().map(|()| config)
    }

    /// Returns the first mistake of each job that has one.
    fn compile_jobs(&mut self) -> Vec<(String, Mistake)> {
        let (mut jobs, mut mistakes) = (std::mem::take(&mut self.given_jobs), Vec::new());
        let flows = match flow::link(&mut jobs, &self.defaults) {
            Ok(flows) => flows,
            Err(mistake) => return vec![*mistake],
        };
        // A root holds its descendants, and so comes after them.
        let (roots, others): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|(name, _)| flows.contains_key(name));
        for (name, job) in others.into_iter().chain(roots) {
            let members = flows.get(&name).into_iter().flatten();
            let members: Vec<_> = members.filter_map(|member| Some((member, &**self.jobs.get(member)?))).collect();
            let job = if flows.contains_key(&name) { job.leading(&name, &members).at("") } else { Ok(job) };
            match job.and_then(|job| self.compile(&name, job)) {
                Ok(spec) => _ = self.jobs.insert(name, spec.into()),
                Err(mistake) => mistakes.push((name, mistake)),
            }
        }
        self.register_secrets();
        mistakes
    }

    /// Points `error` at a key of the file.
    pub fn locate(&self, error: Error, path: &[&str]) -> Error {
        match Document::parse(&self.files) {
            Ok(document) => document.locate(error, path),
            Err(_) => error,
        }
    }

    pub fn blame(&self, job: &str, Mistake(key, error): Mistake) -> Error {
        self.locate(error.context(format!("job {job:?}")), &["jobs", job, key])
    }

    fn check_sections(&self) -> Result<()> {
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

    fn only_source(&self) -> Result<&str> {
        match self.sources.keys().map(String::as_str).collect::<Vec<_>>().as_slice() {
            [only] => Ok(only),
            [] => Err(Error::usage("there is no database", "add [sources.NAME] with a `url`")),
            names => Err(Error::usage(
                "there is more than one source",
                format!("add `source`, one of: {}", names.join(", ")),
            )),
        }
    }

    fn compile(&self, name: &str, mut job: Job) -> Result<Spec, Mistake> {
        let length = name.chars().count();
        if name.parse::<i128>().is_ok() || !(1..=MAX_NAME_CHARS).contains(&length) || name.contains(char::is_control) {
            let help = "use 1 to 128 printable characters; a number would be taken for a run's";
            return Err(Mistake("", Error::usage("this cannot name a job", help)));
        }
        job.expand_sources(&self.sources.keys().map(String::as_str).collect::<Vec<_>>()).at("sources")?;
        if job.lacks_source() {
            job.set_source(self.only_source().at("")?);
        }
        let spec = Spec::compile(job)?;
        let watched = spec.limits.pause_when.as_ref().and_then(|condition| condition.source.as_deref());
        for (key, source) in [
            ("source", spec.source.as_deref()),
            ("write", spec.write_source()),
            ("archive", spec.archive_source()),
            ("pause_when", watched),
        ] {
            source.map(|source| self.source(source)).transpose().at(key)?;
        }
        spec.check_new()?;
        self.on_its_engine(&spec, Spec::check_sql)?;
        Ok(spec)
    }

    /// The engine of a source, if this process can read its URL.
    pub fn engine_of(&self, source: Option<&str>) -> Option<Engine> {
        let url = self.source(source?).ok()?.url.expand().ok()?;
        Engine::of_url(&url).ok()
    }

    /// Where a source's engine is unknown, only what is a mistake on all of them fails.
    fn on_its_engine(&self, spec: &Spec, check: fn(&Spec, Engine) -> Result<(), Mistake>) -> Result<(), Mistake> {
        let check_on = |spec: &Spec, engine: Option<Engine>| {
            let engines = engine.map_or(Engine::ALL.to_vec(), |engine| vec![engine]);
            engines.into_iter().rev().map(|engine| check(spec, engine)).reduce(Result::or).unwrap_or(Ok(()))
        };
        let mut checked = vec![self.engine_of(spec.table_source())];
        check_on(spec, checked[0])?;
        for source in spec.own_sources() {
            let engine = self.engine_of(spec.archive_source().filter(|_| spec.work.is_reversal()).or(Some(source)));
            if !checked.contains(&engine) {
                check_on(&spec.on_source(source), engine)?;
                checked.push(engine);
            }
        }
        Ok(())
    }

    /// Checks that a job's SQL is sound and has all its parameters, and so has that of its flow's other jobs.
    pub fn check_complete(&self, name: &str, spec: &Spec) -> Result<()> {
        self.on_its_engine(spec, Spec::check_complete).map_err(|mistake| self.blame(name, mistake))?;
        let given: Vec<_> = spec.params.keys().cloned().collect();
        spec.members().try_for_each(|(name, member)| self.check_complete(name, &member.with_nulls(&given)))
    }

    /// The parameters that only `--param` can give. A trigger passes none.
    pub fn left_to_command_line(&self, spec: &Spec) -> Vec<String> {
        let engine = self.engine_of(spec.source.as_deref()).unwrap_or(Engine::Postgres);
        let missing = spec.missing_params(engine).unwrap_or_default();
        let own = missing.into_iter().map(|(_, name)| name).filter(|name| !name.contains('.'));
        let all = own.chain(spec.members().flat_map(|(_, member)| self.left_to_command_line(member)));
        all.filter(|_| !spec.is_scheduled()).collect()
    }

    pub fn job(&self, name: &str) -> Result<&Arc<Spec>> {
        self.jobs.get(name).ok_or_else(|| {
            let help = suggest(name, self.jobs.keys().map(String::as_str));
            Kind::Missing.error(format!("{} has no job {name:?}", self.path.display())).help(help)
        })
    }

    fn source(&self, name: &str) -> Result<&SourceConfig> {
        self.sources.get(name).ok_or_else(|| {
            // A URL is not repeated, as it may hold a password.
            if name.contains("://") {
                let help = "put the URL under [sources.NAME], and write source = \"NAME\"";
                return Error::usage("`source` takes a name, not a URL", help);
            }
            let help = suggest(name, self.sources.keys().map(String::as_str));
            Error::usage(format!("{} has no [sources.{name}]", self.path.display()), help)
        })
    }

    fn address(&self, role: String, url: &Setting, path: &[&str]) -> Result<Address> {
        let address = url.expand().and_then(|url| Address::parse(&role, &url, self.directory()));
        address.map_err(|error| self.locate(error.context(role), path))
    }

    pub fn source_address(&self, name: &str) -> Result<Address> {
        let source = self.source(name)?;
        let mut address = self.address(format!("source {name:?}"), &source.url, &["sources", name, "url"])?;
        address.zone = source.timezone;
        if address.engine() == Engine::Sqlite && source.timezone.is_some() {
            let error =
                Error::usage("SQLite's sessions have no zone: its times are UTC", "remove `timezone` from the source");
            return Err(self.locate(error, &["sources", name, "timezone"]));
        }
        Ok(address)
    }

    pub fn replica_addresses(&self, name: &str) -> Result<Vec<Address>> {
        let address = |url| self.address(format!("replica of {name:?}"), url, &["sources", name, "replicas"]);
        self.source(name)?.replicas.iter().map(address).collect()
    }

    pub fn store_address(&self) -> Result<Address> {
        let default = Setting::from("sqlite://.stride/state.db".to_owned());
        let address = self.address("the store".into(), self.store.url.as_ref().unwrap_or(&default), &["store", "url"]);
        address.map(Address::owned_by_stride)
    }

    /// Where relative paths in the file start.
    pub fn directory(&self) -> &Path {
        self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub fn lock_ttl(&self) -> Period {
        self.redis.as_ref().map_or(RedisConfig::default().lock_ttl, |redis| redis.lock_ttl)
    }

    pub fn hash(&self) -> String {
        self.hash.clone()
    }
}
