//! A service's HTTP side: where it listens, its probes, and its metrics.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus::core::Collector;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

const FIRST_PORT: u16 = 9470;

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

/// Serves `routes` beside the probes until the guard is dropped. It has threads of its own, so that no crowd of
/// requests delays a lease.
pub fn serve(listener: TcpListener, routes: Router, parts: Vec<Readiness>) -> Result<DropGuard> {
    let ready = move || async move {
        if parts.iter().all(Readiness::holds) {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let routes = routes.route("/healthz", get(|| async { "ok\n" })).route("/readyz", get(ready));
    let failed = |error| Kind::Failed.error(format!("cannot serve HTTP: {error}"));
    let (listener, stop) = (listener.into_std().map_err(failed)?, CancellationToken::new());
    let (guard, mut threads) = (stop.clone().drop_guard(), tokio::runtime::Builder::new_multi_thread());
    threads.worker_threads(2).thread_name("stride-http").enable_all();
    std::thread::spawn(move || {
        let serve = async { axum::serve(TcpListener::from_std(listener)?, routes).await };
        let served = threads.build().and_then(|runtime| runtime.block_on(stop.run_until_cancelled(serve)).transpose());
        served.map_err(failed).inspect_err(|error| tracing::error!("{error}"))
    });
    Ok(guard)
}
