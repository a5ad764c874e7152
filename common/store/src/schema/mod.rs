//! Brings the store's tables up to date.

mod format_1;
mod steps;

use crate::Store;
use std::time::Duration;
use steps::{STEPS, Step};
use stride_base::back_off::despite_contention;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Session, args};

const CONVERSION: Session = Session { timeout: Duration::from_secs(3_600), ..Session::OWN_BULK };

impl Store {
    /// How many steps the store has had, if it exists.
    async fn steps_done(&self) -> Result<Option<usize>> {
        let done = match self.query("SELECT step FROM @schema", args![]).await {
            Ok(mut rows) => rows.first_mut().map(|row| row.parse::<usize>()).transpose()?,
            Err(error) if error.kind == Kind::Missing => None,
            Err(error) => return Err(error),
        };
        if done.is_some_and(|done| done > STEPS.len()) {
            let message = format!("{} was written by a later release of Stride", self.db.address());
            return Err(Error::usage(message, "upgrade this program"));
        }
        Ok(done)
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.db.address().file().is_none_or(std::path::Path::exists) && self.steps_done().await?.is_some())
    }

    /// Whether it exists, and needs no migration.
    pub async fn is_current(&self) -> Result<bool> {
        Ok(self.exists().await? && self.steps_done().await? == Some(STEPS.len()))
    }

    async fn take_step(&self, number: usize, step: &Step) -> Result<()> {
        match step {
            Step::Add(sql) => self.db.define(&self.spell(sql), Kind::Duplicate).await?,
            Step::Remove(sql) => self.db.define(&self.spell(sql), Kind::Missing).await?,
            Step::RemoveIndex(index, table) => {
                let sql = match self.db.engine() {
                    Engine::MySql => format!("DROP INDEX {index} ON {table}"),
                    _ => format!("DROP INDEX IF EXISTS {index}"),
                };
                self.db.define(&self.spell(&sql), Kind::Missing).await?;
            }
            Step::ConvertFormat1 => {}
        }
        let mut tx = self.begin(CONVERSION).await?;
        let is_first =
            tx.execute("UPDATE @schema SET step = step + 1 WHERE step = ?", args![number as i64]).await? == 1;
        if is_first && matches!(step, Step::ConvertFormat1) {
            format_1::convert(&mut tx).await?;
        }
        tx.commit().await
    }

    /// Safe when many processes start together, and when one dies half way.
    pub async fn migrate(&self) -> Result<()> {
        let migrated = despite_contention(|| async {
            let done = self.steps_done().await?;
            if done.is_none() {
                let table = "CREATE TABLE @schema (id BIGINT NOT NULL PRIMARY KEY, step BIGINT NOT NULL){options}";
                for sql in [table, "INSERT INTO @schema VALUES (1, 0)"] {
                    self.db.define(&self.spell(sql), Kind::Duplicate).await?;
                }
            }
            // It is read anew each time, so that a slow process does not make again what a later step has removed.
            let mut next = done.unwrap_or(0);
            while let Some(step) = STEPS.get(next) {
                self.take_step(next, step).await?;
                next = self.steps_done().await?.unwrap_or(0).max(next + 1);
            }
            Ok(())
        });
        migrated.await.map_err(|error| match error.kind {
            Kind::Denied => {
                error.context("cannot make the store's tables").help("let the store's account create and alter tables")
            }
            _ => error,
        })
    }
}
