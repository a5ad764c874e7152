//! The pools of a process's sources, each opened on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::Db;
use stride_model::spec::Spec;

pub struct Sources {
    config: Arc<Config>,
    pools: Mutex<HashMap<String, Db>>,
}

impl Sources {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, pools: Mutex::default() }
    }

    pub fn named(&self, name: &str) -> Result<Db> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(db) = pools.get(name) {
            return Ok(db.clone());
        }
        let db = Db::new(self.config.source_address(name)?, self.config.consumer.threads + 2)?;
        Ok(pools.entry(name.into()).or_insert(db).clone())
    }

    /// The source that holds the job's table, and runs its SQL.
    pub fn of(&self, spec: &Spec) -> Result<Db> {
        self.named(spec.source.as_deref().ok_or_else(|| Kind::Failed.error("the job has no source"))?)
    }
}
