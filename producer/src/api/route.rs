//! A route, and the one way that every request takes to it: the role, the job's patterns, and the audit of a refusal.

use super::answer::{self, Answered, FORBIDDEN};
use super::call::{Api, Call, Caller, Names};
use super::query::Query;
use super::routes::ROUTES;
use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{self, MethodRouter};
use axum::{Extension, Router};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::{Error, Kind, Result};
use stride_config::Role;
use stride_store::Deed;

const MAX_BODY: usize = 64 << 10;
/// Room for a million keys.
const MAX_BODY_WITH_KEYS: usize = 64 << 20;
/// Without these a run is for every row, or starts at once. An application's unset variable must not mean that.
const NEVER_NULL: [&str; 6] = ["key", "keys", "keys_file", "run", "at", "name"];

type Fields = BTreeMap<String, Box<RawValue>>;
type Handler = Box<dyn Fn(Call, Fields) -> BoxFuture<'static, Result<Response>> + Send + Sync>;
type Described = fn(&mut SchemaGenerator) -> Schema;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Method {
    Get,
    Post,
    Delete,
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    /// The least that may use it.
    pub role: Role,
    /// What the audit trail calls an attempt that is refused.
    action: &'static str,
    pub query: Vec<&'static str>,
    /// Those of its successes.
    pub statuses: Vec<u16>,
    max_body: usize,
    pub body: Option<Described>,
    pub answer: Described,
    handler: Handler,
}

pub fn malformed(error: serde_json::Error) -> Error {
    Error::usage(
        format!("cannot read the request: {error}"),
        "send nothing, or a JSON object as openapi.json describes",
    )
}

/// No database keeps a NUL in text.
pub fn plain(text: &str) -> Result<&str> {
    if text.contains('\0') { Err(Kind::Usage.error("the request holds a NUL character")) } else { Ok(text) }
}

fn take<T: DeserializeOwned>(fields: &mut Fields, name: &str) -> Result<Option<T>> {
    fields.remove(name).map_or(Ok(None), |raw| serde_json::from_str(raw.get()).map_err(malformed))
}

impl Route {
    /// It is open to every role.
    pub fn get<T, F>(path: &'static str, summary: &'static str, handler: fn(Call) -> F) -> Self
    where
        T: Serialize + JsonSchema,
        F: Future<Output = Answered<T>> + Send + 'static,
    {
        Self {
            method: Method::Get,
            path,
            summary,
            role: Role::Viewer,
            action: "read",
            query: Vec::new(),
            statuses: vec![200],
            max_body: MAX_BODY,
            body: None,
            answer: SchemaGenerator::subschema_for::<T>,
            handler: Box::new(move |call, _| async move { Ok(handler(call).await?.into_response()) }.boxed()),
        }
    }

    /// It takes an operator.
    pub fn post<B, T, F>(
        path: &'static str,
        action: &'static str,
        summary: &'static str,
        handler: fn(Call, B) -> F,
    ) -> Self
    where
        B: DeserializeOwned + JsonSchema + Send + 'static,
        T: Serialize + JsonSchema,
        F: Future<Output = Answered<T>> + Send + 'static,
    {
        let handle = move |call, fields: Fields| async move {
            let body = serde_json::from_str(&serde_json::to_string(&fields)?).map_err(malformed)?;
            Ok(handler(call, body).await?.into_response())
        };
        Self {
            method: Method::Post,
            path,
            summary,
            role: Role::Operator,
            action,
            query: Vec::new(),
            statuses: vec![200],
            max_body: MAX_BODY,
            body: Some(B::json_schema),
            answer: SchemaGenerator::subschema_for::<T>,
            handler: Box::new(move |call, fields| handle(call, fields).boxed()),
        }
    }

    pub fn by_delete(self) -> Self {
        Self { method: Method::Delete, ..self }
    }

    /// A listing, with these filters.
    pub fn paged(self, filters: &[&'static str]) -> Self {
        Self { query: [&["limit", "offset"], filters].concat(), ..self }
    }

    pub fn or_status(self, status: u16) -> Self {
        Self { statuses: vec![200, status], ..self }
    }

    pub fn with_keys(self) -> Self {
        Self { max_body: MAX_BODY_WITH_KEYS, ..self }
    }

    async fn try_call(&self, call: &mut Call, body: &[u8]) -> Result<Response> {
        let Names { job, name, .. } = &call.names;
        job.iter().chain(name).chain(call.query.0.values()).try_for_each(|text| plain(text).map(drop))?;
        call.query.check(&self.query)?;
        let mut fields = match body.trim_ascii() {
            [] => Fields::new(),
            body => serde_json::from_slice(body).map_err(malformed)?,
        };
        (call.has_consent, call.reason) = (take(&mut fields, "yes")?.unwrap_or(false), take(&mut fields, "reason")?);
        if let Some(name) = NEVER_NULL.iter().find(|name| fields.get(**name).is_some_and(|raw| raw.get() == "null")) {
            return Err(Error::usage(
                format!("`{name}` is null"),
                "give it a value or, if that is meant, leave it out",
            ));
        }
        call.caller.check_role(self.role)?;
        call.check_sees_subject().await?;
        (self.handler)(call.clone(), fields).await
    }

    /// A doubt is a question, and a request about nothing that exists is no attempt.
    async fn audit_refusal(&self, call: &Call, error: &Error) -> Result<()> {
        if call.caller.has_file || self.method == Method::Get || !matches!(error.kind, Kind::Refused | Kind::Missing) {
            return Ok(());
        }
        let job = call.subject().await?;
        if job.is_none() && !error.has_code(FORBIDDEN) {
            return Ok(());
        }
        let deed = Deed { action: self.action.into(), job, run: call.names.id, ..Deed::default() };
        call.store().audit_refusal(&call.actor(), deed, &error.message).await
    }

    async fn answer(&self, mut call: Call, body: Bytes) -> Response {
        match self.try_call(&mut call, &body).await {
            Ok(response) => response,
            Err(error) => {
                if let Err(failure) = self.audit_refusal(&call, &error).await {
                    tracing::warn!(actor = call.caller.actor.name, "cannot audit a refused {}: {failure}", self.action);
                }
                answer::of_error(error)
            }
        }
    }

    fn served(&'static self) -> MethodRouter<Arc<Api>> {
        let handler = move |State(api): State<Arc<Api>>,
                            Extension(caller): Extension<Arc<Caller>>,
                            Path(names): Path<Names>,
                            extract::Query(query): extract::Query<BTreeMap<String, String>>,
                            body: Bytes| {
            self.answer(Call { api, caller, names, query: Query(query), has_consent: false, reason: None }, body)
        };
        let served = match self.method {
            Method::Get => routing::get(handler),
            Method::Post => routing::post(handler),
            Method::Delete => routing::delete(handler),
        };
        served.layer(DefaultBodyLimit::max(self.max_body))
    }
}

pub fn router(api: Api) -> Router {
    ROUTES.iter().fold(Router::new(), |router, route| router.route(route.path, route.served())).with_state(api.into())
}
