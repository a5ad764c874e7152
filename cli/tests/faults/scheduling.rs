//! Timers, polled calls and a flow, each kept going and judged by an operator of its own.

use crate::harness::{DEADLINE, Database, wait_for};
use crate::jobs::{ask, numbers};
use crate::operator::{go_on, rest, start};
use crate::world::World;
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const FLOW_ROWS: i64 = 400;
/// Each with what it needs.
const DIAMOND: [(&str, &[&str]); 4] = [
    ("flow_top", &[]),
    ("flow_left", &["flow_top"]),
    ("flow_right", &["flow_top"]),
    ("flow_bottom", &["flow_left", "flow_right"]),
];

pub fn make_tables(db: &Database) {
    db.run("CREATE TABLE rung (number INT, is_early INT)");
    for (table, _) in DIAMOND {
        db.counters(table, FLOW_ROWS);
        db.run(&format!("ALTER TABLE {table} ADD seen INT DEFAULT 0"));
    }
}

pub fn jobs(url: &str) -> String {
    // A row keeps the least count that any row of its job's needs had at that moment.
    let of_diamond = |(job, needs): (&str, &[&str])| {
        let seen: Vec<_> = needs
            .iter()
            .map(|need| format!("(SELECT MIN(n) FROM {need})"))
            .chain(["9999".into(), "9999".into()])
            .collect();
        let sql = format!("UPDATE {job} SET seen = LEAST({}), n = n + 1 WHERE {{chunk}}", seen.join(", "));
        format!("[jobs.{job}]\ntable = '{job}'\nneeds = {needs:?}\nmax_rows_per_second = 400\nsql = '{sql}'\n")
    };
    format!(
        "[jobs.by_timer]\nsql = 'INSERT INTO rung SELECT :number, CASE WHEN CURRENT_TIMESTAMP(6) < :run.scheduled_at THEN 1 ELSE 0 END'
         [jobs.by_polling]\nurl = '{url}'\nshards = 3\n{}",
        DIAMOND.map(of_diamond).concat()
    )
}

fn is_moving(run: &Value) -> bool {
    ["queued", "running", "stopping"].contains(&run["state"].as_str().unwrap())
}

/// Repeats each command until it is answered, as an application would.
pub fn timers(world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
    let mut set = Vec::new();
    while set.is_empty() || !closing.load(Ordering::Relaxed) {
        let number = set.len() as i64;
        let set_for = |millis| {
            let at = (chrono::Utc::now() + chrono::TimeDelta::milliseconds(millis)).to_rfc3339();
            wait_for("the timer is set", || {
                world.ask(&format!("run by_timer --name t{number} --at {at} --param number={number}"))
            })
        };
        if random.u8(..4) == 0 {
            set_for(3_600_000);
        }
        let timer = set_for(random.i64(0..3_000));
        let is_cancelled = random.u8(..4) == 0 && world.ask(&format!("cancel by_timer --name t{number}")).is_some();
        set.push((timer, is_cancelled));
        std::thread::sleep(Duration::from_secs(1));
    }
    let past = wait_for("every timer has run", || {
        let past = world.ask("timers by_timer --past")?.as_array()?.clone();
        past.iter().filter(|run| run["state"] == "failed").for_each(|run| go_on(world, run));
        (past.len() == set.len() && past.iter().all(|run| !is_moving(run) && run["state"] != "failed")).then_some(past)
    });
    let mut rung = Vec::new();
    for (number, ((timer, is_cancelled), run)) in (0..).zip(set.iter().zip(past.iter().rev())) {
        assert_eq!((&run["id"], &run["scheduled_at"]), (&timer["id"], &timer["scheduled_at"]));
        assert!(!is_cancelled || run["state"] == "cancelled", "{run}");
        rung.extend((run["state"] == "succeeded").then_some([number, 0]));
    }
    assert_eq!(numbers(&world.source, "SELECT number, is_early FROM rung ORDER BY number"), rung.concat());
    println!("by_timer: {} timers; {} ran, each once and none early; the others were cancelled", set.len(), rung.len());
}

pub fn polled_calls(world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
    let (mut round, mut unknown) = (0, 0);
    while round == 0 || !closing.load(Ordering::Relaxed) {
        round += 1;
        let id = start(world, "by_polling", "run --yes", round);
        loop {
            let run = rest(world, &id, &mut random);
            if run["state"] == "succeeded" {
                break;
            }
            // Only a call that was interrupted before its 202 was stored may be in doubt.
            assert!(run["state"] != "failed" || run["error"].as_str().unwrap().contains("outcome unknown"), "{run}");
            unknown += usize::from(run["state"] == "failed");
            go_on(world, &run);
        }
        let calls = world.long_calls.calls();
        for shard in 0..3 {
            let own: Vec<_> =
                calls.iter().filter(|call| call.context["run"] == id && call.context["shard"] == shard).collect();
            assert!(
                own.iter().any(|call| call
                    .asked
                    .last()
                    .is_some_and(|at| *at - call.began > crate::world::LONG_CALL * 9 / 10)),
                "{own:?}"
            );
            // One that has been polled is on record, and is started again only after a DELETE.
            for call in own.iter().filter(|call| !call.is_deleted && !call.asked.is_empty()) {
                assert!(
                    own.iter().all(|other| other.attempt <= call.attempt || other.began < call.asked[0]),
                    "{own:?}"
                );
            }
        }
    }
    println!("by_polling: {round} runs of 3 calls, none started twice once accepted; {unknown} outcomes were unknown");
}

pub fn diamond(world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
    let (mut round, mut rests) = (0, 0);
    while round == 0 || !closing.load(Ordering::Relaxed) {
        round += 1;
        let (id, mut seen) = (start(world, "flow_top", "run --yes", round), (Value::Null, Instant::now()));
        loop {
            std::thread::sleep(Duration::from_millis(random.u64(500..2_000)));
            let verb = ["pause", "cancel"].get(random.usize(..16)).unwrap_or(&"flow");
            let Some(flow) = world.ask(&format!("{verb} {id}")) else { continue };
            if flow["jobs"] != seen.0 {
                seen = (flow["jobs"].clone(), Instant::now());
            }
            assert!(seen.1.elapsed() < 2 * DEADLINE, "the flow hangs: {flow}");
            match flow["state"].as_str().unwrap() {
                "succeeded" => break,
                "paused" => drop(world.ask(&format!("resume {id}"))),
                "failed" | "cancelled" => {
                    let mut retry = world.stride(&format!("retry {id} --yes"));
                    let has_begun =
                        || world.ask(&format!("flow {id}")).is_some_and(|now| now["state"] != flow["state"]);
                    wait_for("the retry begins", || (retry.has_ended() || has_begun()).then_some(()));
                }
                _ => continue,
            }
            rests += 1;
        }
        for (job, needs) in DIAMOND {
            let counts = ask(
                &world.source,
                &format!("SELECT DISTINCT n, {} FROM {job}", if needs.is_empty() { "n" } else { "seen" }),
            );
            assert_eq!(counts, [[round.to_string(), round.to_string()]], "{job}");
            assert_eq!(
                wait_for("its runs are listed", || world.ask(&format!("runs {job}"))).as_array().unwrap().len() as i64,
                round
            );
        }
    }
    println!("flow_top: {round} flows, each job once and after all its needs' rows; {rests} stops on the way");
}
