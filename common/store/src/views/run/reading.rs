//! The queries that find runs, and fill their views in from ranges, members, undos and flows.

use super::{Failure, RecordView, RunView, UndoneView, Viewed};
use crate::runs::no_run;
use crate::tx::StoreTx;
use crate::{Filter, Page, Store};
use std::collections::{BTreeMap, HashMap};
use stride_base::Result;
use stride_base::time::rfc3339;
use stride_db::{Row, Value, args, list};
use stride_model::range::{AFTER, BEFORE, Extent, RangeState};
use stride_model::run::{Run, RunId, State, Totals};

/// How many of its skipped keys, and of its failed ranges, a run's view has.
const MOST_SHOWN: i64 = 1_000;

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
            if let Some(view) = views.get_mut(&RunId(row.int()?)) {
                view.count_ranges(&mut row)?;
            }
        }
        for (id, at) in self.late_beginnings(&ids).await? {
            if let Some(Viewed { view, run }) = views.get_mut(&id) {
                view.started_at = Some(rfc3339(at));
                run.started_at = Some(at);
            }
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
    pub(crate) async fn run_views(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<RunView>> {
        let mut views = self.plain_views(condition, args).await?;
        self.add_ranges_to(&mut views).await?;
        self.add_waits_to(&mut views).await?;
        self.add_records_to(&mut views).await?;
        let roots: Vec<_> = views.values().filter(|view| view.run.leads_flow()).map(|view| view.id).collect();
        if !roots.is_empty() {
            for flow in self.flows(&format!("id IN ({})", list(roots))).await? {
                views.entry(flow.id).and_modify(|view| view.flow_state = Some(flow.state));
            }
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
        let sql = format!("SELECT run_id, state, COUNT(*) FROM @ranges WHERE run_id IN ({ids}) GROUP BY run_id, state");
        for mut row in tx.query(&sql, args![]).await? {
            let (id, state, count) = (RunId(row.int()?), row.text()?, row.int()?);
            if let Some((_, counts)) = runs.iter_mut().find(|(run, _)| run.id == id) {
                counts.insert(state, count);
            }
        }
        Ok(runs)
    }
}
