//! Stride beside plain threads that run the same chunks.

use crate::compare::{COUNT, compare, finish, fresh_table, plain, settle_table, through, update};
use crate::harness::{Engine, Process, Site};
use crate::{cpu, peak_memory, seconds, setting};

fn rows() -> i64 {
    setting("STRIDE_ROWS", 8_000_000)
}

pub fn sql(engine: Engine) {
    let (site, rows) = (Site::cluster(engine), rows());
    site.jobs(COUNT);
    site.write("alone.toml", &format!("[sources.main]\nurl = '{}'\n{COUNT}", site.db.url));
    let (producer, consumer) = (site.producer(), site.consumer());
    compare(
        &site.db,
        rows,
        [
            ("10 plain threads", &|| plain(&site.db, rows, update)),
            ("one consumer, through Kafka", &|| through(&consumer, &mut site.spawn("stride", "run count"))),
            ("embedded", &|| finish(&mut site.spawn("stride", "run count -c alone.toml"))),
        ],
    );
    println!("  the producer: {:.0} MB", peak_memory(&producer).unwrap());
    println!(
        "  CPU over all rounds, idle ones too: producer {:.1} s, consumer {:.1} s",
        cpu(&producer),
        cpu(&consumer)
    );
}

/// Three consumers on one table, through Kafka with Redis, and through the store with neither.
pub fn transports() {
    let site = Site::cluster(Engine::Postgres);
    site.jobs(COUNT);
    site.write("store.toml", &format!("[store]\nurl = '{0}'\n[sources.main]\nurl = '{0}'\n{COUNT}", site.db.url));
    let roles = ["stride-producer", "stride-consumer", "stride-consumer", "stride-consumer"];
    let _nodes = ["stride.toml", "store.toml"]
        .map(|file| roles.map(|role| site.spawn(role, &format!("-c {file} --listen 127.0.0.1:0"))).map(Process::ready));
    compare(
        &site.db,
        rows(),
        [
            ("through Kafka", &|| finish(&mut site.spawn("stride", "run count"))),
            ("through the store", &|| finish(&mut site.spawn("stride", "run count -c store.toml"))),
        ],
    );
}

/// New processes for a table, and again for one of ten times the rows.
pub fn growth() {
    let times = [rows() / 10, rows()].map(|rows| {
        let site = Site::cluster(Engine::Postgres);
        site.jobs(COUNT);
        fresh_table(&site.db, rows);
        let nodes = [site.producer(), site.consumer()];
        let took = finish(&mut site.spawn("stride", "run count")).seconds;
        assert_eq!(site.db.tally("t"), [(1, rows)]);
        let [producer, consumer] = nodes.each_ref().map(|node| peak_memory(node).unwrap());
        println!("  {rows} rows: {took:.1} s, producer {producer:.0} MB, consumer {consumer:.0} MB");
        took
    });
    println!("  ten times the rows take {:.1} times as long", times[1] / times[0]);
}

pub fn uuid() {
    let (site, rows) = (Site::cluster(Engine::Postgres), rows());
    site.db.run(&format!("CREATE TABLE t AS SELECT gen_random_uuid() AS id, 0 AS n FROM generate_series(1, {rows})"));
    settle_table(&site.db);
    site.jobs(COUNT);
    let _nodes = (site.producer(), site.consumer());
    let [plan, run] = ["plan count", "run count"].map(|command| finish(&mut site.spawn("stride", command)).seconds);
    assert_eq!(site.db.tally("t"), [(1, rows)]);
    let claim = site.list("events 1").into_iter().find(|event| event["event"] == "claimed").unwrap();
    let first = seconds(&claim["at"]) - seconds(&site.json("status 1")["scheduled_at"]);
    println!("  {rows} random keys: first range claimed after {first:.2} s");
    println!("  planning alone {plan:.1} s, the run {run:.1} s: {:.1}%", 100.0 * plan / run);
}
