//! `plan`: the parts and the ranges that a run would have.

use super::outline;
use crate::arguments::{Format, Selection};
use crate::inspection::{Draft, grouped};
use crate::output::{self, count, counted, line, or_dash};
use std::sync::Arc;
use stride_base::keys::{Bounds, ShownBounds};
use stride_base::{Error, Result, time};
use stride_config::Config;
use stride_model::part::Part;
use stride_model::range::Extent;
use stride_model::run::Run;
use stride_process::Node;
use stride_producer::control::Request;
use stride_producer::listing::side_by_side;
use stride_producer::rivals;

/// How many ranges the table shows at each end of a long plan.
const SHOWN_AT_EACH_END: usize = 50;

/// The run that would be started, with the window that it would get, and the request for it.
pub(super) async fn draft(config: Config, selection: &Selection) -> Result<(Arc<Node>, Run, Request)> {
    let (name, spec) = (&selection.job, config.job(&selection.job)?.clone());
    let node = if spec.timing.has_windows { Node::look(config).await? } else { Node::new(config)? };
    let request = selection.request(&node).await?;
    // A run's window ends on the next whole second.
    let mut run = request.draft(name, &spec, time::now() + if spec.timing.has_windows { 999 } else { 0 })?;
    node.config.check_complete(name, &run.spec)?;
    if run.spec.timing.has_windows {
        let mark = rivals::next_since(&node, &run, node.store.exists().await?).await?;
        run.since = request.first_since(&run, Some(mark).filter(|mark| *mark > 0))?.unwrap_or(mark);
    }
    Ok((node, run, request))
}

pub(super) fn show_window(run: &Run) {
    if run.spec.timing.has_windows {
        line(format!("window: {} to {}", time::rfc3339(run.since), time::rfc3339(run.scheduled_at)));
    }
}

/// A part, with the plan and the ranges that a run would give it.
pub(super) struct Cut {
    pub part: Part,
    pub extents: Vec<Extent>,
}

async fn cut(draft: &Draft<'_>, part: &Part) -> Result<Cut> {
    if part.spec.rows.is_none() {
        return Ok(Cut { part: part.clone(), extents: Extent::of_shards(part.spec.shard_count()) });
    }
    let (mut cutter, mut extents) = (draft.cutter(part).await?, Vec::new());
    loop {
        let cuts = cutter.next_cuts().await?;
        extents.extend(cuts.extents);
        if cuts.is_last {
            return Ok(Cut { part: Part { plan: Some(cuts.plan), ..part.clone() }, extents });
        }
    }
}

/// The parts that can be cut, and what is wrong with the others. It fails if there are only others.
pub(super) async fn cut_all(draft: &Draft<'_>) -> Result<(Vec<Cut>, Vec<Error>)> {
    let ((parts, unreached), mut cuts, mut faults) = (draft.parts().await?, Vec::new(), Vec::new());
    for (part, cut) in side_by_side(&parts, |part| cut(draft, part)).await {
        match cut {
            Ok(cut) => cuts.push(cut),
            Err(fault) => faults.push((part, fault)),
        }
    }
    let mut faults = [unreached, grouped(faults, parts.len())].concat();
    if cuts.is_empty() && !faults.is_empty() { Err(faults.swap_remove(0)) } else { Ok((cuts, faults)) }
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
    let (ranges, chunks) =
        (cuts.iter().map(|cut| cut.extents.len()), cuts.iter().map(|cut| count_chunks(&cut.extents)));
    let (ranges, chunks) = (counted(ranges.sum::<usize>(), "range"), counted(chunks.sum::<i64>(), "chunk"));
    line(format!("{}: {}, {ranges}, {chunks}", run.name, counted(cuts.len(), "part")));
    let row = |Cut { part, extents }: &Cut| {
        let rows = or_dash(part.plan.as_ref().and_then(|plan| plan.estimated_rows).map(count));
        let [source, table] = [part.spec.source.clone(), part.table_name()].map(or_dash);
        [source, table, part.key_names().join(", "), count(extents.len()), count(count_chunks(extents)), rows]
    };
    output::table(["SOURCE", "TABLE", "KEY", "RANGES", "CHUNKS", "ROWS (ABOUT)"], cuts.iter().map(row));
    Ok(())
}

pub(super) fn count_chunks(extents: &[Extent]) -> i64 {
    extents.iter().map(|extent| extent.chunks().len() as i64).sum()
}

pub async fn plan(config: Config, selection: &Selection, format: Format) -> Result<()> {
    let (node, run, request) = draft(config, selection).await?;
    if !format.json {
        output::order(&run.spec);
    }
    if run.spec.has_no_action() {
        return if format.json { output::json(&[(); 0]) } else { Ok(()) };
    }
    let (cuts, mut faults) = cut_all(&Draft { node: &node, run: &run, listed: request.keys.as_deref() }).await?;
    match &*cuts {
        [only] if run.spec.fleet.is_none() => show_ranges(&run, only, format)?,
        _ => show_fleet(&run, &cuts, format)?,
    }
    if let Some(Cut { part, extents }) = cuts.first().filter(|cut| cut.part.spec.work.moves_rows()) {
        if !format.json {
            line("");
            outline::show(part, &outline::of(&node, part, extents).await?);
        }
        let hazards = Draft { node: &node, run: &run, listed: None }.hazards_of(part).await?;
        hazards.iter().for_each(|hazard| tracing::warn!("{hazard}"));
    }
    let last = faults.pop();
    faults.iter().for_each(|fault| stride_process::say!("{}", fault.report()));
    last.map_or(Ok(()), Err)
}

fn show_ranges(run: &Run, Cut { part, extents }: &Cut, format: Format) -> Result<()> {
    let chunks = count_chunks(extents);
    if format.json {
        return output::json(&extents.iter().map(bounds).collect::<Vec<_>>());
    }
    line(format!("{}: {}, {}", run.name, counted(extents.len(), "range"), counted(chunks, "chunk")));
    show_window(run);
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
