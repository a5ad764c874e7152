//! `run`, `restore` and `retry`.

use crate::arguments::{Consent, Format, RunArguments, Scope, Selection};
use crate::consent::control;
use crate::inspection::Draft;
use crate::{follow, key_file, output, stand_in};
use std::sync::Arc;
use stride_base::time::Millis;
use stride_base::{Kind, Result, time};
use stride_config::Config;
use stride_consumer::Handlers;
use stride_consumer::internal::{Consumer, Topology};
use stride_effect::inspect::is_left_to_before;
use stride_model::flow::Standing;
use stride_model::run::{Origin, Run, RunId, State};
use stride_model::spec::Restoring;
use stride_process::say;
use stride_process::{FailureLog, Node};
use stride_producer::apply;
use stride_producer::control::{Request, Started, Timer, Verb};
use stride_store::{Precedent, RunView};

impl Selection {
    /// A file of keys is read as its job's table has them.
    pub async fn request(&self, node: &Node) -> Result<Request> {
        let Self { params, scheduled_at, since, parts, only, .. } = self.clone();
        let restore = match self.restore.clone() {
            Some((filter, run)) if node.store.exists().await? => Some((filter, control(node).restoring(run).await?)),
            Some((filter, run)) => Some((filter, Restoring { run: run.map(|number| (number, None)) })),
            None => None,
        };
        let request = Request { params, scheduled_at, since, parts, only, restore, ..Request::default() };
        let Some(file) = &self.keys else {
            return self.key.clone().map_or(Ok(request.clone()), |key| request.with_keys(vec![key]));
        };
        let run = request.clone().with_keys(Vec::new())?.draft(&self.job, node.config.job(&self.job)?, time::now())?;
        request.with_keys(key_file::read(&Draft { node, run: &run, listed: None }, file, &self.columns).await?)
    }
}

async fn check_able(node: &Arc<Node>, run: &Run, handlers: &Handlers) -> Result<()> {
    let own = Consumer::new(node.clone(), handlers.clone(), Topology::StandIn(run.id), None)?.member;
    stand_in::check_able(node, &own, run).await?;
    for (name, spec) in run.spec.members().filter(|(_, spec)| spec.codes().next().is_some()) {
        stand_in::check_able(node, &own, &run.draft_of_member(name, spec)?).await?;
    }
    Ok(())
}

/// Refuses a ledger that cannot be brought up to date. Any other failure is the leader's to report.
async fn upgrade_ledger(node: &Node, run: &Run) -> Result<()> {
    let Ok(ledger) = node.ledger(run.spec.ledger_source.as_deref()) else { return Ok(()) };
    ledger.upgrade().await.or_else(|error| if error.kind == Kind::Usage { Err(error) } else { Ok(()) })
}

/// Fails for a mistake or a service out of reach. An error in the SQL itself is left for the run to report.
async fn preflight(node: &Node, run: &Run, listed: Option<&[String]>) -> Result<()> {
    match (Draft { node, run, listed }).hazards().await {
        Ok(hazards) => hazards.iter().for_each(|hazard| tracing::warn!("{hazard}")),
        Err(error) if is_left_to_before(run, &error) => {}
        Err(error) if matches!(error.kind, Kind::Usage | Kind::Missing | Kind::Unreachable) => return Err(error),
        Err(_) => {}
    }
    node.transport()?.prepare(&run.spec.placement.pool).await?;
    if let Some(redis) = &node.redis {
        redis.ping().await.unwrap_or_else(|error| tracing::warn!("{error}; the run goes on without Redis"));
    }
    Ok(())
}

/// Prints a run that is at rest, and returns the exit status.
async fn report(node: &Node, view: &RunView, format: Format) -> Result<u8> {
    output::run(view, format.json)?;
    output::check()?;
    FailureLog::of("noting that the run is reported").note(node.store.set_awaited(view.id, false).await);
    let run = &view.run;
    Ok(match run.state {
        _ if run.undone_by.is_some() => 1,
        State::Succeeded => 0,
        State::Paused if run.chunk_limit.is_some_and(|limit| run.totals.chunks_done >= limit) => 0,
        State::Paused if run.is_doubted && run.opened == 0 => 2,
        _ => 1,
    })
}

/// The same for a run of a flow. It has done well if all that descends from it has, as far as that could start.
async fn report_in_flow(node: &Node, id: RunId, format: Format) -> Result<u8> {
    let (flow, own) = (node.store.flow_view(id).await?, node.store.run_view(id).await?);
    let status = if flow.id == id { 0 } else { report(node, &own, format).await? };
    if flow.id == id || !format.json {
        output::flow(&flow, format.json)?;
        output::check()?;
    }
    FailureLog::of("noting that the run is reported").note(node.store.set_awaited(id, false).await);
    let branch = flow.root.spec.flow.as_ref().map(|flow| flow.graph.branch(&own.job)).unwrap_or_default();
    let mut states = flow.jobs.iter().filter(|job| branch.contains(&job.job.as_str())).map(|job| job.state);
    let is_at_limit = own.state == State::Paused && own.run.chunk_limit.is_some();
    let has_done_well = match flow.id == id {
        true => flow.state == State::Succeeded,
        false => states.all(|state| matches!(state, Standing::Has(State::Succeeded) | Standing::Blocked)),
    };
    Ok(status.max(u8::from(!has_done_well && !is_at_limit)))
}

async fn report_either(node: &Node, id: RunId, format: Format) -> Result<u8> {
    match follow::flow_of(node, id).await? {
        Some(_) => report_in_flow(node, id, format).await,
        None => report(node, &node.store.run_view(id).await?, format).await,
    }
}

async fn finish(node: &Arc<Node>, id: RunId, format: Format, handlers: Handlers) -> Result<u8> {
    match follow::to_rest(node, id, handlers).await? {
        Some(view) => report(node, &view, format).await,
        None => report_in_flow(node, id, format).await,
    }
}

/// Prints what is known of a run that the store does not hold.
fn report_gone(job: &str, at: Millis, run: Option<&Precedent>, format: Format) -> Result<u8> {
    let (at, state) = (time::rfc3339(at), run.map_or(State::Succeeded, |run| run.state));
    if format.json {
        let (id, rows) = run.map(|run| (run.id, run.rows)).unzip();
        output::json(&serde_json::json!({ "id": id, "job": job, "state": state, "scheduled_at": at, "rows": rows }))?;
    } else {
        let which = run.map_or("a run in another store".into(), |run| format!("run {}, since pruned,", run.id));
        output::line(format!("{which} has had {job} for {at}: {state}"));
    }
    Ok(u8::from(state != State::Succeeded))
}

async fn set_timer(
    node: &Node,
    job: &str,
    request: &Request,
    timer: &Timer,
    format: Format,
    consent: Consent,
) -> Result<()> {
    let draft = request.draft(job, node.config.job(job)?, time::now())?;
    draft.spec.check_takes_timers()?;
    node.config.check_complete(job, &draft.spec)?;
    match preflight(node, &draft, request.keys.as_deref()).await {
        // What it needs may be there by its time.
        Err(error) if matches!(error.kind, Kind::Unreachable | Kind::Missing) => tracing::warn!("{error}"),
        checked => checked?,
    }
    apply::for_run(node, job).await?;
    let (id, is_new) = consent.give(node, async |control| control.set_timer(job, request, timer).await).await?;
    let view = node.store.run_view(id).await?;
    if !is_new && view.run.started_at.is_some() {
        say!("nothing was changed, as the timer of that name has started");
    } else if node.store.job(job).await?.is_paused {
        say!("the job is paused, which holds its timers until `stride resume {job}`");
    } else if node.store.leader().await?.is_none() {
        say!("no producer is running; `stride serve` starts timers");
    }
    output::run(&view, format.json)
}

pub async fn run(config: Config, arguments: RunArguments, handlers: Handlers) -> Result<u8> {
    if arguments.dry_run {
        return super::dry_run::dry_run(config, &arguments, &handlers).await;
    }
    let RunArguments { selection, format, consent, detach, limit, undo, new, amend, at, name, .. } = arguments;
    let timer = Timer::of(at, name);
    let name = &selection.job;
    let (spec, node) = (config.job(name)?.clone(), Node::open(config).await?);
    let request = Request { limit, undo, new, amend, follows: !detach, ..selection.request(&node).await? };
    if let Some(timer) = timer {
        return set_timer(&node, name, &request, &timer, format, consent).await.map(|()| 0);
    }
    let plain = Run::draft(name, if request.only { spec.alone()?.into() } else { spec.clone() }, Origin::Manual, 0);
    if !detach {
        check_able(&node, &plain, &handlers).await?;
    }
    // An unfinished run has its own definition and parameters, which were checked when it began.
    let continues = amend || (!new && control(&node).has_unfinished(name).await?);
    if !continues {
        let draft = request.draft(name, &spec, time::now())?;
        node.config.check_complete(name, &draft.spec)?;
        match preflight(&node, &draft, request.keys.as_deref()).await {
            Err(error) if detach && error.kind == Kind::Unreachable => tracing::warn!("{error}; the run will wait"),
            checked => checked?,
        }
    }
    upgrade_ledger(&node, &plain).await?;
    apply::for_run(&node, name).await?;
    let nothing_started = "nothing was started, as a run has had that time; --new does it again";
    let run = match consent.give(&node, async |control| control.start(name, &request).await).await? {
        Started::New(run) if request.restore.is_some() && spec.is_scheduled() => {
            say!("note: the job's next firing archives these rows again, unless its `where` leaves them out");
            run
        }
        Started::New(run) => run,
        Started::Continued(run) => {
            let amended = ", as the file has it now; chunks that are done keep what they got";
            say!(
                "continuing {} {}{}",
                if run.leads_flow() { "flow" } else { "run" },
                run.id,
                if amend { amended } else { "" }
            );
            run
        }
        Started::Had(run) => {
            say!("{nothing_started}");
            return match run.is_pruned {
                true => report_gone(name, run.scheduled_at, Some(&run), format),
                false => report_either(&node, run.id, format).await,
            };
        }
        Started::HadElsewhere(at) => {
            say!("{nothing_started}");
            return report_gone(name, at, None, format);
        }
    };
    follow_unless(detach, &node, run.id, format, handlers).await
}

pub async fn follow_unless(
    detach: bool,
    node: &Arc<Node>,
    id: RunId,
    format: Format,
    handlers: Handlers,
) -> Result<u8> {
    if detach {
        let view = node.store.run_view(id).await?;
        return match view.run.leads_flow() && !format.json {
            true => output::flow(&node.store.flow_view(id).await?, false),
            false => output::run(&view, format.json),
        }
        .map(|()| 0);
    }
    finish(node, id, format, handlers).await
}

pub async fn retry(
    node: Arc<Node>,
    id: RunId,
    scope: Scope,
    format: Format,
    consent: Consent,
    handlers: Handlers,
) -> Result<u8> {
    let run = node.store.run(id).await?;
    if node.config.jobs.contains_key(&run.name) {
        apply::for_run(&node, &run.name).await?;
    }
    upgrade_ledger(&node, &run).await?;
    let stored = node.store.job(&run.name).await?;
    if run.undoes.is_none() {
        check_able(&node, &Run { spec: control(&node).current(&stored), ..run }, &handlers).await?;
    }
    consent.give(&node, async |control| control.act(id, Verb::Retry, scope.only).await).await?;
    node.store.set_awaited(id, true).await?;
    finish(&node, id, format, handlers).await
}
