//! What there is to see of runs and flows.

use crate::api::answer::{Answered, ok};
use crate::api::call::Call;
use crate::api::query::ALL;
use stride_base::Result;
use stride_model::range::RangeState;
use stride_store::{Event, FlowView, LogLine, MAX_LISTED, Page, PartView, RunView, SkippedView};

pub async fn all(call: Call) -> Answered<Vec<RunView>> {
    let (page, filter) = (call.query.page(MAX_LISTED, MAX_LISTED)?, call.query.filter(call.listed_jobs().await?)?);
    let runs = call.store().run_views(&filter, page).await?;
    call.query.listed(runs, page, Some(|run| run.id.0))
}

pub async fn one(call: Call) -> Answered<RunView> {
    ok(call.store().run_view(call.run()).await?)
}

pub async fn events(call: Call) -> Answered<Vec<Event>> {
    let (page, run) = (call.query.page(ALL, ALL)?, call.store().run(call.run()).await?);
    let events = call.store().events(run.id, call.query.unsifted(page)).await?;
    call.query.sifted(events, page, Some(|event| event.id))
}

pub async fn logs(call: Call) -> Answered<Vec<LogLine>> {
    let (page, run) = (call.query.page(ALL, ALL)?, call.store().run(call.run()).await?);
    let lines = call.store().log(run.id, call.query.unsifted(page)).await?;
    call.query.sifted(lines, page, Some(|line| line.id))
}

pub async fn parts(call: Call) -> Answered<Vec<PartView>> {
    let page = call.query.page(ALL, ALL)?;
    let Page { offset, limit, .. } = call.query.unsifted(page);
    let parts = call.store().part_views(call.run(), offset, limit).await?;
    call.query.sifted(parts, page, None)
}

pub async fn skipped(call: Call) -> Answered<Vec<SkippedView>> {
    let page = call.query.page(1_000, MAX_LISTED)?;
    let Page { offset, limit, .. } = call.query.unsifted(page);
    let keys = call.store().skipped_keys(call.run(), offset, limit).await?;
    call.query.sifted(keys, page, None)
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Stretch {
    state: RangeState,
    count: i64,
}

pub async fn ranges(call: Call) -> Answered<Vec<Stretch>> {
    let (page, map) = (call.query.page(ALL, ALL)?, call.store().range_map(call.run()).await?);
    let stretches = call.query.unsifted(page).of(map.into_iter().map(|(state, count)| Stretch { state, count }));
    call.query.sifted(stretches, page, None)
}

pub(super) async fn seen_flow(call: &Call) -> Result<FlowView> {
    call.check_sees_flow_of(&call.store().run(call.run()).await?).await?;
    call.store().flow_view(call.run()).await
}

pub async fn flow(call: Call) -> Answered<FlowView> {
    ok(seen_flow(&call).await?)
}
