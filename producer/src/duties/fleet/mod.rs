//! Takes each source of a run's fleet through its steps: listed, opened, and cut part by part as work is needed.
//! Sources take turns, and one that is down or slow holds up no other.

mod counting;
mod cutting;
mod opening;

use super::outcome::{self, Outcome};
use crate::listing::{self, AT_ONCE};
use futures_util::StreamExt;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_effect::cap;
use stride_model::fleet::SourceState;
use stride_model::lifecycle::{Fact, SourceFact};
use stride_model::run::Run;
use stride_process::Node;
use stride_store::{Backlog, POLL};
use tokio::task::JoinSet;

/// How many ranges are kept pending, over all sources, and at least for each.
const AHEAD: i64 = 1_000;
const LEAST_AHEAD: i64 = 8;
/// A turn that takes longer no longer counts towards those under way.
const SLOW: Duration = Duration::from_secs(1);
/// Before a source that has got nowhere is tried again.
const REST: Duration = Duration::from_secs(1);

/// What came of one turn at a source.
enum Turn {
    Moved,
    /// It has so many rows, or more if that is above `max_rows`.
    Counted(u64),
    /// It has looked at the uncut parts before this number.
    Cut {
        next: i64,
        waits: Option<Error>,
        has_moved: bool,
    },
    Finished,
    /// What was found is never right, so the whole run ends.
    Refused(Error),
}

#[derive(Default)]
struct Lane {
    next_part: i64,
    needs_count: bool,
    under_way_since: Option<Instant>,
    rests_until: Option<Instant>,
    last_turn: Option<Instant>,
    is_finished: bool,
}

struct Planner<'a> {
    node: &'a Arc<Node>,
    run: Arc<Run>,
    lanes: HashMap<String, Lane>,
    turns: JoinSet<(String, Result<Turn>)>,
    /// The rows that have been counted, by the source of their ledger.
    counts: HashMap<Option<String>, u64>,
}

/// Stores the listings of some more sources, if they go together with those that are stored.
async fn add_listings(node: &Node, run: &Run, new: Vec<stride_model::fleet::Listing>) -> Result<Turn> {
    let (mut all, count) = (node.store.listings(run).await?, new.len());
    all.extend(new);
    if let Err(refusal) = listing::judge(run, &all) {
        return Ok(Turn::Refused(refusal));
    }
    node.store.add_listings(run, &all[all.len() - count..]).await.map(|_| Turn::Moved)
}

async fn take_turn(node: &Node, run: &Arc<Run>, source: &str, next_part: i64, needs_count: bool) -> Result<Turn> {
    match run.sources.get(source).filter(|state| state.place.is_some()) {
        None => {
            let listing = stride_effect::listing::list(&node.sources, run, source).await?;
            add_listings(node, run, vec![listing]).await
        }
        Some(_) if needs_count => counting::count(node, run, source).await.map(Turn::Counted),
        Some(state) if state.opened != run.epoch => opening::open(node, run, source).await,
        Some(_) if run.is_planned || run.is_limited() => Ok(Turn::Finished),
        Some(SourceState { parts, .. }) => cutting::cut_next(node, run, parts.clone(), next_part).await,
    }
}

impl Planner<'_> {
    /// Lists all the sources that answer before any is begun, so that a refusal comes before any work. After an edit,
    /// the parts stay, but how they stand to each other is judged again.
    async fn list_all(&mut self) -> Result<()> {
        let is_listed = self.run.has_own_rows();
        let may_be_edited = self.run.round > 0 && self.run.undoes.is_none();
        if is_listed && !may_be_edited {
            return Ok(());
        }
        let Some(fleet) = self.run.spec.fleet.as_ref() else { return Ok(()) };
        let found = listing::list(self.node, &self.run, self.run.fleet_sources().cloned().collect()).await?;
        if is_listed {
            return fleet.judge(&found.listings, &self.run.only_parts, false);
        }
        if let Turn::Refused(refusal) = add_listings(self.node, &self.run, found.listings).await? {
            return Err(refusal);
        }
        for (source, error) in found.unreached {
            self.end_turn(source, Err(error)).await?;
        }
        Ok(())
    }

    fn add_count(&mut self, source: &str, rows: u64) -> Result<()> {
        let (spec, most) = (&self.run.spec, self.run.spec.max_rows().unwrap_or(u64::MAX));
        let count = self.counts.entry(spec.ledger_source_of(Some(source)).map(Into::into)).or_default();
        *count += rows;
        if *count > most {
            Err(cap::refusal(most, Some(source).filter(|_| spec.has_ledger_on_each_source())))
        } else {
            Ok(())
        }
    }

    /// Counts all the listed sources before any is begun, so that `max_rows` refuses before any work.
    async fn count_all(&mut self) -> Result<()> {
        self.read_run().await?;
        let (node, run) = (self.node, self.run.clone());
        let is_due =
            |source: &&String| self.lanes.get(*source).is_some_and(|lane| lane.needs_count && !lane.is_finished);
        let due: Vec<_> = run
            .sources
            .iter()
            .filter(|(_, state)| state.place.is_some())
            .map(|(source, _)| source)
            .filter(is_due)
            .cloned()
            .collect();
        let count = |source: String| {
            let run = run.clone();
            async move { (counting::count(node, &run, &source).await, source) }
        };
        for (counted, source) in futures_util::stream::iter(due).map(count).buffered(AT_ONCE).collect::<Vec<_>>().await
        {
            self.end_turn(source, counted.map(Turn::Counted)).await?;
        }
        Ok(())
    }

    async fn tell(&self, source: &str, fact: SourceFact) -> Result<()> {
        self.node.store.record(&[(&self.run, Fact::OfSource(source.into(), fact))]).await.map(drop)
    }

    async fn end_turn(&mut self, source: String, turn: Result<Turn>) -> Result<()> {
        let lane = self.lanes.entry(source.clone()).or_default();
        (lane.under_way_since, lane.last_turn) = (None, Some(Instant::now()));
        let waits = match turn {
            Ok(Turn::Moved) => None,
            Ok(Turn::Counted(rows)) => {
                lane.needs_count = false;
                return self.add_count(&source, rows);
            }
            Ok(Turn::Cut { next, waits, has_moved }) => {
                lane.next_part = next;
                waits.filter(|_| !has_moved)
            }
            Ok(Turn::Finished) => {
                lane.is_finished = true;
                None
            }
            Ok(Turn::Refused(refusal)) => return Err(refusal),
            // It has lost a race, and the next turn starts from what the store then says.
            Err(error) if error.kind == Kind::Stopped => None,
            Err(error) if error.kind == Kind::Doubt => return Err(error),
            Err(error) if error.is_transient() => Some(error),
            Err(error) => {
                lane.is_finished = true;
                return self.tell(&source, SourceFact::Failed(error.to_string())).await;
            }
        };
        lane.rests_until = waits.is_some().then(|| Instant::now() + REST);
        let problem = waits.map(|error| error.to_string());
        if self.run.sources.get(&source).and_then(|state| state.problem.as_ref()) != problem.as_ref() {
            if let Some(problem) = &problem {
                tracing::warn!(job = self.run.name, run = self.run.id.0, source, "{problem}");
            }
            self.tell(&source, SourceFact::Blocked(problem)).await?;
        }
        Ok(())
    }

    /// Gives a turn to the sources that have waited longest for one. Tells whether any has work left.
    fn start_turns(&mut self, backlogs: &HashMap<String, Backlog>) -> bool {
        let (run, now) = (&self.run, Instant::now());
        let ahead = (AHEAD / self.lanes.len().max(1) as i64).max(LEAST_AHEAD);
        let is_fresh = |lane: &&Lane| lane.under_way_since.is_some_and(|since| now - since < SLOW);
        let room = AT_ONCE.saturating_sub(self.lanes.values().filter(is_fresh).count());
        let is_wanted = |source: &String| {
            let is_open = run.sources.get(source).is_some_and(|state| state.opened == run.epoch);
            !is_open
                || run.is_planned
                || run.is_limited()
                || backlogs.get(source).is_none_or(|backlog| backlog.ranges < ahead)
        };
        let is_free = |lane: &Lane| !lane.is_finished && lane.under_way_since.is_none() && lane.rests_until < Some(now);
        let mut due: Vec<_> =
            self.lanes.iter_mut().filter(|(source, lane)| is_free(lane) && is_wanted(source)).collect();
        due.sort_by_key(|(source, lane)| (lane.last_turn, *source));
        for (source, lane) in due.into_iter().take(room) {
            let (node, run, source, next_part) = (self.node.clone(), run.clone(), source.clone(), lane.next_part);
            let needs_count = lane.needs_count;
            lane.under_way_since = Some(now);
            self.turns.spawn(async move {
                let turn = take_turn(&node, &run, &source, next_part, needs_count).await;
                (source, turn)
            });
        }
        self.lanes.values().any(|lane| !lane.is_finished)
    }

    async fn read_run(&mut self) -> Result<()> {
        let run = self.node.store.run(self.run.id).await?;
        if (run.epoch, run.state) != (self.run.epoch, self.run.state) {
            return Err(Kind::Stopped.error("the run has moved on"));
        }
        self.run = run.into();
        Ok(())
    }

    async fn plan(&mut self) -> Result<()> {
        self.list_all().await?;
        self.count_all().await?;
        loop {
            self.read_run().await?;
            if !self.start_turns(&self.node.store.backlogs(self.run.id).await?) {
                return Ok(());
            }
            let mut ended = tokio::select! {
                Some(ended) = self.turns.join_next() => Some(ended),
                () = tokio::time::sleep(POLL) => None,
            };
            while let Some(joined) = ended {
                let (source, turn) = joined.map_err(|error| Kind::Failed.error(error))?;
                self.end_turn(source, turn).await?;
                ended = self.turns.try_join_next();
            }
        }
    }
}

/// Returns once every source has been cut whole, or has failed.
pub async fn pass(node: &Arc<Node>, run: &Run) -> Result<Outcome> {
    let has_failed = |source| run.sources.get(source).is_some_and(|state| state.error.is_some());
    let lanes = run.fleet_sources().map(|source| {
        (
            source.clone(),
            Lane { is_finished: has_failed(source), needs_count: counting::is_due(run, source), ..Lane::default() },
        )
    });
    let mut planner = Planner {
        node,
        run: run.clone().into(),
        lanes: lanes.collect(),
        turns: JoinSet::new(),
        counts: HashMap::new(),
    };
    let planned = planner.plan().await;
    planner.turns.shutdown().await;
    if planned.is_ok() && (planner.run.is_planned || planner.run.is_limited()) {
        return Ok(Outcome { moved: vec![Run::clone(&planner.run)], ..Outcome::default() });
    }
    outcome::record(node, vec![(run, planned.map(|()| Fact::Cut { ranges: 0, chunks: 0, is_last: true }))]).await
}
