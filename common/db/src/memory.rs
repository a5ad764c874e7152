//! What a catalogue has answered during one look at a table. The checks of a part each ask for the same.

use crate::{Row, Tx, Value};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stride_base::Result;

type Answers = HashMap<String, Vec<Row>>;

#[derive(Clone)]
pub struct Memory(Arc<Mutex<Option<Answers>>>);

impl Default for Memory {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Some(Answers::new()))))
    }
}

impl Memory {
    fn answers(&self) -> MutexGuard<'_, Option<Answers>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From here on, every question goes to the server.
    pub fn close(&self) {
        *self.answers() = None;
    }
}

impl Tx {
    /// A query of the catalogue.
    pub async fn look_up(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let Some(memory) = self.db().memory.clone() else { return self.query(sql, args).await };
        let question = format!("{} {args:?} {sql}", self.db().address().role);
        let known = memory.answers().as_ref().and_then(|answers| answers.get(&question).cloned());
        if let Some(rows) = known {
            return Ok(rows);
        }
        let rows = self.query(sql, args).await?;
        memory.answers().as_mut().map(|answers| answers.insert(question, rows.clone()));
        Ok(rows)
    }
}
