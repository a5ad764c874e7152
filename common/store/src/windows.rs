//! The marks from which windows are given out, and the transactions that may yet add to a window.

use crate::tx::StoreTx;
use crate::{Store, StoredJob};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::time::{Millis, rfc3339};
use stride_db::{Value, args};
use stride_model::lifecycle::{Command, Fact, Input};
use stride_model::run::{Run, RunId};
use stride_model::spec::Keys;

impl StoreTx<'_> {
    /// Where the next window begins, if any has been given out. A job that gains windows goes on from its last success.
    pub(crate) async fn mark(&mut self, job: &StoredJob, run: &Run) -> Result<Option<Millis>> {
        let sql = "SELECT MAX(mark) FROM @windows WHERE job = ? AND variant IN (?, ?)";
        let mark = self.number(sql, args![&job.name, &run.variant, run.full_variant()]).await?;
        Ok(mark.max(Some(job.since).filter(|since| *since > 0 && run.variant.is_empty())))
    }

    /// The same, but a job that has been renamed goes on from where the same work stands under its other name.
    async fn mark_by_any_name(&mut self, job: &StoredJob, run: &Run) -> Result<Option<Millis>> {
        let mut mark = self.mark(job, run).await?;
        if mark.is_some() || !run.spec.timing.has_windows {
            return Ok(mark);
        }
        let others = "name <> ? AND name IN (SELECT job FROM @windows WHERE variant = ?)";
        for other in self.jobs(others, args![&job.name, &run.variant]).await? {
            if other.spec.differences(&job.spec, Keys::Work).is_empty() {
                mark = mark.max(self.mark(&other, run).await?);
            }
        }
        Ok(mark)
    }

    pub(crate) async fn has_marks(&mut self, job: &StoredJob) -> Result<bool> {
        Ok(job.since > 0
            || self.number("SELECT MAX(mark) FROM @windows WHERE job = ?", args![&job.name]).await?.is_some())
    }

    pub(crate) async fn move_mark(&mut self, run: &Run, mark: Millis) -> Result<()> {
        let variants = BTreeSet::from([run.variant.clone(), run.full_variant()]);
        let sql = "DELETE FROM @windows WHERE job = ? AND variant IN (?, ?)";
        self.defer(sql, args![&run.name, &run.variant, run.full_variant()]).await?;
        self.insert("@windows", &variants.iter().map(|variant| args![&run.name, variant, mark]).collect::<Vec<_>>())
            .await
    }

    /// What starts a run of this locked job. A window is given out here, once, whatever comes of the run.
    pub(crate) async fn admission(&mut self, job: &StoredJob, run: &Run) -> Result<Input> {
        let admitted = |since| Ok(Input::Fact(Fact::Admitted { since }));
        if !run.spec.timing.has_windows || run.started_at.is_some() {
            return admitted(run.since);
        }
        let mark = self.mark_by_any_name(job, run).await?.unwrap_or(0);
        if !run.takes_window() {
            return admitted(mark);
        }
        if mark < run.scheduled_at {
            self.move_mark(run, run.scheduled_at).await?;
            return admitted(mark);
        }
        let near = if run.is_anew { self.runs_near(&[run]).await? } else { Vec::new() };
        match near.iter().find(|other| other.id != run.id && other.owns(run)) {
            Some(repeated) => admitted(repeated.since),
            None => {
                let reason = format!("other runs have had the windows up to {}, and so its time", rfc3339(mark));
                Ok(Input::Command(Command::Skip { reason }))
            }
        }
    }
}

impl Store {
    /// Where a draft's window would begin, as far as the store knows.
    pub async fn next_since(&self, draft: &Run) -> Result<Option<Millis>> {
        let mut tx = self.read().await?;
        let Some(job) = tx.jobs("name = ?", args![&draft.name]).await?.pop() else { return Ok(None) };
        match tx.owner(draft).await? {
            Some(owner) => Ok(Some(owner.since)),
            None => tx.mark_by_any_name(&job, draft).await,
        }
    }

    pub async fn lingering<T: DeserializeOwned>(&self, run: RunId) -> Result<Option<T>> {
        let mut rows = self.query("SELECT detail FROM @lingering WHERE run_id = ?", args![run]).await?;
        rows.pop().map(|mut row| row.json()).transpose()
    }

    /// The ended runs that transactions have outlasted.
    pub async fn outlasted_runs(&self) -> Result<Vec<Run>> {
        let outlasted = "id IN (SELECT run_id FROM @lingering WHERE is_open = 1) AND finished_at IS NOT NULL";
        self.read_one().await?.runs(outlasted, args![]).await
    }

    /// The job's other ended runs whose windows are still to be counted again.
    pub async fn runs_to_recount(&self, job: &str) -> Result<Vec<Run>> {
        let watched = "id IN (SELECT run_id FROM @lingering WHERE is_open = 0) AND finished_at IS NOT NULL AND job = ?";
        self.read_one().await?.runs(watched, args![job]).await
    }

    /// Stores what lingers of a run that has not moved on, and whether that is an open transaction. Counts the `late_rows`
    /// against it.
    pub async fn set_lingering(
        &self,
        run: &Run,
        lingering: Option<(&(impl Serialize + Sync), bool)>,
        late_rows: i64,
    ) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let current = tx.lock_unmoved(run).await?;
            tx.defer("DELETE FROM @lingering WHERE run_id = ?", args![run.id]).await?;
            if let Some((detail, is_open)) = lingering {
                tx.insert("@lingering", &[args![run.id, Value::json(detail)?, i64::from(is_open)]]).await?;
            }
            if late_rows > 0 {
                tx.transition(&[(current, Input::Fact(Fact::Late(late_rows)))]).await?;
            }
            tx.commit().await
        })
        .await
    }
}
