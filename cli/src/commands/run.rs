//! `run`, `restore` and `retry`.

use super::{control, report, schedule, starting};
use crate::arguments::{Consent, Format, RunArguments, Scope};
use crate::client::{Client, Local, encoded};
use crate::output;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use stride_base::time::Millis;
use stride_base::{Error, Result};
use stride_consumer::Handlers;
use stride_model::run::RunId;
use stride_process::say;
use stride_producer::control::{Request, Started, Timer};
use stride_store::{Precedent, RunView};

/// What a request has led to.
enum Begun {
    New(RunId),
    Continued(RunId),
    /// This run has had its time, or its timer's name.
    Had(RunId),
    /// So has one that the store does not hold.
    Gone(Millis, Option<Precedent>),
}

impl RunArguments {
    fn timer(&self) -> Option<Timer> {
        Timer::of(self.at.clone(), self.name.clone())
    }

    /// As the API takes them.
    pub fn body(&self) -> Result<Value> {
        let given = &self.selection;
        let mut body = match &given.restore {
            Some((None, run)) if given.params.is_empty() && !self.dry_run => json!({ "run": run }),
            Some(_) => {
                let message = "a restore through --server takes no --where, --param or --dry-run";
                return Err(Error::usage(message, "give --key, --keys or --run, or restore with the file"));
            }
            None => json!({
                "params": given.params.iter().cloned().collect::<BTreeMap<_, _>>(),
                "scheduled_at": given.scheduled_at,
                "since": given.since,
                "only": given.only,
                "at": self.at,
                "name": self.name,
                "undo": self.undo,
                "new": self.new,
                "amend": self.amend,
            }),
        };
        body["key"] = json!(given.key);
        body["keys_file"] = json!(given.key_file()?);
        body["parts"] = json!(given.parts);
        body["limit"] = json!(self.limit);
        body["check"] = json!(true);
        body["follow"] = json!(!self.detach);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(body)
    }
}

async fn begin_on_server(client: &Client, arguments: &RunArguments) -> Result<Begun> {
    let route = if arguments.selection.restore.is_some() { "restore" } else { "runs" };
    let (path, body) = (format!("/jobs/{}/{route}", encoded(&arguments.selection.job)), arguments.body()?);
    let received = arguments.consent.post(client, &path, body).await?;
    let id = received.read::<RunView>()?.id;
    Ok(match received.outcome() {
        "continued" => Begun::Continued(id),
        "had" => Begun::Had(id),
        _ => Begun::New(id),
    })
}

async fn begin_here(local: &Local, arguments: &RunArguments, handlers: &Handlers) -> Result<Begun> {
    let RunArguments { ref selection, consent, detach, limit, undo, new, amend, .. } = *arguments;
    let (job, request) =
        (&selection.job, Request { limit, undo, new, amend, follows: !detach, ..selection.request(local).await? });
    if let Some(timer) = arguments.timer() {
        starting::before_timer(local, job, &request).await?;
        let (id, is_new) = consent.give(async |yes| local.control(yes).set_timer(job, &request, &timer).await).await?;
        return Ok(if is_new { Begun::New(id) } else { Begun::Had(id) });
    }
    starting::before_run(local, arguments, &request, handlers).await?;
    Ok(match consent.give(async |yes| local.control(yes).start(job, &request).await).await? {
        Started::New(run) => Begun::New(run.id),
        Started::Continued(run) => Begun::Continued(run.id),
        Started::Had(run) if run.is_pruned => Begun::Gone(run.scheduled_at, Some(run)),
        Started::Had(run) => Begun::Had(run.id),
        Started::HadElsewhere(at) => Begun::Gone(at, None),
    })
}

async fn show_timer(client: &Client, id: RunId, is_new: bool, format: Format) -> Result<u8> {
    let view = client.run(id).await?;
    if !is_new && view.started_at.is_some() {
        say!("nothing was changed, as the timer of that name has started");
    } else {
        schedule::say_what_holds(client, &view.job, "timers").await?;
    }
    output::run(&view, format.json).map(|()| 0)
}

pub async fn run(client: &Client, arguments: &RunArguments, handlers: Handlers) -> Result<u8> {
    let (job, format) = (&arguments.selection.job, arguments.format);
    let begun = match client.as_local() {
        Some(local) => begin_here(local, arguments, &handlers).await?,
        None => begin_on_server(client, arguments).await?,
    };
    let nothing_started = "nothing was started, as a run has had that time; --new does it again";
    let id = match begun {
        Begun::New(id) | Begun::Had(id) if arguments.timer().is_some() => {
            return show_timer(client, id, matches!(begun, Begun::New(_)), format).await;
        }
        Begun::New(id) if arguments.selection.restore.is_some() => {
            if client.job(job).await?.next.is_some() {
                say!("note: the job's next firing archives these rows again, unless its `where` leaves them out");
            }
            id
        }
        Begun::New(id) => id,
        Begun::Continued(id) => {
            let is_flow = client.run(id).await?.flow == Some(id);
            let amended =
                if arguments.amend { ", as the file has it now; chunks that are done keep what they got" } else { "" };
            say!("continuing {} {id}{amended}", if is_flow { "flow" } else { "run" });
            id
        }
        Begun::Had(id) => {
            say!("{nothing_started}");
            return report::of_either(client, id, format).await;
        }
        Begun::Gone(at, run) => {
            say!("{nothing_started}");
            return report::of_gone(job, at, run.as_ref(), format);
        }
    };
    report::follow_unless(arguments.detach, client, id, format, handlers).await
}

pub async fn retry(
    client: &Client,
    id: RunId,
    scope: Scope,
    format: Format,
    consent: Consent,
    handlers: Handlers,
) -> Result<u8> {
    if let Some(local) = client.as_local() {
        starting::before_retry(local, id, &handlers).await?;
    }
    control::command(client, id, "retry", json!({ "only": scope.only, "follow": true }), consent).await?;
    report::follow_unless(false, client, id, format, handlers).await
}
