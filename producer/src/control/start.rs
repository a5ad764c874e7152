//! Starting a run, or continuing the job's unfinished one.

use super::{Control, check_not_retired, refused};
use std::sync::Arc;
use stride_base::time::{self, Millis};
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_model::job::Overlap;
use stride_model::run::{Origin, Run, State};
use stride_model::spec::Spec;
use stride_store::StoredJob;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub params: Vec<(String, String)>,
    pub scheduled_at: Option<String>,
    pub key: Option<String>,
    /// Pause after this many more chunks.
    pub limit: Option<u32>,
    pub new: bool,
}

impl Request {
    fn time(&self, spec: &Spec) -> Result<Option<Millis>> {
        self.scheduled_at.as_deref().map(|text| time::parse_time(text, spec.zone())).transpose()
    }

    /// The run that this request would add.
    pub fn draft(&self, config: &Config, name: &str, spec: &Spec, now: Millis) -> Result<Run> {
        let spec = Arc::new(spec.with_params(&self.params)?);
        config.check_complete(name, &spec)?;
        if self.key.is_some() && spec.rows.is_none() {
            return Err(Error::usage("the job has no table, and so no keys", "leave out --key"));
        }
        let at = self.time(&spec)?.unwrap_or(now);
        Ok(Run {
            listing: self.key.clone(),
            allowance: self.limit.map(Into::into),
            ..Run::draft(name, spec, Origin::Manual, at)
        })
    }

    fn check_same(&self, run: &Run) -> Result<()> {
        let differing = if run.spec.with_params(&self.params)?.params != run.spec.params {
            "--param"
        } else if self.time(&run.spec)?.is_some_and(|at| at != run.scheduled_at) {
            "--scheduled-at"
        } else if self.key != run.listing {
            "--key"
        } else {
            return Ok(());
        };
        let message =
            format!("run {} of {:?} is unfinished, and was started with another {differing}", run.id, run.name);
        Err(refused(message, format!("repeat its flags to continue it, or end it with `stride cancel {}`", run.id)))
    }
}

fn check_last_was_whole(last: Option<&Run>) -> Result<()> {
    let Some(Run { id, name, state, totals, .. }) = last.filter(|last| last.state != State::Succeeded) else {
        return Ok(());
    };
    Err(refused(
        format!(
            "run {id} of {name:?} ended as {state} with {} rows committed, which a new run would do again",
            totals.rows
        ),
        format!("`stride retry {id}` does only the rest; `stride run --new` does every row"),
    ))
}

/// Refuses a new run that would queue behind one which is going nowhere.
fn check_would_start(job: &StoredJob, unfinished: Option<&Run>, is_led: bool) -> Result<()> {
    let blocks = |run: &&Run| job.spec.firings.overlap != Overlap::Allow && (run.state == State::Paused || !is_led);
    let Some(Run { id, name, .. }) = unfinished.filter(blocks) else { return Ok(()) };
    Err(refused(
        format!("run {id} of {name:?} is unfinished, and a new run would wait for it"),
        format!("continue it by leaving out --new, or end it with `stride cancel {id}`"),
    ))
}

impl Control<'_> {
    /// Refuses to start over what a store that is gone left half done.
    async fn check_lost_run(&self, name: &str) -> Result<()> {
        let (node, job) = (self.node, self.node.store.job(name).await?);
        let Some(Ok(ledger)) = job.spec.ledger_source.as_deref().map(|source| node.ledger(Some(source))) else {
            return Ok(());
        };
        let Ok(Some((run, gate))) = ledger.unfinished(&node.config.namespace, name).await else { return Ok(()) };
        if node.store.knows(name, run).await? {
            return Ok(());
        }
        match ledger.count(gate).await?.known().unwrap_or_default().rows {
            0 => Ok(()),
            rows => Err(refused(
                format!(
                    "the ledger shows an unfinished run of {name:?} that committed {rows} rows, and this store does not know it"
                ),
                "bring back the store that it was started in, and continue or `retry` it there; or pass --new to do every row again",
            )),
        }
    }

    /// Tells whether the run is new.
    pub async fn start(&self, name: &str, request: &Request) -> Result<(Run, bool)> {
        let (store, config) = (&self.node.store, &self.node.config);
        if !request.new {
            self.check_lost_run(name).await?;
        }
        let (fresh, is_led) = (uuid::Uuid::new_v4(), config.kafka.is_some() || store.leader().await?.is_some());
        let choose = |job: &StoredJob, open: &[Run], last: Option<&Run>, now| {
            let unfinished = open.iter().find(|run| run.state != State::Queued).or(open.first());
            match unfinished {
                _ if request.new => check_would_start(job, unfinished, is_led)?,
                Some(run) => return request.check_same(run).map(|()| run.clone()),
                None => check_last_was_whole(last)?,
            }
            check_not_retired(job)?;
            Ok(Run { uuid: fresh, has_consent: self.has_consent, ..request.draft(config, name, &job.spec, now)? })
        };
        let run = store.choose_run(name, &self.actor, request.key.as_slice(), choose).await?;
        if run.uuid == fresh {
            return Ok((run, true));
        }
        match self.go_on(run.id, request.limit.map(Into::into)).await {
            // It is at its end, which is there to be followed.
            Err(error) if error.kind == Kind::Refused => Ok((run, false)),
            continued => Ok((continued?, false)),
        }
    }
}
