//! Turning due jobs into runs, many in one transaction.

mod policy;

use crate::runs::TAKES_TURNS;
use crate::tx::StoreTx;
use crate::{Fence, Precedent, Store, StoredJob};
use std::collections::HashMap;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{BATCH, Value, args, marks};
use stride_model::flow::Halt;
use stride_model::lifecycle::{self, Command, Input};
use stride_model::run::{Origin, Run, RunId, State};

/// What the overlap policy needs to know of a job's open runs.
#[derive(Clone, Copy, Debug, Default)]
struct OpenRuns {
    pub first: Option<RunId>,
    /// The oldest firing that has not started.
    pub waiting: Option<(Origin, Millis)>,
}

/// What a due job's triggers ask for.
#[derive(Debug, Default)]
struct Firing {
    /// Each with the reason for skipping it, if there is one.
    pub runs: Vec<(Run, Option<String>)>,
    pub replaces_open: bool,
}

impl Firing {
    /// Drops the times that have fired before, and skips those that another run has had.
    fn yield_to(&mut self, others: &[Precedent]) {
        let has_slot = |other: &Precedent, draft: &Run| {
            other.has_slot && (&other.job, other.scheduled_at) == (&draft.name, draft.scheduled_at)
        };
        self.runs.retain(|(draft, _)| !others.iter().any(|other| has_slot(other, draft)));
        for (draft, reason) in self.runs.iter_mut().filter(|(_, reason)| reason.is_none()) {
            let what = if draft.spec.timing.owns_dates { "date" } else { "time" };
            *reason =
                others.iter().rfind(|other| other.owns(draft)).map(|owner| format!("run {} has its {what}", owner.id));
        }
        self.replaces_open &= self.runs.iter().any(|(_, reason)| reason.is_none());
    }
}

/// A condition that leaves out these jobs.
fn other_than(names: &[String]) -> (String, Vec<Value>) {
    let condition = if names.is_empty() { "1 = 1".into() } else { format!("name NOT IN ({})", marks(names.len())) };
    (condition, names.iter().map(Value::from).collect())
}

impl StoreTx<'_> {
    /// Some of the jobs whose `time` has come. Those that this release cannot use join the `passed_over` instead.
    pub(crate) async fn lock_due_jobs(&mut self, time: &str, passed_over: &mut Vec<String>) -> Result<Vec<StoredJob>> {
        let (now, (others, names)) = (self.now().await?, other_than(passed_over));
        let due = format!("{others} AND {time} <= ? ORDER BY {time} LIMIT {BATCH}{{for_update}}");
        let mut jobs = self.jobs(&due, [names, args![now]].concat()).await?;
        passed_over.extend(jobs.extract_if(.., |job| job.spec.fault().is_some()).map(|job| job.name));
        Ok(jobs)
    }

    async fn open_runs_of(&mut self, jobs: &[StoredJob]) -> Result<HashMap<String, OpenRuns>> {
        let sql = format!(
            "SELECT job, id, origin, scheduled_at, started_at IS NULL AND state = 'queued' FROM @runs
             WHERE {TAKES_TURNS} AND job IN ({}) ORDER BY id + 0",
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
        for job in jobs {
            if let Some((flow, _)) = self.open_flows_of(job).await?.first() {
                open.entry(job.name.clone()).or_default().first = Some(*flow);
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
                None if is_free && draft.spec.flow.is_none() => self.admission(job, &draft).await?,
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

    /// Moves the next time of locked jobs that are due, and adds their runs. `revise` may alter or skip each first.
    pub(crate) async fn fire_due(
        &mut self,
        jobs: &mut [StoredJob],
        revise: &(dyn Fn(&mut Run, &mut Option<String>) + Sync),
    ) -> Result<Vec<Run>> {
        let (now, open, mut firings) = (self.now().await?, self.open_runs_of(jobs).await?, Vec::new());
        for job in jobs.iter_mut() {
            let mut firing = policy::decide(job, open.get(&job.name).copied().unwrap_or_default(), now);
            firing.runs.iter_mut().for_each(|(draft, reason)| revise(draft, reason));
            firings.push(firing);
        }
        let all: Vec<_> = firings.iter().flat_map(|firing| &firing.runs).map(|(draft, _)| draft).collect();
        self.adopt_lone_roots(&all).await?;
        let (near, mut drafts, mut moves) = (self.runs_near(&all).await?, Vec::new(), Vec::new());
        for (job, mut firing) in jobs.iter().zip(firings) {
            firing.yield_to(&near);
            if firing.replaces_open && open.contains_key(&job.name) {
                for (flow, _) in self.open_flows_of(job).await? {
                    self.halt_flow(flow, Some(Halt::Cancel)).await?;
                }
                let mut replaced = self.lock_open_runs(&job.name).await?;
                replaced.retain(|run| !run.is_timer());
                self.command_all(replaced, Command::Cancel { reason: Some("a later firing replaced it".into()) })
                    .await?;
            }
            drafts.extend(self.drafts(job, firing, !open.contains_key(&job.name)).await?);
            moves.push((job.name.as_str(), args![job.next_at, Value::json(&job.last_fired)?]));
        }
        self.update_jobs("next_at = ?, last_fired = ?", moves).await?;
        let fired = self.add_runs(drafts).await?;
        let busy: Vec<_> = jobs.iter().filter(|job| open.contains_key(&job.name)).cloned().collect();
        self.admit(&busy).await.map(|()| fired)
    }
}

impl Store {
    /// How long until a trigger is next due, and until a timer is. Each is negative when one is overdue.
    pub async fn until_due(&self, passed_over: &[String]) -> Result<[Option<Millis>; 2]> {
        let (others, names) = other_than(passed_over);
        let until = |column| format!("(SELECT MIN({column}) FROM @jobs WHERE {others}) - {{now}}");
        let sql = format!("SELECT {}, {}", until("next_at"), until("timer_at"));
        let Some(mut row) = self.query(&sql, [names.clone(), names].concat()).await?.pop() else {
            return Ok([None; 2]);
        };
        Ok([row.maybe_int()?, row.maybe_int()?])
    }

    /// Moves the next time of some due jobs and inserts their runs. Returns the runs.
    /// A job that this release cannot use stays due, and joins those that are `passed_over`.
    pub async fn fire(&self, fence: Option<Fence>, passed_over: &mut Vec<String>) -> Result<Vec<Run>> {
        let mut tx = self.write().await?;
        tx.pass(fence).await?;
        let mut jobs = tx.lock_due_jobs("next_at", passed_over).await?;
        let fired = tx.fire_due(&mut jobs, &|_, _| {}).await?;
        tx.commit().await.map(|()| fired)
    }
}
