//! Jobs, their schedules and their timers.

use super::Nothing;
use crate::api::answer::{Answered, ok};
use crate::api::call::Call;
use crate::api::query::ALL;
use crate::control::BackfillView;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::{Kind, Result, secret, time};
use stride_store::{JobView, MAX_LISTED, RunView};

const NEXT_TIMES: usize = 5;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobPage {
    #[serde(flatten)]
    pub job: JobView,
    /// As a file would have it.
    pub definition: String,
    /// Each as `--param` would give it. One with no value must be given.
    pub params: BTreeMap<String, Option<String>>,
    /// In the job's zone.
    pub next_times: Vec<String>,
    pub retired: bool,
}

pub async fn all(call: Call) -> Answered<Vec<JobView>> {
    let (page, text) = (call.query.page(ALL, ALL)?, call.query.text("name").unwrap_or_default().to_lowercase());
    let paused = call.query.text("paused").map(|_| call.query.flag("paused")).transpose()?;
    let is_wanted = |name: &str, is_paused| {
        call.caller.sees(name) && name.to_lowercase().contains(&text) && paused.is_none_or(|paused| paused == is_paused)
    };
    let jobs = call.store().job_views(is_wanted, page).await?;
    call.query.listed(jobs, page, None)
}

async fn view(call: &Call) -> Result<JobView> {
    call.store()
        .job_view(call.job())
        .await?
        .ok_or_else(|| Kind::Missing.error(format!("there is no job {:?}", call.job())))
}

pub async fn one(call: Call) -> Answered<JobPage> {
    let (stored, job) = (call.store().job(call.job()).await?, view(&call).await?);
    let (spec, schedule) = (&stored.spec, stored.schedule());
    let times = std::iter::successors(stored.next_at, |at| schedule.next(*at)).take(NEXT_TIMES);
    let written = |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), secret::mask);
    let usable = spec.params.iter().filter(|(name, _)| spec.can_use(name));
    let given = usable.map(|(name, param)| (name.clone(), Some(written(param.to_json()))));
    ok(JobPage {
        job,
        definition: stride_config::to_toml(&stored.name, spec),
        params: call
            .node()
            .config
            .left_to_command_line(spec)
            .into_iter()
            .map(|name| (name, None))
            .chain(given)
            .collect(),
        next_times: times.map(|at| time::rfc3339_in(at, spec.zone())).collect(),
        retired: stored.is_retired,
    })
}

pub async fn switch(call: Call, is_paused: bool) -> Answered<JobView> {
    call.caller.check_sees_flow(call.job(), &call.store().job(call.job()).await?.spec)?;
    call.control().switch_job(call.job(), is_paused).await?;
    ok(view(&call).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    /// In the job's zone, unless it has an offset.
    from: String,
    /// A date stands for its whole day.
    to: String,
    /// Only say what would be queued.
    #[serde(default)]
    dry_run: bool,
}

pub async fn backfill(call: Call, Period { from, to, dry_run }: Period) -> Answered<Vec<BackfillView>> {
    if let Some(job) = call.store().find_job(call.job()).await? {
        call.caller.check_sees_flow(&job.name, &job.spec)?;
    }
    ok(call.control().backfill(call.job(), &from, &to, dry_run).await?)
}

pub async fn timers(call: Call) -> Answered<Vec<RunView>> {
    let page = call.query.page(1_000, MAX_LISTED)?;
    let timers = call.store().timer_views(call.job(), !call.query.flag("past")?, page).await?;
    call.query.listed(timers, page, None)
}

pub async fn timer(call: Call) -> Answered<RunView> {
    let id = call.store().timer_named(call.job(), call.names.name.as_deref().unwrap_or_default()).await?;
    ok(call.store().run_view(id).await?)
}

pub async fn cancel_timer(call: Call, _: Nothing) -> Answered<RunView> {
    let run = call.control().cancel_timer(call.job(), call.names.name.as_deref().unwrap_or_default()).await?;
    ok(call.store().run_view(run.id).await?)
}
