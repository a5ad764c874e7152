//! Other sessions of a server: those that hold what Stride waits for, and Stride's own that must be ended.

use crate::{BATCH, Db, Row, Session, Tag, Tx, args};
use stride_base::{Engine, Result};
use uuid::Uuid;

const POSTGRES_BLOCKER: &str =
    "SELECT concat('session ', pid, ' of ', usename, ' (' || NULLIF(application_name, '') || ')')
    FROM pg_stat_activity WHERE pid = ANY(pg_blocking_pids(?)) ORDER BY xact_start LIMIT 1";
/// MySQL's and MariaDB's lists of lock waits, each with its columns for who waits and who blocks.
const LOCK_WAITS: [[&str; 3]; 2] = [
    ["performance_schema.data_lock_waits", "requesting_engine_transaction_id", "blocking_engine_transaction_id"],
    ["information_schema.innodb_lock_waits", "requesting_trx_id", "blocking_trx_id"],
];

impl Db {
    async fn first_text(&self, sql: &str, id: i64) -> Result<Option<String>> {
        self.begin(Session::ONE_READ).await?.first(sql, args![id]).await?.map(|mut row| row.text()).transpose()
    }

    /// Names the session that this one is waiting for, if it waits.
    pub async fn blocker(&self, waiting: i64) -> Result<Option<String>> {
        if self.engine() == Engine::Postgres {
            return self.first_text(POSTGRES_BLOCKER, waiting).await;
        }
        let [mysql, mariadb] = LOCK_WAITS.map(|[waits, waiter, blocker]| {
            format!(
                "SELECT CONCAT('session ', b.trx_mysql_thread_id) FROM {waits} w
                 JOIN information_schema.innodb_trx r ON r.trx_id = w.{waiter}
                 JOIN information_schema.innodb_trx b ON b.trx_id = w.{blocker}
                 WHERE r.trx_mysql_thread_id = ? ORDER BY b.trx_started LIMIT 1"
            )
        });
        match self.first_text(&mariadb, waiting).await {
            Err(_) => self.first_text(&mysql, waiting).await,
            found => found,
        }
    }

    /// Ends the sessions of a run, or with `but`, those of other attempts at one range. A failure is only logged,
    /// since the gate and the ledger keep those sessions from committing.
    pub async fn end_sessions(&self, run: Uuid, but: Option<Tag>) {
        let names = but.map_or_else(|| [String::new(), Tag::of_run(run), String::new()], Tag::names);
        let [_, whose, spared] = &names;
        let ended = async {
            // The pool may be full of sessions that wait for the one to be ended.
            let mut tx = Self::new(self.address().clone(), 1)?.begin(Session::OWN_READ).await?;
            for id in tagged_sessions(&mut tx, whose, spared).await? {
                tx.end_session(id).await?;
            }
            tx.commit().await
        };
        // No SQLite session can end another.
        if self.engine() != Engine::Sqlite
            && let Err(error) = ended.await
        {
            tracing::warn!("cannot end the sessions that hold a run's locks: {error}");
        }
    }
}

/// The sessions that have the tag `whose`, but not the tag `spared`.
async fn tagged_sessions(tx: &mut Tx, whose: &str, spared: &str) -> Result<Vec<i64>> {
    if tx.engine() == Engine::Postgres {
        let sql = "SELECT pid FROM pg_stat_activity WHERE starts_with(application_name, ?) AND application_name <> ?";
        return tx.query(sql, args![whose, spared]).await?.iter_mut().map(Row::int).collect();
    }
    // Other sessions' statements may hold any bytes, and MySQL's `information_schema.processlist` fails on those.
    let listed = tx.script("SET SESSION character_set_results = binary; SHOW PROCESSLIST").await?;
    let ids = listed.iter().map(|row| Ok(format!("SELECT {} AS id", Row::from(row).int()?)));
    let mut tagged = Vec::new();
    for ids in ids.collect::<Result<Vec<_>>>()?.chunks(BATCH) {
        let sql = format!(
            "SELECT id FROM ({}) AS listed
             WHERE IS_USED_LOCK(CONCAT(?, id)) IS NOT NULL AND IS_USED_LOCK(CONCAT(?, id)) IS NULL",
            ids.join(" UNION ALL ")
        );
        for mut row in tx.query(&sql, args![whose, spared]).await? {
            tagged.push(row.int()?);
        }
    }
    Ok(tagged)
}
