//! A schedule that is paused, resumed, edited or overtaken by the clock. No firing is dropped without a record.

use crate::tx::StoreTx;
use crate::{Store, StoredJob, Topic};
use std::sync::Arc;
use stride_base::Result;
use stride_base::time::{Millis, rfc3339};
use stride_db::args;
use stride_model::job::Misfire;
use stride_model::lifecycle::{self, Command, Input};
use stride_model::run::{Origin, Run};
use stride_model::spec::Spec;

/// How many passes an edit spends on the firings that are overdue.
const MOST_PASSES: usize = 100;
/// A time that is further ahead than this was taken before the clock was put back.
const AHEAD: Millis = 60_000;

impl StoreTx<'_> {
    /// Records the firings from `first` until now as one skipped run, if there are any.
    async fn drop_firings(&mut self, job: &StoredJob, first: Option<Millis>, why: &str) -> Result<()> {
        let now = self.now().await?;
        let Some(first) = first.filter(|first| *first < now && job.spec.fault().is_none()) else { return Ok(()) };
        let reason = match job.schedule().last(first, now - 1) {
            last if last == first => format!("this firing was dropped, as {why}"),
            last => format!("the firings from this one to {} were dropped, as {why}", rfc3339(last)),
        };
        let draft = Run::draft(&job.name, job.spec.clone(), Origin::Trigger, first);
        let skipped = lifecycle::apply(&draft, &Input::Command(Command::Skip { reason }), now)?.run;
        self.add_runs(vec![skipped]).await.map(drop)
    }

    /// A daily job goes on from the first date that it missed.
    async fn resume_schedule(&mut self, job: &mut StoredJob) -> Result<()> {
        let (now, missed) = (self.now().await?, job.missed_from.take().filter(|_| job.spec.is_scheduled()));
        let from = missed.map(|missed| job.spec.times_owned(missed).0);
        if job.spec.timing.owns_dates && job.spec.firings.misfire == Misfire::All {
            job.schedule_from(from.unwrap_or(now).min(now));
            return Ok(());
        }
        job.schedule_from(now);
        self.drop_firings(job, from.and_then(|from| job.schedule().next(from - 1)), "the job was paused").await
    }

    /// Stops or restarts the schedule of a locked job. A pause holds the firings that wait, and retiring drops them.
    pub(crate) async fn switch_schedule(&mut self, job: &mut StoredJob) -> Result<()> {
        if job.is_retired {
            let due = job.missed_from.take().or(job.next_at.take());
            self.drop_firings(job, due, "the job was retired").await?;
            let mut waiting = self.lock_open_runs(&job.name).await?;
            waiting.retain(Run::is_waiting_firing);
            let reason = "the job was retired before this run started".into();
            self.command_all(waiting, Command::Skip { reason }).await?;
        } else if job.is_paused {
            if job.missed_from.is_none() && job.next_at.is_some() {
                job.missed_from = job.next_at.take();
                self.watch_missed_firing(job).await?;
            }
        } else {
            self.resume_schedule(job).await?;
        }
        self.save_job(job).await?;
        self.wake(&[Topic::Schedule]);
        self.look_at_queued_flows(&job.name).await?;
        self.admit(std::slice::from_ref(job)).await
    }

    /// Fires what the stored schedule owes, as runs of the `new` definition.
    async fn fire_overdue(&mut self, job: &mut StoredJob, new: &Arc<Spec>) -> Result<()> {
        let (now, schedule) = (self.now().await?, new.schedule(job.anchor));
        let revise = |draft: &mut Run, reason: &mut Option<String>| {
            *draft = Run::draft(&draft.name, new.clone(), draft.origin, draft.scheduled_at);
            if !new.is_scheduled() || schedule.excludes(draft.scheduled_at) {
                reason.get_or_insert_with(|| "an edit of the job has ruled it out".into());
            }
        };
        for _ in 0..MOST_PASSES {
            if job.next_at.is_none_or(|next| next > now) || job.spec.fault().is_some() {
                return Ok(());
            }
            self.fire_due(std::slice::from_mut(job), &revise).await?;
        }
        self.drop_firings(job, job.next_at, "too many were overdue when the job was edited").await
    }

    /// Puts a locked job on its `new` schedule. That loses no firing that was due, and repeats none.
    pub(crate) async fn reschedule(&mut self, job: &mut StoredJob, new: &Arc<Spec>) -> Result<()> {
        self.fire_overdue(job, new).await?;
        job.take_schedule(new, self.now().await?);
        Ok(())
    }
}

impl StoredJob {
    fn take_schedule(&mut self, new: &Arc<Spec>, now: Millis) {
        let old = std::mem::replace(&mut self.spec, new.clone());
        if std::mem::take(&mut self.is_retired) || !old.has_anchor_of(new) {
            self.anchor = now;
        }
        // A daily job that has yet to fire today does so, though its new hour has passed.
        let owed = self.next_at.filter(|_| old.timing.owns_dates).map(|next| new.times_owned(next).0);
        self.schedule_from(owed.unwrap_or(now).min(now));
    }

    /// The time for which it would fire at once if it were edited now.
    pub(crate) fn due_under(&self, new: &Arc<Spec>, now: Millis) -> Option<Millis> {
        let mut edited = self.clone();
        if self.is_retired || !self.spec.has_schedule_of(new) {
            edited.take_schedule(new, now);
        }
        let overdue = self.next_at.filter(|at| new.is_scheduled() && !new.schedule(self.anchor).excludes(*at));
        overdue.into_iter().chain(edited.next_at).find(|at| *at <= now)
    }
}

impl Store {
    /// Has the jobs whose next time was set by a clock that has since been put back go on from now. Returns their names.
    pub async fn rewind_schedules(&self) -> Result<Vec<String>> {
        let mut tx = self.write().await?;
        let now = tx.now().await?;
        let ahead = "anchor > ? OR name IN (SELECT job FROM @runs WHERE slot > ?) ORDER BY name{for_update}";
        let mut jobs = tx.jobs(ahead, args![now + AHEAD, now + AHEAD]).await?;
        jobs.retain(|job| job.spec.fault().is_none());
        jobs.retain(|job| job.anchor > now + AHEAD || job.last_fired.values().any(|at| *at > now + AHEAD));
        for job in &mut jobs {
            job.anchor = job.anchor.min(now);
            job.last_fired.retain(|_, at| *at <= now);
            job.schedule_from(now);
            tx.save_job(job).await?;
        }
        tx.commit().await.map(|()| jobs.into_iter().map(|job| job.name).collect())
    }

    /// The jobs that may have both `notify` and a calendar with dates.
    pub async fn jobs_with_dates_to_notify(&self) -> Result<Vec<StoredJob>> {
        let has_both = "retired = 0 AND definition LIKE ? AND definition LIKE ?";
        self.read_one().await?.jobs(has_both, args![r#"%"dates":["%"#, r#"%"notify":%"#]).await
    }
}
