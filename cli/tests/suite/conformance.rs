//! One set of cases, run on every database as source and as store, and on every way of reaching one.

use crate::harness::{Database, Engine, Services, Site, wait_until};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
enum Route {
    Plain,
    Tls,
    PgBouncer,
}

impl Route {
    fn url(self, db: &Database) -> String {
        let services = Services::shared();
        match self {
            Self::Plain if db.engine == Engine::MariaDb => db.url.replace("mysql:", "mariadb:") + "?ssl-mode=disabled",
            Self::Plain if db.engine == Engine::MySql => format!("{}?ssl-mode=disabled", db.url),
            Self::Plain if db.engine == Engine::Postgres => format!("{}?sslmode=disable", db.url),
            Self::Plain => db.url.clone(),
            Self::Tls if db.engine.is_mysql() => {
                format!("{}?ssl-mode=verify_identity&ssl-ca={}", db.url, services.ca())
            }
            Self::Tls => format!("{}?sslmode=verify-full&sslrootcert={}", db.url, services.ca()),
            Self::PgBouncer => db.url.replace(&services.address(0), &services.address(6)),
        }
    }
}

fn site(source: Engine, store: &Database, route: Route) -> Site {
    let mut site = Site::embedded(source);
    site.head = site.head.replace(&site.db.url, &route.url(&site.db));
    site.with(&format!("[store]\nurl = '{}'\nkeep = '30d'", route.url(store)))
}

const COUNT: &str = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'\n";
const SIZES: &str = "range_size = 200\nchunk_size = 50\n";

fn state(run: &Value) -> (&str, i64) {
    (run["state"].as_str().unwrap(), run["rows"].as_i64().unwrap())
}

fn a_run_does_each_row_once_and_is_shown_until_it_is_pruned(mut site: Site) {
    site.counting(1_001, SIZES);
    site.stride("check").ok().says("no problems");
    let run = site.json("run count");
    assert_eq!(state(&run), ("succeeded", 1_001));
    assert_eq!(run["ranges"], json!({ "total": 6, "done": 6, "failed": 0 }));
    assert_eq!(site.db.tally("t"), [(1, 1_001)]);
    assert_eq!(site.list("runs count"), [run]);
    assert_eq!(site.json("jobs")[0]["last_run"]["state"], "succeeded");
    let events = site.list("events 1");
    assert_eq!(events.iter().filter(|event| event["event"] == "done").count(), 6);
    assert_eq!(events.last().unwrap()["event"], "succeeded");
    site.stride("check").ok().says("store: ready").says("ledger in main: ready");

    site.db.run(
        "INSERT INTO stride_gates (run_uuid, namespace, job, epoch, skipped_count, succeeded, created_at, sealed_at)
         VALUES ('sealed long ago', 'other', 'other', 1, 0, 1, 0, 1)",
    );
    site.head = site.head.replace("'30d'", "'500ms'");
    site.jobs(COUNT);
    let _server = site.serve();
    wait_until("the run is pruned", || site.list("runs").is_empty());
    assert_eq!(site.db.number("SELECT COUNT(*) FROM stride_ledger"), 0);
    assert_eq!(
        site.db.run("SELECT job, epoch FROM stride_gates WHERE run_uuid <> 'version'"),
        [["count", &i64::MAX.to_string()]]
    );
    site.stride("events 1").exits(2);
}

fn parameters_keep_their_digits_and_times_follow_the_jobs_zone(site: Site) {
    let engine = site.db.engine;
    let time = if engine.is_mysql() { "DATETIME" } else { "TIMESTAMP" };
    // SQLite has neither decimals nor zones.
    let (amount, fee, clock) = match engine {
        Engine::Sqlite => ("100", "7", "2026-01-01 20:00:00"),
        _ => ("12345678901234567.89", "864197523086419.7523", "2026-01-02 04:00:00"),
    };
    site.db.run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, amount DECIMAL(30, 2), fee DECIMAL(30, 4), note VARCHAR(40), run_id INT,
            on_day DATE, fired {time}, since {time}); INSERT INTO t (id, amount) VALUES (1, {amount}), (2, 0)"
    ));
    let site = site.in_zone("Asia/Shanghai");
    site.jobs(
        "[jobs.fill]\ntable = 't'\ntimezone = 'Asia/Shanghai'\nwhere = 'amount > :least'
        params = { rate = 0.5, least = 0, note = \"it's 5% :rate? é\" }
        sql = '''UPDATE t SET fee = ROUND(amount * :rate, 4), note = :note, run_id = :run.id, on_day = :run.date,
            fired = :run.scheduled_at, since = :run.since WHERE {chunk}'''",
    );
    site.stride("run fill --param rate=0.07 --scheduled-at 2026-01-02T04:00:00").ok();
    let row =
        "SELECT fee, note, run_id, CAST(on_day AS CHAR(10)), CAST(fired AS CHAR(19)) FROM t WHERE fee IS NOT NULL";
    assert_eq!(site.db.run(row), [[fee, "it's 5% :rate? é", "1", "2026-01-02", clock]]);
    assert_eq!(
        site.json("run fill --param rate=0.07 --scheduled-at 2026-02-01T00:00:00Z")["scheduled_at"],
        "2026-02-01T00:00:00Z"
    );
    assert_eq!(site.db.run("SELECT CAST(since AS CHAR(19)) FROM t WHERE run_id = 2"), [[clock]]);
}

fn quoted_names_an_alias_and_a_list_work_on_the_same_rows(site: Site) {
    let (schema, quote) = match site.db.engine {
        Engine::Postgres => ("Back Office", '"'),
        Engine::Sqlite => ("main", '"'),
        _ => (&*site.db.name, '`'),
    };
    let (table, key) = (format!("{quote}{schema}{quote}.{quote}Order Items{quote}"), format!("{quote}order{quote}"));
    if site.db.engine == Engine::Postgres {
        site.db.run("CREATE SCHEMA \"Back Office\"");
    }
    site.db.run(&format!(
        "CREATE TABLE {table} ({key} INT PRIMARY KEY, n INT); INSERT INTO {table} SELECT i, 0 FROM {};
         CREATE TABLE copies (id INT, n INT)",
        site.db.engine.series(300)
    ));
    // The first statement makes `where` false, and the second still means the same rows.
    site.jobs(&format!(
        "[jobs.copy]\ntable = '{table}'\nalias = 'o'\nwhere = 'o.n = 0 AND o.{key} % 3 = 0'\n{SIZES}
        sql = ['UPDATE {table} AS o SET n = n + 1 WHERE {{chunk}};',
               'INSERT INTO copies SELECT o.{key}, o.n FROM {table} AS o WHERE {{chunk}} -- last']"
    ));
    site.stride("check").ok();
    assert_eq!(state(&site.json("run copy")), ("succeeded", 100));
    assert_eq!((site.db.tally(&table), site.db.tally("copies")), (vec![(0, 200), (1, 100)], vec![(1, 100)]));
}

fn a_limited_run_pauses_and_the_same_command_continues_it(site: Site) {
    site.counting(1_000, SIZES);
    assert_eq!(state(&site.json("run count --limit 3")), ("paused", 150));
    assert_eq!(state(&site.json("run count --limit 2")), ("paused", 250));
    assert_eq!(site.db.tally("t"), [(0, 750), (1, 250)]);
    site.stride("run count --key 1").exits(2).says("--key");
    site.stride("run count").ok().says("continuing run 1").says("1,000 rows");
    assert_eq!(site.db.tally("t"), [(1, 1_000)]);
}

fn a_retry_does_only_what_a_failed_run_left(site: Site) {
    site.db.counters("t", 1_000);
    site.jobs(&format!("{}{SIZES}retries = 0", COUNT.replace("n + 1", "CASE WHEN id <> 777 THEN n + 1 END")));
    let run = site.stride("run count --json").exits(1).json();
    assert_eq!((&run["state"], &run["failures"][0]["range"]), (&json!("failed"), &json!(3)), "{run}");
    let rows = state(&run).1;
    assert_eq!(site.db.tally("t"), [(0, 1_000 - rows), (1, rows)]);
    site.stride("run count").exits(2).says("stride retry 1").says("--new");
    site.jobs(&format!("{COUNT}{SIZES}"));
    assert_eq!(state(&site.json("retry 1")), ("succeeded", 1_000));
    assert_eq!(site.db.tally("t"), [(1, 1_000)]);
}

fn a_cancelled_run_keeps_what_it_counted_and_no_more(site: Site) {
    site.counting(5_000, "max_rows_per_second = 40\nchunk_size = 10");
    let mut running = site.spawn("stride", "run count");
    wait_until("a chunk is done", || site.db.number("SELECT SUM(n) FROM t") > 0);
    let run = site.json("cancel 1");
    running.wait().exits(1).says("cancelled");
    let (state, rows) = state(&run);
    assert_eq!((state, site.db.tally("t")), ("cancelled", vec![(0, 5_000 - rows), (1, rows)]));
}

/// The source, the store, and the way to both.
const SETUPS: [(Engine, Engine, Route); 7] = [
    (Engine::Postgres, Engine::Postgres, Route::Plain),
    (Engine::MySql, Engine::MySql, Route::Plain),
    (Engine::MariaDb, Engine::MariaDb, Route::Plain),
    (Engine::Sqlite, Engine::Sqlite, Route::Plain),
    (Engine::MySql, Engine::Postgres, Route::Tls),
    (Engine::Postgres, Engine::MariaDb, Route::Tls),
    (Engine::Postgres, Engine::Postgres, Route::PgBouncer),
];

macro_rules! in_each_setup {
    ($($case:ident)*) => {
        mod in_each_setup {$(
            #[test]
            fn $case() {
                for (source, store, route) in crate::harness::sliced(super::SETUPS) {
                    let store = super::Database::new(store);
                    super::$case(super::site(source, &store, route));
                }
            }
        )*}
    };
}

in_each_setup! {
    a_run_does_each_row_once_and_is_shown_until_it_is_pruned
    parameters_keep_their_digits_and_times_follow_the_jobs_zone
    quoted_names_an_alias_and_a_list_work_on_the_same_rows
    a_limited_run_pauses_and_the_same_command_continues_it
    a_retry_does_only_what_a_failed_run_left
    a_cancelled_run_keeps_what_it_counted_and_no_more
}

#[test]
fn a_certificate_from_an_unknown_authority_is_refused() {
    for engine in Engine::servers() {
        let mut site = Site::embedded(engine);
        site.head = site.head.replace(&site.db.url, Route::Tls.url(&site.db).split('&').next().unwrap());
        site.counting(1, "");
        site.stride("run count").exits(1).says("certificate");
    }
}

#[test]
fn the_store_and_the_source_may_be_one_sqlite_file() {
    let site = Site::embedded(Engine::Sqlite);
    let store = format!("[store]\nurl = '{}'", site.db.url);
    a_limited_run_pauses_and_the_same_command_continues_it(site.with(&store));
}
