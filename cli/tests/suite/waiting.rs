//! Every run ends, or says truly what it waits for. Slots and threads are held only by work that is under way.

use crate::harness::{Engine, INC, Process, Services, Session, Site, mock, wait_until};
use axum::http::StatusCode;
use rustix::process::Signal;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use stride_base::time::{Zone, parse_time};

fn millis(time: &serde_json::Value) -> i64 {
    parse_time(time.as_str().unwrap(), Zone::utc()).unwrap()
}

#[test]
fn a_gate_at_another_epoch_than_the_store_is_said_with_the_ways_on() {
    for (shift, way_on) in [(-1, &["pause 1", "resume 1"][..]), (5, &[])] {
        let site = Site::shared_store(Engine::Postgres);
        site.counting(1_000, "chunk_size = 10\nmax_rows_per_second = 200");
        let _nodes = [site.producer(), site.consumer()];
        site.stride("run count --detach").ok();
        site.run_when(1, |run| run["rows"] != 0);
        site.db.run(&format!("UPDATE stride_gates SET epoch = epoch + {shift} WHERE job = 'count'"));
        site.waits_on(1, "cancel 1 --abandon");
        assert!(site.list("events 1").len() < 20);
        way_on.iter().for_each(|command| _ = site.stride(command).ok());
        if way_on.is_empty() {
            site.stride("cancel 1 --abandon").ok().says("cancelled");
        } else {
            assert_eq!((&site.ended(1)["state"], site.db.tally("t")), (&"succeeded".into(), vec![(1, 1_000)]));
        }
    }
}

#[test]
fn free_attempts_that_get_nowhere_back_off_name_their_node_and_stop_filling_the_store() {
    let site = Site::shared_store(Engine::Postgres);
    site.counting(10, "");
    let (_producer, broken) = (site.producer(), crate::misdeployed::with_old_password(&site));
    site.stride("run count --detach").ok();
    let waiting_on = site.waits_on(1, "cannot reach")["waiting_on"].as_str().unwrap().to_owned();
    assert!(waiting_on.contains(&format!(":{}:", broken.id())), "{waiting_on}");
    let attempts = format!("SELECT attempt FROM stride_{}_ranges", site.namespace);
    wait_until("it has been tried often", || site.db.number(&attempts) >= 8);
    assert!(site.list("events 1").iter().all(|event| event["attempt"].as_i64() <= Some(6)));
}

#[test]
#[ignore = "long"]
fn a_slow_read_is_pushed_and_a_row_over_the_packet_fails_by_name() {
    let site = Site::shared_store(Engine::Postgres);
    site.db.counters("t", 1);
    site.db.run("CREATE TABLE u (LIKE t)");
    site.job("feed = 'push'\nread = 'SELECT id, n FROM t WHERE {chunk} AND pg_sleep(6) IS NOT NULL'\nwrite = { table = 'u', mode = 'insert' }");
    site.stride("run j").ok();

    let services = Services::private(14, "mariadb");
    let site = Site::embedded_on(&services, Engine::MariaDb);
    site.db.run("CREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT); INSERT INTO t VALUES (1, ''); SET GLOBAL max_allowed_packet = 1048576");
    site.write("big.py", "import sys; sys.stdin.read(); print('{\"id\": 1, \"body\": \"%s\"}' % ('x' * 2000000))");
    site.fails(
        "read = 'SELECT id FROM t WHERE {chunk}'\ncommand = ['python3', 'big.py']\nwrite = {}",
        "max_allowed_packet",
    );
}

#[test]
fn a_latin1_store_takes_an_error_with_any_character() {
    let site = Site::embedded(Engine::Postgres);
    let name = format!("{}_latin", site.db.name);
    site.db.run(&format!("CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"));
    let store = format!("[store]\nurl = '{}'", site.db.url.replace(&site.db.name, &name));
    let site = site.with(&store);
    site.jobs("[jobs.j]\ncommand = ['python3', '-c', 'exit(chr(0x2018) + \"gone\")']");
    site.stride("run j").exits(1).says("\\u2018gone");
    site.db.run(&format!("DROP DATABASE {name} (FORCE)"));
}

#[test]
fn a_hang_up_ends_the_statement_and_pauses_the_run_unless_it_is_ignored() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 1);
    site.job(&format!("sql = '{}'", Engine::Postgres.nap("t", 200.0)));
    let is_sleeping = || {
        site.db.number(
            "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()",
        ) > 0
    };
    let start = |action| {
        let mut command = std::process::Command::new("env");
        let run = Process::spawn(
            command.arg(action).arg(crate::harness::program("stride")).args(["run", "j"]).current_dir(site.path()),
        );
        wait_until("the statement runs", is_sleeping);
        run.signal(Signal::HUP);
        run
    };
    start("--default-signal=HUP").wait().exits(1).says("paused");
    wait_until("the statement has ended", || !is_sleeping());
    let mut detached = start("--ignore-signal=HUP");
    assert!(site.json("status 1")["state"] == "running" && !detached.has_ended());
}

#[test]
fn progress_and_estimates_count_a_rate_limit() {
    let site = Site::embedded(Engine::Postgres);
    site.counting(30_000, "max_rows_per_second = 1000");
    assert_eq!(site.json("run count --dry-run")["estimated_seconds"], 30.0);
    let _run = site.spawn("stride", "run count");
    let run = site.run_when(1, |run| run["rows"].as_i64() > Some(1_000) && run["progress"].as_f64() > Some(0.03));
    assert_eq!(run["ranges"]["done"], 0);
}

#[test]
fn notify_waits_as_it_is_asked_to_and_repeats_after_a_404() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    let answer = move || async move {
        let mut seen = seen.lock().unwrap();
        seen.push(Instant::now());
        ([StatusCode::TOO_MANY_REQUESTS, StatusCode::NOT_FOUND, StatusCode::OK][seen.len() - 1], [("Retry-After", "3")])
    };
    let site = Site::embedded(Engine::Sqlite);
    site.jobs(&format!(
        "[jobs.j]\nsql = 'SELECT absent'\nnotify = {{ url = '{}' }}",
        mock(axum::Router::new().fallback(answer))
    ));
    let _serve = site.serve();
    site.stride("run j").exits(1);
    wait_until("it is taken", || times.lock().unwrap().len() == 3);
    assert!(times.lock().unwrap().windows(2).all(|pair| (pair[1] - pair[0]).as_secs() >= 3));
}

#[test]
fn output_to_a_full_disk_is_neither_a_panic_nor_a_success() {
    let site = Site::embedded(Engine::Sqlite);
    site.counting(10, "");
    let full = || std::fs::File::options().write(true).open("/dev/full").unwrap();
    let status = |arguments, is_stdout| {
        let mut command = site.command("stride", arguments);
        if is_stdout { command.stdout(full()) } else { command.stderr(full()) }
            .env("RUST_LOG", "info")
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(
        [status("run count", false), status("status 9", false), status("runs", true)],
        [Some(0), Some(2), Some(1)]
    );
}

#[test]
fn a_sources_slots_are_not_kept_by_a_run_that_sleeps_or_has_no_consumer() {
    let site = Site::cluster(Engine::Postgres);
    site.db.counters("t", 1_000);
    let job = |name, keys| format!("[jobs.{name}]\ntable = 't'\nchunk_size = 10\n{INC}\n{keys}\n");
    let jobs = [job("nobodys", "pool = 'empty'"), job("slow", "max_rows_per_second = 1"), job("small", "")];
    site.jobs(&format!("max_chunks = 4\n{}", jobs.concat()));
    let _nodes = [site.producer(), site.consumer()];
    site.stride("run nobodys --detach").ok();
    site.stride("run slow --detach").ok();
    site.run_when(2, |run| run["rows"] != 0);
    site.stride("run small").ok();
    site.waits_on(1, "a consumer in the pool");
}

#[test]
fn a_wait_for_a_thread_is_said_moves_to_a_free_consumer_and_counts_as_lateness() {
    let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true\nthreads = 1");
    let hung = "[jobs.hung]\ncommand = ['sh', '-c', 'touch begun; sleep 100']";
    site.jobs(hung);
    let (producer, _full) = (site.producer(), site.consumer());
    site.stride("run hung --detach").ok();
    wait_until("it has begun", || site.path().join("begun").exists());
    site.jobs(&format!("{hung}\n[jobs.tick]\nevery = '1h'\nsql = 'SELECT 1'"));
    site.stride("apply").ok();
    site.waits_on(2, "a free thread");
    let _free = site.consumer();
    let run = site.ended(2);
    assert!(run["state"] == "succeeded" && millis(&run["started_at"]) - millis(&run["scheduled_at"]) > 900, "{run}");
    wait_until("the metric has it", || producer.metric("stride_trigger_delay_seconds_sum") > 0.9);
}

#[test]
fn too_many_connections_is_logged() {
    let site = Site::shared_store(Engine::Postgres);
    let name = &site.db.name;
    site.db.run(&format!("CREATE ROLE {name} LOGIN PASSWORD 'pw'; GRANT ALL ON SCHEMA public TO {name}"));
    site.jobs("");
    let producer = site.with_edit("stride-producer", "stride:stride-local", &format!("{name}:pw")).ready();
    let end = format!(
        "ALTER ROLE {name} CONNECTION LIMIT 0; COMMIT; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'"
    );
    Session::open(&site.db.url).unwrap().run(&end);
    wait_until("it says so", || {
        producer.log().contains("too many connections") && producer.metric("stride_leader") == 0.0
    });
}
