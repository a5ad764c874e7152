//! The ledger, which says how far each chunk has committed, and the gate, which stops a run's commits.

use crate::base::Engine;
use crate::db::{Db, Row, Session, Syntax, Tx, Value};
use crate::error::despite_contention;
use crate::keys::Key;
use crate::run::{Run, Skipped};
use crate::table::Relation;
use crate::{Error, Kind, Result, args};
use std::collections::HashMap;
use uuid::Uuid;

pub const TABLES: [&str; 2] = ["stride_ledger", "stride_gates"];

const DDL: [&str; 2] = [
    "CREATE TABLE stride_ledger (run_uuid VARCHAR(36) NOT NULL, range_no BIGINT NOT NULL, chunk_no BIGINT NOT NULL, \
     version BIGINT NOT NULL, done BIGINT NOT NULL, last_key {text}, row_count BIGINT NOT NULL, skipped {text}, \
     PRIMARY KEY (run_uuid, range_no, chunk_no)){options}",
    "CREATE TABLE stride_gates (run_uuid VARCHAR(36) NOT NULL PRIMARY KEY, namespace VARCHAR(40) NOT NULL, \
     job VARCHAR(190) NOT NULL, epoch BIGINT NOT NULL, skipped BIGINT NOT NULL, succeeded BIGINT NOT NULL, \
     created_at BIGINT NOT NULL, sealed_at BIGINT){options}",
];

/// A sealed gate outlives its run by this long, lest a frozen leader make it anew.
const SEALED_KEEP: i64 = 7 * 86_400_000;

/// One chunk's row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// 0 until the row exists.
    pub version: i64,
    pub done: bool,
    pub last_key: Option<Key>,
    pub rows: i64,
    pub skipped: Vec<Skipped>,
}

/// Where an entry stands in the ledger.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub run: Uuid,
    pub range: i64,
    pub chunk: i64,
}

/// What a run has committed.
#[derive(Debug, Default)]
pub struct Totals {
    pub rows: i64,
    pub chunks_done: i64,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone)]
pub struct Ledger {
    pub db: Db,
}

/// What creates the two tables.
pub fn ddl(engine: Engine) -> [String; 2] {
    DDL.map(|sql| Syntax::of(engine).spell(sql))
}

fn skipped(row: &mut Row) -> Result<Vec<Skipped>> {
    Ok(row.json::<Option<_>>()?.unwrap_or_default())
}

fn stopped() -> Error {
    Kind::Stopped.error("the run has been stopped")
}

/// The condition that finds a place. It holds no text of users', and so is written out.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "run_uuid = '{}' AND range_no = {} AND chunk_no = {}", self.run, self.range, self.chunk)
    }
}

/// Takes the entry from the version that was read. A rival waits here, and loses before any of its effect is sent.
pub async fn take(tx: &mut Tx, place: Place, read: &Entry) -> Result<()> {
    let Place { run, range, chunk } = place;
    let sql = match read.version {
        0 => format!(
            "{{insert_new}} INTO stride_ledger VALUES ('{run}', {range}, {chunk}, 1, 0, NULL, 0, NULL){{if_new}}"
        ),
        version => format!("UPDATE stride_ledger SET version = version + 1 WHERE {place} AND version = {version}"),
    };
    let lost = Kind::Contention.error("another attempt has moved the chunk on");
    tx.defer(&tx.syntax().spell(&sql), args![], Some(lost)).await
}

/// Writes the entry that `take` holds, and passes the gate. Only the commit may follow.
pub async fn record(tx: &mut Tx, run: &Run, place: Place, read: &Entry, next: &Entry) -> Result<()> {
    let last_key = next.last_key.as_ref().map(Value::json).transpose()?;
    let skipped = (!next.skipped.is_empty()).then(|| Value::json(&next.skipped)).transpose()?;
    // The version is another if the transaction was rolled back since `take`, as a procedure's handler may allow.
    let taken = format!("{place} AND version = {}", read.version + 1);
    let sql = format!("UPDATE stride_ledger SET done = ?, last_key = ?, row_count = ?, skipped = ? WHERE {taken}");
    let gone = Kind::Permanent.error("the job's SQL ended its transaction, or changed the ledger");
    tx.defer(&sql, args![i64::from(next.done), last_key, next.rows, skipped], Some(gone)).await?;
    let more = next.skipped.len() as i64 - read.skipped.len() as i64;
    let gate = format!("run_uuid = '{}' AND epoch = {}", run.uuid, run.epoch);
    if more != 0 {
        tx.defer(&format!("UPDATE stride_gates SET skipped = skipped + ? WHERE {gate}"), args![more], None).await?;
    }
    if tx.is_galera() {
        // A lock does not reach the other nodes. Only a change conflicts with a stop that commits on one of them.
        tx.defer(&format!("UPDATE stride_gates SET created_at = created_at ^ 1 WHERE {gate}"), args![], None).await?;
    }
    let sql = tx.syntax().spell(&format!("SELECT skipped FROM stride_gates WHERE {gate}{{for_share}}"));
    let total = tx.first(&sql, args![]).await?.ok_or_else(stopped)?.int()?;
    match next.skipped.last().filter(|_| more > 0 && total > run.job.max_skipped.into()) {
        Some(Skipped { key, error, .. }) => {
            let message = format!("key {key}: {error}; skipping it would pass `max_skipped` = {}", run.job.max_skipped);
            Err(Kind::Permanent.error(message))
        }
        None => Ok(()),
    }
}

impl Ledger {
    pub fn new(db: Db) -> Self {
        Self { db }
    }

    pub async fn exists(&self) -> Result<[bool; 2]> {
        let mut tx = self.db.begin(Session::OWN_READ).await?;
        let mut found = [false; 2];
        for (found, name) in found.iter_mut().zip(TABLES) {
            *found = Relation::find(&mut tx, &[name.into()]).await?.is_some();
        }
        tx.commit().await.map(|()| found)
    }

    /// Creates only what is absent, so that an account that may not create tables can use ones made for it.
    async fn create(&self) -> Result<()> {
        for (sql, _) in ddl(self.db.engine()).into_iter().zip(self.exists().await?).filter(|(_, found)| !found) {
            let mut tx = self.db.begin(Session::OWN).await?;
            match tx.script(&sql).await {
                Ok(_) => tx.commit().await?,
                Err(error) if error.kind == Kind::Duplicate => tx.rollback().await,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn no_gate(&self) -> Error {
        let message = format!("the run's gate is not in {}", self.db.address());
        Kind::Missing.error(message).help("this is another database than the run began in, or its ledger was dropped")
    }

    /// Lets commits through at the run's epoch. A gate that was opened before is never made anew.
    pub async fn open_gate(&self, namespace: &str, run: &Run) -> Result<()> {
        if run.opened > 0 {
            return self.raise_gate(run, false).await;
        }
        let insert = || async {
            let mut tx = self.db.begin(Session::OWN).await?;
            let sql =
                tx.syntax().spell("{insert_new} INTO stride_gates VALUES (?, ?, ?, ?, 0, 0, {now}, NULL){if_new}");
            let made = tx.execute(&sql, args![run.uuid, namespace, &run.name, run.epoch]).await?;
            tx.commit().await.map(|()| made == 1)
        };
        let made = match insert().await {
            Err(error) if error.kind == Kind::Missing => async { self.create().await.and(insert().await) }.await,
            made => made,
        };
        let help = "`stride check` prints the DDL and the GRANT; or set `ledger = false`";
        let made = made.map_err(|error| match error.kind {
            Kind::Denied => error.context("cannot write the ledger").help(help),
            _ => error,
        })?;
        if made { Ok(()) } else { self.raise_gate(run, false).await }
    }

    /// Moves the gate up to the run's epoch. Once this returns, nothing claimed under an earlier one can commit.
    pub async fn raise_gate(&self, run: &Run, succeeded: bool) -> Result<()> {
        let raised = despite_contention(|| async {
            let mut tx = self.db.begin(Session::OWN).await?;
            let sql = "UPDATE stride_gates SET epoch = ?, succeeded = ? WHERE run_uuid = ? AND epoch <= ?";
            match tx.execute(sql, args![run.epoch, i64::from(succeeded), run.uuid, run.epoch]).await {
                Ok(0) => match tx.first("SELECT 1 FROM stride_gates WHERE run_uuid = ?", args![run.uuid]).await? {
                    None => Err(self.no_gate()),
                    Some(_) => Err(Kind::Failed
                        .error("the run's gate is ahead of the store")
                        .help("was the store restored from a backup?")),
                },
                Ok(_) => tx.commit().await,
                Err(error) => {
                    tx.rollback().await;
                    if error.kind.is_contention() {
                        self.db.end_sessions(run.uuid, None).await;
                    }
                    Err(error)
                }
            }
        });
        raised.await.map_err(|error| if error.kind == Kind::Missing { self.no_gate() } else { error })
    }

    /// A range's entries by chunk, provided that the gate is open to this run.
    pub async fn read(&self, run: &Run, range: i64) -> Result<HashMap<i64, Entry>> {
        let mut tx = self.db.begin(Session::ONE_READ).await?;
        let sql =
            "SELECT g.epoch, l.chunk_no, l.version, l.done, l.last_key, l.row_count, l.skipped FROM stride_gates g
            LEFT JOIN stride_ledger l ON l.run_uuid = g.run_uuid AND l.range_no = ? WHERE g.run_uuid = ?";
        let rows = match tx.query(sql, args![range, run.uuid]).await {
            Ok(rows) if !rows.is_empty() => rows,
            Err(error) if error.kind != Kind::Missing => return Err(error),
            _ => return Err(self.no_gate()),
        };
        tx.commit().await?;
        let mut entries = HashMap::new();
        for mut row in rows {
            if row.int()? != run.epoch {
                return Err(stopped());
            }
            let Some(chunk) = row.maybe_int()? else { continue };
            let (version, done, last_key, rows) = (row.int()?, row.flag()?, row.json()?, row.int()?);
            entries.insert(chunk, Entry { version, done, last_key, rows, skipped: skipped(&mut row)? });
        }
        Ok(entries)
    }

    pub async fn totals(&self, run: Uuid) -> Result<Totals> {
        let mut tx = self.db.begin(Session::ONE_READ).await?;
        let from = "FROM stride_ledger WHERE run_uuid = ? AND range_no >= 0";
        let sums =
            format!("SELECT CAST(SUM(row_count) AS {{bigint}}), CAST(SUM(done) AS {{bigint}}), COUNT(skipped) {from}");
        let mut totals = Totals::default();
        if let Some(mut row) = tx.first(&tx.syntax().spell(&sums), args![run]).await? {
            (totals.rows, totals.chunks_done) = (row.maybe_int()?.unwrap_or(0), row.maybe_int()?.unwrap_or(0));
            if row.flag()? {
                let sql = format!("SELECT skipped {from} AND skipped IS NOT NULL ORDER BY range_no, chunk_no");
                for mut row in tx.query(&sql, args![run]).await? {
                    totals.skipped.extend(skipped(&mut row)?);
                }
            }
        }
        tx.commit().await.map(|()| totals)
    }

    /// The job's latest run here, if it did not succeed. It shows what a lost store left unfinished.
    pub async fn unfinished(&self, namespace: &str, job: &str) -> Result<Option<Uuid>> {
        let mut tx = self.db.begin(Session::OWN_READ).await?;
        let sql = "SELECT succeeded, run_uuid FROM stride_gates WHERE namespace = ? AND job = ? ORDER BY created_at DESC LIMIT 1";
        match tx.first(sql, args![namespace, job]).await {
            Ok(Some(mut row)) => (!row.flag()?).then(|| row.parse()).transpose(),
            Err(error) if error.kind != Kind::Missing => Err(error),
            _ => Ok(None),
        }
    }

    /// Shuts the runs' gates for good, and drops their entries.
    pub async fn forget(&self, runs: &[Uuid]) -> Result<()> {
        let runs = runs.iter().map(|run| format!("'{run}'")).collect::<Vec<_>>().join(", ");
        self.prune(&format!(
            "UPDATE stride_gates SET epoch = {}, sealed_at = {{now}} WHERE run_uuid IN ({runs});
             DELETE FROM stride_ledger WHERE run_uuid IN ({runs})",
            i64::MAX
        ))
        .await
    }

    /// Drops the gates that were shut long enough ago. It reads every gate.
    pub async fn sweep_gates(&self) -> Result<()> {
        self.prune(&format!("DELETE FROM stride_gates WHERE sealed_at < {{now}} - {SEALED_KEEP}")).await
    }

    async fn prune(&self, script: &str) -> Result<()> {
        let mut tx = self.db.begin(Session::OWN_BULK).await?;
        match tx.script(&tx.syntax().spell(script)).await {
            Ok(_) => tx.commit().await,
            Err(error) if error.kind == Kind::Missing => Ok(()),
            Err(error) => Err(error),
        }
    }
}
