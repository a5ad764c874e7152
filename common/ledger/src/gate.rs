//! Gates: opened, raised and at last sealed, many in one transaction.

use crate::{Claim, Ledger, TABLES, marks};
use std::collections::{BTreeMap, HashMap};
use stride_base::back_off::despite_contention;
use stride_base::time::{DAY, Millis};
use stride_base::{Error, Kind, Result};
use stride_db::{Row, Session, Tx, Value, args, list};
use stride_model::run::{Gate, Run, State, Totals};
use uuid::Uuid;

/// The range number of a ledger row that is made with its gate. If that is gone, the ledger was emptied. If it is
/// there, any chunk that is missing went back together with its data, and can be done again.
pub(crate) const MARKER: i64 = -100;
/// A sealed gate outlives its run by this long, lest a frozen leader make it anew.
const SEALED_KEEP: Millis = 7 * DAY;

/// What a ledger says of a run.
#[derive(Debug, PartialEq)]
pub enum Count {
    Known(Totals),
    /// The ledger has lost its rows.
    Lost,
}

pub(crate) fn ids(gates: impl IntoIterator<Item = Uuid>) -> String {
    list(gates.into_iter().map(|id| format!("'{id}'")))
}

impl Count {
    pub fn loss() -> Error {
        let message = "the ledger was emptied, so which rows are done is unknown";
        Kind::Permanent
            .error(message)
            .help("restore stride_ledger and retry; or check the data, and use `stride run --new`")
    }

    pub fn known(self) -> Result<Totals> {
        if let Self::Known(totals) = self { Ok(totals) } else { Err(Self::loss()) }
    }
}

async fn make(tx: &mut Tx, namespace: &str, new: &[&(&Run, Gate)]) -> Result<()> {
    let (mut gates, mut markers) = (Vec::new(), Vec::new());
    let now = tx.number(&tx.syntax().spell("SELECT {now}"), args![]).await?;
    for (run, gate) in new {
        let zero = || Value::Int(0);
        gates.push(args![
            gate.id,
            namespace,
            &run.name,
            gate.epoch,
            zero(),
            zero(),
            now,
            run.uuid,
            gate.source.clone(),
            &run.variant,
            run.scheduled_at,
            i64::from(run.listing.is_some())
        ]);
        markers.push([args![gate.id], [MARKER, 0, 1, 1, 0].map(Value::Int).to_vec()].concat());
    }
    for (table, rows) in [
        (
            "stride_gates (run_uuid, namespace, job, epoch, skipped_count, succeeded, created_at, of_run, source_name, \
             variant, scheduled_at, listed)",
            gates,
        ),
        ("stride_ledger (run_uuid, range_no, chunk_no, version, done, row_count)", markers),
    ] {
        let (head, tail) = (tx.syntax().spell(&format!("{{insert_new}} INTO {table}")), tx.syntax().spell("{if_new}"));
        tx.insert(&head, &rows, &tail).await?;
    }
    Ok(())
}

/// Waits for the pieces that have passed these gates. No other can commit under an earlier epoch.
async fn raise(tx: &mut Tx, gates: &[(&Run, Gate)]) -> Result<()> {
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (run, gate) in gates {
        let standing = if run.state == State::Stopping { "stopped" } else { "open" };
        alike.entry((gate.epoch, run.outcome == Some(State::Succeeded), standing)).or_default().push(gate.id);
    }
    for ((epoch, has_succeeded, standing), gates) in alike {
        let sql = format!(
            "UPDATE stride_gates SET epoch = ?, succeeded = ?, standing = '{standing}' WHERE run_uuid IN ({}) AND epoch <= ?",
            ids(gates)
        );
        tx.defer(&sql, args![epoch, i64::from(has_succeeded), epoch], None).await?;
    }
    Ok(())
}

/// A marker counts the rows of a run that has `max_rows`. While its gate is held, no piece can add any.
async fn restart_count(tx: &mut Tx, gate: &Gate, count: Option<&(i64, Count)>) -> Result<()> {
    let Some((_, Count::Known(totals))) = count.filter(|(epoch, _)| *epoch == gate.epoch) else { return Ok(()) };
    let sql = format!("UPDATE stride_ledger SET row_count = ? WHERE run_uuid = ? AND range_no = {MARKER}");
    tx.defer(&sql, args![totals.rows, gate.id], None).await
}

/// Each gate's epoch, and what it has let through.
async fn counts(tx: &mut Tx, gates: &[Uuid]) -> Result<HashMap<Uuid, (i64, Count)>> {
    let sum =
        |column: &str| format!("CAST(COALESCE(SUM(CASE WHEN l.range_no >= 0 THEN l.{column} END), 0) AS {{bigint}})");
    let sql = format!(
        "SELECT g.run_uuid, g.epoch, COUNT(CASE WHEN l.range_no = {MARKER} THEN 1 END), {}, {}, {}, {}
         FROM stride_gates g LEFT JOIN stride_ledger l ON l.run_uuid = g.run_uuid
         WHERE g.run_uuid IN ({}) GROUP BY g.run_uuid, g.epoch",
        sum("row_count"),
        sum("done"),
        sum("skipped_count"),
        sum("written_count"),
        ids(gates.iter().copied()),
    );
    let read = |mut row: Row| {
        let (id, epoch, has_marker) = (row.parse()?, row.int()?, row.flag()?);
        let (rows, chunks_done, skipped, written) = (row.int()?, row.int()?, row.int()?, row.int()?);
        let totals = Totals { rows, chunks_done, skipped, written, ..Totals::default() };
        Ok((id, (epoch, if has_marker { Count::Known(totals) } else { Count::Lost })))
    };
    tx.query(&tx.syntax().spell(&sql), args![]).await?.into_iter().map(read).collect()
}

impl Ledger {
    pub(crate) fn no_gate(&self) -> Error {
        let message = format!("the run's gate is not in {}", self.db.address());
        Kind::Missing.error(message).help("this is another database than the run began in, or its ledger was dropped")
    }

    pub fn with_mend(error: Error) -> Error {
        let help = "`stride check` prints the DDL and the GRANT; or set `ledger = false`";
        if error.kind == Kind::Denied { error.context("cannot write the ledger").help(help) } else { error }
    }

    /// Moves each gate up to its run's epoch, and commits.
    async fn raise_and_count(&self, mut tx: Tx, gates: &[(&Run, Gate)]) -> Result<Vec<Result<Count>>> {
        let ids: Vec<_> = gates.iter().map(|(_, gate)| gate.id).collect();
        let counted = async {
            raise(&mut tx, gates).await?;
            let counts = counts(&mut tx, &ids).await?;
            for (_, gate) in gates.iter().filter(|(run, _)| run.spec.max_rows().is_some()) {
                restart_count(&mut tx, gate, counts.get(&gate.id)).await?;
            }
            Ok::<_, Error>(counts)
        };
        let mut counts = match counted.await {
            Ok(counts) => counts,
            Err(error) => {
                tx.rollback().await;
                // A frozen consumer may hold a gate.
                if error.kind.is_contention() {
                    for (run, _) in gates {
                        self.db.end_sessions(run.uuid, None).await;
                    }
                }
                return Err(error);
            }
        };
        tx.commit().await?;
        let judge = |(run, gate): &(&Run, Gate)| match counts.remove(&gate.id) {
            Some((epoch, count)) if epoch == gate.epoch => Ok(count),
            // Nothing has passed it since.
            Some((marks::OUSTED, count)) if run.state == State::Stopping => Ok(count),
            Some((marks::OUSTED, _)) => Err(Kind::Failed
                .error("a run in another store has taken this one's place")
                .help("give all that run this job one [store]")),
            Some(_) => Err(Kind::Failed
                .error("the run's gate is ahead of the store")
                .help("was the store copied, or restored from a backup? `stride cancel --abandon` ends the run here")),
            None => Err(self.no_gate()),
        };
        Ok(gates.iter().map(judge).collect())
    }

    /// Lets commits through at each run's epoch. A gate that a run has made before is never made anew.
    /// It fails if another store has overtaken one of the `claims`.
    pub async fn open(&self, namespace: &str, gates: &[(&Run, Gate)], claims: &[Claim]) -> Result<Vec<Result<()>>> {
        let new: Vec<_> = gates.iter().filter(|(run, gate)| run.made_gate(gate.source.as_deref()).is_none()).collect();
        let open = || async {
            let mut tx = self.begin(Session::OWN_BULK).await?.ok_or_else(|| self.no_gate())?;
            marks::claim(&mut tx, claims).await?;
            make(&mut tx, namespace, &new).await?;
            self.raise_and_count(tx, gates).await
        };
        // Two that make a job's first mark collide.
        let open = || async {
            open().await.map_err(|error| match error.kind {
                Kind::Duplicate => Kind::Contention.error(error.message),
                _ => error,
            })
        };
        let opened = match despite_contention(open).await {
            Err(error) if error.kind == Kind::Missing && !new.is_empty() => match self.migrate().await {
                Ok(()) => despite_contention(open).await,
                Err(error) => Err(error),
            },
            opened => opened,
        };
        let counts = opened.map_err(Self::with_mend)?;
        Ok(counts.into_iter().map(|count| count?.known().map(drop)).collect())
    }

    /// Once this returns, nothing that was claimed under an earlier epoch can commit, and so the counts are final.
    pub async fn stop(&self, gates: &[(&Run, Gate)]) -> Result<Vec<Result<Count>>> {
        despite_contention(|| async {
            let tx = self.begin(Session::OWN_BULK).await?.ok_or_else(|| self.no_gate())?;
            self.raise_and_count(tx, gates).await
        })
        .await
    }

    /// Those of the gates that are here.
    pub async fn present(&self, gates: &[Gate]) -> Result<Vec<Uuid>> {
        let sql =
            format!("SELECT run_uuid FROM stride_gates WHERE run_uuid IN ({})", ids(gates.iter().map(|gate| gate.id)));
        self.db.begin(Session::ONE_READ).await?.query(&sql, args![]).await?.iter_mut().map(Row::parse).collect()
    }

    /// What a gate has let through so far.
    pub async fn count(&self, gate: Uuid) -> Result<Count> {
        let mut tx = self.begin(Session::OWN_READ).await?.ok_or_else(|| self.no_gate())?;
        let count = counts(&mut tx, &[gate]).await?.remove(&gate).ok_or_else(|| self.no_gate())?.1;
        tx.commit().await.map(|()| count)
    }

    /// Shuts gates for good, and drops all that they let through.
    pub async fn forget(&self, gates: &[Uuid]) -> Result<()> {
        let found = format!("run_uuid IN ({})", ids(gates.iter().copied()));
        let mut script =
            vec![format!("UPDATE stride_gates SET epoch = {}, sealed_at = {{now}} WHERE {found}", i64::MAX)];
        script.extend(TABLES[2..].iter().map(|(table, _)| format!("DELETE FROM {table} WHERE {found}")));
        self.prune(&script.join("; ")).await
    }

    /// Drops the gates that were shut long enough ago. It reads every gate.
    pub async fn sweep_gates(&self) -> Result<()> {
        self.prune(&format!("DELETE FROM stride_gates WHERE sealed_at < {{now}} - {SEALED_KEEP}")).await
    }

    async fn prune(&self, script: &str) -> Result<()> {
        let Some(mut tx) = self.begin(Session::OWN_BULK).await? else { return Ok(()) };
        tx.script(&tx.syntax().spell(script)).await?;
        tx.commit().await
    }
}
