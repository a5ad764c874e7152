//! Firings that are moved off a day off. Each keeps its time of day, and those that meet are one.

use super::{MAX_EXCLUDED, Schedule, Trigger};
use crate::job::Roll;
use jiff::civil::{Date, Time};
use stride_base::time::Millis;

impl Schedule {
    fn at_on(&self, day: Date, time: Time) -> Option<Millis> {
        self.zone.first_moment(day.to_datetime(time))
    }

    /// The trigger's first firing later than `after`, on any day.
    fn next_in_hours(&self, trigger: &Trigger, after: Millis) -> Option<Millis> {
        self.next_unless(trigger, after, |at| self.days.hours_end(at, self.zone))
    }

    /// Of the firings that are due on `day`, the first that is later than `after` once it is on the `target`.
    fn first_moved(&self, trigger: &Trigger, day: Date, target: Date, after: Millis) -> Option<Millis> {
        let (now, start) = (self.zone.clock(after), self.at_on(day, Time::midnight())? - 1);
        let from = match target.cmp(&now.date()) {
            std::cmp::Ordering::Less => return None,
            _ if day == target => start.max(after),
            std::cmp::Ordering::Equal => start.max(self.at_on(day, now.time())? - 1),
            std::cmp::Ordering::Greater => start,
        };
        let due = std::iter::successors(self.next_in_hours(trigger, from), |at| self.next_in_hours(trigger, *at));
        let due = due.take_while(|at| self.zone.clock(*at).date() == day);
        let moved = |at| if day == target { Some(at) } else { self.at_on(target, self.zone.clock(at).time()) };
        due.filter_map(moved).find(|at| *at > after)
    }

    pub(super) fn next_rolled(&self, trigger: &Trigger, after: Millis, roll: Roll) -> Option<Millis> {
        let today = self.zone.clock(after).date();
        // What is due on the days off before today may be yet to come.
        let before = today.yesterday().ok().filter(|_| roll == Roll::Next);
        let last_worked = before.and_then(|yesterday| self.days.nearest(yesterday, Roll::Previous));
        let mut day = last_worked.and_then(|day| day.tomorrow().ok()).unwrap_or(today);
        let mut first = None;
        for _ in 0..MAX_EXCLUDED {
            let start = self.at_on(day, Time::midnight());
            let Some(due) = start.and_then(|start| self.next_in_hours(trigger, start - 1)) else { break };
            day = self.zone.clock(due).date();
            if let Some(target) = self.days.nearest(day, roll) {
                if first.is_some_and(|first| self.zone.clock(first).date() < target) {
                    break;
                }
                first = first.into_iter().chain(self.first_moved(trigger, day, target, after)).min();
            }
            let Ok(next) = day.tomorrow() else { break };
            day = next;
        }
        first.filter(|first| self.end.is_none_or(|end| *first <= end))
    }
}
