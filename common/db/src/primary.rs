//! A primary that has been demoted may keep its sessions. They must all go, so that its name is looked up again.

use crate::Address;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use stride_base::{Error, Kind};

/// The code of a refusal by a server that takes no writes.
pub(crate) const READ_ONLY: &str = "read-only";

/// It is one for all pools, since one that only reads would never learn of it.
static LAST_DEMOTION: Mutex<Option<Instant>> = Mutex::new(None);

pub(crate) fn note_demotion() {
    *LAST_DEMOTION.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
}

pub(crate) fn has_been_demoted_since(opened: Instant) -> bool {
    LAST_DEMOTION.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at > opened)
}

pub(crate) fn read_only(address: &Address) -> Error {
    let help = "Stride goes on once the URL leads to the primary";
    Kind::Unreachable.error(format!("{address} is read-only, as a standby is")).help(help).with_code(READ_ONLY)
}
