//! `run --dry-run`: one chunk is done, shown and rolled back.

use super::outline;
use super::plan::{Cut, count_chunks, cut_all, draft, show_window};
use crate::arguments::RunArguments;
use crate::inspection::Draft;
use crate::output::{self, count, counted, line};
use std::time::Duration;
use stride_base::Result;
use stride_config::Config;
use stride_consumer::Handlers;
use stride_consumer::internal::{Trial, try_chunk};
use stride_db::Value;
use stride_effect::preview::{Cells, Change, Changes};
use stride_effect::{cap, inspect};
use stride_model::fleet::some_of;
use stride_model::run::Run;
use stride_process::say;

/// Longer values are cut in the table, and whole in the JSON.
const WIDEST_VALUE: usize = 48;

impl Cut {
    /// About how many rows it has, if one chunk had so many.
    fn rows_given(&self, tried: i64) -> i64 {
        let (plan, rows) = (self.part.plan.as_ref(), tried * count_chunks(&self.extents));
        // The last chunk is seldom full, and ids hold a row each at most.
        let ids = plan.filter(|plan| plan.layout.unique && !plan.nulls).and_then(|plan| plan.keys.as_ref()?.ids());
        let listed = self
            .extents
            .iter()
            .flat_map(|extent| &extent.lists)
            .map(|list| list.0.len() as i64)
            .reduce(|all, more| all + more);
        let most = ids
            .and_then(|(first, last)| i64::try_from(last - first + 1).ok())
            .or(listed.filter(|_| self.part.run.key_count.is_some() && plan.is_some_and(|plan| plan.layout.unique)));
        most.filter(|_| tried.unsigned_abs() <= self.part.spec.chunk_size).map_or(rows, |most| rows.min(most))
    }
}

/// Text is quoted where it could be taken for something else, or its ends would not show.
fn shown(value: &Value, from: usize) -> String {
    let Some(text) = value.text() else { return "NULL".into() };
    let is_plain =
        !text.is_empty() && text.trim() == text && !text.contains(char::is_control) && !["NULL", "-"].contains(&&*text);
    let kept: String = text.chars().skip(from).take(WIDEST_VALUE).collect();
    let [before, after] =
        [from > 0, text.chars().count() > from + WIDEST_VALUE].map(|is_cut| if is_cut { "…" } else { "" });
    if is_plain { format!("{before}{kept}{after}") } else { format!("{before}{kept:?}{after}") }
}

/// Where two long values are shown from, so that what differs is in sight.
fn first_shown(before: Option<&Value>, after: Option<&Value>) -> usize {
    let Some((before, after)) = before.and_then(Value::text).zip(after.and_then(Value::text)) else { return 0 };
    let alike = before.chars().zip(after.chars()).take_while(|(one, other)| one == other).count();
    if alike < WIDEST_VALUE { 0 } else { alike - WIDEST_VALUE / 2 }
}

fn lines_of(Change { key, before, after }: &Change) -> Vec<[String; 4]> {
    let value = |cells: &Option<Cells<Value>>, at: usize| cells.as_ref().map(|cells| cells.0[at].1.clone());
    let columns = before.as_ref().or(after.as_ref()).into_iter().flat_map(|cells| &cells.0);
    let line = |(at, (column, _)): (usize, &(String, Value))| {
        let (before, after) = (value(before, at), value(after, at));
        let from = first_shown(before.as_ref(), after.as_ref());
        let [before, after] = [(before, "-"), (after, "(deleted)")]
            .map(|(value, none)| value.map_or(none.into(), |value| shown(&value, from)));
        [if at == 0 { key.to_string() } else { String::new() }, column.clone(), before, after]
    };
    columns.enumerate().map(line).collect()
}

fn show_changes(changes: &Changes) {
    let kinds = [(changes.updated, "updated"), (changes.deleted, "deleted"), (changes.written, "written")];
    let kinds: Vec<_> = kinds
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, how)| format!("{} {how}", counted(*rows, "row")))
        .collect();
    if kinds.is_empty() {
        return line("no value changes in the chunk's own rows");
    }
    line(kinds.join(", "));
    if changes.updated > 0 {
        line("");
        output::table(
            ["COLUMN", "ROWS CHANGED"],
            changes.columns.0.iter().map(|(column, rows)| [column.clone(), count(*rows)]),
        );
    }
    line("");
    output::table(["KEY", "COLUMN", "BEFORE", "AFTER"], changes.sample.iter().flat_map(lines_of));
    line("");
}

fn show(run: &Run, place: &str, trial: &Trial, estimate: String) {
    show_window(run);
    line(format!("one chunk{place}: {} in {}, rolled back", counted(trial.rows, "row"), output::duration(trial.took)));
    if trial.tables.len() > 1 {
        line(output::by_table(trial.tables.iter().map(|(table, rows)| (table, rows))));
    }
    trial.changes.iter().for_each(show_changes);
    if trial.changes.is_none() && !run.spec.work.statements().is_empty() && run.spec.rows.is_some() {
        line(
            "no values are shown: that needs a change to the job's own table, a primary key, and under 64 MiB of rows",
        );
    }
    line(estimate);
    if run.spec.work.code().is_some() && !trial.has_called {
        line(
            "the job's command, URL or handler was not called, and is not in the estimate; one that is `pure` would be",
        );
    }
}

/// What would keep the run from succeeding, beyond what has been tried.
async fn objections(draft: &Draft<'_>, cuts: &[Cut], trial: &Trial) -> Result<Vec<String>> {
    let (spec, mut objections) = (&draft.run.spec, Vec::new());
    if !trial.failing.is_empty() {
        let (rows, keys) = (counted(trial.failing.len(), "row"), some_of(&trial.failing));
        objections.push(output::plain(&format!("`verify` is not true of {rows} of this chunk: {keys}")));
    }
    if let Some((key, why)) = trial.conflicts.first().filter(|_| spec.work.moves_rows()) {
        let keys = counted(trial.conflicts.len(), "key");
        objections.push(output::plain(&format!("{keys} of this chunk would stay; the first is {key}: {why}")));
    }
    let (Some(most), mut counts) = (spec.max_rows(), std::collections::BTreeMap::new()) else { return Ok(objections) };
    for Cut { part, extents } in cuts {
        let first_shard = extents.iter().filter(|extent| extent.shard.unwrap_or(0) == 0);
        let lists: Vec<_> = first_shard.flat_map(|extent| extent.lists.iter().cloned()).collect();
        let rows = counts.entry(&part.spec.ledger_source).or_insert(0);
        *rows += cap::count(&draft.node.sources, part, draft.listed.map(|_| &lists[..]), most + 1 - *rows).await?;
    }
    objections.extend(
        counts.values().any(|rows| *rows > most).then(|| format!("the job matches more rows than `max_rows` = {most}")),
    );
    Ok(objections)
}

pub async fn dry_run(config: Config, arguments: &RunArguments, handlers: &Handlers) -> Result<u8> {
    let (node, run, request) = draft(config, &arguments.selection).await?;
    let draft = Draft { node: &node, run: &run, listed: request.keys.as_deref() };
    let order = run.spec.flow.as_ref().map_or(&[][..], |flow| &flow.graph.0);
    if !arguments.format.json && !order.is_empty() {
        output::order(&run.spec);
        line("only the root is tried, as the others need what it commits; --only tries one of them");
    }
    if run.spec.has_no_action() {
        let report = serde_json::json!({ "job": run.name, "rows": 0, "chunks": 0, "order": order });
        return if arguments.format.json { output::json(&report).map(|()| 0) } else { Ok(0) };
    }
    if run.spec.fleet.is_none() {
        inspect::check_rollback(&node.sources, &run.spec).await?;
    }
    draft.hazards().await?.iter().for_each(|hazard| tracing::warn!("{hazard}"));
    let (cuts, mut trial, mut place) = (cut_all(&draft).await?.0, Trial::default(), String::new());
    let (mut tables, first) = (Vec::new(), cuts.iter().find(|cut| !cut.extents.is_empty()).or(cuts.first()));
    if let Some(Cut { part, extents }) = first {
        tables = outline::of(&node, part, extents).await?;
        if !arguments.format.json {
            outline::show(part, &tables);
        }
    }
    if let Some((part, extent)) = first.and_then(|Cut { part, extents }| Some((part, extents.first()?))) {
        if let Some(site) = &part.site {
            inspect::check_rollback(&node.sources, &part.spec).await?;
            draft.hazards_of(part).await?;
            place = output::plain(&format!(" of {site}"));
        }
        trial = try_chunk(&node, handlers, part, extent).await?;
    }
    let chunks: i64 = cuts.iter().map(|cut| count_chunks(&cut.extents)).sum();
    let counted_rows = tables.first().and_then(|root| root.rows).filter(|_| cuts.len() == 1).map(u64::cast_signed);
    let (rows, in_all) = (
        counted_rows.unwrap_or_else(|| cuts.iter().map(|cut| cut.rows_given(trial.rows)).sum()),
        trial.took.mul_f64(chunks as f64),
    );
    let at_rate = |rate| Duration::try_from_secs_f64(rows as f64 / rate as f64).ok();
    let paced = run.spec.limits.max_rows_per_second.and_then(at_rate).filter(|paced| *paced > in_all);
    let (in_all, pace) = paced.map_or((in_all, "on one thread"), |paced| (paced, "at `max_rows_per_second`"));
    if arguments.format.json {
        let (seconds, estimated_seconds) = (trial.took.as_secs_f64(), in_all.as_secs_f64());
        let changes = trial.changes.as_ref();
        output::json(&Report {
            job: &run.name,
            rows: trial.rows,
            seconds,
            chunks,
            estimated_rows: rows,
            estimated_seconds,
            changes,
            tables: &tables,
            order,
        })?;
    } else {
        let (chunks, rows, in_all) = (counted(chunks, "chunk"), counted(rows, "row"), output::duration(in_all));
        show(&run, &place, &trial, format!("estimate for {chunks}: {rows}, in {in_all} {pace}"));
    }
    let objections = objections(&draft, &cuts, &trial).await?;
    objections.iter().for_each(|objection| say!("error: {objection}"));
    Ok(u8::from(!objections.is_empty()))
}

#[derive(serde::Serialize)]
struct Report<'a> {
    job: &'a str,
    rows: i64,
    seconds: f64,
    chunks: i64,
    estimated_rows: i64,
    estimated_seconds: f64,
    changes: Option<&'a Changes>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tables: &'a [stride_effect::outline::Outlined],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    order: &'a [stride_model::flow::Node],
}
