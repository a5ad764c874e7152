//! What is wrong with a job, tied to the key that is to blame.

use stride_base::{Error, Result};

/// A job's key, and what is wrong with it.
#[derive(Debug)]
pub struct Mistake(pub &'static str, pub Error);

/// Ties an error to a job's key.
pub trait AtKey<T> {
    fn at(self, key: &'static str) -> Result<T, Mistake>;
}

impl<T> AtKey<T> for Result<T> {
    fn at(self, key: &'static str) -> Result<T, Mistake> {
        self.map_err(|error| Mistake(key, error))
    }
}

impl From<Mistake> for Error {
    fn from(Mistake(_, error): Mistake) -> Self {
        error
    }
}

pub(super) type Checked<T = ()> = Result<T, Mistake>;

pub(super) fn require(holds: bool, key: &'static str, message: impl std::fmt::Display, help: &str) -> Checked {
    if holds { Ok(()) } else { Err(Mistake(key, Error::usage(message, help))) }
}
