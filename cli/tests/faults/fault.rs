//! The kinds of fault, and how each is dealt and undone.

use crate::harness::{Database, Fate, Point, Proxy, Services, Session};
use crate::world::{Member, World};
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

macro_rules! faults {
    ($($name:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault { $($name),* }

        impl Fault {
            pub const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];
        }
    };
}

faults! {
    KillConsumer, KillConsumerAtCommit, TerminateConsumer, FreezeConsumer, FreezeConsumerAtCommit,
    KillLeader, KillLeaderAtCommit, TerminateLeader, FreezeLeader, FreezeLeaderAtCommit,
    FlushRedis, StopRedis, CrashRedis, CrashKafka, DeleteTopic, CrashKafkaThenDeleteTopic, CrashStore, CrashSource, CrashThirdServer,
    DeafenConsumer, CutConnections, LoseCommit, LoseCommitsAnswer, LoseStoreCommitsAnswer,
    ReplayMessages, ForgeMessages, WrongClock, WrongSource,
    OldPassword, NoPrograms, OldProducer, OtherRedis, LockStore, DemoteStore, DemoteSource,
    FreezeBeforeStaging, FreezeAtStaging, KillAtStaging, LoseStagingsAnswer, FreezeAtMove, KillAtMove, FreezeAtConclusion
}

/// How long a trap waits for its statement.
const TRAP: Duration = Duration::from_secs(2);

/// A fault's own length: up to past the longest lease.
fn linger(random: &mut Rng, most_seconds: u64) {
    std::thread::sleep(Duration::from_millis(random.u64(200..most_seconds * 1_000)));
}

fn signal(world: &World, member: &mut Member, signal: Signal, random: &mut Rng) -> Option<()> {
    (!member.process.has_ended()).then(|| member.process.signal(signal))?;
    if signal == Signal::STOP {
        linger(random, 14);
        member.process.signal(Signal::CONT);
    } else {
        let output = member.process.wait();
        assert!(!output.has("panicked"), "{}", output.stderr);
        member.restart(&world.site, None);
    }
    Some(())
}

fn outage(turn: &Mutex<()>, services: &Services, how: &str, server: &str, random: &mut Rng) -> Option<()> {
    let _turn = turn.try_lock().ok()?;
    services.command(&format!("{how} {server}"));
    linger(random, if how == "stop" { 8 } else { 1 });
    services.command(&format!("start {server}"));
    Some(())
}

/// A switchover as a client meets it: its sessions stay and turn read-only, and new ones can write again.
fn demote(turn: &Mutex<()>, db: &Database, random: &mut Rng) -> Option<()> {
    let (_turn, mut session) = (turn.try_lock().ok()?, Session::open(&db.url).ok()?);
    db.engine.read_only(true).iter().for_each(|sql| _ = session.run(sql));
    linger(random, 7);
    db.engine.read_only(false).iter().for_each(|sql| _ = session.run(sql));
    Some(())
}

fn cut_at(proxy: &Proxy, point: Point, fate: Fate) -> Option<()> {
    proxy.catch(point, TRAP)?.send(fate).ok()
}

/// Sends some of the topic's messages again, new and old ones, each after a `change`.
fn resend(world: &World, random: &mut Rng, change: impl Fn(&mut Value, &mut Rng)) -> Option<()> {
    let _turn = world.turns[1].try_lock().ok()?;
    let read = |line: &String| serde_json::from_str::<Value>(line.split_once(' ')?.1).ok();
    let mut messages: Vec<_> = world.site.messages().iter().filter_map(read).collect();
    messages.sort_by_key(|message| (message["run"].as_i64(), message["range"].as_i64()));
    let newest = messages.split_off(messages.len().saturating_sub(20));
    let chosen = random.choose_multiple(messages, 10).into_iter().chain(newest).map(|mut message| {
        change(&mut message, random);
        message.to_string()
    });
    let chosen: Vec<_> = chosen.collect();
    (!chosen.is_empty() && world.site.publish(&chosen.iter().map(String::as_bytes).collect::<Vec<_>>())).then_some(())
}

fn forge(message: &mut Value, random: &mut Rng) {
    (message["start"], message["end"]) = (json!("1"), json!("4000"));
    match random.u8(..4) {
        0 => message["attempt"] = json!(random.u8(..6)),
        1 => message["range"] = json!(random.u8(..25)),
        2 => message["run_uuid"] = json!(uuid::Uuid::new_v4()),
        _ => message["rows"] = json!([{ "id": 1, "n": 1_000 }]),
    }
}

impl Fault {
    pub fn needs_kafka(self) -> bool {
        use Fault::*;
        matches!(self, CrashKafka | DeleteTopic | CrashKafkaThenDeleteTopic | ReplayMessages | ForgeMessages)
    }

    pub fn is_brief(self) -> bool {
        use Fault::*;
        matches!(
            self,
            KillConsumerAtCommit
                | TerminateConsumer
                | TerminateLeader
                | FlushRedis
                | DeafenConsumer
                | CutConnections
                | KillAtStaging
                | KillAtMove
                | LoseStagingsAnswer
                | LoseCommit
                | LoseCommitsAnswer
                | LoseStoreCommitsAnswer
        )
    }

    /// Returns once the fault is over, or with `None` if it found no target.
    pub fn strike(self, world: &World, random: &mut Rng) -> Option<()> {
        use Fault::*;
        let ([redis, kafka, store, source, third], main) = (&world.turns, &world.main_servers);
        let sent = match self {
            KillConsumer | KillConsumerAtCommit | KillLeader | KillLeaderAtCommit | KillAtStaging | KillAtMove => {
                Signal::KILL
            }
            TerminateConsumer | TerminateLeader => Signal::TERM,
            _ => Signal::STOP,
        };
        let anyone = |random: &mut Rng| if random.bool() { world.leader() } else { world.consumer(random) };
        match self {
            KillConsumer | TerminateConsumer | FreezeConsumer => {
                signal(world, &mut *world.consumer(random)?, sent, random)
            }
            KillLeader | TerminateLeader | FreezeLeader => signal(world, &mut *world.leader()?, sent, random),
            // The COMMIT reaches the server only after the process has died, or woken.
            KillConsumerAtCommit | FreezeConsumerAtCommit => {
                let mut member = world.consumer(random)?;
                let _commit = member.source.catch(Point::PieceCommit, TRAP)?;
                signal(world, &mut member, sent, random)
            }
            KillLeaderAtCommit | FreezeLeaderAtCommit => {
                let mut member = world.leader()?;
                let _commit = member.store.catch(Point::AnyCommit, TRAP)?;
                signal(world, &mut member, sent, random)
            }
            FreezeBeforeStaging | FreezeAtStaging | KillAtStaging | FreezeAtMove | KillAtMove | FreezeAtConclusion => {
                let mut member = if self == FreezeAtConclusion { anyone(random) } else { world.consumer(random) }?;
                let step = match self {
                    FreezeBeforeStaging => member.cold.catch(Point::PieceBegin, TRAP),
                    FreezeAtStaging | KillAtStaging => member.cold.catch(Point::StageCommit, TRAP),
                    FreezeAtConclusion => member.cold.catch(Point::ConclusionCommit, TRAP),
                    _ => member.source.catch(Point::MoveCommit, TRAP),
                }?;
                // Half the time the statement arrives, and the process stops before it has the answer.
                (!member.process.has_ended()).then(|| member.process.signal(Signal::STOP))?;
                let _held = random.bool().then_some(step);
                signal(world, &mut member, sent, random)
            }
            LoseStagingsAnswer => cut_at(&world.consumer(random)?.cold, Point::StageCommit, Fate::Unanswered),
            FlushRedis => redis::cmd("FLUSHALL").exec(&mut redis::Client::open(main.redis()).ok()?).ok(),
            StopRedis => outage(redis, main, "stop", "redis", random),
            CrashRedis => outage(redis, main, "kill", "redis", random),
            CrashKafka => outage(kafka, main, "kill", "kafka", random),
            DeleteTopic => kafka.try_lock().ok().and_then(|_turn| world.site.delete_topic().then_some(())),
            CrashKafkaThenDeleteTopic => {
                outage(kafka, main, "kill", "kafka", random)?;
                world.site.delete_topic().then_some(())
            }
            CrashStore => outage(store, main, "kill", world.server, random),
            CrashSource => outage(source, &world.source_servers, "kill", world.server, random),
            CrashThirdServer => outage(third, &world.source_servers, "kill", "mariadb", random),
            // Its next pieces begin late, and it hears nothing of a pause or a cancel meanwhile.
            DeafenConsumer => {
                let member = world.consumer(random)?;
                let pieces = (
                    member.source.catch(Point::PieceBegin, TRAP)?,
                    [(); 3].map(|()| member.source.trap(Point::PieceBegin)),
                );
                let _report = member.store.catch(Point::AnyBegin, TRAP)?;
                world.deaf.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(Duration::from_millis(2_500));
                drop(pieces);
                std::thread::sleep(Duration::from_millis(1_500));
                world.deaf.fetch_sub(1, Ordering::Relaxed);
                Some(())
            }
            CutConnections => anyone(random)
                .map(|member| [&member.store, &member.source, &member.cold].into_iter().for_each(Proxy::cut_all)),
            LoseCommit => cut_at(&world.consumer(random)?.source, Point::PieceCommit, Fate::Lost),
            LoseCommitsAnswer => cut_at(&world.consumer(random)?.source, Point::PieceCommit, Fate::Unanswered),
            LoseStoreCommitsAnswer => cut_at(&anyone(random)?.store, Point::AnyCommit, Fate::Unanswered),
            ReplayMessages => resend(world, random, |_, _| {}),
            ForgeMessages => resend(world, random, forge),
            // Under faketime librdkafka's timers stall or spin too, so the process cannot be left that way.
            WrongClock => {
                let mut member = anyone(random)?;
                member.restart(&world.site, Some(random.i64(-86_400..86_400)));
                linger(random, 10);
                member.restart(&world.site, None);
                Some(())
            }
            WrongSource | OldPassword | NoPrograms | OldProducer | OtherRedis => {
                let _stranger = world.misdeployed(self);
                std::thread::sleep(Duration::from_secs(10));
                Some(())
            }
            LockStore => {
                let (_turn, mut session) = (store.try_lock().ok()?, Session::open(&world.site.db.url).ok()?);
                let table = format!("stride_{}_ranges", world.site.namespace);
                let is_mysql = world.source.engine.is_mysql();
                let lock = if is_mysql {
                    format!("LOCK TABLES {table} READ")
                } else {
                    format!("BEGIN; LOCK {table} IN EXCLUSIVE MODE")
                };
                session.try_rows(&lock).ok()?;
                linger(random, 14);
                session.try_rows(if is_mysql { "UNLOCK TABLES" } else { "COMMIT" }).ok().map(drop)
            }
            DemoteStore => demote(store, &world.site.db, random),
            DemoteSource => demote(source, &world.source, random),
        }
    }
}
