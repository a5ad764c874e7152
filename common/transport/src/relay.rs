//! Carries wake-ups between processes, through Redis.

use crate::Redis;
use futures_util::StreamExt;
use std::sync::Arc;
use std::time::Duration;
use stride_store::{Listener, POLL, Topic, Wake};
use strum::IntoEnumIterator;
use tokio::task::JoinSet;

/// A subscription that has been silent this long may be dead, and is made anew.
const QUIET: Duration = Duration::from_secs(60);

/// Works until it is dropped.
pub struct Relay {
    _tasks: JoinSet<()>,
}

impl Relay {
    pub fn start(redis: &Arc<Redis>, wake: &Wake, node: &str) -> Self {
        let mut tasks = JoinSet::new();
        for topic in Topic::iter() {
            tasks.spawn(tell(redis.clone(), wake.listen_to_own(topic), topic, node.into()));
            tasks.spawn(hear(redis.clone(), wake.clone(), topic, node.into()));
        }
        Self { _tasks: tasks }
    }
}

async fn tell(redis: Arc<Redis>, mut said: Listener, topic: Topic, node: String) {
    loop {
        said.wait(Duration::MAX).await;
        if redis.publish(&topic.to_string(), &node).await.is_err() {
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Relays other processes' wake-ups, while this one has a listener for them.
async fn hear(redis: Arc<Redis>, wake: Wake, topic: Topic, node: String) {
    loop {
        if wake.has_listener(topic)
            && let Ok(mut senders) = redis.subscribe(&topic.to_string()).await
        {
            while wake.has_listener(topic)
                && let Ok(Some(sender)) = tokio::time::timeout(QUIET, senders.next()).await
            {
                if sender != node {
                    wake.hear(topic);
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
