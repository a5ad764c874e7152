//! The dashboard, in Chromium.

use crate::browser::Browser;
use crate::harness::{Engine, Process, Site};
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// What a service prints at a terminal.
fn link(site: &Site, server: &Process) -> String {
    format!("{}/#token={}", server.url(), site.token().unwrap())
}

#[test]
fn a_run_is_started_paused_resumed_and_retried_from_the_page() {
    let site = Site::embedded(Engine::Postgres).with("[api]\ntoken = 'sésame'");
    site.db.counters("t", 20_000);
    site.db.run("ALTER TABLE t ADD CONSTRAINT untouchable CHECK (id <> 19999 OR n = 0)");
    let job = "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + :step WHERE {chunk}'\nparams = { step = 1 }
        range_size = 200\nretries = 0";
    site.jobs(&format!("{job}\nchunk_size = 100\nmax_rows_per_second = 100"));
    let server = site.serve();
    let mut page = Browser::open(&server.url());

    page.fill("#token", "wrong");
    page.click("#sign-in button");
    page.sees("#token-refused", "refused");
    page.fill("#token", "sésame");
    page.click("#sign-in button");
    page.sees("#nodes", "leader");
    page.sees("#nodes", "consumer");

    page.click("[data-action=start]");
    page.fill("#params", "step=3");
    page.click("#start .primary");
    page.sees("#run-title", "running");
    page.sees("#legend", "done");
    page.click("[data-action=pause]");
    page.sees("#run-title", "paused");
    let rows = site.json("status 1")["rows"].as_i64().unwrap();
    assert_eq!(site.db.tally("t"), [(0, 20_000 - rows), (3, rows)]);

    site.jobs(&format!("{job}\nchunk_size = 100"));
    site.stride("apply").ok();
    page.click("[data-action=resume]");
    page.sees("#run-title", "failed");
    page.sees("#run-problems", "untouchable");
    page.click("[data-action=start]");
    page.click("#start .primary");
    page.sees("#start-refusal", "a new run would do again");
    page.click("#start [data-action=close]");

    site.db.run("ALTER TABLE t DROP CONSTRAINT untouchable");
    page.click("[data-action=retry]");
    page.sees("#run-title", "succeeded");
    page.sees("#run-figures", "20,000");
    page.sees("#legend", "100 done");
    assert_eq!(site.db.tally("t"), [(3, 20_000)]);
    assert_eq!(page.complaints, [] as [Value; 0]);
}

#[test]
fn a_held_run_says_why_and_is_cancelled_from_the_page() {
    let site = Site::embedded(Engine::Postgres);
    site.counting(10, "cron = '0 0 0 1 1 ? 2099'\npause_when = { sql = 'SELECT 7', above = 1 }");
    let server = site.serve();
    site.stride("run count --detach").ok();
    let mut page = Browser::open(&link(&site, &server));
    page.sees("#run-problems", "pause_when");
    page.click("[data-action=cancel]");
    page.click("#cancel .danger");
    page.sees("#run-title", "cancelled");
    page.click("[data-action=switch]");
    page.sees("#jobs", "Resume schedule");
    assert_eq!(site.json("jobs")[0]["state"], "paused");
    assert_eq!(site.db.tally("t"), [(0, 10)]);

    drop(server);
    page.sees("#trouble", "Not up to date");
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
    page.click("[data-action=start]");
    page.sees("#start-title", &name);
    page.click("#start .primary");
    page.sees("#run-title", "failed");
    page.sees("#run-problems", MARKUP);
    page.sees("#run-problems", "<i>key</i>");
    page.click("#jobs a");
    page.sees("#runs-title", &name);
    page.sees("#runs", "failed");
    assert_eq!(page.evaluate("document.querySelectorAll('img, i').length"), 0);
    assert_eq!(page.complaints, [] as [Value; 0]);
}

#[test]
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
