//! What a database knows of a job's runs, whichever store they were started in. Stores know nothing of each other.

use crate::gate::{MARKER, ids};
use crate::{LONG_READ, Ledger};
use std::collections::{BTreeMap, HashMap};
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_db::{Row, Session, Tx, args};
use stride_model::run::{Run, RunId};
use uuid::Uuid;

/// The epoch of a gate that another store has raised.
pub(crate) const OUSTED: i64 = i64::MAX - 1;
const MOST_GATES_READ: usize = 1_000;

/// A job's row, one for each variant. Every opening of a gate swaps it, so that of two stores one sees the other.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub version: i64,
    /// The latest time that any run has been opened for.
    pub time: Millis,
    /// The same among the runs of other stores than the last one's.
    pub foreign_time: Millis,
    pub last_run: (RunId, Uuid),
    /// The process that opened that run.
    pub node: String,
}

/// What a run that is being opened makes of its job's row.
pub struct Claim {
    pub id: Uuid,
    /// It has the version that was read, or 0.
    pub mark: Mark,
    /// The gates of other stores that are shut for good.
    pub ousted: Vec<Uuid>,
}

/// The gate of a run that was for all its job's rows.
#[derive(Clone, Debug)]
pub struct GateRecord {
    pub id: Uuid,
    pub run: Uuid,
    pub is_open: bool,
    pub is_pruned: bool,
    /// Whether it succeeded, and skipped no key.
    pub is_whole: bool,
    pub age: Millis,
    pub scheduled_at: Option<Millis>,
}

impl Mark {
    pub fn id(namespace: &str, run: &Run) -> Uuid {
        Uuid::new_v5(&Uuid::nil(), serde_json::json!([namespace, run.name, run.variant]).to_string().as_bytes())
    }
}

async fn read(tx: &mut Tx, which: impl Iterator<Item = Uuid>, ending: &str) -> Result<HashMap<Uuid, Mark>> {
    let sql = format!(
        "SELECT id, version, mark, foreign_mark, run_no, of_run, node FROM stride_marks WHERE id IN ({}){ending}",
        ids(which)
    );
    let read = |mut row: Row| {
        let (id, version, time, foreign_time) = (row.parse()?, row.int()?, row.int()?, row.int()?);
        let (last_run, node) = ((RunId(row.int()?), row.parse()?), row.text()?);
        Ok((id, Mark { version, time, foreign_time, last_run, node }))
    };
    tx.query(&tx.syntax().spell(&sql), args![]).await?.into_iter().map(read).collect()
}

pub(crate) async fn claim(tx: &mut Tx, claims: &[Claim]) -> Result<()> {
    if claims.is_empty() {
        return Ok(());
    }
    let overtaken = || Kind::Unreachable.error("another process is opening a run of the job");
    let (current, mut next) =
        (read(tx, claims.iter().map(|claim| claim.id), " ORDER BY id{for_update}").await?, BTreeMap::new());
    for Claim { id, mark, .. } in claims {
        let mut mark = mark.clone();
        match next.get(id).or(current.get(id)) {
            // One process has one store, so its own opening changes nothing that it judged.
            Some(found) if found.version == mark.version || found.node == mark.node => {
                (mark.time, mark.foreign_time) = (mark.time.max(found.time), mark.foreign_time.max(found.foreign_time));
                mark.version = found.version;
            }
            None if mark.version == 0 => {}
            _ => return Err(overtaken()),
        }
        next.insert(*id, Mark { version: mark.version + 1, ..mark });
    }
    tx.defer(&format!("DELETE FROM stride_marks WHERE id IN ({})", ids(current.into_keys())), args![], None).await?;
    let row = |(id, mark): (Uuid, Mark)| {
        args![id, mark.version, mark.time, mark.foreign_time, mark.last_run.0, mark.last_run.1, mark.node]
    };
    tx.insert("INSERT INTO stride_marks", &next.into_iter().map(row).collect::<Vec<_>>(), "").await?;
    let ousted: Vec<_> = claims.iter().flat_map(|claim| claim.ousted.iter().copied()).collect();
    if ousted.is_empty() {
        return Ok(());
    }
    let sql = format!("UPDATE stride_gates SET epoch = ?, standing = 'ousted' WHERE run_uuid IN ({})", ids(ousted));
    tx.defer(&sql, args![OUSTED], None).await
}

impl Ledger {
    pub async fn marks(&self, which: impl Iterator<Item = Uuid>) -> Result<HashMap<Uuid, Mark>> {
        let Some(mut tx) = self.begin(Session::OWN_READ).await? else { return Ok(HashMap::new()) };
        let marks = read(&mut tx, which, "").await?;
        tx.commit().await.map(|()| marks)
    }

    /// The job's latest gates, newest first; or those for the run's variant and some `times`. It reads every gate.
    pub async fn gates_of(
        &self,
        namespace: &str,
        run: &Run,
        times: Option<(Millis, Millis)>,
    ) -> Result<Vec<GateRecord>> {
        let Some(mut tx) = self.begin(LONG_READ).await? else {
            return Ok(Vec::new());
        };
        let (mut values, mut only) = (args![namespace, &run.name], "");
        if let Some((first, last)) = times {
            values.extend(args![&run.variant, first, last]);
            only = " AND variant = ? AND scheduled_at BETWEEN ? AND ?";
        }
        let sql = format!(
            "SELECT run_uuid, of_run, standing, sealed_at, succeeded, skipped_count, {{now}} - created_at, scheduled_at
             FROM stride_gates WHERE namespace = ? AND job = ? AND listed = 0 AND COALESCE(standing, '') <> 'ousted'{only}
             ORDER BY created_at DESC LIMIT {MOST_GATES_READ}"
        );
        let read = |mut row: Row| {
            let (id, run, is_open) = (row.parse()?, row.parse()?, row.maybe_text()?.as_deref() == Some("open"));
            let (is_pruned, has_succeeded, skipped) = (row.maybe_int()?.is_some(), row.flag()?, row.int()?);
            let (is_open, is_whole) = (is_open && !is_pruned, has_succeeded && skipped == 0);
            Ok(GateRecord { id, run, is_open, is_pruned, is_whole, age: row.int()?, scheduled_at: row.maybe_int()? })
        };
        let gates = tx.query(&tx.syntax().spell(&sql), values).await?.into_iter().map(read).collect();
        tx.commit().await.and(gates)
    }

    /// The rows that a gate has let through, if it has let anything through, a step included.
    pub async fn work_of(&self, gate: Uuid) -> Result<Option<i64>> {
        let mut tx = self.db.begin(Session::ONE_READ).await?;
        let sql = "SELECT CAST(SUM(CASE WHEN range_no >= 0 THEN row_count ELSE 0 END) AS {bigint}) FROM stride_ledger
            WHERE run_uuid = ? AND range_no <> ? AND version > 0";
        tx.first(&tx.syntax().spell(sql), args![gate, MARKER]).await?.map_or(Ok(None), |mut row| row.maybe_int())
    }
}
