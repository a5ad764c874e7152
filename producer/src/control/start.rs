//! Starting a run, or continuing the job's unfinished one.

use super::precedents::{check_last_was_whole, check_window, check_would_start};
use super::{Control, Request, check_not_retired, doubts, refused};
use crate::rivals::Rivals;
use std::time::Duration;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_model::fleet::some_of;
use stride_model::lifecycle::{self, Command, Input};
use stride_model::run::{Run, RunId, State};
use stride_store::{Choice, Found, Precedent, Situation, StoredJob};

pub enum Started {
    New(Run),
    Continued(Run),
    /// Nothing was started, as this run has had the time or the date.
    Had(Precedent),
    /// The same, by a run for this time in another store.
    HadElsewhere(Millis),
}

impl Control<'_> {
    /// What `asked` finds in a source's ledger. One that is out of reach is left for the run's opening.
    async fn in_ledger<T: Default>(&self, source: Option<&str>, asked: impl Future<Output = Result<T>>) -> Result<T> {
        if self.node.ledger(source).is_err() {
            return Ok(T::default());
        }
        match asked.await {
            Err(error) if matches!(error.kind, Kind::Unreachable | Kind::Denied) => {
                tracing::warn!("cannot see what other runs of the job have left: {error}");
                Ok(T::default())
            }
            found => found,
        }
    }

    /// The ended runs with a call whose result was never written.
    async fn unsettled(&self, draft: &Run) -> Result<Vec<Run>> {
        if draft.spec.rows.is_none() || !draft.spec.work.has_outside_effect() {
            return Ok(Vec::new());
        }
        let mut runs = Vec::new();
        for source in draft.spec.ledger_sources() {
            let asked =
                async { self.node.ledger(source)?.unsettled_runs(&self.node.config.namespace, &draft.name).await };
            runs.extend(self.in_ledger(source, asked).await?);
        }
        self.node.store.ended_among(&draft.name, &runs).await
    }

    /// That another store has done a root says nothing of the jobs after it.
    async fn check_flow_done_elsewhere(&self, root: &Run) -> Result<()> {
        let mut unknown = Vec::new();
        for (name, spec) in root.spec.members().filter(|(_, spec)| !spec.has_no_action()) {
            let (draft, ledger) = (root.draft_of_member(name, spec)?, spec.ledger_source.as_deref());
            let is_done_here = self.node.store.has_succeeded(&draft).await?;
            if !is_done_here && self.in_ledger(ledger, Rivals::of(self.node, &draft, ledger)).await?.same_time.is_none()
            {
                unknown.push(name);
            }
        }
        if unknown.is_empty() {
            return Ok(());
        }
        let (name, unknown) = (&root.name, some_of(&unknown));
        Err(refused(
            format!(
                "another store has done {name:?} for that time, but no ledger shows that its flow has done {unknown}"
            ),
            "finish the flow in the store where it began, or run those jobs with --only; --new does every job again",
        ))
    }

    /// Whether the job has a run that `start` would go on with.
    pub async fn has_unfinished(&self, name: &str) -> Result<bool> {
        Ok(self.node.store.open_runs(name).await?.iter().any(Run::is_continued_by_command))
    }

    /// Adds a run, or finds the one that the request is about. One that is found has not been set going.
    async fn choose(&self, name: &str, request: &Request) -> Result<Started> {
        let fresh = uuid::Uuid::new_v4();
        let (store, config) = (&self.node.store, &self.node.config);
        let draft = |job: &StoredJob, now| {
            Ok(Run { uuid: fresh, has_consent: self.has_consent, ..request.draft(name, &self.current(job), now)? })
        };
        let job = store.job(name).await?;
        // With no leader, a flow whose last run has just ended may still count as open.
        while job.spec.flow.is_some() && store.advance_flows(None).await? > 0 {}
        if self.current(&job).timing.is_in_seconds && request.scheduled_at.is_none() {
            // A window ends on a whole second, and should hold all that was written before this command.
            tokio::time::sleep(Duration::from_millis(1_002 - store.now().await?.unsigned_abs() % 1_000)).await;
        }
        let first = draft(&job, store.now().await?)?;
        let ledger = first.spec.ledger_source.as_deref();
        let rivals = match request.new || request.amend {
            true => Rivals::default(),
            false => self.in_ledger(ledger, Rivals::of(self.node, &first, ledger)).await?,
        };
        let unsettled = self.unsettled(&first).await?;
        if let Some(at) = rivals.same_time {
            return self.check_flow_done_elsewhere(&first).await.map(|()| Started::HadElsewhere(at));
        }
        // An unfinished run was looked at when it began.
        let mut gaps = None;
        if request.new || !self.has_unfinished(name).await? {
            match self.doubt_undo(&first).await {
                Err(doubt) if doubt.kind == Kind::Doubt => gaps = Some(doubt),
                looked => looked?,
            }
        }
        let is_led = config.kafka.is_some() || store.leader().await?.is_some();
        let choose = |situation: &Situation| {
            let Situation { job, draft, mark, .. } = situation;
            if request.new {
                check_would_start(situation, is_led)?;
            } else if let Some(existing) = request.existing(situation)? {
                return Ok(Choice::Take(existing));
            } else {
                check_last_was_whole(situation)?;
            }
            check_not_retired(job)?;
            config.check_complete(name, &draft.spec)?;
            check_window(situation)?;
            let since = request.first_since(draft, *mark)?;
            let own = doubts::of_start(situation, request, &self.current(job)).into_iter().flatten();
            let own = own.chain(unsettled.iter().find_map(|earlier| doubts::of_unsettled(earlier, draft)));
            doubts::raise(
                own.chain(rivals.doubt(draft).into_iter().chain(gaps.clone()).map(Into::into)),
                self.has_consent,
            )?;
            Ok(Choice::Add { since, is_awaited: request.follows })
        };
        match store.choose_run(name, &self.actor, request.keys.as_deref().unwrap_or_default(), draft, choose).await? {
            Found::Ended(owner) => Ok(Started::Had(owner)),
            Found::Unfinished(id) => {
                let run = store.run(id).await?;
                Ok(if run.uuid == fresh { Started::New(run) } else { Started::Continued(run) })
            }
        }
    }

    /// Has the run do its remaining rows as its job is now.
    async fn amend(&self, id: RunId, request: &Request) -> Result<Run> {
        let (store, mut run) = (&self.node.store, self.node.store.run(id).await?);
        let successor = if run.state.is_open() { None } else { store.successor(&run).await? };
        self.doubt_edit_of_undo(&run).await?;
        self.doubt_undone_needs(id).await?;
        let amend = |run: &Run, job: &StoredJob| {
            let (current, has_consent) = (self.current(job), self.has_consent);
            // A flag that gives the file's own value overrides an earlier flag too.
            let given = current.read_all_params(&request.params)?;
            let amend = Command::Amend { current, given, allowance: request.limit.map(Into::into), has_consent };
            let at_rest = Run { state: if run.state.is_open() { State::Paused } else { run.state }, ..run.clone() };
            let spec = lifecycle::apply(&at_rest, &Input::Command(amend.clone()), 0)?.run.spec;
            self.node.config.check_complete(&run.name, &spec)?;
            let all = [
                doubts::of_pause(run),
                doubts::of_conflicts(run, &spec),
                doubts::of_successor(run, successor.as_ref()),
            ];
            doubts::raise(all.into_iter().flatten(), has_consent).map(|()| amend)
        };
        if !run.state.is_at_rest() {
            // It is stopped only for an amendment that will be accepted.
            amend(&run, &store.job(&run.name).await?)?;
            run = self.pause(id).await?;
        }
        store.command(run.id, &self.actor, amend).await
    }

    pub async fn start(&self, name: &str, request: &Request) -> Result<Started> {
        let run = match self.choose(name, request).await? {
            Started::Continued(run) => run,
            other => return Ok(other),
        };
        let run = match request.amend {
            true => self.amend(run.id, request).await?,
            false if run.leads_flow() && !request.only => {
                match self.resume_flow(run.id, request.limit.map(Into::into)).await {
                    Err(error) if error.kind != Kind::Refused => return Err(error),
                    _ => run,
                }
            }
            false => match self.go_on(run.id, request.limit.map(Into::into)).await {
                // It is at its end, which is there to be followed.
                Err(error) if error.kind == Kind::Refused => run,
                continued => continued?,
            },
        };
        if request.follows {
            self.node.store.set_awaited(run.id, true).await?;
        }
        Ok(Started::Continued(run))
    }
}
