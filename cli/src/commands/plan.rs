//! `plan` and `run --dry-run`: what a run would do.

use crate::arguments::{Format, RunArguments, Selection};
use crate::inspection;
use crate::output::{self, count, counted, line, or_dash};
use std::sync::Arc;
use std::time::Duration;
use stride_base::keys::ShownBounds;
use stride_base::{Result, time};
use stride_config::Config;
use stride_consumer::internal::try_chunk;
use stride_model::part::Part;
use stride_model::range::Extent;
use stride_model::run::Run;
use stride_process::Node;
use stride_producer::rivals;

/// How many ranges the table shows at each end of a long plan.
const SHOWN_AT_EACH_END: usize = 50;

/// The run that would be started, with the window that it would get.
async fn draft(config: Config, selection: &Selection) -> Result<(Arc<Node>, Run)> {
    let (name, request, spec) = (&selection.job, selection.request(), config.job(&selection.job)?);
    // A run's window ends on the next whole second.
    let mut run = request.draft(name, spec, time::now() + if spec.timing.has_windows { 999 } else { 0 })?;
    config.check_complete(name, &run.spec)?;
    if !run.spec.timing.has_windows {
        return Ok((Node::new(config)?, run));
    }
    let node = Node::look(config).await?;
    let mark = rivals::next_since(&node, &run, node.store.exists().await?).await?;
    run.since = request.first_since(&run, Some(mark).filter(|mark| *mark > 0))?.unwrap_or(mark);
    Ok((node, run))
}

fn show_window(run: &Run) {
    if run.spec.timing.has_windows {
        line(format!("window: {} to {}", time::rfc3339(run.since), time::rfc3339(run.scheduled_at)));
    }
}

async fn cut(node: &Node, run: &Run) -> Result<(Part, Vec<Extent>)> {
    if run.spec.rows.is_none() {
        return Ok((Part::first(run), Extent::of_shards(run.spec.shard_count())));
    }
    let (mut cutter, mut extents) = (inspection::cutter(node, run).await?, Vec::new());
    loop {
        let cuts = cutter.next_cuts().await?;
        extents.extend(cuts.extents);
        if cuts.is_last {
            return Ok((Part { plan: Some(cuts.plan), ..Part::first(run) }, extents));
        }
    }
}

fn count_chunks(extents: &[Extent]) -> i64 {
    extents.iter().map(|extent| extent.chunks().len() as i64).sum()
}

pub async fn plan(config: Config, selection: &Selection, format: Format) -> Result<()> {
    let (node, run) = draft(config, selection).await?;
    let (part, extents) = cut(&node, &run).await?;
    let chunks = count_chunks(&extents);
    let bounds = |extent: &Extent| ShownBounds::from(extent.bounds.as_ref());
    if format.json {
        return output::json(&extents.iter().map(bounds).collect::<Vec<_>>());
    }
    line(format!("{}: {}, {}", run.name, counted(extents.len(), "range"), counted(chunks, "chunk")));
    show_window(&run);
    if let Some(plan) = &part.plan {
        let key = plan.layout.key_names().join(", ");
        line(format!("split: {} of {key}, as {}", if plan.by_ids { "ids" } else { "rows" }, plan.reason));
        line(match plan.estimated_rows {
            Some(rows) => format!("rows: about {} in all, by the database's statistics", count(rows)),
            None => format!("rows: about {} at most", count(chunks.unsigned_abs() * run.spec.chunk_size)),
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
        let most = ids.map_or((chunks * run.spec.chunk_size).into(), |(first, last)| last - first + 1);
        let rows =
            or_dash(extent.bounds.as_ref().map(|_| count(most / i128::from(run.spec.shard_count().unwrap_or(1)))));
        [number.to_string(), keys, or_dash(extent.shard), chunks.to_string(), rows]
    });
    output::table(["RANGE", "KEYS", "SHARD", "CHUNKS", "ROWS (ABOUT)"], rows);
    if extents.len() > 2 * SHOWN_AT_EACH_END {
        line("the middle is left out; --json prints every range");
    }
    Ok(())
}

pub async fn dry_run(config: Config, arguments: &RunArguments) -> Result<()> {
    let (node, run) = draft(config, &arguments.selection).await?;
    stride_effect::inspect::check_rollback(&node.sources, &run.spec).await?;
    inspection::hazards(&node, &run).await?.iter().for_each(|hazard| tracing::warn!("{hazard}"));
    let (part, extents) = cut(&node, &run).await?;
    let (tried, took) =
        match extents.first().and_then(|extent| Some((extent.shard, extent.chunks().into_iter().next()?))) {
            Some((shard, span)) => try_chunk(&node.sources, &part, shard, span).await?,
            None => Default::default(),
        };
    let chunks = count_chunks(&extents);
    let (rows, in_all) = (tried * chunks, took.mul_f64(chunks as f64));
    // The last chunk is seldom full, and ids hold a row each at most.
    let ids =
        part.plan.as_ref().filter(|plan| plan.layout.unique && !plan.nulls).and_then(|plan| plan.keys.as_ref()?.ids());
    let most = ids.and_then(|(first, last)| i64::try_from(last - first + 1).ok());
    let rows = most.filter(|_| tried.unsigned_abs() <= run.spec.chunk_size).map_or(rows, |most| rows.min(most));
    let at_rate = |rate| Duration::try_from_secs_f64(rows as f64 / rate as f64).ok();
    let paced = run.spec.limits.max_rows_per_second.and_then(at_rate).filter(|paced| *paced > in_all);
    let (in_all, pace) = paced.map_or((in_all, "on one thread"), |paced| (paced, "at `max_rows_per_second`"));
    if arguments.format.json {
        return output::json(&serde_json::json!({
            "job": run.name, "rows": tried, "seconds": took.as_secs_f64(), "chunks": chunks,
            "estimated_rows": rows, "estimated_seconds": in_all.as_secs_f64(),
        }));
    }
    show_window(&run);
    line(format!("one chunk: {} in {}, rolled back", counted(tried, "row"), output::duration(took)));
    let (chunks, rows, in_all) = (counted(chunks, "chunk"), counted(rows, "row"), output::duration(in_all));
    line(format!("estimate for {chunks}: {rows}, in {in_all} {pace}"));
    if run.spec.work.code().is_some() {
        line("the job's command, URL or handler was not called, and is not in the estimate");
    }
    Ok(())
}
