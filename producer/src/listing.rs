//! Lists a fleet's parts on many sources, side by side.

use futures_util::StreamExt;
use std::sync::Arc;
use stride_base::{Error, Result};
use stride_model::fleet::Listing;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_process::Node;

/// How many sources one process asks at a time.
pub const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Found {
    pub listings: Vec<Listing>,
    /// The sources that are out of reach.
    pub unreached: Vec<(String, Error)>,
}

/// What these sources have. Any failure that will not pass is the whole run's.
pub(crate) async fn list(node: &Node, run: &Arc<Run>, sources: Vec<String>) -> Result<Found> {
    let ask = |source: String| async move { (stride_effect::listing::list(&node.sources, run, &source).await, source) };
    let (mut answers, mut found) = (futures_util::stream::iter(sources).map(ask).buffered(AT_ONCE), Found::default());
    while let Some((listed, source)) = answers.next().await {
        match listed {
            Ok(listing) => found.listings.push(listing),
            Err(error) if error.is_transient() => found.unreached.push((source, error)),
            Err(error) => return Err(error.context(format!("source {source:?}"))),
        }
    }
    Ok(found)
}

/// Refuses what a run's sources have, as far as these `listings` go.
pub(crate) fn judge(run: &Run, listings: &[Listing]) -> Result<()> {
    let is_whole = listings.len() == run.fleet_sources().count();
    run.spec.fleet.iter().try_for_each(|fleet| fleet.judge(listings, &run.only_parts, is_whole))
}

/// Does the same for each part, several at a time, and gives the results in order.
pub async fn side_by_side<'p, T, F: Future<Output = T>>(
    parts: &'p [Part],
    work: impl Fn(&'p Part) -> F,
) -> Vec<(&'p Part, T)> {
    let (mut under_way, mut results) = (futures_util::stream::FuturesOrdered::new(), Vec::new());
    for part in parts {
        if under_way.len() == AT_ONCE {
            results.extend(under_way.next().await);
        }
        under_way.push_back(work(part));
    }
    while let Some(result) = under_way.next().await {
        results.push(result);
    }
    parts.iter().zip(results).collect()
}

/// The parts that a run which is in no store would have. One with no fleet has one.
pub async fn of_draft(node: &Node, run: &Run) -> Result<(Vec<Part>, Vec<(String, Error)>)> {
    if run.spec.fleet.is_none() {
        return Ok((vec![Part::first(run)], Vec::new()));
    }
    let run = Arc::new(run.clone());
    let Found { listings, unreached } = list(node, &run, run.fleet_sources().cloned().collect()).await?;
    judge(&run, &listings)?;
    let sites = listings.into_iter().flat_map(|listing| listing.sites);
    let parts = (0..).zip(sites).map(|(number, site)| Part::at(run.clone(), number, site));
    Ok((parts.collect::<Result<_>>()?, unreached))
}
