//! `read` and `write` in each mode, SQL lists, steps, jobs with no table, and pushed rows.

use crate::harness::{Database, Engine, Output, Process, Site, sliced, wait_until};
use serde_json::json;

/// The start of a job `count` that reads the counters of `t`.
pub const READS: &str = "[jobs.count]\ntable = 't'\nread = 'SELECT id, n FROM t WHERE {chunk}'\n";
/// A line of shell that adds 1 to each counter that it reads.
pub const ADD_ONE: &str = r#"awk -F '[:,}]' '{ printf "{\"id\":%d,\"n\":%d}\n", $2, $4 + 1 }'"#;

/// Makes `count` pass its rows through a shell script, and write them back.
pub fn scripted(site: &Site, script: &str, keys: &str) {
    site.write("job.sh", script);
    let write = if keys.contains("write") { "" } else { "write = {}" };
    site.jobs(&format!("{READS}command = ['sh', 'job.sh']\n{write}\n{keys}"));
}

/// Runs the `counter` example, which has the Rust handlers.
#[track_caller]
pub fn counter(site: &Site, arguments: &str) -> Output {
    site.spawn("examples/counter", arguments).wait()
}

/// The lines of a file that a handler writes.
pub fn lines(site: &Site, name: &str) -> Vec<String> {
    std::fs::read_to_string(site.path().join(name)).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn rows_are_updated_inserted_and_upserted_on_every_database() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 2_500);
        site.db.counters("u", 2_500);
        site.db.run("CREATE TABLE log (id BIGINT, n INT)");
        for (write, table, tally) in [
            ("{}", "t", vec![(1, 2_500)]),
            ("{ table = 'u' }", "u", vec![(2, 2_500)]),
            ("{ table = 'log', mode = 'insert' }", "log", vec![(2, 2_500)]),
            ("{ mode = 'upsert' }", "t", vec![(2, 2_500)]),
            ("{ table = 'u', mode = 'upsert' }", "u", vec![(3, 2_500)]),
            ("{ table = 'log', on = 'id' }", "log", vec![(3, 2_500)]),
        ] {
            if write.contains("upsert") {
                site.db.run("DELETE FROM u WHERE id > 1000");
            }
            site.jobs(&format!("{READS}handler = 'count'\nchunk_size = 1200\nwrite = {write}"));
            assert_eq!(counter(&site, "run count --json").ok().json()["rows"], 2_500);
            assert_eq!(site.db.tally(table), tally, "{engine:?} {write}");
        }
    }
}

#[test]
fn rows_are_found_by_a_key_of_text_bytes_and_time() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let (bytes, one, two, clock) = match engine {
            Engine::Postgres => ("BYTEA", r"'\xff00'", r"'\xfe'", "TIMESTAMP"),
            _ => ("VARBINARY(4)", "x'ff00'", "x'fe'", "DATETIME(6)"),
        };
        site.db.run(&format!(
            "CREATE TABLE t (a VARCHAR(9), b {bytes}, c {clock}, d DECIMAL(30, 25), n INT, PRIMARY KEY (a, b, c, d));
             INSERT INTO t VALUES ('é', {one}, '2027-01-01 00:00:00.5', 0.5, 0), ('é', {two}, '2027-01-01', 1, 0),
                ('z''', {one}, '2027-01-02 03:04:05', 0.0000000000000000000000001, 0)"
        ));
        for (round, keys) in (1..).zip(["", "lock_rows = true"]) {
            site.jobs(&format!(
                "[jobs.count]\ntable = 't'\nread = 'SELECT a, b, c, d, n + 1 AS n FROM t WHERE {{chunk}}'
                 command = ['cat']\nwrite = {{}}\nchunk_size = 2\nretries = 0\n{keys}"
            ));
            site.stride("run count").ok();
            assert_eq!(site.db.tally("t"), [(round, 3)], "{engine:?} {keys}");
        }
    }
}

#[test]
fn a_write_to_another_database_keeps_its_ledger_there_and_resumes_without_repeats() {
    for (from, to) in sliced([0, 1, 2, 3]).map(|at| (Engine::ALL[at], Engine::ALL[(at + 1) % 4])) {
        let (site, other) = (Site::embedded(from), Database::new(to));
        site.db.counters("t", 1_000);
        other.run("CREATE TABLE log (id BIGINT, n INT)");
        site.jobs(&format!(
            "[sources.other]\nurl = '{}'\n{READS}source = 'main'\nhandler = 'count'\nchunk_size = 100
             write = {{ source = 'other', table = 'log', mode = 'insert' }}",
            other.url
        ));
        assert_eq!(counter(&site, "run count --limit 3 --json").ok().json()["rows"], 300);
        counter(&site, "run count").ok();
        assert_eq!(other.run("SELECT COUNT(*), COUNT(DISTINCT id), SUM(n) FROM log"), [["1000"; 3]]);
        assert_eq!(other.number("SELECT COUNT(*) FROM stride_ledger WHERE range_no >= 0"), 10);
        assert!(site.db.session().try_rows("SELECT 1 FROM stride_ledger").is_err());
    }
}

/// Starts `count`, whose command notes its rows and then waits for the file `go`.
fn held_at_the_call(site: &Site, keys: &str) -> Process {
    site.db.counters("t", 10);
    scripted(site, &format!("tee -a seen | {ADD_ONE}; touch called; until [ -e go ]; do sleep 0.05; done"), keys);
    let run = site.spawn("stride", "run count --json");
    wait_until("the command has its rows", || site.path().join("called").exists());
    run
}

#[test]
fn if_unchanged_does_again_only_the_rows_that_changed_meanwhile() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let mut run = held_at_the_call(&site, "write = { if_unchanged = ['n'] }\npure = true\nwhere = 'n < 1000'");
        site.db.run("UPDATE t SET n = 100 WHERE id = 3; UPDATE t SET n = 1000 WHERE id = 4");
        site.write("go", "");
        assert_eq!(run.wait().ok().json()["rows"], 9);
        assert_eq!(site.db.tally("t"), [(1, 8), (101, 1), (1_000, 1)]);
        assert_eq!(lines(&site, "seen")[10..], [r#"{"id":3,"n":100}"#]);
    }
}

#[test]
fn lock_rows_keeps_other_writers_out_while_the_handler_works() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let mut run = held_at_the_call(&site, "lock_rows = true");
        let rival = match engine {
            Engine::Sqlite => "PRAGMA busy_timeout = 0; UPDATE t SET n = 100 WHERE id = 3",
            _ => "SELECT n FROM t WHERE id = 3 FOR UPDATE NOWAIT",
        };
        assert!(site.db.session().try_rows(rival).unwrap_err().to_string().to_lowercase().contains("lock"));
        site.write("go", "");
        run.wait().ok();
        assert_eq!(site.db.tally("t"), [(1, 10)]);
    }
}

#[test]
fn a_list_is_one_transaction_over_the_same_rows() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 300);
        site.db.run("UPDATE t SET n = 7 WHERE id % 3 = 0; CREATE TABLE log (id BIGINT PRIMARY KEY, n INT)");
        site.db.run("INSERT INTO log VALUES (200, 1)");
        site.jobs(
            "[jobs.list]\ntable = 't'\nwhere = 'n = 0'\nchunk_size = 150\nretries = 0
             sql = ['UPDATE t SET n = n + 1 WHERE {chunk}', 'INSERT INTO log SELECT id, n FROM t WHERE {chunk}']",
        );
        // The first piece, of one key, may have been in either chunk.
        let rows = site.stride("run list --json").exits(1).json()["rows"].as_i64().unwrap();
        assert!((100..=101).contains(&rows));
        assert_eq!(site.db.tally("t"), [(0, 200 - rows), (1, rows), (7, 100)]);
        site.db.run("DELETE FROM log WHERE id = 200");
        assert_eq!(site.json("retry 1")["rows"], 200);
        assert_eq!(site.db.tally("log"), [(1, 200)]);
    }
}

#[test]
fn before_and_after_run_once_around_the_rows_even_across_a_retry() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.run("CREATE TABLE log (id INT PRIMARY KEY, n INT); INSERT INTO log VALUES (2, 0)");
        site.counting(
            500,
            "range_size = 100\nretries = 0\nbefore = { sql = 'INSERT INTO log SELECT 1, SUM(n) FROM t' }
             after = { sql = ['UPDATE log SET n = n + :run.id', 'INSERT INTO log SELECT 2, SUM(n) FROM t'] }",
        );
        assert_eq!(site.stride("run count --json").exits(1).json()["state"], "failed");
        site.db.run("DELETE FROM log WHERE id = 2");
        assert_eq!(site.json("retry 1")["rows"], 500);
        assert_eq!(site.db.run("SELECT n FROM log ORDER BY id").concat(), ["1", "500"]);
    }
}

#[test]
fn before_may_make_the_tables_and_when_it_fails_nothing_follows() {
    let site = Site::embedded(Engine::Postgres);
    let after = "after = { command = ['sh', '-c', 'echo ran >> after'] }\nwrite = { table = 'u', mode = 'insert' }";
    site.jobs(&format!("{READS}{after}\nbefore = {{ command = ['sh', '-c', 'echo not yet >&2; exit 65'] }}"));
    site.stride("run count").exits(1).says("not yet");
    assert_eq!(lines(&site, "after"), [""; 0]);
    let make =
        "['CREATE TABLE t (id INT PRIMARY KEY, n INT)', 'INSERT INTO t VALUES (1, 5)', 'CREATE TABLE u (LIKE t)']";
    site.jobs(&format!("{READS}{after}\nbefore = {{ sql = {make} }}"));
    site.stride("retry 1").ok();
    assert_eq!((site.db.tally("u"), lines(&site, "after")), (vec![(5, 1)], vec!["ran".into()]));
}

#[test]
fn a_job_with_no_table_runs_once_or_once_for_each_shard() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 3);
        site.jobs(
            r#"[jobs.one]
            sql = 'UPDATE t SET n = n + 1'
            [jobs.list]
            sql = ['UPDATE t SET n = n + 1', 'UPDATE t SET n = n * 10 WHERE id = 1']
            [jobs.shards]
            shards = 2
            sql = 'UPDATE t SET n = n + 100 WHERE id = :shard.item + 1'
            [jobs.fetch]
            command = ['echo', '{"id": 4, "n": 7}']
            write = { table = 't', mode = 'insert' }"#,
        );
        let rows = ["one", "list", "shards", "fetch"].map(|job| site.json(&format!("run {job}"))["rows"].clone());
        assert_eq!(json!(rows), json!([3, 4, 2, 1]));
        assert_eq!(site.db.run("SELECT n FROM t ORDER BY id").concat(), ["120", "102", "2", "7"]);
    }
}

#[test]
fn a_command_needs_no_source_and_is_not_retried_without_a_table() {
    let site = Site::embedded(Engine::Sqlite);
    site.write("stride.toml", "[jobs.once]\ncommand = ['sh', '-c', 'echo ran >> calls; echo chatter; test -e ready']");
    site.stride("run once").exits(1).says("exit status: 1");
    site.write("ready", "");
    site.stride("retry 1").ok();
    assert_eq!(lines(&site, "calls").len(), 2);
}

#[test]
fn pushed_rows_reach_a_consumer_that_has_no_source_in_messages_that_fit() {
    let (site, other) = (Site::cluster(Engine::Postgres), Database::new(Engine::MySql));
    site.db.counters("t", 3_000);
    other.run("CREATE TABLE log (id BIGINT, n INT, CONSTRAINT small CHECK (n < 100))");
    site.db.run("UPDATE t SET n = 100 WHERE id = 1500");
    let sink = format!("[sources.other]\nurl = '{}'\n", other.url);
    site.jobs(&format!(
        "{sink}[jobs.count]\nsource = 'main'\ntable = 't'\nfeed = 'push'\nhandler = 'count'\nmax_skipped = 1
         read = \"SELECT id, n, repeat('x', 1000) AS padding FROM t WHERE {{chunk}}\"
         write = {{ source = 'other', table = 'log', mode = 'insert' }}"
    ));
    site.write("far.toml", &format!("{}{sink}", site.head.split("[sources.main]").next().unwrap()));
    let _nodes = (site.producer(), site.spawn("examples/counter", "consume --config far.toml --listen 127.0.0.1:0"));
    let run = site.stride("run count --json").exits(1).json();
    assert_eq!((&run["rows"], &run["skipped"][0]["key"]), (&json!(2_999), &json!("1500")), "{run}");
    assert!(run["ranges"]["total"].as_i64() > Some(3));
    site.db.run("UPDATE t SET n = 0");
    assert_eq!(site.json("retry 1")["rows"], 3_000);
    assert_eq!(other.run("SELECT COUNT(*), COUNT(DISTINCT id), SUM(n) FROM log"), [["3000"; 3]]);
}

#[test]
fn rows_over_a_limit_on_bytes_are_refused_by_name_and_a_copy_takes_smaller_pieces() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 10);
    site.db.run("CREATE TABLE u (id BIGINT, body TEXT)");
    let run = |name: &str, bytes: usize, keys: &str| {
        site.jobs(&format!(
            "[jobs.{name}]\ntable = 't'\nretries = 0\n{keys}
             read = \"SELECT id, repeat('x', {bytes}) AS body FROM t WHERE {{chunk}}\""
        ));
        site.stride(&format!("run {name}"))
    };
    run("row", 9 << 20, "command = ['cat']\nwhere = 'id = 1'").exits(1).says("a row is over the limit of 8 MiB");
    run("chunk", 7 << 20, "command = ['cat']").exits(1).says("lower `chunk_size`");
    run("message", 1 << 20, "command = ['cat']\nfeed = 'push'\nwhere = 'id = 1'").exits(1).says("950 KiB");
    run("copy", 7 << 20, "write = { table = 'u', mode = 'insert' }").ok();
    assert_eq!(site.db.number("SELECT SUM(length(body)) FROM u"), 70 << 20);
}

#[test]
fn memory_follows_the_chunk_and_not_the_table() {
    let site = Site::embedded(Engine::Postgres).with("[consumer]\nthreads = 2\nallow_commands = true");
    site.db.counters("t", 15_000);
    site.jobs(
        "[jobs.wide]\ntable = 't'\nchunk_size = 100\ncommand = ['wc']\npure = true
         read = \"SELECT id, repeat('x', 10000) AS body FROM t WHERE {chunk}\"",
    );
    let serve = site.serve();
    let peak_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", serve.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<i64>().unwrap()
    };
    let before = peak_kib();
    site.stride("run wide --detach").ok();
    assert_eq!(site.ended(1)["rows"], 15_000);
    assert!(peak_kib() - before < 60_000, "150 MB of rows raised the peak from {before} to {} KiB", peak_kib());
}
