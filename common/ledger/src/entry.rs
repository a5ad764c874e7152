//! A chunk's row in the ledger, and the keys that it has skipped.

use crate::gate::MARKER;
use crate::schema::{READ_VERSION, VERSION, written_later};
use crate::{Count, Ledger};
use std::collections::{BTreeMap, HashMap};
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::{Row, Session, Tx, Value, args};
use stride_model::run::{Gate, Skipped};
use uuid::Uuid;

/// How far a chunk has committed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// 0 until the row exists.
    pub version: i64,
    pub is_done: bool,
    pub last_key: Option<Key>,
    pub rows: i64,
    /// Each under its number.
    pub skipped: BTreeMap<i64, Skipped>,
}

/// What one piece makes of its chunk's entry.
#[derive(Clone, Debug, Default)]
pub struct Advance {
    pub is_done: bool,
    pub last_key: Option<Key>,
    pub more_rows: i64,
    /// The number of a skipped key that was tried again.
    pub redone: Option<i64>,
    pub skipped: Vec<Skipped>,
}

/// Where an entry stands in the ledger.
#[derive(Clone, Debug)]
pub struct Place {
    pub gate: Gate,
    pub range: i64,
    pub chunk: i64,
}

fn stopped() -> Error {
    Kind::Stopped.error("the run has been stopped")
}

impl Entry {
    fn next_number(&self) -> i64 {
        self.skipped.last_key_value().map_or(0, |(number, _)| number + 1)
    }

    /// To be called once the piece has committed.
    pub fn advance(&mut self, Advance { is_done, last_key, more_rows, redone, skipped }: Advance) {
        self.skipped.extend((self.next_number()..).zip(skipped));
        if let Some(number) = redone {
            self.skipped.remove(&number);
        }
        (self.version, self.is_done, self.last_key) = (self.version + 1, is_done, last_key);
        self.rows += more_rows;
    }
}

impl Advance {
    fn more_skipped(&self) -> i64 {
        self.skipped.len() as i64 - i64::from(self.redone.is_some())
    }
}

/// Two columns for a query on a gate: the ledger's version, and whether the gate's marker is there.
fn soundness(gate: &Gate) -> String {
    format!(
        "({READ_VERSION}), (SELECT COUNT(*) FROM stride_ledger WHERE run_uuid = '{}' AND range_no = {MARKER})",
        gate.id
    )
}

fn check_soundness(row: &mut Row) -> Result<()> {
    match (row.maybe_int()?, row.flag()?) {
        (Some(later), _) if later > VERSION => Err(written_later(later)),
        (_, false) => Err(Count::loss()),
        _ => Ok(()),
    }
}

impl Place {
    /// It holds no text of users', and so is written out.
    fn condition(&self) -> String {
        format!("run_uuid = '{}' AND range_no = {} AND chunk_no = {}", self.gate.id, self.range, self.chunk)
    }

    /// Takes the entry from the version that was read. A rival waits here, and loses before any of its effect is sent.
    pub async fn take(&self, tx: &mut Tx, read: &Entry) -> Result<()> {
        let Self { gate: Gate { id, .. }, range, chunk } = self;
        let sql = match read.version {
            0 => format!(
                "{{insert_new}} INTO stride_ledger (run_uuid, range_no, chunk_no, version, done, row_count)
                 VALUES ('{id}', {range}, {chunk}, 1, 0, 0){{if_new}}"
            ),
            version => format!(
                "UPDATE stride_ledger SET version = version + 1 WHERE {} AND version = {version}",
                self.condition()
            ),
        };
        let lost = Kind::Contention.error("another attempt has moved the chunk on");
        tx.defer(&tx.syntax().spell(&sql), args![], Some(lost)).await
    }

    /// Writes the entry that `take` holds, and passes the gate. Only the commit may follow.
    pub async fn record(&self, tx: &mut Tx, read: &Entry, advance: &Advance, max_skipped: u32) -> Result<()> {
        // The version is another if the transaction was rolled back since `take`, as a procedure's handler may allow.
        let taken = format!("{} AND version = {}", self.condition(), read.version + 1);
        let sql =
            format!("UPDATE stride_ledger SET done = ?, last_key = ?, row_count = ?, skipped_count = ? WHERE {taken}");
        let last_key = advance.last_key.as_ref().map(Value::json).transpose()?;
        let skipped = read.skipped.len() as i64 + advance.more_skipped();
        let values = args![i64::from(advance.is_done), last_key, read.rows + advance.more_rows, skipped];
        let gone = Kind::Permanent.error("the job's SQL ended its transaction, or changed the ledger");
        tx.defer(&sql, values, Some(gone)).await?;
        self.record_skipped(tx, read, advance).await?;

        let in_all = self.pass_gate(tx, advance.more_skipped()).await?;
        match advance.skipped.last() {
            Some(Skipped { key, error, .. }) if advance.more_skipped() > 0 && in_all > max_skipped.into() => {
                Err(Kind::Permanent
                    .error(format!("key {key}: {error}; skipping it would pass `max_skipped` = {max_skipped}")))
            }
            _ => Ok(()),
        }
    }

    async fn record_skipped(&self, tx: &mut Tx, read: &Entry, advance: &Advance) -> Result<()> {
        if let Some(number) = advance.redone {
            tx.defer(
                &format!("DELETE FROM stride_skipped WHERE {} AND key_no = ?", self.condition()),
                args![number],
                None,
            )
            .await?;
        }
        let row = |(number, key): (i64, _)| Ok(args![self.gate.id, self.range, self.chunk, number, Value::json(key)?]);
        let rows = (read.next_number()..).zip(&advance.skipped).map(row).collect::<Result<Vec<_>>>()?;
        tx.insert("INSERT INTO stride_skipped", &rows, "").await
    }

    /// Holds the gate until the commit. Tells how many keys the run has skipped, these included.
    async fn pass_gate(&self, tx: &mut Tx, more_skipped: i64) -> Result<i64> {
        let open = format!("run_uuid = '{}' AND epoch = {}", self.gate.id, self.gate.epoch);
        if more_skipped != 0 {
            let sql = format!("UPDATE stride_gates SET skipped_count = skipped_count + ? WHERE {open}");
            tx.defer(&sql, args![more_skipped], None).await?;
        }
        if tx.is_galera() {
            // A lock does not reach the other nodes. Only a change conflicts with a stop that commits on one of them.
            tx.defer(&format!("UPDATE stride_gates SET created_at = created_at ^ 1 WHERE {open}"), args![], None)
                .await?;
        }
        let sql =
            format!("SELECT {}, skipped_count FROM stride_gates WHERE {open}{{for_share}}", soundness(&self.gate));
        let mut row = tx.first(&tx.syntax().spell(&sql), args![]).await?.ok_or_else(stopped)?;
        check_soundness(&mut row)?;
        row.int()
    }
}

impl Ledger {
    /// A range's entries by chunk, provided that the gate is open at its epoch.
    pub async fn entries(&self, gate: &Gate, range: i64) -> Result<HashMap<i64, Entry>> {
        // One statement, so that the keys are those of the entry's version.
        let sql = format!(
            "SELECT g.epoch, {}, l.chunk_no, l.version, l.done, l.last_key, l.row_count, s.key_no, s.detail
             FROM stride_gates g LEFT JOIN stride_ledger l ON l.run_uuid = g.run_uuid AND l.range_no = ?
             LEFT JOIN stride_skipped s ON s.run_uuid = l.run_uuid AND s.range_no = l.range_no AND s.chunk_no = l.chunk_no
             WHERE g.run_uuid = ?",
            soundness(gate)
        );
        let mut tx = self.db.begin(Session::ONE_READ).await?;
        let rows = match tx.query(&sql, args![range, gate.id]).await {
            Ok(rows) if !rows.is_empty() => rows,
            Err(error) if error.kind != Kind::Missing => return Err(error),
            _ => return Err(self.no_gate()),
        };
        tx.commit().await?;
        let mut entries = HashMap::new();
        for mut row in rows {
            if row.int()? != gate.epoch {
                return Err(stopped());
            }
            check_soundness(&mut row)?;
            let Some(chunk) = row.maybe_int()? else { continue };
            let (version, is_done, last_key, rows) = (row.int()?, row.flag()?, row.json()?, row.int()?);
            let entry =
                entries.entry(chunk).or_insert(Entry { version, is_done, last_key, rows, skipped: BTreeMap::new() });
            if let Some(number) = row.maybe_int()? {
                entry.skipped.insert(number, row.json()?);
            }
        }
        Ok(entries)
    }

    /// Some of the keys that a gate's chunks have skipped, in order. `after` is moved past them.
    pub async fn skipped(&self, gate: Uuid, after: &mut Option<[i64; 3]>, most: usize) -> Result<Vec<Skipped>> {
        let [range, chunk, number] = after.unwrap_or([-1; 3]);
        let sql = format!(
            "SELECT range_no, chunk_no, key_no, detail FROM stride_skipped WHERE run_uuid = ? AND range_no >= {range}
             AND (range_no > {range} OR chunk_no > {chunk} OR (chunk_no = {chunk} AND key_no > {number}))
             ORDER BY range_no, chunk_no, key_no LIMIT {most}"
        );
        let (mut tx, mut keys) = (self.db.begin(Session::ONE_READ).await?, Vec::new());
        for mut row in tx.query(&sql, args![gate]).await? {
            *after = Some([row.int()?, row.int()?, row.int()?]);
            keys.push(row.json()?);
        }
        tx.commit().await.map(|()| keys)
    }
}
