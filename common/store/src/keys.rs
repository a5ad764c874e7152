//! A run's listed keys: those that it was given, in pages, and those that it skipped, a row each.

use crate::Store;
use crate::tx::StoreTx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::keys::Key;
use stride_db::{Row, Session, Value, args, list};
use stride_model::fleet::Site;
use stride_model::run::{Run, RunId, Skipped};

const KEYS_IN_A_PAGE: usize = 2_000;
/// For a transaction that may carry a million keys.
pub(crate) const MANY_KEYS: Session = Session { idle_timeout: std::time::Duration::from_secs(30), ..Session::OWN_BULK };
const INTO: &str = "@keys (run_id, kind, key_no, key_text, error, range_no)";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SkippedView {
    pub key: Key,
    pub error: String,
    /// Given in a fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}

impl StoreTx<'_> {
    pub(crate) async fn put_listed(&mut self, run: RunId, keys: &[String]) -> Result<()> {
        for (number, page) in (0i64..).zip(keys.chunks(KEYS_IN_A_PAGE)) {
            let row = args![run, "page", number, self.tx.storable(Value::json(&page)?), Value::Null, Value::Null];
            self.insert(INTO, &[row]).await?;
        }
        Ok(())
    }

    /// Notes the listed keys that some more parts have, and tells how many no part has had yet.
    pub(crate) async fn note_found(&mut self, run: &Run, found: impl Iterator<Item = &[bool]>) -> Result<i64> {
        let (count, place) = (run.key_count.unwrap_or(0) as usize, "run_id = ? AND kind = 'found'");
        let known = self.query(&format!("SELECT key_text FROM @keys WHERE {place}"), args![run.id]).await?.pop();
        // One bit for each key.
        let mut bits: Vec<u64> =
            known.map(|mut row| row.json()).transpose()?.unwrap_or_else(|| vec![0; count.div_ceil(64)]);
        for (at, _) in found.flat_map(|found| found.iter().take(count).enumerate()).filter(|(_, is_found)| **is_found) {
            bits[at / 64] |= 1 << (at % 64);
        }
        self.defer(&format!("DELETE FROM @keys WHERE {place}"), args![run.id]).await?;
        self.insert(INTO, &[args![run.id, "found", Value::Int(0), Value::json(&bits)?, Value::Null, Value::Null]])
            .await?;
        Ok(count as i64 - bits.iter().map(|word| i64::from(word.count_ones())).sum::<i64>())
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
            "SELECT run_id, key_text, error, (SELECT site FROM @parts p WHERE p.run_id = k.run_id AND p.part_no =
                (SELECT part_no FROM @ranges r WHERE r.run_id = k.run_id AND r.range_no = k.range_no))
             FROM @keys k WHERE run_id IN ({}) AND kind = 'skipped' AND key_no >= ? AND key_no < ? ORDER BY run_id, kind, key_no",
            list(runs)
        );
        let read = |mut row: Row| {
            let (run, key, error) = (RunId(row.int()?), row.json()?, row.text()?);
            let (table, source) = row.json::<Option<Site>>()?.map(|site| (site.name(), site.source)).unzip();
            Ok((run, SkippedView { key, error, source, table }))
        };
        self.query(&sql, args![numbers.start, numbers.end]).await?.into_iter().map(read).collect()
    }
}

impl Store {
    /// A transaction that can carry a run's `listed` keys.
    pub(crate) async fn write_with_keys(&self, listed: &[String]) -> Result<StoreTx<'_>> {
        if listed.len() > 1 { self.begin(MANY_KEYS).await } else { self.write().await }
    }

    /// As they were given, if the run does no others. Format 1 has a lone key that is in no page.
    pub async fn listed_keys(&self, run: &Run) -> Result<Option<Vec<String>>> {
        let Some(count) = run.key_count else { return Ok(None) };
        let sql = "SELECT kind, key_text FROM @keys WHERE run_id = ? AND kind IN ('listed', 'page') ORDER BY key_no";
        let mut keys = Vec::with_capacity(count as usize);
        for mut row in self.begin(Session { writes: false, ..MANY_KEYS }).await?.query(sql, args![run.id]).await? {
            keys.extend(if row.text()? == "page" { row.json()? } else { vec![row.text()?] });
        }
        Ok(Some(keys))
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
