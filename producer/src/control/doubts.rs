//! Commands that are valid, but most often a mistake. Each doubt says what would happen, and the other ways on.

use super::Request;
use stride_base::error::is_slip_for;
use stride_base::time::{Millis, rfc3339};
use stride_base::{Error, Kind, Result, list_of};
use stride_model::fleet::some_of;
use stride_model::run::{Run, State};
use stride_model::spec::{Difference, Keys, Spec};
use stride_store::{Precedent, Situation, StoredJob};

/// How far a client's clock may be ahead of the store's.
pub(super) const CLOCKS_APART: Millis = 5_000;
const MOST_DIFFERENCES_SHOWN: usize = 4;

pub(crate) struct Doubt {
    what: String,
    ways: String,
}

impl From<Error> for Doubt {
    fn from(error: Error) -> Self {
        Self { what: error.message, ways: error.help.unwrap_or_default() }
    }
}

fn doubt(what: impl ToString, ways: impl ToString) -> Doubt {
    Doubt { what: what.to_string(), ways: ways.to_string() }
}

fn shown(differences: &[Difference]) -> Option<String> {
    let (first, others) = differences.split_at(differences.len().min(MOST_DIFFERENCES_SHOWN));
    let mut lines: Vec<_> = first.iter().map(ToString::to_string).collect();
    lines.extend((!others.is_empty()).then(|| format!("  and {}", list_of(others.iter().map(|other| &other.key)))));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub(super) fn of_pause(run: &Run) -> Option<Doubt> {
    let (what, _) = run.error.as_deref().filter(|_| run.is_doubted)?.split_once("; ")?;
    let ways = format!("--yes goes on in spite of that; `stride cancel {}` ends the run", run.id);
    Some(doubt(format!("run {} has paused, as {what}", run.id), ways))
}

/// `spec` is what the run would go on with.
pub(super) fn of_conflicts(run: &Run, spec: &Spec) -> Option<Doubt> {
    let (id, count) = (run.id, run.totals.conflicts);
    let what = format!(
        "run {id} has called for {count} keys whose rows changed meanwhile, and a retry would call for them again \
         under new idempotency keys"
    );
    let ways = format!(
        "see what those calls did (`stride skipped {id}` lists the keys), and then pass --yes; \
         if the job's code has no outside effect, set `pure = true`"
    );
    (count > 0 && spec.work.has_outside_effect()).then(|| doubt(what, ways))
}

/// The run would go on with `spec`, though its job is now `current`.
pub(super) fn of_edit(run: &Run, spec: &Spec, current: &Spec) -> Option<Doubt> {
    let current = run.spec_under(current).ok().filter(|_| spec.fault().is_none())?;
    let (Run { id, name, .. }, differences) = (run, shown(&spec.differences(&current, Keys::Work))?);
    if run.has_own_rows() && !run.spec.differences(&current, Keys::Table).is_empty() {
        let what = format!(
            "the job has been edited since run {id} began, in a way that the run cannot follow:\n{differences}"
        );
        return Some(doubt(
            what,
            format!("--yes does its remaining rows as it was; or `stride cancel {id}`, and start anew"),
        ));
    }
    // Without its time, `--amend` would take the last run that did any work.
    let is_plain = !spec.timing.has_windows && !spec.timing.names_date && run.totals.rows > 0;
    let time = if is_plain || run.state.is_open() {
        String::new()
    } else {
        format!(" --scheduled-at {}", rfc3339(run.scheduled_at))
    };
    let flags = if time.is_empty() || run.given.is_empty() { "" } else { ", with the run's --param flags," };
    Some(doubt(
        format!("the job has been edited since run {id} began, and the run would go on without that:\n{differences}"),
        format!(
            "`stride run {name} --amend{time}`{flags} does its remaining rows as the job is now; --yes does them as it was"
        ),
    ))
}

/// A run would be of `current`, though the job's triggers fire what is stored.
pub(super) fn of_store(stored: &StoredJob, current: &Spec) -> Option<Doubt> {
    let differences = shown(&stored.spec.differences(current, Keys::All))?;
    Some(doubt(
        format!("the file differs from the stored job {:?}, which has a trigger:\n{differences}", stored.name),
        "`stride apply` stores the file's; --yes runs the file's this once, and leaves the stored one as it is",
    ))
}

pub(super) fn of_successor(run: &Run, later: Option<&Precedent>) -> Option<Doubt> {
    let (id, Precedent { id: later, state, .. }) = (run.id, later?);
    Some(doubt(
        format!(
            "run {later}, which began later and is {state}, covers the rows that run {id} left, so they would be done twice"
        ),
        format!("leave run {id} as it is; or pass --yes"),
    ))
}

/// A new run repeats the `earlier` one's unwritten calls in place of its own, unless it is for other keys or values.
pub(super) fn of_unsettled(earlier: &Run, draft: &Run) -> Option<Doubt> {
    let timing = draft.spec.timing;
    let has_same_rows = !timing.has_windows && (!timing.names_date || earlier.date() == draft.date());
    let what = if draft.listing.is_some() {
        "if that has any of these rows, they could be called for again under a new idempotency key"
    } else if has_same_rows && !draft.is_anew && earlier.spec.params != draft.spec.params {
        "its rows would be done with that run's parameters, and again with these"
    } else {
        return None;
    };
    let id = earlier.id;
    let what = format!("run {id} has made a call whose result was never written; {what}");
    Some(doubt(what, format!("`stride retry {id}` repeats that call as it was; or pass --yes")))
}

fn of_key(draft: &Run) -> [Option<Doubt>; 2] {
    let (is_listed, spec) = (draft.listing.is_some(), &draft.spec);
    let steps = doubt(
        "the job's `before` and `after` would run in full, around only some of its rows",
        "run a job that has no such step; or pass --yes",
    );
    let window = doubt(
        "listed keys are done for the next window without taking it, so the next run would do them again",
        "`stride retry` does the keys that a run left; or pass --yes",
    );
    [(spec.before.is_some() || spec.after.is_some(), steps), (spec.timing.has_windows, window)]
        .map(|(applies, doubt)| (is_listed && applies).then_some(doubt))
}

/// Only the job's code can tell which parameters it reads.
fn of_spelling(draft: &Run, current: &Spec) -> Option<Doubt> {
    let known = current.known_params();
    let unknown = draft.given.keys().filter(|name| !known.contains(name));
    let (name, meant) =
        unknown.filter_map(|name| Some((name, known.iter().find(|own| is_slip_for(name, own))?))).next()?;
    Some(doubt(format!("the job has no parameter {name:?}"), format!("did you mean `{meant}`? If not, pass --yes")))
}

fn of_new_variant(Situation { draft, mark, has_marks, .. }: &Situation, request: &Request) -> Option<Doubt> {
    (draft.takes_window() && mark.is_none() && *has_marks && request.since.is_none()).then(|| {
        doubt(
            "no run has had these --param values, so their first window would begin in 1970",
            "--since TIME begins it there instead; or pass --yes",
        )
    })
}

fn of_unreported(Situation { draft, last, undone, .. }: &Situation, request: &Request) -> Option<Doubt> {
    let is_same_command = !request.new && request.scheduled_at.is_none() && draft.listing.is_none();
    let last = last[1]
        .as_ref()
        .filter(|last| last.is_awaited && last.state == State::Succeeded && !undone.contains_key(&last.id))?;
    let timing = draft.spec.timing;
    let is_same_work = !draft.spec.work.moves_rows() && !timing.has_windows && !timing.owns_dates;
    let what = format!(
        "run {} has succeeded, with {} rows, though the command that followed it ended before it could say so",
        last.id, last.rows
    );
    (is_same_command && is_same_work).then(|| doubt(what, "nothing is left to do; --new or --yes does every row again"))
}

fn of_needs(draft: &Run, request: &Request) -> Option<Doubt> {
    let root = draft.spec.root().filter(|_| !request.only && request.restore.is_none())?;
    let what = format!("{:?} needs {}, which this run would not wait for", draft.name, list_of(draft.spec.needs()));
    Some(doubt(what, format!("`stride run {root}` runs the whole flow; --only runs this job alone")))
}

pub(super) fn of_undone_need(run: &Run, need: &str) -> Doubt {
    let what = format!("run {} of {:?} comes after {need:?}, whose run has been undone", run.id, run.name);
    doubt(what, "do that job again first, with --only; --yes then goes on")
}

fn of_windows_in_flow(draft: &Run) -> Option<Doubt> {
    let has_own_values = |spec: &Spec| {
        draft.given.iter().any(|(name, param)| spec.can_use(name) && spec.params.get(name) != Some(param))
    };
    let (name, _) = draft.spec.members().find(|(_, spec)| spec.timing.has_windows && has_own_values(spec))?;
    let what = format!("{name:?} has other windows for these --param values, and the first of those begins in 1970");
    Some(doubt(what, format!("`stride run {name} --only --since TIME` begins them later; or pass --yes")))
}

/// Those of a run that is about to be added.
pub(super) fn of_start(situation: &Situation, request: &Request, current: &Spec) -> Vec<Option<Doubt>> {
    let Situation { job, draft, now, .. } = situation;
    let future = (draft.scheduled_at > now + CLOCKS_APART).then(|| {
        let what = format!("{} is in the future, and the run would start now", rfc3339(draft.scheduled_at));
        doubt(what, "--at runs it then; or pass --yes")
    });
    let mut doubts = vec![of_store(job, current), of_spelling(draft, current), future];
    doubts.extend([of_new_variant(situation, request), of_unreported(situation, request)]);
    doubts.extend(of_key(draft).into_iter().chain([of_needs(draft, request), of_windows_in_flow(draft)]));
    doubts
}

pub(super) fn of_timer(job: &StoredJob, draft: &Run, request: &Request, current: &Spec) -> Vec<Doubt> {
    let edit = shown(&job.spec.differences(current, Keys::Work)).map(|differences| {
        let what = format!("a timer runs the stored job {:?}, from which the file differs:\n{differences}", job.name);
        doubt(what, "`stride apply` stores the file's; or pass --yes")
    });
    let has_list = draft.key_count.is_some() || !draft.only_parts.is_empty();
    let steps = of_key(draft).into_iter().filter(|_| has_list);
    [edit, of_spelling(draft, current), of_needs(draft, request)].into_iter().chain(steps).flatten().collect()
}

pub(crate) fn of_held_timers(job: &StoredJob) -> Option<Doubt> {
    let what =
        format!("{} timers of {:?} are waiting, and none would start while it is retired", job.timer_count, job.name);
    (job.timer_count > 0).then(|| doubt(what, "keep the job until they have run; or pass --yes"))
}

pub(super) fn of_gaps(job: &str, gaps: std::collections::BTreeSet<String>) -> Option<Doubt> {
    let what = format!("an undo could not take back all that {job:?} does: {}", some_of(&Vec::from_iter(&gaps)));
    let ways = "change that, or do without `undo`; --yes goes on, and records only the rows of the one table";
    (!gaps.is_empty()).then(|| doubt(what, ways))
}

pub(crate) fn of_pruning(retired: &[String], kept: &[String]) -> Option<Doubt> {
    let what = format!("the file has none of the stored jobs, so --prune would retire them all: {}", list_of(retired));
    (kept.is_empty() && !retired.is_empty()).then(|| doubt(what, "check that this is the right file; or pass --yes"))
}

/// Refuses a command that has doubts, unless its giver has said `--yes`.
pub(crate) fn raise(doubts: impl IntoIterator<Item = Doubt>, has_consent: bool) -> Result<()> {
    let doubts: Vec<_> = doubts.into_iter().collect();
    if doubts.is_empty() || has_consent {
        return Ok(());
    }
    let joined = |text: fn(&Doubt) -> &str| doubts.iter().map(text).collect::<Vec<_>>().join("\n");
    Err(Kind::Doubt.error(joined(|doubt| &doubt.what)).help(joined(|doubt| &doubt.ways)))
}
