//! Marks ranges as sent, and publishes each to a partition of the consumer chosen for it.

use super::Lead;
use crate::{cut, metrics, placement};
use std::sync::PoisonError;
use std::time::{Duration, Instant};
use stride_common::job::Feed;
use stride_common::queue::Message;
use stride_common::range::{Ending, Extent, Ticket};
use stride_common::run::Run;
use stride_common::service::Trouble;
use stride_common::table::Selection;
use stride_common::wake::{POLL, Topic};
use stride_common::{Kind, Result};
use tokio::task::JoinSet;

const PASS_OVER: Duration = Duration::from_secs(6);
/// Under Kafka's default limit on a message.
const MAX_PUSH_BYTES: usize = 950 << 10;

/// Reads a range's rows into its message, and records their hash.
async fn push(lead: &Lead, run: &Run, extent: &Extent, message: &mut Message) -> Result<()> {
    let (Some(plan), Some(span)) = (&run.plan, extent.chunks().pop()) else { return Ok(()) };
    let mut tx = lead.node.sources.of(&run.job)?.begin(run.reading()).await?;
    let (scope, reader) = cut::pushed(&mut tx, run, plan).await?;
    let rows = scope.read(&mut tx, &reader, Selection::Span(&span), 8 * MAX_PUSH_BYTES).await?.to_typed_array()?;
    tx.rollback().await;
    if rows.get().len() > MAX_PUSH_BYTES {
        return Err(Kind::Permanent
            .error("the range's rows are over a message's limit of 950 KiB")
            .help("read fewer columns"));
    }
    message.rows = Some(rows);
    let claim = message.claim();
    let current = lead.node.store.seal_rows(claim.ticket, &claim.digest.unwrap_or_default()).await?;
    if current { Ok(()) } else { Err(Kind::Contention.error("reading the rows outlasted the message's lease")) }
}

async fn publish(lead: Lead, run: Run, ticket: Ticket, extent: Extent, partition: Option<i32>) {
    let mut message = Message::new(&run, ticket, &extent);
    let published = async {
        if run.job.feed == Feed::Push && ticket.range >= 0 {
            push(&lead, &run, &extent, &mut message).await?;
        }
        lead.outbox.publish(run.job.pool(), partition, message).await
    };
    let ending = match published.await {
        Ok(()) => return metrics::PUBLISHED.with_label_values(&[&run.name]).inc(),
        Err(error) if error.is_transient() => Ending::Returned(Some(error.to_string())),
        Err(error) => Ending::Failed(error),
    };
    // If this fails too, the lease brings the range back.
    lead.node.store.unsend(&run, ticket, &ending).await.ok();
}

async fn pass(lead: &Lead, publishing: &mut JoinSet<()>) -> Result<()> {
    let mut board = lead.node.store.board(lead.only).await?;
    board
        .consumers
        .retain(|consumer| if lead.is_embedded() { consumer.node == lead.node.id } else { !consumer.embedded });
    if lead.is_embedded() && board.consumers.is_empty() {
        return Ok(());
    }
    let passed_over = {
        let mut unheard = lead.unheard.lock().unwrap_or_else(PoisonError::into_inner);
        unheard.retain(|_, since| since.elapsed() < PASS_OVER);
        unheard.keys().cloned().collect()
    };
    let assignments = placement::place(&board, &passed_over);
    if assignments.is_empty() {
        return Ok(());
    }
    for (range, extent) in lead.node.store.send(lead.fence, &assignments).await? {
        let Some(run) = board.runs.iter().find(|run| run.id == range.ticket.run) else { continue };
        tracing::debug!(job = run.name, run = run.id.0, range = range.ticket.range, node = range.node, "sent");
        let consumer = board.consumers.iter().find(|consumer| Some(&consumer.node) == range.node.as_ref());
        // Another partition at each attempt, in case the last one's broker is down.
        let partition =
            consumer.and_then(|consumer| consumer.partitions.iter().cycle().nth(range.ticket.attempt as usize % 64));
        publishing.spawn(publish(lead.clone(), run.clone(), range.ticket, extent, partition.copied()));
    }
    Ok(())
}

pub async fn run(lead: Lead) {
    let (mut changed, mut trouble) = (lead.node.wake.listen(Topic::Ranges), Trouble::of("dispatching"));
    let mut publishing = JoinSet::new();
    loop {
        let started = Instant::now();
        trouble.note(pass(&lead, &mut publishing).await);
        super::rest_after(started, Duration::ZERO).await;
        while publishing.try_join_next().is_some() {}
        changed.wait(POLL).await;
    }
}
