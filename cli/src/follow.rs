//! Following a run, or its whole flow, until it rests.

use crate::client::{Client, Local};
use crate::progress::Progress;
use crate::stand_in;
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_consumer::Handlers;
use stride_consumer::internal::{Consumer, Topology};
use stride_model::member::Member;
use stride_model::run::RunId;
use stride_process::server::Readiness;
use stride_process::{FailureLog, program, say};
use stride_producer::control::Verb;
use stride_store::{FlowView, POLL, RunView, Topic};
use tokio_util::sync::CancellationToken;

/// A run, or the flow that it names.
#[derive(Clone, Copy)]
struct Followed {
    id: RunId,
    is_flow: bool,
}

/// Returns the run as it came to rest, unless a flow is followed. A view `in_hand` serves as the first reading.
async fn watch(
    client: &Client,
    Followed { id, is_flow }: Followed,
    mut in_hand: Option<FlowView>,
) -> Result<Option<RunView>> {
    let mut rested = client.as_local().map(|local| local.node.store.wake.listen(Topic::Rest));
    let (mut progress, mut log) = (Progress::new(), FailureLog::of("reading the run"));
    loop {
        let asked = Instant::now();
        let read = if is_flow {
            let read = match in_hand.take() {
                Some(flow) => Ok(flow),
                None => client.flow(id).await,
            };
            match read {
                Ok(flow) if flow.state.is_at_rest() && flow.settled => return Ok(None),
                read => read.map(|flow| progress.show_flow(&flow)),
            }
        } else {
            match client.run(id).await {
                Ok(view) if view.state.is_at_rest() => return Ok(Some(view)),
                read => read.map(|view| progress.show(&view)),
            }
        };
        match read {
            Err(error) if matches!(error.kind, Kind::Missing | Kind::Usage) => return Err(error),
            read => _ = log.note(read),
        }
        // The view counts every range, which for a long run must not become the store's main work.
        let took = asked.elapsed();
        tokio::time::sleep(if is_flow { 4 * took } else { Duration::ZERO }).await;
        let pause = (50 * took).clamp(POLL, 4 * POLL);
        match &mut rested {
            Some(rested) => _ = rested.wait(pause).await,
            None => tokio::time::sleep(pause).await,
        }
    }
}

fn left_to_cluster(id: RunId) -> Error {
    let help = format!("`stride status {id}` shows it, and `stride pause {id}` stops it");
    Kind::Stopped.error(format!("stopped following run {id}, which goes on in the cluster")).help(help)
}

/// Pauses the run, unless a cluster has it in hand.
async fn on_interrupt(local: &Local, own: &Member, Followed { id, is_flow }: Followed) -> Result<Option<RunView>> {
    let (node, store) = (&local.node, &local.node.store);
    if store.is_shared()
        && stand_in::has_leader(node).await?
        && !stand_in::is_needed(node, own, &store.run(id).await?).await?
    {
        return Err(left_to_cluster(id));
    }
    say!("pausing; a second Ctrl-C ends this process at once, which is safe");
    match local.control(false).act(id, Verb::Pause, !is_flow).await {
        Err(error) if error.kind != Kind::Refused => Err(error),
        _ if is_flow => Ok(None),
        _ => store.run_view(id).await.map(Some),
    }
}

async fn standing_by(
    client: &Client,
    local: &Local,
    what: Followed,
    in_hand: Option<FlowView>,
    handlers: Handlers,
    interrupt: CancellationToken,
) -> Result<Option<RunView>> {
    let (id, node) = (what.id, &local.node);
    let (consumer, done) =
        (Consumer::new(node.clone(), handlers, Topology::StandIn(id), None)?, CancellationToken::new());
    let own = consumer.member.clone();
    let follow = async {
        let _done = done.clone().drop_guard();
        let followed = async {
            match interrupt.run_until_cancelled(watch(client, what, in_hand)).await {
                Some(view) => view,
                None => on_interrupt(local, &own, what).await,
            }
        };
        Ok(tokio::select! { view = followed => view, Err(error) = stand_in::lead(node, id) => Err(error) })
    };
    let (view, ()) = tokio::try_join!(follow, consumer.run(Readiness::default(), done.clone()))?;
    stand_in::tidy_up(node, id).await;
    view
}

/// The flow that a run is in, unless that has been pruned or has jobs that the token does not cover.
pub async fn flow_of(client: &Client, run: RunId) -> Result<Option<FlowView>> {
    match client.flow(run).await {
        Err(error) if matches!(error.kind, Kind::Missing | Kind::Usage) => Ok(None),
        found => found.map(Some),
    }
}

/// Returns the run as it came to rest, unless it is in a flow.
pub async fn to_rest(client: &Client, id: RunId, handlers: Handlers) -> Result<Option<RunView>> {
    let interrupt = program::stop_signal()?;
    // The run names its flow, but does not tell whether this caller may see that.
    let flow = flow_of(client, id).await?;
    let what = Followed { id: flow.as_ref().map_or(id, |flow| flow.id), is_flow: flow.is_some() };
    if let Some(local) = client.as_local().filter(|local| local.node.config.kafka.is_none()) {
        return standing_by(client, local, what, flow, handlers, interrupt).await;
    }
    interrupt.run_until_cancelled(watch(client, what, flow)).await.ok_or_else(|| left_to_cluster(id))?
}
