//! Takes the flows that have changed to their next jobs, or to their end.

use super::{FlowRuns, StoredFlow, states_of};
use crate::admission::{IS_ASKED_FOR, MAX_OVERLAP};
use crate::tx::StoreTx;
use crate::{Store, StoredJob, Topic};
use std::collections::{BTreeMap, BTreeSet};
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_db::{BATCH, args, list};
use stride_model::flow::{Flow, Halt};
use stride_model::job::{OnFailure, Overlap};
use stride_model::lifecycle::{Command, Fact, Input};
use stride_model::run::{Run, RunId, State};

type Jobs = BTreeMap<String, StoredJob>;

impl StoreTx<'_> {
    /// Pauses or cancels the runs that a halted flow still has.
    async fn carry_out(&mut self, halt: Halt, runs: &mut FlowRuns) -> Result<()> {
        let (command, is_meant): (_, fn(State) -> bool) = match halt {
            Halt::Pause => (Command::Pause, |state| !state.is_at_rest()),
            Halt::Cancel => (Command::Cancel { reason: Some("its flow was cancelled".into()) }, State::is_open),
        };
        let ids: Vec<_> = runs.values().filter(|(_, state)| is_meant(*state)).map(|(id, _)| *id).collect();
        let inputs: Vec<_> =
            self.lock_runs(&ids).await?.into_iter().map(|run| (run, Input::Command(command.clone()))).collect();
        runs.extend(
            self.transition(&inputs).await?.into_iter().map(|next| (next.run.name, (next.run.id, next.run.state))),
        );
        Ok(())
    }

    /// A job's limits hold as they are stored now, as they do for a run under way.
    async fn add_due_runs(&mut self, root: &Run, flow: &Flow, jobs: &Jobs, runs: &mut FlowRuns) -> Result<()> {
        loop {
            let (states, mut drafts) = (states_of(runs), Vec::new());
            for (name, spec) in flow.graph.due(&states).filter_map(|name| flow.members.get_key_value(name)) {
                let current = jobs.get(name).filter(|job| job.spec.limits != spec.limits && job.spec.fault().is_none());
                let limited = current.map(|job| spec.with_limits_of(&job.spec)).transpose()?;
                drafts.push(root.draft_of_member(name, limited.as_ref().unwrap_or(spec))?);
            }
            let drafts = self.adopt_members(root, drafts, runs).await?;
            // A run that has joined may have succeeded already, which makes others due.
            let has_adopted = runs.len() > states.len();
            runs.extend(self.add_runs(drafts).await?.into_iter().map(|run| (run.name, (run.id, run.state))));
            if !has_adopted {
                return Ok(());
            }
        }
    }

    async fn end_flow(&mut self, id: RunId, state: State, root: Option<&mut StoredJob>) -> Result<()> {
        let run = self.lock_run(id).await?;
        let halts_schedule =
            run.spec.firings.on_failure == OnFailure::Pause && matches!(state, State::Failed | State::Partial);
        // A root that was skipped has said so itself.
        if state != State::Skipped {
            self.transition(&[(run, Input::Fact(Fact::FlowEnded(state)))]).await?;
        }
        match root.filter(|_| halts_schedule) {
            Some(job) => {
                job.is_paused = true;
                self.switch_schedule(job).await
            }
            None => Ok(()),
        }
    }

    async fn advance(&mut self, stored: &StoredFlow, root: &Run, jobs: &mut Jobs, mut runs: FlowRuns) -> Result<()> {
        let Some(flow) = &root.spec.flow else {
            // This release cannot use its definition, and its root's run says so.
            return self.defer("UPDATE @flows SET changed = 0 WHERE id = ?", args![stored.id]).await;
        };
        match stored.halt {
            Some(halt) => self.carry_out(halt, &mut runs).await?,
            None if stored.has_turn => self.add_due_runs(root, flow, jobs, &mut runs).await?,
            None => {}
        }
        let state = stored.state_by(&flow.graph, &states_of(&runs));
        let finished_at = if state.is_open() { None } else { stored.finished_at.or(Some(self.now().await?)) };
        let sql = "UPDATE @flows SET changed = 0, state = ?, has_turn = ?, finished_at = ? WHERE id = ?";
        self.defer(
            sql,
            args![state.to_string(), i64::from(stored.has_turn && state.is_open()), finished_at, stored.id],
        )
        .await?;
        if stored.state.is_open() && !state.is_open() {
            self.end_flow(stored.id, state, jobs.get_mut(&stored.job)).await?;
        }
        if state.is_at_rest() {
            self.wake(&[Topic::Rest]);
        }
        Ok(())
    }

    /// Gives the turn to as many of a root's queued flows as its `overlap` has room for, oldest first.
    async fn give_turns(&mut self, root: &StoredJob) -> Result<Vec<RunId>> {
        let sql =
            "SELECT COUNT(*) FROM @flows WHERE state IN ('running', 'stopping', 'paused') AND job = ? AND has_turn = 1";
        let most = if root.spec.firings.overlap == Overlap::Allow { MAX_OVERLAP } else { 1 };
        let room = most - self.number(sql, args![&root.name]).await?.unwrap_or(0);
        if room <= 0 {
            return Ok(Vec::new());
        }
        let is_free = match root.is_paused {
            true => format!("EXISTS (SELECT 1 FROM @runs WHERE id = f.id AND {IS_ASKED_FOR})"),
            false => "1 = 1".into(),
        };
        let sql = format!(
            "SELECT id FROM @flows f WHERE state = 'queued' AND job = ? AND {is_free} ORDER BY state, job, id LIMIT {room}"
        );
        let rows = self.query(&sql, args![&root.name]).await?;
        let ids = rows.into_iter().map(|mut row| row.int().map(RunId)).collect::<Result<Vec<_>>>()?;
        if !ids.is_empty() {
            let sql =
                format!("UPDATE @flows SET has_turn = 1, changed = 1, state = 'running' WHERE id IN ({})", list(&ids));
            self.defer(&sql, args![]).await?;
        }
        Ok(ids)
    }
}

impl Store {
    async fn advance_some(&self, only: Option<RunId>) -> Result<usize> {
        let which = only.map_or(String::new(), |id| format!(" AND id = {id}"));
        let changed =
            self.read_one().await?.flows(&format!("changed = 1{which} ORDER BY changed, id LIMIT {BATCH}")).await?;
        if changed.is_empty() {
            return Ok(0);
        }
        let mut tx = self.write_step().await?;
        let roots = tx.runs_by_id(changed.iter().map(|flow| flow.id).collect()).await?;
        let members = roots.iter().flat_map(|root| root.spec.members()).map(|(name, _)| name.as_str());
        let names: BTreeSet<_> = members.chain(roots.iter().map(|root| root.name.as_str())).collect();
        let mut jobs: Jobs = tx.lock_jobs(&names).await?.into_iter().map(|job| (job.name.clone(), job)).collect();
        let ids = list(changed.iter().map(|flow| flow.id));
        let flows = tx.flows(&format!("id IN ({ids}) AND sealed = 0 ORDER BY id{{for_update}}")).await?;
        let mut runs = tx.runs_of_flows(flows.iter().map(|flow| flow.id)).await?;
        for (flow, root) in flows.iter().filter_map(|flow| Some((flow, roots.iter().find(|root| root.id == flow.id)?)))
        {
            tx.advance(flow, root, &mut jobs, runs.remove(&flow.id).unwrap_or_default()).await?;
        }
        for root in
            flows.iter().map(|flow| &flow.job).collect::<BTreeSet<_>>().into_iter().filter_map(|job| jobs.get(job))
        {
            if !tx.give_turns(root).await?.is_empty() {
                tx.wake(&[Topic::Flows]);
            }
        }
        tx.admit(&jobs.into_values().collect::<Vec<_>>()).await?;
        tx.commit().await.map(|()| changed.len())
    }

    /// Tells how many it looked at. Any process may do this, and several may at once.
    pub async fn advance_flows(&self, only: Option<RunId>) -> Result<usize> {
        despite_contention(|| self.advance_some(only)).await
    }
}
