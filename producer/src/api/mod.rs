//! The producer's HTTP side: the JSON API, the dashboard's files and the metrics.

mod guard;
mod routes;

use crate::metrics;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use guard::Guard;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_process::Node;
use stride_process::server;
use tokio::sync::Semaphore;

const READERS: usize = 2;
const MAX_BODY: usize = 64 << 10;
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

fn refusal(status: StatusCode, message: &str, help: Option<&str>) -> Response {
    let mut response = (status, Json(serde_json::json!({ "error": message, "help": help }))).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

async fn guarded(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    if let Err((status, why)) = guard.admit(request.headers()) {
        return refusal(status, why, None);
    }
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
        None,
    )
}

/// A browser sends no token for a page. It is given the page with the refusal's status, and the page asks for one.
async fn page(guard: Arc<Guard>, headers: HeaderMap) -> Response {
    let page = Html(include_str!("../../dashboard/index.html"));
    match guard.admit(&headers) {
        Ok(()) => page.into_response(),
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

pub fn routes(node: &Node, address: SocketAddr) -> Result<Router> {
    let node = node.apart(READERS + 2)?;
    let guard = Arc::new(Guard::new(&node, address)?);
    let file =
        |kind: &'static str, text: &'static str| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    let api = routes::all().route("/openapi.json", file("application/json", include_str!("openapi.json")));
    let api = api.fallback(|| async { StatusCode::NOT_FOUND }).layer(DefaultBodyLimit::max(MAX_BODY));
    let api = api.layer(middleware::from_fn_with_state(Arc::new(Semaphore::new(READERS)), in_turn));
    Ok(Router::new()
        .nest("/api/v1", api.layer(middleware::from_fn_with_state(guard.clone(), guarded)))
        .route("/", get(move |headers| page(guard, headers)))
        .route("/dashboard.js", file("text/javascript; charset=utf-8", include_str!("../../dashboard/dashboard.js")))
        .route("/dashboard.css", file("text/css; charset=utf-8", include_str!("../../dashboard/dashboard.css")))
        .route("/metrics", get(scrape))
        .layer(middleware::map_response(harden))
        .with_state(node))
}
