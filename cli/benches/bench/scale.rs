//! What more consumers gain, and what one range costs.

use crate::compare::finish;
use crate::harness::{Engine, Process, Site, wait_until};
use crate::{cpu, machine_cpu, quantile, seconds, spread};
use std::collections::BTreeMap;

const CUT: &str = "table = 't'\nrange_size = 1\nchunk_size = 1";

/// A job of so many one-chunk ranges, whose handler only waits.
fn site(ranges: i64, milliseconds: u64, threads: usize) -> Site {
    let mut site = Site::cluster(Engine::Postgres).with(&format!("[consumer]\nthreads = {threads}"));
    site.head = site.head.replace("partitions = 6", "partitions = 16");
    site.db.counters("t", ranges);
    site.jobs(&format!("[jobs.wait]\n{CUT}\nhandler = 'wait'\nparams = {{ milliseconds = {milliseconds} }}"));
    site
}

fn run(site: &Site, ranges: i64) -> f64 {
    let took = finish(&mut site.spawn("stride", "run wait")).seconds;
    assert_eq!(site.list("runs")[0]["ranges"]["done"], ranges);
    took
}

/// For the last run: how long the consumers took until each had claimed a range, and how far apart they ended.
fn start_and_tail(site: &Site) -> (f64, f64) {
    let run = &site.list("runs")[0];
    let mut spans = BTreeMap::new();
    for event in site.list(&format!("events {}", run["id"])).iter().filter(|event| event["node"].is_string()) {
        let at = seconds(&event["at"]);
        spans.entry(event["node"].to_string()).or_insert((at, at)).1 = at;
    }
    let (firsts, lasts): (Vec<_>, Vec<_>) = spans.into_values().unzip();
    (quantile(firsts, 1.0) - seconds(&run["scheduled_at"]), quantile(lasts.clone(), 1.0) - quantile(lasts, 0.0))
}

/// Three good consumers, alone and beside one that has an old password.
pub fn broken() {
    const RANGES: i64 = 360;
    let site = site(RANGES, 200, 2);
    site.jobs(&format!("[jobs.wait]\n{CUT}\nsql = '{}'", Engine::Postgres.nap("t", 0.2)));
    let nodes = [site.producer(), site.consumer(), site.consumer(), site.consumer()];
    let (source, mut good, mut beside) = (format!("[sources.main]\nurl = '{}'", site.db.url), Vec::new(), Vec::new());
    let job = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    site.write("broken.toml", &job.replace(&source, &source.replace("stride-local", "last-year")));
    for _ in 0..3 {
        wait_until("each has a partition", || nodes.iter().all(Process::is_ready));
        good.push(run(&site, RANGES));
        let mut broken = site.spawn("stride-consumer", "--config broken.toml --listen 127.0.0.1:0").ready();
        beside.push(run(&site, RANGES));
        assert!(broken.log().contains("cannot reach"));
        broken.signal(rustix::process::Signal::TERM);
        broken.wait();
    }
    println!("  three good consumers: {} s; with a broken fourth: {} s", spread(&good, 1), spread(&beside, 1));
    println!("  ratio {:.2}", quantile(good, 0.5) / quantile(beside, 0.5));
}

pub fn consumers() {
    const RANGES: i64 = 800;
    let site = site(RANGES, 200, 2);
    let (_producer, mut nodes, mut alone) = (site.producer(), Vec::new(), None);
    for (count, rounds) in [(1, 1), (4, 1), (16, 5)] {
        nodes.resize_with(count, || site.rust_consumer());
        wait_until("each has a partition", || nodes.iter().all(Process::is_ready));
        let held = || nodes.iter().map(|node| node.metric("stride_chunk_duration_seconds_sum")).sum::<f64>();
        let (mut times, before) = (Vec::new(), held());
        for _ in 0..rounds {
            let (took, (start, tail)) = (run(&site, RANGES), start_and_tail(&site));
            println!("    {took:.2} s: all had begun after {start:.2} s, and they ended {tail:.2} s apart");
            times.push(took);
        }
        let median = quantile(times.clone(), 0.5);
        let efficiency = *alone.get_or_insert(median) / median / count as f64;
        println!("  {count} consumers: {} s, efficiency {efficiency:.2}", spread(&times, 2));
        println!("    a chunk held its thread for {:.0} ms", 1e3 * (held() - before) / (rounds * RANGES) as f64);
    }
}

/// A consumer holds a range for each thread, so its threads bound how many are on their way at once.
pub fn ranges() {
    [64, 256].into_iter().for_each(empty_ranges);
}

fn empty_ranges(threads: usize) {
    const RANGES: i64 = 10_000;
    let site = site(RANGES, 0, threads);
    let nodes = [site.producer(), site.rust_consumer()];
    let before = machine_cpu();
    let rates = [(); 5].map(|()| RANGES as f64 / run(&site, RANGES));
    let spent = [cpu(&nodes[0]), cpu(&nodes[1]), machine_cpu() - before];
    let [leader, consumer, machine] = spent.map(|seconds| 1e3 * seconds / (5 * RANGES) as f64);
    println!("  {RANGES} empty ranges, one consumer of {threads} threads: {} a second", spread(&rates, 0));
    println!("  CPU for each: leader {leader:.2} ms, consumer {consumer:.2} ms, the whole machine {machine:.2} ms");
}
