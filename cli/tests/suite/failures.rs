//! Single faults, each dealt at the worst moment. `tests/faults` deals them at random, and together.

use crate::cluster::balanced;
use crate::harness::{DEADLINE, Engine, Fate, Point, Process, Proxy, Services, Site, sliced, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

/// A job whose chunks each hold their transaction open for a while.
fn slow(engine: Engine, rows: i64, seconds: f64, keys: &str) -> Site {
    let site = Site::cluster(engine).with("[consumer]\nthreads = 2\nallow_commands = true");
    site.db.counters("t", rows);
    let sql = format!("['UPDATE t SET n = n + 1 WHERE {{chunk}}', '{}']", engine.nap("t", seconds));
    site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = {sql}\nrange_size = 20\nchunk_size = 10\n{keys}"));
    site
}

fn consumer_behind_proxy(site: &Site) -> (Process, Proxy) {
    let (proxy, file) =
        (Proxy::before(&site.db.url), std::fs::read_to_string(site.path().join("stride.toml")).unwrap());
    let source = |url: &str| format!("[sources.main]\nurl = '{url}'");
    site.write("proxied.toml", &file.replace(&source(&site.db.url), &source(&proxy.url)));
    (site.spawn("stride-consumer", "--config proxied.toml --listen 127.0.0.1:0").ready(), proxy)
}

fn events(site: &Site, kind: &str) -> Vec<Value> {
    site.list("events 1").into_iter().filter(|event| event["event"] == kind).collect()
}

#[track_caller]
fn succeeds(site: &Site, rows: i64) {
    let run = site.ended(1);
    assert_eq!((&run["state"], &run["rows"]), (&json!("succeeded"), &json!(rows)), "{run}");
    assert_eq!(site.db.tally("t"), [(1, rows)]);
}

#[test]
fn a_leader_frozen_past_its_lock_fires_and_dispatches_nothing_when_it_wakes() {
    let site = slow(Engine::Postgres, 40, 0.0, "every = '1s'\nenabled = false");
    let old = Process::spawn(
        site.command("stride-producer", "--listen 127.0.0.1:0").env("RUST_LOG", "info,stride_producer=debug"),
    )
    .ready();
    wait_until("it leads", || old.metric("stride_leader") == 1.0);
    let (new, _consumer) = (site.producer(), site.consumer());
    old.signal(Signal::STOP);
    wait_until("the other leads", || new.metric("stride_leader") == 1.0);
    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    site.write("stride.toml", &file.replace("enabled = false", ""));
    site.stride("apply").ok();
    site.ended(1);
    // With its successor frozen in turn, the next due time is there for the old leader alone to take.
    new.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(1_100));
    old.signal(Signal::CONT);
    wait_until("the old leader learns", || old.log().contains("another producer leads now"));
    // It may be elected again at once, and then it may act. So only what it logged before it learnt counts.
    let log = old.log();
    let deposed = log.split("another producer leads now").next().unwrap();
    assert!(
        !deposed.contains("fired") && !deposed.contains("skipped a firing") && !deposed.contains("sent"),
        "{deposed}"
    );
    new.signal(Signal::CONT);
    site.ended(4);
    let mut times: Vec<_> = site.list("runs").iter().map(|run| run["scheduled_at"].to_string()).collect();
    times.sort();
    assert!(times.windows(2).all(|pair| pair[0] != pair[1]), "{times:?}");
}

#[test]
fn the_next_leader_ends_a_run_that_was_half_published_even_without_redis() {
    let site = slow(Engine::Postgres, 600, 0.1, "");
    let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    site.write("stride.toml", &file.replace(&Services::shared().redis(), &format!("redis://{closed}")));
    let (first, _consumer) = (site.producer(), site.consumer());
    site.stride("run count --detach").ok();
    site.run_when(1, |run| run["rows"] != 0);
    drop(first);
    assert_eq!(site.json("status 1")["state"], "running");
    let _next = site.producer();
    succeeds(&site, 600);
}

#[test]
#[ignore = "long"]
fn a_third_consumer_ends_a_range_whose_first_two_died_and_the_next_trigger_fires() {
    let site = slow(Engine::Postgres, 10, 0.0, "every = '2s'");
    for _ in 0..2 {
        let (consumer, proxy) = consumer_behind_proxy(&site);
        let (trap, _producer) = (proxy.trap(Point::PieceCommit), site.producer());
        let commit = trap.recv_timeout(DEADLINE).unwrap();
        drop(consumer);
        commit.send(Fate::Lost).unwrap();
    }
    assert_eq!(site.db.tally("t"), [(0, 10)]);
    let _nodes = (site.producer(), site.consumer());
    assert_eq!(site.ended(1)["rows"], 10);
    assert_eq!(events(&site, "lost").len(), 2);
    assert_eq!(site.ended(2)["state"], "succeeded");
}

#[test]
fn a_consumer_frozen_in_its_transaction_loses_its_locks_and_changes_nothing_when_it_wakes() {
    for engine in sliced([Engine::Postgres, Engine::MySql]) {
        // With `lock_rows` the server would wait an hour for it, so its successor must end its session.
        let site = slow(engine, 10, 0.0, "");
        let read = "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'";
        site.jobs(&format!(
            "[jobs.count]\ntable = 't'\n{read}\ncommand = ['cat']\nwrite = {{}}\nlock_rows = true\ntimeout = '1h'"
        ));
        let (_producer, (frozen, proxy)) = (site.producer(), consumer_behind_proxy(&site));
        let trap = proxy.trap(Point::PieceCommit);
        site.stride("run count --detach").ok();
        let commit = trap.recv_timeout(DEADLINE).unwrap();
        frozen.signal(Signal::STOP);
        let next = site.consumer();
        succeeds(&site, 10);
        frozen.signal(Signal::CONT);
        drop(commit);
        wait_until("it has rejoined", || site.list("nodes").iter().any(|node| frozen.is(&node["node"])));
        wait_until("it has let go", || frozen.metric("stride_threads_busy") == 0.0);
        succeeds(&site, 10);
        assert_eq!(site.json("status 1")["ranges"]["done"], 1);
        assert!(matches!(&*events(&site, "done"), [done] if next.is(&done["node"])));
    }
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_done_again() {
    for engine in Engine::servers() {
        let site = slow(engine, 20, 0.0, "retries = 0");
        let (_producer, (_consumer, proxy)) = (site.producer(), consumer_behind_proxy(&site));
        let traps = [Fate::Unanswered, Fate::Lost].map(|fate| (proxy.trap(Point::PieceCommit), fate));
        site.stride("run count --detach").ok();
        traps.into_iter().rev().for_each(|(trap, fate)| trap.recv_timeout(DEADLINE).unwrap().send(fate).unwrap());
        succeeds(&site, 20);
    }
}

#[test]
fn no_row_changes_after_pause_or_cancel_returns_even_if_the_consumer_never_hears() {
    for (engine, verb, onward) in
        sliced([(Engine::Postgres, "pause", "run count"), (Engine::MySql, "cancel", "retry 1")])
    {
        let site = slow(engine, 10, 0.0, "");
        let (store, source) = (Proxy::before(&site.db.url), Proxy::before(&site.db.url));
        let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap();
        site.write("deaf.toml", &file.replacen(&site.db.url, &store.url, 1).replacen(&site.db.url, &source.url, 1));
        let (_producer, deaf) =
            (site.producer(), site.spawn("stride-consumer", "-c deaf.toml --listen 127.0.0.1:0").ready());
        let trap = source.trap(Point::PieceBegin);
        site.stride("run count --detach").ok();
        let piece = trap.recv_timeout(DEADLINE).unwrap();
        let report = store.catch(Point::AnyBegin, DEADLINE).unwrap();
        assert_eq!(site.json(&format!("{verb} 1"))["rows"], 0);
        drop(piece);
        wait_until("the piece has ended", || deaf.metric("stride_threads_busy") == 0.0);
        assert_eq!(site.db.tally("t"), [(0, 10)]);
        drop(report);
        site.stride(onward).ok();
        succeeds(&site, 10);
    }
}

#[test]
#[ignore = "long"]
fn a_chunk_that_outlasts_the_poll_interval_and_the_lease_runs_once() {
    let mut site = Site::cluster(Engine::Postgres);
    site.head = site.head.replace("[kafka]", "[kafka]\nproperties = { 'max.poll.interval.ms' = '6000' }");
    site.db.counters("t", 10);
    let nap = Engine::Postgres.nap("t", 12.0);
    site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = ['UPDATE t SET n = n + 1 WHERE {{chunk}}', '{nap}']"));
    let _nodes = (site.producer(), site.consumer(), site.consumer());
    balanced(&site, 2);
    let shares = || site.list("nodes").iter().map(|node| node["partitions"].clone()).collect::<Vec<_>>();
    let before = shares();
    site.stride("run count --detach").ok();
    site.run_when(1, |run| {
        assert_eq!(shares(), before);
        run["state"] == "succeeded"
    });
    succeeds(&site, 10);
    assert_eq!(events(&site, "claimed").len(), 1);
}

#[test]
fn a_range_that_was_sent_but_never_claimed_is_sent_again() {
    let site = slow(Engine::Postgres, 10, 0.0, "failover = false");
    let (producer, doomed) = (site.producer(), site.consumer());
    let mut claim = site.db.session();
    // The consumer receives the message, and cannot claim it.
    let trigger = format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no claims yet''; END';
        CREATE TRIGGER refuse BEFORE INSERT ON stride_{}_events FOR EACH ROW WHEN (NEW.kind = 'claimed') EXECUTE FUNCTION refuse()",
        site.namespace
    );
    claim.run(&trigger);
    site.stride("run count --detach").ok();
    wait_until("the consumer has the message", || doomed.log().contains("no claims yet"));
    drop(doomed);
    claim.run("DROP FUNCTION refuse CASCADE");
    let _next = site.consumer();
    succeeds(&site, 10);
    assert!(!events(&site, "unclaimed").is_empty() && producer.metric("stride_ranges_published_total") > 1.0);
}

#[test]
#[ignore = "long"]
fn a_rolling_restart_with_its_rebalances_costs_no_retry() {
    let site = slow(Engine::Postgres, 4_000, 0.2, "retries = 0\nfailover = false");
    let nodes = [site.producer(), site.consumer(), site.consumer()];
    site.stride("run count --detach").ok();
    let mut successors = Vec::new();
    for (number, mut node) in nodes.into_iter().enumerate() {
        let rows = site.json("status 1")["rows"].clone();
        assert_eq!(site.run_when(1, |run| run["rows"] != rows)["state"], "running");
        node.signal(Signal::TERM);
        node.wait().ok();
        successors.push(if number == 0 { site.producer() } else { site.consumer() });
    }
    succeeds(&site, 4_000);
    assert_eq!([events(&site, "lost"), events(&site, "retrying")].concat(), [Value::Null; 0]);
}

#[test]
fn chunks_that_deadlock_are_tried_again_and_no_key_is_skipped() {
    for engine in Engine::servers() {
        let site = slow(engine, 20, 0.0, "");
        site.db.counters("pair", 2);
        let touch = |first, second| {
            format!(
                "'UPDATE pair SET n = n + (SELECT COUNT(*) FROM t WHERE {{chunk}}) \
                 WHERE id = (SELECT CASE WHEN MAX(id) <= 10 THEN {first} ELSE {second} END FROM t WHERE {{chunk}})'"
            )
        };
        let (own, other) = (touch(1, 2), touch(2, 1));
        let sql = format!("['UPDATE t SET n = n + 1 WHERE {{chunk}}', {own}, '{}', {other}]", engine.nap("t", 0.5));
        let keys = "chunk_size = 10\nretries = 0\nmax_skipped = 5\nlock_timeout = '30s'";
        site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = {sql}\n{keys}"));
        let _server = site.serve();
        assert_eq!(site.json("run count")["skipped"], json!([]));
        succeeds(&site, 20);
        assert_eq!(site.db.tally("pair"), [(20, 2)]);
    }
}

#[test]
#[ignore = "long"]
fn a_range_that_kills_its_consumers_fails_and_the_others_are_done() {
    let site = slow(Engine::Postgres, 60, 0.0, "");
    site.write("fatal.sh", "case $STRIDE_CONTEXT in *'\"end\":\"40\"'*) kill -9 $PPID ;; esac; cat");
    let read = "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'";
    site.jobs(&format!(
        "[jobs.count]\ntable = 't'\n{read}\ncommand = ['sh', 'fatal.sh']\nwrite = {{}}\nrange_size = 20"
    ));
    let (_producer, mut consumer) = (site.producer(), site.consumer());
    site.stride("run count --detach").ok();
    let mut state = Value::Null;
    // One deadline for each death.
    while state != "failed" {
        wait_until("the consumer dies or the run ends", || {
            state = site.json("status 1")["state"].clone();
            state == "failed" || consumer.has_ended()
        });
        consumer = site.spawn("stride-consumer", "--listen 127.0.0.1:0");
    }
    let run = site.stride("status 1 --json").ok().says("4 consumers died").json();
    assert_eq!((&run["ranges"], &run["rows"]), (&json!({ "total": 3, "done": 2, "failed": 1 }), &json!(40)));
    assert_eq!(site.db.tally("t"), [(0, 20), (1, 40)]);
}

#[test]
fn without_failover_a_dead_consumers_range_fails_and_only_retry_or_new_go_on() {
    let site = slow(Engine::Postgres, 20, 0.0, "failover = false");
    let (_producer, (consumer, proxy)) = (site.producer(), consumer_behind_proxy(&site));
    let [trap, first_key] = [(); 2].map(|()| proxy.trap(Point::PieceCommit));
    site.stride("run count --detach").ok();
    first_key.recv_timeout(DEADLINE).unwrap().send(Fate::Passes).unwrap();
    let commit = trap.recv_timeout(DEADLINE).unwrap();
    let done = || site.db.number("SELECT SUM(n) FROM t");
    wait_until("the other chunk has committed", || done() >= 10);
    drop(consumer);
    commit.send(Fate::Lost).unwrap();
    let _next = site.consumer();
    let run = site.ended(1);
    assert_eq!((&run["state"], &run["rows"]), (&json!("failed"), &json!(done())));
    site.stride("status 1").ok().says("`failover` is off");
    site.stride("run count").exits(2).says("stride retry 1").says("--new");
    site.stride("retry 1").ok();
    succeeds(&site, 20);
    assert_eq!(site.json("run count --new")["id"], 2);
    assert_eq!(site.db.tally("t"), [(2, 20)]);
}

#[test]
fn a_piece_yields_to_a_held_row_lock_and_the_run_says_what_it_waits_on() {
    let site = slow(Engine::Postgres, 20, 0.0, "retries = 0");
    let (_server, mut holder) = (site.serve(), site.db.session());
    holder.run("BEGIN; UPDATE t SET n = 0 WHERE id = 15");
    site.stride("run count --detach").ok();
    site.run_when(1, |run| run["waiting_on"].as_str().is_some_and(|what| what.contains("lock")));
    // The piece has let go of the rows before the locked one.
    holder.run("UPDATE t SET n = n WHERE id = 11; COMMIT");
    succeeds(&site, 20);
}

#[test]
fn a_call_that_times_out_is_retried_with_a_growing_wait_and_then_fails() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs("[jobs.hang]\ncommand = ['sleep', '60']\ntimeout = '100ms'\nretries = 2");
    site.stride("run hang").exits(1).says("timeout");
    let at = |event: &Value| chrono::DateTime::parse_from_rfc3339(event["at"].as_str().unwrap()).unwrap();
    let (claims, failures) = (events(&site, "claimed"), events(&site, "retrying"));
    assert_eq!((claims.len(), failures.len()), (3, 2));
    for (number, least) in [(0, 500), (1, 1_000)] {
        assert!((at(&claims[number + 1]) - at(&failures[number])).num_milliseconds() >= least);
    }
}

#[test]
fn a_process_with_a_wrong_clock_refuses_to_start() {
    let site = slow(Engine::Postgres, 1, 0.0, "");
    for name in ["stride-producer", "stride-consumer"] {
        let mut command = std::process::Command::new("faketime");
        command.args(["-m", "--exclude-monotonic", "-f", "+60s"]).arg(crate::harness::program(name));
        Process::spawn(command.current_dir(site.path())).wait().exits(1).says("max_clock_skew");
    }
}

#[test]
fn old_runs_leave_the_store_and_the_ledger_and_a_paused_one_stays() {
    let mut site = Site::cluster(Engine::Postgres);
    site.head = site.head.replace("[store]", "[store]\nkeep = '2s'");
    site.counting(20, "chunk_size = 10");
    let _server = site.serve();
    site.stride("run count").ok();
    assert_eq!(site.json("run count --limit 1")["state"], "paused");
    wait_until("the first run is pruned", || site.list("runs").len() == 1);
    assert_eq!(site.db.number("SELECT COUNT(*) FROM stride_ledger WHERE range_no >= 0"), 1);
    for table in ["events", "ranges"] {
        assert_eq!(
            site.db.number(&format!("SELECT COUNT(*) FROM stride_{}_{table} WHERE run_id = 1", site.namespace)),
            0
        );
    }
    site.stride("run count").ok();
    assert_eq!(site.db.tally("t"), [(2, 20)]);
}
