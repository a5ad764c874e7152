//! The consumer's side of a range's life: acknowledgements, claims and renewals, all in one transaction.

use crate::tx::StoreTx;
use crate::{Store, Topic};
use std::collections::HashMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::args;
use stride_model::member::{self, Member};
use stride_model::range::{Ending, Extent, LEASE, Range, RangeState, SENT_LEASE, Ticket};
use stride_model::run::{Run, RunId};
use uuid::Uuid;

/// How long a message may be on its way before its consumer suspects its own Kafka client.
const OVERDUE: Millis = 3_000;

/// A first piece that begins later than this after its run's start was kept waiting.
const LATE: Millis = 500;

/// How far a range has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headway {
    /// The rows and the chunks that the ledger holds for it, if it was read.
    pub done: Option<(i64, i64)>,
    /// How long ago its first piece got a thread.
    pub begun_for: Option<Millis>,
}

#[derive(Clone, Debug)]
pub struct Ack {
    pub ticket: Ticket,
    pub ending: Ending,
    pub headway: Headway,
    /// Whether a failure may be this consumer's own, and another may try.
    pub may_be_own_fault: bool,
}

impl Ack {
    pub fn of(ticket: Ticket, ending: Ending) -> Self {
        Self { ticket, ending, headway: Headway::default(), may_be_own_fault: false }
    }
}

/// What a consumer says of a range that it still holds.
#[derive(Clone, Debug)]
pub struct Renewal {
    pub ticket: Ticket,
    pub headway: Headway,
    pub waits_on: Option<String>,
    /// Whether this attempt has said before what it waits on.
    pub has_waited: bool,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub ticket: Ticket,
    pub run: Uuid,
    pub digest: Option<String>,
}

#[derive(Debug)]
pub struct Granted {
    pub run: Arc<Run>,
    pub range: Range,
    pub extent: Extent,
}

/// What a consumer has to tell. Telling it twice does no harm.
#[derive(Debug)]
pub struct Report<'a> {
    pub member: &'a Member,
    pub acks: &'a [Ack],
    pub claims: &'a [Claim],
    /// Whether to renew the member's own lease too.
    pub beat: bool,
    pub renew: &'a [Renewal],
    /// Runs to be told about, besides those of the tickets.
    pub watch: &'a [RunId],
}

/// What the store answers.
#[derive(Debug, Default)]
pub struct Reply {
    pub granted: Vec<Granted>,
    pub renewed: Vec<Ticket>,
    pub runs: HashMap<RunId, Arc<Run>>,
    /// Whether a message that was sent to this consumer is long on its way.
    pub has_overdue: bool,
    /// For a consumer that is jammed, the runs that another has a thread for.
    pub movable: Vec<RunId>,
}

impl Report<'_> {
    fn tickets(&self) -> Vec<Ticket> {
        let mut tickets: Vec<_> = self.renew.iter().map(|renewal| renewal.ticket).collect();
        tickets.extend(self.acks.iter().map(|ack| ack.ticket).chain(self.claims.iter().map(|claim| claim.ticket)));
        tickets.sort_by_key(|ticket| (ticket.run, ticket.range, ticket.attempt));
        tickets.dedup();
        tickets
    }

    fn claims(&self, run: &Run, range: &Range) -> bool {
        self.claims
            .iter()
            .any(|claim| (claim.ticket, claim.run, &claim.digest) == (range.ticket, run.uuid, &range.digest))
    }
}

/// Tells whether the range has got further.
fn advance(range: &mut Range, run: &Run, Headway { done, begun_for }: Headway, now: Millis) -> bool {
    let is_late = |at: &Millis| run.round == 0 && run.started_at.is_some_and(|started| at - started > LATE);
    if range.is_first() && range.began_at.is_none() && range.rows == 0 && range.failures == 0 {
        range.began_at = begun_for.map(|age| now - age).filter(is_late);
    }
    let before = (range.rows, range.chunks_done);
    (range.rows, range.chunks_done) = done.unwrap_or(before);
    let is_further = range.rows > before.0 || range.chunks_done > before.1;
    if is_further {
        range.idle_tries = 0;
    }
    is_further
}

/// An earlier attempt's error stays until this one has got further.
fn renew(range: &mut Range, run: &Run, renewal: &Renewal, now: Millis) {
    if advance(range, run, renewal.headway, now) || renewal.has_waited {
        range.error.clone_from(&renewal.waits_on);
    }
    range.due = now + LEASE;
}

impl StoreTx<'_> {
    /// A failure that may be the consumer's own costs no retry while one of the `others` may do better.
    fn acknowledge(&mut self, range: &mut Range, run: &Run, ack: &Ack, others: &[Member], now: Millis) {
        advance(range, run, ack.headway, now);
        let ending = match &ack.ending {
            Ending::Failed(error)
                if ack.may_be_own_fault
                    && error.retry_after.is_none()
                    && run.consumer_of(range.ticket.range).is_none()
                    && member::sound(others, run).next().is_some() =>
            {
                &Ending::Returned(Some(error.to_string()))
            }
            ending => ending,
        };
        let event = range.end(ending, &run.spec.tolerance, now);
        self.note_range(range, event, range.error.clone().or(ack.headway.done.map(|(rows, _)| format!("{rows} rows"))));
        self.wake(&[Topic::Ranges, Topic::Runs]);
    }

    /// Gives the range to the member if that can run it now, and otherwise takes it back.
    fn grant(&mut self, range: &mut Range, run: &Run, member: &Member, now: Millis) -> bool {
        let is_anothers = run.consumer_of(range.ticket.range).is_some_and(|node| *node != member.node);
        let is_able = member.may_serve(run) && member.lacks(&run.spec).is_none();
        if !run.takes_work_on(range.source.as_deref()) || !is_able || is_anothers {
            range.end(&Ending::Returned(None), &run.spec.tolerance, now);
            self.wake(&[Topic::Ranges]);
            return false;
        }
        let is_new = range.state == RangeState::Sent;
        (range.state, range.node, range.due) = (RangeState::Running, Some(member.node.clone()), now + LEASE);
        if is_new {
            self.note_range(range, "claimed", None);
        }
        true
    }
}

impl Store {
    pub async fn report(&self, report: &Report<'_>) -> Result<Reply> {
        let (member, mut tx) = (report.member, self.write().await?);
        let locked = tx.lock_ranges(&report.tickets(), !report.claims.is_empty()).await?;
        let ids = locked.iter().map(|(range, _)| range.ticket.run).chain(report.watch.iter().copied()).collect();
        let runs = tx.runs_by_id(ids).await?.into_iter().map(|run| (run.id, Arc::new(run))).collect();
        let (mut reply, now, mut changed) = (Reply { runs, ..Reply::default() }, tx.now().await?, Vec::new());
        let mut others = Vec::new();
        if member.is_jammed || report.acks.iter().any(|ack| ack.may_be_own_fault) {
            others = tx.members().await?;
            others.retain(|other| other.node != member.node && other.stands_in_for.is_none());
        }
        let has_room =
            |run: &&Arc<Run>| run.consumers.is_empty() && member::sound(&others, run).any(|other| !other.is_jammed);
        reply.movable = reply.runs.values().filter(has_room).map(|run| run.id).collect();
        for (mut range, extent) in locked {
            let Some(run) = reply.runs.get(&range.ticket.run) else { continue };
            let is_its_own = range.state == RangeState::Running && range.node.as_ref() == Some(&member.node);
            if let Some(ack) = report.acks.iter().find(|ack| ack.ticket == range.ticket && is_its_own) {
                tx.acknowledge(&mut range, run, ack, &others, now);
            } else if let Some(renewal) =
                report.renew.iter().find(|renewal| renewal.ticket == range.ticket && is_its_own)
            {
                renew(&mut range, run, renewal, now);
                reply.renewed.push(range.ticket);
            } else if !report.claims(run, &range) || !(is_its_own || range.state == RangeState::Sent) {
                continue;
            } else if tx.grant(&mut range, run, member, now) {
                reply.granted.push(Granted { run: run.clone(), range: range.clone(), extent });
            }
            changed.push(range);
        }
        tx.save_ranges(&changed).await?;
        if report.beat {
            tx.beat(member).await?;
            let sql = "SELECT COUNT(*) FROM @ranges WHERE state = 'sent' AND node = ? AND due < ?";
            reply.has_overdue = tx.number(sql, args![&member.node, now + SENT_LEASE - OVERDUE]).await? > Some(0);
        }
        tx.commit().await.map(|()| reply)
    }
}
