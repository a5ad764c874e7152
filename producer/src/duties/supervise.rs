//! Gives each run that needs a step a task of its own, so that a slow source delays no other job.

use super::{Lead, advance, hold};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use stride_common::run::{RunId, State};
use stride_common::service::Trouble;
use stride_common::wake::{POLL, Topic};
use tokio::task::{AbortHandle, JoinSet};

/// Queued runs start when the run before them ends. This catches those that an edit has set free.
const START_EVERY: Duration = Duration::from_secs(2);
/// After a pass that found nothing to do. Every acknowledgement wakes this loop, and few of them end a run.
const IDLE_REST: Duration = Duration::from_millis(10);

/// A task is for one epoch of a run; one that watches conditions is for one revision of them too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Advance(RunId, i64),
    Hold(RunId, i64, i64),
}

pub async fn run(lead: Lead) {
    let (mut changed, mut trouble) = (lead.node.wake.listen(Topic::Runs), Trouble::of("watching the runs"));
    let (mut tasks, mut active) = (JoinSet::new(), HashMap::<Task, AbortHandle>::new());
    let mut next_start = Instant::now();
    loop {
        // Before the runs are read, so that no task starts from what its predecessor has since changed.
        while tasks.try_join_next().is_some() {}
        active.retain(|_, task| !task.is_finished());
        if Instant::now() >= next_start {
            next_start = Instant::now() + START_EVERY;
            trouble.note(lead.node.store.start_queued().await);
        }
        let (started, before) = (Instant::now(), tasks.len());
        if let Some(runs) = trouble.note(lead.node.store.progress(lead.only).await) {
            let mut current = HashMap::new();
            for progress in runs {
                let run = &progress.run;
                let (step, watch) = (Task::Advance(run.id, run.epoch), Task::Hold(run.id, run.epoch, run.revision));
                current.insert(run.id, [step, watch]);
                if run.state == State::Running && run.opened == run.epoch && run.job.has_conditions() {
                    active.entry(watch).or_insert_with(|| tasks.spawn(hold::watch(lead.clone(), run.clone())));
                }
                if advance::is_due(&progress) {
                    active.entry(step).or_insert_with(|| tasks.spawn(advance::run(lead.clone(), progress)));
                }
            }
            let superseded = |task: &Task| match task {
                // A step whose run is gone has just brought it to rest, or will find that it has moved on.
                Task::Advance(id, _) => current.get(id).is_some_and(|tasks| !tasks.contains(task)),
                Task::Hold(id, ..) => current.get(id).is_none_or(|tasks| !tasks.contains(task)),
            };
            active.iter().filter(|(task, _)| superseded(task)).for_each(|(_, task)| task.abort());
        }
        super::rest_after(started, if tasks.len() == before { IDLE_REST } else { Duration::ZERO }).await;
        tokio::select! { () = changed.wait(POLL) => {}, Some(_) = tasks.join_next() => {} }
    }
}
