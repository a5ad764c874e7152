//! Notices that the store's clock has jumped, by a clock that cannot.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use stride_base::time::{Millis, Period};
use stride_base::{Kind, Result};

const JUMP: Millis = 60_000;
/// For how long a jump is doubted that this machine's own clock has made too. It may be a correction, or a sleep.
const DOUBTED_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct ClockWatch(Mutex<Option<Reading>>);

/// The last that was believed.
#[derive(Clone, Copy)]
struct Reading {
    store: Millis,
    taken_at: Instant,
    doubted_since: Option<Instant>,
}

impl ClockWatch {
    /// Fails while the store's clock has jumped ahead. Tells whether it has been put back.
    /// `is_borne_out` says that nothing else speaks against it.
    pub fn read(&self, store: Millis, at: Instant, is_borne_out: bool) -> Result<bool> {
        let mut believed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Reading { store, taken_at: at, doubted_since: None };
        let last = believed.get_or_insert(now);
        let jump = store - last.store - at.saturating_duration_since(last.taken_at).as_millis() as Millis;
        if jump > JUMP && (at - *last.doubted_since.get_or_insert(at) < DOUBTED_FOR || !is_borne_out) {
            let jump = Period::from_millis(jump.unsigned_abs() / 60_000 * 60_000);
            let help = "put it right; if it is right, restart this process, or wait ten minutes";
            return Err(Kind::Failed
                .error(format!("the store's clock has jumped {jump} ahead, so nothing is fired or pruned"))
                .help(help));
        }
        *last = now;
        Ok(jump < -JUMP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use stride_base::time::DAY;

    #[test]
    fn a_jump_ahead_holds_until_it_is_taken_back_or_has_been_borne_out_for_ten_minutes() {
        let (watch, start) = (ClockWatch::default(), Instant::now());
        let read = |second: i64, jump, is_borne_out| {
            watch.read(second * 1_000 + jump, start + Duration::from_secs(second as u64), is_borne_out).ok()
        };
        assert_eq!([read(0, 0, true), read(1, 2 * DAY, true), read(2, 0, true)], [Some(false), None, Some(false)]);
        assert_eq!([read(3, DAY, true), read(700, DAY, false), read(701, DAY, true)], [None, None, Some(false)]);
        assert_eq!([read(702, 0, true), read(703, 0, true)], [Some(true), Some(false)]);
    }
}
