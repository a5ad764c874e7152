//! Runs a job that updates and deletes, and undoes it from whatever state it rests in, while the application writes.

use crate::harness::wait_for;
use crate::jobs::{Job, ROWS, WRITE, ask, numbers};
use crate::operator::{go_on, rest, start};
use crate::world::World;
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering};

/// How many rows are not as the application alone would have made them.
fn touched(world: &World) -> i64 {
    ROWS - numbers(&world.source, &format!("SELECT COUNT(*) FROM by_undone WHERE n = writes * {WRITE}"))[0]
}

fn rows(run: &Value) -> i64 {
    run["rows"].as_i64().unwrap()
}

/// Takes the run to its end, or only part of the way.
fn run_some(world: &World, id: &Value, random: &mut fastrand::Rng) -> Value {
    loop {
        let run = rest(world, id, random);
        assert_eq!(touched(world), rows(&run), "the table disagrees with {run}");
        assert!(run["state"] != "succeeded" || rows(&run) == ROWS, "{run}");
        assert!(run["error"].as_str().is_none_or(|error| error.contains("consumers died or froze")), "{run}");
        if run["state"] == "succeeded" || random.u8(..3) == 0 {
            return run;
        }
        go_on(world, &run);
    }
}

/// Undoes the run, and returns the conflicts.
fn undo(world: &World, run: &Value, random: &mut fastrand::Rng) -> Vec<i64> {
    let id = wait_for("the undo is stored", || {
        let stored = world.ask(&format!("status {}", run["id"]))?["undone"]["by"].clone();
        if stored.is_null() {
            Some(world.ask(&format!("undo {} --detach", run["id"]))?["id"].clone())
        } else {
            Some(stored)
        }
    });
    loop {
        let undo = rest(world, &id, random);
        assert_eq!(touched(world), rows(run) - rows(&undo), "the table disagrees with {undo}");
        if undo["state"] == "succeeded" || undo["state"] == "partial" {
            let named = wait_for("its conflicts are listed", || world.ask(&format!("skipped {id}")));
            let key = |row: &Value| row["key"].as_str().unwrap().parse().unwrap();
            return named.as_array().unwrap().iter().map(key).collect();
        }
        go_on(world, &undo);
    }
}

pub fn work(world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
    let (mut rounds, mut undone, mut in_conflict) = (0, 0, 0);
    while rounds == 0 || !closing.load(Ordering::Relaxed) {
        // A run that was cancelled, and whose undo left conflicts, is not whole.
        let run = run_some(world, &start(world, &Job::Undone.name(), "run --yes --new", 2 * rounds + 1), &mut random);
        let mut conflicts = undo(world, &run, &mut random);
        conflicts.sort_unstable();
        let left = format!("SELECT id FROM by_undone WHERE n = writes * {WRITE} + 1 AND writes > 0 ORDER BY id");
        assert_eq!((numbers(&world.source, &left), touched(world)), (conflicts.clone(), conflicts.len() as i64));
        ask(&world.source, &format!("UPDATE by_undone SET n = n - 1 WHERE n % {WRITE} = 1"));
        (rounds, undone, in_conflict) = (rounds + 1, undone + rows(&run), in_conflict + conflicts.len());
    }
    println!("by_undone: {rounds} runs undone, of {undone} rows; only the {in_conflict} named conflicts were left");
}
