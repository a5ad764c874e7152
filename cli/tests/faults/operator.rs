//! Runs one job again and again, pauses, cancels and retries it, and judges every state that it rests in.

use crate::harness::{DEADLINE, Session, wait_for, wait_until};
use crate::world::{ROWS, World};
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A command's JSON. It has none while a database is away.
fn ask(world: &World, arguments: &str) -> Option<Value> {
    let output = world.stride(&format!("{arguments} --json")).wait();
    assert!(!output.has("panicked"), "{}", output.stderr);
    serde_json::from_str(&output.stdout).ok()
}

/// At rest in the job's `round`th run, the run's `rows` have been counted `round` times and the others once less.
fn judge(world: &World, job: &str, round: i64, run: &Value) {
    let sql = format!("SELECT n, COUNT(*) FROM {job} GROUP BY n ORDER BY n");
    let tally = wait_for("the source answers", || Session::open(&world.source.url).ok()?.try_rows(&sql).ok());
    let rows = run["rows"].as_i64().unwrap();
    let expected = [(round - 1, ROWS - rows), (round, rows)].into_iter().filter(|(_, count)| *count != 0);
    let expected: Vec<_> = expected.map(|(n, count)| [n.to_string(), count.to_string()]).collect();
    assert_eq!(tally, expected, "the table disagrees with {run}");
    assert!(run["state"] != "succeeded" || rows == ROWS, "{run}");
    // The one failure that faults may cause: the same range was in the hands of one victim after another.
    assert!(run["state"] != "failed" || run["error"].as_str().unwrap().contains("consumers died or froze"), "{run}");
}

/// Takes a run to its success, and counts the times that it rested before that.
fn finish(world: &World, job: &str, round: i64, id: &Value, random: &mut fastrand::Rng) -> usize {
    let (mut rests, mut seen, mut since) = (0, Value::Null, Instant::now());
    loop {
        // A stop matters most while a consumer cannot hear of it.
        let (deaf, wake) =
            (|| world.deaf.load(Ordering::Relaxed) > 0, Instant::now() + Duration::from_millis(random.u64(500..2_000)));
        wait_until("it is time to look", || deaf() || Instant::now() > wake);
        // Only a run that is moving has pieces under way for the gate to stop.
        let moving = since.elapsed() < Duration::from_millis(2_500);
        let verb = ["pause", "cancel"]
            .get(random.usize(..if deaf() { 2 } else { 12 }))
            .filter(|_| moving)
            .unwrap_or(&"status");
        let Some(run) = ask(world, &format!("{verb} {id}")) else { continue };
        if run["rows"] != seen {
            (seen, since) = (run["rows"].clone(), Instant::now());
        }
        assert!(since.elapsed() < 2 * DEADLINE, "the run hangs: {run}");
        let state = run["state"].as_str().unwrap();
        if matches!(state, "queued" | "running" | "stopping") {
            continue;
        }
        judge(world, job, round, &run);
        if state == "succeeded" {
            return rests;
        }
        // Time for a piece that was under way to commit, if it could.
        std::thread::sleep(Duration::from_secs(if deaf() { 4 } else { 1 }));
        judge(world, job, round, &run);
        rests += 1;
        if state == "paused" {
            ask(world, &format!("resume {id}"));
        } else {
            let mut retry = world.stride(&format!("retry {id}"));
            wait_for("the retry begins", || {
                (retry.has_ended() || ask(world, &format!("status {id}"))?["state"] != state).then_some(())
            });
        }
    }
}

pub fn work(world: &World, job: &str, mut random: fastrand::Rng, closing: &AtomicBool) {
    let (mut round, mut rests) = (0, 0);
    while round == 0 || !closing.load(Ordering::Relaxed) {
        round += 1;
        // A command that lost its connection may have started the run all the same.
        let id = wait_for("the next run is stored", || {
            let runs = ask(world, &format!("runs {job}"))?;
            if runs.as_array()?.len() as i64 == round {
                return Some(runs[0]["id"].clone());
            }
            Some(ask(world, &format!("run {job} --detach"))?["id"].clone())
        });
        rests += finish(world, job, round, &id, &mut random);
    }
    println!("{job}: {round} runs of {ROWS} rows, each row once in each; {rests} stops on the way, each counted right");
}
