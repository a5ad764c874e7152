//! The fault suite: seeded, overlapping faults on real servers, with a counter column as the judge.
//!
//! `STRIDE_FAULTS` sets how many are dealt, and `STRIDE_SEED` repeats an earlier deal.
//! `STRIDE_KAFKA`, as 1 or 0, picks the transport.

#[path = "../suite/harness/mod.rs"]
mod harness;

mod application;
mod archiving;
mod fault;
mod jobs;
mod operator;
mod scheduling;
mod undoing;
mod world;

use archiving::Place;
use fault::Fault;
use harness::{Engine, wait_until};
use jobs::Job;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use world::World;

/// The most faults that are dealt at one sign of progress, and the most that are in force at once.
const BURST: usize = 5;
const OVERLAP: usize = 8;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a whole number"))
}

/// Every kind at least once in each 50 cards. The rest are kinds that are soon over.
fn deck(kinds: &[Fault], count: usize, random: &mut fastrand::Rng) -> Vec<Fault> {
    let mut deck = kinds.repeat(count.div_ceil(50).max(1));
    let brief = kinds.iter().copied().filter(|fault| fault.is_brief()).cycle();
    deck.extend(brief.take(count.saturating_sub(deck.len())));
    random.shuffle(&mut deck);
    deck
}

/// Deals the whole deck, each burst as soon as a chunk has committed since the last. A fault that finds no
/// target goes back into the deck.
fn deal(
    world: &World,
    deck: Vec<Fault>,
    random: &mut fastrand::Rng,
    ended: impl Fn() -> bool,
) -> BTreeMap<Fault, usize> {
    let (deck, dealt) = (Mutex::new(deck), Mutex::new(BTreeMap::new()));
    std::thread::scope(|scope| {
        let mut in_force = Vec::<std::thread::ScopedJoinHandle<()>>::new();
        while !ended() && (!in_force.is_empty() || !deck.lock().unwrap().is_empty()) {
            let before = world.commits();
            wait_until("the cluster commits again", || {
                ended() || world.commits().is_some_and(|now| Some(now) != before)
            });
            in_force.extract_if(.., |fault| fault.is_finished()).for_each(|fault| fault.join().unwrap());
            for _ in 0..random.usize(1..=BURST).min(OVERLAP - in_force.len()) {
                let Some(fault) = deck.lock().unwrap().pop() else { break };
                let (mut random, deck, dealt) = (random.fork(), &deck, &dealt);
                in_force.push(scope.spawn(move || match fault.strike(world, &mut random) {
                    Some(()) => {
                        let mut dealt = dealt.lock().unwrap();
                        *dealt.entry(fault).or_default() += 1;
                        println!("{:>5} {fault:?}", dealt.values().sum::<usize>());
                    }
                    None => {
                        let mut deck = deck.lock().unwrap();
                        let at = random.usize(deck.len().saturating_sub(20)..=deck.len());
                        deck.insert(at, fault);
                    }
                }));
            }
            std::thread::sleep(Duration::from_millis(random.u64(100..600)));
        }
    });
    dealt.into_inner().unwrap()
}

/// Tells the operators to start no more runs, also when dealing ends in a panic.
struct Closing<'a>(&'a AtomicBool);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn suffer(engine: Engine, has_kafka: bool) {
    // Each takes both cores, and the same ports.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let has_kafka = setting("STRIDE_KAFKA").map_or(has_kafka, |flag| flag == 1);
    let count = setting("STRIDE_FAULTS");
    let is_whole = count.is_some() || std::env::var_os("STRIDE_WHOLE").is_some();
    let kinds = Fault::ALL.into_iter().step_by(if is_whole { 1 } else { 3 });
    let kinds: Vec<_> = kinds.filter(|fault| has_kafka || !fault.needs_kafka()).collect();
    let seed = setting("STRIDE_SEED").unwrap_or(count.map_or(1, |_| fastrand::u64(..1_000_000)));
    println!("{engine:?}: STRIDE_SEED={seed}");
    let (world, mut random, closing) =
        (World::new(engine, has_kafka), fastrand::Rng::with_seed(seed), AtomicBool::new(false));
    let (deck, started) = (deck(&kinds, count.unwrap_or(0) as usize, &mut random), Instant::now());
    let cards = deck.len();
    let dealt = std::thread::scope(|scope| {
        let operators = Job::ALL.map(|job| {
            let (random, world, closing) = (random.fork(), &world, &closing);
            scope.spawn(move || operator::work(world, job, random, closing))
        });
        let (world, closing, mut operators) = (&world, &closing, Vec::from(operators));
        for place in Place::ALL {
            let random = random.fork();
            operators.push(scope.spawn(move || place.work(world, random, closing)));
        }
        for work in [scheduling::timers, scheduling::polled_calls, scheduling::diamond] {
            let random = random.fork();
            operators.push(scope.spawn(move || work(world, random, closing)));
        }
        for application in [application::work, archiving::application] {
            let random = random.fork();
            scope.spawn(move || application(world, random, closing));
        }
        let _closing = Closing(closing);
        deal(world, deck, &mut random, || operators.iter().any(|operator| operator.is_finished()))
    });
    world.check_decoy();
    jobs::judge_ticks(&world);
    println!("{engine:?}: STRIDE_SEED={seed}: {cards} faults in {} s: {dealt:#?}", started.elapsed().as_secs());
    assert_eq!((dealt.len(), dealt.values().sum()), (kinds.len(), cards));
}

#[test]
fn every_row_is_done_once_under_faults_on_postgres() {
    suffer(Engine::Postgres, true);
}

#[test]
#[ignore = "long"]
fn every_row_is_done_once_under_faults_on_mysql() {
    suffer(Engine::MySql, false);
}
