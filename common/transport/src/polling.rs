//! The store as a transport: a consumer asks it for the ranges that were sent to it.

use crate::inbox::{Delivery, Feed, Inbox, Reception};
use serde_json::value::RawValue;
use std::collections::HashSet;
use std::time::Duration;
use stride_base::{Result, back_off};
use stride_model::range::Ticket;
use stride_store::{Store, Topic};

/// A wake-up comes only through Redis or from this process. So it asks often just after it has had work, and then
/// less and less.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Delivers what was not there the last time, and tells whether there was any.
async fn poll(store: &Store, node: &str, feed: &Feed, delivered: &mut HashSet<Ticket>) -> Result<bool> {
    let waiting = store.deliveries(node).await?;
    let known = std::mem::replace(delivered, waiting.iter().map(|(claim, _)| claim.ticket).collect());
    for (claim, rows) in waiting.into_iter().filter(|(claim, _)| !known.contains(&claim.ticket)) {
        // One with no claim is counted as unreadable, and sent again when its lease ends.
        let (claim, rows) =
            rows.map(RawValue::from_string).transpose().map_or((None, None), |rows| (Some(claim), rows));
        feed.deliveries.try_send(Delivery { claim, rows, _receipt: None }).ok();
    }
    Ok(!delivered.is_subset(&known))
}

async fn run(store: Store, node: String, feed: Feed) {
    feed.reception.send_replace(Reception { has_joined: true, is_listening: true, ..Reception::default() });
    let (mut sent, mut delivered, mut quiet_polls) = (store.wake.listen(Topic::Sent), HashSet::new(), 0);
    loop {
        match poll(&store, &node, &feed, &mut delivered).await {
            Ok(true) => quiet_polls = 0,
            Ok(false) => quiet_polls += 1,
            // The consumer's own reports meet the same failure, and log it.
            Err(_) => quiet_polls = i64::from(u8::MAX),
        }
        tokio::select! {
            () = sent.wait(back_off::after(quiet_polls / 4, SHORTEST_WAIT, LONGEST_WAIT)) => {}
            () = feed.hints.has_room.notified() => quiet_polls = 0,
        }
    }
}

pub(crate) fn subscribe(store: Store, node: String) -> Inbox {
    Inbox::fed_by(|feed| async move {
        feed.stop.clone().run_until_cancelled(run(store, node, feed)).await;
    })
}
