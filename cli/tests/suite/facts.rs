//! Every piece proves its work: its table is the one that was planned, and it changes what it holds.

use crate::harness::{CAT, COPY, Database, Engine, INC, LIST, Proxy, Site, wait_until};
use serde_json::json;

fn counters(engine: Engine) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", 1_000);
    site
}

/// Runs `j`, one slow chunk at a time, and makes a change while it is under way.
fn with_change(site: &Site, keys: &str, done: &str, change: &str) -> crate::harness::Output {
    site.job(&format!("{keys}\nmax_chunks = 1\nmax_rows_per_second = 400"));
    let mut run = site.spawn("stride", "run j --new");
    wait_until("some rows are done", || site.db.number(&format!("SELECT COUNT(*) FROM {done}")) >= 200);
    site.db.run(change);
    run.wait()
}

#[test]
fn columns_that_change_under_a_read_fail_the_run_and_a_retry_goes_on_with_the_new_ones() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.run(&format!(
            "CREATE TABLE t (id INT PRIMARY KEY, price INT, old_fee INT, tax INT);
             CREATE TABLE u (id INT PRIMARY KEY, price INT, old_fee INT, tax INT, discount INT);
             INSERT INTO t SELECT i, 1, 2, 3 FROM {}",
            engine.series(1_000)
        ));
        let change = "ALTER TABLE t DROP old_fee; ALTER TABLE t ADD discount INT DEFAULT 4";
        with_change(&site, COPY, "u", change).exits(1).says("gone: old_fee");
        site.stride("retry 1").ok();
        assert_eq!(
            site.db.run("SELECT COUNT(*), MIN(tax), MAX(tax), MAX(old_fee), MAX(discount) FROM u"),
            [["1000", "3", "3", "2", "4"]]
        );
    }
}

#[test]
fn a_date_that_becomes_a_time_under_a_call_keeps_its_time() {
    for engine in Engine::servers() {
        let site = counters(engine);
        site.db.run("ALTER TABLE t ADD at DATE DEFAULT '2027-01-01'");
        let alter = if engine.is_mysql() { "MODIFY at DATETIME" } else { "ALTER at TYPE timestamp" };
        let keys =
            "read = 'SELECT id, n + 1 AS n, at FROM t WHERE {chunk}'\ncommand = ['cat']\npure = true\nwrite = {}";
        let change = format!("ALTER TABLE t {alter}; UPDATE t SET at = '2027-01-01 10:00'");
        // MySQL alters a column's type by swapping in a copy of the table.
        let run = with_change(&site, keys, "t WHERE n = 1", &change);
        match run.status {
            0 => {}
            _ if run.has("rebuilt") => _ = site.stride("run j --yes").ok(),
            _ => _ = run.says("gone: at date"),
        }
        if site.json("status 1")["state"] == "failed" {
            site.stride("retry 1").ok();
        }
        assert_eq!(site.db.number("SELECT COUNT(*) FROM t WHERE n = 1 AND at = '2027-01-01 10:00'"), 1_000);
    }
}

#[test]
fn ddl_that_changes_nothing_that_the_job_relies_on_does_not_stop_it() {
    for engine in Engine::all() {
        let site = counters(engine);
        let change = "ALTER TABLE t ADD note VARCHAR(9); CREATE INDEX by_n ON t (n)";
        with_change(&site, INC, "t WHERE n = 1", change).ok();
        assert_eq!(site.db.tally("t"), [(1, 1_000)]);
    }
}

#[test]
fn a_key_that_changes_its_collation_fails_the_run_for_good() {
    for engine in Engine::servers() {
        let site = Site::embedded(engine);
        let (kind, change) = match engine {
            Engine::Postgres => ("TEXT COLLATE \"C\"", "ALTER id TYPE TEXT COLLATE \"und-x-icu\""),
            _ => ("VARCHAR(9) COLLATE utf8mb4_bin", "MODIFY id VARCHAR(9) COLLATE utf8mb4_general_ci"),
        };
        site.db.run(&format!(
            "CREATE TABLE t (id {kind} PRIMARY KEY, n INT);
             INSERT INTO t SELECT CONCAT(CASE WHEN i % 2 = 0 THEN 'a' ELSE 'B' END, i), 0 FROM {}",
            engine.series(1_000)
        ));
        assert_ne!(with_change(&site, INC, "t WHERE n = 1", &format!("ALTER TABLE t {change}")).status, 0);
        site.stride("resume 1 --yes");
        let again = if site.json("status 1")["state"] == "failed" { "retry 1 --yes" } else { "run j" };
        site.stride(again).exits(1).says("its chunks no longer fit");
        assert_eq!(site.db.number("SELECT MAX(n) FROM t"), 1);
    }
}

#[test]
fn a_swapped_table_pauses_the_run_until_someone_says_that_it_is_a_cut_over() {
    for engine in Engine::all() {
        let site = counters(engine);
        site.db.counters("earlier", 1_000);
        let swap = match engine.is_mysql() {
            true => "RENAME TABLE t TO old, earlier TO t",
            false => "BEGIN; ALTER TABLE t RENAME TO old; ALTER TABLE earlier RENAME TO t; COMMIT",
        };
        with_change(&site, INC, "t WHERE n = 1", swap).exits(1).says("paused").says("was swapped");
        site.stride("run j").exits(2).says("--yes");
        site.stride("resume 1").exits(2).says("was swapped");
        site.stride("run j --yes").ok();
        assert_eq!(site.db.number("SELECT (SELECT SUM(n) FROM t) + (SELECT SUM(n) FROM old)"), 1_000);
    }
}

#[test]
fn a_copy_does_not_go_on_from_another_database() {
    for engine in Engine::all() {
        let (site, other, target) = (counters(engine), Database::new(engine), Database::new(Engine::Postgres));
        other.counters("t", 1_000);
        target.counters("u", 0);
        let mut site = site.with(&format!("[sources.target]\nurl = '{}'", target.url));
        let copy = format!("source = 'main'\n{}", COPY.replace("table =", "source = 'target', table ="));
        site.job(&copy);
        site.stride("run j --limit 4").ok();
        site.head = site.head.replace(&site.db.url, &other.url);
        site.job(&copy);
        site.stride("run j").exits(1).says("is another database");
        assert_eq!(target.tally("u"), [(0, 400)]);
    }
}

#[test]
fn a_consumer_with_another_database_path_or_zone_does_nothing_of_the_run() {
    let (site, other) = (Site::shared_store(Engine::Postgres), Database::new(Engine::Postgres));
    [&site.db, &other].iter().for_each(|db| db.counters("t", 1_000));
    site.db.run("CREATE SCHEMA tenant; CREATE TABLE tenant.t AS TABLE t");
    site.job(&format!("{INC}\nledger = false\nrange_size = 100"));
    let (store, _producer) =
        (format!("namespace = '{}'\n[store]\nurl = '{}'", site.namespace, site.db.url), site.producer());
    for (round, (source, cause)) in (1..).zip([
        (format!("url = '{}'", other.url), "is another database"),
        (format!("url = '{}?options=-csearch_path%3Dtenant,public'", site.db.url), "takes \"t\" for tenant.t"),
        (format!("url = '{}'\ntimezone = '+08:00'", site.db.url), "another time zone"),
    ]) {
        site.write("odd.toml", &format!("{store}\n[sources.main]\n{source}"));
        wait_until("no consumer is left", || site.list("nodes").len() == 1);
        let mut odd = site.spawn("stride-consumer", "-c odd.toml --listen 127.0.0.1:0").ready();
        site.stride("run j --detach").ok();
        site.run_when(round, |run| {
            run["waiting_on"].as_str().is_some_and(|what| what.contains("run's database") && what.contains(cause))
        });
        let mut sound = site.consumer();
        assert_eq!(site.ended(round)["state"], "succeeded");
        assert_eq!(
            [site.db.tally("t"), site.db.tally("tenant.t"), other.tally("t")],
            [[(round, 1_000)], [(0, 1_000)], [(0, 1_000)]]
        );
        for consumer in [&mut odd, &mut sound] {
            consumer.signal(rustix::process::Signal::TERM);
            consumer.wait();
        }
    }
}

#[test]
fn sql_that_leaves_its_chunk_in_a_way_that_no_text_shows_changes_nothing() {
    for engine in Engine::all() {
        let site = counters(engine);
        let near = "SELECT o.id FROM t, t AS o WHERE {chunk} AND o.id <= 50";
        let sql = format!("UPDATE t SET n = n + 1 WHERE id IN (SELECT id FROM ({near} GROUP BY o.id) AS near)");
        site.fails(&format!("sql = '{sql}'"), "beyond_chunk");
        site.fails(
            &format!("sql = ['UPDATE t SET n = n WHERE {{chunk}}', '{sql}']"),
            "50 rows of the job's table in a piece that holds 1",
        );
        assert_eq!(site.db.tally("t"), [(0, 1_000)]);
        // It passes the first piece, and leaves only a later one.
        site.fails(
            &format!(
                "max_chunks = 1\nsql = '{}'",
                sql.replace("o.id <= 50", "(o.id = t.id OR (t.id = 950 AND o.id < 50))")
            ),
            "149 rows",
        );
        assert_eq!(site.db.tally("t"), [(0, 100), (1, 900)]);
    }
}

#[test]
fn a_key_with_many_rows_and_an_update_of_two_tables_are_not_taken_for_that() {
    for engine in Engine::all() {
        let site = counters(engine);
        site.db.run("ALTER TABLE t ADD c INT; UPDATE t SET c = CASE WHEN id > 300 THEN 999 ELSE id END; CREATE INDEX by_c ON t (c)");
        assert_eq!(site.does(&format!("{INC}\nkey = 'c'")), 1_000);
        if engine.is_mysql() {
            site.db.counters("u", 1_000);
            site.does("sql = 'UPDATE t JOIN u ON u.id = t.id SET t.n = t.n + 1, u.n = u.n + 1 WHERE {chunk}'");
        }
        assert_eq!(site.db.tally("t"), [(1 + i64::from(engine.is_mysql()), 1_000)]);
    }
}

#[test]
fn a_write_that_meets_no_row_is_no_success() {
    for engine in Engine::all() {
        let site = counters(engine);
        site.db.counters("u", 999);
        let update = "read = 'SELECT id, 1 AS n FROM t WHERE {chunk}'\nwrite = { table = 'u' }";
        site.fails(update, "id = 1000 meets no row");
        site.job(&format!("{update}\nmax_skipped = 1"));
        let run = site.stride("run j --new --json").exits(1).json();
        assert_eq!(
            [&run["state"], &run["written"], &run["skipped"][0]["key"]],
            [&json!("partial"), &json!(999), &json!("1000")]
        );

        let silent = CAT.replace("['cat']", "['sh', '-c', 'cat >/dev/null']");
        site.fails(&format!("{silent}\nafter = {{ sql = 'DELETE FROM t' }}"), "may_be_empty");
        assert_eq!(site.does(&silent.replace("write = {}", "write = { may_be_empty = true }")), 1_000);
        assert_eq!(site.json("status 4")["written"], 0);
    }
}

#[test]
fn a_trigger_that_drops_an_update_which_changes_nothing_is_no_fault() {
    let site = counters(Engine::Postgres);
    site.db.run(
        "CREATE TRIGGER same BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    );
    assert_eq!(site.does(CAT), 1_000);
}

#[test]
fn row_level_security_never_makes_a_success_of_rows_that_were_not_written() {
    let mut site = counters(Engine::Postgres);
    let user = site.db.name.clone();
    site.db.run(&format!(
        "CREATE USER {user} PASSWORD 'secret'; GRANT ALL ON t TO {user}; GRANT ALL ON SCHEMA public TO {user};
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY sees ON t FOR SELECT USING (true)"
    ));
    site.head = site.head.replace("stride:stride-local", &format!("{user}:secret"));
    for keys in [INC, LIST, CAT] {
        site.refuses(keys, "no UPDATE policy");
    }
    site.db.run("CREATE POLICY changes ON t FOR UPDATE USING (id <> 500)");
    for keys in [LIST.into(), format!("{CAT}\npure = true"), CAT.into()] {
        site.fails(&keys, "row-level security");
    }
    assert_eq!(site.does(&format!("{LIST}\nwhere = 'id <> 500'")), 999);
    site.db.run("ALTER POLICY sees ON t USING (id::text = current_setting('app.tenant', true))");
    site.refuses(INC, "app.tenant, which is not set");
    site.db.run(&format!("ALTER ROLE {user} SET app.tenant = '7'"));
    assert_eq!(site.does(INC), 1);
    site.db.run(&format!("DROP OWNED BY {user}; DROP USER {user}"));
}

#[test]
fn the_checks_cost_a_plain_piece_one_round_trip() {
    let mut site = counters(Engine::Postgres);
    let proxy = Proxy::before(&site.db.url);
    site.head = site.head.replace(&site.db.url, &proxy.url);
    site.does(&format!("{INC}\nmax_chunks = 1"));
    // BEGIN, the ledger, the statement, the gate and COMMIT are five.
    let trips = proxy.round_trips();
    assert_eq!(trips[trips.len() - 9..], [6; 9]);
}
