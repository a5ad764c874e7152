//! How two definitions of a job differ, key by key.

use super::Spec;
use crate::job::Job;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use uuid::Uuid;

/// The keys that say which table is cut, and how. A run cannot change them.
const TABLE_KEYS: [&str; 13] = [
    "source",
    "sources",
    "table",
    "tables",
    "key",
    "timezone",
    "shares_key_with",
    "shards",
    "shard_parameters",
    "feed",
    "undo",
    "purge",
    "archive",
];
/// The other keys that decide what becomes of a row.
const ACTION_KEYS: [&str; 20] = [
    "where", "params", "alias", "sql", "command", "env", "cwd", "worker", "url", "headers", "handler", "read", "write",
    "pure", "before", "after", "ledger", "verify", "children", "success",
];
const SHOWN_CHARS: usize = 160;
/// How much of what two values share is shown before they part.
const CONTEXT_CHARS: usize = 80;

#[derive(Clone, Copy)]
pub enum Keys {
    All,
    /// Those that decide what becomes of a row, as limits, triggers and timeouts do not.
    Work,
    Table,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Difference {
    pub key: String,
    was: String,
    is: String,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shared = self.was.chars().zip(self.is.chars()).take_while(|(was, is)| was == is).count();
        let passed = shared.saturating_sub(CONTEXT_CHARS);
        let [was, is] = [&self.was, &self.is].map(|text| {
            let shown: String = text.chars().skip(passed).take(SHOWN_CHARS).collect();
            let [before, after] = [passed > 0, text.chars().count() > passed + SHOWN_CHARS];
            format!("{}{shown}{}", if before { "…" } else { "" }, if after { "…" } else { "" })
        });
        write!(f, "  - {key} = {was}\n  + {key} = {is}", key = self.key)
    }
}

/// Drops what a table of keys leaves unset.
fn trim(table: &mut Value) {
    let unset = [Value::Null, false.into(), Value::Array(Vec::new()), Value::Object(Default::default())];
    table.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !unset.contains(value)));
}

fn keys_of(job: &Job) -> BTreeMap<String, Value> {
    serde_json::to_value(job).and_then(serde_json::from_value).unwrap_or_default()
}

fn shown(value: Option<&Value>) -> String {
    match value {
        None => "(none)".into(),
        Some(Value::Array(items)) if items.len() == 1 => items[0].to_string(),
        Some(value) => value.to_string(),
    }
}

impl Spec {
    /// The keys that it sets, and each parameter as one. A release that knows more keys finds the same.
    fn given_keys(&self) -> BTreeMap<String, Value> {
        let (mut keys, defaults) = (keys_of(&self.job), keys_of(&Job::default()));
        keys.retain(|key, value| key != "params" && key != "flow" && defaults.get(key) != Some(value));
        keys.extend(
            self.job.flow.iter().flat_map(|flow| &flow.jobs).map(|(name, job)| (format!("jobs.{name}"), job.clone())),
        );
        keys.iter_mut()
            .filter(|(key, _)| !["env", "headers", "success"].contains(&key.as_str()))
            .for_each(|(_, value)| trim(value));
        keys.extend(self.job.params.iter().map(|(name, param)| (format!("params.{name}"), param.to_json())));
        keys
    }

    /// The same as a file would give them: without the keys that no file has, and the marks that only a store needs.
    pub fn written_keys(&self) -> BTreeMap<String, Value> {
        let mut keys = self.given_keys();
        keys.retain(|key, _| !["under", "undoing", "restoring"].contains(&key.as_str()) && !key.starts_with("jobs."));
        for (key, value) in &mut keys {
            match (key.as_str(), value) {
                ("overlap" | "misfire", Value::String(word)) => *word = word.trim_end_matches('!').into(),
                ("timezone", Value::String(name)) if name == "utc" => *name = "UTC".into(),
                _ => {}
            }
        }
        keys
    }

    /// Tells this definition from any other.
    pub fn fingerprint(&self) -> String {
        let keys = self.given_keys().into_iter().map(|(key, value)| format!("{key}={value}\n"));
        let text = if self.fault().is_some() { self.definition().into() } else { keys.collect::<String>() };
        Uuid::new_v5(&Uuid::nil(), text.as_bytes()).to_string()
    }

    /// What `other` says otherwise.
    pub fn differences(&self, other: &Self, among: Keys) -> Vec<Difference> {
        let (was, is) = (self.given_keys(), other.given_keys());
        let counts = |key: &str| match (among, key.strip_prefix("params.")) {
            (Keys::All, _) => true,
            (Keys::Table, _) => TABLE_KEYS.contains(&key),
            (Keys::Work, Some(param)) => self.can_use(param) || other.can_use(param),
            (Keys::Work, None) => TABLE_KEYS.contains(&key) || ACTION_KEYS.contains(&key),
        };
        let keys: BTreeSet<_> = was.keys().chain(is.keys()).collect();
        let differing = keys.into_iter().filter(|key| counts(key) && was.get(*key) != is.get(*key));
        differing.map(|key| Difference { key: key.clone(), was: shown(was.get(key)), is: shown(is.get(key)) }).collect()
    }
}
