//! Cuts a held range into chunks, runs them on the pool, and sums them up for its acknowledgement.

use super::failure::{Gravity, gravity};
use super::{Finish, HeldRange, handed_back};
use crate::chunk::Chunk;
use crate::{invoke, metrics};
use futures_util::StreamExt;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use stride_base::{Error, Kind, Result};
use stride_ledger::{Entry, Ledger, Place};
use stride_model::range::Ending;
use stride_model::run::Gate;
use stride_process::polling;
use stride_store::Ack;

impl HeldRange {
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
