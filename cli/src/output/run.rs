//! A run in words.

use super::{json, line, plain, seconds};
use stride_base::{Result, count, counted, list_of};
use stride_model::run::State;
use stride_store::{PartCounts, RunView, SkippedView, SourceView};

/// The most failures and skipped keys that are listed outside JSON.
const MOST_LISTED: usize = 20;

pub fn took(view: &RunView) -> Option<String> {
    view.finished_at.as_ref().and(view.seconds).map(seconds)
}

pub fn skipped_key(skipped: &SkippedView) -> String {
    let part = skipped.source.as_ref().zip(skipped.table.as_ref());
    format!("{}{}", skipped.key, part.map(|(source, table)| format!(" of {source}/{table}")).unwrap_or_default())
}

/// The rows that were moved of each table, as far as a line has room.
pub fn by_table<'a>(tables: impl ExactSizeIterator<Item = (&'a String, &'a u64)>) -> String {
    let more =
        tables.len().checked_sub(MOST_LISTED).filter(|more| *more > 0).map(|more| format!("and {} more", count(more)));
    let named = tables.take(MOST_LISTED).map(|(table, rows)| format!("{table} {}", count(*rows)));
    plain(&format!("by table: {}", list_of(named.chain(more))))
}

/// How far a fleet has come, and the sources that have work left.
fn fleet(view: &RunView) {
    let worded = |parts: PartCounts| {
        let failed = if parts.failed > 0 { format!(", {} failed", count(parts.failed)) } else { String::new() };
        format!("{} of {} done{failed}", count(parts.done), counted(parts.total, "part"))
    };
    line(format!(
        "  {}, on {}; `stride status {} --parts` lists them",
        worded(view.parts),
        counted(view.sources.iter().filter(|source| source.parts.total > 0).count(), "source"),
        view.id
    ));
    let is_left = |source: &&SourceView| {
        source.parts.done < source.parts.total || source.waiting_on.is_some() || source.error.is_some()
    };
    if view.sources.len() <= 1 {
        return;
    }
    for source in view.sources.iter().filter(is_left).take(MOST_LISTED) {
        let note =
            source.error.as_ref().or(source.waiting_on.as_ref()).map(|note| format!("; {note}")).unwrap_or_default();
        line(plain(&format!("    {}: {}, {}{note}", source.source, worded(source.parts), counted(source.rows, "row"))));
    }
}

pub fn undone(view: &RunView) -> Option<String> {
    view.undone.as_ref().map(|undo| match undo.state {
        State::Succeeded => format!("undone by run {}", undo.by),
        state => format!("being undone by run {}, which is {state}", undo.by),
    })
}

fn undo(view: &RunView) {
    if let Some(undone) = undone(view) {
        line(format!("  {undone}"));
    }
    if let Some(record) = view.undo.as_ref().filter(|_| view.state.is_at_rest()) {
        let until = record.until.as_ref().map(|until| format!(", kept until {until}")).unwrap_or_default();
        let size = indicatif::HumanBytes(record.bytes.unsigned_abs());
        let hint = if record.rows > 0 { format!("; `stride undo {}` takes it back", view.id) } else { String::new() };
        line(format!("  undo record: {}, {size}{until}{hint}", counted(record.rows, "row")));
    }
}

/// Those that the run can use.
pub fn params(view: &RunView) -> String {
    let used = view.params.iter().filter(|(name, _)| !view.unused_params.contains(name));
    list_of(used.map(|(name, value)| format!("{name} = {}", value.as_str().map_or(value.to_string(), plain))))
}

fn problems(view: &RunView) {
    let id = view.id;
    if let Some(what) = &view.waiting_on {
        line(format!("  waiting on: {}", plain(what)));
    }
    for consumer in &view.passed_over {
        line(format!("  passed over: {}: {}", consumer.node, plain(&consumer.error)));
    }
    if let Some(error) = &view.error {
        line(format!("  error: {}", plain(error)));
    }
    // The first is in the error, and a fleet's are listed by part.
    let others = view.failures.get(1..).filter(|_| view.sources.is_empty()).unwrap_or_default();
    let failures = others.iter().map(|failure| format!("range {}: {}", failure.range, failure.error));
    let skipped = view.skipped.iter().map(|skipped| format!("skipped key {}: {}", skipped_key(skipped), skipped.error));
    let details: Vec<_> = failures.chain(skipped).collect();
    details.iter().take(MOST_LISTED).for_each(|detail| line(format!("  {}", plain(detail))));
    let in_all = others.len() + view.skipped_count as usize;
    if in_all > MOST_LISTED {
        let command = if view.skipped.is_empty() { format!("status {id} --json") } else { format!("skipped {id}") };
        line(format!("  and {} more: `stride {command}` lists them", in_all - MOST_LISTED));
    }
}

/// The command that continues the run, if one does. `job` is what its first line calls the job.
fn way_on(view: &RunView, job: &str) {
    let (id, is_timer) = (view.id, view.started_by == "timer");
    match view.state {
        _ if view.doubted || view.sealed => {}
        State::Partial if let Some(first) = view.undoes => {
            line(format!("  `stride undo {first}` tries those again; with --force, it overwrites later writes"))
        }
        State::Paused if let Some(first) = view.undoes => line(format!("  `stride undo {first}` continues it")),
        State::Cancelled if is_timer && view.started_at.is_none() => {}
        State::Paused if is_timer => line(format!("  `stride resume {id}` continues it")),
        State::Paused if view.restores => {
            line(format!("  `stride restore {}`, with the same flags, continues it", view.job))
        }
        State::Paused if view.listed => line(format!("  `stride run {job}`, with the same flags, continues it")),
        State::Paused => line(format!("  `stride run {job}` continues it")),
        State::Failed | State::Partial | State::Cancelled => line(format!("  `stride retry {id}` does the rest")),
        _ => {}
    }
}

pub fn run(view: &RunView, as_json: bool) -> Result<()> {
    if as_json {
        return json(view);
    }
    let (RunView { id, job, state, ranges, .. }, is_timer) = (view, view.started_by == "timer");
    let took = took(view).map(|took| format!(", in {took}")).unwrap_or_default();
    let (mut rows, total) = (counted(view.rows, "row"), counted(ranges.total, "range"));
    if let Some(written) = view.written.filter(|_| state.is_at_rest()) {
        rows += &format!(", {} written", count(written));
    }
    if let Some(missing) = view.missing.filter(|missing| *missing > 0) {
        rows += &format!(", {} with no row", counted(missing, "listed key"));
    }
    let job = view.undoes.map_or(job.clone(), |first| format!("{job}, the undo of run {first}"));
    let job = if view.restores { format!("{job}, a restore") } else { job };
    match is_timer && view.started_at.is_none() {
        true => line(format!("run {id} of {job}: {state}")),
        false => line(format!("run {id} of {job}: {state}; {rows}, {} of {total}{took}", count(ranges.done))),
    }
    if let Some(tables) = view.tables.as_ref().filter(|tables| tables.len() > 1 && state.is_at_rest()) {
        line(format!("  {}", by_table(tables.iter())));
    }
    if view.fleet && (view.undoes.is_none() || view.parts.total > 1) {
        fleet(view);
    }
    undo(view);
    if let Some(since) = &view.since {
        line(format!("  window: {since} to {}", view.scheduled_at));
    }
    match &view.timer {
        Some(name) => line(format!("  started by: the timer {name:?}, for {}", view.scheduled_at)),
        None if ["person", "flow"].contains(&view.started_by.as_str()) => {}
        None => line(format!("  started by: a {}, for {}", view.started_by, view.scheduled_at)),
    }
    if let Some(flow) = view.flow {
        let state = view.flow_state.map(|state| format!(", which is {state}")).unwrap_or_default();
        line(format!("  in flow {flow}{state}; `stride flow {flow}` shows it"));
    }
    let params = params(view);
    if !params.is_empty() {
        line(format!("  parameters: {params}"));
    }
    problems(view);
    way_on(view, &job);
    Ok(())
}
