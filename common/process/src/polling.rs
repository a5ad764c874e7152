//! Asks a service how a call that it has accepted is going, and has it stop one that is no longer wanted.

use crate::Node;
use crate::http::{Endpoint, Reply, TOO_LARGE};
use reqwest::{Method, StatusCode};
use std::time::Duration;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_model::part::Part;
use stride_model::range::LONGEST_WAIT;
use stride_model::run::{Run, State};
use stride_model::spec::Code;
use stride_store::{Poll, PollState};

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 5;
/// A call that is to be stopped counts as over once its service has not answered for this long.
const GIVE_UP_AFTER: Millis = 60_000;
/// The code of a stop that waits for a service.
pub const CALL_GOES_ON: &str = "call goes on";

pub enum Status {
    /// With how long the service asks to be left alone.
    Working(Option<Duration>),
    /// The service, or a proxy before it, says nothing of the call.
    Unknown(String, Option<Duration>),
    Ended(Reply),
}

async fn ask(endpoint: &Endpoint, method: Method, location: &str) -> Result<Status> {
    let reply = match tokio::time::timeout(PATIENCE, endpoint.ask(method, location)).await {
        Ok(Ok(reply)) => reply,
        Ok(Err(error)) if error.has_code(TOO_LARGE) => return Err(error),
        Ok(Err(error)) => return Ok(Status::Unknown(error.message, None)),
        Err(_) => return Ok(Status::Unknown("no answer in 30 s".into(), None)),
    };
    let wait = reply.retry_after.map(|wait| wait.min(LONGEST_WAIT));
    Ok(match reply.status.as_u16() {
        202 => Status::Working(wait),
        408 | 425 | 429 | 502..=504 => Status::Unknown(format!("it answered {}", reply.status), wait),
        _ => Status::Ended(reply),
    })
}

/// A redirect on the same origin leads to the result.
pub async fn status(endpoint: &Endpoint, location: &str) -> Result<Status> {
    let mut status = ask(endpoint, Method::GET, location).await?;
    for _ in 0..MOST_REDIRECTS {
        match &status {
            Status::Ended(reply)
                if reply.status.is_redirection()
                    && let Some(next) = endpoint.location_of(reply)? =>
            {
                status = ask(endpoint, Method::GET, &next).await?
            }
            _ => break,
        }
    }
    Ok(status)
}

/// What a step towards stopping a call has come to.
pub enum Stop {
    Over,
    GoesOn,
    /// Its service has been silent for too long.
    GivenUp(String),
}

/// Sends the DELETE or, after that, asks whether the call has ended. A service that refuses to stop it is waited for.
pub async fn stop(endpoint: Result<&Endpoint, &stride_base::Error>, poll: &mut Poll) -> Stop {
    let is_first = poll.state != PollState::Stopping;
    let status = match endpoint {
        Ok(endpoint) if is_first => ask(endpoint, Method::DELETE, &poll.location).await,
        Ok(endpoint) => status(endpoint, &poll.location).await,
        Err(error) => Ok(Status::Unknown(error.message.clone(), None)),
    };
    let is_gone =
        |reply: &Reply| reply.status.is_success() || [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&reply.status);
    let wait = match status {
        Ok(Status::Ended(reply)) if is_first && !is_gone(&reply) => None,
        Ok(Status::Ended(_)) | Err(_) => return Stop::Over,
        Ok(Status::Unknown(why, _)) if poll.silence > GIVE_UP_AFTER => return Stop::GivenUp(why),
        Ok(Status::Unknown(_, wait)) => {
            poll.wait = wait.map_or(0, |wait| wait.as_millis() as Millis);
            return Stop::GoesOn;
        }
        Ok(Status::Working(wait)) => wait,
    };
    (poll.state, poll.silence, poll.wait) = (PollState::Stopping, 0, wait.map_or(0, |wait| wait.as_millis() as Millis));
    Stop::GoesOn
}

/// Takes the next step towards stopping each call of a run that is being cancelled or has failed, or those of one range.
/// It fails while any goes on.
pub async fn stop_calls(node: &Node, run: &Run, range: Option<i64>) -> Result<()> {
    let has_url = run.spec.codes().any(|code| matches!(code, Code::Url(_)));
    if !has_url || !matches!(run.outcome, Some(State::Cancelled | State::Failed)) {
        return Ok(());
    }
    let mut polls = node.store.polls(run.id, None).await?;
    polls.retain(|poll| poll.state != PollState::Ended && range.is_none_or(|range| range == poll.range));
    let mut going_on = 0;
    for mut poll in polls {
        let part = Part::of(run.clone().into(), poll.range.min(0));
        let Some(Code::Url(service)) = part.spec.work.code() else { continue };
        if poll.state == PollState::Open {
            (poll.state, poll.wait, poll.silence) = (PollState::Unwanted, 0, 0);
            node.store.change_poll(&poll, false, None).await?;
        }
        let endpoint = Endpoint::new(&node.config, &service.url, &service.headers);
        let stopped = if poll.wait > 0 { Stop::GoesOn } else { stop(endpoint.as_ref(), &mut poll).await };
        if let Stop::GivenUp(why) = &stopped {
            let detail = format!("the call of range {} may go on, as its service cannot be asked: {why}", poll.range);
            tracing::warn!(job = run.name, run = run.id.0, "{detail}");
            node.store.note(run.id, "unstopped", detail).await?;
        }
        going_on += usize::from(matches!(stopped, Stop::GoesOn));
        node.store.change_poll(&poll, !matches!(stopped, Stop::GoesOn), None).await?;
    }
    let calls = if going_on == 1 { "its call".into() } else { format!("{going_on} calls") };
    let waiting = Kind::Unreachable.error(format!("the service to end {calls}")).with_code(CALL_GOES_ON);
    if going_on == 0 { Ok(()) } else { Err(waiting) }
}
