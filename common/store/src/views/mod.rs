//! The store as the commands and the API show it.

mod job;
mod node;
mod run;
mod waiting;

pub use job::JobView;
pub use node::NodeView;
pub use run::{MAX_RUNS_LISTED, RunView};
