//! The parts of a run's fleet: how they are listed, paged through and failed.

use crate::Store;
use crate::parts::{COLUMNS, read};
use crate::runs::moved_on;
use crate::tx::StoreTx;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_db::{Session, Value, args};
use stride_model::fleet::Listing;
use stride_model::lifecycle::{Fact, Input, SourceFact};
use stride_model::part::Part;
use stride_model::run::{Run, RunId};

/// Parts that have not failed, by how far they have come.
#[derive(Clone, Copy)]
pub enum Which {
    Any,
    Uncut,
    Planned,
}

/// A source's pending ranges.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub ranges: i64,
    /// Whether any has come back undone.
    pub is_troubled: bool,
}

fn of_source(source: &str, fact: SourceFact) -> Input {
    Input::Fact(Fact::OfSource(source.into(), fact))
}

impl StoreTx<'_> {
    /// Numbers them from `first` on, and returns their numbers.
    pub(crate) async fn add_parts(&mut self, run: RunId, first: i64, listing: &Listing) -> Result<Range<i64>> {
        let numbers = first..first + listing.sites.len() as i64;
        let row = |(number, site)| {
            Ok(args![run, number, Value::Int(0), &listing.source, self.tx.storable(Value::json(site)?)])
        };
        let rows = numbers.clone().zip(&listing.sites).map(row).collect::<Result<Vec<_>>>()?;
        self.insert("@parts (run_id, part_no, planned, source_name, site)", &rows).await.map(|()| numbers)
    }
}

impl Store {
    /// Stores what was found as parts, unless another leader has listed a source since the run was read.
    pub async fn add_listings(&self, read: &Run, listings: &[Listing]) -> Result<Run> {
        let listed = |run: &Run| run.sources.values().filter(|state| state.place.is_some()).count();
        despite_contention(|| async {
            let mut tx = self.begin(Session::OWN_BULK).await?;
            let mut run = tx.lock_unmoved(read).await?;
            if listed(&run) != listed(read) {
                return Err(moved_on());
            }
            let mut first = run.sources.values().map(|state| state.parts.end).max().unwrap_or(0);
            for listing @ Listing { source, place, .. } in listings {
                let parts = tx.add_parts(run.id, first, listing).await?;
                first = parts.end;
                let fact = SourceFact::Listed { place: place.clone(), parts };
                run = tx.transition_one(run, of_source(source, fact)).await?;
            }
            tx.commit().await.map(|()| run)
        })
        .await
    }

    /// Drops the parts of a source, unless that has been opened.
    pub async fn drop_listing(&self, run: &Run, source: &str) -> Result<()> {
        let mut tx = self.begin(Session::OWN_BULK).await?;
        let run = tx.lock_unmoved(run).await?;
        if run.made_gate(Some(source)).is_none() {
            tx.defer("DELETE FROM @parts WHERE run_id = ? AND source_name = ?", args![run.id, source]).await?;
            tx.transition_one(run, of_source(source, SourceFact::Unlisted)).await?;
        }
        tx.commit().await
    }

    pub async fn listings(&self, run: &Run) -> Result<Vec<Listing>> {
        let mut listings = Vec::new();
        for (source, state) in &run.sources {
            let Some(place) = state.place.clone() else { continue };
            let sql = "SELECT site FROM @parts WHERE run_id = ? AND part_no >= ? AND part_no < ?";
            let rows = self.query(sql, args![run.id, state.parts.start, state.parts.end]).await?;
            let sites = rows.into_iter().map(|mut row| row.json()).collect::<Result<_>>()?;
            listings.push(Listing { source: source.clone(), place, sites, ties: Vec::new() });
        }
        Ok(listings)
    }

    /// The first `most` of the parts with these numbers.
    pub async fn parts(&self, run: &Arc<Run>, which: Which, numbers: Range<i64>, most: usize) -> Result<Vec<Part>> {
        let which = match which {
            Which::Any => "1 = 1",
            Which::Uncut => "planned = 0",
            Which::Planned => "plan IS NOT NULL",
        };
        let sql = format!(
            "SELECT {COLUMNS} FROM @parts WHERE run_id = ? AND part_no >= ? AND part_no < ? AND error IS NULL AND {which}
             ORDER BY run_id, part_no LIMIT {most}"
        );
        let rows = self.query(&sql, args![run.id, numbers.start, numbers.end]).await?;
        rows.into_iter().map(|row| read(run, row)).collect()
    }

    /// The numbers of a source's parts that have been begun, and have work left.
    pub async fn unfinished_parts(&self, run: &Run, source: &str) -> Result<Vec<i64>> {
        let Some(numbers) = run.sources.get(source).map(|state| &state.parts) else { return Ok(Vec::new()) };
        let sql = "SELECT part_no FROM @ranges WHERE state IN ('pending', 'parked') AND of_run = ? AND source_name = ?
            UNION SELECT part_no FROM @parts WHERE run_id = ? AND part_no >= ? AND part_no < ? AND planned = 0
                AND plan IS NOT NULL AND error IS NULL";
        let rows = self.query(sql, args![run.id, source, run.id, numbers.start, numbers.end]).await?;
        rows.into_iter().map(|mut row| row.int()).collect()
    }

    /// Those of a part's ranges that are not done.
    pub async fn ranges_left(&self, part: &Part) -> Result<Vec<stride_model::range::Range>> {
        let left = "state IN ('pending', 'sent', 'running', 'failed', 'parked') AND of_run = ? AND part_no = ?";
        self.read_one().await?.ranges(left, args![part.run.id, part.number]).await
    }

    /// Sets a part aside until its run is retried.
    pub async fn fail_part(&self, part: &Part, error: &str) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let id = tx.lock_unmoved(&part.run).await?.id;
            let sql = "UPDATE @parts SET error = ? WHERE run_id = ? AND part_no = ?";
            tx.defer(sql, args![tx.tx.storable(error), id, part.number]).await?;
            if part.plan.is_some() {
                tx.fail_pending(id, "part_no", part.number.into(), error).await?;
            }
            tx.note_run(id, "part failed", part.site.as_ref().map(|site| format!("{site}: {error}")));
            tx.commit().await
        })
        .await
    }

    /// By source.
    pub async fn backlogs(&self, run: RunId) -> Result<HashMap<String, Backlog>> {
        let sql = "SELECT source_name, COUNT(*), MAX(idle_tries) FROM @ranges
            WHERE state = 'pending' AND of_run = ? AND source_name IS NOT NULL GROUP BY source_name";
        let rows = self.query(sql, args![run]).await?.into_iter();
        rows.map(|mut row| Ok((row.text()?, Backlog { ranges: row.int()?, is_troubled: row.int()? > 0 }))).collect()
    }
}
