//! What a due job's misfire and overlap policies make of its firings.

use stride_common::job::{Misfire, Overlap};
use stride_common::run::{Origin, Run, State};
use stride_common::store::{Firing, OpenRuns, StoredJob};
use stride_common::time::{Millis, rfc3339};

/// A firing that is seen later than this was kept waiting by the lack of a leader, not by the job's last run.
const LATE: Millis = 500;
const MOST_IN_A_PASS: usize = 100;

/// Moves the job's next time past what it returns.
pub fn decide(stored: &mut StoredJob, mut open: OpenRuns, now: Millis) -> Firing {
    let (Ok(schedule), Some(first)) = (stored.schedule(), stored.next_at.take()) else { return Firing::default() };
    let (job, grace) = (&stored.job, stored.job.misfire_after().millis());
    let draft = |origin, at| Run::draft(&stored.name, job.clone(), origin, at);
    let skipped = |at, why| Run { state: State::Skipped, error: Some(why), ..draft(Origin::Trigger, at) };
    let mut firing = Firing::default();

    let mut times: Vec<_> = schedule.times(first - 1).take_while(|at| *at <= now).take(MOST_IN_A_PASS).collect();
    let mut last = times.last().copied().unwrap_or(first);
    if now - first > grace && job.misfire != Misfire::All {
        last = schedule.last(first, now);
        let catches_up = job.misfire == Misfire::Once || now - last <= grace;
        times = catches_up.then_some(last).into_iter().collect();
        if first < last || !catches_up {
            let until = if catches_up { schedule.last(first, last - 1) } else { last };
            let which = if until == first {
                "this firing was".into()
            } else {
                format!("the firings from this one to {} were", rfc3339(until))
            };
            firing.runs.push(skipped(first, format!("misfire: {which} missed by more than {}", job.misfire_after())));
        }
    }

    let mut busy = open.first.is_some();
    for at in times {
        // A backlog that the lack of a leader caused is worked off, for as long as it is not a misfire.
        let behind = matches!(open.waiting, Some((Origin::Late, oldest)) if now - oldest <= grace);
        let origin = if behind || now - at > LATE { Origin::Late } else { Origin::Trigger };
        let blocker = || open.first.map_or("an earlier run".into(), |run| format!("run {run}"));
        let run = match job.overlap {
            _ if job.misfire == Misfire::All && now - at > grace => draft(Origin::Backfill, at),
            Overlap::Skip if busy => skipped(at, format!("overlap: {} has not ended", blocker())),
            Overlap::Queue if open.waiting.is_some() && !behind => {
                skipped(at, format!("overlap: {} has not ended, and one firing is waiting already", blocker()))
            }
            Overlap::Replace if at < last => skipped(at, "overlap: a later firing replaced it".into()),
            _ => draft(origin, at),
        };
        if run.state == State::Queued {
            firing.cancel_open |= job.overlap == Overlap::Replace && run.origin != Origin::Backfill;
            if std::mem::replace(&mut busy, true) && run.origin != Origin::Backfill {
                open.waiting.get_or_insert((origin, at));
            }
        }
        firing.runs.push(run);
    }

    for trigger in &schedule.triggers {
        let due = |run: &&Run| schedule.next_of(trigger, run.scheduled_at - 1) == Some(run.scheduled_at);
        if let Some(run) = firing.runs.iter().rfind(due) {
            stored.last_fired.insert(trigger.label.clone(), run.scheduled_at);
        }
    }
    stored.next_at = schedule.next(last);
    firing
}

#[cfg(test)]
mod tests {
    use super::*;
    use stride_common::run::RunId;

    const BUSY: OpenRuns = OpenRuns { first: Some(RunId(1)), waiting: None };

    /// Fires a job that is due every second from second 0, and tells each run's second and whether it will run.
    fn fire(keys: &str, open: OpenRuns, now: Millis) -> (Vec<(Millis, bool)>, Option<Millis>, bool) {
        let job = serde_json::from_str(&format!(r#"{{"cron": "* * * * * ?"{keys}}}"#)).unwrap();
        let mut stored = StoredJob::new("tick", job, 0);
        let firing = decide(&mut stored, open, now);
        assert!(firing.runs.iter().all(|run| (run.state == State::Skipped) == run.error.is_some()));
        let runs = firing.runs.iter().map(|run| (run.scheduled_at / 1_000, run.state == State::Queued)).collect();
        (runs, stored.next_at, firing.cancel_open)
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
