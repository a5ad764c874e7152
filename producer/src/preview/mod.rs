//! A preview: one chunk is done, looked at and rolled back.

mod sample;

pub use sample::Sample;

use crate::inspection::{Cut, Draft, key_lists, outline};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;
use stride_base::{Result, counted, time};
use stride_consumer::Handlers;
use stride_consumer::internal::{Trial, try_chunk};
use stride_effect::outline::Outlined;
use stride_effect::{cap, inspect};
use stride_model::fleet::some_of;
use stride_model::flow;
use stride_model::run::Run;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub job: String,
    /// False if the job has no action.
    pub tried: bool,
    /// Those of the chunk that was tried.
    pub rows: i64,
    pub seconds: f64,
    pub chunks: i64,
    pub estimated_rows: i64,
    /// On one thread, unless it is `paced`.
    pub estimated_seconds: f64,
    /// Whether `max_rows_per_second` decides how long it takes.
    pub paced: bool,
    /// Counts by column, and some rows before and after.
    #[schemars(with = "serde_json::Value")]
    pub changes: Option<Box<RawValue>>,
    pub sample: Option<Sample>,
    /// Those that the job takes rows of.
    pub tables: Vec<Outlined>,
    /// The rows that the chunk took of each.
    pub moved: Vec<(String, u64)>,
    /// Its flow's jobs, of which only the first was tried.
    pub order: Vec<flow::Node>,
    /// The part that was tried, in a fleet.
    pub part: Option<String>,
    pub window: Option<[String; 2]>,
    /// What the trial leaves out.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// What would keep the run from succeeding.
    pub objections: Vec<String>,
}

impl Cut {
    /// About how many rows it has, if one chunk had so many.
    fn rows_given(&self, tried: i64) -> i64 {
        let (plan, rows) = (self.part.plan.as_ref(), tried * self.chunks());
        // The last chunk is seldom full, and ids hold a row each at most.
        let ids = plan.filter(|plan| plan.layout.unique && !plan.nulls).and_then(|plan| plan.keys.as_ref()?.ids());
        let listed = self
            .extents
            .iter()
            .filter(|extent| extent.shard.is_none_or(|shard| shard == 0))
            .flat_map(|extent| &extent.lists)
            .map(|list| list.0.len() as i64)
            .reduce(|all, more| all + more);
        let most = ids
            .and_then(|(first, last)| i64::try_from(last - first + 1).ok())
            .or(listed.filter(|_| self.part.run.key_count.is_some() && plan.is_some_and(|plan| plan.layout.unique)));
        most.filter(|_| tried.unsigned_abs() <= self.part.spec.chunk_size).map_or(rows, |most| rows.min(most))
    }
}

/// What would keep the run from succeeding, beyond what has been tried.
async fn objections(draft: &Draft<'_>, cuts: &[Cut], trial: &Trial) -> Result<Vec<String>> {
    let (spec, mut objections) = (&draft.run.spec, Vec::new());
    if !trial.failing.is_empty() {
        let (rows, keys) = (counted(trial.failing.len(), "row"), some_of(&trial.failing));
        objections.push(format!("`verify` is not true of {rows} of this chunk: {keys}"));
    }
    if let Some((key, why)) = trial.conflicts.first().filter(|_| spec.work.moves_rows()) {
        let keys = counted(trial.conflicts.len(), "key");
        objections.push(format!("{keys} of this chunk would stay; the first is {key}: {why}"));
    }
    let Some(most) = spec.max_rows() else { return Ok(objections) };
    let mut counts = BTreeMap::new();
    for Cut { part, extents } in cuts {
        let lists = key_lists(extents);
        let rows = counts.entry(&part.spec.ledger_source).or_insert(0);
        *rows += cap::count(&draft.node.sources, part, draft.listed.map(|_| &lists[..]), most + 1 - *rows).await?;
    }
    if counts.values().any(|rows| *rows > most) {
        objections.push(format!("the job matches more rows than `max_rows` = {most}"));
    }
    Ok(objections)
}

fn notes(run: &Run, trial: &Trial) -> Vec<String> {
    let has_sql_on_rows = !run.spec.work.statements().is_empty() && run.spec.rows.is_some();
    let notes = [
        (trial.changes.is_none() && has_sql_on_rows).then_some(
            "no values are shown: that needs a change to the job's own table, a primary key, and under 64 MiB of rows",
        ),
        (run.spec.work.code().is_some() && !trial.has_called).then_some(
            "the job's command, URL or handler was not called, and is not in the estimate; one that is `pure` would be",
        ),
    ];
    notes.into_iter().flatten().map(String::from).collect()
}

impl Preview {
    fn estimate(&mut self, run: &Run, cuts: &[Cut]) {
        self.chunks = cuts.iter().map(Cut::chunks).sum();
        let counted = self.tables.first().and_then(|root| root.rows).filter(|_| cuts.len() == 1);
        self.estimated_rows =
            counted.map_or_else(|| cuts.iter().map(|cut| cut.rows_given(self.rows)).sum(), u64::cast_signed);
        let at_rate = run.spec.limits.max_rows_per_second.map_or(0.0, |rate| self.estimated_rows as f64 / rate as f64);
        let unhindered = self.seconds * self.chunks as f64;
        (self.estimated_seconds, self.paced) = (unhindered.max(at_rate), at_rate > unhindered);
    }

    /// A pure command is run if the file allows commands or, where it does not say, with `runs_commands`.
    pub async fn of(draft: &Draft<'_>, handlers: &Handlers, runs_commands: bool) -> Result<Self> {
        let Draft { node, run, .. } = *draft;
        let mut preview = Self {
            job: run.name.clone(),
            tried: !run.spec.has_no_action(),
            order: run.spec.flow.as_ref().map(|flow| flow.graph.0.clone()).unwrap_or_default(),
            window: run.spec.timing.has_windows.then(|| [run.since, run.scheduled_at].map(time::rfc3339)),
            ..Self::default()
        };
        if !preview.tried {
            return Ok(preview);
        }
        if run.spec.fleet.is_none() {
            inspect::check_rollback(&node.sources, &run.spec).await?;
        }
        preview.warnings = draft.hazards().await?.iter().map(ToString::to_string).collect();
        let (cuts, mut trial) = (draft.cut_all().await?.0, Trial::default());
        if let Some(Cut { part, extents }) = cuts.iter().find(|cut| !cut.extents.is_empty()).or(cuts.first()) {
            preview.tables = outline(node, part, extents).await?;
            preview.part = part.site.as_ref().map(ToString::to_string);
            if let Some(extent) = extents.first() {
                if part.site.is_some() {
                    inspect::check_rollback(&node.sources, &part.spec).await?;
                    draft.hazards_of(part).await?;
                }
                trial = try_chunk(node, handlers, runs_commands, part, extent).await?;
            }
        }
        (preview.rows, preview.seconds) = (trial.rows, trial.took.as_secs_f64());
        preview.estimate(run, &cuts);
        Ok(Self {
            changes: trial.changes.as_ref().map(to_raw_value).transpose()?,
            sample: trial.changes.as_ref().map(Sample::from),
            notes: notes(run, &trial),
            objections: objections(draft, &cuts, &trial).await?,
            moved: trial.tables,
            ..preview
        })
    }
}
