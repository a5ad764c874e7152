//! `jobs`, `runs`, `timers`, `status`, `events` and `nodes`.

use crate::arguments::Format;
use crate::output::{self, count, or_dash, table};
use stride_base::Result;
use stride_model::run::RunId;
use stride_process::Node;
use stride_process::say;
use stride_store::{MAX_RUNS_LISTED, PartView, RunView};

pub async fn jobs(node: &Node, format: Format) -> Result<()> {
    let jobs = node.store.job_views().await?;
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
        let timers = (job.timers > 0).then(|| format!("{} waiting", output::counted(job.timers, "timer")));
        let notes = [job.description, job.owner.map(|owner| format!("owner: {owner}")), timers];
        let mut note = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        if job.triggers.is_empty() {
            let after =
                if job.needs.is_empty() { "-".into() } else { format!("after {}", stride_base::list_of(&job.needs)) };
            rows.push([&job.name, &after, "-", job.state, "-", "-", &last, &note].map(String::from));
        }
        for trigger in job.triggers {
            let (previous, next) = (or_dash(trigger.previous), or_dash(trigger.next));
            let note = std::mem::take(&mut note);
            rows.push(
                [&job.name, &trigger.trigger, job.timezone, trigger.state, &previous, &next, &last, &note]
                    .map(String::from),
            );
        }
    }
    table(["JOB", "TRIGGER", "ZONE", "STATE", "PREVIOUS", "NEXT", "LAST RUN", "NOTE"], rows);
    Ok(())
}

pub async fn runs(node: &Node, job: Option<String>, limit: Option<u32>, format: Format) -> Result<()> {
    if let Some(name) = job.as_ref().filter(|name| !node.config.jobs.contains_key(*name)) {
        node.store.job(name).await?;
    }
    let limit = limit.unwrap_or(if format.json { MAX_RUNS_LISTED } else { 20 });
    let runs = node.store.run_views(job.as_deref(), limit).await?;
    if format.json {
        return output::json(&runs);
    }
    let rows = runs.into_iter().map(|run| {
        let (took, ranges) = (or_dash(output::took(&run)), format!("{}/{}", run.ranges.done, run.ranges.total));
        let undo = output::undone(&run).or(run.undoes.map(|first| format!("the undo of run {first}")));
        let undo = undo.or(run.restores.then(|| "a restore".into()));
        let undo = undo.or(run.flow_state.map(|state| format!("its flow is {state}")));
        let note = run.waiting_on.or(undo).or(run.error).unwrap_or_default().chars().take(80).collect();
        let (id, state, by) = (run.id.to_string(), run.state.to_string(), run.started_by.into());
        [id, run.job, state, run.scheduled_at, by, took, ranges, count(run.rows), note]
    });
    table(["RUN", "JOB", "STATE", "SCHEDULED", "BY", "TOOK", "RANGES", "ROWS", "NOTE"], rows);
    Ok(())
}

pub async fn timers(node: &Node, job: &str, past: bool, offset: u32, limit: Option<u32>, format: Format) -> Result<()> {
    let limit = limit.unwrap_or(if format.json { MAX_RUNS_LISTED } else { 20 });
    let timers = node.store.timer_views(job, !past, offset, limit).await?;
    if format.json {
        return output::json(&timers);
    }
    let (listed, waiting) = (timers.len() as i64, node.store.job(job).await?.timer_count);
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

pub async fn status(node: &Node, id: RunId, format: Format) -> Result<()> {
    output::run(&node.store.run_view(id).await?, format.json)
}

pub async fn parts(node: &Node, id: RunId, format: Format) -> Result<()> {
    let parts = node.store.part_views(id, 0, u32::MAX).await?;
    if format.json {
        return output::json(&parts);
    }
    let row = |part: PartView| {
        [part.source, part.table, part.state.to_string(), count(part.rows), part.error.unwrap_or_default()]
    };
    table(["SOURCE", "TABLE", "STATE", "ROWS", "ERROR"], parts.into_iter().map(row));
    Ok(())
}

pub async fn events(node: &Node, id: RunId, format: Format) -> Result<()> {
    let events = node.store.events(id).await?;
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

pub async fn skipped(node: &Node, id: RunId, offset: u32, limit: Option<u32>, format: Format) -> Result<()> {
    let keys = node.store.skipped_keys(id, offset, limit.unwrap_or(u32::MAX)).await?;
    if format.json {
        return output::json(&keys);
    }
    table(["KEY", "ERROR"], keys.into_iter().map(|skipped| [output::skipped_key(&skipped), skipped.error]));
    Ok(())
}

pub async fn nodes(node: &Node, format: Format) -> Result<()> {
    let nodes = node.store.node_views().await?;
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
