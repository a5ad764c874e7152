//! One chunk that is rolled back, without the ledger and without calling out.

use std::time::{Duration, Instant};
use stride_base::Result;
use stride_base::keys::Span;
use stride_db::{Session, Tag};
use stride_effect::{Piece, Sources};
use stride_model::part::Part;

/// Tells how many rows the chunk has, and how long they took.
pub async fn try_chunk(sources: &Sources, part: &Part, shard: Option<u32>, span: Span) -> Result<(i64, Duration)> {
    let part = &Part { spec: part.spec.pulled().into(), ..part.clone() };
    let task = stride_effect::of(&part.spec.work).prepare(sources, part).await?;
    let (manner, started) = (task.manner(), Instant::now());
    let Some(db) = manner.db.as_ref().or(manner.source.as_ref().map(|(db, _)| db)) else {
        return Ok((0, Duration::ZERO));
    };
    let piece = Piece { is_proof: true, ..Piece::new(part, span, shard) };
    let pending = task.begin(&piece).await?;
    let tag = Some(Tag { run: part.run.uuid, range: 0, attempt: 0 });
    let mut tx = db.begin(Session { tag, writes: manner.db.is_some(), ..manner.session }).await?;
    let applied = async {
        let applied = pending.apply(&piece, &mut tx).await?;
        tx.check_constraints().await.map(|()| applied)
    };
    let applied = applied.await;
    tx.rollback().await;
    Ok((applied?.rows, started.elapsed()))
}
