//! A range: what it covers, and how it is cut into chunks.

use crate::keys::{Bounds, Key, Span};
use crate::run::RunId;
use serde::{Deserialize, Serialize};

/// The range numbers of a run's steps. Its other ranges count from 0.
pub const BEFORE: i64 = -1;
pub const AFTER: i64 = -2;

/// A range at one attempt: the token that every claim, renewal and acknowledgement must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub run: RunId,
    pub range: i64,
    pub attempt: i64,
}

/// What a range covers. It is stored once, so a chunk's bounds are the same on every attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    pub bounds: Option<Bounds>,
    /// Ids in a chunk, where chunks are cut by arithmetic.
    pub step: Option<u64>,
    /// The last key of every chunk but the last, where they are cut by rows.
    pub cuts: Vec<Key>,
    /// Whether a chunk for the rows with a NULL key follows.
    pub nulls: bool,
    pub shard: Option<u32>,
}

impl Extent {
    pub fn chunks(&self) -> Vec<Span> {
        let mut chunks = Vec::new();
        if let Some(bounds) = &self.bounds {
            let mut rest = bounds.clone();
            for cut in self.grid().chain(self.cuts.iter().cloned()) {
                chunks.push(Span::Keys(rest.up_to(cut.clone())));
                rest = rest.after(cut);
            }
            chunks.push(Span::Keys(rest));
        }
        if self.nulls {
            chunks.push(Span::Nulls);
        }
        if chunks.is_empty() {
            chunks.push(Span::Whole);
        }
        chunks
    }

    fn grid(&self) -> impl Iterator<Item = Key> {
        self.step.zip(self.bounds.as_ref().and_then(Bounds::ids)).into_iter().flat_map(|(step, (first, last))| {
            (1..).map(move |n| first + n * i128::from(step.max(1)) - 1).take_while(move |cut| *cut < last).map(Key::from)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn chunks_tile_their_range(
            first in prop_oneof![Just(i128::from(i64::MIN)), Just(i128::from(u64::MAX) - 500), -600i128..600],
            width in 0i128..500,
            step in 1u64..600,
        ) {
            let bounds = Bounds::inclusive(first.into(), (first + width).into());
            let mut next = first;
            for chunk in (Extent { bounds: Some(bounds), step: Some(step), ..Extent::default() }).chunks() {
                let (from, to) = chunk.bounds().unwrap().ids().unwrap();
                prop_assert_eq!(from, next);
                prop_assert!(to >= from && to - from < i128::from(step));
                next = to + 1;
            }
            prop_assert_eq!(next, first + width + 1);
        }
    }
}
