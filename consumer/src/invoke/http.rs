//! Posts a chunk to a URL.

use crate::api::context::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use stride_base::Setting;
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::Returned;
use stride_process::http;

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
    lines: &[u8],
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
    let mut request = format!(r#"{{"context":{same},"rows":["#).into_bytes();
    request.extend(lines.trim_ascii_end().iter().map(|byte| if *byte == b'\n' { b',' } else { *byte }));
    request.extend(b"]}");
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
