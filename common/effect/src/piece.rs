//! What passes between a consumer and an effect. A piece is one transaction's worth of a chunk; an effect never commits.

use async_trait::async_trait;
use std::sync::Arc;
use stride_base::keys::{Key, Span};
use stride_base::{Error, Result};
use stride_db::{Db, Returned, Rows, Session, Tx};
use stride_model::part::Part;
use stride_model::spec::Code;
use stride_table::Scope;

pub struct Piece<'a> {
    pub part: &'a Part,
    pub span: Span,
    pub shard: Option<u32>,
    pub idempotency_key: String,
    /// The rows that came with the range.
    pub pushed: Option<Arc<Rows>>,
    /// None in a trial, which does nothing that a rollback cannot take back.
    pub caller: Option<&'a dyn Caller>,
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
}

/// An effect, made ready for one part: its SQL parsed and typed, and its tables looked up.
#[async_trait]
pub trait Task: Send + Sync {
    fn manner(&self) -> &Manner;

    /// Does what needs no open transaction, such as a read and a call.
    async fn begin<'t>(&'t self, piece: &Piece<'_>) -> Result<Box<dyn Pending + 't>>;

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

    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied>;
}

/// What a piece did, for the ledger.
#[derive(Default)]
pub struct Applied {
    pub rows: i64,
    pub skipped: Vec<(Key, String)>,
    /// Whether the job's code has more to do.
    pub again: bool,
}

/// Runs users' code.
#[async_trait]
pub trait Caller: Sync {
    async fn call(&self, request: Request<'_>) -> Result<Answer>;
}

pub struct Request<'a> {
    pub piece: &'a Piece<'a>,
    pub code: &'a Code,
    pub idempotency_key: &'a str,
    pub rows: Option<&'a Rows>,
    /// Whether the rows that come back are written. If not, only those with `_error` are looked at.
    pub writes: bool,
}

pub struct Answer {
    pub returned: Returned,
    pub skipped: Vec<(Key, String)>,
    pub again: bool,
}
