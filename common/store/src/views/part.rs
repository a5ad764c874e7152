//! A run's parts: each by itself, and counted by source.

use crate::Store;
use crate::tx::StoreTx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use stride_base::Result;
use stride_db::{Row, args, list};
use stride_model::fleet::Site;
use stride_model::run::{Run, RunId, State};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PartState {
    Pending,
    Running,
    Done,
    /// It is done, but for skipped keys.
    Partial,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartView {
    pub source: String,
    pub table: String,
    pub state: PartState,
    pub rows: i64,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PartCounts {
    pub total: i64,
    pub done: i64,
    pub failed: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SourceView {
    pub source: String,
    pub parts: PartCounts,
    pub rows: i64,
    pub waiting_on: Option<String>,
    pub error: Option<String>,
    /// How many of its parts have been cut.
    #[serde(skip)]
    pub cut: i64,
}

/// A query with a row for each of a run's parts. It has no join, which a planner with stale statistics may do row by row.
fn states(run: RunId) -> String {
    format!(
        "SELECT part_no, MAX(source_name) AS source_name, SUM(done_rows) AS done_rows, 1 - MAX(uncut) AS is_cut,
            MIN(failed_range) AS failed_range,
            CASE WHEN MAX(broken) = 1 OR MIN(failed_range) IS NOT NULL THEN 'failed'
                WHEN MAX(uncut) + MAX(undone) = 0 THEN 'done' WHEN MAX(begun) = 1 THEN 'running' ELSE 'pending' END AS state
         FROM (SELECT part_no, source_name, 0 AS done_rows, 1 - planned AS uncut, 0 AS undone, 0 AS begun,
                CASE WHEN error IS NULL THEN 0 ELSE 1 END AS broken, NULL AS failed_range FROM @parts WHERE run_id = {run}
            UNION ALL SELECT part_no, source_name, row_count, 0, CASE WHEN state = 'done' THEN 0 ELSE 1 END,
                CASE WHEN attempt > 0 THEN 1 ELSE 0 END, 0, CASE WHEN state = 'failed' THEN range_no END
                FROM @ranges WHERE run_id = {run} AND range_no >= 0) AS both_kinds GROUP BY part_no"
    )
}

impl PartCounts {
    /// Those of a run that has no fleet.
    pub(super) fn of_plain(run: &Run) -> Self {
        let total = i64::from(run.spec.rows.is_some() && run.spec.fleet.is_none());
        let [done, failed] = [matches!(run.state, State::Succeeded | State::Partial), run.state == State::Failed];
        Self { total, done: total * i64::from(done), failed: total * i64::from(failed) }
    }

    pub(super) fn add(&mut self, other: Self) {
        (self.total, self.done, self.failed) =
            (self.total + other.total, self.done + other.done, self.failed + other.failed);
    }
}

impl StoreTx<'_> {
    pub(super) async fn source_views(&mut self, run: &Run) -> Result<Vec<SourceView>> {
        let blank = |source: &String| {
            let state = run.sources.get(source).cloned().unwrap_or_default();
            let waiting_on = state.problem.or(state.held).filter(|_| run.state == State::Running);
            (
                source.clone(),
                SourceView { source: source.clone(), waiting_on, error: state.error, ..SourceView::default() },
            )
        };
        let mut views: BTreeMap<_, _> = run.fleet_sources().map(blank).collect();
        let sql = format!(
            "SELECT source_name, state, COUNT(*), CAST(SUM(done_rows) AS {{bigint}}), CAST(SUM(is_cut) AS {{bigint}})
             FROM ({}) AS parts GROUP BY source_name, state",
            states(run.id)
        );
        for mut row in self.query(&sql, args![]).await? {
            let Some(view) = views.get_mut(&row.text()?) else { continue };
            let (state, total) = (row.parse::<PartState>()?, row.int()?);
            let is_failed = state == PartState::Failed || (view.error.is_some() && state != PartState::Done);
            let [done, failed] = [state == PartState::Done, is_failed].map(|is| total * i64::from(is));
            view.parts.add(PartCounts { total, done, failed });
            (view.rows, view.cut) = (view.rows + row.int()?, view.cut + row.int()?);
        }
        Ok(views.into_values().collect())
    }

    /// The error of each of these ranges.
    async fn range_errors(&mut self, run: RunId, numbers: Vec<i64>) -> Result<HashMap<i64, Option<String>>> {
        let ranges = self.ranges(&format!("run_id = ? AND range_no IN ({})", list(numbers)), args![run]).await?;
        Ok(ranges.into_iter().map(|range| (range.ticket.range, range.error)).collect())
    }

    async fn skipping_parts(&mut self, run: &Run) -> Result<Vec<i64>> {
        if run.totals.skipped == 0 {
            return Ok(Vec::new());
        }
        let sql =
            "SELECT DISTINCT (SELECT part_no FROM @ranges r WHERE r.run_id = k.run_id AND r.range_no = k.range_no)
            FROM (SELECT DISTINCT run_id, range_no FROM @keys WHERE run_id = ? AND kind = 'skipped') AS k ORDER BY 1";
        self.query(sql, args![run.id]).await?.iter_mut().map(Row::int).collect()
    }

    async fn part_views(&mut self, run: &Run, offset: u32, limit: u32) -> Result<Vec<PartView>> {
        let sql = format!(
            "SELECT part_no, state, CAST(done_rows AS {{bigint}}), failed_range FROM ({}) AS parts
             ORDER BY CASE state WHEN 'failed' THEN 0 WHEN 'running' THEN 1 ELSE 2 END, part_no LIMIT {limit} OFFSET {offset}",
            states(run.id)
        );
        let read = |mut row: Row| Ok((row.int()?, row.parse()?, row.int()?, row.maybe_int()?));
        let all: Vec<(_, PartState, _, _)> =
            self.query(&sql, args![]).await?.into_iter().map(read).collect::<Result<_>>()?;
        let (skipping, mut views) = (self.skipping_parts(run).await?, Vec::new());
        for page in all.chunks(1_000) {
            let errors = self.range_errors(run.id, page.iter().filter_map(|(.., failed)| *failed).collect()).await?;
            let numbers = list(page.iter().map(|(number, ..)| number));
            let sql = format!("SELECT part_no, site, error FROM @parts WHERE run_id = ? AND part_no IN ({numbers})");
            let read = |mut row: Row| Ok((row.int()?, (row.json::<Site>()?, row.maybe_text()?)));
            let mut sites: HashMap<_, _> =
                self.query(&sql, args![run.id]).await?.into_iter().map(read).collect::<Result<_>>()?;
            for (number, state, rows, failed) in page.iter().copied() {
                let Some((site, own_error)) = sites.remove(&number) else { continue };
                let of_source = || run.sources.get(&site.source).filter(|_| state != PartState::Done)?.error.clone();
                let error = own_error.or_else(|| errors.get(&failed?)?.clone()).or_else(of_source);
                let state = match state {
                    _ if error.is_some() => PartState::Failed,
                    PartState::Done if skipping.binary_search(&number).is_ok() => PartState::Partial,
                    PartState::Running if run.state.is_at_rest() => PartState::Pending,
                    state => state,
                };
                views.push(PartView { table: site.name(), source: site.source, state, rows, error });
            }
        }
        Ok(views)
    }
}

impl Store {
    /// Those that have failed come first, and then those that are under way.
    pub async fn part_views(&self, id: RunId, offset: u32, limit: u32) -> Result<Vec<PartView>> {
        let run = self.run(id).await?;
        if run.spec.fleet.is_some() {
            return self.begin(super::LONG_READ).await?.part_views(&run, offset, limit).await;
        }
        let Some((source, rows)) = run.spec.source.clone().zip(run.spec.rows.clone()) else { return Ok(Vec::new()) };
        let state = match run.state {
            State::Succeeded => PartState::Done,
            State::Partial => PartState::Partial,
            State::Failed => PartState::Failed,
            State::Running | State::Stopping => PartState::Running,
            _ => PartState::Pending,
        };
        let only = PartView { source, table: rows.table, state, rows: self.run_view(id).await?.rows, error: run.error };
        Ok([only].into_iter().skip(offset as usize).take(limit as usize).collect())
    }
}
