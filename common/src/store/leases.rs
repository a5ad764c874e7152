//! The consumer's side of a range's life: acknowledgements, claims and renewals, all in one transaction.

use super::Store;
use crate::member::Member;
use crate::range::{Ending, Extent, LEASE, Range, RangeState, SENT_LEASE, Ticket};
use crate::run::{Run, RunId};
use crate::time::Millis;
use crate::wake::Topic;
use crate::{Result, args};
use std::sync::Arc;
use uuid::Uuid;

/// How long a message may be on its way before its consumer suspects its own Kafka client.
const OVERDUE: Millis = 3_000;

#[derive(Clone, Debug)]
pub struct Ack {
    pub ticket: Ticket,
    pub ending: Ending,
    /// What the ledger holds for the range, if it was read.
    pub rows: Option<i64>,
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
    pub renew: &'a [Ticket],
    /// Runs to be told about, besides those of the tickets.
    pub watch: &'a [RunId],
}

#[derive(Debug, Default)]
pub struct Standing {
    pub granted: Vec<Granted>,
    pub renewed: Vec<Ticket>,
    pub runs: Vec<Arc<Run>>,
    /// Whether a message that was sent to this consumer is long on its way.
    pub overdue: bool,
}

impl Store {
    pub async fn report(&self, report: &Report<'_>) -> Result<Standing> {
        let Report { member, acks, claims, beat, renew, watch } = *report;
        let mut tx = self.write().await?;
        let tickets = acks.iter().map(|ack| ack.ticket).chain(claims.iter().map(|claim| claim.ticket));
        let mut tickets: Vec<_> = tickets.chain(renew.iter().copied()).collect();
        tickets.sort_by_key(|ticket| (ticket.run, ticket.range));
        tickets.dedup_by_key(|ticket| *ticket);
        let locked = tx.lock_ranges(&tickets, !claims.is_empty()).await?;
        let ids: Vec<_> = locked.iter().map(|(range, _)| range.ticket.run).chain(watch.iter().copied()).collect();
        let mut standing =
            Standing { runs: tx.runs_by_id(ids).await?.into_iter().map(Arc::new).collect(), ..Standing::default() };
        let (now, mut changed) = (tx.now().await?, Vec::new());
        for (mut range, extent) in locked {
            let (ticket, sent) = (range.ticket, range.state == RangeState::Sent);
            let Some(run) = standing.runs.iter().find(|run| run.id == ticket.run) else { continue };
            let mine = range.state == RangeState::Running && range.node.as_ref() == Some(&member.node);
            let claimed = claims
                .iter()
                .any(|claim| (claim.ticket, claim.run, &claim.digest) == (ticket, run.uuid, &range.digest));
            if let Some(ack) = acks.iter().find(|ack| ack.ticket == ticket && mine) {
                let event = range.end(&ack.ending, &run.job, now);
                range.rows = ack.rows.unwrap_or(range.rows);
                tx.note_range(&range, event, range.error.clone().or_else(|| Some(format!("{} rows", ack.rows?))));
                tx.wake(&[Topic::Ranges, Topic::Runs]);
            } else if mine && renew.contains(&ticket) {
                range.due = now + LEASE;
                standing.renewed.push(ticket);
            } else if !claimed
                || !(sent || mine)
                || (run.job.feed == crate::job::Feed::Push && ticket.range >= 0 && range.digest.is_none())
            {
                continue;
            } else if run.takes_work() && member.serves(&run.job) && member.lacks(&run.job).is_none() {
                (range.state, range.node, range.due) = (RangeState::Running, Some(member.node.clone()), now + LEASE);
                if sent {
                    tx.note_range(&range, "claimed", None);
                }
                standing.granted.push(Granted { run: run.clone(), range: range.clone(), extent });
            } else {
                range.end(&Ending::Returned(None), &run.job, now);
                tx.wake(&[Topic::Ranges]);
            }
            changed.push(range);
        }
        tx.save_ranges(&changed).await?;
        if beat {
            tx.beat(member).await?;
            let sql = "SELECT COUNT(*) FROM @ranges WHERE state = 'sent' AND node = ? AND due < ?";
            standing.overdue = tx.number(sql, args![&member.node, now + SENT_LEASE - OVERDUE]).await? > Some(0);
        }
        tx.commit().await.map(|()| standing)
    }
}
