//! Archived files: where they are kept, and how rows become Parquet and come back from it.

mod cell;
mod folder;
mod reading;
mod writing;

pub use folder::{Folder, segment};
pub use reading::read;
pub use writing::write;

use serde::{Deserialize, Serialize};
use stride_db::Rows;
use stride_table::ValueType;

/// The key under which a file's footer has its [`Heading`].
const HEADING: &str = "stride";
const FORMAT: u32 = 1;

/// What a file says of itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Heading {
    format: u32,
    pub columns: Vec<(String, ValueType)>,
    /// Each table that has children of these rows, with the file that holds them.
    pub children: Vec<(String, String)>,
}

impl Heading {
    pub fn new(columns: Vec<(String, ValueType)>, children: Vec<(String, String)>) -> Self {
        Self { format: FORMAT, columns, children }
    }
}

/// A file's rows. Those that are written may have more values than there are columns.
pub struct Contents {
    pub heading: Heading,
    pub rows: Rows,
}
