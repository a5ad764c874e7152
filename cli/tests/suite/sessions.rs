//! Users' SQL does what it would in their own client, and Stride's own is unmoved by any setting.

use crate::harness::{CAT, COPY, Engine, INC, LIST, Site, wait_until};

/// A PostgreSQL database with a setting of its own, and 1,000 counters.
fn postgres_with(setting: &str) -> Site {
    let site = Site::embedded(Engine::Postgres);
    site.db.run(&format!("ALTER DATABASE {} SET {setting}", site.db.name));
    site.db.counters("t", 1_000);
    site
}

#[test]
fn postgresql_sql_runs_in_the_servers_zone_and_date_style() {
    let site = postgres_with("timezone = 'America/New_York'");
    site.db.run(&format!("ALTER DATABASE {} SET DateStyle = 'SQL, DMY'", site.db.name));
    site.db.run("ALTER TABLE t ADD at TIMESTAMP DEFAULT (now() AT TIME ZONE 'America/New_York' - interval '1 minute'), ADD day DATE");
    assert_eq!(site.does(&format!("where = 'at >= :run.since AND at < :run.scheduled_at'\n{INC}")), 1_000);
    site.db.run("UPDATE t SET at = now() AT TIME ZONE 'America/New_York'");
    let since = site.json("runs")[0]["scheduled_at"].as_str().unwrap().to_owned();
    let wanted =
        site.db.number(&format!("SELECT COUNT(*) FROM t WHERE at AT TIME ZONE 'America/New_York' >= '{since}'"));
    assert_eq!(
        (site.does(&format!("where = 'at >= :run.since AND at < :run.scheduled_at'\n{INC}")), wanted),
        (1_000, 1_000)
    );
    site.does("sql = \"UPDATE t SET day = '01/02/2027' WHERE {chunk}\"");
    assert_eq!(site.db.run("SELECT DISTINCT day FROM t"), [["2027-02-01"]]);
}

#[test]
fn a_job_in_another_zone_than_its_server_is_refused_until_the_source_says_which_counts() {
    for mut site in Engine::servers().map(Site::embedded) {
        site.db.counters("t", 10);
        site.db.run("ALTER TABLE t ADD day DATE");
        let moment = if site.db.engine.is_mysql() { "FROM_UNIXTIME(1798740000)" } else { "to_timestamp(1798740000)" };
        let job = format!("timezone = 'Asia/Shanghai'\nsql = 'UPDATE t SET day = DATE({moment}) WHERE {{chunk}}'");
        site.refuses(&job, "under [sources.main], set `timezone`");
        site.refuses(&format!("timezone = 'Asia/Shanghai'\nwhere = 'day < :run.date'\n{INC}"), "cannot know");
        // Nothing in these has to do with time.
        site.does(&format!("timezone = 'Asia/Shanghai'\n{INC}"));
        site.does(&format!("timezone = 'Asia/Shanghai'\n{CAT}"));
        site.does(&job.replace("Asia/Shanghai", "UTC"));

        let head = site.head.clone();
        for (zone, day) in
            [("UTC", "2026-12-31"), ("Asia/Shanghai", "2027-01-01"), ("-03:30", "2026-12-31"), ("+06:00", "2027-01-01")]
        {
            site.head = format!("{head}timezone = '{zone}'\n");
            site.does(&job);
            assert_eq!(site.db.run("SELECT DISTINCT day FROM t"), [[day]], "{:?} {zone}", site.db.engine);
        }
        if site.db.engine.is_mysql() {
            site.head = format!("{head}timezone = 'America/New_York'\n");
            site.refuses(&job, "mysql_tzinfo_to_sql");
        }
    }
}

#[test]
fn a_moment_is_copied_to_the_reading_of_the_servers_clock() {
    let site = postgres_with("timezone = 'Asia/Shanghai'");
    site.db.run(
        "ALTER TABLE t ADD at TIMESTAMPTZ DEFAULT '2027-01-01 00:00+00'; CREATE TABLE u (id INT, n INT, at TIMESTAMP)",
    );
    site.does(COPY);
    assert_eq!(site.db.run("SELECT DISTINCT at FROM u"), [["2027-01-01 08:00:00"]]);
}

#[test]
fn postgresqls_formats_change_no_value() {
    let site = postgres_with("extra_float_digits = -3");
    for setting in [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "array_nulls = off",
        "quote_all_identifiers = on",
        "timezone = 'Asia/Shanghai'",
    ] {
        site.db.run(&format!("ALTER DATABASE {} SET {setting}", site.db.name));
    }
    site.db.run(
        "ALTER TABLE t ADD a FLOAT8[] DEFAULT ARRAY[0.1::float8 + 0.2, NULL], ADD b TIMESTAMPTZ[] DEFAULT ARRAY[now()],
         ADD c INTERVAL DEFAULT interval '-1 day' + interval '2 hours', ADD d DATE DEFAULT '2027-02-01'; CREATE TABLE u AS TABLE t",
    );
    site.does(CAT);
    assert_eq!(site.db.number("SELECT COUNT(*) FROM t NATURAL JOIN u"), 1_000);
}

#[test]
fn a_serializable_server_is_honoured_and_its_failures_cost_no_retry() {
    let site = postgres_with("default_transaction_isolation = serializable");
    site.db.run("CREATE TABLE totals (id INT PRIMARY KEY, n BIGINT); INSERT INTO totals VALUES (1, 0)");
    site.does(
        "sql = [\"UPDATE t SET n = n + (current_setting('transaction_isolation') = 'serializable')::int WHERE {chunk}\",
            'UPDATE totals SET n = n + (SELECT COUNT(*) FROM t WHERE {chunk}) WHERE id = 1']",
    );
    assert_eq!([site.db.tally("t"), site.db.tally("totals")], [[(1, 1_000)], [(1_000, 1)]]);
}

#[test]
fn a_list_that_no_locked_keys_hold_together_sees_one_state_of_its_tables() {
    for engine in Engine::servers() {
        for (table, rows) in [("", "1 = 1"), ("table = 't'\nshares_key_with = 'u.id'", "{bounds:u.id}")] {
            let site = Site::embedded(engine);
            site.db.counters("t", 2);
            site.db.counters("u", 2);
            site.db.run("UPDATE u SET n = 1 WHERE id = 1; CREATE TABLE a (id INT, n INT)");
            let nap = if table.is_empty() { engine.sleep(2.0) } else { engine.nap("t", 2.0) };
            site.jobs(&format!(
                "[jobs.j]\n{table}\nsql = ['INSERT INTO a SELECT * FROM u WHERE n = 1 AND {rows}', '{nap}', 'DELETE FROM u WHERE n = 1 AND {rows}']"
            ));
            let mut run = site.spawn("stride", "run j");
            let is_napping = |sql: &String| sql.to_lowercase().contains("sleep(") && !sql.contains("EXPLAIN");
            wait_until("it is between the two", || site.db.statements().iter().any(is_napping));
            // MySQL locks what the INSERT read, and may pick the application as a deadlock's victim.
            wait_until("the application has written", || {
                site.db.session().try_rows("UPDATE u SET n = 1 WHERE id = 2").is_ok()
            });
            run.wait().ok();
            assert_eq!(
                site.db.run("SELECT id FROM a UNION ALL SELECT id FROM u ORDER BY 1").concat(),
                ["1", "2"],
                "{engine:?} {table}"
            );
        }
    }
}

#[test]
fn what_one_jobs_sql_sets_does_not_reach_the_next() {
    let site = Site::embedded(Engine::Postgres).with("[consumer]\nthreads = 1");
    site.db.counters("t", 10);
    site.db.run("CREATE SCHEMA other; CREATE TABLE other.t AS TABLE t");
    site.job(&format!("{INC}\nbefore = {{ sql = 'SET search_path = other, public' }}"));
    site.stride("run j").ok();
    assert_eq!([site.db.tally("public.t"), site.db.tally("other.t")], [[(1, 10)], [(0, 10)]]);
}

#[test]
fn a_mysql_procedure_may_use_a_temporary_table() {
    for site in Engine::mysqls().map(Site::embedded) {
        site.db.counters("t", 1_000);
        site.db.run(
            "CREATE PROCEDURE bump(low INT, high INT) BEGIN
                CREATE TEMPORARY TABLE picked AS SELECT id FROM t WHERE id BETWEEN low AND high;
                UPDATE t JOIN picked USING (id) SET n = n + 1;
             END",
        );
        site.does("sql = 'CALL bump((SELECT MIN(id) FROM t WHERE {chunk}), (SELECT MAX(id) FROM t WHERE {chunk}))'");
        assert_eq!(site.db.tally("t"), [(1, 1_000)]);
    }
}

#[test]
fn sqlite_heeds_foreign_keys_and_read_only_as_its_url_says() {
    let mut site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 100);
    site.db.run("CREATE TABLE child (n INT REFERENCES t ON DELETE CASCADE); CREATE INDEX i ON child (n); INSERT INTO child SELECT id FROM t");
    site.does("sql = 'INSERT OR REPLACE INTO t SELECT id, n + 1 FROM t WHERE {chunk}'");
    let delete = "sql = 'DELETE FROM t WHERE {chunk} AND id > 60'";
    site.refuses(delete, "?foreign_keys=on");
    assert_eq!((site.db.tally("t"), site.db.number("SELECT COUNT(*) FROM child")), (vec![(1, 100)], 100));

    let head = site.head.clone();
    site.head = head.replace("data.db", "data.db?mode=ro");
    site.job(LIST);
    site.stride("run j").exits(1).says("readonly");
    site.head = head.replace("data.db", "data.db?foreign_keys=on");
    site.does(delete);
    assert_eq!((site.db.tally("t"), site.db.number("SELECT COUNT(*) FROM child")), (vec![(1, 60)], 60));
}

#[test]
fn a_url_may_list_hosts_and_ask_for_the_one_that_writes() {
    let mut site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 10);
    let services = crate::harness::Services::shared();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let hosts = format!("{closed},{},{}", services.address(7), services.address(0));
    let url = site.db.url.replace(&services.address(0), &hosts) + "?target_session_attrs=read-write&connect_timeout=3";
    site.head = site.head.replace(&site.db.url, &url);
    assert_eq!(site.does(INC), 10);
}

#[test]
fn behind_pgbouncer_a_type_of_the_users_own_leaves_no_statement_behind() {
    let (mut site, services) = (Site::embedded(Engine::Postgres), crate::harness::Services::shared());
    site.db.counters("t", 100);
    site.db.run("CREATE TYPE mood AS ENUM ('sad', 'glad'); ALTER TABLE t ADD mood mood DEFAULT 'sad'");
    site.head = site.head.replace(&services.address(0), &services.address(6));
    for _ in 0..3 {
        assert_eq!(site.does(&format!("where = 'mood = :mood'\nparams = {{ mood = 'sad' }}\n{CAT}")), 100);
    }
}
