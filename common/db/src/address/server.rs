//! The URL of a database server, taken apart.

use super::options::{Options, Vocabulary, decode};
use std::net::IpAddr;
use stride_base::{Error, Result, parse_url};

const FORM: &str = "write scheme://user:password@host:port/database?option=value";

pub(super) struct Host {
    /// A name, an address, or the path of a socket.
    pub name: String,
    pub port: Option<u16>,
}

pub(super) struct ServerUrl {
    pub user: String,
    pub password: Option<String>,
    pub hosts: Vec<Host>,
    pub database: String,
    pub options: Options,
}

pub(super) fn port(text: &str) -> Result<u16> {
    text.parse().map_err(|_| Error::usage("the URL's port is not a number", FORM))
}

/// Whether what is sent to this host never leaves the machine.
pub(super) fn is_local(host: &str) -> bool {
    host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

impl Host {
    fn parse(text: &str) -> Result<Self> {
        let (name, number) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, number)) => (name, Some(port(number)?)),
            None => (text, None),
        };
        let name = decode(name.trim_matches(['[', ']']))?;
        if !name.starts_with('/') && name.contains(|c: char| !c.is_alphanumeric() && !"._-:%".contains(c)) {
            return Err(Error::usage("cannot read the URL's host", FORM));
        }
        Ok(Self { name, port: number })
    }
}

impl ServerUrl {
    /// No error repeats any of the URL, since one that is wrong has its password in an unknown place.
    pub fn parse(text: &str, vocabulary: &Vocabulary) -> Result<Self> {
        let text = text.trim();
        let Some(rest) = text.split_once(':').and_then(|(_, rest)| rest.strip_prefix("//")) else {
            return Err(Error::usage("the URL has no `//` after its scheme", FORM));
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (account, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        // A list of hosts is libpq's own, so the rest is read with one host in its place.
        let port = if hosts.contains(':') { ":1" } else { "" };
        let url = parse_url(&format!("database://{account}@host{port}{tail}"))?;
        let database = url.path().trim_start_matches('/');
        if database.contains([';', '=', '&', '@', ':', '/']) || url.fragment().is_some() {
            return Err(Error::usage("the URL has more than a database's name after its host", FORM));
        }
        Ok(Self {
            user: decode(url.username())?,
            password: url.password().map(decode).transpose()?,
            hosts: hosts.split(',').map(Host::parse).collect::<Result<_>>()?,
            database: decode(database)?,
            options: Options::parse(url.query().unwrap_or_default(), vocabulary)?,
        })
    }
}
