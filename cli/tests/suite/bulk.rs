//! Rows go into PostgreSQL by COPY, which must do just what an INSERT would.

use crate::harness::{COPY, Engine, Services, Site};

fn tables(site: &Site, rows: i64) {
    site.db.counters("t", rows);
    site.db.run("ALTER TABLE t ADD note TEXT; CREATE TABLE u (LIKE t INCLUDING ALL)");
}

#[test]
fn text_that_means_something_to_copy_stays_text_also_through_pgbouncer() {
    let mut site = Site::embedded(Engine::Postgres);
    tables(&site, 6);
    site.db.run(
        r"UPDATE t SET note = (ARRAY['\N', E'a\tb\r\n\\.\n', '', NULL, '\.', repeat('\订', 50000)])[id];
          CREATE FUNCTION is_copied() RETURNS trigger LANGUAGE plpgsql AS
              $$BEGIN NEW.n = (current_query() LIKE 'COPY %')::int; RETURN NEW; END$$;
          CREATE TRIGGER is_copied BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION is_copied()",
    );
    site.head = site.head.replace(&Services::shared().address(0), &Services::shared().address(6));
    assert_eq!(site.does(&format!("{COPY}\nchunk_size = 2")), 6);
    assert_eq!(site.db.run("SELECT id, note FROM u ORDER BY id"), site.db.run("SELECT id, note FROM t ORDER BY id"));
    assert_eq!(site.db.tally("u"), [(1, 6)]);
}

#[test]
fn a_rule_is_heeded_and_a_copy_that_fails_at_any_point_names_its_cause() {
    let site = Site::embedded(Engine::Postgres);
    tables(&site, 300);
    site.db.run("CREATE TABLE v (LIKE t); CREATE RULE also AS ON INSERT TO u DO ALSO INSERT INTO v VALUES (NEW.*)");
    site.does(COPY);
    assert_eq!([site.db.tally("u"), site.db.tally("v")], [[(0, 300)]; 2]);

    site.db.run("DROP RULE also ON u; DELETE FROM u WHERE id <> 150");
    site.job(&format!("{COPY}\nmax_skipped = 1"));
    assert_eq!(site.stride("run j --new --json").json()["skipped"][0]["key"], "150");
    assert_eq!(site.db.tally("u"), [(0, 300)]);

    // This fails before the server reads any row, and is answered twice.
    site.db.run(
        "TRUNCATE u; CREATE FUNCTION closed() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'closed today'; END$$;
         CREATE TRIGGER closed BEFORE INSERT ON u EXECUTE FUNCTION closed()",
    );
    site.fails(&format!("{COPY}\nmax_skipped = 1"), "closed today");
    site.db.run("DROP TRIGGER closed ON u");
    site.stride("retry 3").ok();
    assert_eq!(site.db.tally("u"), [(0, 300)]);
}

#[test]
fn an_update_of_more_rows_than_one_statement_takes_meets_each_once() {
    let site = Site::embedded(Engine::Postgres);
    tables(&site, 3_000);
    let read = "read = 'SELECT id, n + 1 AS n, repeat(md5(id::text), 32) AS note FROM t WHERE {chunk}'";
    assert_eq!(site.does(&format!("{read}\ncommand = ['cat']\npure = true\nwrite = {{}}\nchunk_size = 3000")), 3_000);
    assert_eq!(site.db.number("SELECT COUNT(*) FROM t WHERE n = 1 AND note = repeat(md5(id::text), 32)"), 3_000);
}

#[test]
fn values_that_pass_undecoded_arrive_whole_and_one_that_would_be_rounded_is_still_refused() {
    let site = Site::embedded(Engine::Postgres).in_zone("Asia/Shanghai");
    site.db.run(
        r#"CREATE DOMAIN amount AS NUMERIC(30, 4);
           CREATE TABLE t (id UUID PRIMARY KEY DEFAULT gen_random_uuid(), a amount, b REAL, c TIMESTAMPTZ, d TIMESTAMP(3),
               e JSONB, f DATE, g SMALLINT, h BOOL, i VARCHAR(3), j BYTEA, k UUID);
           INSERT INTO t (a, b, c, d, e, f, g, h, i, j, k) VALUES
               (12345678901234567890.1234, '-0', '0044-03-15 BC', 'infinity', '{"é": 1.10}', '-infinity', -32768, true, '订',
                   '\x00', gen_random_uuid()),
               ('NaN', 'NaN', now(), now(), 'null', now(), 0, false, '', '', NULL);
           INSERT INTO t DEFAULT VALUES; CREATE TABLE u (LIKE t INCLUDING ALL)"#,
    );
    site.job(COPY);
    site.stride("run j --dry-run").ok().says("12345678901234567890.1234");
    assert_eq!(site.does(COPY), 3);
    assert_eq!(site.db.run("SELECT u::text FROM u ORDER BY id"), site.db.run("SELECT t::text FROM t ORDER BY id"));

    site.db.run("TRUNCATE u; ALTER TABLE u ALTER a TYPE NUMERIC(30, 2)");
    site.fails(COPY, "more than its 2 decimal places");
}
