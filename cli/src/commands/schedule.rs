//! `next` and `backfill`.

use crate::arguments::Format;
use crate::output::{self, line};
use stride_base::time::{self, parse_time};
use stride_base::{Error, Result};
use stride_model::schedule::Cron;
use stride_process::Node;
use stride_producer::apply;

const MAX_BACKFILL: usize = 10_000;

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

pub async fn backfill(node: &Node, name: &String, from: &str, to: &str, format: Format) -> Result<()> {
    if node.config.jobs.contains_key(name) {
        apply::one(node, name).await?;
    }
    let stored = node.store.job(name).await?;
    node.config.check_complete(name, &stored.spec)?;
    let zone = stored.spec.zone();
    let (from, to, schedule) = (parse_time(from, zone)?, parse_time(to, zone)?, stored.schedule());
    let times: Vec<_> = schedule.times(from - 1).take_while(|at| *at <= to).take(MAX_BACKFILL + 1).collect();
    if times.len() > MAX_BACKFILL {
        return Err(Error::usage(format!("the period holds more than {MAX_BACKFILL} runs"), "give a shorter one"));
    }
    if times.is_empty() {
        let (from, to) = (time::rfc3339_in(from, zone), time::rfc3339_in(to, zone));
        let help = "check the job's triggers, and that --from is before --to";
        return Err(Error::usage(format!("{name:?} has no schedule time from {from} to {to}"), help));
    }
    let runs = node
        .store
        .backfill(name, &stride_process::local_actor(), &times)
        .await?
        .into_iter()
        .zip(times.into_iter().map(time::rfc3339));
    if format.json {
        let runs = runs.map(|((id, new), at)| serde_json::json!({ "scheduled_at": at, "run": id, "queued": new }));
        return output::json(&runs.collect::<Vec<_>>());
    }
    let result = |new| if new { "queued" } else { "skipped: it has a run" }.to_owned();
    output::table(["SCHEDULED", "RUN", "RESULT"], runs.map(|((id, new), at)| [at, id.to_string(), result(new)]));
    if node.store.leader().await?.is_none() {
        eprintln!("no producer is running; `stride serve` does the queued runs");
    }
    Ok(())
}
