//! Where a database is. An address prints without its account.

use super::Dialect;
use crate::config::parse_url;
use crate::{Error, Result};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    Sqlite,
}

impl Engine {
    pub fn of_url(url: &str) -> Result<Self> {
        match url.trim().split(':').next().unwrap_or_default().to_lowercase().as_str() {
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::MySql),
            "sqlite" => Ok(Self::Sqlite),
            "jdbc" => parse_url(url).map(|_| Self::Postgres),
            _ => {
                Err(Error::usage("the URL names no known database", "start it with postgres://, mysql:// or sqlite://"))
            }
        }
    }

    pub fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Postgres => &super::postgres::Postgres,
            Self::MySql => &super::mysql::MySql,
            Self::Sqlite => &super::sqlite::Sqlite,
        }
    }
}

#[derive(Clone)]
pub(super) enum Target {
    Postgres(Box<PgConnectOptions>),
    MySql(Box<MySqlConnectOptions>),
    Sqlite { path: PathBuf, owned: bool },
}

#[derive(Clone)]
pub struct Address {
    /// What the database is to Stride, such as `source "shop"`.
    pub role: String,
    place: String,
    pub(super) target: Target,
}

impl Address {
    pub fn parse(role: &str, url: &str, directory: &Path) -> Result<Self> {
        let refused = |_| Error::usage("the URL has an option that cannot be read", "check what follows its `?`");
        let (place, target) = match Engine::of_url(url)? {
            Engine::Postgres => {
                // PgBouncer in transaction mode needs both: no named statements, and no float setting at start-up.
                let options = PgConnectOptions::from_url(&parse_url(url)?).map_err(refused)?;
                let options = options.statement_cache_capacity(0).extra_float_digits(None).application_name("stride");
                let name = options.get_database().unwrap_or_default();
                let place = format!("{}:{}/{name}", options.get_host(), options.get_port());
                (place, Target::Postgres(options.disable_statement_logging().into()))
            }
            Engine::MySql => {
                let options = MySqlConnectOptions::from_url(&parse_url(url)?).map_err(refused)?;
                let Some(name) = options.get_database() else {
                    return Err(Error::usage("the URL names no database", "end it with /NAME"));
                };
                let place = format!("{}:{}/{name}", options.get_host(), options.get_port());
                let options = options.statement_cache_capacity(48).pipes_as_concat(false);
                (place, Target::MySql(options.disable_statement_logging().into()))
            }
            Engine::Sqlite => {
                let rest = url.trim().split_once(':').map_or("", |(_, rest)| rest);
                let file = rest.strip_prefix("//").unwrap_or(rest).split('?').next().unwrap_or_default();
                if file.is_empty() || file.contains(":memory:") {
                    return Err(Error::usage(
                        "the URL names no file",
                        "write sqlite://shop.db or sqlite:///srv/shop.db",
                    ));
                }
                let path = directory.join(file);
                let path = path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path);
                (path.display().to_string(), Target::Sqlite { path, owned: false })
            }
        };
        Ok(Self { role: role.into(), place, target })
    }

    /// Lets a SQLite file be made, and its journal mode be chosen.
    pub fn owned_by_stride(mut self) -> Self {
        if let Target::Sqlite { owned, .. } = &mut self.target {
            *owned = true;
        }
        self
    }

    pub fn engine(&self) -> Engine {
        match self.target {
            Target::Postgres(_) => Engine::Postgres,
            Target::MySql(_) => Engine::MySql,
            Target::Sqlite { .. } => Engine::Sqlite,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        if let Target::Sqlite { path, .. } = &self.target { Some(path) } else { None }
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.role, self.place)
    }
}
