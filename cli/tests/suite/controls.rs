//! What `retry`, `--limit` and `cancel --abandon` do at their edges, and SQL that could reach past the ledger.

use crate::harness::{Engine, Site};

#[test]
fn a_limit_counts_only_chunks_that_are_not_done() {
    let site = Site::embedded(Engine::Postgres);
    let store = format!("[store]\nurl = '{}'", site.db.url);
    let site = site.with(&store);
    site.counting(60, "range_size = 20\nchunk_size = 5\nretries = 0");
    site.db.run("ALTER TABLE t ADD CONSTRAINT narrow CHECK (n = 0 OR id NOT BETWEEN 26 AND 40)");
    assert_eq!(site.stride("run count --json").exits(1).json()["rows"], 45);
    site.db.run("ALTER TABLE t DROP CONSTRAINT narrow");
    // As a retry that was interrupted leaves it.
    let prefix = format!("stride_{}", site.namespace);
    let reopen = format!(
        "UPDATE {prefix}_runs SET state = 'paused', finished_at = NULL;
         UPDATE {prefix}_ranges SET state = 'pending' WHERE state = 'failed'"
    );
    site.db.run(&reopen);
    assert_eq!(site.json("run count --limit 1")["rows"], 50);
    assert_eq!(site.json("run count")["rows"], 60);
    assert_eq!(site.db.tally("t"), [(1, 60)]);
}

#[test]
fn retry_refuses_sql_that_no_longer_has_a_chunk() {
    let site = Site::embedded(Engine::Postgres);
    site.counting(20, "chunk_size = 5\nretries = 0");
    site.db.run("ALTER TABLE t ADD CONSTRAINT narrow CHECK (n = 0 OR id < 11)");
    site.stride("run count").exits(1);
    site.db.run("ALTER TABLE t DROP CONSTRAINT narrow");
    site.jobs("[jobs.count]\nsql = 'UPDATE t SET n = n + 1'");
    site.stride("retry 1").exits(2).says("no {chunk}");
    assert_eq!(site.db.tally("t"), [(0, 10), (1, 10)]);
}

#[test]
fn a_run_whose_database_is_gone_ends_only_when_it_is_abandoned() {
    let site = Site::embedded(Engine::Postgres);
    site.counting(20, "chunk_size = 5");
    site.stride("run count --limit 1").ok();
    site.stride("resume 1").ok();
    site.db.run("DROP TABLE stride_gates");
    site.stride("cancel 1").says("gate");
    assert_eq!(site.json("status 1")["state"], "stopping");
    site.stride("cancel 1 --abandon").says("may be too low");
    assert_eq!(site.ended(1)["state"], "cancelled");
}

#[test]
fn what_a_function_in_read_writes_is_not_committed() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 5);
    site.db.run("CREATE TABLE calls (id BIGINT)");
    site.db.run(
        "CREATE FUNCTION bump(key BIGINT) RETURNS INT LANGUAGE sql AS 'INSERT INTO calls VALUES (key) RETURNING 1'",
    );
    site.jobs("[jobs.count]\ntable = 't'\nread = 'SELECT id, bump(id) AS n FROM t WHERE {chunk}'\nwrite = {}");
    site.stride("run count --dry-run").ok();
    assert_eq!(site.db.number("SELECT COUNT(*) FROM calls"), 0);
}

#[test]
fn a_list_whose_first_statement_could_hide_rows_from_the_second_changes_nothing() {
    let site = Site::embedded(Engine::Postgres);
    site.db.run("CREATE TABLE t AS SELECT i / 2 AS k, 0 AS n FROM generate_series(1, 9) i; CREATE INDEX ON t (k)");
    let sql = "['UPDATE t SET n = 1 WHERE {chunk}', 'UPDATE t SET n = 2 WHERE {chunk}']";
    site.jobs(&format!("[jobs.count]\ntable = 't'\nkey = 'k'\nwhere = 'n = 0'\nsql = {sql}"));
    site.stride("run count").exits(1).says("add a primary key");
    assert_eq!(site.db.tally("t"), [(0, 9)]);
}
