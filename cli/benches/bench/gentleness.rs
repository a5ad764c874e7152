//! What a limited run does to its database's other users.

use crate::harness::{Engine, Process, Site};
use crate::{quantile, spread};
use std::time::{Duration, Instant};

const LIMIT: f64 = 20_000.0;

fn limited(rows: i64) -> (Site, Vec<Process>) {
    let site = Site::cluster(Engine::Postgres);
    site.counting(rows, &format!("max_rows_per_second = {LIMIT}"));
    let nodes = vec![site.producer(), site.consumer(), site.consumer(), site.consumer()];
    (site, nodes)
}

pub fn rate() {
    let (site, mut nodes) = limited(2_000_000);
    site.stride("run count --detach").ok();
    std::thread::sleep(Duration::from_secs(5));
    let committed = || site.db.number("SELECT SUM(row_count) FROM stride_ledger") as f64;
    for what in ["three consumers", "one of them killed at the start"] {
        let (before, started) = (committed(), Instant::now());
        std::thread::sleep(Duration::from_secs(20));
        let rate = (committed() - before) / started.elapsed().as_secs_f64();
        println!("  {what}, 20 s: {rate:.0} rows/s, {:.2} of the limit", rate / LIMIT);
        nodes.pop();
    }
}

fn pgbench(site: &Site, arguments: &str) {
    let mut command = std::process::Command::new("pgbench");
    Process::spawn(command.args(arguments.split(' ')).arg(&site.db.url).current_dir(site.path())).wait().ok();
}

/// In milliseconds, from each transaction's scheduled start.
fn p99(site: &Site) -> f64 {
    pgbench(site, "-n -R 200 -T 10 -c 4 -l --log-prefix latency");
    let mut files = std::fs::read_dir(site.path()).unwrap().map(|file| file.unwrap().path());
    let file = files.find(|file| file.file_stem().is_some_and(|stem| stem == "latency")).unwrap();
    let log = std::fs::read_to_string(&file).unwrap();
    std::fs::remove_file(file).unwrap();
    quantile(log.lines().map(|line| line.split(' ').nth(2).unwrap().parse::<f64>().unwrap() / 1e3).collect(), 0.99)
}

pub fn neighbour() {
    let (site, _nodes) = limited(1_500_000);
    pgbench(&site, "-i -s 10 -q");
    ["VACUUM ANALYZE t", "CHECKPOINT"].iter().for_each(|sql| _ = site.db.run(sql));
    let (mut idle, mut beside) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        idle.push(p99(&site));
        site.stride("run count --detach").ok();
        beside.push(p99(&site));
        assert_eq!(site.json("pause 1")["state"], "paused");
    }
    println!("  pgbench -R 200, p99: idle {} ms, beside the run {} ms", spread(&idle, 1), spread(&beside, 1));
    println!(
        "  ratio {:.2}; the run did {} rows",
        quantile(beside, 0.5) / quantile(idle, 0.5),
        site.json("status 1")["rows"]
    );
}
