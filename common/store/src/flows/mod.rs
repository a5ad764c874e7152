//! Flows as rows. A flow has the number of its root's run.
//!
//! A change to one of its runs only marks it as `changed`. Were the next jobs started in that same transaction, two needs
//! that end at once would each leave their join to the other.

mod adopting;
mod advancing;

use crate::runs::{IS_OPEN, no_run};
use crate::tx::StoreTx;
use crate::{Actor, Deed, Store, StoredJob, Topic};
use std::collections::{BTreeSet, HashMap};
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_base::{Error, Kind, Result};
use stride_db::{Row, args, list};
use stride_model::flow::{Graph, Halt, States};
use stride_model::run::{Run, RunId, State};

/// What sets a flow going again. One that had ended waits for another turn.
const GO_ON: &str = "UPDATE @flows SET changed = 1, halt = NULL,
    state = CASE WHEN has_turn = 0 THEN 'queued' ELSE state END, finished_at = NULL WHERE sealed = 0";

#[derive(Clone, Debug)]
pub(crate) struct StoredFlow {
    pub id: RunId,
    pub job: String,
    pub state: State,
    /// Whether its root's `overlap` lets its runs start.
    pub has_turn: bool,
    pub has_changed: bool,
    pub halt: Option<Halt>,
    pub finished_at: Option<Millis>,
}

impl StoredFlow {
    /// The state that its runs give it, which the stored one may not have caught up with.
    pub fn state_by(&self, graph: &Graph, states: &States) -> State {
        match graph.state(states, self.halt) {
            State::Running if !self.has_turn => State::Queued,
            state => state,
        }
    }
}

/// A flow's runs, each with the state that counts for the jobs which need it.
pub(crate) type FlowRuns = HashMap<String, (RunId, State)>;

pub(crate) fn states_of(runs: &FlowRuns) -> States {
    runs.iter().map(|(job, (_, state))| (job.clone(), *state)).collect()
}

pub(crate) fn no_flow(id: RunId) -> Error {
    Kind::Missing
        .error(format!("run {id} is in no flow, or its flow has been pruned"))
        .help(format!("`stride status {id}` shows it"))
}

impl StoreTx<'_> {
    pub(crate) async fn flows(&mut self, condition: &str) -> Result<Vec<StoredFlow>> {
        let sql = format!("SELECT id, job, state, has_turn, changed, halt, finished_at FROM @flows WHERE {condition}");
        let read = |mut row: Row| {
            let (id, job, state, has_turn) = (RunId(row.int()?), row.text()?, row.parse()?, row.flag()?);
            let (has_changed, halt, finished_at) = (row.flag()?, row.maybe_parse()?, row.maybe_int()?);
            Ok(StoredFlow { id, job, state, has_turn, has_changed, halt, finished_at })
        };
        self.query(&sql, args![]).await?.into_iter().map(read).collect()
    }

    /// What has been undone is no success to build on.
    pub(crate) async fn runs_of_flows(
        &mut self,
        flows: impl Iterator<Item = RunId>,
    ) -> Result<HashMap<RunId, FlowRuns>> {
        let sql = format!(
            "SELECT f.flow, f.job, r.id, CASE WHEN r.undone_by IS NULL THEN r.state ELSE 'cancelled' END
             FROM @flow_runs f JOIN @runs r ON r.id = f.run_id WHERE f.flow IN ({})",
            list(flows)
        );
        let mut all = HashMap::<_, FlowRuns>::new();
        for mut row in self.query(&sql, args![]).await? {
            all.entry(RunId(row.int()?)).or_default().insert(row.text()?, (RunId(row.int()?), row.parse()?));
        }
        Ok(all)
    }

    /// Oldest first.
    pub(crate) async fn open_flows_of(&mut self, job: &StoredJob) -> Result<Vec<(RunId, State)>> {
        if job.spec.flow.is_none() {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT id, state FROM @flows WHERE {IS_OPEN} AND job = ? ORDER BY id + 0");
        let rows = self.query(&sql, args![&job.name]).await?;
        rows.into_iter().map(|mut row| Ok((RunId(row.int()?), row.parse()?))).collect()
    }

    /// A job's open runs, and the roots of its open flows with the state of each flow.
    pub(crate) async fn with_open_flows(&mut self, job: &StoredJob, mut open: Vec<Run>) -> Result<Vec<Run>> {
        let flows: HashMap<_, _> = self.open_flows_of(job).await?.into_iter().collect();
        let ended = flows.keys().filter(|id| open.iter().all(|run| run.id != **id)).copied().collect();
        open.extend(self.runs_by_id(ended).await?.into_iter().map(|root| Run { state: flows[&root.id], ..root }));
        open.sort_by_key(|run| run.id);
        Ok(open)
    }

    /// Makes a flow for each new root, and enters each new run in its flow. The key there lets a job start only once.
    pub(crate) async fn enter_in_flows(&mut self, runs: &mut [Run]) -> Result<()> {
        let mut flows = Vec::new();
        for root in runs.iter_mut().filter(|run| run.spec.flow.is_some() && run.state != State::Skipped) {
            root.flow = Some(root.id);
            flows.push(args![root.id, &root.name, "queued"]);
        }
        if !flows.is_empty() {
            let ids = list(runs.iter().filter(|run| run.leads_flow()).map(|run| run.id));
            self.defer(&format!("UPDATE @runs SET flow = id WHERE id IN ({ids})"), args![]).await?;
            self.insert("@flows (id, job, state)", &flows).await?;
            self.wake(&[Topic::Flows]);
        }
        let entries: Vec<_> = runs.iter().filter_map(|run| Some(args![run.flow?, &run.name, run.id])).collect();
        self.insert("@flow_runs", &entries).await
    }

    /// Marks the flows whose runs have come to rest. One whose run a person has set going is no longer halted.
    pub(crate) async fn track_flows(&mut self, changes: &[(&Run, &Run)]) -> Result<()> {
        let (mut rested, mut going_on) = (BTreeSet::new(), BTreeSet::new());
        for (old, new) in changes {
            if old.state.is_at_rest() && matches!(new.state, State::Queued | State::Running) {
                going_on.extend(new.flow);
            } else if new.state.is_at_rest() && (old.state, old.undone_by) != (new.state, new.undone_by) {
                rested.extend(new.flow);
            }
        }
        for (flows, change) in [(rested, "UPDATE @flows SET changed = 1 WHERE sealed = 0"), (going_on, GO_ON)] {
            if !flows.is_empty() {
                self.defer(&format!("{change} AND id IN ({})", list(flows)), args![]).await?;
                self.wake(&[Topic::Flows]);
            }
        }
        Ok(())
    }

    /// The root has been resumed or edited, and may have room for them.
    pub(crate) async fn look_at_queued_flows(&mut self, root: &str) -> Result<()> {
        if let Some(id) =
            self.number("SELECT MIN(id) FROM @flows WHERE state = 'queued' AND job = ?", args![root]).await?
        {
            self.defer("UPDATE @flows SET changed = 1 WHERE id = ?", args![id]).await?;
            self.wake(&[Topic::Flows]);
        }
        Ok(())
    }

    pub(crate) async fn halt_flow(&mut self, id: RunId, halt: Option<Halt>) -> Result<()> {
        self.wake(&[Topic::Flows]);
        match halt {
            Some(halt) => {
                self.defer("UPDATE @flows SET changed = 1, halt = ? WHERE id = ?", args![halt.to_string(), id]).await
            }
            None => self.defer(&format!("{GO_ON} AND id = ?"), args![id]).await,
        }
    }

    /// Seals those of the flows that ended before a time, and returns them with those that are gone.
    /// A sealed flow gets no more runs, as a job whose run is pruned would seem never to have had one.
    pub(crate) async fn seal_flows(&mut self, mut ids: BTreeSet<RunId>, ended_by: Millis) -> Result<BTreeSet<RunId>> {
        if !ids.is_empty() {
            for flow in self.flows(&format!("id IN ({}) ORDER BY id{{for_update}}", list(&ids))).await? {
                if flow.finished_at.is_none_or(|at| at >= ended_by) {
                    ids.remove(&flow.id);
                }
            }
            self.defer(&format!("UPDATE @flows SET sealed = 1, changed = 0 WHERE id IN ({})", list(&ids)), args![])
                .await?;
        }
        Ok(ids)
    }
}

impl Store {
    /// Halts a flow or, with no `halt`, lets it go on. `check` is shown its state under its lock, and tells whether to.
    pub async fn command_flow(
        &self,
        id: RunId,
        actor: &Actor,
        (verb, halt): (&str, Option<Halt>),
        check: impl Fn(State, Option<Halt>) -> Result<bool> + Sync,
    ) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let root = tx.runs_by_id([id].into()).await?.pop().ok_or_else(|| no_run(id))?;
            tx.lock_job(&root.name).await?;
            let flow =
                tx.flows(&format!("id = {id} AND sealed = 0{{for_update}}")).await?.pop().ok_or_else(|| no_flow(id))?;
            if check(flow.state, flow.halt)? {
                tx.halt_flow(id, halt).await?;
                tx.note_run(id, format!("{verb} flow"), None);
                tx.sign(actor);
                tx.audit(actor, [Deed::on_run(verb, &root).with("flow", true)]).await?;
            }
            tx.commit().await
        })
        .await
    }
}
