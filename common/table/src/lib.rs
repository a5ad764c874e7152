//! Users' tables: what the catalogue says of them, the SQL that picks a piece's rows, and how rows are read and written.

mod catalogue;
mod dialect;
mod family;
mod fit;
mod form;
mod inventory;
mod key;
mod listed;
mod lock;
mod place;
mod reader;
mod record;
mod references;
mod scope;
mod trigger;
mod typing;
mod values;
mod walk;
mod writer;

pub use catalogue::{Relation, Table};
pub use dialect::scanned_tables;
pub use family::{Bereft, Definition, Family, KeyedRows, Link, Member, Path, Roots};
pub use fit::whole_number;
pub use inventory::{Entry, Inventory, place};
pub use key::{Keyed, check_comparable, key_column};
pub use listed::{Resolved, parse_key};
pub use lock::{Found, Lock, Probe};
pub use place::{Glance, horizon, source_facts, table_facts};
pub use reader::Reader;
pub use record::{Columns, Kept, Record, Recorded, Restore, Standing};
pub use references::Reference;
pub use scope::{Scope, Selection};
pub use trigger::Trigger;
pub use values::{ValueType, array_elements, array_text, utc_reading};
pub use writer::{Field, Limits, Role, Writer};
