//! What Stride deals in. Nothing here does I/O.
//!
//! ```text
//! stride.toml --parse--> Job --compile--> Spec --start--> Run --> Part --> Range --> Chunk --> Piece
//! ```

pub mod facts;
pub mod fleet;
pub mod flow;
pub mod job;
pub mod layout;
pub mod lifecycle;
pub mod member;
pub mod notify;
pub mod param;
pub mod part;
pub mod range;
pub mod run;
pub mod schedule;
pub mod several;
pub mod spec;
mod spelling;
