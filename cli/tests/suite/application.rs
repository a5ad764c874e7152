//! The application comes first: what it holds delays only that, and it loses no deadlock and no write.

use crate::harness::{Engine, INC, LIST, Session, Site, wait_until};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const RAISE: &str = "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}";

/// A session that holds one row, and its id.
fn holding(site: &Site, table: &str, id: i64) -> (Session, String) {
    let mut session = site.db.session();
    session.run(&format!("BEGIN; UPDATE {table} SET n = n + 100 WHERE id = {id}"));
    let id = session.run(if site.db.engine.is_mysql() { "SELECT CONNECTION_ID()" } else { "SELECT pg_backend_pid()" });
    (session, id.concat().concat())
}

fn wait_until_named(site: &Site, session: &str) {
    site.run_when(1, |run| run["waiting_on"].as_str().is_some_and(|what| what.contains(&format!("session {session}"))));
}

#[test]
fn a_held_row_delays_only_itself_and_its_holder_is_named() {
    let pure = format!("{RAISE}\ncommand = ['cat']\npure = true");
    let jobs = [(INC, 1), (LIST, 2), (RAISE, 1), (&pure, 1)];
    for (engine, (keys, times)) in Engine::servers().flat_map(|engine| jobs.map(|job| (engine, job))) {
        let site = Site::embedded(engine);
        site.db.counters("t", 1_000);
        site.job(&format!("{keys}\nmax_chunks = 1\nrange_size = 500"));
        let (mut application, id) = holding(&site, "t", 250);
        let mut run = site.spawn("stride", "run j --json");
        wait_until(&format!("all else is done: {engine:?} {keys}"), || site.db.tally("t") == [(0, 1), (times, 999)]);
        wait_until_named(&site, &id);
        application.run("UPDATE t SET n = n + 100 WHERE id = 249; COMMIT");
        assert_eq!(run.wait().ok().json()["rows"], 1_000);
        assert_eq!(site.db.tally("t"), [(times, 998), (100 + times, 2)]);
    }
}

#[test]
fn a_held_row_of_another_table_is_narrowed_in_on() {
    for engine in Engine::servers() {
        let site = Site::embedded(engine);
        ["t", "u"].iter().for_each(|table| site.db.counters(table, 200));
        site.job("sql = 'UPDATE u SET n = n + 1 WHERE {bounds:u.id}'\nlock_timeout = '100ms'");
        let (mut application, id) = holding(&site, "u", 150);
        let mut run = site.spawn("stride", "run j");
        wait_until("all else is done", || site.db.tally("u") == [(0, 1), (1, 199)]);
        wait_until_named(&site, &id);
        application.run("COMMIT");
        run.wait().ok();
        assert_eq!(site.db.tally("u"), [(1, 199), (101, 1)]);
    }
}

#[test]
fn a_call_that_cannot_be_cut_waits_for_a_held_row_while_it_holds_no_other() {
    for engine in Engine::servers() {
        let site = Site::embedded(engine);
        site.db.counters("t", 100);
        site.job(&format!("{RAISE}\ncommand = ['cat']"));
        let (mut application, id) = holding(&site, "t", 90);
        let mut run = site.spawn("stride", "run j --json");
        wait_until_named(&site, &id);
        application.run("SELECT n FROM t WHERE id < 90 FOR UPDATE NOWAIT; ROLLBACK");
        assert_eq!(run.wait().ok().json()["written"], 100);
    }
}

#[test]
fn a_pause_while_a_key_is_deferred_loses_nothing() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 100);
    site.job(INC);
    let ((application, _), mut run) = (holding(&site, "t", 50), site.spawn("stride", "run j"));
    wait_until("all else is done", || site.db.tally("t") == [(0, 1), (1, 99)]);
    let paused = site.json("pause 1");
    assert_eq!((paused["rows"].as_i64(), paused["skipped_count"].as_i64()), (Some(99), Some(0)));
    run.wait();
    drop(application);
    site.stride("run j").ok();
    assert_eq!(site.db.tally("t"), [(1, 100)]);
}

#[test]
fn rows_that_a_list_has_locked_can_still_get_children() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 1);
    site.db.run("CREATE TABLE children (parent BIGINT REFERENCES t)");
    site.job(&format!("sql = ['UPDATE t SET n = 1 WHERE {{chunk}}', '{}']", Engine::Postgres.nap("t", 60.0)));
    let _run = site.spawn("stride", "run j");
    wait_until("the row is locked", || site.db.statements().iter().any(|sql| sql.starts_with("SELECT pg_sleep")));
    site.db.run("SET lock_timeout = 2000; INSERT INTO children VALUES (1)");
}

/// The application adds 1,000 to two rows at a time, in either order. Returns how often it did, and how often it failed.
fn beside_application(site: &Site, rows: i64, work: impl FnOnce()) -> (i64, usize) {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let application = scope.spawn(|| {
            let (mut session, mut random, mut done, mut failed) =
                (site.db.session(), fastrand::Rng::with_seed(1), 0, 0);
            while !is_over.load(Relaxed) {
                let [one, other] =
                    [(); 2].map(|()| format!("UPDATE t SET n = n + 1000 WHERE id = {}", random.i64(1..=rows)));
                match session
                    .try_rows(&format!("BEGIN; {one}"))
                    .and_then(|_| session.try_rows(&format!("{other}; COMMIT")))
                {
                    Ok(_) => done += 1,
                    Err(_) => failed += 1 + usize::from(session.try_rows("ROLLBACK").is_err()),
                }
                std::thread::sleep(Duration::from_millis(2));
            }
            (done, failed)
        });
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Relaxed);
        worked.unwrap();
        application.join().unwrap()
    })
}

#[test]
fn on_a_busy_table_no_job_fails_and_no_write_is_lost() {
    const ROWS: i64 = 5_000;
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", ROWS);
        let (pure, locked) = (
            format!("{RAISE}\ncommand = ['cat']\npure = true"),
            format!("{RAISE}\ncommand = ['cat']\nlock_rows = true"),
        );
        let mut jobs = vec![INC, LIST, RAISE, &pure];
        jobs.extend((engine != Engine::Sqlite).then_some(&*locked));
        let work = || jobs.iter().for_each(|keys| assert_eq!(site.does(&format!("{keys}\nchunk_size = 1000")), ROWS));
        let (done, failed) = beside_application(&site, ROWS, work);
        let sums = site.db.run("SELECT MIN(n % 1000), MAX(n % 1000), SUM(n - n % 1000) FROM t").concat();
        let times = jobs.len() as i64 + 1;
        assert_eq!((sums, failed), ([times, times, done * 2_000].map(|sum| sum.to_string()).to_vec(), 0), "{engine:?}");
    }
}

#[test]
fn a_writer_to_sqlite_gets_its_turn_during_a_run() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 1_000);
    let slow = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r LIMIT 300000) SELECT COUNT(*) FROM r";
    site.job(&format!("sql = 'UPDATE t SET n = n + 1 WHERE {{chunk}} AND ({slow}) > 0'\nchunk_size = 1"));
    let mut run = site.spawn("stride", "run j");
    wait_until("it is under way", || site.db.number("SELECT SUM(n) FROM t") > 3);
    (0..5).for_each(|_| _ = site.db.run("UPDATE t SET n = n + 100 WHERE id = 1"));
    assert!(!run.has_ended());
}
