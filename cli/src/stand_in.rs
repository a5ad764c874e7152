//! With no Kafka, `stride run` leads its run and works its ranges for as long as no service is there to do so.

use std::sync::Arc;
use std::time::Duration;
use stride_base::{Error, Kind, Result};
use stride_model::member::{self, Member};
use stride_model::run::{Run, RunId};
use stride_model::spec::Code;
use stride_process::{FailureLog, Node, has_exited};
use stride_producer::duties::{Lead, notify, prune, window};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub async fn has_leader(node: &Node) -> Result<bool> {
    Ok(node.store.leader().await?.is_some_and(|leader| !has_exited(&leader)))
}

/// Whether this process, as `own`, would be given the run's ranges.
pub async fn is_needed(node: &Node, own: &Member, run: &Run) -> Result<bool> {
    let mut members = node.store.members().await?;
    members.retain(|member| member.stands_in_for.is_none() && !(member.is_self_led && has_exited(&member.node)));
    members.push(Member { stands_in_for: Some(run.id), ..own.clone() });
    Ok(member::serving(&members, run).iter().any(|member| member.node == own.node))
}

/// Refuses a job that this process would have to run, and cannot.
pub async fn check_able(node: &Node, own: &Member, run: &Run) -> Result<()> {
    if node.config.kafka.is_some() || !is_needed(node, own, run).await? {
        return Ok(());
    }
    run.spec.codes().try_for_each(|code| match code {
        Code::Command(_) if !own.allow_commands => {
            let error = Error::usage("the job runs a command, and `allow_commands` is false", "remove that line");
            Err(node.config.locate(error, &["consumer", "allow_commands"]))
        }
        Code::Handler(name) if !own.handlers.contains(name) => Err(Error::usage(
            format!("this program has no handler {name:?}"),
            "run the job with the program that passes it to `stride::main`",
        )),
        _ => Ok(()),
    })
}

async fn until_led(node: &Node, is_led: bool, log: &mut FailureLog) {
    while log.note(has_leader(node).await) != Some(is_led) {
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Returns only if it fails.
pub async fn lead(node: &Arc<Node>, run: RunId) -> Result<std::convert::Infallible> {
    let (transport, mut log) = (node.transport()?, FailureLog::of("looking for a leader"));
    loop {
        until_led(node, false, &mut log).await;
        tokio::select! {
            () = Lead::standing_in(node.clone(), transport.clone(), Some(run)).run() => {
                return Err(Kind::Failed.error("the run's scheduler stopped").help("run the command again"));
            }
            () = until_led(node, true, &mut log) => {}
        }
    }
}

/// What a leader would do once the run has come to rest. A shared store is pruned by its producers' file alone.
pub async fn tidy_up(node: &Node, run: RunId) {
    if FailureLog::of("looking for a leader").note(has_leader(node).await) != Some(false) {
        return;
    }
    FailureLog::of("counting a window again").note(window::pass(node).await);
    FailureLog::of("notifying").note(notify::pass(node, Some(run)).await);
    if !node.store.is_shared() {
        FailureLog::of("pruning").note(prune::Pruner::default().pass(node).await);
    }
}
