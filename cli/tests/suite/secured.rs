//! Kafka with SASL and TLS, and Redis with a password, TLS and Sentinel.

use crate::harness::{Engine, Output, Process, Services, Site, wait_until};
use std::process::Command;

const PASSWORD: &str = "stride-local";

/// Runs a program that trusts the authority of `services`, and has `password` in its environment.
fn spawn(site: &Site, services: &Services, password: &str, name: &str, arguments: &str) -> Process {
    Process::spawn(site.command(name, arguments).env("SECRET", password).env("SSL_CERT_FILE", services.ca()))
}

fn start(site: &Site, services: &Services, name: &str) -> Process {
    spawn(site, services, PASSWORD, name, "--listen 127.0.0.1:0").ready()
}

fn redis(services: &Services, offset: u16, command: &str) -> String {
    let (mut client, url) = (Command::new("redis-cli"), format!("redis://{}", services.address(offset)));
    client.args(["--tls", "--cacert", &services.ca(), "-u", &url]).args(command.split(' '));
    Output::from(client.env("REDISCLI_AUTH", PASSWORD).output().unwrap()).stdout.trim().into()
}

/// Waits until the Redis at `offset` holds the producer's lock and a subscription of its.
fn leads_through(site: &Site, services: &Services, offset: u16, producer: &Process) {
    let ask = |command: &str| redis(services, offset, &command.replace('@', &site.namespace));
    wait_until("it is the master", || ask("ROLE").starts_with("master"));
    ask("DEL @:leader");
    wait_until("the producer holds the lock there", || producer.is(&ask("GET @:leader").into()));
    wait_until("the producer listens there", || ask("PUBSUB CHANNELS @:*").contains(":ranges"));
}

#[test]
fn a_cluster_runs_over_kafka_with_sasl_and_tls_and_says_why_it_is_turned_away() {
    let (mut site, services) = (Site::cluster(Engine::Postgres), Services::shared());
    let authority = format!("'ssl.ca.location' = '{}'\n", services.ca());
    site.head = site.head.replace(&services.kafka(), &services.address(9));
    let site = site.with(&format!(
        "[kafka.properties]\n'security.protocol' = 'SASL_SSL'\n'sasl.mechanism' = 'PLAIN'
         'sasl.username' = 'stride'\n'sasl.password' = '${{SECRET}}'\n{authority}"
    ));
    site.counting(1_000, "range_size = 100");
    let nodes = ["stride-producer", "stride-consumer"].map(|name| start(&site, &services, name));
    spawn(&site, &services, PASSWORD, "stride", "run count").wait().ok();
    assert_eq!(site.db.tally("t"), [(1, 1_000)]);
    assert!(nodes.iter().all(|node| !node.log().contains(PASSWORD)));

    let refused = spawn(&site, &services, "mistyped", "stride", "check").wait();
    assert!(!refused.exits(1).says("Kafka").says("Invalid username or password").has("mistyped"));
    site.write("stride.toml", &site.head.replace(&authority, ""));
    let mut untrusting = Process::spawn(site.command("stride", "check").env("SECRET", PASSWORD));
    untrusting.wait().exits(1).says("certificate verify failed");
}

#[test]
fn a_cluster_runs_over_redis_with_a_password_and_tls_and_says_why_it_is_turned_away() {
    let (mut site, services) = (Site::cluster(Engine::Postgres), Services::shared());
    site.head = site.head.replace(&services.redis(), &format!("rediss://:${{SECRET}}@{}", services.address(10)));
    site.counting(1_000, "");
    let nodes = ["stride-producer", "stride-consumer"].map(|name| start(&site, &services, name));
    leads_through(&site, &services, 10, &nodes[0]);
    spawn(&site, &services, PASSWORD, "stride", "run count").wait().ok();
    assert_eq!(site.db.tally("t"), [(1, 1_000)]);
    assert!(nodes.iter().all(|node| !node.log().contains(PASSWORD)));

    site.write("stride.toml", &site.head.replace("[redis]", "[redis]\ntimeout = '30s'"));
    let refused = spawn(&site, &services, "mistyped", "stride", "check").wait();
    assert!(!refused.exits(1).says("Redis").says("invalid username-password").has("mistyped"));
    let mut untrusting = Process::spawn(site.command("stride", "check").env("SECRET", PASSWORD));
    untrusting.wait().exits(1).says("certificate");
}

#[test]
fn the_lock_and_the_wake_ups_follow_sentinel_to_a_new_master() {
    let services = Services::private(1, "redis-secure redis-replica redis-sentinel");
    let mut site = Site::cluster(Engine::Postgres);
    let sentinel = format!("'rediss://:${{SECRET}}@stride'\nsentinels = ['{}']", services.address(11));
    site.head = site.head.replace(&format!("'{}'", Services::shared().redis()), &sentinel);
    site.counting(1_000, "");
    let nodes = ["stride-producer", "stride-consumer"].map(|name| start(&site, &services, name));
    leads_through(&site, &services, 10, &nodes[0]);
    services.command("kill redis-secure");
    spawn(&site, &services, PASSWORD, "stride", "run count").wait().ok();
    leads_through(&site, &services, 12, &nodes[0]);
    spawn(&site, &services, PASSWORD, "stride", "run count").wait().ok();
    assert_eq!(site.db.tally("t"), [(2, 1_000)]);
    assert!(nodes.iter().all(|node| !node.log().contains(PASSWORD)));
}
