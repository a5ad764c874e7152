//! `jobs`, `show`, `timers`, `status --parts`, `skipped` and `nodes`.

use crate::arguments::Format;
use crate::client::{Client, encoded};
use crate::output::{self, or_dash, table};
use stride_base::{Result, count, counted};
use stride_model::run::RunId;
use stride_process::say;
use stride_producer::api::JobPage;
use stride_store::{JobView, NodeView, PartView, RunView, SkippedView};

pub async fn jobs(client: &Client, format: Format) -> Result<()> {
    let jobs: Vec<JobView> = client.get("/jobs").await?;
    if format.json {
        return output::json(&jobs);
    }
    if jobs.is_empty() {
        say!("no job is stored; `stride apply` stores the file's");
    }
    let mut rows = Vec::new();
    for job in jobs {
        if let Some(error) = &job.error {
            say!("{}: {}", job.name, output::plain(error));
        }
        if !job.unfinished.is_empty() {
            let runs = stride_base::list_of(&job.unfinished);
            say!("{}: these runs have left rows of their windows, which only `stride retry` does: {runs}", job.name);
        }
        let last = or_dash(job.last_run.map(|run| format!("{} {}", run.id, run.state)));
        let timers = (job.timers > 0).then(|| format!("{} waiting", counted(job.timers, "timer")));
        let notes = [job.description, job.owner.map(|owner| format!("owner: {owner}")), timers];
        let mut note = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        if job.triggers.is_empty() {
            let after =
                if job.needs.is_empty() { "-".into() } else { format!("after {}", stride_base::list_of(&job.needs)) };
            rows.push([&job.name, &after, "-", &job.state, "-", "-", &last, &note].map(String::from));
        }
        for trigger in job.triggers {
            let (previous, next) = (or_dash(trigger.previous), or_dash(trigger.next));
            let note = std::mem::take(&mut note);
            rows.push(
                [&job.name, &trigger.trigger, &job.timezone, &trigger.state, &previous, &next, &last, &note]
                    .map(String::from),
            );
        }
    }
    table(["JOB", "TRIGGER", "ZONE", "STATE", "PREVIOUS", "NEXT", "LAST RUN", "NOTE"], rows);
    Ok(())
}

pub async fn job(client: &Client, name: &str, format: Format) -> Result<()> {
    let page: JobPage = client.get(&format!("/jobs/{}", encoded(name))).await?;
    if format.json {
        return output::json(&page);
    }
    page.definition.lines().for_each(|text| output::line(output::plain(text)));
    output::line(format!("# state: {}", if page.retired { "retired" } else { &page.job.state }));
    page.next_times.iter().for_each(|at| output::line(format!("# next: {at}")));
    Ok(())
}

pub async fn timers(
    client: &Client,
    job: &str,
    past: bool,
    offset: u32,
    limit: Option<u32>,
    format: Format,
) -> Result<()> {
    let (job, query) = (format!("/jobs/{}", encoded(job)), format!("past={past}&offset={offset}"));
    let timers: Vec<RunView> = client.list(&format!("{job}/timers"), &query, format.or_usual(limit)).await?;
    if format.json {
        return output::json(&timers);
    }
    let (listed, waiting) = (timers.len() as i64, client.get::<JobView>(&job).await?.timers);
    let row = |run: RunView| {
        let params = output::params(&run);
        [run.id.to_string(), or_dash(run.timer), run.state.to_string(), run.scheduled_at, params]
    };
    table(["RUN", "NAME", "STATE", "DUE", "PARAMETERS"], timers.into_iter().map(row));
    if !past && waiting > listed {
        say!("{} are waiting; --limit and --offset list the others", count(waiting));
    }
    Ok(())
}

pub async fn parts(client: &Client, id: RunId, format: Format) -> Result<()> {
    let parts: Vec<PartView> = client.get(&format!("/runs/{id}/parts")).await?;
    if format.json {
        return output::json(&parts);
    }
    let row = |part: PartView| {
        [part.source, part.table, part.state.to_string(), count(part.rows), part.error.unwrap_or_default()]
    };
    table(["SOURCE", "TABLE", "STATE", "ROWS", "ERROR"], parts.into_iter().map(row));
    Ok(())
}

pub async fn skipped(client: &Client, id: RunId, offset: u32, limit: Option<u32>, format: Format) -> Result<()> {
    let (path, query) = (format!("/runs/{id}/skipped"), format!("offset={offset}"));
    let keys: Vec<SkippedView> = client.list(&path, &query, limit.unwrap_or(u32::MAX)).await?;
    if format.json {
        return output::json(&keys);
    }
    table(["KEY", "ERROR"], keys.into_iter().map(|skipped| [output::skipped_key(&skipped), skipped.error]));
    Ok(())
}

pub async fn nodes(client: &Client, format: Format) -> Result<()> {
    let nodes: Vec<NodeView> = client.get("/nodes").await?;
    if format.json {
        return output::json(&nodes);
    }
    let failing = nodes.iter().flat_map(|node| node.failing.iter().map(move |(job, error)| (&node.node, job, error)));
    let failing: Vec<_> =
        failing.map(|(node, job, error)| format!("{node} is failing at {job}: {}", output::plain(error))).collect();
    let rows = nodes.into_iter().map(|node| {
        let role = if node.leader { "leader".into() } else { node.role.to_string() };
        let load = |number: i64| or_dash(node.pool.as_ref().map(|_| number));
        let (threads, ranges) = (load(node.threads), load(node.ranges));
        [node.node, role, or_dash(node.pool), threads, ranges, or_dash(node.address), node.version, node.started_at]
    });
    table(["NODE", "ROLE", "POOL", "THREADS", "RANGES", "ADDRESS", "VERSION", "STARTED"], rows);
    failing.iter().for_each(output::line);
    Ok(())
}
