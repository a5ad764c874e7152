//! `max_rows_per_second` across the cluster, `target_duration`, and whether the application is in the way.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::Result;
use stride_model::run::Run;
use stride_model::spec::Spec;
use stride_store::Store;

/// The rows of a first piece, when nothing is known of how long they take.
const FIRST_WIDTH: u64 = 100;
/// For how long after a wait for a lock pieces look for held rows first, which costs a pass over their own.
const CAREFUL_FOR: Duration = Duration::from_secs(10);

/// What this consumer has learnt of one run's pieces.
#[derive(Default)]
pub struct Pace {
    /// Only one piece at a time asks the store.
    turn: tokio::sync::Mutex<()>,
    /// Rows done beyond what was paid for; negative if fewer.
    owed: AtomicI64,
    /// The last piece's rows, plus 1; 0 before the first.
    last: AtomicU64,
    width: AtomicU64,
    met_lock_at: Mutex<Option<Instant>>,
}

impl Pace {
    pub fn note_lock(&self) {
        *self.met_lock_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    pub fn has_met_lock(&self) -> bool {
        self.met_lock_at.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < CAREFUL_FOR)
    }

    /// Waits until the job's rate allows another piece. Returns the rows paid for, which are a guess.
    pub async fn wait(&self, store: &Store, run: &Run, can_be_cut: bool) -> Result<i64> {
        let spec = &*run.spec;
        let Some(rate) = spec.limits.max_rows_per_second else { return Ok(0) };
        let micros = |rows: i64| (rows as f64 * 1e6 / rate as f64) as i64;
        let _turn = self.turn.lock().await;
        loop {
            let most = self.width(spec).filter(|_| can_be_cut).unwrap_or(u64::MAX);
            let guess = self.last.load(Relaxed).checked_sub(1).unwrap_or(spec.chunk_size).min(most) as i64;
            match store.pace(&run.name, micros(self.owed.swap(0, Relaxed)), micros(guess)).await? {
                None => return Ok(guess),
                // In short waits, since a piece under way may turn out to have paid too much.
                Some(wait) => tokio::time::sleep(wait.min(Duration::from_millis(250))).await,
            }
        }
    }

    pub fn count(&self, spec: &Spec, paid: i64, rows: i64) {
        if spec.limits.max_rows_per_second.is_some() {
            self.owed.fetch_add(rows - paid, Relaxed);
            self.last.store(rows.unsigned_abs() + 1, Relaxed);
        }
    }

    /// How many rows a piece may have: those that take `target_duration`, and a tenth of a second's worth where a whole
    /// chunk would be a burst of over a second's, as it is when the rate is lowered during a run.
    pub fn width(&self, spec: &Spec) -> Option<u64> {
        let learnt = Some(self.width.load(Relaxed)).filter(|width| *width > 0).unwrap_or(FIRST_WIDTH);
        let even = spec.limits.max_rows_per_second.filter(|rate| *rate < spec.chunk_size).map(|rate| rate.div_ceil(10));
        spec.limits.target_duration.map(|_| learnt).into_iter().chain(even).min()
    }

    /// Learns from a piece of `width` rows, or from one that took the rest of its chunk. The width grows slowly, since
    /// one quick piece proves little; and not at all from a rest, which may have been a few rows.
    pub fn time(&self, spec: &Spec, width: Option<u64>, took: Duration) {
        let Some(target) = spec.limits.target_duration.filter(|target| width.is_some() || took > target.0) else {
            return;
        };
        let rows = width.or(self.width(spec)).unwrap_or(u64::MAX).min(spec.chunk_size);
        let factor = (target.0.as_secs_f64() / took.as_secs_f64().max(1e-6)).min(2.0);
        self.width.store(((rows as f64 * factor) as u64).max(1), Relaxed);
    }
}
