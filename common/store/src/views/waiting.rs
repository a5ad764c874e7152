//! What an open run waits on, in words.

use super::run::PassedOver;
use crate::tx::StoreTx;
use stride_base::Result;
use stride_db::args;
use stride_model::fleet::some_of;
use stride_model::member::{self, Carrier, Member};
use stride_model::range::Range;
use stride_model::run::{Run, State};

/// For how long a run may be between two steps before that is called a wait.
const BETWEEN_STEPS: i64 = 2_000;

/// The processes that are alive.
pub(super) struct Cluster {
    members: Vec<Member>,
    leader: Option<String>,
}

impl Cluster {
    /// What carries the run's ranges, if anyone leads it.
    fn carrier(&self, run: &Run) -> Option<Carrier> {
        let leader = self.members.iter().find(|member| Some(&member.node) == self.leader.as_ref());
        let stand_in = self.members.iter().find(|member| member.stands_in_for.is_some_and(|only| run.belongs_to(only)));
        leader.or(stand_in).map(|member| member.carrier).or(self.leader.as_ref().map(|_| Carrier::default()))
    }

    pub fn passed_over(&self, run: &Run) -> Vec<PassedOver> {
        let failing = self.members.iter().filter(|member| member.may_serve(run));
        let failing = failing.filter_map(|member| Some((member, member.failing.get(&run.name)?)));
        let failing = failing.filter(|_| member::sound(&self.members, run).next().is_some());
        failing
            .map(|(member, failing)| PassedOver { node: member.node.clone(), error: failing.error.clone() })
            .collect()
    }

    /// What keeps every consumer from a run.
    fn missing_consumer(&self, run: &Run, carrier: Carrier) -> Option<String> {
        let mut serving = member::serving(&self.members, run);
        // The one that comes nearest to doing it tells most.
        serving.sort_by_key(|member| member.lacks(&run.spec).is_some());
        let obstacles: Option<Vec<_>> = serving.iter().map(|member| member.obstacle(run, carrier)).collect();
        Some(match obstacles?.first() {
            None => format!("a consumer in the pool {:?}; none is running", run.spec.placement.pool),
            Some(obstacle) => format!("a consumer that {obstacle}"),
        })
    }
}

/// What holds some sources of the run's fleet, though the others may be at work.
fn waiting_sources(run: &Run) -> Option<String> {
    let waits =
        run.sources.iter().filter_map(|(name, state)| Some((name, state.problem.as_ref().or(state.held.as_ref())?)));
    let (names, reasons): (Vec<_>, Vec<_>) = waits.unzip();
    let others = if names.len() > 1 { format!("; also on {}", some_of(&names[1..])) } else { String::new() };
    Some(format!("the source {:?}: {}{others}", names.first()?, reasons.first()?))
}

impl StoreTx<'_> {
    pub(super) async fn cluster(&mut self) -> Result<Cluster> {
        Ok(Cluster { members: self.members().await?, leader: self.leader().await? })
    }

    pub(super) async fn timer_waits_on(&mut self, timer: &Run, cluster: &Cluster) -> Result<String> {
        let name = &timer.name;
        if timer.scheduled_at > self.now().await? {
            return Ok(format!("its time, {}", stride_base::time::rfc3339_in(timer.scheduled_at, timer.spec.zone())));
        }
        Ok(match self.jobs("name = ?", args![name]).await?.pop() {
            Some(job) if job.is_retired => "its job, which is retired".into(),
            Some(job) if job.is_paused => format!("its job, which is paused; `stride resume {name}` goes on"),
            _ if cluster.leader.is_none() => "a leader: no producer is running; `stride serve` is one".into(),
            _ => "its turn among the job's timers".into(),
        })
    }

    pub(super) async fn waiting_on(&mut self, run: &Run, cluster: &Cluster) -> Result<Option<String>> {
        let is_paused = "SELECT paused FROM @jobs WHERE name = ?";
        if run.is_waiting_firing() && self.number(is_paused, args![&run.name]).await? == Some(1) {
            return Ok(Some(format!("its job, which is paused; `stride resume {}` goes on", run.name)));
        }
        if let Some(flow) = run.flow.filter(|_| run.state == State::Queued) {
            let sql = "SELECT MIN(other.id + 0) FROM @flows own JOIN @flows other ON other.job = own.job
                WHERE own.id = ? AND own.has_turn = 0 AND other.has_turn = 1 AND other.state IN ('running', 'stopping', 'paused')";
            if let Some(other) = self.number(sql, args![flow]).await? {
                return Ok(Some(format!("flow {other} of the same root, which has not ended")));
            }
        }
        if run.state == State::Queued {
            let sql = "SELECT MIN(id + 0) FROM @runs WHERE job = ? AND state IN ('running', 'stopping', 'paused')
                AND origin <> 'timer'";
            if let Some(other) = self.number(sql, args![&run.name]).await? {
                return Ok(Some(format!("run {other} of the same job, which has not ended")));
            }
        }
        let Some(carrier) = cluster.carrier(run) else {
            return Ok(Some("a leader: no producer is running, or none can write to the store; without [kafka], `stride run` continues it".into()));
        };
        if let Some(what) = run.problem.as_ref().or(run.held.as_ref()) {
            return Ok(Some(what.clone()));
        }
        if run.state != State::Running {
            return self.next_step(run).await;
        }
        if let Some(missing) = cluster.missing_consumer(run, carrier) {
            return Ok(Some(missing));
        }
        if let Some(waits) = waiting_sources(run) {
            return Ok(Some(waits));
        }
        let sql = "state IN ('sent', 'running') AND of_run = ? AND error IS NULL LIMIT 1";
        if !self.ranges(sql, args![run.id]).await?.is_empty() {
            return Ok(None);
        }
        let sql =
            "state IN ('pending', 'sent', 'running') AND of_run = ? AND error IS NOT NULL ORDER BY range_no LIMIT 1";
        match self.ranges(sql, args![run.id]).await?.pop() {
            Some(Range { ticket, error, node, .. }) => {
                let error = error.unwrap_or_default();
                let place = node.filter(|node| !error.contains(node)).map(|node| format!(" on {node}"));
                Ok(Some(format!("range {}{}: {error}", ticket.range, place.unwrap_or_default())))
            }
            None => match self.full_source(run).await? {
                None => self.next_step(run).await,
                full => Ok(full),
            },
        }
    }

    /// Words the step that a run has been waiting for, with nothing at work, if that has taken long.
    async fn next_step(&mut self, run: &Run) -> Result<Option<String>> {
        let sql = "SELECT {now} - happened_at FROM @events WHERE run_id = ? ORDER BY id DESC LIMIT 1";
        if self.number(sql, args![run.id]).await? < Some(BETWEEN_STEPS) {
            return Ok(None);
        }
        let has_pending = !self.ranges("state = 'pending' AND of_run = ? LIMIT 1", args![run.id]).await?.is_empty();
        let what = match run.state {
            State::Stopping if run.spec.codes().next().is_some() => "its calls to end, and its gate to be raised",
            State::Stopping => "its gate to be raised",
            State::Queued => "the leader to start it",
            _ if run.opened != run.epoch => "the leader to check the job and open its gate",
            _ if has_pending => "a consumer with room; other runs fill the pool's threads, or the job's `max_chunks`",
            _ if !run.is_planned => "the leader to cut its table",
            _ => "the leader to take its next step",
        };
        Ok(Some(what.into()))
    }

    /// Words a source of the run's whose `max_chunks` other runs have used up.
    async fn full_source(&mut self, run: &Run) -> Result<Option<String>> {
        for (source, limit) in self.source_limits().await?.into_iter().filter(|(source, _)| run.spec.uses(source)) {
            let out = self.ranges("state IN ('sent', 'running')", args![]).await?;
            let runs = self.runs_by_id(out.iter().map(|range| range.ticket.run).collect()).await?;
            let uses = |range: &&Range| {
                runs.iter()
                    .any(|run| run.id == range.ticket.run && run.spec.uses_from(range.source.as_deref(), &source))
            };
            let others = out.iter().filter(|range| range.ticket.run != run.id).filter(uses);
            if others.map(|range| range.slots).sum::<i64>() >= limit {
                return Ok(Some(format!("other runs, which fill `max_chunks` = {limit} of the source {source:?}")));
            }
        }
        Ok(None)
    }
}
