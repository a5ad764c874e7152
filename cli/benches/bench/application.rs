//! What a run does to an application that writes to the job's own table.

use crate::compare::{COUNT, fresh_table};
use crate::harness::{Engine, Site, wait_until};
use crate::{quantile, spread};
use std::time::{Duration, Instant};

const WATCHED: Duration = Duration::from_secs(10);
/// A write that takes longer than this has waited for a lock.
const BLOCKED: f64 = 0.02;

/// The application holds one row, and writes to the rows just before it.
pub fn held() {
    for engine in Engine::SERVERS {
        let site = Site::embedded(engine);
        fresh_table(&site.db, 10_000);
        site.jobs(COUNT);
        let (mut holder, mut writer) = (site.db.session(), site.db.session());
        holder.run("BEGIN; UPDATE t SET n = n WHERE id = 10000");
        let (mut run, started, mut blocked) = (site.spawn("stride", "run count"), Instant::now(), 0.0);
        while started.elapsed() < WATCHED {
            let asked = Instant::now();
            writer.run(&format!("UPDATE t SET n = n WHERE id = {}", fastrand::u32(1..5_000)));
            blocked += Some(asked.elapsed().as_secs_f64()).filter(|took| *took > BLOCKED).unwrap_or(0.0);
            std::thread::sleep(Duration::from_millis(2));
        }
        holder.run("COMMIT");
        run.wait().ok();
        assert_eq!(site.db.tally("t"), [(1, 10_000)]);
        println!("  {engine:?}: other rows were blocked {:.1}% of the time", 100.0 * blocked / WATCHED.as_secs_f64());
    }
}

/// Four clients, each with a transaction of two rows every 20 ms. Tells their p99 in milliseconds, and how many failed.
fn p99(site: &Site, rows: i64) -> (f64, usize) {
    let client = || {
        let (mut session, started, mut took) = (site.db.session(), Instant::now(), Vec::new());
        while started.elapsed() < WATCHED {
            let touch = || format!("UPDATE t SET other = other + 1 WHERE id = {}", fastrand::i64(1..=rows));
            let asked = Instant::now();
            let done =
                ["BEGIN".into(), touch(), touch(), "COMMIT".into()].iter().all(|sql| session.try_rows(sql).is_ok());
            took.push(done.then(|| asked.elapsed().as_secs_f64() * 1e3).ok_or_else(|| session.run("ROLLBACK")));
            std::thread::sleep(Duration::from_millis(20));
        }
        took
    };
    let all: Vec<_> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(client)).into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    (quantile(all.iter().flatten().copied().collect(), 0.99), all.iter().filter(|took| took.is_err()).count())
}

/// The job has the limits that `stride init` writes.
pub fn transfers() {
    const ROWS: i64 = 4_000_000;
    for engine in Engine::SERVERS {
        let site = Site::embedded(engine);
        site.stride("init").ok();
        let written = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
        let limits = written.lines().filter(|line| line.starts_with("max_") || line.starts_with("target_"));
        site.jobs(&format!("{COUNT}\n{}", limits.collect::<Vec<_>>().join("\n")));
        fresh_table(&site.db, ROWS);
        site.db.run("ALTER TABLE t ADD other INT NOT NULL DEFAULT 0");
        let (mut idle, mut beside, mut lost) = (Vec::new(), Vec::new(), 0);
        for _ in 0..3 {
            idle.push(p99(&site, ROWS).0);
            let mut run = site.spawn("stride", "run count");
            wait_until("it runs", || site.stride("status 1").has("running"));
            let (took, failed) = p99(&site, ROWS);
            beside.push(took);
            lost += failed;
            assert_eq!(site.json("pause 1")["state"], "paused");
            run.wait();
        }
        println!("  {engine:?}, p99: idle {} ms, beside the run {} ms", spread(&idle, 1), spread(&beside, 1));
        let (ratio, rows) = (quantile(beside, 0.5) / quantile(idle, 0.5), &site.json("status 1")["rows"]);
        println!("  ratio {ratio:.2}; it lost {lost} deadlocks; the run did {rows} rows in 30 s");
    }
}
