use super::*;
use proptest::prelude::*;
use stride_model::member::Failing;
use stride_model::range::{RangeState, Ticket};
use stride_model::run::Origin;
use stride_model::spec::Spec;

fn add_run(board: &mut Board, name: &str, keys: &str, ranges: i64, chunks: i64) {
    let mut job: serde_json::Value = serde_json::from_str(keys).unwrap();
    job["handler"] = "h".into();
    let run = Run::draft(name, Spec::stored(&job.to_string()).unwrap().into(), Origin::Manual, 0);
    let run = Run { id: RunId(board.runs.len() as i64 + 1), is_planned: true, ranges, ..run };
    board.pending.extend((0..ranges).map(|range| Range {
        ticket: Ticket { run: run.id, range, attempt: 0 },
        part: 0,
        source: None,
        state: RangeState::Pending,
        failures: 0,
        crashes: 0,
        node: None,
        due: 0,
        chunks,
        first_chunk: 0,
        slots: 0,
        rows: 0,
        chunks_done: 0,
        idle_tries: 0,
        began_at: None,
        error: None,
        digest: None,
        is_polled: false,
    }));
    board.runs.push(run.into());
}

fn board(consumers: usize) -> Board {
    let consumer = |n: usize| Member {
        node: n.to_string(),
        pool: "default".into(),
        threads: 10,
        is_listening: true,
        handlers: ["h".into()].into(),
        ..Member::default()
    };
    Board { consumers: (0..consumers).map(consumer).collect(), ..Board::default() }
}

fn placed(board: &Board) -> Vec<Assignment> {
    place(board, Carrier::Kafka, &Lately::default()).assignments
}

/// Sends out what can be placed.
fn send(board: &mut Board) {
    for Assignment { ticket, node, slots, .. } in placed(board) {
        let range = board.pending.remove(board.pending.iter().position(|range| range.ticket == ticket).unwrap());
        board.out.push(Range { node, slots, state: RangeState::Running, ..range });
    }
}

fn by_consumer(board: &Board) -> Vec<Vec<i64>> {
    let dealt = placed(board);
    let of = |consumer: &Member| {
        dealt.iter().filter(|a| a.node.as_ref() == Some(&consumer.node)).map(|a| a.ticket.range).collect()
    };
    board.consumers.iter().map(of).collect()
}

fn shards(job: &str, strategy: &str, count: i64) -> Vec<Vec<i64>> {
    let mut board = board(3);
    add_run(&mut board, job, &format!(r#"{{"strategy": "{strategy}"}}"#), count, 1);
    by_consumer(&board)
}

#[test]
fn the_hash_is_javas() {
    let hashes = ["orders-backfill", "billingJob", "订单", "polygenelubricants"].map(java_hash);
    assert_eq!(hashes, [1484505298, 834251586, 1129459, -2147483648]);
}

#[test]
fn average_deals_equal_blocks_and_then_the_rest() {
    assert_eq!(shards("a", "average", 9), [[0, 1, 2], [3, 4, 5], [6, 7, 8]]);
    assert_eq!(shards("a", "average", 8), [vec![0, 1, 6], vec![2, 3, 7], vec![4, 5]]);
    assert_eq!(shards("a", "average", 10), [vec![0, 1, 2, 9], vec![3, 4, 5], vec![6, 7, 8]]);
    assert_eq!(shards("a", "average", 2), [vec![0], vec![1], vec![]]);
}

#[test]
fn odevity_and_rotate_reorder_the_consumers_by_the_jobs_name() {
    assert_eq!(shards("订单", "odevity", 3), [[0], [1], [2]]);
    assert_eq!(shards("billingJob", "odevity", 3), [[2], [1], [0]]);
    assert_eq!(shards("orders-backfill", "rotate", 3), [[2], [0], [1]]);
    assert_eq!(shards("polygenelubricants", "rotate", 3), [[1], [2], [0]]);
}

#[test]
fn a_consumer_gets_one_range_to_work_on_and_one_in_hand() {
    let mut board = board(3);
    add_run(&mut board, "big", "{}", 80, 10);
    assert!(by_consumer(&board).iter().all(|ranges| ranges.len() == 2));
}

#[test]
fn a_small_run_is_not_kept_behind_a_big_one_unless_that_has_priority() {
    for (keys, is_placed) in [("{}", true), (r#"{"priority": 1}"#, false)] {
        let mut board = board(1);
        add_run(&mut board, "big", keys, 80, 10);
        add_run(&mut board, "small", "{}", 1, 1);
        assert_eq!(placed(&board).iter().any(|a| a.ticket.run == RunId(2)), is_placed);
    }
}

#[test]
fn a_range_that_crashed_twice_gets_a_consumer_to_itself() {
    let mut board = board(2);
    add_run(&mut board, "a", "{}", 9, 10);
    board.pending[0].crashes = 2;
    assert!(by_consumer(&board).contains(&vec![0]));
}

#[test]
fn with_no_consumer_the_first_few_are_published_all_the_same() {
    let mut board = board(0);
    add_run(&mut board, "a", "{}", 80, 10);
    assert_eq!(placed(&board).len(), UNADDRESSED);
}

#[test]
fn a_consumer_that_claims_nothing_is_passed_over() {
    let mut board = board(2);
    add_run(&mut board, "a", "{}", 80, 10);
    assert!(
        place(&board, Carrier::Kafka, &Lately { unheard: ["0".into()].into(), ..Lately::default() })
            .assignments
            .iter()
            .all(|a| a.node.as_deref() == Some("1"))
    );
}

#[test]
fn a_range_that_came_back_goes_to_another_and_a_failing_consumer_is_only_tried() {
    let mut board = board(2);
    add_run(&mut board, "a", "{}", 9, 1);
    (board.pending[0].node, board.pending[0].error) = (Some("1".into()), Some("why".into()));
    assert!(by_consumer(&board)[0].contains(&0));
    for (may_be_tried, ranges) in [(false, 0), (true, 1)] {
        board.consumers[0].failing.insert("a".into(), Failing { may_be_tried, ..Failing::default() });
        assert_eq!(by_consumer(&board)[0].len(), ranges);
    }
    board.consumers[1].failing = board.consumers[0].failing.clone();
    assert!(by_consumer(&board)[0].len() > 1);
}

#[test]
fn a_small_job_gets_past_sleeping_jobs_a_jammed_consumer_and_a_range_that_runs_alone() {
    let mut sleeping = board(1);
    (0..11).for_each(|job| add_run(&mut sleeping, &job.to_string(), r#"{"max_rows_per_second": 1}"#, 2, 10));
    let mut alone = board(1);
    add_run(&mut alone, "lost", "{}", 1, 1);
    alone.pending[0].crashes = 2;
    let mut jammed = board(2);
    add_run(&mut jammed, "big", "{}", 1, 50);
    send(&mut jammed);
    jammed
        .consumers
        .iter_mut()
        .for_each(|consumer| consumer.is_jammed = jammed.out[0].node.as_ref() != Some(&consumer.node));
    for mut board in [sleeping, alone, jammed] {
        send(&mut board);
        add_run(&mut board, "small", r#"{"priority": 1}"#, 1, 1);
        let small = placed(&board).into_iter().find(|dealt| dealt.ticket.run.0 == board.runs.len() as i64).unwrap();
        assert!(
            board.consumers.iter().any(|consumer| small.node.as_ref() == Some(&consumer.node) && !consumer.is_jammed)
        );
    }
}

#[test]
fn a_sources_slots_are_held_neither_for_an_empty_pool_nor_by_a_run_that_sleeps() {
    let mut board = board(1);
    board.source_limits.insert("db".into(), 4);
    add_run(&mut board, "nobodys", r#"{"source": "db", "pool": "other"}"#, 4, 10);
    add_run(&mut board, "paced", r#"{"source": "db", "max_rows_per_second": 1}"#, 4, 10);
    send(&mut board);
    assert!(board.out.iter().all(|range| range.ticket.run == RunId(2)));
    add_run(&mut board, "small", r#"{"source": "db"}"#, 1, 1);
    assert_eq!(place(&board, Carrier::Kafka, &Lately::default()).must_yield, [RunId(2)].into());
    board.out.clear();
    let deal = place(&board, Carrier::Kafka, &Lately { yielded: [RunId(2)].into(), ..Lately::default() });
    assert_eq!(deal.assignments[0].ticket.run, RunId(3));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn no_limit_on_chunks_is_exceeded(consumers in 0usize..5, job in 1i64..40, source in 1i64..40, chunks in 1i64..15) {
        let mut board = board(consumers);
        board.source_limits.insert("db".into(), source);
        add_run(&mut board, "a", &format!(r#"{{"source": "db", "max_chunks": {job}}}"#), 50, chunks);
        add_run(&mut board, "b", r#"{"source": "db"}"#, 50, chunks);
        let dealt = placed(&board);
        let slots = |run: Option<i64>| dealt.iter().filter(|a| run.is_none_or(|run| a.ticket.run.0 == run)).map(|a| a.slots).sum::<i64>();
        prop_assert!((i64::from(consumers > 0)..=job).contains(&slots(Some(1))) && slots(None) <= source);
    }
}

#[test]
fn each_source_of_a_fleet_gets_its_share_under_its_own_limit() {
    let mut board = board(1);
    add_run(&mut board, "fleet", "{}", 60, 1);
    let run = std::sync::Arc::make_mut(&mut board.runs[0]);
    (run.state, run.opened) = (stride_model::run::State::Running, run.epoch);
    for (source, ranges) in ["a", "b", "c", "down"].into_iter().zip(board.pending.chunks_mut(15)) {
        let held = (source == "down").then(|| "it is down".into());
        run.sources.insert(source.into(), stride_model::fleet::SourceState { opened: 1, held, ..Default::default() });
        ranges.iter_mut().for_each(|range| range.source = Some(source.into()));
    }
    board.source_limits.insert("a".into(), 1);
    let mut dealt = [0; 4];
    placed(&board).iter().for_each(|assignment| dealt[assignment.ticket.range as usize / 15] += 1);
    assert_eq!(dealt, [1, 5, 5, 0]);
}
