//! Wake-ups. They only save waiting: every listener also polls.

use std::sync::Arc;
use std::time::Duration;
use strum::EnumCount;
use tokio::sync::watch;

/// How long a listener waits before it looks for itself.
pub const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumCount, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    /// A job's next time has changed.
    Schedule,
    /// A timer may be due sooner than any was.
    Timers,
    /// A run may be ready for its next step.
    Runs,
    /// A flow may be ready for its next jobs.
    Flows,
    /// A range may be ready to send, or a consumer ready for one.
    Ranges,
    /// A range waits in the store for its consumer.
    Sent,
    /// Consumers may have ranges to drop.
    Stop,
    /// A run has come to rest.
    Rest,
}

#[derive(Default)]
struct Channels {
    heard: [watch::Sender<()>; Topic::COUNT],
    /// Those of this process alone, for a relay to pass on.
    said: [watch::Sender<()>; Topic::COUNT],
}

#[derive(Clone, Default)]
pub struct Wake(Arc<Channels>);

pub struct Listener(watch::Receiver<()>);

impl Listener {
    /// Returns at a wake-up since the last return, or after `longest`.
    pub async fn wait(&mut self, longest: Duration) {
        tokio::time::timeout(longest, self.0.changed()).await.ok();
    }
}

impl Wake {
    pub fn send(&self, topics: &[Topic]) {
        for topic in topics {
            self.hear(*topic);
            self.0.said[*topic as usize].send_replace(());
        }
    }

    /// Wakes this process alone.
    pub fn hear(&self, topic: Topic) {
        self.0.heard[topic as usize].send_replace(());
    }

    pub fn listen(&self, topic: Topic) -> Listener {
        Listener(self.0.heard[topic as usize].subscribe())
    }

    pub fn listen_to_own(&self, topic: Topic) -> Listener {
        Listener(self.0.said[topic as usize].subscribe())
    }

    pub fn has_listener(&self, topic: Topic) -> bool {
        !self.0.heard[topic as usize].is_closed()
    }
}
