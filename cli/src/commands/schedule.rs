//! `next` and `backfill`.

use crate::arguments::{BackfillArguments, Format};
use crate::client::{Client, encoded};
use crate::output::{self, line, or_dash};
use stride_base::time::{self, Millis, Zone, parse_time};
use stride_base::{Error, Result};
use stride_config::Config;
use stride_model::schedule::Cron;
use stride_process::{Node, say};
use stride_producer::api::Me;
use stride_producer::apply;
use stride_producer::control::BackfillView;
use stride_producer::duties::calendars;

fn print_times(
    next: impl Fn(Millis) -> Option<Millis>,
    zone: Zone,
    after: Option<String>,
    count: u32,
    format: Format,
) -> Result<()> {
    let after = after.map_or(Ok(time::now()), |text| parse_time(&text, zone))?;
    let first = next(after).ok_or_else(|| {
        Error::usage(format!("it never fires after {}", time::rfc3339_in(after, zone)), "check its year, and --after")
    })?;
    let times = std::iter::successors(Some(first), |at| next(*at)).take(count as usize);
    let times = times.map(|at| time::rfc3339_in(at, zone));
    if format.json {
        return output::json(&times.collect::<Vec<_>>());
    }
    times.for_each(line);
    Ok(())
}

pub fn next(cron: &str, zone: &str, after: Option<String>, count: u32, format: Format) -> Result<()> {
    let (cron, zone) = (Cron::parse(cron)?, Zone::parse(zone)?);
    print_times(|at| cron.next(at, zone), zone, after, count, format)
}

/// The job as the file has it. Only an `every` with no start needs the store, as it counts from when it was stored.
pub async fn next_of_job(config: Config, name: &str, after: Option<String>, count: u32, format: Format) -> Result<()> {
    let (spec, mut anchor) = (config.job(name)?.clone(), time::now());
    if !spec.has_triggers() {
        return Err(Error::usage(format!("the job {name:?} has no trigger"), "give it `cron`, `every` or `at`"));
    }
    if spec.schedule(anchor).needs_anchor() {
        let node = Node::look(config).await?;
        let stored = if node.store.exists().await? { node.store.find_job(name).await? } else { None };
        anchor = stored.filter(|stored| stored.spec.has_anchor_of(&spec)).map_or(anchor, |stored| stored.anchor);
    }
    if let Some((_, warning)) = calendars::running_out(&spec, time::now()) {
        say!("note: {warning}");
    }
    if !spec.is_scheduled() {
        say!("note: the job has `enabled = false`, so none of these fires");
    }
    let schedule = spec.schedule(anchor);
    print_times(|at| schedule.next(at), spec.zone(), after, count, format)
}

/// Says so if nothing will start `what` the job has waiting.
pub async fn say_what_holds(client: &Client, job: &str, what: &str) -> Result<()> {
    if client.job(job).await?.state == "paused" {
        say!("the job is paused, which holds its {what} until `stride resume {job}`");
    } else if !client.get::<Me>("/me").await?.led {
        say!("no producer is running; `stride serve` starts its {what}");
    }
    Ok(())
}

pub async fn backfill(client: &Client, arguments: &BackfillArguments) -> Result<()> {
    let BackfillArguments { job, from, to, dry_run, format, consent } = arguments;
    if let Some(local) = client.as_local().filter(|local| local.node.config.jobs.contains_key(job) && !dry_run) {
        apply::for_run(&local.node, job, &local.actor).await?;
    }
    let path = format!("/jobs/{}/backfill", encoded(job));
    let period = serde_json::json!({ "from": from, "to": to, "dry_run": dry_run });
    let times: Vec<BackfillView> = consent.post(client, &path, period).await?.read()?;
    if format.json {
        return output::json(&times);
    }
    let rows = times.into_iter().map(|time| [time.scheduled_at, or_dash(time.run), time.result]);
    output::table(["SCHEDULED", "RUN", "RESULT"], rows);
    if !dry_run {
        return say_what_holds(client, job, "queued runs").await;
    }
    line("dry run: nothing was queued");
    Ok(())
}
