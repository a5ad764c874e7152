//! The main path: a trigger, Redis, Kafka, consumers and Prometheus.

use crate::harness::{DEADLINE, Engine, Process, Services, Site, get, wait_for, wait_until};
use rdkafka::consumer::Consumer;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Waits until every consumer has partitions, and none has another's.
pub fn balanced(site: &Site, consumers: usize) {
    wait_until("the consumers share the topic", || {
        let nodes = site.list("nodes");
        let shares: Vec<_> = nodes.iter().map(|node| node["partitions"].as_array().unwrap().len()).collect();
        shares.iter().filter(|share| **share > 0).count() == consumers && shares.iter().sum::<usize>() == 6
    });
}

pub fn prometheus(site: &Site, targets: &[Process]) -> (Process, String) {
    let targets: Vec<_> = targets.iter().map(|target| target.url().replace("http://", "")).collect();
    let scrape = json!({ "job_name": "stride", "scrape_interval": "1s", "static_configs": [{ "targets": targets }] });
    site.write("prometheus.yml", &json!({ "global": { "evaluation_interval": "1s" }, "rule_files": ["alerts*.yml"], "scrape_configs": [scrape] }).to_string());
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = std::process::Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]).current_dir(site.path());
    (Process::spawn(command.arg(format!("--web.listen-address={address}"))), format!("http://{address}"))
}

#[test]
fn the_topic_and_the_group_can_have_other_names() {
    let mut site = Site::cluster(Engine::Postgres);
    let name = format!("{}-named", site.namespace);
    site.head = site.head.replace("[kafka]", &format!("[kafka]\ntopic = '{name}'\ngroup = '{name}-group'"));
    site.counting(10, "");
    let _nodes = (site.producer(), site.consumer());
    site.stride("run count").ok();
    let client: rdkafka::consumer::BaseConsumer = site.kafka().create().unwrap();
    let groups = client.fetch_group_list(Some(&format!("{name}-group")), DEADLINE).unwrap();
    assert_eq!(groups.groups()[0].members().len(), 1);
    let sent = |partition| client.fetch_watermarks(&name, partition, DEADLINE).unwrap().1;
    assert!((0..6).map(sent).sum::<i64>() > 0);
}

#[test]
fn a_trigger_fires_and_three_consumers_do_every_row_once() {
    let site = Site::cluster(Engine::Postgres);
    let sizes = "range_size = 1000\nchunk_size = 100\n";
    site.counting(80_000, sizes);
    let programs = ["stride-producer", "stride-producer", "stride-consumer", "stride-consumer", "stride-consumer"];
    // All at once, so that they race to migrate the store.
    let nodes = programs.map(|name| site.spawn(name, "--listen 127.0.0.1:0")).map(Process::ready);
    balanced(&site, 3);
    let (_prometheus, url) = prometheus(&site, &nodes);

    let cron = (chrono::Utc::now() + chrono::TimeDelta::seconds(5)).format("%S %M %H %d %m ?");
    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    site.write("stride.toml", &format!("{file}cron = '{cron}'\n"));
    site.stride("apply").ok().says("changed");
    let run = site.ended(1);
    assert_eq!((&run["state"], &run["rows"]), (&json!("succeeded"), &json!(80_000)), "{run}");
    assert_eq!(run["ranges"], json!({ "total": 80, "done": 80, "failed": 0 }));
    assert_eq!(site.db.tally("t"), [(1, 80_000)]);

    let range = |line: &String| {
        let message: Value = serde_json::from_str(line.strip_prefix("job=count ").unwrap()).unwrap();
        assert_eq!((&message["version"], &message["job"], &message["run"]), (&json!(1), &json!("count"), &json!(1)));
        message["end"].as_str().unwrap().parse::<i64>().unwrap()
    };
    assert_eq!(site.messages().iter().map(range).collect::<BTreeSet<_>>(), (1..=80).map(|n| n * 1_000).collect());
    assert!(nodes[2..].iter().all(|consumer| consumer.metric("stride_ranges_completed_total") > 0.0));
    assert_eq!(nodes.iter().map(|node| node.metric("stride_leader")).sum::<f64>(), 1.0);
    let ask = |query: &str| get(&format!("{url}/api/v1/{query}")).map(|(_, body)| body).unwrap_or_default();
    wait_until("Prometheus has every row", || ask("query?query=sum(stride_rows_total)").contains("\"80000\""));
    let names = "leader consumers ranges ranges_published_total runs_total run_progress_ratio
        last_success_timestamp_seconds trigger_delay_seconds ranges_completed_total chunks_total rows_total
        chunk_duration_seconds threads_busy messages_dropped_total";
    for name in names.split_whitespace() {
        wait_until(name, || ask("label/__name__/values").contains(&format!("\"stride_{name}")));
    }
    for mut node in nodes {
        assert_eq!(get(&format!("{}/healthz", node.url())).unwrap().0, 200);
        node.signal(Signal::TERM);
        assert!(!node.wait().ok().has("stride-local"));
    }
    assert_eq!(site.json("nodes"), json!([]));
}

#[test]
fn a_consumer_started_in_mid_run_takes_work_and_a_new_job_needs_no_restart() {
    let site = Site::cluster(Engine::Postgres).with("[consumer]\nthreads = 2");
    site.db.counters("t", 100_000);
    site.jobs("");
    let (_producer, _first) = (site.producer(), site.consumer());
    let sql = format!("['UPDATE t AS o SET n = n + :step WHERE {{chunk}}', '{}']", Engine::Postgres.nap("t o", 0.1));
    site.jobs(&format!("[jobs.slow]\ntable = 't'\nalias = 'o'\nsql = {sql}\nrange_size = 100\nwhere = 'o.id % 2 = 0'"));
    site.stride("run slow --detach").exits(2).says(":step");
    assert_eq!(site.json("run slow --param step=3 --detach")["id"], 1);
    site.run_when(1, |run| run["rows"] != 0);
    let second = site.consumer();
    wait_until("the new consumer has done a range", || second.metric("stride_ranges_completed_total") > 0.0);
    let rows = site.json("cancel 1")["rows"].as_i64().unwrap();
    assert_eq!(site.db.tally("t"), [(0, 100_000 - rows), (3, rows)]);
    assert_eq!(site.db.number("SELECT COUNT(*) FROM t WHERE n > 0 AND id % 2 = 1"), 0);
}

#[test]
fn rubbish_and_replays_on_the_topic_are_counted_and_dropped() {
    let site = Site::cluster(Engine::Postgres);
    site.counting(1_000, "");
    let (_producer, consumer) = (site.producer(), site.consumer());
    site.stride("run count").ok();
    let sent = site.messages().remove(0).replace("job=count ", "");
    assert!(site.publish(&[b"\xff\x00", b"{}", b"[1", sent.as_bytes()]));
    let dropped = |reason| consumer.metric(&format!("stride_messages_dropped_total{{reason=\"{reason}\""));
    wait_until("all four are dropped", || dropped("unreadable") == 3.0 && dropped("stale") >= 1.0);
    assert_eq!(site.json("status 1")["ranges"]["done"], 1);
    site.stride("run count").ok();
    assert_eq!(site.db.tally("t"), [(2, 1_000)]);
}

#[test]
fn sql_that_fails_ends_the_run_with_the_databases_message() {
    let site = Site::cluster(Engine::Postgres);
    site.db.counters("t", 100);
    site.jobs("[jobs.bad]\ntable = 't'\nsql = 'UPDATE t SET n = 1 / (id - 50) WHERE {chunk}'\nretries = 1");
    let _nodes = (site.producer(), site.consumer());
    let run = site.stride("run bad --json").exits(1).json();
    assert_eq!((&run["state"], &run["rows"], &run["ranges"]["failed"]), (&json!("failed"), &json!(1), &json!(1)));
    assert!(run["error"].as_str().unwrap().contains("division by zero"), "{run}");
    assert!(run["failures"][0]["error"].as_str().unwrap().contains("division by zero"), "{run}");
}

#[test]
fn a_service_out_of_reach_is_one_error_without_its_password() {
    let site = Site::cluster(Engine::Postgres);
    site.counting(10, "");
    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let services = Services::shared();
    let source = format!("[sources.main]\nurl = '{}'", site.db.url);
    for (broken, what) in [
        (file.replacen(&services.address(0), &closed, 1), "store"),
        (file.replace(&source, &source.replace(&services.address(0), &closed)), "main"),
        (file.replace(&services.kafka(), &closed), "Kafka"),
    ] {
        site.write("stride.toml", &broken);
        for command in ["run count", "check"] {
            assert!(!site.stride(command).exits(1).says(what).says(&closed).has("stride-local"));
        }
    }
    assert_eq!(site.db.tally("t"), [(0, 10)]);
}

#[test]
fn a_run_with_no_one_to_do_it_says_so_and_namespaces_stay_apart() {
    let site = Site::cluster(Engine::Postgres);
    site.counting(10, "");
    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    site.write("other.toml", &file.replace(&site.namespace, &format!("{}x", site.namespace)));
    let _strangers = site.spawn("stride", "serve --config other.toml --listen 127.0.0.1:0").ready();
    let waits_on = |what: &str| site.run_when(1, |run| run["waiting_on"].as_str().is_some_and(|on| on.contains(what)));
    site.stride("run count --detach").ok();
    waits_on("a leader");
    let _producer = site.producer();
    waits_on("a consumer");
    assert_eq!(site.json("runs --config other.toml"), json!([]));
    let consumer = site.spawn("stride-consumer", "--log-format json --listen 127.0.0.1:0");
    assert_eq!(site.ended(1)["rows"], 10);
    let first = wait_for("a log line", || consumer.log().lines().next().map(String::from));
    assert_eq!(serde_json::from_str::<Value>(&first).unwrap()["level"], "INFO");
}
