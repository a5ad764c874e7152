//! A MySQL or MariaDB URL.

use super::options::Vocabulary;
use super::server::{self, ServerUrl};
use super::tls::{Files, Mode, Tls};
use mysql_async::OptsBuilder;
use std::path::Path;
use stride_base::{Error, Result};

const ZONE: &str = "set `timezone` beside the source's `url`";
const TLS: &str = "write ssl-mode=DISABLED, REQUIRED or VERIFY_IDENTITY";
const VOCABULARY: Vocabulary = Vocabulary {
    known: &["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "charset", "collation"],
    harmless: &[
        "connectTimeout",
        "connect_timeout",
        "parseTime",
        "useUnicode",
        "characterEncoding",
        "allowPublicKeyRetrieval",
        "connection_limit",
        "pool_timeout",
    ],
    foreign: &[
        ("timezone", ZONE),
        ("servertimezone", ZONE),
        ("connectiontimezone", ZONE),
        ("loc", ZONE),
        ("ssl", TLS),
        ("tls", TLS),
        ("usessl", TLS),
        ("requiressl", TLS),
        ("sslaccept", TLS),
        ("verifyservercertificate", TLS),
        ("sslrootcert", "write `ssl-ca`"),
    ],
};

const MODES: [(&str, Mode); 5] = [
    ("DISABLED", Mode::Off),
    ("PREFERRED", Mode::IfOffered),
    ("REQUIRED", Mode::Required),
    ("VERIFY_CA", Mode::VerifyAuthority),
    ("VERIFY_IDENTITY", Mode::VerifyName),
];

/// Prepared statements that one connection keeps. The server's limit is for all its clients together.
const KEPT_STATEMENTS: usize = 48;

pub(crate) struct Target {
    pub place: String,
    /// All but TLS, whose files are read only on connecting.
    pub options: OptsBuilder,
    pub tls: Tls,
    pub collation: Option<String>,
    /// The options with TLS. The driver keeps its connector in them.
    pub secured: std::sync::OnceLock<mysql_async::Opts>,
}

impl Target {
    pub(super) fn parse(url: &str, directory: &Path) -> Result<Self> {
        let ServerUrl { user, password, hosts, database, options } = ServerUrl::parse(url, &VOCABULARY)?;
        let [host] = hosts.as_slice() else {
            return Err(Error::usage("the URL names several hosts", "name one, such as the primary's or a proxy's"));
        };
        if database.is_empty() {
            return Err(Error::usage("the URL names no database", "end it with /NAME"));
        }
        // Stride's text is UTF-8, of which `utf8` is a part.
        options.choice("charset", &[("utf8mb4", ()), ("utf8", ())])?;
        let collation = options.get("collation").map(String::from);
        let is_utf8 = |name: &String| {
            name.starts_with("utf8mb4_") && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        if !collation.iter().all(is_utf8) {
            return Err(Error::usage("the URL's `collation` is not one of utf8mb4", "name one that is, or remove it"));
        }
        let (name, port) = (if host.name.is_empty() { "localhost" } else { &host.name }, host.port.unwrap_or(3306));
        let socket = options.get("socket");
        let files = Files {
            authority: options.get("ssl-ca"),
            certificate: options.get("ssl-cert"),
            key: options.get("ssl-key"),
        };
        let mode = if socket.is_some() { Some(Mode::Off) } else { options.choice("ssl-mode", &MODES)? };
        Ok(Self {
            place: socket.map_or_else(|| format!("{name}:{port}/{database}"), |socket| format!("{socket}/{database}")),
            options: OptsBuilder::default()
                .ip_or_hostname(name)
                .tcp_port(port)
                .socket(socket)
                .prefer_socket(false)
                .user(Some(if user.is_empty() { "root".into() } else { user }))
                .pass(password)
                .db_name(Some(database))
                .client_found_rows(true)
                .stmt_cache_size(KEPT_STATEMENTS),
            tls: Tls::new(mode, server::is_local(name), files, directory)?,
            collation,
            secured: std::sync::OnceLock::new(),
        })
    }
}
