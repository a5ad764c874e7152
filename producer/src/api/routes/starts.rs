//! Starting, previewing and restoring.

use crate::api::answer::{Answer, Answered, OUTCOME, ok};
use crate::api::call::Call;
use crate::api::route::{malformed, plain};
use crate::control::{Request, Started, Timer};
use crate::inspection::{Draft, would_start};
use crate::key_file::KeyFile;
use crate::preview::Preview;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use stride_base::{Error, Kind, Result, time};
use stride_model::run::RunId;
use stride_model::spec::Spec;
use stride_store::RunView;

/// Each key is as the flag of `stride run` with its name.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    params: BTreeMap<String, Box<RawValue>>,
    at: Option<String>,
    name: Option<String>,
    scheduled_at: Option<String>,
    since: Option<String>,
    key: Option<String>,
    /// A composite key is an array.
    keys: Option<Vec<Box<RawValue>>>,
    keys_file: Option<KeyFile>,
    parts: Vec<String>,
    undo: bool,
    limit: Option<NonZeroU32>,
    new: bool,
    amend: bool,
    only: bool,
    /// Look at the job's tables first, and start nothing if it could only fail.
    check: bool,
    /// The caller stays for the run's end, and then posts to `seen`.
    follow: bool,
}

/// It takes no `where`, with which a token could run any SQL.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Restore {
    key: Option<String>,
    keys: Option<Vec<Box<RawValue>>>,
    keys_file: Option<KeyFile>,
    /// Only the files that this run wrote.
    run: Option<i64>,
    parts: Vec<String>,
    limit: Option<NonZeroU32>,
    check: bool,
    follow: bool,
}

/// A number keeps its digits.
fn text_of(raw: &RawValue, what: &str) -> Result<String> {
    let text = stride_db::read_json(raw.get(), |value| value.text().map(String::from)).map_err(malformed)?;
    plain(&text.ok_or_else(|| Error::usage(format!("{what} is null"), "give it a value"))?).map(String::from)
}

/// A listed key as `--key` takes it.
fn key_text(raw: &RawValue) -> Result<String> {
    let part = |raw: &RawValue| text_of(raw, "a listed key");
    match serde_json::from_str::<Vec<&RawValue>>(raw.get()).as_deref() {
        Ok([only]) => part(only),
        Ok(parts) => Ok(serde_json::to_string(&parts.iter().copied().map(part).collect::<Result<Vec<_>>>()?)?),
        Err(_) => part(raw),
    }
}

impl Start {
    /// With the job that it is for. `restore` has the run whose files it takes, if it is a restore.
    async fn request(&self, call: &Call, restore: Option<Option<i64>>) -> Result<(Request, Arc<Spec>)> {
        let Self { undo, new, amend, only, follow, .. } = *self;
        let param =
            |name: &String, raw: &RawValue| Ok((name.clone(), text_of(raw, &format!("the parameter {name:?}"))?));
        let params = self.params.iter().map(|(name, raw)| param(name, raw)).collect::<Result<_>>()?;
        let file = self.keys_file.iter().map(|file| &file.text);
        self.key.iter().chain(&self.parts).chain(file).try_for_each(|text| plain(text).map(drop))?;
        if new && amend {
            return Err(Error::usage("`new` starts another run, and `amend` continues one", "give only one"));
        }
        let spec = call.store().job(call.job()).await?.spec;
        if !only && restore.is_none() {
            call.caller.check_sees_flow(call.job(), &spec)?;
        }
        let request = Request {
            params,
            scheduled_at: self.scheduled_at.clone(),
            since: self.since.clone(),
            keys: None,
            parts: self.parts.clone(),
            limit: self.limit.map(Into::into),
            undo,
            restore: match restore {
                Some(run) => Some((None, call.control().restoring(run).await?)),
                None => None,
            },
            new,
            amend,
            only,
            follows: follow,
        };
        let request = match (&self.keys_file, self.key.is_some() || self.keys.is_some()) {
            (Some(_), true) => {
                return Err(Error::usage("keys are given both in a file and beside it", "give only one"));
            }
            (Some(file), false) => file.narrow(request, call.node(), call.job(), &spec).await?,
            (None, true) => {
                let listed = self.keys.iter().flatten().map(|key| key_text(key));
                request.with_keys(listed.chain(self.key.clone().map(Ok)).collect::<Result<_>>()?)?
            }
            (None, false) => request,
        };
        Ok((request, spec))
    }
}

/// An unfinished run was checked when it began, and a source that is out of reach is waited for.
async fn check(call: &Call, request: &Request, spec: &Arc<Spec>) -> Result<()> {
    if request.amend || (!request.new && call.control().has_unfinished(call.job()).await?) {
        return Ok(());
    }
    let run = request.draft(call.job(), spec, time::now())?;
    call.node().config.check_complete(call.job(), &run.spec)?;
    match (Draft { node: call.node(), run: &run, listed: request.keys.as_deref() }).preflight().await {
        Err(error) if error.kind != Kind::Unreachable => Err(error),
        _ => Ok(()),
    }
}

async fn answer(call: &Call, id: RunId, outcome: &str) -> Answered<RunView> {
    let status = if outcome == "new" { StatusCode::CREATED } else { StatusCode::OK };
    Ok(Answer { status, headers: vec![(OUTCOME, outcome.into())], body: call.store().run_view(id).await? })
}

async fn begin(call: Call, given: Start, restore: Option<Option<i64>>) -> Answered<RunView> {
    let (request, spec) = given.request(&call, restore).await?;
    if let Some(timer) = Timer::of(given.at, given.name) {
        let (id, is_new) = call.control().set_timer(call.job(), &request, &timer).await?;
        return answer(&call, id, if is_new { "new" } else { "had" }).await;
    }
    // It may go on with any run of the job that is open or, to amend it, with one that has ended.
    if call.caller.patterns.is_some() && !request.new {
        let is_in_flow = spec.flow.is_some() || spec.root().is_some();
        if request.amend && is_in_flow {
            let root = call.store().job(spec.root().unwrap_or(call.job())).await?;
            call.caller.check_sees_flow(&root.name, &root.spec)?;
        }
        for run in call.store().open_runs(call.job()).await? {
            call.check_sees_flow_of(&run).await?;
        }
    }
    if given.check {
        check(&call, &request, &spec).await?;
    }
    let done = |how: String| Kind::Refused.error(format!("that time has been done {how}")).help("`new` does it again");
    let started = call.control().start(call.job(), &request).await?;
    match started {
        Started::New(run) => answer(&call, run.id, "new").await,
        Started::Continued(run) => answer(&call, run.id, "continued").await,
        Started::Had(run) if !run.is_pruned => answer(&call, run.id, "had").await,
        Started::Had(run) => Err(done(format!("by run {}, which ended as {}", run.id, run.state))),
        Started::HadElsewhere(_) => Err(done("in another store".into())),
    }
}

pub async fn start(call: Call, given: Start) -> Answered<RunView> {
    begin(call, given, None).await
}

pub async fn restore(call: Call, given: Restore) -> Answered<RunView> {
    let Restore { key, keys, keys_file, run, parts, limit, check, follow } = given;
    begin(call, Start { key, keys, keys_file, parts, limit, check, follow, ..Start::default() }, Some(run)).await
}

pub async fn preview(call: Call, given: Start) -> Answered<Preview> {
    let (request, spec) = given.request(&call, None).await?;
    let run = would_start(call.node(), call.job(), &spec, &request).await?;
    ok(Preview::of(&Draft { node: call.node(), run: &run, listed: request.keys.as_deref() }, &call.api.handlers, false)
        .await?)
}
