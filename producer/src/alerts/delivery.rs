//! Sends the alerts that are queued, each at least once, and to each chat no faster than it takes them.

use super::chat;
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::time::{self, DAY};
use stride_base::{Kind, Result, back_off};
use stride_model::run::RunId;
use stride_process::{Node, http};
use stride_store::{Alert, Queued};

const TIMEOUT: Duration = Duration::from_secs(10);
/// With a wait that doubles from a second, about an hour.
const MAX_TRIES: i64 = 12;
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);
/// An alert whose turn is further off goes back into the queue.
const LONGEST_SLEEP: Duration = Duration::from_secs(4);

/// When each chat next takes a message from this process.
static FREE_AT: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

pub(super) async fn send(node: &Node, Alert { to, key, body, .. }: &Alert) -> Result<()> {
    let secret = to.secret.as_ref().map(|secret| node.config.expand_stored(secret)).transpose()?;
    let mut message = chat::message(body, to.format, secret.as_deref(), time::now())?;
    let mut endpoint = http::Endpoint::new(&node.config, &to.url, &to.headers)?;
    message.query.iter().for_each(|(name, value)| endpoint.add_to_query(name, value));
    message.headers.push(("Idempotency-Key", key.clone()));
    let posted = tokio::time::timeout(TIMEOUT, endpoint.post(&message.headers, message.body)).await;
    chat::check_answer(to.format, &posted.map_err(|_| Kind::Timeout.error("the URL did not answer in 10 s"))??.body()?)
}

/// Takes the chat's next turn, if that is near.
fn take_turn(alert: &Alert) -> Result<Option<Instant>> {
    let (now, mut all) = (Instant::now(), FREE_AT.lock().unwrap_or_else(PoisonError::into_inner));
    all.retain(|_, free_at| *free_at > now);
    let free_at = all.entry(serde_json::to_string(&alert.to.url)?).or_insert(now);
    let turn = Some(*free_at).filter(|turn| *turn - now <= LONGEST_SLEEP);
    *free_at += turn.map_or(Duration::ZERO, |_| chat::gap(alert.to.format));
    Ok(turn)
}

/// `place` is its own among those that are due.
async fn deliver(node: &Node, queued: &Queued, place: u32) -> Result<()> {
    let (store, alert) = (&node.store, &queued.alert);
    let sent = match take_turn(alert)? {
        Some(turn) => {
            tokio::time::sleep_until(turn.into()).await;
            send(node, alert).await
        }
        None if queued.age > DAY => Err(Kind::Failed.error("it has waited a day for its turn in the chat")),
        None => {
            let wait = chat::gap(alert.to.format) * place;
            return store.settle_alert(queued, None, Some(wait.as_millis() as i64)).await;
        }
    };
    let Err(error) = sent else { return store.settle_alert(queued, Some(("notified", None)), None).await };
    tracing::warn!(job = alert.body["job"].as_str(), run = alert.run.map(|run| run.0), "cannot notify: {error}");
    let wait = back_off::after(queued.tries, Duration::from_secs(1), LONGEST_WAIT);
    let wait = wait.max(error.retry_after.unwrap_or_default().min(LONGEST_WAIT));
    let again_in = (queued.tries < MAX_TRIES && queued.age <= DAY).then_some(wait.as_millis() as i64);
    store.settle_alert(queued, Some(("not notified", Some(error.to_string()))), again_in).await
}

/// Tells how many were due.
pub async fn pass(node: &Node, only: Option<RunId>) -> Result<usize> {
    let due = node.store.due_alerts(only).await?;
    let deliveries: Vec<_> = due.iter().zip(1..).map(|(queued, place)| deliver(node, queued, place)).collect();
    join_all(deliveries).await.into_iter().collect::<Result<()>>().map(|()| due.len())
}
