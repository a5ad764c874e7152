//! What became of each try at moving rows. A try has a random token, and the first to write that token decides: the
//! try itself as it commits, or anyone who wants it never to.

use crate::gate::MARKER;
use crate::{LONG_READ, Ledger, lost_race};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_db::{Session, Tx, Value, args};
use uuid::Uuid;

const ROWS_IN_A_PAGE: usize = 1_000;

/// The rows that were moved, by their table.
pub type Tally = BTreeMap<String, u64>;

fn insert(tx: &Tx, gate: Uuid, token: Uuid) -> String {
    let sql = format!("{{insert_new}} INTO stride_moves VALUES ('{gate}', '{token}', ?, ?){{if_new}}");
    tx.syntax().spell(&sql)
}

/// Has the try commit with this transaction, unless it has been ruled out. `bereft` is kept for the run's end.
pub async fn record_move(tx: &mut Tx, gate: Uuid, token: Uuid, tally: &Tally, bereft: Option<Value>) -> Result<()> {
    let values = args![tx.storable(Value::json(tally)?), tx.storable(bereft)];
    tx.defer(&insert(tx, gate, token), values, Some(lost_race())).await
}

impl Ledger {
    /// Whether a try has committed. If it has not, it never will. A ledger that lacks the gate's marker cannot tell.
    pub async fn decide(&self, gate: Uuid, token: Uuid) -> Result<Option<bool>> {
        let Some(mut tx) = self.begin(Session::OWN_BULK).await? else { return Ok(None) };
        tx.execute(&insert(&tx, gate, token), args![Value::Null, Value::Null]).await?;
        // A locking read, which shows the latest row at any level of isolation.
        let sql = "SELECT tally FROM stride_moves WHERE run_uuid = ? AND token = ?{for_share}";
        let tally = tx.first(&tx.syntax().spell(sql), args![gate, token]).await?.map(|mut row| row.maybe_text());
        let sql = format!("SELECT COUNT(*) FROM stride_ledger WHERE run_uuid = ? AND range_no = {MARKER}");
        let has_marker = tx.number(&sql, args![gate]).await? > 0;
        match tally.transpose()?.filter(|_| has_marker) {
            Some(tally) => tx.commit().await.map(|()| Some(tally.is_some())),
            None => Ok(None),
        }
    }

    /// Adds the rows that have been moved behind a gate.
    pub async fn add_tallies(&self, gate: Uuid, to: &mut Tally) -> Result<()> {
        let mut after = String::new();
        loop {
            let page = self.moves_after(gate, "tally", &mut after, ROWS_IN_A_PAGE).await?;
            if page.is_empty() {
                return Ok(());
            }
            for tally in page {
                for (table, rows) in serde_json::from_str::<Tally>(&tally)? {
                    *to.entry(table).or_default() += rows;
                }
            }
        }
    }

    /// What the next move that is past `after` has kept for the run's end.
    pub async fn next_bereft(&self, gate: Uuid, after: &mut String) -> Result<Option<String>> {
        Ok(self.moves_after(gate, "bereft", after, 1).await?.pop())
    }

    /// Those hold users' keys, and are of no more use once the run has succeeded.
    pub async fn drop_bereft(&self, gate: Uuid) -> Result<()> {
        let mut tx = self.db.begin(Session::OWN_BULK).await?;
        tx.execute("UPDATE stride_moves SET bereft = NULL WHERE run_uuid = ? AND bereft IS NOT NULL", args![gate])
            .await?;
        tx.commit().await
    }

    async fn moves_after(&self, gate: Uuid, column: &str, after: &mut String, most: usize) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT token, {column} FROM stride_moves WHERE run_uuid = ? AND token > ? AND {column} IS NOT NULL
             ORDER BY token LIMIT {most}"
        );
        let (mut tx, mut texts) = (self.db.begin(LONG_READ).await?, Vec::new());
        for mut row in tx.query(&sql, args![gate, &*after]).await? {
            *after = row.text()?;
            texts.push(row.text()?);
        }
        tx.commit().await.map(|()| texts)
    }
}
