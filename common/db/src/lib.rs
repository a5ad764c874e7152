//! One way to talk to PostgreSQL, MySQL, MariaDB and SQLite: addresses, pools, transactions and values.

mod address;
mod budget;
mod driver;
mod json;
mod memory;
mod others;
mod packed;
mod pool;
mod primary;
mod returned;
mod row;
mod rows;
mod session;
mod statement;
mod structs;
mod syntax;
mod turn;
mod tx;
mod value;

pub use address::Address;
pub use budget::Budget;
pub use driver::{Description, ResultColumn};
pub use json::read_json;
pub use memory::Memory;
pub use pool::Db;
pub use returned::Returned;
pub use row::Row;
pub use rows::{MAX_CHUNK_BYTES, MAX_ROW_BYTES, RowRef, Rows};
pub use session::{Isolation, Session, Settings, Tag};
pub use statement::{Argument, Statement};
pub use syntax::{BATCH, Syntax, list, marks};
pub use tx::Tx;
pub use value::{Value, ValueRef};
