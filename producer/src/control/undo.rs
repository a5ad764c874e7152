//! Taking a run back, and the doubt of a job that cannot be taken back whole.

use super::{Control, doubts, refused};
use crate::listing;
use std::collections::BTreeSet;
use stride_base::{Kind, Result, time};
use stride_db::Memory;
use stride_effect::recording;
use stride_model::job::Overlap;
use stride_model::lifecycle::{self, Command, Input};
use stride_model::run::{Origin, Run, RunId, State};
use stride_model::spec::{Keys, Spec, Undo};
use stride_store::StoredJob;

impl Control<'_> {
    /// What a run would do that no undo takes back. A part that is broken fails by itself, and does nothing.
    async fn gaps(&self, run: &Run) -> Result<BTreeSet<String>> {
        let (parts, unreached) = match listing::of_draft(self.node, run).await {
            Err(error) if !error.is_transient() => return Ok(BTreeSet::new()),
            listed => listed?,
        };
        let mut gaps: BTreeSet<_> =
            unreached.iter().map(|(source, _)| format!("the source {source:?} cannot be looked at")).collect();
        let ask = |part| async move { recording::gaps(&self.node.sources.with_memory(&Memory::default()), part).await };
        for (_, found) in listing::side_by_side(&parts, ask).await {
            match found {
                Ok(found) => gaps.extend(found),
                Err(error) if error.is_transient() => {
                    _ = gaps.insert(format!("it cannot be looked at: {}", error.message))
                }
                Err(error) if error.kind == Kind::Missing && run.spec.before.is_some() => {
                    gaps.extend(recording::gaps_of_text(&run.spec))
                }
                Err(_) => {}
            }
        }
        Ok(gaps)
    }

    /// A flow's later jobs ask nobody, so their doubts are its root's.
    pub(super) async fn doubt_undo(&self, run: &Run) -> Result<()> {
        let members = run.spec.members().filter(|(_, spec)| spec.has_undo());
        let members = members.map(|(name, spec)| run.draft_of_member(name, spec)).collect::<Result<Vec<_>>>()?;
        for run in [run].into_iter().chain(&members).filter(|run| run.keeps_record() && !self.has_consent) {
            doubts::raise(doubts::of_gaps(&run.name, self.gaps(run).await?), false)?;
        }
        Ok(())
    }

    /// The same for a run that is to go on as its job is now.
    pub(super) async fn doubt_edit_of_undo(&self, run: &Run) -> Result<()> {
        if !run.keeps_record() {
            return Ok(());
        }
        match run.spec_under(&self.current(&self.node.store.job(&run.name).await?)) {
            Ok(spec) if !run.spec.differences(&spec, Keys::Work).is_empty() => {
                self.doubt_undo(&Run { spec: spec.into(), ..run.clone() }).await
            }
            // The command itself refuses what cannot be compiled.
            _ => Ok(()),
        }
    }

    /// A trigger asks nobody, so whoever stores its job is asked, when that is new or has changed.
    pub(crate) async fn doubt_triggered_undos(&self) -> Result<()> {
        let jobs = &self.node.config.jobs;
        let is_triggered =
            |spec: &Spec| spec.root().and_then(|root| jobs.get(root)).map_or(spec, |root| root).is_scheduled();
        for (name, spec) in jobs.iter().filter(|(_, spec)| spec.has_undo() && is_triggered(spec)) {
            let stored = self.node.store.find_job(name).await?;
            if stored.is_none_or(|stored| {
                !is_triggered(&stored.spec) || !stored.spec.differences(spec, Keys::Work).is_empty()
            }) {
                self.doubt_undo(&Run::draft(name, spec.clone(), Origin::Trigger, time::now())).await?;
            }
        }
        Ok(())
    }

    /// The run's undo, if one is unfinished.
    async fn open_undo(&self, run: &Run) -> Result<Option<Run>> {
        Ok(self.node.store.open_runs(&run.name).await?.into_iter().find(|open| open.undoes == Some(run.id)))
    }

    fn undo_draft(&self, first: &Run, job: &StoredJob, open: &[Run], undo: Undo, sources: Vec<String>) -> Result<Run> {
        let is_in_the_way = |run: &&Run| {
            run.undoes == Some(first.id) || (run.state == State::Paused && job.spec.firings.overlap != Overlap::Allow)
        };
        if let Some(Run { id, name, .. }) = open.iter().filter(|run| run.id != first.id).find(is_in_the_way) {
            return Err(refused(
                format!("run {id} of {name:?} is unfinished, and the undo would wait for it"),
                format!("finish it, or `stride cancel {id}`"),
            ));
        }
        let spec = first.spec.with_limits_of(&self.current(job))?.undoing(undo, sources)?;
        let draft = Run::draft(&first.name, spec.into(), Origin::Manual, time::now());
        Ok(Run {
            listing: Some(format!("undo {}", first.id)),
            undoes: Some(first.id),
            has_consent: self.has_consent,
            ..draft
        })
    }

    /// Starts a run that takes this one back, or continues the one that is unfinished. A run that is paused is cancelled.
    pub async fn undo(&self, id: RunId, is_forced: bool) -> Result<Run> {
        let (store, run) = (&self.node.store, self.node.store.run(id).await?);
        if let Some(open) = self.open_undo(&run).await? {
            if open.spec.work.undo().is_some_and(|undo| undo.is_forced != is_forced) {
                let message = format!(
                    "its undo, run {}, is unfinished, and was started with{} --force",
                    open.id,
                    if is_forced { "out" } else { "" }
                );
                return Err(refused(
                    message,
                    format!("repeat its flags to continue it, or end it with `stride cancel {}`", open.id),
                ));
            }
            return match self.go_on(open.id, None).await {
                // It is at its end, which is there to be followed.
                Err(error) if error.kind == Kind::Refused => Ok(open),
                continued => continued,
            };
        }
        let undo = Undo { of: run.uuid, is_forced };
        // It is cancelled only for an undo that will be accepted.
        lifecycle::apply(&run, &Input::Command(Command::Undo { by: id }), 0)?;
        let sources = run.spec.ledger_source.iter().cloned().collect();
        self.undo_draft(&run, &store.job(&run.name).await?, &store.open_runs(&run.name).await?, undo.clone(), sources)?;
        if run.state == State::Paused {
            self.cancel(id, false).await?;
        }
        let draft = |first: &Run, job: &StoredJob, open: &[Run], sources| match first.state.is_open() {
            true => Err(refused(format!("run {id} has gone on meanwhile"), format!("first `stride pause {id}`"))),
            false => self.undo_draft(first, job, open, undo.clone(), sources),
        };
        store.add_undo(id, &self.actor, draft).await
    }

    /// Drops a run's record. If a source is out of reach, the same command does the rest.
    pub async fn forget(&self, id: RunId) -> Result<Run> {
        let store = &self.node.store;
        if let Some(open) = self.open_undo(&store.run(id).await?).await? {
            return Err(refused(
                format!("its undo, run {}, is unfinished", open.id),
                format!("finish it, or `stride cancel {}`", open.id),
            ));
        }
        let (run, mut dropped) = (self.command(id, Command::Forget).await?, Ok(()));
        for source in run.spec.ledger_sources().into_iter().flatten() {
            dropped = dropped.and(async { recording::forget(&self.node.sources.named(source)?, &run).await }.await);
        }
        dropped.map(|()| run)
    }
}
