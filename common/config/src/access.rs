//! `[api]`: who may use the API, and for what.

use crate::Config;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::{Error, List, Result, Setting};

const MAX_NAME_CHARS: usize = 100;

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenConfig {
    /// Write it as `${NAME}`.
    pub token: Setting,
    /// A viewer looks, an operator also controls runs and schedules, and an admin may also give up what cannot be had back.
    pub role: Role,
    /// Patterns of the jobs that it sees. By default all.
    pub jobs: Option<List>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApiConfig {
    /// Short for one admin, whose name is `api`.
    pub token: Option<Setting>,
    /// By the name that the audit trail gives their holders.
    pub tokens: BTreeMap<String, TokenConfig>,
    /// Where people reach the console, for the links in alerts.
    pub url: Option<String>,
}

impl ApiConfig {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Setting> {
        self.token.iter().chain(self.tokens.values().map(|named| &named.token))
    }
}

impl Config {
    pub(crate) fn check_api(&self) -> Result<()> {
        for name in self.api.tokens.keys() {
            let is_fit = (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control);
            if !is_fit || (name == "api" && self.api.token.is_some()) {
                let error = Error::usage(
                    "this cannot name a token",
                    "use 1 to 100 printable characters; `api` is the name of `api.token`",
                );
                return Err(self.locate(error, &["api", "tokens", name]));
            }
        }
        let checked = self.api.url.clone().map_or(Ok(()), |url| Setting::from(url).check_http_url());
        checked.map_err(|error| self.locate(error, &["api", "url"]))
    }
}
