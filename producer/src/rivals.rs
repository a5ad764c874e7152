//! What other stores have done with a job, as its ledger shows. Such a store may be lost, or at work right now.

use std::collections::HashSet;
use stride_base::time::{Millis, rfc3339};
use stride_base::{Error, Kind, Result};
use stride_ledger::{Claim, GateRecord, Mark};
use stride_model::run::Run;
use stride_process::Node;
use uuid::Uuid;

/// For how long another store's open gate keeps a later firing from starting. That store may be gone for good.
const HOLDS_FIRINGS_FOR: Millis = 3_600_000;

#[derive(Default)]
pub struct Rivals {
    /// The gates that stand in a run's way, each with the rows that it has let through, if they are known.
    unfinished: Vec<(GateRecord, Option<i64>)>,
    /// The time of a run that has done the same time or date.
    pub same_time: Option<Millis>,
}

/// What the ledger makes of a run that is being opened.
pub(crate) enum Verdict {
    Open { since: Millis, claim: Option<Claim> },
    Needless(String),
}

/// Each gate, and whether it is another store's.
async fn foreign(node: &Node, run: &Run, gates: Vec<GateRecord>) -> Result<Vec<(GateRecord, bool)>> {
    let known = node.store.known(&run.name, gates.iter().map(|gate| gate.run)).await?;
    // Format 1 left no record of a run that it pruned.
    let is_own = |gate: &GateRecord| known.contains(&gate.run) || (gate.is_pruned && gate.scheduled_at.is_none());
    Ok(gates.into_iter().map(|gate| (gate.clone(), !is_own(&gate))).collect())
}

impl Rivals {
    /// As the ledger in this source shows them. That of the store itself knows no other.
    pub async fn of(node: &Node, run: &Run, source: Option<&str>) -> Result<Self> {
        let Some(source) = source else { return Ok(Self::default()) };
        let (ledger, namespace, mut rivals) = (node.ledger(Some(source))?, &node.config.namespace, Self::default());
        let (has_windows, mut is_superseded) = (run.spec.timing.has_windows, false);
        let day = run.spec.zone().day_of(run.scheduled_at);
        for (gate, is_foreign) in foreign(node, run, ledger.gates_of(namespace, run, None).await?).await? {
            let is_other_date =
                run.spec.timing.names_date && gate.scheduled_at.is_some_and(|at| !(day.0..=day.1).contains(&at));
            let matters = has_windows || (!run.is_firing() && !is_superseded && !is_other_date);
            if !is_foreign || gate.is_whole {
                is_superseded |= gate.is_whole || (!is_superseded && ledger.work_of(gate.id).await?.is_some());
            } else if gate.is_open || matters {
                let rows = ledger.work_of(gate.id).await?;
                let is_left = if gate.is_pruned { !has_windows } else { has_windows || rows.is_some() };
                rivals.unfinished.extend((gate.is_open || is_left).then_some((gate, rows)));
            }
        }
        if run.listing.is_none() && !run.is_anew {
            let near = ledger.gates_of(namespace, run, Some(run.spec.times_owned(run.scheduled_at))).await?;
            for (gate, _) in foreign(node, run, near).await?.into_iter().filter(|(_, is_foreign)| *is_foreign) {
                if gate.is_whole {
                    rivals.same_time = gate.scheduled_at;
                } else if rivals.unfinished.iter().all(|(known, _)| known.id != gate.id) {
                    let rows = ledger.work_of(gate.id).await?;
                    rivals.unfinished.extend(rows.is_some().then_some((gate, rows)));
                }
            }
        }
        Ok(rivals)
    }

    pub fn doubt(&self, run: &Run) -> Option<Error> {
        let (gate, rows) = self.unfinished.first()?;
        let time = gate.scheduled_at.map(|at| format!(" for {}", rfc3339(at))).unwrap_or_default();
        let rows = rows.map_or_else(|| "no rows on record".into(), |rows| format!("{rows} rows committed"));
        let state = if gate.is_open { "may still be at work" } else { "has stopped" };
        let outcome = match run.spec.timing.has_windows {
            true => "goes on after its window, whose other rows no run will do",
            false => "does every row again",
        };
        let what = format!(
            "the ledger shows an unfinished run of {:?}{time}, with {rows}, which {state}, and this store does not know it",
            run.name
        );
        let ways = format!("finish it in the store where it began; or pass --yes, which shuts it out and {outcome}");
        Some(Kind::Doubt.error(what).help(ways))
    }
}

/// The later of the windows' mark in the ledger and in the store.
pub async fn next_since(node: &Node, draft: &Run, has_store: bool) -> Result<Millis> {
    let own = if has_store { node.store.next_since(draft).await? } else { None };
    let Some(source) = draft.spec.ledger_source.as_deref() else { return Ok(own.unwrap_or(0)) };
    let id = Mark::id(&node.config.namespace, draft);
    let Some(mark) = node.ledger(Some(source))?.marks([id].into_iter()).await?.remove(&id) else {
        return Ok(own.unwrap_or(0));
    };
    let is_own = has_store && node.store.uuids_of(&[mark.last_run.0]).await?.contains(&mark.last_run.1);
    Ok(own.unwrap_or(0).max(if is_own { mark.foreign_time } else { mark.time }))
}

async fn judge(
    node: &Node,
    run: &Run,
    source: Option<&str>,
    mark: Option<&Mark>,
    own: &HashSet<Uuid>,
) -> Result<Verdict> {
    let is_foreign = mark.is_some_and(|mark| !own.contains(&mark.last_run.1));
    if run.is_small_timer() {
        return Ok(Verdict::Open { since: run.since, claim: None });
    }
    let foreign_time = mark.map_or(0, |mark| if is_foreign { mark.time } else { mark.foreign_time });
    let (is_first, mut ousted) = (run.made_gate(source).is_none(), Vec::new());
    if is_foreign || (is_first && run.spec.times_owned(run.scheduled_at).0 <= foreign_time) {
        let mut rivals = Rivals::of(node, run, source).await?;
        if let Some(at) = rivals.same_time.filter(|_| is_first) {
            return Ok(Verdict::Needless(format!("a run in another store has done {}", rfc3339(at))));
        }
        let is_plain_firing = run.is_firing() && !run.spec.timing.has_windows;
        let (first, last) = run.spec.times_owned(run.scheduled_at);
        let is_in_the_way = |gate: &GateRecord| {
            !is_plain_firing
                || gate.age < HOLDS_FIRINGS_FOR
                || gate.scheduled_at.is_some_and(|at| (first..=last).contains(&at))
        };
        rivals.unfinished.retain(|(gate, _)| is_in_the_way(gate));
        match rivals.doubt(run).filter(|_| !run.has_consent && !run.is_anew) {
            Some(doubt) if is_plain_firing => return Err(Error { kind: Kind::Permanent, ..doubt }),
            Some(doubt) => return Err(doubt),
            None => ousted.extend(rivals.unfinished.iter().map(|(gate, _)| gate.id)),
        }
    }
    let since = if is_first && run.spec.timing.has_windows { run.since.max(foreign_time) } else { run.since };
    if is_first && run.takes_window() && since >= run.scheduled_at {
        return Ok(Verdict::Needless(format!("runs in another store have had the windows up to {}", rfc3339(since))));
    }
    let time = mark.map_or(0, |mark| mark.time).max(if run.listing.is_none() { run.scheduled_at } else { 0 });
    let (version, last_run) = (mark.map_or(0, |mark| mark.version), (run.id, run.uuid));
    let mark = Mark { version, time, foreign_time, last_run, node: node.id.clone() };
    Ok(Verdict::Open { since, claim: Some(Claim { id: Mark::id(&node.config.namespace, run), mark, ousted }) })
}

/// A verdict on each of some runs that have their gates in one ledger.
pub(crate) async fn verdicts(node: &Node, source: Option<&str>, runs: &[&Run]) -> Result<Vec<Result<Verdict>>> {
    if source.is_none() {
        return Ok(runs.iter().map(|run| Ok(Verdict::Open { since: run.since, claim: None })).collect());
    }
    let ids: Vec<_> = runs.iter().map(|run| Mark::id(&node.config.namespace, run)).collect();
    let marks = node.ledger(source)?.marks(ids.iter().copied()).await?;
    let own = node.store.uuids_of(&marks.values().map(|mark| mark.last_run.0).collect::<Vec<_>>()).await?;
    let mut verdicts = Vec::new();
    for (run, id) in runs.iter().zip(ids) {
        verdicts.push(judge(node, run, source, marks.get(&id), &own).await);
    }
    Ok(verdicts)
}
