//! A consumer from its start to its leave: what it tells the cluster of itself, and the threads that it works on.

use crate::intake::Intake;
use crate::journal::Journal;
use crate::threads::Threads;
use crate::workshop::Workshop;
use crate::{Handlers, metrics};
use std::sync::Arc;
use stride_base::{Kind, Result};
use stride_model::member::{Carrier, Member, Role};
use stride_model::run::RunId;
use stride_process::Node;
use stride_process::server::Readiness;
use stride_transport::Transport;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

/// What else its process does.
#[derive(Clone, Copy, PartialEq)]
#[doc(hidden)]
pub enum Topology {
    /// Nothing.
    Apart,
    /// It is a producer too: `stride serve`.
    WithProducer,
    /// It follows this run, and works on it only while no service does: `stride run`.
    StandIn(RunId),
}

#[doc(hidden)]
pub struct Consumer {
    workshop: Workshop,
    transport: Transport,
    pub member: Member,
}

/// The pool's runtime, which does not wait for a handler that is stuck when it is dropped.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn pool_runtime(threads: usize) -> Result<Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(threads);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(workers).max_blocking_threads(512 + 2 * threads).thread_name("stride-pool").enable_all();
    builder.build().map_err(|error| Kind::Failed.error(error))
}

impl Consumer {
    pub fn new(node: Arc<Node>, handlers: Handlers, topology: Topology, address: Option<String>) -> Result<Self> {
        let (config, transport) = (&node.config, node.transport()?);
        // Such a process can be the whole system, doing the jobs of its own file.
        let is_self_led = topology != Topology::Apart && transport.carrier() == Carrier::Store;
        let member = Member {
            pool: config.consumer.pool().into(),
            covers_other_pools: is_self_led && config.consumer.pool.is_none(),
            stands_in_for: if let Topology::StandIn(run) = topology { Some(run) } else { None },
            is_self_led,
            threads: config.consumer.threads as i64,
            handlers: handlers.0.keys().cloned().collect(),
            allow_commands: config.consumer.allow_commands.unwrap_or(is_self_led),
            ..node.member(Role::Consumer, &transport, address)
        };
        let (threads, journal) = (Threads::new(config.consumer.threads), Journal::new(node.store_apart()));
        let workshop = Workshop { threads, journal, node, handlers };
        Ok(Self { workshop, transport, member })
    }

    /// Works until `stop`. Then it finishes the pieces under way, hands back the rest, and leaves.
    pub async fn run(self, ready: Readiness, stop: CancellationToken) -> Result<()> {
        metrics::init();
        crate::allocator::give_back_large_blocks();
        let Self { workshop, transport, member } = self;
        let inbox = transport.subscribe(&member.node, &member.pool)?;
        let runtime = pool_runtime(workshop.node.config.consumer.threads)?;
        let (pool, _background) = (runtime.handle().clone(), Background(Some(runtime)));
        tracing::info!(node = member.node, pool = member.pool, threads = member.threads, "consuming");
        let workshop = Arc::new(workshop);
        let intake = Intake::new(workshop.clone(), pool, member, inbox, ready);
        tokio::select! { () = intake.run(stop) => {}, never = workshop.journal.keep_sending() => match never {} }
        if let Ok(Err(error)) =
            tokio::time::timeout(std::time::Duration::from_secs(2), workshop.journal.send_all()).await
        {
            tracing::warn!("the last lines that handlers logged are lost: {error}");
        }
        tracing::info!("stopped");
        Ok(())
    }
}
