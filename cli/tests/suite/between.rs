//! Between runs: a run does what its user believes, and nothing is done twice by accident.

use crate::harness::{Engine, INC, Payments, Site, wait_until};
use serde_json::json;

const ADD: &str = "sql = 'UPDATE t SET n = n + :step WHERE {chunk}'";
/// It fails on the row whose `n` is -1.
const CHECKED: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL CHECK (n <> 0));";

fn counters(engine: Engine) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", 1_000);
    site
}

fn with_bad_row(keys: &str) -> Site {
    let site = Site::embedded(Engine::Sqlite);
    site.db
        .run(&format!("{CHECKED} INSERT INTO t SELECT i, iif(i = 500, -1, 1) FROM {}", Engine::Sqlite.series(1_000)));
    site.job(&format!("{INC}\n{keys}"));
    site
}

#[test]
fn an_edited_file_is_a_doubt_that_shows_the_difference_and_amend_goes_on_by_it() {
    for engine in Engine::all() {
        let site = counters(engine);
        site.job(&format!("{ADD}\nparams = {{ step = 1 }}\nwhere = 'id BETWEEN 301 AND 600'"));
        site.stride("run j --limit 1").ok();
        site.job(&format!("{ADD}\nparams = {{ step = 5 }}\nwhere = 'id > 100'"));
        for command in ["run j", "resume 1"] {
            site.stride(command).exits(2).says("- params.step = 1").says("+ where = \"id > 100\"").says("--amend");
        }
        assert_eq!(site.db.tally("t"), [(0, 900), (1, 100)]);
        let amended = site.stride("run j --amend --json").ok().says("keep what they got").json();
        assert_eq!(
            (&amended["id"], &amended["rows"], &amended["params"]),
            (&json!(1), &json!(900), &json!({ "step": 5 }))
        );
        assert_eq!(site.db.tally("t"), [(0, 100), (1, 100), (5, 800)]);
        site.stride("run j --amend").exits(2).says("no unfinished run");
    }
}

#[test]
fn a_retry_that_would_keep_the_old_rows_is_a_doubt_and_a_changed_limit_is_none() {
    let site = counters(Engine::Sqlite);
    site.job("sql = 'DELETE FROM t WHERE {chunk}'");
    site.stride("run j --limit 1").ok();
    site.job("sql = 'DELETE FROM t WHERE {chunk}'\nmax_chunks = 2\ntimeout = '1m'");
    site.stride("run j --limit 1").ok();
    site.stride("cancel 1").ok();
    site.job("sql = 'DELETE FROM t WHERE {chunk}'\nwhere = 'id > 900'");
    site.stride("retry 1").exits(2).says("- where = (none)");
    site.job("sql = 'DELETE FROM t WHERE {chunk}'\nwhere = 'id > 900'\nkey = 'n'");
    site.stride("run j --amend").exits(2).says("cannot change how the run's rows are cut");
    site.job("sql = 'DELETE FROM t WHERE {chunk}'\nwhere = 'id > 900'");
    site.stride("run j --amend").ok();
    assert_eq!(site.db.tally("t"), [(0, 700)]);
}

#[test]
fn amendments_widen_a_sharded_run_and_one_that_is_cut_by_rows_again_and_again() {
    for keys in ["shards = 3", "split = 'rows'"] {
        let site = counters(Engine::Postgres);
        for (reach, flags) in [(100, "--limit 1"), (300, "--amend --limit 1"), (500, "--amend")] {
            site.job(&format!("{INC}\n{keys}\nchunk_size = 10\nwhere = 'abs(id - 500) <= {reach}'"));
            site.stride(&format!("run j {flags}")).ok();
        }
        assert_eq!(site.db.tally("t"), [(1, 1_000)], "{keys}");
    }
}

#[test]
fn amend_cuts_the_calls_of_a_job_whose_chunks_were_too_large_and_each_row_is_paid_once() {
    let (site, payments) = (counters(Engine::Postgres), Payments::start(|_| true));
    let job = format!("read = 'SELECT id, n FROM t WHERE {{chunk}}'\nurl = '{}'\nwrite = {{}}", payments.url);
    site.job(&format!("{job}\nchunk_size = 500"));
    site.stride("run j --limit 1").ok();
    site.job(&format!("{job}\nchunk_size = 120"));
    site.stride("run j --amend").ok();
    assert_eq!((site.db.tally("t"), payments.paid(None).into_values().collect()), (vec![(1, 1_000)], vec![1; 1_000]));
    assert_eq!(site.db.number("SELECT MAX(version) FROM stride_ledger"), 5);
}

#[test]
fn a_chunk_that_is_too_large_late_in_a_run_is_amended_to_smaller_pieces() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 30);
    let job = "read = \"SELECT id, printf('%.*c', iif(id > 10, 3500000, 1), 'x') AS body FROM t WHERE {chunk}\"\ncommand = ['wc']\npure = false";
    site.db.run("DELETE FROM t WHERE id <= 10; INSERT INTO t (id) VALUES (-9), (-8)");
    site.fails(&format!("{job}\nchunk_size = 20\nsplit = 'ids'"), "--amend");
    site.job(&format!("{job}\nchunk_size = 10\nsplit = 'ids'"));
    assert_eq!(site.json("run j --amend")["rows"], 22);
}

#[test]
fn a_parameter_that_nothing_can_use_is_refused_and_a_run_shows_its_own() {
    let site = counters(Engine::Sqlite);
    site.job(&format!("{ADD}\nparams = {{ step = 1, unused = 2 }}"));
    for command in ["run j --param stp=5", "run j --dry-run --param Step=5", "plan j --param unused=5"] {
        site.stride(command).exits(2).says("nothing in the job uses").says("step");
    }
    site.stride("run j --param step=5").ok().says("parameters: step = 5");
    site.jobs("[jobs.c]\ncommand = ['true']\nparams = { rate = 1 }");
    site.stride("run c --param rat=5").exits(2).says("did you mean `rate`?");
    site.stride("run c --param region=eu").ok();
}

#[test]
fn a_time_is_done_once_from_any_checkout_and_after_pruning() {
    for engine in Engine::all() {
        let site = counters(engine).with("[store]\nkeep = '1ms'");
        site.job(&format!("{ADD}\nparams = {{ step = 1 }}"));
        let command = "run j --scheduled-at 2026-01-05T02:00";
        site.stride(command).ok();
        site.stride(&format!("{command} --param step=1")).ok().says("nothing was started");
        site.checkout().stride(command).ok().says("another store");
        assert_eq!(site.db.tally("t"), [(1, 1_000)]);
        site.stride(&format!("{command} --param step=10")).ok();
        site.stride(command).ok().says("since pruned");
        site.stride(&format!("{command} --new")).ok();
        assert_eq!(site.db.tally("t"), [(12, 1_000)]);
    }
}

#[test]
fn a_run_whose_end_was_never_reported_is_not_repeated_blindly() {
    let site = counters(Engine::Sqlite);
    site.job(&format!("{INC}\nmax_rows_per_second = 500"));
    let terminal = site.spawn("stride", "run j");
    wait_until("it is under way", || site.db.number("SELECT SUM(n) FROM t") > 0);
    drop(terminal);
    let _serve = site.serve();
    site.ended(1);
    site.stride("run j").exits(2).says("run 1 has succeeded");
    site.job(INC);
    site.stride("run j --yes").ok();
    site.stride("run j").ok();
    assert_eq!(site.db.tally("t"), [(3, 1_000)]);
}

#[test]
fn of_two_stores_that_start_a_job_at_once_one_is_refused() {
    for engine in Engine::all() {
        let site = counters(engine);
        site.job(&format!("{INC}\nmax_rows_per_second = 300"));
        let other = site.checkout();
        let runs = [site.spawn("stride", "run j"), other.spawn("run j")];
        let mut statuses = runs.map(|mut run| run.wait().status);
        statuses.sort();
        assert_eq!((statuses, site.db.tally("t")), ([0, 2], vec![(1, 1_000)]), "{engine:?}");
    }
}

#[test]
fn two_stores_that_serve_one_schedule_do_each_time_once() {
    let site = Site::embedded(Engine::Postgres);
    site.db.run("CREATE TABLE ticks (at TIMESTAMPTZ)");
    site.jobs("[jobs.tick]\ncron = '* * * * * ?'\nsql = 'INSERT INTO ticks VALUES (:run.scheduled_at)'");
    let other = site.checkout();
    let _serving = (site.serve(), other.spawn("serve --listen 127.0.0.1:0").ready());
    wait_until("some have fired", || site.db.number("SELECT COUNT(*) FROM ticks") >= 6);
    assert_eq!(site.db.number("SELECT COUNT(*) - COUNT(DISTINCT at) FROM ticks"), 0);
}

#[test]
fn yes_shuts_out_another_stores_run() {
    let site = counters(Engine::Postgres);
    site.job(INC);
    site.stride("run j --limit 1").ok();
    let other = site.checkout();
    other.stride("run j").exits(2).says("100 rows committed");
    other.stride("run j --yes").ok();
    site.stride("run j").exits(1).says("another store has taken this one's place");
    assert_eq!(site.db.tally("t"), [(1, 900), (2, 100)]);
}

#[test]
fn a_retry_after_a_later_run_did_every_row_is_a_doubt() {
    let site = counters(Engine::Sqlite);
    site.job(INC);
    for command in ["run j --limit 1", "cancel 1", "run j --new"] {
        site.stride(command).ok();
    }
    site.stride("retry 1").exits(2).says("run 2, which began later");
    assert_eq!(site.db.tally("t"), [(1, 900), (2, 100)]);
}

#[test]
fn an_unfinished_run_still_guards_once_it_is_pruned_hidden_by_a_key_or_in_another_store() {
    for keys in ["", "max_skipped = 1"] {
        let site = with_bad_row(keys);
        site.stride("run j").exits(1);
        site.stride("run j --key 1 --new").ok();
        site.checkout().stride("run j").exits(2).says("this store does not know it");
        let site = site.with("[store]\nkeep = '1ms'");
        site.job(&format!("{INC}\n{keys}"));
        site.stride("run j --key 1 --new").ok();
        site.stride("run j").exits(2).says("it has been pruned");
        site.checkout().stride("run j").exits(2).says("this store does not know it");
    }
}

#[test]
fn before_is_not_done_twice_nor_around_one_key() {
    let site = counters(Engine::Sqlite);
    site.db.counters("totals", 1);
    let before = "before = { sql = 'UPDATE totals SET n = n + 1' }";
    site.job(&format!("{before}\nsql = 'UPDATE t SET n = NULL WHERE {{chunk}}'"));
    site.stride("run j --key 5").exits(2).says("around only some of its rows");
    site.stride("run j").exits(1);
    site.stride("run j").exits(2).says("stride retry 1");
    site.checkout().stride("run j").exits(2).says("this store does not know it");
    assert_eq!(site.db.tally("totals"), [(1, 1)]);
}
