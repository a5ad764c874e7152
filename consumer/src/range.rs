//! A range that this consumer holds: cut into chunks, run on the pool, and summed up for its acknowledgement.

use crate::chunk::Chunk;
use crate::invoke;
use crate::metrics;
use crate::threads::Stage;
use crate::workshop::{Proof, RunWork, Workshop};
use futures_util::StreamExt;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_db::{Rows, Tag};
use stride_ledger::{CAPPED, Entry, Ledger, Place, SHUT};
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::range::{Ending, Extent, LEASE, Range, outcome_unknown};
use stride_model::run::{Gate, Run, State};
use stride_process::polling;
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
        let gate = self.run.gate_of(&self.range);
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
        let allowed = chunks.len();
        chunks.retain(|chunk| !chunk.is_done());
        self.chunks_done.store((allowed - chunks.len()) as i64, Relaxed);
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
        let is_lost = self.has_open_call.load(Relaxed) && !self.is_polled.load(Relaxed);
        is_unrepeatable && is_lost && gravity(error) < Gravity::Retried
    }

    /// A run that has ended should have all its lines. Those that are not sent now are tried again.
    async fn send_log(&self) {
        if self.run.spec.codes().next().is_some() {
            let (workshop, run) = (self.workshop.clone(), self.run.id);
            tokio::time::timeout(Duration::from_secs(1), tokio::spawn(async move { workshop.journal.send(run).await }))
                .await
                .ok();
        }
    }

    /// The leader sees to it too, but may lack the job's variables, or the way to its service.
    async fn stop_polled_calls(&self) -> Result<()> {
        let node = &self.workshop.node;
        match polling::stop_calls(node, &node.store.run(self.run.id).await?, Some(self.range.ticket.range)).await {
            Err(error) if error.has_code(polling::CALL_GOES_ON) => Ok(()),
            stopped => stopped,
        }
    }

    async fn stop_run(&self, fact: Fact) -> Ending {
        Ending::Returned(
            self.workshop.node.store.record(&[(&self.run, fact)]).await.err().map(|error| error.to_string()),
        )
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
            Kind::Doubt => self.stop_run(Fact::Doubted(error.to_string())).await,
            // Every other chunk would be tried, and its code called, only to be rolled back.
            _ if error.has_code(CAPPED) => {
                self.stop_run(Fact::Ended { outcome: State::Failed, error: Some(error.to_string()) }).await
            }
            Kind::Outdated | Kind::Elsewhere => Ending::Returned(Some(error.to_string())),
            _ if error.is_transient() => Ending::Returned(Some(error.to_string())),
            _ => Ending::Failed(error),
        }
    }

    /// A gate that is shut to a run which the store has not stopped will stay so.
    async fn explain_gate(&self, error: Error) -> Error {
        let is_unmoved = |run: Run| run.epoch == self.run.epoch;
        if !error.has_code(SHUT) || !self.workshop.node.store.run(self.run.id).await.is_ok_and(is_unmoved) {
            return error;
        }
        let id = self.run.id;
        Kind::Elsewhere.error("the run's gate is at another epoch than the store's, as after a copy or a restore of either").help(format!(
            "`stride pause {id}` and `stride resume {id}` open it again; if the pause does not end, `stride cancel {id} --abandon`"
        ))
    }

    /// Whether another consumer may try what has failed here without that counting as a retry.
    fn may_be_repeated(&self, error: &Error) -> bool {
        let part = Part::of(self.run.clone(), self.range.part);
        let is_unbegun = !self.has_open_call.load(Relaxed) || error.has_code(UNBEGUN) || error.kind == Kind::Usage;
        is_unbegun
            || (part.spec.rows.is_some() && part.spec.tolerance.failover)
            || !part.spec.work.has_outside_effect()
            || part.spec.tolerance.retries > 0
    }

    async fn finish_after(&self, error: Error) -> Finish {
        let error = self.explain_gate(error).await;
        let refusal = (error.kind == Kind::Elsewhere).then(|| error.to_string());
        let is_untried = !self.work.has_succeeded(&self.range) && !error.blames_a_row() && !error.has_code(CAPPED);
        let is_suspect = match gravity(&error) {
            _ if error.kind == Kind::Unreachable => !self.has_succeeded(),
            Gravity::Retried | Gravity::Final => is_untried && !matches!(error.kind, Kind::Doubt | Kind::Elsewhere),
            _ => false,
        };
        let (trouble, may_be_own_fault) =
            (is_suspect.then(|| error.to_string()), is_suspect && self.may_be_repeated(&error));
        let may_be_own_fault = may_be_own_fault && !self.has_lost_call(&error);
        let ending = self.ending_after(error).await;
        Finish {
            ack: Ack { ticket: self.range.ticket, ending, headway: self.headway(), may_be_own_fault },
            refusal,
            trouble,
        }
    }

    pub async fn run(&self) -> Finish {
        let ended = tokio::select! { ended = self.run_chunks() => ended, () = self.aborted() => Err(handed_back()) };
        self.send_log().await;
        if self.abort.is_cancelled()
            && (self.is_polled.load(Relaxed) || self.has_polled.load(Relaxed))
            && let Err(error) = self.stop_polled_calls().await
        {
            tracing::warn!(job = self.run.name, run = self.run.id.0, "the leader is left to stop its call: {error}");
        }
        let ending = match ended {
            Ok(()) if self.allowed_chunks() < self.range.chunks => Ending::Parked,
            Ok(()) => {
                let (job, rows) = (&self.run.name, self.rows.load(Relaxed));
                metrics::RANGES.with_label_values(&[job]).inc();
                tracing::debug!(job, run = self.run.id.0, range = self.range.ticket.range, rows, "range done");
                Ending::Done
            }
            Err(error) => return self.finish_after(error).await,
        };
        Finish {
            ack: Ack { headway: self.headway(), ..Ack::of(self.range.ticket, ending) },
            refusal: None,
            trouble: None,
        }
    }
}
