//! Posts a chunk to a URL.

use super::{polled, within};
use crate::api::context::Context;
use crate::range::HeldRange;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::time::Instant;
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_db::{Returned, Rows};
use stride_effect::Request;
use stride_model::job::Success;
use stride_model::spec::Service;
use stride_process::http::{Endpoint, Reply};

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    rows: &'a RawValue,
}

/// The `fields` of a JSON object, and the rows after them.
pub(super) fn request_blocks(fields: String, rows: &Rows) -> impl Iterator<Item = Vec<u8>> {
    let start = format!(r#"{{{fields},"rows":["#).into_bytes();
    [start].into_iter().chain(rows.json_items()).chain([b"]}".to_vec()])
}

async fn post(endpoint: &Endpoint, context: &Context, rows: &Rows) -> Result<Reply> {
    // A key must always come with the same body, so what differs between attempts travels in headers.
    let mut same = serde_json::to_value(context)?;
    same.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| name != "attempt" && name != "node"));
    let own = [
        ("Idempotency-Key", context.idempotency_key().into()),
        ("Stride-Attempt", context.attempt().to_string()),
        ("Stride-Node", context.node().escape_default().to_string()),
    ];
    let mut body = Vec::new();
    request_blocks(format!(r#""context":{same}"#), rows).for_each(|block| body.extend(block));
    endpoint.post(&own, body).await
}

/// The fields in which services commonly say how a call went.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Verdict {
    success: Value,
    ok: Value,
    code: Value,
    status: Value,
    error: Value,
}

impl Verdict {
    /// The field that tells of a failure, if one plainly does.
    fn failure(&self) -> Option<&'static str> {
        let is_bad = |value: &Value| match value {
            Value::String(word) => ["error", "fail", "failed", "failure"].contains(&&*word.to_lowercase()),
            other => other.as_u64().is_some_and(|code| (400..600).contains(&code)),
        };
        let is_good =
            |value: &Value| *value == true || *value == 0 || *value == 200 || *value == "ok" || *value == "success";
        let has_error = self.error == true
            || self.error.as_str().is_some_and(|text| !["", "0", "none", "ok"].contains(&&*text.to_lowercase()))
            || self.error.as_object().is_some_and(|fields| !fields.is_empty());
        match () {
            () if self.success == false => Some("success"),
            () if self.ok == false => Some("ok"),
            () if [&self.success, &self.ok].into_iter().any(|flag| *flag == true) => None,
            () if is_bad(&self.code) => Some("code"),
            () if is_bad(&self.status) => Some("status"),
            () => (has_error && !is_good(&self.code) && !is_good(&self.status)).then_some("error"),
        }
    }
}

/// Many services answer a failure with 200.
fn check_verdict(body: &[u8]) -> Result<()> {
    let verdict = serde_json::from_slice::<Verdict>(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"));
    let Some(field) = verdict.and_then(|verdict| verdict.failure()) else { return Ok(()) };
    Err(Kind::Failed
        .error(format!("the URL's answer tells of a failure in `{field}`: {}", excerpt(body)))
        .help("if that is none, say what a success has, as in `success = { \"/code\" = 200 }`"))
}

fn check_success(body: &[u8], success: &Success) -> Result<()> {
    if success.is_empty() {
        return check_verdict(body);
    }
    let answer: Option<Value> = serde_json::from_slice(body).ok();
    for (pointer, wanted) in success {
        let found = answer.as_ref().and_then(|answer| answer.pointer(pointer));
        let is_same_float = |found: &Value| (found.is_f64() || wanted.is_f64()) && found.as_f64() == wanted.as_f64();
        if !found.is_some_and(|found| found == wanted || is_same_float(found)) {
            let message =
                format!("the URL's answer lacks {pointer} = {wanted}, which `success` asks for: {}", excerpt(body));
            return Err(Kind::Failed.error(message));
        }
    }
    Ok(())
}

fn read(reply: Reply, success: &Success, writes: bool) -> Result<Returned> {
    let body = reply.body()?;
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    check_success(body, success)?;
    match serde_json::from_slice::<Answer>(body) {
        Ok(answer) => read_rows(Some(answer.rows), "the URL", writes),
        Err(error) if writes => Err(unreadable("the URL", error)),
        Err(_) => Ok(Returned::default()),
    }
}

fn unreadable(whose: &str, why: impl std::fmt::Display) -> Error {
    Kind::Failed.error(format!("cannot read {whose}'s answer: {why}")).help("answer with {\"rows\": […]}")
}

pub(super) fn read_rows(rows: Option<&RawValue>, whose: &str, writes: bool) -> Result<Returned> {
    match rows {
        None if writes => Err(unreadable(whose, "missing field `rows`")),
        Some(rows) if writes && !rows.get().starts_with('[') => Err(unreadable(whose, "`rows` is not an array")),
        Some(rows) if writes || rows.get().contains("\"_error\"") => Returned::from_array(rows),
        _ => Ok(Returned::default()),
    }
}

pub async fn call(
    config: &Config,
    service: &Service,
    request: &Request<'_>,
    context: &Context,
    rows: &Rows,
    held: Option<&HeldRange>,
) -> Result<Returned> {
    let endpoint = Endpoint::new(config, &service.url, &service.headers)?;
    let (part, read) = (request.piece.part, |reply| read(reply, &service.success, request.writes));
    let mut call = polled::Call::new(&endpoint, part, context, held);
    if !call.recall().await? {
        held.iter().for_each(|held| held.begin_call());
        let began = Instant::now();
        let reply = within(part.spec.tolerance.timeout, "the action", post(&endpoint, context, rows)).await?;
        if !call.accept(&reply, began).await? {
            return read(reply);
        }
    }
    call.follow(read).await
}

#[cfg(test)]
mod tests {
    use super::check_verdict;

    #[test]
    fn only_an_answer_that_plainly_tells_of_a_failure_is_one() {
        for body in
            [r#"{"success":false}"#, r#"{"code":500}"#, r#"{"status":"FAILED"}"#, r#"{"error":"down","rows":[]}"#]
        {
            assert!(check_verdict(body.as_bytes()).is_err(), "{body}");
        }
        for body in [
            "",
            "OK",
            "[false]",
            r#"{"error":null,"code":0}"#,
            r#"{"ok":true,"code":404}"#,
            r#"{"rows":[{"error":"x"}]}"#,
        ] {
            assert!(check_verdict(body.as_bytes()).is_ok(), "{body}");
        }
    }
}
