//! Stride's tables beside the data. The ledger says how far each chunk has committed, and a gate stops a run's commits.

mod entry;
mod gate;
mod schema;

pub use entry::{Advance, Entry, Place};
pub use gate::Count;
pub use schema::{Definition, TABLES};

use stride_db::Db;

#[derive(Clone)]
pub struct Ledger {
    pub db: Db,
}
