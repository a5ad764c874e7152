//! How long a dead or frozen process holds things up.

use crate::harness::{Engine, Site, wait_for, wait_until};
use crate::{spread, table};
use rustix::process::Signal;
use serde_json::Value;
use std::time::Instant;

const TRIALS: usize = 5;

/// Seconds until another producer leads, and then until another consumer has finished the range.
fn trial(signal: Signal) -> [f64; 2] {
    let site = Site::cluster(Engine::Postgres);
    site.db.counters("t", 10);
    // The statement waits for as long as this row says, so the first attempt is caught in its transaction.
    site.db.run("CREATE TABLE wait AS SELECT 60 AS seconds");
    let nap = "SELECT pg_sleep(seconds) FROM wait, (SELECT COUNT(*) FROM t WHERE {chunk}) AS c";
    site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = ['UPDATE t SET n = n + 1 WHERE {{chunk}}', '{nap}']"));
    let (producers, consumers) = ([site.producer(), site.producer()], [site.consumer(), site.consumer()]);
    let mut store = site.db.session();
    let mut node = |from: String| store.run(&format!("SELECT node FROM {from}")).concat().pop().map(Value::from);

    let first = node(table(&site, "leader")).unwrap();
    producers.iter().find(|producer| producer.is(&first)).unwrap().signal(signal);
    let struck = Instant::now();
    wait_until("another leads", || node(table(&site, "leader")).unwrap() != first);
    let leader = struck.elapsed().as_secs_f64();

    site.stride("run count --detach").ok();
    let holder = wait_for("a consumer has the range", || node(table(&site, "ranges WHERE state = 'running'")));
    let napping = "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    wait_until("it is in its transaction", || site.db.number(napping) == 1);
    consumers.iter().find(|consumer| consumer.is(&holder)).unwrap().signal(signal);
    let struck = Instant::now();
    site.db.run("UPDATE wait SET seconds = 0");
    wait_until("the range is done", || node(table(&site, "ranges WHERE state = 'done'")).is_some());
    let range = struck.elapsed().as_secs_f64();
    assert_eq!(site.db.tally("t"), [(1, 10)]);
    [leader, range]
}

pub fn times() {
    for (name, signal) in [("killed", Signal::KILL), ("frozen", Signal::STOP)] {
        let trials =
            [(); TRIALS].map(|()| std::thread::spawn(move || trial(signal))).map(|trial| trial.join().unwrap());
        println!("  a {name} leader is replaced in {} s", spread(&trials.map(|[leader, _]| leader), 1));
        println!("  a {name} consumer's range is done by another in {} s", spread(&trials.map(|[_, range]| range), 1));
    }
}
