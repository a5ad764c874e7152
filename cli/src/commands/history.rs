//! `runs`, `events`, `audit` and `logs`.

use crate::arguments::{Format, Listing};
use crate::client::{Client, query};
use crate::output::{self, line, or_dash, table};
use serde::de::DeserializeOwned;
use std::time::Duration;
use stride_base::{Kind, Result, count};
use stride_model::run::RunId;
use stride_process::FailureLog;
use stride_store::{AuditLine, Event, LogLine, RunView};

const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Listing {
    /// A `job` that has no item is looked up, as its name may be a slip.
    async fn read<T: DeserializeOwned>(
        &self,
        client: &Client,
        path: &str,
        job: Option<String>,
        filters: &str,
    ) -> Result<Vec<T>> {
        let (from, to, offset) = (self.from.clone(), self.to.clone(), Some(self.offset.to_string()));
        let query = query([("job", job.clone()), ("from", from), ("to", to), ("offset", offset)]);
        let items = client.list(path, &format!("{query}&{filters}"), self.format.or_usual(self.limit)).await?;
        let is_in_file = |job: &String| client.as_local().is_some_and(|local| local.node.config.jobs.contains_key(job));
        if let Some(job) = job.filter(|job| items.is_empty() && !is_in_file(job)) {
            client.job(&job).await?;
        }
        Ok(items)
    }
}

pub async fn runs(client: &Client, job: Option<String>, state: Option<String>, listing: &Listing) -> Result<()> {
    let runs: Vec<RunView> = listing.read(client, "/runs", job, &query([("state", state)])).await?;
    if listing.format.json {
        return output::json(&runs);
    }
    let rows = runs.into_iter().map(|run| {
        let (took, ranges) = (or_dash(output::took(&run)), format!("{}/{}", run.ranges.done, run.ranges.total));
        let undo = output::undone(&run).or(run.undoes.map(|first| format!("the undo of run {first}")));
        let undo = undo.or(run.restores.then(|| "a restore".into()));
        let undo = undo.or(run.flow_state.map(|state| format!("its flow is {state}")));
        let note = run.waiting_on.or(undo).or(run.error).unwrap_or_default().chars().take(80).collect();
        let (id, state, by) = (run.id.to_string(), run.state.to_string(), run.started_by.clone());
        [id, run.job, state, run.scheduled_at, took, ranges, count(run.rows), by, note]
    });
    table(["RUN", "JOB", "STATE", "SCHEDULED", "TOOK", "RANGES", "ROWS", "BY", "NOTE"], rows);
    Ok(())
}

pub async fn events(client: &Client, id: RunId, format: Format) -> Result<()> {
    let events: Vec<Event> = client.get(&format!("/runs/{id}/events")).await?;
    if format.json {
        return output::json(&events);
    }
    let rows = events.into_iter().map(|event| {
        let detail = event.detail.unwrap_or_default();
        [
            event.at,
            event.event,
            or_dash(event.range),
            or_dash(event.attempt),
            or_dash(event.node.or(event.actor)),
            detail,
        ]
    });
    table(["TIME", "EVENT", "RANGE", "ATTEMPT", "NODE", "DETAIL"], rows);
    Ok(())
}

fn particulars(line: &AuditLine) -> String {
    let given = &line.particulars;
    let named = given.params.iter().chain(&given.detail);
    let named =
        named.map(|(name, value)| format!("{name} = {}", value.as_str().map_or(value.to_string(), String::from)));
    let refused = given.refused.iter().map(|why| format!("refused: {why}"));
    refused.chain(named).collect::<Vec<_>>().join("; ")
}

pub async fn audit(
    client: &Client,
    job: Option<String>,
    run: Option<i64>,
    actor: Option<String>,
    listing: &Listing,
) -> Result<()> {
    let filters = query([("run", run.map(|run| run.to_string())), ("actor", actor)]);
    let lines: Vec<AuditLine> = listing.read(client, "/audit", job, &filters).await?;
    if listing.format.json {
        return output::json(&lines);
    }
    let row = |line: AuditLine| {
        let detail = particulars(&line);
        [
            line.at,
            line.actor,
            line.action,
            or_dash(line.job),
            or_dash(line.run),
            or_dash(line.particulars.reason),
            detail,
        ]
    };
    table(["TIME", "ACTOR", "ACTION", "JOB", "RUN", "REASON", "DETAIL"], lines.into_iter().map(row));
    Ok(())
}

fn print_log(entry: &LogLine, format: Format) -> Result<()> {
    let range = entry.range.map(|range| format!(" range {range}")).unwrap_or_default();
    line(match format.json {
        true => serde_json::to_string(entry)?,
        false => output::plain(&format!("{} {}{range}: {}", entry.at, or_dash(entry.node.as_ref()), entry.text)),
    });
    Ok(())
}

/// Prints the lines after `seen`, and tells whether the run had come to rest before they were read.
async fn print_new(client: &Client, id: RunId, seen: &mut i64, format: Format) -> Result<bool> {
    let is_at_rest = client.run(id).await?.state.is_at_rest();
    let lines: Vec<LogLine> = client.get(&format!("/runs/{id}/logs?after={seen}")).await?;
    // The count of dropped lines grows until then.
    for entry in lines.iter().filter(|entry| entry.dropped.is_none() || is_at_rest) {
        print_log(entry, format)?;
        *seen = entry.id;
    }
    Ok(is_at_rest)
}

pub async fn logs(client: &Client, id: RunId, follow: bool, format: Format) -> Result<()> {
    if !follow {
        let lines: Vec<LogLine> = client.get(&format!("/runs/{id}/logs")).await?;
        return if format.json {
            output::json(&lines)
        } else {
            lines.iter().try_for_each(|entry| print_log(entry, format))
        };
    }
    let (mut seen, mut log) = (0, FailureLog::of("reading the log"));
    let mut is_at_rest = print_new(client, id, &mut seen, format).await?;
    while !is_at_rest {
        tokio::time::sleep(LOOK_EVERY).await;
        is_at_rest = match print_new(client, id, &mut seen, format).await {
            Err(error) if matches!(error.kind, Kind::Missing | Kind::Usage) => return Err(error),
            read => log.note(read).unwrap_or(false),
        };
    }
    Ok(())
}
