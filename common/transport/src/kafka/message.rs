//! A range as a Kafka message.

use crate::{Parcel, digest};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use stride_base::keys::{Key, ShownBounds};
use stride_model::range::Ticket;
use stride_model::run::RunId;
use stride_store::Claim;
use uuid::Uuid;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Message {
    version: u32,
    pub job: String,
    run: RunId,
    run_uuid: Uuid,
    range: i64,
    attempt: i64,
    start: Option<Key>,
    #[serde(default)]
    start_inclusive: bool,
    end: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Box<RawValue>>,
}

impl Message {
    pub fn new(Parcel { run, ticket, extent, rows, .. }: Parcel<'_>) -> Self {
        let ShownBounds { start, start_inclusive, end } = extent.bounds.as_ref().into();
        let (job, run_uuid, Ticket { run, range, attempt }) = (run.name.clone(), run.uuid, ticket);
        Self { version: VERSION, job, run, run_uuid, range, attempt, start, start_inclusive, end, rows }
    }

    pub fn parse(payload: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(payload).ok().filter(|message| message.version == VERSION)
    }

    pub fn claim(&self) -> Claim {
        let ticket = Ticket { run: self.run, range: self.range, attempt: self.attempt };
        Claim { ticket, run: self.run_uuid, digest: self.rows.as_deref().map(digest) }
    }
}
