//! What a due job's misfire and overlap policies make of its firings.

use super::{Firing, OpenRuns};
use crate::StoredJob;
use stride_base::time::{Millis, rfc3339};
use stride_model::job::{Misfire, Overlap};
use stride_model::run::{Origin, Run};

/// A firing that is seen later than this was kept waiting by the lack of a leader, not by the job's last run.
const LATE: Millis = 500;
/// The firings that a change of leader delays are all made up. After a longer gap, `overlap` holds as it is.
const CHANGE_OF_LEADER: Millis = 15_000;
const MOST_IN_A_PASS: usize = 100;

/// The times that a due job runs for, and the record of any that its misfire policy drops. Moves the job's next time.
fn due_times(job: &mut StoredJob, first: Millis, now: Millis) -> (Vec<Millis>, Option<String>) {
    let (schedule, policy) = (job.schedule(), &job.spec.firings);
    let grace = policy.misfire_after.millis();
    if now - first <= grace || policy.misfire == Misfire::All {
        let times: Vec<_> = schedule.times(first - 1).take_while(|at| *at <= now).take(MOST_IN_A_PASS).collect();
        job.next_at = schedule.next(times.last().copied().unwrap_or(first));
        return (times, None);
    }
    let last = schedule.last(first, now);
    job.next_at = schedule.next(last);
    let catches_up = policy.misfire == Misfire::Once || now - last <= grace;
    let last_dropped = if catches_up { (first < last).then(|| schedule.last(first, last - 1)) } else { Some(last) };
    let dropped = last_dropped.map(|until| {
        let which = if until == first {
            "this firing was".to_owned()
        } else {
            format!("the firings from this one to {} were", rfc3339(until))
        };
        format!("misfire: {which} missed by more than {}", policy.misfire_after)
    });
    (Vec::from_iter(catches_up.then_some(last)), dropped)
}

fn note_last_fired(job: &mut StoredJob, firing: &Firing) {
    let schedule = job.schedule();
    for trigger in &schedule.triggers {
        let mut times = firing.runs.iter().map(|(run, _)| run.scheduled_at);
        if let Some(at) = times.rfind(|at| schedule.next_of(trigger, at - 1) == Some(*at)) {
            job.last_fired.insert(trigger.label.clone(), at);
        }
    }
}

/// Moves the job's next time past what it returns.
pub(super) fn decide(job: &mut StoredJob, mut open: OpenRuns, now: Millis) -> Firing {
    let Some(first) = job.next_at else { return Firing::default() };
    let (times, dropped) = due_times(job, first, now);
    let (policy, mut firing) = (&job.spec.firings, Firing::default());
    let draft = |origin, at| Run::draft(&job.name, job.spec.clone(), origin, at);
    firing.runs.extend(dropped.map(|why| (draft(Origin::Trigger, first), Some(why))));

    let (grace, mut is_busy) = (policy.misfire_after.millis(), open.first.is_some());
    let blocker = open.first.map_or("an earlier run".into(), |run| format!("run {run}"));
    for &at in &times {
        if policy.misfire == Misfire::All && now - at > grace {
            firing.runs.push((draft(Origin::Backfill, at), None));
            is_busy = true;
            continue;
        }
        let is_made_up = |oldest| now - oldest <= grace.min(CHANGE_OF_LEADER) && policy.misfire != Misfire::Skip;
        let is_behind = matches!(open.waiting, Some((Origin::Late, oldest)) if is_made_up(oldest) && is_made_up(first));
        let refusal = match policy.overlap {
            Overlap::Skip if is_busy => Some(format!("overlap: {blocker} has not ended")),
            Overlap::Queue if open.waiting.is_some() && !is_behind && !policy.queues_all => {
                Some(format!("overlap: {blocker} has not ended, and one firing is waiting already"))
            }
            Overlap::Replace if Some(&at) != times.last() => Some("overlap: a later firing replaced it".into()),
            _ => None,
        };
        let origin = if refusal.is_none() && (is_behind || now - at > LATE) { Origin::Late } else { Origin::Trigger };
        if refusal.is_none() {
            firing.replaces_open |= policy.overlap == Overlap::Replace;
            open.waiting = open.waiting.or(is_busy.then_some((origin, at)));
            is_busy = true;
        }
        firing.runs.push((draft(origin, at), refusal));
    }
    note_last_fired(job, &firing);
    firing
}

#[cfg(test)]
mod tests {
    use super::*;
    use stride_model::run::RunId;
    use stride_model::spec::Spec;

    const BUSY: OpenRuns = OpenRuns { first: Some(RunId(1)), waiting: None };

    /// Fires a job that is due every second from second 0, and tells each run's second and whether it will run.
    fn fire(keys: &str, open: OpenRuns, now: Millis) -> (Vec<(Millis, bool)>, Option<Millis>, bool) {
        let spec = Spec::stored(&format!(r#"{{"cron": "* * * * * ?", "handler": "h"{keys}}}"#)).unwrap();
        let mut stored = StoredJob::new("tick", spec.into(), 0);
        let firing = decide(&mut stored, open, now);
        let runs = firing.runs.iter().map(|(run, refusal)| (run.scheduled_at / 1_000, refusal.is_none())).collect();
        (runs, stored.next_at, firing.replaces_open)
    }

    #[test]
    fn five_minutes_without_a_leader_give_one_catch_up_run() {
        assert_eq!(fire("", OpenRuns::default(), 300_400), (vec![(0, false), (300, true)], Some(301_000), false));
    }

    #[test]
    fn a_short_gap_loses_no_firing_though_a_run_is_open() {
        assert_eq!(fire("", BUSY, 3_100).0, [(0, true), (1, true), (2, true), (3, true)]);
    }

    #[test]
    fn after_a_longer_gap_the_queue_still_lets_only_one_wait() {
        for (keys, now) in [("", 20_100), (r#", "misfire": "skip""#, 3_100)] {
            assert_eq!(fire(keys, OpenRuns::default(), now).0.iter().filter(|(_, runs)| *runs).count(), 2);
        }
    }

    #[test]
    fn misfire_skip_runs_nothing_that_is_too_late() {
        let (runs, next, _) = fire(r#", "misfire": "skip", "misfire_after": "100ms""#, OpenRuns::default(), 9_500);
        assert_eq!((runs, next), (vec![(0, false)], Some(10_000)));
    }

    #[test]
    fn misfire_all_runs_every_time_a_pass_at_a_time() {
        let (runs, next, _) = fire(r#", "misfire": "all", "overlap": "skip""#, BUSY, 300_000);
        assert_eq!((runs, next), ((0..100).map(|second| (second, true)).collect(), Some(100_000)));
    }

    #[test]
    fn each_overlap_policy_treats_an_open_run_in_its_own_way() {
        let waiting = OpenRuns { waiting: Some((Origin::Trigger, -1_000)), ..BUSY };
        for (policy, open, runs, cancels) in [
            ("queue", BUSY, true, false),
            ("queue", waiting, false, false),
            ("skip", BUSY, false, false),
            ("skip", OpenRuns::default(), true, false),
            ("allow", waiting, true, false),
            ("replace", BUSY, true, true),
        ] {
            let fired = fire(&format!(r#", "overlap": "{policy}""#), open, 10);
            assert_eq!(fired, (vec![(0, runs)], Some(1_000), cancels), "{policy}");
        }
    }
}
