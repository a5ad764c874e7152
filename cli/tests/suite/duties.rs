//! Each duty's pass, called directly, on every engine.

use crate::harness::{Engine, RUNTIME, block_on, mock};
use crate::rig::{JOB, on_each_engine};
use std::sync::{Arc, Mutex};
use stride_base::Kind;
use stride_model::lifecycle::Command;
use stride_model::part::Part;
use stride_model::range::{AFTER, BEFORE, Ending, RangeState};
use stride_model::run::{RunId, Stage, State};
use stride_producer::control::Request;
use stride_producer::duties::{Step, fire, notify, prune, reap, throttle};
use stride_store::Actor;

fn ticks(count: usize) -> String {
    (0..count).map(|job| format!("[jobs.tick{job}]\nevery = '1d'\nsql = 'UPDATE t SET n = 1'\n")).collect()
}

#[test]
fn one_pass_of_each_duty_serves_a_set_of_runs() {
    on_each_engine(&ticks(30), |rig| {
        block_on(fire::pass(&rig.lead, &mut Vec::new()));
        assert!(block_on(fire::pass(&rig.lead, &mut Vec::new())).as_secs() > 86_000);
        assert_eq!(rig.take(Step::Open).moved.len(), 30);
        rig.claim().iter().for_each(|granted| rig.finish(granted));
        assert_eq!([Step::Advance, Step::Settle].map(|step| rig.take(step).moved.len()), [30; 2]);
        assert_eq!(
            rig.sql("SELECT state, COUNT(*), SUM(row_count) FROM @runs GROUP BY state"),
            [["succeeded", "30", "30"]]
        );
        assert_eq!(rig.events(RunId(1)), ["running", "planned", "stopping", "succeeded"]);
    });
}

#[test]
fn fire_passes_over_a_job_that_it_cannot_compile_and_fires_the_others() {
    on_each_engine(&ticks(2), |rig| {
        rig.sql(r#"UPDATE @jobs SET definition = '{"every": "1d", "from_the_future": 1}' WHERE name = 'tick0'"#);
        let mut unusable = Vec::new();
        block_on(fire::pass(&rig.lead, &mut unusable));
        assert!(block_on(fire::pass(&rig.lead, &mut unusable)).as_secs() > 86_000);
        assert_eq!((unusable, rig.sql("SELECT job FROM @runs").concat()), (vec!["tick0".into()], vec!["tick1".into()]));
        let job = &rig.site.list("jobs")[0];
        assert!(job["state"] == "unusable" && job["error"].as_str().unwrap().contains("from_the_future"), "{job}");
    });
}

#[test]
fn open_fails_a_run_that_would_leave_its_chunk_however_it_began() {
    let moving = "[jobs.moving]\ntable = 't'\nsql = 'UPDATE t SET id = id + 100 WHERE {chunk}'\n";
    on_each_engine(&format!("{JOB}{moving}"), |rig| {
        let bad = rig.backfill("moving", &[1_000])[0].0;
        let good = rig.start("j");
        rig.take(Step::Open);
        assert!(rig.run(good).takes_work());
        rig.take(Step::Settle);
        let run = rig.run(bad);
        assert!(run.state == State::Failed && run.gates.is_empty() && run.error.unwrap().contains("changes the key"));
    });
}

#[test]
fn a_run_goes_through_before_its_rows_and_after_and_a_retry_repeats_only_what_failed() {
    let steps = "before = { sql = 'UPDATE t SET n = 0' }\nafter = { sql = 'UPDATE t SET n = 0' }";
    on_each_engine(&format!("{JOB}{steps}"), |rig| {
        let id = rig.start("j");
        for (stage, ranges) in
            [(Stage::Before, vec![BEFORE]), (Stage::Rows, vec![0, 1, 2]), (Stage::After, vec![AFTER])]
        {
            rig.take_all();
            let granted = rig.claim();
            assert_eq!(
                (rig.run(id).stage, granted.iter().map(|granted| granted.range.ticket.range).collect()),
                (stage, ranges)
            );
            match stage {
                Stage::After => rig.acknowledge(granted[0].range.ticket, Ending::Failed(Kind::Permanent.error("no"))),
                _ => granted.iter().for_each(|granted| rig.finish(granted)),
            }
        }
        rig.take_all();
        assert_eq!(rig.run(id).error.as_deref(), Some("`after` failed: no"));
        block_on(rig.control().retry(id));
        // A chunk that was done again would lose in the ledger, and fail this.
        rig.finish_all();
        assert_eq!((rig.run(id).state, rig.run(id).totals.rows), (State::Succeeded, 6));
    });
}

#[test]
fn settle_shuts_out_a_piece_that_was_claimed_before_and_counts_those_that_got_through() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        let granted = rig.claim().remove(0);
        block_on(rig.commit(&granted, 0, &[]));
        let run = block_on(rig.control().pause(id));
        assert_eq!((run.state, run.totals.rows), (State::Paused, 1));
        assert_eq!(RUNTIME.block_on(rig.commit(&granted, 1, &[])).unwrap_err().kind, Kind::Stopped);
        assert_eq!(block_on(rig.node.store.range_map(id)), [(RangeState::Pending, 3)]);
    });
}

#[test]
fn a_limit_counts_from_the_chunks_that_are_done_and_needs_its_caller_no_more() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        block_on(rig.commit(&rig.claim()[0], 0, &[]));
        block_on(rig.control().start("j", &Request { limit: Some(2), ..Request::default() }));
        rig.take_all();
        assert_eq!((rig.run(id).state, rig.run(id).chunk_limit), (State::Running, Some(3)));
        assert_eq!(rig.claim().len(), 2);
    });
}

#[test]
fn an_emptied_ledger_lets_nothing_commit_and_chunks_that_went_back_with_their_marker_are_redone() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        rig.claim().iter().for_each(|granted| rig.finish(granted));
        rig.sql("DELETE FROM stride_ledger WHERE range_no >= 0");
        rig.take_all();
        assert!(rig.run(id).error.unwrap().contains("0 of the 6 chunks"));

        block_on(rig.control().retry(id));
        rig.take_all();
        let granted = rig.claim();
        assert_eq!(granted.len(), 3);
        rig.sql("DELETE FROM stride_ledger");
        assert!(RUNTIME.block_on(rig.commit(&granted[0], 0, &[])).unwrap_err().message.contains("emptied"));
        block_on(rig.node.store.command(id, &Actor::named("tester"), |_, _| Ok(Command::Pause)));
        rig.take_all();
        assert!(rig.run(id).state == State::Failed && rig.run(id).error.unwrap().contains("emptied"));
    });
}

#[test]
fn a_ledger_of_a_later_version_lets_nothing_commit_and_says_why() {
    on_each_engine(JOB, |rig| {
        rig.start("j");
        rig.take_all();
        let granted = rig.claim().remove(0);
        rig.sql("UPDATE stride_gates SET epoch = epoch + 1 WHERE run_uuid = 'version'");
        assert!(RUNTIME.block_on(rig.commit(&granted, 0, &[])).unwrap_err().message.contains("later release"));
        assert_eq!(rig.sql("SELECT COUNT(*) FROM stride_ledger WHERE range_no >= 0"), [["0"]]);
    });
}

#[test]
fn a_gate_is_its_sources_own() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        let (ledger, run) = (rig.node.ledger(Some("main")).unwrap(), rig.run(id));
        assert!(block_on(ledger.entries(&run.gate(Some("main")), 0)).is_empty());
        assert_eq!(RUNTIME.block_on(ledger.entries(&run.gate(Some("sibling")), 0)).unwrap_err().kind, Kind::Missing);
    });
}

#[test]
fn dispatch_sends_each_range_once_and_reap_takes_back_only_those_whose_lease_is_over() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        assert_eq!((rig.claim().len(), rig.dispatch()), (3, 0));
        assert!(block_on(reap::pass(&rig.lead, |_| false)).taken.is_empty());
        rig.sql("UPDATE @ranges SET due = 1 WHERE range_no = 1");
        assert_eq!(block_on(reap::pass(&rig.lead, |_| true)).spared.len(), 1);
        assert_eq!(block_on(reap::pass(&rig.lead, |_| false)).taken.len(), 1);
        let again = rig.claim().remove(0).range;
        assert_eq!((again.ticket.run, again.ticket.range, again.ticket.attempt, again.crashes), (id, 1, 2, 1));
    });
}

#[test]
fn throttle_holds_a_run_from_its_opening_while_its_query_says_so() {
    on_each_engine(&format!("{JOB}pause_when = {{ sql = 'SELECT COUNT(*) FROM t', above = 5 }}"), |rig| {
        let id = rig.start("j");
        rig.take_all();
        let run = rig.run(id);
        assert!(run.held.as_ref().unwrap().contains("gives 6") && rig.dispatch() == 0);
        rig.sql("DELETE FROM t WHERE id = 1");
        assert_eq!(
            block_on(throttle::ask(&rig.node, &Part::first(&run), run.spec.limits.pause_when.as_ref().unwrap())),
            5.0
        );
    });
}

#[test]
fn notify_posts_a_run_once_and_prune_drops_it_with_its_ledger_rows() {
    let posts = Arc::new(Mutex::new(Vec::new()));
    let heard = posts.clone();
    let url = mock(axum::Router::new().fallback(move |body: String| async move { heard.lock().unwrap().push(body) }));
    on_each_engine(&format!("{JOB}notify = {{ url = '{url}', on = ['succeeded'] }}"), |rig| {
        rig.start("j");
        rig.finish_all();
        assert_eq!([(); 2].map(|()| block_on(notify::pass(&rig.node, None))), [1, 0]);

        let mut pruner = prune::Pruner::default();
        assert_eq!(block_on(pruner.pass(&rig.node)), 0);
        rig.sql("UPDATE @runs SET finished_at = 1");
        assert_eq!(block_on(pruner.pass(&rig.node)), 1);
        for table in ["@runs", "@parts", "@ranges", "@events", "stride_ledger"] {
            assert_eq!(rig.sql(&format!("SELECT COUNT(*) FROM {table}")), [["0"]], "{table}");
        }
    });
    assert_eq!(posts.lock().unwrap().iter().filter(|body| body.contains("succeeded")).count(), Engine::all().count());
}
