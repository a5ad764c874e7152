//! A flow, with how each of its jobs stands.

use crate::flows::{no_flow, states_of};
use crate::{RunView, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_base::time::rfc3339;
use stride_db::{args, list};
use stride_model::flow::Standing;
use stride_model::run::{RunId, State};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlowJobView {
    pub job: String,
    pub run: Option<RunId>,
    pub state: Standing,
    pub needs: Vec<String>,
    /// The length of the longest path from the root.
    pub depth: usize,
    pub progress: f64,
    pub rows: i64,
    /// Whether its run has been taken back, and so cannot be retried.
    pub undone: bool,
    pub waiting_on: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlowView {
    pub id: RunId,
    /// The same, under the name that a run has for it.
    pub flow: RunId,
    /// Its root.
    pub job: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub state: State,
    pub started_by: String,
    pub scheduled_at: String,
    pub params: BTreeMap<String, serde_json::Value>,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
    /// That of its first job which has one.
    pub error: Option<String>,
    /// Each after all that it needs.
    pub jobs: Vec<FlowJobView>,
    /// Whether all that follows from its state has been done.
    pub settled: bool,
}

impl Store {
    /// The flow that a run is in.
    pub async fn flow_view(&self, run: RunId) -> Result<FlowView> {
        let id = self.run(run).await?.flow.ok_or_else(|| no_flow(run))?;
        let (spec, mut tx) = (self.run(id).await?.spec, self.read().await?);
        let stored = tx.flows(&format!("id = {id} AND sealed = 0")).await?.pop().ok_or_else(|| no_flow(run))?;
        let runs = tx.runs_of_flows([id].into_iter()).await?.remove(&id).unwrap_or_default();
        let views = tx.run_views(&format!("id IN ({})", list(runs.values().map(|(id, _)| id))), args![]).await?;
        let views: BTreeMap<_, _> = views.into_iter().map(|view| (view.job.clone(), view)).collect();
        let root = views.get(&stored.job).ok_or_else(|| no_flow(run))?.clone();
        let (graph, states) = (&spec.flow.as_ref().ok_or_else(|| no_flow(run))?.graph, states_of(&runs));
        let jobs = graph.0.iter().zip(graph.standings(&states, stored.halt)).map(|(node, state)| {
            let view = views.get(&node.job);
            let undone = |view: &RunView| view.undone.as_ref().map(|undo| format!("it was undone by run {}", undo.by));
            let skipped = |view: &RunView| {
                (view.state == State::Partial).then(|| format!("{} keys were skipped", view.skipped_count))
            };
            FlowJobView {
                job: node.job.clone(),
                run: view.map(|view| view.id),
                state,
                needs: node.needs.clone(),
                depth: node.depth,
                progress: view.map_or(0.0, |view| view.progress),
                rows: view.map_or(0, |view| view.rows),
                undone: view.is_some_and(|view| view.undone.is_some()),
                waiting_on: view.and_then(|view| view.waiting_on.clone()),
                error: view.and_then(|view| undone(view).or(view.error.clone()).or(skipped(view))),
            }
        });
        let jobs: Vec<_> = jobs.collect();
        let state = stored.state_by(graph, &states);
        Ok(FlowView {
            id,
            flow: id,
            job: root.job,
            description: root.description,
            owner: root.owner,
            state,
            started_by: root.started_by,
            scheduled_at: root.scheduled_at,
            params: root.params,
            started_at: root.started_at,
            finished_at: stored.finished_at.filter(|_| !state.is_open()).map(rfc3339),
            error: jobs.iter().find_map(|job| Some(format!("{}: {}", job.job, job.error.as_ref()?))),
            jobs,
            settled: !stored.has_changed && stored.state == state,
        })
    }
}
