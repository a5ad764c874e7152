//! What people ask of runs, through the commands or the API: start, pause, resume, cancel and retry.

use crate::apply::check_params;
use crate::duties::settle::settle;
use std::collections::HashMap;
use stride_common::config::Config;
use stride_common::job::{Job, Overlap};
use stride_common::ledger::Totals;
use stride_common::node::Node;
use stride_common::run::{Origin, Run, RunId, State};
use stride_common::store::{JobView, StoredJob};
use stride_common::time::{self, Millis};
use stride_common::wake::{POLL, Topic};
use stride_common::{Error, Kind, Result};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub params: Vec<(String, String)>,
    pub scheduled_at: Option<String>,
    pub key: Option<String>,
    /// Pause after this many more chunks.
    pub limit: Option<u32>,
    pub new: bool,
}

fn refused(message: impl std::fmt::Display, help: impl std::fmt::Display) -> Error {
    Kind::Refused.error(message).help(help)
}

impl Request {
    fn time(&self, job: &Job) -> Result<Option<Millis>> {
        self.scheduled_at.as_deref().map(|text| time::parse_time(text, job.zone())).transpose()
    }

    /// The run that this request would add.
    pub fn draft(&self, config: &Config, name: &str, job: &Job, now: Millis) -> Result<Run> {
        let job = job.clone().with_params(&self.params)?;
        check_params(config, name, &job)?;
        let at = self.time(&job)?.unwrap_or(now);
        Ok(Run {
            key: self.key.clone(),
            chunk_limit: self.limit.map(Into::into),
            ..Run::draft(name, job, Origin::Manual, at)
        })
    }

    fn check_same(&self, run: &Run) -> Result<()> {
        let differing = if Job::clone(&run.job).with_params(&self.params)? != *run.job {
            "--param"
        } else if self.time(&run.job)?.is_some_and(|at| at != run.scheduled_at) {
            "--scheduled-at"
        } else if self.key != run.key {
            "--key"
        } else {
            return Ok(());
        };
        let message =
            format!("run {} of {:?} is unfinished, and was started with another {differing}", run.id, run.name);
        Err(refused(message, format!("repeat its flags to continue it, or end it with `stride cancel {}`", run.id)))
    }
}

/// Refuses to start over what a store that is gone left half done.
async fn check_lost_run(node: &Node, name: &str, job: &Job) -> Result<()> {
    let Some(Ok(ledger)) = job.ledger_source().map(|source| node.ledger(Some(source))) else { return Ok(()) };
    let Ok(Some(run)) = ledger.unfinished(&node.config.namespace, name).await else { return Ok(()) };
    if node.store.knows(name, run).await? {
        return Ok(());
    }
    match ledger.totals(run).await?.rows {
        0 => Ok(()),
        rows => Err(refused(
            format!(
                "the ledger shows an unfinished run of {name:?} that committed {rows} rows, and this store does not know it"
            ),
            "bring back the store that it was started in, and continue or `retry` it there; or pass --new to do every row again",
        )),
    }
}

/// Continues the job's unfinished run, or adds one. Tells whether the run is new.
pub async fn start(node: &Node, name: &str, request: &Request) -> Result<(Run, bool)> {
    if !request.new {
        check_lost_run(node, name, &node.store.job(name).await?.job).await?;
    }
    let fresh = uuid::Uuid::new_v4();
    let mut run = node
        .store
        .choose_run(name, |stored, open, last, now| {
            let unfinished = open.iter().find(|run| run.state != State::Queued).or(open.first());
            match (unfinished, last) {
                (Some(run), _) if !request.new => return request.check_same(run).map(|()| run.clone()),
                (Some(run), _)
                    if stored.job.overlap != Overlap::Allow
                        && (run.state == State::Paused || node.config.kafka.is_none()) =>
                {
                    let help = format!("continue it by leaving out --new, or end it with `stride cancel {}`", run.id);
                    return Err(refused(
                        format!("run {} of {name:?} is unfinished, and a new run would wait for it", run.id),
                        help,
                    ));
                }
                (_, Some(last)) if !request.new && last.state != State::Succeeded => {
                    let message = format!(
                        "run {} of {name:?} ended as {} with {} rows committed, which a new run would do again",
                        last.id, last.state, last.rows
                    );
                    return Err(refused(
                        message,
                        format!("`stride retry {}` does only the rest; `stride run --new` does every row", last.id),
                    ));
                }
                _ if stored.retired => return Err(retired(name)),
                _ => {}
            }
            Ok(Run { uuid: fresh, ..request.draft(&node.config, name, &stored.job, now)? })
        })
        .await?;
    if run.uuid == fresh {
        return Ok((run, true));
    }
    let needs_count =
        request.limit.is_some() && run.chunk_limit.is_none() && matches!(run.state, State::Queued | State::Running);
    if needs_count || run.outcome == Some(State::Paused) {
        run = pause(node, run.id).await?;
    }
    if run.state == State::Paused {
        run = resume(node, run.id, request.limit).await?;
    }
    Ok((run, false))
}

/// Waits for a stopping run to come to rest, and brings it there itself while no producer leads.
async fn rest(node: &Node, mut run: Run) -> Result<Run> {
    let (mut rested, epoch) = (node.wake.listen(Topic::Rest), run.epoch);
    while run.state == State::Stopping {
        if node.store.leader().await?.is_none() {
            match settle(node, &run).await {
                Err(error) if error.kind != Kind::Stopped && node.store.run(run.id).await?.epoch == epoch => {
                    return Err(error.context(format!("run {} is stopping, but its gate is not raised yet", run.id)));
                }
                _ => {}
            }
        } else {
            rested.wait(POLL).await;
        }
        run = node.store.run(run.id).await?;
    }
    Ok(run)
}

fn ended(run: &Run) -> Error {
    let state = run.outcome.unwrap_or(run.state);
    let help = if state == State::Succeeded {
        "`stride run` starts another".into()
    } else {
        format!("`stride retry {}` does what it left", run.id)
    };
    refused(format!("run {} has ended as {state}", run.id), help)
}

/// Returns once no more of the run can commit.
pub async fn pause(node: &Node, id: RunId) -> Result<Run> {
    let change = |run: &mut Run, _: &_| {
        match (run.state, run.outcome) {
            (State::Queued, _) => run.state = State::Paused,
            (State::Running, _) => run.stop(State::Paused),
            (State::Paused | State::Stopping, _) => {}
            _ => return Err(ended(run)),
        }
        Ok(())
    };
    rest(node, node.store.command(id, change).await?).await
}

/// The position, among all of a paused run's chunks, just past the next `count` that are not done.
async fn position_after(node: &Node, run: &Run, mut count: i64) -> Result<i64> {
    for range in node.store.unfinished_ranges(run.id).await? {
        let entries = match range.ticket.attempt {
            0 => HashMap::new(),
            _ => node.ledger(run.job.ledger_source())?.read(run, range.ticket.range).await?,
        };
        for chunk in (0..range.chunks).filter(|chunk| entries.get(chunk).is_none_or(|entry| !entry.done)) {
            count -= 1;
            if count == 0 {
                return Ok(range.first_chunk + chunk + 1);
            }
        }
    }
    Ok(run.chunks + count)
}

/// Pauses or resumes a job's schedule.
pub async fn switch_job(node: &Node, name: &str, paused: bool) -> Result<Option<JobView>> {
    if node.store.job(name).await?.retired {
        return Err(retired(name));
    }
    node.store.switch_job(name, |job| job.paused = paused).await?;
    node.store.job_view(name).await
}

fn retired(name: &str) -> Error {
    refused(format!("the job {name:?} is retired"), "put it back in the file, and apply that")
}

pub async fn resume(node: &Node, id: RunId, limit: Option<u32>) -> Result<Run> {
    let rested = rest(node, node.store.run(id).await?).await?;
    let chunk_limit = match limit {
        Some(limit) => Some(position_after(node, &rested, limit.into()).await?),
        None => None,
    };
    let change = |run: &mut Run, _: &_| {
        match run.state {
            State::Paused => {
                (run.state, run.epoch) = (State::Queued, run.epoch + 1);
                run.chunk_limit = chunk_limit;
            }
            State::Queued | State::Running => {}
            _ => return Err(ended(run)),
        }
        Ok(())
    };
    node.store.command(id, change).await
}

/// Returns once no more of the run can commit. With `abandon`, a ledger that is gone for good is not waited for.
pub async fn cancel(node: &Node, id: RunId, abandon: bool) -> Result<Run> {
    let change = |run: &mut Run, _: &_| {
        match (run.state, run.outcome) {
            (State::Cancelled, _) | (_, Some(State::Cancelled | State::Succeeded | State::Failed)) => {}
            (state, _) if state.is_open() => run.cancel(),
            _ => return Err(ended(run)),
        }
        Ok(())
    };
    let run = node.store.command(id, change).await?;
    if abandon
        && run.state == State::Stopping
        && let Err(error) = settle(node, &run).await
        && error.kind != Kind::Stopped
    {
        let totals = Totals { rows: node.store.run_view(id).await?.rows, ..Totals::default() };
        let why = format!("abandoned with its gate not raised, so `rows` may be too low: {}", error.message);
        return node.store.settle(&run, State::Cancelled, &totals, Some(why)).await;
    }
    rest(node, run).await
}

/// Sets the run to do what it did not commit, with its job's current action.
pub async fn retry(node: &Node, id: RunId) -> Result<Run> {
    let change = |run: &mut Run, stored: &StoredJob| {
        match run.state {
            // A retry that was cut short is continued by the same command.
            state if state.is_open() && run.round > 0 => return Ok(()),
            state if state.is_open() => {
                return Err(refused(
                    format!("run {id} has not ended: it is {state}"),
                    format!("`stride run {}` continues it", run.name),
                ));
            }
            State::Succeeded => {
                return Err(refused(
                    format!("run {id} succeeded, so nothing is left to do"),
                    "`stride run` starts another",
                ));
            }
            State::Skipped => {
                return Err(refused(
                    format!("run {id} was skipped, and never began"),
                    "`stride backfill` runs its time",
                ));
            }
            _ if run.sealed => {
                return Err(refused(format!("run {id} is being pruned"), "start again with `stride run --new`"));
            }
            _ => {}
        }
        // Until its table has been found, a run has no rows of its own, and the mend may be the table's name.
        let job = if run.opened == 0 {
            Job::clone(&stored.job).with_params_of(&run.job)
        } else {
            run.job.with_action_of(&stored.job)?
        };
        check_params(&node.config, &run.name, &job)?;
        (run.job, run.state, run.error, run.chunk_limit) = (job.into(), State::Queued, None, None);
        (run.epoch, run.round) = (run.epoch + 1, run.round + 1);
        Ok(())
    };
    let run = node.store.command(id, change).await?;
    if run.state == State::Paused || run.outcome == Some(State::Paused) {
        resume(node, id, None).await
    } else {
        Ok(run)
    }
}
