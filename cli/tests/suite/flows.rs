//! Flows: jobs that run after other jobs, each once for its root's time.

use crate::browser::Browser;
use crate::harness::{Engine, Site, listener, wait_for, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

/// Each job notes its name, its date and a parameter. One whose name is in `broken` fails, and in `held` waits.
fn job(name: &str, needs: &str) -> String {
    format!(
        "[jobs.{name}]\nneeds = [{needs}]\npause_when = {{ sql = \"SELECT COUNT(*) FROM held WHERE job = '{name}'\" }}
         sql = \"INSERT INTO done (job, day, tag) SELECT CASE WHEN COUNT(*) = 0 THEN '{name}' END, :run.date, :tag FROM broken WHERE job = '{name}'\"\n"
    )
}

fn diamond(root: &str) -> String {
    let jobs = [("l", "'top'"), ("r", "'top'"), ("bottom", "'l', 'r'"), ("aside", "'r'")]
        .map(|(name, needs)| job(name, needs));
    format!("[jobs.top]\nparams = {{ tag = 'x' }}\n{root}\n{}", jobs.concat())
}

fn site(site: Site, root: &str) -> Site {
    let id = match site.db.engine {
        Engine::Sqlite => "INTEGER PRIMARY KEY",
        _ => "SERIAL PRIMARY KEY",
    };
    site.db.run(&format!(
        "CREATE TABLE done (id {id}, job VARCHAR(9) NOT NULL, day DATE, tag VARCHAR(9));
         CREATE TABLE broken (job VARCHAR(9)); CREATE TABLE held (job VARCHAR(9))"
    ));
    site.jobs(&diamond(root));
    site
}

fn states(flow: &Value) -> String {
    let jobs = flow["jobs"].as_array().unwrap().iter().map(|job| format!("{} {}", job["job"], job["state"]));
    format!("{}: {}", flow["state"], jobs.collect::<Vec<_>>().join(", ")).replace('"', "")
}

fn reaches(site: &Site, flow: i64, expected: &str) -> Value {
    let ask = || serde_json::from_str::<Value>(&site.stride(&format!("flow {flow} --json")).stdout).ok();
    wait_for(expected, || ask().filter(|flow| states(flow).starts_with(expected)))
}

fn done(site: &Site) -> String {
    site.db.run("SELECT job FROM done ORDER BY job").concat().join(" ")
}

#[test]
fn a_failure_blocks_only_its_descendants_and_the_retry_repeats_nothing() {
    for engine in Engine::all() {
        let site = site(Site::embedded(engine).in_zone("Asia/Shanghai"), "timezone = 'Asia/Shanghai'");
        site.db.run("INSERT INTO broken VALUES ('l')");
        let flow = site.stride("run top --scheduled-at 2026-01-05 --param tag=y --json").exits(1).json();
        assert_eq!(states(&flow), "failed: top succeeded, l failed, r succeeded, aside succeeded, bottom blocked");
        site.stride("run top --scheduled-at 2026-01-05 --param tag=y").exits(1).says("nothing was started");
        site.db.run("DELETE FROM broken");
        site.jobs(&(diamond("timezone = 'Asia/Shanghai'").replace("'x'", "'z'") + &job("added", "'l'")));
        site.stride("retry 1").ok();
        assert_eq!(done(&site), "aside bottom l r");
        assert_eq!(site.db.run("SELECT DISTINCT day, tag FROM done").concat(), ["2026-01-05", "y"]);
        assert_eq!(site.db.run("SELECT job FROM done ORDER BY id DESC LIMIT 1").concat(), ["bottom"]);
        let bottom = site.runs("bottom");
        assert_eq!((&bottom[0]["flow"], &bottom[0]["started_by"], bottom.len()), (&json!(1), &json!("flow"), 1));
        site.stride("retry 1").exits(2).says("has ended as succeeded");
    }
}

#[test]
fn the_same_command_goes_on_after_ctrl_c_and_after_a_crash() {
    let site = site(Site::embedded(Engine::Postgres), "");
    site.db.run("INSERT INTO held VALUES ('l')");
    for (signal, state) in [(Signal::INT, "paused: top succeeded, l paused"), (Signal::KILL, "running")] {
        let mut run = site.spawn("stride", "run top");
        reaches(&site, 1, "running: top succeeded, l running, r succeeded, aside succeeded, bottom waiting");
        run.signal(signal);
        run.wait();
        reaches(&site, 1, state);
    }
    site.db.run("DELETE FROM held");
    site.stride("run top").ok().says("continuing flow 1");
    assert_eq!(done(&site), "aside bottom l r");
}

#[test]
fn backfilled_flows_go_whole_and_in_order_and_are_controlled_as_one() {
    for engine in Engine::servers() {
        let (url, notices) = listener();
        let root = format!(
            "cron = '0 0 2 * * ? 2025'\non_failure = 'pause'\nnotify = {{ url = '{url}', on = ['failed', 'succeeded'] }}"
        );
        let site = site(Site::shared_store(engine), &root);
        site.db.run("INSERT INTO held VALUES ('l')");
        let _server = site.serve();
        site.stride("backfill top --from 2025-01-01 --to 2025-01-03").ok();
        reaches(&site, 1, "running: top succeeded, l running, r succeeded, aside succeeded");
        assert!(states(&site.json("pause 1")).starts_with("paused: top succeeded, l paused"));
        site.waits_on(2, "flow 1 of the same root");
        site.stride("resume 1").ok();
        assert_eq!(
            states(&site.json("cancel 1")),
            "cancelled: top succeeded, l cancelled, r succeeded, aside succeeded, bottom blocked"
        );

        // The first waits for its turn again, and the second's failure holds the third.
        reaches(&site, 2, "running: top succeeded, l running, r succeeded, aside succeeded");
        let mut retry = site.spawn("stride", "retry 1 --yes");
        reaches(&site, 1, "queued");
        site.db.run("INSERT INTO broken VALUES ('bottom'); DELETE FROM held");
        retry.wait().exits(1);
        reaches(&site, 2, "failed");
        site.waits_on(3, "paused");
        site.db.run("DELETE FROM broken");
        site.stride("resume top").ok();
        reaches(&site, 3, "succeeded");
        let days = site.db.run("SELECT day FROM done WHERE job = 'l' ORDER BY id").concat();
        assert_eq!(days, ["2025-01-02", "2025-01-01", "2025-01-03"]);
        wait_until("each end is reported", || notices().len() == 3);
        let mut said: Vec<_> = notices().iter().map(|flow| format!("{} {}", flow["id"], flow["state"])).collect();
        said.sort();
        assert_eq!(said, ["1 \"failed\"", "2 \"failed\"", "3 \"succeeded\""]);
    }
}

#[test]
fn a_firing_is_skipped_while_the_last_flow_is_open_and_none_of_that_flow_is_pruned() {
    let site = site(
        Site::embedded(Engine::Postgres).with("[store]\nkeep = '1s'"),
        "every = '1s'\noverlap = 'skip'\nrepeat = 5",
    );
    site.db.run("INSERT INTO held VALUES ('bottom')");
    let _server = site.serve();
    wait_until("the last firing is pruned", || site.json("jobs")[4]["next"].is_null() && site.runs("top").len() == 1);
    reaches(&site, 1, "running: top succeeded, l succeeded, r succeeded, aside succeeded, bottom running");
    site.db.run("DELETE FROM held");
    wait_until("all is pruned", || site.list("runs").is_empty());
    assert_eq!(done(&site), "aside bottom l r");
}

#[test]
fn partial_is_no_success_and_a_job_runs_alone_only_when_that_is_asked_for() {
    let site = site(Site::embedded(Engine::Postgres), "");
    site.db.counters("t", 5);
    let count = "[jobs.count]\ntable = 't'\nmax_skipped = 1\nparams = { tag = 'x' }\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'\n";
    site.jobs(&format!("{count}{}", job("next", "'count'")));
    for command in ["check", "plan count", "run count --dry-run"] {
        site.stride(command).says("2. next (after count)");
    }
    site.db.run("ALTER TABLE t ADD CONSTRAINT bad CHECK (id <> 3 OR n = 0)");
    site.stride("run count --key 1").exits(2).says("--only");
    assert_eq!(states(&site.stride("run count --json").exits(1).json()), "partial: count partial, next blocked");
    site.stride("run count").exits(2).says("stride retry 1");
    site.stride("run next").exits(2).says("--only");
    assert_eq!(site.json("run next --only")["flow"], Value::Null);
    site.db.run("ALTER TABLE t DROP CONSTRAINT bad");
    site.stride("retry 1").ok();
    site.stride("run count --only").ok();
    assert_eq!((done(&site), site.db.tally("t")), ("next next".into(), vec![(2, 5)]));
}

/// The daily flow a, b, c, in which each job adds 1 to its column. `b` fails at a row while `bad` is there.
fn chain() -> Site {
    let site = Site::embedded(Engine::Postgres);
    site.db.run("CREATE TABLE t AS SELECT i AS id, 0 AS a, 0 AS b, 0 AS c FROM generate_series(1, 20) i; ALTER TABLE t ADD PRIMARY KEY (id)");
    let job = |name, keys| format!("[jobs.{name}]\nsql = 'UPDATE t SET {name} = {name} + {keys} WHERE {{chunk}}'\n");
    site.jobs(&format!(
        "[defaults]\ntable = 't'\nrange_size = 10\nretries = 0\nundo = true\nwhere = \":run.date > '2000-01-01'\"
        {}cron = '0 0 2 * * ? 2026'\n{}needs = 'a'\nparams = {{ n = 1 }}\n{}needs = 'b'",
        job("a", "1"),
        job("b", ":n"),
        job("c", "1")
    ));
    site
}

/// At the first row of a range, as a run's first piece is of one key and would commit any other.
const BAD: &str = "ALTER TABLE t ADD CONSTRAINT bad CHECK (id <> 11 OR b = 0)";
const MENDED: &str = "ALTER TABLE t DROP CONSTRAINT bad";

fn sums(site: &Site) -> Vec<String> {
    site.db.run("SELECT SUM(a), SUM(b), SUM(c) FROM t").concat()
}

#[test]
fn a_run_of_one_job_alone_counts_for_its_dates_flow_and_nothing_is_done_twice() {
    let site = chain();
    site.db.run(BAD);
    site.stride("run a --only --scheduled-at 2026-03-03T09:00").ok();
    site.stride("run b --only --scheduled-at 2026-03-03T10:00").exits(1);
    site.stride("run c --only --scheduled-at 2026-03-03T11:00").ok();
    let flow = site.stride("run a --scheduled-at 2026-03-03 --json").exits(1).json();
    assert_eq!(states(&flow), "failed: a succeeded, b failed, c blocked");
    site.db.run(MENDED);
    site.stride("retry 1").ok();
    for again in ["a --param n=1", "b --only"] {
        site.stride(&format!("run {again} --scheduled-at 2026-03-03T12:00")).ok().says("nothing was started");
    }
    assert_eq!((sums(&site), site.list("runs").len()), (vec!["20".to_owned(); 3], 3));

    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    let cron = "cron = '0 0 2 * * ? 2026'";
    site.write("stride.toml", &format!("{}\n[jobs.first]\n{cron}", file.replace(cron, "needs = 'first'")));
    site.stride("apply").ok();
    site.stride("run first --scheduled-at 2026-03-03").exits(1).says("run 1 has had its time");
    assert_eq!(sums(&site), ["20"; 3]);
}

#[test]
fn a_flow_that_failed_in_another_store_is_no_success_and_an_undone_need_is_a_doubt() {
    let (site, run) = (chain(), "run a --scheduled-at 2026-03-03");
    site.db.run(BAD);
    site.stride(run).exits(1);
    site.db.run(MENDED);
    site.checkout().stride(run).exits(2).says("its flow has done b, c");
    site.stride("undo 1").ok();
    site.stride("retry 2").exits(2).says("has been undone");
    assert_eq!(sums(&site), ["0", "10", "0"]);

    let run = "run a --scheduled-at 2026-03-04 --new";
    site.stride(run).ok();
    site.checkout().stride("run a --scheduled-at 2026-03-04").ok().says("another store");
}

#[test]
fn a_graph_that_cannot_run_is_refused_with_its_line_and_its_path() {
    let site = Site::embedded(Engine::Sqlite);
    let job = |name: &str, keys: &str| format!("[jobs.{name}]\nsql = 'SELECT 1'\n{keys}\n");
    let chain: String = (1..=100).map(|at| job(&format!("j{at}"), &format!("needs = 'j{}'", at - 1))).collect();
    for (jobs, said, line) in [
        (job("a", "needs = 'b'") + &job("b", "needs = 'a'"), "a needs b needs a", ":9"),
        (job("a", "") + &job("b", "needs = 'aa'"), "did you mean `a`", ":9"),
        (job("a", "") + &job("b", "") + &job("c", "needs = ['a', 'b']"), "two roots: c needs a, and c needs b", ":12"),
        (job("a", "") + &job("b", "needs = 'a'\nevery = '1h'"), "cannot have a trigger: b needs a", ":10"),
        (job("a", "") + "[jobs.b]\nneeds = 'a'", "nothing to do", ":8"),
        (job("j0", "") + &chain, "100 jobs deep", ""),
    ] {
        site.jobs(&jobs);
        site.stride("apply").exits(2).says(said).says(&format!("stride.toml{line}"));
        site.stride("check").exits(2).says(said).says("1 problem");
    }
}

#[test]
fn the_dashboard_draws_fifty_jobs_apart_each_linked_to_its_run() {
    let site = Site::embedded(Engine::Sqlite);
    let needs = |at: usize| if at < 10 { "top".into() } else { format!("j{}", at - 10) };
    let jobs: String = (0..49)
        .map(|at| {
            format!(
                "[jobs.j{at}]\nneeds = '{}'\nsql = 'SELECT 1 FROM {}'\n",
                needs(at),
                if at == 12 { "lacking" } else { "(SELECT 1)" }
            )
        })
        .collect();
    site.jobs(&format!("[jobs.top]\n{jobs}"));
    site.stride("run top").exits(1);
    let server = site.serve();
    let mut page = Browser::open(&format!("{}/#token={}", server.url(), site.token().unwrap()));
    page.go("run=1");
    page.sees("#flow-title", "failed");
    let drawn = page.evaluate(
        "const boxes = [...document.querySelectorAll('.graph rect')].map((box) => box.getBoundingClientRect());
        const meets = (a) => boxes.some((b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom);
        [boxes.length, boxes.filter(meets).length, ...['a', '.blocked', 'path'].map((kind) => document.querySelectorAll(`.graph ${kind}`).length)]",
    );
    assert_eq!(drawn, json!([50, 0, 47, 3, 49]));
    page.click(".graph .failed");
    page.sees("#run-title", "j12");
    assert_eq!(page.complaints, [] as [Value; 0]);
}
