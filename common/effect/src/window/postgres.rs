//! On PostgreSQL a row gets its transaction's start for its time, so any open transaction may yet add to the window.

use super::{LOOK_EVERY, Waiting, Window};
use std::time::{Duration, Instant};
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{Row, Session, Value, args, list};

/// How long a transaction that has written nothing to the tables, such as a dump, can hold up the work.
const IDLE_PATIENCE: Millis = 60_000;
/// The least that it gets, where the window ended long ago.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Open {
    pub id: String,
    name: String,
    has_written: bool,
}

impl Window {
    /// Those of this database's other clients, prepared ones included. It needs no privilege.
    pub(super) async fn open_transactions(&self) -> Result<Vec<Open>> {
        let mut values: Vec<Value> = self.tables.iter().map(|watched| watched.table.sql().into()).collect();
        let is_opaque = self.is_opaque || self.tables.iter().any(|watched| watched.table.relation.is_view);
        let sql = format!(
            "WITH RECURSIVE watched AS (SELECT oid FROM pg_class WHERE oid IN ({})
                UNION SELECT inhrelid FROM pg_inherits JOIN watched ON inhparent = oid)
             SELECT l.virtualtransaction, MAX(CASE WHEN l.pid IS NULL THEN 'a prepared transaction'
                    ELSE concat('session ', l.pid, ' of ', a.usename, ' (' || NULLIF(a.application_name, '') || ')') END),
                COUNT(*) FILTER (WHERE l.mode = 'RowExclusiveLock' AND ({is_opaque} OR l.relation IN (TABLE watched)))
             FROM pg_locks l LEFT JOIN pg_stat_activity a ON a.pid = l.pid, pg_database d
             WHERE d.datname = current_database() AND l.locktype IN ('virtualxid', 'relation')
                AND (l.pid IS NULL AND l.database = d.oid
                    OR a.datid = d.oid AND a.usesysid IS NOT NULL AND l.pid <> pg_backend_pid())
                AND COALESCE(EXTRACT(EPOCH FROM a.xact_start) * 1000 <= ?::bigint, true)
             GROUP BY 1 ORDER BY 3 DESC",
            list(values.iter().map(|_| "to_regclass(?::text)")),
        );
        values.extend(args![self.start_of_work()]);
        let read = |mut row: Row| Ok(Open { id: row.text()?, name: row.text()?, has_written: row.int()? > 0 });
        self.db.begin(Session::ONE_READ).await?.query(&sql, values).await?.into_iter().map(read).collect()
    }

    /// Returns the transactions that it has given up on.
    pub(super) async fn wait_on_postgres(&self, waiting: &dyn Waiting) -> Result<Vec<String>> {
        let (started, mut open) = (Instant::now(), self.open_transactions().await?);
        while let Some(first) = open.first() {
            let may_go_on = self.can_be_counted() && !first.has_written && started.elapsed() > LEAST_PATIENCE;
            if may_go_on && self.source_clock().await? > self.start_of_work() + IDLE_PATIENCE {
                break;
            }
            if started.elapsed() > LOOK_EVERY {
                waiting
                    .waits_on(format!("a transaction that was open at the end of its window: {}", first.name))
                    .await?;
            }
            tokio::time::sleep(started.elapsed().min(LOOK_EVERY)).await;
            let mut still = self.open_transactions().await?;
            still.retain(|transaction| open.iter().any(|known| known.id == transaction.id));
            open = still;
        }
        Ok(open.into_iter().map(|transaction| transaction.id).collect())
    }
}
