//! Queueing runs for a job's past times.

use super::{Control, check_not_retired, doubts};
use stride_base::time::{Millis, parse_date, parse_time, rfc3339, rfc3339_in};
use stride_base::{Error, Result};
use stride_model::run::{Origin, Run, RunId};
use stride_store::{Backfilled, StoredJob};

const MAX_BACKFILL: usize = 10_000;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct BackfillView {
    pub scheduled_at: String,
    pub run: Option<RunId>,
    pub queued: bool,
    /// The same in words.
    pub result: String,
}

impl BackfillView {
    fn of((at, result): (Millis, Backfilled)) -> Self {
        let (run, queued, words) = match result {
            Backfilled::Queued(id) => (Some(id), true, "queued"),
            Backfilled::Free => (None, true, "would be queued"),
            Backfilled::Had(id) => (Some(id), false, "skipped: it has a run"),
            Backfilled::InEarlierWindow => (None, false, "skipped: another run's window holds it"),
        };
        Self { scheduled_at: rfc3339(at), run, queued, result: words.into() }
    }
}

/// The job's times in a period. A date stands for its whole day.
fn times(job: &StoredJob, from: &str, to: &str, now: Millis) -> Result<Vec<Millis>> {
    let (zone, schedule) = (job.spec.zone(), job.schedule());
    let (first, end) = (parse_time(from, zone)?, parse_time(to, zone)?);
    let shown = |at| rfc3339_in(at, zone);
    if end > now + doubts::CLOCKS_APART {
        let help = "end it today at the latest; the job's triggers fire the rest when their time comes";
        return Err(Error::usage(format!("--to {} is in the future", shown(end)), help));
    }
    let last = now.min(if parse_date(to).is_some() { zone.day_of(end).1 } else { end });
    let times: Vec<_> = schedule.times(first - 1).take_while(|at| *at <= last).take(MAX_BACKFILL + 1).collect();
    if times.len() > MAX_BACKFILL {
        return Err(Error::usage(format!("the period holds more than {MAX_BACKFILL} runs"), "give a shorter one"));
    }
    if times.is_empty() {
        let message = format!("{:?} has no schedule time from {} to {}", job.name, shown(first), shown(last));
        return Err(Error::usage(message, "check the job's triggers, and that --from is before --to"));
    }
    Ok(times)
}

impl Control<'_> {
    /// Tells what became of each time.
    pub async fn backfill(&self, name: &str, from: &str, to: &str, dry_run: bool) -> Result<Vec<BackfillView>> {
        let (store, config, now) = (&self.node.store, &self.node.config, self.node.store.now().await?);
        let stored = match (store.find_job(name).await?, config.jobs.get(name)) {
            (None, Some(spec)) if dry_run && self.has_file => StoredJob::new(name, spec.clone(), now),
            _ => store.job(name).await?,
        };
        check_not_retired(&stored)?;
        let job = StoredJob { spec: self.current(&stored), ..stored.clone() };
        config.check_complete(name, &job.spec)?;
        let draft = |at| Run::draft(name, job.spec.clone(), Origin::Backfill, at);
        let drafts: Vec<_> = times(&job, from, to, now)?.into_iter().map(draft).collect();
        doubts::raise(doubts::of_store(&stored, &job.spec), self.has_consent || dry_run)?;
        if !dry_run {
            self.doubt_undo(&drafts[0]).await?;
        }
        let results = store.backfill(name, &self.actor, &drafts, dry_run).await?;
        Ok(drafts.iter().map(|draft| draft.scheduled_at).zip(results).map(BackfillView::of).collect())
    }
}
