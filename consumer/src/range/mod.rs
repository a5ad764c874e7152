//! A range that this consumer holds: its lease, its headway, and what it waits for.

mod failure;
mod running;

use crate::threads::Stage;
use crate::workshop::{Proof, RunWork, Workshop};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind};
use stride_db::{Rows, Tag};
use stride_model::range::{Extent, LEASE, Range};
use stride_model::run::Run;
use stride_store::{Ack, Granted, Headway, Renewal};
use tokio_util::sync::CancellationToken;

/// The code of a call that could not be begun, and so has had no effect.
pub const UNBEGUN: &str = "unbegun";
/// For how long a run may have no piece at work here before its range says why.
const IDLE: Duration = Duration::from_millis(900);

pub struct HeldRange {
    pub workshop: Arc<Workshop>,
    pub work: Arc<RunWork>,
    pub proof: Arc<Proof>,
    pub run: Arc<Run>,
    pub range: Range,
    pub extent: Extent,
    pub pushed: Option<Arc<Rows>>,
    /// Drop the pieces under way.
    pub abort: CancellationToken,
    /// Start no more pieces. It is a child of `abort`.
    pub drain: CancellationToken,
    renewed: Mutex<Instant>,
    /// What the ledger holds for it, or -1 until that has been read.
    pub rows: AtomicI64,
    /// Whether a call has begun whose piece has not committed.
    pub has_open_call: AtomicBool,
    /// Whether that call is on record as accepted by its service, and whether any of this attempt's has been.
    pub is_polled: AtomicBool,
    pub has_polled: AtomicBool,
    pub chunks_done: AtomicI64,
    pub begun_at: OnceLock<Instant>,
    pub awaiting_rate: Stage,
    pub awaiting_thread: Stage,
    claimed_at: Instant,
    has_succeeded: AtomicBool,
    waits_on: Mutex<Option<String>>,
    has_waited: AtomicBool,
}

/// How a held range ended.
pub struct Finish {
    pub ack: Ack,
    /// Why the run is not for this consumer, if it is not.
    pub refusal: Option<String>,
    /// What it failed with, if that may be this consumer's own fault.
    pub trouble: Option<String>,
}

pub fn handed_back() -> Error {
    Kind::Stopped.error("the range is handed back")
}

impl HeldRange {
    pub fn new(
        workshop: Arc<Workshop>,
        work: Arc<RunWork>,
        granted: Granted,
        pushed: Option<Rows>,
        claimed: Instant,
    ) -> Self {
        let (Granted { run, range, extent }, abort) = (granted, CancellationToken::new());
        let (pushed, drain) = (pushed.map(Arc::new), abort.child_token());
        Self {
            workshop,
            proof: work.proof(&range),
            work,
            run,
            range,
            extent,
            pushed,
            abort,
            drain,
            renewed: claimed.into(),
            rows: (-1).into(),
            has_open_call: false.into(),
            is_polled: false.into(),
            has_polled: false.into(),
            chunks_done: 0.into(),
            begun_at: OnceLock::new(),
            awaiting_rate: Stage::default(),
            awaiting_thread: Stage::default(),
            claimed_at: claimed,
            has_succeeded: false.into(),
            waits_on: Mutex::default(),
            has_waited: false.into(),
        }
    }

    fn headway(&self) -> Headway {
        let rows = Some(self.rows.load(Relaxed)).filter(|rows| *rows >= 0);
        let begun_for = self.begun_at.get().map(|at| at.elapsed().as_millis() as i64);
        Headway { done: rows.map(|rows| (rows, self.chunks_done.load(Relaxed))), begun_for }
    }

    fn is_idle(&self) -> bool {
        self.claimed_at.elapsed() > IDLE && self.work.at_work.has_been_empty_for(IDLE)
    }

    /// Whether it waits for a thread, while other runs have them all.
    pub fn is_crowded_out(&self) -> bool {
        self.is_idle() && self.awaiting_thread.has_any()
    }

    pub fn renewal(&self) -> Renewal {
        let rate = self.run.spec.limits.max_rows_per_second.filter(|_| self.is_idle() && self.awaiting_rate.has_any());
        let waits_on = match self.is_crowded_out() {
            true => Some("a free thread; other runs have them all".into()),
            false => self.waits_on.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        };
        let waits_on = waits_on.or(rate.map(|rate| format!("its turn under `max_rows_per_second` = {rate}")));
        let has_waited = self.has_waited.fetch_or(waits_on.is_some(), Relaxed) || waits_on.is_some();
        Renewal { ticket: self.range.ticket, headway: self.headway(), waits_on, has_waited }
    }

    /// Whether this attempt has shown that the consumer can do the job.
    pub fn has_succeeded(&self) -> bool {
        self.has_succeeded.load(Relaxed)
    }

    pub fn note_wait(&self, error: &Error) {
        *self.waits_on.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.to_string());
    }

    /// A piece of a job that `has_code` shows nothing unless it called that.
    pub fn note_commit(&self, has_code: bool) {
        if self.has_open_call.swap(false, Relaxed) || !has_code {
            self.has_succeeded.store(true, Relaxed);
            self.work.note_success(&self.range);
        }
        *self.waits_on.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn note_renewal(&self, at: Instant) {
        *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = at;
    }

    fn lease_used(&self) -> f64 {
        let renewed = *self.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        renewed.elapsed().div_duration_f64(Duration::from_millis(LEASE.unsigned_abs()))
    }

    pub fn has_lapsed(&self) -> bool {
        self.lease_used() > 1.0
    }

    pub fn is_surely_held(&self) -> bool {
        self.lease_used() < 0.5
    }

    pub fn tag(&self) -> Tag {
        Tag { run: self.run.uuid, range: self.range.ticket.range, attempt: self.range.ticket.attempt }
    }
}
