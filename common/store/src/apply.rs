//! Storing what a file says: its jobs, and its sources' limits.

use crate::definitions::History;
use crate::tx::StoreTx;
use crate::{Actor, Deed, Defined, Store, StoredJob, Topic, jobs, limit_fingerprint};
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::time::rfc3339;
use stride_db::{BATCH, args};
use stride_model::lifecycle::Command;
use stride_model::spec::{Difference, Keys, Spec};

const SOURCE_LIMIT: &str = "max_chunks:";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Unchanged,
    /// It differs, but has `overwrite = false`, or is not for this applier to change.
    Kept,
    Retired,
}

/// What storing a definition does.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Applied {
    pub job: String,
    pub change: Change,
    /// From the stored one.
    pub differences: Vec<Difference>,
    /// The time for which it fires at once, if it does.
    pub fires: Option<String>,
}

impl Applied {
    pub fn of(name: &str, change: Change, stored: Option<&StoredJob>, spec: &Arc<Spec>, now: i64) -> Self {
        let fires = match (stored, change) {
            (None, _) => StoredJob::new(name, spec.clone(), now).next_at.filter(|at| *at <= now),
            (Some(stored), Change::Added | Change::Changed) => stored.due_under(spec, now),
            (Some(_), _) => None,
        };
        let differences =
            stored.filter(|_| change != Change::Unchanged).map(|stored| stored.spec.differences(spec, Keys::All));
        Self { job: name.into(), change, differences: differences.unwrap_or_default(), fires: fires.map(rfc3339) }
    }

    fn deed(&self) -> Option<Deed> {
        let deed = || Deed::on_job("apply", &self.job).with("change", self.change.to_string());
        let differences = || (!self.differences.is_empty()).then(|| serde_json::json!(self.differences));
        matches!(self.change, Change::Added | Change::Changed).then(|| deed().with("differences", differences()))
    }
}

/// Who stores a file's definitions, which decides what they may replace.
#[derive(Clone, Copy)]
pub enum Applier<'a> {
    /// `stride apply`.
    Person(&'a Actor),
    /// It only tells what a person would change.
    DryRun,
    /// A command that runs a job. It changes none that has a trigger, and lifts no limit.
    Run(&'a Actor),
    /// A producer that starts. It stores only what the store has never held; with `is_known`, that is nothing.
    Producer { is_known: bool },
    /// A producer, in place of the definitions with these fingerprints, which no live producer has.
    Rollback(&'a BTreeMap<String, String>),
}

impl<'a> Applier<'a> {
    pub fn is_dry(self) -> bool {
        matches!(self, Self::DryRun)
    }

    fn actor(self) -> Option<&'a Actor> {
        if let Self::Person(actor) | Self::Run(actor) = self { Some(actor) } else { None }
    }

    /// Whether it may put a definition in place of the `stored` one, which may be `is_guarded` against a run.
    fn may_store(self, history: &History, name: &str, fingerprint: &str, is_guarded: bool) -> bool {
        match self {
            Self::Person(_) | Self::DryRun => true,
            Self::Run(_) => !is_guarded,
            Self::Producer { is_known } => !is_known && !history.has_held(name, fingerprint),
            Self::Rollback(disowned) => disowned.get(name).is_some_and(|hash| history.of_producer(name) == Some(hash)),
        }
    }

    /// Notes what it has done with a definition. `old` is the fingerprint of one that it has replaced.
    fn note(self, history: &mut History, name: &str, fingerprint: &str, change: Change, old: Option<String>) {
        old.iter().for_each(|old| history.hold(name, old));
        let is_from_file = matches!(self, Self::Producer { .. } | Self::Rollback(_));
        match (change, self) {
            (Change::Added | Change::Changed, _) | (Change::Unchanged, Self::Person(_)) => {
                history.set_origin(name, fingerprint, is_from_file);
            }
            (Change::Unchanged, _) | (_, Self::Producer { is_known: true }) => history.hold(name, fingerprint),
            _ => {}
        }
    }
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
        let old = stored.spec.clone();
        if stored.is_retired || !old.has_schedule_of(spec) {
            self.reschedule(stored, spec).await?;
        }
        stored.spec = spec.clone();
        self.save_job(stored).await?;
        if old.limits.max_rows_per_second != spec.limits.max_rows_per_second {
            self.defer("UPDATE @jobs SET paced_until = 0 WHERE name = ?", args![&stored.name]).await?;
        }
        self.look_at_queued_flows(&stored.name).await?;
        self.release_timers(std::slice::from_ref(stored)).await?;
        let open = self.lock_open_runs(&stored.name).await?;
        self.command_all(open, Command::Limit { current: spec.clone() }).await
    }

    pub async fn source_limits(&mut self) -> Result<BTreeMap<String, i64>> {
        let rows = self
            .query(&format!("SELECT name, amount FROM @settings WHERE name LIKE '{SOURCE_LIMIT}%'"), args![])
            .await?;
        rows.into_iter().map(|mut row| Ok((row.text()?.replacen(SOURCE_LIMIT, "", 1), row.int()?))).collect()
    }
}

impl Store {
    pub async fn apply(&self, jobs: &[(&String, &Arc<Spec>)], by: Applier<'_>) -> Result<Vec<Applied>> {
        let mut changes = Vec::new();
        for jobs in jobs.chunks(BATCH) {
            changes.extend(despite_contention(|| self.apply_batch(jobs, by)).await?);
        }
        Ok(changes)
    }

    async fn apply_batch(&self, jobs: &[(&String, &Arc<Spec>)], by: Applier<'_>) -> Result<Vec<Applied>> {
        let mut tx = self.write().await?;
        let mut history = tx.lock_history(jobs.iter().map(|(name, _)| Defined::Job(name).name())).await?;
        let mut known = tx.lock_jobs(&jobs.iter().map(|(name, _)| name.as_str()).collect()).await?;
        let (mut changes, mut added) = (Vec::new(), Vec::new());
        for (name, spec) in jobs {
            let (defined, fingerprint) = (Defined::Job(name).name(), spec.fingerprint());
            let stored = known.iter_mut().find(|stored| stored.name == **name);
            let may_replace = |stored: &StoredJob| {
                let revives = stored.is_retired && matches!(by, Applier::Rollback(_));
                !revives && by.may_store(&history, &defined, &fingerprint, stored.spec.has_triggers())
            };
            let change = match Change::of(stored.as_deref(), spec) {
                Change::Added | Change::Changed if !stored.as_deref().is_none_or(may_replace) => Change::Kept,
                change => change,
            };
            let old = stored.as_ref().filter(|_| change == Change::Changed).map(|stored| stored.spec.fingerprint());
            changes.push(Applied::of(name, change, stored.as_deref(), spec, tx.now().await?));
            match (stored, change) {
                _ if by.is_dry() => {}
                (None, _) => added.push(StoredJob::new(name, Arc::clone(spec), tx.now().await?).values()?),
                (Some(stored), Change::Added | Change::Changed) => tx.redefine(stored, spec).await?,
                (Some(_), _) => {}
            }
            by.note(&mut history, &defined, &fingerprint, change, old);
        }
        if by.is_dry() {
            return Ok(changes);
        }
        tx.insert(&format!("@jobs ({})", jobs::COLUMNS), &added).await?;
        if let Some(actor) = by.actor() {
            tx.audit(actor, changes.iter().filter_map(Applied::deed).collect::<Vec<_>>()).await?;
        }
        tx.save_history(history).await?;
        tx.wake(&[Topic::Schedule]);
        tx.commit().await.map(|()| changes)
    }

    pub async fn source_limits(&self) -> Result<BTreeMap<String, i64>> {
        self.read_one().await?.source_limits().await
    }

    /// Stores each source's `max_chunks`. A change makes consumers hand back their ranges, to be dealt anew.
    pub async fn limit_sources(&self, limits: &[(&String, Option<i64>)], by: Applier<'_>) -> Result<()> {
        for limits in limits.chunks(BATCH) {
            despite_contention(|| self.limit_batch(limits, by)).await?;
        }
        Ok(())
    }

    async fn limit_batch(&self, limits: &[(&String, Option<i64>)], by: Applier<'_>) -> Result<()> {
        let mut tx = self.write().await?;
        let mut history = tx.lock_history(limits.iter().map(|(source, _)| Defined::Limit(source).name())).await?;
        let (stored, mut has_changed) = (tx.source_limits().await?, false);
        for (source, limit) in limits {
            let (defined, fingerprint, old) =
                (Defined::Limit(source).name(), limit_fingerprint(*limit), stored.get(*source).copied());
            let lifts = limit.unwrap_or(i64::MAX) > old.unwrap_or(i64::MAX);
            let change = match by.may_store(&history, &defined, &fingerprint, lifts) {
                _ if old == *limit => Change::Unchanged,
                true => Change::Changed,
                false => Change::Kept,
            };
            if change == Change::Changed {
                let name = format!("{SOURCE_LIMIT}{source}");
                tx.defer("DELETE FROM @settings WHERE name = ?", args![&name]).await?;
                tx.insert("@settings", limit.map(|limit| args![&name, limit]).as_slice()).await?;
                has_changed = true;
                if let Some(actor) = by.actor() {
                    let deed = Deed { action: "apply".into(), ..Deed::default() }.with("source", source.as_str());
                    tx.audit(actor, [deed.with("max_chunks", serde_json::json!({ "was": old, "is": limit }))]).await?;
                }
            }
            by.note(&mut history, &defined, &fingerprint, change, old.map(|_| limit_fingerprint(old)));
        }
        if has_changed {
            let running = tx.runs("state = 'running' ORDER BY id{for_update}", args![]).await?;
            tx.command_all(running, Command::Redeal).await?;
        }
        tx.save_history(history).await?;
        tx.commit().await
    }
}
