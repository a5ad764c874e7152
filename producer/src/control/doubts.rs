//! Commands that are valid, but most often a mistake. Each doubt says what would happen, and the other ways on.

use stride_base::{Kind, Result};
use stride_model::run::Run;
use stride_model::spec::Spec;

pub(super) struct Doubt {
    what: String,
    ways: String,
}

/// A command, with what is known when it is given.
pub(super) enum Intent<'a> {
    GoOn(&'a Run),
    /// With the spec that it would have.
    Retry(&'a Run, &'a Spec),
}

fn of_pause(run: &Run) -> Option<Doubt> {
    let (what, _) = run.error.as_deref().filter(|_| run.is_doubted)?.split_once("; ")?;
    let ways = format!("--yes goes on as if nothing had changed; `stride cancel {}` ends the run", run.id);
    Some(Doubt { what: format!("run {} has paused, as {what}", run.id), ways })
}

fn of_conflicts(run: &Run, spec: &Spec) -> Option<Doubt> {
    let (id, count) = (run.id, run.totals.conflicts);
    (count > 0 && spec.work.has_outside_effect()).then(|| Doubt {
        what: format!(
            "run {id} has called for {count} keys whose rows changed meanwhile, and a retry would call for them again \
             under new idempotency keys"
        ),
        ways: format!(
            "see what those calls did (`stride skipped {id}` lists the keys), and then pass --yes; \
             if the job's code has no outside effect, set `pure = true`"
        ),
    })
}

pub(super) fn of(intent: &Intent<'_>) -> Vec<Doubt> {
    let all = match *intent {
        Intent::GoOn(run) => vec![of_pause(run)],
        Intent::Retry(run, spec) => vec![of_pause(run), of_conflicts(run, spec).filter(|_| !run.state.is_open())],
    };
    all.into_iter().flatten().collect()
}

/// Refuses a command that has doubts, unless its giver has said `--yes`.
pub(super) fn raise(doubts: &[Doubt], has_consent: bool) -> Result<()> {
    if doubts.is_empty() || has_consent {
        return Ok(());
    }
    let joined = |text: fn(&Doubt) -> &str| doubts.iter().map(text).collect::<Vec<_>>().join("\n");
    Err(Kind::Doubt.error(joined(|doubt| &doubt.what)).help(joined(|doubt| &doubt.ways)))
}
