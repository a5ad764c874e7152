//! Rows that cannot be done are isolated and named, and a piece that is too slow is halved.

use crate::harness::{Engine, Site};
use crate::writing::{ADD_ONE, READS, counter, lines, scripted};
use serde_json::{Value, json};

/// Makes `t` with counters that may not pass 100, and sets those of `ids` to 100.
fn poisoned(engine: Engine, rows: i64, ids: &str) -> Site {
    let site = Site::embedded(engine);
    site.db.run(&format!(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL, CONSTRAINT small CHECK (n <= 100));
         INSERT INTO t SELECT i, CASE WHEN i IN ({ids}) THEN 100 ELSE 0 END FROM {}",
        engine.series(rows)
    ));
    site
}

const ADDS: &str = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'\n";

/// The keys that a partial run skipped, each of which must name `cause`.
#[track_caller]
fn skipped<'a>(run: &'a Value, cause: &str) -> Vec<&'a str> {
    assert_eq!(run["state"], "partial", "{run}");
    let skipped = run["skipped"].as_array().unwrap();
    assert!(skipped.iter().all(|skipped| skipped["error"].as_str().unwrap().contains(cause)), "{run}");
    let mut keys: Vec<_> = skipped.iter().map(|skipped| skipped["key"].as_str().unwrap()).collect();
    keys.sort_by_key(|key| (key.len(), *key));
    keys
}

#[test]
#[ignore = "long"]
fn three_poison_rows_in_a_million_leave_the_rest_done_and_retry_applies_them_once() {
    let site = poisoned(Engine::Postgres, 1_000_000, "1, 471100, 1000000");
    site.jobs(&format!("{ADDS}max_skipped = 3"));
    let run = site.stride("run count --json").exits(1).json();
    assert_eq!(skipped(&run, "small"), ["1", "471100", "1000000"]);
    assert_eq!((&run["rows"], site.db.tally("t")), (&json!(999_997), vec![(1, 999_997), (100, 3)]));
    site.db.run("UPDATE t SET n = 0 WHERE n = 100");
    let run = site.json("retry 1");
    assert_eq!((&run["state"], &run["rows"], &run["skipped"]), (&json!("succeeded"), &json!(1_000_000), &json!([])));
    site.stride("retry 1").exits(2);
    assert_eq!(site.db.tally("t"), [(1, 1_000_000)]);
}

#[test]
fn every_action_isolates_its_poison_rows_on_every_database_and_retries_only_the_mended() {
    let copies = "[jobs.count]\ntable = 't'\nread = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}\n";
    let handled = format!("{READS}handler = 'count'\nwrite = {{}}\n");
    for engine in Engine::all() {
        for job in [ADDS, copies, &handled, &format!("{handled}lock_rows = true\n")] {
            let site = poisoned(engine, 200, "7, 8, 200");
            site.jobs(&format!("{job}max_skipped = 3\nchunk_size = 100"));
            let run = counter(&site, "run count --json").exits(1).json();
            assert_eq!((skipped(&run, "small"), &run["rows"]), (vec!["7", "8", "200"], &json!(197)));
            site.db.run("UPDATE t SET n = 0 WHERE id IN (8, 200)");
            let run = counter(&site, "retry 1 --json").exits(1).json();
            assert_eq!((skipped(&run, "small"), &run["rows"]), (vec!["7"], &json!(199)));
            assert_eq!(site.db.tally("t"), [(1, 199), (100, 1)], "{engine:?} {job}");
        }
    }
}

#[test]
fn a_failing_write_is_bisected_without_calling_the_command_again() {
    let site = poisoned(Engine::Postgres, 100, "13, 77");
    scripted(&site, &format!("tee -a seen | {ADD_ONE}"), "max_skipped = 2");
    assert_eq!(skipped(&site.stride("run count --json").exits(1).json(), "small"), ["13", "77"]);
    assert_eq!(lines(&site, "seen").len(), 100);
    site.db.run("UPDATE t SET n = 0 WHERE n = 100");
    site.stride("retry 1").ok();
    assert_eq!((lines(&site, "seen").len(), site.db.tally("t")), (102, vec![(1, 100)]));
}

#[test]
fn max_skipped_is_one_budget_for_the_run_and_a_retry_may_raise_it() {
    let site = poisoned(Engine::Postgres, 300, "50, 150, 250");
    site.jobs(&format!("{ADDS}range_size = 100\nmax_skipped = 2"));
    let run = site.stride("run count --json").exits(1).says("`max_skipped` = 2").json();
    assert_eq!((&run["state"], run["skipped"].as_array().unwrap().len()), (&json!("failed"), 2));
    assert_eq!(run["rows"], site.db.number("SELECT COUNT(*) FROM t WHERE n = 1"));
    site.jobs(&format!("{ADDS}range_size = 100\nmax_skipped = 3"));
    assert_eq!(skipped(&site.stride("retry 1 --json").exits(1).json(), "small"), ["50", "150", "250"]);
    assert_eq!(site.db.tally("t"), [(1, 297), (100, 3)]);
}

#[test]
fn without_max_skipped_the_chunk_of_a_poison_row_is_left_whole() {
    let site = poisoned(Engine::MySql, 300, "150");
    site.jobs(&format!("{ADDS}chunk_size = 100\nretries = 0"));
    let run = site.stride("run count --json").exits(1).says("small").json();
    assert_eq!((&run["state"], &run["skipped"]), (&json!("failed"), &json!([])));
    // A run's first piece is of one key, and may fall in any chunk.
    let tally = site.db.tally("t");
    assert!(tally == [(0, 99), (1, 200), (100, 1)] || tally == [(0, 98), (1, 201), (100, 1)], "{tally:?}");
}

#[test]
fn a_row_with_an_error_is_skipped_only_within_max_skipped() {
    let site = poisoned(Engine::Sqlite, 10, "0");
    let script = format!(r#"{ADD_ONE} | sed '/"id":4,/s/"n":1/"_error":"no account"/'"#);
    scripted(&site, &script, "");
    site.stride("run count").exits(1).says("key 4: no account").says("max_skipped");
    assert_eq!(site.db.tally("t"), [(0, 10)]);
    scripted(&site, &script, "max_skipped = 1");
    assert_eq!(skipped(&site.stride("retry 1 --json").exits(1).json(), "no account"), ["4"]);
    assert_eq!(site.db.tally("t"), [(0, 1), (1, 9)]);
}

#[test]
fn a_command_that_reads_its_own_rows_can_skip_a_key() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 5);
    site.jobs(concat!(
        "[jobs.count]\ntable = 't'\nmax_skipped = 1\n",
        r#"command = ['echo', '{"id":4,"_error":"no account"}']"#
    ));
    assert_eq!(skipped(&site.stride("run count --json").exits(1).json(), "no account"), ["4"]);
}

#[test]
fn a_key_that_many_rows_share_is_skipped_whole_or_not_at_all() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 9);
    site.db.run("UPDATE t SET n = id % 3; CREATE INDEX ON t (n); CREATE TABLE log (id BIGINT)");
    let keys = "key = 'n'\nmax_skipped = 1\nretries = 0\nwrite = { table = 'log', mode = 'insert' }";
    let refuses = r#"sed '/"id":4,/s/}/,"_error":"no account"}/'"#;
    // Without the key, the rows 1 and 7 would be written now, and again by the retry.
    scripted(&site, &format!(r#"{refuses} | sed '/_error/!s/,"n":.//'"#), keys);
    site.stride("run count").exits(1).says("hold the job's key");
    scripted(&site, refuses, keys);
    assert_eq!(skipped(&site.stride("retry 1 --json").exits(1).json(), "no account"), ["1"]);
    assert_eq!(site.db.number("SELECT COUNT(*) FROM log"), 6);
    scripted(&site, "cat", keys);
    assert_eq!(site.json("retry 1")["rows"], 9);
    assert_eq!(site.db.run("SELECT COUNT(*), COUNT(DISTINCT id) FROM log"), [["9"; 2]]);
}

/// SQL that never ends in time where `condition` holds over the piece's rows.
fn slow_when(engine: Engine, condition: &str) -> String {
    let when = |slow| format!("CASE WHEN {condition} THEN {slow} ELSE 0 END");
    let wait = match engine {
        Engine::Postgres => format!("pg_sleep({})", when("600")),
        Engine::Sqlite => {
            when("(WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) SELECT MAX(i) FROM r)")
        }
        _ => format!("SLEEP({})", when("600")),
    };
    format!(
        "[jobs.count]\ntable = 't'\ntimeout = '2s'\nchunk_size = 8
         sql = ['UPDATE t SET n = n + 1 WHERE {{chunk}}', 'SELECT {wait} FROM t WHERE {{chunk}}']\n"
    )
}

#[test]
fn a_piece_that_times_out_is_halved_until_it_fits() {
    for engine in Engine::all() {
        let site = poisoned(engine, 8, "0");
        site.jobs(&format!("{}retries = 0", slow_when(engine, "COUNT(*) > 2")));
        assert_eq!(site.json("run count")["rows"], 8);
        assert_eq!(site.db.tally("t"), [(1, 8)], "{engine:?}");
    }
}

#[test]
fn one_key_that_times_out_fails_its_range_and_is_not_skipped() {
    let site = poisoned(Engine::Postgres, 2, "0");
    site.jobs(&format!("{}retries = 0\nmax_skipped = 5", slow_when(Engine::Postgres, "MAX(id) = 2")));
    let run = site.stride("run count --json").exits(1).says("timeout").json();
    assert_eq!((&run["state"], &run["rows"], &run["skipped"]), (&json!("failed"), &json!(1), &json!([])));
}
