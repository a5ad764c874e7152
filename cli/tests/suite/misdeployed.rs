//! Nodes that half work. Work goes where it can be done, and the store alone decides who leads.

use crate::harness::{Engine, INC, Process, Site, get, wait_until};
use serde_json::Value;

pub fn with_old_password(site: &Site) -> Process {
    let source = format!("[sources.main]\nurl = '{}'", site.db.url);
    site.with_edit("stride-consumer", &source, &source.replace("stride-local", "last-year")).ready()
}

fn count(events: &[Value], holds: impl Fn(&Value) -> bool) -> usize {
    events.iter().filter(|event| holds(event)).count()
}

#[test]
#[ignore = "long"]
fn a_consumer_with_an_old_password_is_passed_over_and_named() {
    for site in [Site::cluster(Engine::Postgres), Site::shared_store(Engine::MySql)] {
        site.counting(2_000, "range_size = 50\nretries = 0\nmax_rows_per_second = 500");
        let (producer, broken, _sound) = (site.producer(), with_old_password(&site), site.consumer());
        wait_until("both listen", || site.list("nodes").len() == 3 && broken.is_ready());
        let mut run = site.spawn("stride", "run count");
        site.run_when(1, |run| broken.is(&run["passed_over"][0]["node"]));
        wait_until("a metric names it", || producer.metric("stride_consumer_failing") == 1.0);
        site.stride("nodes").ok().says("is failing at count").says("cannot reach");
        run.wait().ok().says("passed over");
        assert_eq!(site.db.tally("t"), [(1, 2_000)]);
        assert!(count(&site.list("events 1"), |event| event["event"] == "claimed" && broken.is(&event["node"])) < 25);
    }
}

#[test]
#[ignore = "long"]
fn a_consumer_that_lacks_the_script_or_a_variable_costs_no_retry() {
    let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true\nthreads = 2");
    site.db.counters("t", 600);
    site.write("add.sh", "sed 's/\"n\":0/\"n\":1/'");
    site.job(
        "range_size = 10\nchunk_size = 10\nread = 'SELECT id, n FROM t WHERE {chunk}'\nwrite = {}
         command = ['sh', 'add.sh']\nenv = { REGION = '${REGION}' }\n[jobs.once]\ncommand = ['true']\nenv = { REGION = '${REGION}' }",
    );
    let (elsewhere, listen) = (site.checkout(), "--listen 127.0.0.1:0");
    let start = |directory| {
        Process::spawn(site.command("stride-consumer", listen).current_dir(directory).env("REGION", "eu")).ready()
    };
    let _nodes = [site.producer(), start(elsewhere.path()), site.consumer(), start(site.path())];
    site.stride("run j").ok();
    assert_eq!(
        (site.db.tally("t"), count(&site.list("events 1"), |event| event["event"] == "failed")),
        (vec![(1, 600)], 0)
    );
    (0..3).for_each(|_| _ = site.stride("run once").ok());
}

#[test]
fn a_call_that_may_not_be_repeated_is_not_tried_on_another_consumer() {
    let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true");
    site.jobs("[jobs.j]\ncommand = ['sh', '-c', 'echo >>calls; exit 1']");
    let _nodes = [site.producer(), site.consumer(), site.consumer()];
    site.stride("run j").exits(1);
    assert_eq!(std::fs::read_to_string(site.path().join("calls")).unwrap(), "\n");
}

#[test]
fn producers_with_different_redis_databases_leave_the_lead_where_it_is() {
    let site = Site::cluster(Engine::Postgres);
    site.jobs("[jobs.tick]\nevery = '1s'\nsql = 'SELECT 1'");
    let (first, redis) = (site.producer(), crate::harness::Services::shared().redis());
    wait_until("it leads", || first.metric("stride_leader") == 1.0);
    let _others = [site.with_edit("stride-producer", &redis, &format!("{redis}/1")).ready(), site.consumer()];
    site.runs_once("tick", 8, "succeeded");
    assert_eq!(site.db.number(&format!("SELECT epoch FROM stride_{}_leader", site.namespace)), 2);
}

#[test]
fn a_leader_that_lacks_a_new_source_waits_and_then_hands_over() {
    let site = Site::shared_store(Engine::Postgres);
    site.jobs("");
    let old = site.producer();
    wait_until("it leads", || old.metric("stride_leader") == 1.0);
    site.db.counters("t", 10);
    site.jobs(&format!("[sources.new]\nurl = '{}'\n[jobs.j]\nsource = 'new'\ntable = 't'\n{INC}", site.db.url));
    let _consumer = site.consumer();
    site.stride("run j --detach").ok();
    site.waits_on(1, "a leader that has the source \"new\"");
    let _new = site.producer();
    assert_eq!((&site.ended(1)["state"], site.db.tally("t")), (&"succeeded".into(), vec![(1, 10)]));
}

#[test]
#[ignore = "long"]
fn a_store_that_is_locked_past_a_lease_makes_no_consumer_dead() {
    let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true");
    site.jobs("[jobs.j]\ncommand = ['sh', '-c', 'touch begun; until [ -e go ]; do sleep 0.1; done']");
    let _nodes = [site.producer(), site.consumer()];
    site.stride("run j --detach").ok();
    wait_until("it has begun", || site.path().join("begun").exists());
    for (mode, seconds) in [("EXCLUSIVE", 13), ("ACCESS EXCLUSIVE", 11)] {
        site.db.run(&format!(
            "BEGIN; LOCK stride_{}_ranges IN {mode} MODE; SELECT pg_sleep({seconds}); COMMIT",
            site.namespace
        ));
        wait_until("the consumer is back", || site.list("nodes").len() == 2);
    }
    site.write("go", "");
    assert_eq!(site.ended(1)["state"], "succeeded");
}

#[test]
fn readers_of_the_api_take_none_of_the_leaders_connections() {
    let site = Site::shared_store(Engine::Postgres).with("[api]\ntoken = 'sesame'");
    site.jobs("[jobs.tick]\nevery = '1s'\nsql = 'SELECT 1'");
    let serve = site.serve();
    site.runs_once("tick", 1, "succeeded");
    // Only a listing of skipped keys reads this table, so each reader hangs on it.
    let mut holder = site.db.session();
    holder.run(&format!("BEGIN; LOCK stride_{}_keys", site.namespace));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let read = |_| {
        crate::harness::RUNTIME
            .spawn(client.get(format!("{}/api/v1/runs/1/skipped", serve.url())).bearer_auth("sesame").send())
    };
    let readers: Vec<_> = (0..200).map(read).collect();
    site.runs_once("tick", 5, "succeeded");
    assert!(readers.iter().any(|reader| !reader.is_finished()));
    assert_eq!((get(&format!("{}/readyz", serve.url())).unwrap().0, serve.metric("stride_consumers")), (200, 1.0));
}

#[test]
fn the_one_capable_consumer_that_has_no_partition_is_named_with_the_likely_cause() {
    let mut site = Site::cluster(Engine::Postgres);
    site.head = site.head.replace("partitions = 6", "partitions = 1");
    site.jobs("[jobs.j]\nhandler = 'wait'\nparams = { milliseconds = 1 }");
    let _nodes = [site.producer(), site.consumer(), site.rust_consumer()];
    let spare =
        || site.list("nodes").into_iter().find(|node| node["role"] == "consumer" && node["partitions"][0].is_null());
    let is_capable = crate::harness::wait_for("one is spare", spare)["handlers"][0].is_string();
    site.stride("run j --detach").ok();
    match is_capable {
        true => _ = site.waits_on(1, "perhaps another cluster's"),
        false => assert_eq!(site.ended(1)["state"], "succeeded"),
    }
}
