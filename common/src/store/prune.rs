//! Dropping old history.

use super::{Store, list};
use crate::db::Session;
use crate::run::{Run, RunId};
use crate::time::Millis;
use crate::{Result, args};

impl Store {
    /// Seals some runs that ended more than `keep` ago against `retry`, and returns them.
    pub async fn seal_old(&self, keep: Millis, after: RunId) -> Result<Vec<Run>> {
        let mut tx = self.write().await?;
        let old = tx.now().await? - keep;
        let runs = tx.runs("finished_at < ? AND id > ? ORDER BY id LIMIT 500{for_update}", args![old, after]).await?;
        if !runs.is_empty() {
            tx.defer(
                &format!("UPDATE @runs SET sealed = 1 WHERE id IN ({})", list(runs.iter().map(|run| run.id))),
                args![],
            )
            .await?;
        }
        tx.defer("DELETE FROM @members WHERE lease_until < {now} - 600000", args![]).await?;
        tx.commit().await.map(|()| runs)
    }

    pub async fn delete_sealed(&self, runs: &[RunId]) -> Result<()> {
        let mut tx = self.begin(Session::OWN_BULK).await?;
        let runs = list(runs);
        for (table, column) in [("@events", "run_id"), ("@ranges", "run_id"), ("@runs", "id")] {
            tx.defer(&format!("DELETE FROM {table} WHERE {column} IN ({runs})"), args![]).await?;
        }
        tx.commit().await
    }
}
