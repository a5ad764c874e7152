//! A job's flat form, as the file gives it. It is stored, shown and compared. All else reads its [`Spec`](crate::spec::Spec).

use crate::notify::Notify;
use crate::param::Params;
use crate::schedule::Calendar;
use crate::several::{OneOrMany, Several};
use crate::spelling::{given_word, given_zone, period_or_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::time::{Period, Window, Zone};
use stride_base::{List, Setting};

/// Declares the words that a key accepts. The first is its default.
macro_rules! words {
    ($($name:ident: $first:ident $(| $other:ident)*;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number, or \"consumers\"")]
pub(crate) enum ShardCount {
    Fixed(u32),
    OneForEach(Consumers),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Consumers {
    Consumers,
}

/// SQL as a file may give it. The job holds the text.
#[derive(JsonSchema)]
#[schemars(untagged, inline, deny_unknown_fields)]
pub enum SqlText {
    Text(String),
    File {
        /// Its path, from the file that names it.
        file: String,
    },
}

/// What a job, or one of its steps, does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Action {
    /// An action: a statement, or a list that runs as one transaction.
    #[schemars(with = "Option<OneOrMany<SqlText>>")]
    pub sql: List,
    /// An action: a program and its arguments.
    pub command: Vec<String>,
    /// Further variables of the command.
    pub env: BTreeMap<String, Setting>,
    /// The command's directory.
    pub cwd: Option<String>,
    /// An action: an HTTP POST.
    pub url: Option<Setting>,
    /// Further headers of the request.
    pub headers: BTreeMap<String, Setting>,
    /// Values that the URL's answer must have, by JSON pointer.
    pub success: Success,
    /// An action: the name of a Rust handler.
    pub handler: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Write {
    /// By default the job's.
    pub table: Option<String>,
    /// What is done with each row.
    pub mode: Mode,
    /// The columns that find a row. By default the primary key.
    pub on: List,
    /// By default the job's.
    pub source: Option<String>,
    /// The only columns whose change meanwhile matters.
    pub if_unchanged: List,
    /// It is no fault if the job's code returns no row in a whole run.
    pub may_be_empty: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a list of names, or { sql = \"SELECT …\" }")]
pub(crate) enum Tables {
    Listed(List),
    Query { sql: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Archive {
    /// The database that holds the archive's tables. By default the job's.
    pub source: Option<String>,
    /// What their names end in.
    pub suffix: Option<String>,
    /// In place of tables: a folder, or s3://bucket/prefix.
    pub files: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseWhen {
    /// A query that gives one number.
    pub sql: String,
    /// By default the job's.
    pub source: Option<String>,
    /// The most that it may give.
    #[serde(default)]
    pub above: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// Shown in listings and alerts.
    pub(crate) description: Option<String>,
    /// Who answers for it; shown in listings and alerts.
    pub(crate) owner: Option<String>,

    /// The jobs that it runs after, once in each flow.
    pub(crate) needs: List,
    /// No file has these two. They make the definition that of a flow's root, or of one of its other jobs.
    #[schemars(skip)]
    pub(crate) flow: Option<crate::flow::Descendants>,
    #[schemars(skip)]
    pub(crate) under: Option<crate::flow::Under>,

    /// An expression or a list: five fields as in crontab, or six or seven as in Quartz.
    pub(crate) cron: List,
    /// A period, counted from `start_at` or else from when the job was stored.
    pub(crate) every: Option<Period>,
    /// How many firings of `every` follow the first.
    pub(crate) repeat: Option<u32>,
    /// No trigger fires before this time.
    pub(crate) start_at: Option<String>,
    /// No trigger fires after this time.
    pub(crate) end_at: Option<String>,
    /// One time to fire at.
    pub(crate) at: Option<String>,
    /// The IANA zone of its triggers, calendars, `window` and `:run.date`. By default UTC.
    #[serde(with = "given_zone")]
    #[schemars(with = "Option<Zone>")]
    pub(crate) timezone: Option<Zone>,
    /// The names of the calendars that say when not to fire.
    #[schemars(with = "Option<List>")]
    pub(crate) calendar: Option<Several<Calendar>>,
    /// Fire only on this working day of the month: 3 is the third, and -1 the last.
    pub(crate) workday: Option<i32>,
    /// Move a firing from a day off to the nearest working day.
    pub(crate) roll: Option<Roll>,
    /// What becomes of a firing while a run is open. By default one waits.
    #[serde(with = "given_word")]
    #[schemars(with = "Option<Overlap>")]
    pub(crate) overlap: Option<Overlap>,
    /// Which of the missed firings run. By default the latest.
    #[serde(with = "given_word")]
    #[schemars(with = "Option<Misfire>")]
    pub(crate) misfire: Option<Misfire>,
    /// How long after a window's end its work starts. By default 5s.
    #[serde(deserialize_with = "period_or_zero")]
    #[schemars(with = "Option<Period>")]
    pub(crate) lag: Option<Period>,
    /// How late a firing must be to count as missed. By default 60s.
    pub(crate) misfire_after: Option<Period>,
    /// Whether a failed or partial run pauses the schedule.
    pub(crate) on_failure: OnFailure,
    /// A higher one is served first.
    pub(crate) priority: i32,
    /// False turns its triggers off.
    pub(crate) enabled: Option<bool>,
    /// False leaves a stored definition alone.
    pub(crate) overwrite: Option<bool>,

    /// The database that holds `table` and runs `sql`. By default the only one.
    pub(crate) source: Option<String>,
    /// In place of `source`: names, or patterns with `*`.
    pub(crate) sources: List,
    /// The rows to cover. Without it, the action runs once.
    pub(crate) table: Option<String>,
    /// In place of `table`: names with ranges such as `orders_{00..63}`, or a query.
    pub(crate) tables: Option<Tables>,
    /// What the SQL calls the table, if not by its name.
    pub(crate) alias: Option<String>,
    /// The indexed columns to cut by. By default the primary key.
    pub(crate) key: List,
    /// A condition that picks the rows, without the word WHERE.
    #[serde(rename = "where")]
    pub(crate) filter: Option<String>,
    /// Named values for the SQL and for handlers.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub(crate) params: Params,
    /// Whether the table is cut by a grid of ids, or by counting rows.
    pub(crate) split: Split,
    /// Ids or rows that one consumer takes at a time. By default 100000.
    pub(crate) range_size: Option<u64>,
    /// Ids or rows in one transaction. By default 10000.
    pub(crate) chunk_size: Option<u64>,
    /// Other tables that hold the same key, each as `table.column`.
    pub(crate) shares_key_with: List,
    /// A fixed number of ranges, or one for each consumer.
    pub(crate) shards: Option<ShardCount>,
    /// A value for each shard, as in `0=north,1=south`.
    pub(crate) shard_parameters: Option<String>,
    /// Which consumer gets which range.
    pub(crate) strategy: Strategy,
    /// The consumers that run it.
    pub(crate) pool: Option<String>,
    /// Whether consumers read their rows, or the leader sends them.
    pub(crate) feed: Feed,

    /// An action: a statement, or a list that runs as one transaction.
    #[schemars(with = "Option<OneOrMany<SqlText>>")]
    pub(crate) sql: List,
    /// An action: a program and its arguments.
    pub(crate) command: Vec<String>,
    /// Further variables of the command.
    pub(crate) env: BTreeMap<String, Setting>,
    /// The command's directory.
    pub(crate) cwd: Option<String>,
    /// An action: an HTTP POST.
    pub(crate) url: Option<Setting>,
    /// Further headers of the request.
    pub(crate) headers: BTreeMap<String, Setting>,
    /// Values that the URL's answer must have, by JSON pointer.
    pub(crate) success: Success,
    /// An action: the name of a Rust handler.
    pub(crate) handler: Option<String>,
    /// A SELECT whose rows go to the action, or straight to `write`.
    #[schemars(with = "Option<SqlText>")]
    pub(crate) read: Option<String>,
    /// Where returned rows go.
    pub(crate) write: Option<Write>,
    /// An action: delete the rows.
    pub(crate) purge: bool,
    /// An action: move the rows to tables or files.
    pub(crate) archive: Option<Archive>,
    /// The tables whose rows go with them: `all`, or a list.
    pub(crate) children: List,
    /// No file has it. It makes the definition that of a run which brings archived rows back.
    #[schemars(skip)]
    pub(crate) restoring: Option<crate::spec::Restoring>,
    /// The job's code has no outside effect, so it may be called again with other rows.
    pub(crate) pure: bool,
    /// The command stays running, and answers a line for each chunk.
    pub(crate) worker: bool,
    /// Keep the rows locked from `read` until `write` commits.
    pub(crate) lock_rows: bool,
    /// The SQL changes rows outside its chunk on purpose.
    pub(crate) beyond_chunk: bool,
    /// A condition that each row must meet after the work, before the commit.
    pub(crate) verify: Option<String>,
    /// The most rows that a run may commit on a source.
    pub(crate) max_rows: Option<u64>,
    /// Record what each run changes, so that it can be taken back.
    pub(crate) undo: bool,
    /// No file has it. It makes the definition that of a run which takes another back.
    #[schemars(skip)]
    pub(crate) undoing: Option<crate::spec::Undo>,
    /// An action that is done once, ahead of the rows.
    pub(crate) before: Option<Action>,
    /// An action that is done once, when every row is done.
    pub(crate) after: Option<Action>,
    /// Where alerts go.
    #[schemars(with = "Option<OneOrMany<Notify>>")]
    pub(crate) notify: Option<Several<Notify>>,
    /// Notify, as `late`, when a run has not ended this long after its time.
    pub(crate) deadline: Option<Period>,

    /// Whether an interrupted range is done again, or fails as of unknown outcome.
    pub(crate) failover: Option<bool>,
    /// Further attempts at a range that failed. By default 3, or 0 with no table.
    pub(crate) retries: Option<u32>,
    /// The first wait after a failure. By default 500ms.
    pub(crate) retry_delay: Option<Period>,
    /// For one transaction or one call. By default 5m, or none with no table.
    pub(crate) timeout: Option<Period>,
    /// The wait for a row's lock. By default 500ms.
    pub(crate) lock_timeout: Option<Period>,
    /// How many failing keys a run may step over.
    pub(crate) max_skipped: u32,
    /// False keeps Stride's tables out of the source, and a crash may then repeat rows.
    pub(crate) ledger: Option<bool>,

    /// Chunks at once, over all the job's runs.
    pub(crate) max_chunks: Option<u32>,
    /// The average rate.
    pub(crate) max_rows_per_second: Option<u64>,
    /// Commit a chunk in pieces that take about this long.
    pub(crate) target_duration: Option<Period>,
    /// The daily hours in which to work.
    pub(crate) window: Option<Window>,
    /// Wait while a replica is further behind than this.
    pub(crate) max_replica_lag: Option<Period>,
    /// Wait while a query gives too much.
    pub(crate) pause_when: Option<PauseWhen>,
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
