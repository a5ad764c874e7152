//! A consumer's membership of its Kafka group. It never stops polling, and replaces a client that has gone deaf.

use super::client::Client;
use super::{Complaint, Kafka, Message, refused};
use crate::inbox::{Delivery, Feed, Inbox, Reception};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, Message as _};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Error, Result};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval};

const CONSUMER: [(&str, &str); 8] = [
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "1000"),
    ("auto.offset.reset", "earliest"),
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.min.messages", "1000"),
    ("queued.max.messages.kbytes", "4096"),
    ("fetch.max.bytes", "4194304"),
];
/// The newer group protocol refuses these.
const CLASSIC: [(&str, &str); 3] = [
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "500"),
];

/// How long a client may go without joining its group, and how long a new one is given to prove itself.
const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
const PROBATION: Duration = Duration::from_secs(8);
const SILENCE: Duration = Duration::from_secs(3);

pub(super) struct Context {
    complaint: Complaint,
    partitions: watch::Sender<Option<Vec<i32>>>,
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        self.complaint.error(error, reason);
    }
}

impl ConsumerContext for Context {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.partitions.send_modify(|partitions| {
            let mut held: BTreeSet<_> = partitions.take().into_iter().flatten().collect();
            match rebalance {
                Rebalance::Assign(list) => held.extend(list.elements().iter().map(|element| element.partition())),
                Rebalance::Revoke(list) => {
                    list.elements().iter().for_each(|element| _ = held.remove(&element.partition()))
                }
                Rebalance::Error(_) => held.clear(),
            }
            *partitions = Some(held.into_iter().collect());
        });
    }
}

type Receipts = mpsc::UnboundedSender<(i32, i64)>;

/// Stores a message's offset when it is dropped.
pub(crate) struct Receipt(Receipts, i32, i64);

impl Drop for Receipt {
    fn drop(&mut self) {
        self.0.send((self.1, self.2)).ok();
    }
}

struct Subscription {
    kafka: Arc<Kafka>,
    pool: String,
    feed: Feed,
}

impl Kafka {
    pub fn subscribe(self: &Arc<Self>, pool: &str) -> Result<Inbox> {
        let (kafka, pool, client) = (self.clone(), pool.into(), self.client(pool)?);
        Ok(Inbox::fed_by(|feed| Subscription { kafka, pool, feed }.run(client)))
    }

    pub(super) fn client(&self, pool: &str) -> Result<Client<StreamConsumer<Context>>> {
        // The client refuses a limit on polling that is below its session's.
        let session = self.property("session.timeout.ms").and_then(|millis| millis.parse().ok()).unwrap_or(0);
        let (group, poll) = (self.group(pool), 10_000u64.max(session).to_string());
        let classic = CLASSIC.into_iter().filter(|_| self.property("group.protocol") != Some("consumer"));
        let own: Vec<_> = CONSUMER
            .into_iter()
            .chain(classic)
            .chain([("group.id", &*group), ("max.poll.interval.ms", &*poll)])
            .collect();
        let context = Context { complaint: self.complaint.clone(), partitions: watch::Sender::new(None) };
        self.settings(&own).create_with_context(context).map(Client::new).map_err(refused)
    }
}

impl Subscription {
    fn tell_partitions(&self, assigned: Option<Vec<i32>>) {
        let (has_joined, partitions) = (assigned.is_some(), assigned.unwrap_or_default());
        let is_listening = !partitions.is_empty();
        self.feed.reception.send_replace(Reception { has_joined, is_listening, partitions, deafness: None });
    }

    fn tell_deafness(&self, error: &Error) {
        let why = Some(error.to_string());
        if self.feed.reception.borrow().deafness != why {
            tracing::warn!("{error}");
            self.feed.reception.send_modify(|reception| reception.deafness = why);
        }
    }

    /// Fails, with the reason, if the client is of no more use.
    fn take(&self, received: KafkaResult<BorrowedMessage<'_>>, receipts: &Receipts) -> Result<(), String> {
        let record = match received {
            Ok(record) => record,
            Err(error @ KafkaError::MessageConsumptionFatal(_)) => return Err(error.to_string()),
            Err(error) => {
                tracing::debug!("Kafka: {error}");
                self.kafka.denial(error.rdkafka_error_code(), &self.pool).inspect(|denial| self.tell_deafness(denial));
                return Ok(());
            }
        };
        let receipt = Some(Receipt(receipts.clone(), record.partition(), record.offset()));
        if record.key() != Some(super::PROBE.as_bytes()) {
            let message = record.payload().and_then(Message::parse);
            let (claim, rows) = (message.as_ref().map(Message::claim), message.and_then(|message| message.rows));
            self.feed.deliveries.try_send(Delivery { claim, rows, _receipt: receipt }).ok();
        }
        Ok(())
    }

    async fn run(self, mut client: Client<StreamConsumer<Context>>) {
        loop {
            tokio::select! {
                () = self.feed.stop.cancelled() => {}
                why = self.listen(&client) => tracing::warn!("building a new Kafka client: {why}"),
            }
            self.feed.reception.send_replace(Reception::default());
            client.close().await;
            client = loop {
                if self.feed.stop.is_cancelled() {
                    return;
                }
                match self.kafka.client(&self.pool) {
                    Ok(client) => break client,
                    Err(error) => tracing::error!("{error}"),
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            };
        }
    }

    /// Returns, with the reason, when the client is of no more use.
    async fn listen(&self, client: &StreamConsumer<Context>) -> String {
        // Whoever comes first makes the topic, so that consumers are ready before any producer is.
        if let Err(error) = self.kafka.ensure_topic(&self.pool).await {
            self.tell_deafness(&error);
        }
        let topic = self.kafka.topic(&self.pool);
        if let Err(error) = client.subscribe(&[&topic]) {
            return error.to_string();
        }
        let (receipts, mut settled) = mpsc::unbounded_channel();
        let heard = watch::Sender::new(Instant::now() + PROBATION);
        let receive = async {
            let mut assigned = client.context().partitions.subscribe();
            loop {
                tokio::select! {
                    received = client.recv() => {
                        if received.is_ok() {
                            heard.send_replace(Instant::now());
                        }
                        if let Err(why) = self.take(received, &receipts) {
                            return why;
                        }
                    }
                    // This fails, as it should, for a partition that has moved to another consumer.
                    Some((partition, offset)) = settled.recv() => drop(client.store_offset(&topic, partition, offset)),
                    Ok(()) = assigned.changed() => self.tell_partitions(assigned.borrow_and_update().clone()),
                }
            }
        };
        let watch = async {
            let (mut ticks, mut had_partitions) = (interval(Duration::from_secs(1)), Instant::now());
            loop {
                let suspected =
                    tokio::select! { () = self.feed.hints.is_deaf.notified() => true, _ = ticks.tick() => false };
                if self.feed.reception.borrow().is_listening {
                    had_partitions = Instant::now();
                }
                let deaf = || suspected && heard.borrow().elapsed() > SILENCE;
                // A broker that is down is no fault of the client's, which will find it again by itself.
                if (deaf() || had_partitions.elapsed() > JOIN_TIMEOUT)
                    && self.kafka.partitions(&self.pool).await.is_ok()
                {
                    if deaf() {
                        return "messages that were sent to this consumer do not arrive".to_owned();
                    } else if had_partitions.elapsed() > JOIN_TIMEOUT {
                        let crowded =
                            "are there more consumers than [kafka] `partitions`, or another cluster's in its group?";
                        return format!(
                            "it has no partition; {}",
                            self.feed.reception.borrow().deafness.as_deref().unwrap_or(crowded)
                        );
                    }
                }
            }
        };
        tokio::select! { why = receive => why, why = watch => why }
    }
}
