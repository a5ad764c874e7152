//! What every program does alike: flags, logs, signals, and the routes for probes and Prometheus.

use crate::base::secret;
use crate::{Error, Kind, Result};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus::core::Collector;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

const FIRST_PORT: u16 = 9470;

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

#[derive(Debug, clap::Args)]
pub struct Listen {
    /// Where to serve HTTP [default: 127.0.0.1:9470, or the next free port]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

impl Listen {
    pub async fn bind(&self) -> Result<(TcpListener, SocketAddr)> {
        let bound = match &self.listen {
            Some(address) => TcpListener::bind(address).await,
            None => {
                let mut ports = FIRST_PORT..FIRST_PORT + 1_000;
                loop {
                    match TcpListener::bind(("127.0.0.1", ports.next().unwrap_or(0))).await {
                        Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
                        bound => break bound,
                    }
                }
            }
        };
        let refused = |error| {
            let message = format!("cannot listen on {}: {error}", self.listen.as_deref().unwrap_or("loopback"));
            Error::usage(message, "give --listen a free HOST:PORT")
        };
        let listener = bound.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        tracing::info!("listening on http://{address}");
        Ok((listener, address))
    }
}

/// Standard error, without secrets. Each write is a whole line of the log.
struct MaskedLog;

impl std::io::Write for MaskedLog {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(secret::mask(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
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
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| MaskedLog).with_target(false);
    // What a handler's panic says may hold a row. It reaches the run's error, with that taken out.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "a thread panicked")
    }));
    match flags.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).try_init().ok(),
        LogFormat::Json => logs.json().flatten_event(true).try_init().ok(),
    };
    let ended = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map(|runtime| {
        let ended = runtime.block_on(body);
        runtime.shutdown_timeout(Duration::from_millis(100));
        ended
    });
    ExitCode::from(ended.unwrap_or_else(|error| Err(Kind::Failed.error(error))).unwrap_or_else(|error| {
        eprintln!("{}", error.report());
        error.exit_status()
    }))
}

/// Cancelled at the first SIGTERM or Ctrl-C. A second ends the process at once, which is safe.
pub fn stop_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).map_err(|error| Kind::Failed.error(error));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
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

/// Says whether a part of the process can do its work. It must be told so again every few seconds.
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<Option<Instant>>>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = ready.then(Instant::now);
    }

    fn holds(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < Duration::from_secs(5))
    }
}

/// Logs a failure that repeats only when it changes, and says when it is over.
pub struct Trouble {
    what: &'static str,
    last: Option<String>,
}

impl Trouble {
    pub fn of(what: &'static str) -> Self {
        Self { what, last: None }
    }

    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        match &result {
            Ok(_) if self.last.take().is_some() => tracing::info!("{} works again", self.what),
            Err(error) if error.kind == Kind::Stopped || error.kind.is_contention() => {
                tracing::debug!("{}: {error}", self.what)
            }
            Err(error) if self.last.as_ref() != Some(&error.message) => {
                tracing::warn!("{}: {error}", self.what);
                self.last = Some(error.message.clone());
            }
            _ => {}
        }
        result.ok()
    }
}

/// Registers a metric whose name and labels are constants.
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a metric's name and labels are valid");
    prometheus::register(Box::new(metric.clone())).ok();
    metric
}

pub fn metrics_page(extra: Vec<prometheus::proto::MetricFamily>) -> impl axum::response::IntoResponse {
    let text =
        prometheus::TextEncoder::new().encode_to_string(&[prometheus::gather(), extra].concat()).unwrap_or_default();
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}

/// Serves `routes` beside the probes until the handle is dropped.
pub fn serve(listener: TcpListener, routes: Router, parts: Vec<Readiness>) -> tokio_util::task::AbortOnDropHandle<()> {
    let ready = move || async move {
        if parts.iter().all(Readiness::holds) {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let routes = routes.route("/healthz", get(|| async { "ok\n" })).route("/readyz", get(ready));
    tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        axum::serve(listener, routes).await.unwrap_or_default()
    }))
}
