//! Stores, ledgers, undo records and archives as earlier releases wrote them. The files in `tests/stored` never change.

use crate::harness::{Engine, Output, Process, Site, files_under};
use serde_json::json;
use std::path::Path;

fn restored(folder: &str, engine: Engine) -> Site {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(folder);
    let (site, read) = (Site::embedded(engine), |name: &str| std::fs::read_to_string(folder.join(name)).unwrap());
    let own = format!("{engine:?}").to_lowercase();
    site.db.run(&read(&format!("{own}.sql")).replace("stored_2", &site.db.name));
    for file in files_under(&folder.join(&own)) {
        let copy = site.path().join(file.strip_prefix(folder.join(&own)).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
    site.write("stride.toml", &read("stride.toml"));
    site
}

fn stride(site: &Site, arguments: &str) -> Output {
    Process::spawn(site.command("stride", &format!("{arguments} --json")).env("DATABASE_URL", &site.db.url)).wait()
}

#[test]
fn the_first_format_opens_and_its_unfinished_runs_go_on_exactly_once() {
    for engine in Engine::all() {
        let site = restored("1", engine);
        let stride = |arguments: &str| stride(&site, arguments);
        let (paused, partial) = (stride("status 1").json(), stride("status 2").json());
        assert_eq!((&paused["state"], &paused["rows"]), (&json!("paused"), &json!(12)), "{engine:?}");
        assert_eq!((&partial["state"], &partial["skipped"][0]["key"]), (&json!("partial"), &json!("k07")));
        assert_eq!(stride("jobs").ok().json()[0]["next"], "2098-12-31T18:00:00Z");
        stride("events 1").ok().says("planned");
        assert!(!stride("apply --dry-run").ok().has("\"changed\""));

        let finished = stride("run by_ids").ok().json();
        assert_eq!((&finished["id"], &finished["rows"]), (&json!(1), &json!(20)));
        site.db.run("UPDATE named SET step = 1");
        assert_eq!(stride("retry 2").ok().json()["rows"], 10);
        assert_eq!([site.db.tally("counters"), site.db.tally("named")], [[(1, 20)], [(1, 10)]]);
        assert_eq!(stride("run by_ids").ok().json()["id"], 3);
    }
}

#[test]
fn the_first_formats_failed_after_killed_run_and_single_key_go_on_and_its_processes_commit_no_more() {
    for engine in Engine::all() {
        let site = restored("1/steps", engine);
        // What each piece and each pass of that release reads.
        let old_reads = ["SELECT skipped FROM stride_gates", "SELECT plan FROM stride_runs"];
        old_reads.iter().for_each(|sql| assert!(!site.db.run(sql).is_empty()));
        assert_eq!(stride(&site, "status 1").json()["failures"][0]["range"], -2, "{engine:?}");

        site.db.run("UPDATE switches SET is_on = 1");
        assert_eq!(stride(&site, "retry 1").ok().json()["rows"], 20);
        assert_eq!(site.db.run("SELECT step, total FROM steps ORDER BY step"), [["after", "20"], ["before", "0"]]);
        assert_eq!(stride(&site, "run killed").ok().json()["id"], 2);
        assert_eq!(stride(&site, "run single --key 7").ok().json()["id"], 3);
        let tallies = ["stepped", "killed", "single"].map(|table| site.db.tally(table));
        assert_eq!(tallies, [vec![(1, 20)], vec![(1, 20)], vec![(0, 19), (1, 1)]]);
        old_reads.iter().for_each(|sql| assert!(site.db.session().try_rows(sql).is_err()));
    }
}

#[test]
fn an_account_that_may_not_alter_an_older_ledger_is_given_the_ddl_and_refused() {
    let site = restored("1", Engine::Postgres);
    stride(&site, "jobs").ok();
    let user = &site.db.name;
    site.db.run(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'limited-account'; GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}"
    ));
    let url = site.db.url.replace("stride:stride-local", &format!("{user}:limited-account"));
    let limited = |arguments| Process::spawn(site.command("stride", arguments).env("DATABASE_URL", &url)).wait();
    limited("run by_ids").exits(2).says("ALTER TABLE stride_gates RENAME COLUMN skipped TO skipped_count;");
    assert_eq!(stride(&site, "status 1").json()["state"], "paused");

    let printed = limited("check").exits(2).stdout;
    site.db.run(&printed.lines().filter(|line| line.ends_with(';')).collect::<String>());
    limited("run by_ids").ok();
    assert_eq!(site.db.tally("counters"), [(1, 20)]);
    site.db.run(&format!("DROP OWNED BY {user}; DROP ROLE {user}"));
}

#[test]
fn the_second_formats_runs_go_on_its_record_is_undone_and_its_archives_come_back() {
    for engine in Engine::all() {
        let site = restored("2", engine);
        let stride = |arguments: &str| stride(&site, arguments).ok().json();
        let states: Vec<_> =
            (1..=9).map(|run| self::stride(&site, &format!("status {run}")).json()["state"].clone()).collect();
        let (done, failed) = ("succeeded", "failed");
        assert_eq!(states, [done, "paused", done, done, failed, done, "queued", done, failed], "{engine:?}");

        assert_eq!(stride("undo 1")["rows"], 6);
        assert_eq!(stride("run fleet")["id"], 2);
        site.write("go", "");
        assert_eq!(stride("retry 5")["rows"], 6);
        let tallies = ["counters", "shard_1", "shard_2", "sent"].map(|table| site.db.tally(table));
        assert_eq!(tallies, [[(0, 6)], [(1, 6)], [(1, 6)], [(1, 6)]], "{engine:?}");

        assert_eq!([&stride("restore beside")["rows"], &stride("restore filed")["rows"]], [3, 3], "{engine:?}");
        let bytes = if engine == Engine::Postgres { r"'\x00ff'" } else { "x'00ff'" };
        let whole = format!(
            "SELECT COUNT(*) FROM orders o JOIN items i ON i.order_id = o.id
             WHERE amount = 1.25 AND at = '2026-01-01 02:03:04' AND note = '订单' AND data = {bytes}"
        );
        assert_eq!(site.db.number(&whole), 6, "{engine:?}");

        assert_eq!(stride("run windowed")["rows"], 1);
        assert_eq!(site.db.tally("stamped"), [(1, 2)]);
        site.db.run("INSERT INTO switches VALUES (1)");
        stride("retry 8");
        assert_eq!(stride("run timed --at 2099-02-01 --name later")["id"], 7);
        assert_eq!(site.db.run("SELECT step FROM steps ORDER BY step").concat(), ["first", "second"], "{engine:?}");
    }
}
