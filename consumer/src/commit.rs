//! Commits a piece's effect together with its ledger entry, behind the gate. Nothing else commits an effect.

use crate::calls::Calls;
use crate::range::HeldRange;
use std::time::Duration;
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Session, Tx};
use stride_effect::{Applied, Manner, Pending, Piece};
use stride_ledger::{Advance, Entry, Ledger, Place, Settlement};

/// How long a piece that has not looked for held rows waits for one. The application waits as long for its others.
const BLIND_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Apply,
    /// It only moves the entry on.
    Pass,
    /// It drops a call that is kept, and leaves its work undone.
    GiveUpCall,
}

pub struct Commit<'a> {
    pub held: &'a HeldRange,
    pub manner: &'a Manner,
    pub ledger: &'a Ledger,
    pub place: &'a Place,
    /// The chunk's entry, as it was read.
    pub entry: &'a Entry,
    pub calls: &'a Calls<'a>,
    pub intent: Intent,
}

/// Asks for ever whom a session waits for, and keeps the last answer.
async fn watch_blocker(
    db: &Db,
    id: Option<i64>,
    every: Duration,
    blocker: &mut Option<String>,
) -> std::convert::Infallible {
    loop {
        let Some(id) = id else { return std::future::pending().await };
        tokio::time::sleep(every).await;
        match db.blocker(id).await {
            Ok(found) => *blocker = found.or(blocker.take()),
            Err(error) => *blocker = Some(format!("a session that the account may not see ({})", error.message)),
        }
    }
}

impl Commit<'_> {
    fn session(&self, piece: &Piece<'_>, pending: &dyn Pending) -> Session {
        let mut session = Session { tag: Some(self.held.tag()), ..self.manner.session };
        if pending.calls_inside() && piece.part.spec.work.code().is_some() {
            session.idle_timeout = piece.part.writing(true).idle_timeout;
        } else if !piece.is_careful && piece.span.bounds().is_some() {
            session.lock_timeout = session.lock_timeout.min(BLIND_WAIT);
        }
        session
    }

    /// A lock that is not granted is put down to its holder.
    async fn apply(&self, db: &Db, tx: &mut Tx, piece: &Piece<'_>, pending: &dyn Pending) -> Result<Applied> {
        let is_likely_to_wait = self.held.work.pace.has_met_lock() || piece.only.is_some();
        let (id, mut blocker) = (tx.server_id().filter(|_| is_likely_to_wait), None);
        let every = (piece.part.spec.tolerance.lock_timeout / 2).min(Duration::from_secs(1));
        let applied = tokio::select! {
            applied = pending.apply(piece, tx) => applied,
            never = watch_blocker(db, id, every, &mut blocker) => match never {},
        };
        applied.map_err(|error| match blocker.filter(|_| error.kind == Kind::Locked) {
            Some(blocker) => Error { message: format!("{}; the lock is held by {blocker}", error.message), ..error },
            None => error,
        })
    }

    async fn take(&self, tx: &mut Tx, entry: &Entry) -> Result<()> {
        self.place.take(tx, entry.version, self.calls.call_for().is_some()).await
    }

    async fn settle_calls(&self, tx: &mut Tx, advance: &Advance) -> Result<()> {
        if !self.manner.keeps_calls {
            return Ok(());
        }
        let repeated = self.calls.repeated_keys();
        let settlement = match self.intent {
            Intent::Apply => self.calls.settlement(advance, &repeated),
            Intent::Pass | Intent::GiveUpCall => {
                Settlement { earlier: self.calls.earlier(false), ..Settlement::default() }
            }
        };
        self.place.settle(tx, self.calls.lineage(), &settlement).await
    }

    /// Notes in the entry, for this round, that a step is about to commit where its entry cannot commit with it. Fails if
    /// an earlier attempt came so far.
    async fn announce_step(&self, session: Session) -> Result<Entry> {
        let note = Some(Key::from(i128::from(self.held.run.round)));
        if self.entry.last_key == note {
            let message =
                "outcome unknown: the step was interrupted as it committed, in another database than the ledger's";
            return Err(Kind::Permanent.error(message).help("see whether its work was done before you retry"));
        }
        let mut tx = self.ledger.db.begin(session).await?;
        self.take(&mut tx, self.entry).await?;
        let entry =
            self.place.record(&mut tx, self.entry, &Advance { last_key: note, ..Advance::default() }, 0).await?;
        tx.commit().await.map(|()| entry)
    }

    /// `advance` says what the piece's result makes of the entry. After a transient error, the outcome is unknown.
    pub async fn run(
        &self,
        piece: &Piece<'_>,
        pending: &dyn Pending,
        advance: impl FnOnce(Applied) -> Advance,
    ) -> Result<Entry> {
        let (session, ledger) = (self.session(piece, pending), &self.ledger.db);
        // Where the ledger is in another database, the effect commits first, and so at least once.
        let mut apart = None;
        if let Some(db) = self.manner.db.as_ref().filter(|db| self.intent == Intent::Apply && !db.is(ledger)) {
            let mut tx = db.begin(session).await?;
            apart = Some((self.apply(db, &mut tx, piece, pending).await?, tx));
        }
        let must_not_repeat = apart.is_some() && piece.part.is_step() && piece.part.spec.ledger_source.is_some();
        let announced = if must_not_repeat { Some(self.announce_step(session).await?) } else { None };
        let (mut tx, entry) = (ledger.begin(session).await?, announced.as_ref().unwrap_or(self.entry));
        let recorded = async {
            // A rival loses before any of its effect is sent. But a call is kept by a transaction of its own, which
            // needs the entry too.
            let takes_last = apart.is_none() && self.manner.keeps_calls && pending.calls_inside();
            if !takes_last {
                self.take(&mut tx, entry).await?;
            }
            let (applied, apart) = match apart {
                Some((applied, apart)) => (applied, Some(apart)),
                None => (self.apply(ledger, &mut tx, piece, pending).await?, None),
            };
            if takes_last {
                self.take(&mut tx, entry).await?;
            }
            let advance = advance(applied);
            self.settle_calls(&mut tx, &advance).await?;
            let entry = self.place.record(&mut tx, entry, &advance, piece.part.spec.tolerance.max_skipped).await?;
            if let Some(most) = piece.part.spec.max_rows() {
                self.place.count_rows(&mut tx, advance.more_rows, most).await?;
            }
            if let Some(apart) = apart {
                apart.commit().await?;
            }
            Ok(entry)
        };
        match recorded.await {
            Ok(entry) => {
                tx.commit().await?;
                if let Err(error) = pending.finish().await {
                    tracing::warn!(
                        job = self.held.run.name,
                        "{error}; this is done again before the run comes to rest"
                    );
                }
                Ok(entry)
            }
            Err(error) => {
                tx.rollback().await;
                Err(error)
            }
        }
    }
}
