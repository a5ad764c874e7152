//! The benchmarks, on real servers. `scripts/bench [NAME…]` runs them.

#[path = "../../tests/suite/harness/mod.rs"]
mod harness;

mod application;
mod archive;
mod chart;
mod compare;
mod fleet;
mod gentleness;
mod peers;
mod recovery;
mod rows;
mod safety;
mod scale;
mod scheduling;
mod throughput;

use harness::{Engine, Process, Site};
use serde_json::Value;

const BENCHMARKS: [(&str, fn()); 34] = [
    ("postgres", || throughput::sql(Engine::Postgres)),
    ("spring", peers::spring_batch),
    ("handlers", peers::handlers),
    ("worker", rows::worker),
    ("copy", rows::copy),
    ("memory", rows::memory_in_flight),
    ("transports", throughput::transports),
    ("growth", throughput::growth),
    ("consumers", scale::consumers),
    ("broken", scale::broken),
    ("ranges", scale::ranges),
    ("uuid", throughput::uuid),
    ("shards", fleet::shards),
    ("tenants", fleet::tenants),
    ("sources", fleet::sources),
    ("undo", safety::undo),
    ("verify", safety::verify),
    ("keys", safety::keys),
    ("files", archive::files),
    ("beside", || archive::beside(Engine::Postgres)),
    ("beside-mariadb", || archive::beside(Engine::MariaDb)),
    ("archiver", archive::elsewhere),
    ("recovery", recovery::times),
    ("triggers", scheduling::triggers),
    ("burst", || scheduling::burst(&["Stride"])),
    ("burst-peers", || scheduling::burst(&["Quartz", "DbScheduler"])),
    ("history", scheduling::history),
    ("timers", scheduling::timers),
    ("flows", scheduling::flows),
    ("rate", gentleness::rate),
    ("neighbour", gentleness::neighbour),
    ("held", application::held),
    ("application", application::transfers),
    // Last, since the server goes on purging for minutes.
    ("mysql", || throughput::sql(Engine::MySql)),
];

fn setting(name: &str, default: i64) -> i64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// The median, the least and the greatest.
fn spread(values: &[f64], digits: usize) -> String {
    let [median, least, most] = [0.5, 0.0, 1.0].map(|share| quantile(values.to_vec(), share));
    format!("{median:.digits$} ({least:.digits$} to {most:.digits$})")
}

fn seconds(time: &Value) -> f64 {
    chrono::DateTime::parse_from_rfc3339(time.as_str().unwrap()).unwrap().timestamp_millis() as f64 / 1e3
}

/// The most memory that the process has had resident, in MB.
fn peak_memory(process: &Process) -> Option<f64> {
    memory(process, "VmHWM")
}

/// One of the sizes that Linux gives for the process, in MB.
fn memory(process: &Process, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    Some(status.split_once(&format!("{field}:"))?.1.split_whitespace().next()?.parse::<f64>().ok()? * 1.024e-3)
}

/// Seconds of CPU so far. Linux counts them in hundredths.
fn cpu(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Seconds of CPU that the whole machine has spent at work so far.
fn machine_cpu() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse().unwrap()).collect();
    let (idle, waiting) = (ticks[3], ticks[4]);
    (ticks.iter().sum::<f64>() - idle - waiting) / 100.0
}

/// A store's table by its full name.
fn table(site: &Site, name: &str) -> String {
    format!("stride_{}_{name}", site.namespace)
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "choose among {names:?}");
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string())) {
        println!("{name}:");
        run();
    }
}
