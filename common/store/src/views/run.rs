//! Runs, with how far they have come and what went wrong.

use super::part::{PartCounts, SourceView};
use crate::runs::no_run;
use crate::tx::StoreTx;
use crate::{Filter, Page, SkippedView, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use stride_base::Result;
use stride_base::time::rfc3339;
use stride_db::{Row, Value, args, list};
use stride_model::range::{AFTER, BEFORE, Extent, RangeState};
use stride_model::run::{Run, RunId, State, Totals};

/// How many of its skipped keys, and of its failed ranges, a run's view has.
const MOST_SHOWN: i64 = 1_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RangeCounts {
    pub total: i64,
    pub done: i64,
    pub failed: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// From 0; -1 is the `before` step, and -2 `after`.
    pub range: i64,
    /// Its bounds, as in `[1, 100]`.
    pub keys: Option<String>,
    pub error: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    pub node: String,
    pub error: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RecordView {
    pub rows: i64,
    pub bytes: i64,
    /// None while the run, or its undo, has not ended.
    pub until: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UndoneView {
    pub by: RunId,
    pub state: State,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub id: RunId,
    pub job: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub state: State,
    /// The run of its flow's root.
    pub flow: Option<RunId>,
    /// That of the whole flow, if it is the root's run.
    pub flow_state: Option<State>,
    /// A trigger, a person, a backfill, a timer or a flow.
    pub started_by: String,
    /// Its name, if it is a timer that has one.
    pub timer: Option<String>,
    pub scheduled_at: String,
    /// Where its window begins, if it has one.
    pub since: Option<String>,
    pub params: BTreeMap<String, serde_json::Value>,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    pub ranges: RangeCounts,
    pub parts: PartCounts,
    /// Empty unless it has a fleet.
    pub sources: Vec<SourceView>,
    /// The share of its chunks that are done, among those that have been cut.
    pub progress: f64,
    pub rows: i64,
    /// Known when the run comes to rest, if it has a `write`.
    pub written: Option<i64>,
    /// The rows that it had moved when it last came to rest, by their table, if its job moves rows.
    pub tables: Option<BTreeMap<String, u64>>,
    /// Whether it brings archived rows back.
    pub restores: bool,
    /// How many of its listed keys match no row.
    pub missing: Option<i64>,
    /// Its undo record, as it was when the run last came to rest.
    pub undo: Option<RecordView>,
    pub undone: Option<UndoneView>,
    pub undoes: Option<RunId>,
    pub skipped: Vec<SkippedView>,
    pub skipped_count: i64,
    pub failures: Vec<Failure>,
    pub waiting_on: Option<String>,
    /// The consumers that are failing at its job, while others are not.
    pub passed_over: Vec<PassedOver>,
    pub error: Option<String>,
    /// The time that it has spent at work, without its pauses.
    pub seconds: Option<f64>,
    /// Those of `params` that nothing in the job can use.
    pub unused_params: Vec<String>,
    /// Whether its job has `sources` or `tables`.
    pub fleet: bool,
    /// Whether it is for listed keys or parts alone, or is a timer for less than a whole table.
    pub listed: bool,
    /// Whether its gate has ever been opened.
    pub opened: bool,
    /// Whether it has paused for the doubt that its `error` words.
    pub doubted: bool,
    /// Whether it has paused because it has done the chunks that it was asked to.
    pub at_limit: bool,
    /// Whether no retry can mend it.
    pub sealed: bool,
}

/// A view, with the run that it is of.
pub struct Viewed {
    pub view: RunView,
    pub run: Run,
}

impl std::ops::Deref for Viewed {
    type Target = RunView;
    fn deref(&self) -> &RunView {
        &self.view
    }
}

impl std::ops::DerefMut for Viewed {
    fn deref_mut(&mut self) -> &mut RunView {
        &mut self.view
    }
}

fn shown(param: serde_json::Value) -> serde_json::Value {
    param.as_str().map(|text| stride_base::secret::mask(text).into()).unwrap_or(param)
}

impl Viewed {
    /// All that its own row says.
    fn of(run: Run, now: i64) -> Self {
        // A run of the first format did not count its time.
        let whole = run.finished_at.zip(run.started_at).map_or(0, |(end, start)| end - start);
        let worked = Some(run.worked + run.resumed_at.map_or(0, |since| now - since))
            .filter(|worked| *worked > 0)
            .unwrap_or(whole);
        let view = RunView {
            id: run.id,
            job: run.name.clone(),
            description: run.spec.description(),
            owner: run.spec.owner(),
            state: run.state,
            flow: run.flow,
            flow_state: None,
            started_by: run.origin.word().into(),
            timer: run.timer.clone(),
            scheduled_at: rfc3339(run.scheduled_at),
            since: run.started_at.filter(|_| run.spec.timing.has_windows).map(|_| rfc3339(run.since)),
            params: run.spec.params.iter().map(|(name, param)| (name.clone(), shown(param.to_json()))).collect(),
            started_at: run.started_at.map(rfc3339),
            finished_at: run.finished_at.map(rfc3339),
            ranges: RangeCounts { total: run.ranges, ..RangeCounts::default() },
            parts: PartCounts::of_plain(&run),
            sources: Vec::new(),
            progress: if run.state == State::Succeeded { 1.0 } else { 0.0 },
            rows: run.totals.rows,
            written: run.counts_written().then_some(run.totals.written),
            tables: run.spec.work.moves_rows().then(|| run.tables.clone()),
            restores: run.spec.work.restore().is_some(),
            missing: run.missing.filter(|_| run.is_planned),
            undo: None,
            undone: None,
            undoes: run.undoes,
            skipped: Vec::new(),
            skipped_count: run.totals.skipped,
            failures: Vec::new(),
            waiting_on: None,
            passed_over: Vec::new(),
            error: run.error.clone(),
            seconds: run.started_at.map(|_| worked as f64 / 1e3),
            unused_params: run.spec.params.keys().filter(|name| !run.spec.can_use(name)).cloned().collect(),
            fleet: run.spec.fleet.is_some(),
            listed: run.listing.is_some(),
            opened: run.opened > 0,
            doubted: run.is_doubted,
            at_limit: run.state == State::Paused
                && run.chunk_limit.is_some_and(|limit| run.totals.chunks_done >= limit),
            sealed: run.is_sealed || run.totals.late > 0,
        };
        Self { view, run }
    }

    /// A part that is yet to be cut counts as much as the average of the others.
    fn count_parts(&mut self, sources: Vec<SourceView>) {
        sources.iter().for_each(|source| self.parts.add(source.parts));
        if !self.run.is_planned {
            self.progress *=
                sources.iter().map(|source| source.cut).sum::<i64>() as f64 / self.parts.total.max(1) as f64;
        }
        self.sources = sources;
    }

    fn count_ranges(&mut self, row: &mut Row) -> Result<()> {
        (self.ranges.done, self.ranges.failed) = (row.int()?, row.int()?);
        let (rows, mut chunks) = (row.int()?, row.int()?);
        match self.state.is_at_rest() {
            true => chunks = self.run.totals.chunks_done,
            false => self.rows = self.rows.max(rows),
        }
        self.progress = self.progress.max(chunks as f64 / self.run.chunks.max(1) as f64).min(1.0);
        Ok(())
    }
}

type Views = BTreeMap<RunId, Viewed>;

impl StoreTx<'_> {
    async fn add_ranges_to(&mut self, views: &mut Views) -> Result<()> {
        let ids = list(views.keys());
        let sql = format!(
            "SELECT run_id, COUNT(CASE WHEN state = 'done' THEN 1 END), COUNT(CASE WHEN state = 'failed' THEN 1 END),
                CAST(SUM(row_count) AS {{bigint}}), CAST(SUM(CASE WHEN state = 'done' THEN chunks ELSE chunks_done END) AS {{bigint}})
             FROM @ranges WHERE run_id IN ({ids}) AND range_no >= 0 GROUP BY run_id"
        );
        for mut row in self.query(&sql, args![]).await? {
            views.get_mut(&RunId(row.int()?)).map(|view| view.count_ranges(&mut row)).transpose()?;
        }
        for (id, at) in self.late_beginnings(&ids).await? {
            views
                .entry(id)
                .and_modify(|view| (view.view.started_at, view.run.started_at) = (Some(rfc3339(at)), Some(at)));
        }
        let failing = views.values().filter(|view| view.ranges.failed > 0 || view.state == State::Failed);
        for id in failing.map(|view| view.id).collect::<Vec<_>>() {
            self.add_failures_to(views, id).await?;
        }
        for view in views.values_mut().filter(|view| view.run.spec.fleet.is_some()) {
            let sources = self.source_views(&view.run).await?;
            view.count_parts(sources);
        }
        Ok(())
    }

    async fn add_failures_to(&mut self, views: &mut Views, id: RunId) -> Result<()> {
        let failed = format!("state = 'failed' AND of_run = ? ORDER BY state, of_run, range_no LIMIT {MOST_SHOWN}");
        let mut extents = HashMap::new();
        for mut row in self.query(&format!("SELECT range_no, extent FROM @ranges WHERE {failed}"), args![id]).await? {
            extents.insert(row.int()?, row.json::<Extent>()?);
        }
        for range in self.ranges(&failed, args![id]).await? {
            let bounds = extents.remove(&range.ticket.range).and_then(|extent| extent.bounds);
            let keys = bounds.map(|bounds| {
                format!("{}{}, {}]", if bounds.start_inclusive { "[" } else { "(" }, bounds.start, bounds.end)
            });
            let step = match range.ticket.range {
                BEFORE => "before: ",
                AFTER => "after: ",
                _ => "",
            };
            let failure = Failure {
                range: range.ticket.range,
                keys,
                error: format!("{step}{}", range.error.unwrap_or_default()),
            };
            views.entry(range.ticket.run).and_modify(|view| view.failures.push(failure));
        }
        Ok(())
    }

    async fn add_waits_to(&mut self, views: &mut Views) -> Result<()> {
        let cluster = self.cluster().await?;
        views.values_mut().for_each(|view| view.passed_over = cluster.passed_over(&view.run));
        let waiting = views.values_mut().filter(|view| !view.state.is_at_rest());
        // A job's queued runs all wait on the same.
        let mut queued: HashMap<(String, bool, bool), Option<String>> = HashMap::new();
        for view in waiting.collect::<Vec<_>>() {
            if view.run.is_waiting_timer() {
                view.waiting_on = Some(self.timer_waits_on(&view.run, &cluster).await?);
                continue;
            }
            let kind = (view.job.clone(), view.run.is_waiting_firing(), view.flow.is_some());
            view.waiting_on = match queued.get(&kind).filter(|_| view.state == State::Queued) {
                Some(known) => known.clone(),
                None => self.waiting_on(&view.run, &cluster).await?,
            };
            if view.state == State::Queued {
                queued.insert(kind, view.waiting_on.clone());
            }
        }
        Ok(())
    }

    async fn add_records_to(&mut self, views: &mut Views) -> Result<()> {
        let undos = self.runs_by_id(views.values().filter_map(|view| view.run.undone_by).collect()).await?;
        for Viewed { run, view: RunView { undo: record, undone, .. } } in views.values_mut() {
            let undo = undos.iter().find(|undo| Some(undo.id) == run.undone_by);
            *undone = undo.map(|undo| UndoneView { by: undo.id, state: undo.state });
            let Totals { record_rows, record_bytes, .. } =
                undo.filter(|undo| undo.totals.record_bytes > 0).unwrap_or(run).totals;
            let until = undo.unwrap_or(run).finished_at.map(|at| rfc3339(at + self.store.keep));
            *record = run.keeps_record().then_some(RecordView { rows: record_rows, bytes: record_bytes, until });
        }
        Ok(())
    }

    async fn plain_views(&mut self, condition: &str, args: Vec<Value>) -> Result<Views> {
        let (runs, now) = (self.runs(condition, args).await?, self.now().await?);
        Ok(runs.into_iter().map(|run| (run.id, Viewed::of(run, now))).collect())
    }

    /// Newest first.
    pub(super) async fn run_views(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<RunView>> {
        let mut views = self.plain_views(condition, args).await?;
        self.add_ranges_to(&mut views).await?;
        self.add_waits_to(&mut views).await?;
        self.add_records_to(&mut views).await?;
        let roots: Vec<_> = views.values().filter(|view| view.run.leads_flow()).map(|view| view.id).collect();
        for flow in if roots.is_empty() { Vec::new() } else { self.flows(&format!("id IN ({})", list(roots))).await? } {
            views.entry(flow.id).and_modify(|view| view.flow_state = Some(flow.state));
        }
        let skipping: Vec<_> = views.values().filter(|view| view.skipped_count > 0).map(|view| view.id).collect();
        for (id, key) in self.skipped(&skipping, 0..MOST_SHOWN).await? {
            views.entry(id).and_modify(|view| view.skipped.push(key));
        }
        Ok(views.into_values().rev().map(|viewed| viewed.view).collect())
    }
}

impl Store {
    pub async fn run_view(&self, id: RunId) -> Result<RunView> {
        self.read().await?.run_views("id = ?", args![id]).await?.pop().ok_or_else(|| no_run(id))
    }

    /// Newest first.
    pub async fn run_views(&self, filter: &Filter, page: Page) -> Result<Vec<RunView>> {
        let ((conditions, values), leading) = (filter.sql("scheduled_at"), [filter.leading(), vec!["shown"]].concat());
        self.read().await?.run_views(&format!("shown = 1{conditions}{}", page.sql(&leading, "id", true)), values).await
    }

    /// A job's timers that wait, the next one first; or else the others, newest first.
    pub async fn timer_views(
        &self,
        job: &str,
        are_waiting: bool,
        Page { offset, limit, .. }: Page,
    ) -> Result<Vec<RunView>> {
        self.job(job).await?;
        let which = match are_waiting {
            true => "due_at IS NOT NULL ORDER BY job, due_at, run_id",
            false => "due_at IS NULL ORDER BY job DESC, due_at DESC, run_id DESC",
        };
        let mut tx = self.read().await?;
        let sql = format!("SELECT run_id FROM @timers WHERE job = ? AND {which} LIMIT {limit} OFFSET {offset}");
        let ids = tx.query(&sql, args![job]).await?.iter_mut().map(Row::int).collect::<Result<Vec<_>>>()?;
        let mut views = tx.run_views(&format!("id IN ({})", list(&ids)), args![]).await?;
        let places: HashMap<_, _> = ids.into_iter().zip(0..).collect();
        views.sort_by_key(|view| places.get(&view.id.0).copied());
        Ok(views)
    }

    /// The run's ranges in order, as stretches of one state: the state, and how many.
    pub async fn range_map(&self, run: RunId) -> Result<Vec<(RangeState, i64)>> {
        self.run(run).await?;
        let sql = "SELECT state, COUNT(*) FROM (SELECT state, range_no,
                range_no - ROW_NUMBER() OVER (PARTITION BY state ORDER BY range_no) AS stretch
                FROM (SELECT state, range_no + 1 AS range_no FROM @ranges WHERE run_id = ? AND range_no >= 0) numbered) marked
            GROUP BY state, stretch ORDER BY MIN(range_no)";
        self.query(sql, args![run]).await?.into_iter().map(|mut row| Ok((row.parse()?, row.int()?))).collect()
    }

    /// The runs that are under way, or have paused with a doubt.
    pub async fn watched_runs(&self) -> Result<Vec<Viewed>> {
        let mut tx = self.read().await?;
        let mut views =
            tx.plain_views("state IN ('running', 'stopping') OR (state = 'paused' AND doubted = 1)", args![]).await?;
        tx.add_ranges_to(&mut views).await?;
        let cluster = tx.cluster().await?;
        views.values_mut().for_each(|view| view.passed_over = cluster.passed_over(&view.run));
        Ok(views.into_values().collect())
    }

    /// Each running run, with how many of its ranges are in each state.
    pub async fn range_counts(&self) -> Result<Vec<(Run, BTreeMap<String, i64>)>> {
        let mut tx = self.read().await?;
        let mut runs: Vec<_> =
            tx.runs("state = 'running'", args![]).await?.into_iter().map(|run| (run, BTreeMap::new())).collect();
        let ids = list(runs.iter().map(|(run, _)| run.id));
        for mut row in tx
            .query(
                &format!("SELECT run_id, state, COUNT(*) FROM @ranges WHERE run_id IN ({ids}) GROUP BY run_id, state"),
                args![],
            )
            .await?
        {
            let (id, state, count) = (RunId(row.int()?), row.text()?, row.int()?);
            runs.iter_mut().find(|(run, _)| run.id == id).map(|(_, counts)| counts.insert(state, count));
        }
        Ok(runs)
    }
}
