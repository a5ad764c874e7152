//! What triggers, partitions and a second database do out of a job's sight.

use crate::harness::{Database, Engine, INC, Site, wait_until};
use rustix::process::Signal;

fn on_delete(engine: Engine, statement: &str) -> String {
    match engine {
        Engine::Postgres => format!(
            "CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {statement}; RETURN OLD; END$$;
             CREATE TRIGGER tidy AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION tidy()"
        ),
        Engine::Sqlite => format!("CREATE TRIGGER tidy AFTER DELETE ON t BEGIN {statement}; END"),
        _ => format!("CREATE TRIGGER tidy AFTER DELETE ON t FOR EACH ROW {statement}"),
    }
}

#[test]
fn rows_that_a_trigger_deletes_are_archived_too_or_the_job_is_refused_and_an_undo_owns_up_to_them() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 3);
        site.db.counters("u", 3);
        site.db.run(&on_delete(engine, "DELETE FROM u WHERE id = OLD.id"));
        let archive = "where = 'n = 0'\narchive = { suffix = '_old' }";
        site.refuses(archive, "would delete rows of \"u\"");
        site.job("sql = 'DELETE FROM t WHERE {chunk}'\nundo = true");
        site.stride("run j").exits(2).says("the trigger \"tidy\" deletes rows of \"u\"");
        site.does(&format!("{archive}\nchildren = ['u.id']"));
        assert_eq!([site.db.tally("t_old"), site.db.tally("u_old")], [[(0, 3)]; 2], "{engine:?}");
    }
}

#[test]
fn a_table_without_transactions_is_found_behind_a_trigger_and_among_partitions() {
    let site = Site::embedded(Engine::MariaDb);
    site.db.counters("t", 3);
    site.db.run("CREATE TABLE history (id BIGINT) ENGINE = MyISAM");
    site.db.run("CREATE TRIGGER noted AFTER UPDATE ON t FOR EACH ROW INSERT INTO history VALUES (NEW.id)");
    site.job(INC);
    site.stride("run j --dry-run").exits(2).says("\"history\" has no transactions");
    assert_eq!(site.db.number("SELECT COUNT(*) FROM history"), 0);

    let site = Site::embedded(Engine::Postgres);
    site.db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id); CREATE UNLOGGED TABLE rest PARTITION OF t DEFAULT");
    site.refuses(INC, "\"rest\" is unlogged");
}

#[test]
fn a_key_that_moves_at_every_update_is_refused_unless_the_job_picks_its_rows_by_it() {
    let site = Site::embedded(Engine::MariaDb);
    site.db.counters("t", 3);
    site.db.run("ALTER TABLE t ADD at TIMESTAMP DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP, ADD INDEX (at)");
    let delete = "key = 'at'\nsql = 'DELETE FROM t WHERE {chunk}'";
    site.refuses(delete, "every update changes the key \"at\"");
    assert_eq!(site.does(&format!("{delete}\nwhere = \"at < '2021-01-01'\"")), 3);
}

#[test]
fn a_step_that_commits_apart_from_the_ledger_is_not_repeated_after_a_crash() {
    let target = Database::new(Engine::Postgres);
    let site = Site::embedded(Engine::Postgres).with_source("target", &target.url, "");
    target.counters("t", 0);
    site.db.counters("t", 3);
    site.db.counters("u", 1);
    site.db.run(
        "CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
            $$BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END$$;
         CREATE CONSTRAINT TRIGGER held AFTER UPDATE ON u INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION held()",
    );
    site.job(
        "source = 'main'\nread = 'SELECT * FROM t WHERE {chunk}'\nwrite = { source = 'target', mode = 'insert' }
        after = { sql = 'UPDATE u SET n = n + 1' }",
    );
    let mut holder = site.db.session();
    holder.run("SELECT pg_advisory_lock(1)");
    let mut first = site.spawn("stride", "run j");
    wait_until("its COMMIT waits", || {
        site.db.number(
            "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'",
        ) == 1
    });
    first.signal(Signal::KILL);
    first.wait();
    holder.run("SELECT pg_advisory_unlock(1)");
    wait_until("it has committed", || site.db.tally("u") == [(1, 1)]);
    site.stride("run j").exits(1).says("outcome unknown");
    assert_eq!(site.db.tally("u"), [(1, 1)]);
    site.stride("retry 1").ok();
    assert_eq!((site.db.tally("u"), target.tally("t")), (vec![(2, 1)], vec![(0, 3)]));
}
