//! A service that answers each call with 202, and is asked for its end.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

#[derive(Debug)]
pub struct LongCall {
    pub key: String,
    pub attempt: i64,
    pub context: serde_json::Value,
    pub began: Instant,
    pub asked: Vec<Instant>,
    pub is_deleted: bool,
}

/// A call's last answer, once it has one.
type Ending = dyn Fn(&LongCall) -> Option<(u16, String)> + Send + Sync;

#[derive(Clone)]
pub struct LongCalls {
    pub url: String,
    calls: Arc<Mutex<Vec<LongCall>>>,
    ending: Arc<Ending>,
}

async fn begin(
    State(service): State<LongCalls>,
    headers: HeaderMap,
    axum::Json(mut body): axum::Json<serde_json::Value>,
) -> Response {
    let [key, attempt] = ["idempotency-key", "stride-attempt"].map(|name| headers[name].to_str().unwrap().to_owned());
    let (mut calls, context) = (service.calls(), body["context"].take());
    calls.push(LongCall {
        key,
        attempt: attempt.parse().unwrap(),
        context,
        began: Instant::now(),
        asked: Vec::new(),
        is_deleted: false,
    });
    (StatusCode::ACCEPTED, [("Location", format!("calls/{}", calls.len() - 1))]).into_response()
}

async fn ask(State(service): State<LongCalls>, Path(number): Path<usize>) -> Response {
    let call = &mut service.calls()[number];
    call.asked.push(Instant::now());
    match (service.ending)(call) {
        Some((status, body)) => (StatusCode::from_u16(status).unwrap(), body).into_response(),
        None => (StatusCode::ACCEPTED, [("Retry-After", "1")]).into_response(),
    }
}

async fn stop(State(service): State<LongCalls>, Path(number): Path<usize>) -> StatusCode {
    service.calls()[number].is_deleted = true;
    StatusCode::ACCEPTED
}

impl LongCalls {
    pub fn start(ending: impl Fn(&LongCall) -> Option<(u16, String)> + Send + Sync + 'static) -> Self {
        let service = Self { url: String::new(), calls: Arc::default(), ending: Arc::new(ending) };
        let routes = axum::Router::new().route("/start", post(begin)).route("/calls/{number}", get(ask).delete(stop));
        Self { url: super::mock(routes.with_state(service.clone())) + "/start", ..service }
    }

    pub fn calls(&self) -> MutexGuard<'_, Vec<LongCall>> {
        self.calls.lock().unwrap()
    }

    /// Waits until the call of this number has been asked for so often.
    pub fn is_asked(&self, number: usize, times: usize) {
        super::wait_until("the call is polled", || {
            self.calls().get(number).is_some_and(|call| call.asked.len() >= times)
        });
    }
}
