//! What passes between a consumer and an effect. A piece is one transaction's worth of a chunk; an effect never commits.

use async_trait::async_trait;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stride_base::keys::{Key, Span};
use stride_base::{Error, Result};
use stride_db::{Db, Returned, Rows, Session, Tx};
use stride_model::part::{Occasion, Part};
use stride_model::spec::Code;
use stride_table::Scope;

pub struct Piece<'a> {
    pub part: &'a Part,
    pub span: Span,
    pub shard: Option<u32>,
    /// Where given, the only keys of the span that it takes.
    pub only: Option<Arc<[Key]>>,
    /// The same, for all of a chunk of listed keys.
    pub listed: Option<Arc<[Key]>>,
    /// Its chunk's place among all the run's.
    pub ordinal: i64,
    /// A key that an earlier piece left out by its rows. Rows that spell an equal key in another way are done already.
    pub spelt: Option<Key>,
    /// The rows that came with the range.
    pub pushed: Option<Arc<Rows>>,
    /// Whether it may leave keys for a later piece.
    pub may_defer: bool,
    /// Whether it must see which rows the application holds before it waits for any.
    pub is_careful: bool,
    /// Whether nothing has yet shown that the job's SQL stays in its piece.
    pub is_proof: bool,
    pub setbacks: Arc<Mutex<Setbacks>>,
    /// Whether it is rolled back, and so must do nothing that a rollback cannot take back.
    pub is_trial: bool,
    /// None in a trial that calls no code.
    pub caller: Option<&'a dyn Caller>,
}

/// What the failed tries at a piece leave for the next.
#[derive(Default)]
pub struct Setbacks {
    /// How often a statement has changed more rows than the piece seemed to hold.
    pub excesses: u32,
    /// How often it has given way to the application, and the key that it last did so for.
    pub ways_given: u32,
    pub held: Option<Key>,
    /// Whether its rows changed during a call, which must be made again under lock.
    pub must_lock: bool,
}

impl<'a> Piece<'a> {
    pub fn new(part: &'a Part, span: Span, shard: Option<u32>) -> Self {
        let (only, listed, spelt, pushed, setbacks, caller) = Default::default();
        Self {
            part,
            span,
            shard,
            only,
            listed,
            ordinal: 0,
            is_trial: false,
            spelt,
            pushed,
            may_defer: false,
            is_careful: false,
            is_proof: false,
            setbacks,
            caller,
        }
    }

    pub fn setbacks(&self) -> MutexGuard<'_, Setbacks> {
        self.setbacks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An earlier run's call has the rows of that run's window, date and parameters.
    pub(crate) fn narrowed(&self, scope: &Scope) -> Scope {
        let scope = scope.for_shard(self.part, self.shard).only(self.only.clone()).listed(self.listed.clone());
        match self.caller.and_then(Caller::earlier_occasion) {
            Some(occasion) => scope.with_params(self.part.params_on(occasion, self.shard)),
            None => scope,
        }
    }
}

/// What a consumer must know of a task to run its pieces.
pub struct Manner {
    /// The job's source, if this consumer uses it.
    pub source: Option<(Db, Scope)>,
    /// The database whose transaction holds the effect, if any does.
    pub db: Option<Db>,
    /// The settings of that transaction, but for its tag.
    pub session: Session,
    /// Whether a chunk may be done in smaller pieces.
    pub can_be_cut: bool,
    /// Whether a piece tells how many rows it did.
    pub counts_rows: bool,
    /// Whether a piece of one key must go first.
    pub needs_proof: bool,
    /// Whether its calls are kept until they are settled.
    pub keeps_calls: bool,
}

/// An effect, made ready for one part: its SQL parsed and typed, and its tables looked up.
#[async_trait]
pub trait Task: Send + Sync {
    fn manner(&self) -> &Manner;

    /// Does what needs no open transaction, such as a read and a call.
    async fn begin<'t>(&'t self, piece: &Piece<'_>) -> Result<Box<dyn Pending + 't>>;

    /// Whether the job would now give its code other rows than those of the call that is kept.
    async fn would_call_otherwise(&self, _: &Piece<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Takes the piece's values out of an error that is about to be shown.
    async fn conceal(&self, _: &Piece<'_>, error: Error) -> Error {
        error
    }
}

/// A piece that has begun. It is kept while its commit is tried again, so that nothing is called twice.
#[async_trait]
pub trait Pending: Send + Sync {
    /// Whether code has been called for it, whose answer would be lost with it.
    fn has_called(&self) -> bool {
        false
    }

    /// Whether code will work while its transaction is open.
    fn calls_inside(&self) -> bool {
        false
    }

    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied>;

    /// Called once it has committed. What this leaves undone, the effect's `settle` must do.
    async fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// What a piece did, for the ledger.
#[derive(Default)]
pub struct Applied {
    pub rows: i64,
    pub written: i64,
    /// The rows that it has moved, by their table.
    pub tables: Vec<(String, u64)>,
    pub skipped: Vec<(Key, String)>,
    pub conflicts: Vec<(Key, String)>,
    /// Keys for a later piece, as the application was using their rows.
    pub deferred: Vec<Key>,
    /// Whether the job's code has more to do.
    pub again: bool,
    /// In a trial, the rows that went to `write`.
    pub returned: Option<Rows>,
}

/// What a piece has read, ahead of a call.
#[derive(Clone, Default)]
pub struct Seen {
    /// What `read` gave.
    pub given: Option<Arc<Rows>>,
    /// Columns of the job's table, where the given rows cannot show whether theirs have changed.
    pub witness: Option<Arc<Rows>>,
    /// Keys that were left out, as they are in conflict.
    pub left_out: Vec<Key>,
}

/// Why a key is to be left out of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Called {
    InConflict,
    /// This run has repeated an earlier one's call for it.
    Repeated,
}

/// Runs users' code.
#[async_trait]
pub trait Caller: Sync {
    async fn call(&self, request: Request<'_>) -> Result<Answer>;

    /// The rows of the piece's call, if it has been kept.
    fn kept(&self) -> Option<Seen>;

    /// Given if the piece repeats an earlier run's call.
    fn earlier_occasion(&self) -> Option<&Occasion>;

    /// Makes the rows durable, so that every repeat of the call has the same.
    async fn keep(&self, piece: &Piece<'_>, seen: &Seen) -> Result<()>;

    /// Those of the keys that must be left out.
    async fn called(&self, keys: &mut (dyn Iterator<Item = Key> + Send)) -> Result<Vec<(Key, Called)>>;
}

pub struct Request<'a> {
    pub piece: &'a Piece<'a>,
    pub code: &'a Code,
    pub rows: Option<&'a Arc<Rows>>,
    /// Whether the rows that come back are written. If not, only those with `_error` are looked at.
    pub writes: bool,
}

pub struct Answer {
    pub returned: Returned,
    pub skipped: Vec<(Key, String)>,
    pub again: bool,
}
