//! What a job's other runs make of a request: one to go on with, or a reason to add none. It does no I/O.

use super::doubts::CLOCKS_APART;
use super::{Request, refused};
use stride_base::time::rfc3339;
use stride_base::{Error, Result};
use stride_model::job::Overlap;
use stride_model::run::{Run, State};
use stride_store::{Found, Precedent, Situation, StoredJob};

fn is_held(job: &StoredJob, run: &Run) -> bool {
    job.is_paused && run.is_waiting_firing()
}

impl Request {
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
    pub(super) fn existing(
        &self,
        Situation { job, draft, open, owner, last, .. }: &Situation,
    ) -> Result<Option<Found>> {
        let owner = owner.as_ref().filter(|_| draft.listing.is_none());
        let unfinished =
            open.iter().find(|run| run.state != State::Queued).or(open.iter().find(|run| !is_held(job, run)));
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
pub(super) fn check_last_was_whole(Situation { draft, last, undone, .. }: &Situation) -> Result<()> {
    let timing = draft.spec.timing;
    let has_same_rows = |last: &&Precedent| {
        let takes_own_rows = draft.spec.flow.is_none() && (draft.spec.work.moves_rows() || timing.has_windows);
        !takes_own_rows && (!timing.names_date || last.has_date_of(draft))
    };
    let is_partly_done =
        |last: &&Precedent| last.state != State::Succeeded && undone.get(&last.id) != Some(&State::Succeeded);
    let Some(last) = last.iter().flatten().filter(has_same_rows).find(is_partly_done) else { return Ok(()) };
    let Precedent { id, job, state, rows, .. } = last;
    let rest = if last.is_pruned {
        "it has been pruned".into()
    } else if undone.contains_key(id) {
        format!("its undo has left some rows, which `stride undo {id}` tries again")
    } else {
        format!("`stride retry {id}` does only the rest")
    };
    let done = if *rows == 0 { "some of its work".into() } else { format!("{rows} rows") };
    Err(refused(
        format!("run {id} of {job:?} ended as {state} with {done} committed, which a new run would do again"),
        format!("{rest}; `stride run --new` does every row"),
    ))
}

/// Refuses a new run that would queue behind one which is going nowhere.
pub(super) fn check_would_start(Situation { job, open, .. }: &Situation, is_led: bool) -> Result<()> {
    if job.spec.firings.overlap == Overlap::Allow {
        return Ok(());
    }
    let blocks = |run: &&Run| run.state == State::Paused || (!is_led && !is_held(job, run));
    let Some(Run { id, name, .. }) = open.iter().find(blocks) else { return Ok(()) };
    Err(refused(
        format!("run {id} of {name:?} is unfinished, and a new run would wait for it"),
        format!("continue it by leaving out --new, or end it with `stride cancel {id}`"),
    ))
}

pub(super) fn check_window(Situation { draft, owner, mark, now, .. }: &Situation) -> Result<()> {
    let at = rfc3339(draft.scheduled_at);
    if draft.spec.timing.is_in_seconds && draft.scheduled_at > now + CLOCKS_APART {
        return Err(Error::usage(
            format!("{at} is in the future, where no window can end"),
            "give a time that has passed",
        ));
    }
    let repeats_a_window = draft.is_anew && owner.is_some();
    match *mark {
        Some(mark) if draft.takes_window() && draft.scheduled_at <= mark && !repeats_a_window => Err(refused(
            format!("other runs have had the windows up to {}, and so the rows of {at}", rfc3339(mark)),
            "give a later time, or none",
        )),
        _ => Ok(()),
    }
}
