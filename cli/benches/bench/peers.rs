//! Stride beside Spring Batch, and beside what people write by hand.

use crate::compare::{COUNT, Cost, compare, finish, fresh_table, plain, through, update};
use crate::harness::{Database, Engine, Process, RUNTIME, Session, Site};
use crate::{chart, quantile, setting, spread};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

const SAMPLE: i64 = 5_000;

static CLASS_PATH: LazyLock<String> = LazyLock::new(|| {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/peers"));
    Process::spawn(&mut script).wait().ok().stdout.trim().into()
});

/// Starts one of the programs in `cli/benches/peers` on a database.
pub fn java(class: &str, db: &Database, properties: &str) -> Process {
    let url = url::Url::parse(&db.url).unwrap();
    let (address, user, password) = (&url[url::Position::BeforeHost..], url.username(), url.password().unwrap());
    let url = format!("-Durl=jdbc:postgresql://{address}?user={user}&password={password}");
    let properties = properties.split(' ').map(|property| format!("-D{property}"));
    Process::spawn(Command::new("java").args(["-cp", &CLASS_PATH, &url]).args(properties).arg(class))
}

fn spring(db: &Database, way: &str) -> Cost {
    let mut program = java("SpringBatch", db, &format!("way={way}"));
    let memory = finish(&mut program).memory;
    Cost { seconds: program.wait().stdout.trim().parse().unwrap(), memory }
}

/// A row is written only if it still has the value that was read.
fn read_then_write(session: &mut Session, first: i64, last: i64) {
    let Session::Postgres(connection) = session else { unreachable!() };
    let read = sqlx::query_as("SELECT id, n FROM t WHERE id BETWEEN $1 AND $2").bind(first).bind(last);
    let read: Vec<(i64, i32)> = RUNTIME.block_on(read.fetch_all(&mut *connection)).unwrap();
    let (ids, old): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    let new: Vec<_> = old.iter().map(|n| n + 1).collect();
    let write = "UPDATE t SET n = v.new FROM unnest($1, $2, $3) AS v(id, old, new)
        WHERE t.id = v.id AND t.id BETWEEN $4 AND $5 AND t.n IS NOT DISTINCT FROM v.old";
    let write = sqlx::query(write).persistent(false).bind(ids).bind(old).bind(new).bind(first).bind(last);
    RUNTIME.block_on(write.execute(connection)).unwrap();
}

const BY_RUST: &str = "table = 't'\nread = 'SELECT id, n FROM t WHERE {chunk}'\nhandler = 'count'\nwrite = {}";

pub fn handlers() {
    let (site, rows) = (Site::cluster(Engine::Postgres), setting("STRIDE_ROWS", 2_000_000));
    site.jobs(&format!("[jobs.pure]\n{BY_RUST}\npure = true\n[jobs.impure]\n{BY_RUST}"));
    let (_producer, consumer) = (site.producer(), site.rust_consumer());
    compare(
        &site.db,
        rows,
        [
            ("plain threads that read and write", &|| plain(&site.db, rows, read_then_write)),
            ("a pure Rust handler", &|| through(&consumer, &mut site.spawn("stride", "run pure"))),
            ("the same, not pure", &|| through(&consumer, &mut site.spawn("stride", "run impure"))),
        ],
    );
}

/// Rows a second, over three samples of the table.
fn one_row_at_a_time(db: &Database, rows: i64) -> f64 {
    fresh_table(db, rows);
    let mut session = db.session();
    let rates = [0, 1, 2].map(|sample| {
        let started = Instant::now();
        (1..=SAMPLE).map(|row| sample * SAMPLE + row).for_each(|id| update(&mut session, id, id));
        SAMPLE as f64 / started.elapsed().as_secs_f64()
    });
    assert_eq!(db.tally("t"), [(0, rows - 3 * SAMPLE), (1, 3 * SAMPLE)]);
    println!("  one row and one commit at a time: {} rows/s", spread(&rates, 0));
    quantile(rates.into(), 0.5)
}

pub fn spring_batch() {
    let (site, rows) = (Site::cluster(Engine::Postgres), setting("STRIDE_ROWS", 2_000_000));
    site.jobs(&format!("{COUNT}\n[jobs.by_rust]\n{BY_RUST}\npure = true"));
    let (_producer, db) = (site.producer(), &site.db);
    // A new consumer each time, so that its peak memory is that job's.
    let stride = |run| {
        let mut consumer = site.rust_consumer();
        let cost = through(&consumer, &mut site.spawn("stride", run));
        consumer.signal(rustix::process::Signal::TERM);
        consumer.wait().ok();
        cost
    };
    let [limit, sql, tasklet, by_hand, rust, bulk, stock] = compare(
        db,
        rows,
        [
            ("Plain threads, chunked SQL", &|| plain(db, rows, update)),
            ("Stride, SQL", &|| stride("run count")),
            ("Spring Batch, set-based tasklet", &|| spring(db, "tasklet")),
            ("Plain threads, read and bulk write", &|| plain(db, rows, read_then_write)),
            ("Stride, Rust handler", &|| stride("run by_rust")),
            ("Spring Batch, custom bulk writer", &|| spring(db, "bulk")),
            ("Spring Batch, stock reader and writer", &|| spring(db, "stock")),
        ],
    );
    let single = ("One row and one commit at a time", one_row_at_a_time(db, rows));
    for (ours, other) in [(sql, stock), (rust, stock), (sql, tasklet), (rust, bulk), (rust, by_hand), (sql, single)] {
        println!("  {} / {}: {:.2}", ours.0, other.0, ours.1 / other.1);
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/benchmark.svg");
    let title = format!("Thousands of rows a second, {} million rows in PostgreSQL", rows as f64 / 1e6);
    std::fs::write(path, chart::bars(&title, &[limit, sql, tasklet, by_hand, rust, bulk, stock, single])).unwrap();
    println!("  the chart is in {path}");
}
