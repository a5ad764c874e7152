//! One process's connections: the store, the sources and the wake-ups.

use crate::config::Config;
use crate::db::Db;
use crate::effect::Sources;
use crate::ledger::Ledger;
use crate::member::{Member, Role};
use crate::redis::Redis;
use crate::store::Store;
use crate::time::{self, Period};
use crate::wake::Wake;
use crate::{Kind, Result};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

pub struct Node {
    /// The host, the process id and a random part.
    pub id: String,
    pub config: Arc<Config>,
    pub store: Store,
    pub redis: Option<Arc<Redis>>,
    pub wake: Wake,
    store_ledger: Db,
    pub sources: Sources,
}

fn host() -> String {
    gethostname::gethostname().to_string_lossy().chars().take(100).collect()
}

/// The process id in a node's name, if that node is on this machine.
pub fn local_process(node: &str) -> Option<i32> {
    node.strip_prefix(&host())?.strip_prefix(':')?.split(':').next()?.parse().ok()
}

impl Node {
    /// Connects to nothing yet.
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let id = format!("{}:{}:{:04x}", host(), std::process::id(), fastrand::u16(..));
        let redis = config.redis.as_ref().map(|redis| Redis::new(redis, &config.namespace));
        let redis =
            redis.transpose().map_err(|error| config.locate(error.context("Redis"), &["redis", "url"]))?.map(Arc::new);
        let wake = Wake::new(redis.clone(), &id);
        let address = config.store_address()?;
        let store = Store::new(Db::new(address.clone(), 6)?, &config.namespace, wake.clone());
        // A ledger that lives in the store has connections apart from the store's own, which keep the leases.
        let store_ledger = Db::new(address, (config.consumer.threads / 8).clamp(4, 16))?;
        let config = Arc::new(config);
        Ok(Arc::new(Self { id, sources: Sources::new(config.clone()), config, store, redis, wake, store_ledger }))
    }

    /// Opens the store, and brings its tables up to date.
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let node = Self::new(config)?;
        node.store.migrate().await?;
        node.hide_store();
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

    pub async fn check_clock(&self) -> Result<()> {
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
        Ok(Ledger::new(source.map_or_else(|| Ok(self.store_ledger.clone()), |name| self.sources.named(name))?))
    }

    pub fn member(&self, role: Role, address: Option<String>) -> Member {
        Member { node: self.id.clone(), role, version: env!("CARGO_PKG_VERSION").into(), address, ..Member::default() }
    }
}
