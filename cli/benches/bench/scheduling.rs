//! One leader with many jobs, beside Quartz and db-scheduler; with a long history, with many timers, and with flows.

use crate::harness::{Engine, Process, RUNTIME, Site, wait_until};
use crate::peers::java;
use crate::{cpu, machine_cpu, peak_memory, quantile, setting, table};
use chrono::{DateTime, TimeDelta, Utc};
use std::time::{Duration, Instant};

const JOBS: i64 = 10_000;
const IDLE: Duration = Duration::from_secs(8);

/// Jobs whose one statement records how late it runs.
fn site() -> Site {
    let site = Site::cluster(Engine::Postgres);
    site.db.run("CREATE TABLE fired (id BIGSERIAL PRIMARY KEY, late FLOAT)");
    site.with("[defaults]\nsql = 'INSERT INTO fired (late) SELECT 1000 * EXTRACT(EPOCH FROM clock_timestamp() - :run.scheduled_at)'")
}

fn from_now(seconds: i64) -> DateTime<Utc> {
    Utc::now() + TimeDelta::seconds(seconds)
}

/// `count` daily jobs, whose firings are evenly spread over `span` milliseconds from `start` on.
fn jobs(count: i64, span: i64, start: DateTime<Utc>) -> String {
    let at = |job| (start + TimeDelta::milliseconds(job * span / count)).to_rfc3339();
    (0..count).map(|job| format!("[jobs.j{job}]\nevery = '1d'\nstart_at = '{}'\n", at(job))).collect()
}

/// The scheduler's processes, with 10,000 jobs that are spread over `span` milliseconds.
fn start(site: &Site, scheduler: &str, span: i64) -> Vec<Process> {
    if scheduler == "Stride" {
        site.jobs(&jobs(JOBS, span, from_now(18)));
        return vec![site.producer(), site.consumer()];
    }
    let start = from_now(if scheduler == "Quartz" { 45 } else { 8 }).timestamp_millis();
    vec![java(scheduler, &site.db, &format!("start={start} span={span}"))]
}

/// Waits until so many have fired.
fn fired(site: &Site, count: i64) -> i64 {
    let last = || site.db.number("SELECT COALESCE(MAX(id), 0) FROM fired");
    while last() < count {
        let before = last();
        wait_until("more have fired", || {
            std::thread::sleep(Duration::from_millis(300));
            last() > before || before >= count
        });
    }
    last()
}

fn delays(site: &Site, first: i64, last: i64) -> Vec<f64> {
    let late = site.db.run(&format!("SELECT late FROM fired WHERE id BETWEEN {first} AND {last}")).concat();
    late.iter().map(|millis| millis.parse().unwrap()).collect()
}

/// Over twenty seconds, after five in which connections open and the JVM warms up.
fn report_delay(site: &Site, name: &str) {
    let [(first, before), (last, after)] = [500, 2_500].map(|count| (fired(site, count), machine_cpu()));
    let [median, p99, most] = [0.5, 0.99, 1.0].map(|share| quantile(delays(site, 501, 2_500), share));
    let cost = 1e3 * (after - before) / (last - first) as f64;
    println!(
        "  {name}: median {median:.0} ms, p99 {p99:.0} ms, at most {most:.0} ms; {cost:.1} ms of the machine's CPU each"
    );
}

fn measure_stride(site: &Site, name: &str) {
    site.db.run("TRUNCATE fired RESTART IDENTITY");
    let nodes = start(site, "Stride", 100_000);
    std::thread::sleep(Duration::from_secs(1));
    let before = cpu(&nodes[0]);
    std::thread::sleep(IDLE);
    let share = 100.0 * (cpu(&nodes[0]) - before) / IDLE.as_secs_f64();
    assert_eq!(fired(site, 0), 0, "the leader was not idle");
    println!("  {name}, idle: {share:.1}% of a core, {:.0} MB", peak_memory(&nodes[0]).unwrap());
    report_delay(site, name);
}

/// 100 firings a second, from the due time to the statement.
pub fn triggers() {
    measure_stride(&site(), "Stride");
    for peer in ["Quartz", "DbScheduler"] {
        let site = site();
        let _scheduler = start(&site, peer, 100_000);
        report_delay(&site, peer);
    }
}

/// As when every job has the same cron expression.
pub fn burst(schedulers: &[&str]) {
    for scheduler in schedulers {
        let site = site();
        let nodes = start(&site, scheduler, 0);
        fired(&site, JOBS);
        let seconds = quantile(delays(&site, 1, JOBS), 1.0) / 1e3;
        let own: Vec<_> = nodes.iter().map(cpu).collect();
        println!(
            "  {scheduler}: {JOBS} in {seconds:.1} s, {:.0} a second; its processes took {own:.1?} s of CPU",
            JOBS as f64 / seconds
        );
    }
}

/// Multiplies the rows of a table, each copy with these changes.
fn multiply(site: &Site, name: &str, copies: i64, changes: &str) {
    let columns = site.db.run(&format!("SELECT attname FROM pg_attribute WHERE attrelid = '{name}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"));
    let changed = |column: &String| {
        let change = changes.split("; ").find_map(|change| change.strip_prefix(&format!("{column} = ")));
        change.unwrap_or(column).to_owned()
    };
    let columns: Vec<_> = columns.concat().iter().map(changed).collect();
    site.db.run(&format!(
        "INSERT INTO {name} SELECT {} FROM {name}, generate_series(1, {copies} - 1) copy",
        columns.join(", ")
    ));
}

/// Makes `copies` of the store's runs, with all that they have.
fn multiply_runs(site: &Site, copies: i64) {
    let last = site.db.number(&format!("SELECT MAX(id) FROM {}", table(site, "runs")));
    let (shift, uuid) =
        (format!("copy * {last}"), |column| format!("{column} = md5({column} || copy || '/{last}')::uuid"));
    for (name, changes) in [
        (
            table(site, "runs"),
            format!("id = id + {shift}; slot = NULL; scheduled_at = scheduled_at + copy; {}", uuid("uuid")),
        ),
        (table(site, "ranges"), format!("run_id = run_id + {shift}; of_run = of_run + {shift}")),
        (
            table(site, "events"),
            format!(
                "id = nextval(pg_get_serial_sequence('{}', 'id')); run_id = run_id + {shift}",
                table(site, "events")
            ),
        ),
        (table(site, "timers"), format!("run_id = run_id + {shift}; due_at = due_at + copy; {}", uuid("name_hash"))),
        ("stride_ledger".into(), uuid("run_uuid")),
        ("stride_gates".into(), uuid("run_uuid")),
    ] {
        multiply(site, &name, copies, &changes);
    }
    site.db.run(&format!("ALTER TABLE {} ALTER id RESTART {}", table(site, "runs"), last * copies + 1));
    site.db.run("ANALYZE");
    site.db.run("CHECKPOINT");
}

/// What the console's pages ask for.
const LISTINGS: [&str; 12] = [
    "jobs?limit=51",
    "jobs/j7",
    "runs?limit=51",
    "runs?limit=51&after=500",
    "runs?limit=51&job=j7",
    "runs?limit=51&state=queued,running,stopping,paused",
    "runs?limit=51&state=failed",
    "runs?limit=51&to=2020-01-01",
    "runs/7",
    "runs/7/events?limit=51",
    "runs/7/logs",
    "audit?limit=51",
];

/// The median time of each, in milliseconds.
fn time_listings(site: &Site) -> [f64; LISTINGS.len()] {
    let (producer, client) = (site.producer(), reqwest::Client::builder().no_proxy().build().unwrap());
    let url = producer.url();
    let time = |path| {
        let (request, started) = (client.get(format!("{url}/api/v1/{path}")).bearer_auth("sesame"), Instant::now());
        RUNTIME.block_on(async { request.send().await?.error_for_status()?.bytes().await }).unwrap();
        1e3 * started.elapsed().as_secs_f64()
    };
    LISTINGS.map(|path| quantile((0..41).map(|_| time(path)).collect(), 0.5))
}

/// The API's listings, and the delay at 100 firings a second, with a million runs kept.
pub fn history() {
    let (site, runs) = (site().with("[api]\ntoken = 'sesame'"), setting("STRIDE_RUNS", 1_000_000));
    site.jobs(&jobs(20, 0, from_now(3)));
    let nodes = (site.producer(), site.consumer());
    let succeeded = format!("SELECT COUNT(*) FROM {} WHERE state = 'succeeded'", table(&site, "runs"));
    wait_until("all have ended", || site.db.number(&succeeded) == 20);
    drop(nodes);
    multiply_runs(&site, 50);
    let few = time_listings(&site);
    multiply_runs(&site, runs / 1_000);
    for ((path, few), many) in LISTINGS.iter().zip(few).zip(time_listings(&site)) {
        println!("  {path}: {few:.1} ms with 1000 runs, {many:.1} ms with {runs}: {:.2}", many / few);
    }
    measure_stride(&site, &format!("{runs} runs kept"));
}

/// The same with a million timers waiting.
pub fn timers() {
    let (site, count) = (site(), setting("STRIDE_RUNS", 1_000_000));
    site.jobs("[jobs.later]");
    let nodes = (site.producer(), site.consumer());
    site.stride("run later").ok();
    drop(nodes);
    site.db.run(&format!(
        "TRUNCATE stride_ledger, {}",
        ["runs", "ranges", "events"].map(|name| table(&site, name)).join(", ")
    ));
    site.db.run(&format!(
        "DELETE FROM stride_gates WHERE job = 'later'; ALTER TABLE {} ALTER id RESTART 1",
        table(&site, "runs")
    ));
    site.stride("run later --at +1d --name order").ok();
    multiply_runs(&site, count);
    site.db.run(&format!("UPDATE {} SET timer_count = {count}", table(&site, "jobs")));
    measure_stride(&site, &format!("{count} timers waiting"));
}

pub fn flows() {
    let measure = |jobs: &dyn Fn(DateTime<Utc>) -> String, count: i64| {
        let site = site();
        site.jobs(&jobs(from_now(7)));
        let _nodes = (site.producer(), site.consumer());
        fired(&site, count);
        let open = format!("SELECT COUNT(*) FROM {} WHERE finished_at IS NULL", table(&site, "runs"));
        wait_until("all have ended", || site.db.number(&open) == 0);
        site
    };
    let flow = |start: DateTime<Utc>, count: i64, need: fn(i64) -> i64| {
        jobs(1, 0, start)
            + &(1..count).map(|job| format!("[jobs.j{job}]\nneeds = 'j{}'\n", need(job))).collect::<String>()
    };
    let lone = quantile(delays(&measure(&|start| jobs(60, 9_000, start), 60), 1, 60), 0.5);
    let site = measure(&|start| flow(start, 60, |job| job - 1), 60);
    let ends =
        site.db.run(&format!("SELECT finished_at - scheduled_at FROM {} ORDER BY id", table(&site, "runs"))).concat();
    let firsts = site.db.run("SELECT late FROM fired ORDER BY id").concat();
    let gaps =
        ends.iter().zip(&firsts[1..]).map(|(end, first)| first.parse::<f64>().unwrap() - end.parse::<f64>().unwrap());
    let gap = quantile(gaps.collect(), 0.5);
    println!(
        "  a lone firing's delay {lone:.0} ms; from a job's end to the next one's statement {gap:.0} ms: {:.2}",
        gap / lone
    );
    let took = |site: Site| quantile(delays(&site, 1, 501), 1.0);
    let (apart, fan) =
        (took(measure(&|start| jobs(500, 0, start), 500)), took(measure(&|start| flow(start, 501, |_| 0), 501)));
    println!("  500 firings due at once {apart:.0} ms; a root and its fan of 500 {fan:.0} ms: {:.2}", fan / apart);
}
