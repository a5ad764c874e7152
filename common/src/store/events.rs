//! A run's trace. Events are written in the transaction that makes them true.

use super::{Store, StoreTx};
use crate::range::Range;
use crate::run::RunId;
use crate::{Result, args, time};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    #[serde(skip)]
    run: RunId,
    pub at: String,
    pub event: String,
    pub range: Option<i64>,
    pub attempt: Option<i64>,
    pub node: Option<String>,
    pub detail: Option<String>,
}

impl StoreTx<'_> {
    pub(super) fn note_run(&mut self, run: RunId, event: impl ToString, detail: Option<String>) {
        self.events.push(Event {
            run,
            at: String::new(),
            event: event.to_string(),
            range: None,
            attempt: None,
            node: None,
            detail,
        });
    }

    pub(super) fn note_range(&mut self, range: &Range, event: &str, detail: Option<String>) {
        let (ticket, node) = (range.ticket, range.node.clone());
        let (range, attempt) = (Some(ticket.range), Some(ticket.attempt));
        self.events.push(Event {
            run: ticket.run,
            at: String::new(),
            event: event.into(),
            range,
            attempt,
            node,
            detail,
        });
    }

    pub(super) async fn write_events(&mut self) -> Result<()> {
        if self.events.is_empty() {
            return Ok(());
        }
        let now = self.now().await?;
        let rows =
            self.events.drain(..).map(|e| args![e.run, now, e.event, e.range, e.attempt, e.node, e.detail]).collect();
        self.insert("@events (run_id, happened_at, kind, range_no, attempt, node, detail)", rows).await
    }
}

impl Store {
    pub async fn events(&self, run: RunId) -> Result<Vec<Event>> {
        self.run(run).await?;
        let sql = "SELECT happened_at, kind, range_no, attempt, node, detail FROM @events WHERE run_id = ? ORDER BY id";
        let events = self.query(sql, args![run]).await?.into_iter().map(|mut row| {
            Ok(Event {
                run,
                at: time::rfc3339(row.int()?),
                event: row.text()?,
                range: row.maybe_int()?,
                attempt: row.maybe_int()?,
                node: row.maybe_text()?,
                detail: row.maybe_text()?,
            })
        });
        events.collect()
    }
}
