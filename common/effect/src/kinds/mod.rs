//! The kinds of job.

mod call;
mod copy;
mod removal;
mod restore;
mod sql;
mod undo;
mod unusable;
