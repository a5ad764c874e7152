//! The ledger's tables, and their version. They move forward once, and a process of an older version then commits nothing.

use crate::Ledger;
use crate::gate::MARKER;
use stride_base::back_off::despite_contention;
use stride_base::{Error, Kind, Result};
use stride_db::{Session, Tx, Value, args};
use stride_model::run::Skipped;
use stride_table::Table;

pub(crate) const VERSION: i64 = 3;
/// The version is the epoch of a gate that is no run's.
pub(crate) const READ_VERSION: &str = "SELECT epoch FROM stride_gates WHERE run_uuid = 'version'";

/// Each with its columns. In all of them, `run_uuid` is a gate's id. The first two outlast a run's pruning.
pub const TABLES: [(&str, &str); 7] = [
    (
        "stride_gates",
        "run_uuid VARCHAR(36) NOT NULL PRIMARY KEY, namespace VARCHAR(40) NOT NULL, job VARCHAR(190) NOT NULL, \
         epoch BIGINT NOT NULL, skipped_count BIGINT NOT NULL, succeeded BIGINT NOT NULL, created_at BIGINT NOT NULL, \
         sealed_at BIGINT, of_run VARCHAR(36), source_name VARCHAR(190), standing VARCHAR(16), variant VARCHAR(36), \
         scheduled_at BIGINT, listed BIGINT NOT NULL DEFAULT 0",
    ),
    (
        "stride_marks",
        "id VARCHAR(36) NOT NULL PRIMARY KEY, version BIGINT NOT NULL, mark BIGINT NOT NULL, foreign_mark BIGINT NOT NULL, \
         run_no BIGINT NOT NULL, of_run VARCHAR(36) NOT NULL, node VARCHAR(190) NOT NULL",
    ),
    (
        "stride_ledger",
        "run_uuid VARCHAR(36) NOT NULL, range_no BIGINT NOT NULL, chunk_no BIGINT NOT NULL, version BIGINT NOT NULL, \
         done BIGINT NOT NULL, last_key {text}, row_count BIGINT NOT NULL, skipped_count BIGINT NOT NULL DEFAULT 0, \
         written_count BIGINT NOT NULL DEFAULT 0, call_for BIGINT, PRIMARY KEY (run_uuid, range_no, chunk_no)",
    ),
    (
        "stride_skipped",
        "run_uuid VARCHAR(36) NOT NULL, range_no BIGINT NOT NULL, chunk_no BIGINT NOT NULL, key_no BIGINT NOT NULL, \
         detail {text} NOT NULL, PRIMARY KEY (run_uuid, range_no, chunk_no, key_no)",
    ),
    (
        "stride_calls",
        "run_uuid VARCHAR(36) NOT NULL, range_no BIGINT NOT NULL, chunk_no BIGINT NOT NULL, slice_no BIGINT NOT NULL, \
         lineage VARCHAR(36) NOT NULL, slice {bytes} NOT NULL, PRIMARY KEY (run_uuid, range_no, chunk_no, slice_no)",
    ),
    (
        "stride_called",
        "lineage VARCHAR(36) NOT NULL, key_hash VARCHAR(36) NOT NULL, run_uuid VARCHAR(36) NOT NULL, \
         PRIMARY KEY (lineage, key_hash)",
    ),
    (
        "stride_moves",
        "run_uuid VARCHAR(36) NOT NULL, token VARCHAR(36) NOT NULL, tally {text}, bereft {text}, \
         PRIMARY KEY (run_uuid, token)",
    ),
];

/// A table, a column that earlier versions lack, and what gives it that. Version 1 knows no version, but every one of
/// its commits reads the column that is renamed first.
const ALTERATIONS: [(&str, &str, &str); 10] = [
    ("stride_gates", "skipped_count", "RENAME COLUMN skipped TO skipped_count"),
    ("stride_gates", "of_run", "ADD of_run VARCHAR(36)"),
    ("stride_gates", "source_name", "ADD source_name VARCHAR(190)"),
    ("stride_gates", "standing", "ADD standing VARCHAR(16)"),
    ("stride_gates", "variant", "ADD variant VARCHAR(36)"),
    ("stride_gates", "scheduled_at", "ADD scheduled_at BIGINT"),
    ("stride_gates", "listed", "ADD listed BIGINT NOT NULL DEFAULT 0"),
    ("stride_ledger", "skipped_count", "ADD skipped_count BIGINT NOT NULL DEFAULT 0"),
    ("stride_ledger", "written_count", "ADD written_count BIGINT NOT NULL DEFAULT 0"),
    ("stride_ledger", "call_for", "ADD call_for BIGINT"),
];

/// A statement that the ledger's tables need.
pub struct Definition {
    pub table: &'static str,
    pub makes_table: bool,
    rest: String,
}

impl Definition {
    /// A table that is hidden from this account may be there all the same.
    pub fn sql(&self, table: &str) -> String {
        let verb = if self.makes_table { "CREATE TABLE IF NOT EXISTS" } else { "ALTER TABLE" };
        format!("{verb} {table} {}", self.rest)
    }
}

pub(crate) fn written_later(version: i64) -> Error {
    let message =
        format!("the ledger has version {version}, from a later release of Stride, and this one knows {VERSION}");
    Kind::Unreachable.error(message).help("upgrade this program")
}

fn unalterable(refusal: &Error, missing: &[Definition]) -> Error {
    let statements: Vec<_> = missing.iter().map(|needed| needed.sql(needed.table) + ";").collect();
    Error::usage(
        format!("the ledger is of an earlier release, and the account may not alter it: {}", refusal.message),
        format!("have its owner run this; `stride check` adds the GRANTs:\n{}", statements.join("\n")),
    )
}

async fn version(tx: &mut Tx) -> Result<Option<i64>> {
    match tx.first(READ_VERSION, args![]).await {
        Ok(row) => row.map_or(Ok(1), |mut row| row.int()).map(Some),
        Err(error) if error.kind == Kind::Missing => Ok(None),
        Err(error) => Err(error),
    }
}

/// Version 1 kept a chunk's skipped keys in one cell.
async fn move_skipped_keys(tx: &mut Tx) -> Result<()> {
    if Table::load(tx, "stride_ledger").await?.find_column("skipped").is_none() {
        return Ok(());
    }
    let sql = "SELECT run_uuid, range_no, chunk_no, skipped FROM stride_ledger WHERE skipped IS NOT NULL";
    for mut row in tx.query(sql, args![]).await? {
        let (place, keys) = (args![row.text()?, row.int()?, row.int()?], row.json::<Vec<Skipped>>()?);
        let rows = (0..)
            .zip(&keys)
            .map(|(number, key)| Ok([place.clone(), args![Value::Int(number), Value::json(key)?]].concat()));
        tx.insert("INSERT INTO stride_skipped", &rows.collect::<Result<Vec<_>>>()?, "").await?;
        let sql = "UPDATE stride_ledger SET skipped_count = ?, skipped = NULL WHERE run_uuid = ? AND range_no = ? AND chunk_no = ?";
        tx.defer(sql, [args![keys.len() as i64], place].concat(), None).await?;
    }
    Ok(())
}

/// Version 1 had one gate for a run, under the run's own id, and no marker.
async fn mark_gates(tx: &mut Tx) -> Result<()> {
    let unmarked = "of_run IS NULL AND run_uuid <> 'version'";
    let sql = format!(
        "INSERT INTO stride_ledger (run_uuid, range_no, chunk_no, version, done, row_count)
         SELECT run_uuid, {MARKER}, 0, 1, 1, 0 FROM stride_gates WHERE {unmarked} AND sealed_at IS NULL"
    );
    tx.execute(&sql, args![]).await?;
    tx.execute(&format!("UPDATE stride_gates SET of_run = run_uuid WHERE {unmarked}"), args![]).await.map(drop)
}

impl Ledger {
    /// What its tables lack. An account that may not make or alter tables can use those made for it.
    pub async fn missing_definitions(&self) -> Result<Vec<Definition>> {
        let (mut tx, mut missing) = (self.db.begin(Session::OWN_READ).await?, Vec::new());
        for (table, columns) in TABLES {
            let Some(found) = Table::find(&mut tx, &[table.into()]).await? else {
                let rest = tx.syntax().spell(&format!("({columns}){{options}}"));
                missing.push(Definition { table, makes_table: true, rest });
                continue;
            };
            let lacking =
                ALTERATIONS.iter().filter(|(of, column, _)| *of == table && found.find_column(column).is_none());
            missing.extend(lacking.map(|(.., rest)| Definition { table, makes_table: false, rest: (*rest).into() }));
        }
        tx.commit().await.map(|()| missing)
    }

    async fn define(&self) -> Result<()> {
        let missing = self.missing_definitions().await?;
        let alters = missing.iter().any(|needed| !needed.makes_table);
        for definition in &missing {
            let if_done = if definition.rest.starts_with("RENAME") { Kind::Missing } else { Kind::Duplicate };
            match self.db.define(&definition.sql(definition.table), if_done).await {
                Err(error) if error.kind == Kind::Denied && alters => return Err(unalterable(&error, &missing)),
                defined => defined?,
            }
        }
        Ok(())
    }

    /// Makes or alters its tables. That is safe when many processes do it together, and when one dies half way.
    pub(crate) async fn migrate(&self) -> Result<()> {
        despite_contention(|| async {
            self.define().await?;
            let mut tx = self.db.begin(Session::OWN_BULK).await?;
            let sql =
                "{insert_new} INTO stride_gates (run_uuid, namespace, job, epoch, skipped_count, succeeded, created_at)
                VALUES ('version', '', '', 1, 0, 1, 0){if_new}";
            tx.execute(&tx.syntax().spell(sql), args![]).await?;
            let sql = "UPDATE stride_gates SET epoch = ? WHERE run_uuid = 'version' AND epoch < ?";
            if tx.execute(sql, args![VERSION, VERSION]).await? == 1 {
                move_skipped_keys(&mut tx).await?;
                mark_gates(&mut tx).await?;
            }
            tx.commit().await
        })
        .await
    }

    /// A transaction on the ledger, if there is one. One of an earlier version is migrated first.
    pub(crate) async fn begin(&self, session: Session) -> Result<Option<Tx>> {
        let mut tx = self.db.begin(session).await?;
        let found = version(&mut tx).await?;
        if found == Some(VERSION) {
            return Ok(Some(tx));
        }
        tx.rollback().await;
        match found {
            None => return Ok(None),
            Some(later) if later > VERSION => return Err(written_later(later)),
            Some(_) => self.migrate().await?,
        }
        self.db.begin(session).await.map(Some)
    }

    /// Brings a ledger that exists to this release's version.
    pub async fn upgrade(&self) -> Result<()> {
        self.begin(Session::OWN_READ).await.map(drop)
    }
}
