//! Pausing, resuming, cancelling and retrying a run or, given its root's run, a whole flow.

use super::{Control, doubts, refused};
use std::collections::HashSet;
use stride_base::{Error, Kind, Result};
use stride_model::flow::{Halt, Standing};
use stride_model::run::{RunId, State};
use stride_store::{FlowView, POLL, Topic};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Pause,
    Resume,
    /// Whether a ledger that is gone for good is given up.
    Cancel {
        abandon: bool,
    },
    Retry,
}

fn has_ended(id: RunId, state: State) -> Error {
    let help = match state {
        State::Succeeded | State::Skipped => "`stride run` starts another".into(),
        _ => format!("`stride retry {id}` does what it left"),
    };
    refused(format!("flow {id} has ended as {state}"), help)
}

fn runs_in(flow: &FlowView, states: &[State]) -> Vec<RunId> {
    let jobs = flow.jobs.iter().filter(|job| states.iter().any(|state| job.state == Standing::Has(*state)));
    jobs.filter_map(|job| job.run).collect()
}

impl Control<'_> {
    /// The flow once all that follows from its runs' states has been done.
    async fn advanced(&self, id: RunId) -> Result<FlowView> {
        while self.node.store.advance_flows(Some(id)).await? > 0 {}
        self.node.store.flow_view(id).await
    }

    /// A run that is to go on must not build on a job that has been undone.
    pub(super) async fn doubt_undone_needs(&self, id: RunId) -> Result<()> {
        let run = self.node.store.run(id).await?;
        if run.flow.is_none() || run.leads_flow() || self.has_consent {
            return Ok(());
        }
        let flow = match self.node.store.flow_view(id).await {
            Err(error) if error.kind == Kind::Missing => return Ok(()),
            found => found?,
        };
        let mut needed = HashSet::from([&run.name]);
        for job in flow.jobs.iter().rev() {
            if needed.contains(&job.job) {
                needed.extend(&job.needs);
            }
        }
        let undone = flow.jobs.iter().find(|job| job.undone && job.job != run.name && needed.contains(&job.job));
        doubts::raise(undone.map(|need| doubts::of_undone_need(&run, &need.job)), false)
    }

    /// Returns once no more of the flow can commit.
    async fn halt_flow(&self, id: RunId, halt: Halt, abandon: bool) -> Result<()> {
        let (store, mut rested) = (&self.node.store, self.node.store.wake.listen(Topic::Rest));
        self.advanced(id).await?;
        let check = |state: State, known| match state {
            State::Cancelled if halt == Halt::Cancel => Ok(false),
            state if !state.is_open() => Err(has_ended(id, state)),
            _ => Ok(known != Some(Halt::Cancel)),
        };
        store.command_flow(id, &self.actor, (&halt.to_string(), Some(halt)), check).await?;
        loop {
            let flow = self.advanced(id).await?;
            if flow.state != State::Stopping {
                return Ok(());
            }
            for run in runs_in(&flow, &[State::Stopping]) {
                if abandon {
                    self.cancel(run, true).await?
                } else {
                    self.until_stopped(store.run(run).await?).await?
                };
            }
            rested.wait(POLL / 10).await;
        }
    }

    /// Its runs come first, as any of them may have a doubt.
    pub(super) async fn resume_flow(&self, id: RunId, allowance: Option<i64>) -> Result<()> {
        let flow = self.advanced(id).await?;
        for run in runs_in(&flow, &[State::Paused, State::Stopping]) {
            if self.node.store.run(run).await?.outcome.is_none_or(|outcome| outcome == State::Paused) {
                self.go_on(run, allowance.filter(|_| run == id)).await?;
            }
        }
        let check = |state: State, halt| match state.is_open() {
            true => Ok(halt == Some(Halt::Pause)),
            false => Err(has_ended(id, state)),
        };
        self.node.store.command_flow(id, &self.actor, ("resume", None), check).await?;
        self.advanced(id).await.map(drop)
    }

    async fn retry_flow(&self, id: RunId) -> Result<()> {
        let flow = self.advanced(id).await?;
        let unfinished = runs_in(&flow, &[State::Failed, State::Partial, State::Cancelled]);
        if unfinished.is_empty() && flow.state.is_open() {
            // A retry that was cut short is continued by the same command.
            return self.resume_flow(id, None).await;
        }
        if unfinished.is_empty() && flow.state != State::Cancelled {
            let message = format!("flow {id} has ended as {}, with no run that can be retried", flow.state);
            return Err(refused(message, "`stride run --new` starts another"));
        }
        for run in unfinished {
            self.retry(run).await?;
        }
        self.node.store.command_flow(id, &self.actor, ("retry", None), |_, halt| Ok(halt.is_some())).await?;
        self.advanced(id).await.map(drop)
    }

    /// Tells whether it was a whole flow. With `only`, a root's run is taken for itself.
    pub async fn act(&self, id: RunId, verb: Verb, only: bool) -> Result<bool> {
        let run = self.node.store.run(id).await?;
        let abandons_window = verb == Verb::Cancel { abandon: true } && run.owes_window();
        let is_flow = run.leads_flow() && !only && !abandons_window;
        match (verb, is_flow) {
            (Verb::Pause, true) => self.halt_flow(id, Halt::Pause, false).await?,
            (Verb::Cancel { abandon }, true) => self.halt_flow(id, Halt::Cancel, abandon).await?,
            (Verb::Resume, true) => self.resume_flow(id, None).await?,
            (Verb::Retry, true) => self.retry_flow(id).await?,
            (Verb::Pause, false) => drop(self.pause(id).await?),
            (Verb::Cancel { abandon }, false) => drop(self.cancel(id, abandon).await?),
            (Verb::Resume, false) => drop(self.resume(id).await?),
            (Verb::Retry, false) => drop(self.retry(id).await?),
        }
        while run.flow.is_some() && self.node.store.advance_flows(run.flow).await? > 0 {}
        Ok(is_flow)
    }
}
