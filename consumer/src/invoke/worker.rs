//! Commands that stay running. Each has one request at a time, and is ended at the first sign that it is out of step.

use super::command::{Started, failure, feed_blocks, start};
use super::group::GRACE;
use super::http::{read_rows, request_blocks};
use super::printed::{read_ends, too_much};
use crate::api::context::Context;
use crate::journal::LineWriter;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_db::{MAX_CHUNK_BYTES, Returned, Rows};
use stride_model::spec::Program;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

/// One run's workers that have no request. They end when this is dropped.
#[derive(Default)]
pub struct Workers(Mutex<Vec<Worker>>);

struct Worker {
    process: Started,
    /// One that has echoed an id must go on doing so.
    echoes: bool,
}

fn waiting_bytes(pipe: impl AsFd) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

fn out_of_step(what: &str) -> Error {
    let help = "for each line that it reads, have it print one line of JSON, and log to stderr";
    Kind::Failed.error(format!("the worker {what}, and was ended")).help(help)
}

impl Worker {
    fn is_ready(&mut self) -> bool {
        let is_in_step = waiting_bytes(&self.process.stdout) == 0;
        if !is_in_step {
            tracing::warn!("{}", out_of_step("printed a line out of turn"));
        }
        is_in_step && matches!(self.process.child.try_wait(), Ok(None))
    }

    /// Its answer's line, or None if it has ended without one.
    async fn exchange(
        &mut self,
        request: impl Iterator<Item = Vec<u8>>,
        said: &mut Vec<u8>,
        context: &Context,
    ) -> Result<Option<Vec<u8>>> {
        let Started { child, feed, unread, stdout, stderr, .. } = &mut self.process;
        let failed = |error| Kind::Failed.error(format!("cannot talk to the worker: {error}"));
        let (mut line, mut log, mut is_fed) = (Vec::new(), LineWriter::new(context.pen.as_ref()), false);
        let mut printed = BufReader::with_capacity(64 << 10, stdout.take(MAX_CHUNK_BYTES as u64 + 1));
        let feeding = async {
            is_fed = feed_blocks(feed, request).await;
            std::future::pending().await
        };
        let logging = async {
            read_ends(&mut *stderr, said, &mut log).await?;
            std::future::pending().await
        };
        // A process that it has started may hold its output open after it has died.
        let dying = async {
            child.wait().await?;
            tokio::time::sleep(GRACE).await;
            Ok(0)
        };
        let read = tokio::select! {
            biased;
            never = feeding => never,
            () = context.cancelled() => return Err(Kind::Stopped.error("the worker was cancelled")),
            read = printed.read_until(b'\n', &mut line) => read,
            ended = dying => ended,
            failure = logging => failure,
        };
        read.map_err(failed)?;
        let logged = waiting_bytes(&*stderr);
        read_ends(stderr.take(logged), said, &mut log).await.map_err(failed)?;
        match line.last() {
            Some(b'\n') if !is_fed || waiting_bytes(&*unread) > 0 => {
                Err(out_of_step("printed a line before it had read its request"))
            }
            Some(b'\n') if !printed.buffer().is_empty() => Err(out_of_step("printed more than one line")),
            Some(b'\n') => Ok(Some(line)),
            _ if line.len() > MAX_CHUNK_BYTES => Err(too_much("the worker")),
            _ => Ok(None),
        }
    }

    /// Fails for a line that is not the answer to this request. Returns the answer's rows, or the failure that it reports.
    fn judge(&mut self, line: &[u8], id: &str, writes: bool) -> Result<Result<Returned>> {
        let fields = serde_json::from_slice::<BTreeMap<String, &RawValue>>(line).ok();
        let is_answer = |fields: &BTreeMap<_, _>| {
            fields.is_empty() || ["id", "rows", "error"].iter().any(|key| fields.contains_key(*key))
        };
        // The line is not quoted, as it may hold rows.
        let fields = fields.filter(is_answer).ok_or_else(|| out_of_step("printed a line that is no answer"))?;
        let field = |name| fields.get(name).map(|raw| raw.get()).filter(|text| *text != "null");
        match field("id") {
            Some(echoed) if echoed == id => self.echoes = true,
            None if !self.echoes => {}
            _ => return Err(out_of_step("answered without its request's `id`")),
        }
        let kind = if field("retry") == Some("false") { Kind::Permanent } else { Kind::Failed };
        let worded = |raw: &str| excerpt(serde_json::from_str::<String>(raw).unwrap_or(raw.into()).as_bytes());
        match field("error") {
            Some(error) => Ok(Err(kind.error(format!("the worker answered: {}", worded(error))))),
            None => read_rows(fields.get("rows").copied(), "the worker", writes).map(Ok),
        }
    }

    /// Returns once it has ended, so that no next attempt runs beside it.
    async fn end(mut self) -> std::io::Result<std::process::ExitStatus> {
        self.process.group.terminate();
        let status = self.process.child.wait().await?;
        self.process.group.kill().await.map(|()| status)
    }
}

impl Workers {
    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Worker>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn call(
        &self,
        program: &Program,
        config: &Config,
        context: &Context,
        rows: &Rows,
        writes: bool,
    ) -> Result<Returned> {
        let ready = std::iter::from_fn(|| self.idle().pop()).find_map(|mut worker| worker.is_ready().then_some(worker));
        let mut worker = match ready {
            Some(worker) => worker,
            None => Worker { process: start(program, config, None)?, echoes: false },
        };
        let (id, mut said) = (format!("\"{}\"", uuid::Uuid::new_v4()), Vec::new());
        let fields = format!(r#""id":{id},"context":{}"#, serde_json::to_string(context)?);
        let request = request_blocks(fields, rows).chain([vec![b'\n']]);
        let answered = worker.exchange(request, &mut said, context).await;
        let unsound = match answered.and_then(|line| line.map(|line| worker.judge(&line, &id, writes)).transpose()) {
            Ok(Some(answer)) => {
                self.idle().push(worker);
                return answer;
            }
            Ok(None) => None,
            Err(error) => Some(error),
        };
        let status =
            worker.end().await.map_err(|error| Kind::Failed.error(format!("cannot end the worker: {error}")))?;
        Err(unsound.unwrap_or_else(|| failure(&program.program, status, &said).context("the worker gave no answer")))
    }
}
