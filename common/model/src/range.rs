//! A range: what it covers, how it is cut into chunks, and the states that it goes through.

use crate::run::RunId;
use crate::spec::Tolerance;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use stride_base::keys::{Bounds, Key, Span};
use stride_base::time::Millis;
use stride_base::{Error, Kind, back_off};
use uuid::Uuid;

/// The range numbers of a run's steps. Its other ranges count from 0.
pub const BEFORE: i64 = -1;
pub const AFTER: i64 = -2;

/// How long a consumer may hold a range without renewing it.
pub const LEASE: Millis = 10_000;
/// How long a message may take to be claimed.
pub const SENT_LEASE: Millis = 5_000;
const MAX_CRASHES: i64 = 3;
pub(crate) const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(64);
const LONGEST_FREE_BACK_OFF: Duration = Duration::from_secs(4);
/// So many free attempts in a row that get nowhere are traced. Further ones would only fill the store.
const IDLE_TRIES_TRACED: i64 = 5;
/// Whatever `retry_delay` or a service asks for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

/// A range at one attempt: the token that every claim, renewal and acknowledgement must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub run: RunId,
    pub range: i64,
    pub attempt: i64,
}

/// The place in a ledger of a call that an earlier run made, and never settled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierCall {
    pub gate: Uuid,
    pub range: i64,
    pub chunk: i64,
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
    /// In place of keys, a chunk for each of these. The call itself says which rows it is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<EarlierCall>,
    /// In place of bounds, a chunk for each of these. Their spans may overlap, but no row is in two.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lists: Vec<KeyList>,
}

/// Keys of the table as it spells them, in its own order. There is at least one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyList(pub std::sync::Arc<[Key]>);

impl KeyList {
    pub fn span(&self) -> Span {
        let ends = self.0.first().zip(self.0.last());
        ends.map_or(Span::Nulls, |(first, last)| Span::Keys(Bounds::inclusive(first.clone(), last.clone())))
    }
}

impl Extent {
    /// The ranges of a job with no table.
    pub fn of_shards(count: Option<u32>) -> Vec<Self> {
        (0..count.unwrap_or(1)).map(|item| Self { shard: count.and(Some(item)), ..Self::default() }).collect()
    }

    pub fn chunks(&self) -> Vec<Span> {
        let mut chunks = vec![Span::Nulls; self.calls.len()];
        chunks.extend(self.lists.iter().map(KeyList::span));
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

    /// The only keys that a chunk holds, if it is of listed keys.
    pub fn listed(&self, chunk: i64) -> Option<std::sync::Arc<[Key]>> {
        Some(self.lists.get(usize::try_from(chunk).ok()?)?.0.clone())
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

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema, strum::Display, strum::EnumString,
)]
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

/// The error of a range that was interrupted, and that `failover` does not let anyone do again.
pub fn outcome_unknown(cause: &str) -> String {
    format!("outcome unknown: {cause}, and `failover` is off; see whether its work was done before you retry")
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
    /// The number of its part. A step is a part of its own.
    pub part: i64,
    /// That of its part, in a fleet.
    pub source: Option<String>,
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
    /// How many of its chunks are done, while it is not.
    pub chunks_done: i64,
    /// The free attempts that have got nowhere, since the last that did.
    pub idle_tries: i64,
    /// When its first piece began, if it is among its run's first and that was well after the run's start.
    pub began_at: Option<Millis>,
    /// Its last failure, or what it waits on.
    pub error: Option<String>,
    /// The hash of the rows that are pushed with it. It is empty until they have been read.
    pub digest: Option<String>,
    /// Whether its only call goes on at a service, where any consumer can ask for its end.
    pub is_polled: bool,
}

impl Range {
    pub fn is_out(&self) -> bool {
        matches!(self.state, RangeState::Sent | RangeState::Running)
    }

    /// Whether it may be what kills consumers, so that no other range must share its fate.
    pub fn runs_alone(&self) -> bool {
        self.crashes >= 2
    }

    pub fn is_traced(&self) -> bool {
        self.idle_tries <= IDLE_TRIES_TRACED || matches!(self.state, RangeState::Done | RangeState::Failed)
    }

    /// Whether its start is its run's.
    pub fn is_first(&self) -> bool {
        self.ticket.range == BEFORE || self.ticket.range == 0
    }

    fn set(&mut self, state: RangeState, due: Millis, error: Option<String>) {
        (self.state, self.due, self.error) = (state, due, error);
    }

    /// Applies the end of an attempt, and names the event.
    pub fn end(&mut self, ending: &Ending, tolerance: &Tolerance, now: Millis) -> &'static str {
        match ending {
            Ending::Done => {
                (self.chunks_done, self.idle_tries) = (0, 0);
                self.set(RangeState::Done, 0, None);
            }
            Ending::Parked => self.set(RangeState::Parked, 0, None),
            Ending::Returned(None) => self.set(RangeState::Pending, 0, None),
            Ending::Returned(why) => {
                let wait = back_off::after(self.idle_tries, FIRST_BACK_OFF, LONGEST_FREE_BACK_OFF);
                self.idle_tries += 1;
                self.set(RangeState::Pending, now + wait.as_millis() as Millis, why.clone());
            }
            Ending::Failed(error) => self.fail(error, tolerance, now),
        }
        match (ending, self.state) {
            (Ending::Done, _) => "done",
            (Ending::Parked, _) => "parked",
            (Ending::Returned(_), _) => "returned",
            (Ending::Failed(_), RangeState::Failed) => "failed",
            (Ending::Failed(_), _) => "retrying",
        }
    }

    fn fail(&mut self, error: &Error, tolerance: &Tolerance, now: Millis) {
        let (first, asked) = (tolerance.retry_delay, error.retry_after.unwrap_or_default());
        let wait = back_off::after(self.failures, first, LONGEST_BACK_OFF.max(8 * first)).max(asked).min(LONGEST_WAIT);
        (self.failures, self.idle_tries) = (self.failures + 1, 0);
        let is_spent = error.kind == Kind::Permanent || self.failures > tolerance.retries.into();
        let state = if is_spent { RangeState::Failed } else { RangeState::Pending };
        self.set(state, now + wait.as_millis() as Millis, Some(error.to_string()));
    }

    /// Applies the end of its lease, and names the event. A message that was lost costs nothing.
    pub fn expire(&mut self, tolerance: &Tolerance, counts_as_crash: bool) -> &'static str {
        let node = self.node.clone().unwrap_or_else(|| "a consumer".into());
        if self.state != RangeState::Running {
            self.idle_tries += 1;
            self.set(RangeState::Pending, 0, Some(format!("its message did not reach {node}, and is sent again")));
            return "unclaimed";
        }
        self.crashes += i64::from(counts_as_crash && !self.is_polled);
        let (state, why) = if !tolerance.failover && !self.is_polled {
            (RangeState::Failed, outcome_unknown(&format!("{node} died or froze while it held the range")))
        } else if self.crashes > MAX_CRASHES {
            let count = self.crashes;
            (
                RangeState::Failed,
                format!("{count} consumers died or froze while they held the range, the last being {node}"),
            )
        } else {
            (RangeState::Pending, format!("{node} died or froze while it held the range"))
        };
        self.set(state, 0, Some(why));
        "lost"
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
