//! Jobs whose rows pass through Stride: workers, copies, and the memory that they take.

use crate::compare::{Cost, THREADS, compare, compare_on, finish, plain, settle_table, through};
use crate::harness::{Database, Engine, Process, RUNTIME, Session, Site, wait_until};
use crate::{memory, setting};
use futures_util::TryStreamExt;
use std::process::Command;
use std::time::{Duration, Instant};

const BENCHES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches");

pub fn worker() {
    let (site, rows) = (Site::embedded(Engine::Postgres), setting("STRIDE_ROWS", 2_000_000));
    let python = std::env::var("STRIDE_PYTHON").expect("a Python with psycopg: use scripts/bench");
    site.jobs(&format!(
        "[jobs.count]\ntable = 't'\nread = 'SELECT id, n FROM t WHERE {{chunk}}'\nwrite = {{}}\npure = true
        command = ['{python}', '{BENCHES}/bench/worker.py']\nworker = true"
    ));
    let by_hand = || {
        let arguments = [format!("{BENCHES}/peers/process_pool.py"), site.db.url.clone(), rows.to_string()];
        Cost { memory: None, ..finish(&mut Process::spawn(Command::new(&python).args(arguments))) }
    };
    compare(
        &site.db,
        rows,
        [
            ("psycopg on a pool of 10 processes", &by_hand),
            ("a Python worker", &|| finish(&mut site.spawn("stride", "run count"))),
        ],
    );
}

/// Pipes one chunk's bytes from one server's COPY into the other's, and looks at none of them.
fn pipe(from: &mut Session, to: &mut Session, first: i64, last: i64) {
    let (Session::Postgres(from), Session::Postgres(to)) = (from, to) else { unreachable!() };
    RUNTIME.block_on(async {
        let select = format!("COPY (SELECT * FROM t WHERE id BETWEEN {first} AND {last}) TO STDOUT");
        let (mut out, mut block) = (from.copy_out_raw(&select).await.unwrap(), Vec::new());
        let mut into = to.copy_in_raw("COPY t FROM STDIN").await.unwrap();
        while let Some(row) = out.try_next().await.unwrap() {
            block.extend_from_slice(&row);
            if block.len() >= 64 << 10 {
                into.send(std::mem::take(&mut block)).await.unwrap();
            }
        }
        into.send(block).await.unwrap();
        into.finish().await.unwrap();
    });
}

const ORDER: &str = "id BIGINT, customer INT, amount NUMERIC(12, 2), note TEXT, created_at TIMESTAMPTZ";

pub fn copy() {
    let (target, rows) = (Database::new(Engine::Postgres), setting("STRIDE_ROWS", 4_000_000));
    let site = Site::embedded(Engine::Postgres).with_source("target", &target.url, "");
    site.db.run(&format!(
        "CREATE TABLE t ({ORDER}); INSERT INTO t SELECT i, i % 99991, i % 100000 / 100.0, md5(i::text),
            '2026-01-01'::timestamptz + i * interval '1.000001 s' FROM {}",
        Engine::Postgres.series(rows)
    ));
    settle_table(&site.db);
    site.jobs(
        "[jobs.copy]\nsource = 'main'\ntable = 't'\nread = 'SELECT * FROM t WHERE {chunk}'\nwrite = { source = 'target', mode = 'insert' }",
    );
    let checksum = |db: &Database| db.run("SELECT COUNT(*), SUM(hashtext(t::text)) FROM t");
    let (wanted, writers) = (checksum(&site.db), std::sync::Mutex::new(Vec::new()));
    let piped = || {
        plain(&site.db, rows, |from, first, last| {
            let idle = writers.lock().unwrap().pop();
            let mut to = idle.unwrap_or_else(|| target.session());
            pipe(from, &mut to, first, last);
            writers.lock().unwrap().push(to);
        })
    };
    let empty_target = || {
        target.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t ({ORDER}, PRIMARY KEY (id)) WITH (autovacuum_enabled = off)"
        ));
        target.run("CHECKPOINT");
    };
    compare_on(
        rows,
        (&empty_target, &|| assert_eq!(checksum(&target), wanted)),
        [("COPY piped to COPY", &piped), ("Stride", &|| finish(&mut site.spawn("stride", "run copy --new")))],
    );
}

/// What one job adds to a new consumer's memory, against the `megabytes` of JSON that are in flight at once.
fn report_memory(what: &str, site: &Site, megabytes: f64) {
    let consumer = site.rust_consumer();
    site.stride("run warm").ok();
    let before = memory(&consumer, "VmRSS").unwrap();
    let peak = through(&consumer, &mut site.spawn("stride", "run j")).memory.unwrap() - before;
    let ended = Instant::now();
    wait_until("the run's memory could have been given back", || ended.elapsed() > Duration::from_secs(3));
    let left = memory(&consumer, "VmRSS").unwrap() - before;
    println!(
        "  {what}: {megabytes:.0} MB in flight, {peak:.0} MB more at the peak: {:.2}; {left:.0} MB 3 s later",
        peak / megabytes
    );
}

fn memory_site(threads: usize, table: &str, job: &str) -> (Site, Process) {
    let site =
        Site::shared_store(Engine::Postgres).with(&format!("[consumer]\nthreads = {threads}\nallow_commands = true"));
    site.db.run(table);
    site.jobs(&format!("[jobs.warm]\nsql = 'SELECT 1'\n[jobs.j]\ntable = 't'\npure = true\ntimeout = '5m'\n{job}"));
    let producer = site.producer();
    (site, producer)
}

pub fn memory_in_flight() {
    const CHUNK: usize = 10_000;
    let wide = "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT, note TEXT);
        INSERT INTO t SELECT i, 0, repeat(md5(i::text), 32) FROM generate_series(1, 300000) i";
    for (what, action) in [("a Rust handler", "handler = 'count_whole'"), ("a command", "command = ['cat']")] {
        let job = format!("read = 'SELECT * FROM t WHERE {{chunk}}'\nwrite = {{}}\n{action}");
        let (site, _producer) = memory_site(THREADS, wide, &job);
        let row = site.db.number("SELECT AVG(length(row_to_json(t)::text))::int FROM t") as usize;
        report_memory(&format!("{what} that writes back rows of 1 KB"), &site, (THREADS * CHUNK * row) as f64 / 1e6);
    }
    let tables = "CREATE TABLE t AS SELECT i AS id FROM generate_series(1, 4) i; ALTER TABLE t ADD PRIMARY KEY (id);
        CREATE TABLE u (id INT, n INT)";
    let job = "chunk_size = 1\ncommand = ['cat', 'tiny.jsonl']\nwrite = { table = 'u', mode = 'insert' }";
    let ((site, _producer), tiny) = (memory_site(4, tables, job), 3_000_000);
    site.write(
        "tiny.jsonl",
        &String::from_iter((1_000_000..1_000_000 + tiny).map(|id| format!("{{\"id\":{id},\"n\":1}}\n"))),
    );
    let printed = std::fs::metadata(site.path().join("tiny.jsonl")).unwrap().len();
    report_memory("four commands that each print 3,000,000 tiny rows", &site, 4.0 * printed as f64 / 1e6);
    assert_eq!(site.db.tally("u"), [(1, 4 * tiny)]);
}
