//! Calls that may have an outside effect. Each is kept from before it is first made until its piece commits.

use crate::entry::{condition, lost_race};
use crate::{LONG_READ, Ledger, Place};
use std::collections::HashSet;
use stride_base::keys::Key;
use stride_base::{Kind, Result};
use stride_db::{BATCH, Row, Session, Tx, Value, args, list};
use stride_model::range::EarlierCall;
use uuid::Uuid;

/// Says that a call is for the keys past its chunk's cursor.
pub const REST: i64 = -1;
/// Well inside MySQL's least `max_allowed_packet`.
const SLICE_BYTES: usize = 512 << 10;

pub struct KeptCall {
    pub place: EarlierCall,
    /// Those of its chunk's entry.
    pub version: i64,
    pub call_for: i64,
    pub body: Vec<u8>,
    /// Its last key, if it is for the keys past the cursor and does not reach the chunk's end.
    pub stops_at: Option<Key>,
}

/// What a piece settles, beside its own chunk's call.
#[derive(Default)]
pub struct Settlement<'a> {
    /// An earlier run's call, and whether its work is now done. If not, it is given up.
    pub earlier: Option<(&'a KeptCall, bool)>,
    /// Keys that no run is to call for again, and those that are free of that.
    pub conflicts: Vec<&'a Key>,
    pub resolved: Option<&'a Key>,
    /// Keys that this run is not to call for again.
    pub repeated: &'a [Key],
}

/// The keys that a run must leave out of its calls.
pub struct CalledKeys {
    lineage: Uuid,
    gate: Uuid,
    hashes: HashSet<Uuid>,
}

fn hash(of: Uuid, key: &Key) -> Uuid {
    Uuid::new_v5(&of, key.0.join("\0").as_bytes())
}

impl CalledKeys {
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    pub fn is_in_conflict(&self, key: &Key) -> bool {
        self.hashes.contains(&hash(self.lineage, key))
    }

    pub fn was_repeated(&self, key: &Key) -> bool {
        self.hashes.contains(&hash(self.gate, key))
    }
}

async fn settle_earlier(tx: &mut Tx, call: &KeptCall, is_done: bool) -> Result<()> {
    let place = condition(call.place.gate, call.place.range, call.place.chunk);
    let mut values = args![call.version];
    let done = match call.call_for {
        _ if !is_done => "",
        REST if call.stops_at.is_some() => {
            values.insert(0, Value::json(&call.stops_at)?);
            ", last_key = ?"
        }
        REST => ", done = 1",
        number => {
            tx.defer(&format!("DELETE FROM stride_skipped WHERE {place} AND key_no = ?"), args![number], None).await?;
            ", skipped_count = skipped_count - 1"
        }
    };
    let sql =
        format!("UPDATE stride_ledger SET version = version + 1, call_for = NULL{done} WHERE {place} AND version = ?");
    tx.defer(&sql, values, Some(lost_race())).await?;
    tx.defer(&format!("DELETE FROM stride_calls WHERE {place}"), args![], None).await
}

impl Place {
    /// A conflict passes to the last run that met it, and so lasts for as long as runs meet it.
    pub async fn settle(&self, tx: &mut Tx, lineage: Uuid, settlement: &Settlement<'_>) -> Result<()> {
        if let Some((call, is_done)) = settlement.earlier {
            settle_earlier(tx, call, is_done).await?;
        }
        let conflicts = settlement.conflicts.iter().map(|key| hash(lineage, key));
        let added: HashSet<_> =
            conflicts.chain(settlement.repeated.iter().map(|key| hash(self.gate.id, key))).collect();
        let dropped: Vec<_> = added.iter().copied().chain(settlement.resolved.map(|key| hash(lineage, key))).collect();
        for hashes in dropped.chunks(BATCH) {
            let hashes = list(hashes.iter().map(|hash| format!("'{hash}'")));
            let sql = format!("DELETE FROM stride_called WHERE lineage = ? AND key_hash IN ({hashes})");
            tx.defer(&sql, args![lineage], None).await?;
        }
        let rows: Vec<_> = added.into_iter().map(|hash| args![lineage, hash, self.gate.id]).collect();
        let (head, tail) = (tx.syntax().spell("{insert_new} INTO stride_called"), tx.syntax().spell("{if_new}"));
        tx.insert(&head, &rows, &tail).await
    }
}

impl Ledger {
    /// Commits a call's body, unless the chunk has moved on from `version` or has a call already.
    pub async fn keep_call(&self, place: &Place, lineage: Uuid, call: &KeptCall, session: Session) -> Result<()> {
        let mut tx = self.db.begin(session).await?;
        place.swap(&mut tx, (call.version, false), call.version, Some(call.call_for)).await?;
        for (number, slice) in (0i64..).zip(call.body.chunks(SLICE_BYTES)) {
            let row = args![place.gate.id, place.range, place.chunk, number, lineage, Value::Bytes(slice.into())];
            tx.insert("INSERT INTO stride_calls", &[row], "").await?;
        }
        place.pass_gate(&mut tx, 0).await?;
        tx.commit().await
    }

    pub async fn kept_call(&self, place: EarlierCall) -> Result<Option<KeptCall>> {
        let mut tx = self.db.begin(LONG_READ).await?;
        let sql = format!(
            "SELECT version, call_for, slice FROM stride_ledger JOIN stride_calls USING (run_uuid, range_no, chunk_no)
             WHERE {} ORDER BY slice_no",
            condition(place.gate, place.range, place.chunk)
        );
        let mut call = None;
        for row in tx.fetch_within(tx.statement(sql), usize::MAX).await?.iter() {
            let [Value::Int(version), Value::Int(call_for), Value::Bytes(slice)] = &row.to_vec()[..] else {
                return Err(Kind::Failed.error("the ledger holds a call that cannot be read"));
            };
            let unread =
                || KeptCall { place, version: *version, call_for: *call_for, body: Vec::new(), stops_at: None };
            call.get_or_insert_with(unread).body.extend(slice);
        }
        tx.commit().await.map(|()| call)
    }

    /// The calls that the job's runs have not settled, each with its run.
    pub async fn unsettled_calls(&self, lineage: Uuid) -> Result<Vec<(Uuid, EarlierCall)>> {
        let Some(mut tx) = self.begin(Session::OWN_READ).await? else { return Ok(Vec::new()) };
        let sql = "SELECT g.of_run, c.run_uuid, c.range_no, c.chunk_no FROM stride_calls c
            JOIN stride_gates g ON g.run_uuid = c.run_uuid WHERE c.lineage = ? AND c.slice_no = 0
            ORDER BY g.created_at, c.range_no, c.chunk_no";
        let read =
            |mut row: Row| Ok((row.parse()?, EarlierCall { gate: row.parse()?, range: row.int()?, chunk: row.int()? }));
        tx.query(sql, args![lineage]).await?.into_iter().map(read).collect()
    }

    /// The job's runs that have such calls, over any table.
    pub async fn unsettled_runs(&self, namespace: &str, job: &str) -> Result<Vec<Uuid>> {
        let Some(mut tx) = self.begin(Session::OWN_READ).await? else { return Ok(Vec::new()) };
        let sql = "SELECT DISTINCT g.of_run FROM stride_calls c JOIN stride_gates g ON g.run_uuid = c.run_uuid
            WHERE g.namespace = ? AND g.job = ?";
        tx.query(sql, args![namespace, job]).await?.iter_mut().map(Row::parse).collect()
    }

    pub async fn called_keys(&self, lineage: Uuid, gate: Uuid) -> Result<CalledKeys> {
        let mut tx = self.db.begin(LONG_READ).await?;
        let mut rows = tx.query("SELECT key_hash FROM stride_called WHERE lineage = ?", args![lineage]).await?;
        let hashes = rows.iter_mut().map(Row::parse).collect::<Result<_>>()?;
        tx.commit().await.map(|()| CalledKeys { lineage, gate, hashes })
    }
}
