//! Keeps a window's work until its rows have committed, and counts it again after transactions that outlast that.

use super::Lead;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_effect::window::{Lingering, Recount, Waiting, Window};
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_process::{FailureLog, Node};

const RECOUNT_EVERY: Duration = Duration::from_secs(2);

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

pub(super) async fn wait(node: &Node, run: &Run) -> Result<()> {
    let window = Window::of(&node.sources, &Part::first(run)).await?;
    let lingering = window.wait(&Reporter { node, run, said: Mutex::default() }).await?;
    node.store.set_lingering(run, lingering.as_ref(), 0).await
}

/// What has become of the transactions that the run did not wait for, if there were any.
async fn recount(node: &Node, run: &Run, done: i64) -> Result<Option<(Lingering, Recount)>> {
    let Some(known) = node.store.lingering(run.id).await? else { return Ok(None) };
    let recount = Window::of(&node.sources, &Part::first(run)).await?.recount(&known, done).await?;
    Ok(Some((known, recount)))
}

/// The rows that have come too late for a stopping run. They are kept on record until the run has them.
pub(super) async fn late_rows(node: &Node, run: &Run, done: i64) -> Result<i64> {
    let found = if run.spec.timing.has_windows { recount(node, run, done).await? } else { None };
    let Some((_, Recount { late_rows, lingering })) = found else { return Ok(run.totals.late) };
    node.store.set_lingering(run, lingering.as_ref(), late_rows).await?;
    Ok(node.store.run(run.id).await?.totals.late)
}

async fn look_again(node: &Node, run: &Run) -> Result<()> {
    match recount(node, run, run.totals.rows).await? {
        Some((known, Recount { late_rows, lingering })) if lingering.as_ref() != Some(&known) => {
            node.store.set_lingering(run, lingering.as_ref(), late_rows).await
        }
        _ => Ok(()),
    }
}

/// A source that is out of reach holds up only its own runs.
pub async fn pass(node: &Node) -> Result<()> {
    let mut result = Ok(());
    for run in node.store.outlasted_runs().await? {
        result = result.and(look_again(node, &run).await);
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
