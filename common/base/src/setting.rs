//! Settings that may hold a secret: kept as written, filled in from the environment at the moment of use.

use crate::{Error, Result, secret};
use serde::{Deserialize, Serialize};

/// Text in which `${NAME}` stands for a variable of the process that uses it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setting(String);

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<setting>")
    }
}

impl From<String> for Setting {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Setting {
    /// The variables that it names.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.split("${").skip(1).filter_map(|part| Some(part.split_once('}')?.0))
    }

    /// Whether it is a URL with a host of its own, and takes nothing from a variable.
    pub fn is_literal_url_on(&self, hosts: &[&str]) -> bool {
        let url = parse_url(&self.0).ok().filter(|_| !self.0.contains("${"));
        url.is_some_and(|url| url.host_str().is_some_and(|host| hosts.contains(&host)))
    }

    /// Whether it is one variable and nothing else.
    pub fn is_variable(&self) -> bool {
        self.variables().next().is_some_and(|name| self.0.trim() == format!("${{{name}}}"))
    }

    pub fn expand(&self) -> Result<String> {
        let mut parts = self.0.split("${");
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let named = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let Some((name, rest)) = part.split_once('}').filter(|(name, _)| named(name)) else {
                return Err(Error::usage("a `${` does not name a variable", "write ${NAME}: letters, digits and `_`"));
            };
            text += &std::env::var(name).map_err(|_| {
                Error::usage(format!("the environment variable {name} is not set"), format!("export {name}=…"))
            })?;
            text += rest;
        }
        Ok(text)
    }

    /// Has all that it takes from the environment masked from now on.
    pub fn register_secrets(&self) {
        for name in self.variables() {
            if let Ok(value) = std::env::var(name) {
                secret::register_variable(name, &value);
            }
        }
        if let Ok(text) = self.expand() {
            secret::register_url(&text);
        }
    }

    /// Checks a header's or a variable's value that is stored with its job, and so may hold no secret.
    pub fn check_stored(&self, name: &str) -> Result<()> {
        let is_literal_secret = secret::is_secret_name(name) && !self.0.is_empty() && !self.0.contains("${");
        let has_password = secret::passwords_in(&self.0).iter().any(|password| !password.contains("${"));
        if is_literal_secret || has_password {
            let help = "put it in an environment variable, and write ${NAME} in its place";
            return Err(Error::usage(format!("{name} holds a password or a token, which would be stored"), help));
        }
        Ok(())
    }

    /// The same for a URL that a job calls.
    pub fn check_http_url(&self) -> Result<()> {
        self.check_stored("the URL")?;
        if !self.0.contains("${") && !matches!(parse_url(&self.0)?.scheme(), "http" | "https") {
            return Err(Error::usage("the URL is not HTTP", "start it with http:// or https://"));
        }
        Ok(())
    }
}

/// Parses a URL. No error repeats any of it, since a URL that does not parse has its password in an unknown place.
pub fn parse_url(text: &str) -> Result<url::Url> {
    let text = text.trim();
    if text.to_ascii_lowercase().starts_with("jdbc:") {
        let help = "drop `jdbc:`, and put the account first: postgres://user:password@host:5432/database";
        return Err(Error::usage("this is a JDBC URL", help));
    }
    let encode = "percent-encode the password: @ is %40, / is %2F, # is %23 and ? is %3F";
    let rest = text.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    if authority.matches('@').count() > 1 {
        return Err(Error::usage("the URL's password has a raw @", encode));
    }
    let before = |end| tail.split(end).next().unwrap_or_default();
    if !text.starts_with("http") && authority.contains(':') && (before('=').contains('@') || before('?').contains('@'))
    {
        return Err(Error::usage("the URL's password has a raw @, /, ? or #", encode));
    }
    url::Url::parse(text).map_err(|error| {
        Error::usage(
            format!("cannot read the URL: {error}"),
            format!("write scheme://user:password@host:port/name, and {encode}"),
        )
    })
}
