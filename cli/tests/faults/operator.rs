//! Runs one job again and again, pauses, cancels and retries it, and judges every state that it rests in.

use crate::harness::{DEADLINE, wait_for, wait_until};
use crate::jobs::{Job, ROWS};
use crate::world::World;
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// For how long a run may make no progress with neither a `waiting_on` nor a piece at work.
const SILENCE: Duration = Duration::from_secs(15);

fn is_any_deaf(world: &World) -> bool {
    world.deaf.load(Ordering::Relaxed) > 0
}

/// Waits until the run rests, and may pause or cancel it.
pub fn rest(world: &World, id: &Value, random: &mut fastrand::Rng) -> Value {
    let (mut seen, mut since, mut unexplained) = (Value::Null, Instant::now(), 0);
    loop {
        // A stop matters most while a consumer cannot hear of it.
        let (deaf, wake) = (|| is_any_deaf(world), Instant::now() + Duration::from_millis(random.u64(500..2_000)));
        wait_until("it is time to look", || deaf() || Instant::now() > wake);
        // Only a run that is moving has pieces under way for the gate to stop.
        let moving = since.elapsed() < Duration::from_millis(2_500);
        let verb = ["pause", "cancel"]
            .get(random.usize(..if deaf() { 2 } else { 12 }))
            .filter(|_| moving)
            .unwrap_or(&"status");
        let Some(run) = world.ask(&format!("{verb} {id}")) else { continue };
        if run["rows"] != seen {
            (seen, since) = (run["rows"].clone(), Instant::now());
        }
        assert!(since.elapsed() < 2 * DEADLINE, "the run hangs: {run}");
        if !matches!(run["state"].as_str().unwrap(), "queued" | "running" | "stopping") {
            return run;
        }
        // The two are not read at the same moment, so one look proves nothing.
        let is_silent = since.elapsed() > SILENCE && run["waiting_on"].is_null() && world.is_at_work(id) == Some(false);
        unexplained = if is_silent { unexplained + 1 } else { 0 };
        assert!(unexplained < 4, "the run stands still, and does not say why: {run}");
    }
}

/// Resumes or retries a run that rests.
pub fn go_on(world: &World, run: &Value) {
    let (id, state) = (&run["id"], &run["state"]);
    if state == "paused" {
        world.ask(&format!("resume {id}"));
    } else {
        let mut retry = world.stride(&format!("retry {id} --yes"));
        wait_for("the retry begins", || {
            (retry.has_ended() || world.ask(&format!("status {id}"))?["state"] != *state).then_some(())
        });
    }
}

/// Takes a run to its success, and counts the times that it rested before that.
fn finish(world: &World, job: Job, round: i64, id: &Value, random: &mut fastrand::Rng) -> usize {
    let (mut rests, mut retried) = (0, Vec::new());
    loop {
        let run = rest(world, id, random);
        job.judge(world, round, &run);
        if run["state"] == "succeeded" {
            job.judge_payments(world, &run, &retried);
            return rests;
        }
        // Time for a piece that was under way to commit, if it could.
        std::thread::sleep(Duration::from_secs(if is_any_deaf(world) { 4 } else { 1 }));
        job.judge(world, round, &run);
        rests += 1;
        if run["state"] == "partial" {
            job.poison(world, false);
        }
        if run["state"] != "paused" {
            retried.extend(run["skipped"].as_array().unwrap().iter().cloned());
        }
        go_on(world, &run);
    }
}

/// Starts the job's `number`th run by this command, and returns its id.
pub fn start(world: &World, job: &str, command: &str, number: i64) -> Value {
    // A command that lost its connection may have started the run all the same.
    wait_for("the next run is stored", || {
        let runs = world.ask(&format!("runs {job}"))?;
        if runs.as_array()?.len() as i64 == number {
            return Some(runs[0]["id"].clone());
        }
        Some(world.ask(&format!("{command} {job} --detach"))?["id"].clone())
    })
}

pub fn work(world: &World, job: Job, mut random: fastrand::Rng, closing: &AtomicBool) {
    if job == Job::Undone {
        return crate::undoing::work(world, random, closing);
    }
    let (mut round, mut rests, name) = (0, 0, job.name());
    while round == 0 || !closing.load(Ordering::Relaxed) {
        round += 1;
        job.poison(world, true);
        // The `retry` that followed the last run was killed before it could report.
        rests += finish(world, job, round, &start(world, &name, "run --yes", round), &mut random);
    }
    println!(
        "{name}: {round} runs of {ROWS} rows, each row once in each; {rests} stops on the way, each counted right"
    );
}
