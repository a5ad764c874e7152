//! A run's listed keys, a row each: those that it was given, and those that it skipped.

use crate::Store;
use crate::tx::StoreTx;
use serde::Serialize;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::keys::Key;
use stride_db::{Row, Value, args, list};
use stride_model::run::{Run, RunId, Skipped};

const INTO: &str = "@keys (run_id, kind, key_no, key_text, error, range_no)";

#[derive(Clone, Debug, Serialize)]
pub struct SkippedView {
    pub key: Key,
    pub error: String,
}

impl StoreTx<'_> {
    pub(crate) async fn put_listed(&mut self, run: RunId, keys: &[String]) -> Result<()> {
        let row = |(number, key): (i64, &String)| args![run, "listed", number, key, Value::Null, Value::Null];
        self.insert(INTO, &(0..).zip(keys).map(row).collect::<Vec<_>>()).await
    }

    /// Replaces the run's skipped keys from the number `first` on. The last page drops any that follow it.
    pub(crate) async fn put_skipped(&mut self, run: RunId, first: i64, keys: &[Skipped], is_last: bool) -> Result<()> {
        let end = if is_last { i64::MAX } else { first + keys.len() as i64 };
        self.defer(
            "DELETE FROM @keys WHERE run_id = ? AND kind = 'skipped' AND key_no >= ? AND key_no < ?",
            args![run, first, end],
        )
        .await?;
        let row = |(number, key): (i64, &Skipped)| {
            Ok(args![
                run,
                "skipped",
                number,
                self.tx.storable(Value::json(&key.key)?),
                self.tx.storable(&key.error),
                key.range
            ])
        };
        let rows = (first..).zip(keys).map(row).collect::<Result<Vec<_>>>()?;
        self.insert(INTO, &rows).await
    }

    /// The skipped keys with these numbers, of each of the runs.
    pub async fn skipped(
        &mut self,
        runs: &[RunId],
        numbers: std::ops::Range<i64>,
    ) -> Result<Vec<(RunId, SkippedView)>> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT run_id, key_text, error FROM @keys WHERE run_id IN ({}) AND kind = 'skipped' AND key_no >= ? AND key_no < ?
             ORDER BY run_id, kind, key_no",
            list(runs)
        );
        let read = |mut row: Row| Ok((RunId(row.int()?), SkippedView { key: row.json()?, error: row.text()? }));
        self.query(&sql, args![numbers.start, numbers.end]).await?.into_iter().map(read).collect()
    }
}

impl Store {
    /// As they were typed.
    pub async fn listed_keys(&self, run: &Run) -> Result<Vec<String>> {
        if run.listing.is_none() {
            return Ok(Vec::new());
        }
        let sql = "SELECT key_text FROM @keys WHERE run_id = ? AND kind = 'listed' ORDER BY key_no";
        self.query(sql, args![run.id]).await?.iter_mut().map(Row::text).collect()
    }

    /// Copies a page of a stopping run's skipped keys from its ledger. Several may do so at once: they bring the same.
    pub async fn copy_skipped(&self, run: &Run, first: i64, keys: &[Skipped], is_last: bool) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            tx.lock_unmoved(run).await?;
            tx.put_skipped(run.id, first, keys, is_last).await?;
            tx.commit().await
        })
        .await
    }

    pub async fn skipped_keys(&self, run: RunId, offset: u32, limit: u32) -> Result<Vec<SkippedView>> {
        self.run(run).await?;
        let numbers = i64::from(offset)..i64::from(offset) + i64::from(limit);
        Ok(self.read_one().await?.skipped(&[run], numbers).await?.into_iter().map(|(_, key)| key).collect())
    }
}
