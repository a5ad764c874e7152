//! What the reader makes of users' SQL.

mod grouping;
mod quoting;
mod shape;
