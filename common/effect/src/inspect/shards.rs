//! Where a job's own conditions give each shard its rows, no row may be given to two.

use super::TableInspection;
use std::time::Duration;
use stride_base::keys::Span;
use stride_base::{Error, Kind, Result};
use stride_db::Session;
use stride_table::Selection;

/// A search of a large table that takes longer is given up, and refuses nothing.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many shards one statement can compare.
const MOST_SHARDS: u32 = 500;

impl TableInspection<'_> {
    pub(super) async fn check_shards(&mut self) -> Result<()> {
        let (spec, is_divided) = (&self.part.spec, self.keyed.layout.is_divided_by_job);
        if self.part.plan.as_ref().is_some_and(|plan| plan.layout.is_divided_by_job != is_divided) {
            let help = "restore its test of the shard, or start again with `stride run --new`";
            return Err(Error::usage("the SQL now gives the shards other rows than when the run began", help));
        }
        for condition in spec.shard_conditions(self.tx.engine())? {
            self.tx.restart(Session { timeout: PATIENCE, ..self.part.reading() }).await?;
            match self.has_overlap(&condition).await {
                Ok(true) => {
                    let help =
                        "give each shard a test that no other's rows pass, or leave `:shard` out of the conditions";
                    return Err(Error::usage(
                        "a row passes the test of more than one shard, and would be done by each",
                        help,
                    ));
                }
                Err(error) if error.kind == Kind::Missing => {
                    let message = format!("the test of the shard is not on the job's table alone: {}", error.message);
                    return Err(Error::usage(message, "put it in `where`"));
                }
                Err(error) if error.kind != Kind::Timeout => return Err(error),
                Ok(false) | Err(_) => {}
            }
        }
        Ok(())
    }

    async fn has_overlap(&mut self, condition: &str) -> Result<bool> {
        let condition = self.scope.condition(&mut self.tx, condition).await?;
        let mut to = self.tx.statement(format!("SELECT 1 FROM {} WHERE ", self.scope.table()?));
        to.try_each(0..self.part.spec.shard_count().unwrap_or(1).min(MOST_SHARDS), " + ", |to, shard| {
            self.scope.for_shard(self.part, Some(shard)).write(
                to.push("CASE WHEN "),
                &condition,
                Selection::Span(&Span::Whole),
            )?;
            to.push(" THEN 1 ELSE 0 END");
            Result::<()>::Ok(())
        })?;
        to.push(" > 1 LIMIT 1");
        Ok(self.tx.run(to).await? > 0)
    }
}
