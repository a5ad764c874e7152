//! Archives and purges, beside pt-archiver and plain threads.

use crate::compare::{Cost, finish, plain};
use crate::harness::{Database, Engine, Process, Session, Site};
use crate::{quantile, setting, spread};
use std::process::Command;

/// pt-archiver, row by row, is timed on this share of the table.
const SAMPLE: i64 = 40;

/// A way to move so many of the table's rows.
type Way<'a> = (&'static str, i64, &'a dyn Fn() -> Cost);

fn rows() -> i64 {
    setting("STRIDE_ROWS", 2_000_000)
}

fn make_table(db: &Database, table: &str) {
    let time = if db.engine.is_mysql() { "DATETIME" } else { "TIMESTAMP" };
    db.run(&format!(
        "DROP TABLE IF EXISTS {table};
         CREATE TABLE {table} (id BIGINT PRIMARY KEY, customer INT, total DECIMAL(12,2), placed {time}, note VARCHAR(40))"
    ));
}

fn fill(db: &Database, rows: i64) {
    make_table(db, "t");
    let values = "i, i % 9973, i / 100.0, TIMESTAMP '2020-01-01 00:00:00', CONCAT('order number ', i)";
    db.run(&format!("INSERT INTO t SELECT {values} FROM {}", db.engine.series(rows)));
}

/// Times each way on fresh tables, in an order that turns, and counts the rows. The first way is the baseline.
fn compare(db: &Database, archive: Option<(&Database, &str)>, ways: &[Way<'_>]) {
    let (mut rates, rounds) = (vec![Vec::new(); ways.len()], setting("STRIDE_ROUNDS", 5) as usize);
    for turn in (0..rounds).flat_map(|round| (0..ways.len()).map(move |way| (way + round) % ways.len())) {
        let (_, rows, way) = ways[turn];
        fill(db, rows);
        archive.iter().for_each(|(db, table)| make_table(db, table));
        rates[turn].push(rows as f64 / way().seconds);
        assert_eq!(db.number("SELECT COUNT(*) FROM t"), 0);
        archive.iter().for_each(|(db, table)| assert_eq!(db.number(&format!("SELECT COUNT(*) FROM {table}")), rows));
    }
    let medians: Vec<_> = rates.iter().map(|rates| quantile(rates.clone(), 0.5)).collect();
    for (way, (name, rows, _)) in ways.iter().enumerate() {
        println!(
            "  {name}, {rows} rows: {} rows/s, {:.2} of the baseline",
            spread(&rates[way], 0),
            medians[way] / medians[0]
        );
    }
}

fn pt_archiver(from: &Database, to: &Database, flags: &str) -> Cost {
    let dsn = |db: &Database| {
        let port = url::Url::parse(&db.url).unwrap().port().unwrap();
        format!("h=127.0.0.1,P={port},u=stride,p=stride-local,D={},t=t,L=1", db.name)
    };
    let mut command = Command::new("pt-archiver");
    command.args([
        "--source",
        &dsn(from),
        "--dest",
        &dsn(to),
        "--where",
        "1 = 1",
        "--no-check-charset",
        "--no-version-check",
    ]);
    finish(&mut Process::spawn(command.args(flags.split(' '))))
}

pub fn elsewhere() {
    let (cold, rows) = (Database::new(Engine::MariaDb), rows());
    let site = Site::embedded(Engine::MariaDb).with_source("cold", &cold.url, "");
    site.jobs("[jobs.old]\nsource = 'main'\ntable = 't'\narchive = { source = 'cold' }");
    let in_bulk = || pt_archiver(&site.db, &cold, "--bulk-insert --bulk-delete --limit 10000 --commit-each");
    let by_row = || pt_archiver(&site.db, &cold, "--limit 1000 --txn-size 1000");
    let stride = || finish(&mut site.spawn("stride", "run old"));
    let ways: [Way<'_>; 3] = [
        ("pt-archiver in bulk", rows, &in_bulk),
        ("pt-archiver row by row", rows / SAMPLE, &by_row),
        ("Stride", rows, &stride),
    ];
    compare(&site.db, Some((&cold, "t")), &ways);
}

pub fn beside(engine: Engine) {
    let (site, rows) = (Site::embedded(engine), rows());
    site.jobs("[jobs.old]\ntable = 't'\narchive = { suffix = '_old' }\n[jobs.purge]\ntable = 't'\npurge = true");
    let threads = |statements: &'static str| {
        plain(&site.db, rows, |session: &mut Session, first, last| {
            let sql = format!("BEGIN; {statements}; COMMIT")
                .replace("CHUNK", &format!("FROM t WHERE id BETWEEN {first} AND {last}"));
            // InnoDB locks the row after each chunk too, so neighbours may deadlock.
            while session.try_rows(&sql).is_err() {
                session.run("ROLLBACK");
            }
        })
    };
    let run = |job| finish(&mut site.spawn("stride", &format!("run {job}")));
    let moving = || threads("INSERT INTO t_old SELECT * CHUNK; DELETE CHUNK");
    compare(
        &site.db,
        Some((&site.db, "t_old")),
        &[("10 plain threads that move", rows, &moving), ("archive", rows, &|| run("old"))],
    );
    compare(
        &site.db,
        None,
        &[("10 plain threads that delete", rows, &|| threads("DELETE CHUNK")), ("purge", rows, &|| run("purge"))],
    );
}

pub fn files() {
    for rows in [rows(), 10 * rows()] {
        let site = Site::embedded(Engine::Postgres);
        site.jobs("[jobs.old]\ntable = 't'\narchive = { files = 'files' }");
        fill(&site.db, rows);
        let Cost { seconds, memory } = finish(&mut site.spawn("stride", "run old"));
        assert_eq!(site.json("status 1")["rows"], rows);
        println!("  {rows} rows: {:.0} rows/s, {:.0} MB", rows as f64 / seconds, memory.unwrap());
    }
}
