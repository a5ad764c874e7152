//! Children that come too late. Where no foreign key refuses them, they are looked for before a run ends, and named.

use super::{Live, Taken};
use crate::Sources;
use stride_base::Result;
use stride_base::keys::Key;
use stride_db::{MAX_CHUNK_BYTES, Session, Settings, Tx, Value};
use stride_ledger::Ledger;
use stride_model::fleet::some_of;
use stride_model::run::Run;
use stride_table::Bereft;

/// The parents that are about to go, for each table that could still be given children of theirs.
pub(crate) async fn note(tx: &mut Tx, live: &Live, taken: &Taken<'_>) -> Result<Option<Value>> {
    let (family, mut all) = (taken.family(), Vec::new());
    for (child, member) in family.members.iter().enumerate() {
        for link in member.links.iter().filter(|link| !link.is_enforced && taken.counts[link.parent] > 0) {
            let referred: Vec<_> = link.columns.iter().map(|(_, referred)| referred.clone()).collect();
            let (columns, positions) =
                (family.table(link.parent).columns_named(&referred)?, Vec::from_iter(0..referred.len()));
            let mut keys = Vec::new();
            for path in family.paths_to(link.parent) {
                let rows = family.read(tx, taken.roots(), path, &columns, MAX_CHUNK_BYTES).await?;
                keys.extend(rows.iter().filter_map(|row| row.key(&positions)));
            }
            all.push(Bereft {
                parent: live.name(link.parent),
                child: live.name(child),
                columns: link.columns.clone(),
                keys,
            });
        }
    }
    (!all.is_empty()).then(|| Value::json(&all)).transpose()
}

/// What to tell a person, if any of the parents that a run has taken has children again.
pub(crate) async fn find(sources: &Sources, run: &Run) -> Result<Option<String>> {
    let session = Session { writes: false, settings: Settings::Exact, ..Session::OWN_BULK };
    let mut found = std::collections::BTreeMap::<String, Vec<Key>>::new();
    for (gate, source) in run.made_gates().filter_map(|gate| Some((gate.id, gate.source?))) {
        let (ledger, mut after) = (Ledger { db: sources.named(&source)? }, String::new());
        while let Some(noted) = ledger.next_bereft(gate, &mut after).await? {
            let mut tx = ledger.db.begin(session).await?;
            for bereft in serde_json::from_str::<Vec<Bereft>>(&noted)? {
                let (keys, columns) = (bereft.with_children(&mut tx).await?, bereft.columns.iter().map(|(own, _)| own));
                let place = format!("{source}/{} with {}", bereft.child.join("."), stride_base::list_of(columns));
                if !keys.is_empty() {
                    found.entry(place).or_default().extend(keys);
                }
            }
            tx.commit().await?;
        }
    }
    let places: Vec<_> = found.iter().map(|(place, keys)| format!("{place} {}", some_of(keys))).collect();
    Ok((!places.is_empty()).then(|| {
        let id = run.id;
        format!(
            "rows were added under parents that had gone, as no foreign key kept them out: {}; move or delete those, or \
             restore their parents, and then `stride retry {id}`",
            some_of(&places)
        )
    }))
}
