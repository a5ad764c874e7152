//! Kafka's settings, its topics, and publishing.

mod check;
mod client;
mod message;
mod subscription;

pub(crate) use subscription::Receipt;

use crate::Parcel;
use client::Client;
use message::Message;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, ClientContext};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_config::Config;

const TIMEOUT: Duration = Duration::from_secs(3);
/// How long a client that fails is kept.
const PROBATION: Duration = Duration::from_secs(5);

const SHARED: [(&str, &str); 4] = [
    ("topic.metadata.refresh.interval.ms", "2000"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.nagle.disable", "true"),
    ("allow.auto.create.topics", "false"),
];
/// With idempotence on, messages that were acknowledged get lost after a topic is made anew.
const PRODUCER: [(&str, &str); 4] = [
    ("linger.ms", "0"),
    ("message.timeout.ms", "3000"),
    ("enable.idempotence", "false"),
    ("topic.metadata.propagation.max.ms", "2000"),
];

/// The key of a record that only shows the right to write.
const PROBE: &str = "stride check";

/// Keeps a client's last complaint, which says more than the timeout that follows it.
#[derive(Clone, Default)]
struct Complaint(Arc<Mutex<Option<String>>>);

impl ClientContext for Complaint {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(reason.into());
        }
    }
}

type Publisher = Arc<Client<FutureProducer<Complaint>>>;

pub struct Kafka {
    brokers: String,
    namespace: String,
    topic: Option<String>,
    group: Option<String>,
    partitions: u32,
    properties: Vec<(String, String)>,
    complaint: Complaint,
    producer: Mutex<Option<(Publisher, Instant)>>,
}

/// Words a refused setting without its value, which may be a secret.
fn refused(error: KafkaError) -> Error {
    let why = match error {
        KafkaError::ClientConfig(_, why, key, value) if value.len() > 3 => {
            format!("{key}: {}", why.replace(&value, "…"))
        }
        KafkaError::ClientConfig(_, why, key, _) => format!("{key}: {why}"),
        other => other.to_string(),
    };
    Error::usage(format!("Kafka's settings are refused: {why}"), "`properties` takes librdkafka's names and values")
}

fn uncreatable(topic: &str, code: RDKafkaErrorCode) -> Error {
    let message = format!("cannot create the Kafka topic {topic:?}: {code}");
    Kind::Unreachable.error(message).help("create it, or let this account do so")
}

impl Kafka {
    pub fn new(config: &Config) -> Result<Option<Arc<Self>>> {
        let Some(kafka) = &config.kafka else { return Ok(None) };
        let build = || {
            let properties = kafka.properties.iter().map(|(key, value)| Ok((key.clone(), value.expand()?)));
            let kafka = Self {
                brokers: stride_base::Setting::from(kafka.brokers.join(",")).expand()?,
                namespace: config.namespace.clone(),
                topic: kafka.topic.clone(),
                group: kafka.group.clone(),
                partitions: kafka.partitions.unwrap_or(32),
                properties: properties.collect::<Result<_>>()?,
                complaint: Complaint::default(),
                producer: Mutex::default(),
            };
            kafka.settings(&[]).create_native_config().map_err(refused)?;
            Ok(Some(Arc::new(kafka)))
        };
        build().map_err(|error| config.locate(error, &["kafka"]))
    }

    /// `topic` names the default pool's topic, and starts the others'.
    pub fn topic(&self, pool: &str) -> String {
        match &self.topic {
            Some(topic) if pool == "default" => topic.clone(),
            topic => format!("{}.{pool}", topic.as_ref().unwrap_or(&self.namespace)),
        }
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Users' properties come last, and so win.
    fn settings(&self, own: &[(&str, &str)]) -> ClientConfig {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", &self.brokers).set("client.id", "stride");
        let theirs = self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in SHARED.iter().chain(own).copied().chain(theirs) {
            settings.set(key, value);
        }
        settings
    }

    fn unreachable(&self, error: impl std::fmt::Display) -> Error {
        let why = self
            .complaint
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
            .unwrap_or_else(|| error.to_string());
        // librdkafka ends a complaint with timings, which would make each one look new.
        let why = why.split(" (after ").next().unwrap_or_default();
        Kind::Unreachable
            .error(format!("cannot reach Kafka at {}: {why}", self.brokers))
            .help("check `brokers`, and that it is up")
    }

    /// Words an error that comes of the account's rights, which no complaint of the client's explains.
    fn denial(&self, code: Option<RDKafkaErrorCode>, pool: &str) -> Option<Error> {
        let (what, name, rights) = match code? {
            RDKafkaErrorCode::TopicAuthorizationFailed => ("topic", self.topic(pool), "Write and Read"),
            RDKafkaErrorCode::GroupAuthorizationFailed => ("group", self.group(pool), "Read"),
            _ => return None,
        };
        let message = format!("Kafka's ACLs do not authorize the account to use the {what} {name:?}");
        Some(Kind::Unreachable.error(message).help(format!("grant it {rights} on that {what}")))
    }

    fn failure(&self, error: &KafkaError, pool: &str) -> Error {
        self.denial(error.rdkafka_error_code(), pool).unwrap_or_else(|| self.unreachable(error))
    }

    fn group(&self, pool: &str) -> String {
        match &self.group {
            Some(group) if pool == "default" => group.clone(),
            Some(group) => format!("{group}.{pool}"),
            None => self.topic(pool),
        }
    }

    fn producer(&self) -> Result<Publisher> {
        let mut kept = self.producer.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((producer, _)) = &*kept {
            return Ok(producer.clone());
        }
        let producer: FutureProducer<_> =
            self.settings(&PRODUCER).create_with_context(self.complaint.clone()).map_err(refused)?;
        Ok(kept.insert((Client::new(producer).into(), Instant::now())).0.clone())
    }

    fn admin(&self) -> Result<Client<AdminClient<Complaint>>> {
        self.settings(&[]).create_with_context(self.complaint.clone()).map(Client::new).map_err(refused)
    }

    /// How many partitions the pool's topic has: 0 if it does not exist.
    pub async fn partitions(&self, pool: &str) -> Result<usize> {
        let (producer, topic) = (self.producer()?, self.topic(pool));
        let asked = tokio::task::spawn_blocking(move || {
            let metadata = producer.client().fetch_metadata(Some(&topic), TIMEOUT)?;
            let found =
                metadata.topics().first().map(|topic| (topic.partitions().len(), topic.error().map(Into::into)));
            Ok::<_, KafkaError>(found.unwrap_or_default())
        });
        let (count, code) =
            asked.await.map_err(|error| Kind::Failed.error(error))?.map_err(|error| self.failure(&error, pool))?;
        if let Some(denial) = self.denial(code, pool) {
            return Err(denial);
        }
        self.complaint.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(count)
    }

    /// Creates the pool's topic, or adds the partitions that it lacks. Tells how many it has.
    pub(crate) async fn ensure_topic(&self, pool: &str) -> Result<usize> {
        let (found, topic) = (self.partitions(pool).await?, self.topic(pool));
        if found >= self.partitions as usize {
            return Ok(found);
        }
        let admin = self.admin()?;
        let options = AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT));
        let answers = if found == 0 {
            // A message is of no use once its lease is over.
            let new = NewTopic::new(&topic, self.partitions as i32, TopicReplication::Fixed(-1))
                .set("retention.ms", "3600000");
            admin.create_topics([&new], &options).await
        } else {
            admin.create_partitions([&NewPartitions::new(&topic, self.partitions as usize)], &options).await
        };
        match answers.map_err(|error| self.unreachable(error))?.pop() {
            Some(Err((_, code))) if found == 0 && code != RDKafkaErrorCode::TopicAlreadyExists => {
                Err(uncreatable(&topic, code))
            }
            Some(Err(_)) if found > 0 => Ok(found),
            _ => Ok(self.partitions as usize),
        }
    }

    pub async fn publish(&self, parcel: Parcel<'_>) -> Result<()> {
        // Another partition at each attempt, in case the last one's broker is down.
        let turn = parcel.ticket.attempt as usize % 64;
        let partition = parcel.consumer.and_then(|consumer| consumer.partitions.iter().cycle().nth(turn)).copied();
        // A compacted topic takes no record without a key, and keeps one for each.
        let (pool, key) = (&parcel.run.spec.placement.pool, format!("{}/{}", parcel.run.uuid, parcel.ticket.range));
        let (topic, message) = (self.topic(pool), Message::new(parcel));
        let payload = serde_json::to_vec(&message)?;
        let headers = OwnedHeaders::new().insert(Header { key: "job", value: Some(&message.job) });
        let record =
            FutureRecord { partition, ..FutureRecord::to(&topic).key(&key).payload(&payload).headers(headers) };
        let Err((error, _)) = self.producer()?.send(record, Duration::ZERO).await else { return Ok(()) };
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) {
            let message = format!("Kafka refuses a message of {} bytes", payload.len());
            return Err(Kind::Permanent.error(message).help("raise the topic's max.message.bytes to 1 MB"));
        }
        // A client that knew a topic before it was made anew may never learn of the new one.
        self.producer.lock().unwrap_or_else(PoisonError::into_inner).take_if(|(_, built)| built.elapsed() > PROBATION);
        Err(self.failure(&error, pool))
    }
}
