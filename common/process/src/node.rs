//! One process's connections: the store, the sources and Redis.

use crate::clock::ClockWatch;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use stride_base::time::{self, Period};
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_db::Db;
use stride_effect::Sources;
use stride_ledger::Ledger;
use stride_model::member::{Member, Role};
use stride_store::{Actor, Store};
use stride_transport::{Redis, Relay, Transport};

pub struct Node {
    /// The host, the process id and a random part.
    pub id: String,
    pub config: Arc<Config>,
    pub store: Store,
    pub sources: Sources,
    pub redis: Option<Arc<Redis>>,
    store_ledger: Db,
    clock: ClockWatch,
    _relay: Option<Relay>,
}

fn host() -> String {
    gethostname::gethostname().to_string_lossy().chars().take(100).collect()
}

/// Whether a node was a process of this machine that is gone.
pub fn has_exited(node: &str) -> bool {
    let process = || {
        rustix::process::Pid::from_raw(node.strip_prefix(&host())?.strip_prefix(':')?.split(':').next()?.parse().ok()?)
    };
    process().is_some_and(|process| rustix::process::test_kill_process(process) == Err(rustix::io::Errno::SRCH))
}

/// Whoever runs this program.
pub fn local_actor() -> Actor {
    let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    Actor::named(format!("{}@{}", user.chars().take(64).collect::<String>(), host()))
}

impl Node {
    /// Connects to nothing yet.
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let id = format!("{}:{}:{:04x}", host(), std::process::id(), fastrand::u16(..));
        let redis = config.redis.as_ref().map(|redis| Redis::new(redis, &config.namespace).map(Arc::new));
        let redis = redis.transpose().map_err(|error| config.locate(error.context("Redis"), &["redis", "url"]))?;
        let address = config.store_address()?;
        let store = Store::new(Db::new(address.clone(), 6)?, &config.namespace, config.store.keep.millis());
        let _relay = redis.as_ref().map(|redis| Relay::start(redis, &store.wake, &id));
        // A ledger that lives in the store has connections apart from the store's own, which keep the leases.
        let store_ledger = Db::new(address, (config.consumer.threads / 8).clamp(4, 16))?;
        let config = Arc::new(config);
        let (sources, clock) = (Sources::new(config.clone()), ClockWatch::default());
        Ok(Arc::new(Self { id, sources, config, store, redis, store_ledger, clock, _relay }))
    }

    /// The same node with connections of its own to the store, so that its users take none from the leases.
    pub fn apart(&self, connections: usize) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            id: self.id.clone(),
            config: self.config.clone(),
            store: self.store.through(Db::new(self.store.db().address().clone(), connections)?),
            sources: Sources::new(self.config.clone()),
            redis: None,
            store_ledger: self.store_ledger.clone(),
            clock: ClockWatch::default(),
            _relay: None,
        }))
    }

    /// For a producer or a consumer that is a process of its own.
    pub async fn join_cluster(config: Config) -> Result<Arc<Self>> {
        if config.store.url.is_none() {
            let help = "add [store] with a url that every process can reach, or run `stride serve`";
            return Err(Error::usage("a cluster cannot share the default store, a file on one machine", help));
        }
        Self::open(config).await
    }

    /// Opens the store, and brings its tables up to date.
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let node = Self::new(config)?;
        node.store.migrate().await?;
        node.hide_store();
        Ok(node)
    }

    /// For a command that reads the store, if there is one, and must change nothing.
    pub async fn look(config: Config) -> Result<Arc<Self>> {
        let node = Self::new(config)?;
        if node.store.exists().await? && !node.store.is_current().await? {
            let help = "any other command, such as `stride jobs`, migrates it";
            return Err(Error::usage("the store is of an earlier release, and this command changes nothing", help));
        }
        Ok(node)
    }

    /// Takes a SQLite store from other users' sight, unless the file is also a source, which its application must read.
    fn hide_store(&self) {
        let Some(file) = self.store.db().address().file() else { return };
        let is_store = |name: &String| self.config.source_address(name).is_ok_and(|source| source.file() == Some(file));
        if self.config.sources.keys().any(is_store) {
            return;
        }
        for ending in ["", "-wal", "-shm"] {
            let path = format!("{}{ending}", file.display());
            let is_open = std::fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0);
            if is_open && let Err(error) = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)) {
                tracing::warn!("other users can read {path}, and its mode cannot be changed: {error}");
            }
        }
    }

    /// Fails while the store's clock has jumped ahead. Tells whether it has been put back.
    pub async fn watch_clock(&self) -> Result<bool> {
        let store = self.store.now().await?;
        let is_borne_out = self.config.max_clock_skew.is_none() || (store - time::now()).abs() < 60_000;
        self.clock.read(store, std::time::Instant::now(), is_borne_out)
    }

    pub async fn check_clock(&self) -> Result<()> {
        self.watch_clock().await?;
        let Some(limit) = self.config.max_clock_skew else { return Ok(()) };
        let before = time::now();
        let store = self.store.now().await?;
        let skew = (before - store).max(store - time::now());
        if skew <= limit.millis() {
            return Ok(());
        }
        let skew = Period::from_millis(skew.unsigned_abs());
        let message = format!("this machine's clock is {skew} from the store's, and `max_clock_skew` is {limit}");
        Err(Kind::Failed.error(message).help("set both clocks by NTP"))
    }

    /// The ledger in a source or, with none, in the store.
    pub fn ledger(&self, source: Option<&str>) -> Result<Ledger> {
        Ok(Ledger { db: source.map_or_else(|| Ok(self.store_ledger.clone()), |name| self.sources.named(name))? })
    }

    /// The store, through connections that keep no lease.
    pub fn store_apart(&self) -> Store {
        self.store.through(self.store_ledger.clone())
    }

    pub fn transport(&self) -> Result<Transport> {
        Transport::new(&self.config, &self.store)
    }

    pub fn member(&self, role: Role, transport: &Transport, address: Option<String>) -> Member {
        let (version, carrier) = (env!("CARGO_PKG_VERSION").into(), transport.carrier());
        let is_usable =
            |name: &&String| self.config.source_address(name).inspect_err(|error| tracing::debug!("{error}")).is_ok();
        let sources = self.config.sources.keys().filter(is_usable).cloned().collect();
        Member { node: self.id.clone(), role, version, address, carrier, sources, ..Member::default() }
    }
}
