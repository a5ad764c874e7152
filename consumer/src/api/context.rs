//! What a command, a URL or a Rust handler is told about its chunk.

use crate::Failure;
use crate::journal::Pen;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::keys::{Key, ShownBounds, Span};
use stride_base::time;
use stride_model::part::Part;
use stride_process::capture::{Listener, capturing};
use tokio_util::sync::CancellationToken;

/// The chunk that a handler is called for. It serializes to the JSON that commands and URLs get.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    pub(crate) job: String,
    run: i64,
    pub(crate) attempt: i64,
    scheduled_at: String,
    /// A call that an earlier release has kept lacks these two, and is repeated as it was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) date: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) timezone: String,
    pub(crate) params: BTreeMap<String, serde_json::Value>,
    #[serde(flatten)]
    bounds: ShownBounds,
    pub(crate) idempotency_key: String,
    pub(crate) node: String,
    pub(crate) shard: u32,
    pub(crate) shards: u32,
    pub(crate) shard_parameter: Option<String>,
    #[serde(default)]
    source: Option<String>,
    #[serde(default)]
    table: Option<String>,
    #[serde(skip)]
    pub(crate) cancelled: CancellationToken,
    #[serde(skip)]
    pub(crate) pen: Option<Pen>,
    #[serde(skip)]
    requests: Arc<Mutex<Requests>>,
}

/// What a Rust handler asks for, beside the rows that it returns.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    pub again: bool,
    pub skipped: Vec<(Key, String)>,
}

impl Context {
    pub(crate) fn new(part: &Part, node: &str, shard: Option<u32>, span: &Span) -> Self {
        let (run, spec) = (&part.run, &part.spec);
        Self {
            job: run.name.clone(),
            run: run.id.0,
            scheduled_at: time::rfc3339(run.scheduled_at),
            date: run.date(),
            timezone: spec.zone().name().into(),
            params: spec.params.iter().map(|(name, param)| (name.clone(), param.to_json())).collect(),
            bounds: span.bounds().into(),
            node: node.into(),
            shard: shard.unwrap_or(0),
            shards: run.shard_count().unwrap_or(1),
            shard_parameter: spec.shard_parameter(shard),
            source: spec.source.clone().filter(|_| spec.fleet.is_none()),
            table: part.table_name(),
            ..Self::blank()
        }
    }

    pub(crate) fn blank() -> Self {
        Self {
            job: String::new(),
            run: 0,
            attempt: 0,
            scheduled_at: String::new(),
            date: String::new(),
            timezone: String::new(),
            params: BTreeMap::new(),
            bounds: ShownBounds::default(),
            idempotency_key: String::new(),
            node: String::new(),
            shard: 0,
            shards: 1,
            shard_parameter: None,
            source: None,
            table: None,
            cancelled: CancellationToken::new(),
            pen: None,
            requests: Arc::default(),
        }
    }

    /// The same, for a call whose requests and cancellation are its own.
    pub(crate) fn for_call(&self) -> Self {
        Self { cancelled: self.cancelled.child_token(), requests: Arc::default(), ..self.clone() }
    }

    pub(crate) fn take_requests(&self) -> Requests {
        std::mem::take(&mut self.requests.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The job's name.
    pub fn job(&self) -> &str {
        &self.job
    }

    /// The run's number.
    pub fn run(&self) -> i64 {
        self.run
    }

    /// How often the chunk's range has been handed out, this time included.
    pub fn attempt(&self) -> i64 {
        self.attempt
    }

    /// The run's scheduled time, in RFC 3339.
    pub fn scheduled_at(&self) -> &str {
        &self.scheduled_at
    }

    /// The run's business date, such as `2027-01-05`: that of its scheduled time in the job's zone.
    pub fn date(&self) -> &str {
        &self.date
    }

    /// The job's zone, by its IANA name.
    pub fn timezone(&self) -> &str {
        &self.timezone
    }

    /// A parameter of the run. A decimal is a string, which also reads as a float where that is asked for.
    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Result<T, Failure> {
        let value =
            self.params.get(name).ok_or_else(|| Failure::give_up(format!("the parameter {name} is not given")))?;
        let read = T::deserialize(value).or_else(|error| value.as_str().map_or(Err(error), serde_json::from_str));
        read.map_err(|error| Failure::give_up(format!("cannot read the parameter {name}: {error}")))
    }

    /// The chunk's lower bound, one string for each column of the key. None with no table, and for NULL keys.
    pub fn start(&self) -> Option<&[String]> {
        self.bounds.start.as_ref().map(|key| key.0.as_slice())
    }

    /// Whether [`start`](Self::start) itself is in the chunk.
    pub fn start_inclusive(&self) -> bool {
        self.bounds.start_inclusive
    }

    /// The chunk's upper bound, which is in the chunk.
    pub fn end(&self) -> Option<&[String]> {
        self.bounds.end.as_ref().map(|key| key.0.as_slice())
    }

    /// The same on every attempt at these rows. Pass it to whatever must not happen twice.
    pub fn idempotency_key(&self) -> &str {
        &self.idempotency_key
    }

    /// The name of the source that the chunk is in.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// The table that the chunk is of, with its schema if the job gave one.
    pub fn table(&self) -> Option<&str> {
        self.table.as_deref()
    }

    /// This consumer's name.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// This shard's item, counted from 0.
    pub fn shard(&self) -> u32 {
        self.shard
    }

    /// How many shards the job has; 1 if it names none.
    pub fn shards(&self) -> u32 {
        self.shards
    }

    /// This shard's entry in `shard_parameters`.
    pub fn shard_parameter(&self) -> Option<&str> {
        self.shard_parameter.as_deref()
    }

    /// Whether the run was stopped, the range has moved, or `timeout` has passed. Nothing returned will be written.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    /// Resolves once [`is_cancelled`](Self::is_cancelled). A second later, the handler's future is dropped.
    pub async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    /// Runs blocking code on a thread of its own, so that the handler can await other things meanwhile.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
        let listener = self.listener();
        Ok(tokio::task::spawn_blocking(|| capturing(listener, work)).await?)
    }

    /// Adds a line to the run's log. So does all that the handler's own thread logs through `tracing` or `log`.
    pub fn log(&self, line: impl std::fmt::Display) {
        self.pen.iter().for_each(|pen| pen.write(line.to_string().as_bytes()));
    }

    pub(crate) fn listener(&self) -> Option<Listener> {
        self.pen.clone().map(|pen| Arc::new(move |line: &[u8]| pen.write(line.trim_ascii_start())) as Listener)
    }

    /// Skips the rows with this key, within the job's `max_skipped`. Give one part for each column of the key.
    pub fn skip<P: ToString>(&self, key: impl IntoIterator<Item = P>, error: impl ToString) {
        let key = Key(key.into_iter().map(|part| part.to_string()).collect());
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).skipped.push((key, error.to_string()));
    }

    /// In a job with no table: commits what this call returns, and then calls the handler again.
    pub fn call_again(&self) {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).again = true;
    }
}
