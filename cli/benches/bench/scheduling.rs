//! One leader with many jobs, and with a long history.

use crate::harness::{Engine, Site, wait_until};
use crate::peers::java;
use crate::{cpu, peak_memory, quantile, setting, table};
use std::time::{Duration, Instant};

/// Jobs whose one statement records how late it runs.
fn site(keep: &str) -> Site {
    let mut site = Site::cluster(Engine::Postgres);
    site.head = site.head.replace("[store]", &format!("[store]\nkeep = '{keep}'"));
    site.db.run("CREATE TABLE fired (id BIGSERIAL PRIMARY KEY, late FLOAT)");
    site.with("[defaults]\nsql = 'INSERT INTO fired (late) SELECT 1000 * EXTRACT(EPOCH FROM clock_timestamp() - :run.scheduled_at)'")
}

/// `count` jobs, each of which fires every `period` milliseconds, evenly spread from `start` on.
fn jobs(count: i64, period: i64, start: chrono::DateTime<chrono::Utc>) -> String {
    let at = |job| (start + chrono::TimeDelta::milliseconds(job * period / count)).to_rfc3339();
    (0..count).map(|job| format!("[jobs.j{job}]\nevery = '{period}ms'\nstart_at = '{}'\n", at(job))).collect()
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
    wait_until("4,000 have fired", || fired(site) >= 4_000);
    println!("  100 firings a second, due time to first statement: {}", lateness(site, 1_001, 4_000));
}

pub fn triggers() {
    let (site, idle) = (site("30d"), Duration::from_secs(15));
    site.jobs(&jobs(10_000, 100_000, chrono::Utc::now() + 2 * idle));
    let (producer, _consumer) = (site.producer(), site.consumer());
    std::thread::sleep(Duration::from_secs(2));
    let before = cpu(&producer);
    std::thread::sleep(idle);
    let share = (cpu(&producer) - before) / idle.as_secs_f64();
    assert_eq!(fired(&site), 0, "the leader was not idle");
    println!("  10,000 jobs, idle: {:.1}% of a core, {:.0} MB", 100.0 * share, peak_memory(&producer).unwrap());
    report_lateness(&site);
}

pub fn quartz() {
    let site = site("30d");
    let start = chrono::Utc::now() + Duration::from_secs(30);
    let quartz = java("Quartz", &site.db, &format!("start={}", start.timestamp_millis()));
    report_lateness(&site);
    println!("  {:.0} MB", peak_memory(&quartz).unwrap());
}

pub fn history() {
    let (site, runs) = (site("20s"), setting("STRIDE_RUNS", 100_000));
    site.jobs(&jobs(200, 1_000, chrono::Utc::now() + Duration::from_secs(8)));
    let (_producer, _consumer, started) = (site.producer(), site.consumer(), Instant::now());
    let tables = [table(&site, "runs"), table(&site, "events"), "stride_ledger".into()];
    for fifth in 1..=5 {
        let (first, last, mut most) = ((fifth - 1) * runs / 5 + 1, fifth * runs / 5, [0; 3]);
        let mut done = fired(&site);
        while done < last {
            wait_until("more have fired", || std::mem::replace(&mut done, fired(&site)) != done);
            most = [0, 1, 2].map(|at| most[at].max(site.db.number(&format!("SELECT COUNT(*) FROM {}", tables[at]))));
        }
        let (after, late) = (started.elapsed().as_secs(), lateness(&site, first, last));
        println!("  {last} runs after {after} s: at most {most:?} runs, events and ledger rows kept; {late}");
    }
    println!("  gates kept: {}", site.db.number("SELECT COUNT(*) FROM stride_gates"));
}
