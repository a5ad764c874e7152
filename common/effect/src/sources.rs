//! The pools of a process's sources, and its archives' folders, each opened on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::{Budget, Db, Memory};
use stride_files::Folder;
use stride_model::run::Run;
use stride_model::spec::Spec;

/// How many connections a process keeps beyond two for each thread, which may read in one source and write in another.
const SPARE_CONNECTIONS: usize = 12;

#[derive(Clone)]
pub struct Sources {
    config: Arc<Config>,
    pools: Arc<Mutex<HashMap<String, Db>>>,
    folders: Arc<Mutex<HashMap<String, Folder>>>,
    budget: Arc<Budget>,
    memory: Option<Memory>,
}

impl Sources {
    pub fn new(config: Arc<Config>) -> Self {
        let budget = Budget::of(2 * config.consumer.threads + SPARE_CONNECTIONS);
        Self { config, pools: Arc::default(), folders: Arc::default(), budget, memory: None }
    }

    /// The same pools, for one look at a part.
    pub fn with_memory(&self, memory: &Memory) -> Self {
        Self { memory: Some(memory.clone()), ..self.clone() }
    }

    pub(crate) fn without_memory(&self) -> Self {
        Self { memory: None, ..self.clone() }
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

    /// The source that holds the table which is cut, and runs the job's SQL.
    pub fn of(&self, spec: &Spec) -> Result<Db> {
        self.named(spec.table_source().ok_or_else(no_source)?)
    }

    /// The application's database. That is the same but in a restore, which cuts the archive's table.
    pub fn own(&self, spec: &Spec) -> Result<Db> {
        self.named(spec.source.as_deref().ok_or_else(no_source)?)
    }

    /// The pieces of a run that has stopped can no longer commit, but they hold locks. A source that this process does
    /// not know has sessions that end by their own timeout.
    pub async fn end_sessions(&self, run: &Run) {
        let is_begun = |name: &&str| run.sources.get(*name).is_none_or(|state| state.opened > 0);
        let begun = run.spec.consumer_sources().into_iter().filter(is_begun);
        for source in begun.filter_map(|name| self.named(name).ok()).collect::<Vec<_>>() {
            source.end_sessions(run.uuid, None).await;
        }
    }

    /// None if it has not been made.
    pub(crate) fn folder(&self, place: &str) -> Result<Option<Folder>> {
        let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        if !folders.contains_key(place) {
            folders.extend(Folder::open(place, self.config.directory())?.map(|folder| (place.into(), folder)));
        }
        Ok(folders.get(place).cloned())
    }

    pub(crate) fn make_folder(&self, place: &str) -> Result<()> {
        Folder::make(place, self.config.directory())
    }

    /// Fails for a folder that is there, and cannot be read.
    pub(crate) async fn try_folder(&self, place: &str) -> Result<()> {
        match self.folder(place)? {
            Some(folder) => folder.folders("").await.map(drop),
            None => Ok(()),
        }
    }
}

fn no_source() -> stride_base::Error {
    Kind::Failed.error("the job has no source")
}
