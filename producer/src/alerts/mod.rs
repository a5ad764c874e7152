//! Alerts: what they say, and their way to a URL or a chat.

mod chat;
pub(crate) mod delivery;

use serde_json::{Value, json};
use std::net::SocketAddr;
use stride_base::Result;
use stride_model::member::Role;
use stride_model::notify::Notify;
use stride_model::run::RunId;
use stride_process::Node;
use stride_store::Alert;
use tokio::sync::OnceCell;

/// `[api] url`, or else where a producer listens.
async fn console_url(node: &Node) -> Result<Option<String>> {
    if let Some(url) = &node.config.api.url {
        return Ok(Some(url.trim_end_matches('/').into()));
    }
    let producers = node.store.members().await?.into_iter().filter(|member| member.role == Role::Producer);
    let mut places = producers.filter_map(|member| Some((member.address?.parse::<SocketAddr>().ok()?, member.node)));
    Ok(places.next().map(|(address, node)| match address.ip().is_unspecified() {
        true => format!("http://{}:{}", node.split(':').next().unwrap_or_default(), address.port()),
        false => format!("http://{address}"),
    }))
}

/// Where alerts link to. It is looked up for the first alert of a pass, and kept for the others.
#[derive(Default)]
pub(crate) struct Console(OnceCell<Option<String>>);

/// One for each listener. `body` gains the `url` of its run's page, or else of its job's.
pub(crate) async fn for_each(
    node: &Node,
    console: &Console,
    listeners: Vec<Notify>,
    key: String,
    run: Option<RunId>,
    mut body: Value,
) -> Result<Vec<Alert>> {
    let page = match run {
        Some(run) => format!("run={run}"),
        None => {
            let job = body["job"].as_str().unwrap_or_default();
            format!("job={}", percent_encoding::utf8_percent_encode(job, percent_encoding::NON_ALPHANUMERIC))
        }
    };
    let url = console.0.get_or_try_init(|| console_url(node)).await?;
    body["url"] = url.as_ref().map(|url| format!("{url}/#{page}")).into();
    Ok(listeners.into_iter().map(|to| Alert { to, key: key.clone(), run, body: body.clone() }).collect())
}

/// An idempotency key for an alert that no run has.
pub(crate) fn key_of(node: &Node, name: &str) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::nil(), format!("{}/{name}", node.config.namespace).as_bytes()).to_string()
}

/// Sends a message that says it is a test.
pub async fn test(node: &Node, job: &str, to: &Notify) -> Result<()> {
    let body = json!({ "job": job, "state": "test", "error": null, "url": node.config.api.url });
    delivery::send(node, &Alert { to: to.clone(), key: uuid::Uuid::new_v4().to_string(), run: None, body }).await
}
