//! One leader with many jobs, and with a long history.

use crate::harness::{Engine, Site, wait_until};
use crate::peers::java;
use crate::{cpu, machine_cpu, peak_memory, quantile, table};
use std::time::{Duration, Instant};

/// Jobs whose one statement records how late it runs.
fn site(keep: &str) -> Site {
    let mut site = Site::cluster(Engine::Postgres);
    site.head = site.head.replace("[store]", &format!("[store]\nkeep = '{keep}'"));
    site.db.run("CREATE TABLE fired (id BIGSERIAL PRIMARY KEY, late FLOAT)");
    site.with("[defaults]\nsql = 'INSERT INTO fired (late) SELECT 1000 * EXTRACT(EPOCH FROM clock_timestamp() - :run.scheduled_at)'")
}

/// `count` daily jobs, whose firings are evenly spread over `span` milliseconds from `start` on.
fn jobs(count: i64, span: i64, start: chrono::DateTime<chrono::Utc>) -> String {
    let at = |job| (start + chrono::TimeDelta::milliseconds(job * span / count)).to_rfc3339();
    (0..count).map(|job| format!("[jobs.j{job}]\nevery = '1d'\nstart_at = '{}'\n", at(job))).collect()
}

fn lateness(site: &Site, first: i64, last: i64) -> String {
    let late = site.db.run(&format!("SELECT late FROM fired WHERE id BETWEEN {first} AND {last}")).concat();
    let [median, p99] = [0.5, 0.99].map(|share| quantile(late.iter().map(|ms| ms.parse().unwrap()).collect(), share));
    format!("median {median:.0} ms, p99 {p99:.0} ms")
}

fn fired(site: &Site) -> i64 {
    std::thread::sleep(Duration::from_secs(1));
    site.db.number("SELECT MAX(id) FROM fired")
}

/// Over thirty seconds, after ten in which connections open and the JVM warms up.
fn report_lateness(site: &Site) {
    let [(first, before), (last, after)] = [1_000, 4_000].map(|count| {
        wait_until("more have fired", || fired(site) >= count);
        (site.db.number("SELECT MAX(id) FROM fired"), machine_cpu())
    });
    println!("  100 firings a second, due time to first statement: {}", lateness(site, 1_001, 4_000));
    println!("  {:.1} ms of the machine's CPU for each", 1e3 * (after - before) / (last - first) as f64);
}

pub fn triggers() {
    let (site, idle) = (site("30d"), Duration::from_secs(15));
    site.jobs(&jobs(10_000, 100_000, chrono::Utc::now() + idle + Duration::from_secs(8)));
    let (producer, _consumer) = (site.producer(), site.consumer());
    std::thread::sleep(Duration::from_secs(2));
    let before = cpu(&producer);
    std::thread::sleep(idle);
    let share = (cpu(&producer) - before) / idle.as_secs_f64();
    assert_eq!(fired(&site), 0, "the leader was not idle");
    println!("  10,000 jobs, idle: {:.1}% of a core, {:.0} MB", 100.0 * share, peak_memory(&producer).unwrap());
    report_lateness(&site);
}

/// As when every job has the same cron expression.
pub fn burst() {
    let site = site("30d");
    site.jobs(&jobs(10_000, 1, chrono::Utc::now() + Duration::from_secs(8)));
    let _nodes = (site.producer(), site.consumer());
    for count in [2_500, 5_000, 10_000] {
        wait_until("more have fired", || fired(&site) >= count);
    }
    println!("  10,000 jobs due at once: {}", lateness(&site, 1, 10_000));
}

pub fn quartz() {
    let site = site("30d");
    let start = chrono::Utc::now() + Duration::from_secs(50);
    let quartz = java("Quartz", &site.db, &format!("start={}", start.timestamp_millis()));
    report_lateness(&site);
    println!("  {:.0} MB", peak_memory(&quartz).unwrap());
}

/// Multiplies the store's runs by `copies`, with their ranges, events, ledger rows and gates.
fn multiply(site: &Site, copies: i64) {
    let last = site.db.number(&format!("SELECT MAX(id) FROM {}", table(site, "runs")));
    let (shift, uuid) = (format!("copy * {last}"), |column| format!("{column} = md5({column} || copy)::uuid"));
    for (name, changes) in [
        (table(site, "runs"), format!("id = id + {shift}, slot = NULL, {}", uuid("uuid"))),
        (table(site, "ranges"), format!("run_id = run_id + {shift}, of_run = of_run + {shift}")),
        (table(site, "events"), format!("id = -id - 100 * {shift}, run_id = run_id + {shift}")),
        ("stride_ledger".into(), uuid("run_uuid")),
        ("stride_gates".into(), uuid("run_uuid")),
    ] {
        site.db.run(&format!(
            "CREATE TEMP TABLE copies AS SELECT * FROM {name}, generate_series(1, {copies} - 1) copy;
             UPDATE copies SET {changes}; ALTER TABLE copies DROP copy; INSERT INTO {name} SELECT * FROM copies"
        ));
    }
    site.db.run(&format!("ALTER TABLE {} ALTER id RESTART {}; CHECKPOINT", table(site, "runs"), last * copies + 1));
}

pub fn history() {
    const RUNS: i64 = 500;
    let mut site = site("30d");
    let tables = [table(&site, "runs"), table(&site, "events"), "stride_ledger".into(), "stride_gates".into()];
    let count = |site: &Site, from: &str| site.db.number(&format!("SELECT COUNT(*) FROM {from}"));
    let stage = |site: &Site, name: &str| {
        let first = fired(site);
        let start = chrono::Utc::now() + Duration::from_secs(6);
        site.jobs(&jobs(RUNS, RUNS * 40, start));
        let _nodes = (site.producer(), site.consumer());
        wait_until("all have fired", || fired(site) == first + RUNS);
        wait_until("all have ended", || count(site, &format!("{} WHERE state <> 'succeeded'", tables[0])) == 0);
        let late = lateness(site, first + 1, first + RUNS);
        let kept = tables.each_ref().map(|table| count(site, table));
        println!("  {name}, 25 firings a second: {late}; then {kept:?} runs, events, ledger rows and gates");
    };
    stage(&site, "new");
    multiply(&site, 100_000 / RUNS);
    stage(&site, "full");
    site.head = site.head.replace("'30d'", "'1s'");
    site.jobs("");
    let (producer, started) = (site.producer(), Instant::now());
    wait_until("all are pruned", || fired(&site) > 0 && count(&site, &tables[0]) == 0);
    println!("  pruned in {} s", started.elapsed().as_secs());
    drop(producer);
    stage(&site, "pruned");
}
