//! Timers: set, moved and cancelled by name, each run once and never early.

use crate::harness::{Engine, Site, block_on, wait_until};
use crate::rig::on_each_engine;
use serde_json::json;
use stride_model::run::State;
use stride_producer::control::{Request, Timer};

const JOB: &str =
    "[jobs.expire]\nsql = 'INSERT INTO rung VALUES (:id, :tag)'\nparams = { tag = 'old' }\noverlap = 'skip'";

fn site(engine: Engine) -> Site {
    let site = Site::shared_store(engine);
    site.db.run("CREATE TABLE rung (id INT CHECK (id <> 13), tag VARCHAR(9))");
    site.jobs(JOB);
    site
}

#[test]
fn a_timer_is_repeated_moved_and_cancelled_by_its_name_and_survives_an_edit() {
    for engine in Engine::all() {
        let site = site(engine);
        let set = |flags: &str| site.json(&format!("run expire {flags}"));
        let first = set("--at 2099-01-01 --name a --param id=1");
        assert_eq!(
            (&first["state"], &first["started_by"], &first["timer"]),
            (&json!("queued"), &json!("timer"), &json!("a"))
        );
        assert_eq!(set("--at 2099-01-01 --name a --param id=1"), first);
        set("--at 2098-01-01 --name A --param id=2");
        set("--at +1h --name b --param id=3 --param tag=old");
        let names = || site.list("timers expire").into_iter().map(|timer| timer["timer"].clone()).collect::<Vec<_>>();
        assert_eq!(names(), ["b", "A", "a"]);
        assert_eq!(site.json("cancel expire --name A")["state"], "cancelled");
        site.stride("cancel expire --name A").ok();
        site.stride("cancel expire --name c").exits(2).says("no timer");
        site.stride("retry 2").exits(2).says("set it again");
        assert_eq!((site.json("jobs")[0]["timers"].clone(), site.runs("expire").len()), (json!(2), 0));

        assert_eq!(set("--at +2s --name a --param id=4")["id"], 1);
        assert_eq!(set("--at +1s --name b --param id=3 --param tag=old")["id"], 3);
        site.jobs(&JOB.replace("'old'", "'new'"));
        let _server = site.serve();
        let time = |text: &serde_json::Value| chrono::DateTime::parse_from_rfc3339(text.as_str().unwrap()).unwrap();
        for run in [1, 3].map(|id| site.ended(id)) {
            assert!(run["state"] == "succeeded" && time(&run["started_at"]) >= time(&run["scheduled_at"]), "{run}");
        }
        site.stride("run expire --at +1s --name a --param id=5").ok().says("has started");
        site.stride("cancel expire --name a").exits(2).says("has started");
        assert_eq!(set("--name A --param id=6")["id"], 4);
        site.ended(4);
        assert_eq!((names().len(), site.list("timers expire --past").len(), site.runs("expire").len()), (0, 4, 0));
        let rung = site.db.run("SELECT id, tag FROM rung ORDER BY id").concat();
        assert_eq!(rung, ["3", "old", "4", "new", "6", "new"]);
    }
}

#[test]
fn a_timer_that_fails_holds_no_other_and_a_paused_job_holds_all() {
    let site = site(Engine::Postgres);
    site.jobs(&format!("{JOB}\non_failure = 'pause'"));
    let _server = site.serve();
    site.stride("pause expire").ok();
    (12..15).for_each(|id| drop(site.json(&format!("run expire --name {id} --param id={id}"))));
    site.waits_on(3, "which is paused");
    site.jobs("[jobs.other]\nsql = 'SELECT 1'");
    site.stride("apply --prune").exits(2).says("3 timers");
    site.jobs(&format!("{JOB}\non_failure = 'pause'"));
    site.stride("resume expire").ok();
    assert_eq!([1, 2, 3].map(|id| site.ended(id)["state"].clone()), ["succeeded", "failed", "succeeded"]);
    assert_eq!((site.runs("expire").len(), site.json("jobs")[0]["state"].clone()), (1, json!("active")));
    site.db.run("ALTER TABLE rung DROP CONSTRAINT rung_id_check");
    site.stride("retry 2").ok();
    assert_eq!(site.db.run("SELECT id FROM rung ORDER BY id").concat(), ["12", "13", "14"]);
}

#[test]
fn a_timer_does_listed_keys_and_is_refused_where_it_would_repeat_a_date() {
    let site = Site::embedded(Engine::Sqlite);
    site.counting(5, "[jobs.daily]\ncron = '0 2 * * *'\nsql = 'SELECT :run.date'");
    site.stride("run daily --at +1h").exits(2).says("takes no timer");
    site.stride("run count --at +1h --new").exits(2).says("--new");
    site.stride("run count --at soon").exits(2).says("+30m");
    site.stride("run count --at +1h --name k --key 2").ok();
    site.stride("run count --name k --key 3").ok();
    let _server = site.serve();
    wait_until("it has run", || site.db.tally("t") == [(0, 4), (1, 1)]);
    assert_eq!(site.db.number("SELECT id FROM t WHERE n = 1"), 3);
}

#[test]
#[ignore = "long"]
fn no_more_than_500_timers_of_a_job_run_at_once_and_each_end_lets_another_start() {
    on_each_engine("[jobs.j]\nsql = 'SELECT 1'", |rig| {
        let (store, now) = (&rig.node.store, Timer { at: None, name: None });
        let ids: Vec<_> =
            (0..502).map(|_| block_on(rig.control().set_timer("j", &Request::default(), &now)).0).collect();
        let start = || block_on(store.start_timers(None, &mut Vec::new())).len();
        assert_eq!([(); 5].map(|()| start()), [200, 200, 100, 0, 0]);
        assert_eq!(block_on(store.until_due(&[])), [None, None]);
        assert_eq!(block_on(rig.control().cancel(ids[0], false)).state, State::Cancelled);
        assert_eq!([start(), start()], [1, 0]);
        assert_eq!(block_on(store.job("j")).timer_count, 1);
    });
}
