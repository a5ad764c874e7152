//! The store as the commands and the API show it.

use super::runs::no_run;
use super::{Store, StoreTx, StoredJob, list};
use crate::db::Value;
use crate::keys::Key;
use crate::member::{Member, Role};
use crate::range::{AFTER, BEFORE, RangeState};
use crate::run::{Run, RunId, Skipped, State};
use crate::time::{Millis, rfc3339};
use crate::{Result, args};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

pub const MAX_RUNS_LISTED: u32 = 10_000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RangeCounts {
    pub total: i64,
    pub done: i64,
    pub failed: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct SkippedView {
    pub key: Key,
    pub error: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub range: i64,
    pub error: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunView {
    pub id: RunId,
    pub job: String,
    pub state: State,
    pub scheduled_at: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    pub ranges: RangeCounts,
    pub rows: i64,
    pub skipped: Vec<SkippedView>,
    pub failures: Vec<Failure>,
    pub waiting_on: Option<String>,
    pub error: Option<String>,
    #[serde(skip)]
    pub run: Run,
}

#[derive(Debug, Serialize)]
pub struct TriggerView {
    pub trigger: String,
    pub state: &'static str,
    pub previous: Option<String>,
    pub next: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct LastRun {
    pub id: RunId,
    pub state: State,
    pub scheduled_at: String,
}

#[derive(Debug, Serialize)]
pub struct JobView {
    pub name: String,
    pub state: &'static str,
    pub table: Option<String>,
    pub pool: String,
    pub timezone: &'static str,
    pub triggers: Vec<TriggerView>,
    pub next: Option<String>,
    pub last_run: Option<LastRun>,
}

#[derive(Debug, Serialize)]
pub struct NodeView {
    pub node: String,
    pub role: Role,
    pub leader: bool,
    pub version: String,
    pub address: Option<String>,
    pub started_at: String,
    pub pool: Option<String>,
    pub threads: i64,
    /// How many ranges it holds.
    pub ranges: i64,
    pub partitions: Vec<i32>,
    pub handlers: Vec<String>,
    pub sources: Vec<String>,
}

impl JobView {
    fn new(stored: &StoredJob, last_run: Option<LastRun>, now: Millis) -> Result<Self> {
        let (job, schedule) = (&stored.job, stored.schedule()?);
        let halted = if !job.enabled() { Some("disabled") } else { stored.paused.then_some("paused") };
        let triggers = schedule.triggers.iter().map(|trigger| {
            let next = stored.next_at.and_then(|due| schedule.next_of(trigger, due.min(now) - 1));
            let next = next.filter(|next| stored.last_fired.get(&trigger.label) < Some(next));
            TriggerView {
                trigger: trigger.label.clone(),
                state: halted.unwrap_or(if next.is_some() { "active" } else { "complete" }),
                previous: stored.last_fired.get(&trigger.label).copied().map(rfc3339),
                next: next.map(rfc3339),
            }
        });
        Ok(Self {
            name: stored.name.clone(),
            state: halted.unwrap_or("active"),
            table: job.table.clone(),
            pool: job.pool().into(),
            timezone: job.zone().name(),
            triggers: triggers.collect(),
            next: stored.next_at.map(rfc3339),
            last_run,
        })
    }
}

/// What keeps every consumer from a run.
fn missing_consumer(run: &Run, members: &[(Member, Millis)]) -> Option<String> {
    let mut obstacles =
        members.iter().filter(|(member, _)| member.serves(&run.job)).map(|(member, _)| member.obstacle(run));
    match obstacles.next() {
        None => Some(format!("a consumer in the pool {:?}; none is running", run.job.pool())),
        Some(first) => {
            first.filter(|_| obstacles.all(|other| other.is_some())).map(|why| format!("a consumer that {why}"))
        }
    }
}

impl StoreTx<'_> {
    async fn waiting_on(&mut self, run: &Run, members: &[(Member, Millis)], led: bool) -> Result<Option<String>> {
        if run.state == State::Queued {
            let sql = "SELECT MIN(id) FROM @runs WHERE job = ? AND state IN ('running', 'stopping', 'paused')";
            if let Some(other) = self.number(sql, args![&run.name]).await? {
                return Ok(Some(format!("run {other} of the same job, which has not ended")));
            }
        }
        if !led {
            return Ok(Some("a leader: no producer is running; without [kafka], `stride run` continues it".into()));
        }
        if run.state != State::Running || run.problem.is_some() || run.held.is_some() {
            return Ok(run.problem.clone().or_else(|| run.held.clone()));
        }
        if let Some(missing) = missing_consumer(run, members) {
            return Ok(Some(missing));
        }
        let sql = "state IN ('sent', 'running') AND of_run = ? AND error IS NULL LIMIT 1";
        if !self.ranges(sql, args![run.id]).await?.is_empty() {
            return Ok(None);
        }
        let sql =
            "state IN ('pending', 'sent', 'running') AND of_run = ? AND error IS NOT NULL ORDER BY range_no LIMIT 1";
        match self.ranges(sql, args![run.id]).await?.pop() {
            Some(range) => Ok(Some(format!("range {}: {}", range.ticket.range, range.error.unwrap_or_default()))),
            None => self.full_source(run).await,
        }
    }

    /// Words a source of the run's whose `max_chunks` other runs have used up.
    async fn full_source(&mut self, run: &Run) -> Result<Option<String>> {
        for (source, limit) in self.source_limits().await?.into_iter().filter(|(source, _)| run.job.uses(source)) {
            let out = self.ranges("state IN ('sent', 'running')", args![]).await?;
            let runs = self.runs_by_id(out.iter().map(|range| range.ticket.run).collect::<Vec<_>>()).await?;
            let users: Vec<_> = runs.iter().filter(|other| other.job.uses(&source)).map(|other| other.id).collect();
            if out.iter().filter(|range| users.contains(&range.ticket.run)).map(|range| range.slots).sum::<i64>()
                >= limit
            {
                return Ok(Some(format!("other runs, which fill `max_chunks` = {limit} of the source {source:?}")));
            }
        }
        Ok(None)
    }

    async fn run_views(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<RunView>> {
        let runs = self.runs_with(", skipped", condition, args).await?;
        let ids = list(runs.iter().map(|(run, _)| run.id));
        let sql = format!(
            "SELECT run_id, COUNT(CASE WHEN state = 'done' THEN 1 END), COUNT(CASE WHEN state = 'failed' THEN 1 END),
                CAST(SUM(row_count) AS {{bigint}}) FROM @ranges WHERE run_id IN ({ids}) AND range_no >= 0 GROUP BY run_id"
        );
        let counts = self
            .query(&sql, args![])
            .await?
            .into_iter()
            .map(|mut row| Ok((row.int()?, [row.int()?, row.int()?, row.int()?])));
        let counts: HashMap<_, _> = counts.collect::<Result<_>>()?;
        let mut failures: HashMap<_, Vec<_>> = HashMap::new();
        for range in self.ranges(&format!("state = 'failed' AND of_run IN ({ids}) ORDER BY range_no"), args![]).await? {
            let step = [(BEFORE, "before: "), (AFTER, "after: ")]
                .into_iter()
                .find(|(number, _)| *number == range.ticket.range);
            let error = format!("{}{}", step.map_or("", |(_, name)| name), range.error.unwrap_or_default());
            failures.entry(range.ticket.run).or_default().push(Failure { range: range.ticket.range, error });
        }
        let (mut members, mut led) = (Vec::new(), false);
        if runs.iter().any(|(run, _)| !run.state.is_at_rest()) {
            members = self.members().await?;
            led = members.iter().any(|(member, _)| member.embedded) || self.leader().await?.is_some();
        }
        let (mut views, mut queued) = (Vec::new(), HashMap::new());
        for (run, mut row) in runs {
            let [done, failed, rows] = counts.get(&run.id.0).copied().unwrap_or_default();
            let skipped: Vec<Skipped> = row.json::<Option<_>>()?.unwrap_or_default();
            let waiting_on = match queued.get(&run.name).filter(|_| run.state == State::Queued) {
                _ if run.state.is_at_rest() => None,
                Some(known) => Option::clone(known),
                None => self.waiting_on(&run, &members, led).await?,
            };
            if run.state == State::Queued {
                queued.insert(run.name.clone(), waiting_on.clone());
            }
            views.push(RunView {
                id: run.id,
                job: run.name.clone(),
                state: run.state,
                scheduled_at: rfc3339(run.scheduled_at),
                started_at: run.started_at.map(rfc3339),
                finished_at: run.finished_at.map(rfc3339),
                ranges: RangeCounts { total: run.ranges, done, failed },
                rows: if run.state.is_at_rest() { run.rows } else { rows.max(run.rows) },
                skipped: skipped.into_iter().map(|Skipped { key, error, .. }| SkippedView { key, error }).collect(),
                failures: failures.remove(&run.id).unwrap_or_default(),
                waiting_on,
                error: run.error.clone(),
                run,
            });
        }
        Ok(views)
    }

    /// In the order of their names.
    async fn job_views(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<JobView>> {
        let mut jobs = self.jobs(condition, args.clone()).await?;
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        let sql = format!(
            "SELECT r.job, r.id, r.state, r.scheduled_at FROM @jobs j JOIN @runs r ON r.id = (SELECT id FROM @runs
             WHERE job = j.name AND state <> 'skipped' ORDER BY job DESC, id DESC LIMIT 1) WHERE {condition}"
        );
        let mut last = HashMap::new();
        for mut row in self.query(&sql, args).await? {
            let (job, id) = (row.text()?, RunId(row.int()?));
            last.insert(job, LastRun { id, state: row.parse()?, scheduled_at: rfc3339(row.int()?) });
        }
        let now = self.now().await?;
        jobs.iter().map(|job| JobView::new(job, last.remove(&job.name), now)).collect()
    }
}

impl Store {
    pub async fn run_view(&self, id: RunId) -> Result<RunView> {
        self.read().await?.run_views("id = ?", args![id]).await?.pop().ok_or_else(|| no_run(id))
    }

    /// Newest first.
    pub async fn run_views(&self, job: Option<&str>, limit: u32) -> Result<Vec<RunView>> {
        let limit = limit.min(MAX_RUNS_LISTED);
        let condition = format!("{} ORDER BY id DESC LIMIT {limit}", if job.is_some() { "job = ?" } else { "1 = 1" });
        self.read().await?.run_views(&condition, job.into_iter().map(Value::from).collect()).await
    }

    pub async fn job_views(&self) -> Result<Vec<JobView>> {
        self.read().await?.job_views("retired = 0", args![]).await
    }

    pub async fn job_view(&self, name: &str) -> Result<Option<JobView>> {
        Ok(self.read().await?.job_views("name = ?", args![name]).await?.pop())
    }

    /// Producers, and then consumers in the order that strategies use.
    pub async fn node_views(&self) -> Result<Vec<NodeView>> {
        let mut tx = self.read().await?;
        let (mut members, leader) = (tx.members().await?, tx.leader().await?);
        let held = tx.ranges("state = 'running'", args![]).await?;
        members.sort_by_key(|(member, _)| member.role == Role::Consumer);
        let view = |(member, started_at): (Member, Millis)| {
            let consumes = member.role == Role::Consumer;
            NodeView {
                leader: !consumes && leader.as_ref() == Some(&member.node),
                ranges: held.iter().filter(|range| consumes && range.node.as_ref() == Some(&member.node)).count()
                    as i64,
                node: member.node,
                role: member.role,
                version: member.version,
                address: member.address,
                started_at: rfc3339(started_at),
                pool: consumes.then_some(member.pool),
                threads: member.threads,
                partitions: member.partitions,
                handlers: member.handlers.into_iter().collect(),
                sources: member.sources.into_iter().collect(),
            }
        };
        Ok(members.into_iter().map(view).collect())
    }

    /// The run's ranges in order, as stretches of one state: the state, and how many.
    pub async fn range_map(&self, run: RunId) -> Result<Vec<(RangeState, i64)>> {
        self.run(run).await?;
        let sql = "SELECT state, COUNT(*) FROM (SELECT state, range_no,
                range_no - ROW_NUMBER() OVER (PARTITION BY state ORDER BY range_no) AS stretch
                FROM (SELECT state, range_no + 1 AS range_no FROM @ranges WHERE run_id = ? AND range_no >= 0) numbered) marked
            GROUP BY state, stretch ORDER BY MIN(range_no)";
        self.query(sql, args![run]).await?.into_iter().map(|mut row| Ok((row.parse()?, row.int()?))).collect()
    }

    /// Each running run, with how many of its ranges are in each state.
    pub async fn range_counts(&self) -> Result<Vec<(Run, BTreeMap<String, i64>)>> {
        let mut tx = self.read().await?;
        let mut runs: Vec<_> =
            tx.runs("state = 'running'", args![]).await?.into_iter().map(|run| (run, BTreeMap::new())).collect();
        let ids = list(runs.iter().map(|(run, _)| run.id));
        for mut row in tx
            .query(
                &format!("SELECT run_id, state, COUNT(*) FROM @ranges WHERE run_id IN ({ids}) GROUP BY run_id, state"),
                args![],
            )
            .await?
        {
            let (id, state, count) = (RunId(row.int()?), row.text()?, row.int()?);
            runs.iter_mut().find(|(run, _)| run.id == id).map(|(_, counts)| counts.insert(state, count));
        }
        Ok(runs)
    }

    /// Each job's name, last success and next time.
    pub async fn job_times(&self) -> Result<Vec<(String, Option<Millis>, Option<Millis>)>> {
        let rows = self.query("SELECT name, last_success, next_at FROM @jobs WHERE retired = 0", args![]).await?;
        rows.into_iter().map(|mut row| Ok((row.text()?, row.maybe_int()?, row.maybe_int()?))).collect()
    }
}
