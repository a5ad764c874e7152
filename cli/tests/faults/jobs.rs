//! The jobs that suffer, and how each is judged.

use crate::archiving::Place;
use crate::harness::{Database, Engine, Session, wait_for};
use crate::world::World;
use serde_json::Value;

pub const ROWS: i64 = 4_000;
/// What the application adds to `n`, as it adds 1 to `writes`. Jobs count below it.
pub const WRITE: i64 = 10_000;
const BAD_KEYS: [&str; 3] = ["7", "2000", "4000"];

/// The numbers of the fleet's tables on each server. Some names are on several.
const FLEET: [std::ops::Range<i64>; 3] = [0..3, 0..2, 2..5];
const PART_ROWS: i64 = ROWS / 8;

/// Each reads a table of its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    /// With `before` and `after`.
    Sql,
    Rust,
    Command,
    Pushed,
    /// It copies to another server.
    Elsewhere,
    /// It skips some keys in each run, which are then mended.
    Poisoned,
    /// It calls a service that counts effects by idempotency key.
    Service,
    /// It has its rows in eight tables on three servers.
    Fleet,
    /// It updates and deletes, under `verify` and `max_rows`, and each run is undone.
    Undone,
}

pub fn ask(db: &Database, sql: &str) -> Vec<Vec<String>> {
    wait_for("the database answers", || Session::open(&db.url).ok()?.try_rows(sql).ok())
}

pub fn numbers(db: &Database, sql: &str) -> Vec<i64> {
    ask(db, sql).concat().iter().map(|number| number.parse().unwrap()).collect()
}

impl Job {
    pub const ALL: [Self; 9] = [
        Self::Sql,
        Self::Rust,
        Self::Command,
        Self::Pushed,
        Self::Elsewhere,
        Self::Poisoned,
        Self::Service,
        Self::Fleet,
        Self::Undone,
    ];

    pub fn name(self) -> String {
        format!("by_{self:?}").to_lowercase()
    }

    /// Its table in the main source, or the first of them.
    pub fn table(self) -> String {
        if self == Self::Fleet { "by_fleet_0".into() } else { self.name() }
    }

    fn keys(self, engine: Engine, url: &str) -> String {
        let table = self.name();
        let (sleep, nap) = (engine.sleep(0.2), engine.nap(&table, 0.2));
        let read = |columns| format!("read = 'SELECT {columns} FROM {table}, ({sleep}) AS s WHERE {{chunk}}'");
        let step = |name| {
            format!(
                "{name} = {{ sql = \"INSERT INTO steps SELECT :run.id, '{name}', SUM(n % {WRITE}) FROM {table}\" }}"
            )
        };
        match self {
            Self::Sql => format!(
                "sql = ['UPDATE {table} SET n = n + 1 WHERE {{chunk}}', '{nap}']\n{}\n{}",
                step("before"),
                step("after")
            ),
            Self::Rust => format!("split = 'rows'\nhandler = 'count'\npure = true\nwrite = {{}}\n{}", read("id, n")),
            Self::Command => format!("command = ['cat']\nwrite = {{}}\n{}", read("id, n + 1 AS n")),
            Self::Pushed => format!(
                "feed = 'push'\npure = true\ncommand = ['sh', '-c', 'sleep 0.2; cat']\nwrite = {{}}
                 read = 'SELECT id, n + 1 AS n FROM {table} WHERE {{chunk}}'"
            ),
            Self::Elsewhere => format!(
                "write = {{ source = 'other', table = 'copies', mode = 'insert' }}\n{}",
                read("id, :run.id AS run")
            ),
            Self::Service => format!("url = '{url}'\nwrite = {{}}\nread = 'SELECT id, n FROM {table} WHERE {{chunk}}'"),
            Self::Fleet => {
                "sources = ['main', 'other', 'third']\ntables = ['by_fleet_{0..4}']\nmax_rows_per_second = 800
                sql = 'UPDATE {table} SET n = n + 1 WHERE {chunk}'"
                    .into()
            }
            Self::Undone => format!(
                "undo = true\nverify = 'n % {WRITE} = 1'\nmax_rows = {ROWS}\nmax_rows_per_second = 800
                 sql = ['UPDATE {table} SET n = n + 1 WHERE {{chunk}}', 'DELETE FROM {table} WHERE {{chunk}} AND id % 10 = 0']"
            ),
            Self::Poisoned => {
                format!("max_skipped = 3\nsql = ['UPDATE {table} SET n = n + step WHERE {{chunk}}', '{nap}']")
            }
        }
    }

    /// Makes some rows fail, or mends them.
    pub fn poison(self, world: &World, is_on: bool) {
        if self == Self::Poisoned {
            let step = if is_on { "NULL" } else { "1" };
            ask(&world.source, &format!("UPDATE by_poisoned SET step = {step} WHERE id IN ({})", BAD_KEYS.join(", ")));
        }
    }

    /// At rest in the job's `round`th run, the run's `rows` have been counted `round` times and the others once less.
    fn judge_counters(self, world: &World, round: i64, run: &Value) {
        let rows = run["rows"].as_i64().unwrap();
        let expected = [[round - 1, ROWS - rows], [round, rows]].into_iter().filter(|[_, count]| *count != 0);
        let tables: Vec<_> = match self {
            Self::Fleet => {
                let servers = [&world.source, &world.site.db, &world.third].into_iter().zip(FLEET);
                servers
                    .flat_map(|(db, numbers)| numbers.map(move |number| (db, format!("by_fleet_{number}"))))
                    .collect()
            }
            _ => vec![(&world.source, self.name())],
        };
        let mut tally = std::collections::BTreeMap::new();
        for (db, table) in tables {
            for pair in numbers(db, &format!("SELECT n - writes * {WRITE}, COUNT(*) FROM {table} GROUP BY 1")).chunks(2)
            {
                *tally.entry(pair[0]).or_insert(0) += pair[1];
            }
        }
        let tally: Vec<_> = tally.into_iter().flat_map(<[i64; 2]>::from).collect();
        assert_eq!(tally, expected.flatten().collect::<Vec<_>>(), "the table disagrees with {run}");
    }

    /// Each step has run at most once, `before` ahead of every row and `after` behind them all.
    fn judge_steps(world: &World, round: i64, run: &Value) {
        let totals =
            numbers(&world.source, &format!("SELECT total FROM steps WHERE run = {} ORDER BY step DESC", run["id"]));
        let least = if run["state"] == "succeeded" { 2 } else { usize::from(run["rows"] != 0) };
        assert!(
            [(round - 1) * ROWS, round * ROWS].starts_with(&totals) && totals.len() >= least,
            "{totals:?} after {run}"
        );
    }

    /// Each row was paid once, and once more for each time that its conflict was retried with consent.
    pub fn judge_payments(self, world: &World, run: &Value, retried_conflicts: &[Value]) {
        if self != Self::Service {
            return;
        }
        let paid = world.payments.paid(run["id"].as_i64());
        for (id, times) in &paid {
            let retries = retried_conflicts.iter().filter(|key| key["key"] == id.to_string().as_str()).count();
            assert!(*times <= 1 + retries, "{id} was paid {times} times in {run}");
        }
        assert_eq!(paid.len() as i64, ROWS);
    }

    pub fn judge(self, world: &World, round: i64, run: &Value) {
        let rows = run["rows"].as_i64().unwrap();
        if self == Self::Elsewhere {
            let copies = numbers(
                &world.site.db,
                &format!("SELECT COUNT(*), COUNT(DISTINCT id) FROM copies WHERE run = {}", run["id"]),
            );
            assert_eq!(copies, [rows; 2], "the copies disagree with {run}");
        } else {
            self.judge_counters(world, round, run);
        }
        if self == Self::Sql {
            Self::judge_steps(world, round, run);
        }
        let skipped: Vec<_> =
            run["skipped"].as_array().unwrap().iter().map(|skipped| skipped["key"].as_str().unwrap()).collect();
        let may_skip = |key: &&str| match self {
            Self::Poisoned => BAD_KEYS.contains(key),
            Self::Command | Self::Service => {
                numbers(&world.source, &format!("SELECT writes FROM {} WHERE id = {key}", self.name())) != [0]
            }
            _ => false,
        };
        assert!(skipped.iter().all(may_skip), "{run}");
        match run["state"].as_str().unwrap() {
            "succeeded" => assert!(rows == ROWS && skipped.is_empty(), "{run}"),
            "partial" => assert_eq!(rows + skipped.len() as i64, ROWS, "{run}"),
            // The one failure that faults may cause: the same range was in the hands of one victim after another.
            "failed" => assert!(run["error"].as_str().unwrap().contains("consumers died or froze"), "{run}"),
            _ => {}
        }
    }
}

fn make_table(db: &Database, table: &str, rows: i64) {
    db.counters(table, rows);
    db.run(&format!("ALTER TABLE {table} ADD writes INT DEFAULT 0"));
}

pub fn make_fleet_tables(db: &Database, server: usize) {
    FLEET[server].clone().for_each(|number| make_table(db, &format!("by_fleet_{number}"), PART_ROWS));
}

pub fn make_fleet(servers: [&Database; 3]) {
    servers.into_iter().enumerate().for_each(|(server, db)| make_fleet_tables(db, server));
}

pub fn make_tables(db: &Database) {
    Job::ALL.into_iter().filter(|job| *job != Job::Fleet).for_each(|job| make_table(db, &job.name(), ROWS));
    Place::ALL.into_iter().for_each(|place| place.make_tables(db));
    crate::scheduling::make_tables(db);
    db.run("ALTER TABLE by_poisoned ADD step INT DEFAULT 1; CREATE TABLE steps (run INT, step VARCHAR(9), total INT); CREATE TABLE ticks (run INT)");
}

pub fn file(engine: Engine, url: &str) -> String {
    let job = |job: Job| {
        let table = if job == Job::Fleet { String::new() } else { format!("table = '{}'", job.name()) };
        format!("[jobs.{}]\n{table}\n{}\n", job.name(), job.keys(engine, url))
    };
    format!(
        "[consumer]\nthreads = 6\nallow_commands = true\n[defaults]\nsource = 'main'\nrange_size = 200\nchunk_size = 50
         [jobs.tick]\nevery = '2s'\noverlap = 'allow'\nmisfire = 'all'\nsql = 'INSERT INTO ticks VALUES (:run.id)'\n{}",
        Job::ALL.map(job).concat() + &Place::ALL.map(Place::job).concat()
    )
}

/// Every time of the trigger has had one run, whose statement committed once if the run says so.
pub fn judge_ticks(world: &World) {
    wait_for("the trigger is off", || world.ask("pause tick"));
    let is_open = |run: &Value| ["queued", "running", "stopping"].contains(&run["state"].as_str().unwrap());
    let runs = wait_for("its runs have ended", || {
        world.ask("runs tick")?.as_array().filter(|runs| !runs.iter().any(is_open)).cloned()
    });
    let time = |run: &Value| chrono::DateTime::parse_from_rfc3339(run["scheduled_at"].as_str().unwrap()).unwrap();
    assert!(runs.windows(2).all(|pair| (time(&pair[0]) - time(&pair[1])).num_milliseconds() == 2_000), "{runs:?}");
    assert!(runs.iter().all(|run| run["state"] != "succeeded" || run["rows"] == 1));
    let done: Vec<_> = runs.iter().filter(|run| run["rows"] == 1).map(|run| run["id"].as_i64().unwrap()).collect();
    assert_eq!(numbers(&world.source, "SELECT run FROM ticks ORDER BY run DESC"), done);
    assert!(done.len() * 10 > runs.len() * 8, "{runs:?}");
    println!("tick: {} times, each with one run; {} committed, once each", runs.len(), done.len());
}
