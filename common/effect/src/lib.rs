//! What a job does to its databases, and what it is checked for before it does.

mod commits;
mod cutting;
pub mod inspect;
pub mod privacy;
pub mod returned;
mod sources;
mod target;

pub use commits::may_commit;
pub use sources::Sources;
pub use target::{Batch, Target};
