//! Opens one source of a fleet: its gate, and another look at the parts that were begun before the run last stopped.

use super::Turn;
use super::cutting::{PARTS_AT_ONCE, set_aside};
use crate::duties::{open, throttle};
use crate::rivals::Verdict;
use futures_util::{StreamExt, TryStreamExt};
use std::sync::Arc;
use stride_base::{Error, Kind, Result};
use stride_db::Memory;
use stride_effect::{inspect, listing};
use stride_model::fleet;
use stride_model::lifecycle::{Fact, SourceFact};
use stride_model::part::Part;
use stride_model::run::{MadeGate, Run};
use stride_process::Node;

/// Two servers that replicate each other pass for two places, but each has the other's gate. Their tables must differ.
async fn twin_refusal(node: &Node, run: &Arc<Run>, source: &str) -> Result<Option<Error>> {
    let others: Vec<_> =
        run.fleet_sources().filter(|other| *other != source).map(|other| run.gate(Some(other))).collect();
    let present = node.ledger(Some(source))?.present(&others).await?;
    for other in others.iter().filter(|gate| present.contains(&gate.id)).filter_map(|gate| gate.source.as_deref()) {
        // The other's URL may have been mended since.
        match node.ledger(Some(other))?.present(&[run.gate(Some(source))]).await {
            Err(error) if error.kind != Kind::Missing => return Err(error),
            Ok(found) if !found.is_empty() => {}
            _ => continue,
        }
        let both = [listing::list(&node.sources, run, other).await?, listing::list(&node.sources, run, source).await?];
        if let Err(refusal) =
            fleet::check_distinct(both.iter().flat_map(|listing| &listing.sites).map(|site| ("", site)))
        {
            return Ok(Some(refusal));
        }
    }
    Ok(None)
}

/// Returns what ends the run, if anything does.
async fn open_gate(node: &Node, run: &Arc<Run>, source: &str) -> Result<Option<Error>> {
    match open::open_gates(node, Some(source), &[run]).await?.pop().transpose()? {
        Some(Verdict::Needless(reason)) if run.gates.is_empty() => {
            node.store.record(&[(run, Fact::Needless(reason))]).await?;
            return Err(Kind::Stopped.error("the run is skipped"));
        }
        Some(Verdict::Needless(reason)) => return Err(Kind::Permanent.error(reason)),
        _ => {}
    }
    if run.made_gate(Some(source)).is_some() {
        return Ok(None);
    }
    let refusal = twin_refusal(node, run, source).await?;
    if refusal.is_some() {
        node.store.drop_listing(run, source).await?;
    }
    Ok(refusal)
}

async fn look_again(node: &Node, run: &Arc<Run>, number: i64) -> Result<()> {
    let (part, sources) = (node.store.part(run.clone(), number).await?, node.sources.with_memory(&Memory::default()));
    let looked = async {
        inspect::inspect(&sources, &part).await?;
        open::renew_facts(node, &sources, &part).await
    };
    match looked.await {
        Err(error) => set_aside(node, &part, error).await,
        Ok(()) => Ok(()),
    }
}

pub(super) async fn open(node: &Node, run: &Arc<Run>, source: &str) -> Result<Turn> {
    // Any other ledger was opened with the run.
    if run.spec.has_ledger_on_each_source()
        && let Some(refusal) = open_gate(node, run, source).await?
    {
        return Ok(Turn::Refused(refusal));
    }
    let unfinished = futures_util::stream::iter(node.store.unfinished_parts(run, source).await?);
    unfinished.map(|number| look_again(node, run, number)).buffered(PARTS_AT_ONCE).try_collect::<()>().await?;
    let gate = MadeGate { source: run.spec.ledger_source_of(Some(source)).map(Into::into), has_runs_id: false };
    let held = throttle::source_reason(node, &Part::on_source(run.clone(), source)).await;
    node.store.record(&[(run, Fact::OfSource(source.into(), SourceFact::Opened { gate, held }))]).await?;
    Ok(Turn::Moved)
}
