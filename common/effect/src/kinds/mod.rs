//! The kinds of job.

mod call;
mod copy;
mod sql;
mod undo;
mod unusable;
