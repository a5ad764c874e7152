//! Where a job's alerts go, and which.

use crate::run::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use stride_base::{Error, Result, Setting};

/// Whoever has such a URL can post to the chat.
const CHAT_HOSTS: [&str; 5] =
    ["hooks.slack.com", "oapi.dingtalk.com", "qyapi.weixin.qq.com", "open.feishu.cn", "open.larksuite.com"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Slack,
    Dingtalk,
    Wecom,
    Feishu,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    Succeeded,
    Partial,
    Failed,
    Cancelled,
    Paused,
    Skipped,
    Late,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// Where to post.
    pub url: Setting,
    /// Further headers of the request.
    #[serde(default)]
    pub headers: BTreeMap<String, Setting>,
    /// The states that are reported.
    #[serde(default = "bad_ends")]
    pub on: Vec<Cause>,
    /// The run's JSON, or a message for a chat.
    #[serde(default, skip_serializing_if = "is_json")]
    pub format: Format,
    /// Signs each message. Write it as `${NAME}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Setting>,
}

fn bad_ends() -> Vec<Cause> {
    vec![Cause::Failed, Cause::Partial]
}

fn is_json(format: &Format) -> bool {
    *format == Format::Json
}

impl Notify {
    pub fn asks_for(&self, state: State) -> bool {
        self.on.iter().any(|cause| cause.to_string() == state.to_string())
    }

    /// Those that a missed `deadline` goes to: the ones that list it or, if none does, all.
    pub fn of_lateness(all: &[Self]) -> impl Iterator<Item = &Self> {
        let is_listed = all.iter().any(|notify| notify.on.contains(&Cause::Late));
        all.iter().filter(move |notify| !is_listed || notify.on.contains(&Cause::Late))
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.headers.values().chain([&self.url]).chain(&self.secret)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.secret.is_some() && matches!(self.format, Format::Slack | Format::Wecom) {
            return Err(Error::usage("that service takes no signature", "remove `secret`"));
        }
        if self.url.is_literal_url_on(&CHAT_HOSTS) {
            let help = "put it in an environment variable, and write ${NAME} in its place";
            return Err(Error::usage("a chat's URL is its password, and would be stored", help));
        }
        self.secret.iter().try_for_each(|secret| secret.check_stored("secret"))?;
        self.headers.iter().try_for_each(|(name, setting)| setting.check_stored(name))?;
        self.url.check_http_url()
    }
}
