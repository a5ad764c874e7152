//! The consumer's bookkeeping: claims, renewals and acknowledgements. No user's code runs on its threads.

use crate::appetite::Appetite;
use crate::health::Health;
use crate::metrics;
use crate::range::{Finish, HeldRange};
use crate::workshop::{Ground, RunWork, Workshop};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_db::Rows;
use stride_model::member::{Member, Role};
use stride_model::range::{Ending, Ticket};
use stride_model::run::{RunId, State};
use stride_process::FailureLog;
use stride_process::server::Readiness;
use stride_store::{Ack, Claim, Granted, POLL, Reply, Report, Topic};
use stride_transport::{Delivery, Inbox};
use tokio::runtime::Handle;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

const BEAT: Duration = Duration::from_secs(1);
/// How long after a report acknowledgements gather, unless a claim or a heartbeat takes them along.
const GATHER: Duration = Duration::from_millis(10);
const WARN_EVERY: Duration = Duration::from_secs(60);
const MOST_CLAIMS: usize = 500;
/// How long, past the grace period, the last acknowledgements may take.
const LAST_WORDS: Duration = Duration::from_secs(5);
/// A consumer that has joined its group but has no partition is spare, and counts as ready after this long.
const SPARE_AFTER: Duration = Duration::from_secs(10);

pub struct Intake {
    workshop: Arc<Workshop>,
    pool: Handle,
    inbox: Inbox,
    ready: Readiness,
    started: Instant,

    member: Member,
    /// The member as the store last heard of it.
    told: Option<Member>,
    next_beat: Instant,
    acks_due: Instant,
    deliveries: Vec<Delivery>,
    acks: Vec<Ack>,
    health: Health,
    appetite: Appetite,
    /// When a message of another cluster was last logged.
    warned_at: Option<Instant>,

    held: HashMap<Ticket, Arc<HeldRange>>,
    running: JoinSet<Finish>,
    tasks: HashMap<tokio::task::Id, Ticket>,
    /// Each run that this consumer has worked on, and the epoch of that work.
    works: HashMap<RunId, (i64, Arc<RunWork>)>,
    closing: JoinSet<()>,
    /// Set once it has been told to stop.
    grace_ends: Option<Instant>,
}

impl Intake {
    pub fn new(workshop: Arc<Workshop>, pool: Handle, member: Member, inbox: Inbox, ready: Readiness) -> Self {
        let (now, appetite) = (Instant::now(), Appetite::new(member.threads));
        Self {
            workshop,
            pool,
            inbox,
            ready,
            started: now,
            member,
            told: None,
            next_beat: now,
            acks_due: now,
            deliveries: Vec::new(),
            acks: Vec::new(),
            health: Health::default(),
            appetite,
            warned_at: None,
            held: HashMap::new(),
            running: JoinSet::new(),
            tasks: HashMap::new(),
            works: HashMap::new(),
            closing: JoinSet::new(),
            grace_ends: None,
        }
    }

    fn receive(&mut self, delivery: Delivery) {
        match &delivery.claim {
            None => metrics::DROPPED.with_label_values(&["unreadable"]).inc(),
            Some(_) => self.deliveries.push(delivery),
        }
    }

    fn finish(&mut self, ended: Result<(tokio::task::Id, Finish), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Some((ticket, held)) = self.tasks.remove(&id).and_then(|ticket| self.held.remove_entry(&ticket)) else {
            return;
        };
        let Finish { ack, refusal, trouble } = match ended {
            Ok((_, finish)) => finish,
            Err(error) => {
                Finish { ack: Ack::of(ticket, Ending::Failed(Kind::Failed.error(error))), refusal: None, trouble: None }
            }
        };
        match trouble {
            Some(error) => self.health.note_failure(&held.run.name, Ground::of(&held.range), error),
            None if held.has_succeeded() => self.health.note_success(&held.run.name, Ground::of(&held.range)),
            None => {}
        }
        self.member.refused.extend(refusal.map(|why| (ticket.run, why)));
        if matches!(ack.ending, Ending::Done) {
            self.appetite.note_finish();
        }
        self.acks.push(ack);
        self.inbox.expect_more();
    }

    /// Takes in all else that is there already, so that one report serves for it all.
    fn gather(&mut self) {
        while self.deliveries.len() < MOST_CLAIMS
            && let Ok(delivery) = self.inbox.deliveries.try_recv()
        {
            self.receive(delivery);
        }
        while let Some(ended) = self.running.try_join_next_with_id() {
            self.finish(ended);
        }
        while self.closing.try_join_next().is_some() {}
        self.update_member();
    }

    fn update_member(&mut self) {
        for held in self.held.values() {
            if held.has_succeeded() && self.member.failing.contains_key(&held.run.name) {
                self.health.note_success(&held.run.name, Ground::of(&held.range));
            }
        }
        let is_leaving = self.grace_ends.is_some();
        let reception = if is_leaving { Default::default() } else { self.inbox.reception.borrow().clone() };
        self.member.is_listening = reception.is_listening;
        self.member.partitions = reception.partitions;
        self.member.deafness = reception.deafness;
        self.member.failing = self.health.failing();
        self.member.is_jammed = self.workshop.threads.are_jammed();
        self.member.appetite = self.appetite.current();
    }

    fn close(&mut self, run: RunId) {
        self.member.refused.remove(&run);
        if let Some((_, work)) = self.works.remove(&run) {
            let workshop = self.workshop.clone();
            self.closing.spawn_on(async move { work.close(&workshop.handlers).await }, &self.pool);
        }
    }

    fn start(&mut self, granted: Granted, delivery: &Delivery, asked: Instant) {
        let (ticket, epoch) = (granted.range.ticket, granted.run.epoch);
        let pushed = match delivery.rows.as_deref().map(Rows::from_typed_array).transpose() {
            Ok(pushed) => pushed,
            Err(error) => return self.acks.push(Ack::of(ticket, Ending::Failed(error))),
        };
        if self.works.get(&ticket.run).is_some_and(|(known, _)| *known != epoch) {
            self.close(ticket.run);
        }
        let work = self.works.entry(ticket.run).or_insert_with(|| (epoch, Arc::default())).1.clone();
        let held = Arc::new(HeldRange::new(self.workshop.clone(), work, granted, pushed, asked.into_std()));
        if self.grace_ends.is_some() {
            held.drain.cancel();
        }
        self.held.insert(ticket, held.clone());
        self.tasks.insert(self.running.spawn_on(async move { held.run().await }, &self.pool).id(), ticket);
    }

    /// Acts on what the store says of the ranges held and the runs known.
    fn review(&mut self, reply: &Reply, asked: Instant) {
        for (ticket, held) in &self.held {
            let run = reply.runs.get(&ticket.run);
            let Some(run) = run.filter(|run| run.epoch == held.run.epoch && reply.renewed.contains(ticket)) else {
                held.abort.cancel();
                continue;
            };
            held.note_renewal(asked.into_std());
            let is_better_elsewhere = self.member.is_jammed && held.is_crowded_out() && reply.movable.contains(&run.id);
            let takes_work = run.takes_work_on(held.range.source.as_deref());
            if !takes_work || run.revision != held.run.revision || is_better_elsewhere {
                held.drain.cancel();
            }
        }
        let goes_on = |id: &RunId, epoch: i64| {
            reply.runs.get(id).is_some_and(|run| run.state == State::Running && run.epoch == epoch)
        };
        let is_held = |id: &RunId| self.held.keys().any(|ticket| ticket.run == *id);
        let over: Vec<_> = self
            .works
            .iter()
            .filter(|(id, (epoch, _))| !goes_on(id, *epoch) && !is_held(id))
            .map(|(id, _)| *id)
            .collect();
        over.into_iter().for_each(|id| self.close(id));
    }

    fn start_granted(&mut self, mut granted: Vec<Granted>, asked: Instant) {
        for delivery in std::mem::take(&mut self.deliveries) {
            let is_its = |granted: &Granted| {
                delivery
                    .claim
                    .as_ref()
                    .is_some_and(|claim| (claim.ticket, &claim.digest) == (granted.range.ticket, &granted.range.digest))
            };
            match granted.iter().position(is_its) {
                Some(at) => self.start(granted.swap_remove(at), &delivery, asked),
                None => metrics::DROPPED.with_label_values(&["stale"]).inc(),
            }
        }
    }

    fn after_beat(&mut self, member: Member, has_overdue: bool, asked: Instant) {
        let is_spare = self.grace_ends.is_none()
            && self.inbox.reception.borrow().has_joined
            && self.started.elapsed() > SPARE_AFTER;
        self.ready.set(member.is_listening || is_spare);
        if self.told.as_ref() != Some(&member) {
            self.workshop.node.store.wake.send(&[Topic::Ranges]);
        }
        if has_overdue {
            self.inbox.suspect();
        }
        (self.told, self.next_beat) = (Some(member), asked + BEAT);
    }

    /// Tells the store all that is new, in one transaction. A `beat` also renews every lease.
    async fn report(&mut self, beat: bool) -> Result<()> {
        let claims = self.deliveries.iter().flat_map(|delivery| &delivery.claim);
        let claims: Vec<_> = claims.filter(|claim| !self.held.contains_key(&claim.ticket)).cloned().collect();
        let (mut renew, mut watch) = (Vec::new(), Vec::new());
        if beat {
            renew = self.held.values().map(|held| held.renewal()).collect();
            watch = self.works.keys().copied().collect();
        }
        let (member, asked) = (self.member.clone(), Instant::now());
        let report = Report { member: &member, acks: &self.acks, claims: &claims, beat, renew: &renew, watch: &watch };
        let reply = self.workshop.node.store.report(&report).await?;
        self.acks.clear();
        let is_foreign = |claim: &Claim| reply.runs.get(&claim.ticket.run).is_none_or(|run| run.uuid != claim.run);
        if claims.iter().any(is_foreign) && self.warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            tracing::warn!(
                "a message is for a run that the store lacks; does another cluster share this Kafka and namespace?"
            );
            self.warned_at = Some(Instant::now());
        }
        if beat {
            self.review(&reply, asked);
            self.after_beat(member, reply.has_overdue, asked);
        }
        self.start_granted(reply.granted, asked);
        Ok(())
    }

    async fn report_if_due(&mut self, log: &mut FailureLog) {
        let beat = self.told.as_ref() != Some(&self.member) || Instant::now() >= self.next_beat;
        let has_news = !self.deliveries.is_empty() || (!self.acks.is_empty() && Instant::now() >= self.acks_due);
        if !beat && !has_news {
            return;
        }
        if log.note(self.report(beat).await).is_none() {
            // Such a range may be another consumer's by now.
            self.held.values().filter(|held| held.has_lapsed()).for_each(|held| held.drain.cancel());
            sleep(POLL).await;
            self.next_beat = Instant::now();
        }
        self.acks_due = Instant::now() + GATHER;
    }

    fn begin_leaving(&mut self) {
        tracing::info!(ranges = self.held.len(), "stopping: finishing the pieces under way");
        self.grace_ends = Some(Instant::now() + self.workshop.node.config.consumer.grace.0);
        self.held.values().for_each(|held| held.drain.cancel());
    }

    /// Drops the pieces that outlast the grace period.
    fn may_leave(&self) -> bool {
        let Some(grace_ends) = self.grace_ends else { return false };
        if Instant::now() > grace_ends {
            self.held.values().for_each(|held| held.abort.cancel());
        }
        (self.held.is_empty() && self.acks.is_empty()) || Instant::now() > grace_ends + LAST_WORDS
    }

    async fn leave(mut self) {
        self.works.keys().copied().collect::<Vec<_>>().into_iter().for_each(|run| self.close(run));
        let left = self.workshop.node.store.leave(&self.member.node, Role::Consumer);
        let listeners = async { while self.closing.join_next().await.is_some() {} };
        // Its lease ends by itself.
        timeout(LAST_WORDS, async { tokio::join!(listeners, left, self.inbox.close()) }).await.ok();
    }

    pub async fn run(mut self, stop: CancellationToken) {
        let mut stops = self.workshop.node.store.wake.listen(Topic::Stop);
        let mut log = FailureLog::of("reporting to the store");
        while !self.may_leave() {
            tokio::select! {
                Some(delivery) = self.inbox.deliveries.recv(), if self.deliveries.len() < MOST_CLAIMS => self.receive(delivery),
                Some(ended) = self.running.join_next_with_id() => self.finish(ended),
                () = sleep_until(self.next_beat) => {}
                () = sleep_until(self.acks_due), if !self.acks.is_empty() => {}
                () = stops.wait(Duration::MAX), if !self.works.is_empty() => self.next_beat = Instant::now(),
                Ok(()) = self.inbox.reception.changed() => {}
                () = stop.cancelled(), if self.grace_ends.is_none() => self.begin_leaving(),
            }
            self.gather();
            self.report_if_due(&mut log).await;
        }
        self.leave().await;
    }
}
