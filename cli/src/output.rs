//! How results are printed.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;
use stride_base::{Kind, Result, count, counted, list_of};
use stride_model::flow;
use stride_model::run::State;
use stride_store::{FlowJobView, FlowView, PartCounts, RunView, SkippedView, SourceView};

/// The most failures and skipped keys that are listed outside JSON.
const MOST_LISTED: usize = 20;

/// The first failure to print. The command goes on, and fails at its end.
static FAILURE: OnceLock<String> = OnceLock::new();

/// A reader that has gone, as `head` does, is no error.
fn note(written: std::io::Result<()>) {
    if let Some(error) = written.err().filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
        FAILURE.get_or_init(|| error.to_string());
    }
}

/// Fails if a result could not be printed.
pub fn check() -> Result<()> {
    FAILURE.get().map_or(Ok(()), |error| {
        Err(Kind::Failed.error(format!("the command is done, but its result cannot be printed: {error}")))
    })
}

pub fn line(text: impl Display) {
    note(writeln!(std::io::stdout().lock(), "{text}"));
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value)?);
    Ok(())
}

/// Text from a database or a handler must not steer the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn aligned<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut out = tabwriter::TabWriter::new(Vec::new());
    for row in [header.map(String::from)].into_iter().chain(rows) {
        note(writeln!(out, "{}", row.map(|cell| plain(&cell)).join("\t")));
    }
    String::from_utf8_lossy(&out.into_inner().unwrap_or_default()).trim_end_matches('\n').into()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    line(aligned(header, rows));
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn duration(took: Duration) -> String {
    match took.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{} ms", took.as_millis()),
        seconds if seconds < 60.0 => format!("{seconds:.1} s"),
        _ => humantime::format_duration(Duration::from_secs(took.as_secs())).to_string(),
    }
}

pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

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
    for source in view.sources.iter().filter(is_left).filter(|_| view.sources.len() > 1).take(MOST_LISTED) {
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
    undone(view).iter().for_each(|undone| line(format!("  {undone}")));
    if let Some(record) = view.undo.as_ref().filter(|_| view.state.is_at_rest()) {
        let until = record.until.as_ref().map(|until| format!(", kept until {until}")).unwrap_or_default();
        let size = indicatif::HumanBytes(record.bytes.unsigned_abs());
        let hint = if record.rows > 0 { format!("; `stride undo {}` takes it back", view.id) } else { String::new() };
        line(format!("  undo record: {}, {size}{until}{hint}", counted(record.rows, "row")));
    }
}

pub fn flow(flow: &FlowView, as_json: bool) -> Result<()> {
    if as_json {
        return json(flow);
    }
    let FlowView { id, job, state, scheduled_at, .. } = flow;
    line(format!("flow {id} of {job}, for {scheduled_at}: {state}"));
    let row = |job: &FlowJobView| {
        let note = job.waiting_on.clone().or(job.error.clone()).unwrap_or_default();
        let rows = or_dash(job.run.map(|_| count(job.rows)));
        [job.job.clone(), or_dash(job.run), job.state.to_string(), rows, list_of(&job.needs), note]
    };
    table(["JOB", "RUN", "STATE", "ROWS", "NEEDS", "NOTE"], flow.jobs.iter().map(row));
    match state {
        State::Paused => line(format!("`stride run {job}` continues it")),
        State::Failed | State::Partial | State::Cancelled if flow.jobs.iter().any(|job| job.undone) => {
            line("`stride run JOB --only --new --scheduled-at TIME` does an undone job again, and nothing else")
        }
        State::Failed | State::Partial | State::Cancelled => line(format!("`stride retry {id}` does the rest")),
        _ => {}
    }
    Ok(())
}

/// The order of a flow's jobs, if there are any. Those on one line may run side by side.
pub fn order(jobs: &[flow::Node]) -> Vec<String> {
    let named = |node: &flow::Node| match node.needs.is_empty() {
        true => node.job.clone(),
        false => format!("{} (after {})", node.job, list_of(&node.needs)),
    };
    let steps = (1..).zip(jobs.chunk_by(|a, b| a.depth == b.depth));
    let steps = steps.map(|(step, jobs)| plain(&format!("  {step}. {}", list_of(jobs.iter().map(named)))));
    let title = (!jobs.is_empty()).then(|| format!("the flow has {}, in this order:", counted(jobs.len(), "job")));
    title.into_iter().chain(steps).collect()
}

/// Those that the run can use.
pub fn params(view: &RunView) -> String {
    let used = view.params.iter().filter(|(name, _)| !view.unused_params.contains(name));
    list_of(used.map(|(name, value)| format!("{name} = {}", value.as_str().map_or(value.to_string(), plain))))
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
    view.since.iter().for_each(|since| line(format!("  window: {since} to {}", view.scheduled_at)));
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
    view.waiting_on.iter().for_each(|what| line(format!("  waiting on: {}", plain(what))));
    view.passed_over
        .iter()
        .for_each(|consumer| line(format!("  passed over: {}: {}", consumer.node, plain(&consumer.error))));
    view.error.iter().for_each(|error| line(format!("  error: {}", plain(error))));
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
    match state {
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
    Ok(())
}
