//! The store as the commands and the API show it.

mod job;
mod node;
mod part;
mod run;
mod waiting;

pub use job::JobView;
pub use node::NodeView;
pub use part::{PartCounts, PartState, PartView, SourceView};
pub use run::{MAX_RUNS_LISTED, RunView};

const LONG_READ: stride_db::Session = stride_db::Session { writes: false, ..stride_db::Session::OWN_BULK };
