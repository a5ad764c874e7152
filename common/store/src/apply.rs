//! Storing what a file says: its jobs, and its sources' limits.

use crate::tx::StoreTx;
use crate::{Store, StoredJob, Topic, jobs};
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_db::{BATCH, args};
use stride_model::lifecycle::Command;
use stride_model::spec::Spec;

const SOURCE_LIMIT: &str = "max_chunks:";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Unchanged,
    /// It differs, but has `overwrite = false`.
    Kept,
    Retired,
}

impl Change {
    fn of(stored: Option<&StoredJob>, spec: &Spec) -> Self {
        match stored.filter(|stored| !stored.is_retired) {
            None => Self::Added,
            Some(stored) if *stored.spec == *spec => Self::Unchanged,
            Some(_) if !spec.overwrites => Self::Kept,
            Some(_) => Self::Changed,
        }
    }
}

impl StoreTx<'_> {
    async fn redefine(&mut self, stored: &mut StoredJob, spec: &Arc<Spec>) -> Result<()> {
        let old = std::mem::replace(&mut stored.spec, spec.clone());
        if std::mem::take(&mut stored.is_retired) || !old.has_schedule_of(spec) {
            stored.anchor = self.now().await?;
            stored.schedule_from(stored.anchor);
        }
        self.save_job(stored).await?;
        if old.limits.max_rows_per_second != spec.limits.max_rows_per_second {
            self.defer("UPDATE @jobs SET paced_until = 0 WHERE name = ?", args![&stored.name]).await?;
        }
        let open = self.lock_open_runs(&stored.name).await?;
        self.command_all(open, Command::Limit { current: spec.clone() }).await
    }

    /// Makes those who apply take turns.
    async fn lock_apply(&mut self) -> Result<()> {
        self.number("SELECT amount FROM @settings WHERE name = 'apply'{for_update}", args![]).await.map(drop)
    }

    pub async fn source_limits(&mut self) -> Result<BTreeMap<String, i64>> {
        let rows = self
            .query(&format!("SELECT name, amount FROM @settings WHERE name LIKE '{SOURCE_LIMIT}%'"), args![])
            .await?;
        rows.into_iter().map(|mut row| Ok((row.text()?.replacen(SOURCE_LIMIT, "", 1), row.int()?))).collect()
    }
}

impl Store {
    /// Stores definitions, or only tells what that would change.
    pub async fn apply(&self, jobs: &[(&String, &Arc<Spec>)], dry_run: bool) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for jobs in jobs.chunks(BATCH) {
            changes.extend(despite_contention(|| self.apply_batch(jobs, dry_run)).await?);
        }
        Ok(changes)
    }

    async fn apply_batch(&self, jobs: &[(&String, &Arc<Spec>)], dry_run: bool) -> Result<Vec<Change>> {
        let mut tx = self.write().await?;
        tx.lock_apply().await?;
        let mut known = tx.lock_jobs(&jobs.iter().map(|(name, _)| name.as_str()).collect()).await?;
        let (mut changes, mut added) = (Vec::new(), Vec::new());
        for (name, spec) in jobs {
            let stored = known.iter_mut().find(|stored| stored.name == **name);
            let change = Change::of(stored.as_deref(), spec);
            match (stored, change) {
                _ if dry_run => {}
                (None, _) => added.push(StoredJob::new(name, Arc::clone(spec), tx.now().await?).values()?),
                (Some(stored), Change::Added | Change::Changed) => tx.redefine(stored, spec).await?,
                (Some(_), _) => {}
            }
            changes.push(change);
        }
        tx.insert(&format!("@jobs ({})", jobs::COLUMNS), &added).await?;
        tx.wake(&[Topic::Schedule]);
        tx.commit().await.map(|()| changes)
    }

    /// Stores each source's `max_chunks`. A change makes consumers hand back their ranges, to be dealt anew.
    pub async fn limit_sources(&self, limits: &[(&String, Option<u32>)]) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            tx.lock_apply().await?;
            let stored = tx.source_limits().await?;
            let differs =
                |(source, limit): &&(&String, Option<u32>)| stored.get(*source).copied() != limit.map(i64::from);
            let changed: Vec<_> = limits.iter().filter(differs).collect();
            for (source, limit) in &changed {
                let name = format!("{SOURCE_LIMIT}{source}");
                tx.defer("DELETE FROM @settings WHERE name = ?", args![&name]).await?;
                tx.insert("@settings", limit.map(|limit| args![&name, i64::from(limit)]).as_slice()).await?;
            }
            if !changed.is_empty() {
                let running = tx.runs("state = 'running' ORDER BY id{for_update}", args![]).await?;
                tx.command_all(running, Command::Redeal).await?;
            }
            tx.commit().await
        })
        .await
    }

    pub async fn was_applied(&self, hash: &str) -> Result<bool> {
        Ok(!self.query("SELECT 1 FROM @settings WHERE name = ?", args![format!("file:{hash}")]).await?.is_empty())
    }

    pub async fn mark_applied(&self, hash: &str) -> Result<()> {
        self.execute("{insert_new} INTO @settings VALUES (?, {now}){if_new}", args![format!("file:{hash}")])
            .await
            .map(drop)
    }
}
