//! The parts and the ranges that a run would have.

use super::{Draft, grouped};
use crate::listing::side_by_side;
use stride_base::{Error, Result};
use stride_effect::outline::{self as family, Outlined};
use stride_model::part::Part;
use stride_model::range::{Extent, KeyList};
use stride_process::Node;

/// A part, with the plan and the ranges that a run would give it.
pub struct Cut {
    pub part: Part,
    pub extents: Vec<Extent>,
}

impl Cut {
    pub fn chunks(&self) -> i64 {
        self.extents.iter().map(|extent| extent.chunks().len() as i64).sum()
    }
}

/// A part's listed keys, each once. Every shard has the same lists.
pub(crate) fn key_lists(extents: &[Extent]) -> Vec<KeyList> {
    let first_shard = extents.iter().filter(|extent| extent.shard.unwrap_or(0) == 0);
    first_shard.flat_map(|extent| extent.lists.iter().cloned()).collect()
}

/// The tables that a part takes rows of. `extents` are its own, if it has been cut.
pub async fn outline(node: &Node, part: &Part, extents: &[Extent]) -> Result<Vec<Outlined>> {
    let lists = key_lists(extents);
    family::of(&node.sources, part, part.run.key_count.map(|_| &lists[..])).await
}

impl Draft<'_> {
    async fn cut(&self, part: &Part) -> Result<Cut> {
        if part.spec.rows.is_none() {
            return Ok(Cut { part: part.clone(), extents: Extent::of_shards(part.spec.shard_count()) });
        }
        let (mut cutter, mut extents) = (self.cutter(part).await?, Vec::new());
        loop {
            let cuts = cutter.next_cuts().await?;
            extents.extend(cuts.extents);
            if cuts.is_last {
                return Ok(Cut { part: Part { plan: Some(cuts.plan), ..part.clone() }, extents });
            }
        }
    }

    /// The parts that can be cut, and what is wrong with the others. It fails if there are only others.
    pub async fn cut_all(&self) -> Result<(Vec<Cut>, Vec<Error>)> {
        let ((parts, unreached), mut cuts, mut faults) = (self.parts().await?, Vec::new(), Vec::new());
        for (part, cut) in side_by_side(&parts, |part| self.cut(part)).await {
            match cut {
                Ok(cut) => cuts.push(cut),
                Err(fault) => faults.push((part, fault)),
            }
        }
        let mut faults = [unreached, grouped(faults, parts.len())].concat();
        if cuts.is_empty() && !faults.is_empty() { Err(faults.swap_remove(0)) } else { Ok((cuts, faults)) }
    }
}
