//! What a route answers, and how it refuses.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stride_base::{Error, Kind, Result};

/// The header that says which of several things a command did.
pub const OUTCOME: &str = "stride-outcome";
/// The code of an error that a token's role or its patterns have caused.
pub(super) const FORBIDDEN: &str = "forbidden";

pub(super) struct Answer<T> {
    pub body: T,
    pub status: StatusCode,
    pub headers: Vec<(&'static str, String)>,
}

pub(super) type Answered<T> = Result<Answer<T>>;

pub(super) fn ok<T>(body: T) -> Answered<T> {
    Ok(Answer { body, status: StatusCode::OK, headers: Vec::new() })
}

impl<T: Serialize> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        (self.status, axum::response::AppendHeaders(self.headers), Json(self.body)).into_response()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct Refusal {
    pub error: String,
    pub help: Option<String>,
    /// Given if the same request with `"yes": true` would go on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubt: bool,
}

impl Refusal {
    /// The error that a client makes of it.
    pub fn into_error(self, status: u16) -> Error {
        let kind = match status {
            _ if self.doubt => Kind::Doubt,
            404 => Kind::Missing,
            409 => Kind::Refused,
            400..500 => Kind::Usage,
            _ => Kind::Failed,
        };
        Error { help: self.help, ..kind.error(self.error) }
    }
}

pub(super) fn refusal(status: StatusCode, message: &str) -> Response {
    let mut response = (status, Json(Refusal { error: message.into(), help: None, doubt: false })).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// A caller in this process finds the error itself among the answer's extensions.
pub(super) fn of_error(error: Error) -> Response {
    let status = match error.kind {
        _ if error.has_code(FORBIDDEN) => StatusCode::FORBIDDEN,
        Kind::Usage => StatusCode::BAD_REQUEST,
        Kind::Missing => StatusCode::NOT_FOUND,
        Kind::Refused | Kind::Doubt => StatusCode::CONFLICT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    let body = Refusal { error: error.message.clone(), help: error.help.clone(), doubt: error.kind == Kind::Doubt };
    (status, Extension(error), Json(body)).into_response()
}
