//! What Stride's programs share. Nothing here is a stable API: handlers depend on `stride` or `stride-consumer`.
#![doc(hidden)]

pub mod config;
pub mod error;
pub mod http;
pub mod job;
pub mod keys;
pub mod ledger;
pub mod member;
pub mod node;
pub mod queue;
pub mod range;
pub mod redis;
pub mod rows;
pub mod run;
pub mod schedule;
pub mod service;
pub mod sql;
pub mod store;
pub mod time;
pub mod wake;

pub use error::{Error, Kind, Result};
