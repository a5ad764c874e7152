//! Checks and cuts the next few parts of one source. One that is broken fails alone.

use super::Turn;
use crate::cut::Cutter;
use crate::duties::plan;
use futures_util::StreamExt;
use std::ops::Range;
use std::sync::Arc;
use stride_base::{Error, Kind, Result};
use stride_db::Memory;
use stride_effect::inspect;
use stride_model::part::Part;
use stride_model::range::RangeState;
use stride_model::run::Run;
use stride_process::Node;
use stride_store::{Cuts, Which};

pub(super) const PARTS_AT_ONCE: usize = 2;
/// The first turn is short, so that work starts at once.
const FIRST_PARTS: usize = 2;
const PARTS_IN_A_TURN: usize = 16;

/// Fails the part, unless the error may pass or is not its own.
pub(super) async fn set_aside(node: &Node, part: &Part, error: Error) -> Result<()> {
    if error.is_transient() || matches!(error.kind, Kind::Stopped | Kind::Doubt) {
        return Err(error);
    }
    tracing::warn!(
        job = part.run.name,
        run = part.run.id.0,
        source = part.spec.source,
        table = part.table_name(),
        "{error}"
    );
    node.store.fail_part(part, &error.to_string()).await
}

/// A part's rows are not cut until the calls that earlier runs left there are settled.
async fn check_calls_settled(node: &Node, part: &Part) -> Result<()> {
    let has_no_rows_yet = part.plan.as_ref().is_some_and(|plan| plan.cursor.is_none() && !plan.amendment.is_due);
    if !has_no_rows_yet || !part.spec.work.has_outside_effect() {
        return Ok(());
    }
    match node.store.ranges_left(part).await?.pop() {
        Some(range) if range.state == RangeState::Failed => Err(Kind::Permanent.error(range.error.unwrap_or_default())),
        Some(_) => Err(Kind::Contention.error("the calls that an earlier run never wrote are repeated first")),
        None => Ok(()),
    }
}

async fn next_cuts(node: &Node, part: &Part, listed: Option<&[String]>) -> Result<Cuts> {
    let sources = node.sources.with_memory(&Memory::default());
    if part.plan.is_none() {
        inspect::inspect(&sources, part).await?;
        stride_effect::of(&part.spec.work).open(&sources, part).await?;
    }
    check_calls_settled(node, part).await?;
    plan::next_cuts(node, &sources, part, &mut Cutter::new(&sources, part, listed).await?).await
}

/// Goes round the `numbers`, from `from` on, until none is left uncut.
pub(super) async fn cut_next(node: &Node, run: &Arc<Run>, numbers: Range<i64>, from: i64) -> Result<Turn> {
    let (from, most) = (from.max(numbers.start), if run.ranges == 0 { FIRST_PARTS } else { PARTS_IN_A_TURN });
    let mut parts = node.store.parts(run, Which::Uncut, from..numbers.end, most).await?;
    if parts.is_empty() {
        parts = node.store.parts(run, Which::Uncut, numbers.start..from, most).await?;
    }
    let Some(next) = parts.last().map(|last| last.number + 1) else { return Ok(Turn::Finished) };
    let listed = node.store.listed_keys(run).await?;
    let listed = listed.as_deref();
    let cut = |part: Part| async move { (next_cuts(node, &part, listed).await, part) };
    let mut tried = futures_util::stream::iter(parts).map(cut).buffered(PARTS_AT_ONCE);
    let (mut batch, mut failures) = (Vec::new(), Vec::new());
    while let Some((cuts, part)) = tried.next().await {
        match cuts {
            Ok(cuts) => batch.push((part, cuts)),
            Err(error) if error.kind == Kind::Unreachable => return Err(error),
            Err(error) => failures.push((part, error)),
        }
    }
    let (mut has_moved, mut waits) = (!batch.is_empty(), None);
    if has_moved {
        node.store.append(run, &batch).await?;
    }
    for (part, error) in failures {
        match set_aside(node, &part, error).await {
            Err(error) if error.is_transient() => waits = Some(error.context(part.table_name().unwrap_or_default())),
            set => has_moved = set.map(|()| true)?,
        }
    }
    Ok(Turn::Cut { next, waits, has_moved })
}
