//! What `stride check` finds, that the mends it prints work, and what `run` refuses before it changes a row.

use crate::harness::{Engine, Output, Site};

const ADD: &str = "UPDATE t SET n = n + 1 WHERE {chunk}";

fn with_table(engine: Engine) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", 200);
    site
}

/// Writes the job `j`, whose `table` is on line 5 and whose `sql` is on line 6.
fn job(site: &Site, sql: &str, keys: &str) {
    site.jobs(&format!("[jobs.j]\ntable = 't'\nsql = '{sql}'\n{keys}"));
}

/// Runs, as an administrator, the statements that a command printed.
#[track_caller]
fn mend(site: &Site, output: &Output) {
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let statements: Vec<_> = lines.filter(|line| line.ends_with(';')).collect();
    assert!(!statements.is_empty(), "{output:?}");
    statements.iter().for_each(|sql| drop(site.db.run(sql.trim_start_matches("help: "))));
}

/// A site whose file names an account with as few rights as let it connect.
struct Restricted(Site);

impl Restricted {
    fn new(engine: Engine) -> Self {
        let mut site = with_table(engine);
        let user = &site.db.name;
        site.db.run(&match engine {
            Engine::Postgres => format!("CREATE USER {user} PASSWORD 'secret'"),
            _ => format!(
                "CREATE USER {user} IDENTIFIED BY 'secret'; CREATE TABLE door (n INT); GRANT SELECT ON door TO {user}"
            ),
        });
        site.head = site.head.replace("stride:stride-local", &format!("{user}:secret"));
        Self(site)
    }
}

impl Drop for Restricted {
    fn drop(&mut self) {
        let (mut admin, user) = (self.0.db.session(), &self.0.db.name);
        admin.try_rows(&format!("DROP OWNED BY {user}")).ok();
        admin.try_rows(&format!("DROP USER {user}")).ok();
    }
}

#[test]
fn a_sound_job_passes_and_nothing_is_made() {
    for site in Engine::all().map(with_table) {
        site.db.counters("u", 200);
        let joined = "UPDATE t SET n = (SELECT u.n FROM u WHERE u.id = t.id) WHERE {chunk}";
        let other_key = "UPDATE u SET id = id WHERE {bounds:u.id}";
        let copy = "INSERT INTO u SELECT id + 1000, n FROM t WHERE {chunk}";
        site.jobs(&format!("[jobs.j]\ntable = 't'\nsql = ['{ADD}', '{joined}', '{copy}']\nwhere = 'n = 0'"));
        site.stride("check").ok().says("the first run makes").says("job j: ready");
        let grouped = "(SELECT n, COUNT(*) AS c FROM t WHERE {chunk} GROUP BY n) AS g";
        job(&site, &format!("INSERT INTO u SELECT n, c FROM {grouped}"), "");
        site.stride("check").ok();
        site.db.run("ALTER TABLE t RENAME TO things");
        site.jobs(&format!("[jobs.j]\ntable = 'things'\nsql = '{other_key}'"));
        site.stride("check").ok();
        assert!(site.db.session().try_rows("SELECT 1 FROM stride_gates").is_err());
        assert_eq!((site.path().read_dir().unwrap().count(), site.db.tally("things")), (1, vec![(0, 200)]));
    }
}

#[test]
fn keys_with_no_index_get_indexes_that_mend_them() {
    for site in Engine::all().map(Site::embedded) {
        site.db.run("CREATE TABLE t (k INT, n INT); CREATE TABLE u (k INT); INSERT INTO t VALUES (1, 0), (2, 0)");
        job(&site, ADD, "");
        site.stride("check").exits(2).says("no primary key");
        job(&site, ADD, "key = 'k'\nshares_key_with = ['u.k']");
        site.stride("run j").ok().says("no index");
        mend(&site, &site.stride("check").exits(2).says("stride.toml:7").says("2 problems"));
        site.stride("check").ok();
    }
}

#[test]
fn a_plan_that_scans_a_table_for_each_chunk_is_found() {
    for site in Engine::all().map(with_table) {
        site.db.run("CREATE TABLE u (t_id BIGINT, m INT); INSERT INTO u SELECT id, 1 FROM t; CREATE TABLE v (m INT)");
        let statements = [
            "UPDATE t SET n = (SELECT SUM(m) FROM u WHERE t_id = t.id) WHERE {chunk}",
            "INSERT INTO v SELECT m FROM t LEFT JOIN u ON t_id = t.id WHERE {chunk}",
            "DELETE FROM u WHERE {bounds:u.t_id}",
        ];
        for sql in statements {
            job(&site, sql, "");
            site.stride("check").exits(2).says("scans all of u").says("stride.toml:6");
        }
        site.db.run("CREATE INDEX u_by_t ON u (t_id)");
        for sql in statements {
            job(&site, sql, "");
            site.stride("check").ok();
        }
    }
}

#[test]
fn a_myisam_table_is_refused_until_it_is_converted() {
    for site in Engine::mysqls().map(with_table) {
        site.db.run("ALTER TABLE t ENGINE = MyISAM; CREATE TABLE u (id INT, n INT) ENGINE = MyISAM");
        job(&site, ADD, "ledger = false");
        site.stride("run j --dry-run").exits(2).says("rolled back");
        site.stride("run j").ok();
        for sql in [ADD, "INSERT IGNORE INTO `u` SELECT * FROM t WHERE {chunk}"] {
            job(&site, sql, "");
            site.stride("run j").exits(2).says("MyISAM");
            site.stride("run j --dry-run").exits(2).says("MyISAM");
            mend(&site, &site.stride("check").exits(2).says("MyISAM"));
            site.stride("run j").ok();
        }
        assert_eq!((site.db.tally("t"), site.db.tally("u")), (vec![(2, 200)], vec![(2, 200)]));
    }
}

#[test]
fn a_myisam_table_may_be_read_but_not_written_by_a_step() {
    let site = with_table(Engine::MariaDb);
    site.db.run("CREATE TABLE u LIKE t; ALTER TABLE t ENGINE = MyISAM");
    let copy = "INSERT INTO u SELECT * FROM t WHERE {chunk}";
    job(&site, copy, "after = { sql = 'DELETE FROM t' }");
    site.stride("run j").exits(2).says("MyISAM");
    job(&site, copy, "");
    site.stride("run j").ok();
    assert_eq!(site.db.tally("u"), [(0, 200)]);
}

#[test]
fn a_trigger_does_not_run_on_a_myisam_table() {
    let site = with_table(Engine::MariaDb);
    site.db.run("ALTER TABLE t ENGINE = MyISAM");
    job(&site, ADD, "every = '1s'");
    let _server = site.serve();
    let run = site.ended(1);
    assert!(run["state"] == "failed" && run["error"].as_str().unwrap().contains("MyISAM"), "{run}");
    assert_eq!(site.db.tally("t"), [(0, 200)]);
}

#[test]
fn an_unlogged_table_gets_postgresqls_own_mend() {
    let site = with_table(Engine::Postgres);
    site.db.run("ALTER TABLE t SET UNLOGGED");
    job(&site, ADD, "");
    mend(&site, &site.stride("check").exits(2).says("unlogged"));
    site.stride("check").ok();
}

#[test]
fn sql_that_moves_the_key_commits_or_alters_is_found() {
    for site in Engine::all().map(with_table) {
        job(&site, "UPDATE t SET n = 1, ID = id + 1000 WHERE {chunk}", "");
        site.stride("check").exits(2).says("changes the key");
        for (second, said) in [("COMMIT", "COMMIT"), ("ALTER TABLE t ADD m INT", "ALTER")] {
            site.jobs(&format!("[jobs.j]\ntable = 't'\nsql = ['{ADD}', '{second}']"));
            site.stride("check").exits(2).says(said).says("stride.toml:6");
            job(&site, &format!("{ADD}; {second}"), "");
            site.stride("run j").exits(2).says(said);
        }
        assert_eq!(site.db.tally("t"), [(0, 200)]);
    }
}

#[test]
fn a_missing_table_column_or_parameter_stops_a_run_before_it_starts() {
    for site in Engine::all().map(with_table) {
        for (keys, line) in [
            (format!("table = 'absent'\nsql = '{ADD}'"), 5),
            (format!("table = 't'\nsql = ['{ADD}', 'UPDATE t SET absent = 1 WHERE {{chunk}}']"), 6),
            ("table = 't'\nsql = 'INSERT INTO absent SELECT * FROM t WHERE {chunk}'".into(), 6),
            ("table = 't'\nsql = 'UPDATE t SET n = :absent WHERE {chunk}'\ncron = '@daily'".into(), 6),
            (format!("table = 't'\nsql = '{ADD}'\nkey = 'absent'"), 7),
            (format!("table = 't'\nsql = '{ADD}'\nwhere = 'absent = 1'"), 7),
            ("table = 't'\nread = 'SELECT id FROM t WHERE {chunk}'\nwrite = { table = 'absent' }".into(), 7),
        ] {
            site.jobs(&format!("[jobs.j]\n{keys}"));
            for command in ["check", "run j", "run j --dry-run"] {
                site.stride(command).exits(2).says("absent").says(&format!("stride.toml:{line}"));
            }
        }
        assert_eq!((site.db.tally("t"), site.list("runs")), (vec![(0, 200)], vec![]));
    }
}

#[test]
fn sql_with_an_alias_that_the_job_lacks_is_told_so() {
    for site in Engine::all().map(with_table) {
        job(&site, "UPDATE t AS o SET n = o.n + 1 WHERE {chunk}", "");
        site.stride("run j").exits(2).says("`alias`");
    }
}

#[test]
fn sql_is_checked_when_it_runs_once_or_waits_for_a_parameter() {
    for site in Engine::all().map(with_table) {
        job(&site, "UPDATE t SET n = n * :rate WHERE {chunk}", "after = { sql = 'DELETE FROM t WHERE n = :run.id' }");
        site.stride("check").ok().says("--param rate=").says("job j: ready");
        job(&site, "UPDATE t SET absent = :rate WHERE {chunk}", "");
        site.stride("check").exits(2).says("absent");
        job(&site, ADD, "after = { sql = 'DELETE FROM absent' }");
        site.stride("check").exits(2).says("absent").says("stride.toml:7");
        site.jobs("[jobs.j]\nsql = 'DELETE FROM absent'");
        site.stride("check").exits(2).says("absent");
    }
}

#[test]
fn the_printed_grants_and_ddl_are_all_that_an_account_needs() {
    for Restricted(site) in Engine::servers().map(Restricted::new).collect::<Vec<_>>().iter() {
        site.db.run("CREATE TABLE archive (id BIGINT, n INT)");
        let sql = "['INSERT INTO archive SELECT * FROM t WHERE {chunk}', 'DELETE FROM t WHERE {chunk}']";
        site.jobs(&format!("[jobs.j]\ntable = 't'\nsql = {sql}\nchunk_size = 50"));
        let findings = site.stride("check").exits(2).says("CREATE TABLE").says("ledger = false").says("2 problems");
        mend(site, &findings);
        site.stride("check").ok().says("ledger in main: ready");
        site.stride("run j --limit 1").ok();
        site.stride("run j").ok();
        assert_eq!((site.db.tally("t"), site.db.tally("archive")), (vec![], vec![(0, 200)]));
    }
}

#[test]
fn grants_cover_a_joined_table_a_written_one_and_a_ledger_that_another_account_made() {
    for Restricted(site) in Engine::servers().map(Restricted::new).collect::<Vec<_>>().iter() {
        site.db.counters("u", 200);
        site.db.counters("v", 1);
        let keys = "table = 't'\nread = 'SELECT t.id, u.n + 1 AS n FROM t JOIN u ON u.id = t.id WHERE {chunk}'";
        let jobs = format!("[jobs.j]\n{keys}\nwrite = {{ table = 'v', mode = 'upsert' }}");
        let admin = site.head.replace(&format!("{}:secret", site.db.name), "stride:stride-local");
        site.write("stride.toml", &format!("{admin}{jobs}"));
        site.stride("run j --key 1").ok();
        site.jobs(&jobs);
        // A server names one refusal at a time.
        for _ in ["t", "u", "v"] {
            let findings = site.stride("check");
            if findings.status != 0 {
                mend(site, &findings);
            }
        }
        site.stride("check").ok();
        site.stride("run j").ok();
        assert_eq!(site.db.tally("v"), [(1, 200)]);
    }
}

#[test]
fn an_account_that_may_not_add_a_table_runs_without_a_ledger() {
    for Restricted(site) in Engine::servers().map(Restricted::new).collect::<Vec<_>>().iter() {
        site.db.run(&format!("GRANT SELECT, UPDATE ON t TO {}", site.db.name));
        job(site, ADD, "");
        site.stride("run j").exits(1).says("`ledger = false`");
        job(site, ADD, "ledger = false");
        site.stride("check").ok();
        site.stride("run j").ok();
        assert_eq!(site.db.tally("t"), [(1, 200)]);
        let url = site.head.lines().last().unwrap();
        site.write("stride.toml", &format!("[store]\n{url}"));
        site.stride("check").exits(2).says("store: the account may not");
    }
}

#[test]
fn a_schema_that_the_account_may_not_use_gets_its_grant() {
    let Restricted(site) = &Restricted::new(Engine::Postgres);
    site.db.run("CREATE SCHEMA \"Shop\"; ALTER TABLE t SET SCHEMA \"Shop\"");
    site.jobs("[jobs.j]\ntable = '\"Shop\".t'\nsql = 'UPDATE \"Shop\".t SET n = n + 1 WHERE {chunk}'");
    mend(site, &site.stride("check").exits(2).says("GRANT USAGE"));
    site.stride("run j").ok().says("200 rows");
}
