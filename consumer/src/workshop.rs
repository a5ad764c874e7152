//! What a consumer keeps while it works: for all runs, and for each.

use crate::api::handler::Call;
use crate::invoke::{rust, within};
use crate::pace::Pace;
use crate::threads::{Stage, Threads};
use crate::{Context, Handlers};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::Result;
use stride_base::keys::Span;
use stride_effect::Task;
use stride_ledger::CalledKeys;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_model::spec::Code;
use stride_process::Node;
use tokio::sync::OnceCell;

/// What all ranges share.
pub struct Workshop {
    pub node: Arc<Node>,
    pub handlers: Handlers,
    pub threads: Threads,
}

/// A part, made ready on this consumer.
pub struct ReadyPart {
    pub part: Part,
    pub task: Box<dyn Task>,
    /// The keys that its calls must leave out.
    pub called: OnceCell<CalledKeys>,
}

/// Whether a piece of one key has shown that the job's SQL stays in its piece.
#[derive(Default)]
pub struct Proof {
    is_given: AtomicBool,
    pub turn: tokio::sync::Mutex<()>,
}

impl Proof {
    /// A run that has committed before, with the same SQL, gave it then.
    pub fn is_given(&self, run: &Run) -> bool {
        self.is_given.load(Relaxed) || (run.round == 0 && run.totals.rows > 0)
    }

    pub fn give(&self) {
        self.is_given.store(true, Relaxed);
    }
}

/// What is kept of one run, from one start or resumption to the next stop.
#[derive(Default)]
pub struct RunWork {
    parts: Mutex<HashMap<i64, Arc<OnceCell<Arc<ReadyPart>>>>>,
    /// Set once the handler's `before` listener has succeeded.
    listener: OnceCell<(String, Context)>,
    pub pace: Pace,
    pub proof: Proof,
    pub at_work: Stage,
    /// The parts that this consumer has shown it can do.
    shown: Mutex<HashSet<i64>>,
}

impl RunWork {
    fn cell(&self, part: i64) -> Arc<OnceCell<Arc<ReadyPart>>> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).entry(part).or_default().clone()
    }

    pub fn note_success(&self, part: i64) {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).insert(part);
    }

    pub fn has_succeeded(&self, part: i64) -> bool {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).contains(&part)
    }

    pub fn is_ready(&self, part: i64) -> bool {
        self.cell(part).initialized()
    }

    /// Has the part made ready anew, from the catalogue as it then is.
    pub fn forget(&self, part: i64) {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).remove(&part);
    }

    pub async fn part(&self, workshop: &Workshop, run: &Arc<Run>, number: i64) -> Result<Arc<ReadyPart>> {
        let prepare = || async {
            let part = workshop.node.store.part(run.clone(), number).await?;
            let task = stride_effect::of(&part.spec.work).prepare(&workshop.node.sources, &part).await?;
            self.call_before(workshop, &part).await?;
            Ok(Arc::new(ReadyPart { part, task, called: OnceCell::new() }))
        };
        self.cell(number).get_or_try_init(prepare).await.cloned()
    }

    async fn call_before(&self, workshop: &Workshop, part: &Part) -> Result<()> {
        let Some(Code::Handler(name)) = part.spec.work.code().filter(|_| !part.is_step()) else { return Ok(()) };
        let before = || async {
            let context = Context::new(part, &workshop.node.id, None, &Span::Whole);
            let call = context.for_call();
            let called = rust::call(&workshop.handlers, name, &call, Call::Before);
            within(part.spec.tolerance.timeout, "the handler's `before`", called).await?;
            Ok((name.clone(), context))
        };
        self.listener.get_or_try_init(before).await.map(drop)
    }

    pub async fn close(&self, handlers: &Handlers) {
        if let Some((name, context)) = self.listener.get()
            && let Err(error) = rust::call(handlers, name, &context.for_call(), Call::After).await
        {
            tracing::warn!(job = context.job(), "{error}");
        }
    }
}
