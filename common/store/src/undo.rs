//! Adds the run that takes another back.

use crate::tx::StoreTx;
use crate::{Actor, Deed, Store, StoredJob};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_db::{Session, args, list};
use stride_model::fleet::{Listing, SourceState};
use stride_model::lifecycle::{Command, Fact, Input};
use stride_model::part::Plan;
use stride_model::run::{Run, RunId, State};

impl StoreTx<'_> {
    /// Those of the runs that have an undo, each with the state of its last one.
    pub(crate) async fn undone_among(&mut self, runs: impl Iterator<Item = RunId>) -> Result<BTreeMap<RunId, State>> {
        let sql = format!(
            "SELECT r.id, u.state FROM @runs r JOIN @runs u ON u.id = r.undone_by WHERE r.id IN ({})",
            list(runs)
        );
        self.query(&sql, args![]).await?.into_iter().map(|mut row| Ok((RunId(row.int()?), row.parse()?))).collect()
    }

    /// The records that a run has made, by source. There is always a source, though it may have none.
    async fn records(&mut self, run: &Run) -> Result<Vec<Listing>> {
        let mut by_source = BTreeMap::<_, Vec<_>>::new();
        let sql = "SELECT plan FROM @parts WHERE run_id = ? AND plan IS NOT NULL ORDER BY part_no";
        for mut row in self.query(sql, args![run.id]).await? {
            if let Some(site) = row.json::<Plan>()?.record {
                by_source.entry(site.source.clone()).or_default().push(site);
            }
        }
        if by_source.is_empty() {
            by_source.insert(run.spec.ledger_source.clone().unwrap_or_default(), Vec::new());
        }
        Ok(by_source.into_iter().map(|(source, sites)| Listing { source, sites, ..Listing::default() }).collect())
    }
}

impl Store {
    /// Adds the undo that `draft` makes of an ended run, its job, that job's open runs and the sources that have records.
    /// It seals that run, and any earlier undo of it.
    pub async fn add_undo(
        &self,
        id: RunId,
        actor: &Actor,
        draft: impl Fn(&Run, &StoredJob, &[Run], Vec<String>) -> Result<Run> + Sync,
    ) -> Result<Run> {
        let name = self.run(id).await?.name;
        despite_contention(|| async {
            let mut tx = self.begin(Session::OWN_BULK).await?;
            let job = tx.lock_job(&name).await?;
            let first = tx.lock_run(id).await?;
            let open = tx.lock_open_runs(&name).await?;
            let listings = tx.records(&first).await?;
            let mut draft =
                draft(&first, &job, &open, listings.iter().map(|listing| listing.source.clone()).collect())?;
            let mut next = 0;
            for Listing { source, sites, .. } in &listings {
                let parts = next..next + sites.len() as i64;
                next = parts.end;
                draft.sources.insert(
                    source.clone(),
                    SourceState { place: Some(source.clone()), parts, ..SourceState::default() },
                );
            }
            let undo = tx.add_run(draft).await?;
            tx.sign(actor);
            for listing in &listings {
                tx.add_parts(undo.id, undo.sources[&listing.source].parts.start, listing).await?;
            }
            let command = Command::Undo { by: undo.id };
            tx.note_command(id, &command, actor);
            let is_forced = undo.spec.work.undo().is_some_and(|undo| undo.is_forced);
            tx.audit(actor, [Deed::on_run("undo", &first).with("by", undo.id.0).with("force", is_forced)]).await?;
            let earlier =
                tx.lock_runs(first.undone_by.as_slice()).await?.into_iter().map(|run| (run, Input::Fact(Fact::Sealed)));
            tx.transition(&earlier.chain([(first, Input::Command(command))]).collect::<Vec<_>>()).await?;
            tx.admit(&[job]).await?;
            tx.commit().await.map(|()| undo)
        })
        .await
    }
}
