//! `plan` and `run --dry-run`: what a run would do.

use crate::arguments::{Format, RunArguments, Selection};
use crate::output::{self, count, line, or_dash};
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

async fn cut(node: &Node, selection: &Selection) -> Result<(Run, Vec<Extent>)> {
    let (config, name) = (&node.config, &selection.job);
    let mut run = selection.request().draft(config, name, config.job(name)?, time::now())?;
    let cutter = Cutter::new(node, &run).await;
    let (mut cutter, mut extents) =
        (cutter.map_err(|error| config.locate(error, &["jobs", name, "table"]))?, Vec::new());
    while !cutter.is_finished() {
        extents.extend(cutter.next_batch().await?);
    }
    run.plan = cutter.plan().cloned();
    run.chunks = extents.iter().map(|extent| extent.chunks().len() as i64).sum();
    Ok((run, extents))
}

pub async fn plan(config: Config, selection: &Selection, format: Format) -> Result<()> {
    let (run, extents) = cut(&*Node::new(config)?, selection).await?;
    let bounds = |extent: &Extent| ShownBounds::from(extent.bounds.as_ref());
    if format.json {
        return output::json(&extents.iter().map(bounds).collect::<Vec<_>>());
    }
    line(format!("{}: {} ranges, {} chunks", run.name, count(extents.len()), count(run.chunks)));
    if let Some(plan) = &run.plan {
        let key = plan.layout.key_names().cloned().collect::<Vec<_>>().join(", ");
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
    let node = Node::new(config)?;
    let (run, extents) = cut(&node, &arguments.selection).await?;
    let trial = match extents.first().and_then(|extent| Some((extent, extent.chunks().into_iter().next()?))) {
        Some((extent, span)) => rehearse(&node, &run, extent, &span).await?,
        None => Default::default(),
    };
    let in_all = trial.took.mul_f64(run.chunks as f64);
    if arguments.format.json {
        return output::json(&serde_json::json!({
            "job": run.name, "rows": trial.rows, "seconds": trial.took.as_secs_f64(), "chunks": run.chunks,
            "estimated_rows": trial.rows * run.chunks, "estimated_seconds": in_all.as_secs_f64(),
        }));
    }
    line(format!("one chunk: {} rows in {}, rolled back", count(trial.rows), output::duration(trial.took)));
    let (chunks, rows, in_all) = (count(run.chunks), count(trial.rows * run.chunks), output::duration(in_all));
    line(format!("estimate for {chunks} chunks: {rows} rows, in {in_all} on one thread"));
    if trial.calls_out {
        line("the job's command, URL or handler was not called, and is not in the estimate");
    }
    Ok(())
}
