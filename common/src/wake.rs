//! Wake-ups, inside the process and through Redis. They only save waiting: every listener also polls.

use crate::redis::Redis;
use futures_util::StreamExt;
use std::sync::Arc;
use std::time::Duration;
use strum::IntoEnumIterator;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long a listener waits before it looks for itself.
pub const POLL: Duration = Duration::from_millis(250);
/// A subscription that has been silent this long may be dead, and is made anew.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    /// A job's next time has changed.
    Schedule,
    /// A run may be ready for its next step.
    Runs,
    /// A range may be ready to send, or a consumer ready for one.
    Ranges,
    /// Consumers may have ranges to drop.
    Stop,
    /// A run has come to rest.
    Rest,
}

#[derive(Default)]
struct Channels {
    heard: [watch::Sender<()>; 5],
    said: [watch::Sender<()>; 5],
}

#[derive(Clone, Default)]
pub struct Wake {
    channels: Arc<Channels>,
    _relays: Arc<Vec<AbortOnDropHandle<()>>>,
}

pub struct Listener(watch::Receiver<()>);

impl Listener {
    /// Returns at a wake-up since the last return, or after `longest`.
    pub async fn wait(&mut self, longest: Duration) {
        tokio::time::timeout(longest, self.0.changed()).await.ok();
    }
}

impl Wake {
    pub fn new(redis: Option<Arc<Redis>>, node: &str) -> Self {
        let channels = Arc::new(Channels::default());
        let mut relays = Vec::new();
        if let Some(redis) = redis {
            for topic in Topic::iter() {
                let (mut said, redis, node) =
                    (channels.said[topic as usize].subscribe(), redis.clone(), node.to_owned());
                relays.push(tokio::spawn(async move {
                    while said.changed().await.is_ok() {
                        if redis.publish(&topic.to_string(), &node).await.is_err() {
                            tokio::time::sleep(POLL).await;
                        }
                    }
                }));
            }
            relays.extend(
                Topic::iter().map(|topic| tokio::spawn(hear(redis.clone(), channels.clone(), topic, node.into()))),
            );
        }
        Self { channels, _relays: Arc::new(relays.into_iter().map(AbortOnDropHandle::new).collect()) }
    }

    pub fn send(&self, topics: &[Topic]) {
        for topic in topics {
            self.channels.heard[*topic as usize].send_replace(());
            self.channels.said[*topic as usize].send_replace(());
        }
    }

    pub fn listen(&self, topic: Topic) -> Listener {
        Listener(self.channels.heard[topic as usize].subscribe())
    }
}

/// Relays other processes' wake-ups, while this one has a listener for them.
async fn hear(redis: Arc<Redis>, channels: Arc<Channels>, topic: Topic, node: String) {
    let heard = &channels.heard[topic as usize];
    loop {
        if !heard.is_closed()
            && let Ok(mut senders) = redis.subscribe(&topic.to_string()).await
        {
            while let Ok(Some(sender)) = tokio::time::timeout(QUIET, senders.next()).await {
                if sender != node && heard.send(()).is_err() {
                    break;
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
