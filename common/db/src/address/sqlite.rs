//! A SQLite URL.

use super::options::{Options, Vocabulary};
use std::path::{Path, PathBuf};
use stride_base::{Error, Result};

const VOCABULARY: Vocabulary = Vocabulary {
    known: &["mode", "foreign_keys"],
    harmless: &["cache", "timeout", "busy_timeout", "_busy_timeout"],
    foreign: &[("immutable", "write mode=ro"), ("_fk", "write `foreign_keys`")],
};
const SWITCH: [(&str, bool); 6] =
    [("on", true), ("off", false), ("true", true), ("false", false), ("1", true), ("0", false)];

#[derive(Clone)]
pub(crate) struct Target {
    pub path: PathBuf,
    /// Whether it is Stride's own file.
    pub is_owned: bool,
    pub is_read_only: bool,
    pub foreign_keys: Option<bool>,
}

impl Target {
    pub(super) fn parse(url: &str, directory: &Path) -> Result<Self> {
        let rest = url.trim().split_once(':').map_or("", |(_, rest)| rest);
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (file, query) = rest.split_once('?').unwrap_or((rest, ""));
        if file.is_empty() || file.contains(":memory:") {
            return Err(Error::usage("the URL names no file", "write sqlite://shop.db or sqlite:///srv/shop.db"));
        }
        let options = Options::parse(query, &VOCABULARY)?;
        let path = directory.join(file);
        Ok(Self {
            path: path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path),
            is_owned: false,
            is_read_only: options.choice("mode", &[("ro", true), ("rw", false), ("rwc", false)])?.unwrap_or(false),
            foreign_keys: options.choice("foreign_keys", &SWITCH)?,
        })
    }
}
