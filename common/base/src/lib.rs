//! What every layer of Stride uses: errors, secrets, times and keys.

pub mod back_off;
mod engine;
pub mod error;
pub mod keys;
mod list;
mod numbers;
mod schema;
pub mod secret;
mod setting;
pub mod time;

pub use engine::Engine;
pub use error::{Error, Kind, Result};
pub use list::{List, list_of};
pub use numbers::{count, counted};
pub use setting::{Setting, parse_url};
