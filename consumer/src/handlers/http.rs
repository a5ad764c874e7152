//! Posts a chunk to a URL.

use crate::context::Context;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use stride_common::config::Setting;
use stride_common::rows::{Returned, Rows};
use stride_common::{Kind, Result, http};

#[derive(Serialize)]
struct Request<'a> {
    context: &'a Context,
    rows: Box<RawValue>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    rows: &'a RawValue,
}

pub async fn call(
    url: &Setting,
    headers: &BTreeMap<String, Setting>,
    context: &Context,
    rows: Option<&Rows>,
    writes: bool,
) -> Result<Returned> {
    let request = serde_json::to_vec(&Request { context, rows: rows.unwrap_or(&Rows::default()).to_array()? })?;
    let body = http::post(url, headers, context.idempotency_key(), request).await?;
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
