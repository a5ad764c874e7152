//! A program from its start to its exit status: flags, logs and signals.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use stride_base::{Kind, Result, secret};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// The configuration file
    #[arg(long, short, global = true, value_name = "FILE", env = "STRIDE_CONFIG", default_value = "stride.toml")]
    pub config: PathBuf,
    /// How logs are written to stderr; RUST_LOG sets their level
    #[arg(long, global = true, value_name = "FORMAT", env = "STRIDE_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is full or gone.
#[macro_export]
macro_rules! say {
    ($($words:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stderr(), $($words)*).unwrap_or_default()
    }};
}

/// Standard error, without secrets. Each write is a whole line of the log.
struct MaskedLog;

impl std::io::Write for MaskedLog {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        // There is nowhere else to say that this has failed.
        std::io::stderr().write_all(secret::mask(&String::from_utf8_lossy(line)).as_bytes()).ok();
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
}

/// Runs a program's body, and turns its end into an exit status.
pub fn main(flags: &Flags, level: &str, body: impl Future<Output = Result<u8>>) -> ExitCode {
    // The drivers' own logs may quote a URL's options, or a statement's values.
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| level.into());
    let filter = EnvFilter::new(format!(
        "{wanted},tokio_postgres=off,mysql_async=off,rdkafka=off,librdkafka=off,reqwest=off,hyper_util=off"
    ));
    let logs = tracing_subscriber::fmt::layer().with_writer(|| MaskedLog).with_target(false);
    // What a handler's panic says may hold a row. It reaches the run's error, with that taken out.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a thread panicked")
    }));
    let logs = match flags.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(crate::capture::layer()).with(logs.with_filter(filter)).try_init().ok();
    let ended = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map(|runtime| {
        let ended = runtime.block_on(body);
        runtime.shutdown_timeout(Duration::from_millis(100));
        ended
    });
    ExitCode::from(ended.unwrap_or_else(|error| Err(Kind::Failed.error(error))).unwrap_or_else(|error| {
        say!("{}", error.report());
        error.exit_status()
    }))
}

/// Whether the process was started as `nohup` does it. Only Linux tells without a change to the signal's action.
fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|signals| signals & 1 == 1)
}

/// Cancelled at the first SIGTERM, Ctrl-C or SIGHUP. A second SIGTERM or Ctrl-C ends the process at once, which is safe.
pub fn stop_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).map_err(|error| Kind::Failed.error(error));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    if !ignores_hang_up() {
        let (mut hang_up, token) = (listen(SignalKind::hangup())?, stop.clone());
        tokio::spawn(async move { hang_up.recv().await.inspect(|()| token.cancel()) });
    }
    let token = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            if token.is_cancelled() {
                std::process::exit(1);
            }
            token.cancel();
        }
    });
    Ok(stop)
}
