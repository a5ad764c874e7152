//! The store as the commands and the API show it.

mod flow;
mod job;
mod node;
mod part;
mod run;
mod waiting;

pub use flow::{FlowJobView, FlowView};
pub use job::JobView;
pub use node::NodeView;
pub use part::{PartCounts, PartState, PartView, SourceView};
pub use run::{RunView, Viewed};

const LONG_READ: stride_db::Session = stride_db::Session { writes: false, ..stride_db::Session::OWN_BULK };
