//! The leader's side of a range's life: sending it, and taking it back.

use super::{BATCH, Fence, Store, list};
use crate::error::despite_contention;
use crate::job::Strategy;
use crate::member::{Member, Role};
use crate::range::{Ending, Extent, LEASE, Range, RangeState, SENT_LEASE, Ticket};
use crate::run::{Run, RunId};
use crate::wake::Topic;
use crate::{Result, args};
use std::collections::BTreeMap;

/// All that placement decides from.
#[derive(Clone, Debug, Default)]
pub struct Board {
    /// Runs that have ranges out or pending.
    pub runs: Vec<Run>,
    pub consumers: Vec<Member>,
    /// Ranges that are sent or running.
    pub out: Vec<Range>,
    /// The first ranges that each run could send now.
    pub pending: Vec<Range>,
    pub source_limits: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The range at its last attempt.
    pub ticket: Ticket,
    /// None when there is no consumer yet.
    pub node: Option<String>,
    pub slots: i64,
    /// The revision of the run's limits under which the slots were dealt.
    pub revision: i64,
}

const OUT: &str = "state IN ('sent', 'running')";
/// A wait longer than any back-off began before the store's clock was put back.
const DUE: &str = "(due <= {now} OR due > {now} + 7200000)";
/// Runs of at most this many ranges are read whole, many in one statement.
const SMALL_RUN: i64 = 4;

impl Store {
    pub async fn board(&self, only: Option<RunId>) -> Result<Board> {
        let mut tx = self.read().await?;
        let mut board = Board::default();
        let has_pending = ", (SELECT 1 FROM @ranges WHERE state = 'pending' AND of_run = r.id LIMIT 1)";
        let mut wanting = Vec::new();
        for (run, mut row) in tx.runs_with(has_pending, "state IN ('running', 'stopping')", args![]).await? {
            if row.maybe_int()?.is_some() && run.takes_work() && only.is_none_or(|only| only == run.id) {
                wanting.push(run.clone());
            }
            board.runs.push(run);
        }
        if !wanting.is_empty() {
            board.consumers = tx
                .members()
                .await?
                .into_iter()
                .map(|(member, _)| member)
                .filter(|member| member.role == Role::Consumer)
                .collect();
            board.out = tx.ranges(OUT, args![]).await?;
            board.source_limits = tx.source_limits().await?;
        }
        let room = 4 + board.consumers.iter().map(|consumer| consumer.threads + 1).sum::<i64>();
        let (small, large): (Vec<_>, Vec<_>) =
            wanting.into_iter().partition(|run| run.ranges <= SMALL_RUN && run.chunk_limit.is_none());
        for runs in small.chunks(BATCH) {
            let ready =
                format!("run_id IN ({}) AND {DUE} ORDER BY run_id, range_no", list(runs.iter().map(|run| run.id)));
            let ranges = tx.ranges(&ready, args![]).await?;
            board.pending.extend(ranges.into_iter().filter(|range| range.state == RangeState::Pending));
        }
        for run in large {
            // A strategy gives each range to one consumer, and any of them may be the one with room.
            let most = if run.job.strategy == Strategy::LeastLoaded { room } else { 10_000 };
            let ready = format!(
                "state = 'pending' AND of_run = ? AND first_chunk < ? AND {DUE} ORDER BY state, of_run, range_no LIMIT ?"
            );
            board.pending.extend(tx.ranges(&ready, args![run.id, run.chunk_limit.unwrap_or(i64::MAX), most]).await?);
        }
        tx.commit().await.map(|()| board)
    }

    /// Marks pending ranges as sent, at their next attempt, and returns those that it marked.
    pub async fn send(&self, fence: Option<Fence>, assignments: &[Assignment]) -> Result<Vec<(Range, Extent)>> {
        let mut tx = self.write().await?;
        tx.pass(fence).await?;
        // A change of limits comes before this lock, and is seen; or after it, and recalls what is sent here.
        let ids = list(assignments.iter().map(|assignment| assignment.ticket.run));
        let sql = format!("SELECT id, revision FROM @runs WHERE id IN ({ids}) ORDER BY id{{for_share}}");
        let current: Vec<_> = tx
            .query(&sql, args![])
            .await?
            .into_iter()
            .map(|mut row| Ok((RunId(row.int()?), row.int()?)))
            .collect::<Result<_>>()?;
        let valid = assignments.iter().filter(|dealt| current.contains(&(dealt.ticket.run, dealt.revision)));
        let tickets: Vec<_> = valid.map(|assignment| assignment.ticket).collect();
        let mut ranges = tx.lock_ranges(&tickets, true).await?;
        ranges.retain(|(range, _)| range.state == RangeState::Pending);
        let due = tx.now().await? + SENT_LEASE;
        for (range, _) in &mut ranges {
            let Some(assignment) = assignments.iter().find(|assignment| assignment.ticket == range.ticket) else {
                continue;
            };
            range.ticket.attempt += 1;
            (range.state, range.due, range.digest) = (RangeState::Sent, due, None);
            (range.node, range.slots) = (assignment.node.clone(), assignment.slots);
        }
        tx.save_ranges(ranges.iter().map(|(range, _)| range).collect::<Vec<_>>()).await?;
        tx.commit().await.map(|()| ranges)
    }

    /// Records the hash of the rows that are about to be pushed, and starts the message's lease afresh.
    pub async fn seal_rows(&self, ticket: Ticket, digest: &str) -> Result<bool> {
        let sql = "UPDATE @ranges SET digest = ?, due = {now} + ? WHERE run_id = ? AND range_no = ? AND attempt = ? AND state = 'sent'";
        self.execute(sql, args![digest, SENT_LEASE, ticket.run, ticket.range, ticket.attempt]).await
    }

    /// Ends an attempt whose message could not be published.
    pub async fn unsend(&self, run: &Run, ticket: Ticket, ending: &Ending) -> Result<()> {
        let mut tx = self.write().await?;
        if let Some((mut range, _)) =
            tx.lock_ranges(&[ticket], false).await?.pop().filter(|(range, _)| range.state == RangeState::Sent)
        {
            let known = range.error.take();
            let event = range.end(ending, &run.job, tx.now().await?);
            if range.error != known || matches!(ending, Ending::Failed(_)) {
                tx.note_range(&range, event, range.error.clone());
            }
            tx.save_ranges([&range]).await?;
        }
        tx.commit().await
    }

    /// Takes back the ranges whose lease has run out, or whose holder `is_dead`. Returns them as they were.
    pub async fn reap(&self, count_crashes: bool, is_dead: impl Fn(&str) -> bool + Sync) -> Result<Vec<Range>> {
        let mut tx = self.read().await?;
        let out = tx.ranges(OUT, args![]).await?;
        if out.is_empty() {
            return tx.commit().await.map(|()| Vec::new());
        }
        let now = tx.now().await?;
        let listening = tx.members().await?.iter().any(|(member, _)| !member.partitions.is_empty());
        tx.commit().await?;
        let expired = |range: &Range, now| match &range.node {
            // A message that was sent to no one in particular waits in Kafka until there is someone.
            None if !listening => false,
            node => {
                range.is_out()
                    && (!(0..=2 * LEASE).contains(&(range.due - now)) || node.as_deref().is_some_and(&is_dead))
            }
        };
        let tickets: Vec<_> = out.iter().filter(|range| expired(range, now)).map(|range| range.ticket).collect();
        if tickets.is_empty() {
            return Ok(Vec::new());
        }
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let runs = tx.runs_by_id(tickets.iter().map(|ticket| ticket.run).collect::<Vec<_>>()).await?;
            let locked = tx.lock_ranges(&tickets, false).await?;
            let now = tx.now().await?;
            let (mut before, mut after) = (Vec::new(), Vec::new());
            for (mut range, _) in locked {
                let Some(run) = runs.iter().find(|run| run.id == range.ticket.run && expired(&range, now)) else {
                    continue;
                };
                before.push(range.clone());
                let event = range.expire(&run.job, count_crashes);
                tx.note_range(&range, event, range.error.clone());
                after.push(range);
            }
            tx.save_ranges(&after).await?;
            tx.wake(&[Topic::Ranges, Topic::Runs]);
            tx.commit().await.map(|()| before)
        })
        .await
    }
}
