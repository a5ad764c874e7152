//! A consumer's membership of its Kafka group. It never stops polling, and replaces a client that has gone deaf.

use super::client::Client;
use super::{Complaint, Kafka, Message, refused};
use crate::inbox::{Delivery, Feed, Inbox, Reception};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientContext, Message as _};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use stride_base::Result;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval};

const CONSUMER: [(&str, &str); 9] = [
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "1000"),
    ("auto.offset.reset", "earliest"),
    ("max.poll.interval.ms", "10000"),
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

struct Context {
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

/// Stores a message's offset when it is dropped.
pub(crate) struct Receipt(mpsc::UnboundedSender<(i32, i64)>, i32, i64);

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

    fn client(&self, pool: &str) -> Result<Client<StreamConsumer<Context>>> {
        let group = match &self.group {
            Some(group) if pool == "default" => group.clone(),
            Some(group) => format!("{group}.{pool}"),
            None => self.topic(pool),
        };
        let classic = CLASSIC.into_iter().filter(|_| self.property("group.protocol") != Some("consumer"));
        let own: Vec<_> = CONSUMER.into_iter().chain(classic).chain([("group.id", group.as_str())]).collect();
        let context = Context { complaint: self.complaint.clone(), partitions: watch::Sender::new(None) };
        self.settings(&own).create_with_context(context).map(Client::new).map_err(refused)
    }
}

impl Subscription {
    fn tell_partitions(&self, assigned: Option<Vec<i32>>) {
        let (has_joined, partitions) = (assigned.is_some(), assigned.unwrap_or_default());
        self.feed.reception.send_replace(Reception { has_joined, is_listening: !partitions.is_empty(), partitions });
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
            tracing::warn!("{error}");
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
                                   received = client.recv() => match received {
                                       Ok(record) => {
                                           heard.send_replace(Instant::now());
                                           let receipt = Some(Receipt(receipts.clone(), record.partition(), record.offset()));
                                           let message = record.payload().and_then(Message::parse);
                                           let (claim, rows) = (message.as_ref().map(Message::claim), message.and_then(|message| message.rows));
                self.feed.deliveries.try_send(Delivery { claim, rows, _receipt: receipt }).ok();
                                       }
                                       Err(error @ KafkaError::MessageConsumptionFatal(_)) => return error.to_string(),
                                       Err(error) => tracing::debug!("Kafka: {error}"),
                                   },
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
                        return "it has no partition; are there more consumers than [kafka] `partitions`?".to_owned();
                    }
                }
            }
        };
        tokio::select! { why = receive => why, why = watch => why }
    }
}
