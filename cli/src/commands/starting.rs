//! What a person with the file has checked and stored before a run is started or retried.

use crate::arguments::{RunArguments, Selection};
use crate::client::Local;
use crate::stand_in;
use std::sync::Arc;
use stride_base::{Kind, Result, time};
use stride_consumer::Handlers;
use stride_consumer::internal::{Consumer, Topology};
use stride_model::run::{Origin, Run, RunId};
use stride_model::spec::Restoring;
use stride_process::Node;
use stride_producer::apply;
use stride_producer::control::Request;
use stride_producer::inspection::Draft;
use stride_producer::key_file::KeyFile;

impl Selection {
    pub fn key_file(&self) -> Result<Option<KeyFile>> {
        self.keys.as_ref().map(|file| KeyFile::open(file, &self.columns)).transpose()
    }

    pub async fn request(&self, local: &Local) -> Result<Request> {
        let (Self { params, scheduled_at, since, parts, only, .. }, node) = (self.clone(), &local.node);
        let restore = match self.restore.clone() {
            Some((filter, run)) if node.store.exists().await? => {
                Some((filter, local.control(false).restoring(run).await?))
            }
            Some((filter, run)) => Some((filter, Restoring { run: run.map(|number| (number, None)) })),
            None => None,
        };
        let request = Request { params, scheduled_at, since, parts, only, restore, ..Request::default() };
        match (self.key_file()?, &self.key) {
            (Some(file), _) => file.narrow(request, node, &self.job, node.config.job(&self.job)?).await,
            (None, Some(key)) => request.with_keys(vec![key.clone()]),
            (None, None) => Ok(request),
        }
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

async fn preflight(node: &Node, run: &Run, request: &Request) -> Result<()> {
    node.config.check_complete(&run.name, &run.spec)?;
    let hazards = Draft { node, run, listed: request.keys.as_deref() }.preflight().await?;
    hazards.iter().for_each(|hazard| tracing::warn!("{hazard}"));
    node.transport()?.prepare(&run.spec.placement.pool).await?;
    if let Some(redis) = &node.redis {
        redis.ping().await.unwrap_or_else(|error| tracing::warn!("{error}; the run goes on without Redis"));
    }
    Ok(())
}

pub async fn before_timer(Local { node, actor }: &Local, job: &str, request: &Request) -> Result<()> {
    let draft = request.draft(job, node.config.job(job)?, time::now())?;
    draft.spec.check_takes_timers()?;
    match preflight(node, &draft, request).await {
        // What it needs may be there by its time.
        Err(error) if matches!(error.kind, Kind::Unreachable | Kind::Missing) => tracing::warn!("{error}"),
        checked => checked?,
    }
    apply::for_run(node, job, actor).await
}

pub async fn before_run(local: &Local, arguments: &RunArguments, request: &Request, handlers: &Handlers) -> Result<()> {
    let (node, name, detach) = (&local.node, &arguments.selection.job, arguments.detach);
    let spec = node.config.job(name)?;
    let plain = Run::draft(name, if request.only { spec.alone()?.into() } else { spec.clone() }, Origin::Manual, 0);
    if !detach {
        check_able(node, &plain, handlers).await?;
    }
    // An unfinished run has its own definition and parameters, which were checked when it began.
    let continues = request.amend || (!request.new && local.control(false).has_unfinished(name).await?);
    if !continues {
        match preflight(node, &request.draft(name, spec, time::now())?, request).await {
            Err(error) if detach && error.kind == Kind::Unreachable => tracing::warn!("{error}; the run will wait"),
            checked => checked?,
        }
    }
    upgrade_ledger(node, &plain).await?;
    apply::for_run(node, name, &local.actor).await
}

pub async fn before_retry(local: &Local, id: RunId, handlers: &Handlers) -> Result<()> {
    let (node, run) = (&local.node, local.node.store.run(id).await?);
    if node.config.jobs.contains_key(&run.name) {
        apply::for_run(node, &run.name, &local.actor).await?;
    }
    upgrade_ledger(node, &run).await?;
    let stored = node.store.job(&run.name).await?;
    if run.undoes.is_none() {
        check_able(node, &Run { spec: local.control(false).current(&stored), ..run }, handlers).await?;
    }
    Ok(())
}
