//! How results are printed.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;
use stride_base::{Kind, Result, list_of};
use stride_model::run::{Origin, State};
use stride_model::spec::Spec;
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

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut out = tabwriter::TabWriter::new(std::io::stdout().lock());
    for row in [header.map(String::from)].into_iter().chain(rows) {
        note(writeln!(out, "{}", row.map(|cell| plain(&cell)).join("\t")));
    }
    note(out.flush());
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn count(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}

/// A count with its noun: `1 row`, `2,000 rows`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = count(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn duration(took: Duration) -> String {
    match took.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{} ms", took.as_millis()),
        seconds if seconds < 60.0 => format!("{seconds:.1} s"),
        _ => humantime::format_duration(Duration::from_secs(took.as_secs())).to_string(),
    }
}

pub fn took(view: &RunView) -> Option<String> {
    let millis = view.run.finished_at? - view.run.started_at?;
    Some(duration(Duration::from_millis(millis.try_into().ok()?)))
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
        State::Failed | State::Partial | State::Cancelled => line(format!("`stride retry {id}` does the rest")),
        _ => {}
    }
    Ok(())
}

/// The order of the flow whose root this is, if it is one. The jobs on one line may run side by side.
pub fn order(spec: &Spec) {
    let Some(flow) = &spec.flow else { return };
    line(format!("the flow has {}, in this order:", counted(flow.graph.0.len(), "job")));
    for (step, jobs) in (1..).zip(flow.graph.0.chunk_by(|a, b| a.depth == b.depth)) {
        let named = |node: &stride_model::flow::Node| match node.needs.is_empty() {
            true => node.job.clone(),
            false => format!("{} (after {})", node.job, list_of(&node.needs)),
        };
        line(plain(&format!("  {step}. {}", list_of(jobs.iter().map(named)))));
    }
}

/// Those that the run can use.
pub fn params(view: &RunView) -> String {
    let used = view.params.iter().filter(|(name, _)| view.run.spec.can_use(name));
    list_of(used.map(|(name, value)| format!("{name} = {}", value.as_str().map_or(value.to_string(), plain))))
}

pub fn run(view: &RunView, as_json: bool) -> Result<()> {
    if as_json {
        return json(view);
    }
    let RunView { id, job, state, ranges, .. } = view;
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
    match view.run.is_timer() && view.started_at.is_none() {
        true => line(format!("run {id} of {job}: {state}")),
        false => line(format!("run {id} of {job}: {state}; {rows}, {} of {total}{took}", count(ranges.done))),
    }
    if let Some(tables) = view.tables.as_ref().filter(|tables| tables.len() > 1 && state.is_at_rest()) {
        line(format!("  {}", by_table(tables.iter())));
    }
    if view.run.spec.fleet.is_some() && (view.undoes.is_none() || view.parts.total > 1) {
        fleet(view);
    }
    undo(view);
    view.since.iter().for_each(|since| line(format!("  window: {since} to {}", view.scheduled_at)));
    match &view.timer {
        Some(name) => line(format!("  started by: the timer {name:?}, for {}", view.scheduled_at)),
        None if matches!(view.run.origin, Origin::Manual | Origin::Flow) => {}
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
        _ if view.run.is_doubted || view.run.is_sealed || view.run.totals.late > 0 => {}
        State::Partial if let Some(first) = view.undoes => {
            line(format!("  `stride undo {first}` tries those again; with --force, it overwrites later writes"))
        }
        State::Paused if let Some(first) = view.undoes => line(format!("  `stride undo {first}` continues it")),
        State::Cancelled if view.run.is_timer() && view.started_at.is_none() => {}
        State::Paused if view.run.is_timer() => line(format!("  `stride resume {id}` continues it")),
        State::Paused if view.restores => {
            line(format!("  `stride restore {}`, with the same flags, continues it", view.job))
        }
        State::Paused if view.run.listing.is_some() => {
            line(format!("  `stride run {job}`, with the same flags, continues it"))
        }
        State::Paused => line(format!("  `stride run {job}` continues it")),
        State::Failed | State::Partial | State::Cancelled => line(format!("  `stride retry {id}` does the rest")),
        _ => {}
    }
    Ok(())
}
