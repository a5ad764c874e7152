//! One piece's call. If it may have an outside effect, it is kept beside the ledger, so that every repeat is the same.

use crate::Context;
use crate::range::HeldRange;
use crate::workshop::ReadyPart;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::sync::{Arc, OnceLock};
use stride_base::Result;
use stride_base::keys::{Bounds, Key, Span};
use stride_db::{Rows, Session};
use stride_effect::{Answer, Called, Caller, Piece, Request, Seen};
use stride_ledger::{Advance, KeptCall, Ledger, Place, Settlement};
use stride_model::part::Occasion;
use stride_model::range::EarlierCall;
use stride_model::run::{Cause, Origin};
use uuid::Uuid;

/// Where a piece stands.
pub struct CallSite<'a> {
    pub held: &'a HeldRange,
    pub ready: &'a ReadyPart,
    pub ledger: &'a Ledger,
    pub place: Place,
    /// Those of the chunk's entry.
    pub version: i64,
    pub is_kept: bool,
    /// What the entry says once the call is kept.
    pub call_for: i64,
    /// Its last key, if it leaves some of the chunk to a later piece.
    pub stops_at: Option<Key>,
    /// The skipped key that the piece is for.
    pub redone: Option<Key>,
    /// The call that the piece is only there to repeat.
    pub earlier: Option<EarlierCall>,
}

/// All of a call but its rows.
#[derive(Clone, Serialize, Deserialize)]
struct Head {
    context: Context,
    occasion: Occasion,
    /// None for the rows with a NULL key.
    bounds: Option<Bounds>,
    shard: Option<u32>,
    #[serde(default)]
    listed: Option<Arc<[Key]>>,
    stops_at: Option<Key>,
    redone: Option<Key>,
    left_out: Vec<Key>,
}

/// A call as the ledger holds it.
#[derive(Serialize, Deserialize)]
struct Body {
    head: Head,
    given: Option<Box<RawValue>>,
    witness: Option<Box<RawValue>>,
}

pub struct Calls<'a> {
    site: CallSite<'a>,
    kept: OnceLock<(Head, Seen)>,
    /// Given if the call was kept before this piece began.
    recalled: Option<KeptCall>,
}

impl<'a> Calls<'a> {
    pub async fn recall(site: CallSite<'a>) -> Result<Self> {
        let Place { gate, range, chunk } = &site.place;
        let own = site.is_kept.then_some(EarlierCall { gate: gate.id, range: *range, chunk: *chunk });
        let place = site.earlier.or(own).filter(|_| site.ready.task.manner().keeps_calls);
        let mut calls = Self { site, kept: OnceLock::new(), recalled: None };
        let Some(place) = place else { return Ok(calls) };
        let Some(mut call) = calls.site.ledger.kept_call(place).await? else {
            return if calls.repeats_earlier_run() { Ok(calls) } else { Err(stride_ledger::lost_race()) };
        };
        let Body { head, given, witness } = serde_json::from_slice(&std::mem::take(&mut call.body))?;
        let read =
            |rows: Option<Box<RawValue>>| rows.map(|rows| Rows::from_typed_array(&rows).map(Into::into)).transpose();
        call.stops_at.clone_from(&head.stops_at);
        // This run meets the earlier one's conflicts in its own chunks.
        let left_out = if calls.repeats_earlier_run() { Vec::new() } else { head.left_out.clone() };
        (calls.kept, calls.recalled) =
            ((head, Seen { given: read(given)?, witness: read(witness)?, left_out }).into(), Some(call));
        Ok(calls)
    }

    pub fn is_repeat(&self) -> bool {
        self.recalled.is_some()
    }

    pub fn repeats_earlier_run(&self) -> bool {
        self.site.earlier.is_some()
    }

    /// Whether the earlier run has settled its call itself, or the job no longer makes such calls.
    pub fn has_nothing_to_repeat(&self) -> bool {
        self.repeats_earlier_run() && !self.is_repeat()
    }

    /// Gives a piece the rows of the call that is repeated, if one is.
    pub fn direct(&self, piece: &mut Piece<'_>) {
        if let Some((head, _)) = self.kept.get().filter(|_| self.is_repeat()) {
            piece.span = head.bounds.clone().map_or(Span::Nulls, Span::Keys);
            (piece.shard, piece.listed) = (head.shard, head.listed.clone());
        }
    }

    pub fn row_count(&self) -> usize {
        self.kept.get().and_then(|(_, seen)| seen.given.as_ref()).map_or(0, |rows| rows.len())
    }

    /// Where this chunk's own call that is repeated leaves off, if that is short of the chunk's end.
    pub fn stops_at(&self) -> Option<&Key> {
        self.recalled.as_ref().filter(|_| !self.repeats_earlier_run())?.stops_at.as_ref()
    }

    /// What the chunk's entry now says of its call.
    pub fn call_for(&self) -> Option<i64> {
        (self.site.is_kept || (self.kept.get().is_some() && !self.repeats_earlier_run())).then_some(self.site.call_for)
    }

    pub fn lineage(&self) -> Uuid {
        self.site.ready.part.lineage(&self.site.held.workshop.node.config.namespace)
    }

    /// A person who starts a run after one that failed means it to do that run's work, and not to do it twice.
    /// A trigger's run is for another time.
    pub fn repeated_keys(&self) -> Vec<Key> {
        let part = &self.site.ready.part;
        match self.kept.get().filter(|_| self.repeats_earlier_run() && part.run.origin == Origin::Manual) {
            Some((head, seen)) if part.has_work_of(&head.occasion) => seen.keys(&part.key_names()),
            _ => Vec::new(),
        }
    }

    /// What a piece that was applied settles.
    pub fn settlement<'s>(&'s self, advance: &'s Advance, repeated: &'s [Key]) -> Settlement<'s> {
        let conflicts = advance.skipped.iter().filter(|skipped| skipped.cause == Cause::Conflict);
        let redone = self.kept.get().and_then(|(head, _)| head.redone.as_ref()).or(self.site.redone.as_ref());
        let (conflicts, resolved) = (
            conflicts.map(|skipped| &skipped.key).collect(),
            redone.filter(|_| self.site.ready.task.manner().keeps_calls),
        );
        Settlement { earlier: self.earlier(true), conflicts, resolved, repeated }
    }

    pub fn earlier(&self, is_done: bool) -> Option<(&KeptCall, bool)> {
        self.recalled.as_ref().filter(|_| self.repeats_earlier_run()).map(|call| (call, is_done))
    }

    fn context(&self, span: &Span, shard: Option<u32>) -> Context {
        let CallSite { held, ready, place: Place { range, chunk, .. }, version, .. } = &self.site;
        let mut context = Context::new(&ready.part, &held.workshop.node.id, shard, span);
        context.idempotency_key = format!("{}/{range}/{chunk}", held.run.uuid);
        // Each later piece of a chunk is another call.
        if *version > 0 {
            context.idempotency_key += &format!("/{version}");
        }
        context
    }
}

#[async_trait]
impl Caller for Calls<'_> {
    async fn call(&self, request: Request<'_>) -> Result<Answer> {
        let context = match self.kept.get() {
            Some((head, _)) => head.context.clone(),
            None => self.context(&request.piece.span, request.piece.shard),
        };
        self.site.held.call(request, context).await
    }

    fn kept(&self) -> Option<Seen> {
        self.kept.get().map(|(_, seen)| seen.clone())
    }

    fn earlier_occasion(&self) -> Option<&Occasion> {
        self.kept.get().filter(|_| self.repeats_earlier_run()).map(|(head, _)| &head.occasion)
    }

    async fn keep(&self, piece: &Piece<'_>, seen: &Seen) -> Result<()> {
        let CallSite { held, ledger, place, version, call_for, redone, stops_at, .. } = &self.site;
        let head = Head {
            context: self.context(&piece.span, piece.shard),
            occasion: piece.part.occasion(),
            bounds: piece.span.bounds().cloned(),
            shard: piece.shard,
            listed: piece.listed.clone(),
            stops_at: stops_at.clone(),
            redone: redone.clone(),
            left_out: seen.left_out.clone(),
        };
        let [given, witness] =
            [&seen.given, &seen.witness].map(|rows| rows.as_deref().map(Rows::to_typed_array).transpose());
        let body = serde_json::to_vec(&Body { head: head.clone(), given: given?, witness: witness? })?;
        let own = EarlierCall { gate: place.gate.id, range: place.range, chunk: place.chunk };
        let call = KeptCall { place: own, version: *version, call_for: *call_for, body, stops_at: None };
        ledger.keep_call(place, self.lineage(), &call, Session { tag: Some(held.tag()), ..Session::OWN_BULK }).await?;
        self.kept.get_or_init(|| (head, seen.clone()));
        Ok(())
    }

    async fn called(&self, keys: &mut (dyn Iterator<Item = Key> + Send)) -> Result<Vec<(Key, Called)>> {
        let CallSite { held, ready, ledger, place, redone, .. } = &self.site;
        // Until the earlier runs' calls are settled, which keys they leave is not known.
        if (redone.is_some() && held.run.has_consent) || self.repeats_earlier_run() {
            return Ok(Vec::new());
        }
        let load = || ledger.called_keys(self.lineage(), place.gate.id);
        let fresh = if held.extent.calls.is_empty() { None } else { Some(load().await?) };
        let called = match &fresh {
            Some(fresh) => fresh,
            None => ready.called.get_or_try_init(load).await?,
        };
        let why = |key: Key| match () {
            () if redone.is_none() && called.was_repeated(&key) => Some((key, Called::Repeated)),
            () => called.is_in_conflict(&key).then_some((key, Called::InConflict)),
        };
        Ok(if called.is_empty() { Vec::new() } else { keys.filter_map(why).collect() })
    }
}
