//! Whose definition of a job the store holds, and what `check` says of a file.

use crate::harness::{Engine, INC, Site, listener, wait_until};
use serde_json::Value;

fn trigger(site: &Site) -> Value {
    site.list("jobs")[0]["triggers"][0]["trigger"].clone()
}

fn file(cron: &str, more: &str) -> String {
    format!("[jobs.j]\nsql = 'SELECT 1'\ncron = '{cron}'\n{more}")
}

#[test]
fn a_run_from_an_older_checkout_changes_neither_a_triggered_job_nor_a_limit() {
    let site = Site::shared_store(Engine::Postgres);
    site.db.counters("t", 10);
    site.jobs(&format!("max_chunks = 2\n[jobs.j]\ntable = 't'\ncron = '@yearly'\n{INC}"));
    site.stride("apply").ok();
    site.jobs(&format!("[jobs.j]\ntable = 't'\n{}", INC.replace("+ 1", "+ 7")));
    site.stride("run j").exits(2).says("- cron = \"@yearly\"").says("stride apply");
    site.stride("run j --yes").ok().says("keeps its stored `max_chunks` = 2");
    assert_eq!((trigger(&site), site.db.tally("t")), ("@yearly".into(), vec![(7, 10)]));
    site.stride("check").ok().says("differs from the file").says("n + 7").says("`max_chunks` is 2 in the store");
}

#[test]
fn a_producer_with_an_older_file_and_a_comment_reverts_no_apply() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs(&file("@yearly", ""));
    drop(site.serve());
    site.jobs(&file("@monthly", ""));
    site.stride("apply").ok();
    site.jobs(&file("@yearly", "# a comment\n[jobs.k]\nsql = 'SELECT 2'"));
    let _serve = site.serve();
    assert_eq!((trigger(&site), site.list("jobs").len()), ("@monthly".into(), 2));
}

#[test]
fn a_rollback_reverts_once_every_live_producer_has_the_older_file() {
    let site = Site::shared_store(Engine::Postgres);
    let producer = |cron, limit| {
        site.jobs(&format!("max_chunks = {limit}\n{}", file(cron, "")));
        site.producer()
    };
    let _old = producer("@yearly", 4);
    let mut new = producer("@monthly", 8);
    let _restarted = producer("@yearly", 4);
    assert_eq!(trigger(&site), "@monthly");
    new.signal(rustix::process::Signal::TERM);
    new.wait();
    wait_until("it has reverted", || trigger(&site) == "@yearly" && !site.stride("check").has("in the store"));
}

#[test]
fn apply_does_nothing_drastic_or_useless_in_silence() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs("[jobs.j]\nsql = 'SELECT 1'\nat = 2020-01-01");
    site.stride("apply").ok().says("will never fire");
    site.jobs("");
    site.stride("apply --prune").exits(2).says("would retire them all: j");
    assert_eq!(site.list("jobs").len(), 1);
    site.stride("apply --prune --yes").ok();
    assert_eq!(site.list("jobs").len(), 0);
}

#[test]
fn check_reports_every_mistake_at_once_and_none_that_only_follows_from_another() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 1);
    site.jobs(&format!(
        "[calendars.off]\ndates = ['31.12.2099']
         [jobs.a]\ntable = 't'\ncron = '0 0 25 * * ?'\ntimezone = 'GMT+8'\nsql = 'UPDATE t SET n = 1'
         [jobs.b]\nsqll = 'SELECT 1'\nretries = 'three'\ncalendar = 'of'
         [jobs.c]\ntable = 'absent'\nchunk_size = 0\ncalendar = 'off'\n{INC}"
    ));
    let check = site.stride("check").exits(2).says("9 problems");
    for cause in
        ["31.12.2099", "hour", "Etc/GMT-8", "no {chunk}", "`sql`", "whole number", "[calendars.of]", "absent", "is 0"]
    {
        assert!(check.has(cause), "{cause}: {check:?}");
    }
}

#[test]
fn a_calendar_that_cannot_work_or_is_running_out_is_reported() {
    let (site, (url, posted)) = (Site::embedded(Engine::Sqlite), listener());
    let calendar = |keys: &str, cron| {
        site.jobs(&format!(
            "[calendars.c]\n{keys}\n{}",
            file(cron, &format!("calendar = 'c'\nnotify = {{ url = '{url}' }}"))
        ));
    };
    calendar("include = [2099-01-03]", "0 0 2 ? * MON-FRI");
    site.stride("check").exits(2).says("includes 2099-01-03");
    calendar("include = [2099-01-03]", "0 0 2 ? * MON");
    site.stride("check").ok();
    calendar("dates = [2020-12-25]", "@yearly");
    site.stride("check").ok().says("run out on 2020-12-25");
    let _serve = site.serve();
    wait_until("it is notified", || posted().iter().any(|body| body["state"] == "calendar" && body["job"] == "j"));
}
