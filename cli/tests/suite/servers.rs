//! Servers that are set up otherwise than the shared ones: in another zone or mode, as a cluster, or with other TLS.

use crate::harness::{CAT, COPY, Engine, INC, LIST, Output, Services, Session, Site, wait_until};
use std::process::Command;

/// Runs `test` with a global setting, which is then put back.
fn with_global(services: &Services, engine: Engine, setting: &str, test: impl Fn(&Site)) {
    let (site, name) = (Site::embedded_on(services, engine), setting.split(' ').next().unwrap());
    let mut admin = site.db.session();
    site.db.counters("t", 1_000);
    admin.run(&format!("SET @before = @@global.{name}; SET GLOBAL {setting}"));
    test(&site);
    admin.run(&format!("SET GLOBAL {name} = @before"));
}

fn no_global_setting_changes_a_result(services: &Services, engine: Engine) {
    let level = if engine == Engine::MySql { "transaction_isolation" } else { "tx_isolation" };
    for setting in [
        "sql_select_limit = 50",
        "sql_safe_updates = 1",
        "completion_type = 'CHAIN'",
        "autocommit = 0",
        "max_join_size = 10",
        "binlog_format = 'STATEMENT'",
        "sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'",
        &format!("{level} = 'SERIALIZABLE'"),
    ] {
        with_global(services, engine, setting, |site| {
            for keys in [INC, LIST, "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}"] {
                assert_eq!(site.does(keys), 1_000, "{setting}");
            }
            let counts = site.db.run("SET sql_big_selects = 1; SELECT MIN(n), MAX(n) FROM t");
            assert_eq!(counts, [["4", "4"]], "{engine:?} {setting}");
        });
    }
    with_global(services, engine, "sql_mode = ''", |site| {
        site.db.run("UPDATE t SET n = 70000; CREATE TABLE u (id INT PRIMARY KEY, n SMALLINT)");
        site.fails(COPY, "Out of range");
        // The user's own SQL is as lenient as their client.
        site.does("sql = 'INSERT INTO u SELECT * FROM t WHERE {chunk}'");
        assert_eq!(site.db.tally("u"), [(32_767, 1_000)]);
    });
    with_global(services, engine, "time_zone = '+08:00'", |site| {
        site.db.run("ALTER TABLE t ADD updated_at DATETIME ON UPDATE CURRENT_TIMESTAMP");
        for keys in [INC, "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}"] {
            site.does(keys);
            assert!(
                (475..=480)
                    .contains(&site.db.number("SELECT MIN(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), updated_at)) FROM t"))
            );
        }
        site.does(&format!("timezone = 'Asia/Shanghai'\n{INC}"));
        site.refuses(&format!("timezone = 'UTC'\n{INC}"), "its server's is +08:00");
    });
}

/// On a server in New York, with a row for each minute around the hour that came twice in November 2020.
fn moments_survive_the_repeated_hour(services: &Services, engine: Engine) {
    let mut site = Site::embedded_on(services, engine);
    site.db.run(&format!(
        "CREATE TABLE t (id INT, at TIMESTAMP(3) NOT NULL DEFAULT '2000-01-01', n INT, day DATE, PRIMARY KEY (id, at), KEY (at));
         CREATE TABLE u LIKE t; INSERT INTO t SELECT i % 2, FROM_UNIXTIME(1604199600 + i * 60 + 0.5), 0, NULL FROM {}",
        engine.series(300)
    ));
    let write = "read = 'SELECT id, at, n + 1 AS n FROM t WHERE {chunk}'\ncommand = ['cat']\nwrite = {}";
    for key in ["'id'", "'at'", "['id', 'at']"] {
        for keys in [INC, LIST, write] {
            assert_eq!(site.does(&format!("key = {key}\nchunk_size = 17\n{keys}")), 300, "{key} {keys}");
        }
    }
    assert_eq!(site.db.tally("t"), [(12, 300)]);
    site.jobs(&format!("[jobs.windows]\ntable = 't'\n{INC}\nkey = 'id'\nwhere = '{}'", crate::windows::WINDOW));
    for end in ["04:59:59.7", "05:00", "05:30", "06:10", "06:59:59.7", "07:00", "09:00"] {
        site.stride(&format!("run windows --scheduled-at 2020-11-01T{end}Z")).ok();
    }
    assert_eq!(site.db.tally("t"), [(13, 300)]);
    site.db.run("UPDATE t SET n = 12");
    for keys in [CAT, COPY, &COPY.replace("insert", "upsert")] {
        site.does(keys);
    }
    assert_eq!(
        site.db.run("SELECT COUNT(*) FROM t JOIN u USING (id, at, n) UNION ALL SELECT COUNT(*) FROM u").concat(),
        ["300"; 2]
    );

    let distinct = COPY.replace("SELECT *", "SELECT DISTINCT *").replace("insert", "upsert");
    if engine == Engine::MySql {
        site.fails(&distinct, "an hour that came twice");
    } else {
        site.does(&distinct);
    }
    assert_eq!(site.db.number("SELECT COUNT(*) FROM u"), 300);

    // 04:30 UTC in July is past midnight there, though not at the winter's offset. The server has no zone tables.
    site.db.run("DELETE FROM t; INSERT INTO t VALUES (1, '2020-07-02 04:30:00', 0, NULL)");
    site.head += "timezone = 'America/New_York'\n";
    site.does("timezone = 'America/New_York'\nsql = 'UPDATE t SET day = DATE(at) WHERE {chunk}'");
    assert_eq!(site.db.run("SELECT day FROM t"), [["2020-07-02"]]);
}

/// Has the server present a certificate that is made as the databases' manuals show.
fn replace_certificate(services: &Services, server: &str, self_signed: bool) -> String {
    let home = services.directory.join(server);
    let new = "openssl req -new -nodes -text -subj /CN=localhost";
    let script = match self_signed {
        true => format!("{new} -x509 -keyout server.key -out server.pem && cp server.pem ../own-ca.pem"),
        false => format!(
            "openssl req -new -x509 -nodes -subj /CN=root -keyout root.key -out ../own-ca.pem && {new} -keyout server.key -out request &&
             openssl x509 -req -in request -CA ../own-ca.pem -CAkey root.key -CAcreateserial -out server.pem"
        ),
    };
    Output::from(Command::new("sh").args(["-c", &script]).current_dir(&home).output().unwrap()).ok();
    services.directory.join("own-ca.pem").display().to_string()
}

fn with_url(site: &mut Site, host: &str, options: &str) {
    let url = format!("{}{options}", site.db.url.replace("127.0.0.1", host));
    site.head = format!("namespace = '{}'\n[sources.main]\nurl = '{url}'\n", site.namespace);
    site.job(INC);
}

fn self_made_certificates_work_and_are_verified_when_asked(services: &Services, engine: Engine) {
    let mut site = Site::embedded_on(services, engine);
    site.db.counters("t", 10);
    let mut admin = site.db.session();
    let (server, reload, verify, require) = match engine {
        Engine::Postgres => (
            "postgres",
            "SELECT pg_reload_conf()",
            "?sslmode=verify-full&sslrootcert=",
            "?sslmode=require&sslrootcert=",
        ),
        Engine::MySql => {
            ("mysql", "ALTER INSTANCE RELOAD TLS", "?ssl-mode=VERIFY_IDENTITY&ssl-ca=", "?ssl-mode=REQUIRED&ssl-ca=")
        }
        _ => ("mariadb", "FLUSH SSL", "?ssl-mode=VERIFY_IDENTITY&ssl-ca=", "?ssl-mode=REQUIRED&ssl-ca="),
    };
    for self_signed in [false, true] {
        let authority = replace_certificate(services, server, self_signed);
        if engine == Engine::MySql {
            admin.run(&format!("SET GLOBAL ssl_ca = '{authority}'"));
        }
        admin.run(reload);
        with_url(&mut site, "localhost", &format!("{verify}{authority}"));
        wait_until("the server has its new certificate", || site.stride("check").status == 0);
        with_url(&mut site, "localhost", "");
        site.stride("run j").ok();
        with_url(&mut site, "127.0.0.1", &format!("{verify}{authority}"));
        site.stride("check").exits(1).says("certificate");
        with_url(&mut site, "localhost", &format!("{require}{}", services.ca()));
        site.stride("check").exits(1).says("certificate");
    }
    assert_eq!(admin.run("SELECT DISTINCT n FROM t"), [["2"]]);
}

#[test]
#[ignore = "long"]
fn mysql_in_new_york_with_any_setting_a_filtered_replica_and_its_own_certificate() {
    let services = Services::private_with(8, "mysql mysql-replica", &[("TZ", "America/New_York")]);
    let site = Site::embedded_on(&services, Engine::MySql);
    let mut replica =
        Session::open(&services.url(Engine::MySql, "stride").replace(&services.address(5), &services.address(8)))
            .unwrap();
    replica.run("STOP REPLICA; CHANGE REPLICATION FILTER REPLICATE_IGNORE_DB = (other); START REPLICA");
    site.db.counters("t", 1_000);
    site.does(INC);
    let done = format!("SELECT SUM(n) FROM {}.t", site.db.name);
    wait_until("the replica has it all", || replica.try_rows(&done).is_ok_and(|rows| rows == [["1000"]]));
    assert!(!std::fs::read_to_string(services.directory.join("log/mysql-replica.log")).unwrap().contains("XA"));
    drop((site, replica));
    services.command("kill mysql-replica");

    no_global_setting_changes_a_result(&services, Engine::MySql);
    moments_survive_the_repeated_hour(&services, Engine::MySql);
    self_made_certificates_work_and_are_verified_when_asked(&services, Engine::MySql);
}

#[test]
#[ignore = "long"]
fn mariadb_in_new_york_with_any_setting_and_its_own_certificate() {
    let services = Services::private_with(9, "mariadb", &[("TZ", "America/New_York")]);
    no_global_setting_changes_a_result(&services, Engine::MariaDb);
    with_global(&services, Engine::MariaDb, "sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL'", |site| {
        site.does(LIST);
        site.does(CAT);
        assert_eq!(site.db.tally("t"), [(2, 1_000)]);
    });
    moments_survive_the_repeated_hour(&services, Engine::MariaDb);
    self_made_certificates_work_and_are_verified_when_asked(&services, Engine::MariaDb);
}

#[test]
fn galera_runs_and_pauses_a_job() {
    let services = Services::private_with(10, "mariadb", &[("STRIDE_LOCAL_GALERA", "1")]);
    let site = Site::embedded_on(&services, Engine::MariaDb);
    assert_eq!(site.db.run("SELECT @@wsrep_on"), [["1"]]);
    site.db.counters("t", 1_000);
    site.job(LIST);
    assert_eq!(site.json("run j --limit 3")["rows"], 300);
    assert!(!site.stride("run j").ok().has("WARN"));
    site.does(CAT);
    assert_eq!(site.db.tally("t"), [(2, 1_000)]);
}

#[test]
fn postgresql_with_its_own_certificate_or_with_none() {
    let services = Services::private(11, "postgres");
    let mut site = Site::embedded_on(&services, Engine::Postgres);
    site.db.counters("t", 10);
    let mut admin = site.db.session();
    self_made_certificates_work_and_are_verified_when_asked(&services, Engine::Postgres);

    admin.run("ALTER SYSTEM SET ssl = off");
    admin.run("SELECT pg_reload_conf()");
    // This address leads to the same machine, but nothing in it says so.
    with_url(&mut site, "0.0.0.0", "");
    wait_until("it is refused", || site.stride("check").has("?sslmode=disable"));
    for (host, options) in [("0.0.0.0", "?sslmode=disable"), ("127.0.0.1", "")] {
        with_url(&mut site, host, options);
        site.stride("run j").ok();
    }
    assert_eq!(site.db.tally("t"), [(2, 10)]);
}
