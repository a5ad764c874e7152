//! SQL and writes that would leave their chunk, or leave out some of it, are refused before a row changes.

use crate::harness::{Engine, INC, LIST, Site, sliced};
use serde_json::json;

/// 1,000 rows of `t`, whose `c` runs from 0 to 9, and as many of `u`.
fn site(engine: Engine) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", 1_000);
    site.db.counters("u", 1_000);
    site.db.run("ALTER TABLE t ADD c INT; UPDATE t SET c = id % 10; CREATE INDEX t_by_c ON t (c)");
    site
}

fn sql(statement: &str) -> String {
    format!("sql = '{statement}'")
}

#[track_caller]
fn is_untouched(site: &Site) {
    assert_eq!([site.db.tally("t"), site.db.tally("u")], [[(0, 1_000)]; 2], "{:?}", site.db.engine);
}

#[test]
fn sql_that_its_chunk_does_not_hold_is_refused() {
    for site in Engine::all().map(site) {
        for (statement, cause) in [
            ("UPDATE t SET n = n + 1 WHERE NOT {chunk}", "NOT turns"),
            ("UPDATE t SET n = n + 1 WHERE {chunk} IS NOT TRUE", "even for a chunk that holds none"),
            ("UPDATE u SET n = n + 1 + (SELECT COUNT(*) FROM t WHERE {chunk})", "even for a chunk that holds none"),
            ("UPDATE t SET n = n + 1 WHERE c IN (SELECT c FROM (SELECT c FROM t WHERE {chunk}) AS b)", "nothing ties"),
            ("INSERT INTO u SELECT -id, n FROM t WHERE {chunk} UNION ALL SELECT 0, 0", "UNION"),
            ("DELETE FROM t WHERE id IN (SELECT id FROM (SELECT id FROM t WHERE {chunk} LIMIT 50) AS b)", "LIMIT"),
        ] {
            site.refuses(&sql(statement), cause);
        }
        let joined = match site.db.engine.is_mysql() {
            true => "UPDATE t, (SELECT id FROM t WHERE {chunk}) AS b SET n = n + 1",
            false => "WITH b AS (SELECT id FROM t WHERE {chunk}) UPDATE t SET n = n + 1 FROM b",
        };
        site.refuses(&sql(joined), "nothing ties");
        site.refuses(&sql(&format!("{joined} WHERE t.id <= 50")), "nothing ties");
        site.refuses("where = 'c = 1'\nsql = 'DELETE FROM t WHERE {bounds:id}'", "ignores `where`");
        site.refuses("where = 'c = 1'\nsql = 'DELETE FROM u WHERE {bounds:u.id}'", "ignores `where`");
        for ending in ["LIMIT 50", "FOR UPDATE SKIP LOCKED"] {
            site.refuses(
                &format!("read = 'SELECT id FROM t WHERE {{chunk}} {ending}'\ncommand = ['cat']"),
                "leave out rows",
            );
        }
        site.refuses(
            "read = 'SELECT id FROM t WHERE {chunk} IS NOT NULL'\ncommand = ['cat']",
            "`read` returns 1000 rows",
        );
        if site.db.engine.is_mysql() {
            site.refuses(&sql("UPDATE t LEFT JOIN u ON u.id = t.id AND {chunk} SET t.n = t.n + 1"), "outer join");
            site.refuses(&sql("DELETE FROM t WHERE {chunk} LIMIT 50"), "LIMIT");
        }
        is_untouched(&site);
    }
}

#[test]
fn safe_sql_of_the_same_look_runs_and_so_does_what_is_meant_to_leave_its_chunk() {
    for site in Engine::all().map(site) {
        site.db.run("CREATE TABLE totals (id INT PRIMARY KEY, n BIGINT); INSERT INTO totals VALUES (1, 0)");
        for statement in [
            "UPDATE t SET n = n + 1 WHERE id IN (SELECT id FROM (SELECT id FROM t WHERE {chunk}) AS b)",
            "UPDATE t SET n = n + 1, id = id WHERE {bounds:id}",
            "UPDATE u SET n = n + 1 WHERE id IN (SELECT id FROM t WHERE {chunk})",
            "UPDATE u SET n = n + 1 WHERE {bounds:u.id}",
            "UPDATE totals SET n = n + (SELECT COUNT(*) FROM t WHERE {chunk}) WHERE id = 1",
        ] {
            // `check` may warn of a scan.
            site.job(&sql(statement));
            site.stride("run j --new").ok();
        }
        assert_eq!([site.db.tally("t"), site.db.tally("u")], [[(2, 1_000)]; 2]);
        assert_eq!(site.db.tally("totals"), [(1_000, 1)]);
        site.job("beyond_chunk = true\nsql = 'UPDATE u SET n = n + 1 + (SELECT COUNT(*) * 0 FROM t WHERE {chunk})'");
        site.stride("run j --new").ok();
        assert_eq!(site.db.tally("u"), [(12, 1_000)]);
    }
}

#[test]
fn a_trigger_and_a_run_after_before_meet_the_same_checks() {
    let site = site(Engine::Postgres);
    let leaves = "sql = 'UPDATE v SET n = n + 1 + (SELECT COUNT(*) FROM t WHERE {chunk})'";
    site.fails(
        &format!("{leaves}\nbefore = {{ sql = 'CREATE TABLE v AS TABLE u' }}"),
        "even for a chunk that holds none",
    );
    site.job(&format!("{leaves}\nevery = '1h'"));
    let _server = site.serve();
    assert!(site.ended(2)["error"].as_str().unwrap().contains("even for a chunk that holds none"));
    assert_eq!(site.db.tally("v"), [(0, 1_000)]);
}

#[test]
fn a_key_that_the_jobs_own_writes_can_change_is_refused() {
    for site in Engine::all().map(site) {
        site.refuses("key = 'c'\nsql = 'UPDATE t SET n = n + 1, c = c + 150 WHERE {chunk}'", "changes the key \"c\"");
        site.refuses("sql = 'UPDATE u SET id = id + 150 WHERE {bounds:u.id}'", "changes the key \"id\"");
        let moved = "key = 'c'\nread = 'SELECT id, c + 150 AS c, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}";
        site.fails(moved, "`write` changes the key \"c\"");

        let stored = if site.db.engine == Engine::Sqlite { "VIRTUAL" } else { "STORED" };
        site.db.run(&format!(
            "ALTER TABLE t ADD g INT GENERATED ALWAYS AS (c * 100 + 1) {stored}; CREATE INDEX t_by_g ON t (g)"
        ));
        site.refuses(
            "key = 'g'\nsql = 'UPDATE t SET c = c + 1 WHERE {chunk}'",
            "from which the key \"g\" is generated",
        );
        site.fails(&moved.replace("key = 'c'", "key = 'g'"), "from which the key \"g\" is generated");
        is_untouched(&site);

        site.does(&format!("key = 'g'\n{INC}"));
        site.does("key = 'c'\nread = 'SELECT id, c, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}");
        assert_eq!(site.db.tally("t"), [(2, 1_000)]);

        site.db.run(match site.db.engine {
            Engine::Postgres => {
                "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.c := NEW.c + 5; RETURN NEW; END';
                 CREATE TRIGGER bump BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump()"
            }
            Engine::Sqlite => {
                "CREATE TRIGGER bump AFTER UPDATE OF n ON t BEGIN UPDATE t SET c = c + 5 WHERE id = NEW.id; END"
            }
            _ => "CREATE TRIGGER bump BEFORE UPDATE ON t FOR EACH ROW SET NEW.c = NEW.c + 5",
        });
        site.refuses(&format!("key = 'c'\n{INC}"), "the trigger \"bump\" changes the key");
        site.does(INC);
    }
}

#[test]
fn a_key_that_mysql_stamps_at_each_update_is_refused_unless_it_is_kept() {
    for site in Engine::mysqls().map(site) {
        site.db.run(
            "ALTER TABLE t ADD at DATETIME NOT NULL DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP, ADD KEY (c, at)",
        );
        site.refuses(&format!("key = ['c', 'at']\n{INC}"), "every update changes the key \"at\"");
        site.refuses(
            "key = ['c', 'at']\nread = 'SELECT id, n FROM t WHERE {chunk}'\nwrite = {}",
            "every update changes",
        );
        site.does("key = ['c', 'at']\nsql = 'UPDATE t SET n = n + 1, at = at WHERE {chunk}'");
        assert_eq!(site.db.tally("t"), [(1, 1_000)]);
    }
}

#[test]
fn an_insert_into_the_jobs_own_table_runs_only_if_its_keys_cannot_come_again() {
    for site in Engine::all().map(Site::embedded) {
        let (counter, random) = match site.db.engine {
            Engine::Postgres => ("BIGSERIAL PRIMARY KEY", "gen_random_uuid()::text"),
            Engine::Sqlite => ("INTEGER PRIMARY KEY", "(hex(randomblob(16)))"),
            _ => ("BIGINT AUTO_INCREMENT PRIMARY KEY", "(UUID())"),
        };
        site.db.run(&format!(
            "CREATE TABLE t (id {counter}, code VARCHAR(40) DEFAULT {random} UNIQUE, c INT, n INT); CREATE INDEX t_by_c ON t (c);
             INSERT INTO t (c, n) SELECT i % 500, 0 FROM {}",
            site.db.engine.series(1_000)
        ));
        let (copy, read) = (
            sql("INSERT INTO t (c, n) SELECT c, n + 1 FROM t WHERE {chunk}"),
            "read = 'SELECT c, n + 1 AS n FROM t WHERE {chunk}'",
        );
        site.refuses(&format!("key = 'code'\n{copy}"), "can fall inside the run");
        site.fails(&format!("key = 'code'\n{read}\nwrite = {{ mode = 'insert' }}"), "can fall inside the run");
        site.refuses(
            "key = 'c'\nsql = 'INSERT INTO t (c, n) SELECT c + 150, n + 1 FROM t WHERE {chunk}'",
            "can fall inside the run",
        );
        assert_eq!(site.db.tally("t"), [(0, 1_000)]);

        site.does(&copy);
        site.does(&format!("key = 'c'\n{copy}"));
        site.does(&format!("{read}\nwrite = {{ mode = 'insert' }}"));
        assert_eq!(site.db.tally("t"), [(0, 1_000), (1, 3_000), (2, 3_000), (3, 1_000)]);
    }
}

#[test]
fn a_write_finds_each_row_once_and_only_inside_its_chunk() {
    for site in Engine::all().map(site) {
        site.refuses("read = 'SELECT c, n + 1 AS n FROM t WHERE {chunk}'\nwrite = { on = 'c' }", "c is not unique");
        site.db.run("CREATE TABLE log (id BIGINT, n INT); INSERT INTO log VALUES (5, 0), (5, 0)");
        let read = "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'";
        site.refuses(&format!("{read}\nwrite = {{ table = 'log', on = 'id', mode = 'upsert' }}"), "no unique index");
        site.fails(&format!("where = 'id = 5'\n{read}\nwrite = {{ table = 'log', on = 'id' }}"), "finds several rows");

        let other =
            "read = 'SELECT u.id, 7 AS n FROM t JOIN u ON u.id = (t.id + 500) % 1000 + 1 WHERE {chunk}'\nwrite = {}";
        site.fails(other, "outside the chunk");
        let excluded = "where = 'c = 1'\nchunk_size = 1000\ncommand = ['echo', '{\"id\": 2, \"n\": 7}']\nwrite = {}";
        site.fails(excluded, "key 2 is outside the chunk, or `where` excludes it");
        is_untouched(&site);
        assert_eq!(site.db.tally("log"), [(0, 2)]);

        site.does(&excluded.replace("2,", "11,"));
        site.does("read = 'SELECT u.id, t.n + 1 AS n FROM t JOIN u ON u.id = t.id WHERE {chunk}'\nwrite = {}");
        assert_eq!(site.db.tally("t"), [(1, 999), (8, 1)]);
    }
}

#[test]
fn an_heir_that_repeats_its_parents_ids_is_left_alone() {
    let site = site(Engine::Postgres);
    site.db
        .run("CREATE TABLE heir () INHERITS (t); INSERT INTO heir SELECT id, 0, -1 FROM t; CREATE INDEX ON heir (id)");
    site.fails(
        "where = 'c >= 0'\nread = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}",
        "finds several rows",
    );
    assert_eq!(site.does(&format!("where = 'c >= 0'\n{LIST}")), 1_000);
    assert_eq!([site.db.tally("ONLY t"), site.db.tally("heir")], [[(2, 1_000)], [(0, 1_000)]]);
}

#[test]
fn a_time_is_not_compared_with_values_of_another_form() {
    for site in sliced([Engine::Sqlite, Engine::MySql, Engine::MariaDb]).map(site) {
        site.db.run(
            "ALTER TABLE t ADD at BIGINT; UPDATE t SET at = CASE WHEN id <= 400 THEN 1000000000 ELSE 4000000000 END",
        );
        let delete = "sql = 'DELETE FROM t WHERE {chunk}'";
        for condition in ["at < :run.date", "t.at + 1 BETWEEN :run.date AND :run.scheduled_at", "at < :day"] {
            site.refuses(
                &format!("where = '{condition}'\nparams = {{ day = '2027-01-01' }}\n{delete}"),
                "holds numbers",
            );
        }
        site.refuses("sql = 'DELETE FROM t WHERE {chunk} AND :run.date > at'", "holds numbers");
        let seconds = if site.db.engine.is_mysql() { "UNIX_TIMESTAMP" } else { "unixepoch" };
        assert_eq!(site.does(&format!("where = 'at < {seconds}(:run.date)'\n{delete}")), 400);
    }
    let site = site(Engine::Sqlite);
    site.db.run("ALTER TABLE t ADD at TEXT; UPDATE t SET at = '2020-01-01T00:00:00Z'");
    site.refuses(&format!("where = 'at < :run.scheduled_at'\n{INC}"), "with a T");
    assert_eq!(site.does(&format!("where = 'at < :run.date AND datetime(at) < :run.scheduled_at'\n{INC}")), 1_000);
}

#[test]
fn bounds_on_another_table_reach_all_its_rows_or_are_refused() {
    for site in Engine::all().map(site) {
        let other = "range_size = 100\nsql = 'UPDATE u SET n = n + 1 WHERE {bounds:u.id}'";
        site.db.run("DELETE FROM t WHERE id BETWEEN 200 AND 800");
        site.does(other);
        site.db.run("DELETE FROM t WHERE id > 900");
        site.refuses(other, "shares_key_with = [\"u.id\"]");
        site.does(&format!("{other}\nshares_key_with = 'u.id'"));
        assert_eq!(site.db.tally("u"), [(2, 1_000)]);

        site.db.run("CREATE TABLE v (id VARCHAR(9) PRIMARY KEY, n INT); INSERT INTO v SELECT id, 0 FROM t");
        site.refuses("sql = 'UPDATE v SET n = n + 1 WHERE {bounds:v.id}'", "sort differently");
    }
}

#[test]
fn shards_whose_conditions_name_them_divide_the_rows_themselves() {
    for site in Engine::all().map(site) {
        site.db.run("ALTER TABLE t ADD region VARCHAR(9); UPDATE t SET region = CASE WHEN id > 300 THEN 'north' ELSE 'south' END");
        let regions = "shards = 2\nshard_parameters = '0=north,1=south'";
        for keys in [
            format!("{regions}\nwhere = 'region = :shard.parameter'\n{INC}"),
            format!("{regions}\nsql = 'UPDATE t SET n = n + 1 WHERE {{chunk}} AND region = :shard.parameter'"),
            format!("shards = 4\nwhere = 'id % 4 = :shard.item'\n{INC}"),
        ] {
            assert_eq!(site.does(&keys), 1_000, "{keys}");
        }
        site.refuses(
            &format!("shards = 2\nshard_parameters = '0=north,1=north'\nwhere = 'region = :shard.parameter'\n{INC}"),
            "more than one shard",
        );
        let moved = "where = 'region = :shard.parameter'\nsql = \"UPDATE t SET region = 'south' WHERE {chunk}\"";
        site.refuses(&format!("{regions}\n{moved}"), "could move");
        site.refuses(
            &format!("{regions}\n{}", LIST.replacen("{chunk}", "{chunk} AND region = :shard.parameter", 1)),
            "only some statements",
        );
        assert_eq!(site.db.tally("t"), [(3, 1_000)]);
    }
}

#[test]
fn after_waits_until_no_key_is_skipped() {
    for site in Engine::all().map(site) {
        site.db.run("CREATE TABLE sums (n INT); UPDATE t SET c = NULL WHERE id = 7");
        site.job("max_skipped = 1\nsql = 'UPDATE t SET n = n + 1 + c * 0 WHERE {chunk}'\nafter = { sql = 'INSERT INTO sums SELECT SUM(n) FROM t' }");
        let run = site.stride("run j --json").exits(1).says("`after` waits").json();
        assert_eq!((&run["state"], site.db.tally("sums")), (&json!("partial"), vec![]));
        site.db.run("UPDATE t SET c = 7 WHERE id = 7");
        assert_eq!(site.json("retry 1")["error"], json!(null));
        assert_eq!(site.db.tally("sums"), [(1_000, 1)]);
    }
}
