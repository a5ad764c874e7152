//! `next` and `backfill`.

use crate::arguments::{BackfillArguments, Format};
use crate::output::{self, line, or_dash};
use stride_base::time::{self, Millis, Zone, parse_time};
use stride_base::{Error, Result};
use stride_config::Config;
use stride_model::schedule::Cron;
use stride_process::Node;
use stride_process::say;
use stride_producer::apply;
use stride_producer::duties::calendars;
use stride_store::Backfilled;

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

pub async fn backfill(node: &Node, arguments: &BackfillArguments) -> Result<()> {
    let BackfillArguments { job, from, to, dry_run, format, consent } = arguments;
    if node.config.jobs.contains_key(job) && !dry_run {
        apply::for_run(node, job).await?;
    }
    let results = consent.give(node, async |control| control.backfill(job, from, to, *dry_run).await).await?;
    let rows = results.into_iter().map(|(at, result)| {
        let (run, is_queued, words) = match result {
            Backfilled::Queued(id) => (Some(id), true, "queued"),
            Backfilled::Free => (None, true, "would be queued"),
            Backfilled::Had(id) => (Some(id), false, "skipped: it has a run"),
            Backfilled::InEarlierWindow => (None, false, "skipped: another run's window holds it"),
        };
        (time::rfc3339(at), run, is_queued, words)
    });
    if format.json {
        let runs =
            rows.map(|(at, run, queued, _)| serde_json::json!({ "scheduled_at": at, "run": run, "queued": queued }));
        return output::json(&runs.collect::<Vec<_>>());
    }
    output::table(["SCHEDULED", "RUN", "RESULT"], rows.map(|(at, run, _, words)| [at, or_dash(run), words.into()]));
    if *dry_run {
        line("dry run: nothing was queued");
    } else if node.store.job(job).await?.is_paused {
        say!("the job is paused, which holds its queue until `stride resume {job}`");
    } else if node.store.leader().await?.is_none() {
        say!("no producer is running; `stride serve` does the queued runs");
    }
    Ok(())
}
