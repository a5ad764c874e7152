//! Holds a run while its window is shut, its replicas lag, or its `pause_when` query says so.

use super::Lead;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use stride_base::Engine;
use stride_base::time::{self, Period};
use stride_base::{Kind, Result};
use stride_db::{Db, Session, ValueRef};
use stride_model::job::PauseWhen;
use stride_model::lifecycle::{Fact, SourceFact};
use stride_model::part::Part;
use stride_model::run::Run;
use stride_process::{FailureLog, Node};
use stride_table::{Scope, Selection};
use tokio::task::JoinSet;

const EVERY: Duration = Duration::from_millis(500);
/// The others of a larger fleet have their turn next time.
const SOURCES_IN_A_LOOK: usize = 16;
/// A question that takes longer counts as unanswered.
const PATIENCE: Duration = Duration::from_secs(2);

/// A replica that has replayed all there is reports its last lag for a while, though it has none. A client that
/// only stores the log, such as `pg_receivewal`, is no replica.
const POSTGRES_LAG: &str = "SELECT COUNT(*), COUNT(state), MAX(CASE WHEN replay_lsn >= pg_current_wal_flush_lsn() THEN 0 \
    ELSE COALESCE(EXTRACT(EPOCH FROM replay_lag), 0) END)::float8, (pg_current_wal_flush_lsn() - '0/0')::float8, \
    MIN(replay_lsn - '0/0')::float8 FROM pg_stat_replication \
    WHERE state IS NULL OR replay_lsn IS NOT NULL OR state IN ('startup', 'catchup') AND application_name <> 'pg_receivewal'";

/// When PostgreSQL's log was seen at each position that a replica has yet to replay. The server's own figure moves only
/// when the replica reports, and so stands still while that is frozen or cut off.
#[derive(Default)]
struct Unreplayed(VecDeque<(f64, Instant)>);

impl Unreplayed {
    /// For how many seconds the oldest position has waited.
    fn lag(&mut self, written: f64, replayed: f64) -> f64 {
        if self.0.back().is_none_or(|(position, _)| *position != written) {
            self.0.push_back((written, Instant::now()));
        }
        self.0.retain(|(position, _)| replayed < *position && *position <= written);
        self.0.front().map_or(0.0, |(_, seen)| seen.elapsed().as_secs_f64())
    }
}

fn number(value: Option<ValueRef<'_>>) -> Option<f64> {
    match value? {
        ValueRef::Bool(flag) => Some(u8::from(flag).into()),
        other => other.text()?.parse().ok().filter(|number: &f64| !number.is_nan()),
    }
}

fn session(part: &Part) -> Session {
    Session { timeout: PATIENCE, ..part.reading() }
}

/// How far the furthest replica is behind, in seconds.
pub async fn replica_lag(node: &Node, part: &Part) -> Result<f64> {
    lag_given(node, part, &mut Unreplayed::default()).await
}

async fn lag_given(node: &Node, part: &Part, unreplayed: &mut Unreplayed) -> Result<f64> {
    let unknown = |why: &str| Kind::Failed.error(why);
    let source = node.sources.own(&part.spec)?;
    if source.engine() == Engine::Postgres {
        let answer = source.begin(session(part)).await?.script(POSTGRES_LAG).await?;
        return match [0, 1, 2, 3, 4].map(|at| number(answer.first()?.get(at))) {
            [Some(0.0), ..] => Err(unknown("no replica is connected")),
            [_, Some(0.0), ..] => Err(unknown("the account may not see it; GRANT pg_monitor")),
            [.., Some(lag), Some(written), Some(replayed)] => Ok(lag.max(unreplayed.lag(written, replayed))),
            _ => Err(unknown("no replica says how far it has replayed")),
        };
    }
    let mut furthest = None;
    for address in node.config.replica_addresses(part.spec.source.as_deref().unwrap_or_default())? {
        let stopped = unknown(&format!("{address} is not replicating"));
        let status = Db::new(address, 1)?.begin(session(part)).await?.script("SHOW REPLICA STATUS").await?;
        let at = status
            .columns
            .iter()
            .position(|name| name.starts_with("Seconds_Behind_"))
            .ok_or_else(|| stopped.clone())?;
        for channel in status.iter() {
            furthest = Some(number(channel.get(at)).ok_or_else(|| stopped.clone())?.max(furthest.unwrap_or(0.0)));
        }
    }
    furthest.ok_or_else(|| unknown("the source lists no `replicas`"))
}

pub async fn ask(node: &Node, part: &Part, condition: &PauseWhen) -> Result<f64> {
    let source =
        condition.source.as_deref().map_or_else(|| node.sources.own(&part.spec), |name| node.sources.named(name))?;
    let mut tx = source.begin(session(part)).await?;
    let scope = Scope::with_layout(&mut tx, part, None).await?;
    let reader = scope.reader(&mut tx, &condition.sql).await?;
    let rows = scope.read(&mut tx, &reader, Selection::Nothing, 1 << 20).await?;
    number(rows.first().and_then(|row| row.get(0))).ok_or_else(|| Kind::Failed.error("it returned NULL, or no number"))
}

async fn lag_reason(node: &Node, part: &Part, unreplayed: &mut Unreplayed) -> Option<String> {
    let limit = part.spec.limits.max_replica_lag?;
    match lag_given(node, part, unreplayed).await {
        Ok(lag) if lag <= limit.0.as_secs_f64() => None,
        Ok(lag) => {
            let lag = Period::from_millis((lag * 1_000.0) as u64);
            Some(format!("replica lag of {lag}, above `max_replica_lag` = {limit}"))
        }
        Err(error) => Some(format!("replica lag, which is unknown: {error}")),
    }
}

async fn condition_reason(node: &Node, part: &Part, condition: Option<&PauseWhen>) -> Option<String> {
    let condition = condition?;
    match ask(node, part, condition).await {
        Ok(answer) => (answer > condition.above)
            .then(|| format!("`pause_when`, whose query gives {answer}, above {}", condition.above)),
        Err(error) => Some(format!("`pause_when`, whose query is unanswered: {error}")),
    }
}

/// Why the work on the part's source must wait now, if it must.
async fn source_reason_given(node: &Node, part: &Part, unreplayed: &mut Unreplayed) -> Option<String> {
    let own = part.spec.limits.pause_when.as_ref().filter(|condition| condition.source.is_none());
    match lag_reason(node, part, unreplayed).await {
        None => condition_reason(node, part, own).await,
        reason => reason,
    }
}

pub(super) async fn source_reason(node: &Node, part: &Part) -> Option<String> {
    source_reason_given(node, part, &mut Unreplayed::default()).await
}

/// Why the whole run must wait now, if it must.
pub(super) async fn reason(node: &Node, part: &Part) -> Option<String> {
    reason_given(node, part, &mut Unreplayed::default()).await
}

async fn reason_given(node: &Node, part: &Part, unreplayed: &mut Unreplayed) -> Option<String> {
    let (limits, zone) = (&part.spec.limits, part.spec.window_zone());
    if let Some(window) = limits.window.filter(|window| !window.contains(zone.clock(time::now()).time())) {
        return Some(format!("its window, {} in {}", String::from(window), zone));
    }
    if part.spec.fleet.is_none()
        && let Some(reason) = source_reason_given(node, part, unreplayed).await
    {
        return Some(reason);
    }
    condition_reason(node, part, limits.pause_when.as_ref().filter(|condition| condition.source.is_some())).await
}

async fn watch_run(node: &Node, mut run: Run) {
    let (part, mut unreplayed, mut log) = (Part::first(&run), Unreplayed::default(), FailureLog::of("holding a run"));
    loop {
        let reason = reason_given(node, &part, &mut unreplayed).await;
        if reason != run.held {
            let fact = Fact::Held { revision: run.revision, reason: reason.clone() };
            if log.note(node.store.record(&[(&run, fact)]).await).is_some() {
                run.held = reason;
            }
        }
        tokio::time::sleep(EVERY).await;
    }
}

/// That the part's source is down, or takes no writes though it has the ledger.
async fn outage(node: &Node, part: &Part) -> Option<String> {
    let asked = async {
        let db = node.sources.own(&part.spec)?;
        match part.spec.has_ledger_on_each_source() && db.engine() != Engine::Sqlite {
            true => db.check_writable().await,
            false => db.begin(Session::OWN_READ).await?.script("SELECT 1").await.map(drop),
        }
    };
    asked.await.err().filter(|error| error.kind == Kind::Unreachable).map(|error| error.to_string())
}

/// Holds or releases one source, and comes back when it is next to be asked.
async fn look_at(
    node: &Node,
    run: Arc<Run>,
    source: String,
    mut unreplayed: Unreplayed,
) -> (String, Unreplayed, Result<()>) {
    let part = Part::on_source(run.clone(), &source);
    let reason = match outage(node, &part).await {
        None => source_reason_given(node, &part, &mut unreplayed).await,
        outage => outage,
    };
    let mut recorded = Ok(());
    if run.sources.get(&source).is_some_and(|state| state.held != reason) {
        let fact = Fact::OfSource(source.clone(), SourceFact::Held { revision: run.revision, reason });
        recorded = node.store.record(&[(&run, fact)]).await.map(drop);
    }
    (source, unreplayed, recorded)
}

/// Watches each source of a fleet that has conditions, or whose ranges come back undone. Left alone, the ranges of one
/// that is down would take the consumers' room from the others.
async fn watch_sources(node: &Arc<Node>, first: &Run) {
    if first.spec.fleet.is_none() {
        return;
    }
    let limits = &first.spec.limits;
    let has_conditions =
        limits.max_replica_lag.is_some() || limits.pause_when.as_ref().is_some_and(|own| own.source.is_none());
    let mut idle: VecDeque<_> = first.fleet_sources().map(|source| (source.clone(), Unreplayed::default())).collect();
    let (mut looks, mut log) = (JoinSet::new(), FailureLog::of("holding a source"));
    loop {
        tokio::time::sleep(EVERY).await;
        while let Some(Ok((source, unreplayed, recorded))) = looks.try_join_next() {
            log.note(recorded);
            idle.push_back((source, unreplayed));
        }
        let read = async { Ok((Arc::new(node.store.run(first.id).await?), node.store.backlogs(first.id).await?)) };
        let Some((run, backlogs)) = log.note(read.await).filter(|(run, _)| run.epoch == first.epoch) else { continue };
        let is_due = |source: &String| {
            let is_troubled = backlogs.get(source).is_some_and(|backlog| backlog.is_troubled);
            let state = run.sources.get(source).filter(|state| state.opened == run.epoch);
            state.is_some_and(|state| has_conditions || is_troubled || state.held.is_some())
        };
        for _ in 0..SOURCES_IN_A_LOOK {
            let Some((source, unreplayed)) =
                idle.iter().position(|(source, _)| is_due(source)).and_then(|at| idle.remove(at))
            else {
                break;
            };
            let (node, run) = (node.clone(), run.clone());
            looks.spawn(async move { look_at(&node, run, source, unreplayed).await });
        }
    }
}

pub(super) async fn watch(lead: Lead, run: Run) {
    tokio::join!(watch_sources(&lead.node, &run), watch_run(&lead.node, run.clone()));
}
