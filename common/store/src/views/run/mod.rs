//! Runs, with how far they have come and what went wrong.

mod reading;

use super::part::{PartCounts, SourceView};
use crate::SkippedView;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_base::time::rfc3339;
use stride_db::Row;
use stride_model::run::{Run, RunId, State};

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
        let mut worked = run.worked + run.resumed_at.map_or(0, |since| now - since);
        // A run of the first format did not count its time.
        if worked <= 0 {
            worked = run.finished_at.zip(run.started_at).map_or(0, |(end, start)| end - start);
        }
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
