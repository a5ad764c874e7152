//! `plan`: the parts and the ranges that a run would have.

use super::outline;
use crate::arguments::{Format, Selection};
use crate::client::Local;
use crate::output::{self, line, or_dash};
use std::sync::Arc;
use stride_base::keys::{Bounds, ShownBounds};
use stride_base::{Result, count, counted, time};
use stride_config::Config;
use stride_model::range::Extent;
use stride_model::run::Run;
use stride_process::Node;
use stride_producer::control::Request;
use stride_producer::inspection::{self, Cut, Draft};

/// How many ranges the table shows at each end of a long plan.
const SHOWN_AT_EACH_END: usize = 50;

/// The run that would be started, with the window that it would get, and the request for it.
pub(super) async fn draft(config: Config, selection: &Selection) -> Result<(Arc<Node>, Run, Request)> {
    let (name, spec) = (&selection.job, config.job(&selection.job)?.clone());
    let node = if spec.timing.has_windows { Node::look(config).await? } else { Node::new(config)? };
    let request = selection.request(&Local::new(node.clone(), None)).await?;
    let run = inspection::would_start(&node, name, &spec, &request).await?;
    Ok((node, run, request))
}

fn bounds(extent: &Extent) -> ShownBounds {
    let listed =
        extent.lists.first().zip(extent.lists.last()).and_then(|(first, last)| first.0.first().zip(last.0.last()));
    let listed = listed.map(|(first, last)| Bounds::inclusive(first.clone(), last.clone()));
    ShownBounds::from(extent.bounds.as_ref().or(listed.as_ref()))
}

fn show_fleet(run: &Run, cuts: &[Cut], format: Format) -> Result<()> {
    if format.json {
        let shown = |Cut { part, extents }: &Cut| {
            let ranges: Vec<_> = extents.iter().map(bounds).collect();
            serde_json::json!({ "source": part.spec.source, "table": part.table_name(), "ranges": ranges })
        };
        return output::json(&cuts.iter().map(shown).collect::<Vec<_>>());
    }
    let (ranges, chunks) = (cuts.iter().map(|cut| cut.extents.len()), cuts.iter().map(|cut| cut.chunks()));
    let (ranges, chunks) = (counted(ranges.sum::<usize>(), "range"), counted(chunks.sum::<i64>(), "chunk"));
    line(format!("{}: {}, {ranges}, {chunks}", run.name, counted(cuts.len(), "part")));
    let row = |cut @ Cut { part, extents }: &Cut| {
        let rows = or_dash(part.plan.as_ref().and_then(|plan| plan.estimated_rows).map(count));
        let [source, table] = [part.spec.source.clone(), part.table_name()].map(or_dash);
        [source, table, part.key_names().join(", "), count(extents.len()), count(cut.chunks()), rows]
    };
    output::table(["SOURCE", "TABLE", "KEY", "RANGES", "CHUNKS", "ROWS (ABOUT)"], cuts.iter().map(row));
    Ok(())
}

pub async fn plan(config: Config, selection: &Selection, format: Format) -> Result<()> {
    let (node, run, request) = draft(config, selection).await?;
    if let Some(flow) = run.spec.flow.as_ref().filter(|_| !format.json) {
        output::order(&flow.graph.0).iter().for_each(line);
    }
    if run.spec.has_no_action() {
        return if format.json { output::json(&[(); 0]) } else { Ok(()) };
    }
    let (cuts, mut faults) = Draft { node: &node, run: &run, listed: request.keys.as_deref() }.cut_all().await?;
    match &*cuts {
        [only] if run.spec.fleet.is_none() => show_ranges(&run, only, format)?,
        _ => show_fleet(&run, &cuts, format)?,
    }
    if let Some(Cut { part, extents }) = cuts.first().filter(|cut| cut.part.spec.work.moves_rows()) {
        if !format.json {
            line("");
            outline::lines(part.site.as_ref(), &inspection::outline(&node, part, extents).await?).iter().for_each(line);
        }
        let hazards = Draft { node: &node, run: &run, listed: None }.hazards_of(part).await?;
        hazards.iter().for_each(|hazard| tracing::warn!("{hazard}"));
    }
    let last = faults.pop();
    faults.iter().for_each(|fault| stride_process::say!("{}", fault.report()));
    last.map_or(Ok(()), Err)
}

fn show_ranges(run: &Run, cut @ Cut { part, extents }: &Cut, format: Format) -> Result<()> {
    let chunks = cut.chunks();
    if format.json {
        return output::json(&extents.iter().map(bounds).collect::<Vec<_>>());
    }
    line(format!("{}: {}, {}", run.name, counted(extents.len(), "range"), counted(chunks, "chunk")));
    if run.spec.timing.has_windows {
        line(format!("window: {} to {}", time::rfc3339(run.since), time::rfc3339(run.scheduled_at)));
    }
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
        let listed = Some(extent.lists.iter().map(|list| list.0.len() as i128).sum()).filter(|keys| *keys > 0);
        let rows = listed.or(extent.bounds.as_ref().map(|_| most));
        let rows = or_dash(rows.map(|rows| count(rows / i128::from(run.spec.shard_count().unwrap_or(1)))));
        [number.to_string(), keys, or_dash(extent.shard), chunks.to_string(), rows]
    });
    output::table(["RANGE", "KEYS", "SHARD", "CHUNKS", "ROWS (ABOUT)"], rows);
    if extents.len() > 2 * SHOWN_AT_EACH_END {
        line("the middle is left out; --json prints every range");
    }
    Ok(())
}
