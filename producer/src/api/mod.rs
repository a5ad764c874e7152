//! The producer's HTTP side: the JSON API, the console's files and the metrics.

mod answer;
mod call;
mod guard;
mod openapi;
mod query;
mod route;
mod routes;

pub use answer::{OUTCOME, Refusal};
pub use openapi::openapi;
pub use routes::{JobPage, Me};

use crate::metrics;
use answer::refusal;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use call::{Api, Caller};
use guard::Guard;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_consumer::Handlers;
use stride_process::Node;
use stride_process::server;
use stride_store::Actor;
use tokio::sync::Semaphore;

const READERS: usize = 2;
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../dashboard/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "dashboard.css" "dashboard.js" "api.js" "chart.js" "commands.js" "dom.js" "graph.js" "listings.js" "map.js" "words.js"
    "audit-page.js" "job-page.js" "jobs-page.js" "nodes-page.js" "run-page.js" "runs-page.js"
);

async fn file(Path(wanted): Path<String>) -> Response {
    let kind = if wanted.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    let found = FILES.iter().find(|(name, _)| *name == wanted);
    found.map(|(_, text)| ([(header::CONTENT_TYPE, kind)], *text)).ok_or(StatusCode::NOT_FOUND).into_response()
}

async fn guarded(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    match guard.admit(request.headers()) {
        Ok(caller) => request.extensions_mut().insert(caller),
        Err((status, why)) => return refusal(status, why),
    };
    let response = next.run(request).await;
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if status.is_success() || kind.is_some_and(|kind| kind == "application/json") {
        return response;
    }
    // The framework's own refusals are text.
    let said = axum::body::to_bytes(response.into_body(), 1_000).await.unwrap_or_default();
    refusal(
        status,
        std::str::from_utf8(&said)
            .ok()
            .filter(|said| !said.is_empty())
            .or(status.canonical_reason())
            .unwrap_or_default(),
    )
}

/// A browser sends no token for a page. It is given the page with the refusal's status, and the page asks for one.
async fn page(guard: Arc<Guard>, headers: HeaderMap) -> Response {
    let page = Html(include_str!("../../dashboard/index.html"));
    match guard.admit(&headers) {
        Ok(_) => page.into_response(),
        Err((StatusCode::UNAUTHORIZED, _)) => {
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
        }
        Err((status, why)) => (status, why).into_response(),
    }
}

async fn scrape(State(node): State<Arc<Node>>) -> impl IntoResponse {
    let cluster = match metrics::LEADER.get() {
        0 => None,
        _ => {
            let read = tokio::time::timeout(Duration::from_secs(3), metrics::cluster(&node)).await;
            let read = read.unwrap_or_else(|_| Err(Kind::Timeout.error("the store did not answer in 3 s")));
            read.inspect_err(|error| tracing::warn!("cannot read the cluster's metrics: {error}")).ok()
        }
    };
    server::metrics_page(cluster.unwrap_or_default())
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Readers take turns, and leave a connection to those who change something and one to the metrics.
async fn in_turn(State(turns): State<Arc<Semaphore>>, request: Request, next: Next) -> Response {
    let _turn = if request.method().is_safe() { turns.acquire().await.ok() } else { None };
    next.run(request).await
}

/// The routes for a person who has the store's password and a file, with no HTTP between.
pub fn in_process(node: Arc<Node>, actor: Actor) -> Router {
    route::router(Api { node, handlers: Handlers::new() }).layer(Extension(Arc::new(Caller::at_terminal(actor))))
}

pub(crate) fn served(node: &Node, address: SocketAddr, handlers: Handlers) -> Result<Router> {
    let node = node.apart(READERS + 2)?;
    let guard = Arc::new(Guard::new(&node, address)?);
    let api = route::router(Api { node: node.clone(), handlers }).fallback(|| async { StatusCode::NOT_FOUND });
    let api = api.layer(middleware::from_fn_with_state(Arc::new(Semaphore::new(READERS)), in_turn));
    let api = api.layer(middleware::from_fn_with_state(guard.clone(), guarded));
    Ok(Router::new()
        .route("/", get(move |headers| page(guard, headers)))
        .route("/{file}", get(file))
        .route("/metrics", get(scrape))
        .with_state(node)
        .nest("/api/v1", api)
        .layer(middleware::map_response(harden)))
}
