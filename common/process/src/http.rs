//! POSTs to users' URLs. No error repeats the URL or a header, which may hold a secret.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result, time};
use stride_base::{Setting, parse_url};
use stride_config::Config;
use stride_db::MAX_CHUNK_BYTES;

/// A redirect would turn the POST into a GET, and could carry the headers to another host.
static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let client = reqwest::Client::builder().user_agent(concat!("stride/", env!("CARGO_PKG_VERSION")));
    client.redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(10)).build()
});

fn failed(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Kind::Failed.error(format!("the request failed: {}", causes.last().map(ToString::to_string).unwrap_or_default()))
}

fn retry_after(text: &str) -> Option<Duration> {
    let date = || u64::try_from(jiff::fmt::rfc2822::parse(text).ok()?.timestamp().as_millisecond() - time::now()).ok();
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| date().map(Duration::from_millis))
}

/// Returns the body of a 2xx answer. `own` are Stride's headers, beside the job's.
pub async fn post(
    config: &Config,
    url: &Setting,
    headers: &BTreeMap<String, Setting>,
    own: &[(&str, String)],
    json: Vec<u8>,
) -> Result<Vec<u8>> {
    let client = CLIENT.as_ref().map_err(|error| Kind::Failed.error(error))?;
    let mut request = client.post(parse_url(&config.expand_stored(url)?)?).body(json);
    for (name, value) in headers {
        request = request.header(name, config.expand_stored(value)?);
    }
    for (name, value) in own {
        request = request.header(*name, value);
    }
    let request = request.header("Content-Type", "application/json");
    let mut response = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(part) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&part);
        if body.len() > MAX_CHUNK_BYTES {
            return Err(Kind::Failed
                .error("the answer is over the limit of 64 MiB")
                .help("lower `chunk_size`, and go on with `stride run --amend`"));
        }
    }
    let status = response.status();
    if status.is_success() {
        return Ok(body);
    }
    // 409 is the answer to a key whose first request is still at work.
    let gives_up = status.is_client_error() && ![408, 409, 425, 429].contains(&status.as_u16());
    let said = excerpt(&body);
    let error =
        if gives_up { Kind::Permanent } else { Kind::Failed }.error(format!("the URL answered {status}: {said}"));
    let wait = response.headers().get("Retry-After").and_then(|value| retry_after(value.to_str().ok()?));
    Err(Error { retry_after: wait, ..error })
}
