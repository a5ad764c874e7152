//! `run` and `retry`.

use crate::arguments::{Format, RunArguments, Selection};
use crate::{follow, inspect, output};
use std::sync::Arc;
use stride_common::config::Config;
use stride_common::job::Job;
use stride_common::node::Node;
use stride_common::queue::Kafka;
use stride_common::run::{Run, RunId, State};
use stride_common::{Error, Kind, Result, time};
use stride_consumer::Handlers;
use stride_producer::apply;
use stride_producer::control::{self, Request};

impl Selection {
    pub fn request(&self) -> Request {
        let Self { params, scheduled_at, key, .. } = self;
        Request { params: params.clone(), scheduled_at: scheduled_at.clone(), key: key.clone(), ..Request::default() }
    }
}

/// Refuses a job that this process would have to run, and cannot.
fn check_handlers(config: &Config, job: &Job, handlers: &Handlers) -> Result<()> {
    if !config.allows_commands() && job.actions().any(|action| !action.command.is_empty()) {
        let error = Error::usage("the job runs a command, and `allow_commands` is false", "remove that line");
        return Err(config.locate(error, &["consumer", "allow_commands"]));
    }
    match job.actions().filter_map(|action| action.handler).find(|name| !stride_consumer::internal::has(handlers, name))
    {
        Some(name) => Err(Error::usage(
            format!("this program has no handler {name:?}"),
            "run the job with the program that passes it to `stride::main`",
        )),
        None => Ok(()),
    }
}

/// Fails for a mistake or a service out of reach. An error in the SQL itself is left for the run to report.
async fn preflight(node: &Node, run: &Run) -> Result<()> {
    match inspect::job(node, run).await {
        Ok(hazards) => hazards.iter().for_each(|hazard| tracing::warn!("{hazard}")),
        // `before` may make what is missing.
        Err(error) if error.kind == Kind::Missing && run.job.before.is_some() => {}
        Err(error) if matches!(error.kind, Kind::Usage | Kind::Missing | Kind::Unreachable) => return Err(error),
        Err(_) => {}
    }
    if let Some(kafka) = Kafka::new(&node.config)? {
        kafka.ensure_topic(run.job.pool()).await?;
    }
    if let Some(redis) = &node.redis {
        redis.ping().await.unwrap_or_else(|error| tracing::warn!("{error}; the run goes on without Redis"));
    }
    Ok(())
}

async fn finish(node: &Arc<Node>, id: RunId, format: Format, handlers: Handlers) -> Result<u8> {
    let view = follow::to_rest(node, id, handlers).await?;
    output::run(&view, format.json)?;
    let at_limit =
        view.state == State::Paused && view.run.chunk_limit.is_some_and(|limit| view.run.chunks_done >= limit);
    Ok(u8::from(view.state != State::Succeeded && !at_limit))
}

pub async fn run(config: Config, arguments: RunArguments, handlers: Handlers) -> Result<u8> {
    let RunArguments { selection, format, detach, limit, new, .. } = arguments;
    let (name, request) = (&selection.job, Request { limit, new, ..selection.request() });
    let job = config.job(name)?.clone();
    if config.kafka.is_none() && !detach {
        check_handlers(&config, &job, &handlers)?;
    }
    let node = Node::open(config).await?;
    // An unfinished run has its own definition and parameters, which were checked when it began.
    let continues = !new && node.store.has_open_run(name).await?;
    if !continues {
        match preflight(&node, &request.draft(&node.config, name, &job, time::now())?).await {
            Err(error) if detach && error.kind == Kind::Unreachable => tracing::warn!("{error}; the run will wait"),
            checked => checked?,
        }
    }
    apply::one(&node, name).await?;
    let (run, is_new) = control::start(&node, name, &request).await?;
    if !is_new {
        eprintln!("continuing run {}", run.id);
    }
    if detach {
        return output::run(&node.store.run_view(run.id).await?, format.json).map(|()| 0);
    }
    finish(&node, run.id, format, handlers).await
}

pub async fn retry(node: Arc<Node>, id: RunId, format: Format, handlers: Handlers) -> Result<u8> {
    let name = node.store.run(id).await?.name;
    if node.config.jobs.contains_key(&name) {
        apply::one(&node, &name).await?;
    }
    if node.config.kafka.is_none() {
        check_handlers(&node.config, &node.store.job(&name).await?.job, &handlers)?;
    }
    control::retry(&node, id).await?;
    finish(&node, id, format, handlers).await
}
