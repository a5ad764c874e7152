//! The kinds of database.

use crate::{Error, Result, parse_url};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    Sqlite,
}

impl Engine {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::MySql, Self::Sqlite];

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

    /// A name as SQL writes it, whatever characters it has.
    pub fn quote(self, name: &str) -> String {
        let quote = if self == Self::MySql { '`' } else { '"' };
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }
}
