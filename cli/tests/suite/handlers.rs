//! Rust handlers, commands and URLs: what they are told, how they fail, and what is refused of them.

use crate::harness::{Engine, Process, Site, mock, wait_until};
use crate::writing::{ADD_ONE, READS, counter, lines, scripted};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use stride::{Context, Failure, Handler, testing::Call};

fn counters(rows: i64) -> Site {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", rows);
    site
}

/// Twenty rows in two chunks, the second of which makes the handler `fail` act.
fn faulty(keys: &str) -> Site {
    let site = counters(20);
    site.db.run("UPDATE t SET n = -1 WHERE id = 15");
    site.jobs(&format!("{READS}handler = 'fail'\nwrite = {{}}\nchunk_size = 10\n{keys}"));
    site
}

fn notes(site: &Site, what: &str) -> usize {
    lines(site, "notes.txt").iter().filter(|line| line.starts_with(what)).count()
}

#[test]
fn a_panic_fails_its_piece_and_the_process_goes_on() {
    let site = faulty("retries = 1\npure = true");
    let _serve = site.spawn("examples/counter", "serve --listen 127.0.0.1:0").ready();
    site.stride("run count --detach --param fault=panic").ok();
    let run = site.ended(1);
    assert!(run["error"].as_str().unwrap().contains("panicked: row 15 is negative"), "{run}");
    assert_eq!((notes(&site, "fault"), site.db.tally("t")), (2, vec![(-1, 1), (0, 9), (1, 10)]));
    site.db.run("UPDATE t SET n = 0 WHERE id > 10");
    site.stride("run count --detach --new").ok();
    assert_eq!(site.ended(2)["state"], "succeeded");
}

#[test]
fn a_handlers_error_says_whether_to_try_again() {
    for (fault, calls) in [("retry", 3), ("give_up", 1)] {
        let site = faulty("retries = 2");
        counter(&site, &format!("run count --param fault={fault}")).exits(1).says("row 15 is negative");
        assert_eq!(notes(&site, "fault"), calls);
    }
}

#[test]
fn a_row_that_a_handler_skips_is_not_written_though_it_is_returned() {
    let site = faulty("max_skipped = 1");
    let run = counter(&site, "run count --param fault=skip --json").exits(1).json();
    assert_eq!(run["skipped"], json!([{ "key": "15", "error": "row 15 is negative" }]));
    assert_eq!(site.db.tally("t"), [(-1, 1), (1, 19)]);
}

#[test]
fn a_handler_that_blocks_times_out_and_holds_up_nothing_else() {
    let site = faulty("timeout = '2s'\nretries = 0");
    counter(&site, "run count --param fault=block").exits(1).says("did not finish within 2s");
    assert_eq!(site.db.tally("t"), [(-1, 1), (0, 9), (1, 10)]);
}

#[test]
fn a_listener_that_blocks_times_out_before_any_row_is_done() {
    let site = faulty("timeout = '2s'\nretries = 0");
    counter(&site, "run count --param fault=stall").exits(1).says("`before` did not finish within 2s");
    assert_eq!(site.db.tally("t"), [(-1, 1), (0, 19)]);
}

#[test]
fn a_cancelled_handler_is_told_and_what_it_returns_is_dropped() {
    let site = faulty("");
    let mut run = site.spawn("examples/counter", "run count --param fault=wait");
    wait_until("the handler waits", || notes(&site, "fault") == 1);
    site.stride("cancel 1").ok();
    run.wait().exits(1);
    assert_eq!((notes(&site, "cancelled"), site.db.number("SELECT MAX(n) FROM t WHERE id > 10")), (1, 0));
}

#[test]
fn listeners_are_called_once_on_each_node_around_its_chunks() {
    let site = Site::cluster(Engine::Postgres).with("[consumer]\nthreads = 2");
    site.db.counters("t", 400);
    site.jobs(&format!("{READS}handler = 'listen'\nwrite = {{}}\nrange_size = 20\nchunk_size = 10"));
    let consumer = || site.spawn("examples/counter", "consume --listen 127.0.0.1:0");
    let _nodes = (site.producer(), [consumer(), consumer()].map(Process::ready));
    crate::cluster::balanced(&site, 2);
    site.stride("run count").ok();
    wait_until("both nodes have called `after`", || notes(&site, "after") == 2);
    let all = lines(&site, "notes.txt");
    for node in all.iter().filter_map(|line| line.strip_prefix("after")) {
        let mut calls: Vec<_> = all.iter().filter_map(|line| line.strip_suffix(node)).collect();
        calls.dedup();
        assert_eq!(calls, ["before", "handle", "after"]);
    }
    assert_eq!((notes(&site, "before"), site.db.tally("t")), (2, vec![(1, 400)]));
}

#[test]
fn a_handler_with_no_table_is_called_until_it_has_no_more() {
    let site = counters(0);
    site.write("queue.txt", "5\n6\n7\n");
    site.jobs("[jobs.drain]\nhandler = 'drain'\nwrite = { table = 't', mode = 'insert' }");
    assert_eq!(counter(&site, "run drain --json").ok().json()["rows"], 3);
    assert_eq!(site.db.tally("t"), [(1, 3)]);
    assert_eq!(HashSet::<_>::from_iter(lines(&site, "notes.txt")).len(), 3, "each call has its own key");
}

#[test]
fn a_missing_handler_and_rows_that_do_not_fit_it_are_named() {
    let site = counters(5);
    site.jobs("[jobs.count]\ntable = 't'\nread = 'SELECT id FROM t WHERE {chunk}'\nhandler = 'count'\nwrite = {}");
    site.stride("run count").exits(2).says("no handler \"count\"");
    counter(&site, "run count").exits(1).says("missing field `n`");
}

#[test]
fn a_handler_is_tested_with_no_service() {
    struct Scale;
    impl Handler for Scale {
        type Input = i64;
        type Output = f64;
        async fn handle(&self, context: &Context, rows: Vec<i64>) -> Result<Vec<f64>, Failure> {
            let rate: f64 = context.param("rate")?;
            context.skip([context.shard()], context.shard_parameter().unwrap_or_default());
            context.blocking(move || rows.iter().map(|row| *row as f64 * rate).collect()).await
        }
    }
    let outcome = Call::new().param("rate", "0.5").shard(1, 2, Some("south")).run(&Scale, vec![3]).unwrap();
    assert_eq!((outcome.rows, outcome.skipped), (vec![1.5], vec![("1".into(), "south".into())]));
    assert!(!Call::new().run(&Scale, vec![3]).unwrap_err().is_retried());
}

#[test]
fn a_command_gets_its_context_with_the_same_key_on_every_attempt() {
    let site = counters(20);
    std::fs::create_dir(site.path().join("work")).unwrap();
    site.write(
        "work/job.sh",
        &format!(
            r#"echo "$STRIDE_CONTEXT" >> "$NOTES"; case $STRIDE_CONTEXT in *'"attempt":1,'*) exit 1; esac; {ADD_ONE}"#
        ),
    );
    site.jobs(&format!(
        "{READS}command = ['sh', 'job.sh']\ncwd = 'work'\nenv = {{ NOTES = '${{NAME}}.jsonl' }}\nwrite = {{}}
         chunk_size = 10\nparams = {{ rate = 0.10 }}"
    ));
    Process::spawn(site.command("stride", "run count --scheduled-at 2026-01-01T00:00:00Z").env("NAME", "seen"))
        .wait()
        .ok();
    let mut seen: Vec<Value> = lines(&site, "work/seen.jsonl").iter().map(|line| line.parse().unwrap()).collect();
    seen.sort_by_key(|context| (context["end"].to_string(), context["attempt"].as_i64()));
    let keys: Vec<_> = seen.iter().map(|context| &context["idempotency_key"]).collect();
    assert!(keys.len() == 4 && keys[0] == keys[1] && keys[1] != keys[2] && keys[2] == keys[3], "{keys:?}");
    let wanted = json!({
        "job": "count", "run": 1, "attempt": 1, "scheduled_at": "2026-01-01T00:00:00Z", "params": { "rate": "0.10" },
        "start": "1", "start_inclusive": true, "end": "10", "idempotency_key": keys[0], "node": seen[0]["node"],
        "shard": 0, "shards": 1, "shard_parameter": null, "source": "main", "table": "t",
        "date": "2026-01-01", "timezone": "UTC",
    });
    assert_eq!((&seen[0], site.db.tally("t")), (&wanted, vec![(1, 20)]));
}

#[test]
fn exit_status_65_gives_up_and_any_other_is_retried() {
    for (status, calls) in [(65, 1), (3, 2)] {
        let site = counters(5);
        scripted(&site, &format!("echo >> calls; {ADD_ONE}; echo no such account >&2; exit {status}"), "retries = 1");
        site.stride("run count").exits(1).says("no such account");
        assert_eq!((lines(&site, "calls").len(), site.db.tally("t")), (calls, vec![(0, 5)]));
    }
}

#[test]
fn a_consumer_runs_commands_only_when_it_allows_them() {
    let site = Site::cluster(Engine::Postgres);
    site.db.counters("t", 5);
    scripted(&site, ADD_ONE, "");
    let _nodes = (site.producer(), site.consumer());
    site.stride("run count --detach").ok();
    site.run_when(1, |run| run["waiting_on"].as_str().is_some_and(|on| on.contains("allow_commands")));
    site.write("open.toml", &format!("{}[consumer]\nallow_commands = true", site.head));
    let _open = site.spawn("stride-consumer", "--config open.toml --listen 127.0.0.1:0");
    assert_eq!((&site.ended(1)["state"], site.db.tally("t")), (&json!("succeeded"), vec![(1, 5)]));
}

#[test]
fn a_timeout_or_a_cancel_ends_the_commands_whole_group() {
    for timeout in ["2s", "1h"] {
        let site = counters(5);
        scripted(&site, "sleep 600 & echo $! > child; wait", &format!("retries = 0\ntimeout = '{timeout}'"));
        let mut run = site.spawn("stride", "run count");
        wait_until("the command has a child", || !lines(&site, "child").is_empty());
        if timeout == "1h" {
            site.stride("cancel 1").ok();
        }
        run.wait().exits(1).says(if timeout == "1h" { "cancelled" } else { "did not finish within 2s" });
        let stat = format!("/proc/{}/stat", lines(&site, "child")[0]);
        wait_until("the child is dead", || !std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z")));
    }
}

#[test]
#[ignore = "long"]
fn bad_output_fails_its_piece_by_name_and_commits_nothing() {
    let site = counters(10);
    site.db.run("INSERT INTO t VALUES (11, 0)");
    let also = |row: &str| format!("{ADD_ONE}; echo '{row}'");
    let instead = |row: &str| format!("cat > /dev/null; echo '{row}'");
    for (script, error) in [
        (also("Done!"), "row 11 is not a JSON object"),
        (also(r#"{"id":1,"#), "row 11 is not a JSON object"),
        (format!(r#"{ADD_ONE}; printf '{{"id":1,"n":"\377"}}'"#), "row 11 is not a JSON object"),
        (also(r#"{"id":1}"#), "row 11 has other fields"),
        (also(r#"{"id":3,"n":9}"#), "the key 3 is returned twice"),
        (also(r#"{"id":11,"n":9}"#), "the returned key 11 is outside the chunk"),
        (also(r#"{"id":null,"n":9}"#), "a null in id"),
        (also(r#"{"id":11,"_error":"no"}"#), "cannot skip the key 11"),
        (also(r#"{"_error":"no"}"#), "came back with no key"),
        (instead(r#"{"id":1,"m":1}"#), "has no column \"m\""),
        (instead(r#"{"n":1}"#), "lack id"),
        (instead(r#"{"id":1}"#), "no column to write"),
        (instead(r#"{"id":1,"n":"many"}"#), "invalid input syntax for type integer"),
        (r#"echo '{"id":1,"n":1}'"#.into(), "without reading all its rows"),
        (r#"yes '{"id":1,"n":1}'"#.into(), "more than the limit of 64 MiB"),
        (instead(r#"{"id":1,"n":"'$(head -c 9000000 /dev/zero | tr '\0' x)'"}"#), "over the limit of 8 MiB"),
        ("yes | head -c 20000000 >&2; echo the last word >&2; exit 1".into(), "the last word"),
        (format!("{ADD_ONE}; kill -9 $$"), "signal: 9"),
    ] {
        scripted(&site, &script, "where = 'id <= 10'\nretries = 0");
        site.stride("run count --new").exits(1).says(error);
        assert_eq!(site.db.tally("t"), [(0, 11)], "{script}");
    }
    site.jobs("[jobs.count]\ntable = 't'\nread = 'SELECT id, 1 AS _error FROM t WHERE {chunk}'\ncommand = ['cat']");
    site.stride("run count --new").exits(1).says("rename it with AS");
    site.jobs(&format!("{READS}command = ['./absent']\nretries = 0"));
    site.stride("run count --new").exits(1).says("cannot run \"./absent\"");
}

#[test]
fn more_rows_than_a_pipe_holds_neither_stall_a_filter_nor_hide_a_command_that_never_reads() {
    let site = counters(10_000);
    scripted(&site, "true", "retries = 0");
    site.stride("run count").exits(1).says("without reading all its rows");
    scripted(&site, ADD_ONE, "");
    site.stride("retry 1").ok();
    assert_eq!(site.db.tally("t"), [(1, 10_000)]);
}

#[test]
fn a_command_with_no_read_may_write_only_inside_its_bounds() {
    let site = counters(20);
    site.jobs(
        "[jobs.count]\ntable = 't'\ncommand = ['echo', '{\"id\":3,\"n\":1}']\nwrite = {}\nchunk_size = 10\nretries = 0",
    );
    site.stride("run count").exits(1).says("the returned key 3 is outside the chunk");
    assert_eq!(site.db.tally("t"), [(0, 19), (1, 1)]);
}

type Requests = Arc<Mutex<Vec<(Instant, HeaderMap, Value)>>>;

/// A URL that gives these answers in turn, and then the last for ever. Each asks for a wait of 2 s.
fn answering(answers: &[(u16, &'static str)]) -> (String, Requests) {
    let (answers, requests) = (answers.to_vec(), Requests::default());
    let seen = requests.clone();
    let answer = move |headers: HeaderMap, axum::Json(body): axum::Json<Value>| {
        let mut seen = seen.lock().unwrap();
        let (status, text) = answers[seen.len().min(answers.len() - 1)];
        seen.push((Instant::now(), headers, body));
        std::future::ready((StatusCode::from_u16(status).unwrap(), [("Retry-After", "2")], text))
    };
    (mock(axum::Router::new().route("/", axum::routing::post(answer))), requests)
}

#[test]
fn a_url_is_asked_again_with_the_same_key_no_sooner_than_it_says() {
    let site = counters(2);
    let (url, requests) = answering(&[(429, ""), (200, r#"{"rows":[{"id":1,"n":5},{"id":2,"_error":"closed"}]}"#)]);
    site.jobs(&format!("{READS}url = '{url}'\nheaders = {{ Token = '${{TOKEN}}' }}\nwrite = {{}}\nmax_skipped = 1"));
    let run = Process::spawn(site.command("stride", "run count --json").env("TOKEN", "sesame")).wait().json();
    assert_eq!(run["skipped"], json!([{ "key": "2", "error": "closed" }]), "{run}");
    assert_eq!(site.db.tally("t"), [(0, 1), (5, 1)]);
    let [(asked, first, _), (again, second, body)] = &requests.lock().unwrap()[..] else { panic!("not two calls") };
    assert!(*again - *asked >= Duration::from_secs(2));
    assert_eq!(first["Idempotency-Key"], second["Idempotency-Key"]);
    assert_eq!(body["context"]["idempotency_key"], first["Idempotency-Key"].to_str().unwrap());
    assert_eq!(second["Token"], "sesame");
    assert_eq!(body["rows"], json!([{ "id": 1, "n": 0 }, { "id": 2, "n": 0 }]));
}

#[test]
fn a_urls_refusal_gives_up_and_its_other_failures_are_retried() {
    let site = counters(2);
    for (answer, calls, error) in [
        ((422, "no such account"), 1, "422 Unprocessable Entity: no such account"),
        ((408, "too slow"), 2, "too slow"),
        ((503, "restarting"), 2, "restarting"),
        ((200, "<html>"), 2, "cannot read the URL's answer"),
        ((200, r#"{"rows":null}"#), 2, "cannot read the URL's answer"),
        ((200, r#"{"rows":[1]}"#), 2, "row 1 is not a JSON object"),
    ] {
        let (url, requests) = answering(&[answer]);
        site.jobs(&format!("{READS}url = '{url}'\nwrite = {{}}\nretries = 1"));
        site.stride("run count --new").exits(1).says(error);
        assert_eq!(requests.lock().unwrap().len(), calls, "{answer:?}");
    }
    let silent = mock(axum::Router::new().route("/", axum::routing::post(std::future::pending::<()>)));
    site.jobs(&format!("{READS}url = '{silent}'\nretries = 0\ntimeout = '2s'"));
    site.stride("run count --new").exits(1).says("did not finish within 2s");
    site.jobs(&format!("{READS}url = '{}'", answering(&[(204, "")]).0));
    assert_eq!((&site.json("run count --new")["rows"], site.db.tally("t")), (&json!(2), vec![(0, 2)]));
}

#[test]
fn notify_posts_the_run_for_the_ends_that_it_names() {
    let (site, (url, requests)) = (counters(2), answering(&[(200, "")]));
    for (script, on) in [("cat", ""), ("exit 65", ""), ("cat", ", on = ['succeeded']"), ("exit 65", ", on = []")] {
        scripted(&site, script, &format!("notify = {{ url = '{url}'{on} }}"));
        site.stride("run count --new");
    }
    let posted: Vec<_> = requests.lock().unwrap().iter().map(|(.., run)| json!([run["id"], run["state"]])).collect();
    assert_eq!(posted, [json!([2, "failed"]), json!([3, "succeeded"])]);
}

#[test]
fn a_notification_that_fails_is_sent_again() {
    let (site, (url, requests)) = (counters(2), answering(&[(500, ""), (200, "")]));
    site.jobs(&format!("[jobs.ping]\nsql = 'SELECT 1'\nnotify = {{ url = '{url}', on = ['succeeded'] }}"));
    let _serve = site.serve();
    site.stride("run ping --detach").ok();
    wait_until("it is sent twice", || requests.lock().unwrap().len() == 2);
    let requests = requests.lock().unwrap();
    assert_eq!(requests[0].1["Idempotency-Key"], requests[1].1["Idempotency-Key"]);
}
