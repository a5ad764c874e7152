//! A consumer's threads, and who is waiting for one. First come, first served, a piece at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

/// Threads that have all been taken for this long are not about to come free.
const JAMMED_AFTER: Duration = Duration::from_secs(2);

pub struct Threads {
    free: Semaphore,
    last_turn: Mutex<Instant>,
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self { free: Semaphore::new(count), last_turn: Instant::now().into() }
    }

    pub async fn take(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        let thread = self.free.acquire().await;
        *self.last_turn.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        thread
    }

    pub fn are_jammed(&self) -> bool {
        self.free.available_permits() == 0
            && self.last_turn.lock().unwrap_or_else(PoisonError::into_inner).elapsed() > JAMMED_AFTER
    }
}

/// How many pieces are at some stage, and when the last left it.
#[derive(Default)]
pub struct Stage(Mutex<(usize, Option<Instant>)>);

/// Counts a piece for as long as it lives.
pub struct AtStage<'a>(&'a Stage);

impl Stage {
    fn state(&self) -> MutexGuard<'_, (usize, Option<Instant>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enter(&self) -> AtStage<'_> {
        self.state().0 += 1;
        AtStage(self)
    }

    pub fn has_any(&self) -> bool {
        self.state().0 > 0
    }

    pub fn has_been_empty_for(&self, length: Duration) -> bool {
        let (count, left_at) = *self.state();
        count == 0 && left_at.is_none_or(|at| at.elapsed() > length)
    }
}

impl Drop for AtStage<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        *state = (state.0 - 1, Some(Instant::now()));
    }
}
