//! One request: who makes it, and what they may see and do.

use super::answer::FORBIDDEN;
use super::query::Query;
use crate::control::Control;
use std::sync::Arc;
use stride_base::{Error, Kind, Result};
use stride_config::Role;
use stride_consumer::Handlers;
use stride_model::run::{Run, RunId};
use stride_model::spec::Spec;
use stride_process::Node;
use stride_store::{Actor, Store};
use wildmatch::WildMatch;

pub struct Api {
    pub node: Arc<Node>,
    pub handlers: Handlers,
}

pub struct Caller {
    pub actor: Actor,
    pub role: Role,
    /// The jobs that they see. None for all.
    pub patterns: Option<Vec<WildMatch>>,
    /// Whether the node's file is theirs.
    pub has_file: bool,
}

fn forbidden(message: String, help: &str) -> Error {
    Kind::Refused.error(message).help(help).with_code(FORBIDDEN)
}

impl Caller {
    pub fn bearer(name: &str, role: Role, jobs: Option<&[String]>) -> Self {
        let patterns = jobs.map(|jobs| jobs.iter().map(|pattern| WildMatch::new(pattern)).collect());
        Self { actor: Actor::named(name), role, patterns, has_file: false }
    }

    pub fn at_terminal(actor: Actor) -> Self {
        Self { actor, role: Role::Admin, patterns: None, has_file: true }
    }

    pub fn sees(&self, job: &str) -> bool {
        self.patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(job)))
    }

    pub fn check_role(&self, needed: Role) -> Result<()> {
        if self.role >= needed {
            return Ok(());
        }
        let message = format!("that takes the role {needed}, and the token {:?} has {}", self.actor.name, self.role);
        Err(forbidden(message, "use a token with that role"))
    }

    /// A flow is seen and controlled only by those who see all its jobs.
    pub fn check_sees_flow(&self, root: &str, spec: &Spec) -> Result<()> {
        if self.sees(root) && spec.members().all(|(job, _)| self.sees(job)) {
            return Ok(());
        }
        let message = format!("the flow has jobs that the token {:?} does not cover", self.actor.name);
        Err(forbidden(message, "use a token that covers them"))
    }
}

#[derive(Clone, Default, serde::Deserialize)]
pub struct Names {
    pub job: Option<String>,
    pub id: Option<RunId>,
    pub name: Option<String>,
}

#[derive(Clone)]
pub struct Call {
    pub api: Arc<Api>,
    pub caller: Arc<Caller>,
    /// Those in its path.
    pub names: Names,
    pub query: Query,
    pub has_consent: bool,
    pub reason: Option<String>,
}

impl Call {
    pub fn node(&self) -> &Node {
        &self.api.node
    }

    pub fn store(&self) -> &Store {
        &self.api.node.store
    }

    pub fn job(&self) -> &str {
        self.names.job.as_deref().unwrap_or_default()
    }

    pub fn run(&self) -> RunId {
        self.names.id.unwrap_or(RunId(0))
    }

    pub fn actor(&self) -> Actor {
        Actor { name: self.caller.actor.name.clone(), reason: self.reason.clone().or(self.caller.actor.reason.clone()) }
    }

    pub fn control(&self) -> Control<'_> {
        Control {
            node: self.node(),
            actor: self.actor(),
            has_consent: self.has_consent,
            has_file: self.caller.has_file,
        }
    }

    /// The job that its path is about, if that exists.
    pub async fn subject(&self) -> Result<Option<String>> {
        match (&self.names.job, self.names.id) {
            (Some(job), _) => Ok(self.store().find_job(job).await?.map(|job| job.name)),
            (_, Some(id)) => match self.store().run(id).await {
                Err(error) if error.kind == Kind::Missing => Ok(None),
                found => found.map(|run| Some(run.name)),
            },
            _ => Ok(None),
        }
    }

    /// What a token does not cover is answered as what does not exist, and no other name is suggested.
    pub async fn check_sees_subject(&self) -> Result<()> {
        let what = match (&self.names.job, self.names.id) {
            _ if self.caller.patterns.is_none() => return Ok(()),
            (Some(job), _) => format!("job {job:?}"),
            (_, Some(id)) => format!("run {id}"),
            _ => return Ok(()),
        };
        match self.subject().await?.is_some_and(|job| self.caller.sees(&job)) {
            true => Ok(()),
            false => Err(Kind::Missing.error(format!("there is no {what} among this token's jobs"))),
        }
    }

    /// Whatever sets a run of a flow going may start the flow's other jobs.
    pub async fn check_sees_flow_of(&self, run: &Run) -> Result<()> {
        let Some(flow) = run.flow.filter(|_| self.caller.patterns.is_some()) else { return Ok(()) };
        let root = self.store().run(flow).await?;
        self.caller.check_sees_flow(&root.name, &root.spec)
    }

    /// The jobs that a listing may show. None for all.
    pub async fn listed_jobs(&self) -> Result<Option<Vec<String>>> {
        let names = match self.query.text("job") {
            Some(job) => vec![job.to_owned()],
            None if self.caller.patterns.is_none() => return Ok(None),
            None => self.store().job_names().await?,
        };
        Ok(Some(names.into_iter().filter(|name| self.caller.sees(name)).collect()))
    }
}
