//! How results are printed.

mod flow;
mod run;

pub use flow::{flow, order};
pub use run::{by_table, params, run, skipped_key, took, undone};

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;
use stride_base::{Kind, Result};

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
