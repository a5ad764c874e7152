//! Calls out of the database: a command, a URL or a Rust handler. Each takes rows and returns rows.

mod command;
mod http;
pub mod rust;

use crate::context::{Context, Requests};
use crate::handler::{Call, Handlers};
use std::time::Duration;
use stride_common::config::Config;
use stride_common::db::{Returned, Rows};
use stride_common::job::Action;
use stride_common::time::Period;
use stride_common::{Kind, Result};

/// Gives a call the job's `timeout`.
pub async fn within<T>(limit: Option<Duration>, what: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = limit.unwrap_or(Duration::MAX);
    let late = |_| Kind::Timeout.error(format!("timeout: {what} did not finish within {}", Period(limit)));
    tokio::time::timeout(limit, call).await.map_err(late)?
}

pub struct Caller<'a> {
    pub action: &'a Action,
    pub handlers: &'a Handlers,
    pub config: &'a Config,
    pub timeout: Option<Duration>,
    /// Whether the rows that come back are written. If not, only those with `_error` are looked at.
    pub writes: bool,
}

impl Caller<'_> {
    fn read_lines(&self, lines: &[u8]) -> Result<Returned> {
        if self.writes {
            return Returned::from_lines(lines);
        }
        let is_refusal = |line: &&[u8]| line.windows(8).any(|word| word == b"\"_error\"");
        let mut returned = Returned::default();
        for line in lines.split(|byte| *byte == b'\n').filter(is_refusal) {
            returned.refused.extend(Returned::from_lines(line)?.refused);
        }
        Ok(returned)
    }

    pub async fn call(&self, context: &Context, rows: Option<&Rows>) -> Result<(Returned, Requests)> {
        let context = context.for_call();
        let lines = || rows.map_or(Ok(Vec::new()), Rows::to_lines);
        let called = async {
            match (&self.action.handler, &self.action.url) {
                (Some(name), _) => {
                    self.read_lines(&rust::call(self.handlers, name, &context, Call::Handle(lines()?)).await?)
                }
                (_, Some(url)) => http::call(self.config, url, &self.action.headers, &context, rows, self.writes).await,
                _ => {
                    let is_heard = self.writes || context.end().is_some() || rows.is_some();
                    self.read_lines(&command::call(self.action, self.config, &context, lines()?, is_heard).await?)
                }
            }
        };
        Ok((within(self.timeout, "the action", called).await?, context.take_requests()))
    }
}
