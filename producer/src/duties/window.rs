//! Keeps a window's work until its rows have committed, and counts it again for rows that came later still.

use super::Lead;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_effect::window::{Lingering, Recount, Waiting, Window};
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_process::{FailureLog, Node};

const RECOUNT_EVERY: Duration = Duration::from_secs(2);
/// Longer than InnoDB lets a statement wait for a lock, unless it is told otherwise.
const WATCHED_FOR: Millis = 120_000;

/// Puts what a run waits for into its `waiting_on`.
struct Reporter<'a> {
    node: &'a Node,
    run: &'a Run,
    said: Mutex<String>,
}

#[async_trait::async_trait]
impl Waiting for Reporter<'_> {
    async fn waits_on(&self, what: String) -> Result<()> {
        let said = std::mem::replace(&mut *self.said.lock().unwrap_or_else(PoisonError::into_inner), what.clone());
        if said != what && self.node.store.record(&[(self.run, Fact::Blocked(what))]).await?.is_empty() {
            return Err(Kind::Stopped.error("the run has moved on"));
        }
        Ok(())
    }
}

async fn keep(node: &Node, run: &Run, lingering: Option<&Lingering>, late_rows: i64) -> Result<()> {
    let detail = lingering.map(|lingering| (lingering, lingering.has_transactions()));
    node.store.set_lingering(run, detail, late_rows).await
}

async fn look_back_at(node: &Node, earlier: &Run, is_last_look: bool) -> Result<()> {
    let Some(known) = node.store.lingering(earlier.id).await? else { return Ok(()) };
    let Recount { late_rows, lingering } =
        Window::of(&node.sources, &Part::first(earlier)).await?.look_back(&known).await?;
    if late_rows > 0 {
        tracing::warn!(job = earlier.name, "{late_rows} rows came too late for the window of run {}", earlier.id);
    }
    keep(node, earlier, (!is_last_look).then_some(&lingering), late_rows).await
}

/// Counts the job's last window again, and each earlier one once more when it is old enough.
async fn look_back(node: &Node, run: &Run) -> Result<()> {
    let mut earlier = node.store.runs_to_recount(&run.name).await?;
    earlier.retain(|earlier| earlier.scheduled_at < run.scheduled_at && earlier.variant == run.variant);
    let last = earlier.iter().map(|earlier| earlier.scheduled_at).max();
    for earlier in &earlier {
        let is_old = run.scheduled_at - earlier.scheduled_at > WATCHED_FOR;
        if (is_old || Some(earlier.scheduled_at) == last)
            && let Err(error) = look_back_at(node, earlier, is_old).await
        {
            tracing::warn!(job = run.name, "cannot look for rows that came too late for run {}: {error}", earlier.id);
            if !error.is_transient() && error.kind != Kind::Stopped {
                keep(node, earlier, None, 0).await?;
            }
        }
    }
    Ok(())
}

pub(super) async fn wait(node: &Node, run: &Run) -> Result<()> {
    let window = Window::of(&node.sources, &Part::first(run)).await?;
    let lingering = window.wait(&Reporter { node, run, said: Mutex::default() }).await?;
    look_back(node, run).await?;
    // The run that takes the window watches it.
    let lingering = lingering.filter(|lingering| run.takes_window() || lingering.has_transactions());
    keep(node, run, lingering.as_ref(), 0).await
}

/// Notes what has become of the transactions that the run did not wait for. Tells whether there were any.
async fn recount(node: &Node, run: &Run, done: i64) -> Result<bool> {
    let Some(known) = node.store.lingering(run.id).await?.filter(Lingering::has_transactions) else { return Ok(false) };
    let Recount { late_rows, lingering } =
        Window::of(&node.sources, &Part::first(run)).await?.recount(&known, done).await?;
    if lingering != known {
        keep(node, run, Some(&lingering), late_rows).await?;
    }
    Ok(true)
}

/// The rows that a run has added to its own window did not come too late.
async fn count_own_rows(node: &Node, run: &Run) -> Result<()> {
    let Some(known) = node.store.lingering(run.id).await? else { return Ok(()) };
    let window = Window::of(&node.sources, &Part::first(run)).await?;
    if !window.adds {
        return Ok(());
    }
    keep(node, run, Some(&window.look_back(&known).await?.lingering), 0).await
}

/// The rows that have come too late for a stopping run. They are kept on record until the run has them.
pub(super) async fn late_rows(node: &Node, run: &Run, done: i64) -> Result<i64> {
    if !run.spec.timing.has_windows {
        return Ok(run.totals.late);
    }
    if recount(node, run, done).await? {
        return Ok(node.store.run(run.id).await?.totals.late);
    }
    count_own_rows(node, run).await.map(|()| run.totals.late)
}

/// A source that is out of reach holds up only its own runs.
pub async fn pass(node: &Node) -> Result<()> {
    let mut result = Ok(());
    for run in node.store.outlasted_runs().await? {
        result = result.and(recount(node, &run, run.totals.rows).await.map(drop));
    }
    result
}

pub(super) async fn run(lead: Lead) {
    let mut log = FailureLog::of("counting a window again");
    loop {
        log.note(pass(&lead.node).await);
        tokio::time::sleep(RECOUNT_EVERY).await;
    }
}
