//! Dropping old history.

use crate::Store;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{Session, args, list};
use stride_model::lifecycle::{Fact, Input};
use stride_model::run::{Run, RunId};

impl Store {
    /// Seals some runs that ended more than `keep` ago against `retry`, and returns them.
    pub async fn seal_old(&self, keep: Millis, after: RunId) -> Result<Vec<Run>> {
        let mut tx = self.write().await?;
        let old = tx.now().await? - keep;
        let runs = tx.runs("finished_at < ? AND id > ? ORDER BY id LIMIT 500{for_update}", args![old, after]).await?;
        let sealed =
            tx.transition(&runs.into_iter().map(|run| (run, Input::Fact(Fact::Sealed))).collect::<Vec<_>>()).await?;
        tx.defer("DELETE FROM @members WHERE lease_until < {now} - 600000", args![]).await?;
        tx.commit().await?;
        Ok(sealed.into_iter().map(|next| next.run).collect())
    }

    pub async fn delete_sealed(&self, runs: &[RunId]) -> Result<()> {
        let (mut tx, runs) = (self.begin(Session::OWN_BULK).await?, list(runs));
        for table in ["@events", "@keys", "@ranges", "@parts"] {
            tx.defer(&format!("DELETE FROM {table} WHERE run_id IN ({runs})"), args![]).await?;
        }
        tx.defer(&format!("DELETE FROM @runs WHERE id IN ({runs})"), args![]).await?;
        tx.commit().await
    }
}
