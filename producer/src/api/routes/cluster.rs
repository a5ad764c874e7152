//! The routes that are about no one job.

use crate::api::answer::{Answered, ok};
use crate::api::call::Call;
use crate::api::query::ALL;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stride_base::{Result, time};
use stride_config::Role;
use stride_store::{AuditLine, Filter, JobView, MAX_LISTED, NodeView, Page, RunView};

const RUNS_IN_A_DUMP: u32 = 200;

pub async fn openapi(_: Call) -> Answered<serde_json::Value> {
    ok(crate::api::openapi())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Me {
    pub name: String,
    pub role: Role,
    /// Its patterns, unless it sees every job.
    pub jobs: Option<Vec<String>>,
    pub now: String,
    /// Whether a producer leads.
    pub led: bool,
}

pub async fn me(call: Call) -> Answered<Me> {
    ok(Me {
        name: call.actor().name,
        role: call.caller.role,
        jobs: call.caller.patterns.as_ref().map(|patterns| patterns.iter().map(ToString::to_string).collect()),
        now: time::rfc3339(call.store().now().await?),
        led: call.store().leader().await?.is_some(),
    })
}

async fn seen_nodes(call: &Call) -> Result<Vec<NodeView>> {
    let mut nodes = call.store().node_views().await?;
    nodes.iter_mut().for_each(|node| node.failing.retain(|job, _| call.caller.sees(job)));
    Ok(nodes)
}

pub async fn nodes(call: Call) -> Answered<Vec<NodeView>> {
    let page = call.query.page(ALL, ALL)?;
    let nodes = call.query.unsifted(page).of(seen_nodes(&call).await?);
    call.query.sifted(nodes, page, None)
}

pub async fn audit(call: Call) -> Answered<Vec<AuditLine>> {
    let (page, filter) = (call.query.page(1_000, MAX_LISTED)?, call.query.filter(call.listed_jobs().await?)?);
    let lines = call.store().audit_lines(&filter, page).await?;
    call.query.listed(lines, page, Some(|line| line.id))
}

#[derive(Serialize, JsonSchema)]
pub struct Dump {
    version: &'static str,
    namespace: String,
    taken_at: String,
    nodes: Vec<NodeView>,
    jobs: Vec<JobView>,
    runs: Vec<RunView>,
}

pub async fn dump(call: Call) -> Answered<Dump> {
    let (store, filter) = (call.store(), Filter { jobs: call.listed_jobs().await?, ..Filter::default() });
    let mut runs = store.run_views(&filter, Page::first(RUNS_IN_A_DUMP)).await?;
    runs.iter_mut().for_each(|run| run.params.clear());
    ok(Dump {
        version: env!("CARGO_PKG_VERSION"),
        namespace: call.node().config.namespace.clone(),
        taken_at: time::rfc3339(store.now().await?),
        nodes: seen_nodes(&call).await?,
        jobs: store.job_views(|name, _| call.caller.sees(name), Page::first(ALL)).await?,
        runs,
    })
}
