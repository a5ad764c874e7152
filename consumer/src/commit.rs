//! Commits a piece's effect together with its ledger entry, behind the gate. Nothing else commits an effect.

use stride_base::Result;
use stride_db::{Db, Session};
use stride_effect::{Applied, Pending, Piece};
use stride_ledger::{Advance, Entry, Ledger, Place};

pub struct Commit<'a> {
    pub ledger: &'a Ledger,
    pub place: &'a Place,
    /// The chunk's entry, as it was read.
    pub entry: &'a Entry,
    /// The database of the effect, if it has one.
    pub db: Option<&'a Db>,
    pub session: Session,
}

impl Commit<'_> {
    /// `advance` says what the piece's result makes of the entry. After a transient error, the outcome is unknown.
    pub async fn run(
        &self,
        piece: &Piece<'_>,
        pending: &dyn Pending,
        advance: impl FnOnce(Applied) -> Advance,
    ) -> Result<Advance> {
        // Where the ledger is in another database, the effect commits first, and so at least once.
        let mut apart = None;
        if let Some(db) = self.db.filter(|db| !db.is(&self.ledger.db)) {
            let mut tx = db.begin(self.session).await?;
            apart = Some((pending.apply(piece, &mut tx).await?, tx));
        }
        let mut tx = self.ledger.db.begin(self.session).await?;
        let recorded = async {
            self.place.take(&mut tx, self.entry).await?;
            let (applied, apart) = match apart {
                Some((applied, apart)) => (applied, Some(apart)),
                None => (pending.apply(piece, &mut tx).await?, None),
            };
            let advance = advance(applied);
            self.place.record(&mut tx, self.entry, &advance, piece.part.spec.tolerance.max_skipped).await?;
            if let Some(apart) = apart {
                apart.commit().await?;
            }
            Ok(advance)
        };
        match recorded.await {
            Ok(advance) => tx.commit().await.map(|()| advance),
            Err(error) => {
                tx.rollback().await;
                Err(error)
            }
        }
    }
}
