//! `run` and `retry`.

use crate::arguments::{Consent, Format, RunArguments, Selection};
use crate::{follow, inspection, output, stand_in};
use std::sync::Arc;
use stride_base::{Kind, Result, time};
use stride_config::Config;
use stride_consumer::Handlers;
use stride_consumer::internal::{Consumer, Topology};
use stride_effect::inspect::is_left_to_before;
use stride_model::run::{Origin, Run, RunId, State};
use stride_process::Node;
use stride_producer::apply;
use stride_producer::control::Request;

impl Selection {
    pub fn request(&self) -> Request {
        let Self { params, scheduled_at, key, .. } = self;
        Request { params: params.clone(), scheduled_at: scheduled_at.clone(), key: key.clone(), ..Request::default() }
    }
}

async fn check_able(node: &Arc<Node>, run: &Run, handlers: &Handlers) -> Result<()> {
    let own = Consumer::new(node.clone(), handlers.clone(), Topology::StandIn(run.id), None)?.member;
    stand_in::check_able(node, &own, run).await
}

/// Refuses a ledger that cannot be brought up to date. Any other failure is the leader's to report.
async fn upgrade_ledger(node: &Node, run: &Run) -> Result<()> {
    let Ok(ledger) = node.ledger(run.spec.ledger_source.as_deref()) else { return Ok(()) };
    ledger.upgrade().await.or_else(|error| if error.kind == Kind::Usage { Err(error) } else { Ok(()) })
}

/// Fails for a mistake or a service out of reach. An error in the SQL itself is left for the run to report.
async fn preflight(node: &Node, run: &Run) -> Result<()> {
    match inspection::hazards(node, run).await {
        Ok(hazards) => hazards.iter().for_each(|hazard| tracing::warn!("{hazard}")),
        Err(error) if is_left_to_before(run, &error) => {}
        Err(error) if matches!(error.kind, Kind::Usage | Kind::Missing | Kind::Unreachable) => return Err(error),
        Err(_) => {}
    }
    node.transport()?.prepare(&run.spec.placement.pool).await?;
    if let Some(redis) = &node.redis {
        redis.ping().await.unwrap_or_else(|error| tracing::warn!("{error}; the run goes on without Redis"));
    }
    Ok(())
}

async fn finish(node: &Arc<Node>, id: RunId, format: Format, handlers: Handlers) -> Result<u8> {
    let view = follow::to_rest(node, id, handlers).await?;
    output::run(&view, format.json)?;
    let at_limit =
        view.state == State::Paused && view.run.chunk_limit.is_some_and(|limit| view.run.totals.chunks_done >= limit);
    Ok(u8::from(view.state != State::Succeeded && !at_limit))
}

pub async fn run(config: Config, arguments: RunArguments, handlers: Handlers) -> Result<u8> {
    let RunArguments { selection, format, consent, detach, limit, new, .. } = arguments;
    let (name, request) = (&selection.job, Request { limit, new, ..selection.request() });
    let (spec, node) = (config.job(name)?.clone(), Node::open(config).await?);
    let plain = Run::draft(name, spec.clone(), Origin::Manual, 0);
    if !detach {
        check_able(&node, &plain, &handlers).await?;
    }
    // An unfinished run has its own definition and parameters, which were checked when it began.
    let continues = !new && !node.store.open_runs(name).await?.is_empty();
    if !continues {
        match preflight(&node, &request.draft(&node.config, name, &spec, time::now())?).await {
            Err(error) if detach && error.kind == Kind::Unreachable => tracing::warn!("{error}; the run will wait"),
            checked => checked?,
        }
    }
    upgrade_ledger(&node, &plain).await?;
    apply::one(&node, name).await?;
    let (run, is_new) = consent.give(&node, async |control| control.start(name, &request).await).await?;
    if !is_new {
        eprintln!("continuing run {}", run.id);
    }
    if detach {
        return output::run(&node.store.run_view(run.id).await?, format.json).map(|()| 0);
    }
    finish(&node, run.id, format, handlers).await
}

pub async fn retry(node: Arc<Node>, id: RunId, format: Format, consent: Consent, handlers: Handlers) -> Result<u8> {
    let run = node.store.run(id).await?;
    if node.config.jobs.contains_key(&run.name) {
        apply::one(&node, &run.name).await?;
    }
    upgrade_ledger(&node, &run).await?;
    check_able(&node, &Run { spec: node.store.job(&run.name).await?.spec, ..run }, &handlers).await?;
    consent.give(&node, async |control| control.retry(id).await).await?;
    finish(&node, id, format, handlers).await
}
