//! Jobs, with their triggers and their last runs.

use crate::history::WHOLE_STATE;
use crate::tx::StoreTx;
use crate::{MAX_LISTED, Page, Store, StoredJob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use stride_base::Result;
use stride_base::time::{Millis, rfc3339};
use stride_db::{Value, args, marks};
use stride_model::run::{Run, RunId, State};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TriggerView {
    pub trigger: String,
    pub state: String,
    pub previous: Option<String>,
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    pub id: RunId,
    pub state: State,
    pub scheduled_at: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    pub name: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub state: String,
    pub table: Option<String>,
    pub pool: String,
    pub timezone: String,
    pub triggers: Vec<TriggerView>,
    pub needs: Vec<String>,
    /// Whether other jobs descend from it, and it from none.
    pub leads_flow: bool,
    pub next: Option<String>,
    pub last_run: Option<LastRun>,
    /// How many of its timers wait.
    pub timers: i64,
    /// The runs that have ended with rows of their windows undone.
    pub unfinished: Vec<RunId>,
    /// Why this release cannot use it.
    pub error: Option<String>,
}

impl JobView {
    fn new(stored: &StoredJob, last_run: Option<LastRun>, now: Millis) -> Self {
        let (spec, schedule) = (&stored.spec, stored.schedule());
        let halted = match spec.fault() {
            Some(_) => Some("unusable"),
            None if !spec.firings.are_enabled => Some("disabled"),
            None => stored.is_paused.then_some("paused"),
        };
        let triggers = schedule.triggers.iter().map(|trigger| {
            let next = stored.next_at.and_then(|due| schedule.next_of(trigger, due.min(now) - 1));
            let next = next.filter(|next| stored.last_fired.get(&trigger.label) < Some(next));
            TriggerView {
                trigger: trigger.label.clone(),
                state: halted.unwrap_or(if next.is_some() { "active" } else { "complete" }).into(),
                previous: stored.last_fired.get(&trigger.label).copied().map(rfc3339),
                next: next.map(rfc3339),
            }
        });
        Self {
            name: stored.name.clone(),
            description: spec.description(),
            owner: spec.owner(),
            timers: stored.timer_count,
            state: halted.unwrap_or("active").into(),
            table: spec.shown_tables(),
            pool: spec.placement.pool.clone(),
            timezone: spec.zone().name().into(),
            triggers: triggers.collect(),
            needs: spec.needs().to_vec(),
            leads_flow: spec.flow.is_some(),
            next: stored.next_at.map(rfc3339),
            last_run,
            unfinished: Vec::new(),
            error: spec.fault().map(ToString::to_string),
        }
    }
}

impl StoreTx<'_> {
    async fn job_views(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<JobView>> {
        let jobs = self.jobs(condition, args.clone()).await?;
        let sql = format!(
            "SELECT r.job, r.id, {WHOLE_STATE}, r.scheduled_at FROM @jobs j JOIN @runs r ON r.id = (SELECT id FROM @runs
             WHERE job = j.name AND shown = 1 AND state <> 'skipped' ORDER BY job DESC, shown DESC, id DESC LIMIT 1) WHERE {condition}"
        );
        let mut last = HashMap::new();
        for mut row in self.query(&sql, args).await? {
            let (job, id) = (row.text()?, RunId(row.int()?));
            last.insert(job, LastRun { id, state: row.parse()?, scheduled_at: rfc3339(row.int()?) });
        }
        let now = self.now().await?;
        let mut views: Vec<_> = jobs.iter().map(|job| JobView::new(job, last.remove(&job.name), now)).collect();
        let short = format!(
            "state IN ('partial', 'failed', 'cancelled') AND sealed = 0 AND job IN (SELECT job FROM @windows)
             ORDER BY id + 0 LIMIT {MAX_LISTED}"
        );
        for run in self.runs(&short, args![]).await?.into_iter().filter(Run::owes_window) {
            views.iter_mut().filter(|view| view.name == run.name).for_each(|view| view.unfinished.push(run.id));
        }
        Ok(views)
    }
}

impl Store {
    /// By name, among those that `is_wanted`.
    pub async fn job_views(&self, is_wanted: impl Fn(&str, bool) -> bool + Send, page: Page) -> Result<Vec<JobView>> {
        let (mut tx, mut names) = (self.read().await?, Vec::new());
        for mut row in tx.query("SELECT name, paused FROM @jobs WHERE retired = 0", args![]).await? {
            let (name, is_paused) = (row.text()?, row.flag()?);
            names.extend(is_wanted(&name, is_paused).then_some(name));
        }
        names.sort();
        let names = page.of(names);
        tx.job_views(&format!("name IN ({})", marks(names.len())), names.iter().map(Value::from).collect()).await
    }

    pub async fn job_view(&self, name: &str) -> Result<Option<JobView>> {
        Ok(self.read().await?.job_views("name = ?", args![name]).await?.pop())
    }

    /// Each job's name, last success and next time.
    pub async fn job_times(&self) -> Result<Vec<(String, Option<Millis>, Option<Millis>)>> {
        let rows = self.query("SELECT name, last_success, next_at FROM @jobs WHERE retired = 0", args![]).await?;
        rows.into_iter().map(|mut row| Ok((row.text()?, row.maybe_int()?, row.maybe_int()?))).collect()
    }
}
