//! What Stride's programs share. Nothing here is a stable API: handlers depend on `stride` or `stride-consumer`.
#![doc(hidden)]

pub mod http;
pub mod ledger;
pub mod node;
pub mod queue;
pub mod redis;
pub mod service;
pub mod store;
pub mod wake;

pub use stride_base::{self as base, Error, Kind, Result, error, keys, time};
pub use stride_config as config;
pub use stride_db::{self as db, args};
pub use stride_effect as effect;
pub use stride_model::{job, layout, member, range, run, schedule};
pub use stride_table as table;
pub use stride_template as template;
