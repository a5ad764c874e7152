//! Ranges as rows: how they are added, read, locked and saved.

use crate::tx::StoreTx;
use crate::{Store, Topic};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{BATCH, Row, Value, args, list};
use stride_model::range::{BEFORE, Extent, Range, Ticket};
use stride_model::run::RunId;

const COLUMNS: &str = "run_id, range_no, attempt, part_no, state, failures, crashes, node, due, chunks, first_chunk, slots, \
    row_count, chunks_done, idle_tries, began_at, source_name, error, digest, polled";

pub(crate) struct NewRange {
    pub run: RunId,
    pub part: i64,
    pub source: Option<String>,
    pub number: i64,
    pub first_chunk: i64,
    pub extent: Extent,
}

fn read(row: &mut Row) -> Result<Range> {
    let (run, range) = (RunId(row.column("run_id")?.int()?), row.column("range_no")?.int()?);
    Ok(Range {
        ticket: Ticket { run, range, attempt: row.column("attempt")?.int()? },
        part: if range < 0 { range } else { row.column("part_no")?.int()? },
        source: row.column("source_name")?.maybe_text()?,
        state: row.column("state")?.parse()?,
        failures: row.column("failures")?.int()?,
        crashes: row.column("crashes")?.int()?,
        node: row.column("node")?.maybe_text()?,
        due: row.column("due")?.int()?,
        chunks: row.column("chunks")?.int()?,
        first_chunk: row.column("first_chunk")?.int()?,
        slots: row.column("slots")?.int()?,
        rows: row.column("row_count")?.int()?,
        chunks_done: row.column("chunks_done")?.int()?,
        idle_tries: row.column("idle_tries")?.int()?,
        began_at: row.column("began_at")?.maybe_int()?,
        error: row.column("error")?.maybe_text()?,
        digest: row.column("digest")?.maybe_text()?,
        is_polled: row.column("polled")?.flag()?,
    })
}

/// Conditions that find these ranges, at whatever attempt, in the order in which they are locked. Each names ranges
/// of near numbers, so that one short stretch of the primary key for each run holds them.
fn conditions(tickets: &[Ticket]) -> Vec<String> {
    const NEAR: i64 = 256;
    let stretch = |ticket: &Ticket| ticket.range.div_euclid(NEAR);
    let mut tickets = tickets.to_vec();
    tickets.sort_unstable_by_key(|ticket| (stretch(ticket), ticket.run, ticket.range));
    let condition = |near: &[Ticket]| {
        let (runs, numbers) = (|| near.chunk_by(|a, b| a.run == b.run), || near.iter().map(|ticket| ticket.range));
        let (least, greatest) = (numbers().min().unwrap_or(0), numbers().max().unwrap_or(0));
        let mut sql =
            format!("run_id IN ({}) AND range_no BETWEEN {least} AND {greatest}", list(runs().map(|run| run[0].run)));
        if least < greatest {
            let each = runs().map(|run| {
                format!("run_id = {} AND range_no IN ({})", run[0].run, list(run.iter().map(|ticket| ticket.range)))
            });
            sql += &format!(" AND ({})", each.collect::<Vec<_>>().join(" OR "));
        }
        sql
    };
    tickets.chunk_by(|a, b| stretch(a) == stretch(b)).flat_map(|near| near.chunks(BATCH)).map(condition).collect()
}

impl StoreTx<'_> {
    pub async fn ranges(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<Range>> {
        self.query(&format!("SELECT {COLUMNS} FROM @ranges WHERE {condition}"), args)
            .await?
            .iter_mut()
            .map(read)
            .collect()
    }

    /// Locks the ranges that are still at their ticket's attempt. Each comes with its extent, if that is asked for.
    pub(crate) async fn lock_ranges(&mut self, tickets: &[Ticket], extents: bool) -> Result<Vec<(Range, Extent)>> {
        let mut ranges = Vec::new();
        for found in conditions(tickets) {
            let extent = if extents { "extent" } else { "NULL" };
            let sql = format!(
                "SELECT {COLUMNS}, {extent}, {{now}} FROM @ranges WHERE {found} ORDER BY run_id, range_no{{for_update}}"
            );
            for mut row in self.query(&sql, args![]).await? {
                let (range, extent) = (read(&mut row)?, row.json::<Option<_>>()?.unwrap_or_default());
                self.now = self.now.or(row.maybe_int()?);
                if tickets.contains(&range.ticket) {
                    ranges.push((range, extent));
                }
            }
        }
        Ok(ranges)
    }

    /// Writes locked ranges. Those that change alike share a statement.
    pub(crate) async fn save_ranges<'r>(&mut self, ranges: impl IntoIterator<Item = &'r Range>) -> Result<()> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for range in ranges {
            let numbers = [
                range.ticket.attempt,
                range.failures,
                range.crashes,
                range.due,
                range.slots,
                range.rows,
                range.chunks_done,
                range.idle_tries,
            ];
            let texts = (range.state.to_string(), range.node.clone(), range.error.clone(), range.digest.clone());
            groups.entry((numbers, range.began_at, texts)).or_default().push(range.ticket);
        }
        let set = "attempt = ?, failures = ?, crashes = ?, due = ?, slots = ?, row_count = ?, \
            chunks_done = ?, idle_tries = ?, began_at = ?, state = ?, node = ?, error = ?, digest = ?, pushed = NULL";
        for ((numbers, began_at, (state, node, error, digest)), tickets) in groups {
            let values =
                [numbers.map(Value::Int).to_vec(), args![began_at, state, node, self.tx.storable(error), digest]]
                    .concat();
            for found in conditions(&tickets) {
                self.defer(&format!("UPDATE @ranges SET {set} WHERE {found}"), values.clone()).await?;
            }
        }
        Ok(())
    }

    /// `before` comes first, where there is one.
    pub(crate) async fn late_beginnings(&mut self, ids: &str) -> Result<BTreeMap<RunId, Millis>> {
        let sql = format!(
            "SELECT run_id, began_at FROM @ranges WHERE run_id IN ({ids}) AND range_no IN ({BEFORE}, 0) ORDER BY range_no DESC"
        );
        let rows =
            self.query(&sql, args![]).await?.into_iter().map(|mut row| Ok((RunId(row.int()?), row.maybe_int()?)));
        Ok(rows.collect::<Result<BTreeMap<_, _>>>()?.into_iter().filter_map(|(run, at)| Some((run, at?))).collect())
    }

    /// Fails the run's pending ranges that have this value in the column.
    pub(crate) async fn fail_pending(&mut self, run: RunId, column: &str, value: Value, error: &str) -> Result<()> {
        let sql = format!(
            "UPDATE @ranges SET state = 'failed', error = ? WHERE state = 'pending' AND of_run = ? AND {column} = ?"
        );
        self.defer(&sql, args![self.tx.storable(error), run, value]).await
    }

    /// A step's range may be there already.
    pub(crate) async fn add_ranges(&mut self, new: &[NewRange]) -> Result<()> {
        let mut rows = Vec::new();
        for NewRange { run, part, source, number, first_chunk, extent } in new {
            rows.push(args![
                *run,
                *run,
                *part,
                source.clone(),
                *number,
                extent.chunks().len() as i64,
                *first_chunk,
                Value::json(extent)?
            ]);
            self.wake(&[Topic::Ranges]);
        }
        self.insert_new("@ranges (run_id, of_run, part_no, source_name, range_no, chunks, first_chunk, extent)", &rows)
            .await
    }
}

impl Store {
    /// The run's ranges that consumers hold.
    pub async fn held_ranges(&self, run: RunId) -> Result<Vec<Range>> {
        self.read_one().await?.ranges("state = 'running' AND of_run = ? AND due > {now}", args![run]).await
    }

    /// When the work of each of these runs began, where that was well after its start.
    pub async fn late_beginnings(&self, runs: &[RunId]) -> Result<BTreeMap<RunId, Millis>> {
        if runs.is_empty() { Ok(BTreeMap::new()) } else { self.read_one().await?.late_beginnings(&list(runs)).await }
    }

    /// In order, and without the steps.
    pub async fn unfinished_ranges(&self, run: RunId) -> Result<Vec<Range>> {
        self.read_one()
            .await?
            .ranges("run_id = ? AND range_no >= 0 AND state <> 'done' ORDER BY range_no", args![run])
            .await
    }

    pub async fn first_failure(&self, run: RunId) -> Result<Option<Range>> {
        Ok(self
            .read_one()
            .await?
            .ranges("state = 'failed' AND of_run = ? ORDER BY range_no LIMIT 1", args![run])
            .await?
            .pop())
    }
}
