//! Checks runs that have started or resumed, and opens their gates.

use super::outcome::{self, Outcome};
use super::{throttle, window};
use crate::metrics;
use crate::rivals::{self, Verdict};
use futures_util::future::join_all;
use std::collections::BTreeMap;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_db::Memory;
use stride_effect::{Sources, facts, inspect, recording};
use stride_ledger::Ledger;
use stride_model::lifecycle::Fact;
use stride_model::member;
use stride_model::part::Part;
use stride_model::range::BEFORE;
use stride_model::run::{MadeGate, Run, Stage};
use stride_process::{Node, has_exited};

async fn check(node: &Node, sources: &Sources, run: &Run) -> Result<Part> {
    if let Some(lack) = outcome::lack(node, run) {
        return Err(lack);
    }
    // A fleet's parts are checked as their turn comes.
    if run.spec.fleet.is_some() {
        if run.stage == Stage::Before && run.spec.before.is_some() {
            inspect::inspect(sources, &Part::of(run.clone().into(), BEFORE)).await?;
        }
        return Ok(Part::first(run));
    }
    let part = if run.opened > 0 { node.store.part(run.clone().into(), 0).await? } else { Part::first(run) };
    match inspect::inspect(sources, &part).await {
        Err(mistake) if !inspect::is_left_to_before(run, &mistake.1) => Err(mistake.into()),
        _ => Ok(part),
    }
}

/// Runs that are opened together most often ask the catalogue the same, so the first asks it for them all.
async fn check_all(node: &Node, runs: &[Run]) -> Vec<Result<Part>> {
    let sources = if runs.len() > 1 { node.sources.with_memory(&Memory::default()) } else { node.sources.clone() };
    let mut checked = Vec::new();
    let (first, others) = runs.split_at(runs.len().min(1));
    for runs in [first, others] {
        checked.extend(join_all(runs.iter().map(|run| check(node, &sources, run))).await);
    }
    checked
}

/// Those that a run has a shard for, which are the ones that are up when it first opens.
async fn consumers(node: &Node, run: &Run) -> Result<Vec<String>> {
    if !run.spec.is_on_each_consumer || !run.consumers.is_empty() {
        return Ok(run.consumers.clone());
    }
    let mut members = node.store.members().await?;
    members.retain(|member| !(member.is_self_led && has_exited(&member.node)));
    let consumers: Vec<_> = member::serving(&members, run).into_iter().map(|member| member.node.clone()).collect();
    let none =
        || Kind::Unreachable.error(format!("a consumer in the pool {:?}; none is running", run.spec.placement.pool));
    if consumers.is_empty() { Err(none()) } else { Ok(consumers) }
}

/// The position, among all of a run's chunks, just past the next `count` that are not done.
async fn position_after(node: &Node, run: &Run, mut count: i64) -> Result<i64> {
    for range in node.store.unfinished_ranges(run.id).await? {
        let gate = run.gate_of(&range);
        let done = match range.ticket.attempt {
            0 => Vec::new(),
            _ => node.ledger(gate.source.as_deref())?.done_chunks(gate.id, range.ticket.range).await?,
        };
        for chunk in (0..range.chunks).filter(|chunk| done.binary_search(chunk).is_err()) {
            count -= 1;
            if count == 0 {
                return Ok(range.first_chunk + chunk + 1);
            }
        }
    }
    Ok(run.chunks + count)
}

pub(super) async fn renew_facts(node: &Node, sources: &Sources, part: &Part) -> Result<()> {
    if part.plan.is_none() {
        return Ok(());
    }
    let facts = facts::renew(sources, part).await?;
    stride_effect::of(&part.spec.work).open(sources, part).await?;
    if part.run.keeps_record() && part.plan.as_ref().is_some_and(|plan| plan.record.is_some()) {
        recording::make_record(sources, part).await?;
    }
    if part.facts() == Some(&facts) { Ok(()) } else { node.store.renew_facts(part, facts).await }
}

/// Whether its gate is opened with the run. Where each source of a fleet has one, only a step needs it so early.
fn needs_gate_now(run: &Run) -> bool {
    let is_at_step = run.stage == Stage::After || (run.stage == Stage::Before && run.spec.before.is_some());
    is_at_step || !run.spec.has_ledger_on_each_source()
}

async fn opening(node: &Node, part: &Part, since: Millis) -> Result<Fact> {
    let run = &part.run;
    if run.spec.timing.has_windows && run.opened == 0 {
        window::wait(node, &Run { since, ..Run::clone(run) }).await?;
    }
    renew_facts(node, &node.sources, part).await?;
    let chunk_limit = match run.allowance {
        Some(count) => Some(position_after(node, run, count).await?),
        None => run.chunk_limit,
    };
    let gate = needs_gate_now(run).then(|| MadeGate { source: part.gate().source, has_runs_id: false });
    let (held, consumers) = (throttle::reason(node, part).await, consumers(node, run).await?);
    Ok(Fact::Opened { gates: Vec::from_iter(gate), since, chunk_limit, held, consumers })
}

/// Opens, in one ledger, the gates of those runs that no other store stands in the way of.
pub(super) async fn open_gates(node: &Node, source: Option<&str>, runs: &[&Run]) -> Result<Vec<Result<Verdict>>> {
    let ledger = node.ledger(source)?;
    let mut verdicts = rivals::verdicts(node, source, runs).await.map_err(Ledger::with_mend)?;
    let (mut gates, mut claims) = (Vec::new(), Vec::new());
    for (run, verdict) in runs.iter().zip(&mut verdicts) {
        if let Ok(Verdict::Open { claim, .. }) = verdict {
            gates.push((*run, run.gate(source)));
            claims.extend(claim.take());
        }
    }
    let opened =
        if gates.is_empty() { Vec::new() } else { ledger.open(&node.config.namespace, &gates, &claims).await? };
    let open = verdicts.iter_mut().filter(|verdict| matches!(verdict, Ok(Verdict::Open { .. })));
    for (verdict, error) in open.zip(opened).filter_map(|(verdict, opened)| Some((verdict, opened.err()?))) {
        *verdict = Err(error);
    }
    Ok(verdicts)
}

pub async fn pass(node: &Node, runs: &[Run]) -> Result<Outcome> {
    let (mut found, mut by_ledger) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (run, checked) in runs.iter().zip(check_all(node, runs).await) {
        metrics::expect(run);
        match checked {
            Ok(part) if needs_gate_now(run) => by_ledger.entry(part.gate().source).or_default().push((run, part)),
            Ok(part) => found.push((run, opening(node, &part, run.since).await)),
            Err(error) => found.push((run, Err(error))),
        }
    }
    for (source, parts) in by_ledger {
        let runs: Vec<_> = parts.iter().map(|(run, _)| *run).collect();
        let verdicts = outcome::for_each(runs.len(), open_gates(node, source.as_deref(), &runs).await);
        for ((run, part), verdict) in parts.into_iter().zip(verdicts) {
            let fact = match verdict {
                Ok(Verdict::Open { since, .. }) => opening(node, &part, since).await,
                Ok(Verdict::Needless(reason)) => Ok(Fact::Needless(reason)),
                Err(error) => Err(error),
            };
            found.push((run, fact));
        }
    }
    outcome::record(node, found).await
}
