//! An application that writes to the jobs' rows, in the very column that they count in, and now and then holds some.

use crate::harness::Session;
use crate::jobs::{Job, ROWS, WRITE};
use crate::world::World;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub fn work(world: &World, mut random: fastrand::Rng, closing: &AtomicBool) {
    let (mut session, mut committed) = (None, 0);
    while !closing.load(Ordering::Relaxed) {
        let table = Job::ALL[random.usize(..Job::ALL.len())].table();
        let [one, other] = [(); 2].map(|()| {
            format!("UPDATE {table} SET n = n + {WRITE}, writes = writes + 1 WHERE id = {}", random.i64(1..=ROWS))
        });
        let hold = Duration::from_millis(if random.u8(..100) == 0 { 1_500 } else { 0 });
        session = session.or_else(|| Session::open(&world.source.url).ok()).and_then(|mut session| {
            session.try_rows(&format!("BEGIN; {one}")).ok()?;
            std::thread::sleep(hold);
            session.try_rows(&format!("{other}; COMMIT")).ok()?;
            committed += 1;
            Some(session)
        });
        std::thread::sleep(Duration::from_millis(20));
    }
    println!("the application: {committed} transactions");
}
