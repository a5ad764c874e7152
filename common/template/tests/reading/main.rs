//! What the reader makes of users' SQL.

mod quoting;
mod shape;
