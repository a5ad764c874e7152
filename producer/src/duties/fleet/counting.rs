//! Counts a fleet's rows for `max_rows`, before any part of the source is begun.

use crate::cut::Cutter;
use std::sync::Arc;
use stride_base::Result;
use stride_db::{BATCH, Memory};
use stride_model::run::Run;
use stride_process::Node;
use stride_store::Which;

/// Whether the source has yet to be counted: it has never been opened, or the job may have been edited since.
pub(super) fn is_due(run: &Run, source: &str) -> bool {
    run.spec.max_rows().is_some() && (run.round > 0 || run.sources.get(source).is_none_or(|state| state.opened == 0))
}

/// The rows of a source that has been listed, up to one more than `max_rows`.
pub(super) async fn count(node: &Node, run: &Arc<Run>, source: &str) -> Result<u64> {
    let (most, listed, mut rows) = (run.spec.max_rows().unwrap_or(0), node.store.listed_keys(run).await?, 0);
    let mut numbers = run.sources.get(source).map(|state| state.parts.clone()).unwrap_or_default();
    while !numbers.is_empty() && rows <= most {
        let parts = node.store.parts(run, Which::Any, numbers.clone(), BATCH).await?;
        numbers.start = parts.last().map_or(numbers.end, |last| last.number + 1);
        for part in &parts {
            let sources = node.sources.with_memory(&Memory::default());
            match Cutter::new(&sources, part, listed.as_deref()).await {
                Ok(cutter) => rows += cutter.count(&sources, most + 1 - rows).await?,
                Err(error) if error.is_transient() => return Err(error),
                // It fails alone when its turn comes.
                Err(_) => {}
            }
        }
    }
    Ok(rows)
}
