//! Dropping old history.

use crate::Store;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{Session, args, list};
use stride_model::lifecycle::{Fact, Input};
use stride_model::run::{Run, RunId};

/// The end and the number of the last run that a pass has looked at.
#[derive(Clone, Copy, Default)]
pub struct PruneCursor(Millis, i64);

impl Store {
    /// Seals some runs that ended more than `keep` ago against `retry`, and returns them. It moves `after` past those
    /// that it has looked at, and to none at the end. A run with rows left in its window is kept, and so
    /// is one whose undo is, or whose flow has not been over for as long.
    pub async fn seal_old(&self, keep: Millis, after: &mut Option<PruneCursor>) -> Result<Vec<Run>> {
        let mut tx = self.write().await?;
        let old = "finished_at >= ? AND finished_at < ? AND (finished_at > ? OR id > ?)
            AND id NOT IN (SELECT run_id FROM @lingering WHERE is_open = 1) ORDER BY finished_at, id LIMIT 500{for_update}";
        let (ended_by, PruneCursor(end, id)) = (tx.now().await? - keep, after.unwrap_or_default());
        let mut runs = tx.runs(old, args![end, ended_by, end, id]).await?;
        *after = runs.last().and_then(|run| Some(PruneCursor(run.finished_at?, run.id.0)));
        let undos = tx.runs_by_id(runs.iter().filter_map(|run| run.undone_by).collect()).await?;
        runs.retain(|run| !run.owes_window() && undos.iter().all(|undo| Some(undo.id) != run.undone_by));
        let closed = tx.seal_flows(runs.iter().filter_map(|run| run.flow).collect(), ended_by).await?;
        runs.retain(|run| run.flow.is_none_or(|flow| closed.contains(&flow)));
        let sealed =
            tx.transition(&runs.into_iter().map(|run| (run, Input::Fact(Fact::Sealed))).collect::<Vec<_>>()).await?;
        tx.defer("DELETE FROM @members WHERE lease_until < {now} - 600000", args![]).await?;
        tx.commit().await?;
        Ok(sealed.into_iter().map(|next| next.run).collect())
    }

    pub async fn delete_sealed(&self, runs: &[RunId]) -> Result<()> {
        let (mut tx, runs) = (self.begin(Session::OWN_BULK).await?, list(runs));
        tx.record_pruned(&runs).await?;
        for table in ["@events", "@keys", "@ranges", "@parts", "@polls", "@timers", "@logs", "@log_sizes", "@lingering"]
        {
            tx.defer(&format!("DELETE FROM {table} WHERE run_id IN ({runs})"), args![]).await?;
        }
        tx.defer(&format!("DELETE FROM @flow_runs WHERE flow IN ({runs})"), args![]).await?;
        tx.defer(&format!("DELETE FROM @flows WHERE id IN ({runs})"), args![]).await?;
        tx.defer(&format!("DELETE FROM @runs WHERE id IN ({runs})"), args![]).await?;
        tx.commit().await
    }
}
