//! Moves what format 1 kept in a run's row to where it is kept now.

use crate::tx::StoreTx;
use std::collections::BTreeMap;
use stride_base::Result;
use stride_db::{Value, args, list};
use stride_model::range::AFTER;
use stride_model::run::{MadeGate, RunId, Skipped};

const PAGE: usize = 2_000;

async fn record_gates(tx: &mut StoreTx<'_>) -> Result<()> {
    let mut last = 0;
    loop {
        let sql = format!("SELECT id, definition FROM @runs WHERE id > ? AND opened > 0 ORDER BY id LIMIT {PAGE}");
        let mut by_source: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for mut row in tx.query(&sql, args![last]).await? {
            last = row.int()?;
            by_source.entry(tx.store.spec(row.text()?)?.ledger_source.clone()).or_default().push(last);
        }
        if by_source.is_empty() {
            return Ok(());
        }
        for (source, ids) in by_source {
            let gates = Value::json(&[MadeGate { source, has_runs_id: true }])?;
            tx.execute(&format!("UPDATE @runs SET gates = ? WHERE id IN ({})", list(ids)), args![gates]).await?;
        }
    }
}

async fn move_skipped_keys(tx: &mut StoreTx<'_>) -> Result<()> {
    for mut row in tx.query("SELECT id FROM @runs WHERE skipped IS NOT NULL AND skipped <> '[]'", args![]).await? {
        let id = RunId(row.int()?);
        for mut row in tx.query("SELECT skipped FROM @runs WHERE id = ?", args![id]).await? {
            let keys: Vec<Skipped> = row.json()?;
            tx.put_skipped(id, 0, &keys, true).await?;
            tx.defer("UPDATE @runs SET skipped_count = ? WHERE id = ?", args![keys.len() as i64, id]).await?;
        }
    }
    Ok(())
}

pub(super) async fn convert(tx: &mut StoreTx<'_>) -> Result<()> {
    for sql in [
        "INSERT INTO @parts SELECT id, 0, old_plan, planned FROM @runs WHERE old_plan IS NOT NULL",
        "INSERT INTO @keys SELECT id, 'listed', 0, one_key, NULL, NULL FROM @runs WHERE one_key IS NOT NULL",
        "UPDATE @runs SET stage = 'rows' WHERE old_plan IS NOT NULL OR planned = 1",
        &format!("UPDATE @runs SET stage = 'after' WHERE id IN (SELECT run_id FROM @ranges WHERE range_no = {AFTER})"),
        // Each is then opened again, which migrates its ledger.
        "UPDATE @runs SET epoch = epoch + 1 WHERE state = 'running'",
        "DELETE FROM @members",
        "UPDATE @leader SET epoch = epoch + 1, lease_until = 0",
    ] {
        tx.execute(sql, args![]).await?;
    }
    record_gates(tx).await?;
    move_skipped_keys(tx).await
}
