//! A run's parts, each with its plan, and the ranges that are cut from them.

use crate::Store;
use crate::keys::MANY_KEYS;
use crate::ranges::NewRange;
use crate::tx::StoreTx;
use std::collections::HashMap;
use std::sync::Arc;
use stride_base::back_off::despite_contention;
use stride_base::{Kind, Result};
use stride_db::{Row, Value, args, list};
use stride_model::facts::Facts;
use stride_model::lifecycle::{Fact, Input};
use stride_model::part::{Part, Plan};
use stride_model::range::Extent;
use stride_model::run::{Run, RunId, Stage};

pub(crate) const COLUMNS: &str = "part_no, site, plan";

/// The next ranges of a part, and its plan with the cursor past them.
pub struct Cuts {
    pub plan: Plan,
    pub extents: Vec<Extent>,
    pub is_last: bool,
    /// For each of the run's listed keys, whether the part has it.
    pub found: Option<Vec<bool>>,
}

/// A row of `COLUMNS`.
pub(crate) fn read(run: &Arc<Run>, mut row: Row) -> Result<Part> {
    let (number, site, plan) = (row.int()?, row.json()?, row.json()?);
    let part = match site {
        Some(site) => Part::at(run.clone(), number, site)?,
        None => Part::of(run.clone(), number),
    };
    Ok(Part { plan, ..part })
}

impl StoreTx<'_> {
    /// The plans that these parts of one run have.
    async fn plans(&mut self, run: RunId, numbers: impl Iterator<Item = i64>) -> Result<HashMap<i64, Plan>> {
        let sql = format!(
            "SELECT part_no, plan FROM @parts WHERE run_id = ? AND part_no IN ({}) AND plan IS NOT NULL",
            list(numbers)
        );
        self.query(&sql, args![run]).await?.into_iter().map(|mut row| Ok((row.int()?, row.json()?))).collect()
    }

    pub(crate) async fn amend_plans(&mut self, run: RunId, piece_rows: Option<u64>) -> Result<()> {
        let sql = "SELECT part_no, planned, plan FROM @parts WHERE run_id = ? AND plan IS NOT NULL";
        for mut row in self.query(sql, args![run]).await? {
            let (number, is_cut, mut plan) = (row.int()?, row.flag()?, row.json::<Plan>()?);
            plan.amend(is_cut, piece_rows);
            let sql = "UPDATE @parts SET plan = ?, planned = 0 WHERE run_id = ? AND part_no = ?";
            self.defer(sql, args![Value::json(&plan)?, run, number]).await?;
        }
        Ok(())
    }

    async fn save_plan(&mut self, part: &Part, cuts: &Cuts) -> Result<()> {
        let values = args![Value::json(&cuts.plan)?, i64::from(cuts.is_last), part.run.id, part.number];
        if part.plan.is_none() && part.site.is_none() {
            return self.insert("@parts (plan, planned, run_id, part_no)", &[values]).await;
        }
        self.defer("UPDATE @parts SET plan = ?, planned = ? WHERE run_id = ? AND part_no = ?", values).await
    }
}

impl Store {
    /// A part, with its plan as far as that has come.
    pub async fn part(&self, run: Arc<Run>, number: i64) -> Result<Part> {
        let unplanned = Part::of(run.clone(), number);
        if unplanned.spec.rows.is_none() {
            return Ok(unplanned);
        }
        let sql = format!("SELECT {COLUMNS} FROM @parts WHERE run_id = ? AND part_no = ?");
        match self.query(&sql, args![run.id, number]).await?.pop() {
            Some(row) => read(&run, row),
            None if run.spec.fleet.is_some() => Err(crate::runs::moved_on()),
            None => Ok(unplanned),
        }
    }

    /// Replaces the facts in a part's plan, unless its run has moved on or has been opened since it was read.
    pub async fn renew_facts(&self, part: &Part, facts: Facts) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let opened = |run: &Run| {
                let source = part.site.as_ref().and_then(|site| run.sources.get(&site.source));
                (run.opened, source.map(|state| state.opened))
            };
            let is_unopened = opened(&tx.lock_unmoved(&part.run).await?) == opened(&part.run);
            let plan = tx.plans(part.run.id, [part.number].into_iter()).await?.remove(&part.number);
            if let Some(plan) = plan.filter(|_| is_unopened) {
                let plan = Value::json(&Plan { facts: Some(facts.clone()), ..plan })?;
                let sql = "UPDATE @parts SET plan = ? WHERE run_id = ? AND part_no = ?";
                tx.defer(sql, args![plan, part.run.id, part.number]).await?;
            }
            tx.commit().await
        })
        .await
    }

    /// Adds each part's ranges together with its plan's cursor, unless another leader has moved one since it was read.
    pub async fn append(&self, run: &Run, cuts: &[(Part, Cuts)]) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = if run.key_count.is_some() { self.begin(MANY_KEYS).await? } else { self.write_step().await? };
            let mut run = tx.lock_unmoved(run).await?;
            let plans = tx.plans(run.id, cuts.iter().map(|(part, _)| part.number)).await?;
            if run.is_planned || cuts.iter().any(|(part, _)| plans.get(&part.number) != part.plan.as_ref()) {
                return Err(Kind::Stopped.error("another leader is planning the run"));
            }
            let (mut new, mut first_chunk) = (Vec::new(), run.chunks);
            for (part, cuts) in cuts {
                for extent in cuts.extents.iter().cloned() {
                    let (number, chunks) = (run.ranges + new.len() as i64, extent.chunks().len() as i64);
                    let source = part.site.as_ref().map(|site| site.source.clone());
                    new.push(NewRange { run: run.id, part: part.number, source, number, first_chunk, extent });
                    first_chunk += chunks;
                }
                tx.save_plan(part, cuts).await?;
            }
            if cuts.iter().any(|(_, cuts)| cuts.found.is_some()) {
                let missing = tx.note_found(&run, cuts.iter().filter_map(|(_, cuts)| cuts.found.as_deref())).await?;
                run = tx.transition_one(run, Input::Fact(Fact::Missing(missing))).await?;
            }
            // A fleet's parts each go at their own pace.
            let is_alone = run.spec.fleet.is_none();
            let is_last = is_alone && cuts.iter().all(|(_, cuts)| cuts.is_last);
            let fact = Fact::Cut { ranges: new.len() as i64, chunks: first_chunk - run.chunks, is_last };
            let mut run = tx.transition_one(run, Input::Fact(fact)).await?;
            if is_alone && new.iter().any(|range| !range.extent.calls.is_empty()) {
                run = tx.transition_one(run, Input::Fact(Fact::Entered(Stage::Calls))).await?;
            }
            tx.add_ranges(&new).await?;
            tx.commit().await.map(|()| run)
        })
        .await
    }
}
