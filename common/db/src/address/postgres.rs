//! A PostgreSQL URL, read as libpq reads it.

use super::options::{Options, Vocabulary};
use super::server::{self, Host, ServerUrl};
use super::tls::{Files, Mode, Tls};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use stride_base::{Error, Result, secret};
use tokio_postgres::config::{ChannelBinding, Config, SslMode, SslNegotiation, TargetSessionAttrs};

const SEARCH_PATH: &str = "write options=-csearch_path%3DSCHEMA, or put the schema in `table` and the SQL";
const ZONE: &str = "set `timezone` beside the source's `url`";
const VOCABULARY: Vocabulary = Vocabulary {
    known: &[
        "sslmode",
        "sslrootcert",
        "sslcert",
        "sslkey",
        "sslnegotiation",
        "channel_binding",
        "target_session_attrs",
        "options",
        "host",
        "hostaddr",
        "port",
        "dbname",
        "user",
        "password",
    ],
    harmless: &[
        "application_name",
        "connect_timeout",
        "keepalives",
        "keepalives_idle",
        "keepalives_interval",
        "keepalives_count",
        "pgbouncer",
        "connection_limit",
        "pool_timeout",
    ],
    foreign: &[
        ("currentschema", SEARCH_PATH),
        ("schema", SEARCH_PATH),
        ("search_path", SEARCH_PATH),
        ("timezone", ZONE),
        ("ssl", "write sslmode=require, or sslmode=verify-full"),
        ("ssl-ca", "write `sslrootcert`"),
        ("targetservertype", "write target_session_attrs=read-write"),
    ],
};

/// The variables in which libpq looks for what a URL leaves out.
const VARIABLES: [(&str, &str); 10] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Off),
    ("allow", Mode::IfOffered),
    ("prefer", Mode::IfOffered),
    ("require", Mode::Required),
    ("verify-ca", Mode::VerifyAuthority),
    ("verify-full", Mode::VerifyName),
];
const SERVERS: [(&str, TargetSessionAttrs); 5] = [
    ("any", TargetSessionAttrs::Any),
    ("read-write", TargetSessionAttrs::ReadWrite),
    ("primary", TargetSessionAttrs::ReadWrite),
    ("read-only", TargetSessionAttrs::ReadOnly),
    ("standby", TargetSessionAttrs::ReadOnly),
];
const BINDINGS: [(&str, ChannelBinding); 3] =
    [("disable", ChannelBinding::Disable), ("prefer", ChannelBinding::Prefer), ("require", ChannelBinding::Require)];
const NEGOTIATIONS: [(&str, SslNegotiation); 2] =
    [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];

/// How long one of several hosts may keep the next waiting.
const HOST_TIMEOUT: Duration = Duration::from_millis(1_500);

pub(crate) struct Target {
    pub place: String,
    pub config: Config,
    pub tls: Tls,
}

/// The URL's parts as options, which win over them, and over the environment.
fn gather(url: ServerUrl) -> Options {
    let ServerUrl { user, password, hosts, database, mut options } = url;
    let listed = |part: fn(&Host) -> String| hosts.iter().map(part).collect::<Vec<_>>().join(",");
    options.fill("host", Some(listed(|host| host.name.clone())));
    if hosts.iter().any(|host| host.port.is_some()) {
        options.fill("port", Some(listed(|host| host.port.unwrap_or(5432).to_string())));
    }
    options.fill("user", Some(user));
    options.fill("password", password);
    options.fill("dbname", Some(database));
    for (name, variable) in VARIABLES {
        options.fill(name, std::env::var(variable).ok());
    }
    options
}

/// The password that libpq's file has for a host, a port, a database and a user.
fn saved_password(wanted: [&str; 4]) -> Option<String> {
    let path =
        std::env::var_os("PGPASSFILE").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    let is_private = path.metadata().ok()?.permissions().mode() & 0o077 == 0;
    std::fs::read_to_string(path).ok().filter(|_| is_private)?.lines().find_map(|line| {
        let line = line.replace("\\\\", "\u{1}").replace("\\:", "\u{2}");
        let mut fields = line.split(':').map(|field| field.replace('\u{1}', "\\").replace('\u{2}', ":"));
        let matches = wanted.iter().all(|wanted| fields.next().is_some_and(|field| field == "*" || field == *wanted));
        fields.next().filter(|_| matches)
    })
}

fn tls(options: &Options, is_local: bool, directory: &Path) -> Result<Tls> {
    let (mut mode, mut authority) = (options.choice("sslmode", &MODES)?, options.get("sslrootcert"));
    if authority == Some("system") {
        (mode, authority) = (Some(Mode::VerifyName), None);
    }
    let files = Files { authority, certificate: options.get("sslcert"), key: options.get("sslkey") };
    Tls::new(mode, is_local, files, directory)
}

impl Target {
    pub(super) fn parse(url: &str, directory: &Path) -> Result<Self> {
        let options = gather(ServerUrl::parse(url, &VOCABULARY)?);
        let socket = Path::new("/var/run/postgresql").is_dir().then_some("/var/run/postgresql");
        let hosts = options.get("host").or(options.get("hostaddr")).or(socket).unwrap_or("localhost");
        let (ports, database) = (options.get("port").unwrap_or("5432"), options.get("dbname").unwrap_or_default());

        let mut config = Config::new();
        config.application_name("stride");
        hosts.split(',').for_each(|host| _ = config.host(host));
        for port in ports.split(',') {
            config.port(server::port(port)?);
        }
        for address in options.get("hostaddr").into_iter().flat_map(|list| list.split(',')) {
            let wrong = |_| Error::usage("the URL's `hostaddr` is no IP address", "give a name as `host`");
            config.hostaddr(address.parse().map_err(wrong)?);
        }
        if hosts.contains(',') {
            config.connect_timeout(HOST_TIMEOUT);
        }
        options.get("user").map(|user| config.user(user));
        options.get("dbname").map(|name| config.dbname(name));
        options.get("options").map(|settings| config.options(settings));
        options.choice("target_session_attrs", &SERVERS)?.map(|kind| config.target_session_attrs(kind));
        options.choice("channel_binding", &BINDINGS)?.map(|binding| config.channel_binding(binding));
        options.choice("sslnegotiation", &NEGOTIATIONS)?.map(|way| config.ssl_negotiation(way));

        let first = |list: &'_ str| list.split(',').next().unwrap_or_default().to_owned();
        let saved = || saved_password([&first(hosts), &first(ports), database, options.get("user")?]);
        if let Some(password) = options.get("password").map(String::from).or_else(saved) {
            secret::register(&password);
            config.password(password);
        }

        let tls = tls(&options, options.get("hostaddr").unwrap_or(hosts).split(',').all(server::is_local), directory)?;
        config.ssl_mode(match tls.mode {
            _ if hosts.split(',').all(|host| host.starts_with('/')) => SslMode::Disable,
            Mode::Off => SslMode::Disable,
            Mode::IfOffered => SslMode::Prefer,
            Mode::Required | Mode::VerifyAuthority | Mode::VerifyName => SslMode::Require,
        });
        Ok(Self { place: format!("{hosts}:{ports}/{database}"), config, tls })
    }
}
