//! Plans: awkward tables, data shared between tables, a change of leader, and what is refused.

use crate::harness::{Engine, Site};
use serde_json::{Value, json};

/// Makes the table `t`, whose `id` has the type and the values given, and the job `count`.
fn table(site: &Site, kind: &str, values: &str, keys: &str) {
    site.db.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id {kind}, n INT NOT NULL DEFAULT 0)"));
    site.db.run(&format!("INSERT INTO t (id) {values}"));
    site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {{chunk}}'\n{keys}"));
}

#[track_caller]
fn does_each_row_once(site: &Site, rows: i64) -> Value {
    let run = site.json("run count");
    assert_eq!((&run["rows"], site.db.tally("t")), (&json!(rows), vec![(1, rows)]), "{:?}", site.db.engine);
    run
}

#[test]
fn snowflake_ids_are_cut_by_rows_into_a_handful_of_ranges() {
    for site in Engine::all().map(Site::embedded) {
        let ids = format!("SELECT 1200000000000000000 + i * 14000000000000 FROM {}", site.db.engine.series(50_000));
        table(&site, "BIGINT PRIMARY KEY", &ids, "range_size = 20000");
        site.stride("plan count").ok().says("3 ranges, 5 chunks").says("split: rows of id").says("less than a tenth");
        assert_eq!(does_each_row_once(&site, 50_000)["ranges"]["total"], 3);
    }
}

#[test]
fn the_least_and_greatest_ids_do_not_overflow_in_any_split() {
    let ids = "VALUES (-9223372036854775808), (-1), (0), (9223372036854775806), (9223372036854775807)";
    for site in Engine::all().map(Site::embedded) {
        for keys in ["", "split = 'ids'", "split = 'rows'\nchunk_size = 1", "shards = 3"] {
            table(&site, "BIGINT PRIMARY KEY", ids, keys);
            does_each_row_once(&site, 5);
        }
    }
}

#[test]
fn the_id_past_a_full_range_is_done_and_so_is_a_lone_row() {
    for site in Engine::all().map(Site::embedded) {
        site.counting(100_001, "");
        let first = json!({ "start": "1", "start_inclusive": true, "end": "100000" });
        let second = json!({ "start": "100000", "start_inclusive": false, "end": "100001" });
        assert_eq!(site.list("plan count"), [first, second]);
        site.stride("plan count").ok().says("2 ranges, 11 chunks").says("split: ids of id").says("rows: about");
        assert!(!site.path().join(".stride").exists(), "a plan changes nothing");
        does_each_row_once(&site, 100_001);
        table(&site, "BIGINT PRIMARY KEY", "VALUES (7)", "");
        does_each_row_once(&site, 1);
    }
}

#[test]
fn an_empty_table_succeeds_and_after_still_runs() {
    for site in Engine::all().map(Site::embedded) {
        table(&site, "BIGINT PRIMARY KEY", "VALUES (1)", "after = { sql = 'INSERT INTO t VALUES (1, 9)' }");
        site.db.run("DELETE FROM t");
        assert_eq!(site.json("plan count"), json!([]));
        let run = site.json("run count");
        assert_eq!((&run["state"], &run["rows"], site.db.tally("t")), (&json!("succeeded"), &json!(0), vec![(9, 1)]));
    }
}

#[test]
fn rows_with_a_null_key_are_done_once_even_when_there_are_no_others() {
    for site in Engine::all().map(Site::embedded) {
        for rows in [50, 7] {
            let ids = format!("SELECT CASE WHEN i > 7 THEN i END FROM {}", site.db.engine.series(rows));
            table(&site, "BIGINT UNIQUE", &ids, "key = 'id'\nrange_size = 20");
            does_each_row_once(&site, rows);
        }
    }
}

#[test]
fn uuids_are_cut_into_even_ranges() {
    for site in Engine::all().map(Site::embedded) {
        let ids: Vec<_> = (0..1_000).map(|_| format!("('{}')", uuid::Uuid::new_v4())).collect();
        let kind = if site.db.engine == Engine::MySql { "CHAR(36) PRIMARY KEY" } else { "UUID PRIMARY KEY" };
        table(&site, kind, &format!("VALUES {}", ids.join(", ")), "range_size = 250\nchunk_size = 50");
        let up_to = |range: &Value| {
            site.db.number(&format!("SELECT COUNT(*) FROM t WHERE id <= '{}'", range["end"].as_str().unwrap()))
        };
        assert_eq!(site.list("plan count").iter().map(up_to).collect::<Vec<_>>(), [250, 500, 750, 1_000]);
        does_each_row_once(&site, 1_000);
    }
}

#[test]
fn a_name_may_have_spaces_be_a_keyword_and_lie_in_another_schema() {
    for site in Engine::all().map(Site::embedded) {
        let other = crate::harness::Database::new(site.db.engine);
        let (table, key) = match site.db.engine {
            Engine::Postgres => {
                site.db.run("CREATE SCHEMA \"Old Shop\"");
                ("\"Old Shop\".\"Order Items\"".into(), "\"select\"")
            }
            Engine::Sqlite => ("main.\"Order Items\"".into(), "\"select\""),
            _ => (format!("{}.`Order Items`", other.name), "`select`"),
        };
        site.db.run(&format!("CREATE TABLE {table} ({key} INT PRIMARY KEY, n INT)"));
        site.db.run(&format!("INSERT INTO {table} SELECT i * i, 0 FROM {}", site.db.engine.series(40)));
        for name in [table.clone(), table.replace(['"', '`'], "")] {
            let sql = format!("UPDATE {table} SET n = n + 1 WHERE {{chunk}}");
            site.jobs(&format!("[jobs.count]\ntable = '{name}'\nkey = 'select'\nsql = '{sql}'\nrange_size = 15"));
            site.stride("run count").ok();
        }
        assert_eq!(site.db.tally(&table), [(2, 40)]);
    }
}

#[test]
fn customers_of_very_different_sizes_are_cut_evenly_across_three_tables() {
    const CHUNK: usize = 200;
    let mut rng = fastrand::Rng::with_seed(3);
    let mut ranked: Vec<i64> = (1..=600).collect();
    rng.shuffle(&mut ranked);
    // Zipf's law. The least and the greatest customers are only in the other tables.
    let zipf = |top: usize| ranked.iter().zip(1..).flat_map(move |(id, rank)| vec![*id; top.div_ceil(rank)]);
    let tables = [
        ("orders", "customer_id", zipf(900).filter(|id| id % 50 != 0).collect::<Vec<_>>()),
        ("payments", "payer_id", zipf(500).chain([-5, -5]).collect()),
        ("refunds", "customer_id", zipf(100).chain([9_000]).collect()),
    ];
    for site in Engine::all().map(Site::embedded) {
        for (table, column, ids) in &tables {
            let rows: String = ids.iter().enumerate().map(|(row, id)| format!("({row}, {id}, 0), ")).collect();
            site.db.run(&format!(
                "CREATE TABLE {table} (id INT PRIMARY KEY, {column} BIGINT, n INT);
                 CREATE INDEX by_{table} ON {table} ({column}); INSERT INTO {table} VALUES {rows} (-1, NULL, 0)"
            ));
        }
        site.jobs(&format!(
            "[jobs.settle]\ntable = 'orders'\nkey = 'customer_id'\nrange_size = {CHUNK}\nchunk_size = {CHUNK}
             shares_key_with = ['payments.payer_id', 'refunds.customer_id']
             sql = ['UPDATE orders SET n = n + 1 WHERE {{chunk}}',
                    'UPDATE payments SET n = n + 1 WHERE {{bounds:payer_id}}',
                    'UPDATE refunds AS r SET n = n + 1 WHERE {{bounds:r.customer_id}}']"
        ));
        let (mut sizes, mut after) = (Vec::new(), i64::MIN);
        for end in site.list("plan settle").iter().filter_map(|range| range["end"].as_str()?.parse().ok()) {
            let ids: Vec<_> =
                tables.iter().flat_map(|table| &table.2).filter(|id| (after + 1..=end).contains(id)).collect();
            sizes.extend(ids.iter().any(|id| *id != ids[0]).then_some(ids.len()));
            after = end;
        }
        println!("{:?}: chunks of several customers hold {sizes:?} rows", site.db.engine);
        assert!(sizes.iter().all(|rows| *rows <= CHUNK * 3 / 2), "{sizes:?}");
        assert!(sizes.iter().sum::<usize>() / sizes.len() > CHUNK * 3 / 4, "{sizes:?}");
        site.stride("run settle").ok();
        for (table, _, ids) in &tables {
            assert_eq!(site.db.tally(table), [(1, ids.len() as i64 + 1)], "{table} on {:?}", site.db.engine);
        }
        if site.db.engine == Engine::Postgres {
            assert_eq!(site.db.number("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"), 0);
        }
    }
}

#[test]
fn work_starts_before_the_plan_is_whole_and_a_new_leader_continues_it() {
    let site = Site::cluster(Engine::Postgres);
    site.db.counters("t", 600);
    // A walk through this view is slow, and stops at the id 400 for as long as the test holds a lock.
    site.db.run(
        "CREATE FUNCTION passes(id BIGINT) RETURNS BOOLEAN COST 10000 LANGUAGE plpgsql AS $$ BEGIN
           PERFORM pg_sleep(0.001), CASE WHEN id = 400 THEN pg_advisory_xact_lock_shared(1) END; RETURN TRUE; END $$;
         CREATE VIEW slow AS SELECT * FROM t WHERE passes(id); ANALYZE t",
    );
    let sql = "UPDATE t AS slow SET n = n + 1 WHERE {chunk}";
    site.jobs(&format!("[jobs.count]\ntable = 'slow'\nkey = 'id'\nsql = '{sql}'\nrange_size = 20\nchunk_size = 10"));
    let mut lock = site.db.session();
    lock.run("SELECT pg_advisory_lock(1)");
    let (first, _consumer) = (site.producer(), site.consumer());
    site.stride("run count --detach").ok();
    assert!(site.run_when(1, |run| run["rows"] != 0)["ranges"]["total"].as_i64() < Some(20));
    drop(first);
    // A plan that began again would take these in.
    site.db.run("INSERT INTO t (id) VALUES (-1), (601)");
    lock.run("SELECT pg_advisory_unlock(1)");
    let _second = site.producer();
    assert_eq!(site.ended(1)["ranges"], json!({ "total": 30, "done": 30, "failed": 0 }));
    assert_eq!(site.db.tally("t"), [(0, 2), (1, 600)]);
}

#[test]
fn a_table_that_cannot_be_cut_as_asked_is_refused_with_the_mend() {
    for site in Engine::all().map(Site::embedded) {
        let (unordered, collation) = match site.db.engine {
            Engine::Postgres => ("JSON", "\"und-x-icu\""),
            Engine::MySql | Engine::MariaDb => ("ENUM('b', '1')", "utf8mb4_bin"),
            Engine::Sqlite => ("", "NOCASE"),
        };
        let other = if site.db.engine == Engine::Postgres { "'1'" } else { "'b'" };
        site.db.run(&format!(
            "CREATE TABLE t (id INT, name VARCHAR(9), odd {unordered}, n INT);
             INSERT INTO t VALUES (1, 'a', {other}, 0), (2, 'b', {}, 0);
             CREATE TABLE u (name VARCHAR(9) COLLATE {collation})",
            if site.db.engine == Engine::Sqlite { "1" } else { "'1'" }
        ));
        for (keys, fault, mend) in [
            ("", "has no primary key", "with `key`"),
            ("key = 'nmae'", "has no column", "name"),
            ("key = 'odd'", "cannot be ordered", "choose another `key`"),
            ("key = 'name'\nsplit = 'ids'", "one integer column", "remove `split`"),
            ("key = 'name'\nshards = 2", "modulo", "one integer column"),
            ("key = 'id'\nshards = 2\nshard_parameters = '0=a,2=b'", "out of range", "raise `shards`"),
            ("key = 'id'\nshards = 2\nshard_parameters = '1=a,1=b'", "repeated", "each item once"),
            ("key = 'id'\nshares_key_with = ['u.name']", "sort differently", "alter one column"),
            ("key = 'name'\nshares_key_with = ['u.name']", "with the collation", "alter one column"),
            ("key = 'id'\nshares_key_with = ['u']", "cannot share the key", "table.column"),
        ] {
            site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = 1 WHERE {{chunk}}'\n{keys}"));
            for command in ["plan count", "run count"] {
                site.stride(command).exits(2).says(fault).says(mend).says("stride.toml:");
            }
        }
        assert_eq!(site.db.tally("t"), [(0, 2)]);
    }
}
