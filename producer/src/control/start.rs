//! Starting a run, or continuing the job's unfinished one.

use super::doubts::{self, CLOCKS_APART};
use super::{Control, check_not_retired, refused};
use crate::rivals::Rivals;
use std::sync::Arc;
use std::time::Duration;
use stride_base::time::{self, Millis, rfc3339};
use stride_base::{Error, Kind, Result};
use stride_model::fleet::{PartFilter, some_of};
use stride_model::job::Overlap;
use stride_model::lifecycle::{self, Command, Input};
use stride_model::run::{Origin, Run, RunId, State};
use stride_model::spec::{Archive, Restoring, Spec};
use stride_store::{Choice, Found, Precedent, Situation, StoredJob};

const MAX_KEYS: usize = 2_000_000;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub params: Vec<(String, String)>,
    pub scheduled_at: Option<String>,
    /// Where the first window begins.
    pub since: Option<String>,
    /// The only keys to do, each as `--key` takes it.
    pub keys: Option<Arc<[String]>>,
    pub parts: Vec<String>,
    /// Pause after this many more chunks.
    pub limit: Option<u32>,
    pub undo: bool,
    /// Given to bring archived rows back in place of doing the job: those that pass a condition, or that a run moved.
    pub restore: Option<(Option<String>, Restoring)>,
    pub new: bool,
    pub amend: bool,
    /// Whether a job of a flow is run alone.
    pub only: bool,
    /// Whether its giver stays to report the run's end.
    pub follows: bool,
}

pub enum Started {
    New(Run),
    Continued(Run),
    /// Nothing was started, as this run has had the time or the date.
    Had(Precedent),
    /// The same, by a run for this time in another store.
    HadElsewhere(Millis),
}

fn time_in(spec: &Spec, text: &Option<String>) -> Result<Option<Millis>> {
    text.as_deref().map(|text| time::parse_time(text, spec.zone())).transpose()
}

impl Request {
    /// The run that this request would add. It may lack a parameter.
    pub fn draft(&self, name: &str, spec: &Arc<Spec>, now: Millis) -> Result<Run> {
        if self.keys.is_some() && spec.rows.is_none() {
            return Err(Error::usage("the job has no table, and so no keys", "leave out --key or --keys"));
        }
        let at = time_in(spec, &self.scheduled_at)?.unwrap_or(now);
        let is_for_one = self.keys.is_some() || !self.parts.is_empty() || self.undo || self.since.is_some();
        if spec.flow.is_some() && is_for_one && !self.only && self.restore.is_none() {
            let message = "--key, --keys, --part, --since and --undo are for one job, and this one leads a flow";
            return Err(Error::usage(message, "add --only"));
        }
        let spec = &if self.only { spec.alone()?.into() } else { spec.clone() };
        let spec = &match self.restore.clone() {
            Some(_) if self.keys.is_some() && matches!(spec.work.archive(), Some(Archive::Files(_))) => {
                return Err(Error::usage(
                    "files are restored whole, so no key can be picked",
                    "--run takes one run's files",
                ));
            }
            Some((filter, picking)) => spec.restoring(filter, picking)?.into(),
            None if self.undo => spec.with_undo()?.into(),
            None => spec.clone(),
        };
        let draft = Run::draft(name, spec.clone(), Origin::Manual, at).with_given(spec.read_params(&self.params)?)?;
        if !self.parts.is_empty() && spec.fleet.is_none() {
            return Err(Error::usage("the job has neither `sources` nor `tables`", "leave out --part"));
        }
        let only_parts = PartFilter::new(&self.parts, spec.own_sources())?;
        let keys = self.keys.as_deref().map(|keys| match keys {
            [only] => only.clone(),
            _ => uuid::Uuid::new_v5(&uuid::Uuid::nil(), keys.join("\0").as_bytes()).to_string(),
        });
        let restore = self.restore.as_ref().map(|(filter, picking)| format!("restore {filter:?} {:?} ", picking.run));
        let listing = (restore.is_some() || keys.is_some() || !only_parts.is_empty())
            .then(|| format!("{}{}{only_parts}", restore.unwrap_or_default(), keys.unwrap_or_default()));
        let key_count = self.keys.as_ref().map(|keys| keys.len() as i64);
        Ok(Run { listing, only_parts, key_count, allowance: self.limit.map(Into::into), is_anew: self.new, ..draft })
    }

    /// The same request for these keys alone. Each counts once, and their order does not.
    pub fn with_keys(self, mut keys: Vec<String>) -> Result<Self> {
        keys.sort_unstable();
        keys.dedup();
        if keys.len() > MAX_KEYS {
            return Err(Error::usage(
                format!("a run takes at most {MAX_KEYS} keys"),
                "divide them, or pick them with `where`",
            ));
        }
        Ok(Self { keys: Some(keys.into()), ..self })
    }

    /// Reads `--since`.
    pub fn first_since(&self, draft: &Run, mark: Option<Millis>) -> Result<Option<Millis>> {
        let Some(since) = time_in(&draft.spec, &self.since)? else { return Ok(None) };
        let (message, help) = match mark {
            _ if !draft.takes_window() => ("--since begins the first window of :run.since".into(), "leave it out"),
            Some(mark) => {
                (format!("--since is for a first window, and this one begins at {}", rfc3339(mark)), "leave it out")
            }
            None if since >= draft.scheduled_at => {
                ("--since is not before the run's time".into(), "give an earlier one")
            }
            None => return Ok(Some(since - since.rem_euclid(1_000))),
        };
        Err(Error::usage(message, help))
    }

    fn check_same(&self, run: &Run, draft: &Run) -> Result<()> {
        if let Some(first) = run.undoes {
            let message = format!("run {} of {:?}, the undo of run {first}, is unfinished", run.id, run.name);
            return Err(refused(
                message,
                format!("`stride undo {first}` continues it, and `stride cancel {}` ends it", run.id),
            ));
        }
        if run.spec.work.restore().is_some() != self.restore.is_some() {
            let which = if self.restore.is_some() { "which archives" } else { "a restore" };
            let help = format!("`stride resume {0}` continues it, and `stride cancel {0}` ends it", run.id);
            return Err(refused(format!("run {} of {:?}, {which}, is unfinished", run.id, run.name), help));
        }
        let (first, last) = run.spec.times_owned(run.scheduled_at);
        let may_change_params = self.amend && !run.spec.timing.has_windows;
        let has_other_params = match run.spec.read_params(&self.params) {
            Ok(_) if self.amend && draft.variant == run.variant => false,
            Ok(other) => !other.is_empty(),
            Err(_) => draft.given != run.given,
        };
        let differing = if has_other_params && !may_change_params {
            "--param"
        } else if self.scheduled_at.is_some() && !(first..=last).contains(&draft.scheduled_at) {
            "--scheduled-at"
        } else if draft.only_parts != run.only_parts {
            "--part"
        } else if draft.listing != run.listing {
            if self.restore.is_some() { "--where, --run, --key or --keys" } else { "--key or --keys" }
        } else if draft.spec.flow.is_some() && run.spec.flow.is_none() {
            "--only"
        } else if self.undo && !run.spec.has_undo() {
            "--undo"
        } else {
            return Ok(());
        };
        let message =
            format!("run {} of {:?} is unfinished, and was started with another {differing}", run.id, run.name);
        Err(refused(
            message,
            format!("repeat its flags, or `stride resume {0}`; or end it with `stride cancel {0}`", run.id),
        ))
    }

    /// The run that it is about, if there is one already.
    fn existing(&self, Situation { job, draft, open, owner, last, .. }: &Situation) -> Result<Option<Found>> {
        let owner = owner.as_ref().filter(|_| draft.listing.is_none());
        let is_held = |run: &&Run| job.is_paused && run.is_waiting_firing();
        let unfinished = open.iter().find(|run| run.state != State::Queued).or(open.iter().find(|run| !is_held(run)));
        let is_amendable = |run: &&Precedent| self.amend && run.state != State::Succeeded && !run.is_pruned;
        let of_owner = |owner: &Precedent| match owner.state.is_open() || is_amendable(&owner) {
            true => Found::Unfinished(owner.id),
            false => Found::Ended(owner.clone()),
        };
        if let Some(owner) = owner.filter(|_| self.scheduled_at.is_some()) {
            return Ok(Some(of_owner(owner)));
        }
        if let Some(run) = unfinished {
            return self.check_same(run, draft).map(|()| Some(Found::Unfinished(run.id)));
        }
        if self.amend {
            let last = if draft.given.is_empty() || !draft.spec.timing.has_windows { &last[0] } else { &last[1] };
            let last =
                last.as_ref().filter(is_amendable).filter(|_| self.scheduled_at.is_none() && draft.listing.is_none());
            let nothing = || refused(format!("{:?} has no unfinished run to amend", job.name), "leave out --amend");
            return last.map(|last| Some(Found::Unfinished(last.id))).ok_or_else(nothing);
        }
        Ok(owner.filter(|_| draft.spec.timing.owns_dates).map(of_owner))
    }
}

/// Refuses a new run over the rows that an ended one did a part of. Another window or date has other rows.
fn check_last_was_whole(Situation { draft, last, undone, .. }: &Situation) -> Result<()> {
    let timing = draft.spec.timing;
    let has_same_rows = |last: &&Precedent| {
        let takes_own_rows = draft.spec.flow.is_none() && (draft.spec.work.moves_rows() || timing.has_windows);
        !takes_own_rows && (!timing.names_date || last.has_date_of(draft))
    };
    let Some(last) = last
        .iter()
        .flatten()
        .filter(has_same_rows)
        .find(|last| last.state != State::Succeeded && undone.get(&last.id) != Some(&State::Succeeded))
    else {
        return Ok(());
    };
    let Precedent { id, job, state, rows, .. } = last;
    let rest = match () {
        () if last.is_pruned => "it has been pruned".into(),
        () if undone.contains_key(id) => format!("its undo has left some rows, which `stride undo {id}` tries again"),
        () => format!("`stride retry {id}` does only the rest"),
    };
    let done = if *rows == 0 { "some of its work".into() } else { format!("{rows} rows") };
    Err(refused(
        format!("run {id} of {job:?} ended as {state} with {done} committed, which a new run would do again"),
        format!("{rest}; `stride run --new` does every row"),
    ))
}

/// Refuses a new run that would queue behind one which is going nowhere.
fn check_would_start(Situation { job, open, .. }: &Situation, is_led: bool) -> Result<()> {
    let is_held = |run: &Run| job.is_paused && run.is_waiting_firing();
    let blocks = |run: &&Run| run.state == State::Paused || (!is_led && !is_held(run));
    let Some(Run { id, name, .. }) = open.iter().find(blocks).filter(|_| job.spec.firings.overlap != Overlap::Allow)
    else {
        return Ok(());
    };
    Err(refused(
        format!("run {id} of {name:?} is unfinished, and a new run would wait for it"),
        format!("continue it by leaving out --new, or end it with `stride cancel {id}`"),
    ))
}

fn check_window(Situation { draft, owner, mark, now, .. }: &Situation) -> Result<()> {
    let at = rfc3339(draft.scheduled_at);
    if draft.spec.timing.is_in_seconds && draft.scheduled_at > now + CLOCKS_APART {
        return Err(Error::usage(
            format!("{at} is in the future, where no window can end"),
            "give a time that has passed",
        ));
    }
    match mark.filter(|mark| draft.takes_window() && draft.scheduled_at <= *mark && !(draft.is_anew && owner.is_some()))
    {
        Some(mark) => Err(refused(
            format!("other runs have had the windows up to {}, and so the rows of {at}", rfc3339(mark)),
            "give a later time, or none",
        )),
        None => Ok(()),
    }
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
        let gaps =
            if request.new || !self.has_unfinished(name).await? { self.doubt_undo(&first).await } else { Ok(()) };
        let gaps = match gaps {
            Err(error) if error.kind != Kind::Doubt => return Err(error),
            gaps => gaps.err(),
        };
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
