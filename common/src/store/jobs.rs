//! Jobs: their definitions, their next times, and their firing.

use super::{BATCH, Fence, Store, StoreTx, list};
use crate::db::{Row, Value};
use crate::error::{despite_contention, suggest};
use crate::job::Job;
use crate::run::{Origin, Run, RunId, State};
use crate::schedule::Schedule;
use crate::time::Millis;
use crate::wake::Topic;
use crate::{Kind, Result, args};
use std::collections::BTreeMap;

const COLUMNS: &str = "name, definition, anchor, next_at, paused, retired, last_fired, last_success, since_at";
const SOURCE_LIMIT: &str = "max_chunks:";
/// Takes back the ranges that are not claimed yet, whose slots were dealt under another `max_chunks`.
const RECALL: &str = "UPDATE @ranges SET state = 'pending', due = 0 WHERE state = 'sent'";
/// How far a rate limit may catch up after a delay, in microseconds.
const PACE_SLACK: i64 = 200_000;

#[derive(Clone, Debug)]
pub struct StoredJob {
    pub name: String,
    pub job: Job,
    /// When its schedule was stored.
    pub anchor: Millis,
    pub next_at: Option<Millis>,
    pub paused: bool,
    pub retired: bool,
    /// Each trigger's last firing.
    pub last_fired: BTreeMap<String, Millis>,
    pub last_success: Option<Millis>,
    /// The latest scheduled time of a run that succeeded.
    pub since: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Unchanged,
    /// It differs, but has `overwrite = false`.
    Kept,
    Retired,
}

/// What the overlap policy needs to know of a job's open runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenRuns {
    pub first: Option<RunId>,
    /// The oldest firing that has not started.
    pub waiting: Option<(Origin, Millis)>,
}

/// What a due job's triggers ask for.
#[derive(Debug, Default)]
pub struct Firing {
    pub runs: Vec<Run>,
    pub cancel_open: bool,
}

/// A job as it is stored: without the keys that are not set, since every pass of the leader reads it.
pub(super) fn definition(job: &Job) -> Result<Value> {
    let mut json = serde_json::to_value(job)?;
    json.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    Value::json(&json)
}

impl StoredJob {
    fn read(mut row: Row) -> Result<Self> {
        Ok(Self {
            name: row.text()?,
            job: row.json()?,
            anchor: row.int()?,
            next_at: row.maybe_int()?,
            paused: row.flag()?,
            retired: row.flag()?,
            last_fired: row.json()?,
            last_success: row.maybe_int()?,
            since: row.int()?,
        })
    }

    fn values(&self) -> Result<Vec<Value>> {
        let (job, fired) = (definition(&self.job)?, Value::json(&self.last_fired)?);
        let (paused, retired) = (i64::from(self.paused), i64::from(self.retired));
        Ok(args![&self.name, job, self.anchor, self.next_at, paused, retired, fired, self.last_success, self.since])
    }

    pub fn new(name: &str, job: Job, now: Millis) -> Self {
        let (name, last_fired) = (name.into(), BTreeMap::new());
        let mut new = Self {
            name,
            job,
            anchor: now,
            next_at: None,
            paused: false,
            retired: false,
            last_fired,
            last_success: None,
            since: 0,
        };
        new.schedule_from(now);
        new
    }

    pub fn schedule(&self) -> Result<Schedule> {
        Schedule::of(&self.job, self.anchor).map_err(|mistake| mistake.1)
    }

    /// Forgets the firings before `now`.
    pub(super) fn schedule_from(&mut self, now: Millis) {
        let fires = self.job.enabled() && !self.paused && !self.retired;
        self.next_at = self.schedule().ok().filter(|_| fires).and_then(|schedule| schedule.next(now - 1));
    }
}

impl StoreTx<'_> {
    pub(super) async fn jobs(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<StoredJob>> {
        self.query(&format!("SELECT {COLUMNS} FROM @jobs WHERE {condition}"), args)
            .await?
            .into_iter()
            .map(StoredJob::read)
            .collect()
    }

    pub(super) async fn lock_job(&mut self, name: &str) -> Result<StoredJob> {
        if let Some(job) = self.jobs("name = ?{for_update}", args![name]).await?.pop() {
            return Ok(job);
        }
        let names = self.query("SELECT name FROM @jobs WHERE retired = 0", args![]).await?;
        let names: Vec<_> = names.into_iter().map(|mut row| row.text()).collect::<Result<_>>()?;
        let help = if names.is_empty() {
            "store the file's jobs with `stride apply`".into()
        } else {
            suggest(name, names.iter().map(String::as_str))
        };
        Err(Kind::Missing.error(format!("the store has no job {name:?}")).help(help))
    }

    pub(super) async fn save_job(&mut self, job: &StoredJob) -> Result<()> {
        let set = list(COLUMNS.split(", ").skip(1).map(|column| format!("{column} = ?")));
        let mut values = job.values()?;
        values.rotate_left(1);
        self.defer(&format!("UPDATE @jobs SET {set} WHERE name = ?"), values).await
    }

    /// Stops or restarts the job's schedule. Firings that are waiting go with it.
    pub(super) async fn halt_job(&mut self, job: &mut StoredJob) -> Result<()> {
        let now = self.now().await?;
        job.schedule_from(now);
        self.save_job(job).await?;
        self.wake(&[Topic::Schedule]);
        if !job.paused && !job.retired {
            return Ok(());
        }
        let waiting =
            "job = ? AND state = 'queued' AND started_at IS NULL AND origin IN ('trigger', 'late'){for_update}";
        for old in self.runs(waiting, args![&job.name]).await? {
            let error =
                Some(format!("the job was {} before this run started", if job.paused { "paused" } else { "retired" }));
            self.save_run(&old, Run { state: State::Skipped, error, ..old.clone() }).await?;
        }
        Ok(())
    }

    async fn redefine(&mut self, stored: &mut StoredJob, job: &Job) -> Result<()> {
        let old = std::mem::replace(&mut stored.job, job.clone());
        if std::mem::take(&mut stored.retired) || !Schedule::same(&old, job) {
            stored.anchor = self.now().await?;
            stored.schedule_from(stored.anchor);
        }
        self.save_job(stored).await?;
        if old.max_rows_per_second != job.max_rows_per_second {
            self.defer("UPDATE @jobs SET paced_until = 0 WHERE name = ?", args![&stored.name]).await?;
        }
        for run in self.open_runs(&stored.name).await? {
            let limited = run.job.with_limits_of(job);
            if limited.max_chunks != run.job.max_chunks {
                self.defer(&format!("{RECALL} AND of_run = ?"), args![run.id]).await?;
            }
            if limited != *run.job {
                let held = run.held.clone().filter(|_| limited.has_conditions());
                self.save_run(&run, Run { job: limited.into(), revision: run.revision + 1, held, ..run.clone() })
                    .await?;
            }
        }
        Ok(())
    }

    /// Makes those who apply take turns.
    async fn lock_apply(&mut self) -> Result<()> {
        self.number("SELECT amount FROM @settings WHERE name = 'apply'{for_update}", args![]).await.map(drop)
    }

    pub(super) async fn source_limits(&mut self) -> Result<BTreeMap<String, i64>> {
        let rows = self
            .query(&format!("SELECT name, amount FROM @settings WHERE name LIKE '{SOURCE_LIMIT}%'"), args![])
            .await?;
        rows.into_iter().map(|mut row| Ok((row.text()?.replacen(SOURCE_LIMIT, "", 1), row.int()?))).collect()
    }
}

impl Store {
    pub async fn job(&self, name: &str) -> Result<StoredJob> {
        self.read().await?.lock_job(name).await
    }

    pub async fn jobs(&self) -> Result<Vec<StoredJob>> {
        let mut jobs = self.read().await?.jobs("retired = 0", args![]).await?;
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(jobs)
    }

    /// Stores definitions, or only tells what that would change.
    pub async fn apply(&self, jobs: &[(&String, &Job)], dry_run: bool) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for jobs in jobs.chunks(BATCH) {
            changes.extend(despite_contention(|| self.apply_batch(jobs, dry_run)).await?);
        }
        Ok(changes)
    }

    async fn apply_batch(&self, jobs: &[(&String, &Job)], dry_run: bool) -> Result<Vec<Change>> {
        let mut tx = self.write().await?;
        tx.lock_apply().await?;
        let named = format!("name IN ({}) ORDER BY name{{for_update}}", list(jobs.iter().map(|_| '?')));
        let mut stored = tx.jobs(&named, jobs.iter().map(|(name, _)| Value::from(*name)).collect()).await?;
        let (mut changes, mut added) = (Vec::new(), Vec::new());
        for (name, job) in jobs {
            changes.push(match stored.iter_mut().find(|stored| stored.name == **name) {
                None => {
                    added.push(StoredJob::new(name, (*job).clone(), tx.now().await?).values()?);
                    Change::Added
                }
                Some(stored) if !stored.retired && stored.job == **job => Change::Unchanged,
                Some(stored) if !stored.retired && !job.overwrite() => Change::Kept,
                Some(stored) => {
                    let change = if stored.retired { Change::Added } else { Change::Changed };
                    tx.redefine(stored, job).await?;
                    change
                }
            });
        }
        tx.insert(&format!("@jobs ({COLUMNS})"), added).await?;
        tx.wake(&[Topic::Schedule]);
        if dry_run {
            tx.tx.rollback().await
        } else {
            tx.commit().await?
        }
        Ok(changes)
    }

    /// Stores each source's `max_chunks`. A change makes consumers hand back their ranges, to be dealt anew.
    pub async fn limit_sources(&self, limits: &[(&String, Option<u32>)]) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            tx.lock_apply().await?;
            let stored = tx.source_limits().await?;
            for (source, limit) in
                limits.iter().filter(|(source, limit)| stored.get(*source).copied() != limit.map(i64::from))
            {
                let name = format!("{SOURCE_LIMIT}{source}");
                tx.defer("DELETE FROM @settings WHERE name = ?", args![&name]).await?;
                tx.insert("@settings", limit.iter().map(|limit| args![&name, i64::from(*limit)]).collect()).await?;
                tx.defer("UPDATE @runs SET revision = revision + 1 WHERE state = 'running'", args![]).await?;
                tx.defer(RECALL, args![]).await?;
                tx.wake(&[Topic::Stop]);
            }
            tx.commit().await
        })
        .await
    }

    pub async fn was_applied(&self, hash: &str) -> Result<bool> {
        Ok(!self.query("SELECT 1 FROM @settings WHERE name = ?", args![format!("file:{hash}")]).await?.is_empty())
    }

    pub async fn mark_applied(&self, hash: &str) -> Result<()> {
        self.execute("{insert_new} INTO @settings VALUES (?, {now}){if_new}", args![format!("file:{hash}")])
            .await
            .map(drop)
    }

    /// Pauses, resumes or retires a job.
    pub async fn switch_job(&self, name: &str, switch: impl Fn(&mut StoredJob) + Sync) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let mut job = tx.lock_job(name).await?;
            let before = (job.paused, job.retired);
            switch(&mut job);
            if (job.paused, job.retired) != before {
                tx.halt_job(&mut job).await?;
            }
            tx.commit().await
        })
        .await
    }

    /// How long until a job is next due. It is negative when one is overdue.
    pub async fn until_due(&self) -> Result<Option<Millis>> {
        self.query("SELECT MIN(next_at) - {now} FROM @jobs", args![])
            .await?
            .first_mut()
            .map_or(Ok(None), Row::maybe_int)
    }

    /// Moves the next time of some due jobs and inserts their runs, in one transaction. Returns the runs and the time.
    pub async fn fire(
        &self,
        fence: Option<Fence>,
        decide: fn(&mut StoredJob, OpenRuns, Millis) -> Firing,
    ) -> Result<(Vec<Run>, Millis)> {
        let mut tx = self.write().await?;
        tx.pass(fence).await?;
        let (now, mut fired) = (tx.now().await?, Vec::new());
        for mut job in tx.jobs("next_at <= ? ORDER BY next_at LIMIT 20{for_update}", args![now]).await? {
            let open = "SELECT id, origin, scheduled_at, started_at IS NULL AND state = 'queued' FROM @runs
                WHERE job = ? AND state IN ('queued', 'running', 'stopping', 'paused') ORDER BY id";
            let mut summary = OpenRuns::default();
            for mut row in tx.query(open, args![&job.name]).await? {
                let (id, origin, at, waits) = (RunId(row.int()?), row.parse()?, row.int()?, row.flag()?);
                summary.first.get_or_insert(id);
                if waits && matches!(origin, Origin::Trigger | Origin::Late) {
                    summary.waiting.get_or_insert((origin, at));
                }
            }
            let firing = decide(&mut job, summary, now);
            let sql = "UPDATE @jobs SET next_at = ?, last_fired = ? WHERE name = ?";
            tx.defer(sql, args![job.next_at, Value::json(&job.last_fired)?, &job.name]).await?;
            if firing.cancel_open && summary.first.is_some() {
                for old in tx.open_runs(&job.name).await? {
                    let mut run = Run { error: Some("a later firing replaced it".into()), ..old.clone() };
                    run.cancel();
                    tx.save_run(&old, run).await?;
                }
            }
            let mut free = summary.first.is_none();
            for mut run in firing.runs {
                if run.state == State::Queued && std::mem::take(&mut free) {
                    tx.start(&job, &mut run).await?;
                }
                fired.extend(tx.add_run(run).await?);
            }
        }
        tx.commit().await.map(|()| (fired, now))
    }

    /// Spends `micros` of the job's rate limit if it has none owing, or else tells how long to wait.
    /// `owed` corrects earlier guesses, and is booked either way.
    pub async fn pace(&self, job: &str, owed: i64, micros: i64) -> Result<Option<std::time::Duration>> {
        let mut tx = self.write().await?;
        let until =
            tx.number("SELECT paced_until FROM @jobs WHERE name = ?{for_update}", args![job]).await?.unwrap_or(0);
        let now = tx.now().await? * 1_000;
        let until = until.saturating_add(owed).max(now - PACE_SLACK);
        let next = if until > now { until } else { until.saturating_add(micros) };
        tx.defer("UPDATE @jobs SET paced_until = ? WHERE name = ?", args![next, job]).await?;
        tx.commit().await?;
        Ok((until > now).then(|| std::time::Duration::from_micros((until - now).unsigned_abs())))
    }
}
