//! A job's flat form, as the file gives it. It is stored, shown and compared. All else reads its [`Spec`](crate::spec::Spec).

use crate::param::Params;
use crate::run::State;
use crate::schedule::Calendars;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::time::{Period, Window, Zone};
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
    Roll: Next | Previous;
}

/// Values that a URL's answer must have, each by its JSON pointer.
pub type Success = BTreeMap<String, serde_json::Value>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or \"consumers\"")]
pub(crate) enum ShardCount {
    Fixed(u32),
    OneForEach(Consumers),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Consumers {
    Consumers,
}

/// What a job, or one of its steps, does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Action {
    pub sql: List,
    pub command: Vec<String>,
    pub env: BTreeMap<String, Setting>,
    pub cwd: Option<String>,
    pub url: Option<Setting>,
    pub headers: BTreeMap<String, Setting>,
    pub success: Success,
    pub handler: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Write {
    pub table: Option<String>,
    pub mode: Mode,
    pub on: List,
    pub source: Option<String>,
    pub if_unchanged: List,
    pub may_be_empty: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a list of names, or { sql = \"SELECT …\" }")]
pub(crate) enum Tables {
    Listed(List),
    Query { sql: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Archive {
    pub source: Option<String>,
    pub suffix: Option<String>,
    pub files: Option<String>,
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
    pub(crate) description: Option<String>,
    pub(crate) owner: Option<String>,

    pub(crate) needs: List,
    /// No file has these two. They make the definition that of a flow's root, or of one of its other jobs.
    pub(crate) flow: Option<crate::flow::Descendants>,
    pub(crate) under: Option<crate::flow::Under>,

    pub(crate) cron: List,
    pub(crate) every: Option<Period>,
    pub(crate) repeat: Option<u32>,
    pub(crate) start_at: Option<String>,
    pub(crate) end_at: Option<String>,
    pub(crate) at: Option<String>,
    #[serde(with = "given_zone")]
    pub(crate) timezone: Option<Zone>,
    pub(crate) calendar: Option<Calendars>,
    pub(crate) workday: Option<i32>,
    pub(crate) roll: Option<Roll>,
    #[serde(with = "given_word")]
    pub(crate) overlap: Option<Overlap>,
    #[serde(with = "given_word")]
    pub(crate) misfire: Option<Misfire>,
    #[serde(deserialize_with = "period_or_zero")]
    pub(crate) lag: Option<Period>,
    pub(crate) misfire_after: Option<Period>,
    pub(crate) on_failure: OnFailure,
    pub(crate) priority: i32,
    pub(crate) enabled: Option<bool>,
    pub(crate) overwrite: Option<bool>,

    pub(crate) source: Option<String>,
    pub(crate) sources: List,
    pub(crate) table: Option<String>,
    pub(crate) tables: Option<Tables>,
    pub(crate) alias: Option<String>,
    pub(crate) key: List,
    #[serde(rename = "where")]
    pub(crate) filter: Option<String>,
    pub(crate) params: Params,
    pub(crate) split: Split,
    pub(crate) range_size: Option<u64>,
    pub(crate) chunk_size: Option<u64>,
    pub(crate) shares_key_with: List,
    pub(crate) shards: Option<ShardCount>,
    pub(crate) shard_parameters: Option<String>,
    pub(crate) strategy: Strategy,
    pub(crate) pool: Option<String>,
    pub(crate) feed: Feed,

    pub(crate) sql: List,
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, Setting>,
    pub(crate) cwd: Option<String>,
    pub(crate) url: Option<Setting>,
    pub(crate) headers: BTreeMap<String, Setting>,
    pub(crate) success: Success,
    pub(crate) handler: Option<String>,
    pub(crate) read: Option<String>,
    pub(crate) write: Option<Write>,
    pub(crate) purge: bool,
    pub(crate) archive: Option<Archive>,
    pub(crate) children: List,
    /// No file has it. It makes the definition that of a run which brings archived rows back.
    pub(crate) restoring: Option<crate::spec::Restoring>,
    pub(crate) pure: bool,
    pub(crate) lock_rows: bool,
    pub(crate) beyond_chunk: bool,
    pub(crate) verify: Option<String>,
    pub(crate) max_rows: Option<u64>,
    pub(crate) undo: bool,
    /// No file has it. It makes the definition that of a run which takes another back.
    pub(crate) undoing: Option<crate::spec::Undo>,
    pub(crate) before: Option<Action>,
    pub(crate) after: Option<Action>,
    pub(crate) notify: Option<Notify>,

    pub(crate) failover: Option<bool>,
    pub(crate) retries: Option<u32>,
    pub(crate) retry_delay: Option<Period>,
    pub(crate) timeout: Option<Period>,
    pub(crate) lock_timeout: Option<Period>,
    pub(crate) max_skipped: u32,
    pub(crate) ledger: Option<bool>,

    pub(crate) max_chunks: Option<u32>,
    pub(crate) max_rows_per_second: Option<u64>,
    pub(crate) target_duration: Option<Period>,
    pub(crate) window: Option<Window>,
    pub(crate) max_replica_lag: Option<Period>,
    pub(crate) pause_when: Option<PauseWhen>,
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

/// Format 1 stored the default word for a key that was not given. So that means none, and one that was asked for
/// ends in `!`.
mod given_word {
    use serde::de::{DeserializeOwned, IntoDeserializer};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T, S>(word: &Option<T>, to: S) -> Result<S::Ok, S::Error>
    where
        T: Serialize + Default + PartialEq,
        S: Serializer,
    {
        match serde_json::to_value(word).map_err(serde::ser::Error::custom)? {
            serde_json::Value::String(text) if *word == Some(T::default()) => (text + "!").serialize(to),
            other => other.serialize(to),
        }
    }

    pub fn deserialize<'de, T, D>(from: D) -> Result<Option<T>, D::Error>
    where
        T: DeserializeOwned + Default + PartialEq,
        D: Deserializer<'de>,
    {
        let text = String::deserialize(from)?;
        let word = T::deserialize(IntoDeserializer::<D::Error>::into_deserializer(text.trim_end_matches('!')))?;
        Ok(Some(word).filter(|word| *word != T::default() || text.ends_with('!')))
    }
}

fn period_or_zero<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Period>, D::Error> {
    let text = String::deserialize(from)?;
    let is_zero = ["0", "0s", "0ms", "0m"].contains(&text.trim());
    if is_zero { Ok(Period::from_millis(0)) } else { text.try_into() }.map(Some).map_err(serde::de::Error::custom)
}

impl Job {
    /// The keys of its own action, which a step has in a table.
    pub(crate) fn action(&self) -> Action {
        let Self { sql, command, env, cwd, url, headers, success, handler, .. } = self.clone();
        Action { sql, command, env, cwd, url, headers, success, handler }
    }

    /// Its limits, consumers and parameters, for a run that takes back what it has done.
    pub(crate) fn limits_alone(&self) -> Self {
        let own = self.clone();
        Self {
            description: own.description,
            owner: own.owner,
            timezone: own.timezone,
            under: own.under,
            params: own.params,
            range_size: own.range_size,
            chunk_size: own.chunk_size,
            pool: own.pool,
            priority: own.priority,
            notify: own.notify,
            retries: own.retries,
            retry_delay: own.retry_delay,
            timeout: own.timeout,
            lock_timeout: own.lock_timeout,
            max_chunks: own.max_chunks,
            max_rows_per_second: own.max_rows_per_second,
            target_duration: own.target_duration,
            window: own.window,
            max_replica_lag: own.max_replica_lag,
            pause_when: own.pause_when,
            ..Self::default()
        }
    }

    /// Whether it needs a database, and does not say which.
    pub fn lacks_source(&self) -> bool {
        let steps_have_sql = [&self.before, &self.after].into_iter().flatten().any(|step| !step.sql.is_empty());
        let needs_one = self.table.is_some()
            || self.tables.is_some()
            || self.max_replica_lag.is_some()
            || !self.sql.is_empty()
            || steps_have_sql
            || self.write.as_ref().is_some_and(|write| write.source.is_none())
            || self.pause_when.as_ref().is_some_and(|condition| condition.source.is_none());
        needs_one && self.source.is_none() && self.sources.is_empty()
    }

    /// Replaces each pattern in `sources` with the names that it matches, so that no process can take it for fewer.
    pub fn expand_sources(&mut self, known: &[&str]) -> stride_base::Result<()> {
        let mut names = Vec::new();
        for pattern in self.sources.iter() {
            let matcher = wildmatch::WildMatch::new(pattern);
            let matches: Vec<_> =
                known.iter().filter(|name| matcher.matches(name)).map(|name| name.to_string()).collect();
            if matches.is_empty() {
                let help = stride_base::error::suggest(pattern, known.iter().copied());
                return Err(stride_base::Error::usage("an entry of `sources` matches no source of the file", help));
            }
            names.extend(matches);
        }
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        self.sources = List(names);
        Ok(())
    }

    pub fn set_source(&mut self, name: &str) {
        self.source = Some(name.into());
    }
}
