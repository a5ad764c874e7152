//! Stride's tables beside the data. The ledger says how far each chunk has committed, and a gate stops a run's commits.

mod calls;
mod entry;
mod gate;
mod marks;
mod moves;
mod schema;

pub use calls::{CalledKeys, KeptCall, REST, Settlement};
pub use entry::{Advance, CAPPED, Entry, Place, SHUT, lost_race};
pub use gate::Count;
pub use marks::{Claim, GateRecord, Mark};
pub use moves::{Tally, record_move};
pub use schema::{Definition, TABLES};

use stride_db::{Db, Session};

const LONG_READ: Session = Session { writes: false, ..Session::OWN_BULK };

#[derive(Clone)]
pub struct Ledger {
    pub db: Db,
}
