//! A fleet in which a part is broken, a source is down, or a consumer's URL is wrong.

use crate::fleets::{ADD, job, parts, shops};
use crate::harness::{Database, Engine, Payments, Proxy, Site, get, sliced, wait_until};
use serde_json::json;

const NOWHERE: &str = "127.0.0.1:1";

fn server_of(db: &Database) -> String {
    format!("127.0.0.1:{}", url::Url::parse(&db.url).unwrap().port().unwrap())
}

#[test]
fn broken_parts_fail_alone_are_grouped_by_check_and_are_all_that_retry_does() {
    for engine in Engine::all() {
        let tables = ["t_0", "t_1", "t_2", "t_3", "t_4"];
        let (site, [db]) = shops(Site::embedded(Engine::Sqlite), [(engine, &tables)]);
        ["t_0", "t_2", "t_4"]
            .iter()
            .for_each(|table| _ = db.run(&format!("ALTER TABLE {table} ADD fee INT DEFAULT 1")));
        db.run("UPDATE t_4 SET fee = NULL WHERE id = 25; CREATE TABLE steps (n INT)");
        let keys = "sources = ['shop_0']\ntables = ['t_{0..4}']\nsql = 'UPDATE {table} SET n = n + fee WHERE {chunk}'";
        job(&site, &format!("{keys}\nafter = {{ sql = 'INSERT INTO steps VALUES (1)' }}"));
        site.stride("check").exits(2).says("2 of 5 tables (shop_0/t_1, shop_0/t_3)").says("fee").says("1 problem");
        let run = site.stride("run j --json").exits(1).json();
        assert_eq!(
            (&run["parts"], &run["rows"]),
            (&json!({ "total": 5, "done": 2, "failed": 3 }), &json!(80)),
            "{run}"
        );
        assert!(run["error"].as_str().unwrap().starts_with("3 of 5 parts failed; the first was shop_0/t_1"));
        assert_eq!(parts(&site, 1)[..3], ["shop_0/t_1 failed 0", "shop_0/t_3 failed 0", "shop_0/t_4 failed 20"]);
        assert_eq!(db.number("SELECT COUNT(*) FROM steps"), 0);

        ["t_1", "t_3"].iter().for_each(|table| _ = db.run(&format!("ALTER TABLE {table} ADD fee INT DEFAULT 1")));
        // What is retried is checked again, though its ranges are cut.
        job(&site, &keys.replace("fee", "fee, id = id + 1"));
        site.stride("retry 1 --yes").exits(1).says("3 of 5 parts failed").says("changes the key");
        job(&site, &format!("{keys}\nmax_skipped = 1\nafter = {{ sql = 'INSERT INTO steps VALUES (1)' }}"));
        site.stride("retry 1 --yes").exits(1).says("partial").says("skipped key 25 of shop_0/t_4");
        assert_eq!(parts(&site, 1)[4], "shop_0/t_4 partial 29");
        db.run("UPDATE t_4 SET fee = 1");
        assert_eq!(site.json("retry 1")["rows"], 150);
        tables.iter().for_each(|table| assert_eq!(db.tally(table), [(1, 30)]));
        assert_eq!(db.number("SELECT COUNT(*) FROM steps"), 1);
    }
}

#[test]
fn a_source_that_is_down_holds_only_its_own_parts_and_a_pause_waits_for_its_gate() {
    let (site, [up]) = shops(Site::shared_store(Engine::Postgres), [(Engine::MySql, &["t_0"])]);
    let flaky = Database::new(Engine::Postgres);
    flaky.counters("t_1", 30);
    let proxy = Proxy::before(&flaky.url);
    let site = site.with_source("flaky", &proxy.url, "");
    job(&site, &format!("sources = ['flaky', 'shop_0']\ntables = ['t_{{0..1}}']\n{ADD}"));
    let (producer, _consumer) = (site.producer(), site.consumer());
    let set_down = || {
        proxy.move_to(NOWHERE.into());
        proxy.cut_all();
    };

    set_down();
    site.stride("run j --detach").ok();
    site.run_when(1, |run| {
        run["rows"] == 30 && run["waiting_on"].as_str().is_some_and(|said| said.contains("\"flaky\""))
    });
    let mut holder = flaky.session();
    holder.run("BEGIN; SELECT * FROM t_1 WHERE id = 30 FOR UPDATE");
    proxy.move_to(server_of(&flaky));
    wait_until("its free rows are done", || flaky.number("SELECT SUM(n) FROM t_1") == 29);

    set_down();
    site.waits_on(1, "the source \"flaky\"");
    let mut pause = site.spawn("stride", "pause 1");
    let run = site.run_when(1, |run| run["state"] == "stopping" && run["waiting_on"].is_string());
    assert!(run["waiting_on"].as_str().unwrap().contains("flaky") && !pause.has_ended(), "{run}");
    proxy.move_to(server_of(&flaky));
    pause.wait().ok().says("paused; 59 rows");
    holder.run("COMMIT");
    site.stride("resume 1").ok();
    assert_eq!(site.ended(1)["state"], "succeeded");
    assert_eq!([up.tally("t_0"), flaky.tally("t_1")], [[(1, 30)]; 2]);
    let (_, metrics) = get(&format!("{}/metrics", producer.url())).unwrap();
    assert!(!metrics.contains("t_0"));
}

#[test]
fn a_consumer_whose_url_leads_to_a_sibling_commits_nothing_there() {
    for (engine, keys) in sliced([(Engine::Postgres, ADD), (Engine::MySql, &format!("{ADD}\nledger = false"))]) {
        let (site, dbs) = shops(Site::shared_store(Engine::Postgres), [(engine, &["t"]), (engine, &["t"])]);
        job(&site, &format!("sources = ['shop_*']\ntable = 't'\n{keys}"));
        let _nodes = (site.producer(), site.with_edit("stride-consumer", &dbs[1].url, &dbs[0].url).ready());
        site.stride("run j --detach").ok();
        site.waits_on(1, "a consumer that has the run's database");
        assert!(dbs[0].number("SELECT MAX(n) FROM t") <= 1 && dbs[1].tally("t") == [(0, 30)]);
        let _sound = site.consumer();
        assert_eq!(site.ended(1)["state"], "succeeded");
        assert_eq!(dbs.each_ref().map(|db| db.tally("t")), [[(1, 30)]; 2]);
    }
}

#[test]
fn a_condition_holds_only_the_source_where_it_is_met() {
    let (site, dbs) = shops(Site::embedded(Engine::Sqlite), [(Engine::Postgres, &["t"]), (Engine::MariaDb, &["t"])]);
    (0..).zip(&dbs).for_each(|(load, db)| _ = db.run(&format!("CREATE TABLE busy AS SELECT {load} AS n")));
    job(&site, &format!("sources = ['shop_*']\ntable = 't'\n{ADD}\npause_when = {{ sql = 'SELECT n FROM busy' }}"));
    let mut run = site.spawn("stride", "run j");
    site.waits_on(1, "the source \"shop_1\": `pause_when`");
    site.run_when(1, |run| run["parts"]["done"] == 1);
    assert_eq!(dbs.each_ref().map(|db| db.tally("t")), [[(1, 30)], [(0, 30)]]);
    dbs[1].run("UPDATE busy SET n = 0");
    run.wait().ok().says("60 rows");
}

#[test]
fn a_parts_unwritten_call_is_repeated_by_the_next_run_under_its_own_key() {
    let (site, [db]) = shops(Site::embedded(Engine::Sqlite), [(Engine::Postgres, &["t_0", "t_1"])]);
    db.run("UPDATE t_1 SET id = id + 30; ALTER TABLE t_1 ADD CONSTRAINT unpaid CHECK (n = 0 OR id < 60)");
    let payments = Payments::start(|_| true);
    let read = "read = 'SELECT id, n FROM {table} WHERE {chunk}'\nwrite = {}";
    job(
        &site,
        &format!("source = 'shop_0'\ntables = ['t_{{0..1}}']\nwhere = 'n = 0'\n{read}\nurl = '{}'", payments.url),
    );
    site.stride("run j").exits(1).says("1 of 2 parts failed");
    db.run("ALTER TABLE t_1 DROP CONSTRAINT unpaid");
    site.stride("run j --new").ok();
    let paid = payments.paid(None);
    assert!(paid.len() == 60 && paid.values().all(|times| *times == 1), "{paid:?}");
    assert_eq!(db.tally("t_1"), [(1, 30)]);
}

#[test]
#[ignore = "long"]
fn connections_are_bounded_by_the_work_and_not_by_the_sources() {
    let mut site = Site::embedded(Engine::Postgres).with("[consumer]\nthreads = 2");
    for number in 0..60 {
        site.db.run(&format!("CREATE SCHEMA s{number}; CREATE TABLE s{number}.t AS SELECT 1 AS id, 0 AS n; ALTER TABLE s{number}.t ADD PRIMARY KEY (id)"));
        let url = format!("{}?options=-csearch_path%3Ds{number}", site.db.url);
        site = site.with_source(&format!("shop_{number}"), &url, "");
    }
    job(&site, &format!("sources = ['shop_*']\ntable = 't'\n{ADD}"));
    let (mut run, mut watcher, mut most) = (site.spawn("stride", "run j"), site.db.session(), 0);
    wait_until("the run ends", || {
        most = most.max(watcher.run("SELECT 1 FROM pg_stat_activity WHERE datname = current_database()").len());
        run.has_ended()
    });
    run.wait().ok().says("60 of 60 parts done");
    assert!(most <= 30, "{most} connections");
}
