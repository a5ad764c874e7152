//! Posts a chunk to a URL.

use crate::api::context::Context;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use stride_base::Setting;
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::{Returned, Rows};
use stride_process::http;

#[derive(Serialize)]
struct Request<'a> {
    context: &'a serde_json::Value,
    rows: Box<RawValue>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    rows: &'a RawValue,
}

pub async fn call(
    config: &Config,
    url: &Setting,
    headers: &BTreeMap<String, Setting>,
    context: &Context,
    rows: Option<&Rows>,
    writes: bool,
) -> Result<Returned> {
    // A key must always come with the same body, so what differs between attempts travels in headers.
    let mut same = serde_json::to_value(context)?;
    same.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| name != "attempt" && name != "node"));
    let own = [
        ("Idempotency-Key", context.idempotency_key().into()),
        ("Stride-Attempt", context.attempt().to_string()),
        ("Stride-Node", context.node().escape_default().to_string()),
    ];
    let request = serde_json::to_vec(&Request { context: &same, rows: rows.unwrap_or(&Rows::default()).to_array()? })?;
    let body = http::post(config, url, headers, &own, request).await?;
    let unreadable = |why: &dyn std::fmt::Display| {
        Kind::Failed.error(format!("cannot read the URL's answer: {why}")).help("answer with {\"rows\": […]}")
    };
    match serde_json::from_slice::<Answer>(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)) {
        Ok(answer) if writes && !answer.rows.get().starts_with('[') => Err(unreadable(&"`rows` is not an array")),
        Ok(answer) if writes || answer.rows.get().contains("\"_error\"") => Returned::from_array(answer.rows),
        Err(error) if writes => Err(unreadable(&error)),
        _ => Ok(Returned::default()),
    }
}
