//! How many ranges a consumer asks to have in hand. With brief ones, the usual few would be done long before the next came.

use std::time::Duration;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_millis(500);
/// So many ranges finished in a window earn so many more in hand. There are few steps, as each change costs a heartbeat.
const STEPS: [(i64, i64); 2] = [(200, 384), (75, 128)];

pub struct Appetite {
    threads: i64,
    since: Instant,
    finished: i64,
    more: i64,
}

impl Appetite {
    pub fn new(threads: i64) -> Self {
        Self { threads, since: Instant::now(), finished: 0, more: 0 }
    }

    pub fn note_finish(&mut self) {
        self.finished += 1;
    }

    pub fn current(&mut self) -> i64 {
        // Threads that finish together each need their next ranges in hand, or they would wait for the leader.
        let steps = STEPS.into_iter().chain([(self.threads, 2 * self.threads)]);
        let earned = steps.filter(|(least, _)| self.finished >= *least).map(|(_, more)| more).max().unwrap_or(0);
        self.more = self.more.max(earned);
        if self.since.elapsed() >= WINDOW {
            *self = Self { more: earned, ..Self::new(self.threads) };
        }
        self.more
    }
}
