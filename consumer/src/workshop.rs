//! What a consumer keeps while it works: for all runs, and for each.

use crate::api::handler::Call;
use crate::invoke::{Workers, rust, within};
use crate::journal::Journal;
use crate::pace::Pace;
use crate::threads::{Stage, Threads};
use crate::{Context, Handlers};
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::Result;
use stride_base::keys::Span;
use stride_db::Memory;
use stride_effect::Task;
use stride_ledger::CalledKeys;
use stride_model::part::Part;
use stride_model::range::Range;
use stride_model::run::Run;
use stride_model::spec::Code;
use stride_process::Node;
use tokio::sync::OnceCell;

/// How many parts of a run are kept ready.
const KEPT_PARTS: usize = 256;

/// What a range needs of a consumer. A step may need other things than the rows do, and each source its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Ground(i64, Option<String>);

impl Ground {
    pub fn of(range: &Range) -> Self {
        Self(range.part.min(0), range.source.clone())
    }
}

/// What all ranges share.
pub struct Workshop {
    pub node: Arc<Node>,
    pub handlers: Handlers,
    pub threads: Threads,
    pub journal: Journal,
}

/// A part, made ready on this consumer.
pub struct ReadyPart {
    pub part: Part,
    pub task: Box<dyn Task>,
    /// The keys that its calls must leave out.
    pub called: OnceCell<CalledKeys>,
}

type PartCell = Arc<OnceCell<Arc<ReadyPart>>>;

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
    /// The one that was last asked for is at the end.
    parts: Mutex<VecDeque<(i64, PartCell)>>,
    /// Set once the handler's `before` listener has succeeded.
    listener: OnceCell<(String, Context)>,
    pub pace: Pace,
    pub workers: Workers,
    proofs: Mutex<HashMap<Ground, Arc<Proof>>>,
    pub at_work: Stage,
    /// Whether rows of a table may have passed through this process.
    has_had_rows: AtomicBool,
    /// What this consumer has shown it can do.
    shown: Mutex<HashSet<Ground>>,
}

impl RunWork {
    fn cell(&self, part: i64) -> PartCell {
        let mut parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        let known = parts.iter().rposition(|(number, _)| *number == part).and_then(|at| parts.remove(at));
        let cell = known.map(|(_, cell)| cell).unwrap_or_default();
        if parts.len() == KEPT_PARTS {
            parts.pop_front();
        }
        parts.push_back((part, cell.clone()));
        cell
    }

    pub fn proof(&self, range: &Range) -> Arc<Proof> {
        self.proofs.lock().unwrap_or_else(PoisonError::into_inner).entry(Ground::of(range)).or_default().clone()
    }

    pub fn note_success(&self, range: &Range) {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).insert(Ground::of(range));
    }

    pub fn has_succeeded(&self, range: &Range) -> bool {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).contains(&Ground::of(range))
    }

    pub fn is_ready(&self, part: i64) -> bool {
        self.cell(part).initialized()
    }

    /// Has the part made ready anew, from the catalogue as it then is.
    pub fn forget(&self, part: i64) {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).retain(|(number, _)| *number != part);
    }

    pub async fn part(&self, workshop: &Workshop, run: &Arc<Run>, number: i64) -> Result<Arc<ReadyPart>> {
        let prepare = || async {
            let part = workshop.node.store.part(run.clone(), number).await?;
            let memory = Memory::default();
            let task =
                stride_effect::of(&part.spec.work).prepare(&workshop.node.sources.with_memory(&memory), &part).await?;
            memory.close();
            self.has_had_rows.fetch_or(part.plan.is_some(), Relaxed);
            self.call_before(workshop, &part).await?;
            Ok(Arc::new(ReadyPart { part, task, called: OnceCell::new() }))
        };
        self.cell(number).get_or_try_init(prepare).await.cloned()
    }

    async fn call_before(&self, workshop: &Workshop, part: &Part) -> Result<()> {
        let Some(Code::Handler(name)) = part.spec.work.code().filter(|_| !part.is_step()) else { return Ok(()) };
        let before = || async {
            let mut context = Context::new(&Part::first(&part.run), &workshop.node.id, None, &Span::Whole);
            context.pen = Some(workshop.journal.pen(part.run.id, &workshop.node.id, None));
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
        if self.has_had_rows.load(Relaxed) {
            crate::allocator::give_back_the_rest();
        }
    }
}
