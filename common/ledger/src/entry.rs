//! A chunk's row in the ledger, and the keys that it has skipped.

use crate::gate::MARKER;
use crate::schema::{READ_VERSION, VERSION, written_later};
use crate::{Count, Ledger};
use std::collections::{BTreeMap, HashMap};
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::{Row, Session, Tx, Value, args, list};
use stride_model::run::{Cause, Gate, Skipped};
use uuid::Uuid;

/// How far a chunk has committed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// 0 until a piece has committed.
    pub version: i64,
    pub is_done: bool,
    pub last_key: Option<Key>,
    pub rows: i64,
    pub written: i64,
    /// Each under its number.
    pub skipped: BTreeMap<i64, Skipped>,
    /// Set while a call is kept for its next piece: [`REST`](crate::REST), or the number of a skipped key.
    pub call_for: Option<i64>,
}

/// What one piece makes of its chunk's entry.
#[derive(Clone, Debug, Default)]
pub struct Advance {
    /// Whether the cursor has passed all the chunk's keys.
    pub is_at_end: bool,
    pub last_key: Option<Key>,
    pub more_rows: i64,
    pub more_written: i64,
    /// The numbers of skipped keys that were tried again.
    pub redone: Vec<i64>,
    pub skipped: Vec<Skipped>,
}

/// Where an entry stands in the ledger.
#[derive(Clone, Debug)]
pub struct Place {
    pub gate: Gate,
    pub range: i64,
    pub chunk: i64,
}

/// The code of a gate that is at another epoch than the claim.
pub const SHUT: &str = "shut";
/// The code of a piece that `max_rows` has no room for.
pub const CAPPED: &str = "capped";

fn stopped() -> Error {
    Kind::Stopped.error("the run has been stopped").with_code(SHUT)
}

impl Entry {
    fn next_number(&self) -> i64 {
        self.skipped.last_key_value().map_or(0, |(number, _)| number + 1)
    }

    fn count(&self, cause: Cause) -> i64 {
        self.skipped.values().filter(|key| key.cause == cause).count() as i64
    }

    /// The entry once the piece has committed.
    pub fn after(&self, advance: &Advance) -> Self {
        let mut next = Self {
            version: self.version + 1,
            is_done: false,
            last_key: advance.last_key.clone(),
            rows: self.rows + advance.more_rows,
            written: self.written + advance.more_written,
            skipped: self.skipped.clone(),
            call_for: None,
        };
        next.skipped.extend((self.next_number()..).zip(advance.skipped.iter().cloned()));
        advance.redone.iter().for_each(|number| _ = next.skipped.remove(number));
        next.is_done = advance.is_at_end && next.count(Cause::Deferred) == 0;
        next
    }
}

pub fn lost_race() -> Error {
    Kind::Contention.error("another attempt has moved the chunk on")
}

/// It holds no text of users', and so is written out.
pub(crate) fn condition(gate: Uuid, range: i64, chunk: i64) -> String {
    format!("run_uuid = '{gate}' AND range_no = {range} AND chunk_no = {chunk}")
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
    pub(crate) fn condition(&self) -> String {
        condition(self.gate.id, self.range, self.chunk)
    }

    /// Takes the entry as it was read, and gives it this version and call. A rival waits here, and then loses.
    pub(crate) async fn swap(&self, tx: &mut Tx, read: (i64, bool), version: i64, call_for: Option<i64>) -> Result<()> {
        let Self { gate: Gate { id, .. }, range, chunk } = self;
        let sql = match read {
            (0, false) => format!(
                "{{insert_new}} INTO stride_ledger (version, call_for, run_uuid, range_no, chunk_no, done, row_count)
                 VALUES (?, ?, '{id}', {range}, {chunk}, 0, 0){{if_new}}"
            ),
            (version, has_call) => format!(
                "UPDATE stride_ledger SET version = ?, call_for = ? WHERE {} AND version = {version} AND call_for IS {}",
                self.condition(),
                if has_call { "NOT NULL" } else { "NULL" }
            ),
        };
        tx.defer(&tx.syntax().spell(&sql), args![version, call_for], Some(lost_race())).await
    }

    /// Takes the entry from the version that was read, and drops its call if it has one.
    pub async fn take(&self, tx: &mut Tx, version: i64, has_call: bool) -> Result<()> {
        self.swap(tx, (version, has_call), version + 1, None).await?;
        if has_call {
            tx.defer(&format!("DELETE FROM stride_calls WHERE {}", self.condition()), args![], None).await?;
        }
        Ok(())
    }

    /// Writes the entry that `take` holds, and passes the gate. Only the commit may follow.
    pub async fn record(&self, tx: &mut Tx, read: &Entry, advance: &Advance, max_skipped: u32) -> Result<Entry> {
        let next = read.after(advance);
        // The version is another if the transaction was rolled back since `take`, as a procedure's handler may allow.
        let sql = format!(
            "UPDATE stride_ledger SET done = ?, last_key = ?, row_count = ?, written_count = ?, skipped_count = ?
             WHERE {} AND version = {}",
            self.condition(),
            next.version
        );
        let last_key = next.last_key.as_ref().map(Value::json).transpose()?;
        let skipped = next.count(Cause::Poison) + next.count(Cause::Conflict);
        let values = args![i64::from(next.is_done), last_key, next.rows, next.written, skipped];
        let gone = Kind::Permanent.error("the job's SQL ended its transaction, or changed the ledger");
        tx.defer(&sql, values, Some(gone)).await?;
        self.record_skipped(tx, read, advance).await?;

        let more_poison = next.count(Cause::Poison) - read.count(Cause::Poison);
        let in_all = self.pass_gate(tx, more_poison).await?;
        match advance.skipped.iter().rfind(|key| key.cause == Cause::Poison) {
            Some(Skipped { key, error, .. }) if more_poison > 0 && in_all > max_skipped.into() => Err(Kind::Permanent
                .error(format!("key {key}: {error}; skipping it would pass `max_skipped` = {max_skipped}"))),
            _ => Ok(next),
        }
    }

    /// Adds a piece's rows to the run's, unless that passes `most`. It follows `record`, and pieces take turns at it.
    pub async fn count_rows(&self, tx: &mut Tx, rows: i64, most: u64) -> Result<()> {
        let sql = format!(
            "UPDATE stride_ledger SET row_count = row_count + {rows} WHERE {} AND row_count + {rows} <= {most}",
            condition(self.gate.id, MARKER, 0)
        );
        let passed = Kind::Permanent.error(format!("its next {rows} rows would take the run past `max_rows` = {most}"));
        let passed = passed.help("if they are meant, raise it and retry").with_code(CAPPED);
        if rows == 0 || tx.execute(&sql, args![]).await? == 1 { Ok(()) } else { Err(passed) }
    }

    async fn record_skipped(&self, tx: &mut Tx, read: &Entry, advance: &Advance) -> Result<()> {
        if !advance.redone.is_empty() {
            let (place, numbers) = (self.condition(), list(&advance.redone));
            tx.defer(&format!("DELETE FROM stride_skipped WHERE {place} AND key_no IN ({numbers})"), args![], None)
                .await?;
        }
        let row = |(number, key): (i64, _)| {
            Ok(args![self.gate.id, self.range, self.chunk, number, tx.storable(Value::json(key)?)])
        };
        let rows = (read.next_number()..).zip(&advance.skipped).map(row).collect::<Result<Vec<_>>>()?;
        tx.insert("INSERT INTO stride_skipped", &rows, "").await
    }

    /// Holds the gate until the commit. Tells how many keys the run has skipped, these included.
    pub(crate) async fn pass_gate(&self, tx: &mut Tx, more_skipped: i64) -> Result<i64> {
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
            "SELECT g.epoch, {}, l.chunk_no, l.version, l.done, l.last_key, l.row_count, l.written_count, l.call_for,
                s.key_no, s.detail
             FROM stride_gates g LEFT JOIN stride_ledger l ON l.run_uuid = g.run_uuid AND l.range_no = ?
             LEFT JOIN stride_skipped s ON s.run_uuid = l.run_uuid AND s.range_no = l.range_no AND s.chunk_no = l.chunk_no
             WHERE g.run_uuid = ?",
            soundness(gate)
        );
        let read = || async {
            let mut tx = self.db.begin(Session::ONE_READ).await?;
            match tx.query(&sql, args![range, gate.id]).await {
                Err(error) if error.kind == Kind::Missing => Ok(Vec::new()),
                Err(error) => Err(error),
                Ok(rows) => tx.commit().await.map(|()| rows),
            }
        };
        let mut rows = read().await?;
        // The pool may still lead to a former primary, which only a write would show.
        if rows.is_empty() {
            self.db.look_up_again();
            rows = read().await?;
        }
        if rows.is_empty() {
            return Err(self.no_gate());
        }
        let mut entries = HashMap::new();
        for mut row in rows {
            if row.int()? != gate.epoch {
                return Err(stopped());
            }
            check_soundness(&mut row)?;
            let Some(chunk) = row.maybe_int()? else { continue };
            let (version, is_done, last_key, rows) = (row.int()?, row.flag()?, row.json()?, row.int()?);
            let (written, call_for, skipped) = (row.int()?, row.maybe_int()?, BTreeMap::new());
            let entry =
                entries.entry(chunk).or_insert(Entry { version, is_done, last_key, rows, written, skipped, call_for });
            if let Some(number) = row.maybe_int()? {
                entry.skipped.insert(number, row.json()?);
            }
        }
        Ok(entries)
    }

    /// The chunks of a range that are done, whatever the gate's epoch.
    pub async fn done_chunks(&self, gate: Uuid, range: i64) -> Result<Vec<i64>> {
        let sql =
            "SELECT chunk_no FROM stride_ledger WHERE run_uuid = ? AND range_no = ? AND done = 1 ORDER BY chunk_no";
        self.db.begin(Session::ONE_READ).await?.query(sql, args![gate, range]).await?.iter_mut().map(Row::int).collect()
    }

    /// Some of the keys that a gate's chunks have skipped or deferred, in order. `after` is moved past them.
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
