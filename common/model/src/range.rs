//! A range: what it covers, how it is cut into chunks, and the states that it goes through.

use crate::job::Job;
use crate::run::RunId;
use serde::{Deserialize, Serialize};
use stride_base::keys::{Bounds, Key, Span};
use stride_base::time::Millis;
use stride_base::{Error, Kind};

/// The range numbers of a run's steps. Its other ranges count from 0.
pub const BEFORE: i64 = -1;
pub const AFTER: i64 = -2;

/// How long a consumer may hold a range without renewing it.
pub const LEASE: Millis = 10_000;
/// How long a message may take to be claimed.
pub const SENT_LEASE: Millis = 5_000;
const MAX_CRASHES: i64 = 3;
const LONGEST_BACK_OFF: Millis = 3_600_000;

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
            (1..)
                .map(move |n| first + n * i128::from(step.max(1)) - 1)
                .take_while(move |cut| *cut < last)
                .map(Key::from)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RangeState {
    Pending,
    Sent,
    Running,
    Done,
    Failed,
    /// Done as far as the run's chunk limit allows.
    Parked,
}

/// How an attempt at a range ended.
#[derive(Clone, Debug)]
pub enum Ending {
    Done,
    Parked,
    /// Handed back at no cost, with what it waits on if anything.
    Returned(Option<String>),
    Failed(Error),
}

#[derive(Clone, Debug)]
pub struct Range {
    pub ticket: Ticket,
    pub state: RangeState,
    pub failures: i64,
    pub crashes: i64,
    pub node: Option<String>,
    /// When its lease ends or, while it is pending, its back-off.
    pub due: Millis,
    pub chunks: i64,
    /// How many chunks of the run come before its first.
    pub first_chunk: i64,
    /// How many of its chunks may run at once.
    pub slots: i64,
    pub rows: i64,
    /// Its last failure, or what it waits on.
    pub error: Option<String>,
    /// The hash of the rows that its message carries.
    pub digest: Option<String>,
}

impl Range {
    pub fn is_out(&self) -> bool {
        matches!(self.state, RangeState::Sent | RangeState::Running)
    }

    /// Whether it may be what kills consumers, so that no other range must share its fate.
    pub fn runs_alone(&self) -> bool {
        self.crashes >= 2
    }

    /// Applies the end of an attempt, and names the event.
    pub fn end(&mut self, ending: &Ending, job: &Job, now: Millis) -> &'static str {
        let (state, wait, error, event) = match ending {
            Ending::Done => (RangeState::Done, 0, None, "done"),
            Ending::Parked => (RangeState::Parked, 0, None, "parked"),
            Ending::Returned(note) => (RangeState::Pending, note.as_ref().map_or(0, |_| 500), note.clone(), "returned"),
            Ending::Failed(error) => {
                self.failures += 1;
                let spent = error.kind == Kind::Permanent || self.failures > job.retries().into();
                let asked =
                    error.retry_after.map_or(0, |wait| wait.as_millis().min(LONGEST_BACK_OFF as u128) as Millis);
                let wait = (250 << self.failures.min(8)).max(asked);
                let (state, event) =
                    if spent { (RangeState::Failed, "failed") } else { (RangeState::Pending, "retrying") };
                (state, wait, Some(error.to_string()), event)
            }
        };
        (self.state, self.due, self.error) = (state, if wait > 0 { now + wait } else { 0 }, error);
        event
    }

    /// Applies the end of its lease, and names the event. A message that was lost costs nothing.
    pub fn expire(&mut self, job: &Job, count_crash: bool) -> &'static str {
        let (crashed, node) = (self.state == RangeState::Running, self.node.as_deref().unwrap_or("a consumer"));
        self.crashes += i64::from(crashed && count_crash);
        (self.state, self.error) = if !crashed {
            (RangeState::Pending, Some(format!("its message did not reach {node}, and is sent again")))
        } else if !job.failover() {
            (RangeState::Failed, Some(format!("{node} died or froze while it held the range, and `failover` is off")))
        } else if self.crashes > MAX_CRASHES {
            let why =
                format!("{} consumers died or froze while they held the range, the last being {node}", self.crashes);
            (RangeState::Failed, Some(why))
        } else {
            (RangeState::Pending, Some(format!("{node} died or froze while it held the range")))
        };
        self.due = 0;
        if crashed { "lost" } else { "unclaimed" }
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
