//! Where the file's databases are: its sources, their replicas, and the store.

use crate::{Config, SourceConfig};
use stride_base::error::suggest;
use stride_base::{Engine, Error, Result, Setting};
use stride_db::Address;

impl Config {
    pub(crate) fn source(&self, name: &str) -> Result<&SourceConfig> {
        self.sources.get(name).ok_or_else(|| {
            // A URL is not repeated, as it may hold a password.
            if name.contains("://") {
                let help = "put the URL under [sources.NAME], and write source = \"NAME\"";
                return Error::usage("`source` takes a name, not a URL", help);
            }
            let help = suggest(name, self.sources.keys().map(String::as_str));
            Error::usage(format!("{} has no [sources.{name}]", self.path.display()), help)
        })
    }

    fn address(&self, role: String, url: &Setting, path: &[&str]) -> Result<Address> {
        let address = url.expand().and_then(|url| Address::parse(&role, &url, self.directory()));
        address.map_err(|error| self.locate(error.context(role), path))
    }

    pub fn source_address(&self, name: &str) -> Result<Address> {
        let source = self.source(name)?;
        let mut address = self.address(format!("source {name:?}"), &source.url, &["sources", name, "url"])?;
        address.zone = source.timezone;
        if address.engine() == Engine::Sqlite && source.timezone.is_some() {
            let error =
                Error::usage("SQLite's sessions have no zone: its times are UTC", "remove `timezone` from the source");
            return Err(self.locate(error, &["sources", name, "timezone"]));
        }
        Ok(address)
    }

    pub fn replica_addresses(&self, name: &str) -> Result<Vec<Address>> {
        let address = |url| self.address(format!("replica of {name:?}"), url, &["sources", name, "replicas"]);
        self.source(name)?.replicas.iter().map(address).collect()
    }

    pub fn store_address(&self) -> Result<Address> {
        let default = Setting::from("sqlite://.stride/state.db".to_owned());
        let address = self.address("the store".into(), self.store.url.as_ref().unwrap_or(&default), &["store", "url"]);
        address.map(Address::owned_by_stride)
    }

    /// The engine of a source, if this process can read its URL.
    pub fn engine_of(&self, source: Option<&str>) -> Option<Engine> {
        let url = self.source(source?).ok()?.url.expand().ok()?;
        Engine::of_url(&url).ok()
    }
}
