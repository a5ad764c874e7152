//! The console, in Chromium.

use crate::browser::Browser;
use crate::harness::{Engine, Process, Site, mock, wait_until};
use crate::team::TOKENS;
use rustix::process::Signal;
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// What a service prints at a terminal.
pub fn link(site: &Site, server: &Process) -> String {
    format!("{}/#token={}", server.url(), site.token().unwrap())
}

/// Serves a producer under `/ops/`, as a reverse proxy does.
fn behind_proxy(server: &Process) -> String {
    let (url, client) = (server.url(), reqwest::Client::builder().no_proxy().build().unwrap());
    let pass = async move |head: axum::http::request::Parts, body: String| {
        let request = client.request(head.method, format!("{url}{}", &head.uri.to_string()["/ops".len()..]));
        match request.headers(head.headers).body(body).send().await {
            Ok(answer) => (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap_or_default()),
            Err(_) => (reqwest::StatusCode::BAD_GATEWAY, Default::default(), Default::default()),
        }
    };
    mock(axum::Router::new().fallback(pass)) + "/ops/"
}

#[test]
fn an_operator_previews_runs_pauses_retries_and_undoes_on_a_cluster_behind_a_proxy() {
    let site = Site::cluster(Engine::Postgres).with(&TOKENS.replace("olga-key", "sésame"));
    site.db.counters("t", 1_000);
    site.db.run("ALTER TABLE t ADD CONSTRAINT untouchable CHECK (id <> 999 OR n <> 3)");
    site.job(
        "sql = 'UPDATE t SET n = n + :step WHERE {chunk}'
params = { step = 1 }
range_size = 100
lock_timeout = '200ms'",
    );
    let (leader, standby) = (site.producer(), site.producer());
    let mut page = Browser::open(&behind_proxy(&standby));
    page.fill("#token", "wrong");
    page.click("#sign-in button");
    page.sees("#token-refused", "refused");
    page.fill("#token", "sésame");
    page.click("#sign-in button");
    page.sees("#cluster", "2 producers, 0 consumers");

    page.click("#jobs td a");
    page.sees("#definition", "params.step = 1");
    page.click("[data-action=preview]");
    page.click("dialog .primary");
    page.sees("#preview", "One chunk had 100 rows");
    page.click("dialog .back");
    page.click("[data-action=start]");
    page.fill("[name='param.step']", "3");
    page.click("[name=undo]");
    page.click("dialog .primary");
    page.sees("#run-problems", "consumer");

    let mut application = site.db.session();
    application.run("BEGIN; SELECT 1 FROM t WHERE id = 5 FOR UPDATE");
    let _consumer = site.consumer();
    page.sees("#run-problems", "session");
    drop(leader);
    page.sees("#cluster", "1 producer, 1 consumer");
    page.fill("main [name=reason]", "a lock");
    page.click("[data-action=pause]");
    page.sees("#run-title", "paused");
    page.click_again();
    page.sees("#audit", "a lock");
    assert_eq!(site.json("status 1")["state"], "paused");
    application.run("COMMIT");
    page.press("[data-action=resume]");
    page.sees("#run-title", "failed");
    page.sees("#failures", ", 1000]");

    page.go("job=j");
    page.click("[data-action=start]");
    page.click("dialog .primary");
    page.sees("dialog .note", "“Retry” on run 1 does only the rest; “Do every row again”");
    site.db.run("ALTER TABLE t DROP CONSTRAINT untouchable");
    page.click("dialog .note a");
    page.click("[data-action=retry]");
    page.sees("#run-title", "succeeded");
    page.sees("#legend", "10 done");
    assert_eq!(site.db.tally("t"), [(3, 1_000)]);
    page.click("[data-action=undo]");
    page.click("dialog .primary");
    page.sees("#run-problems", "the undo of run 1");
    page.sees("#run-title", "succeeded");
    assert_eq!(site.db.tally("t"), [(0, 1_000)]);
    assert_eq!(page.complaints, [] as [Value; 0]);
}

#[test]
#[ignore = "long"]
fn a_doubt_is_asked_and_a_server_that_is_frozen_or_gone_is_told_of() {
    let site = Site::embedded(Engine::Postgres).with(
        "[consumer]
allow_commands = true",
    );
    site.db.counters("t", 200);
    site.job(
        "command = ['sh', '-c', 'echo called >&2']
max_chunks = 1",
    );
    site.stride("run j --limit 1").ok();
    let server = site.serve();
    let mut page = Browser::open(&link(&site, &server));
    page.click("#open a");
    page.sees("#log", "called");
    page.click("[data-action=cancel]");
    page.click("dialog .primary");
    page.sees("#run-title", "cancelled");
    site.stride("run j --new").ok();
    page.click("[data-action=retry]");
    page.sees("dialog .doubt", "would be done twice");
    page.click("dialog .back");
    assert_eq!(site.json("status 1")["state"], "cancelled");

    page.evaluate("Date.now = ((real) => () => real() - 600_000)(Date.now)");
    server.signal(Signal::STOP);
    page.sees("#trouble", "Not up to date");
    server.signal(Signal::CONT);
    wait_until("the warning is gone", || page.evaluate("document.getElementById('trouble').hidden") == true);
    page.sees("#run-figures time", "ago");
    for (view, words) in [("run=20.", "is no run's number"), ("job=nope", "no job"), ("run=1", "")] {
        page.go(view);
        page.sees(if words.is_empty() { "#run" } else { ".missing" }, words);
    }
    drop(server);
    page.click("[data-action=retry]");
    page.sees("#refusal", "The retry failed");
    assert_eq!(page.complaints, [] as [Value; 0]);
}

#[test]
#[ignore = "long"]
fn listings_page_and_filter_hold_still_under_the_pointer_and_fit_a_phone() {
    let site = Site::embedded(Engine::Sqlite).with(TOKENS);
    let name = |job| format!("a_long_name_that_differs_only_at_its_very_end_{job}");
    let others: String = (10..70)
        .map(|job| {
            format!(
                "[jobs.{}]
cron = '0 0 0 1 1 ? 2099'
",
                name(job)
            )
        })
        .collect();
    site.jobs(&format!(
        "[defaults]
sql = 'SELECT 1'
[jobs.past]
cron = '0 0 2 * * ? 2020'
{others}"
    ));
    let server = site.serve();
    let mut page = Browser::open(&format!("{}/#token=olga-key", server.url()));
    page.click("#offset-pager a");
    page.sees("#jobs", &name(69));
    page.go("job=past");
    page.click("[data-action=backfill]");
    page.fill("[name=from]", "2020-01-01");
    page.fill("[name=to]", "2020-02-29");
    page.click("dialog .primary");
    page.sees("dialog + dialog", "Queue 60 runs?");
    page.click("dialog + dialog .primary");
    site.runs_once("past", 60, "succeeded");
    page.sees(".charts", "Duration");

    page.go("view=runs");
    page.click("#runs:has(.filters) td:nth-child(2)");
    site.stride(&format!("run {}", name(10))).ok();
    site.stride("pause past").ok();
    let polls = "performance.getEntriesByType('resource').length";
    page.evaluate("performance.clearResourceTimings()");
    wait_until("the page has asked again", || page.evaluate(polls).as_i64() > Some(6));
    assert_eq!(page.evaluate("document.querySelector('#runs td').innerText"), "60 past");
    page.click("#runs h2");
    page.sees("#runs td", "61 a_long");
    page.click("#runs .pager a");
    page.sees("#runs td", "11 past");
    page.fill("[name=to]", "2020-01-03");
    page.click(".filters button");
    page.sees("#runs td", "3 past");

    page.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false }),
    );
    page.go("token=vera-key");
    page.sees("#me", "vera, viewer");
    for (view, card) in [
        ("name=long", "#jobs"),
        ("job=past", "#job"),
        ("run=61", "#run"),
        ("view=runs", "#runs .filters"),
        ("view=audit", "#audit .filters"),
        ("view=nodes", "#nodes"),
    ] {
        page.go(view);
        page.sees(card, "");
        let measured = page.evaluate(
            "[document.documentElement.scrollWidth <= 390, document.querySelectorAll('[data-action]').length]",
        );
        assert_eq!(measured, json!([true, 0]), "{view}");
    }
    assert_eq!(page.complaints, [] as [Value; 0]);
}

#[test]
fn markup_in_names_keys_and_errors_stays_text() {
    let site = Site::embedded(Engine::Postgres);
    site.db.run(&format!(
        "CREATE TABLE t (id TEXT PRIMARY KEY, n INT, CONSTRAINT \"{MARKUP}\" CHECK (id = 'a' OR n = 0));
         INSERT INTO t VALUES ('a', 0), ('<i>key</i>', 0), ('<i>lock</i>', 0)"
    ));
    let name = format!("{MARKUP}/?#%&");
    let sql = "UPDATE t SET n = n + 1 WHERE {chunk}";
    site.jobs(&format!("[jobs.'{name}']\ntable = 't'\nsql = '{sql}'\nretries = 0\nmax_skipped = 1"));
    let server = site.serve();
    let mut page = Browser::open(&link(&site, &server));
    page.sees("#jobs", &name);
    assert_eq!(page.evaluate("location.hash"), "");
    page.click("#jobs td a");
    page.click("[data-action=start]");
    page.sees("dialog h2", &name);
    page.click("dialog .primary");
    page.sees("#run-title", "failed");
    page.sees("#run-problems", MARKUP);
    page.sees("#skipped", "<i>key</i>");
    assert_eq!(page.evaluate("document.querySelectorAll('img, i').length"), 0);
    page.click("#run-title a");
    page.sees("#job-title", &name);
    page.sees("#runs", "failed");
    assert_eq!(page.evaluate("document.querySelectorAll('img, i').length"), 0);
    assert_eq!(page.complaints, [] as [Value; 0]);
}

#[test]
#[ignore = "long"]
fn the_map_of_100_000_ranges_is_drawn_quickly_and_shows_a_single_failure() {
    let site = Site::embedded(Engine::Postgres);
    let store = format!("[api]\ntoken = 'sesame'\n[store]\nurl = '{}'", site.db.url);
    let site = site.with(&store);
    site.counting(1, "");
    site.stride("run count").ok();
    // Written to the store, as doing so many takes minutes. It is the worst case: no range is in its neighbour's state.
    site.db.run(&format!(
        "INSERT INTO stride_{}_ranges (run_id, of_run, range_no, state, chunks, first_chunk, extent)
         SELECT 1, 1, i, CASE WHEN i = 50001 THEN 'failed' WHEN i % 2 = 0 THEN 'done' ELSE 'pending' END, 1, i, '{{}}'
         FROM generate_series(1, 99999) i",
        site.namespace
    ));
    let server = site.serve();

    let mut page = Browser::open(&format!("{}/#token=sesame", server.url()));
    page.go("run=1");
    page.sees("#legend", "50,000 done");
    let measured = page.evaluate(
        "const map = document.getElementById('map');
        const draw = () => {
          const began = performance.now();
          dispatchEvent(new Event('resize'));
          map.getContext('2d').getImageData(0, 0, 1, 1);
          return performance.now() - began;
        };
        const pixels = new Uint32Array(map.getContext('2d').getImageData(0, 0, map.width, map.height).data.buffer);
        const colours = [...Map.groupBy(pixels.filter(Boolean), (pixel) => pixel).values()];
        ({
          millis: Math.min(draw(), draw(), draw()),
          elements: document.querySelectorAll('*').length,
          colours: colours.length,
          rarest: Math.min(...colours.map((pixels) => pixels.length)),
        })",
    );
    assert!(measured["millis"].as_f64().unwrap() < 1_000.0, "{measured}");
    assert!(measured["elements"].as_i64().unwrap() < 500, "{measured}");
    assert_eq!((&measured["colours"], &measured["rarest"]), (&json!(3), &json!(16)));
    assert_eq!(page.complaints, [] as [Value; 0]);
}
