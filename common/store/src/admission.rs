//! How runs that people ask for are added, and how any queued run gets its turn.

use crate::runs::IS_OPEN;
use crate::tx::StoreTx;
use crate::{Actor, Store, StoredJob};
use std::collections::{BTreeSet, HashMap};
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_db::{BATCH, Value, args, list, marks};
use stride_model::job::Overlap;
use stride_model::lifecycle::{Fact, Input};
use stride_model::run::{Origin, Run, RunId, State};

/// The most runs of one job that `overlap = "allow"` lets run at once.
const MAX_OVERLAP: i64 = 100;

impl StoreTx<'_> {
    /// The fact that starts a run of this job.
    pub(crate) async fn admission(&mut self, job: &StoredJob, run: &Run) -> Result<Input> {
        let mut since = job.since;
        if since >= run.scheduled_at && run.started_at.is_none() {
            let sql = "SELECT MAX(scheduled_at) FROM @runs WHERE job = ? AND state = 'succeeded' AND one_key IS NULL AND scheduled_at < ?";
            since = self.number(sql, args![&job.name, run.scheduled_at]).await?.unwrap_or(0);
        }
        Ok(Input::Fact(Fact::Admitted { since }))
    }

    /// The queued runs that each job's overlap policy has room for, oldest first.
    async fn next_in_turn(&mut self, jobs: &HashMap<&str, &StoredJob>) -> Result<Vec<RunId>> {
        let sql = format!(
            "SELECT job, MIN(CASE WHEN state = 'queued' THEN id END), COUNT(CASE WHEN state <> 'queued' THEN started_at END)
             FROM @runs WHERE {IS_OPEN} AND job IN ({}) GROUP BY job",
            marks(jobs.len())
        );
        let mut ids = Vec::new();
        for mut row in self.query(&sql, jobs.keys().map(|name| Value::from(*name)).collect()).await? {
            let (name, first, active) = (row.text()?, row.maybe_int()?, row.int()?);
            let Some((first, job)) = first.zip(jobs.get(&*name)) else { continue };
            if job.spec.firings.overlap != Overlap::Allow {
                ids.extend((active == 0).then_some(RunId(first)));
            } else if active < MAX_OVERLAP {
                let sql = "SELECT id FROM @runs WHERE job = ? AND state = 'queued' ORDER BY id + 0 LIMIT ?";
                for mut row in self.query(sql, args![name, MAX_OVERLAP - active]).await? {
                    ids.push(RunId(row.int()?));
                }
            }
        }
        Ok(ids)
    }

    /// Starts the queued runs of locked jobs, as far as each has room.
    pub async fn admit(&mut self, jobs: &[StoredJob]) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let jobs: HashMap<_, _> = jobs.iter().map(|job| (job.name.as_str(), job)).collect();
        let (ids, mut inputs) = (self.next_in_turn(&jobs).await?, Vec::new());
        for run in self.lock_runs(&ids).await?.into_iter().filter(|run| run.state == State::Queued) {
            let input = self.admission(jobs[&*run.name], &run).await?;
            inputs.push((run, input));
        }
        self.transition(&inputs).await.map(drop)
    }

    /// The run that each of these times has, where it has one.
    async fn runs_for_times(&mut self, job: &str, times: &[Millis]) -> Result<HashMap<Millis, RunId>> {
        let times = list(times);
        let sql = format!(
            "SELECT scheduled_at, id FROM @runs WHERE job = ? AND origin = 'manual' AND one_key IS NULL AND scheduled_at IN ({times})
             UNION ALL SELECT slot, id FROM @runs WHERE job = ? AND slot IN ({times})"
        );
        self.query(&sql, args![job, job])
            .await?
            .into_iter()
            .map(|mut row| Ok((row.int()?, RunId(row.int()?))))
            .collect()
    }
}

impl Store {
    /// Starts queued runs that an edit has set free. Others start when the run before them ends.
    pub async fn admit_all(&self) -> Result<()> {
        let rows = self.query("SELECT DISTINCT job FROM @runs WHERE state = 'queued'", args![]).await?;
        let names = rows.into_iter().map(|mut row| row.text()).collect::<Result<Vec<_>>>()?;
        for names in names.chunks(BATCH) {
            let mut tx = self.write().await?;
            let jobs = tx.lock_jobs(&names.iter().map(String::as_str).collect::<BTreeSet<_>>()).await?;
            tx.admit(&jobs).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Under the job's lock, shows `choose` the job's open runs and the last one that did any work on all its rows.
    /// It returns one of the open runs, or a draft to be added with the `listed` keys.
    pub async fn choose_run(
        &self,
        job: &str,
        actor: &Actor,
        listed: &[String],
        choose: impl Fn(&StoredJob, &[Run], Option<&Run>, Millis) -> Result<Run> + Sync,
    ) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let stored = tx.lock_job(job).await?;
            let open = tx.lock_open_runs(job).await?;
            let ended = "job = ? AND one_key IS NULL AND (state IN ('succeeded', 'partial') \
                OR (state IN ('failed', 'cancelled') AND (row_count > 0 OR chunks_done > 0))) ORDER BY id DESC LIMIT 1";
            let last = tx.runs(ended, args![job]).await?.pop();
            let mut run = choose(&stored, &open, last.as_ref(), tx.now().await?)?;
            if run.id == RunId(0) {
                let added = tx.add_runs(vec![run]).await?.pop();
                let id = added.ok_or_else(|| Kind::Failed.error("the store did not take the run"))?.id;
                tx.sign(actor);
                tx.put_listed(id, listed).await?;
                tx.admit(&[stored]).await?;
                run = tx.lock_run(id).await?;
            }
            tx.commit().await.map(|()| run)
        })
        .await
    }

    /// Queues a run for each time that has none, and tells each one's run and whether it is new.
    pub async fn backfill(&self, job: &str, actor: &Actor, times: &[Millis]) -> Result<Vec<(RunId, bool)>> {
        let mut runs = Vec::new();
        for times in times.chunks(BATCH) {
            runs.extend(despite_contention(|| self.backfill_batch(job, actor, times)).await?);
        }
        Ok(runs)
    }

    async fn backfill_batch(&self, job: &str, actor: &Actor, times: &[Millis]) -> Result<Vec<(RunId, bool)>> {
        let mut tx = self.write().await?;
        let stored = tx.lock_job(job).await?;
        // A firing that was skipped did no work, so its time is free again.
        let sql =
            format!("UPDATE @runs SET slot = NULL WHERE job = ? AND slot IN ({}) AND state = 'skipped'", list(times));
        tx.defer(&sql, args![job]).await?;
        let had = tx.runs_for_times(job, times).await?;
        let free = times.iter().filter(|at| !had.contains_key(at));
        let added =
            tx.add_runs(free.map(|at| Run::draft(job, stored.spec.clone(), Origin::Backfill, *at)).collect()).await?;
        tx.sign(actor);
        tx.admit(&[stored]).await?;
        tx.commit().await?;
        let new = |at: &Millis| added.iter().find(|run| run.scheduled_at == *at).map(|run| (run.id, true));
        Ok(times.iter().filter_map(|at| had.get(at).map(|id| (*id, false)).or_else(|| new(at))).collect())
    }
}
