//! Timers: runs that wait for their time. Each has a row in `@timers`, whose `due_at` is set while it waits.
//!
//! A job's `timer_at` is never later than its first timer is due, unless those are held. So the leader looks at jobs
//! alone, and a million timers that wait cost it nothing.

use crate::tx::StoreTx;
use crate::{Actor, Deed, Fence, Store, StoredJob, Topic};
use std::collections::BTreeMap;
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_db::{BATCH, args, list};
use stride_model::lifecycle::{Command, Fact, Input};
use stride_model::run::{Run, RunId, State};
use uuid::Uuid;

const MOST_WAITING_TIMERS: i64 = 2_000_000;
/// Of one job's. Others that are due wait for one of these to end.
const MOST_RUNNING: i64 = 500;

/// Names are compared as this, whatever the database's collation and encoding.
fn name_hash(job: &str, name: &str) -> Uuid {
    Uuid::new_v5(&Uuid::nil(), format!("{job}/{name}").as_bytes())
}

impl StoreTx<'_> {
    async fn timer_named(&mut self, job: &str, name: &str) -> Result<Option<RunId>> {
        Ok(self.number("SELECT run_id FROM @timers WHERE name_hash = ?", args![name_hash(job, name)]).await?.map(RunId))
    }

    /// Has the leader look at a locked job's timers no later than `at`.
    async fn look_by(&mut self, job: &str, at: Millis, more_waiting: i64) -> Result<()> {
        let sql =
            "UPDATE @jobs SET timer_count = timer_count + ?, timer_at = CASE WHEN timer_at < ? THEN timer_at ELSE ? END
            WHERE name = ?";
        self.wake(&[Topic::Timers]);
        self.defer(sql, args![more_waiting, at, at, job]).await
    }

    /// Keeps the rows of timers in step with their runs, whose jobs are locked.
    pub(crate) async fn track_timers(&mut self, changes: &[(&Run, &Run)]) -> Result<()> {
        let due = |run: &Run| run.is_waiting_timer().then_some(run.scheduled_at);
        let mut gone = BTreeMap::<_, Vec<_>>::new();
        for (old, new) in changes.iter().filter(|(old, new)| due(old) != due(new)) {
            match due(new) {
                None => gone.entry(&new.name).or_default().push(new.id),
                Some(at) => {
                    self.defer("UPDATE @timers SET due_at = ? WHERE run_id = ?", args![at, new.id]).await?;
                    self.look_by(&new.name, at, due(old).is_none().into()).await?;
                }
            }
        }
        for (job, ids) in gone {
            let count = ids.len() as i64;
            self.defer(&format!("UPDATE @timers SET due_at = NULL WHERE run_id IN ({})", list(ids)), args![]).await?;
            self.defer("UPDATE @jobs SET timer_count = timer_count - ? WHERE name = ?", args![count, job]).await?;
        }
        Ok(())
    }

    /// Has the leader look again at timers that were held, as their job is no longer paused or may have room.
    pub(crate) async fn release_timers(&mut self, jobs: &[StoredJob]) -> Result<()> {
        for job in jobs.iter().filter(|job| job.timer_count > 0 && job.timer_at.is_none() && !job.holds_timers()) {
            self.look_by(&job.name, 0, 0).await?;
        }
        Ok(())
    }

    async fn add_timer(&mut self, job: &StoredJob, draft: Run, listed: &[String], actor: &Actor) -> Result<RunId> {
        if job.timer_count >= MOST_WAITING_TIMERS {
            let message = format!("{MOST_WAITING_TIMERS} timers of {:?} are waiting, which is the limit", job.name);
            return Err(Kind::Refused
                .error(message)
                .help("cancel some, or find such rows with a job that has a `cron`"));
        }
        let run = self.add_run(draft).await?;
        let hash = run.timer.as_ref().map(|name| name_hash(&job.name, name));
        self.insert("@timers", &[args![run.id, &job.name, hash, run.scheduled_at]]).await?;
        self.put_listed(run.id, listed).await?;
        self.audit(actor, [Deed::of_asking("run", &run)]).await?;
        self.look_by(&job.name, run.scheduled_at, 1).await.map(|()| run.id)
    }

    async fn move_timer(&mut self, timer: Run, draft: Run, listed: &[String], actor: &Actor) -> Result<()> {
        let (id, was_due) = (timer.id, timer.scheduled_at);
        if timer == (Run { id, uuid: timer.uuid, ..draft.clone() }) {
            return Ok(());
        }
        let command = Command::Move(draft.into());
        self.note_command(id, &command, actor);
        let moved = self.transition_one(timer, Input::Command(command)).await?;
        self.save_whole(&moved).await?;
        self.audit(actor, [Deed::of_asking("move", &moved)]).await?;
        // For the same time, it has its deadline already.
        if moved.scheduled_at != was_due {
            self.watch_deadlines(&[moved]).await?;
        }
        self.defer("DELETE FROM @keys WHERE run_id = ?", args![id]).await?;
        self.put_listed(id, listed).await
    }

    /// Starts up to `most` of a locked job's timers that are due, and notes when to look at the job again.
    async fn start_due(&mut self, job: &StoredJob, most: i64) -> Result<Vec<Run>> {
        let (now, mut started, mut next) = (self.now().await?, Vec::new(), None);
        let running = "SELECT COUNT(*) FROM @runs WHERE state IN ('running', 'stopping') AND job = ?";
        let room = most.min(MOST_RUNNING - self.number(running, args![&job.name]).await?.unwrap_or(0));
        if room > 0 && !job.holds_timers() {
            let sql = "SELECT run_id, due_at FROM @timers WHERE job = ? AND due_at IS NOT NULL ORDER BY job, due_at, run_id LIMIT ?";
            let mut due = Vec::new();
            for mut row in self.query(sql, args![&job.name, room + 1]).await? {
                match (RunId(row.int()?), row.int()?) {
                    (id, at) if at <= now && (due.len() as i64) < room => due.push(id),
                    (_, at) => next = next.or(Some(at)),
                }
            }
            let mut inputs = Vec::new();
            for run in self.lock_runs(&due).await? {
                // One that the edited job cannot take must not hold up the others.
                let spec = run.spec_at_start(&job.spec).unwrap_or_else(|_| run.spec.clone());
                inputs.push((run, Input::Fact(Fact::Due(spec))));
            }
            started = self.transition(&inputs).await?.into_iter().map(|next| next.run).collect();
        }
        self.defer("UPDATE @jobs SET timer_at = ? WHERE name = ?", args![next, &job.name]).await?;
        Ok(started)
    }
}

impl StoredJob {
    fn holds_timers(&self) -> bool {
        self.is_paused || self.is_retired
    }
}

impl Store {
    /// Adds the `draft` as a timer, or moves the one that has its name. One that has started is left as it is.
    /// Tells whether the timer is new.
    pub async fn set_timer(
        &self,
        job: &str,
        actor: &Actor,
        listed: &[String],
        draft: impl Fn(&StoredJob, Millis) -> Result<Run> + Sync,
    ) -> Result<(RunId, bool)> {
        despite_contention(|| async {
            let mut tx = self.write_with_keys(listed).await?;
            let job = tx.lock_job(job).await?;
            let draft = draft(&job, tx.now().await?)?;
            let mut known = None;
            if let Some(name) = &draft.timer
                && let Some(id) = tx.timer_named(&job.name, name).await?
            {
                known = Some(tx.lock_run(id).await?);
            }
            let set = match known {
                Some(timer) if timer.started_at.is_some() => (timer.id, false),
                Some(timer) if timer.state != State::Cancelled => {
                    let id = timer.id;
                    tx.move_timer(timer, draft, listed, actor).await.map(|()| (id, false))?
                }
                cancelled => {
                    if let Some(timer) = cancelled {
                        tx.defer("UPDATE @timers SET name_hash = NULL WHERE run_id = ?", args![timer.id]).await?;
                    }
                    (tx.add_timer(&job, draft, listed, actor).await?, true)
                }
            };
            tx.sign(actor);
            tx.commit().await.map(|()| set)
        })
        .await
    }

    pub async fn timer_named(&self, job: &str, name: &str) -> Result<RunId> {
        let found = self.read_one().await?.timer_named(job, name).await?;
        if found.is_none() {
            self.job(job).await?;
        }
        let missing = || Kind::Missing.error(format!("the job {job:?} has no timer {name:?}"));
        found.ok_or_else(|| missing().help(format!("`stride timers {job}` lists them")))
    }

    /// Starts some of the timers that are due, and returns them.
    /// A job that this release cannot use joins those that are `passed_over`.
    pub async fn start_timers(&self, fence: Option<Fence>, passed_over: &mut Vec<String>) -> Result<Vec<Run>> {
        let mut tx = self.write().await?;
        tx.pass(fence).await?;
        let jobs = tx.lock_due_jobs("timer_at", passed_over).await?;
        let (share, mut started) = (BATCH / jobs.len().max(1), Vec::new());
        for job in &jobs {
            started.extend(tx.start_due(job, share as i64).await?);
        }
        tx.commit().await.map(|()| started)
    }
}
