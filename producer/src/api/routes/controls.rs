//! Pausing, resuming, cancelling, retrying and undoing.

use super::Nothing;
use super::runs::seen_flow;
use crate::api::answer::{Answer, Answered, OUTCOME, ok};
use crate::api::call::Call;
use crate::control::Verb;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;
use stride_base::Error;
use stride_config::Role;
use stride_model::run::RunId;
use stride_store::{FlowView, RunView};

/// How long a request waits for a pause or a cancel to take effect.
const PATIENCE: Duration = Duration::from_secs(30);
pub const CANCEL: Verb = Verb::Cancel { abandon: false };

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Act {
    /// Take a flow's root run alone.
    only: bool,
    /// For `cancel`, and for admins: give up a database that is gone, or the rows left in a window.
    abandon: bool,
    /// The caller stays for the run's end, and then posts to `seen`.
    follow: bool,
}

async fn act(call: &Call, id: RunId, verb: Verb, Act { only, abandon, follow }: Act) -> Answered<()> {
    let verb = match verb {
        Verb::Cancel { .. } => Verb::Cancel { abandon },
        _ if abandon => return Err(Error::usage("`abandon` is for `cancel`", "leave it out")),
        other => other,
    };
    if abandon {
        call.caller.check_role(Role::Admin)?;
    }
    call.check_sees_flow_of(&call.store().run(id).await?).await?;
    let patience = if call.caller.has_file { Duration::MAX } else { PATIENCE };
    let Ok(is_flow) = tokio::time::timeout(patience, call.control().act(id, verb, only)).await else {
        return Ok(Answer { status: StatusCode::ACCEPTED, ..ok(())? });
    };
    let outcome = if is_flow? { "flow" } else { "run" };
    if follow {
        call.store().set_awaited(id, true).await?;
    }
    Ok(Answer { headers: vec![(OUTCOME, outcome.into())], ..ok(())? })
}

pub async fn of_run(call: Call, verb: Verb, given: Act) -> Answered<RunView> {
    let Answer { status, headers, .. } = act(&call, call.run(), verb, given).await?;
    Ok(Answer { status, headers, body: call.store().run_view(call.run()).await? })
}

pub async fn of_flow(call: Call, verb: Verb, given: Act) -> Answered<FlowView> {
    let id = seen_flow(&call).await?.id;
    let Answer { status, headers, .. } = act(&call, id, verb, given).await?;
    Ok(Answer { status, headers, body: call.store().flow_view(id).await? })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Undo {
    /// Overwrite what has been written since.
    force: bool,
    /// For admins: take nothing back, and drop the record.
    forget: bool,
}

pub async fn undo(call: Call, Undo { force, forget }: Undo) -> Answered<RunView> {
    let run = match (force, forget) {
        (true, true) => return Err(Error::usage("`forget` drops the record that `force` needs", "give only one")),
        (_, true) => {
            call.caller.check_role(Role::Admin)?;
            call.control().forget(call.run()).await?
        }
        _ => call.control().undo(call.run(), force).await?,
    };
    ok(call.store().run_view(run.id).await?)
}

pub async fn seen(call: Call, _: Nothing) -> Answered<()> {
    ok(call.store().set_awaited(call.store().run(call.run()).await?.id, false).await?)
}
