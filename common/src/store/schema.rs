//! The store's tables, as a list of steps that only ever grows.

use super::Store;
use crate::db::Session;
use crate::error::despite_contention;
use crate::{Error, Kind, Result, args};

/// Each step must fail as a duplicate when it is repeated, since MySQL commits DDL apart from the step's count.
const STEPS: [&str; 17] = [
    "CREATE TABLE @settings (name VARCHAR(190) NOT NULL PRIMARY KEY, amount BIGINT NOT NULL){options}",
    "CREATE TABLE @leader (id BIGINT NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL, node VARCHAR(190), \
     lease_until BIGINT NOT NULL){options}",
    "INSERT INTO @leader VALUES (1, 0, NULL, 0)",
    "CREATE TABLE @members (node VARCHAR(190) NOT NULL, kind VARCHAR(16) NOT NULL, info {text} NOT NULL, \
     started_at BIGINT NOT NULL, lease_until BIGINT NOT NULL, PRIMARY KEY (node, kind)){options}",
    "CREATE TABLE @jobs (name VARCHAR(190) NOT NULL PRIMARY KEY, definition {text} NOT NULL, anchor BIGINT NOT NULL, \
     next_at BIGINT, paused BIGINT NOT NULL, retired BIGINT NOT NULL, last_fired {text} NOT NULL, \
     last_success BIGINT, since_at BIGINT NOT NULL, paced_until BIGINT NOT NULL DEFAULT 0){options}",
    "CREATE INDEX @jobs_by_next ON @jobs (next_at)",
    "CREATE TABLE @runs (id {serial}, uuid VARCHAR(36) NOT NULL, job VARCHAR(190) NOT NULL, \
     origin VARCHAR(16) NOT NULL, one_key {text}, scheduled_at BIGINT NOT NULL, definition {text} NOT NULL, \
     state VARCHAR(16) NOT NULL, outcome VARCHAR(16), epoch BIGINT NOT NULL, opened BIGINT NOT NULL, \
     round_no BIGINT NOT NULL, revision BIGINT NOT NULL, since_at BIGINT NOT NULL, started_at BIGINT, \
     finished_at BIGINT, plan {text}, planned BIGINT NOT NULL, range_count BIGINT NOT NULL, \
     chunk_count BIGINT NOT NULL, chunk_limit BIGINT, row_count BIGINT NOT NULL, chunks_done BIGINT NOT NULL, \
     held {text}, problem {text}, error {text}, sealed BIGINT NOT NULL, slot BIGINT, skipped {text}, \
     notify_at BIGINT, notify_tries BIGINT NOT NULL DEFAULT 0){options}",
    "CREATE UNIQUE INDEX @runs_by_slot ON @runs (job, slot)",
    "CREATE INDEX @runs_by_state ON @runs (state, job)",
    "CREATE INDEX @runs_by_job ON @runs (job, id)",
    "CREATE INDEX @runs_by_finish ON @runs (finished_at)",
    "CREATE INDEX @runs_by_notify ON @runs (notify_at)",
    // `of_run` repeats `run_id`. A search by state names it instead, so that no planner can prefer the primary key,
    // and pass over all the ranges that are done.
    "CREATE TABLE @ranges (run_id BIGINT NOT NULL, range_no BIGINT NOT NULL, of_run BIGINT NOT NULL, \
     attempt BIGINT NOT NULL DEFAULT 0, \
     state VARCHAR(16) NOT NULL DEFAULT 'pending', failures BIGINT NOT NULL DEFAULT 0, \
     crashes BIGINT NOT NULL DEFAULT 0, node VARCHAR(190), due BIGINT NOT NULL DEFAULT 0, chunks BIGINT NOT NULL, \
     first_chunk BIGINT NOT NULL, slots BIGINT NOT NULL DEFAULT 0, row_count BIGINT NOT NULL DEFAULT 0, \
     error {text}, digest VARCHAR(64), extent {text} NOT NULL, PRIMARY KEY (run_id, range_no)){options}",
    "CREATE INDEX @ranges_by_state ON @ranges (state, of_run, range_no)",
    "CREATE TABLE @events (id {serial}, run_id BIGINT NOT NULL, happened_at BIGINT NOT NULL, \
     kind VARCHAR(16) NOT NULL, range_no BIGINT, attempt BIGINT, node VARCHAR(190), detail {text}){options}",
    "CREATE INDEX @events_by_run ON @events (run_id, id)",
    "INSERT INTO @settings VALUES ('apply', 0)",
];

impl Store {
    /// How many steps the store has had, if it exists.
    async fn step(&self) -> Result<Option<usize>> {
        let step = match self.query("SELECT step FROM @schema", args![]).await {
            Ok(mut rows) => rows.first_mut().map(|row| row.parse::<usize>()).transpose()?,
            Err(error) if error.kind == Kind::Missing => None,
            Err(error) => return Err(error),
        };
        if step.is_some_and(|step| step > STEPS.len()) {
            let message = format!("{} was written by a later release of Stride", self.db.address());
            return Err(Error::usage(message, "upgrade this program"));
        }
        Ok(step)
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.db.address().file().is_none_or(std::path::Path::exists) && self.step().await?.is_some())
    }

    /// Safe when many processes start together, and when one dies half way.
    pub async fn migrate(&self) -> Result<()> {
        let migrated = despite_contention(|| async {
            let Some(first) = self.step().await? else {
                self.once("CREATE TABLE @schema (id BIGINT NOT NULL PRIMARY KEY, step BIGINT NOT NULL){options}")
                    .await?;
                self.once("INSERT INTO @schema VALUES (1, 0)").await?;
                return Err(Kind::Contention.error("the store's tables are being made"));
            };
            for (step, sql) in (0..).zip(STEPS).skip(first) {
                self.once(sql).await?;
                self.execute("UPDATE @schema SET step = step + 1 WHERE step = ?", args![step as i64]).await?;
            }
            Ok(())
        });
        migrated.await.map_err(|error| match error.kind {
            Kind::Denied => {
                error.context("cannot make the store's tables").help("let the store's account create tables")
            }
            _ => error,
        })
    }

    async fn once(&self, sql: &str) -> Result<()> {
        let mut tx = self.begin(Session::OWN_BULK).await?;
        match tx.execute(sql, args![]).await {
            Ok(_) => tx.commit().await,
            Err(error) if error.kind == Kind::Duplicate => Ok(()),
            Err(error) => Err(error),
        }
    }
}
