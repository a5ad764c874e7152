//! Ends a transaction, or takes back the part of it since a mark.

use super::{Health, Tx};
use crate::driver::Connection;
use crate::pool::{CONNECT_TIMEOUT, Lent};
use crate::{Db, Session};
use std::time::Duration;
use stride_base::{Engine, Kind, Result};
use tokio::time::Instant;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

impl Tx {
    /// Moves the connection to a transaction that has nothing more to send.
    fn abandon(&mut self) -> Self {
        Self { db: self.db.clone(), lent: self.lent.take(), deferred: Vec::new(), ..*self }
    }

    /// Rolls back, and begins anew.
    pub async fn restart(&mut self, session: Session) -> Result<()> {
        self.abandon().rollback().await;
        *self = self.db.begin(session).await?;
        Ok(())
    }

    /// Marks a point that `undo` returns to.
    pub async fn mark(&mut self, name: &'static str) -> Result<()> {
        self.script(&format!("SAVEPOINT stride_{name}")).await.map(drop)
    }

    /// Drops a mark, so that thousands do not nest.
    pub async fn release(&mut self, name: &'static str) -> Result<()> {
        self.script(&format!("RELEASE SAVEPOINT stride_{name}")).await.map(drop)
    }

    /// Takes back all since the mark, a failed statement included. If the server has dropped the whole
    /// transaction, the mark is gone too, and this fails.
    pub async fn undo(&mut self, name: &'static str) -> Result<()> {
        if self.health == Health::Failed {
            self.health = Health::Sound;
        }
        self.script(&format!("ROLLBACK TO SAVEPOINT stride_{name}")).await.map(drop)
    }

    pub(crate) async fn end_session(&mut self, id: i64) -> Result<()> {
        let kill = if self.engine() == Engine::Postgres { "SELECT pg_terminate_backend" } else { "KILL CONNECTION " };
        let ended = self.script(&format!("{kill}({id})")).await;
        match ended {
            // It has ended by itself.
            Err(error) if error.kind == Kind::Missing => {
                self.health = Health::Sound;
                Ok(())
            }
            ended => ended.map(drop),
        }
    }

    async fn finish(&mut self, commit: bool) -> Result<()> {
        let mut ended = Ok(());
        if self.health != Health::Unbegun {
            self.deadline = Instant::now() + if commit { COMMIT_TIMEOUT } else { CONNECT_TIMEOUT };
            let end = self.connection()?.end(&self.session, self.id, if commit { "COMMIT" } else { "ROLLBACK" });
            ended = self.send(&[&end]).await.map(drop);
        }
        let is_reusable = ended.is_ok() && self.is_reusable && self.connection().is_ok_and(Connection::is_reusable);
        self.lent.take().filter(|_| !is_reusable).map(Lent::detach);
        ended
    }

    /// After a transient error, the outcome is unknown.
    pub async fn commit(mut self) -> Result<()> {
        // COMMIT travels with no change that has yet to be judged, nor with a BEGIN, which may be sent twice.
        if self.deferred.iter().any(|change| change.unless_one.is_some() || self.health == Health::Unbegun) {
            self.flush().await?;
        }
        self.finish(true).await.map_err(|error| match error.kind {
            Kind::Timeout => Kind::Unreachable.error(format!("{} did not answer COMMIT", self.db.address())),
            _ => error,
        })
    }

    /// Never fails: a connection that cannot roll back is closed, which has the same effect.
    pub async fn rollback(mut self) {
        self.deferred.clear();
        if self.health == Health::Failed {
            self.health = Health::Sound;
        }
        if self.health != Health::Busy {
            self.finish(false).await.ok();
            return;
        }
        // Closing the connection would leave its statement running.
        let connection = self.lent.take().map(Lent::detach);
        if let Some(id) = self.server_id
            && let Ok(db) = Db::new(self.db.address().clone(), 1)
            && let Ok(mut other) = db.begin(Session::OWN_READ).await
        {
            other.end_session(id).await.ok();
            other.finish(false).await.ok();
        }
        drop(connection);
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        /// Closes the connection unless the rollback gets to run.
        struct Abandoned(Option<Tx>);
        impl Drop for Abandoned {
            fn drop(&mut self) {
                self.0.as_mut().and_then(|tx| tx.lent.take()).map(Lent::detach);
            }
        }
        if self.lent.is_none() || self.health == Health::Unbegun {
            return;
        }
        let mut abandoned = Abandoned(Some(self.abandon()));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if let Some(tx) = abandoned.0.take() {
                    tx.rollback().await;
                }
            });
        }
    }
}
