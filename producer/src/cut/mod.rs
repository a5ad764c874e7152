//! Cutting a part's table into ranges, a batch at a time, from a cursor that a new leader can continue.

mod listed;
mod survey;

use std::time::{Duration, Instant};
use stride_base::keys::{Bounds, Key, Span};
use stride_base::{Kind, Result};
use stride_db::{Db, Tx};
use stride_effect::{Sources, cap, facts};
use stride_model::part::{Part, Plan};
use stride_model::range::{Extent, KeyList};
use stride_store::Cuts;
use stride_table::{Reader, Resolved, Scope, Selection};

const BATCH_RANGES: usize = 1_000;
/// The first batch is short, so that work starts at once.
const FIRST_BATCH: Duration = Duration::from_millis(20);
const LATER_BATCH: Duration = Duration::from_millis(200);
/// How many ids are read at a time, so that narrow ranges do not cost a query each.
const LOOK_AHEAD: u64 = 100;
const MAX_CHUNKS_IN_SHARD: u64 = 100_000;
/// Half of what a message may hold, since rows can grow between planning and sending.
const PLANNED_PUSH_BYTES: usize = 450 << 10;

pub struct Cutter {
    part: Part,
    db: Db,
    plan: Plan,
    /// Without `where`, so that the index alone answers.
    scope: Scope,
    pushed: Option<(Scope, Reader)>,
    /// The next ids that have rows, as far as they have been read.
    ahead: Vec<i128>,
    /// The run's listed keys, until they are cut.
    listed: Option<Resolved>,
}

/// What reads the rows that the leader pushes, if it does.
pub(crate) async fn pushed_reader(tx: &mut Tx, part: &Part) -> Result<Option<(Scope, Reader)>> {
    let Some(read) = part.spec.work.read().filter(|_| part.spec.work.is_pushed()) else { return Ok(None) };
    let scope = Scope::of(tx, part).await?;
    let reader = scope.reader(tx, &read.sql).await?;
    Ok(Some((scope, reader)))
}

impl Cutter {
    /// Surveys the table, unless the part has a plan to continue. With `listed` keys, it covers those alone.
    pub async fn new(sources: &Sources, part: &Part, listed: Option<&[String]>) -> Result<Self> {
        let db = sources.of(&part.spec)?;
        let is_cut = part.plan.as_ref().is_some_and(|plan| plan.has_lists);
        let whole = if is_cut { None } else { stride_effect::of(&part.spec.work).whole_chunks(sources, part).await? };
        let mut plan = match &part.plan {
            Some(plan) => plan.clone(),
            None => {
                let mut plan = if listed.is_some() || whole.is_some() {
                    survey::for_listed(&db, part).await?
                } else {
                    survey::survey(&db, part).await?
                };
                plan.facts = Some(facts::take(sources, &Part { plan: Some(plan.clone()), ..part.clone() }).await?);
                plan
            }
        };
        if std::mem::take(&mut plan.amendment.is_due) && listed.is_none() {
            survey::widen(&db, part, &mut plan).await?;
        }
        let part = Part { plan: Some(plan.clone()), ..part.clone() };
        let mut tx = db.begin(part.reading()).await?;
        let (scope, pushed) = (Scope::of(&mut tx, &part).await?.unfiltered(), pushed_reader(&mut tx, &part).await?);
        tx.commit().await?;
        // In format 1, a listed key is the plan's ends.
        let listed = match listed.filter(|_| !plan.has_lists && plan.keys.is_none()) {
            Some(keys) => Some(listed::resolve(&db, &part, keys).await?),
            None => whole.map(|names| {
                let lists = names.into_iter().map(|name| KeyList([name].into())).collect();
                Resolved { lists, found: Vec::new() }
            }),
        };
        Ok(Self { part, db, plan, scope, pushed, ahead: Vec::new(), listed })
    }

    /// Counts the rows that the part would do, up to `most`. Listed keys that are cut have been counted.
    pub async fn count(&self, sources: &Sources, most: u64) -> Result<u64> {
        let lists = self.listed.as_ref().map(|resolved| &resolved.lists[..]);
        let is_counted = lists.is_none() && self.part.run.key_count.is_some();
        if is_counted { Ok(0) } else { cap::count(sources, &self.part, lists, most).await }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub async fn next_cuts(&mut self) -> Result<Cuts> {
        if let Some(Resolved { lists, found }) = self.listed.take() {
            self.plan.has_lists = true;
            let extents = listed::extents(&self.part, &lists);
            return Ok(Cuts {
                plan: self.plan.clone(),
                extents,
                is_last: true,
                found: self.part.run.key_count.map(|_| found),
            });
        }
        let (extents, is_last) = match self.part.spec.shard_count() {
            Some(shards) => (self.shards(shards).await?, true),
            None => self.next_ranges().await?,
        };
        if is_last && let Some(further) = self.plan.amendment.further.pop() {
            (self.plan.keys, self.plan.cursor, self.plan.nulls, self.ahead) = (Some(further), None, false, Vec::new());
            return Ok(Cuts { plan: self.plan.clone(), extents, is_last: false, found: None });
        }
        Ok(Cuts { plan: self.plan.clone(), extents, is_last, found: None })
    }

    /// Some ranges, and whether they are the last.
    async fn next_ranges(&mut self) -> Result<(Vec<Extent>, bool)> {
        let deadline = Instant::now() + if self.plan.cursor.is_none() { FIRST_BATCH } else { LATER_BATCH };
        let (mut tx, mut batch) = (None, Vec::new());
        while let Some(rest) = self.rest() {
            if batch.len() == BATCH_RANGES || (!batch.is_empty() && Instant::now() > deadline) {
                return Ok((batch, false));
            }
            let fits = rest.ids().is_some_and(|(first, last)| last - first < self.part.spec.range_size.into());
            let extent = if self.plan.by_ids && fits && self.pushed.is_none() {
                Extent { bounds: Some(rest), step: Some(self.part.spec.chunk_size), ..Extent::default() }
            } else {
                let tx = match &mut tx {
                    Some(tx) => tx,
                    None => tx.insert(self.db.begin(self.part.reading()).await?),
                };
                self.next_range(tx, rest).await?
            };
            self.plan.cursor = extent.bounds.as_ref().map(|bounds| bounds.end.clone());
            batch.push(extent);
        }
        batch.extend(self.plan.nulls.then(|| Extent { nulls: true, ..Extent::default() }));
        Ok((batch, true))
    }

    /// The keys that are in no range yet.
    fn rest(&self) -> Option<Bounds> {
        let keys = self.plan.keys.as_ref()?;
        match &self.plan.cursor {
            None => Some(keys.clone()),
            Some(cursor) => (*cursor != keys.end).then(|| keys.after(cursor.clone())),
        }
    }

    async fn next_range(&mut self, tx: &mut Tx, rest: Bounds) -> Result<Extent> {
        let (range, chunk) = (self.part.spec.range_size, self.part.spec.chunk_size);
        if let Some(pushed) = &self.pushed {
            return Ok(Extent { bounds: Some(self.within_message(tx, pushed, &rest).await?), ..Extent::default() });
        }
        let Some((from, last)) = rest.ids().filter(|_| self.plan.by_ids) else {
            return self.by_rows(tx, rest, chunk, (range / chunk).max(1)).await;
        };
        self.ahead.retain(|id| *id >= from);
        if self.ahead.is_empty() {
            let keys = self.scope.first_keys(tx, &rest, LOOK_AHEAD).await?;
            // SQLite may hold a fraction between two ids, and then no jump is safe.
            self.ahead = match keys.first().map(Key::integer) {
                Some(None) => vec![from],
                _ => keys.iter().map_while(Key::integer).collect(),
            };
        }
        // The cell of the grid that holds the next id. Empty cells are jumped over.
        let next = self.ahead.first().copied().unwrap_or(last);
        let first = next - (next - from) % i128::from(range);
        let start = if first == from { rest } else { rest.after((first - 1).into()) };
        let end = (first + i128::from(range) - 1).min(last);
        Ok(Extent { bounds: Some(start.up_to(end.into())), step: Some(chunk), ..Extent::default() })
    }

    async fn by_rows(&self, tx: &mut Tx, whole: Bounds, rows: u64, chunks: u64) -> Result<Extent> {
        let (mut rest, mut cuts) = (whole.clone(), Vec::new());
        loop {
            let cut = self.cut(tx, &rest, rows).await?;
            if cut == whole.end || cuts.len() as u64 + 1 == chunks {
                return Ok(Extent { bounds: Some(whole.up_to(cut)), cuts, ..Extent::default() });
            }
            rest = rest.after(cut.clone());
            cuts.push(cut);
        }
    }

    /// The last key of a chunk of about `rows` rows. One value is never cut in two, and one that would make
    /// the chunk more than half again as large is left for the next.
    async fn cut(&self, tx: &mut Tx, rest: &Bounds, rows: u64) -> Result<Key> {
        let Some(key) = self.scope.walk(tx, Some(rest), rows - 1, false).await? else { return Ok(rest.end.clone()) };
        if self.plan.layout.unique
            || self.scope.walk(tx, Some(&rest.up_to(key.clone())), rows + rows / 2, false).await?.is_none()
        {
            return Ok(key);
        }
        Ok(self.scope.key_before(tx, rest, &key).await?.unwrap_or(key))
    }

    /// The longest chunk whose rows fit in a message.
    async fn within_message(&self, tx: &mut Tx, (scope, reader): &(Scope, Reader), rest: &Bounds) -> Result<Bounds> {
        let mut rows = self.part.spec.chunk_size;
        loop {
            let bounds = rest.up_to(self.cut(tx, rest, rows).await?);
            let bytes = match scope
                .read(tx, reader, Selection::Span(&Span::Keys(bounds.clone())), 16 * PLANNED_PUSH_BYTES)
                .await
            {
                Ok(read) => read.json_lines().map(|block| block.len()).sum(),
                // The statement was left unread, and its connection is of no more use.
                Err(error) if error.kind == Kind::TooLarge => {
                    tx.restart(self.part.reading()).await?;
                    16 * PLANNED_PUSH_BYTES
                }
                Err(error) => return Err(error),
            };
            if bytes <= PLANNED_PUSH_BYTES || rows == 1 {
                return Ok(bounds);
            }
            rows = (rows * PLANNED_PUSH_BYTES as u64 / bytes as u64 * 9 / 10).max(1);
        }
    }

    /// One range for each shard, over all the keys. A NULL key has no remainder, and goes to shard 0.
    async fn shards(&self, shards: u32) -> Result<Vec<Extent>> {
        // Where the job divides the rows, one shard may have all those of a chunk.
        let is_divided = self.plan.layout.is_divided_by_job;
        let rows = self.part.spec.chunk_size.saturating_mul(if is_divided { 1 } else { shards.into() });
        let mut extent = Extent::default();
        if let Some(keys) = self.rest() {
            extent = match keys.ids().filter(|_| self.plan.by_ids) {
                Some((first, last)) => {
                    let least = u64::try_from((last - first) / i128::from(MAX_CHUNKS_IN_SHARD) + 1).unwrap_or(u64::MAX);
                    Extent { bounds: Some(keys), step: Some(rows.max(least)), ..Extent::default() }
                }
                None => {
                    let mut tx = self.db.begin(self.part.reading()).await?;
                    let mut extent = self.by_rows(&mut tx, keys.clone(), rows, MAX_CHUNKS_IN_SHARD).await?;
                    extent.bounds = Some(keys);
                    extent
                }
            };
        }
        let shard =
            |item| Extent { shard: Some(item), nulls: self.plan.nulls && (item == 0 || is_divided), ..extent.clone() };
        Ok((0..shards).map(shard).filter(|extent| extent.bounds.is_some() || extent.nulls).collect())
    }
}
