//! Turns at a SQLite file. Its own waiting is not fair: whoever finds it busy sleeps, and then looks again.
//!
//! So this process's transactions queue here, and now and then they all rest, for the application to find the file free.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, OwnedMutexGuard};

/// Longer than the longest sleep of SQLite's busy handler.
const REST: Duration = Duration::from_millis(110);
const WORK_BETWEEN_RESTS: Duration = Duration::from_millis(500);

struct Use {
    /// For how long pieces have held the file since the last rest.
    worked: Duration,
    freed_at: Instant,
}

pub(crate) struct Turns(Arc<Mutex<Use>>);

pub(crate) struct Turn {
    file: OwnedMutexGuard<Use>,
    shut_at: Option<Instant>,
}

impl Turns {
    pub fn of_file(path: &Path) -> Arc<Self> {
        static FILES: std::sync::Mutex<BTreeMap<PathBuf, Arc<Turns>>> = std::sync::Mutex::new(BTreeMap::new());
        let unused = || Self(Arc::new(Use { worked: Duration::ZERO, freed_at: Instant::now() }.into())).into();
        FILES.lock().unwrap_or_else(PoisonError::into_inner).entry(path.into()).or_insert_with(unused).clone()
    }

    pub async fn take(&self) -> Turn {
        let mut file = self.0.clone().lock_owned().await;
        if file.worked > WORK_BETWEEN_RESTS {
            tokio::time::sleep_until((file.freed_at + REST).into()).await;
        }
        if file.freed_at.elapsed() >= REST {
            file.worked = Duration::ZERO;
        }
        Turn { file, shut_at: None }
    }
}

impl Turn {
    pub fn shuts_others_out(&mut self) {
        self.shut_at = Some(Instant::now());
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(shut_at) = self.shut_at {
            self.file.worked += shut_at.elapsed();
            self.file.freed_at = Instant::now();
        }
    }
}
