//! A job may have been run alone for a flow's time or date. That run then counts as the flow's, so that it is not repeated.

use super::FlowRuns;
use crate::Precedent;
use crate::tx::StoreTx;
use stride_base::Result;
use stride_model::run::{Run, State};

impl StoreTx<'_> {
    /// The latest run that has had each draft's time, with its row unless it has been pruned. Their jobs are locked.
    async fn owners(&mut self, drafts: &[&Run]) -> Result<Vec<Option<(Precedent, Option<Run>)>>> {
        let near = self.runs_near(drafts).await?;
        let owners: Vec<_> = drafts.iter().map(|draft| near.iter().rfind(|other| other.owns(draft))).collect();
        let ids: Vec<_> = owners.iter().flatten().map(|owner| owner.id).collect();
        let runs = if ids.is_empty() { Vec::new() } else { self.lock_runs(&ids).await? };
        let with_row = |owner: &Precedent| (owner.clone(), runs.iter().find(|run| run.id == owner.id).cloned());
        Ok(owners.into_iter().map(|owner| owner.map(with_row)).collect())
    }

    async fn adopt(&mut self, run: Run) -> Result<()> {
        self.save_whole(&run).await?;
        self.note_run(run.id, "joined flow", run.flow.map(|flow| flow.to_string()));
        self.enter_in_flows(&mut [run]).await
    }

    /// Where a run of a root alone has had the time that a flow is asked for, that run becomes the flow's root.
    pub(crate) async fn adopt_lone_roots(&mut self, drafts: &[&Run]) -> Result<()> {
        let is_flow = |draft: &&Run| draft.spec.flow.is_some() && draft.listing.is_none() && !draft.is_anew;
        let drafts: Vec<_> = drafts.iter().copied().filter(is_flow).collect();
        for (draft, owner) in drafts.iter().zip(self.owners(&drafts).await?) {
            if let Some(run) = owner.and_then(|(_, run)| run).filter(can_join) {
                let mut given = run.given.clone();
                given.extend(draft.given.clone());
                let spec = run.spec.in_flow_of(&draft.spec)?.with_values(&draft.given)?.into();
                self.adopt(Run { spec, given, flow: Some(run.id), ..run }).await?;
            }
        }
        Ok(())
    }

    /// Returns the drafts that are still to be added. One whose work a run has done that cannot join is paused, with a doubt.
    pub(super) async fn adopt_members(
        &mut self,
        root: &Run,
        drafts: Vec<Run>,
        runs: &mut FlowRuns,
    ) -> Result<Vec<Run>> {
        if root.is_anew {
            return Ok(drafts);
        }
        let (owners, mut left) = (self.owners(&drafts.iter().collect::<Vec<_>>()).await?, Vec::new());
        for (mut draft, owner) in drafts.into_iter().zip(owners) {
            match owner {
                Some((_, Some(run))) if can_join(&run) => {
                    runs.insert(run.name.clone(), (run.id, run.state));
                    self.adopt(Run { flow: Some(root.id), ..run }).await?;
                    continue;
                }
                // A flow with other parameters is other work.
                Some((owner, _))
                    if owner.has_params_of(&draft)
                        && (owner.rows > 0 || owner.state != State::Cancelled)
                        && !draft.spec.has_no_action() =>
                {
                    let error = format!(
                        "run {} has had its time, and its work would be done again; `stride resume` does so",
                        owner.id
                    );
                    (draft.state, draft.is_doubted, draft.error) = (State::Paused, true, Some(error));
                    draft.notify_at = draft.is_reported().then_some(self.now().await?);
                }
                _ => {}
            }
            left.push(draft);
        }
        Ok(left)
    }
}

/// One that never started has done nothing to build on.
fn can_join(run: &Run) -> bool {
    run.flow.is_none() && !run.is_sealed && (run.state.is_open() || run.started_at.is_some())
}
