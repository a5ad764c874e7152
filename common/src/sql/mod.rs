//! One way to talk to PostgreSQL, MySQL, MariaDB and SQLite.

mod address;
mod change;
mod db;
mod dialect;
mod driver;
mod lexer;
mod mysql;
mod postgres;
mod scope;
mod session;
mod sqlite;
mod statement;
mod table;
mod template;
mod tx;
mod value;

pub use address::{Address, Engine};
pub use change::Change;
pub use db::Db;
pub use dialect::{Bulk, Dialect};
pub use scope::{Piece, Reader, Scope};
pub use session::{Session, Tag};
pub use statement::Statement;
pub use table::{Class, Column, Layout, Table, parse_name};
pub use template::Template;
pub use tx::Tx;
pub use value::{Row, Value};
