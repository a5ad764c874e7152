//! Runs: how they are added, started, changed and brought to rest.

use super::jobs::definition;
use super::{Store, StoreTx, StoredJob, list};
use crate::db::{Row, Value};
use crate::error::despite_contention;
use crate::job::{OnFailure, Overlap};
use crate::ledger::Totals;
use crate::run::{Origin, Run, RunId, Skipped, State};
use crate::time::Millis;
use crate::wake::Topic;
use crate::{Error, Kind, Result, args};
use std::sync::Arc;

/// The most runs of one job that `overlap = "allow"` lets run at once.
const MAX_OVERLAP: i64 = 100;

const HEAD: &str = "uuid, job, origin, one_key, scheduled_at, definition";
const CHANGING: &str = "state, outcome, epoch, opened, round_no, revision, since_at, started_at, finished_at, \
    plan, planned, range_count, chunk_count, chunk_limit, row_count, chunks_done, held, problem, error, sealed";

/// A run under way, and what its ranges say of its next step.
#[derive(Clone, Debug)]
pub struct Progress {
    pub run: Run,
    /// Whether a range that the chunk limit allows is still to be done.
    pub busy: bool,
    pub failed: i64,
}

fn read(row: &mut Row) -> Result<Run> {
    Ok(Run {
        id: RunId(row.int()?),
        uuid: row.parse()?,
        name: row.text()?,
        origin: row.parse()?,
        key: row.maybe_text()?,
        scheduled_at: row.int()?,
        job: Arc::new(row.json()?),
        state: row.parse()?,
        outcome: row.maybe_parse()?,
        epoch: row.int()?,
        opened: row.int()?,
        round: row.int()?,
        revision: row.int()?,
        since: row.int()?,
        started_at: row.maybe_int()?,
        finished_at: row.maybe_int()?,
        plan: row.json()?,
        planned: row.flag()?,
        ranges: row.int()?,
        chunks: row.int()?,
        chunk_limit: row.maybe_int()?,
        rows: row.int()?,
        chunks_done: row.int()?,
        held: row.maybe_text()?,
        problem: row.maybe_text()?,
        error: row.maybe_text()?,
        sealed: row.flag()?,
    })
}

fn changing(run: &Run) -> Result<Vec<Value>> {
    let plan = run.plan.as_ref().map(Value::json).transpose()?;
    let (state, outcome) = (run.state.to_string(), run.outcome.map(|state| state.to_string()));
    let mut values = args![state, outcome, run.epoch, run.opened, run.round, run.revision, run.since];
    values.extend(args![run.started_at, run.finished_at, plan, i64::from(run.planned), run.ranges, run.chunks]);
    values.extend(args![run.chunk_limit, run.rows, run.chunks_done, run.held.clone(), run.problem.clone()]);
    values.extend(args![run.error.clone(), i64::from(run.sealed)]);
    Ok(values)
}

pub(super) fn no_run(id: RunId) -> Error {
    Kind::Missing.error(format!("there is no run {id}")).help("`stride runs` lists them")
}

impl StoreTx<'_> {
    /// Runs, each with the rest of its row: the `extra` columns.
    pub(super) async fn runs_with(
        &mut self,
        extra: &str,
        condition: &str,
        args: Vec<Value>,
    ) -> Result<Vec<(Run, Row)>> {
        let rows =
            self.query(&format!("SELECT id, {HEAD}, {CHANGING}{extra} FROM @runs r WHERE {condition}"), args).await?;
        rows.into_iter().map(|mut row| Ok((read(&mut row)?, row))).collect()
    }

    pub(super) async fn runs(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<Run>> {
        Ok(self.runs_with("", condition, args).await?.into_iter().map(|(run, _)| run).collect())
    }

    pub(super) async fn runs_by_id(&mut self, ids: impl IntoIterator<Item = RunId>) -> Result<Vec<Run>> {
        let ids: std::collections::BTreeSet<_> = ids.into_iter().collect();
        if ids.is_empty() { Ok(Vec::new()) } else { self.runs(&format!("id IN ({})", list(ids)), args![]).await }
    }

    pub(super) async fn lock_run(&mut self, id: RunId) -> Result<Run> {
        let found = self.runs_with(", {now}", "id = ?{for_update}", args![id]).await?.pop();
        let (run, mut row) = found.ok_or_else(|| no_run(id))?;
        self.now = self.now.or(row.maybe_int()?);
        Ok(run)
    }

    /// Locks the run, unless it has moved on from the epoch at which it was read.
    pub(super) async fn lock_same(&mut self, run: &Run) -> Result<Run> {
        let current = self.lock_run(run.id).await?;
        let same = (current.uuid, current.epoch, current.state) == (run.uuid, run.epoch, run.state);
        if same { Ok(current) } else { Err(Kind::Stopped.error("the run has moved on")) }
    }

    pub(super) async fn open_runs(&mut self, job: &str) -> Result<Vec<Run>> {
        self.runs(
            "job = ? AND state IN ('queued', 'running', 'stopping', 'paused') ORDER BY id{for_update}",
            args![job],
        )
        .await
    }

    /// Writes what differs, with the events and the wake-ups that go with it.
    pub(super) async fn save_run(&mut self, old: &Run, mut run: Run) -> Result<Run> {
        if (run.state, run.outcome) != (old.state, old.outcome) {
            run.finished_at = if run.state.is_open() { None } else { Some(self.now().await?) };
            let detail = match run.state {
                State::Stopping => run.outcome.map(|outcome| format!("to be {outcome}")),
                _ => run.error.clone(),
            };
            self.note_run(run.id, run.state, detail);
        }
        if run.held.is_some() != old.held.is_some() && run.state == State::Running {
            self.note_run(run.id, if run.held.is_some() { "held" } else { "released" }, run.held.clone());
        }
        let columns = CHANGING.split(',').zip(changing(old)?).zip(changing(&run)?);
        let differing =
            columns.filter(|((_, old), new)| old != new).map(|((column, _), new)| (format!("{column} = ?"), new));
        let redefined = (run.job != old.job).then(|| definition(&run.job)).transpose()?;
        let (set, mut values): (Vec<_>, Vec<_>) =
            differing.chain(redefined.map(|job| ("definition = ?".into(), job))).unzip();
        if set.is_empty() {
            return Ok(run);
        }
        values.push(run.id.into());
        self.defer(&format!("UPDATE @runs SET {} WHERE id = ?", list(set)), values).await?;
        self.wake(&[if run.state.is_at_rest() { Topic::Rest } else { Topic::Runs }]);
        if run.takes_work() {
            self.wake(&[Topic::Ranges]);
        }
        let interrupted = !run.takes_work() && !matches!(run.outcome, Some(State::Succeeded));
        if old.takes_work() && (interrupted || run.revision != old.revision) {
            self.wake(&[Topic::Stop]);
        }
        Ok(run)
    }

    /// Inserts a run, under its job's lock. Returns none if its scheduled time has a run already.
    pub(super) async fn add_run(&mut self, mut run: Run) -> Result<Option<Run>> {
        run.finished_at = if run.state.is_open() { None } else { Some(self.now().await?) };
        let mut values = args![run.uuid, &run.name, run.origin.to_string(), run.key.clone(), run.scheduled_at];
        values.push(definition(&run.job)?);
        values.extend(changing(&run)?);
        values.push((run.origin != Origin::Manual).then_some(run.scheduled_at).into());
        let marks = list(values.iter().map(|_| '?'));
        let sql = format!("{{insert_new}} INTO @runs ({HEAD}, {CHANGING}, slot) VALUES ({marks}){{if_new}}");
        self.defer(&sql, values).await?;
        let newest = "SELECT id, uuid FROM @runs WHERE job = ? ORDER BY job DESC, id DESC LIMIT 1";
        let newest = self.query(newest, args![&run.name]).await?.pop();
        let newest = newest.map(|mut row| Ok::<_, Error>((row.int()?, row.text()?))).transpose()?;
        let Some((id, _)) = newest.filter(|(_, uuid)| *uuid == run.uuid.to_string()) else { return Ok(None) };
        run.id = RunId(id);
        self.note_run(run.id, run.state, run.error.clone());
        self.wake(&[Topic::Runs]);
        Ok(Some(run))
    }

    /// Turns a queued run into a running one, which is yet to be saved.
    pub(super) async fn start(&mut self, job: &StoredJob, run: &mut Run) -> Result<()> {
        run.state = State::Running;
        if run.started_at.is_some() {
            return Ok(());
        }
        run.started_at = Some(self.now().await?);
        run.since = job.since;
        if job.since >= run.scheduled_at {
            let sql = "SELECT MAX(scheduled_at) FROM @runs WHERE job = ? AND state = 'succeeded' AND one_key IS NULL AND scheduled_at < ?";
            run.since = self.number(sql, args![&job.name, run.scheduled_at]).await?.unwrap_or(0);
        }
        Ok(())
    }

    /// Starts the job's queued runs, oldest first, as far as its overlap policy allows.
    async fn start_queued(&mut self, job: &StoredJob) -> Result<()> {
        let most = if job.job.overlap == Overlap::Allow { MAX_OVERLAP } else { 1 };
        let queued = self
            .runs("job = ? AND state = 'queued' ORDER BY id + 0 LIMIT ?{for_update}", args![&job.name, most])
            .await?;
        if queued.is_empty() {
            return Ok(());
        }
        let sql = "SELECT COUNT(*) FROM @runs WHERE job = ? AND state IN ('running', 'stopping', 'paused') AND started_at IS NOT NULL";
        let room = most - self.number(sql, args![&job.name]).await?.unwrap_or(0);
        for old in queued.into_iter().take(room.max(0) as usize) {
            let mut run = old.clone();
            self.start(job, &mut run).await?;
            self.save_run(&old, run).await?;
        }
        Ok(())
    }
}

impl Store {
    pub async fn run(&self, id: RunId) -> Result<Run> {
        self.read().await?.runs_by_id([id]).await?.pop().ok_or_else(|| no_run(id))
    }

    pub async fn knows(&self, job: &str, run: uuid::Uuid) -> Result<bool> {
        Ok(!self.query("SELECT 1 FROM @runs WHERE job = ? AND uuid = ?", args![job, run]).await?.is_empty())
    }

    /// Under the job's lock, shows `choose` the job's open runs and the last one that did any work on all its rows.
    /// It returns one of the open runs, or a draft to be added.
    pub async fn choose_run(
        &self,
        job: &str,
        choose: impl Fn(&StoredJob, &[Run], Option<&Run>, Millis) -> Result<Run> + Sync,
    ) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let stored = tx.lock_job(job).await?;
            let open = tx.open_runs(job).await?;
            let ended = "job = ? AND one_key IS NULL AND (state IN ('succeeded', 'partial') \
                OR (state IN ('failed', 'cancelled') AND (row_count > 0 OR chunks_done > 0))) ORDER BY id DESC LIMIT 1";
            let last = tx.runs(ended, args![job]).await?.pop();
            let mut run = choose(&stored, &open, last.as_ref(), tx.now().await?)?;
            if run.id == RunId(0) {
                run = tx.add_run(run).await?.ok_or_else(|| Kind::Failed.error("the store did not take the run"))?;
                tx.start_queued(&stored).await?;
                run = tx.lock_run(run.id).await?;
            }
            tx.commit().await.map(|()| run)
        })
        .await
    }

    pub async fn has_open_run(&self, job: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM @runs WHERE job = ? AND state IN ('queued', 'running', 'stopping', 'paused') LIMIT 1";
        Ok(!self.query(sql, args![job]).await?.is_empty())
    }

    /// Queues a run for each time that has none, and tells each one's run and whether it is new.
    pub async fn backfill(&self, job: &str, times: &[Millis]) -> Result<Vec<(RunId, bool)>> {
        let mut runs = Vec::new();
        for times in times.chunks(super::BATCH) {
            let batch = despite_contention(|| async {
                let mut tx = self.write().await?;
                let (stored, mut runs) = (tx.lock_job(job).await?, Vec::new());
                let sql = "SELECT scheduled_at, id FROM @runs WHERE job = ? AND origin = 'manual' AND one_key IS NULL";
                let manual: std::collections::BTreeMap<_, _> = tx
                    .query(sql, args![job])
                    .await?
                    .into_iter()
                    .map(|mut row| Ok((row.int()?, RunId(row.int()?))))
                    .collect::<Result<_>>()?;
                for at in times {
                    if let Some(id) = manual.get(at) {
                        runs.push((*id, false));
                        continue;
                    }
                    // A firing that was skipped did no work, so its time is free again.
                    tx.defer(
                        "UPDATE @runs SET slot = NULL WHERE job = ? AND slot = ? AND state = 'skipped'",
                        args![job, *at],
                    )
                    .await?;
                    let added = tx.add_run(Run::draft(job, stored.job.clone(), Origin::Backfill, *at)).await?;
                    let id = tx.number("SELECT id FROM @runs WHERE job = ? AND slot = ?", args![job, *at]).await?;
                    runs.push((RunId(id.unwrap_or(0)), added.is_some()));
                }
                tx.start_queued(&stored).await?;
                tx.commit().await.map(|()| runs)
            });
            runs.extend(batch.await?);
        }
        Ok(runs)
    }

    /// Changes a run at someone's request. When it goes on from rest, so do the ranges that it has left to do.
    pub async fn command(&self, id: RunId, change: impl Fn(&mut Run, &StoredJob) -> Result<()> + Sync) -> Result<Run> {
        let name = self.run(id).await?.name;
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let job = tx.lock_job(&name).await?;
            let old = tx.lock_run(id).await?;
            let mut run = old.clone();
            change(&mut run, &job)?;
            if old.state.is_at_rest() && matches!(run.state, State::Queued | State::Running) {
                let mut again = "state = 'parked'".to_owned();
                if run.round > old.round {
                    let mut row = tx.query("SELECT skipped FROM @runs WHERE id = ?", args![id]).await?;
                    let skipped: Vec<Skipped> = row[0].json::<Option<_>>()?.unwrap_or_default();
                    let ranges: std::collections::BTreeSet<_> = skipped.iter().map(|skipped| skipped.range).collect();
                    let sql = "SELECT CAST(SUM(chunks) AS {bigint}) FROM @ranges WHERE run_id = ? AND range_no >= 0 AND state = 'done'";
                    // A source that was restored has lost commits that the store was told of.
                    let lost = tx.number(sql, args![id]).await? > Some(old.chunks_done);
                    let redone = if lost { "range_no >= 0".into() } else { format!("range_no IN ({})", list(ranges)) };
                    again = format!("state <> 'done' OR {redone}");
                }
                let reset = "UPDATE @ranges SET state = 'pending', failures = 0, crashes = 0, due = 0, error = NULL";
                tx.defer(&format!("{reset} WHERE run_id = ? AND ({again})"), args![id]).await?;
            }
            tx.save_run(&old, run).await?;
            tx.start_queued(&job).await?;
            let run = tx.lock_run(id).await?;
            tx.commit().await.map(|()| run)
        })
        .await
    }

    /// Changes a run on the leader's behalf, unless its epoch or its state has changed since it was read.
    pub async fn amend(&self, run: &Run, change: impl Fn(&mut Run) + Sync) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let old = tx.lock_same(run).await?;
            let mut run = old.clone();
            change(&mut run);
            let run = tx.save_run(&old, run).await?;
            tx.commit().await.map(|()| run)
        })
        .await
    }

    /// The runs that are running or stopping.
    pub async fn progress(&self, only: Option<RunId>) -> Result<Vec<Progress>> {
        let mut tx = self.read_one().await?;
        let extra = ", (SELECT 1 FROM @ranges WHERE state IN ('pending', 'sent', 'running') AND of_run = r.id
                AND first_chunk < COALESCE(r.chunk_limit, first_chunk + 1) LIMIT 1),
            (SELECT COUNT(*) FROM @ranges WHERE state = 'failed' AND of_run = r.id)";
        let only = only.map(|id| format!(" AND id = {id}")).unwrap_or_default();
        let runs = tx.runs_with(extra, &format!("state IN ('running', 'stopping'){only}"), args![]).await?;
        tx.commit().await?;
        runs.into_iter()
            .map(|(run, mut row)| Ok(Progress { run, busy: row.maybe_int()?.is_some(), failed: row.int()? }))
            .collect()
    }

    /// Starts queued runs that nothing holds back any more.
    pub async fn start_queued(&self) -> Result<()> {
        for mut row in self.query("SELECT DISTINCT job FROM @runs WHERE state = 'queued'", args![]).await? {
            let mut tx = self.write().await?;
            let job = tx.lock_job(&row.text()?).await?;
            tx.start_queued(&job).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Reports how a stopping run ended, once its gate is raised and its ledger summed, and starts the next.
    pub async fn settle(&self, run: &Run, state: State, totals: &Totals, error: Option<String>) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let mut job = tx.lock_job(&run.name).await?;
            let (old, now) = (tx.lock_same(run).await?, tx.now().await?);
            if run.outcome != Some(State::Succeeded) {
                let sql =
                    "UPDATE @ranges SET state = 'pending', due = 0 WHERE state IN ('sent', 'running') AND of_run = ?";
                tx.defer(sql, args![run.id]).await?;
            }
            let notifies = run.job.notify.as_ref().is_some_and(|notify| notify.on.contains(&state));
            if notifies || run.round > 0 || !totals.skipped.is_empty() {
                let sql = "UPDATE @runs SET skipped = ?, notify_at = ?, notify_tries = 0 WHERE id = ?";
                tx.defer(sql, args![Value::json(&totals.skipped)?, notifies.then_some(now), run.id]).await?;
            }
            let (rows, chunks_done, error) = (totals.rows, totals.chunks_done, error.clone());
            let rested =
                Run { state, outcome: None, rows, chunks_done, error, held: None, problem: None, ..old.clone() };
            let rested = tx.save_run(&old, rested).await?;
            if state == State::Succeeded && run.key.is_none() {
                let sql = "UPDATE @jobs SET last_success = ?, since_at = ? WHERE name = ?";
                job.since = job.since.max(run.scheduled_at);
                tx.defer(sql, args![now, job.since, &job.name]).await?;
            } else if state == State::Failed && run.job.on_failure == OnFailure::Pause {
                job.paused = true;
                tx.halt_job(&mut job).await?;
            }
            tx.start_queued(&job).await?;
            tx.commit().await.map(|()| rested)
        })
        .await
    }

    /// Runs whose notification is due, each with how often it has been tried.
    pub async fn due_notifications(&self, only: Option<RunId>) -> Result<Vec<(Run, i64)>> {
        let only = only.map(|id| format!(" AND id = {id}")).unwrap_or_default();
        let due = format!("notify_at <= {{now}}{only} ORDER BY notify_at LIMIT 20");
        let runs = self.read().await?.runs_with(", notify_tries", &due, args![]).await?;
        runs.into_iter().map(|(run, mut row)| Ok((run, row.int()?))).collect()
    }

    /// Records a try at a notification, and when to try again if at all.
    pub async fn notified(&self, run: &Run, failure: Option<String>, again_in: Option<Millis>) -> Result<()> {
        let mut tx = self.write().await?;
        let again = match again_in {
            Some(wait) => Some(tx.now().await? + wait),
            None => None,
        };
        let sql = "UPDATE @runs SET notify_at = ?, notify_tries = notify_tries + 1 WHERE id = ? AND epoch = ?";
        tx.defer(sql, args![again, run.id, run.epoch]).await?;
        tx.note_run(run.id, if failure.is_some() { "not notified" } else { "notified" }, failure);
        tx.commit().await
    }
}
