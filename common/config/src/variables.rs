//! The environment: which variables hold Stride's own credentials, and which a stored job may name.

use crate::Config;
use std::collections::BTreeSet;
use stride_base::{Kind, Result, Setting, secret};
use wildmatch::WildMatch;

impl Config {
    fn urls(&self) -> impl Iterator<Item = &Setting> {
        let sources = self.sources.values().flat_map(|source| source.replicas.iter().chain([&source.url]));
        let redis = self.redis.iter().flat_map(|redis| redis.url.iter().chain(&redis.sentinels));
        self.store.url.iter().chain(sources).chain(redis)
    }

    /// The settings that are a secret as a whole.
    fn tokens(&self) -> impl Iterator<Item = &Setting> {
        let is_secret = |name: &str| secret::is_secret_name(name) || name.ends_with("key.pem");
        let properties = self.kafka.iter().flat_map(|kafka| &kafka.properties);
        properties.filter(move |(name, _)| is_secret(name)).map(|(_, value)| value).chain(self.api.secrets())
    }

    /// The variables with which Stride itself logs in. One that gives a URL only its host or its folder is not among them.
    pub fn credential_variables(&self) -> BTreeSet<String> {
        let mut names: BTreeSet<_> = self.tokens().flat_map(Setting::variables).map(String::from).collect();
        for url in self.urls() {
            let text = url.expand().unwrap_or_default();
            let passwords = secret::passwords_in(&text);
            let holds_password =
                |value: String| passwords.iter().any(|known| value.contains(known) || known.contains(&value));
            let is_credential = |name: &&str| url.is_variable() || std::env::var(name).is_ok_and(holds_password);
            names.extend(url.variables().filter(is_credential).map(String::from));
            if passwords.is_empty() && text.starts_with("postgres") {
                names.insert("PGPASSWORD".into());
            }
        }
        names
    }

    pub(crate) fn register_secrets(&self) {
        for name in self.credential_variables() {
            secret::register_variable(&name, &std::env::var(&name).unwrap_or_default());
        }
        // A variable that is not set is reported where it is needed.
        self.urls().flat_map(Setting::expand).for_each(|url| secret::register_url(&url));
        self.tokens().flat_map(Setting::expand).for_each(|token| secret::register(&token));
        let settings = self.jobs.values().flat_map(|job| job.settings());
        settings.for_each(Setting::register_secrets);
    }

    fn names_variable(&self, name: &str) -> bool {
        let is_in = |setting: &Setting| setting.variables().any(|own| own == name);
        let properties = self.kafka.iter().flat_map(|kafka| kafka.properties.values());
        self.consumer.variables.iter().any(|pattern| WildMatch::new(pattern).matches(name))
            || self.urls().chain(properties).chain(self.api.secrets()).any(is_in)
            || self.jobs.values().any(|job| job.settings().any(is_in))
    }

    /// Fills in a setting of a stored job. Whoever stored it must not be able to read this process's whole environment.
    pub fn expand_stored(&self, setting: &Setting) -> Result<String> {
        if let Some(name) = setting.variables().find(|name| !self.names_variable(name)) {
            let message = format!("the job names the variable {name}, which {} does not", self.path.display());
            let help = format!("to allow it, put variables = [\"{name}\"] under [consumer] in that file");
            return Err(Kind::Failed.error(message).help(help));
        }
        setting.register_secrets();
        setting.expand()
    }
}
