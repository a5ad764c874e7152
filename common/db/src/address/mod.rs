//! Where a database is. An address prints without its account.

pub(crate) mod mysql;
mod options;
pub(crate) mod postgres;
mod server;
pub(crate) mod sqlite;
pub(crate) mod tls;

use std::path::Path;
use std::sync::Arc;
use stride_base::time::SessionZone;
use stride_base::{Engine, Result, secret};

#[derive(Clone)]
pub(crate) enum Target {
    Postgres(Arc<postgres::Target>),
    MySql(Arc<mysql::Target>),
    Sqlite(sqlite::Target),
}

#[derive(Clone)]
pub struct Address {
    /// What the database is to Stride, such as `source "shop"`.
    pub role: String,
    /// The zone in which users' SQL runs, where it is not the server's.
    pub zone: Option<SessionZone>,
    pub(crate) target: Target,
}

impl Address {
    /// Relative paths in the URL start at `directory`.
    pub fn parse(role: &str, url: &str, directory: &Path) -> Result<Self> {
        secret::register_url(url);
        let target = match Engine::of_url(url)? {
            Engine::Postgres => Target::Postgres(postgres::Target::parse(url, directory)?.into()),
            Engine::MySql => Target::MySql(mysql::Target::parse(url, directory)?.into()),
            Engine::Sqlite => Target::Sqlite(sqlite::Target::parse(url, directory)?),
        };
        Ok(Self { role: role.into(), zone: None, target })
    }

    /// Lets a SQLite file be made, and its journal mode be chosen.
    pub fn owned_by_stride(mut self) -> Self {
        if let Target::Sqlite(target) = &mut self.target {
            target.is_owned = true;
        }
        self
    }

    pub fn engine(&self) -> Engine {
        match self.target {
            Target::Postgres(_) => Engine::Postgres,
            Target::MySql(_) => Engine::MySql,
            Target::Sqlite(_) => Engine::Sqlite,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        if let Target::Sqlite(target) = &self.target { Some(&target.path) } else { None }
    }

    /// Whether it is SQLite, with a URL that does not say whether foreign keys count.
    pub fn leaves_foreign_keys_open(&self) -> bool {
        matches!(&self.target, Target::Sqlite(target) if target.foreign_keys.is_none())
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.target {
            Target::Postgres(target) => write!(f, "{} at {}", self.role, target.place),
            Target::MySql(target) => write!(f, "{} at {}", self.role, target.place),
            Target::Sqlite(target) => write!(f, "{} at {}", self.role, target.path.display()),
        }
    }
}
