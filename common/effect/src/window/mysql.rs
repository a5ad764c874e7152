//! On MySQL a row gets its statement's time, so only what is already written can be late. A read of uncommitted rows
//! shows that, with no privilege and no lock.

use super::{LOOK_EVERY, Waiting, Watched, Window, query};
use std::collections::{BTreeSet, HashMap};
use std::time::Instant;
use stride_base::{Engine, Result};
use stride_db::{Isolation, Row, Session, args};

/// Rows are compared in so many groups. On a busy table, each has a quiet moment though the whole never does.
const GROUPS: u32 = 4_096;

const OLDEST_WRITER: &str = "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx
    WHERE trx_rows_modified > 0 AND trx_mysql_thread_id <> CONNECTION_ID() ORDER BY trx_started LIMIT 1";

impl Window {
    /// Each group's count and checksum.
    async fn digest(&self, watched: &Watched, isolation: Isolation) -> Result<HashMap<i64, (i64, i64)>> {
        let key = watched.table.primary_key().iter().map(|column| Engine::MySql.quote(column));
        let columns = key.chain(watched.condition.iter().map(|(_, operand)| operand.clone()));
        let bytes: String = columns.map(|column| format!(", CAST({column} AS BINARY)")).collect();
        let sql = format!(
            "SELECT CAST(sum % {GROUPS} AS SIGNED), COUNT(*), CAST(BIT_XOR(sum) AS SIGNED)
             FROM (SELECT CRC32(CONCAT_WS(',', 0{bytes})) AS sum {}) AS sums GROUP BY 1",
            watched.rows()
        );
        let mut tx = self.db.begin(Session { isolation, ..self.part.reading() }).await?;
        let rows = query(&mut tx, &self.part, &sql).await?.into_iter().map(Row::new);
        tx.commit().await?;
        rows.map(|mut row| Ok((row.int()?, (row.int()?, row.int()?)))).collect()
    }

    /// The groups in which what is committed is not all that is written.
    async fn unsettled(&self, watched: &Watched) -> Result<BTreeSet<i64>> {
        let written = self.digest(watched, Isolation::Dirty).await?;
        let committed = self.digest(watched, Isolation::Own).await?;
        Ok(written
            .into_iter()
            .filter(|(group, sums)| committed.get(group) != Some(sums))
            .map(|(group, _)| group)
            .collect())
    }

    async fn oldest_writer(&self) -> Result<Option<i64>> {
        let first = self.db.begin(Session::ONE_READ).await?.first(OLDEST_WRITER, args![]).await?;
        first.map(|mut row| row.int()).transpose()
    }

    pub(super) async fn wait_on_mysql(&self, waiting: &dyn Waiting) -> Result<()> {
        for watched in &self.tables {
            let (mut started, mut groups) = (Instant::now(), self.unsettled(watched).await?);
            while !groups.is_empty() {
                let took = started.elapsed();
                let who = match self.oldest_writer().await {
                    Ok(id) => id.map(|id| format!("; the oldest that has written is that of session {id}")),
                    Err(error) => Some(format!("; the account may not see whose ({})", error.message)),
                };
                let (table, who) = (watched.table.name(), who.unwrap_or_default());
                waiting
                    .waits_on(format!("an open transaction, which has written to its window in {table}{who}"))
                    .await?;
                tokio::time::sleep(LOOK_EVERY.max(4 * took)).await;
                started = Instant::now();
                groups = &groups & &self.unsettled(watched).await?;
            }
        }
        Ok(())
    }
}
