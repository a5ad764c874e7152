//! The producer's metrics. The cluster's gauges are read from the store when the leader is scraped.

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Histogram, IntCounterVec, IntGauge, histogram_opts, opts};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use stride_base::{Kind, Result};
use stride_model::member::Role;
use stride_model::run::{Run, State};
use stride_process::Node;
use stride_process::server::register;

pub(crate) static LEADER: LazyLock<IntGauge> =
    LazyLock::new(|| register(IntGauge::new("stride_leader", "1 while this producer leads")));
pub(crate) static PUBLISHED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(opts!("stride_ranges_published_total", "Range messages published"), &["job_name"]))
});
static RUNS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(opts!("stride_runs_total", "Runs that have ended"), &["job_name", "state"]))
});
pub(crate) static TRIGGER_DELAY: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0];
    register(Histogram::with_opts(histogram_opts!(
        "stride_trigger_delay_seconds",
        "From a due time to its firing",
        buckets
    )))
});

pub fn init() {
    LEADER.set(0);
    LazyLock::force(&TRIGGER_DELAY);
}

/// Shows a job's counters at 0, so that Prometheus sees their first rise.
pub fn expect(run: &Run) {
    for state in [State::Succeeded, State::Partial, State::Failed] {
        RUNS.with_label_values(&[&run.name, &state.to_string()]);
    }
}

pub(crate) fn count_end(run: &Run) {
    if !run.state.is_open() {
        RUNS.with_label_values(&[&run.name, &run.state.to_string()]).inc();
    }
}

pub async fn cluster(node: &Node) -> Result<Vec<MetricFamily>> {
    let gauge =
        |name, help, labels| GaugeVec::new(opts!(name, help), labels).map_err(|error| Kind::Failed.error(error));
    let job = &["job_name"][..];
    let consumers = gauge("stride_consumers", "Live consumers", &["pool"])?;
    let ranges = gauge("stride_ranges", "Ranges of running runs", &["pool", "state"])?;
    let progress = gauge("stride_run_progress_ratio", "The share of a running job's ranges that are done", job)?;
    let held = gauge("stride_run_held", "1 while a limit holds a running job", job)?;
    let success = gauge("stride_last_success_timestamp_seconds", "When a run of the job last succeeded", job)?;
    let next = gauge("stride_next_fire_timestamp_seconds", "When the job is next due", job)?;
    let show_pool = |pool: &str| {
        consumers.with_label_values(&[pool]);
        for state in ["pending", "sent", "running"] {
            ranges.with_label_values(&[pool, state]);
        }
    };
    node.config.jobs.values().for_each(|job| show_pool(&job.placement.pool));
    for view in node.store.node_views().await?.into_iter().filter(|view| view.role == Role::Consumer) {
        let pool = view.pool.unwrap_or_default();
        show_pool(&pool);
        consumers.with_label_values(&[&pool]).inc();
    }
    let mut shares: BTreeMap<String, (i64, i64)> = BTreeMap::new();
    for (run, counts) in node.store.range_counts().await? {
        let count = |state: &str| counts.get(state).copied().unwrap_or(0);
        show_pool(run.spec.placement.pool.as_str());
        // More consumers would not help a run that a limit holds.
        for state in
            ["pending", "sent", "running"].into_iter().filter(|state| *state != "pending" || run.held.is_none())
        {
            ranges.with_label_values(&[run.spec.placement.pool.as_str(), state]).add(count(state) as f64);
        }
        held.with_label_values(&[&run.name]).set(f64::from(u8::from(run.held.is_some())));
        let share = shares.entry(run.name).or_default();
        *share = (share.0 + count("done"), share.1 + counts.values().sum::<i64>());
    }
    for (name, (done, all)) in shares {
        progress.with_label_values(&[&name]).set(done as f64 / all.max(1) as f64);
    }
    for (name, last_success, next_at) in node.store.job_times().await? {
        for (gauge, at) in [(&success, last_success), (&next, next_at)] {
            at.inspect(|at| gauge.with_label_values(&[&name]).set(*at as f64 / 1_000.0));
        }
    }
    let families = [consumers, ranges, progress, held, success, next].into_iter().flat_map(|gauge| gauge.collect());
    Ok(families.filter(|family| !family.get_metric().is_empty()).collect())
}
