//! Which range goes to which consumer. A pure function of the board.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use stride_model::job::Strategy;
use stride_model::member::{self, Carrier, Member};
use stride_model::range::Range;
use stride_model::run::{Run, RunId, Stage};
use stride_store::{Assignment, Board};

/// How many ranges of a run are published while its pool has no consumer.
const UNADDRESSED: usize = 4;

/// Java's `String.hashCode`, which ElasticJob's strategies use.
fn java_hash(name: &str) -> i64 {
    name.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into())).into()
}

/// The place, among `consumers`, of the one that a strategy gives `item` of `items`.
fn owner(strategy: Strategy, job: &str, item: usize, items: usize, consumers: usize) -> usize {
    let each = items / consumers;
    let place = if item < each * consumers { item / each } else { item % consumers };
    match (strategy, java_hash(job)) {
        (Strategy::Odevity, hash) if hash % 2 == 0 => consumers - 1 - place,
        (Strategy::Rotate, hash) => (place + hash.unsigned_abs() as usize) % consumers,
        _ => place,
    }
}

/// A range that is out.
struct Flight<'a> {
    run: &'a Run,
    chunks: i64,
    slots: i64,
    alone: bool,
}

/// The board, and what has been dealt so far.
struct Dealing<'a> {
    board: &'a Board,
    carrier: Carrier,
    passed_over: &'a HashSet<String>,
    flights: HashMap<Option<&'a str>, Vec<Flight<'a>>>,
    /// Consumers that are being emptied for a range that must run alone.
    reserved: HashSet<&'a str>,
}

impl<'a> Dealing<'a> {
    fn on(&self, node: Option<&'a str>) -> &[Flight<'a>] {
        self.flights.get(&node).map_or(&[], Vec::as_slice)
    }

    /// How many more chunks of the run may be under way at once.
    fn free_slots(&self, run: &Run) -> i64 {
        let used = |shares: &dyn Fn(&Run) -> bool| {
            self.flights.values().flatten().filter(|f| shares(f.run)).map(|f| f.slots).sum::<i64>()
        };
        let sources = self.board.source_limits.iter().filter(|(source, _)| run.spec.uses(source));
        let by_source = sources.map(|(source, limit)| limit - used(&|other| other.spec.uses(source)));
        let by_job = run.spec.limits.max_chunks.map(|limit| i64::from(limit) - used(&|other| other.name == run.name));
        by_source.chain(by_job).min().unwrap_or(i64::MAX)
    }

    /// A run may keep a consumer's threads busy and have one range in hand, less what runs of higher priority take.
    /// Runs of one priority do not count each other, since the consumer shares its threads between them.
    fn has_room(&self, consumer: &'a Member, run: &Run) -> bool {
        let flights = self.on(Some(&consumer.node));
        let outranks = |other: &Run| {
            other.spec.placement.priority > run.spec.placement.priority
                && other.spec.limits.max_rows_per_second.is_none()
        };
        let ahead = || flights.iter().filter(|f| f.run.id == run.id || outranks(f.run)).map(|f| f.chunks.min(f.slots));
        let busy = ahead().sum::<i64>() - ahead().max().unwrap_or(0);
        let taken = self.reserved.contains(&*consumer.node) || flights.iter().any(|flight| flight.alone);
        !taken && busy < consumer.threads && (flights.len() as i64) < 2 * consumer.threads + 2
    }

    /// The consumer for a range, if one can take it now; or nobody in particular, if the pool has none.
    fn choose(&mut self, run: &Run, range: &Range, able: &[&'a Member]) -> Option<Option<&'a Member>> {
        let spread =
            run.spec.placement.strategy == Strategy::LeastLoaded || range.ticket.range < 0 || run.stage == Stage::Calls;
        if able.is_empty() {
            // Only Kafka keeps a message for a consumer that is yet to come.
            let nobody = self.carrier == Carrier::Kafka && member::serving(&self.board.consumers, run).is_empty();
            let few = self.on(None).iter().filter(|flight| flight.run.id == run.id).count() < UNADDRESSED;
            return (nobody && few && spread && !range.runs_alone()).then_some(None);
        }
        let load = |consumer: &&'a Member| {
            let flights = self.on(Some(&consumer.node));
            // Ties go round with the run's number, so that small runs do not all land on the first consumer.
            let turn = able.iter().position(|other| other.node == consumer.node).unwrap_or(0) + run.id.0 as usize;
            (
                flights.iter().map(|flight| flight.chunks).sum::<i64>() * 1_000 / consumer.threads.max(1),
                turn % able.len(),
            )
        };
        let candidates = match spread {
            true => able,
            false if !run.is_planned => return None,
            false => {
                let (item, items) = (range.ticket.range as usize, run.ranges as usize);
                &able[owner(run.spec.placement.strategy, &run.name, item, items, able.len())..][..1]
            }
        };
        if range.runs_alone() {
            let free = |consumer: &&'a Member| {
                !self.reserved.contains(&*consumer.node) && !self.on(Some(&consumer.node)).iter().any(|f| f.alone)
            };
            let consumer = candidates.iter().copied().filter(free).min_by_key(load)?;
            self.reserved.insert(&consumer.node);
            return self.on(Some(&consumer.node)).is_empty().then_some(Some(consumer));
        }
        candidates.iter().copied().filter(|consumer| self.has_room(consumer, run)).min_by_key(load).map(Some)
    }

    fn able(&self, run: &Run) -> Vec<&'a Member> {
        let mut able = member::serving(&self.board.consumers, run);
        able.retain(|consumer| consumer.obstacle(run, self.carrier).is_none());
        let is_heard = |consumer: &&Member| !self.passed_over.contains(&consumer.node);
        if able.iter().any(is_heard) {
            able.retain(is_heard);
        }
        able
    }
}

/// Runs take turns: the highest priority first, and then the one with the fewest ranges out. Of equals, the one that
/// has done least goes first, or else an older run would take a source's every slot again each time it frees them.
pub fn place(board: &Board, carrier: Carrier, passed_over: &HashSet<String>) -> Vec<Assignment> {
    let runs: HashMap<RunId, &Run> = board.runs.iter().map(|run| (run.id, run)).collect();
    let mut dealing = Dealing { board, carrier, passed_over, flights: HashMap::new(), reserved: HashSet::new() };
    let mut out: HashMap<RunId, usize> = HashMap::new();
    for (range, run) in board.out.iter().filter_map(|range| Some((range, *runs.get(&range.ticket.run)?))) {
        let flight = Flight { run, chunks: range.chunks, slots: range.slots, alone: range.runs_alone() };
        dealing.flights.entry(range.node.as_deref()).or_default().push(flight);
        *out.entry(run.id).or_default() += 1;
    }
    let mut waiting: HashMap<RunId, (&Run, Vec<&Member>, VecDeque<&Range>)> = HashMap::new();
    for (range, run) in board.pending.iter().filter_map(|range| Some((range, *runs.get(&range.ticket.run)?))) {
        waiting.entry(run.id).or_insert_with(|| (run, dealing.able(run), VecDeque::new())).2.push_back(range);
    }
    let mut assignments = Vec::new();
    let turn = |run: &Run, out: usize, ranges: &VecDeque<&Range>| {
        (Reverse(run.spec.placement.priority), out, ranges.front().map(|range| range.first_chunk), run.id)
    };
    let mut turns: BTreeSet<_> =
        waiting.values().map(|(run, _, ranges)| turn(run, out.get(&run.id).copied().unwrap_or(0), ranges)).collect();
    while let Some((_, out, _, id)) = turns.pop_first()
        && let Some((run, able, ranges)) = waiting.get_mut(&id)
    {
        let (run, free) = (*run, dealing.free_slots(run));
        let mut next = None;
        while let Some(range) = ranges.pop_front().filter(|_| free > 0) {
            next = dealing.choose(run, range, able).map(|consumer| (range, consumer));
            // Where any consumer would do, no later range can fare better.
            if next.is_some() || (run.spec.placement.strategy == Strategy::LeastLoaded && !range.runs_alone()) {
                break;
            }
        }
        let Some((range, consumer)) = next else { continue };
        let slots = range.chunks.min(free).min(consumer.map_or(i64::MAX, |consumer| consumer.threads));
        let node = consumer.map(|consumer| consumer.node.as_str());
        dealing.flights.entry(node).or_default().push(Flight {
            run,
            chunks: range.chunks,
            slots,
            alone: range.runs_alone(),
        });
        turns.insert(turn(run, out + 1, ranges));
        assignments.push(Assignment {
            ticket: range.ticket,
            node: node.map(Into::into),
            slots,
            revision: run.revision,
            is_pushed: run.spec.work.is_pushed() && range.ticket.range >= 0,
        });
    }
    assignments
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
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
            state: RangeState::Pending,
            failures: 0,
            crashes: 0,
            node: None,
            due: 0,
            chunks,
            first_chunk: 0,
            slots: 0,
            rows: 0,
            error: None,
            digest: None,
        }));
        board.runs.push(run);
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

    fn by_consumer(board: &Board) -> Vec<Vec<i64>> {
        let placed = place(board, Carrier::Kafka, &HashSet::new());
        let of = |consumer: &Member| {
            placed.iter().filter(|a| a.node.as_ref() == Some(&consumer.node)).map(|a| a.ticket.range).collect()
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
        for (keys, placed) in [("{}", true), (r#"{"priority": 1}"#, false)] {
            let mut board = board(1);
            add_run(&mut board, "big", keys, 80, 10);
            add_run(&mut board, "small", "{}", 1, 1);
            assert_eq!(place(&board, Carrier::Kafka, &HashSet::new()).iter().any(|a| a.ticket.run == RunId(2)), placed);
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
        assert_eq!(place(&board, Carrier::Kafka, &HashSet::new()).len(), UNADDRESSED);
    }

    #[test]
    fn a_consumer_that_claims_nothing_is_passed_over() {
        let mut board = board(2);
        add_run(&mut board, "a", "{}", 80, 10);
        assert!(place(&board, Carrier::Kafka, &["0".into()].into()).iter().all(|a| a.node.as_deref() == Some("1")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn no_limit_on_chunks_is_exceeded(consumers in 0usize..5, job in 1i64..40, source in 1i64..40, chunks in 1i64..15) {
            let mut board = board(consumers);
            board.source_limits.insert("db".into(), source);
            add_run(&mut board, "a", &format!(r#"{{"source": "db", "max_chunks": {job}}}"#), 50, chunks);
            add_run(&mut board, "b", r#"{"source": "db"}"#, 50, chunks);
            let placed = place(&board, Carrier::Kafka, &HashSet::new());
            let slots = |run: Option<i64>| placed.iter().filter(|a| run.is_none_or(|run| a.ticket.run.0 == run)).map(|a| a.slots).sum::<i64>();
            prop_assert!((1..=job).contains(&slots(Some(1))) && slots(None) <= source);
        }
    }
}
