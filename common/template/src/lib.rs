//! The one reader of users' SQL. It finds the placeholders, and what the text shows of a statement's reach.
//!
//! It knows a statement's clauses and parentheses, not its grammar, so it refuses no SQL for being new to it.

mod change;
mod condition;
mod grouping;
mod lexer;
mod marks;
mod moving;
mod names;
mod reach;
mod select;
mod template;
mod timeless;
mod tree;

pub use change::{Change, Insertion, Verb};
pub use condition::Comparison;
pub use grouping::{Cut, Fate, Partial};
pub use marks::{Mark, PartNames};
pub use moving::{Moving, Watched};
pub use names::{TableName, parse_name, words};
pub use reach::BoundedColumn;
pub use select::Selected;
pub use template::{Segment, Template};
