//! How results are printed.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;
use stride_base::{Kind, Result, list_of};
use stride_model::run::State;
use stride_store::RunView;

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
    line(format!("run {id} of {job}: {state}; {rows}, {} of {total}{took}", count(ranges.done)));
    view.since.iter().for_each(|since| line(format!("  window: {since} to {}", view.scheduled_at)));
    let used = view.params.iter().filter(|(name, _)| view.run.spec.can_use(name));
    let params =
        list_of(used.map(|(name, value)| format!("{name} = {}", value.as_str().map_or(value.to_string(), plain))));
    if !params.is_empty() {
        line(format!("  parameters: {params}"));
    }
    view.waiting_on.iter().for_each(|what| line(format!("  waiting on: {}", plain(what))));
    view.passed_over
        .iter()
        .for_each(|consumer| line(format!("  passed over: {}: {}", consumer.node, plain(&consumer.error))));
    view.error.iter().for_each(|error| line(format!("  error: {}", plain(error))));
    let failures = view.failures.iter().skip(1).map(|failure| format!("range {}: {}", failure.range, failure.error));
    let skipped = view.skipped.iter().map(|skipped| format!("skipped key {}: {}", skipped.key, skipped.error));
    let details: Vec<_> = failures.chain(skipped).collect();
    details.iter().take(MOST_LISTED).for_each(|detail| line(format!("  {}", plain(detail))));
    let in_all = view.failures.len().saturating_sub(1) + view.skipped_count as usize;
    if in_all > MOST_LISTED {
        let command = if view.skipped.is_empty() { format!("status {id} --json") } else { format!("skipped {id}") };
        line(format!("  and {} more: `stride {command}` lists them", in_all - MOST_LISTED));
    }
    match state {
        _ if view.run.is_doubted || view.run.is_sealed || view.run.totals.late > 0 => {}
        State::Paused => line(format!("  `stride run {job}` continues it")),
        State::Failed | State::Partial | State::Cancelled => line(format!("  `stride retry {id}` does the rest")),
        _ => {}
    }
    Ok(())
}
