//! A planned switchover on real replicas: the old primary turns read-only and keeps its sessions, and its name moves.

use crate::harness::{Engine, INC, Process, Proxy, Services, Session, Site, wait_until};

fn switch_over(services: &Services, engine: Engine, replica_offset: u16) {
    let mut site = Site::embedded_on(services, engine);
    let (name, replica) = (Proxy::before(&site.db.url), services.address(replica_offset));
    let on_replica = format!("{}@{replica}/{}", site.db.url.split('@').next().unwrap(), site.db.name);
    site.head = site.head.replace(&site.db.url, &name.url);
    let site = site.with(&format!("[store]\nurl = '{}'", name.url));
    site.db.counters("t", 3_000);
    site.job(&format!(
        "{INC}\nrange_size = 500\nmax_rows_per_second = 500\n[jobs.tick]\nevery = '1s'\nsql = 'SELECT 1'"
    ));
    let _nodes = [site.producer(), site.consumer(), site.consumer()];
    site.stride("run j --detach").ok();
    wait_until("it is under way", || site.db.number("SELECT SUM(n) FROM t") > 500);
    site.write("standby.toml", &site.head.replace(&name.url, &on_replica));
    site.stride("check --config standby.toml").exits(1).says("is read-only");

    let mut old = site.db.session();
    engine.read_only(true).iter().for_each(|sql| _ = old.run(sql));
    wait_until("the old primary has no leader", || site.list("nodes").is_empty());
    let (mut new, done) = (Session::open(&on_replica).unwrap(), old.run("SELECT SUM(n) FROM t"));
    if engine == Engine::Postgres {
        let written = old.run("SELECT pg_current_wal_lsn()").concat().concat();
        wait_until("it has caught up", || {
            new.run(&format!("SELECT pg_last_wal_replay_lsn() >= '{written}'")) == [["t"]]
        });
        new.run("SELECT pg_promote()");
    } else {
        let written = old.run("SELECT @@gtid_executed").concat().concat();
        new.run(&format!(
            "SELECT WAIT_FOR_EXECUTED_GTID_SET('{written}', 60); STOP REPLICA; SET GLOBAL read_only = OFF"
        ));
    }
    let ticks = site.runs("tick").iter().filter(|run| run["state"] == "succeeded").count();
    name.move_to(replica.clone());

    site.runs_once("j", 1, "succeeded");
    site.runs_once("tick", ticks + 2, "succeeded");
    assert_eq!(new.run("SELECT n, COUNT(*) FROM t GROUP BY n"), [["1", "3000"]]);
    assert_eq!(old.run("SELECT SUM(n) FROM t"), done);
    if engine == Engine::Postgres {
        let both = on_replica.replace(&replica, &format!("{},{replica}", services.address(0)));
        site.write("both.toml", &site.head.replace(&name.url, &both));
        site.stride("check --config both.toml").ok();
    }
}

#[test]
fn a_run_and_a_schedule_go_on_after_a_switchover_of_postgresql() {
    let services = Services::private(15, "postgres postgres-replica");
    // A client that only stores the log is no replica that could lag.
    let (site, mut archiver) = (Site::embedded_on(&services, Engine::Postgres), std::process::Command::new("sh"));
    let receive = format!("exec $(ls /usr/lib/postgresql/*/bin/pg_receivewal | tail -n 1) -d {} -D .", site.db.url);
    let archiver = Process::spawn(archiver.args(["-c", &receive]).current_dir(site.path()));
    wait_until("it streams", || {
        site.db.number("SELECT COUNT(*) FROM pg_stat_replication WHERE state = 'streaming'") == 2
    });
    site.counting(400, "max_replica_lag = '1s'\nchunk_size = 10\nmax_rows_per_second = 100");
    site.stride("run count").ok();
    drop(archiver);
    switch_over(&services, Engine::Postgres, 7);
}

#[test]
#[ignore = "long"]
fn a_run_and_a_schedule_go_on_after_a_switchover_of_mysql() {
    switch_over(&Services::private(16, "mysql mysql-replica"), Engine::MySql, 8);
}
