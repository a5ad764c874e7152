//! Every definition that the store has held, by its fingerprint, and which of them came from a producer's file.

use crate::Store;
use crate::tx::StoreTx;
use std::collections::{BTreeMap, BTreeSet};
use stride_base::Result;
use stride_db::{Row, Value, args, marks};

/// A job, or a source's limit.
#[derive(Clone, Copy)]
pub enum Defined<'a> {
    Job(&'a str),
    Limit(&'a str),
}

impl Defined<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Job(name) => format!("job:{name}"),
            Self::Limit(source) => format!("source:{source}"),
        }
    }
}

pub fn limit_fingerprint(limit: Option<i64>) -> String {
    limit.map_or_else(|| "none".into(), |limit| limit.to_string())
}

/// What some names have been defined as, and what is to be added to that.
#[derive(Default)]
pub(crate) struct History {
    held: BTreeSet<(String, String)>,
    from_file: BTreeMap<String, String>,
    added: BTreeSet<(String, String)>,
    /// The names whose definition has a new origin, each with its fingerprint if that is a producer's file.
    moved: BTreeMap<String, Option<String>>,
}

impl History {
    pub fn has_held(&self, name: &str, fingerprint: &str) -> bool {
        self.held.contains(&(name.into(), fingerprint.into()))
    }

    /// The fingerprint of the stored definition, if that came from a producer's file.
    pub fn of_producer(&self, name: &str) -> Option<&String> {
        self.from_file.get(name)
    }

    pub fn hold(&mut self, name: &str, fingerprint: &str) {
        if !self.has_held(name, fingerprint) {
            self.added.insert((name.into(), fingerprint.into()));
        }
    }

    pub fn set_origin(&mut self, name: &str, fingerprint: &str, is_from_file: bool) {
        self.hold(name, fingerprint);
        let origin = is_from_file.then(|| fingerprint.to_owned());
        if self.of_producer(name) != origin.as_ref() {
            self.moved.insert(name.into(), origin);
        }
    }
}

impl StoreTx<'_> {
    /// Makes those who apply take turns, and reads what these names have been.
    pub(crate) async fn lock_history(&mut self, names: impl Iterator<Item = String>) -> Result<History> {
        self.number("SELECT amount FROM @settings WHERE name = 'apply'{for_update}", args![]).await?;
        let (names, mut history): (Vec<Value>, _) = (names.map(Value::from).collect(), History::default());
        let sql = format!("SELECT name, hash, from_file FROM @definitions WHERE name IN ({})", marks(names.len()));
        for mut row in self.query(&sql, names).await? {
            let held = (row.text()?, row.text()?);
            history.from_file.extend(row.flag()?.then(|| held.clone()));
            history.held.insert(held);
        }
        Ok(history)
    }

    pub(crate) async fn save_history(&mut self, History { added, moved, .. }: History) -> Result<()> {
        if !moved.is_empty() {
            let sql = format!("UPDATE @definitions SET from_file = 0 WHERE name IN ({})", marks(moved.len()));
            self.defer(&sql, moved.keys().map(Value::from).collect()).await?;
            self.defer("UPDATE @settings SET amount = amount + 1 WHERE name = 'apply'", args![]).await?;
        }
        let from_file: BTreeSet<_> = moved.into_iter().filter_map(|(name, hash)| Some((name, hash?))).collect();
        for (name, hash) in from_file.difference(&added) {
            self.defer("UPDATE @definitions SET from_file = 1 WHERE name = ? AND hash = ?", args![name, hash]).await?;
        }
        let row = |held: &(String, String)| args![&held.0, &held.1, i64::from(from_file.contains(held))];
        self.insert("@definitions", &added.iter().map(row).collect::<Vec<_>>()).await
    }
}

impl Store {
    /// Changes whenever [`from_producers`](Self::from_producers) does.
    pub async fn definitions_revision(&self) -> Result<Option<i64>> {
        self.read_one().await?.number("SELECT amount FROM @settings WHERE name = 'apply'", args![]).await
    }

    /// The stored definitions that came from a producer's file: each one's fingerprint, by its name.
    pub async fn from_producers(&self) -> Result<BTreeMap<String, String>> {
        let rows = self.query("SELECT name, hash FROM @definitions WHERE from_file = 1", args![]).await?;
        rows.into_iter().map(|mut row: Row| Ok((row.text()?, row.text()?))).collect()
    }

    /// Format 1 recorded each file that it had applied, by its hash.
    pub async fn has_held_file(&self, hash: &str) -> Result<bool> {
        Ok(!self.query("SELECT 1 FROM @settings WHERE name = ?", args![format!("file:{hash}")]).await?.is_empty())
    }
}
