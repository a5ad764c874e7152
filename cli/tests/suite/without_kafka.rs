//! A cluster that has only its store, and `stride run` beside its services.

use crate::harness::{Engine, INC, Point, Process, Proxy, Site, sliced, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::time::{Duration, Instant};

/// How many of the run's ranges each of the processes has done.
fn shares<const N: usize>(site: &Site, run: i64, processes: [&Process; N]) -> [usize; N] {
    let events = site.list(&format!("events {run}"));
    processes
        .map(|process| events.iter().filter(|event| event["event"] == "done" && process.is(&event["node"])).count())
}

#[test]
fn a_producer_and_three_consumers_share_a_triggered_run_and_outlive_one_of_them() {
    for engine in sliced([Engine::Postgres, Engine::MySql]) {
        let site = Site::shared_store(engine).with("[consumer]\nthreads = 2");
        site.db.counters("t", 600);
        site.jobs("");
        let (_producer, consumers) = (site.producer(), [(); 3].map(|()| site.consumer()));
        let sql = format!("sql = ['UPDATE t SET n = n + 1 WHERE {{chunk}}', '{}']", engine.nap("t", 0.1));
        site.job(&format!("every = '1d'\nrange_size = 10\nchunk_size = 5\n{sql}"));
        site.stride("apply").ok();
        site.run_when(1, |run| run["ranges"]["done"].as_i64() > Some(15));
        consumers[0].signal(Signal::KILL);
        assert_eq!((&site.ended(1)["state"], site.db.tally("t")), (&json!("succeeded"), vec![(1, 600)]));
        assert!(shares(&site, 1, consumers.each_ref()).iter().all(|share| *share > 0));
    }
}

#[test]
fn pools_strategies_pushed_rows_and_allow_commands_work_as_with_kafka() {
    let site = Site::shared_store(Engine::Postgres);
    site.db.counters("t", 400);
    let jobs = format!(
        "[defaults]\ntable = 't'\nrange_size = 100\n[jobs.spread]\nstrategy = 'average'\n{INC}
         [jobs.far]\npool = 'far'\nfeed = 'push'\nread = 'SELECT id, n + 1 AS n FROM t WHERE {{chunk}}'\ncommand = ['cat']\nwrite = {{}}"
    );
    site.jobs(&jobs);
    let (_producer, first, second) = (site.producer(), site.consumer(), site.consumer());
    site.stride("run spread").ok();
    assert_eq!(shares(&site, 1, [&first, &second]), [2, 2]);

    site.stride("run far --detach").ok();
    let waits_for =
        |what: &str| site.run_when(2, |run| run["waiting_on"].as_str().is_some_and(|why| why.contains(what)));
    waits_for("the pool \"far\"");
    let in_far = |keys: &str| {
        site.write("far.toml", &format!("{}[consumer]\npool = 'far'\n{keys}", site.head));
        site.spawn("stride-consumer", "-c far.toml --listen 127.0.0.1:0").ready()
    };
    let _unwilling = in_far("");
    waits_for("allow_commands");
    let willing = in_far("allow_commands = true");
    assert_eq!((&site.ended(2)["rows"], site.db.tally("t")), (&json!(400), vec![(2, 400)]));
    assert_eq!(shares(&site, 2, [&willing]), [4]);
    assert_eq!(site.db.number(&format!("SELECT COUNT(pushed) FROM stride_{}_ranges", site.namespace)), 0);
}

#[test]
fn stride_run_does_only_what_no_service_is_there_to_do() {
    for site in [Site::shared_store(Engine::Postgres), Site::embedded(Engine::Postgres)] {
        site.counting(1_000, "range_size = 100");
        let own_share = |run| {
            let mut command = site.spawn("stride", "run count");
            command.wait().ok();
            shares(&site, run, [&command])[0]
        };
        assert_eq!(own_share(1), 10);
        let mut serve = site.serve();
        wait_until("it leads", || serve.log().contains("elected"));
        assert_eq!(own_share(2), 0);
        serve.signal(Signal::KILL);
        serve.wait();
        assert_eq!(own_share(3), 10);
        assert_eq!(site.db.tally("t"), [(3, 1_000)]);
    }
}

#[test]
fn stride_run_leads_consumers_that_have_no_producer_and_leaves_a_shared_store_unpruned() {
    let mut site = Site::shared_store(Engine::Postgres);
    site.head = site.head.replace("[store]", "[store]\nkeep = '1ms'");
    site.counting(1_000, "range_size = 100");
    let consumer = site.consumer();
    site.stride("run count").ok();
    site.stride("run count").ok();
    assert_eq!((shares(&site, 1, [&consumer]), site.list("runs").len()), ([10], 2));
}

#[test]
fn an_idle_consumer_asks_the_store_a_few_times_a_second() {
    let mut site = Site::shared_store(Engine::Postgres);
    let proxy = Proxy::before(&site.db.url);
    site.head = site.head.replacen(&site.db.url, &proxy.url, 1);
    site.jobs("");
    let consumer = site.consumer();
    // Its pauses grow only with the polls themselves, so a slow machine can make this count no higher.
    let ask = || proxy.catch(Point::AnyBegin, crate::harness::DEADLINE).map(drop).unwrap();
    (0..40).for_each(|_| ask());
    let started = Instant::now();
    (0..12).for_each(|_| ask());
    assert!(started.elapsed() > Duration::from_secs(3) && consumer.is_ready());
}

#[test]
fn a_service_of_its_own_needs_a_store_that_others_can_reach() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs("");
    for program in ["stride-producer", "stride-consumer"] {
        site.spawn(program, "").wait().exits(2).says("add [store]");
    }
}
