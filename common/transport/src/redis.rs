//! Redis: the leader's lock, and the channels for wake-ups.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use redis::aio::MultiplexedConnection;
use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{Client, Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo, RedisResult, TlsMode};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use stride_base::time::Period;
use stride_base::{Error, Kind, Result};
use stride_base::{Setting, parse_url};
use stride_config::RedisConfig;

/// Takes the lock if it is free, and renews it if it is ours.
const HOLD: &str = "if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return 1 end
    if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
    return 0";
const RELEASE: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";

pub struct Redis {
    server: ConnectionInfo,
    /// The sentinels, and the master's name.
    sentinels: Option<(Vec<ConnectionInfo>, String)>,
    tls: bool,
    place: String,
    namespace: String,
    timeout: Duration,
    connection: Mutex<Option<MultiplexedConnection>>,
}

fn read_url(setting: &Setting, scheme: &str) -> Result<(url::Url, ConnectionInfo)> {
    let text = setting.expand()?;
    let url = parse_url(&if text.contains("://") { text } else { format!("{scheme}://{text}") })?;
    let wrong =
        |_| Error::usage("cannot read the URL", "write redis://host:6379, or rediss://:password@host:6379 for TLS");
    Ok((url.clone(), url.into_connection_info().map_err(wrong)?))
}

impl Redis {
    pub fn new(config: &RedisConfig, namespace: &str) -> Result<Self> {
        // The provider that signs requests to S3 too.
        #[allow(deprecated)]
        rustls::crypto::ring::default_provider().install_default().ok();
        let (url, server) =
            read_url(config.url.as_ref().ok_or_else(|| Kind::Usage.error("there is no `url`"))?, "redis")?;
        let sentinels = config.sentinels.iter().map(|sentinel| Ok(read_url(sentinel, url.scheme())?.1));
        let sentinels = Some(sentinels.collect::<Result<Vec<_>>>()?).filter(|sentinels| !sentinels.is_empty());
        let host = url.host_str().unwrap_or_default().to_owned();
        Ok(Self {
            place: if sentinels.is_some() { format!("the master {host:?}") } else { server.addr().to_string() },
            server,
            sentinels: sentinels.map(|sentinels| (sentinels, host)),
            tls: url.scheme() == "rediss",
            namespace: namespace.into(),
            timeout: config.timeout.0,
            connection: Mutex::default(),
        })
    }

    async fn client(&self) -> RedisResult<Client> {
        let Some((sentinels, master)) = &self.sentinels else { return Client::open(self.server.clone()) };
        let mut node =
            SentinelNodeConnectionInfo::default().set_redis_connection_info(self.server.redis_settings().clone());
        if self.tls {
            node = node.set_tls_mode(TlsMode::Secure);
        }
        // In a new order each time, so that one silent sentinel does not use up every try.
        let mut sentinels = sentinels.clone();
        fastrand::shuffle(&mut sentinels);
        Sentinel::build(sentinels)?.async_master_for(master, Some(&node)).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = RedisResult<T>>) -> Result<T> {
        let why = match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {}", Period(self.timeout)),
        };
        Err(Kind::Unreachable.error(format!("cannot reach Redis at {}: {why}", self.place)).help(
            match self.sentinels {
                Some(_) => "check its URL and the sentinels, that it is up, and that the account may run ROLE",
                None => "check its URL, and that it is up",
            },
        ))
    }

    /// A connection that failed is not used again, so the next call finds the current master.
    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let keep = |connection| *self.connection.lock().unwrap_or_else(PoisonError::into_inner) = connection;
        let kept = self.connection.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let answer = self.in_time(async {
            let mut connection = match kept {
                Some(connection) => connection,
                None => self.client().await?.get_multiplexed_async_connection().await?,
            };
            keep(Some(connection.clone()));
            command.query_async(&mut connection).await
        });
        answer.await.inspect_err(|_| keep(None))
    }

    fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.namespace)
    }

    pub async fn ping(&self) -> Result<()> {
        self.ask(&redis::cmd("PING")).await
    }

    /// Tries each command that Stride uses, on a key and a channel of its own.
    pub async fn check(&self, node: &str) -> Result<()> {
        let (key, db) = (self.key(&format!("check:{node}")), self.server.redis_settings().db());
        let tried = async {
            if db != 0 {
                self.ask::<()>(redis::cmd("SELECT").arg(db)).await?;
            }
            for script in [HOLD, HOLD, RELEASE] {
                self.ask::<()>(redis::cmd("EVAL").arg(script).arg(1).arg(&key).arg(node).arg(5_000)).await?;
            }
            self.release_lock(node).await?;
            self.publish("check", "").await?;
            self.subscribe("check").await.map(drop)
        };
        self.ping().await?;
        let help = "Stride needs one Redis, not a Cluster, and the rights that the manual's page on security lists";
        let is_cluster = self
            .ask::<String>(redis::cmd("INFO").arg("cluster"))
            .await
            .is_ok_and(|info| info.contains("cluster_enabled:1"));
        if is_cluster {
            return Err(Error::usage(format!("Redis at {} is a Cluster", self.place), help));
        }
        tried.await.map_err(|error| error.help(help))
    }

    /// Whether `node` has the leader's lock for another `ttl`.
    pub async fn hold_lock(&self, node: &str, ttl: Period) -> Result<bool> {
        self.ask(redis::cmd("EVAL").arg(HOLD).arg(1).arg(self.key("leader")).arg(node).arg(ttl.millis())).await
    }

    pub async fn release_lock(&self, node: &str) -> Result<()> {
        self.ask(redis::cmd("EVAL").arg(RELEASE).arg(1).arg(self.key("leader")).arg(node)).await
    }

    pub async fn publish(&self, channel: &str, text: &str) -> Result<()> {
        self.ask(redis::cmd("PUBLISH").arg(self.key(channel)).arg(text)).await
    }

    pub async fn subscribe(&self, channel: &str) -> Result<BoxStream<'static, String>> {
        self.in_time(async {
            let mut subscriber = self.client().await?.get_async_pubsub().await?;
            subscriber.subscribe(self.key(channel)).await?;
            Ok(subscriber.into_on_message().map(|message| message.get_payload().unwrap_or_default()).boxed())
        })
        .await
    }
}
