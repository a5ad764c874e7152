//! From a job's keys to its spec. Each rule is tied to the key that breaks it.

use super::mistake::{Checked, require};
use super::{AtKey, Call, Code, Copy, Coverage, Firings, Limits, Mistake, Placement, Read, Reading, Shards, Spec, Sql};
use super::{Program, Service, Timing, Tolerance, Work, Write};
use crate::flow::Flow;
use crate::job::{Action, Feed, Job, Misfire, Mode, ShardCount, Split};
use crate::param;
use crate::range::FIRST_BACK_OFF;
use crate::schedule::Schedule;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use stride_base::time::{Period, Zone};
use stride_base::{Error, Result};
use stride_template::parse_name;

const MAX_SHARDS: u32 = 10_000;
const MAX_CHUNKS_IN_RANGE: u64 = 100_000;
const MAX_SIZE: u64 = 1 << 40;
const ONE_ACTION: &str = "give exactly one of `sql`, `command`, `url`, `handler`, `purge` and `archive`";

/// Checks a name that becomes part of a topic's, a key's or a table's name.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=40).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b)) {
        return Ok(());
    }
    Err(Error::usage(format!("{name:?} cannot name a {what}"), "use 1 to 40 ASCII letters, digits, `_`, `-` and `.`"))
}

fn work(key: &'static str, action: Action, read: Option<Read>, write: Option<Write>, is_pure: bool) -> Checked<Work> {
    let Action { sql, command, env, cwd, url, headers, success, handler } = action;
    let mut codes = Vec::from_iter(handler.map(Code::Handler));
    for pointer in success.keys().filter(|pointer| !pointer.is_empty()) {
        let message = format!("{pointer:?} is not a JSON pointer");
        let help = "write it as in success = { \"/code\" = 200 }";
        require(pointer.starts_with('/'), if key == "sql" { "success" } else { key }, message, help)?;
    }
    codes.extend(url.map(|url| Code::Url(Service { url, headers, success })));
    if let Some((program, arguments)) = command.split_first() {
        codes.push(Code::Command(Program {
            program: program.clone(),
            arguments: arguments.to_vec(),
            env,
            cwd,
            is_worker: false,
        }));
    }
    require(codes.len() + usize::from(!sql.is_empty()) < 2, key, "there is more than one action", ONE_ACTION)?;
    if !sql.is_empty() {
        let help = "pass the rows to a `command`, `url` or `handler`, or remove `sql`";
        require(read.is_none(), "read", "`sql` takes no rows from `read`", help)?;
        require(write.is_none(), "write", "`sql` returns no rows for `write`", help)?;
        return Ok(Work::Sql(Sql { statements: sql.to_vec() }));
    }
    match (codes.pop(), read, write) {
        (Some(code), read, write) => Ok(Work::Call(Call { code, read, write, is_pure })),
        (None, Some(read), Some(write)) => Ok(Work::Copy(Copy { read, write })),
        _ => Err(Mistake(key, Error::usage("there is nothing to do", ONE_ACTION))),
    }
}

fn own_work(job: &Job) -> Checked<Work> {
    let mut work = work("sql", job.action(), read(job)?, write(job)?, job.pure)?;
    match &mut work {
        Work::Call(Call { code: Code::Command(program), .. }) => program.is_worker = job.worker,
        _ => require(!job.worker, "worker", "`worker` is for a `command`", "remove it")?,
    }
    Ok(work)
}

fn step(key: &'static str, action: &Option<Action>) -> Checked<Option<Work>> {
    action.clone().map(|action| work(key, action, None, None, false)).transpose()
}

/// Whether its `write`, if it has one, goes to the database that holds its rows.
fn writes_to_own_source(job: &Job) -> bool {
    let written = job.write.as_ref().and_then(|write| write.source.as_ref());
    written.is_none_or(|source| Some(source) == job.source.as_ref() && job.sources.len() < 2)
}

/// Whether the job's rows are read and written by one consumer, in one database.
fn stays_in_one_database(job: &Job) -> bool {
    job.feed == Feed::Pull && writes_to_own_source(job)
}

fn read(job: &Job) -> Checked<Option<Read>> {
    let is_pushed = job.feed == Feed::Push;
    require(!is_pushed || job.read.is_some(), "feed", "there is nothing to push", "add `read`")?;
    require(!is_pushed || job.shards.is_none(), "feed", "shards cannot be pushed", "remove `shards` or `feed`")?;
    require(
        !job.lock_rows || (stays_in_one_database(job) && job.read.is_some()),
        "lock_rows",
        "`lock_rows` reads and writes in one transaction, so in one database",
        "it needs `read`, and goes with neither `write.source` nor `feed = \"push\"`",
    )?;
    let reading = match job.feed {
        Feed::Push => Reading::Pushed,
        Feed::Pull if job.lock_rows => Reading::Locked,
        Feed::Pull => Reading::Pulled,
    };
    Ok(job.read.clone().map(|sql| Read { sql, reading }))
}

fn write(job: &Job) -> Checked<Option<Write>> {
    let Some(write) = job.write.clone() else { return Ok(None) };
    let (Some(source), Some(table)) = (write.source.or(job.source.clone()), write.table.or(job.table.clone())) else {
        return Err(Mistake("write", Error::usage("`write` names no table", "add `table` to it")));
    };
    require(
        write.if_unchanged.is_empty()
            || (stays_in_one_database(job) && job.read.is_some() && write.mode == Mode::Update),
        "write",
        "`if_unchanged` compares the rows that `read` returned with the same rows now",
        "it needs `read` and `mode = \"update\"`, and goes with neither `write.source` nor `feed = \"push\"`",
    )?;
    Ok(Some(Write {
        source,
        table,
        mode: write.mode,
        on: write.on.to_vec(),
        if_unchanged: write.if_unchanged.to_vec(),
        may_be_empty: write.may_be_empty,
    }))
}

fn coverage(job: &Job) -> Checked<Option<Coverage>> {
    for (key, is_given) in [
        ("where", job.filter.is_some()),
        ("key", !job.key.is_empty()),
        ("alias", job.alias.is_some()),
        ("read", job.read.is_some()),
        ("lock_rows", job.lock_rows),
        ("verify", job.verify.is_some()),
        ("max_rows", job.max_rows.is_some()),
        ("undo", job.undo),
        ("shares_key_with", !job.shares_key_with.is_empty()),
    ] {
        require(!is_given || job.table.is_some(), key, format!("`{key}` needs a table"), "add `table`")?;
    }
    let Some(table) = job.table.clone() else { return Ok(None) };
    parse_name(&table).at("table")?;
    require(
        job.shares_key_with.is_empty() || (job.split != Split::Ids && job.shards.is_none() && job.key.len() < 2),
        "shares_key_with",
        "shared data is cut by rows, on one column",
        "give a `key` of one column, and neither `shards` nor `split = \"ids\"`",
    )?;
    Ok(Some(Coverage {
        table,
        alias: job.alias.clone(),
        key: job.key.to_vec(),
        filter: job.filter.clone(),
        split: job.split,
        shares_key_with: job.shares_key_with.to_vec(),
        beyond_chunk: job.beyond_chunk,
        verify: job.verify.clone(),
        max_rows: job.max_rows,
        undo: job.undo,
    }))
}

/// `verify`, `max_rows` and `undo` each work in the transaction that changes the rows.
fn check_safeguards(job: &Job, work: &Work) -> Checked {
    let changes_rows = !work.statements().is_empty() || work.write().is_some();
    require(
        job.verify.is_none() || (changes_rows && writes_to_own_source(job)),
        "verify",
        "`verify` tests the job's rows in the transaction that changes them",
        "it needs `sql`, or a `write` to the job's own source",
    )?;
    let help = "it needs `sql` or `write`";
    require(!job.undo || changes_rows, "undo", "the job changes no row that `undo` could record", help)?;
    let counts_rows = changes_rows || work.moves_rows() || work.read().is_some();
    require(job.max_rows.is_none() || counts_rows, "max_rows", "the job counts no rows", "add `read`")?;
    require(job.max_rows <= Some(i64::MAX as u64 - 1), "max_rows", "`max_rows` is too large", "remove it")?;
    for (key, is_set) in [("undo", job.undo), ("max_rows", job.max_rows.is_some())] {
        let message = format!("`{key}` is kept together with the ledger");
        require(!is_set || job.ledger != Some(false), key, message, "remove `ledger = false`")?;
    }
    Ok(())
}

/// The sizes of a range and of a chunk.
fn sizes(job: &Job) -> Checked<(u64, u64)> {
    let range = job.range_size.unwrap_or(job.chunk_size.unwrap_or(0).max(100_000));
    // By default a chunk is at most a tenth of a second of the rate limit, so that the load is even.
    let gentle = job.max_rows_per_second.map_or(u64::MAX, |rate| (rate / 10).max(1));
    let chunk = job.chunk_size.unwrap_or(gentle.min(10_000).min(range));
    for (key, size) in [("range_size", range), ("chunk_size", chunk)] {
        require((1..=MAX_SIZE).contains(&size), key, format!("`{key}` is {size}"), "give a size from 1 to 2^40")?;
    }
    require(chunk <= range, "chunk_size", "a chunk is larger than its range", "raise `range_size`")?;
    let message = format!("a range would hold more than {MAX_CHUNKS_IN_RANGE} chunks");
    require(range / chunk <= MAX_CHUNKS_IN_RANGE, "range_size", message, "lower it, or raise `chunk_size`")?;
    Ok((range, chunk))
}

fn shard_parameters(text: &str, shards: u32) -> Result<BTreeMap<u32, String>> {
    let mut parameters = BTreeMap::new();
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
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

fn shards(job: &Job) -> Checked<Option<Shards>> {
    let count = match job.shards {
        Some(ShardCount::Fixed(count)) => Some(count),
        Some(ShardCount::OneForEach(_)) => {
            let message = "a job with a table cannot run on each consumer, as they come and go";
            require(job.table.is_none(), "shards", message, "remove `shards`: its ranges go to all consumers")?;
            None
        }
        None => None,
    };
    let message = format!("`shards` must be from 1 to {MAX_SHARDS}");
    require(count.is_none_or(|n| (1..=MAX_SHARDS).contains(&n)), "shards", message, "change or remove it")?;
    let text = job.shard_parameters.as_deref().unwrap_or_default();
    let parameters = shard_parameters(text, count.unwrap_or(0)).at("shard_parameters")?;
    Ok(count.map(|count| Shards { count, parameters }))
}

fn limits(job: &Job) -> Checked<Limits> {
    let Job { max_chunks, max_rows_per_second, target_duration, window, max_replica_lag, .. } = *job;
    let help = "give at least 1; `stride pause` stops a run";
    require(max_chunks != Some(0), "max_chunks", "`max_chunks` is 0", help)?;
    require(max_rows_per_second != Some(0), "max_rows_per_second", "`max_rows_per_second` is 0", help)?;
    let pause_when = job.pause_when.clone();
    let is_finite = pause_when.as_ref().is_none_or(|condition| condition.above.is_finite());
    require(is_finite, "pause_when", "`above` is not a number", "give a finite limit")?;
    Ok(Limits { max_chunks, max_rows_per_second, target_duration, window, max_replica_lag, pause_when })
}

fn tolerance(job: &Job, work: &Work) -> Tolerance {
    let has_table = job.table.is_some();
    Tolerance {
        retries: job.retries.unwrap_or(if has_table { 3 } else { 0 }),
        retry_delay: job.retry_delay.map_or(FIRST_BACK_OFF, |period| period.0),
        timeout: job.timeout.map(|period| period.0).or(has_table.then_some(Duration::from_secs(300))),
        lock_timeout: job.lock_timeout.map_or(Duration::from_millis(500), |period| period.0),
        failover: job.failover.unwrap_or(has_table || !work.has_outside_effect()),
        max_skipped: job.max_skipped,
    }
}

fn firings(job: &Job, Timing { owns_dates, .. }: Timing) -> Firings {
    Firings {
        are_enabled: job.enabled.unwrap_or(true),
        overlap: job.overlap.unwrap_or_default(),
        queues_all: owns_dates && job.overlap.is_none(),
        misfire: job.misfire.unwrap_or(if owns_dates { Misfire::All } else { Misfire::Once }),
        misfire_after: job.misfire_after.unwrap_or(Period::from_millis(60_000)),
        on_failure: job.on_failure,
    }
}

fn placement(job: &Job) -> Checked<Placement> {
    let pool = job.pool.clone().unwrap_or_else(|| "default".into());
    check_name("pool", &pool).at("pool")?;
    Ok(Placement { pool, priority: job.priority, strategy: job.strategy })
}

/// Without the keys that are not set, since every pass of the leader reads it.
fn to_json(job: &Job) -> Result<String> {
    static UNSET: LazyLock<serde_json::Value> = LazyLock::new(|| serde_json::json!(Job::default()));
    let mut json = serde_json::to_value(job)?;
    if let Some(keys) = json.as_object_mut() {
        keys.retain(|key, value| *value != UNSET[key]);
    }
    Ok(json.to_string())
}

impl Spec {
    pub fn compile(job: Job) -> Checked<Self> {
        let Some(fleet) = super::fleet::of(&job)? else {
            let mut spec = Self::of_one_table(job)?;
            return spec.place_moves(None).at("table").map(|()| spec);
        };
        let (source, table) = (fleet.sources.first().cloned(), Some("{table}".into()));
        let spec = Self::of_one_table(Job { source, table, ..job.clone() })?;
        let help = "give each table a job of its own, or pick the rows by :run.date";
        require(!spec.timing.has_windows, "sql", ":run.since does not go with `sources`, `tables` or {table}", help)?;
        Ok(Self { definition: to_json(&job).at("")?.into(), job: job.into(), fleet: Some(fleet.into()), ..spec })
    }

    fn of_one_table(job: Job) -> Checked<Self> {
        let work = match (job.undoing.clone(), super::moving::work(&job)?) {
            (Some(undo), _) => Work::Undo(undo),
            (None, Some(moving)) => moving,
            (None, None) if !job.has_action() && job.table.is_none() && (job.flow.is_some() || job.under.is_some()) => {
                Work::Sql(Sql::default())
            }
            (None, None) => own_work(&job)?,
        };
        check_safeguards(&job, &work)?;
        Self::around(job, work)
    }

    pub(super) fn around(job: Job, work: Work) -> Checked<Self> {
        job.params.keys().try_for_each(|name| param::check_name(name)).at("params")?;
        let (range_size, chunk_size) = sizes(&job)?;
        let schedule = Schedule::of(&job)?;
        let flow = job.flow.as_ref().map(Flow::of).transpose().at("")?;
        let timing = Timing::of(&job, &schedule, flow.as_ref());
        let timezone = match &job.under {
            Some(under) => under.timezone.as_deref().map(Zone::parse).transpose().at("timezone")?,
            None => job.timezone,
        };
        let mut spec = Self {
            definition: to_json(&job).at("")?.into(),
            schedule,
            firings: firings(&job, timing),
            timing,
            overwrites: job.overwrite.unwrap_or(true),
            timezone,
            flow: flow.map(Arc::new),
            fleet: None,
            source: job.source.clone(),
            rows: coverage(&job)?,
            range_size,
            chunk_size,
            shards: shards(&job)?,
            is_on_each_consumer: matches!(job.shards, Some(ShardCount::OneForEach(_))),
            params: job.params.clone(),
            before: step("before", &job.before)?,
            tolerance: tolerance(&job, &work),
            work,
            after: step("after", &job.after)?,
            ledger_source: None,
            placement: placement(&job)?,
            limits: limits(&job)?,
            notify: job.notify.clone().map(|notify| notify.0).unwrap_or_default(),
            deadline: job.deadline,
            is_trial: false,
            job: job.into(),
        };
        if spec.job.ledger.unwrap_or(true) {
            let with_sql = spec.source.as_deref().filter(|_| spec.has_sql());
            spec.ledger_source = spec.write_source().or(with_sql).map(Into::into);
        }
        Ok(spec)
    }
}
