//! Ways in which databases, Redis, drivers and poolers break a promise without an error.

use crate::harness::{
    DEADLINE, Database, Engine, Fate, Point, Proxy, RUNTIME, Services, Site, sliced, wait_for, wait_until,
};
use crate::rig::{JOB, on_each_engine};
use futures_util::future::try_join_all;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use stride_base::Kind;
use stride_base::time::Period;
use stride_config::Config;
use stride_db::args;
use stride_db::{Address, Db, Session, Tag, Value};
use stride_process::Node;
use uuid::Uuid;

const MINUTES: Duration = Duration::from_secs(600);
const PATIENT: Session =
    Session { timeout: MINUTES, lock_timeout: MINUTES, idle_timeout: MINUTES, ..Session::OWN_BULK };
const ADD: &str = "UPDATE t SET n = n + 1";
const COUNT: &str = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'\n";

fn pool(url: &str, connections: usize) -> Db {
    Db::new(Address::parse("the source", url, ".".as_ref()).unwrap(), connections).unwrap()
}

/// Two counters, and a pool of one connection to them.
fn counters(engine: Engine) -> (Database, Db) {
    let database = Database::new(engine);
    database.counters("t", 2);
    let db = pool(&database.url, 1);
    (database, db)
}

/// The settings of a piece's transaction.
fn piece() -> Session {
    Session { tag: Some(Tag { run: Uuid::new_v4(), range: 0, attempt: 1 }), ..PATIENT }
}

fn endless_update(engine: Engine) -> String {
    match engine {
        Engine::Postgres => "UPDATE t SET n = 9 WHERE pg_sleep(600) IS NOT NULL".into(),
        Engine::Sqlite => format!("UPDATE t SET n = (SELECT COUNT(*) FROM {})", engine.series(i64::MAX)),
        _ => "UPDATE t SET n = 9 + SLEEP(600)".into(),
    }
}

/// Commits one more on each counter, once their locks are free.
fn add_from_outside(database: &Database) {
    wait_until("the rows are free", || {
        let db = pool(&database.url, 1);
        RUNTIME
            .block_on(async {
                let mut tx = db.begin(Session::OWN).await?;
                tx.execute(ADD, args![]).await?;
                tx.commit().await
            })
            .is_ok()
    });
}

#[test]
fn a_transaction_with_a_failed_statement_does_not_report_a_commit() {
    for (database, db) in Engine::all().map(counters) {
        RUNTIME.block_on(async {
            let mut tx = db.begin(piece()).await.unwrap();
            tx.execute(ADD, args![]).await.unwrap();
            assert_eq!(tx.execute("UPDATE t SET n = NULL", args![]).await.unwrap_err().kind, Kind::Data);
            tx.commit().await.unwrap_err();
        });
        add_from_outside(&database);
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn a_procedure_cannot_commit_a_chunk_by_itself() {
    for site in Engine::servers().map(Site::embedded) {
        site.db.counters("t", 10);
        for (name, body) in [("commits", "COMMIT"), ("alters", "CREATE TABLE made (n INT)")] {
            site.db.run(&match site.db.engine {
                // Here DDL is part of the transaction, and only the COMMIT is refused.
                Engine::Postgres => {
                    format!("CREATE PROCEDURE {name}(x bool) LANGUAGE plpgsql AS 'BEGIN {ADD}; {body}; COMMIT; END'")
                }
                _ => format!("CREATE PROCEDURE {name}(x INT) BEGIN {ADD}; {body}; END"),
            });
            let call = if site.db.engine.is_mysql() { "(SELECT COUNT(*) FROM t WHERE {chunk})" } else { "true" };
            let table = if site.db.engine.is_mysql() { "table = 't'" } else { "" };
            site.jobs(&format!("[jobs.{name}]\n{table}\nsql = 'CALL {name}({call})'\nretries = 0"));
            let refusal = if site.db.engine.is_mysql() { "commits or runs DDL" } else { "transaction termination" };
            site.stride(&format!("run {name}")).exits(1).says(refusal);
            assert_eq!(site.db.tally("t"), [(0, 10)]);
        }
    }
}

#[test]
fn after_a_deadlock_the_loser_commits_nothing() {
    for (database, _) in Engine::servers().map(counters) {
        let db = pool(&database.url, 2);
        RUNTIME.block_on(async {
            let both_hold_one = tokio::sync::Barrier::new(2);
            let cross = async |first: i64, second: i64| {
                let (mut tx, add) = (db.begin(piece()).await.unwrap(), format!("{ADD} WHERE id = ?"));
                tx.execute(&add, args![first]).await.unwrap();
                both_hold_one.wait().await;
                let Err(error) = tx.execute(&add, args![second]).await else { return tx.commit().await.unwrap() };
                assert_eq!(error.kind, Kind::Locked);
                tx.undo("none").await.unwrap_err();
                tx.execute(ADD, args![]).await.unwrap_err();
                tx.rollback().await;
            };
            tokio::join!(cross(1, 2), cross(2, 1));
            let next = try_join_all([db.begin(piece()), db.begin(piece())]).await.unwrap();
            try_join_all(next.into_iter().map(|tx| tx.commit())).await.unwrap();
        });
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn work_dropped_at_any_moment_leaves_no_transaction_in_the_pool() {
    for (database, db) in Engine::all().map(counters) {
        RUNTIME.block_on(async {
            for polls in 1..=8 {
                let mut work = Box::pin(async { db.begin(piece()).await?.execute(ADD, args![]).await });
                let mut left = polls;
                std::future::poll_fn(|context| {
                    left -= 1;
                    if work.as_mut().poll(context).is_ready() || left == 0 {
                        ().into()
                    } else {
                        std::task::Poll::Pending
                    }
                })
                .await;
                drop(work);
                // On MySQL a BEGIN commits what the session left open.
                db.begin(PATIENT).await.unwrap().commit().await.unwrap();
            }
        });
        add_from_outside(&database);
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn a_ledger_entry_is_taken_once_though_an_idle_upsert_reports_a_row() {
    on_each_engine(JOB, |rig| {
        rig.start("j");
        rig.take_all();
        let granted = rig.claim().remove(0);
        let commits = [(); 2].map(|()| RUNTIME.block_on(rig.commit(&granted, 0, &[])).map_err(|error| error.kind));
        assert_eq!(commits, [Ok(()), Err(Kind::Contention)]);
    });
}

#[test]
fn a_change_that_is_held_back_commits_once_or_fails_its_whole_transaction() {
    let (one, none) = (format!("{ADD} WHERE id = 1"), format!("{ADD} WHERE id = 3"));
    for (database, db) in Engine::all().map(counters) {
        // Each change, with whether it must meet one row; and how the transaction ends.
        for (changes, ending) in [
            (&[(&*one, true), (&none, false), (ADD, false)][..], Ok(())),
            (&[(&none, true), (&one, false)], Err(Kind::Refused)),
            (&[(&one, true), (ADD, true), (&one, true)], Err(Kind::Refused)),
            (&[(ADD, false), ("UPDATE t SET n = NULL", false)], Err(Kind::Data)),
        ] {
            for asks_first in [false, true] {
                let ended = RUNTIME.block_on(async {
                    let mut tx = db.begin(Session { brief: true, ..PATIENT }).await?;
                    if asks_first {
                        assert_eq!(tx.number("SELECT COUNT(*) FROM t", args![]).await?, 2);
                    }
                    for (sql, is_judged) in changes {
                        tx.defer(sql, args![], is_judged.then(|| Kind::Refused.error("not one"))).await?;
                    }
                    tx.commit().await
                });
                assert_eq!(ended.map_err(|error| error.kind), ending, "{changes:?}");
            }
        }
        assert_eq!(database.run("SELECT n FROM t ORDER BY id").concat(), ["4", "2"]);
    }
}

#[test]
fn a_change_that_travels_with_begin_is_not_doubled_when_its_answer_is_lost() {
    let (database, _) = counters(Engine::Postgres);
    let proxy = Proxy::before(&database.url);
    let db = pool(&proxy.url, 1);
    let add = async || {
        let mut tx = db.begin(Session { brief: true, ..PATIENT }).await?;
        tx.defer(ADD, args![], None).await?;
        tx.commit().await
    };
    RUNTIME.block_on(add()).unwrap();
    let trap = proxy.trap(Point::AnyBegin);
    let cut = std::thread::spawn(move || trap.recv_timeout(DEADLINE).unwrap().send(Fate::Unanswered));
    RUNTIME.block_on(add()).unwrap();
    cut.join().unwrap().unwrap();
    assert_eq!(database.tally("t"), [(2, 2)]);
}

#[test]
fn a_sqlite_writer_holds_the_lock_before_its_first_statement() {
    let (database, db) = counters(Engine::Sqlite);
    let tx = RUNTIME.block_on(db.begin(PATIENT)).unwrap();
    let refusal = database.session().try_rows("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").unwrap_err();
    assert!(refusal.to_string().contains("locked"), "{refusal}");
    RUNTIME.block_on(tx.rollback());
}

#[test]
fn a_statement_whose_future_is_dropped_stops_on_the_server() {
    for (database, db) in Engine::all().map(counters) {
        RUNTIME.block_on(async {
            let mut tx = db.begin(piece()).await.unwrap();
            tx.execute(ADD, args![]).await.unwrap();
            let endless = endless_update(database.engine);
            tokio::time::timeout(Duration::from_millis(300), tx.execute(&endless, args![])).await.unwrap_err();
        });
        add_from_outside(&database);
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn a_timeout_stops_an_update_and_does_not_outlast_its_transaction() {
    for (database, db) in Engine::all().map(counters) {
        RUNTIME.block_on(async {
            let mut tx = db.begin(Session { timeout: Duration::from_millis(300), ..piece() }).await.unwrap();
            assert_eq!(tx.execute(&endless_update(database.engine), args![]).await.unwrap_err().kind, Kind::Timeout);
            tx.rollback().await;
            if database.engine != Engine::Sqlite {
                let mut tx = db.begin(PATIENT).await.unwrap();
                tx.run(tx.statement(database.engine.sleep(0.4))).await.unwrap();
            }
        });
        add_from_outside(&database);
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn the_server_frees_the_locks_of_a_silent_client() {
    for (database, db) in Engine::servers().map(counters) {
        let mut tx = RUNTIME.block_on(db.begin(Session { idle_timeout: Duration::from_secs(2), ..piece() })).unwrap();
        RUNTIME.block_on(tx.execute(ADD, args![])).unwrap();
        add_from_outside(&database);
        assert_eq!(RUNTIME.block_on(tx.commit()).unwrap_err().kind, Kind::Unreachable);
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn a_holders_session_is_ended_whatever_bytes_other_sessions_run() {
    for (database, db) in Engine::servers().map(counters) {
        let session = piece();
        let mut holder = RUNTIME.block_on(db.begin(session)).unwrap();
        RUNTIME.block_on(holder.execute(ADD, args![])).unwrap();
        let other = pool(&database.url, 1);
        let waiter = RUNTIME.spawn(async move {
            let (mut tx, sql) = (other.begin(PATIENT).await?, format!("{ADD} WHERE LENGTH(?) + LENGTH('😀') > 0"));
            tx.execute(&sql, vec![Value::Bytes(vec![0xfe])]).await?;
            tx.commit().await
        });
        wait_until("the other waits", || database.statements().iter().any(|sql| sql.contains("LENGTH")));
        RUNTIME.block_on(db.end_sessions(session.tag.unwrap().run, None));
        RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, waiter).await }).unwrap().unwrap().unwrap();
        assert_eq!(RUNTIME.block_on(holder.commit()).unwrap_err().kind, Kind::Unreachable);
        assert_eq!(database.tally("t"), [(1, 2)]);
    }
}

#[test]
fn behind_pgbouncer_each_client_gets_its_own_results() {
    let (database, services) = (Database::new(Engine::Postgres), Services::shared());
    let db = pool(&database.url.replace(&services.address(0), &services.address(6)), 12);
    let client = async |number: i64| {
        for round in 0..25 {
            let mut tx = db.begin(PATIENT).await?;
            let sum = tx.number(&format!("SELECT ?::bigint + {}", number * 1_000), args![round]).await?;
            assert_eq!(sum, number * 1_000 + round);
            tx.commit().await?;
        }
        stride_base::Result::<()>::Ok(())
    };
    RUNTIME.block_on(try_join_all((0..12).map(client))).unwrap();
}

#[test]
fn one_statement_takes_arguments_of_another_type_each_time() {
    for (_database, db) in Engine::all().map(counters) {
        RUNTIME.block_on(async {
            let mut tx = db.begin(PATIENT).await.unwrap();
            for (arguments, text) in [(args![7], "7"), (args!["12345678"], "12345678"), (args![-1], "-1")] {
                let mut row = tx.first("SELECT TRIM(CAST(? AS CHAR(20)))", arguments).await.unwrap().unwrap();
                assert_eq!(row.text().unwrap(), text);
            }
            tx.rollback().await;
        });
    }
}

#[test]
fn one_of_strides_own_statements_is_not_sent_with_a_value_lacking() {
    for (database, db) in Engine::all().map(counters) {
        RUNTIME.block_on(async {
            let mut tx = db.begin(PATIENT).await.unwrap();
            let error = tx.execute("UPDATE t SET n = ? + 0 * ? WHERE id = 1", args![7]).await.unwrap_err();
            assert!(error.message.contains("takes 2 values, and has 1"), "{error}");
            tx.commit().await.unwrap();
        });
        assert_eq!(database.tally("t"), [(0, 2)]);
    }
}

#[test]
fn postgresql_bounds_use_the_index_of_a_key_of_any_type() {
    let site = Site::embedded(Engine::Postgres);
    site.jobs(&format!("{COUNT}chunk_size = 7"));
    for (kind, value) in [
        ("smallint", "i"),
        ("numeric(30, 2)", "i / 4.0"),
        ("char(8)", "i"),
        ("varchar(8) COLLATE \"POSIX\"", "i"),
        ("timestamptz", "to_timestamp(i / 1000.0)"),
    ] {
        site.db.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id {kind} PRIMARY KEY, n INT);
             INSERT INTO t SELECT {value}, 0 FROM generate_series(1, 30) i"
        ));
        site.stride("check").ok();
        site.stride("run count").ok();
        assert_eq!(site.db.tally("t"), [(1, 30)], "{kind}");
    }
}

#[test]
fn keys_that_a_float_a_cast_or_a_string_would_blur_are_each_done_once() {
    let (decimals, unsigned) = (10_i128.pow(24), i128::from(u64::MAX) - 9);
    for (engine, kind, least) in [
        (Engine::MariaDb, "DECIMAL(30, 0)", decimals),
        (Engine::MySql, "DECIMAL(30, 0)", decimals),
        (Engine::MariaDb, "BIGINT UNSIGNED", unsigned),
        (Engine::MySql, "BIGINT UNSIGNED", unsigned),
        (Engine::Sqlite, "", 1 << 60),
    ] {
        let (site, rows) = (Site::embedded(engine), (0..10).map(|at| format!("({}, 0)", least + at)));
        let rows = rows.collect::<Vec<_>>().join(", ");
        site.db.run(&format!("CREATE TABLE t (id {kind} PRIMARY KEY, n INT); INSERT INTO t VALUES {rows}"));
        site.jobs(&format!("{COUNT}range_size = 6\nchunk_size = 3"));
        site.stride("run count").ok();
        assert_eq!(site.json(&format!("run count --key {}", least + 10))["rows"], 0);
        assert_eq!(site.db.tally("t"), [(1, 10)], "{engine:?} {kind}");
    }
}

#[test]
fn a_long_number_in_json_is_written_with_every_digit() {
    let digits = "12345678901234567890.1234567891";
    for site in Engine::servers().map(Site::embedded) {
        site.db.run("CREATE TABLE t (id INT PRIMARY KEY, x DECIMAL(30, 10)); INSERT INTO t VALUES (1, 0)");
        site.jobs(&format!(
            "[jobs.long]\ntable = 't'\nread = 'SELECT id FROM t WHERE {{chunk}}'\nwrite = {{ mode = 'update' }}
            command = ['sed', 's/}}/, \"x\": {digits}}}/']"
        ));
        site.stride("run long").ok();
        assert_eq!(site.db.run("SELECT x FROM t"), [[digits]]);
    }
}

/// Stands before `server`, and closes each connection on which the client is silent for 2 s.
/// While `valve` is locked, what clients send is held back.
fn relay(server: String, valve: Arc<Mutex<()>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let pass = |mut from: &TcpStream, mut to: &TcpStream, valve: &Mutex<()>| {
        let mut bytes = [0; 8_192];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            drop(valve.lock());
            to.write_all(&bytes[..length]).ok();
        }
        to.shutdown(Shutdown::Write).ok();
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, valve) = (TcpStream::connect(&server).unwrap(), valve.clone());
            client.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
            [&client, &server].iter().for_each(|end| end.set_nodelay(true).unwrap());
            std::thread::spawn(move || {
                std::thread::scope(|scope| {
                    scope.spawn(|| pass(&server, &client, &Mutex::default()));
                    pass(&client, &server, &valve);
                });
            });
        }
    });
    address
}

#[test]
fn a_redis_lock_that_is_taken_after_its_request_timed_out_is_known_to_its_holder() {
    let (site, valve, services) = (Site::embedded(Engine::Sqlite), Arc::<Mutex<()>>::default(), Services::shared());
    let file = format!("{}[redis]\nurl = 'redis://{}'", site.head, relay(services.address(1), valve.clone()));
    let node = RUNTIME.block_on(async { Node::new(Config::parse(&site.path().join("stride.toml"), &file)?) }).unwrap();
    let hold = |name| RUNTIME.block_on(node.redis.as_ref().unwrap().hold_lock(name, Period(DEADLINE)));
    let mut server = redis::Client::open(services.redis()).unwrap();
    let mut holder =
        || redis::cmd("GET").arg(format!("{}:leader", site.namespace)).query::<Option<String>>(&mut server);
    wait_until("a request that timed out has taken the lock", || {
        RUNTIME.block_on(node.redis.as_ref().unwrap().ping()).ok();
        let shut = valve.lock().unwrap();
        hold("first").unwrap_err();
        drop(shut);
        holder().unwrap().is_some()
    });
    assert!(!wait_for("Redis answers", || hold("second").ok()));
    assert!(wait_for("Redis answers", || hold("first").ok()));
}

#[test]
fn a_redis_that_accepts_and_never_answers_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let redis = format!("[redis]\nurl = 'redis://{}'\ntimeout = '300ms'", silent.local_addr().unwrap());
    let site = Site::embedded(Engine::Sqlite).with(&redis);
    site.jobs("");
    site.stride("check").exits(1).says("no answer in 300ms");
}

#[test]
fn the_next_run_does_not_notice_that_idle_connections_were_closed() {
    for (engine, offset) in sliced([(Engine::Postgres, 0), (Engine::MariaDb, 4), (Engine::MySql, 5)]) {
        let (mut site, server) = (Site::embedded(engine), Services::shared().address(offset));
        if engine == Engine::Postgres {
            site.db.run(&format!("ALTER DATABASE {} SET idle_session_timeout = '2s'", site.db.name));
        } else {
            // Their `wait_timeout` is the whole server's.
            site.head = site.head.replace(&server, &relay(server.clone(), Arc::default()));
        }
        site.counting(500, "chunk_size = 50\nretries = 0");
        let server = site.serve();
        for run in [1, 2] {
            site.stride("run count --detach").ok();
            assert_eq!(site.ended(run)["rows"], 500);
            assert!(site.list(&format!("events {run}")).iter().all(|event| event["attempt"].as_i64() <= Some(1)));
            wait_until("they are closed", || run == 2 || site.db.statements().is_empty());
        }
        assert_eq!(site.db.tally("t"), [(2, 500)]);
        assert!(!server.log().contains("WARN"), "{}", server.log());
    }
}
