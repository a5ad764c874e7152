//! Which range goes to which consumer. A pure function of the board.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use stride_model::job::Strategy;
use stride_model::member::{self, Carrier, Member};
use stride_model::range::Range;
use stride_model::run::{Run, RunId, Stage};
use stride_store::{Assignment, Board};

/// How many ranges of a run are published while its pool has no consumer.
const UNADDRESSED: usize = 4;

/// What the leader remembers of its last passes.
#[derive(Default)]
pub struct Lately {
    /// Consumers that left a range unclaimed.
    pub unheard: HashSet<String>,
    /// Runs that were made to hand back their slots, and so come last.
    pub yielded: HashSet<RunId>,
    /// Which of a fleet's sources goes first among equals. It moves slowly, so that connections are used again.
    pub rotation: usize,
}

#[derive(Default)]
pub struct Deal {
    pub assignments: Vec<Assignment>,
    /// Runs that hold a source's slots from one that has the better claim to them.
    pub must_yield: BTreeSet<RunId>,
}

/// Such a run sleeps for much of the time that it holds a range.
fn is_paced(run: &Run) -> bool {
    run.spec.limits.max_rows_per_second.is_some()
}

/// Keeps those that are `preferred`, if there are any.
fn prefer(consumers: &mut Vec<&Member>, is_preferred: impl Fn(&Member) -> bool) {
    if consumers.iter().any(|consumer| is_preferred(consumer)) {
        consumers.retain(|consumer| is_preferred(consumer));
    }
}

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
    source: Option<&'a str>,
    chunks: i64,
    slots: i64,
    alone: bool,
}

impl<'a> Flight<'a> {
    fn of(run: &'a Run, range: &'a Range, slots: i64) -> Self {
        Self { run, source: range.source.as_deref(), chunks: range.chunks, slots, alone: range.runs_alone() }
    }

    fn uses(&self, limited: &str) -> bool {
        self.run.spec.uses_from(self.source, limited)
    }
}

/// A run's pending ranges on one source of its fleet, or else all of them.
struct Queue<'a> {
    source: Option<&'a str>,
    out: usize,
    ranges: VecDeque<&'a Range>,
}

/// The board, and what has been dealt so far.
struct Dealing<'a> {
    board: &'a Board,
    carrier: Carrier,
    lately: &'a Lately,
    flights: HashMap<Option<&'a str>, Vec<Flight<'a>>>,
    /// Consumers that are being emptied for a range that must run alone.
    reserved: HashSet<&'a str>,
}

impl<'a> Dealing<'a> {
    fn on(&self, node: Option<&'a str>) -> &[Flight<'a>] {
        self.flights.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The limited sources that the run's ranges on `source` use, each with its free slots.
    fn limits(&self, run: &Run, source: Option<&str>) -> Vec<(&'a str, i64)> {
        let used = |limited| self.flights.values().flatten().filter(|f| f.uses(limited)).map(|f| f.slots).sum::<i64>();
        let limits = self.board.source_limits.iter().filter(|(limited, _)| run.spec.uses_from(source, limited));
        limits.map(|(limited, limit)| (limited.as_str(), limit - used(limited))).collect()
    }

    /// How many more chunks of the run may be under way at once on the source.
    fn free_slots(&self, run: &Run, source: Option<&str>) -> i64 {
        let used = || self.flights.values().flatten().filter(|f| f.run.name == run.name).map(|f| f.slots).sum::<i64>();
        let by_job = run.spec.limits.max_chunks.map(|limit| i64::from(limit) - used());
        self.limits(run, source).into_iter().map(|(_, free)| free).chain(by_job).min().unwrap_or(i64::MAX)
    }

    /// A run may keep a consumer's threads busy and have one range in hand, less what runs of higher priority take.
    /// Where ranges are brief, it has two in hand for each thread.
    /// Runs of one priority do not count each other, since the consumer shares its threads between them.
    fn has_room(&self, consumer: &'a Member, run: &Run) -> bool {
        let flights = self.on(Some(&consumer.node));
        let priority = run.spec.placement.priority;
        let outranks = |other: &Run| other.spec.placement.priority > priority && !is_paced(other);
        let ahead = || flights.iter().filter(|f| f.run.id == run.id || outranks(f.run)).map(|f| f.chunks.min(f.slots));
        let busy = ahead().sum::<i64>() - ahead().max().unwrap_or(0);
        let not_below = || flights.iter().filter(|flight| flight.run.spec.placement.priority >= priority);
        let taken = self.reserved.contains(&*consumer.node) || not_below().any(|flight| flight.alone);
        let held = not_below().filter(|flight| flight.run.id == run.id || !is_paced(flight.run)).count();
        let spare = (consumer.appetite.min(2 * consumer.threads) - 1).max(0);
        !taken && busy < consumer.threads + spare && (held as i64) < 2 * consumer.threads + 2 + consumer.appetite
    }

    /// Those of `able` that a range may go to. One that is failing at the job is only tried, with one fresh range.
    fn fit_for(&self, run: &Run, range: &Range, able: &[&'a Member]) -> Vec<&'a Member> {
        let mut fit = able.to_vec();
        if able.iter().any(|consumer| !consumer.failing.contains_key(&run.name)) {
            let is_untried =
                |consumer: &'a Member| self.on(Some(&consumer.node)).iter().all(|flight| flight.run.name != run.name);
            fit.retain(|consumer| {
                let failing = consumer.failing.get(&run.name);
                failing.is_none_or(|failing| failing.may_be_tried && range.error.is_none() && is_untried(consumer))
            });
        }
        prefer(&mut fit, |consumer| range.error.is_none() || range.node.as_ref() != Some(&consumer.node));
        prefer(&mut fit, |consumer| !consumer.is_jammed);
        fit
    }

    /// The runs that keep this one from a source though they sleep, or are of lower priority.
    fn in_way_of(&self, run: &Run, source: Option<&str>) -> Vec<RunId> {
        let (limits, priority) = (self.limits(run, source), run.spec.placement.priority);
        let fills = |flight: &&Flight| limits.iter().any(|(limited, free)| *free <= 0 && flight.uses(limited));
        let gives_way =
            |other: &&Run| other.name != run.name && (is_paced(other) || other.spec.placement.priority < priority);
        let holders = self.flights.values().flatten().filter(fills).map(|flight| flight.run);
        holders.filter(gives_way).map(|other| other.id).collect()
    }

    /// The consumer for a range, if one can take it now; or nobody in particular, if the pool has none.
    fn choose(&mut self, run: &Run, range: &Range, able: &[&'a Member]) -> Option<Option<&'a Member>> {
        if let Some(node) = run.consumer_of(range.ticket.range) {
            let own = self.board.consumers.iter().find(|consumer| consumer.node == *node)?;
            return (own.obstacle(run, self.carrier).is_none() && self.has_room(own, run)).then_some(Some(own));
        }
        let spread =
            run.spec.placement.strategy == Strategy::LeastLoaded || range.ticket.range < 0 || run.stage == Stage::Calls;
        if able.is_empty() {
            // Only Kafka keeps a message for a consumer that is yet to come.
            let nobody = self.carrier == Carrier::Kafka && member::serving(&self.board.consumers, run).is_empty();
            let few = self.on(None).iter().filter(|flight| flight.run.id == run.id).count() < UNADDRESSED;
            // It would hold a slot that other jobs need.
            let is_limited = self.board.source_limits.keys().any(|source| run.spec.uses(source));
            return (nobody && few && !is_limited && spread && !range.runs_alone()).then_some(None);
        }
        let load = |consumer: &&'a Member| {
            let flights = self.on(Some(&consumer.node));
            // Ties go round with the run's number, so that small runs do not all land on the first consumer.
            let turn = able.iter().position(|other| other.node == consumer.node).unwrap_or(0) + run.id.0 as usize;
            let weight = |flight: &Flight| {
                flight.chunks * if is_paced(flight.run) && flight.run.id != run.id { 10 } else { 1_000 }
            };
            (flights.iter().map(weight).sum::<i64>() / consumer.threads.max(1), turn % able.len())
        };
        let mut candidates = self.fit_for(run, range, able);
        if !spread {
            let (item, items) = (range.ticket.range as usize, run.is_planned.then_some(run.ranges as usize)?);
            let owner = able[owner(run.spec.placement.strategy, &run.name, item, items, able.len())];
            if (range.error.is_none() && !owner.failing.contains_key(&run.name))
                || candidates.iter().any(|fit| fit.node == owner.node)
            {
                candidates = vec![owner];
            }
        }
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

    /// Takes the queue's next range that a consumer has room for, and gives it as many of the `free` slots as it can use.
    fn deal(&mut self, run: &'a Run, queue: &mut Queue<'a>, able: &[&'a Member], free: i64) -> Option<Assignment> {
        let (range, consumer) = loop {
            let range = queue.ranges.pop_front().filter(|_| free > 0)?;
            if let Some(consumer) = self.choose(run, range, able) {
                break (range, consumer);
            }
            // Where any consumer would do, no later range can fare better.
            let is_free = run.spec.placement.strategy == Strategy::LeastLoaded && run.consumers.is_empty();
            if is_free && !range.runs_alone() && range.error.is_none() {
                return None;
            }
        };
        let slots = range.chunks.min(free).min(consumer.map_or(i64::MAX, |consumer| consumer.threads));
        let node = consumer.map(|consumer| consumer.node.as_str());
        self.flights.entry(node).or_default().push(Flight::of(run, range, slots));
        queue.out += 1;
        let is_pushed = run.spec.work.is_pushed() && range.ticket.range >= 0;
        Some(Assignment { ticket: range.ticket, node: node.map(Into::into), slots, revision: run.revision, is_pushed })
    }

    /// In the order in which they go among equals.
    fn queues(&self, run: &Run, pending: Vec<&'a Range>) -> Vec<Queue<'a>> {
        let mut by_source = BTreeMap::<_, VecDeque<_>>::new();
        for range in
            pending.into_iter().filter(|range| range.source.is_none() || run.takes_work_on(range.source.as_deref()))
        {
            by_source.entry(range.source.as_deref()).or_default().push_back(range);
        }
        let out = |source| self.flights.values().flatten().filter(|f| f.run.id == run.id && f.source == source).count();
        let mut queues: Vec<_> =
            by_source.into_iter().map(|(source, ranges)| Queue { source, out: out(source), ranges }).collect();
        let first = self.lately.rotation % queues.len().max(1);
        queues.rotate_left(first);
        queues
    }

    fn able(&self, run: &Run) -> Vec<&'a Member> {
        let mut able = member::serving(&self.board.consumers, run);
        able.retain(|consumer| consumer.obstacle(run, self.carrier).is_none());
        prefer(&mut able, |consumer| !self.lately.unheard.contains(&consumer.node));
        able
    }
}

/// Runs take turns: the highest priority first, and then the one with the fewest ranges out. Of equals, the one that
/// has done least goes first, or else an older run would take a source's every slot again each time it frees them.
pub fn place(board: &Board, carrier: Carrier, lately: &Lately) -> Deal {
    let runs: HashMap<RunId, &Run> = board.runs.iter().map(|run| (run.id, &**run)).collect();
    let mut dealing = Dealing { board, carrier, lately, flights: HashMap::new(), reserved: HashSet::new() };
    let mut out: HashMap<RunId, usize> = HashMap::new();
    for (range, run) in board.out.iter().filter_map(|range| Some((range, *runs.get(&range.ticket.run)?))) {
        dealing.flights.entry(range.node.as_deref()).or_default().push(Flight::of(run, range, range.slots));
        *out.entry(run.id).or_default() += 1;
    }
    let mut pending: HashMap<RunId, Vec<&Range>> = HashMap::new();
    board.pending.iter().for_each(|range| pending.entry(range.ticket.run).or_default().push(range));
    let mut waiting = HashMap::new();
    for (run, ranges) in pending.into_iter().filter_map(|(id, ranges)| Some((*runs.get(&id)?, ranges))) {
        waiting.insert(run.id, (run, dealing.able(run), dealing.queues(run, ranges)));
    }
    let turn = |run: &Run, out: usize, queues: &[Queue]| {
        let first_chunk = queues.iter().filter_map(|queue| Some(queue.ranges.front()?.first_chunk)).min();
        ((lately.yielded.contains(&run.id), Reverse(run.spec.placement.priority)), out, first_chunk, run.id)
    };
    let mut turns: BTreeSet<_> =
        waiting.values().map(|(run, _, queues)| turn(run, out.get(&run.id).copied().unwrap_or(0), queues)).collect();
    let mut deal = Deal::default();
    while let Some((_, out, _, id)) = turns.pop_first()
        && let Some((run, able, queues)) = waiting.get_mut(&id)
    {
        // Within a run, the source with the fewest ranges out goes first.
        while let Some(at) = (0..queues.len()).min_by_key(|at| queues[*at].out) {
            let (queue, source) = (&queues[at], queues[at].source);
            let free = dealing.free_slots(run, source);
            if free <= 0
                && queue.out == 0
                && !queue.ranges.is_empty()
                && !able.is_empty()
                && !lately.yielded.contains(&id)
            {
                deal.must_yield.extend(dealing.in_way_of(run, source));
            }
            if let Some(assignment) = dealing.deal(run, &mut queues[at], able, free) {
                deal.assignments.push(assignment);
                turns.insert(turn(run, out + 1, queues));
                break;
            }
            queues.remove(at);
        }
    }
    deal
}
