//! What users' code sees.

pub mod context;
pub mod handler;
pub mod testing;
