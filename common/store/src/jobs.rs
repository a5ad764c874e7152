//! Jobs as rows: their definitions, and the state of their schedules.

use crate::tx::StoreTx;
use crate::{Actor, Deed, Store};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use stride_base::back_off::despite_contention;
use stride_base::error::suggest;
use stride_base::time::Millis;
use stride_base::{Error, Kind, Result};
use stride_db::{Row, Value, args, list, marks};
use stride_model::run::Run;
use stride_model::schedule::Schedule;
use stride_model::spec::Spec;

pub(crate) const COLUMNS: &str =
    "name, definition, anchor, next_at, paused, retired, last_fired, last_success, since_at, missed_from";

#[derive(Clone, Debug)]
pub struct StoredJob {
    pub name: String,
    pub spec: Arc<Spec>,
    /// When its schedule was stored.
    pub anchor: Millis,
    pub next_at: Option<Millis>,
    pub is_paused: bool,
    pub is_retired: bool,
    /// Each trigger's last firing.
    pub last_fired: BTreeMap<String, Millis>,
    pub last_success: Option<Millis>,
    /// The latest scheduled time of a run that succeeded with no `--param`.
    pub since: Millis,
    /// While it is paused, the first firing that the pause kept from it.
    pub missed_from: Option<Millis>,
    /// How many of its timers wait, and when they are next looked at. Only `timers.rs` writes these two.
    pub timer_count: i64,
    pub timer_at: Option<Millis>,
}

impl StoredJob {
    fn read(store: &Store, mut row: Row) -> Result<Self> {
        Ok(Self {
            name: row.column("name")?.text()?,
            spec: store.spec(row.column("definition")?.text()?)?,
            anchor: row.column("anchor")?.int()?,
            next_at: row.column("next_at")?.maybe_int()?,
            is_paused: row.column("paused")?.flag()?,
            is_retired: row.column("retired")?.flag()?,
            last_fired: row.column("last_fired")?.json()?,
            last_success: row.column("last_success")?.maybe_int()?,
            since: row.column("since_at")?.int()?,
            missed_from: row.column("missed_from")?.maybe_int()?,
            timer_count: row.column("timer_count")?.int()?,
            timer_at: row.column("timer_at")?.maybe_int()?,
        })
    }

    /// In the order of the columns.
    pub(crate) fn values(&self) -> Result<Vec<Value>> {
        let (paused, retired, fired) =
            (i64::from(self.is_paused), i64::from(self.is_retired), Value::json(&self.last_fired)?);
        Ok(args![
            &self.name,
            self.spec.definition(),
            self.anchor,
            self.next_at,
            paused,
            retired,
            fired,
            self.last_success,
            self.since,
            self.missed_from
        ])
    }

    pub fn new(name: &str, spec: Arc<Spec>, now: Millis) -> Self {
        let mut new = Self {
            name: name.into(),
            spec,
            anchor: now,
            next_at: None,
            is_paused: false,
            is_retired: false,
            last_fired: BTreeMap::new(),
            last_success: None,
            since: 0,
            missed_from: None,
            timer_count: 0,
            timer_at: None,
        };
        new.schedule_from(now);
        new
    }

    pub fn schedule(&self) -> Schedule {
        self.spec.schedule(self.anchor)
    }

    /// Forgets the firings before `now`.
    pub(crate) fn schedule_from(&mut self, now: Millis) {
        let fires = self.spec.is_scheduled() && !self.is_paused && !self.is_retired;
        self.next_at = fires.then(|| self.schedule().next(now - 1)).flatten();
    }
}

impl StoreTx<'_> {
    /// In the order of their names.
    pub async fn jobs(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<StoredJob>> {
        let rows =
            self.query(&format!("SELECT {COLUMNS}, timer_count, timer_at FROM @jobs WHERE {condition}"), args).await?;
        let mut jobs = rows.into_iter().map(|row| StoredJob::read(self.store, row)).collect::<Result<Vec<_>>>()?;
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(jobs)
    }

    pub(crate) async fn lock_jobs(&mut self, names: &BTreeSet<&str>) -> Result<Vec<StoredJob>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let named = format!("name IN ({}) ORDER BY name{{for_update}}", marks(names.len()));
        self.jobs(&named, names.iter().map(|name| Value::from(*name)).collect()).await
    }

    async fn no_job(&mut self, name: &str) -> Result<Error> {
        let names = self.query("SELECT name FROM @jobs WHERE retired = 0", args![]).await?;
        let names: Vec<_> = names.into_iter().map(|mut row| row.text()).collect::<Result<_>>()?;
        let help = match names.is_empty() {
            true => "store the file's jobs with `stride apply`".into(),
            false => suggest(name, names.iter().map(String::as_str)),
        };
        Ok(Kind::Missing.error(format!("the store has no job {name:?}")).help(help))
    }

    pub(crate) async fn lock_job(&mut self, name: &str) -> Result<StoredJob> {
        match self.lock_jobs(&[name].into()).await?.pop() {
            Some(job) => Ok(job),
            None => Err(self.no_job(name).await?),
        }
    }

    pub(crate) async fn save_job(&mut self, job: &StoredJob) -> Result<()> {
        let set = list(COLUMNS.split(", ").skip(1).map(|column| format!("{column} = ?")));
        let mut values = job.values()?;
        values.rotate_left(1);
        self.defer(&format!("UPDATE @jobs SET {set} WHERE name = ?"), values).await
    }

    /// Makes one change to each of some locked jobs. Those that get the same values share a statement.
    pub(crate) async fn update_jobs(&mut self, set: &str, changes: Vec<(&str, Vec<Value>)>) -> Result<()> {
        let mut alike: Vec<(Vec<Value>, Vec<Value>)> = Vec::new();
        for (name, values) in changes {
            match alike.iter_mut().find(|(known, _)| *known == values) {
                Some((_, names)) => names.push(name.into()),
                None => alike.push((values, vec![name.into()])),
            }
        }
        for (values, names) in alike {
            self.defer(
                &format!("UPDATE @jobs SET {set} WHERE name IN ({})", marks(names.len())),
                [values, names].concat(),
            )
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn note_successes(&mut self, jobs: &mut [StoredJob], runs: &[&Run]) -> Result<()> {
        let mut changes = Vec::new();
        for job in jobs {
            let own = runs.iter().filter(|run| run.name == job.name);
            if let Some(latest) = own.map(|run| if run.variant.is_empty() { run.scheduled_at } else { 0 }).max() {
                (job.last_success, job.since) = (Some(self.now().await?), job.since.max(latest));
                changes.push((job.name.as_str(), args![job.last_success, job.since]));
            }
        }
        self.update_jobs("last_success = ?, since_at = ?", changes).await
    }
}

impl Store {
    pub async fn job(&self, name: &str) -> Result<StoredJob> {
        let mut tx = self.read().await?;
        match tx.jobs("name = ?", args![name]).await?.pop() {
            Some(job) => Ok(job),
            None => Err(tx.no_job(name).await?),
        }
    }

    /// Retired ones too.
    pub async fn find_job(&self, name: &str) -> Result<Option<StoredJob>> {
        Ok(self.read_one().await?.jobs("name = ?", args![name]).await?.pop())
    }

    pub async fn jobs(&self) -> Result<Vec<StoredJob>> {
        self.read_one().await?.jobs("retired = 0", args![]).await
    }

    /// Retired ones too.
    pub async fn job_names(&self) -> Result<Vec<String>> {
        self.query("SELECT name FROM @jobs", args![]).await?.iter_mut().map(Row::text).collect()
    }

    /// Pauses, resumes or retires a job.
    pub async fn switch_job(
        &self,
        name: &str,
        actor: &Actor,
        switch: impl Fn(&mut StoredJob) -> Result<()> + Sync,
    ) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let mut job = tx.lock_job(name).await?;
            let before = (job.is_paused, job.is_retired);
            switch(&mut job)?;
            if (job.is_paused, job.is_retired) != before {
                tx.switch_schedule(&mut job).await?;
                let action = if job.is_retired {
                    "retire"
                } else if job.is_paused {
                    "pause"
                } else {
                    "resume"
                };
                tx.audit(actor, [Deed::on_job(action, name)]).await?;
            }
            tx.commit().await
        })
        .await
    }
}
