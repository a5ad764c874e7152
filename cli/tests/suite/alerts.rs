//! A real Prometheus with the shipped rules, whose waits are cut to seconds.

use crate::cluster::prometheus;
use crate::harness::{Engine, INC, Site, get, wait_for};
use regex::Regex;
use serde_json::Value;
use std::collections::BTreeSet;

/// Each as its name and its job or pool.
fn firing(url: &str) -> Option<BTreeSet<String>> {
    let answer: Value = serde_json::from_str(&get(&format!("{url}/api/v1/alerts"))?.1).ok()?;
    let name = |alert: &Value| {
        let labels = ["alertname", "job_name", "pool"].map(|label| alert["labels"][label].as_str());
        labels.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    Some(answer["data"]["alerts"].as_array()?.iter().filter(|alert| alert["state"] == "firing").map(name).collect())
}

#[track_caller]
fn until_firing(url: &str, expected: &[&str]) -> BTreeSet<String> {
    wait_for(&format!("{expected:?} fire"), || {
        firing(url).filter(|alerts| expected.iter().all(|alert| alerts.contains(*alert)))
    })
}

#[test]
#[ignore = "long"]
fn each_way_of_being_stuck_fires_its_alert_and_a_healthy_paused_or_throttled_job_none() {
    let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true\nthreads = 20");
    ["t", "swapped"].iter().for_each(|table| site.db.counters(table, 1_000));
    let on_table = |name: &str, keys: &str| format!("[jobs.{name}]\ntable = 't'\n{keys}\n");
    let jobs = [
        "[jobs.healthy]\nevery = '2s'\noverlap = 'allow'\nsql = 'SELECT 1'\n[jobs.paused]\ncron = '@yearly'\nsql = 'SELECT 1'\n".into(),
        on_table("throttled", &format!("{INC}\nmax_rows_per_second = 2\nrange_size = 10")),
        on_table("held", &format!("{INC}\npause_when = {{ sql = 'SELECT 1' }}")),
        "[jobs.hung]\nevery = '2s'\ncommand = ['sleep', '300']\n[jobs.failed]\nsql = 'SELECT absent'\n".into(),
        "[jobs.nobodys]\npool = 'empty'\nsql = 'SELECT 1'\n[jobs.stopping]\ncommand = ['true']\nafter = { sql = 'SELECT pg_sleep(300)' }\n".into(),
        on_table("partial", "sql = 'SELECT 1 / (id - 5) FROM t WHERE {chunk}'\nmax_skipped = 1"),
        format!("[jobs.doubted]\ntable = 'swapped'\nchunk_size = 10\n{}", INC.replace(" t ", " swapped ")),
    ];
    site.jobs(&jobs.concat());
    let nodes = [site.producer(), site.consumer(), crate::misdeployed::with_old_password(&site)];
    let rules = include_str!("../../../deploy/prometheus/alerts.yml");
    site.write("alerts.yml", &Regex::new(r"for: \d+m").unwrap().replace_all(rules, "for: 3s"));
    let (_prometheus, url) = prometheus(&site, &nodes);
    for command in ["pause paused", "run doubted --limit 1"] {
        site.stride(command).ok();
    }
    site.db.run("ALTER TABLE swapped RENAME TO old; CREATE TABLE swapped (LIKE old INCLUDING ALL)");
    for job in ["throttled", "held", "failed", "nobodys", "partial", "doubted"] {
        site.stride(&format!("run {job} --detach")).ok();
    }
    // A session that holds its gate keeps a run from coming to rest.
    let (id, mut holder) = (site.json("run stopping --detach")["id"].as_i64().unwrap(), site.db.session());
    site.run_when(id, |run| run["ranges"]["done"] == 1);
    holder.run("BEGIN; SELECT 1 FROM stride_gates WHERE job = 'stopping' FOR SHARE");
    let _cancel = site.spawn("stride", &format!("cancel {id}"));

    let alerts = until_firing(
        &url,
        &[
            "StrideRunStuck hung",
            "StrideFiringDropped hung",
            "StrideRunStuck stopping",
            "StrideRunFailed failed",
            "StrideRunPartial partial",
            "StrideRunDoubted doubted",
            "StrideNoConsumer empty",
            "StrideConsumerFailing throttled",
        ],
    );
    let is_false = |alert: &&String| {
        !alert.starts_with("StrideConsumerFailing")
            && ["healthy", "paused", "throttled", "held", "default"].iter().any(|name| alert.ends_with(name))
    };
    assert!(alerts.iter().all(|alert| alert.contains(' ') && !is_false(&alert)), "{alerts:?}");

    let mut lock = site.db.session();
    lock.run(&format!("BEGIN; LOCK stride_{0}_leader, stride_{0}_members", site.namespace));
    until_firing(&url, &["StrideNoLeader", "StrideStoreDown"]);
    nodes[1].signal(rustix::process::Signal::KILL);
}
