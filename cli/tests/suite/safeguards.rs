//! What makes a wrong job harmless before it commits: the preview, `verify` and `max_rows`.

use crate::fleets;
use crate::harness::{COPY, Engine, INC, LIST, Payments, Site};
use serde_json::json;

const RAISE: &str = "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}";

fn counters(engine: Engine, rows: i64) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", rows);
    site
}

#[test]
fn a_preview_shows_what_changes_in_each_column_and_commits_nothing() {
    for engine in Engine::all() {
        let site = counters(engine, 250);
        site.db.run("ALTER TABLE t ADD note VARCHAR(20); CREATE TABLE u (id INT PRIMARY KEY, n INT, note VARCHAR(20))");
        let preview = |keys: &str| {
            site.job(keys);
            site.json("run j --dry-run")["changes"].clone()
        };
        let sql = "UPDATE t SET n = n + 1, note = CASE WHEN id = 90 THEN '' END WHERE {chunk}";
        let changes = preview(&format!("sql = \"{sql}\"\nwhere = 'n = 0 AND id > 1 AND id < 99'"));
        assert_eq!(changes["columns"], json!({ "n": 97, "note": 1 }), "{engine:?}");
        assert_eq!(changes["sample"][0], json!({ "key": "2", "before": { "n": 0 }, "after": { "n": 1 } }));
        let table = site.stride("run j --dry-run").ok().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(table.contains("KEY COLUMN BEFORE AFTER 2 n 0 1") && table.contains("note NULL \"\""), "{table}");

        let changes = preview("sql = 'DELETE FROM t WHERE {chunk} AND id = 3'");
        assert_eq!(
            changes["sample"],
            json!([{ "key": "3", "before": { "id": 3, "n": 0, "note": null }, "after": null }])
        );
        assert_eq!(preview(COPY)["sample"][0]["after"], json!({ "id": 1, "n": 0, "note": null }));
        assert_eq!(preview(&format!("{RAISE}\ncommand = ['cat']\npure = true"))["columns"], json!({ "n": 100 }));
        let service = Payments::start(|_| true);
        preview(&format!("{RAISE}\nurl = '{}'", service.url));
        assert!(service.paid(None).is_empty());
        assert_eq!((site.db.tally("t"), site.db.tally("u"), site.list("runs").len()), (vec![(0, 250)], vec![], 0));
    }
}

#[test]
fn a_row_that_verify_is_not_true_of_is_named_and_never_committed() {
    for engine in Engine::all() {
        let site = counters(engine, 250);
        site.db.run(
            "ALTER TABLE t ADD most INT DEFAULT 9; UPDATE t SET most = CASE id WHEN 7 THEN 0 END WHERE id IN (7, 207)",
        );
        for (keys, times) in [(INC, 1), (LIST, 2), (RAISE, 1)] {
            site.db.run("UPDATE t SET n = 0");
            // The work takes each row out of `where`, which must not hide it.
            let keys = format!("{keys}\nwhere = 'n = 0'\nverify = 'n <= most'\nrange_size = 100");
            site.job(&keys);
            site.stride("run j --dry-run").exits(1).says("`verify` is not true of 1 row of this chunk: 7");
            site.stride("run j --new --yes").exits(1).says("`verify` is not true of the row of key");
            assert_eq!(site.db.number("SELECT SUM(n) FROM t WHERE id IN (7, 207)"), 0, "{engine:?} {keys}");
            site.job(&format!("{keys}\nmax_skipped = 2"));
            let run = site.stride("run j --new --yes --json").exits(1).json();
            assert_eq!((&run["state"], site.db.tally("t")), (&json!("partial"), vec![(0, 2), (times, 248)]), "{run}");
        }
        site.refuses(&format!("{INC}\nverify = 'mots > 0'"), "mots");
    }
}

#[test]
fn a_job_that_matches_more_than_max_rows_changes_nothing_until_that_is_raised() {
    for engine in Engine::all() {
        let site = counters(engine, 250);
        site.fails(&format!("{INC}\nwhere = 'id > 5'\nmax_rows = 244"), "more rows than `max_rows` = 244");
        site.stride("run j --dry-run").exits(1).says("`max_rows`");
        site.stride("retry 1").exits(1);
        assert_eq!(site.db.tally("t"), [(0, 250)]);
        site.job(&format!("{INC}\nwhere = 'id > 5'\nmax_rows = 245"));
        assert_eq!(site.json("retry 1")["rows"], 245);
        assert_eq!(site.does("sql = 'DELETE FROM t WHERE {chunk} AND n = 0'\nmax_rows = 5"), 5, "{engine:?}");
    }
}

#[test]
fn max_rows_holds_over_all_consumers_when_more_rows_come_to_match() {
    for engine in Engine::servers() {
        let site = Site::shared_store(engine);
        site.db.counters("t", 1_000);
        site.db.run("UPDATE t SET n = 5 WHERE id > 100 AND id < 1000");
        let keys = format!("{INC}\nwhere = 'n = 0'\nchunk_size = 20\nrange_size = 100");
        site.job(&format!("{keys}\nmax_rows = 310"));
        let _nodes = [site.serve(), site.consumer()];
        site.stride("run j --limit 1");
        site.db.run("UPDATE t SET n = 0 WHERE n = 5");
        site.stride("run j").exits(1).says("`max_rows`");
        let run = site.stride("retry 1 --json").exits(1).json();
        let rows = run["rows"].as_i64().unwrap();
        assert!((291..=310).contains(&rows) && site.db.tally("t") == [(0, 1_000 - rows), (1, rows)], "{run}");
        site.job(&format!("{keys}\nmax_rows = 1000"));
        assert_eq!(site.json("retry 1")["rows"], 1_000);
    }
}

#[test]
fn max_rows_counts_all_the_tables_of_a_source() {
    let layout = [(Engine::Postgres, &["t_0", "t_1"][..]), (Engine::MySql, &["t_0"])];
    let (site, dbs) = fleets::shops(Site::embedded(Engine::Sqlite), layout);
    let keys = format!("sources = ['shop_*']\ntables = ['t_{{0..1}}']\n{}", fleets::ADD);
    fleets::job(&site, &format!("{keys}\nmax_rows = 59"));
    site.stride("run j").exits(1).says("`max_rows` = 59");
    assert_eq!([dbs[0].tally("t_0"), dbs[0].tally("t_1")], [[(0, 30)]; 2]);
    fleets::job(&site, &format!("{keys}\nmax_rows = 60"));
    assert_eq!(site.json("retry 1")["rows"], 90);
}

#[test]
fn a_preview_works_for_another_source_and_verifies_a_table_with_no_primary_key() {
    let other = crate::harness::Database::new(Engine::MySql);
    other.run("CREATE TABLE u (id INT, n INT)");
    let site = Site::embedded(Engine::Postgres).with_source("other", &other.url, "");
    site.db.run("CREATE TABLE t (id INT, n INT); CREATE INDEX ON t (id); INSERT INTO t VALUES (1, 0), (2, 5)");
    site.job(&format!("source = 'main'\nkey = 'id'\n{}", COPY.replace("table =", "source = 'other', table =")));
    assert_eq!(site.json("run j --dry-run")["changes"]["written"], 2);
    site.job(&format!("source = 'main'\nkey = 'id'\n{INC}\nverify = 'n = 1'"));
    site.stride("run j --dry-run").exits(1).says("no values are shown").says("of this chunk: 2");
}
