//! The commands' way to the API: to a producer's with `--server`, and otherwise to the same routes in this process.

use axum::http::{HeaderMap, Method, Request, StatusCode, header};
use axum::{Router, body};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result, parse_url, secret};
use stride_model::run::RunId;
use stride_process::Node;
use stride_producer::api::{self, OUTCOME, Refusal};
use stride_producer::control::Control;
use stride_store::{Actor, FlowView, JobView, RunView};
use tower::ServiceExt;

const TOKEN_VARIABLE: &str = "STRIDE_TOKEN";
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// A command may read a file of keys, or try a chunk.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3_600);

/// A person who has the file, and the store's password.
pub struct Local {
    pub node: Arc<Node>,
    pub actor: Actor,
}

impl Local {
    pub fn new(node: Arc<Node>, reason: Option<String>) -> Self {
        Self { node, actor: Actor { reason, ..stride_process::local_actor() } }
    }

    pub fn control(&self, has_consent: bool) -> Control<'_> {
        Control { node: &self.node, actor: self.actor.clone(), has_consent, has_file: true }
    }
}

pub struct Server {
    url: String,
    token: String,
    reason: Option<String>,
    http: reqwest::Client,
}

pub enum Client {
    Local(Local, Router),
    Remote(Server),
}

pub struct Received {
    pub status: StatusCode,
    headers: HeaderMap,
    body: body::Bytes,
}

impl Received {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let help = "see that --server names a producer, of this program's release";
        serde_json::from_slice(&self.body).map_err(|error| Error::from(error).help(help))
    }

    pub fn outcome(&self) -> &str {
        self.headers.get(OUTCOME).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The query of the next page.
    fn next(&self) -> Option<&str> {
        Some(self.headers.get(header::LINK)?.to_str().ok()?.strip_prefix("<?")?.split_once('>')?.0)
    }
}

/// As a part of a path.
pub fn encoded(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

pub fn timer_path(job: &str, name: &str) -> String {
    format!("/jobs/{}/timers/{}", encoded(job), encoded(name))
}

/// A query of those that have a value.
pub fn query<const N: usize>(pairs: [(&str, Option<String>); N]) -> String {
    let given = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

impl Server {
    async fn send(&self, method: Method, path: &str, mut body: Value) -> Result<Received> {
        if let Some(reason) = self.reason.as_ref().filter(|_| body.is_object()) {
            body["reason"] = reason.as_str().into();
        }
        let timeout = if method == Method::GET { READ_TIMEOUT } else { COMMAND_TIMEOUT };
        let request = self.http.request(method, format!("{}/api/v1{path}", self.url)).timeout(timeout);
        let lost = |error| {
            Kind::Unreachable.error(format!("cannot reach the server: {}", stride_process::http::cause_of(error)))
        };
        let response = request.bearer_auth(&self.token).body(text_of(&body)).send().await.map_err(lost)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.bytes().await.map_err(lost)?;
        match serde_json::from_slice::<Refusal>(&body) {
            _ if status.is_success() => Ok(Received { status, headers, body }),
            _ if status == StatusCode::UNAUTHORIZED => {
                Err(Error::usage("the server does not know this token", format!("check {TOKEN_VARIABLE}")))
            }
            Ok(refusal) => Err(refusal.into_error(status.as_u16())),
            Err(_) => {
                let error = Kind::Failed.error(format!("the server answered {status}: {}", excerpt(&body)));
                Err(error.help("see that --server is a producer's URL, without /api/v1"))
            }
        }
    }
}

fn text_of(body: &Value) -> String {
    if body.is_null() { String::new() } else { body.to_string() }
}

async fn send_in_process(routes: &Router, method: Method, path: &str, body: Value) -> Result<Received> {
    let request = Request::builder().method(method).uri(path).body(body::Body::from(text_of(&body)));
    let Ok(response) = routes.clone().oneshot(request.map_err(|error| Kind::Usage.error(error))?).await;
    let (mut head, body) = response.into_parts();
    let body = body::to_bytes(body, usize::MAX).await.map_err(|error| Kind::Failed.error(error))?;
    match head.extensions.remove::<Error>() {
        Some(error) => Err(error),
        None if head.status.is_success() => Ok(Received { status: head.status, headers: head.headers, body }),
        None => Err(Error::usage(format!("that names nothing: {}", excerpt(&body)), "check the command's arguments")),
    }
}

impl Client {
    pub fn local(node: Arc<Node>, reason: Option<String>) -> Self {
        let local = Local::new(node, reason);
        let routes = api::in_process(local.node.clone(), local.actor.clone());
        Self::Local(local, routes)
    }

    pub fn remote(url: &str, reason: Option<String>) -> Result<Self> {
        secret::register_url(url);
        let url = parse_url(url).map_err(|error| error.context("--server"))?.as_str().trim_end_matches('/').into();
        let token = std::env::var(TOKEN_VARIABLE).unwrap_or_default().trim().to_owned();
        if token.is_empty() {
            return Err(Error::usage("--server needs a token", format!("put it in {TOKEN_VARIABLE}")));
        }
        secret::register(&token);
        // A redirect could carry the token elsewhere.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(Duration::from_secs(10)).build().map_err(|error| Kind::Failed.error(error))?;
        Ok(Self::Remote(Server { url, token, reason, http }))
    }

    pub fn as_local(&self) -> Option<&Local> {
        if let Self::Local(local, _) = self { Some(local) } else { None }
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> Result<Received> {
        match self {
            Self::Local(_, routes) => send_in_process(routes, method, path, body).await,
            Self::Remote(server) => server.send(method, path, body).await,
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, Value::Null).await?.read()
    }

    pub async fn job(&self, name: &str) -> Result<JobView> {
        self.get(&format!("/jobs/{}", encoded(name))).await
    }

    pub async fn run(&self, id: RunId) -> Result<RunView> {
        self.get(&format!("/runs/{id}")).await
    }

    /// The flow that the run is in.
    pub async fn flow(&self, run: RunId) -> Result<FlowView> {
        self.get(&format!("/flows/{run}")).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Received> {
        self.send(Method::POST, path, body).await
    }

    /// The first `limit` items of a listing, from as many pages as that takes.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &str, limit: u32) -> Result<Vec<T>> {
        let (mut items, mut query) = (Vec::new(), format!("limit={limit}&{query}"));
        loop {
            let page = self.send(Method::GET, &format!("{path}?{query}"), Value::Null).await?;
            items.extend(page.read::<Vec<T>>()?);
            match page.next().filter(|_| items.len() < limit as usize) {
                Some(next) => query = next.into(),
                None => break,
            }
        }
        items.truncate(limit as usize);
        Ok(items)
    }
}
