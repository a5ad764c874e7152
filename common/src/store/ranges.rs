//! Ranges: how they are added to a run, read and written.

use super::{BATCH, Store, StoreTx, list};
use crate::db::{Row, Value};
use crate::error::despite_contention;
use crate::range::{Extent, Range, Ticket};
use crate::run::{Plan, Run, RunId};
use crate::wake::Topic;
use crate::{Kind, Result, args};
use std::collections::BTreeMap;

const COLUMNS: &str = "run_id, range_no, attempt, state, failures, crashes, node, due, chunks, first_chunk, slots, row_count, error, digest";

fn read(row: &mut Row) -> Result<Range> {
    Ok(Range {
        ticket: Ticket { run: RunId(row.int()?), range: row.int()?, attempt: row.int()? },
        state: row.parse()?,
        failures: row.int()?,
        crashes: row.int()?,
        node: row.maybe_text()?,
        due: row.int()?,
        chunks: row.int()?,
        first_chunk: row.int()?,
        slots: row.int()?,
        rows: row.int()?,
        error: row.maybe_text()?,
        digest: row.maybe_text()?,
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
    pub(super) async fn ranges(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<Range>> {
        self.query(&format!("SELECT {COLUMNS} FROM @ranges WHERE {condition}"), args)
            .await?
            .iter_mut()
            .map(read)
            .collect()
    }

    /// Locks the ranges that are still at their ticket's attempt. Each comes with its extent, if that is asked for.
    pub(super) async fn lock_ranges(&mut self, tickets: &[Ticket], extents: bool) -> Result<Vec<(Range, Extent)>> {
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
    pub(super) async fn save_ranges<'r>(&mut self, ranges: impl IntoIterator<Item = &'r Range>) -> Result<()> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for range in ranges {
            let numbers = [range.ticket.attempt, range.failures, range.crashes, range.due, range.slots, range.rows];
            let texts = (range.state.to_string(), range.node.clone(), range.error.clone(), range.digest.clone());
            groups.entry((numbers, texts)).or_default().push(range.ticket);
        }
        let set = "attempt = ?, failures = ?, crashes = ?, due = ?, slots = ?, row_count = ?, state = ?, node = ?, error = ?, digest = ?";
        for ((numbers, (state, node, error, digest)), tickets) in groups {
            let values = [numbers.map(Value::Int).to_vec(), args![state, node, error, digest]].concat();
            for found in conditions(&tickets) {
                self.defer(&format!("UPDATE @ranges SET {set} WHERE {found}"), values.clone()).await?;
            }
        }
        Ok(())
    }
}

const NEW: &str = "@ranges (run_id, of_run, range_no, chunks, first_chunk, extent)";

impl Store {
    /// Adds ranges together with the plan's cursor, unless another leader has added these already.
    pub async fn append(&self, run: &Run, plan: Option<&Plan>, extents: &[Extent], planned: bool) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let old = tx.lock_same(run).await?;
            if old.planned || old.ranges != run.ranges || old.plan != run.plan {
                return Err(Kind::Stopped.error("another leader is planning the run"));
            }
            let mut next = Run { plan: plan.cloned(), planned, opened: run.opened, problem: None, ..old.clone() };
            let mut rows = Vec::new();
            for extent in extents {
                let chunks = extent.chunks().len() as i64;
                rows.push(args![run.id, run.id, next.ranges, chunks, next.chunks, Value::json(extent)?]);
                (next.ranges, next.chunks) = (next.ranges + 1, next.chunks + chunks);
            }
            tx.insert(NEW, rows).await?;
            if planned {
                tx.note_run(run.id, "planned", Some(format!("{} ranges, {} chunks", next.ranges, next.chunks)));
            }
            let next = tx.save_run(&old, next).await?;
            tx.commit().await.map(|()| next)
        })
        .await
    }

    /// Adds the range of a `before` or `after` step, if it is not there, and returns it.
    pub async fn step_range(&self, run: &Run, number: i64) -> Result<Range> {
        let mut tx = self.write_step().await?;
        tx.lock_same(run).await?;
        let sql = format!("{{insert_new}} INTO {NEW} VALUES (?, ?, ?, 1, -1, ?){{if_new}}");
        if tx.execute(&sql, args![run.id, run.id, number, Value::json(&Extent::default())?]).await? > 0 {
            tx.wake(&[Topic::Ranges]);
        }
        let range = tx.ranges("run_id = ? AND range_no = ?", args![run.id, number]).await?.pop();
        tx.commit().await?;
        range.ok_or_else(|| Kind::Failed.error("the store did not take the step"))
    }

    /// The run's ranges that consumers hold.
    pub async fn held_ranges(&self, run: RunId) -> Result<Vec<Range>> {
        self.read().await?.ranges("state = 'running' AND of_run = ? AND due > {now}", args![run]).await
    }

    /// In order, and without the steps.
    pub async fn unfinished_ranges(&self, run: RunId) -> Result<Vec<Range>> {
        self.read()
            .await?
            .ranges("run_id = ? AND range_no >= 0 AND state <> 'done' ORDER BY range_no", args![run])
            .await
    }

    pub async fn first_failure(&self, run: RunId) -> Result<Option<Range>> {
        Ok(self
            .read()
            .await?
            .ranges("state = 'failed' AND of_run = ? ORDER BY range_no LIMIT 1", args![run])
            .await?
            .pop())
    }
}
