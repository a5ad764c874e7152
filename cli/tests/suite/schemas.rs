//! Keys and values survive the schemas that people really have, or are refused by name.

use crate::harness::{CAT, COPY, Database, Engine, INC, LIST, Site};
use serde_json::json;

fn site(engine: Engine, sql: &str) -> Site {
    let site = Site::embedded(engine);
    site.db.run(&sql.replace("{1000}", &engine.series(1_000)));
    site
}

/// Runs `j` by one statement, by a list and by a write, and asserts that each met every row once.
#[track_caller]
fn is_done_every_way(site: &Site, keys: &str, identity: &str) {
    let rows = site.db.number("SELECT COUNT(*) FROM t");
    let write =
        format!("read = 'SELECT {identity}, n + 1 AS n FROM t WHERE {{chunk}}'\ncommand = ['cat']\nwrite = {{}}");
    for (way, count) in [(INC, 1), (&format!("where = 'n = 1'\n{LIST}"), 3), (&write, 4)] {
        assert_eq!(site.does(&format!("{keys}\n{way}")), rows, "{:?} {way}", site.db.engine);
        assert_eq!(site.db.tally("t"), [(count, rows)], "{:?} {way}", site.db.engine);
    }
}

#[test]
#[ignore = "long"]
fn mysql_keys_of_odd_types_find_their_rows() {
    for engine in Engine::mysqls() {
        for (columns, values, keys, identity) in [
            ("a INT, s VARCHAR(9) CHARSET latin1, PRIMARY KEY (a, s)", "i DIV 2, IF(i % 2, 'café', 'x')", "", "a, s"),
            ("a INT, s VARCHAR(9) CHARSET gbk, PRIMARY KEY (a, s)", "i DIV 2, IF(i % 2, '订单', 'x')", "", "a, s"),
            ("id INT, b BIT(1), PRIMARY KEY (id, b)", "i DIV 2, i % 2", "key = 'id'", "id, b"),
            ("id INT, f FLOAT, PRIMARY KEY (id, f)", "i DIV 2, 0.5 + i", "key = 'id'", "id, f"),
            ("url TEXT NOT NULL, PRIMARY KEY (url(100))", "CONCAT('https://x/', i)", "", "url"),
            (
                "url TEXT NOT NULL, id INT, KEY (id), PRIMARY KEY (url(100))",
                "CONCAT('https://x/', i), i",
                "key = 'id'",
                "url",
            ),
        ] {
            let site = site(
                engine,
                &format!("CREATE TABLE t (n INT, {columns}); INSERT INTO t SELECT 0, {values} FROM {{1000}}"),
            );
            is_done_every_way(&site, keys, identity);
        }
        let years = "CREATE TABLE t (y YEAR PRIMARY KEY, n INT); INSERT INTO t SELECT IF(i = 256, 0, 1900 + i), 0 FROM {1000} WHERE i <= 256";
        is_done_every_way(&site(engine, years), "chunk_size = 10", "y");
    }
}

#[test]
#[ignore = "long"]
fn mysql_dates_with_zeros_in_them_are_keys_like_any_other() {
    for engine in Engine::mysqls() {
        for kind in ["DATE", "DATETIME(3)"] {
            let site = site(
                engine,
                &format!(
                    "SET sql_mode = ''; CREATE TABLE t (d {kind} PRIMARY KEY, n INT);
                     INSERT INTO t VALUES ('0000-00-00', 0), ('2019-01-01', 0), ('2019-00-00', 0), ('2020-04-30', 0), ('2020-05-00', 0), ('2020-05-01', 0)"
                ),
            );
            is_done_every_way(&site, "chunk_size = 1", "d");
        }
    }
}

#[test]
fn shared_keys_that_differ_only_after_600_characters_are_all_done() {
    for engine in Engine::mysqls() {
        let site = site(
            engine,
            "CREATE TABLE t (id VARCHAR(700) PRIMARY KEY, n INT); CREATE TABLE u LIKE t;
             INSERT INTO t SELECT CONCAT(REPEAT('x', 600), 2 * i), 0 FROM {1000};
             INSERT INTO u SELECT CONCAT(REPEAT('x', 600), 2 * i - 1), 0 FROM {1000}",
        );
        site.does("shares_key_with = 'u.id'\nsql = ['UPDATE t SET n = n + 1 WHERE {chunk}', 'UPDATE u SET n = n + 1 WHERE {bounds:u.id}']");
        assert_eq!([site.db.tally("t"), site.db.tally("u")], [[(1, 1_000)]; 2]);
    }
}

#[test]
#[ignore = "long"]
fn postgresql_keys_of_an_extensions_or_a_composite_type_find_their_rows() {
    let hidden = "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext";
    let mixed = "CASE WHEN i % 3 = 0 THEN upper(md5(i::text)) ELSE md5(i::text) END";
    for (types, columns, values, identity) in [
        (hidden, "id ext.citext PRIMARY KEY", mixed, "id"),
        (hidden, "a INT, id ext.citext, PRIMARY KEY (a, id)", &format!("i % 3, {mixed}"), "a, id"),
        ("CREATE TYPE pair AS (a INT, b INT)", "id pair PRIMARY KEY", "ROW(i / 2, NULLIF(i % 2, 0))::pair", "id"),
    ] {
        let sql = format!("{types}; CREATE TABLE t (n INT, {columns}); INSERT INTO t SELECT 0, {values} FROM {{1000}}");
        is_done_every_way(&site(Engine::Postgres, &sql), "", identity);
    }
}

#[test]
fn sqlite_has_its_shells_functions_and_its_rowid_for_a_key() {
    let site = site(Engine::Sqlite, "CREATE TABLE t (x REAL, n INT); INSERT INTO t SELECT 0.5, 0 FROM {1000}");
    is_done_every_way(&site, "key = 'rowid'", "rowid");
    let functions = "ceil(x) || floor(-x) || ceil(7) || pow(2, 3) || log(100) || log(2, 8) || mod(7, 4) || (sqrt(-1) IS NULL) || (ln(0) IS NULL)";
    site.does(&format!("key = 'rowid'\nsql = \"UPDATE t SET n = 'x' || {functions} WHERE {{chunk}}\""));
    assert_eq!(site.db.run("SELECT DISTINCT n FROM t"), [["x1.0-1.078.02.03.03.011"]]);
}

#[test]
fn a_view_and_a_table_whose_partitions_have_the_index_pass_check() {
    for site in Engine::all().map(Site::embedded) {
        site.db.counters("base", 1_000);
        site.db.run("CREATE VIEW t AS SELECT id, n FROM base");
        site.does("key = 'id'\nsql = 'UPDATE base SET n = n + 1 WHERE id IN (SELECT id FROM (SELECT id FROM t WHERE {chunk}) AS b)'");
        assert_eq!(site.db.tally("base"), [(1, 1_000)]);
    }
    let site = site(
        Engine::Postgres,
        "CREATE TABLE t (id INT, n INT) PARTITION BY HASH (id);
         CREATE TABLE a PARTITION OF t (PRIMARY KEY (id)) FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE b PARTITION OF t (PRIMARY KEY (id)) FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO t SELECT i, 0 FROM {1000}",
    );
    assert_eq!(site.does(&format!("key = 'id'\n{INC}")), 1_000);
    site.db.run("ALTER TABLE b DROP CONSTRAINT b_pkey");
    site.stride("check").exits(2).says("no index");
}

#[test]
fn a_dry_run_on_a_view_over_myisam_is_refused() {
    for engine in Engine::mysqls() {
        let site = site(
            engine,
            "CREATE TABLE base (id INT PRIMARY KEY, n INT) ENGINE = MyISAM; INSERT INTO base SELECT i, 0 FROM {1000};
             CREATE VIEW inner_view AS SELECT * FROM base; CREATE VIEW t AS SELECT * FROM inner_view",
        );
        site.refuses(&format!("key = 'id'\n{INC}"), "MyISAM");
        site.job(&format!("key = 'id'\nledger = false\n{INC}"));
        site.stride("run j --dry-run").exits(2).says("MyISAM");
        assert_eq!(site.db.tally("base"), [(0, 1_000)]);
    }
}

#[test]
#[ignore = "long"]
fn columns_that_the_table_fills_itself_are_copied_around() {
    for engine in Engine::all() {
        let columns = "(id INT PRIMARY KEY, n INT, twice INT GENERATED ALWAYS AS (n * 2) STORED)";
        let site = site(
            engine,
            &format!(
                "CREATE TABLE t {columns}; CREATE TABLE u {columns}; INSERT INTO t (id, n) SELECT i, i FROM {{1000}}"
            ),
        );
        for keys in [COPY, CAT, &COPY.replace("insert", "upsert")] {
            site.does(keys);
        }
        assert_eq!(site.db.number("SELECT SUM(twice) FROM u"), 1_001_000);
    }
    for columns in
        ["", ", since TIMESTAMP(6) AS ROW START, till TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (since, till)"]
    {
        let table = format!("CREATE TABLE t (id INT PRIMARY KEY, n INT{columns}) WITH SYSTEM VERSIONING");
        let site = site(
            Engine::MariaDb,
            &format!("{table}; CREATE TABLE u LIKE t; INSERT INTO t (id, n) SELECT i, 0 FROM {{1000}}"),
        );
        is_done_every_way(&site, "", "id");
        site.does(CAT);
        site.does(COPY);
        assert_eq!(site.db.tally("u"), [(4, 1_000)]);
    }
}

#[test]
#[ignore = "long"]
fn a_copy_keeps_its_ids_and_the_next_insert_finds_a_free_one() {
    for (engine, id) in [
        (Engine::Postgres, "INT GENERATED ALWAYS AS IDENTITY"),
        (Engine::Postgres, "SERIAL"),
        (Engine::MySql, "INT AUTO_INCREMENT"),
        (Engine::MariaDb, "INT AUTO_INCREMENT"),
    ] {
        let site = site(
            engine,
            &format!(
                "CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE u (id {id} PRIMARY KEY, n INT);
                 INSERT INTO t VALUES (0, 0), (5, 0), (600, 0)"
            ),
        );
        site.job(COPY);
        site.stride("run j --dry-run").ok();
        site.does(&format!("{COPY}\nchunk_size = 1"));
        site.db.run("INSERT INTO u (n) VALUES (1)");
        assert_eq!(site.db.run("SELECT id FROM u ORDER BY id").concat(), ["0", "5", "600", "601"], "{engine:?}");
    }
}

#[test]
fn an_upsert_passes_on_an_identity_that_is_no_key_and_never_changes_it() {
    let site = site(
        Engine::Postgres,
        "CREATE TABLE t (id INT PRIMARY KEY, serial INT GENERATED ALWAYS AS IDENTITY, n INT); CREATE TABLE u (LIKE t INCLUDING ALL);
         INSERT INTO t (id, n) SELECT i, 0 FROM {1000}",
    );
    let upsert = COPY.replace("insert", "upsert");
    for keys in [&upsert, INC, CAT, &upsert] {
        site.does(keys);
    }
    assert_eq!(site.db.number("SELECT COUNT(*) FROM t NATURAL JOIN u"), 1_000);
    site.fails(&upsert.replace('*', "id, serial + 1 AS serial, n"), "GENERATED ALWAYS AS IDENTITY");
}

#[test]
fn an_upsert_matches_on_its_own_columns_alone() {
    for engine in Engine::all() {
        let site = site(
            engine,
            "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(20), n INT); INSERT INTO t VALUES (2, 'a@x', 5), (3, 'c@x', 5), (4, 'd@x', 5);
             CREATE TABLE u (id INT PRIMARY KEY, email VARCHAR(20) UNIQUE, n INT); INSERT INTO u VALUES (1, 'a@x', 900), (3, 'c@x', 0)",
        );
        site.job(&format!("max_skipped = 1\n{}", COPY.replace("insert", "upsert")));
        let run = site.stride("run j --json").exits(1).json();
        assert_eq!((&run["rows"], &run["skipped"][0]["key"]), (&json!(2), &json!("2")), "{run}");
        assert_eq!(site.db.run("SELECT id, n FROM u ORDER BY id"), [["1", "900"], ["3", "5"], ["4", "5"]]);
    }
    let site = site(
        Engine::Sqlite,
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (2, 7);
         CREATE TABLE u (id INT PRIMARY KEY, n INT UNIQUE ON CONFLICT REPLACE); INSERT INTO u VALUES (1, 7)",
    );
    site.fails(COPY, "UNIQUE");
}

#[test]
fn chunks_that_upsert_the_same_rows_at_once_all_succeed() {
    for engine in Engine::servers() {
        let site = site(
            engine,
            "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT i FROM {1000}; CREATE TABLE u (id INT PRIMARY KEY, n INT)",
        );
        site.does("chunk_size = 10\nread = 'SELECT id % 10 AS id, 1 AS n FROM t WHERE {chunk} ORDER BY 1'\nwrite = { table = 'u', mode = 'upsert' }");
        assert_eq!(site.db.tally("u"), [(1, 10)]);
    }
}

#[test]
#[ignore = "long"]
fn a_value_that_would_be_rounded_or_cut_fails_its_piece() {
    for site in Engine::servers().map(Site::embedded) {
        let clock = if site.db.engine.is_mysql() { "DATETIME" } else { "TIMESTAMP" };
        if site.db.engine == Engine::Postgres {
            site.db.run("CREATE DOMAIN short AS VARCHAR(5); CREATE DOMAIN shorter AS short");
        }
        for (from, value, into) in [
            ("INT", "70000", "SMALLINT"),
            ("DECIMAL(9, 3)", "1.005", "DECIMAL(9, 2)"),
            ("DECIMAL(9, 3)", "1.5", "INT"),
            ("VARCHAR(20)", "'ten letter'", if site.db.engine.is_mysql() { "VARCHAR(5)" } else { "shorter" }),
            (&format!("{clock}(6)"), "'2027-01-01 00:00:00.5'", &format!("{clock}(0)")),
            (clock, "'2027-01-01 05:00:00'", "DATE"),
        ] {
            site.db.run(&format!(
                "DROP TABLE IF EXISTS t, u; CREATE TABLE t (id INT PRIMARY KEY, x {from}); CREATE TABLE u (id INT PRIMARY KEY, x {into});
                 INSERT INTO t VALUES (1, {value}), (2, NULL)"
            ));
            site.fails(COPY, "range 0 failed");
            site.db.run("INSERT INTO u VALUES (1, NULL), (2, NULL)");
            site.fails(&COPY.replace("insert", "update"), "range 0 failed");
            assert_eq!(site.db.number("SELECT COUNT(x) FROM u"), 0, "{value} into {into}");
        }
    }
}

#[test]
#[ignore = "long"]
fn mysqls_own_types_survive_a_command_and_a_copy() {
    for engine in Engine::mysqls() {
        let mut kinds =
            vec![("GEOMETRY", "ST_GeomFromText('LINESTRING(0 0, 1.5 255)')"), ("VARCHAR(9) CHARSET gbk", "'订单'")];
        if engine == Engine::MySql {
            kinds.push(("VECTOR(2)", "STRING_TO_VECTOR('[1.5, -2]')"));
            kinds.push(("JSON", "JSON_OBJECT('a \"b', JSON_ARRAY(1, 1234567890.123456789), 'c', 0.5e0)"));
        }
        for (kind, value) in kinds {
            let table = format!("CREATE TABLE t (id INT PRIMARY KEY, x {kind}); CREATE TABLE u LIKE t");
            let site = site(engine, &format!("{table}; INSERT INTO t VALUES (1, {value}), (2, NULL), (3, {value})"));
            let dump = |table: &str| site.db.run(&format!("SELECT HEX(CAST(x AS BINARY)) FROM {table} ORDER BY id"));
            let before = dump("t");
            site.does(COPY);
            site.does(CAT);
            assert_eq!([dump("t"), dump("u")], [before.clone(), before], "{engine:?} {kind}");
        }
        let table = "CREATE TABLE t (id INT PRIMARY KEY, x VARCHAR(9) CHARSET gbk); CREATE TABLE u LIKE t";
        let site = site(engine, &format!("{table}; INSERT INTO t VALUES (1, _gbk x'AAA1')"));
        site.fails(CAT, "a character that Unicode lacks");
        site.fails(COPY, "a character that Unicode lacks");
        site.does(&COPY.replace('*', "id, CAST(x AS BINARY) AS x"));
        assert_eq!(site.db.run("SELECT HEX(x) FROM t UNION ALL SELECT HEX(x) FROM u").concat(), ["AAA1"; 2]);
    }
}

#[test]
#[ignore = "long"]
fn bytes_bits_and_text_keep_their_meaning_between_engines() {
    for (from, (kind, value), to, (into, shown), expected) in [
        (Engine::MySql, ("VARBINARY(9)", "'abc'"), Engine::Postgres, ("TEXT", "x"), "abc"),
        (Engine::MySql, ("BIT(4)", "b'0101'"), Engine::Postgres, ("BIT(4)", "x"), "0101"),
        (Engine::Postgres, ("BIT(4)", "B'1010'"), Engine::MySql, ("BIT(32)", "x + 0"), "10"),
        (Engine::Postgres, ("TEXT", r"'\x41'"), Engine::MariaDb, ("BLOB", "x"), r"\x41"),
        (Engine::Sqlite, ("TEXT", r"'\x41'"), Engine::Postgres, ("BYTEA", "convert_from(x, 'UTF8')"), r"\x41"),
        (Engine::Sqlite, ("", "x'41'"), Engine::Sqlite, ("", "quote(x)"), "X'41'"),
    ] {
        let (site, other) = (site(from, &format!("CREATE TABLE t (id INT PRIMARY KEY, x {kind})")), Database::new(to));
        site.db.run(&format!("INSERT INTO t VALUES (1, {value}), (2, {value})"));
        other.run(&format!("CREATE TABLE u (id INT PRIMARY KEY, x {into})"));
        for (mode, keys) in [("insert", ""), ("update", "command = ['cat']"), ("upsert", "feed = 'push'")] {
            site.does(&format!(
                "source = 'main'\nread = 'SELECT * FROM t WHERE {{chunk}}'\nwrite = {{ source = 'other', table = 'u', mode = '{mode}' }}
                 {keys}\n[sources.other]\nurl = '{}'",
                other.url
            ));
            assert_eq!(
                other.run(&format!("SELECT {shown} FROM u")).concat(),
                [expected; 2],
                "{kind} to {into}: {keys}"
            );
        }
    }
}

#[test]
fn an_integer_that_code_rounds_fails_and_one_that_it_writes_as_a_float_is_itself() {
    const AS_FLOATS: &str = "import json, sys
for line in sys.stdin:
    row = json.loads(line, parse_int=float)
    print(json.dumps({**row, 'n': row['n'] + 1}))";
    for engine in Engine::all() {
        let site = site(
            engine,
            "CREATE TABLE t (id INT PRIMARY KEY, n INT, big BIGINT); INSERT INTO t VALUES (1, 0, 1234567890123456789), (2, 0, 5)",
        );
        site.write("floats.py", AS_FLOATS);
        let job = CAT.replace("'cat'", "'python3', 'floats.py'") + "\npure = true";
        site.fails(&job, "CAST(big AS TEXT)");
        site.does(&job.replace(
            '*',
            if engine.is_mysql() { "id, n, CAST(big AS CHAR) AS big" } else { "id, n, CAST(big AS TEXT) AS big" },
        ));
        assert_eq!(site.db.run("SELECT n, big FROM t ORDER BY id"), [["1", "1234567890123456789"], ["1", "5"]]);
    }
}

#[test]
#[ignore = "long"]
fn a_row_that_breaks_a_deferred_key_an_index_or_the_limit_on_size_is_named_and_skipped() {
    let site = site(
        Engine::Postgres,
        "CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
         CREATE TABLE t (id INT PRIMARY KEY, n INT REFERENCES parent DEFERRABLE INITIALLY DEFERRED, body TEXT);
         CREATE INDEX ON t (body); INSERT INTO t SELECT i FROM {1000}",
    );
    let noise = "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 200) g)";
    for (columns, cause) in [
        ("CASE WHEN id = 7 THEN 2 ELSE 1 END AS n".into(), "foreign key"),
        (format!("CASE WHEN id = 7 THEN {noise} END AS body"), "54000"),
        ("CASE WHEN id = 7 THEN repeat('x', 9000000) END AS body".into(), "over the limit of 8 MiB"),
    ] {
        let read = format!("read = \"SELECT id, {columns} FROM t WHERE {{chunk}}\"\nwrite = {{}}");
        site.job(&read);
        site.stride("run j --dry-run").exits(1).says(cause);
        for action in ["", "command = ['cat']"] {
            site.job(&format!("{read}\n{action}\nmax_skipped = 1"));
            let run = site.stride("run j --new --json").exits(1).says(cause).json();
            assert_eq!(
                (&run["state"], &run["rows"], &run["skipped"][0]["key"]),
                (&json!("partial"), &json!(999), &json!("7"))
            );
        }
    }
    assert_eq!(site.db.number("SELECT SUM(n) FROM t"), 999);
}

#[test]
fn replace_and_an_upsert_count_each_row_once() {
    for site in Engine::mysqls().map(Site::embedded) {
        site.db.counters("t", 1_000);
        site.db.counters("u", 500);
        assert_eq!(site.does("sql = 'REPLACE INTO u SELECT id, 1 FROM t WHERE {chunk}'"), 1_000);
        assert_eq!(
            site.does("sql = 'INSERT INTO u SELECT id, 1 FROM t WHERE {chunk} ON DUPLICATE KEY UPDATE n = 2'"),
            1_000
        );
    }
}
