//! A careless operator, in two folders, who never says `--new` or `--yes`. `STRIDE_SEED` and `STRIDE_STEPS` vary it.

use crate::harness::{Engine, Output, Process, Session, Site, sliced, wait_until};
use crate::windows::WINDOW;
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use stride_base::time::{DAY, now, rfc3339};

const ACCOUNTS: i64 = 30;

/// `flow` logs each new row of `t`. `daily` logs each account for its date, and `timed` for its time.
fn file(site: &Site, edition: u32) -> String {
    let (minute, condition) = (edition % 3, format!("id > -{edition}"));
    let on_accounts = |name, stamp| {
        format!(
            "[jobs.{name}]\ntable = 'accounts'\nchunk_size = 10\nwhere = '{condition}'
             sql = \"INSERT INTO log SELECT '{name}', id, CONCAT({stamp}) FROM accounts WHERE {{chunk}}\"\n"
        )
    };
    format!(
        "{}[jobs.flow]\ntable = 't'\nchunk_size = 3\ncron = '0/2 * * * * ?'\nlag = '0s'\nwhere = '{WINDOW} AND {condition}'
         sql = \"INSERT INTO log SELECT 'flow', id, '' FROM t WHERE {{chunk}}\"\n{}cron = '{minute} 0 * * *'\n{}",
        site.head,
        on_accounts("daily", ":run.date"),
        on_accounts("timed", ":run.scheduled_at"),
    )
}

/// Inserts rows, and commits some of them over a second after their time.
fn application(url: &str, seed: u64, is_over: &AtomicBool) {
    let (mut session, mut random) = (Session::open(url).unwrap(), fastrand::Rng::with_seed(seed));
    for id in (1..).take_while(|_| !is_over.load(Relaxed)) {
        session.run(&format!("BEGIN; INSERT INTO t (id) VALUES ({id})"));
        std::thread::sleep(Duration::from_millis(if random.u8(..20) == 0 { 1_500 } else { 30 }));
        session.run("COMMIT");
    }
}

struct Operator<'a> {
    site: &'a Site,
    random: fastrand::Rng,
    serve: Option<Process>,
}

impl Operator<'_> {
    fn day(&mut self) -> String {
        rfc3339(now() - self.random.i64(1..5) * DAY)[..10].into()
    }

    fn some_run(&mut self) -> i64 {
        let runs = self.site.list("runs --limit 8");
        self.random.choice(runs).map_or(1, |run| run["id"].as_i64().unwrap())
    }

    fn restart(&mut self) {
        self.serve = None;
        self.serve = Some(self.site.serve());
    }

    fn command(&mut self) -> String {
        let job = self.random.choice(["flow", "daily", "timed"]).unwrap();
        let time = if job == "flow" { String::new() } else { format!("--scheduled-at {}T00:00", self.day()) };
        match self.random.u8(..12) {
            0..=2 => format!("run {job} {time} --detach"),
            3..=4 => format!("run {job} {time} --detach --limit 1"),
            5 => format!("run {job} {time} --detach --amend"),
            6 => format!("cancel {}", self.some_run()),
            7 => format!("retry {}", self.some_run()),
            8 => format!("{} {job}", self.random.choice(["pause", "resume", "resume"]).unwrap()),
            9 => format!("resume {}", self.some_run()),
            10 => "apply --prune".into(),
            _ => format!("backfill daily --from {} --to {}", self.day(), self.day()),
        }
    }

    fn act(&mut self, step: u32) {
        let folder = self.random.choice(["stride.toml", "other/stride.toml"]).unwrap();
        match self.random.u8(..10) {
            0 => self.site.write(folder, &file(self.site, step)),
            1 => self.restart(),
            _ => {
                let command = format!("{} --config {folder}", self.command());
                let mut process = self.site.spawn("stride", &command);
                // It loses patience with a retry that waits its turn.
                let patience = std::time::Instant::now() + Duration::from_secs(2);
                wait_until("it ends", || process.has_ended() || std::time::Instant::now() > patience);
                let Some(Output { status, stderr, .. }) = process.has_ended().then(|| process.wait()) else { return };
                println!("{command}: {status} {stderr:.200}");
                assert!(status <= 2 && !stderr.contains("panicked"));
            }
        }
    }

    /// Does what the runs say is left. Tells whether nothing is.
    fn tidy(&self) -> bool {
        let runs = self.site.list("runs");
        let is = |run: &Value, states: &[&str]| states.contains(&run["state"].as_str().unwrap());
        for run in runs.iter().filter(|run| is(run, &["paused"])) {
            self.site.stride(&format!("cancel {}", run["id"]));
        }
        let owing = self.site.list("jobs").into_iter().flat_map(|job| job["unfinished"].as_array().unwrap().clone());
        let owing: Vec<_> = owing.collect();
        for id in &owing {
            let run = self.site.json(&format!("status {id}"));
            self.site
                .stride(&format!("run flow --amend --detach --scheduled-at {}", run["scheduled_at"].as_str().unwrap()))
                .ok();
        }
        owing.is_empty()
            && !runs.iter().any(|run| {
                is(run, &["paused"]) || (run["job"] != "flow" && is(run, &["queued", "running", "stopping"]))
            })
    }
}

fn play(engine: Engine) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (seed, steps) = (setting("STRIDE_SEED", 7), setting("STRIDE_STEPS", 60) as u32);
    let site = Site::embedded(engine);
    let store = format!("[store]\nurl = '{}'\nkeep = '3s'", site.db.url);
    let site = crate::windows::stamped(site.with(&store));
    site.db.counters("accounts", ACCOUNTS);
    site.db.run("CREATE TABLE log (job VARCHAR(9), id INT, stamp VARCHAR(40))");
    std::fs::create_dir(site.path().join("other")).unwrap();
    ["stride.toml", "other/stride.toml"].iter().for_each(|folder| site.write(folder, &file(&site, 0)));
    let mut operator = Operator { site: &site, random: fastrand::Rng::with_seed(seed), serve: Some(site.serve()) };

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| application(&site.db.url, seed, &is_over));
        let played =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (1..=steps).for_each(|step| operator.act(step))));
        is_over.store(true, Relaxed);
        played.unwrap();
    });
    for command in ["apply", "resume flow", "resume daily"] {
        site.stride(command).ok();
    }
    let missed = "SELECT COUNT(*) FROM t WHERE id NOT IN (SELECT id FROM log WHERE job = 'flow')";
    wait_until("no row is missed", || operator.tidy() && site.db.number(missed) == 0);
    let doubled = site.db.run("SELECT job, stamp, id FROM log GROUP BY job, stamp, id HAVING COUNT(*) > 1");
    assert_eq!(doubled, Vec::<Vec<String>>::new(), "STRIDE_SEED={seed}");

    // A date or a time that lacks rows has a run that says so.
    let short =
        format!("SELECT job, MIN(stamp) FROM log WHERE job <> 'flow' GROUP BY job, stamp HAVING COUNT(*) < {ACCOUNTS}");
    for row in site.db.run(&short) {
        let again = site.stride(&format!("run {} --scheduled-at {}T00:00", row[0], &row[1][..10]));
        assert!(again.status == 1 && again.has("cancelled"), "STRIDE_SEED={seed} {row:?} {again:?}");
    }
    assert!(site.db.number("SELECT COUNT(DISTINCT job) FROM log") == 3);
}

#[test]
fn no_row_is_done_twice_or_missed_in_silence() {
    sliced([Engine::Postgres, Engine::MySql]).for_each(play);
}
