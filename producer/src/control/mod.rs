//! What people ask, through the commands or the API. Each request becomes a command to the lifecycle.

mod backfill;
pub(crate) mod doubts;
mod flow;
mod precedents;
mod request;
mod start;
mod timer;
mod undo;

pub use backfill::BackfillView;
pub use flow::Verb;
pub use request::Request;
pub use start::Started;
pub use timer::Timer;

use crate::duties::settle;
use std::sync::Arc;
use stride_base::{Error, Kind, Result};
use stride_model::lifecycle::{self, Command, Fact, Input};
use stride_model::run::{Run, RunId, State};
use stride_model::spec::{Keys, Restoring, Spec};
use stride_process::Node;
use stride_process::polling::CALL_GOES_ON;
use stride_store::{Actor, POLL, StoredJob, Topic};

/// One person's hold on the store.
pub struct Control<'a> {
    pub node: &'a Node,
    pub actor: Actor,
    /// Whether they have said `--yes`, to go on in spite of any doubt.
    pub has_consent: bool,
    /// Whether the node's file is theirs, and so says what they take a job to be.
    pub has_file: bool,
}

fn refused(message: impl std::fmt::Display, help: impl std::fmt::Display) -> Error {
    Kind::Refused.error(message).help(help)
}

fn check_not_retired(job: &StoredJob) -> Result<()> {
    if job.is_retired {
        Err(refused(format!("the job {:?} is retired", job.name), "put it back in the file, and apply that"))
    } else {
        Ok(())
    }
}

impl Control<'_> {
    /// The job as this person knows it.
    pub fn current(&self, stored: &StoredJob) -> Arc<Spec> {
        let own = self.node.config.jobs.get(&stored.name).filter(|spec| self.has_file && spec.overwrites);
        own.unwrap_or(&stored.spec).clone()
    }

    async fn command(&self, id: RunId, command: Command) -> Result<Run> {
        self.node.store.command(id, &self.actor, |_, _| Ok(command.clone())).await
    }

    /// Settles a stopping run here. Tells what keeps it from rest, unless another process has moved it on.
    async fn settle(&self, run: &Run) -> Result<Option<Error>> {
        Ok(settle::pass(self.node, std::slice::from_ref(run)).await?.blocked.pop().map(|(_, error)| error))
    }

    /// Waits for a stopping run to come to rest, and brings it there itself while no producer leads.
    async fn until_stopped(&self, mut run: Run) -> Result<Run> {
        let (store, mut rested) = (&self.node.store, self.node.store.wake.listen(Topic::Rest));
        while run.state == State::Stopping {
            if store.leader().await?.is_some() {
                rested.wait(POLL).await;
            } else if let Some(error) = self.settle(&run).await? {
                if !error.has_code(CALL_GOES_ON) {
                    return Err(error.context(format!("run {} is stopping, but its gate is not raised yet", run.id)));
                }
                tokio::time::sleep(4 * POLL).await;
            }
            run = store.run(run.id).await?;
        }
        Ok(run)
    }

    /// Returns once no more of the run can commit.
    pub async fn pause(&self, id: RunId) -> Result<Run> {
        self.until_stopped(self.command(id, Command::Pause).await?).await
    }

    async fn go_on(&self, id: RunId, allowance: Option<i64>) -> Result<Run> {
        self.doubt_undone_needs(id).await?;
        let resume = |run: &Run, job: &StoredJob| {
            let is_going_on = run.state.is_open() && run.outcome.is_none_or(|outcome| outcome == State::Paused);
            let edit = doubts::of_edit(run, &run.spec, &self.current(job)).filter(|_| is_going_on);
            doubts::raise([doubts::of_pause(run), edit].into_iter().flatten(), self.has_consent)?;
            Ok(Command::Resume { allowance, has_consent: self.has_consent })
        };
        self.node.store.command(id, &self.actor, resume).await
    }

    async fn resume(&self, id: RunId) -> Result<Run> {
        self.until_stopped(self.go_on(id, None).await?).await
    }

    /// Returns once no more of the run can commit. With `abandon`, a ledger that is gone for good is not waited for,
    /// and an ended run gives up the rows that it left in its window.
    pub async fn cancel(&self, id: RunId, abandon: bool) -> Result<Run> {
        if abandon && self.node.store.run(id).await?.owes_window() {
            return self.command(id, Command::Abandon).await;
        }
        let run = self.command(id, Command::Cancel { reason: None }).await?;
        if abandon
            && run.state == State::Stopping
            && let Some(error) = self.settle(&run).await?
        {
            let error = match error.has_code(CALL_GOES_ON) {
                true => format!("abandoned while it waited for {}", error.message),
                false => format!("abandoned with its gate not raised, so `rows` may be too low: {}", error.message),
            };
            let rows = self.node.store.run_view(id).await?.rows;
            self.node.store.record(&[(&run, Fact::Uncounted { state: State::Cancelled, rows, error })]).await?;
        }
        self.until_stopped(self.node.store.run(id).await?).await
    }

    /// Sets the run to do what it did not commit, with its job's current action.
    pub async fn retry(&self, id: RunId) -> Result<Run> {
        let run = self.node.store.run(id).await?;
        let successor = self.node.store.successor(&run).await?;
        self.doubt_edit_of_undo(&run).await?;
        self.doubt_undone_needs(id).await?;
        let retry = |run: &Run, job: &StoredJob| {
            let current = self.current(job);
            let retry = Command::Retry { current: current.clone(), has_consent: self.has_consent };
            let spec = lifecycle::apply(run, &Input::Command(retry.clone()), 0)?.run.spec;
            self.node.config.check_complete(&run.name, &spec)?;
            let mut all = vec![doubts::of_pause(run), doubts::of_edit(run, &spec, &current)];
            if !run.state.is_open() && !run.spec.work.is_reversal() {
                all.extend([doubts::of_conflicts(run, &spec), doubts::of_successor(run, successor.as_ref())]);
                all.push(
                    doubts::of_store(job, &current).filter(|_| !job.spec.differences(&current, Keys::Work).is_empty()),
                );
            }
            doubts::raise(all.into_iter().flatten(), self.has_consent).map(|()| retry)
        };
        self.node.store.command(id, &self.actor, retry).await
    }

    /// What picks the files of the run that has this number, or else all.
    pub async fn restoring(&self, run: Option<i64>) -> Result<Restoring> {
        let known = self.node.store.uuids_of(run.map(RunId).as_slice()).await?;
        Ok(Restoring { run: run.map(|number| (number, known.into_iter().next())) })
    }

    /// Pauses or resumes a job's schedule.
    pub async fn switch_job(&self, name: &str, is_paused: bool) -> Result<()> {
        self.node
            .store
            .switch_job(name, &self.actor, |job| check_not_retired(job).map(|()| job.is_paused = is_paused))
            .await
    }
}
