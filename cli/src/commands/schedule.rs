//! `next` and `backfill`.

use crate::arguments::BackfillArguments;
use crate::output::{self, line, or_dash};
use stride_base::time::{self, parse_time};
use stride_base::{Error, Result};
use stride_model::schedule::Cron;
use stride_process::Node;
use stride_process::say;
use stride_producer::apply;
use stride_store::Backfilled;

pub fn next(cron: &str, zone: &str, after: Option<String>, count: u32) -> Result<()> {
    let (cron, zone) = (Cron::parse(cron)?, time::Zone::parse(zone)?);
    let after = after.map_or(Ok(time::now()), |text| parse_time(&text, zone))?;
    let first = cron.next(after, zone).ok_or_else(|| {
        Error::usage(format!("it never fires after {}", time::rfc3339_in(after, zone)), "check its year, and --after")
    })?;
    let times = std::iter::successors(Some(first), |at| cron.next(*at, zone));
    times.take(count as usize).for_each(|at| line(time::rfc3339_in(at, zone)));
    Ok(())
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
