//! Ranges that have been sent: the rows that are pushed with one, and those that wait in the store for a consumer.

use crate::{Claim, Store};
use stride_base::Result;
use stride_db::{Row, args};
use stride_model::range::{SENT_LEASE, Ticket};
use stride_model::run::RunId;

const IS_SENT: &str = "run_id = ? AND range_no = ? AND attempt = ? AND state = 'sent'";

impl Store {
    /// Records the hash of the rows that are pushed with a range, and starts its lease afresh. The rows themselves
    /// are given where the store carries them. Tells whether the range was still on its way.
    pub async fn seal_rows(&self, ticket: Ticket, digest: &str, rows: Option<&str>) -> Result<bool> {
        let sql = format!("UPDATE @ranges SET digest = ?, pushed = ?, due = {{now}} + ? WHERE {IS_SENT}");
        self.execute(&sql, args![digest, rows, SENT_LEASE, ticket.run, ticket.range, ticket.attempt]).await
    }

    /// Starts the lease of a range that is on its way afresh.
    pub async fn keep_sent(&self, ticket: Ticket) -> Result<()> {
        let sql = format!("UPDATE @ranges SET due = {{now}} + ? WHERE {IS_SENT}");
        self.execute(&sql, args![SENT_LEASE, ticket.run, ticket.range, ticket.attempt]).await.map(drop)
    }

    /// What a consumer may claim, each with the rows that are pushed with it.
    pub async fn deliveries(&self, node: &str) -> Result<Vec<(Claim, Option<String>)>> {
        let sql = "SELECT run_id, range_no, attempt, (SELECT uuid FROM @runs WHERE id = of_run), digest, pushed FROM @ranges
            WHERE state = 'sent' AND node = ? AND (digest IS NULL OR pushed IS NOT NULL) ORDER BY state, of_run, range_no";
        let read = |mut row: Row| {
            let ticket = Ticket { run: RunId(row.int()?), range: row.int()?, attempt: row.int()? };
            Ok((Claim { ticket, run: row.parse()?, digest: row.maybe_text()? }, row.maybe_text()?))
        };
        self.query(sql, args![node]).await?.into_iter().map(read).collect()
    }
}
