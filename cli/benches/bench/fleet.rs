//! One job over many tables and databases.

use crate::compare::{THREADS, finish};
use crate::harness::{Database, Engine, Site};
use crate::{machine_cpu, quantile, seconds, setting, spread};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

const ADD: &str = "sql = 'UPDATE {table} SET n = n + 1 WHERE {chunk}'";

fn site_of(databases: &[Database], keys: &str) -> Site {
    let add = |site: Site, (number, db): (usize, &Database)| site.with_source(&format!("shop_{number}"), &db.url, keys);
    databases.iter().enumerate().fold(Site::embedded(Engine::Sqlite), add)
}

fn make_tables(db: &Database, tables: usize, rows: i64) {
    let mut session = db.session();
    for number in 0..tables {
        session.run(&format!(
            "DROP TABLE IF EXISTS t_{number};
             CREATE TABLE t_{number} WITH (autovacuum_enabled = off) AS SELECT i AS id, 0 AS n FROM {};
             ALTER TABLE t_{number} ADD PRIMARY KEY (id)",
            db.engine.series(rows)
        ));
    }
    session.run("VACUUM ANALYZE");
}

fn check_tables(db: &Database, tables: usize, rows: i64) {
    let mut session = db.session();
    for number in 0..tables {
        assert_eq!(session.run(&format!("SELECT COUNT(*) FROM t_{number} WHERE n = 1")).concat(), [rows.to_string()]);
    }
}

/// Each thread takes the next table, reads its ends and updates it. It keeps its session while the database is the same.
fn plain(databases: &[Database], tables: usize) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let mut open = None;
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for (db, table) in
                    numbers.map(|at| (at / tables, at % tables)).take_while(|(db, _)| *db < databases.len())
                {
                    let kept = open.take().filter(|(own, _)| *own == db);
                    let (_, session) = open.insert(kept.unwrap_or_else(|| (db, databases[db].session())));
                    let ends = session.run(&format!("SELECT MIN(id), MAX(id) FROM t_{table}")).concat();
                    session
                        .run(&format!("UPDATE t_{table} SET n = n + 1 WHERE id BETWEEN {} AND {}", ends[0], ends[1]));
                }
            });
        }
    });
}

pub fn shards() {
    const TABLES: usize = 64;
    const ROWS: i64 = 4_000;
    let databases = [(); 16].map(|()| Database::new(Engine::Postgres));
    let site = site_of(&databases, "");
    site.jobs(&format!("[jobs.j]\nsources = ['shop_*']\ntables = ['t_{{0..{}}}']\n{ADD}", TABLES - 1));
    let ways: [&dyn Fn(); 2] = [&|| plain(&databases, TABLES), &|| _ = finish(&mut site.spawn("stride", "run j"))];
    let (mut times, mut work) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for way in (0..setting("STRIDE_ROUNDS", 3) as usize).flat_map(|round| [round % 2, 1 - round % 2]) {
        databases.iter().for_each(|db| make_tables(db, TABLES, ROWS));
        databases[0].run("CHECKPOINT");
        let (started, before) = (Instant::now(), machine_cpu());
        ways[way]();
        times[way].push(started.elapsed().as_secs_f64());
        work[way].push(machine_cpu() - before);
        databases.iter().for_each(|db| check_tables(db, TABLES, ROWS));
    }
    for (way, name) in ["10 plain threads", "embedded"].into_iter().enumerate() {
        println!("  {name}: {} s, {} s of the machine's CPU", spread(&times[way], 1), spread(&work[way], 1));
    }
    let [plain, own] = times.map(|times| quantile(times, 0.5));
    println!("  16 databases of {TABLES} tables of {ROWS} rows: {:.2} of the baseline", plain / own);
}

pub fn tenants() {
    let times = [1_000, 10_000].map(|tables| {
        let site = Site::embedded(Engine::Postgres);
        make_tables(&site.db, tables, 10);
        site.jobs(&format!("[jobs.j]\ntables = ['t_{{0..{}}}']\n{ADD}", tables - 1));
        let started = chrono::Utc::now().timestamp_millis() as f64 / 1e3;
        let cost = finish(&mut site.spawn("stride", "run j"));
        check_tables(&site.db, tables, 10);
        let first = site.list("events 1").into_iter().find(|event| event["event"] == "done").unwrap();
        let (first, memory) = (seconds(&first["at"]) - started, cost.memory.unwrap());
        let status = finish(&mut site.spawn("stride", "status 1")).seconds;
        println!(
            "  {tables} tables: first done after {first:.2} s, all in {:.1} s, {memory:.0} MB; `status` {status:.2} s",
            cost.seconds
        );
        cost.seconds
    });
    println!("  ten times the tables take {:.1} times as long", times[1] / times[0]);
}

/// The same 160 chunks of 200 ms, in one source and in four. Each source allows two at a time.
pub fn sources() {
    let times = [1, 4].map(|count| {
        let databases: Vec<_> = (0..count).map(|_| Database::new(Engine::Postgres)).collect();
        databases.iter().for_each(|db| db.counters("t", 160 / count));
        let site = site_of(&databases, "max_chunks = 2");
        let nap = Engine::Postgres.nap("t", 0.2);
        site.jobs(&format!(
            "[jobs.j]\nsources = ['shop_*']\ntable = 't'\nrange_size = 10\nchunk_size = 1\nsql = '{nap}'"
        ));
        quantile((0..3).map(|_| finish(&mut site.spawn("stride", "run j")).seconds).collect(), 0.5)
    });
    println!("  one source {:.1} s, four {:.1} s: {:.2} times as fast", times[0], times[1], times[0] / times[1]);
}
