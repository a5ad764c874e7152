//! What `undo`, `verify` and listed keys cost.

use crate::compare::{COUNT, THREADS, compare, finish, fresh_table, plain, update};
use crate::harness::{Engine, Session, Site};
use crate::{quantile, setting, spread};
use std::time::Instant;

fn rows() -> i64 {
    setting("STRIDE_ROWS", 2_000_000)
}

/// Prints two ways' seconds, and the second one's speed as a share of the first one's.
fn report(names: [&str; 2], times: [Vec<f64>; 2]) {
    names.iter().zip(&times).for_each(|(name, times)| println!("  {name}: {} s", spread(times, 2)));
    let [first, second] = times.map(|times| quantile(times, 0.5));
    println!("  {}: {:.2} of {}", names[1], first / second, names[0]);
}

pub fn undo() {
    let (site, rows) = (Site::embedded(Engine::Postgres), rows());
    site.jobs(COUNT);
    let last_run = || site.list("runs")[0]["id"].clone();
    let backed_up = || {
        site.db.run("DROP TABLE IF EXISTS backup; CREATE TABLE backup (LIKE t INCLUDING INDEXES)");
        plain(&site.db, rows, |session: &mut Session, first, last| {
            let chunk = format!("SELECT * FROM t WHERE id BETWEEN {first} AND {last} FOR UPDATE");
            session.run(&format!("BEGIN; INSERT INTO backup {chunk}"));
            update(session, first, last);
            session.run("COMMIT");
        })
    };
    let job = || finish(&mut site.spawn("stride", "run count --undo"));
    let forget = || _ = site.stride(&format!("undo {} --forget", last_run())).ok();
    let forgotten_job = || (job(), forget()).0;
    compare(&site.db, rows, [("10 plain threads with a backup table", &backed_up), ("with `undo`", &forgotten_job)]);

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..setting("STRIDE_ROUNDS", 5) {
        fresh_table(&site.db, rows);
        times[0].push(job().seconds);
        let run = last_run();
        site.db.run("CHECKPOINT");
        times[1].push(finish(&mut site.spawn("stride", &format!("undo {run}"))).seconds);
        assert_eq!(site.db.tally("t"), [(0, rows)]);
        site.stride(&format!("undo {run} --forget")).ok();
    }
    report(["the job", "its undo"], times);
}

pub fn verify() {
    let site = Site::embedded(Engine::Postgres);
    site.jobs(&format!("{COUNT}\n{}\nverify = 'n = 1'", COUNT.replace("count", "verified")));
    let run = |job| finish(&mut site.spawn("stride", &format!("run {job}")));
    compare(&site.db, rows(), [("without", &|| run("count")), ("with `verify`", &|| run("verified"))]);
}

pub fn keys() {
    const KEYS: i64 = 100_000;
    let (site, rows, mut random) =
        (Site::embedded(Engine::Postgres), setting("STRIDE_ROWS", 8_000_000), fastrand::Rng::with_seed(1));
    site.jobs(COUNT);
    fresh_table(&site.db, rows);
    let (gap, mut times) = (rows / KEYS, [Vec::new(), Vec::new()]);
    let mut keys: Vec<_> = (0..KEYS).map(|at| (at * gap + random.i64(1..=gap)).to_string()).collect();
    random.shuffle(&mut keys);
    site.write("keys", &keys.join("\n"));
    let with_lists = || {
        std::thread::scope(|scope| {
            for some in keys.chunks(keys.len() / THREADS) {
                let db = &site.db;
                scope.spawn(move || db.run(&format!("UPDATE t SET n = n + 1 WHERE id IN ({})", some.join(", "))));
            }
        })
    };
    let ways: [&dyn Fn(); 2] = [&with_lists, &|| _ = finish(&mut site.spawn("stride", "run count --keys keys --new"))];
    let scanned = || site.db.number("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 't'");
    let (before, rounds) = (scanned(), setting("STRIDE_ROUNDS", 5));
    for way in (0..rounds as usize).flat_map(|round| [round % 2, 1 - round % 2]) {
        site.db.run("CHECKPOINT");
        let started = Instant::now();
        ways[way]();
        times[way].push(started.elapsed().as_secs_f64());
    }
    println!("  {KEYS} keys in {rows} rows; rows read by scans: {}", scanned() - before);
    assert_eq!(site.db.tally("t"), [(0, rows - KEYS), (2 * rounds, KEYS)]);
    report(["10 plain threads with IN lists", "--keys"], times);
}
