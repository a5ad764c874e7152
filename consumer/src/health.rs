//! The jobs that this consumer is failing at. It tells the leader, which gives them to others while there are any.

use crate::workshop::Ground;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use stride_model::member::Failing;

/// It rests for half as long as it has been failing, within these bounds, before it is tried again.
const REST: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

struct Trouble {
    ground: Ground,
    error: String,
    first: Instant,
    last: Instant,
}

#[derive(Default)]
pub struct Health(BTreeMap<String, Trouble>);

impl Health {
    pub fn note_failure(&mut self, job: &str, ground: Ground, error: String) {
        let now = Instant::now();
        let first = self.0.get(job).map_or(now, |known| known.first);
        self.0.insert(job.into(), Trouble { ground, error, first, last: now });
    }

    pub fn note_success(&mut self, job: &str, ground: Ground) {
        if self.0.get(job).is_some_and(|trouble| trouble.ground == ground) {
            self.0.remove(job);
        }
    }

    pub fn failing(&mut self) -> BTreeMap<String, Failing> {
        self.0.retain(|_, trouble| trouble.last.elapsed() < FORGOTTEN_AFTER);
        let failing = |trouble: &Trouble| Failing {
            error: trouble.error.clone(),
            may_be_tried: trouble.last.elapsed() > ((trouble.last - trouble.first) / 2).clamp(REST[0], REST[1]),
        };
        self.0.iter().map(|(job, trouble)| (job.clone(), failing(trouble))).collect()
    }
}
