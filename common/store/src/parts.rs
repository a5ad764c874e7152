//! A run's parts, each with its plan, and the ranges that are cut from them.

use crate::Store;
use crate::ranges::NewRange;
use crate::tx::StoreTx;
use std::sync::Arc;
use stride_base::back_off::despite_contention;
use stride_base::{Kind, Result};
use stride_db::{Value, args};
use stride_model::facts::Facts;
use stride_model::lifecycle::{Fact, Input};
use stride_model::part::{Part, Plan};
use stride_model::range::Extent;
use stride_model::run::{Run, RunId, Stage};

/// The next ranges of a part, and its plan with the cursor past them.
pub struct Cuts {
    pub plan: Plan,
    pub extents: Vec<Extent>,
    pub is_last: bool,
}

impl StoreTx<'_> {
    async fn plan(&mut self, part: &Part) -> Result<Option<Plan>> {
        let sql = "SELECT plan FROM @parts WHERE run_id = ? AND part_no = ?";
        self.query(sql, args![part.run.id, part.number]).await?.pop().map_or(Ok(None), |mut row| row.json())
    }

    pub(crate) async fn amend_plans(&mut self, run: RunId, piece_rows: Option<u64>) -> Result<()> {
        for mut row in self.query("SELECT part_no, planned, plan FROM @parts WHERE run_id = ?", args![run]).await? {
            let (number, is_cut, mut plan) = (row.int()?, row.flag()?, row.json::<Plan>()?);
            plan.amend(is_cut, piece_rows);
            let sql = "UPDATE @parts SET plan = ?, planned = 0 WHERE run_id = ? AND part_no = ?";
            self.defer(sql, args![Value::json(&plan)?, run, number]).await?;
        }
        Ok(())
    }

    async fn save_plan(&mut self, part: &Part, cuts: &Cuts) -> Result<()> {
        let values = args![Value::json(&cuts.plan)?, i64::from(cuts.is_last), part.run.id, part.number];
        match part.plan {
            None => self.insert("@parts (plan, planned, run_id, part_no)", &[values]).await,
            Some(_) => {
                self.defer("UPDATE @parts SET plan = ?, planned = ? WHERE run_id = ? AND part_no = ?", values).await
            }
        }
    }
}

impl Store {
    /// A part, with its plan as far as that has come.
    pub async fn part(&self, run: Arc<Run>, number: i64) -> Result<Part> {
        let mut part = Part::of(run, number);
        if part.spec.rows.is_some() {
            part.plan = self.read_one().await?.plan(&part).await?;
        }
        Ok(part)
    }

    /// Replaces the facts in a part's plan, unless its run has moved on or has been opened since it was read.
    pub async fn renew_facts(&self, part: &Part, facts: Facts) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let is_unopened = tx.lock_unmoved(&part.run).await?.opened == part.run.opened;
            if let Some(plan) = tx.plan(part).await?.filter(|_| is_unopened) {
                let plan = Value::json(&Plan { facts: Some(facts.clone()), ..plan })?;
                let sql = "UPDATE @parts SET plan = ? WHERE run_id = ? AND part_no = ?";
                tx.defer(sql, args![plan, part.run.id, part.number]).await?;
            }
            tx.commit().await
        })
        .await
    }

    /// Adds ranges together with the plan's cursor, unless another leader has moved that since the part was read.
    pub async fn append(&self, part: &Part, cuts: &Cuts) -> Result<Run> {
        despite_contention(|| async {
            let mut tx = self.write_step().await?;
            let run = tx.lock_unmoved(&part.run).await?;
            if run.is_planned || tx.plan(part).await? != part.plan {
                return Err(Kind::Stopped.error("another leader is planning the run"));
            }
            let (mut new, mut first_chunk) = (Vec::new(), run.chunks);
            for (number, extent) in (run.ranges..).zip(&cuts.extents) {
                new.push(NewRange { run: run.id, part: part.number, number, first_chunk, extent: extent.clone() });
                first_chunk += extent.chunks().len() as i64;
            }
            tx.save_plan(part, cuts).await?;
            let fact = Fact::Cut { ranges: new.len() as i64, chunks: first_chunk - run.chunks, is_last: cuts.is_last };
            let mut run = tx.transition(&[(run, Input::Fact(fact))]).await?.swap_remove(0).run;
            if cuts.extents.iter().any(|extent| !extent.calls.is_empty()) {
                run = tx.transition(&[(run, Input::Fact(Fact::Entered(Stage::Calls)))]).await?.swap_remove(0).run;
            }
            tx.add_ranges(&new).await?;
            tx.commit().await.map(|()| run)
        })
        .await
    }
}
