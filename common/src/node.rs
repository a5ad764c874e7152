//! One process's connections: the store, the sources and the wake-ups.

use crate::config::Config;
use crate::job::Job;
use crate::ledger::Ledger;
use crate::member::{Member, Role};
use crate::redis::Redis;
use crate::sql::Db;
use crate::store::Store;
use crate::time::{self, Period};
use crate::wake::Wake;
use crate::{Kind, Result};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

pub struct Node {
    /// The host, the process id and a random part.
    pub id: String,
    pub config: Config,
    pub store: Store,
    pub redis: Option<Arc<Redis>>,
    pub wake: Wake,
    store_ledger: Db,
    sources: Mutex<HashMap<String, Db>>,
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
        Ok(Arc::new(Self { id, config, store, redis, wake, store_ledger, sources: Mutex::default() }))
    }

    /// Opens the store, and brings its tables up to date.
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let node = Self::new(config)?;
        node.store.migrate().await?;
        Ok(node)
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

    pub fn source(&self, name: &str) -> Result<Db> {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(db) = sources.get(name) {
            return Ok(db.clone());
        }
        let db = Db::new(self.config.source_address(name)?, self.config.consumer.threads + 2)?;
        Ok(sources.entry(name.into()).or_insert(db).clone())
    }

    pub fn source_of(&self, job: &Job) -> Result<Db> {
        self.source(job.source.as_deref().ok_or_else(|| Kind::Failed.error("the job has no source"))?)
    }

    /// The ledger in a source or, with none, in the store.
    pub fn ledger(&self, source: Option<&str>) -> Result<Ledger> {
        Ok(Ledger::new(source.map_or_else(|| Ok(self.store_ledger.clone()), |name| self.source(name))?))
    }

    pub fn member(&self, role: Role, address: Option<String>) -> Member {
        Member { node: self.id.clone(), role, version: env!("CARGO_PKG_VERSION").into(), address, ..Member::default() }
    }
}
