//! Staging in another database.
//!
//! Copies go straight into the archive's tables, and in the same transaction a row of `stride_staged` lists their keys.
//! A chunk has at most one such row.

use super::{Staged, Staging, fenced_out, no_fence};
use crate::moving::archive_tables::define;
use crate::moving::load::Load;
use async_trait::async_trait;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Db, Row, Session, Tag, Tx, Value, args};
use stride_model::layout::Class;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_table::{Family, KeyedRows};

const TABLE: (&str, &str) = (
    "stride_staged",
    "run_uuid VARCHAR(36) NOT NULL, chunk_no BIGINT NOT NULL, epoch BIGINT NOT NULL, token VARCHAR(36), detail {text}, \
     row_keys {text}, PRIMARY KEY (run_uuid, chunk_no)",
);
/// The row that is a run's fence.
const FENCE: &str = "run_uuid = ? AND chunk_no = -1";

pub(crate) struct StagedRows(pub Db);

impl StagedRows {
    async fn change(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        let mut tx = self.0.begin(Session::OWN_BULK).await?;
        tx.execute(&tx.syntax().spell(sql), values).await?;
        tx.commit().await
    }

    /// Whether InnoDB's log must be flushed after a commit, for that to outlast a crash of the archive's machine.
    pub async fn needs_flush(&self) -> Result<bool> {
        if self.0.engine() != Engine::MySql {
            return Ok(false);
        }
        let asked = self.0.begin(Session::OWN_READ).await?.script("SELECT @@innodb_flush_log_at_trx_commit").await?;
        match asked.only().int()? {
            0 => Err(Error::usage(
                "the archive's server may forget a commit when it crashes, and by then the live rows would be gone",
                "SET GLOBAL innodb_flush_log_at_trx_commit = 1",
            )),
            setting => Ok(setting == 2),
        }
    }

    pub async fn flush(&self) -> Result<()> {
        let flushed = self.0.begin(Session::OWN_BULK).await?.script("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS").await;
        flushed.map(drop).map_err(|error| match error.kind {
            Kind::Denied => error
                .help("the archive's commits must be durable: set innodb_flush_log_at_trx_commit = 1, or GRANT RELOAD"),
            _ => error,
        })
    }

    /// The try's transaction in the archive. Another try at its chunk waits for it, and then loses.
    pub async fn begin(&self, part: &Part, staged: &Staged) -> Result<Tx> {
        // No range has this number, so the session is ended only when its whole run stops.
        let tag = Some(Tag { run: staged.run, range: -9, attempt: 0 });
        let mut tx = self.0.begin(Session { tag, ..crate::moving::session(part) }).await?;
        if !part.spec.is_trial {
            let sql = tx.syntax().spell("{insert_new} INTO stride_staged VALUES (?, ?, ?, ?, ?, NULL){if_new}");
            let values = args![staged.run, staged.chunk, staged.epoch, staged.token, tx.storable(Value::json(staged)?)];
            if tx.execute(&sql, values).await? != 1 {
                return Err(stride_ledger::lost_race());
            }
        }
        Ok(tx)
    }

    /// Lists the rows that the `archive` has of this load, and commits if the fence lets it.
    pub async fn commit(
        &self,
        mut tx: Tx,
        staged: &Staged,
        load: &Load,
        live: &Family,
        archive: &Family,
    ) -> Result<()> {
        let mut all = Vec::new();
        for batch in load {
            let (keyed, table) = (batch.keyed(live, archive)?, archive.table(batch.member));
            let is_plain = table.columns_named(&keyed.columns)?.iter().all(|column| column.class == Class::Integer);
            if !is_plain
                || keyed.keys.len() != batch.rows.len()
                || !table.is_unique(&keyed.columns)
                || tx.engine() == Engine::Sqlite
            {
                keyed.check_found(&mut tx, table).await?;
            }
            all.push(keyed);
        }
        let sql = "UPDATE stride_staged SET row_keys = ? WHERE run_uuid = ? AND chunk_no = ?";
        tx.execute(sql, args![tx.storable(Value::json(&all)?), staged.run, staged.chunk]).await?;
        if tx.is_galera() {
            // A lock does not reach the other nodes.
            tx.execute(&format!("UPDATE stride_staged SET token = ? WHERE {FENCE}"), args![staged.token, staged.run])
                .await?;
        }
        let sql = tx.syntax().spell(&format!("SELECT epoch FROM stride_staged WHERE {FENCE}{{for_share}}"));
        let fence = tx.first(&sql, args![staged.run]).await?.ok_or_else(no_fence)?.int()?;
        if fence > staged.epoch { Err(fenced_out()) } else { tx.commit().await }
    }
}

#[async_trait]
impl Staging for StagedRows {
    async fn make_fence(&self, run: &Run) -> Result<()> {
        define(&self.0.clone().with_memory(None), TABLE).await?;
        self.change(
            "{insert_new} INTO stride_staged (run_uuid, chunk_no, epoch) VALUES (?, -1, 0){if_new}",
            args![run.uuid],
        )
        .await
    }

    async fn has_fence(&self, run: &Run) -> Result<bool> {
        let sql = format!("SELECT 1 FROM stride_staged WHERE {FENCE}");
        match self.0.begin(Session::ONE_READ).await?.first(&sql, args![run.uuid]).await {
            Err(error) if error.kind == Kind::Missing => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    async fn raise_fence(&self, run: &Run) -> Result<()> {
        let sql = format!("UPDATE stride_staged SET epoch = ? WHERE {FENCE} AND epoch < ?");
        self.change(&sql, args![run.epoch, run.uuid, run.epoch]).await
    }

    async fn list(&self, beside: Option<&Staged>) -> Result<Vec<Staged>> {
        let (condition, values) = match beside {
            Some(staged) => ("run_uuid = ? AND chunk_no = ?", args![staged.run, staged.chunk]),
            None => ("chunk_no >= 0", args![]),
        };
        let sql = format!("SELECT detail FROM stride_staged WHERE {condition}");
        self.0.begin(Session::ONE_READ).await?.query(&sql, values).await?.iter_mut().map(Row::json).collect()
    }

    async fn conclude(&self, staged: &Staged, has_committed: bool) -> Result<()> {
        let (mut tx, own) = (self.0.begin(Session::OWN_BULK).await?, "run_uuid = ? AND chunk_no = ? AND token = ?");
        let values = args![staged.run, staged.chunk, staged.token];
        let are_live = has_committed == staged.is_restore;
        let sql = tx.syntax().spell(&format!("SELECT row_keys FROM stride_staged WHERE {own}{{for_update}}"));
        if are_live && let Some(mut row) = tx.first(&sql, values.clone()).await? {
            for rows in row.json::<Vec<KeyedRows>>()?.iter().rev() {
                rows.delete(&mut tx).await?;
            }
        }
        tx.execute(&format!("DELETE FROM stride_staged WHERE {own}"), values).await?;
        tx.commit().await
    }

    async fn drop_fence(&self, run: &Run) -> Result<()> {
        self.change(&format!("DELETE FROM stride_staged WHERE {FENCE}"), args![run.uuid]).await
    }
}
