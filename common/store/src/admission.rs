//! How a queued run gets its turn.

use crate::runs::TAKES_TURNS;
use crate::tx::StoreTx;
use crate::{Store, StoredJob};
use std::collections::{BTreeSet, HashMap};
use stride_base::Result;
use stride_db::{BATCH, Value, args, marks};
use stride_model::job::Overlap;
use stride_model::run::{RunId, State};

/// The queued runs that start though their job is paused, as a person has set them going.
pub(crate) const IS_ASKED_FOR: &str = "(origin = 'manual' OR epoch > 1)";
/// A run of a flow also waits for that flow's turn among those of its root.
const IS_READY: &str = "state = 'queued'
    AND (flow IS NULL OR NOT EXISTS (SELECT 1 FROM @flows f WHERE f.id = r.flow AND f.has_turn = 0 AND f.sealed = 0))";
/// The most runs of one job that `overlap = "allow"` lets run at once.
pub(crate) const MAX_OVERLAP: i64 = 100;

impl StoreTx<'_> {
    /// The queued runs that each job's overlap policy has room for, oldest first.
    async fn next_in_turn(&mut self, jobs: &HashMap<&str, &StoredJob>) -> Result<Vec<RunId>> {
        let sql = format!(
            "SELECT job, MIN(CASE WHEN {IS_READY} THEN id END), MIN(CASE WHEN {IS_READY} AND {IS_ASKED_FOR} THEN id END),
                COUNT(CASE WHEN state <> 'queued' THEN started_at END)
             FROM @runs r WHERE {TAKES_TURNS} AND job IN ({}) GROUP BY job",
            marks(jobs.len())
        );
        let mut ids = Vec::new();
        for mut row in self.query(&sql, jobs.keys().map(|name| Value::from(*name)).collect()).await? {
            let (name, first, first_asked_for, active) = (row.text()?, row.maybe_int()?, row.maybe_int()?, row.int()?);
            let Some(job) = jobs.get(&*name) else { continue };
            let Some(first) = (if job.is_paused { first_asked_for } else { first }) else { continue };
            if job.spec.firings.overlap != Overlap::Allow {
                ids.extend((active == 0).then_some(RunId(first)));
            } else if active < MAX_OVERLAP {
                let free = if job.is_paused { IS_ASKED_FOR } else { "1 = 1" };
                let sql =
                    format!("SELECT id FROM @runs r WHERE job = ? AND {IS_READY} AND {free} ORDER BY id + 0 LIMIT ?");
                for mut row in self.query(&sql, args![name, MAX_OVERLAP - active]).await? {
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
        self.release_timers(jobs).await?;
        let jobs: HashMap<_, _> = jobs.iter().map(|job| (job.name.as_str(), job)).collect();
        loop {
            let (ids, mut inputs) = (self.next_in_turn(&jobs).await?, Vec::new());
            for run in self.lock_runs(&ids).await?.into_iter().filter(|run| run.state == State::Queued) {
                let input = self.admission(jobs[&*run.name], &run).await?;
                inputs.push((run, input));
            }
            // One that is skipped leaves its turn to the next.
            if self.transition(&inputs).await?.iter().all(|next| next.run.state != State::Skipped) {
                return Ok(());
            }
        }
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
}
