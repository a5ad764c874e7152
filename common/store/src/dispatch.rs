//! The leader's side of a range's life: sending it, and taking it back.

use crate::tx::StoreTx;
use crate::{Fence, Store, Topic};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_db::{BATCH, Value, args, list, marks};
use stride_model::job::Strategy;
use stride_model::lifecycle::Command;
use stride_model::member::{Member, Role};
use stride_model::range::{Ending, Extent, LEASE, Range, RangeState, SENT_LEASE, Ticket};
use stride_model::run::{Run, RunId};

/// All that placement decides from.
#[derive(Clone, Debug, Default)]
pub struct Board {
    /// Runs that have ranges out or pending.
    pub runs: Vec<Arc<Run>>,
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
    /// Whether it can be claimed only together with its rows.
    pub is_pushed: bool,
}

/// Ranges whose lease has run out, as they were.
#[derive(Debug, Default)]
pub struct Reaped {
    pub taken: Vec<Range>,
    pub spared: Vec<Range>,
}

const OUT: &str = "state IN ('sent', 'running')";
/// A wait longer than any back-off began before the store's clock was put back.
const DUE: &str = "(due <= {now} OR due > {now} + 7200000)";
/// Runs of at most this many ranges are read whole, many in one statement.
const SMALL_RUN: i64 = 4;

impl StoreTx<'_> {
    /// The first ranges that each run could send now. `room` is the most that consumers could take.
    async fn ready_ranges(&mut self, runs: &[&Run], room: i64) -> Result<Vec<Range>> {
        let (small, large): (Vec<&Run>, Vec<_>) =
            runs.iter().partition(|run| run.ranges <= SMALL_RUN && run.chunk_limit.is_none());
        let mut ready = Vec::new();
        for runs in small.chunks(BATCH) {
            let due =
                format!("run_id IN ({}) AND {DUE} ORDER BY run_id, range_no", list(runs.iter().map(|run| run.id)));
            ready.extend(
                self.ranges(&due, args![]).await?.into_iter().filter(|range| range.state == RangeState::Pending),
            );
        }
        for run in large {
            // A strategy gives each range to one consumer, and any of them may be the one with room.
            let most = if run.spec.placement.strategy == Strategy::LeastLoaded { room } else { 10_000 };
            let limit = run.chunk_limit.unwrap_or(i64::MAX);
            let due = format!("state = 'pending' AND of_run = {} AND first_chunk < {limit} AND {DUE}", run.id);
            ready.extend(match run.sources.len() {
                0 | 1 => self.ranges(&format!("{due} ORDER BY state, of_run, range_no LIMIT {most}"), args![]).await?,
                _ => self.first_of_each_source(run, &due, most).await?,
            });
        }
        Ok(ready)
    }

    /// Ranges that are `due`, taken from the run's sources in turn. Some of those may be at their limit.
    async fn first_of_each_source(&mut self, run: &Run, due: &str, room: i64) -> Result<Vec<Range>> {
        let held = run.sources.keys().filter(|source| !run.takes_work_on(Some(source)));
        let held: Vec<_> = held.map(Value::from).chain(args![""]).collect();
        let (marks, sources) = (marks(held.len()), run.sources.len() as i64);
        let sql = format!(
            "SELECT range_no FROM (SELECT range_no, ROW_NUMBER() OVER (PARTITION BY source_name ORDER BY range_no) AS turn
                FROM @ranges WHERE {due} AND (source_name IS NULL OR source_name NOT IN ({marks}))) AS ranked
             WHERE turn <= {room} ORDER BY turn LIMIT {}",
            sources + room * sources.min(4)
        );
        let numbers = self.query(&sql, held).await?.into_iter().map(|mut row| row.int()).collect::<Result<Vec<_>>>()?;
        self.ranges(&format!("run_id = ? AND range_no IN ({}) ORDER BY run_id, range_no", list(numbers)), args![run.id])
            .await
    }
}

impl Store {
    pub async fn board(&self, only: Option<RunId>) -> Result<Board> {
        let mut tx = self.read().await?;
        let has_pending = ", (SELECT 1 FROM @ranges WHERE state = 'pending' AND of_run = r.id LIMIT 1) AS pending";
        let mut runs = tx.runs_under_way(has_pending, " AND opened > 0").await?;
        let (mut board, mut wanting) = (Board::default(), Vec::new());
        for (run, row) in &mut runs {
            if row.column("pending")?.maybe_int()?.is_some()
                && run.takes_work()
                && only.is_none_or(|only| run.belongs_to(only))
            {
                wanting.push(&**run);
            }
        }
        if !wanting.is_empty() {
            board.consumers = tx.members().await?;
            board.consumers.retain(|member| member.role == Role::Consumer);
            board.out = tx.ranges(OUT, args![]).await?;
            board.source_limits = tx.source_limits().await?;
            let room = 4 + board.consumers.iter().map(|consumer| consumer.threads + 1).sum::<i64>();
            board.pending = tx.ready_ranges(&wanting, room).await?;
        }
        board.runs = runs.into_iter().map(|(run, _)| run).collect();
        tx.commit().await.map(|()| board)
    }

    /// Marks pending ranges as sent, at their next attempt, and returns those that it marked.
    pub async fn send(&self, fence: Option<Fence>, assignments: &[Assignment]) -> Result<Vec<(Range, Extent)>> {
        let mut tx = self.write().await?;
        tx.pass(fence).await?;
        // A change of limits comes before this lock, and is seen; or after it, and recalls what is sent here.
        let ids = list(assignments.iter().map(|assignment| assignment.ticket.run));
        let sql = format!("SELECT id, revision FROM @runs WHERE id IN ({ids}) ORDER BY id{{for_share}}");
        let revisions = tx.query(&sql, args![]).await?.into_iter().map(|mut row| Ok((RunId(row.int()?), row.int()?)));
        let revisions: HashMap<_, _> = revisions.collect::<Result<_>>()?;
        let valid = assignments.iter().filter(|dealt| revisions.get(&dealt.ticket.run) == Some(&dealt.revision));
        let valid: HashMap<_, _> = valid.map(|dealt| (dealt.ticket, dealt)).collect();
        let mut ranges = tx.lock_ranges(&valid.keys().copied().collect::<Vec<_>>(), true).await?;
        ranges.retain(|(range, _)| range.state == RangeState::Pending);
        let due = tx.now().await? + SENT_LEASE;
        for (range, _) in &mut ranges {
            let dealt = valid[&range.ticket];
            range.ticket.attempt += 1;
            (range.state, range.due, range.digest) = (RangeState::Sent, due, dealt.is_pushed.then(String::new));
            (range.node, range.slots) = (dealt.node.clone(), dealt.slots);
        }
        tx.save_ranges(ranges.iter().map(|(range, _)| range).collect::<Vec<_>>()).await?;
        tx.commit().await.map(|()| ranges)
    }

    /// Ends an attempt whose message could not be published, or that only a consumer which is gone could have had.
    pub async fn unsend(&self, run: &Run, ticket: Ticket, ending: &Ending) -> Result<()> {
        let mut tx = self.write().await?;
        let is_pinned = run.consumer_of(ticket.range).is_some();
        let is_unclaimed =
            |range: &Range| range.state == RangeState::Sent || (is_pinned && range.state == RangeState::Pending);
        if let Some((mut range, _)) =
            tx.lock_ranges(&[ticket], false).await?.pop().filter(|(range, _)| is_unclaimed(range))
        {
            let known = range.error.take();
            let event = range.end(ending, &run.spec.tolerance, tx.now().await?);
            if range.error != known || matches!(ending, Ending::Failed(_)) {
                tx.note_range(&range, event, range.error.clone());
            }
            tx.save_ranges([&range]).await?;
        }
        tx.commit().await
    }

    /// Has runs hand back their ranges, to be dealt anew.
    pub async fn redeal(&self, runs: &[RunId]) -> Result<()> {
        let mut tx = self.write().await?;
        let runs = tx.lock_runs(runs).await?;
        tx.command_all(runs, Command::Redeal).await?;
        tx.commit().await
    }

    /// Takes back the ranges whose holder `is_dead`, and those whose lease has run out unless they are `spared`.
    pub async fn reap(
        &self,
        is_dead: impl Fn(&Member) -> bool + Sync,
        is_spared: impl Fn(&Range) -> bool + Sync,
    ) -> Result<Reaped> {
        let mut tx = self.read().await?;
        let out = tx.ranges(OUT, args![]).await?;
        if out.is_empty() {
            return tx.commit().await.map(|()| Reaped::default());
        }
        let (now, members) = (tx.now().await?, tx.known_members().await?);
        tx.commit().await?;
        let is_anyone_listening = members.iter().any(|known| known.is_alive && known.member.is_listening);
        let holder = |range: &Range| {
            let mut consumers =
                members.iter().map(|known| &known.member).filter(|member| member.role == Role::Consumer);
            consumers.find(|member| Some(&member.node) == range.node.as_ref())
        };
        let has_expired = |range: &Range, now: Millis| {
            // A message that was sent to no one in particular waits in Kafka until there is someone.
            let is_awaited = range.node.is_some() || is_anyone_listening;
            let is_leased = (0..=2 * LEASE).contains(&(range.due - now)) && !holder(range).is_some_and(&is_dead);
            range.is_out() && is_awaited && !is_leased
        };
        let tickets: Vec<_> = out.iter().filter(|range| has_expired(range, now)).map(|range| range.ticket).collect();
        if tickets.is_empty() {
            return Ok(Reaped::default());
        }
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let runs = tx.runs_by_id(tickets.iter().map(|ticket| ticket.run).collect()).await?;
            let locked = tx.lock_ranges(&tickets, false).await?;
            let (now, mut reaped, mut after) = (tx.now().await?, Reaped::default(), Vec::new());
            for (mut range, _) in locked.into_iter().filter(|(range, _)| has_expired(range, now)) {
                let Some(run) = runs.iter().find(|run| run.id == range.ticket.run) else { continue };
                if range.state == RangeState::Running && is_spared(&range) && !holder(&range).is_some_and(&is_dead) {
                    reaped.spared.push(range);
                    continue;
                }
                reaped.taken.push(range.clone());
                let counts_as_crash = holder(&range).is_none_or(|member| !member.is_self_led);
                let event = range.expire(&run.spec.tolerance, counts_as_crash);
                tx.note_range(&range, event, range.error.clone());
                after.push(range);
            }
            tx.save_ranges(&after).await?;
            tx.wake(&[Topic::Ranges, Topic::Runs]);
            tx.commit().await.map(|()| reaped)
        })
        .await
    }
}
