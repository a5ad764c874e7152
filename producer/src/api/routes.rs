//! The routes under `/api/v1`.

use super::refusal;
use crate::control::{self, Control, Started, Timer, Verb};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use stride_base::error::suggest;
use stride_base::{Error, Kind, Result, time};
use stride_db::Value;
use stride_model::run::RunId;
use stride_process::Node;
use stride_store::{Actor, MAX_RUNS_LISTED};

/// How long a request waits for a pause or a cancel to take effect.
const PATIENCE: Duration = Duration::from_secs(30);

/// Room for a million keys.
const MAX_START_BODY: usize = 64 << 20;
const MAX_KEYS_LISTED: u32 = 10_000;

type Shared = State<Arc<Node>>;

struct Refusal(Error);

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.kind {
            Kind::Usage => StatusCode::BAD_REQUEST,
            Kind::Missing => StatusCode::NOT_FOUND,
            Kind::Refused => StatusCode::CONFLICT,
            Kind::Doubt => {
                let body = json!({ "error": self.0.message, "help": self.0.help, "doubt": true });
                return (StatusCode::CONFLICT, Json(body)).into_response();
            }
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        refusal(status, &self.0.message, self.0.help.as_deref())
    }
}

type Answer = Result<Response, Refusal>;

fn ok(body: impl Serialize) -> Answer {
    Ok(Json(body).into_response())
}

fn control(node: &Node, has_consent: bool) -> Control<'_> {
    Control { node, actor: Actor("api".into()), has_consent, has_file: false }
}

#[derive(Deserialize)]
struct Page {
    offset: Option<u32>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
struct Listing {
    job: Option<String>,
    limit: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Start {
    params: BTreeMap<String, Box<RawValue>>,
    at: Option<String>,
    name: Option<String>,
    scheduled_at: Option<String>,
    since: Option<String>,
    key: Option<String>,
    keys: Option<Vec<Box<RawValue>>>,
    parts: Vec<String>,
    undo: bool,
    limit: Option<std::num::NonZeroU32>,
    new: bool,
    amend: bool,
    only: bool,
    yes: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Act {
    yes: bool,
    only: bool,
}

fn malformed(error: serde_json::Error) -> Error {
    Error::usage(
        format!("cannot read the request: {error}"),
        "send nothing, or a JSON object as openapi.json describes",
    )
}

fn read_body<T: Default + DeserializeOwned>(body: &[u8]) -> Result<T> {
    match body.trim_ascii().first() {
        None => Ok(T::default()),
        Some(b'{') => serde_json::from_slice(body).map_err(malformed),
        // Serde would read an array as the fields in order.
        Some(_) => Err(malformed(serde::de::Error::custom("it is not a JSON object"))),
    }
}

/// No database keeps a NUL in text.
fn plain(text: &str) -> Result<&str> {
    if text.contains('\0') { Err(Kind::Usage.error("the request holds a NUL character")) } else { Ok(text) }
}

/// A listed key as `--key` takes it. A number keeps its digits.
fn key_text(raw: &RawValue) -> Result<String> {
    let part = |raw: &RawValue| {
        let text = Value::from_json(raw).map_err(malformed)?.text().map(String::from);
        text.ok_or_else(|| Error::usage("a listed key is null", "give each a value"))
            .and_then(|text| plain(&text).map(String::from))
    };
    match serde_json::from_str::<Vec<&RawValue>>(raw.get()).as_deref() {
        Ok([only]) => part(only),
        Ok(parts) => Ok(serde_json::to_string(&parts.iter().copied().map(part).collect::<Result<Vec<_>>>()?)?),
        Err(_) => part(raw),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Undo {
    force: bool,
    forget: bool,
    yes: bool,
}

async fn undo(State(node): Shared, Path(id): Path<RunId>, body: Bytes) -> Answer {
    let Undo { force, forget, yes } = read_body(&body)?;
    let run = match (force, forget) {
        (true, true) => {
            return Err(Error::usage("`forget` drops the record that `force` needs", "give only one").into());
        }
        (_, true) => control(&node, yes).forget(id).await?,
        _ => control(&node, yes).undo(id, force).await?,
    };
    ok(node.store.run_view(run.id).await?)
}

async fn start(State(node): Shared, Path(job): Path<String>, body: Bytes) -> Answer {
    let given: Start = read_body(&body)?;
    let mut params = Vec::new();
    for (name, raw) in given.params {
        let value = Value::from_json(&raw).map_err(malformed)?;
        let text =
            value.text().ok_or_else(|| Error::usage(format!("the parameter {name:?} is null"), "give it a value"))?;
        params.push((name, plain(&text)?.to_owned()));
    }
    given.key.iter().chain(&given.parts).try_for_each(|text| plain(text).map(drop))?;
    let Start { at, name, scheduled_at, since, key, keys, parts, undo, limit, new, amend, only, yes, .. } = given;
    if new && amend {
        return Err(Error::usage("`new` starts another run, and `amend` continues one", "give only one").into());
    }
    let limit = limit.map(Into::into);
    let mut request = control::Request {
        params,
        scheduled_at,
        since,
        keys: None,
        parts,
        undo,
        restore: None,
        limit,
        new,
        amend,
        only,
        follows: false,
    };
    if key.is_some() || keys.is_some() {
        let listed = keys.iter().flatten().map(|key| key_text(key));
        request = request.with_keys(listed.chain(key.map(Ok)).collect::<Result<_>>()?)?;
    }
    let Some(timer) = Timer::of(at, name) else { return begin(&node, &job, &request, yes).await };
    let (id, is_new) = control(&node, yes).set_timer(plain(&job)?, &request, &timer).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(node.store.run_view(id).await?))
        .into_response())
}

#[derive(Deserialize)]
struct TimerListing {
    #[serde(default)]
    past: bool,
    offset: Option<u32>,
    limit: Option<u32>,
}

async fn timers(State(node): Shared, Path(job): Path<String>, Query(listing): Query<TimerListing>) -> Answer {
    let TimerListing { past, offset, limit } = listing;
    ok(node.store.timer_views(plain(&job)?, !past, offset.unwrap_or(0), limit.unwrap_or(1_000)).await?)
}

async fn timer(State(node): Shared, Path((job, name)): Path<(String, String)>) -> Answer {
    ok(node.store.run_view(node.store.timer_named(plain(&job)?, &name).await?).await?)
}

async fn cancel_timer(State(node): Shared, Path((job, name)): Path<(String, String)>) -> Answer {
    ok(node.store.run_view(control(&node, false).cancel_timer(plain(&job)?, &name).await?.id).await?)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Restore {
    keys: Option<Vec<Box<RawValue>>>,
    run: Option<i64>,
    parts: Vec<String>,
    yes: bool,
}

/// It takes no `where`, with which a token could run any SQL.
async fn restore(State(node): Shared, Path(job): Path<String>, body: Bytes) -> Answer {
    let Restore { keys, run, parts, yes } = read_body(&body)?;
    parts.iter().try_for_each(|text| plain(text).map(drop))?;
    let restore = Some((None, control(&node, yes).restoring(run).await?));
    let mut request = control::Request { restore, parts, ..control::Request::default() };
    if let Some(keys) = keys {
        request = request.with_keys(keys.iter().map(|key| key_text(key)).collect::<Result<_>>()?)?;
    }
    begin(&node, &job, &request, yes).await
}

async fn begin(node: &Node, job: &str, request: &control::Request, yes: bool) -> Answer {
    let done = |how: String| Kind::Refused.error(format!("that time has been done {how}")).help("`new` does it again");
    let (status, id) = match control(node, yes).start(plain(job)?, request).await? {
        Started::New(run) => (StatusCode::CREATED, run.id),
        Started::Continued(run) => (StatusCode::OK, run.id),
        Started::Had(run) if !run.is_pruned => (StatusCode::OK, run.id),
        Started::Had(run) => return Err(done(format!("by run {}, which ended as {}", run.id, run.state)).into()),
        Started::HadElsewhere(_) => return Err(done("in another store".into()).into()),
    };
    Ok((status, Json(node.store.run_view(id).await?)).into_response())
}

/// Tells whether it has taken effect, or only been accepted.
async fn act(node: &Node, id: RunId, verb: Verb, body: &[u8]) -> Result<StatusCode> {
    let Act { yes, only } = read_body(body)?;
    match tokio::time::timeout(PATIENCE, control(node, yes).act(id, verb, only)).await {
        Ok(done) => done.map(|_| StatusCode::OK),
        Err(_) => Ok(StatusCode::ACCEPTED),
    }
}

async fn control_run(node: Arc<Node>, id: RunId, verb: Verb, body: Bytes) -> Answer {
    Ok((act(&node, id, verb, &body).await?, Json(node.store.run_view(id).await?)).into_response())
}

async fn control_flow(node: Arc<Node>, id: RunId, verb: Verb, body: Bytes) -> Answer {
    let id = node.store.flow_view(id).await?.id;
    Ok((act(&node, id, verb, &body).await?, Json(node.store.flow_view(id).await?)).into_response())
}

async fn control_job(node: Arc<Node>, job: String, paused: bool) -> Answer {
    ok(control(&node, false).switch_job(plain(&job)?, paused).await?)
}

async fn runs(State(node): Shared, Query(Listing { job, limit }): Query<Listing>) -> Answer {
    ok(node.store.run_views(job.as_deref().map(plain).transpose()?, limit.unwrap_or(MAX_RUNS_LISTED)).await?)
}

async fn skipped(State(node): Shared, Path(id): Path<RunId>, Query(Page { offset, limit }): Query<Page>) -> Answer {
    ok(node.store.skipped_keys(id, offset.unwrap_or(0), limit.unwrap_or(1_000).min(MAX_KEYS_LISTED)).await?)
}

async fn parts(State(node): Shared, Path(id): Path<RunId>, Query(Page { offset, limit }): Query<Page>) -> Answer {
    ok(node.store.part_views(id, offset.unwrap_or(0), limit.unwrap_or(u32::MAX)).await?)
}

async fn ranges(State(node): Shared, Path(id): Path<RunId>) -> Answer {
    ok(node
        .store
        .range_map(id)
        .await?
        .into_iter()
        .map(|(state, count)| json!({ "state": state, "count": count }))
        .collect::<Vec<_>>())
}

/// For a bug report. It holds no setting, SQL or parameter.
async fn dump(State(node): Shared) -> Answer {
    let store = &node.store;
    let mut runs = store.run_views(None, 200).await?;
    runs.iter_mut().for_each(|run| run.params.clear());
    ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "namespace": node.config.namespace,
        "taken_at": time::rfc3339(store.now().await?),
        "nodes": store.node_views().await?,
        "jobs": store.job_views().await?,
        "runs": runs,
    }))
}

/// A query parameter that was ignored would pass for a filter.
async fn known_query(Query(given): Query<BTreeMap<String, String>>, request: Request, next: Next) -> Answer {
    let known: &[&str] = match request.uri().path() {
        "/runs" => &["job", "limit"],
        path if path.ends_with("/timers") => &["past", "offset", "limit"],
        path if path.ends_with("/skipped") || path.ends_with("/parts") => &["offset", "limit"],
        _ => &[],
    };
    match given.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            Err(Error::usage(format!("unknown query parameter {name:?}"), suggest(name, known.to_vec())).into())
        }
        None => Ok(next.run(request).await),
    }
}

pub fn all() -> Router<Arc<Node>> {
    let on_run = |verb| post(move |State(node): Shared, Path(id): Path<RunId>, body| control_run(node, id, verb, body));
    let on_flow =
        |verb| post(move |State(node): Shared, Path(id): Path<RunId>, body| control_flow(node, id, verb, body));
    let on_job = |paused| post(move |State(node): Shared, Path(job): Path<String>| control_job(node, job, paused));
    Router::new()
        .route("/jobs", get(async |State(node): Shared| ok(node.store.job_views().await?)))
        .route("/jobs/{job}/runs", post(start).layer(DefaultBodyLimit::max(MAX_START_BODY)))
        .route("/jobs/{job}/restore", post(restore).layer(DefaultBodyLimit::max(MAX_START_BODY)))
        .route("/jobs/{job}/timers", get(timers))
        .route("/jobs/{job}/timers/{name}", get(timer).delete(cancel_timer))
        .route("/jobs/{job}/pause", on_job(true))
        .route("/jobs/{job}/resume", on_job(false))
        .route("/runs", get(runs))
        .route("/runs/{id}", get(async |State(node): Shared, Path(id): Path<RunId>| ok(node.store.run_view(id).await?)))
        .route(
            "/runs/{id}/events",
            get(async |State(node): Shared, Path(id): Path<RunId>| ok(node.store.events(id).await?)),
        )
        .route("/runs/{id}/parts", get(parts))
        .route("/runs/{id}/ranges", get(ranges))
        .route("/runs/{id}/skipped", get(skipped))
        .route("/runs/{id}/pause", on_run(Verb::Pause))
        .route("/runs/{id}/resume", on_run(Verb::Resume))
        .route("/runs/{id}/cancel", on_run(Verb::Cancel { abandon: false }))
        .route("/runs/{id}/retry", on_run(Verb::Retry))
        .route("/runs/{id}/undo", post(undo))
        .route(
            "/flows/{id}",
            get(async |State(node): Shared, Path(id): Path<RunId>| ok(node.store.flow_view(id).await?)),
        )
        .route("/flows/{id}/pause", on_flow(Verb::Pause))
        .route("/flows/{id}/resume", on_flow(Verb::Resume))
        .route("/flows/{id}/cancel", on_flow(Verb::Cancel { abandon: false }))
        .route("/flows/{id}/retry", on_flow(Verb::Retry))
        .route("/nodes", get(async |State(node): Shared| ok(node.store.node_views().await?)))
        .route("/dump", get(dump))
        .route_layer(axum::middleware::from_fn(known_query))
}
