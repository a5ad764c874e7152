//! How a piece takes its rows from a table that the application is using. It waits for no row while it holds others.

use crate::Piece;
use stride_base::keys::{Key, Span};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Db, Tx};
use stride_model::part::Part;
use stride_table::{Lock, Scope};

/// The code of a wait for one of the piece's own rows, which no smaller piece would be spared.
pub const HELD: &str = "held";
/// Where the application holds more of a piece's keys, the whole piece waits.
const MOST_DEFERRED: usize = 1_000;
/// After so many tries that each met another held row, the table is merely busy, and the piece queues like anyone.
const MOST_WAYS_GIVEN: u32 = 8;

pub(crate) struct Locking {
    pub lock: Lock,
    /// Whether the server, the table and the account allow `SKIP LOCKED`.
    pub can_probe: bool,
}

/// The part of a piece that the application leaves to it.
pub(crate) struct Way {
    pub scope: Scope,
    pub held: Vec<Key>,
    /// How many rows are locked, if they have been.
    pub locked: Option<u64>,
}

/// The most rows that the piece can hold, where its bounds tell.
pub(crate) fn width(piece: &Piece<'_>) -> Option<u64> {
    piece.part.layout()?.width(&piece.span)
}

fn held(key: &Key) -> Error {
    Kind::Locked.error(format!("the row of key {key} is locked")).with_code(HELD)
}

impl Locking {
    pub async fn new(db: &Db, part: &Part, scope: &Scope, lock: Lock) -> Result<Self> {
        // Row-level security would make rows look held for ever.
        let mut can_probe = db.engine() != Engine::Sqlite && part.layout().is_some_and(|layout| !layout.is_secured);
        if can_probe {
            let mut tx = db.begin(part.reading()).await?;
            let mut select = scope.unfiltered().select(&tx, "1", &Span::Whole)?;
            select.push(format!(" LIMIT 0{} SKIP LOCKED", lock.clause(&tx)));
            can_probe = match tx.run(select).await {
                Err(error) if error.is_transient() => return Err(error),
                tried => tried.is_ok(),
            };
            tx.rollback().await;
        }
        Ok(Self { lock, can_probe })
    }

    async fn wait_for(&self, tx: &mut Tx, scope: &Scope, piece: &Piece<'_>, key: &Key) -> Result<u64> {
        match scope.clone().only(Some([key.clone()].into())).lock(tx, &piece.span, self.lock).await {
            Err(error) if error.kind == Kind::Locked => Err(held(key)),
            locked => Ok(locked?.count),
        }
    }

    /// Locks the rows of a careful piece that are free. It leaves out the others if it `may_defer`, or else gives way.
    pub async fn make_way(&self, tx: &mut Tx, scope: Scope, piece: &Piece<'_>, may_defer: bool) -> Result<Way> {
        let (ways_given, last_held) = {
            let setbacks = piece.setbacks();
            (setbacks.ways_given, setbacks.held.clone())
        };
        // A restore's piece is not told to be careful for its archive's sake.
        let is_careful = piece.is_careful || (tx.engine() == Engine::MySql && !piece.is_trial);
        if !self.can_probe || !is_careful || piece.span.bounds().is_none() || ways_given >= MOST_WAYS_GIVEN {
            return Ok(Way { scope, held: Vec::new(), locked: None });
        }
        if let Some(key) = last_held {
            self.wait_for(tx, &scope, piece, &key).await?;
        }
        let mut probe = scope.probe(tx, &piece.span, self.lock, width(piece)).await?;
        if probe.locked == 0 && !probe.held.is_empty() {
            probe.locked = self.wait_for(tx, &scope, piece, &probe.held.remove(0)).await?;
        }
        match probe.held.first() {
            Some(key) if !may_defer || probe.held.len() > MOST_DEFERRED => {
                let mut setbacks = piece.setbacks();
                (setbacks.ways_given, setbacks.held) = (ways_given + 1, Some(key.clone()));
                Err(held(key))
            }
            _ => Ok(Way { scope: scope.after_probe(&probe.held), held: probe.held, locked: Some(probe.locked) }),
        }
    }
}
