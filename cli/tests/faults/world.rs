//! The cluster that suffers: servers of its own, two producers and three consumers, each behind its own proxies.

use crate::fault::Fault;
use crate::harness::{Database, Engine, LongCalls, Payments, Process, Proxy, Services, Session, Site, Started};
use crate::jobs::{self, Job, WRITE};
use serde_json::Value;
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::{LazyLock, Mutex, MutexGuard};

pub struct Member {
    program: (&'static str, &'static str),
    pub process: Process,
    pub store: Proxy,
    pub source: Proxy,
    pub cold: Proxy,
}

pub struct World {
    pub producers: [Mutex<Member>; 2],
    pub consumers: [Mutex<Member>; 3],
    /// Its database is the store.
    pub site: Site,
    pub source: Database,
    /// On a server of its own, which the fleet uses, and which is an archive.
    pub third: Database,
    pub payments: Payments,
    pub long_calls: LongCalls,
    /// Another database with the same tables, which must stay untouched.
    pub decoy: Database,
    /// The name of the database server, for `deploy/local/services`.
    pub server: &'static str,
    /// One lock for each server, so that two faults do not stop and start the same one.
    pub turns: [Mutex<()>; 5],
    /// How many consumers cannot hear the store just now.
    pub deaf: AtomicUsize,
    pub main_servers: Started,
    pub source_servers: Started,
    watcher: Mutex<Option<Session>>,
}

/// What makes a process see a wrong time of day.
static FAKETIME: LazyLock<String> = LazyLock::new(|| {
    let asked = Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
    String::from_utf8(asked.expect("faketime is installed: use scripts/test").stdout).unwrap().trim().into()
});

pub const LONG_CALL: std::time::Duration = std::time::Duration::from_secs(4);
const PRODUCER: (&str, &str) = ("stride-producer", "--listen 127.0.0.1:0");
const CONSUMER: (&str, &str) = ("examples/counter", "consume --listen 127.0.0.1:0");

fn command(site: &Site, (name, arguments): (&str, &str), [store, source, cold]: [&str; 3]) -> Command {
    let mut command = site.command(name, arguments);
    command.env("STORE", store).env("SOURCE", source).env("COLD", cold).env("REDIS_DB", "0");
    command
}

impl Member {
    /// Kills the process if it is still there, and starts another, whose clock may be off by so many seconds.
    pub fn restart(&mut self, site: &Site, clock: Option<i64>) {
        let mut command = command(site, self.program, [&self.store.url, &self.source.url, &self.cold.url]);
        if let Some(seconds) = clock {
            command.env("LD_PRELOAD", &*FAKETIME).env("FAKETIME", format!("{seconds:+}"));
            command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("FAKETIME_FORCE_MONOTONIC_FIX", "0");
        }
        self.process = Process::spawn(&mut command);
    }
}

impl World {
    pub fn new(engine: Engine, has_kafka: bool) -> Self {
        let server = if engine == Engine::Postgres { "postgres" } else { "mysql" };
        let first = if engine == Engine::Postgres { 3 } else { 5 };
        let main_servers =
            Services::private(first, &format!("{server} redis{}", if has_kafka { " kafka" } else { "" }));
        let source_servers = Services::private(first + 1, &format!("{server} mariadb"));
        let third = Database::on(&source_servers, Engine::MariaDb);
        let [source, decoy] = [(); 2].map(|()| Database::on(&source_servers, engine));
        [&source, &decoy].into_iter().for_each(jobs::make_tables);
        let mut site = Site::cluster_on(&main_servers, engine);
        let head = site.head.replacen(&site.db.url, "${STORE}", 1).replacen(&site.db.url, "${SOURCE}", 1);
        let head = head.replace(&main_servers.redis(), &format!("{}/${{REDIS_DB}}", main_servers.redis()));
        site.head = format!("max_clock_skew = 'off'\n{head}[sources.other]\nurl = '${{STORE}}'\n");
        if !has_kafka {
            site.head =
                site.head.replace(&format!("[kafka]\nbrokers = '{}'\npartitions = 6", main_servers.kafka()), "");
        }
        site.head += &format!("[sources.third]\nurl = '{}'\n[sources.cold]\nurl = '${{COLD}}'\n", third.url);
        jobs::make_fleet([&source, &site.db, &third]);
        jobs::make_fleet_tables(&decoy, 0);
        site.db.run("CREATE TABLE copies (id INT, run INT)");
        let payments = Payments::start(|_| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            true
        });
        let long_calls = LongCalls::start(|call| (call.began.elapsed() > LONG_CALL).then(|| (200, String::new())));
        site.jobs(&(jobs::file(engine, &payments.url) + &crate::scheduling::jobs(&long_calls.url)));
        let member = |program| {
            let [store, source, cold] = [&site.db, &source, &third].map(|db| Proxy::before(&db.url));
            let process = Process::spawn(&mut command(&site, program, [&store.url, &source.url, &cold.url])).ready();
            Mutex::new(Member { program, process, store, source, cold })
        };
        let (producers, consumers) = ([PRODUCER; 2].map(member), [CONSUMER; 3].map(member));
        let (turns, deaf, watcher) = Default::default();
        Self {
            producers,
            consumers,
            site,
            source,
            third,
            payments,
            long_calls,
            decoy,
            server,
            turns,
            deaf,
            main_servers,
            source_servers,
            watcher,
        }
    }

    /// A command as the operator runs it, with no proxy in the way.
    pub fn stride(&self, arguments: &str) -> Process {
        Process::spawn(&mut command(
            &self.site,
            ("stride", arguments),
            [&self.site.db.url, &self.source.url, &self.third.url],
        ))
    }

    /// A command's JSON. It has none while a database is away.
    pub fn ask(&self, arguments: &str) -> Option<Value> {
        let output = self.stride(&format!("{arguments} --json")).wait();
        assert!(!output.has("panicked"), "{}", output.stderr);
        serde_json::from_str(&output.stdout).ok()
    }

    /// One more node, with something wrong in its deployment.
    pub fn misdeployed(&self, fault: Fault) -> Process {
        let (site, store, source, cold) = (&self.site, &self.site.db.url, &self.source.url, &self.third.url);
        let mut node = match fault {
            Fault::WrongSource => command(site, CONSUMER, [store, &self.decoy.url, cold]),
            Fault::OldPassword => command(site, CONSUMER, [store, &source.replace("stride-local", "last-year"), cold]),
            Fault::NoPrograms => command(site, CONSUMER, [store, source, cold]),
            _ => command(site, PRODUCER, [store, source, cold]),
        };
        match fault {
            Fault::NoPrograms => node.env("PATH", "/nowhere"),
            Fault::OldProducer => node.env_remove("SOURCE"),
            Fault::OtherRedis => node.env("REDIS_DB", "1"),
            _ => &mut node,
        };
        Process::spawn(&mut node)
    }

    /// Whether a range of the run is with a consumer that has said of no wait.
    pub fn is_at_work(&self, run: &Value) -> Option<bool> {
        let sql = format!(
            "SELECT 1 FROM stride_{}_ranges WHERE run_id = {run} AND state IN ('sent', 'running') AND error IS NULL",
            self.site.namespace
        );
        Some(!Session::open(&self.site.db.url).ok()?.try_rows(&sql).ok()?.is_empty())
    }

    /// A number that rises with each chunk that commits, unless the source is down. Like a supervisor, this also
    /// restarts the processes that could not start while the store was away.
    pub fn commits(&self) -> Option<String> {
        for mut member in self.producers.iter().chain(&self.consumers).filter_map(|member| member.try_lock().ok()) {
            if member.process.has_ended() {
                let output = member.process.wait().exits(1).says("the store");
                assert!(!output.has("panicked"), "{}", output.stderr);
                member.restart(&self.site, None);
            }
        }
        let mut watcher = self.watcher.lock().unwrap();
        let mut session = watcher.take().or_else(|| Session::open(&self.source.url).ok())?;
        let sums = Job::ALL.map(|job| format!("(SELECT SUM(n % {WRITE}) FROM {})", job.table())).join(" + ");
        let commits = session.try_rows(&format!("SELECT {sums}")).ok()?.concat().pop();
        *watcher = Some(session);
        commits
    }

    pub fn leader(&self) -> Option<MutexGuard<'_, Member>> {
        let sql = format!("SELECT node FROM stride_{}_leader", self.site.namespace);
        let node = Session::open(&self.site.db.url).ok()?.try_rows(&sql).ok()?.concat().pop()?.into();
        self.producers.iter().filter_map(|member| member.try_lock().ok()).find(|member| member.process.is(&node))
    }

    pub fn consumer(&self, random: &mut fastrand::Rng) -> Option<MutexGuard<'_, Member>> {
        self.consumers.iter().cycle().skip(random.usize(..3)).take(3).find_map(|member| member.try_lock().ok())
    }

    pub fn check_decoy(&self) {
        for table in Job::ALL.map(Job::table) {
            assert_eq!(self.decoy.number(&format!("SELECT SUM(n) FROM {table}")), 0);
        }
    }
}
