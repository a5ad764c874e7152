//! One chunk that is rolled back, without the ledger. It calls code only if that is pure.

use crate::{Context, Handlers, invoke};
use async_trait::async_trait;
use std::time::{Duration, Instant};
use stride_base::keys::Key;
use stride_base::{Kind, Result};
use stride_db::{Session, Tag, Tx};
use stride_effect::preview::{self, Before, Changes};
use stride_effect::{Answer, Called, Caller, Pending, Piece, Request, Seen};
use stride_model::part::{Occasion, Part};
use stride_model::range::Extent;
use stride_model::spec::Code;
use stride_process::Node;

/// What one chunk did before it was rolled back.
#[derive(Default)]
pub struct Trial {
    /// As a run would count them.
    pub rows: i64,
    /// Those that it moved, by their table.
    pub tables: Vec<(String, u64)>,
    /// The keys that it left where they are, each with the reason.
    pub conflicts: Vec<(Key, String)>,
    /// Without the time that comparing took.
    pub took: Duration,
    /// Whether the job's code was called.
    pub has_called: bool,
    /// None where they cannot be shown.
    pub changes: Option<Changes>,
    /// The keys that `verify` is not true of.
    pub failing: Vec<Key>,
}

struct PureCaller<'a> {
    node: &'a Node,
    handlers: &'a Handlers,
    /// Unless the file says otherwise.
    runs_commands: bool,
}

#[async_trait]
impl Caller for PureCaller<'_> {
    async fn call(&self, request: Request<'_>) -> Result<Answer> {
        let Piece { part, shard, span, .. } = request.piece;
        let mut context = Context::new(part, &self.node.id, *shard, span);
        context.idempotency_key = format!("{}/trial", part.run.uuid);
        invoke::call(&self.node.config, self.handlers, request, context, None).await
    }

    fn kept(&self) -> Option<Seen> {
        None
    }

    fn earlier_occasion(&self) -> Option<&Occasion> {
        None
    }

    async fn keep(&self, _: &Piece<'_>, _: &Seen) -> Result<()> {
        Err(Kind::Failed.error("a trial keeps no call"))
    }

    async fn called(&self, _: &mut (dyn Iterator<Item = Key> + Send)) -> Result<Vec<(Key, Called)>> {
        Ok(Vec::new())
    }
}

impl PureCaller<'_> {
    fn may_call(&self, part: &Part) -> bool {
        let is_able = match part.spec.work.code() {
            Some(Code::Handler(name)) => self.handlers.0.contains_key(name),
            Some(Code::Command(_)) => self.node.config.consumer.allow_commands.unwrap_or(self.runs_commands),
            code => code.is_some(),
        };
        is_able && !part.spec.work.has_outside_effect()
    }
}

/// With `shows`, the rows are compared. `real` is the part as a run would have it.
async fn apply(tx: &mut Tx, piece: &Piece<'_>, pending: &dyn Pending, real: &Part, shows: bool) -> Result<Trial> {
    let changes_own = shows && preview::changes_own_table(tx, real).await?;
    let before = if changes_own || (shows && real.spec.verify().is_some()) {
        Before::take(tx, piece, changes_own).await?
    } else {
        None
    };
    let started = Instant::now();
    let applied = pending.apply(piece, tx).await?;
    tx.check_constraints().await?;
    let (tables, conflicts) = (applied.tables.clone(), applied.conflicts.clone());
    let mut trial = Trial { rows: applied.rows, tables, conflicts, took: started.elapsed(), ..Trial::default() };
    if shows {
        trial.failing = preview::failing(tx, piece, real, before.as_ref()).await?;
    }
    trial.changes = match before.filter(|_| changes_own) {
        Some(before) => Some(before.compare(tx, piece).await?),
        None => Changes::of_written(real, &applied).filter(|_| shows),
    };
    Ok(trial)
}

/// Tries the first chunk of a range.
pub async fn try_chunk(
    node: &Node,
    handlers: &Handlers,
    runs_commands: bool,
    real: &Part,
    extent: &Extent,
) -> Result<Trial> {
    let (part, caller) =
        (&Part { spec: real.spec.for_trial().into(), ..real.clone() }, PureCaller { node, handlers, runs_commands });
    let task = stride_effect::of(&part.spec.work).prepare(&node.sources, part).await?;
    let (manner, has_called) = (task.manner(), caller.may_call(part));
    let db = manner.db.as_ref().or(manner.source.as_ref().map(|(db, _)| db));
    let Some((db, span)) = db.zip(extent.chunks().into_iter().next()) else { return Ok(Trial::default()) };
    let caller = Some(&caller as &dyn Caller).filter(|_| has_called);
    let piece = Piece {
        is_proof: true,
        is_trial: true,
        listed: extent.listed(0),
        caller,
        ..Piece::new(part, span, extent.shard)
    };
    let started = Instant::now();
    let (pending, begun_in) = (task.begin(&piece).await?, started.elapsed());
    let tag = Some(Tag { run: part.run.uuid, range: 0, attempt: 0 });
    let idle_timeout = part.writing(has_called && pending.calls_inside()).idle_timeout;
    let session = Session { tag, writes: manner.db.is_some(), idle_timeout, ..manner.session };
    let mut shows = manner.db.is_some() && (has_called || part.spec.work.code().is_none());
    loop {
        let mut tx = db.begin(session).await?;
        let tried = apply(&mut tx, &piece, &*pending, real, shows).await;
        tx.rollback().await;
        match tried {
            // The rows are too large to compare.
            Err(error) if error.kind == Kind::TooLarge && shows => shows = false,
            tried => return tried.map(|trial| Trial { took: trial.took + begun_in, has_called, ..trial }),
        }
    }
}
