//! A range that this consumer holds: cut into chunks, run on the pool, and summed up for its acknowledgement.

use crate::chunk::Chunk;
use crate::invoke;
use crate::metrics;
use crate::workshop::{RunWork, Workshop};
use futures_util::StreamExt;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_db::{Rows, Tag};
use stride_ledger::{Entry, Ledger, Place};
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::range::{Ending, Extent, LEASE, Range, outcome_unknown};
use stride_model::run::{Gate, Run};
use stride_store::{Granted, Renewal};
use tokio_util::sync::CancellationToken;

pub struct HeldRange {
    pub workshop: Arc<Workshop>,
    pub work: Arc<RunWork>,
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
    waits_on: Mutex<Option<String>>,
}

/// How a held range ended.
pub struct Finish {
    pub ending: Ending,
    pub rows: Option<i64>,
    /// Why the run is not for this consumer, if it is not.
    pub refusal: Option<String>,
}

impl Finish {
    pub fn of(ending: Ending) -> Self {
        Self { ending, rows: None, refusal: None }
    }
}

/// Of several chunks' errors, the gravest decides the range's fate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    Stopped,
    Passing,
    Retried,
    /// It may be what made others fail.
    Outdated,
    Final,
}

fn gravity(error: &Error) -> Gravity {
    match error.kind {
        Kind::Stopped => Gravity::Stopped,
        Kind::Permanent | Kind::Doubt | Kind::Elsewhere => Gravity::Final,
        Kind::Outdated => Gravity::Outdated,
        _ if error.is_transient() => Gravity::Passing,
        _ => Gravity::Retried,
    }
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
        let (renewed, rows, (has_open_call, waits_on)) = (claimed.into(), (-1).into(), Default::default());
        Self { workshop, work, run, range, extent, pushed, abort, drain, renewed, rows, has_open_call, waits_on }
    }

    fn known_rows(&self) -> Option<i64> {
        Some(self.rows.load(Relaxed)).filter(|rows| *rows >= 0)
    }

    pub fn renewal(&self) -> Renewal {
        let waits_on = self.waits_on.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Renewal { ticket: self.range.ticket, rows: self.known_rows(), waits_on }
    }

    pub fn note_wait(&self, error: &Error) {
        *self.waits_on.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.to_string());
    }

    pub fn note_commit(&self) {
        self.has_open_call.store(false, Relaxed);
        *self.waits_on.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn note_renewal(&self, at: Instant) {
        *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = at;
    }

    fn lease_used(&self) -> f64 {
        self.renewed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .elapsed()
            .div_duration_f64(Duration::from_millis(LEASE.unsigned_abs()))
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

    /// A first attempt has no entries, and the gate need be looked for only once.
    async fn entries(&self, ledger: &Ledger, gate: &Gate) -> Result<HashMap<i64, Entry>> {
        if self.range.ticket.attempt == 1 && self.work.is_ready(self.range.part) {
            return Ok(HashMap::new());
        }
        ledger.entries(gate, self.range.ticket.range).await
    }

    /// How many of its chunks the run's chunk limit allows.
    fn allowed_chunks(&self) -> i64 {
        self.run
            .chunk_limit
            .filter(|_| self.range.ticket.range >= 0)
            .map_or(i64::MAX, |limit| limit - self.range.first_chunk)
    }

    async fn run_chunks(&self) -> Result<()> {
        if let Some(fault) = self.run.spec.fault() {
            return Err(fault.clone());
        }
        let gate = Part::of(self.run.clone(), self.range.part).gate();
        let ledger = self.workshop.node.ledger(gate.source.as_deref())?;
        let mut entries = self.entries(&ledger, &gate).await.map_err(|error| match error.kind {
            Kind::Missing => Error { kind: Kind::Elsewhere, ..error },
            _ => error,
        })?;
        self.rows.store(entries.values().map(|entry| entry.rows).sum(), Relaxed);
        let ready = self.work.part(&self.workshop, &self.run, self.range.part).await?;

        let mut chunks = Vec::new();
        for (chunk, span) in (0..self.allowed_chunks()).zip(self.extent.chunks()) {
            let place = Place { gate: gate.clone(), range: self.range.ticket.range, chunk };
            chunks.push(Chunk::new(self, &ready, &ledger, place, span, entries.remove(&chunk).unwrap_or_default()));
        }
        chunks.retain(|chunk| !chunk.is_done());
        let work: Vec<_> = chunks.into_iter().map(|chunk| self.run_chunk(chunk)).collect();
        let ends: Vec<_> =
            futures_util::stream::iter(work).buffer_unordered(self.range.slots.max(1) as usize).collect().await;
        ends.into_iter()
            .filter_map(Result::err)
            .rev()
            .max_by_key(|error| (gravity(error), error.retry_after))
            .map_or(Ok(()), Err)
    }

    async fn run_chunk(&self, chunk: Chunk<'_>) -> Result<()> {
        // Boxed, as a range may have very many chunks that wait.
        let ended = Box::pin(chunk.run()).await;
        let outcome = match &ended {
            Ok(()) => "done",
            Err(error) if gravity(error) < Gravity::Retried => "returned",
            Err(_) => "failed",
        };
        metrics::CHUNKS.with_label_values(&[&*self.run.name, outcome]).inc();
        // After any other failure, the range's other chunks are still worth doing.
        let ends_range = |error: &Error| {
            gravity(error) > Gravity::Retried || matches!(error.kind, Kind::Stopped | Kind::Unreachable)
        };
        if ended.as_ref().is_err_and(ends_range) {
            self.drain.cancel();
        }
        ended
    }

    /// The job's code is given time to act on its signal.
    async fn aborted(&self) {
        self.abort.cancelled().await;
        tokio::time::sleep(self.run.spec.codes().map(invoke::wind_down).max().unwrap_or_default()).await;
    }

    /// Whether a call was cut short that nobody may repeat.
    fn has_lost_call(&self, error: &Error) -> bool {
        let is_unrepeatable = !self.run.spec.tolerance.failover && self.run.spec.rows.is_none();
        is_unrepeatable && self.has_open_call.load(Relaxed) && gravity(error) < Gravity::Retried
    }

    async fn ending_after(&self, error: Error) -> Ending {
        if self.has_lost_call(&error) {
            let cause = format!("the call on {} was interrupted ({error})", self.workshop.node.id);
            return Ending::Failed(Kind::Permanent.error(outcome_unknown(&cause)));
        }
        if error.kind == Kind::Stopped {
            return Ending::Returned(None);
        }
        tracing::warn!(job = self.run.name, run = self.run.id.0, range = self.range.ticket.range, "{error}");
        if !error.is_transient() {
            self.work.forget(self.range.part);
        }
        match error.kind {
            Kind::Doubt => {
                let paused = self.workshop.node.store.record(&[(&self.run, Fact::Doubted(error.to_string()))]).await;
                Ending::Returned(paused.err().map(|error| error.to_string()))
            }
            Kind::Outdated | Kind::Elsewhere => Ending::Returned(Some(error.to_string())),
            _ if error.is_transient() => Ending::Returned(Some(error.to_string())),
            _ => Ending::Failed(error),
        }
    }

    pub async fn run(&self) -> Finish {
        let ended = tokio::select! { ended = self.run_chunks() => ended, () = self.aborted() => Err(handed_back()) };
        let refusal = ended.as_ref().err().filter(|error| error.kind == Kind::Elsewhere).map(ToString::to_string);
        let (job, rows) = (&self.run.name, self.known_rows());
        let ending = match ended {
            Ok(()) if self.allowed_chunks() < self.range.chunks => Ending::Parked,
            Ok(()) => {
                metrics::RANGES.with_label_values(&[job]).inc();
                tracing::debug!(job, run = self.run.id.0, range = self.range.ticket.range, rows, "range done");
                Ending::Done
            }
            Err(error) => self.ending_after(error).await,
        };
        Finish { ending, rows, refusal }
    }
}
