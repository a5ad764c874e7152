//! The pools of a process's sources, each opened on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::{Budget, Db, Memory};
use stride_model::spec::Spec;

/// How many connections a process keeps beyond two for each thread, which may read in one source and write in another.
const SPARE_CONNECTIONS: usize = 12;

#[derive(Clone)]
pub struct Sources {
    config: Arc<Config>,
    pools: Arc<Mutex<HashMap<String, Db>>>,
    budget: Arc<Budget>,
    memory: Option<Memory>,
}

impl Sources {
    pub fn new(config: Arc<Config>) -> Self {
        let budget = Budget::of(2 * config.consumer.threads + SPARE_CONNECTIONS);
        Self { config, pools: Arc::default(), budget, memory: None }
    }

    /// The same pools, for one look at a part.
    pub fn with_memory(&self, memory: &Memory) -> Self {
        Self { memory: Some(memory.clone()), ..self.clone() }
    }

    pub fn named(&self, name: &str) -> Result<Db> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let db = match pools.get(name) {
            Some(db) => db.clone(),
            None => {
                let db = Db::new(self.config.source_address(name)?, self.config.consumer.threads + 2)?;
                pools.entry(name.into()).or_insert(db.within(self.budget.clone())).clone()
            }
        };
        Ok(db.with_memory(self.memory.clone()))
    }

    /// The source that holds the job's table, and runs its SQL.
    pub fn of(&self, spec: &Spec) -> Result<Db> {
        self.named(spec.source.as_deref().ok_or_else(|| Kind::Failed.error("the job has no source"))?)
    }
}
