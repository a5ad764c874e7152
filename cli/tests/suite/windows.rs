//! A job with `:run.since` does each row once across its runs, and loses none.

use crate::harness::{Engine, INC, Site, listener, wait_until};
use serde_json::json;

pub const WINDOW: &str = "at >= :run.since AND at < :run.scheduled_at";

/// The table `t`, whose rows get the time of their insert. One whose `n` is -1 cannot be done.
pub fn stamped(site: Site) -> Site {
    let moment = if site.db.engine == Engine::Postgres { "TIMESTAMPTZ" } else { "TIMESTAMP" };
    site.db.run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 1 CHECK (n <> 0), region CHAR(2) DEFAULT 'eu',
            at {moment} NOT NULL DEFAULT CURRENT_TIMESTAMP)"
    ));
    site
}

fn since(engine: Engine, keys: &str) -> Site {
    let site = stamped(Site::embedded(engine));
    site.job(&format!("{INC}\nwhere = '{WINDOW}'\nlag = '0s'\n{keys}"));
    site
}

fn insert(site: &Site, id: i64) {
    site.db.run(&format!("INSERT INTO t (id) VALUES ({id})"));
}

#[test]
fn quick_runs_and_a_lost_store_do_each_row_once_and_a_preview_has_the_real_window() {
    for engine in Engine::all() {
        let site = since(engine, "");
        for id in 1..=4 {
            insert(&site, id);
            if id % 2 == 0 {
                std::fs::remove_dir_all(site.path().join(".stride")).unwrap();
            }
            assert_eq!(site.json("run j --dry-run")["rows"], 1, "{engine:?}");
            assert_eq!(site.json("run j")["rows"], 1, "{engine:?}");
        }
        assert_eq!(site.db.tally("t"), [(2, 4)]);
        assert!(!site.stride("plan j").ok().says("window: 20").has("1970"));
    }
}

#[test]
fn a_bad_row_stays_with_its_run_which_is_kept_shown_and_notified_until_it_is_retried() {
    let (url, posted) = listener();
    let site = stamped(Site::embedded(Engine::Sqlite).with("[store]\nkeep = '1s'"));
    site.db.run("INSERT INTO t (id, n, at) VALUES (1, 1, '2020-01-01'), (2, -1, '2020-01-01')");
    site.job(&format!(
        "{INC}\nwhere = '{WINDOW}'\nlag = '0s'\nmax_skipped = 1\nevery = '1s'\nnotify = {{ url = '{url}' }}"
    ));
    let _serve = site.serve();
    wait_until("later runs have been pruned", || site.runs("j").get(1).is_some_and(|run| run["id"].as_i64() > Some(3)));
    assert_eq!((site.db.tally("t"), &site.list("jobs")[0]["unfinished"]), (vec![(-1, 1), (2, 1)], &json!([1])));
    assert_eq!(posted()[0]["state"], "partial");
    site.db.run("UPDATE t SET n = 1 WHERE id = 2");
    site.stride("retry 1").ok();
    assert_eq!((site.db.tally("t"), &site.list("jobs")[0]["unfinished"]), (vec![(2, 2)], &json!([])));
}

#[test]
fn a_cancelled_runs_window_is_not_given_out_again_and_can_be_abandoned() {
    let site = since(Engine::Postgres, "chunk_size = 1");
    (1..=3).for_each(|id| insert(&site, id));
    for command in ["run j --limit 1", "cancel 1", "run j"] {
        site.stride(command).ok();
    }
    assert_eq!(site.db.tally("t"), [(1, 2), (2, 1)]);
    site.stride("jobs").ok().says("only `stride retry` does: 1");
    site.stride("run j --scheduled-at 2020-01-01").exits(2).says("have had the windows");
    site.stride("run j --key 2").exits(2).says("without taking it");
    site.stride("cancel 1 --abandon").ok();
    site.stride("retry 1").exits(2).says("was abandoned");
}

#[test]
fn on_failure_holds_after_a_partial_run_and_so_does_what_was_queued() {
    let site = since(Engine::Sqlite, "max_skipped = 1\ncron = '@daily'\non_failure = 'pause'");
    site.db.run("INSERT INTO t (id, n, at) VALUES (1, -1, '2020-01-01')");
    site.stride("backfill j --from 2026-01-01 --to 2026-01-02").ok();
    let _serve = site.serve();
    assert_eq!(site.ended(1)["state"], "partial");
    site.run_when(2, |run| run["waiting_on"].as_str().is_some_and(|what| what.contains("which is paused")));
    site.stride("resume j").ok();
    assert_eq!(site.ended(2)["since"], "2026-01-01T00:00:00Z");
}

#[test]
fn the_work_waits_for_an_insert_that_is_open_at_the_windows_end() {
    for engine in Engine::servers() {
        let site = since(engine, "");
        let mut application = site.db.session();
        application.run("BEGIN; INSERT INTO t (id) VALUES (1)");
        let mut run = site.spawn("stride", "run j --json");
        site.run_when(1, |run| run["waiting_on"].as_str().is_some_and(|what| what.contains("session")));
        application.run("COMMIT");
        assert_eq!(run.wait().ok().json()["rows"], 1, "{engine:?}");
    }
}

#[test]
fn a_procedure_that_is_given_the_window_waits_too() {
    let services = crate::harness::Services::private(17, "mariadb");
    let site = stamped(Site::embedded_on(&services, Engine::MariaDb));
    site.db.run("CREATE PROCEDURE p(a DATETIME, b DATETIME) UPDATE t SET n = n + 1 WHERE at >= a AND at < b");
    site.jobs("[jobs.j]\nsql = 'CALL p(:run.since, :run.scheduled_at)'\nlag = '0s'");
    let mut application = site.db.session();
    application.run("BEGIN; INSERT INTO t (id) VALUES (1)");
    let mut run = site.spawn("stride", "run j");
    site.waits_on(1, "open at the end of its window");
    application.run("COMMIT");
    run.wait().ok();
    assert_eq!(site.db.tally("t"), [(2, 1)]);
}

#[test]
fn a_failed_window_can_be_amended_as_retry_says_after_a_later_one() {
    let site = since(Engine::Sqlite, "");
    site.db.run("INSERT INTO t (id, n, at) VALUES (1, 1, '2020-01-01'), (2, -1, '2020-01-01')");
    site.stride("run j --scheduled-at 2021-01-01").exits(1);
    site.stride("run j").ok();
    site.job(&format!("{INC}\nwhere = '{WINDOW} AND n > 0'\nlag = '0s'"));
    let amend = "run j --amend --scheduled-at 2021-01-01T00:00:00Z";
    site.stride("retry 1").exits(2).says(amend);
    site.stride(amend).ok();
    assert_eq!(site.db.tally("t"), [(-1, 1), (2, 1)]);
}

#[test]
fn a_transaction_that_outlasts_its_minute_and_then_commits_a_row_makes_the_run_partial() {
    let site = since(Engine::Postgres, "");
    // An account that cannot see when others' transactions began.
    let name = &site.db.name;
    site.db.run(&format!(
        "CREATE ROLE {name} LOGIN PASSWORD 'pw'; GRANT ALL ON t TO {name}; GRANT ALL ON SCHEMA public TO {name}"
    ));
    let url = format!("postgres://{name}:pw@{}", site.db.url.split_once('@').unwrap().1);
    site.write(
        "stride.toml",
        &std::fs::read_to_string(site.path().join("stride.toml")).unwrap().replace(&site.db.url, &url),
    );
    site.db.run("INSERT INTO t (id, at) VALUES (2, '2025-12-31')");
    let (mut dump, mut slow, _serve) = (site.db.session(), site.db.session(), site.serve());
    dump.run("BEGIN; SELECT COUNT(*) FROM t");
    slow.run("BEGIN; SELECT 1");
    site.stride("run j --scheduled-at 2026-01-01").ok();
    dump.run("COMMIT");
    slow.run("INSERT INTO t (id, at) VALUES (1, '2025-12-31'); DELETE FROM t WHERE id = 2; COMMIT");
    site.run_when(1, |run| run["state"] == "partial");
    site.stride("retry 1").exits(1).says("have committed 1 rows");
}

#[test]
fn each_set_of_parameters_has_its_own_mark_and_an_edit_of_the_file_keeps_it() {
    let site = stamped(Site::embedded(Engine::Sqlite));
    let job = |region| {
        site.job(&format!(
            "{INC}\nwhere = '{WINDOW} AND region = :region'\nlag = '0s'\nparams = {{ region = '{region}' }}"
        ))
    };
    site.db.run("INSERT INTO t (id, region, at) VALUES (1, 'eu', '2020-01-01'), (2, 'us', '2020-01-01'), (3, 'ap', '2020-01-01')");
    job("eu");
    site.stride("run j").ok();
    site.stride("run j --param region=eu").ok();
    site.stride("run j --param region=us").exits(2).says("would begin in 1970");
    site.stride("run j --param region=us --since 2019-01-01").ok().says("window: 2019-01-01");
    site.stride("run j --param region=us").ok();
    job("ap");
    site.stride("run j").ok();
    assert_eq!(site.db.tally("t"), [(1, 1), (2, 2)]);
}

#[test]
fn an_edit_to_the_values_that_a_flag_gave_goes_on_from_that_flags_window() {
    let site = stamped(Site::embedded(Engine::Sqlite));
    let job = |region| {
        site.job(&format!(
            "{INC}\nwhere = '{WINDOW} AND region = :region'\nlag = '0s'\nparams = {{ region = '{region}' }}"
        ))
    };
    site.db.run("INSERT INTO t (id, region, at) VALUES (1, 'us', '2020-06-01')");
    job("eu");
    site.stride("run j --scheduled-at 2020-01-01").ok();
    site.stride("run j --param region=us --since 2020-01-01 --scheduled-at 2021-01-01").ok();
    job("us");
    site.stride("run j").ok().says("window: 2021-01-01");
    assert_eq!(site.db.tally("t"), [(2, 1)]);
}

#[test]
fn windows_that_would_overlap_or_leave_a_gap_are_refused() {
    let site = stamped(Site::embedded(Engine::Sqlite));
    for (condition, cause) in [
        ("at >= :run.since", "upper bound"),
        ("at >= :run.since AND n < :run.scheduled_at", "upper bound"),
        ("at BETWEEN :run.since AND :run.scheduled_at", "done by both"),
        ("at > :run.since AND at < :run.scheduled_at", "done by neither"),
    ] {
        site.refuses(&format!("{INC}\nwhere = '{condition}'"), cause);
    }
    site.does(&format!("{INC}\nlag = '0s'\nwhere = ':run.since < t.at AND (at <= :run.scheduled_at)'"));
}

#[test]
fn a_row_whose_time_is_in_a_window_that_is_done_makes_that_run_partial() {
    for engine in Engine::all() {
        let site = since(engine, "");
        insert(&site, 1);
        site.stride("run j").ok();
        site.db.run("INSERT INTO t (id, at) SELECT 2, at FROM t");
        site.stride("run j").ok().says("1 rows came too late for the window of run 1");
        site.stride("run j").ok();
        let states: Vec<_> = site.runs("j").iter().map(|run| run["state"].clone()).collect();
        assert_eq!(states, ["partial", "succeeded", "succeeded"], "{engine:?}");
    }
}

#[test]
fn a_window_on_dates_takes_only_days_that_are_over() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 0, at DATE)");
        site.db.run("INSERT INTO t (id, at) VALUES (1, '2026-03-01'), (2, '2026-03-02')");
        site.refuses(&format!("{INC}\nwhere = '{WINDOW}'"), "at >= date(:run.since) AND at < date(:run.scheduled_at)");
        site.job(&format!("{INC}\nwhere = 'at >= date(:run.since) AND at < date(:run.scheduled_at)'"));
        assert_eq!(site.json("run j --scheduled-at 2026-03-02T12:00:00Z")["rows"], 1, "{engine:?}");
        site.db.run("INSERT INTO t (id, at) VALUES (3, '2026-03-02')");
        assert_eq!(site.json("run j --scheduled-at 2026-03-03T12:00:00Z")["rows"], 2, "{engine:?}");
        assert_eq!(site.db.tally("t"), [(1, 3)]);
    }
}

#[test]
fn a_job_that_is_renamed_goes_on_from_its_last_window() {
    let site = since(Engine::Sqlite, "");
    insert(&site, 1);
    site.stride("run j").ok();
    insert(&site, 2);
    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    site.write("stride.toml", &file.replace("[jobs.j]", "[jobs.renamed]"));
    assert_eq!(site.json("run renamed")["rows"], 1);
    assert_eq!(site.db.tally("t"), [(2, 2)]);
}

#[test]
fn rows_that_the_job_adds_itself_or_that_where_leaves_out_did_not_come_too_late() {
    for engine in Engine::all() {
        let site = stamped(Site::embedded(engine));
        insert(&site, 1);
        let reversal =
            "sql = \"INSERT INTO t SELECT id + 100, -n, 'eu', at FROM t WHERE {chunk}\"\nbeyond_chunk = true";
        site.job(&format!("{reversal}\nwhere = \"{WINDOW} AND region = 'eu'\"\nlag = '0s'"));
        site.stride("run j").ok();
        site.db.run("INSERT INTO t SELECT 2, 1, 'us', at FROM t WHERE id = 1");
        site.stride("run j").ok();
        assert_eq!(site.json("status 1")["state"], "succeeded", "{engine:?}");
    }
}
