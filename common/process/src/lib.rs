//! What every one of Stride's programs has: its connections, its logs and signals, and its HTTP side.

pub mod capture;
mod clock;
mod failure_log;
pub mod http;
mod node;
pub mod polling;
pub mod program;
pub mod server;

pub use failure_log::FailureLog;
pub use node::{Node, has_exited, local_actor};
