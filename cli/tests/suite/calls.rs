//! Calls overwrite nothing, and an idempotency key always comes with the same rows.

use crate::harness::{Engine, Payments, Site, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const READ: &str = "read = 'SELECT id, n FROM t WHERE {chunk}'";

fn counters(engine: Engine, rows: i64) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", rows);
    site
}

/// A service during whose first call the application runs `sql`.
fn disturbed(site: &Site, sql: &str, first_arrives: bool) -> Payments {
    let application = site.db.later(sql);
    Payments::start(move |request| {
        if request == 1 {
            application();
        }
        request > 1 || first_arrives
    })
}

fn once_each(ids: std::ops::RangeInclusive<i64>) -> BTreeMap<i64, usize> {
    ids.map(|id| (id, 1)).collect()
}

fn skipped(run: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = run["skipped"].as_array().unwrap().iter().map(|key| key["key"].as_str().unwrap()).collect();
    keys.sort_unstable();
    keys
}

#[test]
fn a_row_that_changes_during_a_call_is_sent_again_if_the_code_is_pure_and_is_else_a_conflict() {
    for engine in Engine::all() {
        let now = if engine == Engine::Sqlite { "random()" } else { "NOW()" };
        for (keys, is_pure) in [
            format!("{READ}\nwrite = {{}}"),
            format!("{READ}\nwrite = {{ mode = 'upsert' }}"),
            format!("{READ}\nwrite = {{}}\nfeed = 'push'"),
            format!("read = 'SELECT id, n, {now} AS at FROM t WHERE {{chunk}}'\nwrite = {{}}"),
        ]
        .iter()
        .flat_map(|keys| [(keys, true), (keys, false)])
        {
            let site = counters(engine, 9);
            site.db.run("ALTER TABLE t ADD paid INT DEFAULT 1; ALTER TABLE t ADD note INT");
            let changes =
                "UPDATE t SET n = 50 WHERE id = 2; UPDATE t SET paid = 0 WHERE id = 3; DELETE FROM t WHERE id = 4;
                UPDATE t SET note = 1 WHERE id = 5";
            let service = disturbed(&site, changes, true);
            site.job(&format!("{keys}\nwhere = 'paid = 1'\nurl = '{}'\npure = {is_pure}", service.url));
            let run = site.stride("run j --json").json();
            let (rows, conflicts, changed) = if is_pure { (7, vec![], 51) } else { (6, vec!["2", "3", "4"], 50) };
            assert_eq!(
                (&run["rows"], &run["written"], skipped(&run)),
                (&json!(rows), &json!(rows), conflicts),
                "{engine:?} {keys} {run}"
            );
            assert_eq!(site.db.tally("t"), [(0, 1), (1, 6), (changed, 1)], "{engine:?} {keys}");
        }
    }
}

#[test]
fn code_that_reads_for_itself_and_a_read_without_the_key_overwrite_nothing_either() {
    for engine in Engine::all() {
        let site = counters(engine, 4);
        site.db
            .run("ALTER TABLE t ADD c INT; UPDATE t SET c = CASE WHEN id < 3 THEN 7 END; CREATE INDEX by_c ON t (c)");
        let service = disturbed(&site, "UPDATE t SET n = 50 WHERE id = 1", true);
        site.job(&format!("{READ}\nwrite = {{}}\nkey = 'c'\nmax_chunks = 1\nurl = '{}'", service.url));
        assert_eq!(skipped(&site.stride("run j --json").exits(1).json()), ["7"]);
        site.stride("retry 1 --yes").ok();
        assert_eq!(site.db.tally("t"), [(1, 3), (51, 1)]);

        let script =
            r#"touch began; until [ -e go ]; do sleep 0.05; done; echo '{"id":2,"n":9}'; echo '{"id":3,"n":9}'"#;
        site.job(&format!("command = ['sh', '-c', {script:?}]\nwrite = {{}}"));
        let mut run = site.spawn("stride", "run j --json");
        wait_until("the command has begun", || site.path().join("began").exists());
        site.db.run("UPDATE t SET n = 70 WHERE id = 2");
        site.write("go", "");
        assert_eq!(skipped(&run.wait().exits(1).json()), ["2"]);
        assert_eq!(site.db.tally("t"), [(1, 1), (9, 1), (51, 1), (70, 1)]);
    }
}

#[test]
fn a_conflict_is_left_out_of_later_runs_until_someone_has_it_called_again() {
    for engine in Engine::all() {
        let site = counters(engine, 9);
        let service = disturbed(&site, "UPDATE t SET n = -5 WHERE id = 2", true);
        site.job(&format!("{READ}\nwrite = {{}}\nwhere = 'n < 1'\nurl = '{}'", service.url));
        site.stride("run j").exits(1).says("skipped key 2").says("pure = true");
        site.stride("retry 1").exits(2).says("new idempotency keys");
        site.stride("run j --new").exits(1).says("skipped key 2: it was left out");
        assert_eq!(service.paid(None), once_each(1..=9));
        site.stride("retry 1 --yes").ok();
        site.stride("run j --new").ok();
        assert_eq!((site.db.tally("t"), service.paid(None)[&2]), (vec![(-3, 1), (1, 8)], 3));
    }
}

#[test]
fn a_lost_answer_is_asked_for_again_with_the_same_rows() {
    for (engine, lock) in Engine::all().flat_map(|engine| [(engine, false), (engine, true)]) {
        let site = counters(engine, 9);
        site.db.counters("u", 0);
        site.db.run("UPDATE t SET n = 5 WHERE id = 9");
        let service = Payments::start(|request| request > 1);
        let write = "write = { table = 'u', mode = 'insert' }";
        site.job(&format!("{READ}\n{write}\nwhere = 'n = 0'\nlock_rows = {lock}\nurl = '{}'", service.url));
        site.stride("run j").exits(1).says("502");
        site.db.run("UPDATE t SET n = 5 - n WHERE id IN (2, 9)");
        site.stride("retry 1").ok();
        assert_eq!((service.paid(None), site.db.tally("u")), (once_each(1..=8), vec![(1, 8)]));
        assert_eq!(site.db.number("SELECT COUNT(*) FROM stride_calls"), 0);
    }
}

#[test]
fn the_next_run_settles_the_last_ones_calls_under_their_own_keys() {
    for engine in Engine::all() {
        for (filter, is_fired) in [("1 = 1", false), ("id NOT IN (SELECT id FROM u)", true)] {
            let site = counters(engine, 250);
            site.db.run("CREATE TABLE u (id INT PRIMARY KEY, n INT, CONSTRAINT closed CHECK (n = 0))");
            let service = Payments::start(|_| true);
            let keys = format!(
                "{READ}\nwrite = {{ table = 'u', mode = 'insert' }}\nwhere = '{filter}'\nurl = '{}'",
                service.url
            );
            site.job(&keys);
            site.stride("run j").exits(1).says("closed");
            site.db.run("DROP TABLE u; CREATE TABLE u (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (251, 0)");
            if is_fired {
                site.job(&format!("{keys}\nevery = '1s'\nrepeat = 0"));
                let _server = site.serve();
                site.ended(2);
            } else {
                site.stride("run j").ok();
            }
            assert_eq!(
                (&site.json("status 2")["state"], &site.json("status 2")["rows"]),
                (&json!("succeeded"), &json!(251))
            );
            site.stride("retry 1 --yes").ok();
            assert_eq!((service.paid(None), site.db.tally("u")), (once_each(1..=251), vec![(1, 251)]));
        }
    }
}

#[test]
fn a_call_that_another_window_or_date_repeats_is_written_and_takes_none_of_its_rows() {
    let window = "at >= date(:run.since) AND at < date(:run.scheduled_at)";
    for (filter, added) in [(window, 1), ("at < :run.date", 2), ("at = :run.date - 1", 1)] {
        let site = counters(Engine::Postgres, 2);
        site.db.run("ALTER TABLE t ADD at DATE DEFAULT '2026-01-01', ADD CONSTRAINT closed CHECK (n = 0)");
        let service = Payments::start(|_| true);
        let lag = if filter.contains("since") { "lag = '0s'" } else { "" };
        site.job(&format!("{READ}\nwrite = {{}}\nwhere = '{filter}'\nurl = '{}'\n{lag}", service.url));
        site.stride("run j --scheduled-at 2026-01-02").exits(1).says("closed");
        site.db.run("ALTER TABLE t DROP CONSTRAINT closed");
        site.stride("run j --scheduled-at 2026-01-03").ok();
        site.stride("retry 1").ok();
        assert_eq!(site.db.tally("t"), [(added, 2)], "{filter}");
    }
}

#[test]
fn a_write_to_another_table_that_read_joins_overwrites_nothing() {
    for engine in Engine::all() {
        for (is_pure, changed) in [(true, 51), (false, 50)] {
            let site = counters(engine, 3);
            site.db.counters("u", 3);
            let service = disturbed(&site, "UPDATE u SET n = 50 WHERE id = 2", true);
            let read = "read = 'SELECT t.id, u.n FROM t JOIN u ON u.id = t.id WHERE {chunk}'";
            site.job(&format!("{read}\nwrite = {{ table = 'u' }}\nurl = '{}'\npure = {is_pure}", service.url));
            assert_eq!(site.stride("run j --json").json()["state"], if is_pure { "succeeded" } else { "partial" });
            assert_eq!(site.db.tally("u"), [(1, 2), (changed, 1)], "{engine:?}");
        }
    }
}

#[test]
fn sums_that_chunks_add_to_a_joined_table_lose_nothing() {
    for engine in Engine::all() {
        let site = counters(engine, 30);
        site.db.counters("u", 1);
        let read =
            "read = 'SELECT u.id, u.n + COUNT(*) AS n FROM t JOIN u ON u.id = 1 WHERE {chunk} GROUP BY u.id, u.n'";
        for code in ["", "command = ['cat']\npure = true", "command = ['cat']\npure = true\nlock_rows = true"] {
            site.does(&format!("{read}\nchunk_size = 3\nwrite = {{ table = 'u' }}\n{code}"));
        }
        assert_eq!(site.db.tally("u"), [(90, 1)], "{engine:?}");
        let upsert = "read = 'SELECT t.n + 1 AS id, COALESCE(u.n, 0) + COUNT(*) AS n FROM t LEFT JOIN u ON u.id = t.n + 1 \
            WHERE {chunk} GROUP BY t.n, u.n'\nchunk_size = 3\nwrite = { table = 'u', mode = 'upsert' }";
        site.refuses(upsert, "max_chunks = 1");
        site.does(&format!("{upsert}\nmax_chunks = 1"));
        assert_eq!(site.db.tally("u"), [(120, 1)], "{engine:?}");
    }
}

#[test]
fn one_key_or_other_parameters_after_a_call_that_was_never_written_are_a_doubt() {
    let site = counters(Engine::Postgres, 2);
    site.db.run("ALTER TABLE t ADD CONSTRAINT closed CHECK (n = 0)");
    let service = Payments::start(|_| true);
    site.job(&format!("{READ}\nwrite = {{}}\nurl = '{}'\nparams = {{ rate = 1 }}", service.url));
    site.stride("run j").exits(1).says("closed");
    site.db.run("ALTER TABLE t DROP CONSTRAINT closed");
    for command in ["run j --key 1", "run j --param rate=2"] {
        site.stride(command).exits(2).says("never written");
    }
    site.stride("retry 1").ok();
    assert_eq!((service.paid(None), site.db.tally("t")), (once_each(1..=2), vec![(1, 2)]));
    site.stride("run j --key 1").ok();
}

#[test]
fn a_call_that_fails_for_a_row_which_was_mended_is_given_up_only_with_consent() {
    let site = counters(Engine::Postgres, 3);
    site.db.run("UPDATE t SET n = -1 WHERE id = 2");
    site.job(&format!("{READ}\nwrite = {{}}\ncommand = ['sh', '-c', 'cat >rows; ! grep -q -- -1 rows && cat rows']"));
    site.stride("run j").exits(1);
    site.db.run("UPDATE t SET n = 0");
    site.stride("retry 1").exits(1).says("stride retry 1 --yes");
    site.stride("run j").exits(1).says("stride retry 2 --yes");
    assert_eq!(site.json("retry 2 --yes")["written"], 3);
}

#[test]
fn a_retry_does_only_the_rows_that_spell_a_skipped_key_as_it_was_skipped() {
    let site = counters(Engine::MySql, 2);
    site.db.run("ALTER TABLE t ADD c VARCHAR(9), ADD INDEX (c); UPDATE t SET c = IF(id = 1, 'a', 'A')");
    let service = disturbed(&site, "UPDATE t SET n = 50 WHERE id = 1", true);
    site.job(&format!(
        "read = 'SELECT id, n, c FROM t WHERE {{chunk}}'\nwrite = {{}}\nkey = 'c'\nurl = '{}'",
        service.url
    ));
    site.stride("run j").exits(1);
    site.stride("retry 1 --yes").ok();
    assert_eq!(site.db.tally("t"), [(1, 1), (51, 1)]);
}

/// Notes its start, a SIGTERM, and every tenth of a second that it lives.
const LONG: &str = r#"command = ["sh", "-c", "trap 'echo term >>notes' TERM; echo start >>notes; while :; do echo >>alive; sleep 0.1; done"]"#;

fn notes(site: &Site) -> String {
    std::fs::read_to_string(site.path().join("notes")).unwrap_or_default()
}

fn wait_for_its_end(site: &Site) {
    let size = || std::fs::metadata(site.path().join("alive")).unwrap().len();
    wait_until("the command has ended", || {
        let before = size();
        std::thread::sleep(std::time::Duration::from_secs(1));
        size() == before
    });
}

#[test]
fn a_call_with_no_table_that_is_interrupted_fails_as_unknown_and_its_command_ends() {
    for signal in [Signal::TERM, Signal::KILL] {
        let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true\ngrace = '200ms'");
        site.jobs(&format!("[jobs.j]\n{LONG}"));
        let (_producer, first) = (site.producer(), site.consumer());
        site.stride("run j --detach").ok();
        wait_until("the command has begun", || !notes(&site).is_empty());
        let _second = site.consumer();
        first.signal(signal);
        assert!(site.ended(1)["error"].as_str().unwrap().contains("outcome unknown"));
        wait_for_its_end(&site);
        assert_eq!(notes(&site), "start\nterm\n");
    }
}

#[test]
fn a_command_that_passes_its_timeout_is_asked_to_end_and_then_made_to() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs(&format!("[jobs.j]\n{LONG}\ntimeout = '500ms'\nretries = 1"));
    site.stride("run j").exits(1).says("did not finish");
    wait_for_its_end(&site);
    assert_eq!(notes(&site), "start\nterm\nstart\nterm\n");
}

#[test]
fn a_failed_commands_error_has_the_start_and_the_end_of_what_it_printed() {
    let site = Site::embedded(Engine::Sqlite);
    for stream in ["1", "2"] {
        let script = format!("(echo NoSuchAccount; yes at some.Frame | head -n 9000; echo the end) >&{stream}; exit 1");
        site.jobs(&format!("[jobs.j]\ncommand = ['sh', '-c', '{script}']"));
        site.stride("run j").exits(1).says("NoSuchAccount").says("the end");
    }
}

#[test]
fn a_write_overwrites_nothing_that_read_takes_through_a_view_or_beside_a_clock() {
    for engine in Engine::all() {
        let clock = if engine == Engine::Sqlite { "random()" } else { "CURRENT_TIMESTAMP(6)" };
        for read in [
            format!("SELECT t.id, u.n, {clock} AS at FROM t JOIN u ON u.id = t.id"),
            "SELECT t.id, u.n * LENGTH(LTRIM(CAST(t.id AS CHAR))) AS n FROM t JOIN u ON u.id = t.id".into(),
            format!(
                "SELECT t.id, CASE WHEN {clock} IS NOT NULL THEN u.n END AS n, {clock} at FROM t JOIN u ON u.id = t.id"
            ),
            "SELECT t.id, v.n, v.at FROM t JOIN v ON v.id = t.id".into(),
        ] {
            let site = counters(engine, 3);
            site.db.counters("u", 3);
            site.db.run(&format!("CREATE VIEW v AS SELECT id, n, {clock} AS at FROM u"));
            let service = disturbed(&site, "UPDATE u SET n = 50 WHERE id = 2", true);
            site.job(&format!("read = '{read} WHERE {{chunk}}'\nwrite = {{ table = 'u' }}\nurl = '{}'", service.url));
            assert_eq!(skipped(&site.stride("run j --json").json()), ["2"], "{engine:?}: {read}");
            assert_eq!(site.db.tally("u"), [(1, 2), (50, 1)], "{engine:?}: {read}");
        }
    }
}

#[test]
fn a_write_back_through_a_view_is_guarded_and_one_by_a_second_name_for_the_database_is_refused() {
    for engine in Engine::servers() {
        let site = counters(engine, 3);
        let url = site.db.url.clone();
        let site = site.with_source("again", &url, "");
        site.db.run("CREATE VIEW v AS SELECT id, n FROM t");
        let service = disturbed(&site, "UPDATE t SET n = 50 WHERE id = 2", true);
        let keys = format!("source = 'main'\n{READ}\nurl = '{}'\npure = true", service.url);
        site.refuses(&format!("{keys}\nwrite = {{ source = 'again' }}"), "remove `write.source`");
        site.does(&format!("{keys}\nwrite = {{ table = 'v', on = 'id' }}"));
        assert_eq!(site.db.tally("t"), [(1, 2), (51, 1)], "{engine:?}");
    }
}

#[test]
fn a_call_that_fails_for_its_parameters_is_given_up_with_consent() {
    let site = counters(Engine::Sqlite, 3);
    let command = "command = ['sh', '-c', 'case $STRIDE_CONTEXT in *wrong*) exit 65;; esac; sed s/:0/:1/']";
    site.job(&format!("{READ}\n{command}\nwrite = {{}}\nparams = {{ rate = 'x' }}"));
    site.stride("run j --param rate=wrong").exits(1);
    site.stride("run j --param rate=right --new").exits(1).says("`stride retry 2 --yes` makes a new one");
    site.stride("retry 2 --yes").ok();
    assert_eq!(site.db.tally("t"), [(1, 3)]);
}

#[test]
fn an_answer_of_200_that_tells_of_a_failure_is_one_unless_the_job_says_what_success_is() {
    let site = counters(Engine::Sqlite, 3);
    let url = crate::harness::mock(axum::Router::new().fallback(|| async { r#"{"code": 500, "error": "down"}"# }));
    site.fails(&format!("{READ}\nurl = '{url}'\npure = true"), "tells of a failure in `code`");
    assert_eq!(site.does(&format!("{READ}\nurl = '{url}'\npure = true\nsuccess = {{ '/code' = 500 }}")), 3);
}

#[test]
fn a_change_at_the_end_of_a_long_value_is_seen_though_only_its_digest_is_kept() {
    for engine in Engine::all() {
        let (site, long) = (counters(engine, 3), "x".repeat(200));
        site.db.run(&format!("ALTER TABLE t ADD note TEXT; UPDATE t SET note = '{long}a'"));
        let service = disturbed(&site, &format!("UPDATE t SET note = '{long}b' WHERE id = 2"), true);
        site.does(&format!(
            "read = 'SELECT * FROM t WHERE {{chunk}}'\nwrite = {{}}\nurl = '{}'\npure = true",
            service.url
        ));
        assert_eq!(service.paid(None), BTreeMap::from([(1, 1), (2, 2), (3, 1)]), "{engine:?}");
    }
}
