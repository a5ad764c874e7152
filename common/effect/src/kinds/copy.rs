//! A copy: what `read` returns goes straight to `write`.

use crate::inspect::Inspection;
use crate::transfer::{Processed, Step, Transfer};
use crate::{Effect, Piece, Sources, Task};
use async_trait::async_trait;
use std::sync::Arc;
use stride_base::Result;
use stride_db::Rows;
use stride_model::part::Part;
use stride_model::spec::{Copy, Mistake};
use stride_table::Table;

#[async_trait]
impl Effect for Copy {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        inspection.check_piece_sql().await?;
        inspection.check_write(&self.write).await
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        Ok(Box::new(Transfer::new(sources, part, Box::new(AsTheyAre)).await?))
    }
}

struct AsTheyAre;

#[async_trait]
impl Step for AsTheyAre {
    async fn process(&self, _: &Piece<'_>, rows: Option<Arc<Rows>>, _: Option<&Table>) -> Result<Processed> {
        Ok(Processed { returned: rows.unwrap_or_default(), ..Processed::default() })
    }
}
