//! Requests to users' URLs. No error repeats the URL or a header, which may hold a secret.

use reqwest::{Method, StatusCode, Url};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result, time};
use stride_base::{Setting, parse_url};
use stride_config::Config;
use stride_db::MAX_CHUNK_BYTES;

/// The code of an answer that is over the limit.
pub(crate) const TOO_LARGE: &str = "too large";

/// A redirect would turn the POST into a GET, and could carry the headers to another host.
static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let client = reqwest::Client::builder().user_agent(concat!("stride/", env!("CARGO_PKG_VERSION")));
    client.redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(10)).build()
});

pub fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

fn failed(error: reqwest::Error) -> Error {
    Kind::Failed.error(format!("the request failed: {}", cause_of(error)))
}

fn retry_after(text: &str) -> Option<Duration> {
    let date = || u64::try_from(jiff::fmt::rfc2822::parse(text).ok()?.timestamp().as_millisecond() - time::now()).ok();
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| date().map(Duration::from_millis))
}

/// A job's URL and its headers, with their variables filled in.
pub struct Endpoint {
    url: Url,
    headers: Vec<(String, String)>,
}

pub struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    /// Its `Location`, made absolute.
    location: Option<Result<Url>>,
    body: Vec<u8>,
}

impl Reply {
    /// That of a 2xx answer.
    pub fn body(self) -> Result<Vec<u8>> {
        let Self { status, retry_after, body, .. } = self;
        if status.is_success() {
            return Ok(body);
        }
        // 409 is the answer to a key whose first request is still at work.
        let gives_up = status.is_client_error() && ![408, 409, 425, 429].contains(&status.as_u16());
        let kind = if gives_up { Kind::Permanent } else { Kind::Failed };
        Err(Error { retry_after, ..kind.error(format!("the URL answered {status}: {}", excerpt(&body))) })
    }
}

impl Endpoint {
    pub fn new(config: &Config, url: &Setting, headers: &BTreeMap<String, Setting>) -> Result<Self> {
        let expanded = |(name, value): (&String, _)| Ok((name.clone(), config.expand_stored(value)?));
        let headers = headers.iter().map(expanded).collect::<Result<_>>()?;
        Ok(Self { url: parse_url(&config.expand_stored(url)?)?, headers })
    }

    pub fn add_to_query(&mut self, name: &str, value: &str) {
        self.url.query_pairs_mut().append_pair(name, value);
    }

    async fn send(&self, method: Method, url: Url, own: &[(&str, String)], json: Option<Vec<u8>>) -> Result<Reply> {
        let mut request = CLIENT.as_ref().map_err(|error| Kind::Failed.error(error))?.request(method, url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        for (name, value) in own {
            request = request.header(*name, value);
        }
        if let Some(json) = json {
            request = request.header("Content-Type", "application/json").body(json);
        }
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        while let Some(part) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&part);
            if body.len() > MAX_CHUNK_BYTES {
                return Err(Kind::Failed
                    .error("the answer is over the limit of 64 MiB")
                    .help("lower `chunk_size`, and go on with `stride run --amend`")
                    .with_code(TOO_LARGE));
            }
        }
        let header = |name| response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let unreadable = |error| Kind::Permanent.error(format!("cannot read the answer's Location: {error}"));
        let location = header("Location").map(|text| response.url().join(&text).map_err(unreadable));
        let retry_after = header("Retry-After").and_then(|text| retry_after(&text));
        Ok(Reply { status: response.status(), retry_after, location, body })
    }

    /// `own` are Stride's headers, beside the job's.
    pub async fn post(&self, own: &[(&str, String)], json: Vec<u8>) -> Result<Reply> {
        self.send(Method::POST, self.url.clone(), own, Some(json)).await
    }

    /// The path and the query of a reply's `Location`. The job's headers must reach no other origin.
    pub fn location_of(&self, reply: &Reply) -> Result<Option<String>> {
        let Some(url) = reply.location.clone().transpose()? else { return Ok(None) };
        if url.origin() != self.url.origin() {
            let message =
                format!("the URL answered {} with a Location on another origin, which is not asked", reply.status);
            let help = "have the service answer with a path; see whether its work was done before you retry";
            return Err(Kind::Permanent.error(message).help(help));
        }
        Ok(Some(format!("{}{}", url.path(), url.query().map(|query| format!("?{query}")).unwrap_or_default())))
    }

    /// Asks at a place that `location_of` gave.
    pub(crate) async fn ask(&self, method: Method, location: &str) -> Result<Reply> {
        let (mut url, parts) = (self.url.clone(), location.split_once('?'));
        url.set_path(parts.map_or(location, |(path, _)| path));
        url.set_query(parts.map(|(_, query)| query));
        self.send(method, url, &[], None).await
    }
}
