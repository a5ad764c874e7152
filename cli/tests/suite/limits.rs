//! The limits, as the database sees them: across the cluster, and changed during a run.

use crate::cluster::balanced;
use crate::harness::{Database, Engine, Services, Session, Site, wait_until};
use rustix::process::{Pid, Signal, kill_process};

/// Makes `t`, and the table in which `recorded` jobs note each of their transactions.
fn tables(site: &Site, rows: i64) {
    site.db.counters("t", rows);
    site.db.run("CREATE TABLE pieces (job TEXT, began TIMESTAMPTZ, ended TIMESTAMPTZ, size BIGINT, first BIGINT)");
}

/// A job whose every transaction sleeps for `seconds`, which may be an aggregate of its rows.
fn recorded(name: &str, seconds: &str, keys: &str) -> String {
    let note = format!(
        "INSERT INTO pieces SELECT '{name}', now(), clock_timestamp(), size, first \
         FROM (SELECT COUNT(*) AS size, MIN(id) AS first, pg_sleep({seconds}) FROM t WHERE {{chunk}}) AS slept"
    );
    format!(
        "[jobs.{name}]\ntable = 't'\nsql = ['SELECT 1 WHERE EXISTS (SELECT FROM t WHERE {{chunk}})', {note:?}]\n{keys}\n"
    )
}

/// The most transactions that were open at once, among those that meet the condition.
fn peak(site: &Site, condition: &str) -> i64 {
    site.db.number(&format!(
        "WITH p AS (SELECT * FROM pieces WHERE {condition})
         SELECT MAX(open) FROM (SELECT SUM(step) OVER (ORDER BY at, step) AS open
           FROM (SELECT began AS at, 1 AS step FROM p UNION ALL SELECT ended, -1 FROM p) AS steps) AS sums"
    ))
}

/// A condition that the pieces which begin from now on meet.
fn from_now(site: &Site) -> String {
    format!("began > '{}'", site.db.run("SELECT now()")[0][0])
}

fn wait_for_pieces(site: &Site, condition: &str, count: i64) {
    wait_until(condition, || site.db.number(&format!("SELECT COUNT(*) FROM pieces WHERE {condition}")) >= count);
}

fn apply(site: &Site, jobs: &str) {
    site.jobs(jobs);
    site.stride("apply").ok();
}

#[track_caller]
fn waits_on(site: &Site, run: i64, what: &str) {
    site.run_when(run, |run| run["waiting_on"].as_str().is_some_and(|on| on.contains(what)));
}

/// Waits until the ranges that were dealt under earlier limits have come back.
fn dealt_anew(site: &Site) {
    let slots = format!("SELECT SUM(slots) FROM {} WHERE state IN ('sent', 'running')", store_table(site, "ranges"));
    wait_until("the old slots are given up", || site.db.number(&slots) <= 2);
}

fn store_table(site: &Site, name: &str) -> String {
    site.db.run(&format!("SELECT tablename FROM pg_tables WHERE tablename LIKE '%\\_{name}'")).remove(0).remove(0)
}

const SMALL: &str = "range_size = 40\nchunk_size = 10";

#[test]
fn a_jobs_max_chunks_holds_across_consumers_and_can_be_lowered_and_lifted() {
    let site = Site::cluster(Engine::Postgres).with("[consumer]\nthreads = 4");
    tables(&site, 20_000);
    let job = |limit: &str| recorded("a", "0.2", &format!("{SMALL}\n{limit}"));
    site.jobs(&job("max_chunks = 6"));
    let _nodes = (site.producer(), site.consumer(), site.consumer(), site.consumer());
    balanced(&site, 3);
    site.stride("run a --detach").ok();
    wait_for_pieces(&site, "TRUE", 40);
    wait_until("two consumers work at once", || peak(&site, "TRUE") > 4);
    apply(&site, &job("max_chunks = 2"));
    dealt_anew(&site);
    let lowered = from_now(&site);
    wait_for_pieces(&site, &lowered, 16);
    assert!(peak(&site, "TRUE") <= 6);
    assert!(peak(&site, &lowered) <= 2);
    apply(&site, &job(""));
    wait_until("more chunks run at once", || peak(&site, "TRUE") > 6);
}

#[test]
fn a_limit_that_is_lowered_before_any_consumer_starts_holds_from_the_first_chunk() {
    let site = Site::cluster(Engine::Postgres);
    tables(&site, 200);
    site.jobs(&recorded("a", "0.1", SMALL));
    let producer = site.producer();
    site.stride("run a --detach").ok();
    wait_until("ranges are published", || producer.metric("stride_ranges_published_total") >= 4.0);
    apply(&site, &recorded("a", "0.1", &format!("{SMALL}\nmax_chunks = 2")));
    let _consumer = site.consumer();
    assert_eq!(site.ended(1)["rows"], 200);
    assert!(peak(&site, "TRUE") <= 2);
}

#[test]
#[ignore = "long"]
fn a_sources_max_chunks_is_shared_by_its_jobs_and_a_small_one_gets_its_turn() {
    let site = Site::cluster(Engine::Postgres);
    tables(&site, 20_000);
    let jobs = recorded("big", "0.3", SMALL)
        + &recorded("small", "0.2", &format!("{SMALL}\nwhere = 'id <= 120'"))
        + &recorded("urgent", "60", &format!("{SMALL}\npriority = 1"));
    site.jobs(&format!("max_chunks = 4\n{jobs}"));
    let _nodes = (site.producer(), site.consumer(), site.consumer());
    balanced(&site, 2);
    site.stride("run big --detach").ok();
    wait_for_pieces(&site, "TRUE", 20);
    assert_eq!(site.json("run small")["rows"], 120);
    apply(&site, &format!("max_chunks = 2\n{jobs}"));
    dealt_anew(&site);
    let lowered = from_now(&site);
    assert_eq!(site.json("run small")["rows"], 120);
    assert!(peak(&site, "TRUE") <= 4);
    assert!(peak(&site, &lowered) <= 2);
    site.stride("run urgent --detach").ok();
    waits_on(&site, 1, "`max_chunks` = 2 of the source \"main\"");
}

#[test]
#[ignore = "long"]
fn a_small_job_overtakes_a_big_one_and_each_stays_in_its_pool() {
    let site = Site::cluster(Engine::Postgres).with("[consumer]\nthreads = 2");
    tables(&site, 20_000);
    let few = format!("{SMALL}\nwhere = 'id <= 80'");
    let apart = recorded("apart", "0", &format!("{few}\npool = 'night'"));
    site.jobs(&(recorded("big", "0.3", SMALL) + &recorded("small", "0", &few) + &apart));
    let (_producer, day) = (site.producer(), site.consumer());
    site.stride("run big --detach").ok();
    wait_for_pieces(&site, "TRUE", 2);
    assert_eq!(site.json("run small")["rows"], 80);
    site.stride("run apart --detach").ok();
    waits_on(&site, 3, "pool \"night\"");
    site.write("night.toml", &site.head.replace("threads = 2", "pool = 'night'"));
    let night = site.spawn("stride-consumer", "--config night.toml --listen 127.0.0.1:0");
    assert_eq!(site.ended(3)["rows"], 80);
    assert_eq!(site.json("status 1")["state"], "running");
    for (run, consumer) in [(1, &day), (3, &night)] {
        let claims = site.list(&format!("events {run}")).into_iter().filter(|event| event["event"] == "claimed");
        assert!(claims.map(|claim| consumer.is(&claim["node"])).reduce(|all, this| all && this).unwrap());
    }
}

#[test]
#[ignore = "long"]
fn three_consumers_stay_within_the_rate_also_while_one_dies() {
    let site = Site::cluster(Engine::Postgres);
    tables(&site, 18_000);
    site.jobs(&recorded("a", "0", "max_rows_per_second = 1000\nrange_size = 1000"));
    let (_nodes, doomed) = ((site.producer(), site.consumer(), site.consumer()), site.consumer());
    balanced(&site, 3);
    site.stride("run a --detach").ok();
    wait_until("the consumer has done rows", || doomed.metric("stride_rows_total") >= 500.0);
    drop(doomed);
    assert_eq!(site.ended(1)["rows"], 18_000);
    let most = site.db.number(
        "SELECT MAX(rows) FROM (SELECT SUM(size) OVER (ORDER BY began RANGE '10 s' PRECEDING) AS rows FROM pieces) AS w",
    );
    println!("the busiest 10 s had {most} rows");
    assert!(most <= 11_000, "{most} rows in 10 s");
    assert_eq!(site.db.number("SELECT SUM(size) FROM pieces"), 18_000);
}

#[test]
fn a_rate_set_during_a_run_cuts_its_big_chunks_and_can_be_lifted() {
    let site = Site::embedded(Engine::Postgres);
    tables(&site, 30_000);
    let job = |limit: &str| recorded("a", "COUNT(*) / 1000.0", &format!("chunk_size = 1000\n{limit}"));
    site.jobs(&job("max_chunks = 1"));
    let mut run = site.spawn("stride", "run a --json");
    wait_for_pieces(&site, "size = 1000", 1);
    apply(&site, &job("max_rows_per_second = 100"));
    wait_for_pieces(&site, "size = 10", 1);
    let limited = from_now(&site);
    wait_for_pieces(&site, &limited, 10);
    assert_eq!(site.db.number(&format!("SELECT MAX(size) FROM pieces WHERE {limited}")), 10);
    apply(&site, &job(""));
    assert_eq!(run.wait().ok().json()["rows"], 30_000);
    assert_eq!(site.db.number("SELECT SUM(size) FROM pieces"), 30_000);
}

#[test]
#[ignore = "long"]
fn pieces_shrink_to_the_target_duration_when_rows_turn_slow() {
    let site = Site::embedded(Engine::Postgres);
    tables(&site, 4_800);
    let keys = "chunk_size = 400\nmax_chunks = 1\ntarget_duration = '500ms'";
    site.jobs(&recorded("a", "COUNT(*) FILTER (WHERE id > 4000) * 0.005", keys));
    assert_eq!(site.json("run a")["rows"], 4_800);
    assert!(site.db.number("SELECT MAX(size) FROM pieces WHERE first > 4001") <= 100);
    assert_eq!(site.db.number("SELECT SUM(size) FROM pieces"), 4_800);
}

const ROWS: i64 = 20_000;

/// The job `count`, which goes on for longer than any test unless `slow` is off.
fn count(slow: bool, keys: &str) -> String {
    let rate = if slow { "max_rows_per_second = 100" } else { "" };
    format!(
        "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {{chunk}}'\nchunk_size = 2000\n{rate}\n{keys}"
    )
}

fn done(site: &Site) -> i64 {
    site.db.number("SELECT SUM(n) FROM t")
}

fn goes_on(site: &Site) {
    let before = done(site);
    wait_until("the run goes on", || done(site) > before);
}

/// Waits until run 1 holds for this reason, with no piece under way, and tells how many rows are done.
#[track_caller]
fn holds(site: &Site, reason: &str) -> i64 {
    waits_on(site, 1, reason);
    wait_until("the ranges are handed back", || site.list("nodes").iter().all(|node| node["ranges"] == 0));
    done(site)
}

fn ends_with(site: &Site, jobs: &str) {
    apply(site, jobs);
    assert_eq!(site.ended(1)["state"], "succeeded");
    assert_eq!(site.db.tally("t"), [(1, ROWS)]);
}

#[test]
#[ignore = "long"]
fn a_run_works_only_inside_its_window_in_the_jobs_zone() {
    let site = Site::cluster(Engine::Postgres);
    site.db.counters("t", ROWS);
    let clock = |hours: i64| (chrono::Utc::now() + chrono::TimeDelta::hours(8 + hours)).format("%H:%M");
    let window = |from, to| format!("timezone = 'Asia/Shanghai'\nwindow = '{}-{}'", clock(from), clock(to));
    site.jobs(&count(true, &window(1, -1)));
    let _nodes = (site.producer(), site.consumer());
    site.stride("run count --detach").ok();
    assert_eq!(holds(&site, "its window"), 0);
    apply(&site, &count(true, &window(-1, 1)));
    goes_on(&site);
    apply(&site, &count(true, &window(2, 3)));
    let rows = holds(&site, "Asia/Shanghai");
    apply(&site, &count(false, &window(4, 5)));
    assert_eq!(holds(&site, "its window"), rows);
    ends_with(&site, &count(false, ""));
}

#[test]
fn a_run_holds_while_its_query_is_high_null_slow_or_broken() {
    for site in Engine::all().map(Site::embedded) {
        site.db.counters("t", ROWS);
        site.db.run("CREATE TABLE gauge (level DECIMAL(5, 1), delay INT); INSERT INTO gauge VALUES (NULL, 0)");
        let sql = match site.db.engine {
            Engine::Postgres => "SELECT level FROM gauge, pg_sleep(delay)",
            Engine::MySql | Engine::MariaDb => "SELECT level + SLEEP(delay) FROM gauge",
            Engine::Sqlite => {
                "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r, gauge WHERE i < delay * 1e9) \
                 SELECT level FROM gauge WHERE (SELECT MAX(i) FROM r)"
            }
        };
        let job = |slow, sql: &str| count(slow, &format!("pause_when = {{ sql = '{sql}', above = 5 }}"));
        site.jobs(&job(true, sql));
        let _run = site.spawn("stride", "run count");
        assert_eq!(holds(&site, "NULL"), 0);
        site.db.run("UPDATE gauge SET level = 5");
        goes_on(&site);
        site.db.run("UPDATE gauge SET level = 5.5");
        let rows = holds(&site, "gives 5.5, above 5");
        site.db.run("UPDATE gauge SET level = 0, delay = 60");
        assert_eq!(holds(&site, "timeout"), rows);
        apply(&site, &job(false, "SELECT level FROM nowhere"));
        assert_eq!(holds(&site, "nowhere"), rows);
        ends_with(&site, &job(false, "SELECT level FROM gauge"));
    }
}

fn site_on(services: &Services, engine: Engine) -> Site {
    let (mut site, db) = (Site::embedded(Engine::Sqlite), Database::on(services, engine));
    site.head = site.head.replace(&site.db.url, &db.url);
    site.db = db;
    site.db.counters("t", ROWS);
    site
}

/// A process that is stopped until this is dropped.
struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).ok();
    }
}

#[test]
fn a_run_holds_while_postgresqls_replica_is_behind_frozen_or_gone() {
    let services = Services::private(2, "postgres postgres-replica");
    let site = site_on(&services, Engine::Postgres);
    let url = services.url(Engine::Postgres, "stride").replace(&services.address(0), &services.address(7));
    let mut replica = Session::open(&url).unwrap();
    site.jobs(&count(true, "max_replica_lag = '1s'"));
    let _run = site.spawn("stride", "run count");
    goes_on(&site);
    replica.run("SELECT pg_wal_replay_pause()");
    holds(&site, "above `max_replica_lag` = 1s");
    let server = site.serve();
    crate::browser::Browser::open(&crate::dashboard::link(&site, &server)).sees("#open", "max_replica_lag");
    replica.run("SELECT pg_wal_replay_resume()");
    goes_on(&site);
    let receiver = replica.run("SELECT pid FROM pg_stat_wal_receiver")[0][0].parse().unwrap();
    let frozen = Frozen(Pid::from_raw(receiver).unwrap());
    kill_process(frozen.0, Signal::STOP).unwrap();
    holds(&site, "above `max_replica_lag` = 1s");
    drop(frozen);
    goes_on(&site);
    services.command("stop postgres-replica");
    holds(&site, "no replica is connected");
    ends_with(&site, &count(false, ""));
}

#[test]
#[ignore = "long"]
fn a_run_holds_while_mysqls_replica_is_unlisted_stopped_or_behind() {
    let services = Services::private(7, "mysql mysql-replica");
    let mut site = site_on(&services, Engine::MySql);
    let url = services.url(Engine::MySql, "stride").replace(&services.address(5), &services.address(8));
    site.jobs(&count(true, "max_replica_lag = '2s'"));
    site.stride("check").exits(2).says("`replicas`");
    site.head += &format!("replicas = ['{url}']\n");
    site.jobs(&count(true, "max_replica_lag = '2s'"));
    let (mut replica, _run) = (Session::open(&url).unwrap(), site.spawn("stride", "run count"));
    goes_on(&site);
    replica.run("STOP REPLICA SQL_THREAD");
    holds(&site, "is not replicating");
    assert!(!site.stride("status 1").has("stride-local"));
    replica.run("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 3600; START REPLICA");
    holds(&site, "above `max_replica_lag` = 2s");
    replica.run("STOP REPLICA SQL_THREAD; CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0; START REPLICA");
    goes_on(&site);
    ends_with(&site, &count(false, "max_replica_lag = '2s'"));
}
