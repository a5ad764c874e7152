//! `stride.toml`: read, and checked as far as that needs no connection.

mod access;
mod addresses;
mod document;
mod files;
mod jobs;
mod merging;
mod mistakes;
mod preparing;
mod sections;
mod showing;
mod variables;

pub use access::{ApiConfig, Role, TokenConfig};
pub use sections::{ConsumerConfig, KafkaConfig, RedisConfig, SourceConfig, StoreConfig};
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
use stride_base::time::Period;
use stride_base::{Error, Kind, List, Result};
use stride_model::job::Job;
use stride_model::schedule::Calendar;
use stride_model::spec::{Mistake, Spec};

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

    pub fn job(&self, name: &str) -> Result<&Arc<Spec>> {
        self.jobs.get(name).ok_or_else(|| {
            let help = suggest(name, self.jobs.keys().map(String::as_str));
            Kind::Missing.error(format!("{} has no job {name:?}", self.path.display())).help(help)
        })
    }

    /// Where relative paths in the file start.
    pub fn directory(&self) -> &Path {
        self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub fn hash(&self) -> String {
        self.hash.clone()
    }
}
