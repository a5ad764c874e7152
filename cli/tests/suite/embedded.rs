//! Stride with no services: the first commands, and `run` and `serve` in one process.

use crate::harness::{Engine, Process, Site, wait_until};
use rustix::process::Signal;
use serde_json::json;

const COUNT: &str = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'\n";
const SIZES: &str = "range_size = 500\nchunk_size = 20\n";

/// A job of 3,000 rows, so slow that it is under way until `hurry`.
fn slow(engine: Engine) -> Site {
    let site = Site::embedded(engine);
    site.counting(3_000, &format!("{SIZES}max_rows_per_second = 40"));
    site
}

fn hurry(site: &Site) {
    site.jobs(&format!("{COUNT}{SIZES}"));
}

fn done(site: &Site) -> i64 {
    site.db.number("SELECT SUM(n) FROM t")
}

/// Starts `stride run`, and waits until it has done some rows.
fn under_way(site: &Site) -> Process {
    let (before, running) = (done(site), site.spawn("stride", "run count --json"));
    wait_until("more rows are done", || done(site) > before);
    running
}

#[test]
fn the_demo_needs_nothing_and_leaves_nothing() {
    let site = Site::embedded(Engine::Sqlite);
    let demo = Process::spawn(site.command("stride", "demo --rows 25000").env("TMPDIR", site.path())).wait().ok();
    assert_eq!(demo.says("25,000 orders: each was settled exactly once").says("no fee is left").stderr, "");
    assert_eq!(site.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_file_from_init_runs_and_is_never_overwritten() {
    let site = Site::embedded(Engine::Postgres);
    site.db.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, amount NUMERIC, fee NUMERIC); INSERT INTO orders VALUES (1, 50)",
    );
    site.stride("check").exits(2).says("stride init");
    site.stride("init").ok();
    Process::spawn(site.command("stride", "check").env_remove("DATABASE_URL"))
        .wait()
        .exits(2)
        .says("export DATABASE_URL");
    for command in ["check", "run backfill --dry-run", "run backfill"] {
        Process::spawn(site.command("stride", command).env("DATABASE_URL", &site.db.url)).wait().ok();
    }
    assert_eq!(site.db.run("SELECT fee FROM orders"), [["1.00"]]);
    site.write("stride.toml", "# mine");
    site.stride("init").exits(2);
    assert_eq!(std::fs::read_to_string(site.path().join("stride.toml")).unwrap(), "# mine");
}

#[test]
fn completions_need_no_file_and_know_the_flags() {
    let site = Site::embedded(Engine::Sqlite);
    for shell in ["zsh", "fish"] {
        site.stride(&format!("completions {shell}")).ok().says("dry-run");
    }
    site.write("stride.bash", &site.stride("completions bash").ok().stdout);
    let press_tab =
        ". ./stride.bash; COMP_WORDS=(stride run --dr); COMP_CWORD=2; _stride stride --dr run; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    assert_eq!(Process::spawn(bash.args(["-c", press_tab]).current_dir(site.path())).wait().stdout, "--dry-run\n");
}

#[test]
fn six_lines_run_a_backfill_on_each_database() {
    for site in Engine::all().map(Site::embedded) {
        site.db.counters("t", 12_000);
        let file = format!("[sources.db]\nurl = '{}'\n\n{COUNT}", site.db.url);
        assert_eq!(file.lines().count(), 6);
        site.write("stride.toml", &file);
        assert_eq!(site.stride("run count").ok().says("succeeded; 12,000 rows").stderr, "");
        assert_eq!(site.db.tally("t"), [(1, 12_000)]);
    }
}

#[test]
fn a_dry_run_changes_nothing_and_calls_nothing() {
    for site in Engine::all().map(Site::embedded) {
        let call = "[jobs.call]\ntable = 't'\nread = 'SELECT id FROM t WHERE {chunk}'\ncommand = ['touch', 'called']";
        site.counting(250, &format!("chunk_size = 100\n{call}"));
        let trial = site.json("run count --dry-run");
        assert_eq!([&trial["rows"], &trial["chunks"], &trial["estimated_rows"]], [100, 3, 250]);
        site.stride("run count --dry-run --key 7").ok().says("one chunk: 1 row in");
        site.stride("run call --dry-run").ok().says("250 rows").says("was not called");
        site.stride("plan count").ok().says("1 range, 3 chunks");
        assert_eq!(site.db.tally("t"), [(0, 250)]);
        assert!(site.db.session().try_rows("SELECT 1 FROM stride_ledger").is_err());
        assert_eq!(site.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn one_key_is_done_alone_and_a_wrong_one_starts_no_run() {
    for site in Engine::all().map(Site::embedded) {
        site.counting(20, "");
        site.stride("run count --key seven").exits(2).says("is no key of t");
        let run = site.json("run count --key 7");
        assert_eq!([&run["id"], &run["rows"]], [1, 1]);
        assert_eq!(site.json("run count --key 99")["rows"], 0);
        assert_eq!(site.db.run("SELECT id, n FROM t WHERE n > 0"), [["7", "1"]]);
    }
    let site = Site::embedded(Engine::Postgres);
    site.db.run("CREATE TABLE t (id UUID PRIMARY KEY, n INT)");
    site.jobs(COUNT);
    site.stride("run count --key seven").exits(2).says("uuid");
}

#[test]
fn ctrl_c_pauses_and_the_same_command_continues() {
    for site in Engine::all().map(slow) {
        let mut running = under_way(&site);
        running.signal(Signal::INT);
        let run = running.wait().exits(1).json();
        assert_eq!((&run["state"], &run["rows"]), (&json!("paused"), &json!(done(&site))));
        hurry(&site);
        site.stride("run count").ok().says("continuing run 1").says("3,000 rows");
        assert_eq!(site.db.tally("t"), [(1, 3_000)]);
    }
}

#[test]
fn after_each_sigkill_the_same_command_continues() {
    for site in Engine::all().map(slow) {
        // More often than a range may fail.
        (0..5).for_each(|_| drop(under_way(&site)));
        hurry(&site);
        site.stride("run count").ok().says("continuing run 1").says("3,000 rows");
        assert_eq!(site.db.tally("t"), [(1, 3_000)]);
    }
}

#[test]
fn commands_that_start_together_share_one_run() {
    for site in Engine::all().map(slow) {
        let running = [(); 3].map(|()| site.spawn("stride", "run count --json"));
        wait_until("two have joined the third", || running.iter().filter(|one| !one.log().is_empty()).count() >= 2);
        hurry(&site);
        site.stride("apply").ok();
        for mut one in running {
            let run = one.wait().ok().json();
            assert_eq!([&run["id"], &run["rows"]], [1, 3_000]);
        }
        assert_eq!(site.db.tally("t"), [(1, 3_000)]);
    }
}

#[test]
fn serve_fires_a_schedule_and_ends_a_run_that_a_killed_command_left() {
    let site = slow(Engine::Sqlite);
    drop(under_way(&site));
    site.db.counters("ticks", 10);
    let ticks = "[jobs.tick]\ntable = 'ticks'\nsql = 'UPDATE ticks SET n = n + 1 WHERE {chunk}'\nevery = '1s'";
    site.jobs(&format!("{COUNT}{SIZES}{ticks}"));
    let mut server = site.serve();
    assert_eq!(site.ended(1)["state"], "succeeded");
    wait_until("the schedule has fired twice", || site.db.number("SELECT MIN(n) FROM ticks") >= 2);
    // A command beside the server shares its run with it.
    assert_eq!(site.json("run count --new")["rows"], 3_000);
    assert_eq!(site.db.tally("t"), [(2, 3_000)]);
    server.signal(Signal::INT);
    server.wait().ok();
}

#[test]
fn a_run_is_not_started_over_when_its_store_is_lost() {
    let site = Site::embedded(Engine::Sqlite);
    site.counting(100, SIZES);
    site.stride("run count --limit 1").ok();
    std::fs::remove_dir_all(site.path().join(".stride")).unwrap();
    site.stride("run count").exits(2).says("20 rows").says("--yes");
    assert_eq!(done(&site), 20);
}

#[test]
fn without_a_ledger_nothing_of_strides_is_in_the_source() {
    for site in Engine::all().map(Site::embedded) {
        site.counting(100, &format!("{SIZES}ledger = false"));
        assert_eq!(site.json("run count --limit 2")["rows"], 40);
        assert_eq!(site.json("run count")["rows"], 100);
        assert_eq!(site.db.tally("t"), [(1, 100)]);
        for table in ["stride_ledger", "stride_gates"] {
            assert!(site.db.session().try_rows(&format!("SELECT 1 FROM {table}")).is_err());
        }
    }
}
