//! Users' tables: what the catalogue says of them, the SQL that picks a piece's rows, and how rows are read and written.

mod catalogue;
mod dialect;
mod fit;
mod form;
mod key;
mod lock;
mod place;
mod reader;
mod scope;
mod typing;
mod walk;
mod writer;

pub use catalogue::{Relation, Table, Trigger};
pub use dialect::scanned_tables;
pub use fit::whole_number;
pub use key::{Keyed, check_comparable, key_column};
pub use lock::{Found, Lock, Probe};
pub use place::{Glance, horizon, source_facts, table_facts};
pub use reader::Reader;
pub use scope::{Scope, Selection};
pub use writer::{Field, Limits, Role, Writer};
