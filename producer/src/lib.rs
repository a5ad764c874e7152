//! Stride's scheduler. Nothing here is a stable API: it is shared with the `stride` program only.
#![doc(hidden)]

mod api;
pub mod apply;
pub mod control;
pub mod cut;
pub mod duties;
mod election;
mod firing;
mod metrics;
mod placement;

use std::sync::Arc;
use stride_common::Result;
use stride_common::member::Role;
use stride_common::node::Node;
use stride_common::queue::Outbox;
use stride_common::service::{self, Listen, Readiness};
use tokio_util::sync::CancellationToken;

/// A producer that has applied its file, and answers HTTP.
pub struct Producer {
    node: Arc<Node>,
    pub address: String,
    ready: Readiness,
    _server: tokio_util::task::AbortOnDropHandle<()>,
}

impl Producer {
    /// `others` are the other parts of this process that `/readyz` speaks for.
    pub async fn start(node: Arc<Node>, listen: &Listen, others: &[Readiness]) -> Result<Self> {
        node.check_clock().await?;
        let (listener, address) = listen.bind().await?;
        let routes = api::routes(node.clone(), address)?;
        apply::at_start(&node).await?;
        let ready = Readiness::default();
        let _server = service::serve(listener, routes, [others, std::slice::from_ref(&ready)].concat());
        Ok(Self { node, address: address.to_string(), ready, _server })
    }

    /// Stands for election until `stop`, and does the leader's duties whenever it has won.
    pub async fn run(&self, outbox: Outbox, stop: CancellationToken) {
        let member = self.node.member(Role::Producer, Some(self.address.clone()));
        election::campaign(&self.node, member, outbox, &self.ready, stop).await;
    }
}
