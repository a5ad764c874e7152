//! A run's trace: what was asked of it, and what became of it. Each event is written in the transaction that makes it true.

use crate::tx::StoreTx;
use crate::{Actor, Page, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stride_base::{Result, time};
use stride_db::{Row, args};
use stride_model::lifecycle::Command;
use stride_model::range::{Range, Ticket};
use stride_model::run::RunId;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub id: i64,
    pub at: String,
    pub event: String,
    pub range: Option<i64>,
    pub attempt: Option<i64>,
    pub node: Option<String>,
    pub actor: Option<String>,
    pub detail: Option<String>,
}

pub(crate) struct NewEvent {
    run: RunId,
    event: String,
    ticket: Option<Ticket>,
    node: Option<String>,
    actor: Option<Actor>,
    detail: Option<String>,
}

impl NewEvent {
    fn new(run: RunId, event: impl ToString, detail: Option<String>) -> Self {
        Self { run, event: event.to_string(), ticket: None, node: None, actor: None, detail }
    }
}

impl StoreTx<'_> {
    pub(crate) fn note_run(&mut self, run: RunId, event: impl ToString, detail: Option<String>) {
        self.events.push(NewEvent::new(run, event, detail));
    }

    pub(crate) fn note_command(&mut self, run: RunId, command: &Command, actor: &Actor) {
        self.events.push(NewEvent { actor: Some(actor.clone()), ..NewEvent::new(run, command, None) });
    }

    pub(crate) fn note_range(&mut self, range: &Range, event: &str, detail: Option<String>) {
        if !range.is_traced() {
            return;
        }
        let (ticket, node) = (Some(range.ticket), range.node.clone());
        self.events.push(NewEvent { ticket, node, ..NewEvent::new(range.ticket.run, event, detail) });
    }

    /// Marks the events so far as this actor's doing.
    pub fn sign(&mut self, actor: &Actor) {
        self.events.iter_mut().for_each(|event| event.actor = Some(actor.clone()));
    }

    pub(crate) async fn write_events(&mut self) -> Result<()> {
        if self.events.is_empty() {
            return Ok(());
        }
        let (now, events) = (self.now().await?, std::mem::take(&mut self.events));
        let row = |NewEvent { run, event, ticket, node, actor, detail }| {
            let (range, attempt) = ticket.map(|ticket| (ticket.range, ticket.attempt)).unzip();
            args![run, now, event, range, attempt, node, actor.map(|actor| actor.name), self.tx.storable(detail)]
        };
        let rows: Vec<_> = events.into_iter().map(row).collect();
        self.insert("@events (run_id, happened_at, kind, range_no, attempt, node, actor, detail)", &rows).await
    }
}

impl Store {
    /// Adds to a run's trace.
    pub async fn note(&self, run: RunId, event: &str, detail: String) -> Result<()> {
        let mut tx = self.write().await?;
        tx.note_run(run, event, Some(detail));
        tx.commit().await
    }

    pub async fn events(&self, run: RunId, page: Page) -> Result<Vec<Event>> {
        let end = page.sql(&["run_id"], "id", false);
        let sql = &format!(
            "SELECT id, happened_at, kind, range_no, attempt, node, actor, detail FROM @events WHERE run_id = ?{end}"
        );
        let read = |mut row: Row| {
            Ok(Event {
                id: row.int()?,
                at: time::rfc3339(row.int()?),
                event: row.text()?,
                range: row.maybe_int()?,
                attempt: row.maybe_int()?,
                node: row.maybe_text()?,
                actor: row.maybe_text()?,
                detail: row.maybe_text()?,
            })
        };
        self.query(sql, args![run]).await?.into_iter().map(read).collect()
    }
}
