//! Shards, and the strategies that deal them to consumers.

use crate::cluster::balanced;
use crate::harness::{Engine, Site, wait_for};
use serde_json::{Value, json};

/// Each range of the run, with the node at each of its events of this kind.
fn nodes_at(site: &Site, run: &Value, kind: &str) -> Vec<(i64, Value)> {
    let events = site.list(&format!("events {run}")).into_iter().filter(|event| event["event"] == kind);
    events.map(|event| (event["range"].as_i64().unwrap(), event["node"].clone())).collect()
}

#[test]
fn each_row_goes_to_the_shard_of_its_key_even_if_that_is_negative_or_null() {
    for site in Engine::all().map(Site::embedded) {
        for (split, spacing) in [("ids", 1), ("rows", 1_000_003)] {
            site.db.run(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (id BIGINT UNIQUE, n INT, item INT, city VARCHAR(20));
                 INSERT INTO t (id, n) SELECT CASE WHEN i > 4 THEN (i - 50) * {spacing} END, 0 FROM {}",
                site.db.engine.series(100)
            ));
            site.jobs(&format!(
                "[jobs.count]\ntable = 't'\nkey = 'id'\nsplit = '{split}'\nchunk_size = 7
                 shards = 3\nshard_parameters = '0=beijing, 1=上海'
                 sql = 'UPDATE t SET n = n + 1, item = :shard.item, city = :shard.parameter WHERE {{chunk}}'"
            ));
            assert_eq!(site.json("run count")["ranges"]["total"], 3);
            assert_eq!(site.db.tally("t"), [(1, 100)]);
            for row in site.db.run("SELECT id, item, city FROM t") {
                let item = row[0].parse::<i64>().map_or(0, |id| id.rem_euclid(3));
                assert_eq!(row[1..], [&item.to_string(), ["beijing", "上海", "NULL"][item as usize]], "{row:?}");
            }
        }
    }
}

#[test]
fn strategies_deal_shards_to_consumers_in_the_order_that_nodes_shows() {
    let site = Site::cluster(Engine::Postgres);
    let cases = [
        ("nine", "average", 9, json!([[0, 1, 2], [3, 4, 5], [6, 7, 8]])),
        ("eight", "average", 8, json!([[0, 1, 6], [2, 3, 7], [4, 5]])),
        ("ten", "average", 10, json!([[0, 1, 2, 9], [3, 4, 5], [6, 7, 8]])),
        ("订单", "odevity", 2, json!([[0], [1], []])),
        ("billingJob", "odevity", 2, json!([[], [1], [0]])),
        ("orders-backfill", "rotate", 3, json!([[2], [0], [1]])),
        ("polygenelubricants", "rotate", 3, json!([[1], [2], [0]])),
    ];
    let jobs = cases.iter().map(|(name, strategy, shards, _)| {
        format!("[jobs.'{name}']\nsql = 'SELECT :shard.item'\nstrategy = '{strategy}'\nshards = {shards}\n")
    });
    site.jobs(&jobs.collect::<String>());
    let _nodes = (site.producer(), site.consumer(), site.consumer(), site.consumer());
    balanced(&site, 3);
    let consumers: Vec<_> = site.list("nodes").into_iter().filter(|node| node["role"] == "consumer").collect();
    for (name, _, _, expected) in cases {
        let mut done = nodes_at(&site, &site.json(&format!("run {name}"))["id"], "done");
        done.sort_by_key(|(shard, _)| *shard);
        let shards_of = |consumer: &Value| {
            done.iter().filter(|(_, node)| *node == consumer["node"]).map(|(shard, _)| *shard).collect::<Value>()
        };
        assert_eq!(consumers.iter().map(shards_of).collect::<Value>(), expected, "{name}");
    }
}

#[test]
fn a_dead_consumers_shard_moves_and_is_done_once() {
    let site = Site::cluster(Engine::Postgres);
    site.db.run("CREATE TABLE t (n INT)");
    site.jobs(
        "[jobs.cities]\nshards = 2\nstrategy = 'average'\nlock_timeout = '5m'
         sql = ['INSERT INTO t VALUES (:shard.item)', 'SELECT pg_advisory_xact_lock_shared(1)']",
    );
    let (_producer, doomed, survivor) = (site.producer(), site.consumer(), site.consumer());
    balanced(&site, 2);
    let mut lock = site.db.session();
    lock.run("SELECT pg_advisory_lock(1)");
    let run = &site.json("run cities --detach")["id"];
    let claims = || nodes_at(&site, run, "claimed").into_iter();
    let (shard, _) = wait_for("a shard is claimed", || claims().find(|(_, node)| doomed.is(node)));
    drop(doomed);
    wait_for("the shard moves", || claims().find(|(moved, node)| *moved == shard && survivor.is(node)));
    lock.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(site.ended(1)["state"], "succeeded");
    assert_eq!(site.db.tally("t"), [(0, 1), (1, 1)]);
}
