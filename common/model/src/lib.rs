//! What Stride deals in: jobs and their schedules, runs, and the ranges that they are cut into. Nothing here does I/O.

pub mod job;
pub mod layout;
pub mod member;
pub mod range;
pub mod run;
pub mod schedule;
