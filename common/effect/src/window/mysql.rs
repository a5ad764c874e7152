//! Looks for a window's late rows on MySQL.
//!
//! There a row gets its statement's time, so only what is already written can be late. A read of uncommitted rows shows
//! that, with no privilege and no lock.

use super::{GROUPS, LOOK_EVERY, Waiting, Watched, Window, query};
use std::collections::{BTreeSet, HashMap};
use std::time::Instant;
use stride_base::{Engine, Kind, Result};
use stride_db::{Isolation, Session, args};

const OLDEST_WRITER: &str = "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx
    WHERE trx_rows_modified > 0 AND trx_mysql_thread_id <> CONNECTION_ID() ORDER BY trx_started LIMIT 1";

const WRITERS: &str = "SELECT CAST(trx_id AS CHAR), trx_mysql_thread_id FROM information_schema.innodb_trx
    WHERE trx_rows_modified > 0 AND trx_mysql_thread_id <> CONNECTION_ID()";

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
        let rows = query(&mut tx, &self.part, &sql).await?;
        tx.commit().await?;
        rows.into_iter().map(|mut row| Ok((row.int()?, (row.int()?, row.int()?)))).collect()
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

    /// The transactions that have written anything, each with its session.
    async fn writers(&self) -> Result<HashMap<String, i64>> {
        let rows =
            self.db.begin(Session::ONE_READ).await?.query(WRITERS, args![]).await.map_err(|error| {
                match error.kind {
            Kind::Denied => error
                .context("the job's SQL does not show which table its window is of, so it must wait for every writer")
                .help("grant the account PROCESS, or name that table in the job's SQL"),
            _ => error,
        }
            })?;
        rows.into_iter().map(|mut row| Ok((row.text()?, row.int()?))).collect()
    }

    async fn wait_for_every_writer(&self, waiting: &dyn Waiting) -> Result<()> {
        let mut open = self.writers().await?;
        while let Some(session) = open.values().min() {
            waiting
                .waits_on(format!("a transaction that was open at the end of its window: session {session}"))
                .await?;
            tokio::time::sleep(LOOK_EVERY).await;
            let still = self.writers().await?;
            open.retain(|id, _| still.contains_key(id));
        }
        Ok(())
    }

    pub(super) async fn wait_on_mysql(&self, waiting: &dyn Waiting) -> Result<()> {
        if self.is_opaque {
            return self.wait_for_every_writer(waiting).await;
        }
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
