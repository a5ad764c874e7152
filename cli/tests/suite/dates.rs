//! A daily job does each business date once, and no firing is dropped without a record.

use crate::harness::{Engine, Output, Process, Site, listener, wait_until, with_clock};
use stride_base::time::{Zone, now, parse_time};

/// A folder on a machine whose clock the test sets.
struct Machine(Site);

const DAILY: &str = "[jobs.j]\nsql = 'INSERT INTO days VALUES (:run.date)'\n";

impl Machine {
    fn new(site: Site) -> Self {
        site.db.run("CREATE TABLE days (day TEXT)");
        Self(site)
    }

    fn at(&self, time: &str) -> &Self {
        let shift = (parse_time(time, Zone::utc()).unwrap() - now()) / 1_000;
        self.0.write("clock.new", &format!("{shift:+}"));
        std::fs::rename(self.0.path().join("clock.new"), self.0.path().join("clock")).unwrap();
        self
    }

    fn spawn(&self, arguments: &str) -> Process {
        Process::spawn(with_clock(&mut self.0.command("stride", arguments), &self.0.path().join("clock")))
    }

    #[track_caller]
    fn stride(&self, arguments: &str) -> Output {
        self.spawn(arguments).wait()
    }

    fn serve(&self) -> Process {
        self.spawn("serve --listen 127.0.0.1:0").ready()
    }

    /// Serves until the job has so many runs in a state.
    #[track_caller]
    fn serve_until(&self, count: usize, state: &str) {
        let mut serve = self.serve();
        self.0.runs_once("j", count, state);
        serve.signal(rustix::process::Signal::TERM);
        serve.wait();
    }

    fn days(&self) -> Vec<String> {
        self.0.db.run("SELECT substr(day, 9) FROM days ORDER BY rowid").concat()
    }
}

fn machine(jobs: &str) -> Machine {
    let machine = Machine::new(Site::embedded(Engine::Sqlite));
    machine.0.jobs(jobs);
    machine
}

#[test]
fn an_edit_loses_no_firing_that_was_due() {
    for (old, new) in [
        ("cron = '0 2 * * *'", "cron = '0 2 * * *'\ncalendar = 'off'"),
        ("cron = '0 2 * * *'", "cron = '0 1 * * *'"),
        ("cron = '0 2 * * *'", "cron = '0 2 * * *'\nend_at = 2030-01-01"),
    ] {
        let file = |keys| format!("[calendars.off]\ndates = [2029-12-25]\n[jobs.j]\nsql = 'SELECT 1'\n{keys}");
        let machine = machine(&file(old));
        machine.at("2027-01-04 01:59:30").stride("apply").ok();
        machine.0.jobs(&file(new));
        machine.at("2027-01-04 02:00:05").serve_until(1, "succeeded");
        assert_eq!(machine.0.runs("j")[0]["scheduled_at"], "2027-01-04T02:00:00Z");
    }
}

#[test]
fn a_new_holiday_does_not_fire_a_period_again() {
    for keys in ["every = '7d'", "every = '1h'\nrepeat = 0"] {
        let file =
            |day| format!("[calendars.off]\ndates = [{day}]\n[jobs.j]\nsql = 'SELECT 1'\ncalendar = 'off'\n{keys}");
        let machine = machine(&file("2029-12-25"));
        machine.at("2027-01-04 09:00").serve_until(1, "succeeded");
        machine.0.jobs(&file("2029-12-26"));
        machine.at("2027-01-05 09:00").stride("apply").ok();
        let next = machine.stride("jobs --json").json()[0]["next"].as_str().map(|next| next[..10].to_owned());
        assert_eq!(next.as_deref(), keys.contains("7d").then_some("2027-01-11"));
    }
}

#[test]
fn dates_that_fall_in_downtime_a_pause_or_behind_a_paused_run_are_done_in_order() {
    let machine = machine(&format!("{DAILY}cron = '0 2 * * *'"));
    machine.at("2027-01-01 00:00").stride("apply").ok();
    machine.at("2027-01-03 12:00").serve_until(3, "succeeded");
    machine.stride("pause j").ok();
    machine.at("2027-01-05 12:00").stride("resume j").ok();
    machine.serve_until(5, "succeeded");
    machine.at("2027-01-06 01:00").stride("run j --detach").ok();
    machine.stride("pause 6").ok();
    for (day, waiting) in [("07", 1), ("08", 2), ("09", 3)] {
        machine.at(&format!("2027-01-{day} 02:00:05")).serve_until(waiting, "queued");
    }
    machine.stride("resume 6").ok();
    machine.serve_until(9, "succeeded");
    assert_eq!(machine.days(), ["01", "02", "03", "04", "05", "06", "07", "08", "09"]);
}

#[test]
fn a_date_is_done_once_through_a_manual_run_a_moved_cron_a_backfill_and_pruning() {
    let machine = Machine::new(Site::embedded(Engine::Sqlite).with("[store]\nkeep = '1h'"));
    let move_to = |hour| {
        machine.0.jobs(&format!("{DAILY}cron = '0 {hour} * * *'"));
        machine.stride("apply").ok();
    };
    machine.at("2027-01-01 01:30");
    move_to(2);
    machine.stride("run j").ok();
    machine.at("2027-01-01 02:00:05").serve_until(1, "skipped");
    machine.stride("run j").ok().says("nothing was started");
    move_to(23);
    machine.at("2027-01-01 23:00:05").serve_until(1, "skipped");
    machine.at("2027-01-02 12:00");
    move_to(1);
    machine.serve_until(1, "succeeded");
    machine.at("2027-01-02 20:00").stride("backfill j --from 2026-12-31 --to 2027-01-02").ok();
    let _serve = machine.serve();
    wait_until("it is done", || machine.days().len() >= 3);
    assert_eq!(machine.days(), ["01", "02", "31"]);
}

#[test]
fn a_date_is_done_once_through_an_edit_of_the_zone_or_of_a_parameter() {
    let job = |zone, x| {
        format!(
            "[jobs.j]\nsql = 'INSERT INTO days SELECT :run.date WHERE :x > 0'\ncron = '0 20 * * *'\ntimezone = '{zone}'\nparams = {{ x = {x} }}"
        )
    };
    let machine = machine(&job("UTC", 1));
    machine.0.stride("run j --scheduled-at 2026-01-20T20:00").ok();
    machine.0.jobs(&job("Asia/Tokyo", 2));
    for command in [
        "apply",
        "run j --scheduled-at 2026-01-20",
        "run j --scheduled-at 2026-01-20 --param x=1",
        "run j --scheduled-at 2026-01-21",
    ] {
        machine.0.stride(command).ok();
    }
    assert_eq!(machine.days(), ["20", "21"]);
}

#[test]
fn backfill_previews_takes_whole_days_refuses_the_future_and_is_held_by_a_pause() {
    let machine = machine(&format!("{DAILY}cron = '0 2 * * *'"));
    machine
        .at("2027-01-10 12:00")
        .stride("backfill j --from 2027-01-05 --to 2027-01-11")
        .exits(2)
        .says("in the future");
    let period = "backfill j --from 2027-01-05 --to 2027-01-07";
    machine.stride(&format!("{period} --dry-run")).ok().says("2027-01-07T02:00:00Z").says("would be queued");
    assert_eq!(machine.0.runs("j").len(), 0);
    machine.stride(period).ok();
    machine.stride("pause j").ok();
    machine.serve_until(1, "succeeded");
    machine.0.jobs("[jobs.k]\nsql = 'SELECT 1'");
    machine.stride("apply --prune --yes").ok();
    let states: Vec<_> = machine.0.runs("j").iter().map(|run| run["state"].clone()).collect();
    assert_eq!(states, ["succeeded", "skipped", "skipped"]);
}

#[test]
fn a_dropped_firing_can_be_notified_and_a_gap_lets_only_one_wait() {
    let (url, posted) = listener();
    let machine = machine(&format!(
        "[jobs.j]\nsql = 'SELECT 1'\ncron = '0/15 * * * * ?'\nend_at = 2027-01-01T00:00:45Z\nmisfire = 'skip'
         notify = {{ url = '{url}', on = ['skipped'] }}"
    ));
    machine.at("2027-01-01 00:00:03").stride("apply").ok();
    let _serve = machine.at("2027-01-01 00:00:50").serve();
    wait_until("it is notified", || posted().iter().any(|run| run["scheduled_at"] == "2027-01-01T00:00:45Z"));
    assert_eq!(machine.0.runs_once("j", 2, "succeeded").len(), 3);
}

#[test]
#[ignore = "long"]
fn a_clock_that_jumps_ahead_fires_and_prunes_nothing_and_one_that_is_put_back_fires_again() {
    let machine = machine(&format!("{DAILY}cron = '0 2 * * *'\n[jobs.tick]\nsql = 'SELECT 1'\ncron = '* * * * * ?'"));
    let serve = machine.at("2027-01-01 12:00").serve();
    machine.0.runs_once("tick", 1, "succeeded");
    machine.at("2027-02-15 12:00");
    wait_until("it is noticed", || serve.log().contains("clock has jumped"));
    drop(serve);
    assert_eq!((machine.0.runs("j").len(), &machine.0.runs("tick")[0]["id"]), (0, &1.into()));

    // A process that starts under the wrong clock cannot know.
    machine.stride("pause j").ok();
    let _serve = machine.serve();
    let has_fired = |time: &str| {
        let runs = machine.0.runs("tick");
        runs.iter().any(|run| run["state"] == "succeeded" && run["scheduled_at"].as_str().unwrap().starts_with(time))
    };
    wait_until("it fires ahead", || has_fired("2027-02-15"));
    machine.at("2027-01-01 13:00");
    wait_until("it fires again", || has_fired("2027-01-01T13"));
}

#[test]
fn a_period_of_whole_days_keeps_the_local_time() {
    let machine = machine(
        "[jobs.j]\nsql = 'SELECT 1'\nevery = '1d'\nstart_at = '2026-03-07 09:00'\ntimezone = 'America/New_York'",
    );
    let times = machine.0.list("backfill j --from 2026-03-07 --to 2026-03-09 --dry-run");
    let times: Vec<_> = times.iter().map(|time| time["scheduled_at"].clone()).collect();
    assert_eq!(times, ["2026-03-07T14:00:00Z", "2026-03-08T13:00:00Z", "2026-03-09T13:00:00Z"]);
}
