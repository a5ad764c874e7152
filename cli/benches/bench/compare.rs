//! Times several ways of doing the same work, side by side.

use crate::harness::{Database, Engine, Process, Session};
use crate::{machine_cpu, peak_memory, quantile, setting, spread};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

pub const THREADS: usize = 10;
const CHUNK: i64 = 10_000;

pub const COUNT: &str = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'";

/// What one pass over the table took.
pub struct Cost {
    pub seconds: f64,
    /// The peak of the process that did the work, in MB, if that was another.
    pub memory: Option<f64>,
}

pub type Way<'a> = (&'static str, &'a dyn Fn() -> Cost);

pub fn update(session: &mut Session, first: i64, last: i64) {
    session.run(&format!("UPDATE t SET n = n + 1 WHERE id BETWEEN {first} AND {last}"));
}

/// Does each chunk on plain threads, which remember nothing.
pub fn plain(db: &Database, rows: i64, chunk: impl Fn(&mut Session, i64, i64) + Sync) -> Cost {
    let (next, started) = (AtomicI64::new(1), Instant::now());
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
    Cost { seconds: started.elapsed().as_secs_f64(), memory: None }
}

/// Runs a command that has just been started to its success.
pub fn finish(command: &mut Process) -> Cost {
    let (mut memory, started) = (None, Instant::now());
    while !command.has_ended() {
        memory = peak_memory(command).or(memory);
        std::thread::sleep(Duration::from_millis(10));
    }
    let seconds = started.elapsed().as_secs_f64();
    command.wait().ok();
    Cost { seconds, memory }
}

/// The same, where the command only waits for a `consumer`.
pub fn through(consumer: &Process, command: &mut Process) -> Cost {
    Cost { seconds: finish(command).seconds, memory: peak_memory(consumer) }
}

pub fn fresh_table(db: &Database, rows: i64) {
    db.run("DROP TABLE IF EXISTS t");
    if db.engine != Engine::Postgres {
        return db.counters("t", rows);
    }
    let series = db.engine.series(rows);
    db.run(&format!("CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT i AS id, 0 AS n FROM {series}"));
    settle_table(db);
}

/// Gives a PostgreSQL table its key, and leaves the server nothing to catch up on.
pub fn settle_table(db: &Database) {
    ["ALTER TABLE t ADD PRIMARY KEY (id)", "VACUUM ANALYZE t", "CHECKPOINT"].iter().for_each(|sql| _ = db.run(sql));
}

/// Compares ways of adding 1 to each row of a fresh table.
pub fn compare<const WAYS: usize>(db: &Database, rows: i64, ways: [Way<'_>; WAYS]) -> [(&'static str, f64); WAYS] {
    compare_on(rows, (&|| fresh_table(db, rows), &|| assert_eq!(db.tally("t"), [(1, rows)])), ways)
}

/// Times each way between `prepare` and `check`, in an order that turns. The first way is the baseline.
/// Returns each one's median rows a second.
pub fn compare_on<const WAYS: usize>(
    rows: i64,
    (prepare, check): (&dyn Fn(), &dyn Fn()),
    ways: [Way<'_>; WAYS],
) -> [(&'static str, f64); WAYS] {
    let (mut rates, mut work, mut peaks) = (ways.map(|_| Vec::new()), ways.map(|_| Vec::new()), [None; WAYS]);
    let rounds = setting("STRIDE_ROUNDS", 5) as usize;
    for turn in (0..rounds).flat_map(|round| (0..WAYS).map(move |way| (way + round) % WAYS)) {
        prepare();
        let before = machine_cpu();
        let cost = ways[turn].1();
        work[turn].push(machine_cpu() - before);
        check();
        rates[turn].push(rows as f64 / cost.seconds);
        peaks[turn] = cost.memory.into_iter().chain(peaks[turn]).reduce(f64::max);
    }
    let medians: [_; WAYS] = std::array::from_fn(|way| (ways[way].0, quantile(rates[way].clone(), 0.5)));
    println!("  {rows} rows, {rounds} rounds");
    for (way, (name, median)) in medians.iter().enumerate() {
        let memory = peaks[way].map_or(String::new(), |peak| format!(", {peak:.0} MB"));
        let (rates, work, ratio) = (spread(&rates[way], 0), spread(&work[way], 1), median / medians[0].1);
        println!("  {name}: {rates} rows/s, {ratio:.2} of the baseline, {work} s of the machine's CPU{memory}");
    }
    medians
}
