//! The store, called directly, on every engine.

use crate::harness::{RUNTIME, block_on};
use crate::rig::{JOB, on_each_engine};
use stride_base::Kind;
use stride_model::lifecycle::{Command, Fact};
use stride_model::range::{Ending, RangeState};
use stride_model::run::{Stage, State};
use stride_producer::cut::Cutter;
use stride_producer::duties::Step;
use stride_store::{Actor, Applier, Change, Claim, Renewal, Report};

#[test]
fn only_the_latest_attempt_can_be_claimed_renewed_and_acknowledged() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        let old = rig.claim().remove(0);
        rig.acknowledge(old.range.ticket, Ending::Returned(None));
        let new = rig.claim().remove(0);
        assert_eq!((new.range.ticket.range, new.range.ticket.attempt), (0, 2));

        let stale = Claim { ticket: old.range.ticket, run: old.run.uuid, digest: None };
        assert!(rig.report(Report { claims: &[stale], ..rig.no_news() }).granted.is_empty());
        let renew = [&old, &new].map(|held| Renewal {
            ticket: held.range.ticket,
            headway: Default::default(),
            waits_on: None,
            has_waited: false,
        });
        let renewed = rig.report(Report { renew: &renew, ..rig.no_news() }).renewed;
        assert_eq!(renewed, [new.range.ticket]);
        rig.acknowledge(old.range.ticket, Ending::Done);
        assert_eq!(block_on(rig.node.store.range_map(id)), [(RangeState::Running, 3)]);
    });
}

#[test]
fn a_fact_about_a_run_that_has_moved_on_is_dropped() {
    on_each_engine(JOB, |rig| {
        let (store, read) = (&rig.node.store, rig.run(rig.start("j")));
        block_on(store.command(read.id, &Actor::named("tester"), |_, _| Ok(Command::Pause)));
        assert_eq!(block_on(store.record(&[(&read, Fact::Entered(Stage::After))])), []);
        assert_eq!((rig.run(read.id).stage, rig.run(read.id).outcome), (Stage::Before, Some(State::Paused)));
        let signed: Vec<_> = block_on(store.events(read.id, stride_store::Page::first(100)))
            .into_iter()
            .filter_map(|event| Some((event.actor?, event.event)))
            .collect();
        assert_eq!(signed, [("tester".into(), "queued".into()), ("tester".into(), "pause".into())]);
    });
}

#[test]
fn of_two_leaders_that_cut_the_same_ranges_one_stores_them() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take(Step::Open);
        let part = block_on(rig.node.store.part(rig.run(id).into(), 0));
        let mut cuts = block_on(async { Cutter::new(&rig.node.sources, &part, None).await?.next_cuts().await });
        cuts.is_last = false;
        let (run, cuts) = (part.run.clone(), [(part, cuts)]);
        let ranges = block_on(rig.node.store.append(&run, &cuts)).ranges;
        assert_eq!(RUNTIME.block_on(rig.node.store.append(&run, &cuts)).unwrap_err().kind, Kind::Stopped);
        assert_eq!(block_on(rig.node.store.range_map(id)), [(RangeState::Pending, ranges)]);
    });
}

#[test]
fn a_leader_that_has_been_replaced_can_keep_and_send_nothing() {
    on_each_engine(JOB, |rig| {
        let store = &rig.node.store;
        let first = block_on(store.seize("first", 60_000, 0)).unwrap();
        assert_eq!(block_on(store.seize("second", 60_000, 0)), None);
        assert!(block_on(store.keep_lead(first, 0)));
        crate::harness::wait_for("the second leads", || block_on(store.seize("second", 60_000, 0)));
        assert_eq!(
            (block_on(store.keep_lead(first, 60_000)), block_on(store.leader())),
            (false, Some("second".into()))
        );
        assert_eq!(RUNTIME.block_on(store.send(Some(first), &[])).unwrap_err().kind, Kind::Stopped);
    });
}

#[test]
fn a_time_has_one_run_and_queued_runs_start_in_order() {
    let windows = "lag = '0s'\nwhere = ':run.since < :run.scheduled_at'";
    on_each_engine(&format!("{JOB}{windows}"), |rig| {
        let backfill = |times| rig.backfill("j", times);
        let (first, second) = (backfill(&[1_000, 2_000]), backfill(&[2_000, 3_000]));
        assert_eq!((second[0], second[1].1), ((first[1].0, false), true));
        let runs = || [first[0].0, first[1].0, second[1].0].map(|id| rig.run(id));
        assert_eq!(runs().map(|run| run.state), [State::Running, State::Queued, State::Queued]);
        rig.finish_all();
        assert_eq!(runs().map(|run| (run.state, run.since)), [0, 1_000, 2_000].map(|since| (State::Succeeded, since)));
    });
}

#[test]
fn an_edit_changes_an_open_runs_limits_and_nothing_else_of_it() {
    on_each_engine(JOB, |rig| {
        let id = rig.start("j");
        rig.take_all();
        assert_eq!(rig.dispatch(), 3);
        let file = format!("{}{}max_chunks = 1", rig.site.head, JOB.replace("n + 1", "n + 2"));
        let config = stride_config::Config::parse("stride.toml".as_ref(), &file).unwrap();
        let jobs: Vec<_> = config.jobs.iter().collect();
        let person = Applier::Person(&Actor::named("tester"));
        let changes = [Applier::DryRun, person, person].map(|by| block_on(rig.node.store.apply(&jobs, by))[0].change);
        assert_eq!(changes, [Change::Changed, Change::Changed, Change::Unchanged]);
        let spec = rig.run(id).spec;
        assert!(spec.limits.max_chunks == Some(1) && spec.work.statements()[0].contains("n + 1"));
        assert_eq!(rig.claim().len(), 1);
    });
}

#[test]
fn a_listing_has_the_first_thousand_skipped_keys_and_the_rest_can_be_paged() {
    on_each_engine(&format!("{JOB}max_skipped = 5000"), |rig| {
        let id = rig.start("j");
        rig.take_all();
        let keys: Vec<_> = (0..2_400).map(|key| key.to_string()).collect();
        let mut pages = keys.chunks(400).map(|keys| keys.iter().map(String::as_str).collect::<Vec<_>>());
        for granted in rig.claim() {
            (0..2).for_each(|chunk| block_on(rig.commit(&granted, chunk, &pages.next().unwrap())));
            rig.acknowledge(granted.range.ticket, Ending::Done);
        }
        rig.take_all();
        let run = rig.site.json(&format!("status {id}"));
        assert_eq!(
            (run["skipped"].as_array().unwrap().len(), &run["skipped_count"], &run["state"]),
            (1_000, &2_400.into(), &"partial".into())
        );
        let page = |flags: &str| {
            rig.site
                .list(&format!("skipped {id} {flags}"))
                .iter()
                .map(|key| key["key"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!((page(""), page("--offset 1999 --limit 2")), (keys.clone(), keys[1_999..2_001].to_vec()));
    });
}
