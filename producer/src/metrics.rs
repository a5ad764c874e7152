//! The producer's metrics. The cluster's gauges are read from the store when the leader is scraped.

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Histogram, IntCounterVec, IntGauge, histogram_opts, opts};
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_model::member::Role;
use stride_model::run::{Origin, Run, RunId, State};
use stride_process::Node;
use stride_process::server::register;
use stride_store::Viewed;

pub(crate) static LEADER: LazyLock<IntGauge> =
    LazyLock::new(|| register(IntGauge::new("stride_leader", "1 while this producer leads")));
pub(crate) static STORE_UP: LazyLock<IntGauge> =
    LazyLock::new(|| register(IntGauge::new("stride_store_up", "1 while this producer can write to the store")));
static DROPPED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = opts!("stride_firings_dropped_total", "Firings that `misfire` or `overlap` dropped");
    register(IntCounterVec::new(options, &["job_name"]))
});
/// A run's epoch, rows and progress.
type Place = (i64, i64, f64);
/// For each run under way, how far it was at the last scrape, and when it last moved.
static SEEN: Mutex<BTreeMap<RunId, (Place, Millis)>> = Mutex::new(BTreeMap::new());
/// A run that has not moved for this long is stalled.
const STALLED_AFTER: Millis = 10_000;
/// A run that took no longer cannot have waited for a thread.
const BRIEF: Millis = 500;
pub(crate) static PUBLISHED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(opts!("stride_ranges_published_total", "Range messages published"), &["job_name"]))
});
static RUNS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(opts!("stride_runs_total", "Runs that have ended"), &["job_name", "state"]))
});
static TRIGGER_DELAY: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0];
    register(Histogram::with_opts(histogram_opts!(
        "stride_trigger_delay_seconds",
        "From a due time to the start of its work",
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

pub(crate) fn count_firing(run: &Run) {
    DROPPED.with_label_values(&[&run.name]).inc_by(run.was_dropped().into());
    count_end(run);
}

/// It is known only at its end when a firing's work began.
pub(crate) async fn observe_delays(node: &Node, runs: &[Run]) -> Result<()> {
    let is_firing = |run: &&Run| matches!(run.origin, Origin::Trigger | Origin::Late | Origin::Timer) && run.round == 0;
    let spans = || runs.iter().filter(is_firing).filter_map(|run| Some((run, run.started_at?, run.finished_at?)));
    let long: Vec<_> = spans().filter(|(_, started, ended)| ended - started > BRIEF).map(|(run, ..)| run.id).collect();
    let late = node.store.late_beginnings(&long).await?;
    for (run, started, _) in spans() {
        TRIGGER_DELAY.observe((late.get(&run.id).unwrap_or(&started) - run.scheduled_at) as f64 / 1_000.0);
    }
    Ok(())
}

/// Those that have not moved of late, and that no limit holds. A new leader knows only when each began.
fn stalled(runs: &[Viewed], now: Millis) -> Vec<RunId> {
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let known = std::mem::take(&mut *seen);
    for view in runs.iter().filter(|view| !view.state.is_at_rest()) {
        let place = (view.run.epoch, view.rows, view.progress);
        let moved_at = match known.get(&view.id) {
            _ if view.run.held.is_some() => now,
            Some((was, at)) if *was == place => *at,
            Some(_) => now,
            None => view.run.started_at.unwrap_or(now),
        };
        seen.insert(view.id, (place, moved_at));
    }
    seen.iter().filter(|(_, (_, at))| now - at > STALLED_AFTER).map(|(id, _)| *id).collect()
}

pub async fn cluster(node: &Node) -> Result<Vec<MetricFamily>> {
    let gauge =
        |name, help, labels| GaugeVec::new(opts!(name, help), labels).map_err(|error| Kind::Failed.error(error));
    let job = &["job_name"][..];
    let consumers = gauge("stride_consumers", "Live consumers", &["pool"])?;
    let ranges = gauge("stride_ranges", "Ranges of running runs", &["pool", "state"])?;
    let progress = gauge("stride_run_progress_ratio", "The share of a running job's chunks that are done", job)?;
    let held = gauge("stride_run_held", "1 while a limit holds a running job", job)?;
    let success = gauge("stride_last_success_timestamp_seconds", "When a run of the job last succeeded", job)?;
    let next = gauge("stride_next_fire_timestamp_seconds", "When the job is next due", job)?;
    let stall = gauge("stride_run_stalled", "1 while a run of the job does not move, and no limit holds it", job)?;
    let doubt = gauge("stride_run_doubted", "1 while a run of the job has paused for a person to judge", job)?;
    let failing = gauge(
        "stride_consumer_failing",
        "1 while a consumer fails at a running job, and others do not",
        &["node", "job_name"],
    )?;
    let show_pool = |pool: &str| {
        consumers.with_label_values(&[pool]);
        for state in ["pending", "sent", "running"] {
            ranges.with_label_values(&[pool, state]);
        }
    };
    node.config.jobs.values().for_each(|job| show_pool(&job.placement.pool));
    let members = node.store.members().await?;
    for member in members.iter().filter(|member| member.role == Role::Consumer) {
        show_pool(&member.pool);
        consumers.with_label_values(&[&member.pool]).inc();
    }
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
    }
    let runs = node.store.watched_runs().await?;
    let stalled = stalled(&runs, node.store.now().await?);
    // Of a job's runs, the oldest shows its progress.
    for view in runs.iter().rev() {
        let raise = |gauge: &GaugeVec, is_so: bool| {
            let series = gauge.with_label_values(&[&view.job]);
            series.set(series.get().max(u8::from(is_so).into()));
        };
        raise(&stall, stalled.contains(&view.id));
        raise(&doubt, view.state == State::Paused);
        if view.state == State::Running {
            progress.with_label_values(&[&view.job]).set(view.progress);
        }
        view.passed_over.iter().for_each(|consumer| failing.with_label_values(&[&consumer.node, &view.job]).set(1.0));
    }
    let covering = members.iter().filter(|member| member.covers_other_pools && member.stands_in_for.is_none()).count();
    for job in node.config.jobs.values() {
        let pool = consumers.with_label_values(&[&job.placement.pool]);
        pool.set(if pool.get() > 0.0 { pool.get() } else { covering as f64 });
    }
    for (name, last_success, next_at) in node.store.job_times().await? {
        for (gauge, at) in [(&success, last_success), (&next, next_at)] {
            at.inspect(|at| gauge.with_label_values(&[&name]).set(*at as f64 / 1_000.0));
        }
    }
    let families = [consumers, ranges, progress, held, stall, doubt, failing, success, next]
        .into_iter()
        .flat_map(|gauge| gauge.collect());
    Ok(families.filter(|family| !family.get_metric().is_empty()).collect())
}
