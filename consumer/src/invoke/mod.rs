//! Calls out of the database: a command, a URL or a Rust handler. Each takes rows and returns rows.

mod command;
mod http;
pub mod rust;

use crate::api::context::Context;
use crate::api::handler::Call;
use crate::range::HeldRange;
use async_trait::async_trait;
use std::time::Duration;
use stride_base::time::Period;
use stride_base::{Kind, Result};
use stride_db::{Returned, Rows};
use stride_effect::{Answer, Caller, Request};
use stride_model::spec::Code;

/// Gives a call the job's `timeout`.
pub async fn within<T>(limit: Option<Duration>, what: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = limit.unwrap_or(Duration::MAX);
    let late = |_| Kind::Timeout.error(format!("timeout: {what} did not finish within {}", Period(limit)));
    tokio::time::timeout(limit, call).await.map_err(late)?
}

/// Where nothing is written, only the lines with `_error` are read.
fn read_lines(lines: &[u8], writes: bool) -> Result<Returned> {
    if writes {
        return Returned::from_lines(lines);
    }
    let is_refusal = |line: &&[u8]| line.windows(8).any(|word| word == b"\"_error\"");
    let mut returned = Returned::default();
    for line in lines.split(|byte| *byte == b'\n').filter(is_refusal) {
        returned.refused.extend(Returned::from_lines(line)?.refused);
    }
    Ok(returned)
}

impl HeldRange {
    async fn invoke(&self, Request { code, rows, writes, .. }: Request<'_>, context: &Context) -> Result<Returned> {
        let (config, lines) = (&self.workshop.node.config, || rows.map_or(Ok(Vec::new()), Rows::to_lines));
        match code {
            Code::Handler(name) => {
                read_lines(&rust::call(&self.workshop.handlers, name, context, Call::Handle(lines()?)).await?, writes)
            }
            Code::Url { url, headers } => http::call(config, url, headers, context, rows, writes).await,
            Code::Command(program) => {
                let is_heard = writes || context.end().is_some() || rows.is_some();
                read_lines(&command::call(program, config, context, lines()?, is_heard).await?, writes)
            }
        }
    }
}

#[async_trait]
impl Caller for HeldRange {
    async fn call(&self, request: Request<'_>) -> Result<Answer> {
        let piece = request.piece;
        let mut context = Context::new(piece.part, &self.workshop.node.id, piece.shard, &piece.span);
        (context.attempt, context.cancelled) = (self.range.ticket.attempt, self.abort.child_token());
        context.idempotency_key = request.idempotency_key.into();
        let returned = within(piece.part.spec.tolerance.timeout, "the action", self.invoke(request, &context)).await?;
        let requests = context.take_requests();
        Ok(Answer { returned, skipped: requests.skipped, again: requests.again })
    }
}
