//! Triggers and their policies, `apply`, `backfill` and `next`.

use crate::harness::{Engine, Output, Process, Site, mock, program, wait_for, wait_until};
use serde_json::{Value, json};
use std::process::Command;
use std::time::{Duration, Instant};
use stride_base::time::{Millis, now, parse_time, rfc3339};

const EACH_SECOND: &str = "cron = '* * * * * ?'";

/// A job that does next to nothing.
fn job(name: &str, keys: &str) -> String {
    format!("[jobs.{name}]\nsql = 'SELECT 1'\n{keys}\n")
}

fn millis(time: &Value) -> Millis {
    parse_time(time.as_str().unwrap(), stride_base::time::Zone::utc()).unwrap()
}

fn states(runs: &[Value]) -> Vec<&str> {
    runs.iter().map(|run| run["state"].as_str().unwrap()).collect()
}

fn times(runs: &[Value]) -> Vec<Millis> {
    runs.iter().map(|run| millis(&run["scheduled_at"])).collect()
}

fn stored(site: &Site, job: &str) -> Value {
    site.list("jobs").into_iter().find(|stored| stored["name"] == job).unwrap_or_default()
}

fn changes(site: &Site, arguments: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    site.list(arguments).iter().map(|row| format!("{} {}", text(&row["job"]), text(&row["change"]))).collect()
}

/// Waits until the job `clock` has fired twice more, so that any other that fires each second would have too.
fn let_two_seconds_fire(site: &Site) {
    let from = now();
    wait_until("the clock has fired twice", || times(&site.runs("clock")).last() >= Some(&(from + 2_000)));
}

/// Leaves a PostgreSQL store as if its jobs had been due for this long with no leader.
fn miss(site: &Site, missed: Millis) {
    site.db.run(&format!("UPDATE stride_{}_jobs SET next_at = next_at - {missed}", site.namespace));
}

fn next(arguments: &[&str]) -> Output {
    let empty = tempfile::tempdir().unwrap();
    Process::spawn(Command::new(program("stride")).arg("next").args(arguments).current_dir(&empty)).wait()
}

#[test]
fn next_prints_the_times_of_both_dialects_without_a_file() {
    for cron in ["0 0 9 ? * 2", "0 9 * * 1"] {
        let times = next(&[cron, "--timezone", "asia/tokyo", "--after", "2027-01-04 09:00", "--count", "2"]).ok();
        assert_eq!(times.stdout, "2027-01-11T09:00:00+09:00\n2027-01-18T09:00:00+09:00\n");
    }
}

#[test]
fn next_refuses_what_is_wrong_ambiguous_or_impossible() {
    next(&["0 0 24 * * ?"]).exits(2).says("the hour field");
    next(&["0 0 9 * * 1"]).exits(2).says("MON-FRI");
    next(&["0 0 0 30 2 ?"]).exits(2).says("never fire");
    next(&["0 0 0 * * ? 2020"]).exits(2).says("never fires");
    next(&["@daily", "--timezone", "Europe/Pariss"]).exits(2).says("`Europe/Paris`");
}

#[test]
fn a_fixed_time_has_one_run_on_each_day_that_clocks_change() {
    let site = Site::embedded(Engine::Sqlite);
    for (name, hour, day, fired) in [("spring", 2, "03-09", "07:00"), ("autumn", 1, "11-02", "05:30")] {
        site.jobs(&job(name, &format!("cron = '0 30 {hour} * * ?'\ntimezone = 'America/New_York'")));
        site.stride(&format!("backfill {name} --from 2025-{day} --to 2025-{day}")).ok();
        assert_eq!(times(&site.runs(name)), [millis(&json!(format!("2025-{day} {fired}")))]);
    }
}

#[test]
fn every_and_at_fire_their_times_and_jobs_shows_each_trigger() {
    let (site, first) = (Site::embedded(Engine::Sqlite), now() / 1_000 * 1_000 + 4_000);
    let (start, at) = (rfc3339(first), rfc3339(first + 250));
    let keys = format!("every = '500ms'\nrepeat = 2\nstart_at = {start}\nat = {at}\ncron = '0 0 0 1 1 ? 2099'");
    site.jobs(&job("mixed", &format!("{keys}\noverlap = 'allow'")));
    site.stride("apply").ok();
    let _serve = site.serve();

    let runs = site.runs_once("mixed", 4, "succeeded");
    assert_eq!(times(&runs), [0, 250, 500, 1_000].map(|later| first + later));
    assert!(runs.iter().all(|run| millis(&run["started_at"]) >= millis(&run["scheduled_at"])));
    let triggers = json!([
        { "trigger": "0 0 0 1 1 ? 2099", "state": "active", "previous": null, "next": "2099-01-01T00:00:00Z" },
        { "trigger": "every 500ms", "state": "complete", "previous": rfc3339(first + 1_000), "next": null },
        { "trigger": format!("at {at}"), "state": "complete", "previous": at, "next": null },
    ]);
    assert_eq!(stored(&site, "mixed")["triggers"], triggers);
    site.stride("jobs").ok().says("every 500ms").says("complete").says("2099-01-01T00:00:00Z");
}

#[test]
fn five_minutes_without_a_producer_give_one_catch_up_run() {
    let site = Site::cluster(Engine::Postgres);
    site.jobs(&job("tick", EACH_SECOND));
    site.stride("apply").ok();
    miss(&site, 300_000);
    let back = now();
    let _cluster = [site.producer(), site.consumer()];

    let runs = site.runs_once("tick", 1, "succeeded");
    assert_eq!(states(&runs)[..2], ["skipped", "succeeded"]);
    assert!(runs[0]["error"].as_str().unwrap().starts_with("misfire: the firings from this one to "));
    assert!(times(&runs)[0] < back - 298_000 && times(&runs)[1] > back - 1_000, "{runs:?}");
}

#[test]
fn each_misfire_policy_treats_missed_firings_in_its_own_way() {
    let site = Site::embedded(Engine::Postgres);
    let store = format!("[store]\nurl = '{}'", site.db.url);
    let (site, hour) = (site.with(&store), 3_600_000);
    // Each job has missed three hourly firings, the last by half an hour.
    let due = now() + hour / 2;
    let hourly = format!("every = '1h'\nstart_at = {}", rfc3339(due - 10 * hour));
    let jobs = ["once", "skip", "all"].map(|policy| job(policy, &format!("{hourly}\nmisfire = '{policy}'")));
    site.jobs(&jobs.concat());
    site.stride("apply").ok();
    miss(&site, 3 * hour);
    let _serve = site.serve();

    for (policy, count, state, expected, hours_ago) in [
        ("all", 3, "succeeded", &["succeeded"; 3][..], &[3, 2, 1][..]),
        ("once", 1, "succeeded", &["skipped", "succeeded"], &[3, 1]),
        ("skip", 1, "skipped", &["skipped"], &[3]),
    ] {
        let runs = site.runs_once(policy, count, state);
        assert_eq!(states(&runs), expected, "{policy}");
        assert_eq!(times(&runs), hours_ago.iter().map(|ago| due - ago * hour).collect::<Vec<_>>(), "{policy}");
        assert_eq!(millis(&stored(&site, policy)["next"]), due, "{policy}");
    }
    site.stride(&format!("retry {}", site.runs("skip")[0]["id"])).exits(2).says("was skipped, and never began");
}

#[test]
fn each_overlap_policy_treats_an_open_run_in_its_own_way() {
    let (release, released) = tokio::sync::watch::channel(false);
    let answer = move || {
        let mut released = released.clone();
        async move { drop(released.wait_for(|released| *released).await) }
    };
    let url = mock(axum::Router::new().fallback(answer));
    let site = Site::embedded(Engine::Sqlite).with("[consumer]\nthreads = 100");
    // A stalled leader keeps the firings that it sees late, so `queue` fires for longer than `misfire_after`.
    let jobs = [("queue", 20), ("skip", 2), ("allow", 2), ("replace", 2)].map(|(policy, repeat)| {
        let schedule = format!("every = '1s'\nrepeat = {repeat}\nmisfire_after = '10s'");
        format!("[jobs.{policy}]\nurl = '{url}'\n{schedule}\noverlap = '{policy}'\n")
    });
    site.jobs("");
    let _serve = site.serve();
    wait_until("it leads", || site.list("nodes").iter().any(|node| node["leader"] == true));
    site.jobs(&jobs.concat());
    site.stride("apply").ok();

    let skipping = site.runs_once("skip", 2, "skipped");
    assert_eq!(states(&skipping), ["running", "skipped", "skipped"]);
    assert_eq!(skipping[1]["error"], format!("overlap: run {} has not ended", skipping[0]["id"]));
    let queueing = site.runs_once("queue", 1, "skipped");
    assert_eq!(states(&queueing)[..2], ["running", "queued"]);
    assert!(queueing.last().unwrap()["error"].as_str().unwrap().contains("one firing is waiting already"));
    site.runs_once("allow", 3, "running");
    assert_eq!(site.runs_once("replace", 2, "cancelled")[0]["error"], "a later firing replaced it");

    release.send_replace(true);
    let queued = site.runs_once("queue", 2, "succeeded");
    assert!(millis(&queued[1]["started_at"]) >= millis(&queued[0]["finished_at"]));
    assert_eq!(states(&site.runs_once("replace", 1, "succeeded")), ["cancelled", "cancelled", "succeeded"]);
    site.runs_once("allow", 3, "succeeded");
}

#[test]
fn a_run_of_higher_priority_goes_first() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 20);
    site.db.run("CREATE TABLE done (turn SERIAL, job TEXT)");
    let jobs = [("low", 0), ("high", 5)].map(|(name, priority)| {
        let sql = format!("INSERT INTO done (job) SELECT '{name}' FROM t, pg_sleep(0.02) WHERE {{chunk}}");
        format!("[jobs.{name}]\ntable = 't'\nsql = \"{sql}\"\nrange_size = 1\npriority = {priority}\ncron = '@daily'\n")
    });
    site.jobs(&format!("max_chunks = 1\n{}", jobs.concat()));
    for name in ["low", "high"] {
        site.stride(&format!("backfill {name} --from 2026-01-01 --to 2026-01-01")).ok();
    }
    let _serve = site.serve();

    wait_until("both are done", || site.db.number("SELECT COUNT(*) FROM done") == 40);
    assert_eq!(site.db.number("SELECT MAX(turn) - MIN(turn) FROM done WHERE job = 'high'"), 19);
    assert_eq!(site.db.run("SELECT job FROM done ORDER BY turn DESC")[0], ["low"]);
}

#[test]
fn a_paused_job_stays_paused_through_apply_and_restart_and_resumes_without_its_past() {
    let site = Site::embedded(Engine::Sqlite);
    let file = |keys| job("clock", EACH_SECOND) + &job("tick", &format!("{EACH_SECOND}\n{keys}"));
    site.jobs(&file(""));
    let serve = site.serve();
    site.runs_once("tick", 1, "succeeded");
    site.stride("pause tick").ok();
    let before = site.runs("tick").len();
    site.stride("pause tik").exits(2).says("`tick`");

    drop(serve);
    site.jobs(&file("timezone = 'Asia/Tokyo'"));
    site.stride("apply").ok();
    let _serve = site.serve();
    let_two_seconds_fire(&site);
    let paused = stored(&site, "tick");
    assert_eq!((&paused["triggers"][0]["state"], &paused["next"]), (&json!("paused"), &Value::Null));
    assert_eq!(site.runs("tick").len(), before);

    let resumed = now();
    site.stride("resume tick").ok();
    assert!(wait_for("it fires again", || times(&site.runs("tick")).get(before + 1).copied()) >= resumed);
    assert!(site.runs("tick")[before]["error"].as_str().unwrap().ends_with("as the job was paused"));
}

#[test]
fn a_failed_run_pauses_its_job_only_when_asked() {
    let site = Site::embedded(Engine::Sqlite);
    let failing = |name, keys| job(name, &format!("{EACH_SECOND}\n{keys}")).replace("SELECT 1", "SELECT nothing_here");
    site.jobs(&(failing("clock", "") + &failing("careful", "on_failure = 'pause'")));
    let _serve = site.serve();

    site.runs_once("careful", 1, "failed");
    let_two_seconds_fire(&site);
    site.runs_once("clock", 2, "failed");
    assert!(states(&site.runs("careful"))[1..].iter().all(|state| ["skipped", "queued"].contains(state)));
    assert_eq!(stored(&site, "careful")["state"], "paused");
    site.stride("resume careful").ok();
    site.runs_once("careful", 2, "failed");
}

#[test]
fn an_edit_takes_effect_at_once_and_fires_nothing_for_the_past() {
    let site = Site::embedded(Engine::Sqlite);
    let apply = |edited, enabled, pruned: &str| {
        let switched = job("switched", &format!("{EACH_SECOND}\nmisfire = 'all'\nenabled = {enabled}"));
        site.jobs(&[job("clock", EACH_SECOND), job("edited", edited), switched, pruned.into()].concat());
        site.stride("apply --prune").ok();
    };
    apply("cron = '0 0 0 1 1 ? 2099'", false, &job("pruned", EACH_SECOND));
    let _serve = site.serve();
    let_two_seconds_fire(&site);
    assert_eq!((site.runs("edited").len(), site.runs("switched").len()), (0, 0));
    assert_eq!(stored(&site, "switched")["state"], "disabled");

    let before = now();
    apply("cron = '* * * * * ?'\nmisfire = 'all'\nstart_at = 2020-01-01", true, "");
    let after = now();
    let_two_seconds_fire(&site);
    for name in ["edited", "switched"] {
        let first = times(&site.runs_once(name, 1, "succeeded"))[0];
        assert!((before..=after + 1_000).contains(&first), "{name}");
    }
    assert!(times(&site.runs("pruned")).last().unwrap() <= &after);
}

#[test]
fn apply_tells_what_changes_and_only_prune_retires() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let store = format!("[store]\nurl = '{}'", site.db.url);
        let site = site.with(&store);
        site.jobs(&["edited", "guarded", "old", "same"].map(|name| job(name, "cron = '@daily'")).concat());
        assert_eq!(changes(&site, "apply --dry-run"), changes(&site, "apply"));

        let (daily, hourly) = ("cron = '@daily'", "cron = '@hourly'");
        let guarded = job("guarded", &format!("{hourly}\noverwrite = false"));
        site.jobs(&[job("edited", hourly), guarded, job("new", daily), job("same", daily)].concat());
        let triggers =
            || -> Vec<_> { site.list("jobs").iter().map(|job| job["triggers"][0]["trigger"].clone()).collect() };
        let expected = ["edited changed", "guarded kept", "new added", "same unchanged", "old retired"];
        assert_eq!(changes(&site, "apply --prune --dry-run"), expected);
        assert_eq!(triggers(), ["@daily"; 4]);
        assert_eq!(changes(&site, "apply"), expected[..4]);
        assert_eq!(triggers(), ["@hourly", "@daily", "@daily", "@daily", "@daily"]);
        assert_eq!(changes(&site, "apply --prune")[4], "old retired");
        assert_eq!(stored(&site, "old"), Value::Null);
    }
}

#[test]
fn a_run_stores_no_schedule_whose_firings_would_lack_a_parameter() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs("[jobs.tick]\ncron = '@daily'\nsql = 'SELECT :rate'");
    site.stride("run tick --param rate=2").exits(2).says(":rate");
    assert_eq!(stored(&site, "tick"), Value::Null);
}

#[test]
fn sql_that_was_stored_unchecked_never_runs_whole_for_each_chunk() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 4);
    let whole = "[jobs.whole]\ntable = 't'\nchunk_size = 1\nsql = 'UPDATE t SET n = n + 1'\nevery = '1s'";
    site.write("blind.toml", &format!("{}{whole}", site.head.replace(&site.db.url, "${NOT_SET}")));
    site.stride("apply -c blind.toml").exits(2).says("has no {chunk}");
    // Without its URL, nothing tells that its dialect takes this for a comment.
    let whole = whole.replace("+ 1'", "+ 1 /* /* */ WHERE {chunk} -- */'");
    site.write("blind.toml", &format!("{}{whole}", site.head.replace(&site.db.url, "${NOT_SET}")));
    site.stride("apply -c blind.toml").ok();
    site.jobs("");
    let _serve = site.serve();
    let failed = site.runs_once("whole", 1, "failed");
    assert!(failed.iter().any(|run| run["error"].as_str().is_some_and(|error| error.contains("has no {chunk}"))));
    assert_eq!(site.db.tally("t"), [(0, 4)]);
}

#[test]
fn a_restart_with_an_old_file_does_not_undo_an_apply() {
    let site = Site::embedded(Engine::Sqlite);
    let trigger = || stored(&site, "tick")["triggers"][0]["trigger"].clone();
    for cron in ["@yearly", "@monthly"] {
        site.jobs(&job("tick", &format!("cron = '{cron}'")));
        site.stride("apply").ok();
    }
    site.jobs(&job("tick", "cron = '@yearly'"));
    let _serve = site.serve();
    assert_eq!(trigger(), "@monthly");
    site.stride("apply").ok();
    assert_eq!(trigger(), "@yearly");
}

#[test]
fn backfill_runs_each_time_once_and_in_order_with_its_date_and_since() {
    for engine in Engine::all() {
        let site = Site::embedded(engine).in_zone("Asia/Shanghai");
        let moment = if engine == Engine::Postgres { "TIMESTAMP" } else { "DATETIME" };
        site.db.run(&format!("CREATE TABLE days (run INT, day DATE, since {moment}, until_time {moment})"));
        site.jobs(
            "[calendars.work]\ndates = [2026-03-04]\n\
             [jobs.daily]\ncron = '0 2 * * *'\ntimezone = 'Asia/Shanghai'\ncalendar = 'work'\n\
             sql = 'INSERT INTO days VALUES (:run.id, :run.date, :run.since, :run.scheduled_at)'",
        );
        assert_eq!(site.json("run daily --scheduled-at 2026-03-02T02:00")["scheduled_at"], "2026-03-01T18:00:00Z");
        let queued = |period: &str| -> Vec<_> {
            site.list(&format!("backfill daily {period}")).iter().map(|time| time["queued"] == true).collect()
        };
        assert_eq!(queued("--from 2026-03-01T02:00 --to 2026-03-03T02:00"), [false, false, true]);
        assert_eq!(queued("--from 2026-03-03 --to 2026-03-05"), [false, true]);
        let _serve = site.serve();

        site.runs_once("daily", 3, "succeeded");
        let rows = site.db.run("SELECT day, since FROM days ORDER BY run");
        let days: Vec<_> = rows.iter().map(|row| &row[0]).collect();
        assert_eq!(days, ["2026-03-02", "2026-03-03", "2026-03-05"], "{engine:?}");
        let since: Vec<_> = rows.iter().map(|row| &row[1][..16]).collect();
        // SQLite has no session zone: its times are UTC, as its own CURRENT_TIMESTAMP is.
        let expected = match engine {
            Engine::Sqlite => ["1970-01-01 00:00", "2026-03-01 18:00", "2026-03-02 18:00"],
            _ => ["1970-01-01 08:00", "2026-03-02 02:00", "2026-03-03 02:00"],
        };
        assert_eq!(since, expected, "{engine:?}");
    }
}

#[test]
fn a_backfill_that_is_too_long_or_empty_is_refused() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs(&job("tick", EACH_SECOND));
    site.stride("backfill tick --from 2026-01-01 --to 2026-02-01").exits(2).says("more than 10000 runs");
    site.stride("backfill tick --from 2026-02-01 --to 2026-01-01").exits(2).says("--from is before --to");
    site.stride("backfill tick --from 01/02/2026 --to 2026-03-01").exits(2).says("year first");
    assert_eq!(site.runs("tick").len(), 0);
}

/// `STRIDE_TEST_FIRING_SECONDS` lengthens it.
#[test]
#[ignore = "long"]
fn each_second_fires_once_though_the_leader_of_three_is_killed_every_ten() {
    let seconds: i64 = std::env::var("STRIDE_TEST_FIRING_SECONDS").map_or(25, |seconds| seconds.parse().unwrap());
    let site = Site::cluster(Engine::Postgres);
    site.db.run("CREATE TABLE ticks (at TIMESTAMPTZ)");
    let tick = "[jobs.tick]\nsql = 'INSERT INTO ticks VALUES (:run.scheduled_at)'";
    site.jobs(tick);
    let (mut producers, _consumer) = ([(); 3].map(|()| site.producer()), site.consumer());
    site.stride("run tick --scheduled-at 2020-01-01").ok();

    let (first, started) = (now() / 1_000 * 1_000 + 3_000, Instant::now());
    let (start, end) = (rfc3339(first), rfc3339(first + (seconds - 1) * 1_000));
    let schedule = format!("{EACH_SECOND}\nstart_at = {start}\nend_at = {end}");
    site.jobs(&format!("{tick}\n{schedule}\noverlap = 'allow'\n{}", job("queueing", &schedule)));
    site.stride("apply").ok();
    for kill_at in (5..seconds + 3).step_by(10) {
        wait_until("it is time to kill", || started.elapsed() >= Duration::from_secs(kill_at as u64));
        let leader = wait_for("one leads", || producers.iter().position(|it| it.metric("stride_leader") == 1.0));
        producers[leader].signal(rustix::process::Signal::KILL);
        producers[leader] = site.producer();
    }

    let expected: Vec<_> = (0..seconds).map(|second| first + second * 1_000).collect();
    let ticks = site.runs_once("tick", expected.len() + 1, "succeeded");
    assert_eq!(times(&ticks)[1..], expected);
    assert_eq!(site.db.run("SELECT COUNT(*), COUNT(DISTINCT at) FROM ticks")[0], vec![ticks.len().to_string(); 2]);

    // On a busy machine a run may take over a second, and then the default policy rightly skips a firing.
    let overlapped = |run: &Value| run["error"].as_str().is_some_and(|why| why.starts_with("overlap"));
    let queueing = wait_for("the backlog is worked off", || {
        Some(site.runs("queueing")).filter(|runs| runs.iter().all(|run| run["state"] == "succeeded" || overlapped(run)))
    });
    assert_eq!(times(&queueing), expected);
    println!("{} of {seconds} queueing firings overlapped", queueing.iter().filter(|run| overlapped(run)).count());
}
