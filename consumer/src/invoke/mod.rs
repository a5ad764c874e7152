//! Calls out of the database: a command, a URL or a Rust handler. Each takes rows and returns rows.

mod command;
mod group;
mod http;
mod polled;
mod printed;
pub mod rust;
mod worker;

pub use worker::Workers;

use crate::api::context::Context;
use crate::api::handler::{Call, Handlers};
use crate::range::HeldRange;
use printed::Heeded;
use sha2::{Digest, Sha256};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use stride_base::keys::Span;
use stride_base::time::Period;
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::{RowRef, Rows, ValueRef};
use stride_effect::{Answer, Request};
use stride_model::spec::Code;

/// Gives a call the job's `timeout`.
pub async fn within<T>(limit: Option<Duration>, what: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = limit.unwrap_or(Duration::MAX);
    let late = |_| Kind::Timeout.error(format!("timeout: {what} did not finish within {}", Period(limit)));
    tokio::time::timeout(limit, call).await.map_err(late)?
}

/// How long code has to end by itself, once it has been told to.
pub fn wind_down(code: &Code) -> Duration {
    match code {
        Code::Handler(_) => rust::WIND_DOWN,
        Code::Command(_) => command::WIND_DOWN,
        Code::Url(_) => Duration::ZERO,
    }
}

/// Tells one set of a piece's rows from another.
fn digest(rows: &Rows, span: &Span) -> String {
    let mut digest = Sha256::new().chain_update(format!("{:?}{span:?}", rows.columns));
    for value in rows.iter().flat_map(RowRef::values) {
        let (kind, number, bytes) = match value {
            ValueRef::Null => (0, 0, &[][..]),
            ValueRef::Bool(flag) => (1, flag.into(), &[][..]),
            ValueRef::Int(number) => (2, number, &[][..]),
            ValueRef::Number(text) | ValueRef::Text(text) => (3, text.len() as i64, text.as_bytes()),
            ValueRef::Bytes(bytes) => (4, bytes.len() as i64, bytes),
        };
        digest.update([kind]);
        digest.update(number.to_le_bytes());
        digest.update(bytes);
    }
    hex::encode(&digest.finalize()[..8])
}

/// Gives a command its `timeout`. Its next attempt must not run beside it.
async fn until_ended<T>(
    limit: Option<Duration>,
    context: &Context,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut call = Box::pin(call);
    let printed = within(limit, "the action", &mut call).await;
    if printed.as_ref().is_err_and(|error| error.kind == Kind::Timeout) {
        context.cancelled.cancel();
        call.await.ok();
    }
    printed
}

/// A trial has no range that is `held`.
pub async fn call(
    config: &Config,
    handlers: &Handlers,
    request: Request<'_>,
    mut context: Context,
    held: Option<&HeldRange>,
) -> Result<Answer> {
    let Request { code, rows, writes, piece } = request;
    let (none, timeout) = (Rows::default(), piece.part.spec.tolerance.timeout);
    let given = rows.map_or(&none, |rows| rows);
    given.check_for_code()?;
    // Such code may be called again with other rows, and a key must never stand for two sets of them.
    if rows.is_some() && !piece.part.spec.work.has_outside_effect() {
        context.idempotency_key += &format!("/{}", digest(given, &piece.span));
    }
    // A URL's may have begun in an earlier attempt.
    held.iter().filter(|_| !matches!(code, Code::Url(_))).for_each(|held| held.begin_call());
    let returned = match code {
        Code::Handler(name) => {
            let call = rust::call(handlers, name, &context, Call::Handle { rows: rows.cloned(), writes });
            within(timeout, "the action", call).await?
        }
        Code::Url(service) => Box::pin(http::call(config, service, &request, &context, given, held)).await?,
        Code::Command(program) if program.is_worker => {
            let for_trial = Workers::default();
            let workers = held.map_or(&for_trial, |held| &held.work.workers);
            until_ended(timeout, &context, workers.call(program, config, &context, given, writes)).await?
        }
        Code::Command(program) => {
            let heeded = match writes {
                true => Heeded::Rows,
                false if context.end().is_some() || rows.is_some() => Heeded::Refusals,
                false => Heeded::Nothing,
            };
            until_ended(timeout, &context, command::call(program, config, &context, given, heeded)).await?
        }
    };
    let requests = context.take_requests();
    Ok(Answer { returned, skipped: requests.skipped, again: requests.again })
}

impl HeldRange {
    fn begin_call(&self) {
        self.has_open_call.store(true, Relaxed);
    }

    pub async fn call(&self, request: Request<'_>, context: Context) -> Result<Answer> {
        let mut context = context.for_call();
        (context.attempt, context.cancelled) = (self.range.ticket.attempt, self.abort.child_token());
        context.node.clone_from(&self.workshop.node.id);
        let pen = self.workshop.journal.pen(self.run.id, &context.node, Some(self.range.ticket.range));
        context.pen = Some(pen.concealing(request.rows, request.piece.part.key_names()));
        call(&self.workshop.node.config, &self.workshop.handlers, request, context, Some(self)).await
    }
}
