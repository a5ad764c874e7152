//! What a run's handlers have logged. Each run keeps its first lines, and a count of the others.

use crate::{Page, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::time::rfc3339;
use stride_db::{Value, args};
use stride_model::run::RunId;

pub const MAX_LOG_LINES: i64 = 10_000;
const MAX_LOG_BYTES: i64 = 2 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// Its place in the run's log, from 1.
    pub id: i64,
    pub at: String,
    pub node: Option<String>,
    pub range: Option<i64>,
    pub text: String,
    /// Given on the last line, if that only says how many were dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<i64>,
}

impl Store {
    /// Tells whether the log is full. Once a line has been dropped, all later ones are.
    pub async fn add_to_log(&self, run: RunId, lines: &[LogLine], dropped: i64) -> Result<bool> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            tx.insert_new("@log_sizes (run_id)", &[args![run]]).await?;
            let sql = "SELECT line_count, byte_count, dropped FROM @log_sizes WHERE run_id = ?{for_update}";
            let Some(mut row) = tx.query(sql, args![run]).await?.pop() else { return Ok(true) };
            let (mut count, mut bytes, lost, mut rows) = (row.int()?, row.int()?, row.int()?, Vec::new());
            for line in lines {
                if lost > 0 || count >= MAX_LOG_LINES || bytes >= MAX_LOG_BYTES {
                    break;
                }
                (count, bytes) = (count + 1, bytes + line.text.len() as i64);
                rows.push(args![run, count, tx.tx.storable(Value::json(&LogLine { id: count, ..line.clone() })?)]);
            }
            let lost = lost + dropped + (lines.len() - rows.len()) as i64;
            tx.insert("@logs", &rows).await?;
            let sql = "UPDATE @log_sizes SET line_count = ?, byte_count = ?, dropped = ?, dropped_at = {now} WHERE run_id = ?";
            tx.defer(sql, args![count, bytes, lost, run]).await?;
            tx.commit().await.map(|()| lost > 0)
        })
        .await
    }

    pub async fn log(&self, run: RunId, page: Page) -> Result<Vec<LogLine>> {
        let mut tx = self.read().await?;
        // Read first: once any is dropped, no line is added.
        let size = tx
            .query("SELECT line_count, dropped, dropped_at FROM @log_sizes WHERE run_id = ?", args![run])
            .await?
            .pop();
        let sql = format!("SELECT line FROM @logs WHERE run_id = ?{}", page.sql(&["run_id"], "line_no", false));
        let mut lines = tx
            .query(&sql, args![run])
            .await?
            .into_iter()
            .map(|mut row| row.json())
            .collect::<Result<Vec<LogLine>>>()?;
        let Some(mut size) = size else { return Ok(lines) };
        let (count, dropped, at) = (size.int()?, size.int()?, rfc3339(size.int()?));
        if dropped > 0 && lines.len() < page.limit as usize && page.after.unwrap_or(0) + i64::from(page.offset) <= count
        {
            let text = format!("{dropped} later lines were dropped, as a run keeps {MAX_LOG_LINES} lines or 2 MiB");
            lines.push(LogLine { id: count + 1, at, text, dropped: Some(dropped), ..LogLine::default() });
        }
        Ok(lines)
    }
}
