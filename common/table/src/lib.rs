//! Users' tables: what the catalogue says of them, the SQL that picks a piece's rows, and how rows are read and written.

mod catalogue;
mod dialect;
mod fit;
mod form;
mod key;
mod reader;
mod scope;
mod typing;
mod walk;
mod writer;

pub use catalogue::{Relation, Table, Trigger};
pub use dialect::scanned_tables;
pub use fit::whole_number;
pub use key::{Keyed, check_comparable};
pub use reader::Reader;
pub use scope::{Scope, Selection};
pub use writer::{Field, Role, Writer};
