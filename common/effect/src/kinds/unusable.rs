//! A stored job that this release cannot compile. Its runs wait for a process that can.

use crate::inspect::Inspection;
use crate::{Effect, Sources, Task};
use async_trait::async_trait;
use stride_base::{Error, Result};
use stride_model::part::Part;
use stride_model::spec::Mistake;

#[async_trait]
impl Effect for Error {
    async fn inspect(&self, _: &Inspection<'_>) -> Result<(), Mistake> {
        Err(Mistake("", self.clone()))
    }

    async fn prepare(&self, _: &Sources, _: &Part) -> Result<Box<dyn Task>> {
        Err(self.clone())
    }
}
