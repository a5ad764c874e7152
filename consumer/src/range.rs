//! A range that this consumer holds: cut into chunks, run on the pool, and summed up for its acknowledgement.

use crate::chunk::Chunk;
use crate::context::Context;
use crate::handler::{Call, Handlers};
use crate::handlers::{rust, within};
use crate::metrics;
use crate::pace::Pace;
use crate::task::Task;
use futures_util::StreamExt;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_common::db::Rows;
use stride_common::keys::Span;
use stride_common::ledger::Place;
use stride_common::node::Node;
use stride_common::range::{Ending, Extent, LEASE, Range};
use stride_common::run::Run;
use stride_common::{Error, Kind, Result};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

/// What all ranges share.
pub struct Pool {
    pub node: Arc<Node>,
    pub handlers: Handlers,
    /// First come, first served, a piece at a time: that is how runs share the threads.
    pub threads: Semaphore,
}

/// What this consumer keeps of one run, from one start or resumption to the next stop.
#[derive(Default)]
pub struct Work {
    gate: OnceCell<()>,
    task: OnceCell<Task>,
    /// Set once the handler's `before` listener has succeeded.
    listener: OnceCell<(String, Context)>,
    pub pace: Pace,
}

impl Work {
    pub async fn close(&self, handlers: &Handlers) {
        if let Some((name, context)) = self.listener.get()
            && let Err(error) = rust::call(handlers, name, &context.for_call(), Call::After).await
        {
            tracing::warn!(job = context.job(), "{error}");
        }
    }
}

pub struct Held {
    pub pool: Arc<Pool>,
    pub work: Arc<Work>,
    pub run: Arc<Run>,
    pub range: Range,
    pub extent: Extent,
    pub pushed: Option<Arc<Rows>>,
    /// Drop the pieces under way.
    pub abort: CancellationToken,
    /// Start no more pieces. It is a child of `abort`.
    pub drain: CancellationToken,
    pub renewed: Mutex<Instant>,
}

/// How a held range ended.
pub struct Finish {
    pub ending: Ending,
    pub rows: Option<i64>,
    /// Whether the gate was not found, so that the run is not for this consumer.
    pub refused: bool,
}

/// Of several chunks' errors, the one that decides the range's fate.
fn weight(error: &Error) -> (u8, Option<Duration>) {
    let weight = match error.kind {
        Kind::Stopped => 0,
        Kind::Contention | Kind::Serialization | Kind::Unreachable => 1,
        Kind::Permanent => 3,
        _ => 2,
    };
    (weight, error.retry_after)
}

impl Held {
    pub fn stopped() -> Error {
        Kind::Stopped.error("the range is handed back")
    }

    pub fn since_renewal(&self) -> Duration {
        self.renewed.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    pub fn lease_is_fresh(&self) -> bool {
        self.since_renewal() < Duration::from_millis(LEASE.unsigned_abs() / 2)
    }

    async fn listen(&self, task: &Task) -> Result<()> {
        let Some(name) = task.action.handler.as_ref().filter(|_| !task.is_step) else { return Ok(()) };
        let before = || async {
            let context = Context::new(&self.run, &self.pool.node.id, None, &Span::Whole);
            let call = context.for_call();
            let called = rust::call(&self.pool.handlers, name, &call, Call::Before);
            within(self.run.job.timeout(), "the handler's `before`", called).await?;
            Ok((name.clone(), context))
        };
        self.work.listener.get_or_try_init(before).await.map(drop)
    }

    async fn run_chunks(&self, finish: &mut Finish) -> Result<()> {
        let (node, run, number) = (&*self.pool.node, &*self.run, self.range.ticket.range);
        let ledger = node.ledger(run.job.ledger_source())?;
        // A first attempt has no entries, and the gate need be looked for only once.
        let mut entries = HashMap::new();
        if self.range.ticket.attempt > 1 || !self.work.gate.initialized() {
            entries =
                ledger.read(run, number).await.inspect_err(|error| finish.refused = error.kind == Kind::Missing)?;
            self.work.gate.set(()).ok();
        }
        let step;
        let task = if number < 0 {
            step = Task::new(node, run, number).await?;
            &step
        } else {
            self.work.task.get_or_try_init(|| Task::new(node, run, number)).await?
        };
        self.listen(task).await?;

        let mut rows = entries.values().map(|entry| entry.rows).sum();
        let allowed = run.chunk_limit.filter(|_| number >= 0).map_or(i64::MAX, |limit| limit - self.range.first_chunk);
        let mut chunks = Vec::new();
        for (chunk, span) in (0..allowed).zip(self.extent.chunks()) {
            let (place, entry) =
                (Place { run: run.uuid, range: number, chunk }, entries.remove(&chunk).unwrap_or_default());
            chunks.extend(
                Some(Chunk { held: self, task, ledger: &ledger, place, span, entry, width: None, is_crowded: false })
                    .filter(|chunk| !chunk.is_done()),
            );
        }
        let mut running = futures_util::stream::FuturesUnordered::new();
        let (mut chunks, mut worst) = (chunks.into_iter(), None::<Error>);
        loop {
            running.extend(
                chunks
                    .by_ref()
                    .take((self.range.slots.max(1) as usize) - running.len())
                    .map(|chunk| self.run_chunk(chunk)),
            );
            let Some((more, ended)) = running.next().await else { break };
            rows += more;
            finish.rows = Some(rows);
            worst = worst.into_iter().chain(ended.err()).rev().max_by_key(weight);
        }
        finish.rows = Some(rows);
        finish.ending = if allowed < self.range.chunks { Ending::Parked } else { Ending::Done };
        worst.map_or(Ok(()), Err)
    }

    /// Tells how many rows the chunk added, whether or not it came to its end.
    async fn run_chunk(&self, mut chunk: Chunk<'_>) -> (i64, Result<()>) {
        let before = chunk.entry.rows;
        let ended = chunk.run().await;
        let outcome = match &ended {
            Ok(()) => "done",
            Err(error) if weight(error).0 < 2 => "returned",
            Err(_) => "failed",
        };
        metrics::CHUNKS.with_label_values(&[&*self.run.name, outcome]).inc();
        // After any other failure, the range's other chunks are still worth doing.
        if ended.as_ref().is_err_and(|error| matches!(error.kind, Kind::Permanent | Kind::Stopped | Kind::Unreachable))
        {
            self.drain.cancel();
        }
        (chunk.entry.rows - before, ended)
    }

    pub async fn run(&self) -> Finish {
        let mut finish = Finish { ending: Ending::Done, rows: None, refused: false };
        let aborted = async {
            self.abort.cancelled().await;
            // A Rust handler is given time to act on its signal.
            if self.run.job.actions().any(|action| action.handler.is_some()) {
                tokio::time::sleep(rust::WIND_DOWN).await;
            }
        };
        let ended =
            tokio::select! { ended = self.run_chunks(&mut finish) => ended, () = aborted => Err(Self::stopped()) };
        let (job, run, range) = (&self.run.name, self.run.id.0, self.range.ticket.range);
        match ended {
            Ok(()) => {
                metrics::RANGES.with_label_values(&[job]).inc_by(matches!(finish.ending, Ending::Done).into());
                tracing::debug!(job, run, range, rows = finish.rows, "range done");
            }
            Err(error) if error.kind == Kind::Stopped => finish.ending = Ending::Returned(None),
            Err(error) => {
                tracing::warn!(job, run, range, "{error}");
                finish.ending = if error.is_transient() || finish.refused {
                    Ending::Returned(Some(error.to_string()))
                } else {
                    Ending::Failed(error)
                };
            }
        }
        finish
    }
}
