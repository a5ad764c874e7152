//! `check` tries what a run will need of Kafka and Redis, and later errors name the real cause.

use crate::harness::{Engine, Process, RUNTIME, Services, Site, wait_until};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use std::io::{Read, Write};

const TOPIC: u8 = 2;
const GROUP: u8 = 3;
const READ: u8 = 3;
const WRITE: u8 = 4;

/// Sends CreateAcls, version 1, which the client library lacks.
fn allow_guest(kind: u8, name: &str, operation: u8) {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let (header, is_literal, allows) = ([0, 30, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1], 3, 3);
    let body =
        [&header[..], &[kind], &text(name), &[is_literal], &text("User:guest"), &text("*"), &[operation, allows]]
            .concat();
    let mut broker = std::net::TcpStream::connect(Services::shared().kafka()).unwrap();
    broker.write_all(&[&(body.len() as u32).to_be_bytes(), &body[..]].concat()).unwrap();
    let mut answer = [0; 18];
    broker.read_exact(&mut answer).unwrap();
    assert_eq!(answer[16..], [0, 0]);
}

fn create_topic(site: &Site, policy: &str) {
    let (admin, topic): (AdminClient<_>, _) = (site.kafka().create().unwrap(), site.topic());
    let new = NewTopic::new(&topic, 6, TopicReplication::Fixed(1)).set("cleanup.policy", policy);
    RUNTIME.block_on(admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

#[test]
fn each_right_that_kafka_withholds_is_named() {
    let (mut site, services) = (Site::cluster(Engine::Postgres), Services::shared());
    create_topic(&site, "delete");
    site.head = site.head.replace(&services.kafka(), &services.address(9));
    let site = site.with(&format!(
        "[kafka.properties]\n'security.protocol' = 'SASL_SSL'\n'sasl.mechanism' = 'PLAIN'\n'sasl.username' = 'guest'
         'sasl.password' = 'stride-local'\n'ssl.ca.location' = '{}'",
        services.ca()
    ));
    site.counting(10, "");
    let (topic, lacks) =
        (site.topic(), |what| wait_until(what, || site.stride("check").has(&format!("to use the {what}"))));
    lacks("topic");
    allow_guest(TOPIC, &topic, WRITE);
    lacks("group");
    let _nodes = [site.producer(), site.spawn("stride-consumer", "--listen 127.0.0.1:0")];
    site.stride("run count --detach").ok();
    site.waits_on(1, "to use the group");
    allow_guest(GROUP, &topic, READ);
    lacks("topic");
    allow_guest(TOPIC, &topic, READ);
    wait_until("it passes", || site.stride("check").status == 0);
    assert_eq!(site.ended(1)["state"], "succeeded");
}

#[test]
fn a_compacted_topic_and_a_long_session_work() {
    let site = Site::cluster(Engine::Postgres).with("[kafka.properties]\n'session.timeout.ms' = 45000");
    create_topic(&site, "compact");
    site.counting(10, "");
    let (_producer, consumer) = (site.producer(), site.consumer());
    site.stride("check").ok();
    site.stride("run count").ok();
    assert_eq!(consumer.metric("stride_messages_dropped_total"), 0.0);
}

#[test]
fn a_redis_cluster_or_an_acl_that_falls_short_fails_the_check() {
    for (settings, url, cause) in [
        ("--cluster-enabled yes", "127.0.0.1:PORT", "is a Cluster"),
        ("--user default on nopass ~* &* +@all -select", "127.0.0.1:PORT/1", "Redis"),
        ("--user default on nopass ~* &* +@all -eval", "127.0.0.1:PORT", "'eval'"),
    ] {
        let free = || std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let (site, port) = (Site::embedded(Engine::Sqlite), free());
        let mut server = std::process::Command::new("redis-server");
        server.args(["--bind", "127.0.0.1", "--port", &port, "--cluster-port", &free()]).args(settings.split(' '));
        let _server = Process::spawn(server.current_dir(site.path()));
        wait_until("it listens", || std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
        let site = site.with(&format!("[redis]\nurl = 'redis://{}'", url.replace("PORT", &port)));
        site.jobs("");
        let check = site.stride("check");
        assert!(check.status != 0 && check.has(cause) && !check.has("Redis: reached"), "{check:?}");
    }
}
