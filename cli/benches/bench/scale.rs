//! What more consumers gain, and what one range costs.

use crate::compare::finish;
use crate::harness::{Engine, Process, Site, wait_until};
use crate::{cpu, quantile, spread};

/// A job of so many one-chunk ranges, whose handler only waits.
fn site(ranges: i64, milliseconds: u64, threads: usize) -> Site {
    let mut site = Site::cluster(Engine::Postgres).with(&format!("[consumer]\nthreads = {threads}"));
    site.head = site.head.replace("partitions = 6", "partitions = 16");
    site.db.counters("t", ranges);
    let cut = "table = 't'\nrange_size = 1\nchunk_size = 1";
    site.jobs(&format!("[jobs.wait]\n{cut}\nhandler = 'wait'\nparams = {{ milliseconds = {milliseconds} }}"));
    site
}

fn run(site: &Site, ranges: i64) -> f64 {
    let took = finish(&mut site.spawn("stride", "run wait")).seconds;
    assert_eq!(site.list("runs")[0]["ranges"]["done"], ranges);
    took
}

pub fn consumers() {
    const RANGES: i64 = 800;
    let site = site(RANGES, 200, 2);
    let (_producer, mut nodes, mut alone) = (site.producer(), Vec::new(), None);
    for count in [1, 4, 16] {
        nodes.resize_with(count, || site.rust_consumer());
        wait_until("each has a partition", || nodes.iter().all(Process::is_ready));
        let took = run(&site, RANGES);
        println!(
            "  {count} consumers: {took:.1} s, efficiency {:.2}",
            *alone.get_or_insert(took) / took / count as f64
        );
    }
}

pub fn ranges() {
    const RANGES: i64 = 10_000;
    let site = site(RANGES, 0, 64);
    let nodes = [site.producer(), site.rust_consumer()];
    let rates = [(); 3].map(|()| RANGES as f64 / run(&site, RANGES));
    let [leader, consumer] = nodes.each_ref().map(|node| 1e3 * cpu(node) / (3 * RANGES) as f64);
    let machine = std::thread::available_parallelism().unwrap().get() as f64 * 1e3 / quantile(rates.into(), 0.5);
    println!("  {RANGES} empty ranges, one consumer of 64 threads: {} a second", spread(&rates, 0));
    println!("  CPU for each: leader {leader:.2} ms, consumer {consumer:.2} ms, all cores at most {machine:.2} ms");
}
