//! One job over many tables and databases: what is found, what is done, and what is refused.

use crate::harness::{Database, Engine, Site, mock};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

pub const ADD: &str = "sql = 'UPDATE {table} SET n = n + 1 WHERE {chunk}'";

/// A site with the sources `shop_0`, `shop_1`, …, each of which has these tables, of 30 rows.
pub fn shops<const N: usize>(site: Site, shops: [(Engine, &[&str]); N]) -> (Site, [Database; N]) {
    let databases = shops.map(|(engine, tables)| {
        let db = Database::new(engine);
        tables.iter().for_each(|table| db.counters(table, 30));
        db
    });
    let add = |site: Site, (number, db): (usize, &Database)| site.with_source(&format!("shop_{number}"), &db.url, "");
    (databases.iter().enumerate().fold(site, add), databases)
}

pub fn job(site: &Site, keys: &str) {
    let chunks = if keys.contains("chunk_size") { "" } else { "range_size = 20\nchunk_size = 10" };
    site.jobs(&format!("[jobs.j]\nretries = 0\n{chunks}\n{keys}"));
}

/// Each part as `source/table state rows`.
pub fn parts(site: &Site, run: i64) -> Vec<String> {
    let shown = |part: &Value| format!("{}/{} {} {}", part["source"], part["table"], part["state"], part["rows"]);
    site.list(&format!("status {run} --parts")).iter().map(|part| shown(part).replace('"', "")).collect()
}

#[track_caller]
fn refuses(site: &Site, keys: &str, cause: &str) {
    job(site, keys);
    site.stride("check").exits(2).says(cause);
    site.stride("run j").exits(2).says(cause);
}

#[test]
fn both_layouts_are_one_run_over_every_engine_with_its_steps_once() {
    let (site, dbs) = shops(
        Site::embedded(Engine::Sqlite),
        [
            (Engine::Postgres, &["t_08", "t_09"]),
            (Engine::MySql, &["t_09", "t_10"]),
            (Engine::MariaDb, &["t_11"]),
            (Engine::Sqlite, &["t_08"]),
        ],
    );
    dbs[0].run("CREATE TABLE steps (name TEXT, total INT)");
    dbs[2].run("DELETE FROM t_11");
    dbs[3].run(
        "DROP TABLE t_08; CREATE TABLE t_08 (code TEXT PRIMARY KEY, n INT); INSERT INTO t_08 VALUES ('a', 0), ('b', 0)",
    );
    let step = |name| format!("{name} = {{ sql = \"INSERT INTO steps SELECT '{name}', SUM(n) FROM t_09\" }}\n");
    job(&site, &format!("sources = ['shop_*']\ntables = ['t_{{08..11}}']\n{ADD}\n{}{}", step("before"), step("after")));
    site.stride("check").ok().says("ready: 6 tables on 4 sources");
    site.stride("plan j").ok().says("j: 6 parts, 9 ranges, 13 chunks").says("shop_3  t_08   code");
    site.stride("run j --dry-run").ok().says("one chunk of shop_0/t_08: 10 rows");
    let run = site.json("run j");
    assert_eq!((&run["rows"], &run["parts"]), (&json!(122), &json!({ "total": 6, "done": 6, "failed": 0 })));
    for (db, table) in [(0, "t_08"), (0, "t_09"), (1, "t_09"), (1, "t_10")] {
        assert_eq!(dbs[db].tally(table), [(1, 30)]);
    }
    assert_eq!(dbs[0].run("SELECT * FROM steps ORDER BY total").concat(), ["before", "0", "after", "30"]);
    assert_eq!(parts(&site, 1)[3..], ["shop_1/t_10 done 30", "shop_2/t_11 done 0", "shop_3/t_08 done 2"]);
    assert_eq!(
        run["sources"][1],
        json!({ "source": "shop_1", "parts": { "total": 2, "done": 2, "failed": 0 }, "rows": 60, "waiting_on": null, "error": null })
    );
}

#[test]
fn names_from_a_query_are_data_and_are_taken_exactly() {
    for engine in Engine::all() {
        let (site, quote) = (Site::embedded(engine), if engine.is_mysql() { "`" } else { "\"" });
        let names = ["x\"; DROP TABLE t", "a`b'c", "{chunk} :id ? {n}", "d.e--", "订单", "Upper"];
        let quoted = names.map(|name| format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2))));
        quoted.iter().map(String::as_str).chain(["t"]).for_each(|table| site.db.counters(table, 30));
        let rows = names.map(|name| format!("('{}')", name.replace('\'', "''"))).join(", ");
        site.db
            .run(&format!("CREATE TABLE names (name VARCHAR(60)); INSERT INTO names VALUES {rows}, ('T'), ('gone')"));
        site.db.run("CREATE TABLE seen (name VARCHAR(60))");
        let note = "INSERT INTO seen SELECT :part.table FROM {table} WHERE {chunk} AND id = 1";
        job(
            &site,
            &format!(
                "tables = {{ sql = 'SELECT name FROM names' }}\nsql = ['UPDATE {{table}} SET n = n + 1 WHERE {{chunk}}', '{note}']"
            ),
        );
        let run = site.stride("run j --json").exits(1).json();
        assert_eq!(run["parts"], json!({ "total": 8, "done": 6, "failed": 2 }), "{engine:?}: {run}");
        quoted.iter().for_each(|table| assert_eq!(site.db.tally(table), [(1, 30)]));
        assert_eq!(site.db.tally("t"), [(0, 30)]);
        let seen = site.db.run("SELECT name FROM seen").concat();
        assert!(seen.len() == 6 && names.iter().all(|name| seen.contains(&name.to_string())), "{seen:?}");
    }
}

#[test]
fn each_tenants_schema_is_done_with_the_tables_beside_it_and_no_namesake() {
    let site = Site::embedded(Engine::Postgres);
    for schema in ["public", "s0", "s1"] {
        site.db.run(&format!("CREATE SCHEMA IF NOT EXISTS {schema}"));
        ["t_1", "items_1"].iter().for_each(|table| site.db.counters(&format!("{schema}.{table}"), 30));
    }
    let tables = "tables = ['s{0..1}.t_{1..1}']";
    refuses(&site, &format!("{tables}\nsql = 'UPDATE t_1 SET n = n + 1 WHERE {{chunk}}'"), "names one fixed table");
    refuses(
        &site,
        &format!(
            "{tables}\nsql = 'UPDATE items_1 SET n = n + 1 WHERE {{bounds:id}} AND EXISTS (SELECT 1 FROM {{table}})'"
        ),
        "once for each part",
    );
    refuses(&site, &format!("{tables}\nsql = 'UPDATE t_{{n}} SET n = n + 1 WHERE {{chunk}}'"), "not the part's table");
    refuses(&site, "tables = ['s0.t_1']\nsql = 'UPDATE t_1 SET n = n + 1 WHERE {chunk}'", "not the part's table");
    refuses(
        &site,
        &format!("{tables}\nsql = 'UPDATE items_{{n}} SET n = n + 1 WHERE {{bounds:id}}'"),
        "once for each part",
    );
    job(
        &site,
        &format!(
            "{tables}\nsql = 'UPDATE {{schema}}.items_{{n}} SET n = n + 1 WHERE id IN (SELECT id FROM {{table}} WHERE {{chunk}})'"
        ),
    );
    assert_eq!(site.json("run j")["rows"], 60);
    let tallies = ["public", "s0", "s1"].map(|schema| site.db.tally(&format!("{schema}.items_1")));
    assert_eq!(tallies, [[(0, 30)], [(1, 30)], [(1, 30)]]);
    assert_eq!(parts(&site, 1), ["main/s0.t_1 done 30", "main/s1.t_1 done 30"]);
}

#[test]
fn what_finds_nothing_or_one_table_twice_is_refused_before_any_work() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let twin = site.db.url.replace("127.0.0.1", "localhost").replace("/data.db", "/./data.db");
        let site = site.with_source("twin", &twin, "");
        ["t_0", "t_1"].iter().for_each(|table| site.db.counters(table, 30));
        site.db.run("CREATE VIEW v AS SELECT * FROM t_0");
        for (keys, cause) in [
            ("sources = ['main', 'twin']\ntables = ['t_0']", "main/t_0 and twin/t_0 are one table"),
            ("sources = ['shop_*']\ntables = ['t_0']", "matches no source"),
            ("source = 'main'\ntables = ['t_{0..3}']", "no source has t_2, t_3"),
            ("source = 'main'\ntables = ['t_{0..1}', 'T_1']", "its rows would be done twice"),
            ("source = 'main'\ntables = ['t_0', 'v']", "the rows of main/v are those of main/t_0"),
            ("source = 'main'\ntables = { sql = 'SELECT id FROM t_0 WHERE id < 0' }", "finds no table"),
            ("source = 'main'\ntables = { sql = 'SELECT NULL' }", "names no table"),
            ("source = 'main'\ntables = ['t_{0..200000}']", "at most 200000 parts"),
        ] {
            refuses(&site, &format!("{keys}\n{ADD}"), cause);
        }
        let copy = "source = 'main'\ntables = ['t_{0..1}']\nread = 'SELECT id + 50 AS id FROM {table} WHERE {chunk}'";
        refuses(&site, &format!("{copy}\nwrite = {{ table = 't_1', mode = 'insert' }}"), "other parts write to it");
        let through_view = format!("{copy}\nwrite = {{ table = 'v', mode = 'insert' }}");
        refuses(&site, &through_view, "main/t_0 is one of the job's parts");
        site.db.counters("items", 30);
        let bounded = "sql = 'UPDATE items SET n = n + 1 WHERE {bounds:items.id}'\nshares_key_with = ['items.id']";
        refuses(&site, &format!("source = 'main'\ntables = ['t_{{0..1}}']\n{bounded}"), "once for each part");
        // A trigger's run has no command to look first.
        job(&site, &format!("every = '1h'\nsources = ['main', 'twin']\ntables = ['t_0']\n{ADD}"));
        let _server = site.serve();
        assert!(site.ended(1)["error"].as_str().unwrap().contains("are one table"));
        assert_eq!(site.db.tally("t_0"), [(0, 30)]);
    }
}

#[test]
fn two_databases_of_one_server_may_not_reach_each_others_rows() {
    let (site, dbs) = shops(Site::embedded(Engine::Sqlite), [(Engine::MySql, &["t"]), (Engine::MySql, &[])]);
    dbs[1].run(&format!("CREATE VIEW t AS SELECT * FROM {}.t", dbs[0].name));
    refuses(
        &site,
        &format!("sources = ['shop_*']\ntables = ['t']\n{ADD}"),
        "the rows of shop_1/t are those of shop_0/t",
    );
}

#[test]
fn a_partition_is_refused_beside_its_parent_and_a_table_that_may_be_hidden_is_not_passed_over() {
    let site = Site::embedded(Engine::Postgres);
    site.db.run(
        "CREATE TABLE p (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id);
         CREATE TABLE q PARTITION OF p DEFAULT PARTITION BY RANGE (id); CREATE TABLE r PARTITION OF q DEFAULT",
    );
    refuses(&site, &format!("tables = ['r', 'p']\n{ADD}"), "the rows of main/r are those of main/p");
    for engine in Engine::mysqls() {
        let (site, [shop]) = shops(Site::embedded(engine), [(engine, &["t_0", "t_1"])]);
        let name = &shop.name;
        shop.run(&format!("CREATE USER {name} IDENTIFIED BY 'stride-local'; GRANT ALL ON {name}.t_0 TO {name}"));
        site.db.counters("t_1", 30);
        let site = site.with_source("narrow", &shop.url.replacen("stride:", &format!("{name}:"), 1), "");
        job(&site, &format!("sources = ['main', 'narrow']\ntables = ['t_{{0..1}}']\n{ADD}"));
        site.stride("run j").exits(2).says("may not see whether there is a table");
        shop.run(&format!("DROP USER {name}"));
    }
}

#[test]
fn rows_are_written_to_each_parts_own_table_or_from_all_into_one_and_code_is_told_its_part() {
    let (site, dbs) =
        shops(Site::embedded(Engine::Postgres), [(Engine::MySql, &["t_0", "t_1"]), (Engine::Postgres, &["t_0"])]);
    let fleet = "sources = ['shop_*']\ntables = ['t_{0..1}']";
    let told = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
    let kept = told.clone();
    let echo = move |axum::Json(body): axum::Json<Value>| async move {
        let context = body.get("context").unwrap_or(&body);
        kept.lock().unwrap().insert(format!("{}/{}", context["source"], context["table"]).replace('"', ""));
        axum::Json(json!({ "rows": body["rows"] }))
    };
    let url = mock(axum::Router::new().fallback(echo));
    let read = "read = 'SELECT id, n + 1 AS n FROM {table} WHERE {chunk}'\nwrite = {}";
    for (round, more) in
        (1..).zip(["", &format!("url = '{url}'"), "command = ['cat']\nfeed = 'push'", "shards = 2\nlock_rows = true"])
    {
        job(&site, &format!("{fleet}\n{read}\n{more}"));
        assert_eq!(site.json("run j")["written"], 90, "{more}");
        assert_eq!([dbs[0].tally("t_0"), dbs[0].tally("t_1"), dbs[1].tally("t_0")], [[(round, 30)]; 3]);
    }
    assert_eq!(Vec::from_iter(told.lock().unwrap().iter()), ["shop_0/t_0", "shop_0/t_1", "shop_1/t_0"]);

    site.db.run("CREATE TABLE everything (shop TEXT, name TEXT, id INT)");
    let read = "read = 'SELECT :part.source AS shop, :part.table AS name, id FROM {table} WHERE {chunk}'";
    job(&site, &format!("{fleet}\n{read}\nwrite = {{ source = 'main', table = 'everything', mode = 'insert' }}"));
    site.stride("run j").ok();
    let counts =
        site.db.run("SELECT shop, name, COUNT(DISTINCT id), COUNT(*) FROM everything GROUP BY 1, 2 ORDER BY 1, 2");
    assert_eq!(counts.concat().join(" "), "shop_0 t_0 30 30 shop_0 t_1 30 30 shop_1 t_0 30 30");
}

#[test]
fn part_key_limit_and_amend_narrow_a_fleets_run() {
    let (site, dbs) =
        shops(Site::embedded(Engine::Sqlite), [(Engine::Postgres, &["t_0", "t_1"]), (Engine::Sqlite, &["t_0", "t_1"])]);
    let site = site.with_source("shop_down", "postgres://stride@127.0.0.1:1/none", "");
    let fleet =
        |sources: &str, sql: &str| job(&site, &format!("sources = [{sources}]\ntables = ['t_{{0..1}}']\n{sql}"));
    let total =
        || dbs.iter().map(|db| db.number("SELECT (SELECT SUM(n) FROM t_0) + (SELECT SUM(n) FROM t_1)")).sum::<i64>();
    fleet("'shop_*'", ADD);
    site.stride("run j --part shop_0/t_9").exits(2).says("none of the job's parts");
    site.stride("run j --part t_0").exits(2).says("SOURCE/TABLE");
    site.stride("run j --part shop_0/t_1 --part shop_1/*").ok();
    assert_eq!(parts(&site, 1), ["shop_0/t_1 done 30", "shop_1/t_0 done 30", "shop_1/t_1 done 30"]);
    fleet("'shop_0', 'shop_1'", ADD);
    assert_eq!(site.json("run j --key 7")["rows"], 4);
    for chunks in [2, 4] {
        let run = site.json("run j --limit 2");
        assert_eq!((&run["state"], &run["rows"], total()), (&json!("paused"), &json!(10 * chunks), 94 + 10 * chunks));
    }
    site.stride("run j --part shop_0/t_1").exits(2).says("another --part");
    fleet("'shop_0'", ADD);
    site.stride("run j --amend").exits(2).says("cannot change how the run's rows are cut");
    fleet("'shop_0', 'shop_1'", &ADD.replace("n + 1", "n + 100"));
    assert_eq!((site.json("run j --amend")["rows"].as_i64(), total()), (Some(120), 134 + 8_000));
    fleet("'shop_0'", &format!("where = 'id >= :run.since AND id < :run.scheduled_at'\n{ADD}"));
    site.stride("check").exits(2).says(":run.since does not go with");
}
