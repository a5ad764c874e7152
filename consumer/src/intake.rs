//! The consumer's bookkeeping: claims, renewals and acknowledgements. No user's code runs on its threads.

use crate::handler::Handlers;
use crate::metrics;
use crate::range::{Finish, Held, Pool, Work};
use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use stride_common::db::Rows;
use stride_common::member::{Member, Role};
use stride_common::node::Node;
use stride_common::queue::{Delivery, Inbox, Message};
use stride_common::range::{Ending, LEASE, Ticket};
use stride_common::run::{RunId, State};
use stride_common::service::{Readiness, Trouble};
use stride_common::store::{Ack, Granted, Report, Standing};
use stride_common::wake::{POLL, Topic};
use stride_common::{Kind, Result};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

const BEAT: Duration = Duration::from_secs(1);
/// How long after a report acknowledgements gather, unless a claim or a heartbeat takes them along.
const GATHER: Duration = Duration::from_millis(10);
const MOST_CLAIMS: usize = 500;
/// How long, past the grace period, the last acknowledgements may take.
const LAST_WORDS: Duration = Duration::from_secs(5);
/// A consumer that has joined its group but has no partition is spare, and counts as ready after this long.
const SPARE_AFTER: Duration = Duration::from_secs(10);

#[doc(hidden)]
pub struct Consumer {
    pub node: Arc<Node>,
    pub handlers: Handlers,
    pub address: Option<String>,
    pub ready: Readiness,
}

struct Intake {
    pool: Arc<Pool>,
    runtime: Handle,
    member: Member,
    held: HashMap<Ticket, Arc<Held>>,
    running: JoinSet<Finish>,
    tasks: HashMap<tokio::task::Id, Ticket>,
    /// Each run that this consumer has worked on, and the epoch of that work.
    works: HashMap<RunId, (i64, Arc<Work>)>,
    closing: JoinSet<()>,
    deliveries: Vec<Delivery>,
    acks: Vec<Ack>,
    leaving: bool,
}

impl Intake {
    fn receive(&mut self, delivery: Delivery) {
        match &delivery.message {
            None => metrics::DROPPED.with_label_values(&["unreadable"]).inc(),
            Some(_) => self.deliveries.push(delivery),
        }
    }

    fn finish(&mut self, ended: Result<(tokio::task::Id, Finish), tokio::task::JoinError>) {
        let (id, finish) = ended.unwrap_or_else(|error| {
            (error.id(), Finish { ending: Ending::Failed(Kind::Failed.error(error)), rows: None, refused: false })
        });
        let Some(ticket) = self.tasks.remove(&id) else { return };
        self.held.remove(&ticket);
        self.member.refused.extend(finish.refused.then_some(ticket.run));
        self.acks.push(Ack { ticket, ending: finish.ending, rows: finish.rows });
    }

    fn close(&mut self, run: RunId) {
        self.member.refused.remove(&run);
        if let Some((_, work)) = self.works.remove(&run) {
            let pool = self.pool.clone();
            self.closing.spawn_on(async move { work.close(&pool.handlers).await }, &self.runtime);
        }
    }

    fn start(&mut self, Granted { run, range, extent }: Granted, message: &Message, asked: Instant) {
        let ticket = range.ticket;
        let pushed = match message.rows.as_deref().map(Rows::from_typed_array).transpose() {
            Ok(pushed) => pushed.map(Arc::new),
            Err(error) => return self.acks.push(Ack { ticket, ending: Ending::Failed(error), rows: None }),
        };
        if self.works.get(&run.id).is_some_and(|(epoch, _)| *epoch != run.epoch) {
            self.close(run.id);
        }
        let work = self.works.entry(run.id).or_insert_with(|| (run.epoch, Arc::default())).1.clone();
        let (pool, abort, renewed) = (self.pool.clone(), CancellationToken::new(), asked.into_std().into());
        let held =
            Arc::new(Held { pool, work, run, range, extent, pushed, drain: abort.child_token(), abort, renewed });
        if self.leaving {
            held.drain.cancel();
        }
        self.held.insert(ticket, held.clone());
        self.tasks.insert(self.running.spawn_on(async move { held.run().await }, &self.runtime).id(), ticket);
    }

    /// Acts on what the store says of the ranges held and the runs known.
    fn review(&mut self, standing: &Standing, asked: Instant) {
        let current = |id: RunId| standing.runs.iter().find(|run| run.id == id);
        for (ticket, held) in &self.held {
            match current(ticket.run).filter(|run| run.epoch == held.run.epoch && standing.renewed.contains(ticket)) {
                None => held.abort.cancel(),
                Some(run) => {
                    *held.renewed.lock().unwrap_or_else(PoisonError::into_inner) = asked.into_std();
                    if !run.takes_work() || run.revision != held.run.revision {
                        held.drain.cancel();
                    }
                }
            }
        }
        let over = |(id, (epoch, _)): &(&RunId, &(i64, Arc<Work>))| {
            current(**id).is_none_or(|run| run.state != State::Running || run.epoch != *epoch)
                && !self.held.keys().any(|ticket| ticket.run == **id)
        };
        for id in self.works.iter().filter(over).map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close(id);
        }
        while self.closing.try_join_next().is_some() {}
    }

    /// Tells the store all that is new, in one transaction. Returns whether messages are overdue.
    async fn report(&mut self, beat: bool) -> Result<bool> {
        let claims: Vec<_> =
            self.deliveries.iter().flat_map(|delivery| &delivery.message).map(Message::claim).collect();
        let fresh: Vec<_> = claims.iter().filter(|claim| !self.held.contains_key(&claim.ticket)).cloned().collect();
        let renew: Vec<_> = self.held.keys().copied().filter(|_| beat).collect();
        let watch: Vec<_> = self.works.keys().copied().filter(|_| beat).collect();
        let (report, asked) = (
            Report { member: &self.member, acks: &self.acks, claims: &fresh, beat, renew: &renew, watch: &watch },
            Instant::now(),
        );
        let mut standing = self.pool.node.store.report(&report).await?;
        self.acks.clear();
        if beat {
            self.review(&standing, asked);
        }
        for (delivery, claim) in std::mem::take(&mut self.deliveries).into_iter().zip(claims) {
            let granted = standing
                .granted
                .iter()
                .position(|granted| (granted.range.ticket, &granted.range.digest) == (claim.ticket, &claim.digest));
            match granted.zip(delivery.message.as_ref()) {
                Some((at, message)) => self.start(standing.granted.swap_remove(at), message, asked),
                None => metrics::DROPPED.with_label_values(&["stale"]).inc(),
            }
        }
        Ok(standing.overdue)
    }

    async fn run(&mut self, inbox: &mut Inbox, ready: &Readiness, stop: CancellationToken) {
        let node = self.pool.node.clone();
        let (mut stops, mut trouble) = (node.wake.listen(Topic::Stop), Trouble::of("reporting to the store"));
        let (started, mut next_beat, mut grace_ends) = (Instant::now(), Instant::now(), None);
        let (mut told, mut acks_due) = (None, started);
        loop {
            tokio::select! {
                Some(delivery) = inbox.deliveries.recv(), if self.deliveries.len() < MOST_CLAIMS => self.receive(delivery),
                Some(ended) = self.running.join_next_with_id() => self.finish(ended),
                () = sleep_until(next_beat) => {}
                () = sleep_until(acks_due), if !self.acks.is_empty() => {}
                () = stops.wait(Duration::MAX), if !self.works.is_empty() => next_beat = Instant::now(),
                Ok(()) = inbox.partitions.changed() => {}
                () = stop.cancelled(), if !self.leaving => {
                    tracing::info!(ranges = self.held.len(), "stopping: finishing the pieces under way");
                    (self.leaving, grace_ends) = (true, Some(Instant::now() + node.config.consumer.grace.0));
                    self.held.values().for_each(|held| held.drain.cancel());
                }
            }
            while self.deliveries.len() < MOST_CLAIMS
                && let Ok(delivery) = inbox.deliveries.try_recv()
            {
                self.receive(delivery);
            }
            while let Some(ended) = self.running.try_join_next_with_id() {
                self.finish(ended);
            }
            let partitions = inbox.partitions.borrow().clone().filter(|_| !self.leaving);
            self.member.partitions = partitions.clone().unwrap_or_default();
            let changed = told.as_ref() != Some(&self.member);
            let beat = changed || Instant::now() >= next_beat;
            if beat || !self.deliveries.is_empty() || (!self.acks.is_empty() && Instant::now() >= acks_due) {
                let (member, due) = (self.member.clone(), Instant::now() + BEAT);
                match trouble.note(self.report(beat).await) {
                    Some(overdue) if beat => {
                        (told, next_beat) = (Some(member), due);
                        ready.set(
                            partitions
                                .is_some_and(|partitions| !partitions.is_empty() || started.elapsed() > SPARE_AFTER),
                        );
                        changed.then(|| node.wake.send(&[Topic::Ranges]));
                        overdue.then(|| inbox.suspect());
                    }
                    Some(_) => {}
                    None => {
                        // The range may be another consumer's by now.
                        let lapsed = |held: &&Arc<Held>| held.since_renewal().as_millis() > LEASE as u128;
                        self.held.values().filter(lapsed).for_each(|held| held.drain.cancel());
                        sleep(POLL).await;
                        next_beat = Instant::now();
                    }
                }
                acks_due = Instant::now() + GATHER;
            }
            let Some(grace_ends) = grace_ends else { continue };
            if (self.held.is_empty() && self.acks.is_empty()) || Instant::now() > grace_ends + LAST_WORDS {
                return;
            }
            if Instant::now() > grace_ends {
                self.held.values().for_each(|held| held.abort.cancel());
            }
        }
    }
}

impl Consumer {
    /// Works until `stop`. Then it finishes the pieces under way, hands back the rest, and leaves.
    pub async fn run(self, mut inbox: Inbox, stop: CancellationToken) -> Result<()> {
        metrics::init();
        let Self { node, handlers, address, ready } = self;
        let (config, threads) = (&node.config, node.config.consumer.threads);
        let usable =
            |name: &&String| config.source_address(name).inspect_err(|error| tracing::debug!("{error}")).is_ok();
        let member = Member {
            pool: config.consumer.pool.clone(),
            threads: threads as i64,
            handlers: handlers.0.keys().cloned().collect(),
            sources: config.sources.keys().filter(usable).cloned().collect(),
            allow_commands: config.allows_commands(),
            embedded: inbox.is_embedded(),
            ..node.member(Role::Consumer, address)
        };
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(threads);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(workers)
            .max_blocking_threads(512 + 2 * threads)
            .thread_name("stride-pool")
            .enable_all();
        let runtime = Background(Some(runtime.build().map_err(|error| Kind::Failed.error(error))?));
        tracing::info!(node = member.node, pool = member.pool, threads, "consuming");
        let mut intake = Intake {
            pool: Arc::new(Pool { node: node.clone(), handlers, threads: Semaphore::new(threads) }),
            runtime: runtime.0.as_ref().map_or_else(Handle::current, |runtime| runtime.handle().clone()),
            member,
            held: HashMap::new(),
            running: JoinSet::new(),
            tasks: HashMap::new(),
            works: HashMap::new(),
            closing: JoinSet::new(),
            deliveries: Vec::new(),
            acks: Vec::new(),
            leaving: false,
        };
        intake.run(&mut inbox, &ready, stop).await;
        intake.works.keys().copied().collect::<Vec<_>>().into_iter().for_each(|run| intake.close(run));
        let listeners = async { while intake.closing.join_next().await.is_some() {} };
        timeout(LAST_WORDS, async {
            tokio::join!(listeners, node.store.leave(&node.id, Role::Consumer), inbox.close())
        })
        .await
        .ok();
        tracing::info!("stopped");
        Ok(())
    }
}

/// The pool's runtime, which does not wait for a handler that is stuck when it is dropped.
struct Background(Option<tokio::runtime::Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
