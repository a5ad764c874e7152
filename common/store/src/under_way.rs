//! The runs that are under way, which the leader reads many times a second. Of thousands, it reads only those that changed.

use crate::Store;
use crate::runs::and_only;
use crate::tx::StoreTx;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stride_base::Result;
use stride_db::{Row, args, list};
use stride_model::run::{Run, RunId};

/// Up to so many, reading them all costs less than a second round trip.
const FEW: usize = 40;

/// A run under way, and what its ranges say of its next step.
#[derive(Clone, Debug)]
pub struct Progress {
    pub run: Arc<Run>,
    /// Whether a range that the chunk limit allows is still to be done.
    pub is_busy: bool,
    pub failed: i64,
}

type Stamped = HashMap<RunId, (i64, Arc<Run>)>;

/// The runs that were last read, each with the stamp that it had.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Stamped>>);

impl Seen {
    fn runs(&self) -> MutexGuard<'_, Stamped> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StoreTx<'_> {
    /// Those that also meet a condition, each with its `extra` columns as they were in the same statement.
    pub(crate) async fn runs_under_way(&mut self, extra: &str, and: &str) -> Result<Vec<(Arc<Run>, Row)>> {
        let (seen, mut found) = (&self.store.seen, Vec::new());
        let mut unseen = format!("state IN ('running', 'stopping'){and}");
        if seen.runs().len() > FEW {
            let rows = self.query(&format!("SELECT id, stamp{extra} FROM @runs r WHERE {unseen}"), args![]).await?;
            let (known, mut changed) = (seen.runs(), Vec::new());
            for mut row in rows {
                let (id, stamp) = (RunId(row.int()?), row.int()?);
                match known.get(&id).filter(|(was, _)| *was == stamp) {
                    Some((_, run)) => found.push((run.clone(), row)),
                    None => changed.push(id),
                }
            }
            if changed.is_empty() {
                return Ok(found);
            }
            unseen += &format!(" AND id IN ({})", list(changed));
        }
        for (run, mut row) in self.runs_with(&format!(", stamp{extra}"), &unseen, args![]).await? {
            let run = Arc::new(run);
            seen.runs().insert(run.id, (row.column("stamp")?.int()?, run.clone()));
            found.push((run, row));
        }
        Ok(found)
    }
}

impl Store {
    /// The runs that are running or stopping.
    pub async fn progress(&self, only: Option<RunId>) -> Result<Vec<Progress>> {
        let mut tx = self.read_one().await?;
        let extra = ", CASE WHEN opened > 0 THEN (SELECT 1 FROM @ranges WHERE state IN ('pending', 'sent', 'running')
                AND of_run = r.id AND first_chunk < COALESCE(r.chunk_limit, first_chunk + 1) LIMIT 1) END AS busy,
            CASE WHEN opened > 0 THEN (SELECT COUNT(*) FROM @ranges WHERE state = 'failed' AND of_run = r.id) ELSE 0 END AS failed";
        let runs = tx.runs_under_way(extra, &and_only(only)).await?;
        tx.commit().await?;
        let current: std::collections::HashSet<_> = runs.iter().map(|(run, _)| run.id).collect();
        self.seen.runs().retain(|id, _| current.contains(id));
        let read = |(run, mut row): (Arc<Run>, Row)| {
            let (is_busy, failed) = (row.column("busy")?.maybe_int()?.is_some(), row.column("failed")?.int()?);
            Ok(Progress { run, is_busy, failed })
        };
        runs.into_iter().map(read).collect()
    }
}
