//! Stride beside plain threads that run the same chunks.

use crate::harness::{Database, Engine, Process, RUNTIME, Session, Site};
use crate::{peak_memory, quantile, rows, seconds, spread};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

const ROUNDS: usize = 5;
const THREADS: usize = 10;
const CHUNK: i64 = 10_000;

fn plain(db: &Database, rows: i64, chunk: impl Fn(&mut Session, i64, i64) + Sync) {
    let next = AtomicI64::new(1);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let mut session = db.session();
                let firsts = std::iter::repeat_with(|| next.fetch_add(CHUNK, Ordering::Relaxed));
                firsts
                    .take_while(|first| *first <= rows)
                    .for_each(|first| chunk(&mut session, first, first + CHUNK - 1));
            });
        }
    });
}

/// Runs a command to its success, and returns its peak memory.
fn finish(mut command: Process) -> f64 {
    let mut peak = 0.0;
    while !command.has_ended() {
        peak = peak_memory(&command).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    command.wait().ok();
    peak
}

/// Times each way on a fresh table, in an order that turns, and checks every row. The first way is the baseline.
fn compare(db: &Database, rows: i64, ways: &[(&str, &dyn Fn())]) {
    let mut rates = vec![Vec::new(); ways.len()];
    for turn in (0..ROUNDS).flat_map(|round| (0..ways.len()).map(move |way| (way + round) % ways.len())) {
        db.run("DROP TABLE IF EXISTS t");
        db.counters("t", rows);
        if db.engine == Engine::Postgres {
            ["ALTER TABLE t SET (autovacuum_enabled = off)", "VACUUM ANALYZE t", "CHECKPOINT"]
                .iter()
                .for_each(|sql| _ = db.run(sql));
        }
        let started = Instant::now();
        ways[turn].1();
        rates[turn].push(rows as f64 / started.elapsed().as_secs_f64());
        assert_eq!(db.tally("t"), [(1, rows)]);
    }
    for ((name, _), own) in ways.iter().zip(&rates) {
        let ratio = quantile(own.clone(), 0.5) / quantile(rates[0].clone(), 0.5);
        println!("  {name}, {rows} rows: {} rows/s, {ratio:.2} of the baseline", spread(own, 0));
    }
}

pub fn sql(engine: Engine) {
    let (site, rows) = (Site::cluster(engine), rows(8_000_000));
    let job = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'";
    site.jobs(job);
    site.write("alone.toml", &format!("[sources.main]\nurl = '{}'\n{job}", site.db.url));
    let (producer, consumer, alone) = (site.producer(), site.consumer(), std::cell::Cell::new(0.0));
    let update = |session: &mut Session, first, last| {
        _ = session.run(&format!("UPDATE t SET n = n + 1 WHERE id BETWEEN {first} AND {last}"))
    };
    let ways: [(_, &dyn Fn()); 3] = [
        ("10 plain threads", &|| plain(&site.db, rows, update)),
        ("one consumer, through Kafka", &|| _ = finish(site.spawn("stride", "run count"))),
        ("embedded", &|| alone.set(finish(site.spawn("stride", "run count -c alone.toml")).max(alone.get()))),
    ];
    compare(&site.db, rows, &ways);
    let [producer, consumer] = [&producer, &consumer].map(|process| peak_memory(process).unwrap());
    println!("  peak memory: producer {producer:.0} MB, consumer {consumer:.0} MB, embedded {:.0} MB", alone.get());
}

pub fn handler() {
    let (site, rows) = (Site::cluster(Engine::Postgres), rows(8_000_000));
    site.jobs("[jobs.count]\ntable = 't'\nread = 'SELECT id, n FROM t WHERE {chunk}'\nhandler = 'count'\nwrite = {}");
    let (_producer, consumer) =
        (site.producer(), site.spawn("examples/counter", "consume --listen 127.0.0.1:0").ready());
    let by_hand = |session: &mut Session, first: i64, last: i64| {
        let Session::Postgres(connection) = session else { unreachable!() };
        let read = sqlx::query_as("SELECT id, n FROM t WHERE id BETWEEN $1 AND $2").bind(first).bind(last);
        let read: Vec<(i64, i32)> = RUNTIME.block_on(read.fetch_all(&mut *connection)).unwrap();
        let (ids, counts): (Vec<_>, Vec<_>) = read.into_iter().map(|(id, n)| (id, n + 1)).unzip();
        let write = "UPDATE t SET n = v.n FROM unnest($1, $2) AS v(id, n) WHERE t.id = v.id AND t.id BETWEEN $3 AND $4";
        let write = sqlx::query(write).persistent(false).bind(ids).bind(counts).bind(first).bind(last);
        RUNTIME.block_on(write.execute(connection)).unwrap();
    };
    let ways: [(_, &dyn Fn()); 2] = [
        ("10 plain threads", &|| plain(&site.db, rows, by_hand)),
        ("a Rust handler, through Kafka", &|| _ = finish(site.spawn("stride", "run count"))),
    ];
    compare(&site.db, rows, &ways);
    println!("  peak memory: consumer {:.0} MB", peak_memory(&consumer).unwrap());
}

pub fn uuid() {
    let (site, rows) = (Site::cluster(Engine::Postgres), rows(8_000_000));
    site.db.run(&format!("CREATE TABLE t AS SELECT gen_random_uuid() AS id, 0 AS n FROM generate_series(1, {rows})"));
    ["ALTER TABLE t ADD PRIMARY KEY (id)", "VACUUM ANALYZE t", "CHECKPOINT"]
        .iter()
        .for_each(|sql| _ = site.db.run(sql));
    site.jobs("[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'");
    let _nodes = (site.producer(), site.consumer());
    let [plan, run] = ["plan count", "run count"].map(|command| {
        let started = Instant::now();
        finish(site.spawn("stride", command));
        started.elapsed().as_secs_f64()
    });
    assert_eq!(site.db.tally("t"), [(1, rows)]);
    let claim = site.list("events 1").into_iter().find(|event| event["event"] == "claimed").unwrap();
    let first = seconds(&claim["at"]) - seconds(&site.json("status 1")["scheduled_at"]);
    println!("  {rows} random keys: first range claimed after {first:.2} s");
    println!("  planning alone {plan:.1} s, the run {run:.1} s: {:.1}%", 100.0 * plan / run);
}
