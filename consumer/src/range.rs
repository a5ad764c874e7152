//! A range that this consumer holds: cut into chunks, run on the pool, and summed up for its acknowledgement.

use crate::chunk::Chunk;
use crate::invoke::rust;
use crate::metrics;
use crate::workshop::{RunWork, Workshop};
use futures_util::StreamExt;
use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_db::{Rows, Tag};
use stride_ledger::{Entry, Ledger, Place};
use stride_model::part::Part;
use stride_model::range::{Ending, Extent, LEASE, Range};
use stride_model::run::{Gate, Run};
use stride_model::spec::Code;
use stride_store::Granted;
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
}

/// How a held range ended.
pub struct Finish {
    pub ending: Ending,
    pub rows: Option<i64>,
    /// Whether the gate was not found, so that the run is not for this consumer.
    pub lacks_gate: bool,
}

impl Finish {
    pub fn of(ending: Ending) -> Self {
        Self { ending, rows: None, lacks_gate: false }
    }
}

/// Of several chunks' errors, the gravest decides the range's fate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    Stopped,
    Passing,
    Retried,
    Final,
}

fn gravity(error: &Error) -> Gravity {
    match error.kind {
        Kind::Stopped => Gravity::Stopped,
        Kind::Permanent => Gravity::Final,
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
        Self { workshop, work, run, range, extent, pushed, abort, drain, renewed: claimed.into(), rows: (-1).into() }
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

    async fn run_chunks(&self, lacks_gate: &mut bool) -> Result<()> {
        if let Some(fault) = self.run.spec.fault() {
            return Err(fault.clone());
        }
        let gate = Part::of(self.run.clone(), self.range.part).gate();
        let ledger = self.workshop.node.ledger(gate.source.as_deref())?;
        let mut entries =
            self.entries(&ledger, &gate).await.inspect_err(|error| *lacks_gate = error.kind == Kind::Missing)?;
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
        if ended.as_ref().is_err_and(|error| matches!(error.kind, Kind::Permanent | Kind::Stopped | Kind::Unreachable))
        {
            self.drain.cancel();
        }
        ended
    }

    /// A Rust handler is given time to act on its signal.
    async fn aborted(&self) {
        self.abort.cancelled().await;
        if self.run.spec.codes().any(|code| matches!(code, Code::Handler(_))) {
            tokio::time::sleep(rust::WIND_DOWN).await;
        }
    }

    pub async fn run(&self) -> Finish {
        let mut lacks_gate = false;
        let ended = tokio::select! { ended = self.run_chunks(&mut lacks_gate) => ended, () = self.aborted() => Err(handed_back()) };
        let (job, run, range) = (&self.run.name, self.run.id.0, self.range.ticket.range);
        let rows = Some(self.rows.load(Relaxed)).filter(|rows| *rows >= 0);
        let ending = match ended {
            Ok(()) if self.allowed_chunks() < self.range.chunks => Ending::Parked,
            Ok(()) => {
                metrics::RANGES.with_label_values(&[job]).inc();
                tracing::debug!(job, run, range, rows, "range done");
                Ending::Done
            }
            Err(error) if error.kind == Kind::Stopped => Ending::Returned(None),
            Err(error) => {
                tracing::warn!(job, run, range, "{error}");
                if error.is_transient() || lacks_gate {
                    Ending::Returned(Some(error.to_string()))
                } else {
                    Ending::Failed(error)
                }
            }
        };
        Finish { ending, rows, lacks_gate }
    }
}
