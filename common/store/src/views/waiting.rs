//! What an open run waits on, in words.

use crate::tx::StoreTx;
use stride_base::Result;
use stride_db::args;
use stride_model::member::{self, Carrier, Member};
use stride_model::run::{Run, State};

/// The processes that are alive.
#[derive(Default)]
pub(super) struct Cluster {
    members: Vec<Member>,
    leader: Option<String>,
}

impl Cluster {
    /// What carries the run's ranges, if anyone leads it.
    fn carrier(&self, run: &Run) -> Option<Carrier> {
        let leader = self.members.iter().find(|member| Some(&member.node) == self.leader.as_ref());
        let stand_in = self.members.iter().find(|member| member.stands_in_for == Some(run.id));
        leader.or(stand_in).map(|member| member.carrier).or(self.leader.as_ref().map(|_| Carrier::default()))
    }

    /// What keeps every consumer from a run.
    fn missing_consumer(&self, run: &Run, carrier: Carrier) -> Option<String> {
        let serving = member::serving(&self.members, run);
        let obstacles: Option<Vec<_>> = serving.iter().map(|member| member.obstacle(run, carrier)).collect();
        Some(match obstacles?.first() {
            None => format!("a consumer in the pool {:?}; none is running", run.spec.placement.pool),
            Some(obstacle) => format!("a consumer that {obstacle}"),
        })
    }
}

impl StoreTx<'_> {
    pub(super) async fn cluster(&mut self) -> Result<Cluster> {
        Ok(Cluster { members: self.members().await?, leader: self.leader().await? })
    }

    pub(super) async fn waiting_on(&mut self, run: &Run, cluster: &Cluster) -> Result<Option<String>> {
        let is_paused = "SELECT paused FROM @jobs WHERE name = ?";
        if run.is_waiting_firing() && self.number(is_paused, args![&run.name]).await? == Some(1) {
            return Ok(Some(format!("its job, which is paused; `stride resume {}` goes on", run.name)));
        }
        if run.state == State::Queued {
            let sql = "SELECT MIN(id) FROM @runs WHERE job = ? AND state IN ('running', 'stopping', 'paused')";
            if let Some(other) = self.number(sql, args![&run.name]).await? {
                return Ok(Some(format!("run {other} of the same job, which has not ended")));
            }
        }
        let Some(carrier) = cluster.carrier(run) else {
            return Ok(Some("a leader: no producer is running; without [kafka], `stride run` continues it".into()));
        };
        if run.state != State::Running || run.problem.is_some() || run.held.is_some() {
            return Ok(run.problem.clone().or_else(|| run.held.clone()));
        }
        if let Some(missing) = cluster.missing_consumer(run, carrier) {
            return Ok(Some(missing));
        }
        let sql = "state IN ('sent', 'running') AND of_run = ? AND error IS NULL LIMIT 1";
        if !self.ranges(sql, args![run.id]).await?.is_empty() {
            return Ok(None);
        }
        let sql =
            "state IN ('pending', 'sent', 'running') AND of_run = ? AND error IS NOT NULL ORDER BY range_no LIMIT 1";
        match self.ranges(sql, args![run.id]).await?.pop() {
            Some(range) => Ok(Some(format!("range {}: {}", range.ticket.range, range.error.unwrap_or_default()))),
            None => self.full_source(run).await,
        }
    }

    /// Words a source of the run's whose `max_chunks` other runs have used up.
    async fn full_source(&mut self, run: &Run) -> Result<Option<String>> {
        for (source, limit) in self.source_limits().await?.into_iter().filter(|(source, _)| run.spec.uses(source)) {
            let out = self.ranges("state IN ('sent', 'running')", args![]).await?;
            let runs = self.runs_by_id(out.iter().map(|range| range.ticket.run).collect()).await?;
            let users: Vec<_> = runs.iter().filter(|other| other.spec.uses(&source)).map(|other| other.id).collect();
            if out.iter().filter(|range| users.contains(&range.ticket.run)).map(|range| range.slots).sum::<i64>()
                >= limit
            {
                return Ok(Some(format!("other runs, which fill `max_chunks` = {limit} of the source {source:?}")));
            }
        }
        Ok(None)
    }
}
