//! Hands each run to the duty that it needs. Runs whose step is quick go together, by the ledger that they use.
//! Any other has a task of its own, so that a slow source delays no other job.

use super::{Lead, Outcome, Step, advance, fleet, open, plan, settle, throttle};
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use stride_base::Result;
use stride_db::BATCH;
use stride_model::run::{Run, RunId, State};
use stride_process::{FailureLog, Node};
use stride_store::{Progress, Topic};
use tokio::task::{AbortHandle, JoinSet};

/// Queued runs start when the run before them ends. This catches those that an edit has set free.
const ADMIT_EVERY: Duration = Duration::from_secs(2);
/// After a pass that found nothing to do. Every acknowledgement wakes this loop, and few of them end a run.
const IDLE_REST: Duration = Duration::from_millis(10);
/// Before a step that was blocked is tried again.
const BLOCKED_REST: Duration = Duration::from_secs(1);
/// When thousands are due together, no more of one ledger's runs than this are open at once. Every pass reads them all.
const MOST_IN_HAND: usize = 4 * BATCH;
/// A run that lasts longer makes room for another.
const IN_HAND_FOR: Duration = Duration::from_secs(3);

/// A run, from one start or stop to the next.
type Epoch = (RunId, i64);

fn epoch(run: &Run) -> Epoch {
    (run.id, run.epoch)
}

#[derive(PartialEq, Eq, Hash)]
enum Company {
    Alone(RunId),
    OfLedger(Option<String>),
}

fn company(step: Step, run: &Run) -> Company {
    let is_quick = match step {
        _ if run.spec.timing.has_windows || run.spec.fleet.is_some() || run.spec.has_undo() => false,
        _ if run.spec.work.moves_rows() => false,
        Step::Open => run.spec.rows.is_none() && !run.spec.limits.has_conditions(),
        Step::Plan | Step::PlanFleet => false,
        Step::Advance => run.spec.after.is_none() && run.spec.rows.is_none(),
        Step::Settle => run.outcome == Some(State::Succeeded) && run.spec.tolerance.max_skipped == 0,
    };
    if is_quick { Company::OfLedger(run.spec.ledger_source.clone()) } else { Company::Alone(run.id) }
}

async fn take(node: &std::sync::Arc<Node>, step: Step, batch: &[Progress]) -> Result<Outcome> {
    let runs: Vec<_> = batch.iter().map(|progress| Run::clone(&progress.run)).collect();
    match step {
        Step::Open => open::pass(node, &runs).await,
        Step::Plan => plan::pass(node, &runs).await,
        Step::PlanFleet => fleet::pass(node, &runs[0]).await,
        Step::Advance => advance::pass(node, batch).await,
        Step::Settle => settle::pass(node, &runs).await,
    }
}

/// Returns those of the runs that must rest.
async fn take_step(lead: Lead, step: Step, batch: Vec<Progress>) -> Vec<Epoch> {
    let epochs = batch.iter().map(|progress| epoch(&progress.run));
    match take(&lead.node, step, &batch).await {
        Ok(outcome) => epochs.filter(|(id, _)| outcome.moved.iter().all(|run| run.id != *id)).collect(),
        Err(error) => {
            tracing::warn!(runs = batch.len(), "cannot record a step: {error}");
            epochs.collect()
        }
    }
}

#[derive(Default)]
struct Supervisor {
    steps: JoinSet<Vec<Epoch>>,
    under_way: Vec<(Vec<Epoch>, AbortHandle)>,
    resting: HashMap<Epoch, Instant>,
    /// When each run was lately sent to be opened.
    opening: HashMap<RunId, Instant>,
    /// A watch is for one revision of a run's conditions.
    watches: HashMap<(Epoch, i64), tokio_util::task::AbortOnDropHandle<()>>,
}

impl Supervisor {
    fn rest(&mut self, blocked: Vec<Epoch>) {
        self.resting.extend(blocked.into_iter().map(|epoch| (epoch, Instant::now())));
    }

    /// To be called before the runs are read, so that no step starts from what its predecessor has since changed.
    fn collect_finished(&mut self) {
        self.under_way.retain(|(_, task)| !task.is_finished());
        while let Some(ended) = self.steps.try_join_next() {
            self.rest(ended.unwrap_or_default());
        }
        self.resting.retain(|_, since| since.elapsed() < BLOCKED_REST);
    }

    /// A step whose run is gone has just brought it to rest, or will find that it has moved on.
    fn abort_superseded(&self, runs: &[Progress]) {
        let current: HashMap<_, _> = runs.iter().map(|progress| epoch(&progress.run)).collect();
        for (epochs, task) in &self.under_way {
            if epochs.iter().all(|(id, epoch)| current.get(id).is_some_and(|current| current != epoch)) {
                task.abort();
            }
        }
    }

    fn watch_conditions(&mut self, lead: &Lead, runs: &[Progress]) {
        let mut old = std::mem::take(&mut self.watches);
        let is_watched = |run: &&Run| {
            let can_be_held = run.spec.limits.has_conditions() || run.spec.fleet.is_some();
            run.state == State::Running && run.opened == run.epoch && can_be_held
        };
        for run in runs.iter().map(|progress| &*progress.run).filter(is_watched) {
            let start =
                || tokio_util::task::AbortOnDropHandle::new(tokio::spawn(throttle::watch(lead.clone(), run.clone())));
            let key = (epoch(run), run.revision);
            self.watches.insert(key, old.remove(&key).unwrap_or_else(start));
        }
    }

    /// Tells whether it started any.
    fn start_steps(&mut self, lead: &Lead, runs: Vec<Progress>) -> bool {
        let taken: HashSet<_> =
            self.under_way.iter().flat_map(|(epochs, _)| epochs).chain(self.resting.keys()).collect();
        self.opening.retain(|_, since| since.elapsed() < IN_HAND_FOR);
        let (mut batches, mut in_hand) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, usize>::new());
        for progress in runs {
            if self.opening.contains_key(&progress.run.id) {
                *in_hand.entry(company(Step::Open, &progress.run)).or_default() += 1;
            }
            if let Some(step) = Step::of(&progress).filter(|_| !taken.contains(&epoch(&progress.run))) {
                batches.entry((step, company(step, &progress.run))).or_default().push(progress);
            }
        }
        for ((_, company), runs) in batches.iter_mut().filter(|((step, _), _)| *step == Step::Open) {
            let room = MOST_IN_HAND.saturating_sub(in_hand.get(company).copied().unwrap_or(0));
            runs.sort_by_key(|progress| (Reverse(progress.run.spec.placement.priority), progress.run.id));
            // Full batches cost least.
            runs.truncate(if runs.len() > room { room - room % BATCH } else { room });
            self.opening.extend(runs.iter().map(|progress| (progress.run.id, Instant::now())));
        }
        for ((step, _), runs) in &batches {
            for batch in runs.chunks(BATCH) {
                let task = self.steps.spawn(take_step(lead.clone(), *step, batch.to_vec()));
                self.under_way.push((batch.iter().map(|progress| epoch(&progress.run)).collect(), task));
            }
        }
        batches.values().any(|runs| !runs.is_empty())
    }
}

pub(super) async fn run(lead: Lead) {
    let (store, mut supervisor) = (&lead.node.store, Supervisor::default());
    let (mut changed, mut log) = (store.wake.listen(Topic::Runs), FailureLog::of("watching the runs"));
    let mut next_admission = Instant::now();
    loop {
        supervisor.collect_finished();
        if Instant::now() >= next_admission {
            next_admission = Instant::now() + ADMIT_EVERY;
            log.note(store.admit_all().await);
        }
        let (started, mut has_started_any) = (Instant::now(), false);
        if let Some(runs) = log.note(store.progress(lead.only).await) {
            lead.has_others_at_work.fetch_and(runs.iter().any(|progress| progress.run.takes_work()), Ordering::Relaxed);
            supervisor.abort_superseded(&runs);
            supervisor.watch_conditions(&lead, &runs);
            has_started_any = supervisor.start_steps(&lead, runs);
        }
        super::rest_after(started, if has_started_any { Duration::ZERO } else { IDLE_REST }).await;
        tokio::select! {
            () = changed.wait(lead.poll()) => {}
            Some(ended) = supervisor.steps.join_next() => supervisor.rest(ended.unwrap_or_default()),
        }
    }
}
