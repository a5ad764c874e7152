//! The routes under `/api/v1`.

mod cluster;
mod controls;
mod jobs;
mod runs;
mod starts;

pub use cluster::Me;
pub use jobs::JobPage;

use super::route::Route;
use crate::control::Verb;
use std::sync::LazyLock;

/// The body of a request that takes only `yes` and `reason`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    vec![
        Route::get("/openapi.json", "This description", cluster::openapi),
        Route::get("/me", "The token's name and role, and the store's time", cluster::me),
        Route::get("/nodes", "The producers and consumers that are up", cluster::nodes).paged(&["role", "pool"]),
        Route::get("/dump", "Nodes, jobs and the last runs, with no setting, SQL or parameter", cluster::dump),
        Route::get("/audit", "Who has changed what, newest first", cluster::audit)
            .paged(&["after", "job", "run", "actor", "action", "from", "to"]),
        Route::get("/jobs", "The stored jobs, by name", jobs::all).paged(&["name", "paused"]),
        Route::get("/jobs/{job}", "A job, with its definition and its next times", jobs::one),
        Route::post("/jobs/{job}/pause", "pause", "Pause a job's schedule", |call, _: Nothing| {
            jobs::switch(call, true)
        }),
        Route::post("/jobs/{job}/resume", "resume", "Resume a job's schedule", |call, _: Nothing| {
            jobs::switch(call, false)
        }),
        Route::post(
            "/jobs/{job}/runs",
            "run",
            "Start a run, continue the unfinished one, or set a timer",
            starts::start,
        )
        .or_status(201)
        .with_keys(),
        Route::post("/jobs/{job}/preview", "preview", "Do one chunk, show it and roll it back", starts::preview)
            .with_keys(),
        Route::post("/jobs/{job}/restore", "restore", "Bring archived rows back", starts::restore)
            .or_status(201)
            .with_keys(),
        Route::post("/jobs/{job}/backfill", "backfill", "Queue a run for each time in a period", jobs::backfill),
        Route::get("/jobs/{job}/timers", "A job's timers that wait, the next one first", jobs::timers).paged(&["past"]),
        Route::get("/jobs/{job}/timers/{name}", "A timer", jobs::timer),
        Route::post("/jobs/{job}/timers/{name}", "cancel", "Cancel a timer that has not started", jobs::cancel_timer)
            .by_delete(),
        Route::get("/runs", "Runs, newest first", runs::all).paged(&["after", "job", "state", "from", "to"]),
        Route::get("/runs/{id}", "A run", runs::one),
        Route::get("/runs/{id}/events", "What became of a run and its ranges", runs::events)
            .paged(&["after", "event", "node", "range"]),
        Route::get("/runs/{id}/logs", "What a run's handlers have logged", runs::logs)
            .paged(&["after", "node", "range"]),
        Route::get("/runs/{id}/parts", "A run's parts, those that failed first", runs::parts)
            .paged(&["source", "state"]),
        Route::get("/runs/{id}/ranges", "A run's ranges, as stretches of one state", runs::ranges).paged(&["state"]),
        Route::get("/runs/{id}/skipped", "The keys that a run has skipped", runs::skipped).paged(&["source", "table"]),
        Route::post("/runs/{id}/pause", "pause", "Pause a run", |call, act| controls::of_run(call, Verb::Pause, act))
            .or_status(202),
        Route::post("/runs/{id}/resume", "resume", "Resume a run", |call, act| {
            controls::of_run(call, Verb::Resume, act)
        })
        .or_status(202),
        Route::post("/runs/{id}/cancel", "cancel", "End a run", |call, act| {
            controls::of_run(call, controls::CANCEL, act)
        })
        .or_status(202),
        Route::post("/runs/{id}/retry", "retry", "Do what a run has left", |call, act| {
            controls::of_run(call, Verb::Retry, act)
        })
        .or_status(202),
        Route::post("/runs/{id}/undo", "undo", "Take back what a run has committed", controls::undo),
        Route::post("/runs/{id}/seen", "seen", "Say that the end of a followed run has been seen", controls::seen),
        Route::get("/flows/{id}", "The flow that a run is in", runs::flow),
        Route::post("/flows/{id}/pause", "pause", "Pause a flow", |call, act| {
            controls::of_flow(call, Verb::Pause, act)
        })
        .or_status(202),
        Route::post("/flows/{id}/resume", "resume", "Resume a flow", |call, act| {
            controls::of_flow(call, Verb::Resume, act)
        })
        .or_status(202),
        Route::post("/flows/{id}/cancel", "cancel", "End a flow", |call, act| {
            controls::of_flow(call, controls::CANCEL, act)
        })
        .or_status(202),
        Route::post("/flows/{id}/retry", "retry", "Do what a flow has left", |call, act| {
            controls::of_flow(call, Verb::Retry, act)
        })
        .or_status(202),
    ]
});
