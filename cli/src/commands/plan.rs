//! `plan` and `run --dry-run`: what a run would do.

use crate::arguments::{Format, RunArguments, Selection};
use crate::inspect;
use crate::output::{self, count, counted, line, or_dash};
use stride_common::config::Config;
use stride_common::keys::ShownBounds;
use stride_common::node::Node;
use stride_common::range::Extent;
use stride_common::run::Run;
use stride_common::{Result, time};
use stride_consumer::internal::rehearse;
use stride_producer::cut::Cutter;

/// How many ranges the table shows at each end of a long plan.
const SHOWN_AT_EACH_END: usize = 50;

fn draft(config: &Config, selection: &Selection) -> Result<Run> {
    selection.request().draft(config, &selection.job, config.job(&selection.job)?, time::now())
}

async fn cut(node: &Node, mut run: Run) -> Result<(Run, Vec<Extent>)> {
    let cutter = Cutter::new(node, &run).await;
    let (mut cutter, mut extents) =
        (cutter.map_err(|error| node.config.locate(error, &["jobs", &run.name, "table"]))?, Vec::new());
    while !cutter.is_finished() {
        extents.extend(cutter.next_batch().await?);
    }
    run.plan = cutter.plan().cloned();
    run.chunks = extents.iter().map(|extent| extent.chunks().len() as i64).sum();
    Ok((run, extents))
}

pub async fn plan(config: Config, selection: &Selection, format: Format) -> Result<()> {
    let run = draft(&config, selection)?;
    let (run, extents) = cut(&*Node::new(config)?, run).await?;
    let bounds = |extent: &Extent| ShownBounds::from(extent.bounds.as_ref());
    if format.json {
        return output::json(&extents.iter().map(bounds).collect::<Vec<_>>());
    }
    line(format!("{}: {}, {}", run.name, counted(extents.len(), "range"), counted(run.chunks, "chunk")));
    if let Some(plan) = &run.plan {
        let key = plan.layout.key_names().join(", ");
        line(format!("split: {} of {key}, as {}", if plan.by_ids { "ids" } else { "rows" }, plan.reason));
        line(match plan.estimated_rows {
            Some(rows) => format!("rows: about {} in all, by the database's statistics", count(rows)),
            None => format!("rows: about {} at most", count(run.chunks.unsigned_abs() * run.job.chunk_size())),
        });
    }
    let shown = |(number, _): &(usize, _)| *number < SHOWN_AT_EACH_END || number + SHOWN_AT_EACH_END >= extents.len();
    let rows = extents.iter().enumerate().filter(shown).map(|(number, extent)| {
        let (ShownBounds { start, start_inclusive, end }, chunks) = (bounds(extent), extent.chunks().len() as u64);
        let keys = match start.zip(end) {
            Some((start, end)) => format!("{}{start}, {end}]", if start_inclusive { "[" } else { "(" }),
            None => if extent.nulls { "NULL" } else { "all" }.into(),
        };
        let ids = extent.step.and(extent.bounds.as_ref()).and_then(|bounds| bounds.ids());
        let most = ids.map_or((chunks * run.job.chunk_size()).into(), |(first, last)| last - first + 1);
        let rows = or_dash(extent.bounds.as_ref().map(|_| count(most / i128::from(run.job.shards.unwrap_or(1)))));
        [number.to_string(), keys, or_dash(extent.shard), chunks.to_string(), rows]
    });
    output::table(["RANGE", "KEYS", "SHARD", "CHUNKS", "ROWS (ABOUT)"], rows);
    if extents.len() > 2 * SHOWN_AT_EACH_END {
        line("the middle is left out; --json prints every range");
    }
    Ok(())
}

pub async fn dry_run(config: Config, arguments: &RunArguments) -> Result<()> {
    let (run, node) = (draft(&config, &arguments.selection)?, Node::new(config)?);
    stride_common::effect::inspect::check_rollback(&node.sources, &run.job).await?;
    inspect::job(&node, &run).await?.iter().for_each(|hazard| tracing::warn!("{hazard}"));
    let (run, extents) = cut(&node, run).await?;
    let trial = match extents.first().and_then(|extent| Some((extent, extent.chunks().into_iter().next()?))) {
        Some((extent, span)) => rehearse(&node, &run, extent, &span).await?,
        None => Default::default(),
    };
    let (rows, in_all) = (trial.rows * run.chunks, trial.took.mul_f64(run.chunks as f64));
    // The last chunk is seldom full, and ids hold a row each at most.
    let ids =
        run.plan.as_ref().filter(|plan| plan.layout.unique && !plan.nulls).and_then(|plan| plan.keys.as_ref()?.ids());
    let most = ids.and_then(|(first, last)| i64::try_from(last - first + 1).ok());
    let rows = most.filter(|_| trial.rows.unsigned_abs() <= run.job.chunk_size()).map_or(rows, |most| rows.min(most));
    if arguments.format.json {
        return output::json(&serde_json::json!({
            "job": run.name, "rows": trial.rows, "seconds": trial.took.as_secs_f64(), "chunks": run.chunks,
            "estimated_rows": rows, "estimated_seconds": in_all.as_secs_f64(),
        }));
    }
    line(format!("one chunk: {} in {}, rolled back", counted(trial.rows, "row"), output::duration(trial.took)));
    let (chunks, rows, in_all) = (counted(run.chunks, "chunk"), counted(rows, "row"), output::duration(in_all));
    line(format!("estimate for {chunks}: {rows}, in {in_all} on one thread"));
    if trial.calls_out {
        line("the job's command, URL or handler was not called, and is not in the estimate");
    }
    Ok(())
}
