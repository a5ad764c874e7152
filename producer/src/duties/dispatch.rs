//! Marks ranges as sent, and has the transport take each to the consumer chosen for it.

use super::Lead;
use crate::placement::{self, Deal, Lately};
use crate::{cut, metrics};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Kind, Result};
use stride_effect::facts::{self, Lookout};
use stride_model::lifecycle::Fact;
use stride_model::member::Member;
use stride_model::range::{Ending, Extent, Range};
use stride_model::run::Run;
use stride_process::{FailureLog, Node, has_exited};
use stride_store::{Board, Topic};
use stride_table::Selection;
use stride_transport::Parcel;
use tokio::task::JoinSet;

const PASS_OVER: Duration = Duration::from_secs(6);
/// For how long a run that has handed back its slots comes last, and is not asked again.
const YIELD: Duration = Duration::from_secs(3);
const GONE_AFTER: Duration = Duration::from_secs(10);
const ROTATE_EVERY: stride_base::time::Millis = 250;
const RENEW_SENT_EVERY: Duration = Duration::from_secs(2);
/// Under Kafka's default limit on a message.
const MAX_PUSH_BYTES: usize = 950 << 10;

/// The range's rows, if the leader pushes them.
async fn pushed_rows(node: &Node, run: &Run, range: &Range, extent: &Extent) -> Result<Option<Box<RawValue>>> {
    let Some(span) = range.digest.as_ref().and_then(|_| extent.chunks().pop()) else { return Ok(None) };
    let part = node.store.part(run.clone().into(), range.part).await?;
    let db = node.sources.of(&part.spec)?;
    let lookout = Lookout::post(&db, &part, part.spec.source.as_deref().unwrap_or_default()).await?;
    let mut tx = db.begin(part.reading()).await?;
    let Some((scope, reader)) = cut::pushed_reader(&mut tx, &part).await? else { return Ok(None) };
    let scope = scope.listed(extent.listed(0));
    facts::check_columns(&part, &reader.columns)?;
    let rows = scope.read(&mut tx, &reader, Selection::Span(&span), 8 * MAX_PUSH_BYTES).await?.to_typed_array()?;
    if let Some(lookout) = lookout {
        lookout.check(&mut tx, &part).await?;
    }
    tx.rollback().await;
    if rows.get().len() > MAX_PUSH_BYTES {
        return Err(Kind::Permanent
            .error("the range's rows are over a message's limit of 950 KiB")
            .help("read fewer columns"));
    }
    Ok(Some(rows))
}

async fn send(lead: Lead, run: Arc<Run>, range: Range, extent: Extent, consumer: Option<Member>) {
    let sent = async {
        let renew = async {
            let mut log = FailureLog::of("keeping a range while its rows are read");
            loop {
                tokio::time::sleep(RENEW_SENT_EVERY).await;
                log.note(lead.node.store.keep_sent(range.ticket).await);
            }
        };
        let rows =
            tokio::select! { rows = pushed_rows(&lead.node, &run, &range, &extent) => rows?, never = renew => never };
        lead.transport
            .send(Parcel { run: &run, ticket: range.ticket, extent: &extent, consumer: consumer.as_ref(), rows })
            .await
    };
    let ending = match sent.await {
        Ok(()) => return metrics::PUBLISHED.with_label_values(&[&run.name]).inc(),
        Err(error) if error.kind == Kind::Doubt => {
            let doubt = [(&*run, Fact::Doubted(error.to_string()))];
            Ending::Returned(lead.node.store.record(&doubt).await.err().map(|error| error.to_string()))
        }
        Err(_) if let Some(lack) = super::outcome::lack(&lead.node, &run) => Ending::Returned(Some(lack.to_string())),
        Err(error) if error.is_transient() || matches!(error.kind, Kind::Outdated | Kind::Elsewhere) => {
            Ending::Returned(Some(error.to_string()))
        }
        Err(error) => Ending::Failed(error),
    };
    if let Err(error) = lead.node.store.unsend(&run, range.ticket, &ending).await {
        tracing::debug!("a range that was not sent waits for its lease to end: {error}");
    }
}

fn lately(lead: &Lead) -> Lately {
    let mut unheard = lead.unheard.lock().unwrap_or_else(PoisonError::into_inner);
    unheard.retain(|_, since| since.elapsed() < PASS_OVER);
    let mut yielded = lead.yielded.lock().unwrap_or_else(PoisonError::into_inner);
    yielded.retain(|_, since| since.elapsed() < YIELD);
    let rotation = (stride_base::time::now() / ROTATE_EVERY).unsigned_abs() as usize;
    Lately { unheard: unheard.keys().cloned().collect(), yielded: yielded.keys().copied().collect(), rotation }
}

/// Fails the ranges that are for one consumer alone, once that has been gone for a while.
async fn fail_for_absent(lead: &Lead, board: &Board) -> Result<()> {
    let mut orphans = Vec::new();
    for run in board.runs.iter().filter(|run| !run.consumers.is_empty()) {
        for range in board.pending.iter().filter(|range| range.ticket.run == run.id) {
            let is_absent = |node: &&String| board.consumers.iter().all(|consumer| consumer.node != **node);
            orphans.extend(run.consumer_of(range.ticket.range).filter(is_absent).map(|node| (run, range.ticket, node)));
        }
    }
    {
        let mut absent = lead.absent.lock().unwrap_or_else(PoisonError::into_inner);
        absent.retain(|known, _| orphans.iter().any(|(_, _, node)| *node == known));
        orphans
            .retain(|(_, _, node)| absent.entry(node.to_string()).or_insert_with(Instant::now).elapsed() > GONE_AFTER);
    }
    for (run, ticket, node) in orphans {
        let gone = Kind::Permanent.error(format!("the consumer {node} is gone, and only it could do this shard"));
        let gone = gone.help("`stride run --new` runs on the consumers that are up");
        lead.node.store.unsend(run, ticket, &Ending::Failed(gone)).await?;
    }
    Ok(())
}

/// Starts each range on its way in `sending`, and tells how many there are.
pub async fn pass(lead: &Lead, sending: &mut JoinSet<()>) -> Result<usize> {
    let mut board = lead.node.store.board(lead.only).await?;
    board.consumers.retain(|consumer| !(consumer.is_self_led && has_exited(&consumer.node)));
    fail_for_absent(lead, &board).await?;
    let lately = lately(lead);
    let Deal { assignments, must_yield } = placement::place(&board, lead.transport.carrier(), &lately);
    let must_yield: Vec<_> = must_yield.into_iter().filter(|run| !lately.yielded.contains(run)).collect();
    if !must_yield.is_empty() {
        lead.node.store.redeal(&must_yield).await?;
        lead.yielded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(must_yield.iter().map(|run| (*run, Instant::now())));
    }
    if assignments.is_empty() {
        return Ok(0);
    }
    let ranges = lead.node.store.send(lead.fence, &assignments).await?;
    let (count, runs) = (ranges.len(), board.runs.iter().map(|run| (run.id, run)).collect::<HashMap<_, _>>());
    for (range, extent) in ranges {
        let Some(run) = runs.get(&range.ticket.run).copied() else { continue };
        tracing::debug!(job = run.name, run = run.id.0, range = range.ticket.range, node = range.node, "sent");
        let consumer = board.consumers.iter().find(|consumer| Some(&consumer.node) == range.node.as_ref());
        lead.has_others_at_work
            .fetch_or(consumer.is_some_and(|consumer| consumer.node != lead.node.id), Ordering::Relaxed);
        sending.spawn(send(lead.clone(), run.clone(), range, extent, consumer.cloned()));
    }
    Ok(count)
}

pub(super) async fn run(lead: Lead) {
    let (mut changed, mut log) = (lead.node.store.wake.listen(Topic::Ranges), FailureLog::of("dispatching"));
    let mut sending = JoinSet::new();
    loop {
        let started = Instant::now();
        log.note(pass(&lead, &mut sending).await);
        super::rest_after(started, Duration::ZERO).await;
        while sending.try_join_next().is_some() {}
        changed.wait(lead.poll()).await;
    }
}
