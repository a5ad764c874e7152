//! Calls to services: those that answer 202 and are polled, `success`, `retry_delay`, and a run on every consumer.

use crate::harness::{Engine, LongCalls, Process, Site, mock, wait_until};
use axum::http::StatusCode;
use rustix::process::Signal;
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Its calls end once the flag is set.
fn service(answer: &'static str) -> (LongCalls, Arc<AtomicBool>) {
    let may_end = Arc::new(AtomicBool::new(false));
    let flag = may_end.clone();
    (LongCalls::start(move |_| flag.load(Relaxed).then(|| (200, answer.into()))), may_end)
}

#[test]
fn a_polled_call_outlives_a_restart_a_crash_and_a_pause_and_starts_once() {
    for engine in Engine::servers() {
        let (site, (service, may_end)) = (Site::shared_store(engine), service("{}"));
        site.jobs(&format!("[jobs.j]\nurl = '{}'\ntimezone = 'Asia/Shanghai'", service.url));
        let (_producer, mut consumer) = (site.producer(), site.consumer());
        site.stride("run j --detach --scheduled-at 2026-01-05").ok();
        for signal in [Signal::TERM, Signal::KILL] {
            let asked = service.calls().first().map_or(0, |call| call.asked.len());
            service.is_asked(0, asked + 2);
            consumer.signal(signal);
            consumer.wait();
            consumer = site.consumer();
        }
        site.waits_on(1, "goes on at the service");
        assert_eq!(site.json("pause 1")["state"], "paused");
        may_end.store(true, Relaxed);
        site.stride("resume 1").ok();
        assert_eq!(site.ended(1)["state"], "succeeded");
        let calls = service.calls();
        assert!(calls.len() == 1 && !calls[0].is_deleted, "{calls:?}");
        assert!(calls[0].asked[1] - calls[0].asked[0] >= Duration::from_secs(1), "{calls:?}");
        assert_eq!(
            (&calls[0].context["date"], &calls[0].context["timezone"]),
            (&json!("2026-01-05"), &json!("Asia/Shanghai"))
        );
    }
}

#[test]
fn a_cancel_sends_delete_and_the_run_stays_open_until_the_call_has_ended() {
    let (site, (service, may_end)) = (Site::embedded(Engine::Sqlite), service("{}"));
    site.jobs(&format!("[jobs.j]\nurl = '{}'", service.url));
    let _server = site.serve();
    site.stride("run j --detach").ok();
    service.is_asked(0, 1);
    let mut cancel = site.spawn("stride", "cancel 1");
    assert_eq!(site.waits_on(1, "the service to end its call")["state"], "stopping");
    assert!(service.calls()[0].is_deleted);
    assert_eq!(site.json("run j --new --detach")["state"], "queued");
    may_end.store(true, Relaxed);
    cancel.wait().ok().says("cancelled");
    assert_eq!(site.ended(2)["state"], "succeeded");
}

#[test]
fn a_timeout_sends_delete_and_the_retry_starts_only_once_the_call_has_ended() {
    let site = Site::embedded(Engine::Sqlite);
    let service = LongCalls::start(|call| (call.is_deleted || call.attempt > 1).then(|| (200, "{}".into())));
    site.jobs(&format!("[jobs.j]\nurl = '{}'\ntimeout = '1s'\nretries = 1", service.url));
    site.stride("run j").ok();
    site.stride("events 1").says("timeout");
    let calls = service.calls();
    assert!(calls.len() == 2 && calls[0].is_deleted && calls[0].asked.last() < Some(&calls[1].began), "{calls:?}");
}

#[test]
fn the_rows_of_a_polled_answer_are_written() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 3);
    let answer = |id: &serde_json::Value| json!({ "rows": [{ "id": id.as_str().unwrap(), "n": 7 }] }).to_string();
    let service = LongCalls::start(move |call| Some((200, answer(&call.context["start"]))));
    site.does(&format!(
        "url = '{}'\nread = 'SELECT id FROM t WHERE {{chunk}}'\nwrite = {{}}\nchunk_size = 3",
        service.url
    ));
    assert_eq!(site.db.tally("t"), [(0, 2), (7, 1)]);
}

#[test]
fn an_answer_that_does_not_show_success_fails_the_run() {
    let site = Site::embedded(Engine::Sqlite);
    for (status, body, cause) in [
        (200, r#"{"code": 500, "msg": "no stock"}"#, "no stock"),
        (200, "<html>", "lacks /code = 200"),
        (404, "", "outcome unknown"),
        (500, "it broke", "it broke"),
    ] {
        let service = LongCalls::start(move |_| Some((status, body.into())));
        site.jobs(&format!("[jobs.j]\nurl = '{}'\nsuccess = {{ '/code' = 200 }}", service.url));
        site.stride("run j --new").exits(1).says(cause);
        assert_eq!(service.calls().len(), 1);
    }
    let url = mock(axum::Router::new().fallback(async || r#"{"code": 200.0}"#));
    site.jobs(&format!("[jobs.j]\nurl = '{url}'\nsuccess = {{ '/code' = 200 }}"));
    site.stride("run j --new").ok();
}

#[test]
fn a_location_on_another_origin_is_not_asked() {
    let (site, is_asked) = (Site::embedded(Engine::Sqlite), Arc::new(AtomicBool::new(false)));
    let flag = is_asked.clone();
    let other = mock(axum::Router::new().fallback(async move || flag.store(true, Relaxed)));
    let url = mock(axum::Router::new().fallback(async move || (StatusCode::ACCEPTED, [("Location", other)])));
    site.jobs(&format!("[jobs.j]\nurl = '{url}'\nretries = 2"));
    site.stride("run j").exits(1).says("another origin");
    assert!(!is_asked.load(Relaxed));
}

#[test]
fn retry_delay_is_the_first_wait_after_a_failure() {
    let (site, times) = (Site::embedded(Engine::Sqlite), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    let fail = async move || {
        noted.lock().unwrap().push(Instant::now());
        StatusCode::INTERNAL_SERVER_ERROR
    };
    site.jobs(&format!(
        "[jobs.j]\nurl = '{}'\nretries = 1\nretry_delay = '2s'",
        mock(axum::Router::new().fallback(fail))
    ));
    site.stride("run j").exits(1);
    let times = times.lock().unwrap();
    assert!(times.len() == 2 && times[1] - times[0] >= Duration::from_secs(2), "{times:?}");
}

#[test]
#[ignore = "long"]
fn a_job_runs_once_on_each_consumer_and_fails_for_one_that_is_gone() {
    let site = Site::shared_store(Engine::Postgres).with("[consumer]\nallow_commands = true");
    site.jobs("[jobs.j]\nshards = 'consumers'\npure = true\ncommand = ['sh', '-c', 'echo $STRIDE_CONTEXT >> calls; while [ -e hold ]; do sleep 0.1; done']");
    let (_producer, mut consumers): (_, [Process; 3]) = (site.producer(), [(); 3].map(|()| site.consumer()));
    let calls = || std::fs::read_to_string(site.path().join("calls")).unwrap();
    site.stride("run j").ok();
    let contexts: Vec<serde_json::Value> = calls().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(contexts.len(), 3);
    assert!(
        consumers
            .iter()
            .all(|consumer| contexts.iter().any(|context| consumer.is(&context["node"]) && context["shards"] == 3))
    );

    site.write("hold", "");
    site.stride("run j --detach").ok();
    wait_until("each has begun", || calls().lines().count() == 6);
    consumers[0].signal(Signal::KILL);
    consumers[0].wait();
    std::fs::remove_file(site.path().join("hold")).unwrap();
    assert!(site.ended(2)["error"].as_str().unwrap().contains("is gone"));
    assert_eq!(calls().lines().count(), 6);
}
