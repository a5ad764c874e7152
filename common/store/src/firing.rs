//! Turning due jobs into runs, many in one transaction.

use crate::runs::IS_OPEN;
use crate::tx::StoreTx;
use crate::{Fence, Store, StoredJob};
use std::collections::HashMap;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{BATCH, Row, Value, args, marks};
use stride_model::lifecycle::{self, Command, Input};
use stride_model::run::{Origin, Run, RunId, State};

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
    /// Each with the reason for skipping it, if there is one.
    pub runs: Vec<(Run, Option<String>)>,
    pub replaces_open: bool,
}

/// A condition that leaves out these jobs.
fn other_than(names: &[String]) -> (String, Vec<Value>) {
    let condition = if names.is_empty() { "1 = 1".into() } else { format!("name NOT IN ({})", marks(names.len())) };
    (condition, names.iter().map(Value::from).collect())
}

impl StoreTx<'_> {
    async fn open_runs_of(&mut self, jobs: &[StoredJob]) -> Result<HashMap<String, OpenRuns>> {
        let sql = format!(
            "SELECT job, id, origin, scheduled_at, started_at IS NULL AND state = 'queued' FROM @runs
             WHERE {IS_OPEN} AND job IN ({}) ORDER BY id + 0",
            marks(jobs.len())
        );
        let mut open: HashMap<_, OpenRuns> = HashMap::new();
        for mut row in self.query(&sql, jobs.iter().map(|job| Value::from(&job.name)).collect()).await? {
            let summary = open.entry(row.text()?).or_default();
            let (id, origin, at, waits) = (RunId(row.int()?), row.parse()?, row.int()?, row.flag()?);
            summary.first.get_or_insert(id);
            if waits && matches!(origin, Origin::Trigger | Origin::Late) {
                summary.waiting.get_or_insert((origin, at));
            }
        }
        Ok(open)
    }

    /// A job's new runs. The first starts at once, if the job has no other.
    async fn drafts(&mut self, job: &StoredJob, firing: Firing, mut is_free: bool) -> Result<Vec<Run>> {
        let (now, mut drafts) = (self.now().await?, Vec::new());
        for (draft, reason) in firing.runs {
            let input = match reason {
                Some(reason) => Input::Command(Command::Skip { reason }),
                None if is_free => self.admission(job, &draft).await?,
                None => {
                    drafts.push(draft);
                    continue;
                }
            };
            let run = lifecycle::apply(&draft, &input, now)?.run;
            is_free &= run.state == State::Skipped;
            drafts.push(run);
        }
        Ok(drafts)
    }
}

impl Store {
    /// How long until a job is next due. It is negative when one is overdue.
    pub async fn until_due(&self, passed_over: &[String]) -> Result<Option<Millis>> {
        let (others, names) = other_than(passed_over);
        let mut rows = self.query(&format!("SELECT MIN(next_at) - {{now}} FROM @jobs WHERE {others}"), names).await?;
        rows.first_mut().map_or(Ok(None), Row::maybe_int)
    }

    /// Moves the next time of some due jobs and inserts their runs. Returns the runs and the time.
    /// A job that this release cannot use stays due, and joins those that are `passed_over`.
    pub async fn fire(
        &self,
        fence: Option<Fence>,
        passed_over: &mut Vec<String>,
        decide: fn(&mut StoredJob, OpenRuns, Millis) -> Firing,
    ) -> Result<(Vec<Run>, Millis)> {
        let mut tx = self.write().await?;
        tx.pass(fence).await?;
        let (now, (others, names)) = (tx.now().await?, other_than(passed_over));
        let due = format!("{others} AND next_at <= ? ORDER BY next_at LIMIT {BATCH}{{for_update}}");
        let mut jobs = tx.jobs(&due, [names, args![now]].concat()).await?;
        passed_over.extend(jobs.extract_if(.., |job| job.spec.fault().is_some()).map(|job| job.name));
        let (open, mut drafts, mut moves) = (tx.open_runs_of(&jobs).await?, Vec::new(), Vec::new());
        for job in &mut jobs {
            let open = open.get(&job.name).copied().unwrap_or_default();
            let firing = decide(job, open, now);
            if firing.replaces_open && open.first.is_some() {
                let replaced = tx.lock_open_runs(&job.name).await?;
                tx.command_all(replaced, Command::Cancel { reason: Some("a later firing replaced it".into()) }).await?;
            }
            drafts.extend(tx.drafts(job, firing, open.first.is_none()).await?);
            moves.push((job.name.as_str(), args![job.next_at, Value::json(&job.last_fired)?]));
        }
        tx.update_jobs("next_at = ?, last_fired = ?", moves).await?;
        let fired = tx.add_runs(drafts).await?;
        jobs.retain(|job| open.contains_key(&job.name));
        tx.admit(&jobs).await?;
        tx.commit().await.map(|()| (fired, now))
    }
}
