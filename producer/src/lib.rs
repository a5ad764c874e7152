//! Stride's scheduler. Nothing here is a stable API: it is shared with the `stride` program only.
#![doc(hidden)]

pub mod alerts;
pub mod api;
pub mod apply;
pub mod control;
pub mod cut;
pub mod duties;
mod election;
pub mod inspection;
pub mod key_file;
pub mod listing;
mod metrics;
mod own_file;
mod placement;
pub mod preview;
mod rivals;

use own_file::OwnFile;
use std::sync::Arc;
use stride_base::Result;
use stride_consumer::Handlers;
use stride_model::member::Role;
use stride_process::Node;
use stride_process::server::{self, Listen, Readiness};
use stride_transport::Transport;
use tokio_util::sync::CancellationToken;

/// A producer that has applied its file, and answers HTTP.
pub struct Producer {
    node: Arc<Node>,
    transport: Transport,
    pub address: String,
    file: tokio::sync::Mutex<OwnFile>,
    ready: Readiness,
    _server: tokio_util::sync::DropGuard,
}

impl Producer {
    /// `others` are the other parts of this process that `/readyz` speaks for. Previews may call the `handlers`.
    pub async fn start(node: Arc<Node>, listen: &Listen, others: &[Readiness], handlers: Handlers) -> Result<Self> {
        let transport = node.transport()?;
        node.check_clock().await?;
        let (listener, address) = listen.bind().await?;
        let routes = api::served(&node, address, handlers)?;
        let member = node.member(Role::Producer, &transport, Some(address.to_string()));
        let file = OwnFile::start(&node, member).await?.into();
        let ready = Readiness::default();
        let _server = server::serve(listener, routes, [others, std::slice::from_ref(&ready)].concat())?;
        Ok(Self { node, transport, address: address.to_string(), file, ready, _server })
    }

    /// Stands for election until `stop`, and does the leader's duties whenever it has won.
    pub async fn run(&self, stop: CancellationToken) {
        election::campaign(&self.node, &mut *self.file.lock().await, &self.transport, &self.ready, stop).await;
    }
}
