//! Setting, moving and cancelling timers.

use super::{Control, Request, check_not_retired, doubts, refused};
use stride_base::time::{self, Millis, Period, Zone};
use stride_base::{Error, Result};
use stride_model::lifecycle::Command;
use stride_model::run::{Origin, Run, RunId};
use stride_store::StoredJob;

const MAX_NAME_BYTES: usize = 500;

#[derive(Clone, Debug)]
pub struct Timer {
    /// A time, or `+` and a length of time from now. With none, it is due at once.
    pub at: Option<String>,
    pub name: Option<String>,
}

impl Timer {
    /// None if neither is given.
    pub fn of(at: Option<String>, name: Option<String>) -> Option<Self> {
        (at.is_some() || name.is_some()).then_some(Self { at, name })
    }

    fn due(&self, zone: Zone, now: Millis) -> Result<Millis> {
        let Some(text) = &self.at else { return Ok(now) };
        match text.trim().strip_prefix('+') {
            Some(length) => Ok(now + Period::try_from(length.to_owned())?.millis()),
            None => time::parse_time(text, zone).map_err(|error| {
                let help = format!("{}; or a length from now, as in +30m", error.help.as_deref().unwrap_or_default());
                error.help(help)
            }),
        }
    }

    fn check(&self, request: &Request) -> Result<()> {
        let is_unfit = |name: &String| {
            !(1..=MAX_NAME_BYTES).contains(&name.len())
                || name.contains(char::is_control)
                || [".", ".."].contains(&name.as_str())
        };
        if self.name.as_ref().is_some_and(is_unfit) {
            let help =
                format!("give 1 to {MAX_NAME_BYTES} bytes, with no control character, and other than `.` and `..`");
            return Err(Error::usage("that cannot name a timer", help));
        }
        let others = [
            ("--scheduled-at", request.scheduled_at.is_some()),
            ("--since", request.since.is_some()),
            ("--limit", request.limit.is_some()),
            ("--new", request.new),
            ("--amend", request.amend),
        ];
        match others.into_iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(Error::usage(format!("a timer does not go with {flag}"), "leave that out")),
            None => Ok(()),
        }
    }
}

impl Control<'_> {
    fn draft_timer(&self, job: &StoredJob, request: &Request, timer: &Timer, now: Millis) -> Result<Run> {
        let spec = self.current(job);
        let run = request.draft(&job.name, &spec, timer.due(spec.zone(), now)?)?;
        run.spec.check_takes_timers()?;
        // A value that is the job's own today must still hold after an edit.
        let given = spec.read_all_params(&request.params)?;
        let is_small = spec.rows.is_none() || !given.is_empty();
        let listing = run.listing.clone().or(is_small.then(|| "timer".into()));
        Ok(Run {
            origin: Origin::Timer,
            timer: timer.name.clone(),
            given,
            listing,
            has_consent: self.has_consent,
            ..run
        })
    }

    /// Tells whether the timer is new. One of the same name is moved or, if it has started, left as it is.
    pub async fn set_timer(&self, name: &str, request: &Request, timer: &Timer) -> Result<(RunId, bool)> {
        timer.check(request)?;
        let store = &self.node.store;
        self.doubt_undo(&self.draft_timer(&store.job(name).await?, request, timer, time::now())?).await?;
        let draft = |job: &StoredJob, now| {
            check_not_retired(job)?;
            let draft = self.draft_timer(job, request, timer, now)?;
            self.node.config.check_complete(name, &draft.spec)?;
            doubts::raise(doubts::of_timer(job, &draft, request, &self.current(job)), self.has_consent).map(|()| draft)
        };
        store.set_timer(name, &self.actor, request.keys.as_deref().unwrap_or_default(), draft).await
    }

    /// It refuses one that has started, so that its caller knows whether the timer's work can have been done.
    pub async fn cancel_timer(&self, job: &str, name: &str) -> Result<Run> {
        let cancel = |run: &Run, _: &StoredJob| match run.started_at {
            None => Ok(Command::Cancel { reason: None }),
            Some(_) => Err(refused(
                format!("the timer {name:?} has started, as run {}, which is {}", run.id, run.state),
                format!("`stride status {0}` shows it; `stride cancel {0}` stops one that is under way", run.id),
            )),
        };
        self.node.store.command(self.node.store.timer_named(job, name).await?, &self.actor, cancel).await
    }
}
