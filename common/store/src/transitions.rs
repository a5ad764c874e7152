//! Takes stored runs through the lifecycle, and carries out what follows, in one transaction.

use crate::ranges::NewRange;
use crate::runs::is_unmoved;
use crate::tx::StoreTx;
use crate::{Actor, Deed, Store, StoredJob};
use std::collections::BTreeSet;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_db::{BATCH, args, list};
use stride_model::lifecycle::{self, Command, Consequence, Fact, Input, Transition};
use stride_model::range::{AFTER, BEFORE, Extent, outcome_unknown};
use stride_model::run::{Run, RunId};

const FREE: &str = "UPDATE @ranges SET state = 'pending', failures = 0, crashes = 0, due = 0, error = NULL";
const RECALL: &str = "UPDATE @ranges SET state = 'pending', due = 0, pushed = NULL";

fn those_with<'t>(transitions: &'t [Transition], consequence: &Consequence) -> Vec<&'t Run> {
    transitions.iter().filter(|next| next.consequences.contains(consequence)).map(|next| &next.run).collect()
}

fn shard_ranges(run: &Run) -> impl Iterator<Item = NewRange> {
    let extents = (0..).zip(Extent::of_shards(run.shard_count()));
    extents.map(|(number, extent)| NewRange { run: run.id, part: 0, source: None, number, first_chunk: number, extent })
}

impl StoreTx<'_> {
    /// Gives each locked run its input.
    pub async fn transition(&mut self, inputs: &[(Run, Input)]) -> Result<Vec<Transition>> {
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let now = self.now().await?;
        let transitions =
            inputs.iter().map(|(run, input)| lifecycle::apply(run, input, now)).collect::<Result<Vec<_>>>()?;
        let changes: Vec<_> = inputs.iter().zip(&transitions).map(|((old, _), next)| (old, &next.run)).collect();
        self.save_runs(&changes).await?;
        self.track_timers(&changes).await?;
        self.track_flows(&changes).await?;
        for Transition { run, consequences } in &transitions {
            for consequence in consequences {
                match consequence {
                    Consequence::Event(event, detail) => self.note_run(run.id, event, detail.clone()),
                    Consequence::Replan { piece_rows } => self.amend_plans(run.id, *piece_rows).await?,
                    Consequence::FailSource(source, error) => {
                        self.fail_pending(run.id, "source_name", source.into(), error).await?
                    }
                    _ => {}
                }
            }
        }
        self.add_due_ranges(&transitions).await?;
        self.move_ranges(&transitions).await?;
        Ok(transitions)
    }

    /// Gives one locked run its input, and returns it as it then is.
    pub(crate) async fn transition_one(&mut self, run: Run, input: Input) -> Result<Run> {
        Ok(self.transition(&[(run, input)]).await?.swap_remove(0).run)
    }

    /// The same command for each.
    pub(crate) async fn command_all(&mut self, runs: Vec<Run>, command: Command) -> Result<()> {
        let inputs: Vec<_> = runs.into_iter().map(|run| (run, Input::Command(command.clone()))).collect();
        self.transition(&inputs).await.map(drop)
    }

    async fn add_due_ranges(&mut self, transitions: &[Transition]) -> Result<()> {
        let mut new: Vec<_> =
            those_with(transitions, &Consequence::AddShards).into_iter().flat_map(shard_ranges).collect();
        for step in [BEFORE, AFTER] {
            let range = |run: &Run| NewRange {
                run: run.id,
                part: step,
                source: None,
                number: step,
                first_chunk: -1,
                extent: Extent::default(),
            };
            new.extend(those_with(transitions, &Consequence::BeginStep(step)).into_iter().map(range));
        }
        self.add_ranges(&new).await
    }

    async fn move_ranges(&mut self, transitions: &[Transition]) -> Result<()> {
        let interrupted = those_with(transitions, &Consequence::RecallAll).into_iter();
        for run in interrupted.filter(|run| !run.spec.tolerance.failover) {
            let sql = "UPDATE @ranges SET state = 'failed', error = ?
                WHERE state = 'running' AND of_run = ? AND due < {now} AND polled = 0";
            self.defer(sql, args![outcome_unknown("its consumer died or froze while it held the range"), run.id])
                .await?;
        }
        for (consequence, change, which) in [
            (Consequence::RecallUnclaimed, RECALL, "state = 'sent'"),
            (Consequence::RecallAll, RECALL, "state IN ('sent', 'running')"),
            (Consequence::Unpark, FREE, "state = 'parked' AND range_no >= 0"),
            (Consequence::BeginStep(AFTER), FREE, "state = 'parked' AND range_no < 0"),
        ] {
            let runs = those_with(transitions, &consequence);
            if !runs.is_empty() {
                self.defer(
                    &format!("{change} WHERE {which} AND of_run IN ({})", list(runs.iter().map(|run| run.id))),
                    args![],
                )
                .await?;
            }
        }
        for run in those_with(transitions, &Consequence::Redo) {
            self.redo(run).await?;
        }
        Ok(())
    }

    async fn redo(&mut self, run: &Run) -> Result<()> {
        let sql =
            "SELECT CAST(SUM(chunks) AS {bigint}) FROM @ranges WHERE run_id = ? AND range_no >= 0 AND state = 'done'";
        // A source that was restored has lost commits that the store was told of.
        let again = match self.number(sql, args![run.id]).await? > Some(run.totals.chunks_done) {
            true => "range_no >= 0".into(),
            false => format!("range_no IN (SELECT range_no FROM @keys WHERE run_id = {} AND kind = 'skipped')", run.id),
        };
        self.defer(&format!("{FREE} WHERE run_id = ? AND (state <> 'done' OR {again})"), args![run.id]).await?;
        self.defer("UPDATE @parts SET error = NULL WHERE run_id = ? AND error IS NOT NULL", args![run.id]).await?;
        // `after` waits for the rows again.
        let sql = "UPDATE @ranges SET state = 'parked' WHERE run_id = ? AND range_no = ? AND state <> 'done'";
        self.defer(sql, args![run.id, AFTER]).await
    }

    /// What runs that have come to rest mean for their jobs, which are locked.
    async fn follow_rests(&mut self, jobs: &mut [StoredJob], transitions: &[Transition]) -> Result<()> {
        self.note_successes(jobs, &those_with(transitions, &Consequence::NoteSuccess)).await?;
        let halting = those_with(transitions, &Consequence::PauseSchedule);
        for job in jobs.iter_mut().filter(|job| halting.iter().any(|run| run.name == job.name)) {
            job.is_paused = true;
            self.switch_schedule(job).await?;
        }
        self.admit(jobs).await
    }
}

impl Store {
    /// Changes a run at someone's request. `command` is shown the run and its job, as they are under their locks.
    pub async fn command(
        &self,
        id: RunId,
        actor: &Actor,
        command: impl Fn(&Run, &StoredJob) -> Result<Command> + Sync,
    ) -> Result<Run> {
        let name = self.run(id).await?.name;
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let job = tx.lock_job(&name).await?;
            let old = tx.lock_run(id).await?;
            let command = command(&old, &job)?;
            tx.note_command(id, &command, actor);
            let new = tx.transition_one(old.clone(), Input::Command(command.clone())).await?;
            if new == old {
                return Ok(old);
            }
            let deed = match command {
                Command::Amend { .. } => Deed::of_asking("amend", &new),
                Command::Resume { has_consent, .. } | Command::Retry { has_consent, .. } => {
                    Deed::on_run(&command, &new).with("yes", has_consent)
                }
                _ => Deed::on_run(&command, &new),
            };
            tx.audit(actor, [deed]).await?;
            tx.admit(&[job]).await?;
            let run = tx.lock_run(id).await?;
            tx.commit().await.map(|()| run)
        })
        .await
    }

    /// Records what duties have found. A fact about a run that has moved on since it was read is dropped.
    /// Returns the other runs, as they now are.
    pub async fn record(&self, facts: &[(&Run, Fact)]) -> Result<Vec<Run>> {
        let mut recorded = Vec::new();
        for facts in facts.chunks(BATCH) {
            recorded.extend(despite_contention(|| self.record_batch(facts)).await?);
        }
        Ok(recorded)
    }

    async fn record_batch(&self, facts: &[(&Run, Fact)]) -> Result<Vec<Run>> {
        let mut tx = self.write_step().await?;
        let resting = facts
            .iter()
            .filter(|(_, fact)| matches!(fact, Fact::Settled(_) | Fact::Uncounted { .. } | Fact::Needless(_)));
        let names: BTreeSet<_> = resting.map(|(run, _)| run.name.as_str()).collect();
        let mut jobs = tx.lock_jobs(&names).await?;
        let ids: Vec<_> = facts.iter().map(|(run, _)| run.id).collect();
        let mut inputs = Vec::new();
        for current in tx.lock_runs(&ids).await? {
            if let Some((_, fact)) = facts.iter().find(|(read, _)| is_unmoved(read, &current)) {
                inputs.push((current, Input::Fact(fact.clone())));
            }
        }
        let transitions = tx.transition(&inputs).await?;
        tx.follow_rests(&mut jobs, &transitions).await?;
        tx.commit().await?;
        Ok(transitions.into_iter().map(|next| next.run).collect())
    }
}
